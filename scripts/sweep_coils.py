"""Images of random protocols and motion, from 16 coils and from the fewest that unfold them.

    python scripts/sweep_coils.py 100 160

scans the seeds from 100 to 159, and prints their NRMSE over that with 16 coils. Each scan's own
values go to standard error.
"""

import math
import sys
from collections import defaultdict
from typing import Any

import numpy as np

import twin
from sequences.view_orders import sampled_along
from twin.report.console import print_table
from twin.scan.pipeline import scan_metrics

ACCELERATIONS = [(2, 1), (3, 1), (2, 2), (1, 2), (5, 1), (3, 2), (4, 1), (1, 3), (3, 3), (1, 1)]
MOTIONS = [
    {"kind": "jerks", "per_min": 10, "size_mm": 2},
    {"kind": "drift", "mm_per_min": [1, 1, -2], "deg_per_min": [3, 1, 1]},
    {"kind": "nodding", "start_s": 8},
    {"kind": "shaking", "start_s": 8, "turn_deg": 8},
    {"kind": "breathing", "shift_mm": [0, 0.5, 1]},
]


def scenario_of(seed: int, most_lines: int = 130) -> dict[str, Any]:
    """The seeds take the accelerations in turn. The readout is short, since it is never skipped."""
    rng = np.random.default_rng(seed)

    def one_of(*options: Any) -> Any:
        return options[rng.integers(len(options))]

    acceleration, calibration = ACCELERATIONS[seed % len(ACCELERATIONS)], one_of(0, 8, 16)
    phases, partitions = rng.integers([36, 24], [most_lines, most_lines // 2]).tolist()
    shutter = one_of("none", "elliptical")
    mprage = {"readout": "gre", "ti_ms": 900, "ti_to": "k-centre"}
    sequence = {
        "kind": "custom",
        "tr_ms": 2000,
        "echoes": int(sampled_along(partitions, acceleration[1], 1, calibration).sum()),
        "echo_spacing_ms": 5,
        "view_order": one_of("linear", "centric", "radial"),
        "matrix": [16, phases, partitions],
        "fov_mm": [230, *rng.integers([200, 170], [260, 220]).tolist()],
        "axes": one_of("xyz", "zyx", "yxz"),
        "acceleration": acceleration,
        "calibration_lines": calibration,
        "partial_fourier": one_of(1, 1, 0.75),
        "shutter": shutter,
        **one_of(mprage, {"readout": "tse"}),
    }
    return {
        "seed": seed,
        "sequence": sequence,
        "navigator": {"kind": "water", "duration_ms": 1},
        "lead_time_ms": 0,
        "registration": {"kind": "statistical", "latency": {"kind": "fixed", "ms": 0}},
        "policy": one_of("none", "none", "update"),
        "motion": {"kind": "synthetic", "parts": [one_of(*MOTIONS)]},
        "image": {
            "resolution_mm": one_of("native", "native", 3.0, 4.5),
            "retrospective": one_of(False, False, True),
            "lesions": 0,
        },
    }


def nrmse(scenario: dict[str, Any], coils: int | None) -> float:
    return float(scan_metrics(twin.load(scenario, {"image.coils": coils}))["image_nrmse"])


def main(first: int, last: int) -> None:
    ratios: dict[tuple[str, str], list[float]] = defaultdict(list)
    for seed in range(first, last):
        scenario = scenario_of(seed)
        folds = math.prod(scenario["sequence"]["acceleration"])
        large, fewest = (nrmse(scenario, coils) for coils in (16, folds))
        print(f"seed {seed}, {folds}-fold: {large:.4f} with 16, {fewest:.4f}", file=sys.stderr)
        if folds == 1:
            ratios["Fully sampled", "One, the default"].append(fewest / large)
        else:
            ratios["Undersampled 2- to 9-fold", "As many as the acceleration"].append(
                fewest / large
            )
    rows = [
        [*names, len(found), f"{np.median(found):.2f}", f"{max(found):.2f}"]
        for names, found in ratios.items()
    ]
    print_table(rows, ["Protocol", "Coils", "Scans", "Median", "Most"], "NRMSE over that with 16")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
