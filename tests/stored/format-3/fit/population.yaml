format: 3
# Written by `twin fit`. Every key can be edited.
# Fitted: unrest_mm, jerks_per_min, jerk_mm, drift_mm_per_min, correlation, breathing_share, jerks_returning.
motion:
  kind: population
  scale: 1.0
  fitted_to: 8 traces with a pose every 2 s
  unrest_mm:
    median: 0.338
    sigma_below: 0.529
    sigma_above: 0.621
  jerks_per_min:
    median: 2.69
    sigma_below: 0.419
    sigma_above: 0.588
  jerk_mm:
    median: 1.25
    sigma_below: 0.397
    sigma_above: 0.586
  drift_mm_per_min:
    median: 0.144
    sigma_below: 0.45
    sigma_above: 0.65
  correlation: 0.451
  breaths_per_min: 15.0
  breathing_share: 0.64
  wander_share: 0.6
  wander_every_s: 3.0
  swallows_per_min: 0.7
  swallow_duration_s: 1.5
  jerk_spread: 0.7
  jerk_duration_s: 0.4
  jerks_returning: 0.0
  jerk_hold_s: 1.5
  drift_mean: [0.0, 0.0, -0.6, 0.0, 0.0, 0.0]
  drift_sd: [0.15, 0.15, 0.2, 0.25, 0.12, 0.12]
