# twin size lead-time --on-time 0.99 --per train
description: "Study: how long must the lead time be for a registration with a long tail? Ask `twin size`."
sequence: flair-7t
motion: elderly
registration:
  kind: statistical
  # An example, not a measurement. Put your own here, or give --latency-log FILE.
  latency: {kind: lognormal, median_ms: 275, sigma: 0.15}
policy: imoco
subjects: 50
