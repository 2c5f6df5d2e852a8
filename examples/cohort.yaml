description: Which policy and threshold suit these subjects?
sequence: flair-7t
motion: {kind: file, path: "traces/*.csv"}
registration: statistical
arms:
  imoco: {policy: imoco}
  update: {policy: update}
  worst-first: {policy: worst-first}
  adaptive: {policy: adaptive}
