description: A T1-weighted FLAIR, whose short TI leaves room for a lead time of 500 ms at most.
sequence: t1-flair          # TI 860 ms
lead_time_ms: 300
motion: elderly
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration: iterative
policy: imoco
