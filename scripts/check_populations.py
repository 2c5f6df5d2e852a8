"""Sets the synthetic populations beside the cohorts that they were fitted to.

The measured values were computed from the fMRI realignment of CC0 data sets on OpenNeuro. The
presets were fitted on seeds from 10000 on, and are drawn here on others, so the people are new but
the cohorts are those of the fit. A step is the default score over 5 s, and FD is the framewise
displacement at 1.25 s. Of children, only the mean FD was fitted.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np

from motion_models.kinds import KINDS
from motion_models.poses import Pose, to_euler
from motion_models.scores import scores
from motion_models.statistics import STEP_S, steps_mm
from twin.report.console import print_table

PEOPLE, PERCENTILES = 200, [10, 50, 90]
ADULT_METRICS = "Median step", "95th-percentile step", "Farthest in 300 s"
# The data set and its people, the percentiles of each metric, and the share of steps over 1 mm.
ADULTS = {
    "adult": (
        "ds002790, 224",
        [(0.058, 0.074, 0.115), (0.12, 0.17, 0.38), (0.31, 0.62, 1.45)],
        "0.25%",
    ),
    "elderly": (
        "ds003745, 50",
        [(0.059, 0.108, 0.287), (0.13, 0.36, 1.35), (0.51, 1.29, 3.86)],
        "3.9%",
    ),
}
# By age: the people, and the percentiles of their mean framewise displacement at 1.25 s.
CHILDREN = {
    5: ("ds003604, 139", (0.19, 0.42, 1.28)),
    7: ("ds003604, 280", (0.18, 0.31, 0.74)),
    9: ("ds003604, 101", (0.13, 0.23, 0.46)),
}


def people(kind: str, times_s: np.ndarray, **keys: Any) -> Pose:
    preset = KINDS[kind](**keys)
    return np.array([preset.build(np.random.default_rng(n)).poses(times_s) for n in range(PEOPLE)])


def beside(measured_mm: Iterable[float], each_mm: Iterable[float]) -> list[str]:
    """The measured percentiles and those of the drawn people, with as many decimals."""
    decimals = 3 if min(measured_mm) < 0.1 else 2
    both = measured_mm, np.percentile(each_mm, PERCENTILES)
    return [" / ".join(f"{mm:.{decimals}f}" for mm in values) for values in both]


def main() -> None:
    rows, times_s = [], STEP_S * np.arange(81)
    for kind, (cohort, measured, over_1_mm) in ADULTS.items():
        traces = people(kind, times_s)
        steps = np.array([steps_mm(trace) for trace in traces])
        farthest = [scores(trace[0], trace[times_s <= 300]).max() for trace in traces]
        drawn = *np.percentile(steps, [50, 95], axis=1), farthest
        for metric, *values in zip(ADULT_METRICS, measured, drawn, strict=True):
            rows.append([kind, cohort, metric, *beside(*values)])
            kind = cohort = ""
        rows.append(["", "", "Steps over 1 mm", over_1_mm, f"{np.mean(steps > 1):.2%}"])
    for age, (cohort, measured) in CHILDREN.items():
        six = to_euler(people("child", np.arange(0, 300, 1.25), age=age))
        framewise = np.abs(np.diff(six, axis=1)) @ [1, 1, 1, *[np.radians(50)] * 3]
        rows.append([f"child, {age}", cohort, "Mean FD", *beside(measured, framewise.mean(axis=1))])
        steps = np.array([steps_mm(trace) for trace in people("child", times_s, age=age)])
        rows.append(["", "", "Steps over 1 mm", "Not measured", f"{np.mean(steps > 1):.2%}"])
    header = "Population", "Cohort, people", "Metric", "Measured", "Preset"
    print_table(rows, header, "10th / 50th / 90th percentile over people, in mm")


if __name__ == "__main__":
    main()
