description: Time-of-flight angiography has no dead time, so every navigator lengthens the scan.
sequence: tof
lead_time_ms: 300           # inserted before every train, with the navigator
motion: adult
registration: iterative
policy: imoco
