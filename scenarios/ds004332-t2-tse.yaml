# twin compare ds004332-t2-tse
description: "Validation: the 2D T2 TSE of OpenNeuro ds004332, still and nodding, with a camera and repeats."
sequence: ds004332-t2-tse
motion:                     # the same in all four protocols
  kind: nodding             # two cycles in the 40 s around the middle of the scan
  move_s: 2                 # these two were fitted on the MPRAGE's ratings alone
  miss_deg: 0.2
tracker:
  kind: markerless-camera
  update_every_echoes: null # our reading of the published RPU=0
  smoothing_frames: 10      # and of filterW=10
policy:                     # a fixed number of the worst TRs is repeated
  kind: worst-first
  threshold_mm: 0
  max_repeats: 9
subjects: 22
arms:
  still: {motion: adult, policy: none}
  still-pmc: {motion: adult, policy: update}
  none: {policy: none}
  repeats: {policy.updates: false}
  pmc: {policy: update}
  both: {}
