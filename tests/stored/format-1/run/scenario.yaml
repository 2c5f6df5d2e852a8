description: A scenario of format 1.
seed: 7
subject: 0
sequence:
  kind: custom
  field_t: 3
  inverts_fat: true
  t2_prep_ms: 0.0
  refocusing_deg: 120.0
  flip_deg: 8.0
  readout: tse
  tr_ms: 3000.0
  ti_ms: 1200.0
  ti_to: train-start
  inversion_ms: 10.0
  echoes: 8
  echo_spacing_ms: 5.0
  view_order: linear
  train_along: null
  shots: 4
  matrix: null
  fov_mm: [224.0, 224.0, 185.0]
  axes: xyz
  acceleration: [1, 1]
  partial_fourier: [1.0, 1.0]
  calibration_lines: 0
  shutter: none
navigator:
  kind: fat
  matrix: [48, 48, 23]
  voxel_mm: [5.333333333333333, 5.333333333333333, 7.0]
  duration_ms: 350.0
  snr: 40.0
  shading: 0.3
  placement: before-train
  after_delay_ms: 0.0
  recon_ms: 0.0
lead_time_ms: 300.0
when_too_long: refuse
late: apply-next
on_failure: repeat
head:
  kind: colin27
motion:
  kind: synthetic
  parts:
  - kind: step
    shift_mm: [3.0, 0.0, 0.0]
    turn_deg: [0.0, 0.0, 0.0]
    pivot_mm: [0.0, 0.0, 0.0]
    duration_s: 0.0
    at_s: 8.0
  scale: 1.0
registration:
  kind: ideal
  latency:
    kind: fixed
    ms: 275.0
policy:
  kind: imoco
  threshold_mm: 1.0
  score: imoco
  max_repeats: null
tolerance_mm: 1.0
image: null
