# twin compare registration
# Each lead time keeps 99% of trains on time: twin size registration --arm NAME
description: "Study: iterative registration, a local CNN or a remote CNN, each at its own lead time?"
sequence: flair-7t
motion: child
policy: imoco
image: none
subjects: 20
arms:                       # each is paired with the first
  iterative:
    lead_time_ms: 306
    registration:
      kind: iterative
      # Assumed: as wide as if iMOCO's reported 250-300 ms were its central 95%.
      latency: {kind: lognormal, median_ms: 273.9, sigma: 0.0465}
  local-cnn:
    lead_time_ms: 40
    registration: {kind: cnn, latency: local-gpu}
  remote-cnn:
    lead_time_ms: 120
    registration: {kind: remote, latency: network}
