description: Time-of-flight angiography has no dead time, so every navigator lengthens the scan.
sequence: tof
lead_time_ms: 300           # inserted before every train, with the navigator
motion: adult
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
registration: iterative
policy: imoco
