"""The curve of residual against lead time, or against a camera's latency."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from motion_models.poses import Floats
from twin.explore.board import Board
from twin.explore.scanning import CurvePoint
from twin.explore.shot import LEAD, CheckedShot
from twin.scenario.exam import key_in
from twin.scenario.overrides import override
from twin.studies.statistics import mean_intervals
from twin.tracking.settings import FrameTrackerSettings

CAMERA_LATENCY = "tracker.latency_ms"
_CAMERA_LATENCIES_MS = 0, 400, 100, 200, 30, 60
_SHARES_OF_REACH = 0, 1, 1 / 2, 1 / 4, 3 / 4, 1 / 8, 3 / 8
"""From coarse to fine, so that the curve's shape shows early."""
_NEAREST_SHARE = 0.012


@dataclass
class Curve:
    """The values to try for one key of one scan, and the points that have been scanned."""

    identity: str
    """The same for designs that differ in that key alone."""
    key: str
    values_ms: list[float]
    points: dict[float, CurvePoint | None] = field(default_factory=dict)

    @classmethod
    def of(cls, board: Board, shot: CheckedShot) -> Self | None:
        """The proposal's curve with no point yet; None if neither key has an effect."""
        if isinstance(board.scans[board.scan].tracker, FrameTrackerSettings):
            key, values_ms = CAMERA_LATENCY, list(map(float, _CAMERA_LATENCIES_MS))
        elif shot.reach_ms:
            key, values_ms = LEAD, _lead_times_ms(shot)
        else:
            return None
        keys = override(board.scenario.resolved(), {key_in(board.scan, key): None})
        return cls(repr([keys, board.people, board.scan, values_ms]), key, values_ms)

    @property
    def missing_ms(self) -> list[float]:
        return [value for value in self.values_ms if value not in self.points]

    @property
    def scanned(self) -> dict[float, CurvePoint]:
        """The points that could be played, in order."""
        return {ms: point for ms in sorted(self.points) if (point := self.points[ms])}

    def means_mm(self) -> tuple[Floats, Floats]:
        """Each point's mean, and (2, points) the 95% interval of its rise over the lowest mean.

        People differ far more than lead times do, so only paired intervals show the curve's shape.
        """
        residuals_mm = np.stack([point.residuals_mm for point in self.scanned.values()], axis=1)
        means_mm = np.nanmean(residuals_mm, axis=0)
        rises_mm = residuals_mm - residuals_mm[:, [means_mm.argmin()]]
        return means_mm, means_mm.min() + mean_intervals(rises_mm)


def _lead_times_ms(shot: CheckedShot) -> list[float]:
    """Even steps, and the latency's quantiles, between which the curve falls."""
    reach_ms = shot.reach_ms
    even = np.floor(np.multiply(_SHARES_OF_REACH, reach_ms)).tolist()
    knee = [np.floor(ms) if n == 0 else np.ceil(ms) for n, ms in enumerate(shot.results_ms)]
    if knee and knee[0] == knee[-1]:  # A fixed latency makes a step.
        knee[0] -= np.ceil(2 * _NEAREST_SHARE * reach_ms)
    found: list[float] = []
    for ms in (*even[:2], *knee[::-1], *even[2:]):
        if 0 <= ms <= reach_ms and all(abs(ms - at) > _NEAREST_SHARE * reach_ms for at in found):
            found.append(float(ms))
    return found
