registration:
  kind: statistical
  gain: [0.99846, 0.99899, 1.0011, 0.9973, 0.98829, 0.99287]
  bias_mm: [0.00197, 0.00482, 0.00258]
  bias_deg: [-0.0068, 0.00783, -0.00562]
  noise_mm: [0.00503, 0.00924, 0.0086]
  noise_deg: [0.01981, 0.02166, 0.01298]
  noise_pivot_mm: [4.9, 4.5, -40.4]
  noise_growth_per_mm: 0.07219
  reference_noise: 0.61927
  failure_rate: 0.0
  error_per_mm: 0.01066
  breathing_mm: [0.0, 0.007032967032967033, 0.0]
  latency:
    kind: lognormal
    median_ms: 200.0
    sigma: 0.3
