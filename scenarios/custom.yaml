description: A protocol typed from the console; copy it with `twin init custom`.
sequence:
  kind: custom              # inherits nothing from any preset
  readout: gre              # or tse
  field_t: 3
  tr_ms: 2300
  ti_ms: 1100               # leave out for no inversion
  ti_to: k-centre           # or train-start
  inverts_fat: false        # an inversion of fat would null the navigator; `twin check` says so
  # echoes: 160             # the turbo factor; an MPRAGE's is the partitions that are sampled
  echo_spacing_ms: 6.5
  view_order: linear        # or centric, radial
  matrix: [224, 224, 160]   # readout, phase, partition; or give `shots` and no matrix
  fov_mm: [246, 246, 176]
  axes: zyx                 # sagittal: readout foot-head, phase back-front, partitions left-right
  acceleration: 2
  calibration_lines: 24
  partial_fourier: 1        # or [1, 6/8] along phase and partition, and then 120 echoes
  dummy_shots: 1            # shots at the start that keep no data
navigator: fat              # 350 ms; or {kind: fat, duration_ms: 150}
lead_time_ms: 200           # `twin check` gives the largest that fits
motion: elderly
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration:
  kind: iterative
  latency: {kind: uniform, low_ms: 120, high_ms: 180}
policy: imoco
