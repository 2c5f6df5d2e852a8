"""Sets the tracking errors of `statistical` beside those of `iterative`, which it was fitted to.

`fit_statistical.py` uses another seed, so none of these subjects was in the fit. The first table
is for `policy: update` in 20 shots of `flair-7t`, with means over 10 subjects for `iterative` and
over 100 for `statistical`. The second is the mean pose that a still head shows in the navigator
after each train. The third is for the surrogate that `twin profile` fits.
"""

from typing import Any

import numpy as np

import twin
from motion_models.poses import identity, mean_pose
from motion_models.scores import score
from twin.report.console import print_table
from twin.scan.pipeline import scan_metrics
from twin.scenario.model import for_subject

SHORT = {"sequence": {"kind": "flair-7t", "shots": 20}, "motion": "child", "policy": "update"}
SUBJECTS = {"iterative": 10, "statistical": 100}
FATNAV_4_MM = {"matrix": [44, 64, 64], "voxel_mm": [4, 4, 4], "duration_ms": 144}
FATNAV_2_MM = {"matrix": [88, 128, 128], "voxel_mm": [2, 2, 2], "duration_ms": 1150}
NAVIGATORS = {
    "The default": {},
    "At 3 T": {"sequence.field_t": 3},
    "Of 15 ms": {"navigator.duration_ms": 15},
    "On fat's null": {"sequence.t2_prep_ms": 0, "lead_time_ms": 930},
    "Before and after the train": {"navigator.placement": "both"},
    "4 mm in 144 ms, at 3 T": {"navigator": FATNAV_4_MM, "sequence.field_t": 3},
    "2 mm in 1,150 ms, in 2 shots": {
        "navigator": FATNAV_2_MM | {"placement": "after-train"},
        "sequence.shots": 2,
    },
    "Water": {"navigator": "water"},
    "Water, in the whole of mprage-3t": {
        "navigator": "water",
        "sequence": "mprage-3t",
        "lead_time_ms": twin.load("mprage-3t").lead_time_ms,
    },
}


def median_error_mm(keys: dict[str, Any], method: str) -> float:
    """Its mean over the subjects."""
    scenario = twin.load(SHORT, keys | {"registration": method})
    scans = (scan_metrics(for_subject(scenario, n)) for n in range(SUBJECTS[method]))
    return float(np.mean([scan["tracking_error_median_mm"] for scan in scans]))


def second_bias_mm(kind: str, method: str) -> float:
    """The mean pose that a still head shows in the navigator after each train."""
    keys = {"motion": "still", "policy": "none", "registration": method}
    navigator = {"kind": kind, "placement": "both"}
    estimates = twin.run(SHORT, keys | {"navigator": navigator}).record.measurements.estimate[1::2]
    return score(identity(), mean_pose(estimates[np.isfinite(estimates).all(axis=(1, 2))]))


def print_profiled() -> None:
    """The surrogate that `twin profile` fits, in 40 scans of 10 shots."""
    keys, rows = {"sequence": {"kind": "flair-7t", "shots": 10}}, []
    methods = "iterative", twin.profile(keys, samples=30).summary["stand_in"]
    for motion in ("child", "still"):
        scans = [
            twin.evaluate(keys | {"motion": motion, "registration": method}, subjects=40, jobs=0)
            for method in methods
        ]
        for metric in ("residual_rms_mm", "tracking_error_median_mm"):
            rows.append([motion, metric, *(f"{each[metric].mean():.3f}" for each in scans)])
    print_table(rows, ["Motion", "Mean of", "iterative", "Its profile"], "From twin profile")


def main() -> None:
    for title, measure, cases in (
        ("Median tracking error of children, mm", median_error_mm, NAVIGATORS),
        ("Bias after the train, mm", second_bias_mm, {"Fat": "fat", "Water": "water"}),
    ):
        rows = [
            [name, *(f"{measure(case, method):.3f}" for method in SUBJECTS)]
            for name, case in cases.items()
        ]
        print_table(rows, ["Navigator", *SUBJECTS], title)
    print_profiled()


if __name__ == "__main__":
    main()
