"""The error of every method that reads images, on the same navigators and in the same scans.

    python benchmarks/methods.py [--only soft|rigid|ghosts|scans] [METHOD or model.safetensors ...]

An error is the default score against the skull's true pose, and a failure counts as no correction.
`plain` and `features-plain` have `follow_skull: false`, `untrained` is `features` with random
weights, and `iterative-at-60` has the CNNs' latency and lead time.

`soft` and `ghosts` take the heads of `necks.py`. A cell of `soft` has 80 pairs of navigators, or 16
for `simpleitk`, and one of `ghosts` has 40.

`rigid` has fat navigators at an SNR of 40: 120 pairs of 12 procedural heads, and 60 of Colin27, on
which no CNN was trained. Small motion is up to 1 mm and 0.5 deg an axis, and large motion is ten
times that. With TWIN_TEST_DATA set, "Independent" is 40 navigators that another program simulated.
The second table has the measures of Olausson (2022): the normalised cross-correlation (NCC) after
registration, and the error at the seven poses that his scanner measured.

`scans` are of children with `flair-7t`.
"""

import argparse
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from necks import Series, ghosted_series, soft_series

import twin
from motion_models.poses import Floats, Pose, from_euler, identity
from motion_models.scores import scores
from twin.acquisition.navigator import Volume
from twin.anatomy.head import Head
from twin.anatomy.settings import Colin27Settings
from twin.cnn.datasets import augmented, evaluation_session, geometry_of, head_of
from twin.cnn.model import Model, load_model, new_network
from twin.cnn.recipe import NAMES, SHIPPED
from twin.cnn.tensors import correlation, tensor
from twin.learning import Split
from twin.registration.series import SeriesFile
from twin.registration.surrogates import SCANNER, in_our_axes
from twin.report.console import print_table
from twin.scan.pipeline import scan_metrics
from twin.scenario.model import Scenario, for_subject
from twin.threads import one_thread
from twin.tracking.navigator.rendering import NavigatorRenderer
from twin.tracking.navigator.settings import NavigatorSettings

NAVIGATOR = NavigatorSettings()
HEADS, SUBJECTS, SIMPLEITK_SOFT_PAIRS = 12, 4, 2
ERRORS = "Error in mm, median / 95th percentile"
KEYS = {
    "none": {"registration": "ideal", "policy": "none"},
    "plain": {"registration": {"kind": "iterative", "follow_skull": False}},
    "iterative": {"registration": "iterative"},
    "iterative-at-60": {
        "registration": {"kind": "iterative", "latency": "local-gpu"},
        "lead_time_ms": 60,
    },
    "features-plain": {"registration": {"kind": "cnn", "device": "cpu", "follow_skull": False}},
    "simpleitk": {"registration": "simpleitk"},
}


def scenario_of(name: str, folder: Path) -> Scenario:
    """Any name that is not in `KEYS` is a CNN, with 40 ms of latency and a lead time of 60 ms."""
    if name == "untrained":
        card, name = load_model("features", torch.device("cpu")).card, f"{folder}/0.safetensors"
        Model(new_network(card.recipe, card.matrix), card).write(Path(name))
    cnn = {"registration": {"kind": "cnn", "model": name, "device": "cpu"}, "lead_time_ms": 60}
    return twin.load({"motion": "child", **KEYS.get(name, cnn)})


def registered(scenario: Scenario, volumes: list[Volume]) -> tuple[Pose, int]:
    """The pose of each volume against the first, and the number of failures."""
    reference, *others = volumes
    if scenario.policy.kind == "none":
        return np.array([identity() for _ in others]), 0
    method = scenario.registration.build(np.random.default_rng(0))
    method.prepare(reference)
    found = [method.align(volume).pose for volume in others]
    poses = [identity() if pose is None else pose for pose in found]
    return np.array(poses), sum(pose is None for pose in found)


def spread(errors_mm: Iterable[float]) -> str:
    """The median and the 95th percentile, to two digits."""
    return " / ".join(f"{mm:#.2g}".rstrip(".") for mm in np.percentile([*errors_mm], [50, 95]))


def by_navigator(
    series: Callable[[], Iterable[tuple[str, Series]]], scenarios: dict[str, Scenario]
) -> None:
    errors_mm: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    failed = dict.fromkeys(scenarios, 0)
    for title, (volumes, truth) in series():
        for name, scenario in scenarios.items():
            end = SIMPLEITK_SOFT_PAIRS + 1 if name == "simpleitk" else None
            poses, failures = registered(scenario, volumes[:end])
            errors_mm[title][name].extend(scores(truth[1:end], poses))
            failed[name] += failures
    rows = [[title, *map(spread, found.values())] for title, found in errors_mm.items()]
    print_table([*rows, ["Failed", *failed.values()]], ["Navigator", *scenarios], ERRORS)


def rigid_series() -> dict[str, list[Series]]:
    """In the first two, the moves are small and large by turns."""
    rng = np.random.default_rng(2022)

    def series(head: Head, pairs: int) -> Series:
        session = evaluation_session(head, NAVIGATOR, pairs, "rendered", rng)
        return [Volume(image, NAVIGATOR.affine) for image in session.images], session.poses

    colin27 = Colin27Settings().load()
    renderer = NavigatorRenderer(colin27, NAVIGATOR)
    seven = np.array([identity(), *from_euler(in_our_axes(SCANNER))])
    found = {
        "Test heads": [series(augmented(head_of(Split.TEST, n), rng), 10) for n in range(HEADS)],
        "Colin27": [series(colin27, 60)],
        "Table 5": [([renderer.render_still(pose, rng) for pose in seven], seven)],
    }
    if data := os.environ.get("TWIN_TEST_DATA"):
        file = SeriesFile(Path(data, "navigators", "colin27_fat.nii.gz"))
        truth = np.loadtxt(file.path.with_name("colin27_fat_truth.csv"), delimiter=",", skiprows=1)
        volumes = [file.volume(n) for n in range(len(file))]
        found["Independent"] = [(volumes, from_euler(truth[:, 1:]))]
    return found


def correlations(volumes: list[Volume], poses: Pose) -> Floats:
    """The NCC of each volume with the first, once its pose is undone."""
    reference, geometry = tensor(volumes[0].data[None]), geometry_of(NAVIGATOR)
    pairs = zip(volumes[1:], poses, strict=True)
    moved = ((tensor(volume.data[None]), tensor(pose[None])) for volume, pose in pairs)
    return np.array([correlation(reference, *each, geometry).item() for each in moved])


def rigid(scenarios: dict[str, Scenario]) -> None:
    sets, rows, thesis_rows = rigid_series(), [], []
    for name, scenario in scenarios.items():
        errors_mm, failed = defaultdict(list), 0
        for title, every in sets.items():
            for volumes, truth in every:
                poses, failures = registered(scenario, volumes)
                errors_mm[title].extend(scores(truth[1:], poses))
                failed += failures
                if title == "Colin27":
                    ncc = correlations(volumes, poses).reshape(-1, 2).mean(axis=0)
        heads, colin27, seven, *independent = errors_mm.values()
        samples = heads[0::2], heads[1::2], colin27[0::2], colin27[1::2], *independent
        rows.append([name, *map(spread, samples), failed])
        thesis_rows.append([name, *(f"{x:.3f}" for x in ncc), *(f"{mm:.2f}" for mm in seven)])
    titles = [f"{title},\n{size}" for title in [*sets][:2] for size in ("small", "large")]
    print_table(rows, ["Method", *titles, *[*sets][3:], "Failed"], ERRORS)
    print_table(
        thesis_rows,
        ["Method", "NCC,\nsmall", "NCC,\nlarge", *(f"Pose {n}" for n in range(1, 8))],
        "Colin27: NCC, and the error in mm at each pose of Olausson's Table 5",
    )


def scans(scenarios: dict[str, Scenario]) -> None:
    columns = {
        "Residual RMS, mm": ("residual_rms_mm", 3),
        "Weighted, mm": ("residual_weighted_mm", 3),
        "Overhead, %": ("overhead_percent", 1),
        "Failed": ("failed_results", 1),
    }
    rows = []
    for name, scenario in scenarios.items():
        found = [scan_metrics(for_subject(scenario, n)) for n in range(SUBJECTS)]
        means = [f"{np.mean([scan[key] for scan in found]):.{n}f}" for key, n in columns.values()]
        rows.append([name, f"{scenario.lead_time_ms:g}", *means])
    print_table(rows, ["Method", "Lead time, ms", *columns], f"Means of {SUBJECTS} children")


PARTS = {
    "soft": (
        partial(by_navigator, soft_series),
        ["plain", "iterative", "simpleitk", "features-rigid", "features"],
    ),
    "rigid": (rigid, ["none", "iterative", "simpleitk", "untrained", *SHIPPED]),
    "ghosts": (
        partial(by_navigator, ghosted_series),
        ["plain", "iterative", "features-plain", "features"],
    ),
    "scans": (scans, ["none", "iterative", "iterative-at-60", *NAMES]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("methods", nargs="*")
    parser.add_argument("--only", choices=PARTS)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for part in [options.only] if options.only else PARTS:
            measure, names = PARTS[part]
            measure({name: scenario_of(name, Path(folder)) for name in options.methods or names})


if __name__ == "__main__":
    with one_thread():
        main()
