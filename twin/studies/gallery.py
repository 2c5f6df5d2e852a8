"""The images that a study shows: one subject's, in each arm."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from twin.metrics.table import SSIM, START, metric_in, scan_and_metric
from twin.scan.build import Scan
from twin.scan.pipeline import scan_planes
from twin.studies.tables import MetricsTable

GALLERY = "image_plots"
"""The name of a gallery's arrays. An exam has a gallery for each scan, as `t1.image_plots`."""
_MOST_ARMS = 12


def galleries_of(
    metrics: MetricsTable, always: Sequence[int] = ()
) -> dict[str, dict[str, NDArray[Any]]]:
    """Scan again the subject whose worst image is the median one, so that none is hand-picked.

    Beside `subject`, a gallery's keys are `ARM.SIDE.PLANE`: the arm's place in the study, 0 for its
    still reference or 1 for its image, and the plane's name. It has the first arms, and `always`.
    """
    scans = [scan for scan, name in map(scan_and_metric, metrics.names) if name == SSIM]
    scores = {
        (arm, scan): values
        for arm in dict.fromkeys([*always, *metrics.scanned])
        for scan in scans
        if not np.isnan(values := metrics.of(arm, metric_in(scan, SSIM))).all()
    }
    arms = list(dict.fromkeys(arm for arm, _ in scores))[:_MOST_ARMS]
    if not (shown := sorted(key for key in scores if key[0] in arms)):
        return {}
    worst = np.min([scores[key] for key in shown], axis=0)
    imaged = np.argsort(worst, kind="stable")[: np.count_nonzero(~np.isnan(worst))]
    if not len(imaged):
        return {}
    place = int(imaged[(len(imaged) - 1) // 2])
    galleries = {
        scan: {"subject": np.array(metrics.subjects[place])}
        for scan in scans
        if any(scan == own for _, own in shown)
    }
    for arm, scan in shown:
        for side, planes in enumerate(scan_planes(_as_played(metrics, arm, scan, place)) or ()):
            galleries[scan] |= {f"{arm}.{side}.{name}": plane for name, plane in planes.items()}
    return {metric_in(scan, GALLERY): arrays for scan, arrays in galleries.items()}


def _as_played(metrics: MetricsTable, arm: int, name: str, place: int) -> Scan:
    """A subject's scan, at the time that it had in their exam."""
    scan = metrics.tasks[arm].scans(metrics.subjects[place])[name]
    start_s = float(np.nan_to_num(metrics.of(arm, metric_in(name, START))[place]))
    return replace(scan, turn=replace(scan.turn, start_s=start_s))
