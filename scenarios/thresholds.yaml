# twin compare thresholds
description: "Study: what does a stricter threshold buy?"
sequence: flair-7t
motion: elderly
registration: statistical
subjects: 100
arms:
  imoco 1 mm: {policy: {kind: imoco, threshold_mm: 1}}
  imoco 0.25 mm: {policy: {kind: imoco, threshold_mm: 0.25}}
  imoco 0.5 mm: {policy: {kind: imoco, threshold_mm: 0.5}}
  imoco 2 mm: {policy: {kind: imoco, threshold_mm: 2}}
  adaptive 0.25 mm: {policy: {kind: adaptive, threshold_mm: 0.25}}
  adaptive 0.5 mm: {policy: {kind: adaptive, threshold_mm: 0.5}}
  adaptive 1 mm: {policy: {kind: adaptive, threshold_mm: 1}}
  adaptive 2 mm: {policy: {kind: adaptive, threshold_mm: 2}}
