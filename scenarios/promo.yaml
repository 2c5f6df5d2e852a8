# GE's own values are not published, so every number here is assumed.
description: A design like PROMO, with five short navigators in the recovery of a 3D T2.
sequence: t2-space
navigator:
  kind: water
  duration_ms: 42           # three spiral planes
  count: 5
  every_ms: 100             # from start to start
lead_time_ms: 58            # from the last navigator's end to the train
motion: child
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration:
  kind: statistical         # spiral planes are not rendered, so their errors are stated
  noise_mm: 0.1
  noise_deg: 0.1
  reference_noise: 1        # the reference is one such navigator
  error_per_mm: 0.05        # White et al. 2010 found under 10% of the motion
  latency: {kind: fixed, ms: 40}
# A filter, and repeats at the end. It is the twin's filter and not PROMO's: it hardly follows
# motion that is smaller than one estimate's error, which here has an RMS score of 0.35 mm.
policy: adaptive
