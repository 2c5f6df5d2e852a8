description: A child in a clinical 2D FLAIR of 30 slices, with a navigator in each TR.
sequence: flair-2d          # TR 9 s, two concatenations of 13 shots; a repeat costs one TR
navigator: fat              # plays between two inversions, before the TR's first train
lead_time_ms: 300           # `twin check` says what room for it costs in slices or TR
motion: child
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration: iterative
policy: imoco
