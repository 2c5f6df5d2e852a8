"""Time to read a motion file against its length, beside pandas, and to play motion for one scan."""

import os

os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")

import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.transform import Rotation

from motion_models.file import MotionFile
from motion_models.kinds import KINDS
from motion_models.motion import MotionSettings
from motion_models.readers.twin import trace_table
from motion_models.trace import Trace

ROWS = (3_600, 36_000, 360_000)  # The last is an hour at 100 Hz.


def best_ms(work: Callable[[], object], repeats: int = 3) -> float:
    times_s = []
    for _ in range(repeats):
        start_s = time.process_time()
        work()
        times_s.append(time.process_time() - start_s)
    return 1000 * min(times_s)


def read_afresh(path: Path) -> None:
    path.touch()  # Or the cache would answer.
    MotionFile(path=path).read()


def read_with_pandas(path: Path) -> None:
    """Parsing and rotation matrices alone, with no checks."""
    Rotation.from_euler("xyz", pd.read_csv(path).to_numpy()[:, 4:], degrees=True).as_matrix()


def one_scan(settings: MotionSettings) -> None:
    """The poses of 105 navigators, of every echo, and of a plot."""
    motion = settings.build(np.random.default_rng(0))
    for times_s in NAVIGATORS_S:
        motion.poses(times_s)
    motion.poses(ECHOES_S)
    motion.poses(PLOT_S)


NAVIGATORS_S = 5 * np.arange(105)[:, None] + np.linspace(0.956, 1.306, 23)
ECHOES_S = (5 * np.arange(105)[:, None] + 1.606 + 0.004 * np.arange(200)).ravel()
PLOT_S = np.linspace(0, 525, 2000)


def main() -> None:
    child = KINDS["child"](kind="child")
    motion = child.build(np.random.default_rng(0))
    with tempfile.TemporaryDirectory() as folder:
        print(f"{'rows':>8} {'twin, ms':>10} {'µs a row':>10} {'pandas and scipy, ms':>22}")
        for rows in ROWS:
            path, times_s = Path(folder, f"{rows}.csv"), np.arange(rows) / 100
            table = trace_table(Trace(times_s, motion.poses(times_s)))
            table.to_csv(path, index=False, float_format="%.6f")
            ours, peer = (best_ms(partial(read, path)) for read in (read_afresh, read_with_pandas))
            print(f"{rows:8} {ours:10.1f} {1000 * ours / rows:10.2f} {peer:22.1f}")
        tracemalloc.start()
        read_afresh(path)
        print(f"Most memory for the longest: {tracemalloc.get_traced_memory()[1] / 1e6:.0f} MB")
        tracemalloc.stop()
        for settings in (child, MotionFile(path=Path(folder, f"{ROWS[1]}.csv"))):
            scan_ms = best_ms(partial(one_scan, settings), repeats=50)
            print(f"Motion for one scan, {settings.kind}: {scan_ms:.2f} ms")


if __name__ == "__main__":
    main()
