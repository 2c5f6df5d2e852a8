description: A 3D FLAIR at 3 T with a fat navigator, as a console lists it.
sequence:
  kind: custom
  readout: tse
  field_t: 3
  tr_ms: 5000
  ti_ms: 1620
  ti_to: train-start
  refocusing_deg: [140, 90, 65, 50, 40]
  echoes: 240
  echo_spacing_ms: 3.2
  view_order: linear
  matrix: [192, 192, 128]
  fov_mm: [230, 230, 192]
  axes: zyx
  acceleration: [2, 2]
navigator: {kind: fat, duration_ms: 350}
lead_time_ms: 150
registration: {kind: statistical, latency: {kind: lognormal, median_ms: 100}}
policy: {kind: imoco, threshold_mm: 1}
rescan_above_mm: 0.6
