"""A sweep of 16 designs on 64 children, by processor time. The case `rendered` has 16 scans.

python benchmarks/designs.py                                # every case, in Python and as a command
python benchmarks/designs.py python imoco --beside ef9195c  # some, in that commit too
python benchmarks/designs.py growth                         # with ten times the subjects

In Python the sweep runs in a process that has imported and compiled what it needs, with `jobs=0`.
The command starts two workers and writes its folder. Each round has other subjects, so no cache
answers for an earlier round. Two trees take turns, since a host's speed drifts. They draw other
people, so the cases `traces` and `rendered` give both the same ones, as files.
"""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from _trees import ROOT, Trees, benchmark, print_costs, watched

from motion_models.readers.twin import trace_table
from motion_models.synthetic.presets import Child
from motion_models.trace import Trace

SUBJECTS = 64
THRESHOLDS = {"policy.threshold_mm": [0.5, 1, 1.5, 2]}
NAVIGATORS = {"lead_time_ms": [200, 300, 400, 500], **THRESHOLDS}
CAMERAS = {"tracker.latency_ms": [10, 30, 50, 70], **THRESHOLDS}
FILES = {"motion": {"kind": "file", "path": "traces/*.csv"}}
CASES = {
    "imoco": (NAVIGATORS, {"policy": "imoco"}, 3),
    "adaptive": (NAVIGATORS, {"policy": "adaptive"}, 3),
    "camera": (CAMERAS, {"policy": "adaptive", "tracker": "marker-camera"}, 1),
    "traces": (NAVIGATORS, FILES, 1),
    "rendered": (THRESHOLDS, FILES | {"registration": "iterative", "subjects": 4}, 3),
}
"""Each case's grid, keys and rounds."""
WAYS = "python", "command", "growth"

SWEEP = """
import json, sys, time, twin
vary, keys = json.loads(sys.argv[1])
twin.sweep("flair-7t", {"policy.threshold_mm": [1]}, keys | {"subjects": 1, "seed": 0}, jobs=0)
start = time.process_time()
twin.sweep("flair-7t", vary, keys, jobs=0)
print(time.process_time() - start)
"""


def write_traces(folder: Path, count: int) -> None:
    """Children, for ten minutes at 30 Hz."""
    (folder / "traces").mkdir()
    times_s = np.arange(0, 600, 1 / 30)
    for n in range(count):
        table = trace_table(Trace(times_s, Child().build(np.random.default_rng(n)).poses(times_s)))
        table.to_csv(folder / "traces" / f"{n:03}.csv", index=False, float_format="%.5f")


def sweep(way: str, tree: Path, folder: Path, case: str, **changes: Any) -> tuple[float, float]:
    """The CPU time of one sweep, and the peak MB of its largest process."""
    vary, keys, _ = CASES[case]
    keys = {"image": "none", "registration": "statistical", "subjects": SUBJECTS} | keys | changes
    if way == "python":
        output, _, peak_mb = watched(["-c", SWEEP, json.dumps([vary, keys])], tree, folder)
        return float(output), peak_mb
    words = ["-m", "twin", "sweep", "flair-7t", "--jobs", "2"]
    for key, values in vary.items():
        words += ["--vary", f"{key}={','.join(map(str, values))}"]
    for key, value in keys.items():
        words += ["--set", f"{key}={json.dumps(value)}"]
    with tempfile.TemporaryDirectory() as out:
        return watched([*words, "--out", out], tree, folder)[1:]


def print_times(way: str, trees: Trees, folder: Path, case: str) -> None:
    for tree in trees.values():
        sweep(way, tree, folder, case, subjects=1)  # It compiles what a first study needs.
    rounds = [
        [sweep(way, tree, folder, case, seed=seed) for tree in trees.values()]
        for seed in range(1, CASES[case][2] + 1)
    ]
    print_costs(f"{case}, {way}", dict(zip(trees, np.median(rounds, axis=0), strict=True)))


def print_growth(folder: Path, case: str) -> None:
    """From 32 subjects to 320, which no cache holds at once."""
    (few_s, _), (many_s, mb) = (sweep("python", ROOT, folder, case, subjects=n) for n in (32, 320))
    print(
        f"{case}: {few_s:.1f} s for 32 subjects, {many_s:.1f} s and {mb:.0f} MB for 320; "
        f"{many_s / few_s:.1f} times as long"
    )


def main() -> None:
    with benchmark(__doc__, [*WAYS, *CASES]) as (chosen, trees, folder):
        cases = [word for word in chosen if word in CASES] or list(CASES)
        if any("motion" in CASES[case][1] for case in cases):
            write_traces(folder, 320 if "growth" in chosen else SUBJECTS)
        for way in [word for word in chosen if word in WAYS] or WAYS[:2]:
            for case in cases:
                if way == "growth":
                    print_growth(folder, case)
                else:
                    print_times(way, trees, folder, case)


if __name__ == "__main__":
    main()
