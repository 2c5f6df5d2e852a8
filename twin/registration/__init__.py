"""Methods that measure a navigator against the reference, and their latency."""
