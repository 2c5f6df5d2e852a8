description: Do two scans of a child fit our slot, with and without navigators?
motion: child
exam:
  slot_min: 22
  setup_min: 8
  scans:
    t1: {sequence: mprage-3t, policy.max_repeats: 24}
    flair: {sequence: flair-3t, policy.max_repeats: 7}
rescan_uncorrected_percent: 20
arms:
  no correction: {tracker: none}
  navigators: {}
navigator: water
lead_time_ms: 60
registration: {kind: statistical, latency: {kind: fixed, ms: 50}}
policy: worst-first
subjects: 20
