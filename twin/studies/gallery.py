"""The images that a study shows: one subject's, in each arm."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from motion_models.poses import Floats
from twin.metrics.table import SSIM, START, metric_in, scan_and_metric
from twin.results import Arrays
from twin.scan.pipeline import scan_planes
from twin.studies.execution.tasks import Task
from twin.studies.tables import MetricsTable

GALLERY = "image_plots"
"""The name of a gallery's arrays. An exam has a gallery for each scan, as `t1.image_plots`."""
_MOST_ARMS = 12


def galleries_of(metrics: MetricsTable, always: Sequence[int] = ()) -> dict[str, Arrays]:
    """Each scan's gallery of the subject whose worst image is the median one.

    A gallery has the first arms that have an image, and those in `always`.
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
    if np.isnan(worst := np.min([scores[key] for key in shown], axis=0)).all():
        return {}
    return {
        metric_in(scan, GALLERY): gallery_of(metrics, median_place(worst), scan, tasks)
        for scan in scans
        if (tasks := {arm: metrics.tasks[arm] for arm, own in shown if own == scan})
    }


def gallery_of(played: MetricsTable, place: int, scan: str, tasks: Mapping[int, Task]) -> Arrays:
    """Image one subject's scan in these arms, at the time that it had in their `played` exam.

    Beside `subject`, the keys are `ARM.SIDE.PLANE`: the arm's place in the study, 0 for its still
    reference or 1 for its image, and the plane's name.
    """
    gallery = {"subject": np.array(subject := played.subjects[place])}
    for arm, task in tasks.items():
        planned = task.scans(subject)[scan]
        start_s = float(np.nan_to_num(played.of(arm, metric_in(scan, START))[place]))
        sides = scan_planes(replace(planned, turn=replace(planned.turn, start_s=start_s)))
        for side, planes in enumerate(sides or ()):
            gallery |= {f"{arm}.{side}.{name}": plane for name, plane in planes.items()}
    return gallery


def median_place(values: Floats) -> int:
    """The place of the lower median of those that are not NaN, so that none is picked by eye."""
    count = int(np.count_nonzero(~np.isnan(values))) or 1
    return int(np.argsort(values, kind="stable")[(count - 1) // 2])
