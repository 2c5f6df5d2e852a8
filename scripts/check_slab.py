"""A study's slabs beside the whole image: their 1 - SSIM and NRMSE, and how they rank the arms.

python scripts/check_slab.py --coils 4            # every shipped protocol; about 20 minutes
python scripts/check_slab.py flair-7t images --subjects 4 --wholes wholes.json

A scenario with no arms is scanned as shipped and with no tracker. The slabs were designed on
subjects 101 and up, and these count from 1.
"""

import argparse
import json
from itertools import combinations
from pathlib import Path

import numpy as np

import twin
from twin.imaging.sampling import Sampling
from twin.scan.pipeline import scan_metrics
from twin.scenario.model import for_subject
from twin.scenario.source import Source, shipped_scenarios

STUDIES = ["ds004332-flair", "ds004332-mprage", "images"]
SCORES = ("1 - SSIM", "NRMSE")


def shipped_protocols() -> list[str]:
    """The scenarios that show one protocol each: 3D ones, the studies of more, and then 2D ones."""
    found = {name: twin.load(name) for name in shipped_scenarios()}
    named = {s.sequence.kind: s for s in found.values() if not (s.arms or s.exam)}
    is_2d = {n: bool(s.sequence.protocol().slices) for n, s in found.items() if n in named}
    return [*(n for n in is_2d if not is_2d[n]), *STUDIES, *(n for n in is_2d if is_2d[n])]


def arms_of(name: str, coils: int | None) -> dict[str, Source]:
    source = Source.read(name)
    scenario = source.resolve()
    arms = {arm: source.arm(arm) for arm in scenario.arms or ()}
    arms = arms or {"uncorrected": source.overridden({"tracker": "none"}), "as shipped": source}
    coils = coils if Sampling.of(scenario.sequence.protocol(), None).skips_lines else None
    return {arm: own.overridden({"image.coils": coils}) for arm, own in arms.items()}


def errors(arm: Source, subject: int) -> list[float]:
    """One scan's residual, and its `SCORES`."""
    scan = scan_metrics(for_subject(arm.resolve(), subject))
    return [scan["residual_weighted_mm"], 1 - scan["image_ssim"], scan["image_nrmse"]]


def both(label: str, arm: Source, subject: int, file: Path | None) -> list[list[float]]:
    """The slabs' `SCORES` and the whole image's, which the file may hold for a scan like this."""
    slabs, key = errors(arm, subject), f"{label}, subject {subject}"
    kept = json.loads(file.read_text()) if file and file.exists() else {}
    if key not in kept or not np.isclose(kept[key][0], slabs[0], rtol=1e-4):
        kept[key] = errors(arm.overridden({"image.slab_mm": None}), subject)
        if file:
            file.write_text(json.dumps(kept, indent=1))
    return [slabs[1:], kept[key][1:]]


def report(name: str, subjects: int, coils: int | None, file: Path | None) -> None:
    arms, means = arms_of(name, coils), []
    for arm, source in arms.items():
        label = f"{name}, {arm}, coils {coils}"
        scans = np.array([both(label, source, n, file) for n in range(1, 1 + subjects)])
        means.append(scans.mean(axis=0))
        (slab, whole), ratios = means[-1], scans[:, 0] / scans[:, 1]
        cells = zip(whole, slab / whole, ratios.min(axis=0), ratios.max(axis=0), strict=True)
        print(f"{name:16}{arm:14}", *("{:9.5f} {:6.2f}  {:4.2f}-{:4.2f}".format(*c) for c in cells))
    for (first, a), (second, b) in combinations(zip(arms, means, strict=True), 2):
        for score in np.flatnonzero((a - b).prod(axis=0) < 0):
            apart = abs(a[1, score] / b[1, score] - 1)
            print(f"  {SCORES[score]} swaps {first} and {second}, which are {apart:.1%} apart")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("scenarios", nargs="*")
    parser.add_argument("--subjects", type=int, default=2)
    parser.add_argument("--coils", type=int, help="for undersampled protocols; fewer are quicker")
    parser.add_argument("--wholes", type=Path, help="keeps the whole images' scores between runs")
    given = parser.parse_args()
    print(f"The whole image's mean over {given.subjects} subjects, and the slabs' over that.")
    print("Arms are ranked alike, unless a line names a swap.\n")
    print(f"{'':30}", *(f"{score:>9} {'slabs':>6}  {'per scan':>9}" for score in SCORES))
    for name in given.scenarios or shipped_protocols():
        report(name, given.subjects, given.coils, given.wholes)


if __name__ == "__main__":
    main()
