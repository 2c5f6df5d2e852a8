description: The ABCD study's T2 SPACE of a child, with water navigators in the dead time.
sequence: t2-space          # no inversion
navigator: water
lead_time_ms: 80            # the protocol's feedback delay
motion: child
registration:
  kind: iterative
  latency: {kind: fixed, ms: 50}    # assumed: within the feedback delay
policy:
  kind: imoco
  score: max
  threshold_mm: 0.5
  max_repeats: 18
