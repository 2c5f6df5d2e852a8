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
  kind: mp2rage-7t
  field_t: 7.0
  inverts_fat: true
  t2_prep_ms: 0.0
  refocusing_deg: 120.0
  flip_deg: [4.0, 5.0]
  readout: gre
  tr_ms: 6000.0
  ti_ms: [800.0, 2700.0]
  ti_to: k-centre
  inversion_ms: 10.0
  echoes: 6
  pack_lines: false
  dummy_shots: 0
  echo_spacing_ms: 6.7
  te_ms: null
  bandwidth_hz: null
  view_order: linear
  train_along: null
  shots: null
  matrix: [8, 8, 6]
  fov_mm: [240.0, 224.0, 173.0]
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
  kind: navigator
navigator:
  kind: fat
  matrix: [48, 48, 23]
  voxel_mm: [5.333333333333333, 5.333333333333333, 7.0]
  duration_ms: 42.0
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
  placement: between-trains
  count: 3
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
  kind: file
  path: ../trace.csv
  format: null
  interval_s: null
  start_s: null
  end_s: null
  start_clock: null
  end_clock: null
  smoothing_s: null
  centre_mm: null
  columns: null
  turn_order: null
  rotation_unit: null
  axes: null
  image: null
  calibration: null
  tracked_point: null
  fixed_reference: null
  max_dropout_s: null
  check_plausible: true
  between_samples: filled
  jerk_duration_s: 0.4
  jerk_hold_s: 1.5
  unrest_every_s: 1.5
  at_navigators: null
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
image: null
exam: null
inputs_id: 417f149b9fb44098bb12387baa0c819f
