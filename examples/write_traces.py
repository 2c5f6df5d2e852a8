"""Writes twelve synthetic children into traces/, to stand in for measured ones."""

from pathlib import Path

import numpy as np

from motion_models.readers.twin import trace_table
from motion_models.synthetic.presets import Child
from motion_models.trace import Trace

Path("traces").mkdir(exist_ok=True)
times_s = np.arange(0, 600, 0.5)
for subject in range(12):
    poses = Child().build(np.random.default_rng(subject)).poses(times_s)
    trace_table(Trace(times_s, poses)).to_csv(f"traces/sub-{subject:02d}.csv", index=False)
