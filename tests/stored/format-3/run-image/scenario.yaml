format: 3
description: A scenario of format 3.
seed: 7
subject: 0
sampling: spread
b0:
  drift_hz_per_min: 0.0
  hz_per_deg: 2.0
  breathing_hz: 2.0
  breaths_per_min: 15.0
sequence:
  kind: mprage-3t
  field_t: 3.0
  inverts_fat: true
  t2_prep_ms: 0.0
  refocusing_deg: 120.0
  flip_deg: 8.0
  readout: gre
  tr_ms: 2500.0
  ti_ms: 1070.0
  ti_to: k-centre
  inversion_ms: 10.0
  echoes: 12
  pack_lines: false
  dummy_shots: 5
  echo_spacing_ms: 8.1
  te_ms: null
  bandwidth_hz: null
  view_order: linear
  train_along: null
  shots: null
  matrix: [16, 16, 12]
  fov_mm: [256.0, 256.0, 176.0]
  axes: zyx
  acceleration: [1.0, 1.0]
  partial_fourier: [1.0, 1.0]
  oversampling: [1.0, 1.0]
  calibration_lines: 0
  shutter: none
  averages: 1.0
  contrasts: 1
  slices: null
  slice_mm: null
  slice_gap_mm: 0.0
  slice_order: interleaved
  concatenations: 1
  inversion_slice_mm: null
  console_time_s: null
tracker:
  kind: marker-camera
  rate_hz: 5.0
  latency_ms: 30.0
  smoothing_frames: 10
  update_every_echoes: 6
  noise_mm: [0.005, 0.34, 0.005]
  noise_deg: [0.02, 0.02, 0.02]
  calibration_error:
    shift_mm: [1.0, 1.0, 1.0]
    turn_deg: [0.1, 0.1, 0.1]
  dropouts_per_min: 0.2
  dropout_ms: 500.0
  slips_per_min: 0.2
  slip_mm: [0.1, 0.1, 0.1]
  slip_deg: [0.1, 0.1, 0.1]
  passing_slips_per_min: 1.0
  passing_slip_mm: [0.2, 0.2, 0.2]
  passing_slip_deg: [0.1, 0.1, 0.1]
  passing_slip_ms: 1000.0
navigator:
  kind: fat
  matrix: [48, 48, 23]
  voxel_mm: [5.333333333333333, 5.333333333333333, 7.0]
  duration_ms: 350.0
  pulseq: null
  snr: null
  standard_snr: 40.0
  thermal_share: 0.2
  signal: partitions
  neck:
    start_mm: 115.0
    length_mm: 70.0
    lag: 1.0
    tilt_deg: 0.0
  jaw:
    angle_deg: 2.0
    swallows_per_min: 1.0
    moves_per_min: 1.0
    move_s: 6.0
    joint_mm: 130.0
  b0: subject
  shading: 0.3
  phase_axis: y
  bandwidth_hz: 650.0
  placement: before-train
  count: 1
  every_ms: null
  after_delay_ms: 0.0
  recon_ms: 0.0
  save: false
lead_time_ms: 300.0
when_too_long: refuse
late: apply-next
on_failure: repeat
head:
  kind: colin27
motion:
  kind: child
  parts: []
  scale: 1.0
  fitted_to: ''
  unrest_mm: null
  jerks_per_min: null
  jerk_mm: null
  drift_mm_per_min: null
  correlation: 0.5
  breaths_per_min: 22.0
  breathing_share: 1.0
  wander_share: 0.6
  wander_every_s: 3.0
  swallows_per_min: 0.7
  swallow_duration_s: 1.5
  jerk_spread: 0.7
  jerk_duration_s: 0.4
  jerks_returning: 0.5
  jerk_hold_s: 1.5
  drift_mean: [0.0, 0.0, -0.6, 0.0, 0.0, 0.0]
  drift_sd: [0.15, 0.15, 0.2, 0.25, 0.12, 0.12]
  age: 5.0
  jerk_share: 0.4
registration:
  kind: ideal
  latency:
    kind: lognormal
    median_ms: 200.0
    sigma: 0.3
policy:
  kind: imoco
  threshold_mm: 1.0
  score: imoco
  radius_mm: 64.0
  max_repeats: null
tolerance_mm: 1.0
rescan_above_mm: null
rescan_uncorrected_percent: null
image:
  resolution_mm: native
  slab_mm: 28.0
  retrospective: false
  iterations: null
  coils: null
  snr: 20.0
  lesions: 6
  b0: subject
  t2_star_decay: true
  raw: false
exam: null
