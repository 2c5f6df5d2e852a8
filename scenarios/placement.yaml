# twin compare placement
description: "Study: should the navigator play before the train, after it, or both?"
sequence: flair-7t
motion: child
registration: iterative     # rendered, because a fat navigator straight after a train is noisier
policy: imoco
subjects: 20
arms:
  before: {navigator.placement: before-train}
  after: {navigator.placement: after-train}
  both: {navigator.placement: both}
