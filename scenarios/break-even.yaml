# twin compare break-even
description: "Study: how accurate must a fast registration be to beat a slow, good one?"
sequence: flair-7t
motion: child
lead_time_ms: 60
registration:
  kind: statistical
  noise_mm: 0.03            # on each axis; together, a median tracking error of 0.08 mm
  noise_deg: 0.02
  latency: {kind: fixed, ms: 40}
policy: imoco
subjects: 100
arms:
  slow: {lead_time_ms: 300, registration.latency.ms: 275}
  fast: {}
  fast 2× noise: {registration: {noise_mm: 0.06, noise_deg: 0.04}}
  fast 3× noise: {registration: {noise_mm: 0.09, noise_deg: 0.06}}
  fast 4× noise: {registration: {noise_mm: 0.12, noise_deg: 0.08}}
  fast 10× noise: {registration: {noise_mm: 0.3, noise_deg: 0.2}}
  thesis-subtraction:       # Olausson (2022), Table 6
    registration: {kind: thesis-subtraction, latency: {kind: fixed, ms: 40}}
  thesis-two-branch:        # Table 5
    registration: {kind: thesis-two-branch, latency: {kind: fixed, ms: 40}}
