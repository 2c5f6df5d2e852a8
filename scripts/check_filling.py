"""Sets people who are sampled slowly beside the same people at 20 Hz.

Each group has 200 people, who are scanned in `flair-7t` under `imoco`.
They are written as files, which are then joined by lines, filled in, and fitted. Apart from the
children they share no code with the presets, and the filling was designed on none of them: their
moves have another shape and other axes, and they return after times that are not exponential.
"""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter1d

import twin
from motion_models.file import MotionFile
from motion_models.motion import Motion, MotionSettings
from motion_models.poses import Floats, Pose, from_euler
from motion_models.readers.twin import trace_table
from motion_models.synthetic.presets import Child
from motion_models.trace import Playback, Trace
from twin.report.console import print_table
from twin.scan.pipeline import scan_metrics

PEOPLE, FIRST_SEED = 200, 8000
TIMES_S = np.arange(15_200) / 20
INTERVALS_S = (0.8, 2, 3)
AXES = np.array([0.4, 0.3, 0.5, 0.5, 0.3, 0.4])
"""The standard deviations of a move of size 1, in mm and degrees."""
METRICS = ["residual_weighted_mm", "repeats"]
SCENARIO = twin.load({"registration": "statistical"})


def smooth_noise(rng: np.random.Generator, sigma_s: float) -> Floats:
    noise = gaussian_filter1d(rng.standard_normal((len(TIMES_S), 6)), 20 * sigma_s, axis=0)
    return AXES * noise / noise.std()


def jerking(
    rng: np.random.Generator, jerk_s: tuple[float, float], returning: float, hold_s: float
) -> Pose:
    """Minimum-jerk moves. Some are undone after a time that is even between 0 and 2 `hold_s`."""
    steps = np.zeros((len(TIMES_S), 6))
    size, per_min = rng.lognormal([0, np.log(3)], 0.4)
    for start_s in rng.uniform(0, TIMES_S[-1], rng.poisson(per_min * TIMES_S[-1] / 60)):
        duration_s, change = rng.uniform(*jerk_s), size * AXES * rng.standard_normal(6)
        back_s = duration_s + rng.uniform(0, 2 * hold_s) if rng.random() < returning else np.inf
        near = slice(int(20 * start_s), int(20 * (start_s + 2 * (duration_s + hold_s))) + 3)
        done = ((TIMES_S[near] - start_s - [[0], [back_s]]) / duration_s).clip(0, 1)
        out, back = done**3 * (10 - 15 * done + 6 * done**2)
        steps[near] += np.outer(np.diff(out - back, prepend=0), change)
    return from_euler(steps.cumsum(axis=0) + 0.04 * smooth_noise(rng, 0.8))


GROUPS: dict[str, Callable[[np.random.Generator], Pose]] = {
    "0.2 s, all stay": partial(jerking, jerk_s=(0.2, 0.2), returning=0, hold_s=0),
    "0.2-1 s, half return": partial(jerking, jerk_s=(0.2, 1), returning=0.5, hold_s=2),
    "0.2-0.4 s, most return": partial(jerking, jerk_s=(0.2, 0.4), returning=0.8, hold_s=0.7),
    "0.6 s, 2 in 3 return": partial(jerking, jerk_s=(0.5, 0.7), returning=0.67, hold_s=1),
    "1 s, a third return": partial(jerking, jerk_s=(1, 1), returning=0.33, hold_s=3),
    "child": lambda rng: Child().build(rng).poses(TIMES_S),
    "smooth": lambda rng: from_euler(0.4 * smooth_noise(rng, 2)),
    "steady drift": lambda rng: from_euler(np.outer(TIMES_S / 60, AXES * rng.standard_normal(6))),
}


class AtFullRate(MotionSettings):
    """One person at 20 Hz, without the time that so large a file takes."""

    kind: str = "full-rate"
    poses: Any

    def build(self, rng: np.random.Generator) -> Motion:
        return Playback(Trace(TIMES_S, self.poses))


def scanned(motion: MotionSettings, subject: int) -> list[float]:
    metrics = scan_metrics(SCENARIO.model_copy(update={"motion": motion, "subject": subject}))
    return [metrics[key] for key in METRICS]


def shares(found: Floats, truth: Floats) -> str:
    """Residual and repeats as shares of the truth. Under one repeat a scan, a share says little."""
    repeats = f"{found[1] / truth[1]:.2f}" if truth[1] >= 1 else "-"
    return f"{found[0] / truth[0]:.2f}/{repeats}"


def rows_of(name: str, folder: Path) -> Iterator[list[str]]:
    """The people are written as files at each interval. A fit also scans its files, filled in."""
    true, joined = [], defaultdict(list)
    for n in range(PEOPLE):
        poses = GROUPS[name](np.random.default_rng(FIRST_SEED + n))
        true.append(scanned(AtFullRate(poses=poses), n))
        for interval_s in INTERVALS_S:
            kept, path = slice(None, None, round(20 * interval_s)), folder / f"{interval_s}_{n}.csv"
            trace_table(Trace(TIMES_S[kept], poses[kept])).to_csv(path, index=False)
            joined[interval_s].append(scanned(MotionFile(path=path, between_samples="linear"), n))
    truth = np.mean(true, axis=0)
    first = [name, f"{truth[0]:.3f}/{truth[1]:.1f}"]
    for interval_s in INTERVALS_S:
        fit = twin.fit(folder / f"{interval_s}_*.csv").summary
        found = [[fit[source][key]["mean"] for key in METRICS] for source in ("measured", "fitted")]
        found = [np.mean(joined[interval_s], axis=0), *found]
        yield [*first, f"{interval_s:g} s", *(shares(means, truth) for means in found)]
        first = ["", ""]


def main() -> None:
    rows = []
    for name in GROUPS:
        with tempfile.TemporaryDirectory() as folder:
            rows += rows_of(name, Path(folder))
    header = "People", "At 20 Hz", "Every", "linear", "filled", "twin fit"
    print_table(rows, header, "Weighted residual in mm/repeats, and shares of those at 20 Hz")


if __name__ == "__main__":
    main()
