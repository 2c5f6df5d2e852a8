description: A four-echo gradient-echo scan at 7 T, with a navigator every 100 excitations.
sequence: swi-7t            # TR 28 ms; sequence.echoes is the excitations between two navigators
lead_time_ms: 50            # inserted with the navigator of 350 ms, after every 2800 ms
motion: adult
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration:
  kind: iterative
  latency: {kind: fixed, ms: 40}      # assumed: within the lead time
policy: imoco
