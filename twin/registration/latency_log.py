"""Reads a log of measured latencies."""

from pathlib import Path

import numpy as np

from motion_models.poses import Floats

MAX_LATENCY_MS = 600_000


def read_latency_log(path: Path) -> Floats:
    """The log's latencies in milliseconds."""
    return np.loadtxt(path, ndmin=1)
