registration:
  kind: statistical
  gain: [0.99803, 0.99722, 0.99732, 0.99832, 0.9747, 0.99787]
  bias_mm: [-0.00177, 0.00013, 0.00082]
  bias_deg: [0.00219, -0.00103, 0.00263]
  noise_mm: [0.00827, 0.0083, 0.00695]
  noise_deg: [0.01176, 0.01322, 0.01085]
  noise_pivot_mm: [-13.0, -9.4, -48.8]
  noise_growth_per_mm: 0.18197
  reference_noise: 0.5502
  failure_rate: 0.0
