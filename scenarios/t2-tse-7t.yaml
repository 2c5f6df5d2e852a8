description: The multi-slice T2 TSE of iMOCO at 7 T.
sequence: t2-tse-7t         # 32 slices of 1 mm, so motion through them counts most
navigator: fat              # the slices' trains are packed closer to make room for it
lead_time_ms: 300
motion: child
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration: iterative
policy: imoco
