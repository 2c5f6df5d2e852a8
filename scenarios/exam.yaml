# twin compare exam
description: "Exam: how many children's exams end in their slot with every scan usable?"
motion: child
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
exam:
  slot_min: 30              # assumed, as are the set-up and the gap; state your site's
  setup_min: 8              # in and out of the room, positioning and the localiser
  gap_s: 15                 # between any two scans, rescans too
  scans:                    # each overrides the keys of this scenario, and an arm overrides all
    t1: {sequence: mprage-3t, policy.max_repeats: 24}    # the caps of the ABCD protocol
    t2: {sequence: t2-space, policy.max_repeats: 18}
    flair: {sequence: flair-3t, policy.max_repeats: 7}   # that of OpenNeuro ds004332
rescan_uncorrected_percent: 20    # assumed: the share of such scans that the site repeats today
navigator: water            # a vNav, which fits all three sequences
lead_time_ms: 60
registration:
  kind: statistical
  latency: {kind: fixed, ms: 50}
policy: {kind: worst-first, threshold_mm: 1}
subjects: 100
arms:
  no correction: {tracker: none}
  navigators: {}
  camera: {tracker: marker-camera}
