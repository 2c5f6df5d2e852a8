"""Non-linear least squares on a known rectangle, row by row from the centre outward."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from motion_models.poses import Floats
from twin.acquisition.encoding import Samples
from twin.rowpair.estimator import Steps
from twin.rowpair.objects import CENTRE, Rectangle
from twin.rowpair.planar import TURN, steps_of

# This near ky = 0 the opposite angle fits almost as well, and is a local minimum.
_MIRRORED_ROWS = 4


@dataclass(frozen=True, eq=False)
class KnownObject:
    """Each row's fit starts from that of its inner neighbour, so one wrong minimum spoils the rest.

    `start` is a guess at the pose in the row nearest the centre.
    """

    rectangle: Rectangle
    start: tuple[float, float, float] = (0.0, 0.0, 0.0)

    def estimate(self, rows: Samples, first: int) -> Steps:
        steps = steps_of(np.array([self.poses(window, first) for window in rows]))
        return Steps(steps, np.full_like(steps, np.nan))

    def poses(self, rows: Samples, first: int = 0) -> Floats:
        """The pose in each of (m, 128) rows."""
        middle = int(np.clip(CENTRE - first, 0, len(rows) - 1))
        poses = np.empty((len(rows), 3))
        for outward in (range(middle - 1, -1, -1), range(middle + 1, len(rows))):
            pose = np.array(self.start)
            for row in outward:
                pose = poses[row] = self._fit(rows[row], first + row, pose)
        # The row ky = 0 holds neither the y shift nor the sign of the angle. Its neighbours do.
        beside = [row for row in (middle - 1, middle + 1) if 0 <= row < len(rows)]
        poses[middle] = self._fit(rows[middle], first + middle, poses[beside].mean(0))
        return poses

    def _fit(self, row: Samples, index: int, start: Floats) -> Floats:
        free = np.array([True, index != CENTRE, True])

        def moved(change: Floats) -> Floats:
            pose = start.copy()
            pose[free] += change
            return pose

        def misfit(change: Floats) -> Floats:
            left = self.rectangle.rows(np.array(index), moved(change)) - row
            return np.concatenate([left.real, left.imag])

        fit = least_squares(misfit, np.zeros(free.sum()), method="trf", xtol=1e-6)
        if 0 < abs(index - CENTRE) <= _MIRRORED_ROWS:
            mirrored = fit.x - [0, 0, 2 * moved(fit.x)[TURN]]
            other = least_squares(misfit, mirrored, method="trf", xtol=1e-6)
            fit = other if other.cost < fit.cost / 2 else fit
        return moved(fit.x)
