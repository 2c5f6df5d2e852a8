"""Writes latencies.csv: made-up times that stand in for a log from your scanner."""

import numpy as np

latencies_ms = np.random.default_rng(1).lognormal(np.log(275), 0.15, size=1000)
np.savetxt("latencies.csv", latencies_ms, fmt="%.1f", header="latency_ms", comments="")
