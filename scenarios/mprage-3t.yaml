description: The ABCD study's MPRAGE of a child, with water navigators.
sequence: mprage-3t         # TI is measured to the centre of k-space, so the gap is short
navigator: water            # 32 x 32 x 32 voxels of 8 mm in 264 ms
lead_time_ms: 60            # the protocol's feedback delay
motion: child
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration:
  kind: iterative
  latency: {kind: fixed, ms: 50}    # assumed: within the feedback delay
policy:
  kind: worst-first         # repeat the worst shots at the end, and keep the better of each two
  score: max                # the largest displacement on the sphere, as vNav sequences use
  radius_mm: 64             # assumed; one group's reconstruction of the rule takes 100
  threshold_mm: 0.5
  max_repeats: 24
