"""What is believed of the motion before the image is looked at: measured steps, and smoothness."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from motion_models.poses import Floats
from twin.rowpair.estimator import Steps
from twin.rowpair.objects import SIZE
from twin.rowpair.planar import accumulate

# A y shift is hardly seen near ky = 0, where an error in it would displace the whole image.
_BEND = np.array([0.3, 0.1, 1.0])
# A step may also go on changing, as in a parabola: by this much a row, for this share of the scan.
_CURVE = np.array([0.003, 0.003, 0.025])
_CURVE_LASTS = 0.3
# Neighbouring steps share rows and windows, so their errors are far from independent.
_DISTRUST = 4.0
# The image looks sharper with a lone jerk's gap closed, so its angle is held to the network's.
_AT_JERK = np.array([1.0, 1.0, 0.1])
_ODD_ERRORS, _SURE_ERRORS = 1.5, 4.0
_LEAST_JERK = np.array([0.25, 0.25, 0.6])
_USUAL_OVER_ROWS = 21


@dataclass(frozen=True, eq=False)
class Prior:
    """A Gaussian over each of x, y and the angle, with the central row held at zero."""

    poses: Floats
    """(row, 3): the mean, which is the steps accumulated and smoothed."""
    precision: Floats
    """(3, row - 1, row - 1), over all rows but the central one."""

    @classmethod
    def of(cls, steps: Steps, bend_deg: float) -> Self:
        """`bend_deg` is how much a step may differ from the last, in a scan of 128 rows.

        A step that stands out from those around it is a jerk, and is exempt.
        """
        rows = len(steps.values) + 1
        usual = ndimage.median_filter(steps.values, (_USUAL_OVER_ROWS, 1), mode="mirror")
        apart = np.abs(steps.values - usual)
        odd, sure = (
            (apart > np.maximum(errors * steps.errors, _LEAST_JERK)).any(1)
            for errors in (_ODD_ERRORS, _SURE_ERRORS)
        )
        lone = odd & (ndimage.convolve1d(odd.astype(int), np.ones(5), mode="constant") == 1)
        jerks = lone | sure
        slope = np.delete(np.diff(np.eye(rows), axis=0), rows // 2, 1)
        bend = np.diff(slope[~jerks], axis=0) * (rows / SIZE) ** 2
        when = np.flatnonzero(~jerks)[1:] / rows
        lasting = np.exp(-0.5 * ((when[:, None] - when) / _CURVE_LASTS) ** 2)
        brief = np.eye(len(when)) * bend_deg**2 * rows / SIZE
        bends = _BEND[:, None, None] ** 2 * brief + _CURVE[:, None, None] ** 2 * lasting
        errors = np.where(lone[:, None], _AT_JERK, _DISTRUST) * steps.errors
        trusted = slope.T / errors.T[:, None] ** 2
        precision = trusted @ slope + bend.T @ np.linalg.solve(bends, bend)
        measured = np.diff(accumulate(steps.values, rows // 2), axis=0)
        mean = np.linalg.solve(precision, trusted @ measured.T[..., None])[..., 0].T
        return cls(np.insert(mean, rows // 2, 0, 0), precision)
