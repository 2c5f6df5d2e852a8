"""Smooths pose estimates where they show only noise, and follows them where the head moves.

It works on six lengths: the shift, and the rotation vector times the score's radius. Its constants
were tuned on synthetic subjects and on eleven adults at rest (OpenNeuro ds003798).
"""

import math

import numpy as np

from motion_models.poses import Pose, from_vector, to_vector
from motion_models.scores import RADIUS_MM

_TO_MM = np.array([1, 1, 1, RADIUS_MM, RADIUS_MM, RADIUS_MM])
_NOISE_MEMORY, _SURPRISE_MEMORY = 50, 10
_OUTLIER = 9
"""Three standard deviations, squared: one jerk must not pass for lasting noise or unrest."""
_NOISE_PER_ESTIMATE_MM = 0.02
_NOISE_SHARE = 0.6
_LEAST_GAIN = 0.2
_SETTLED = 8


class TrackingFilter:
    """A Kalman filter whose gain, `1 - R / S`, comes from the estimates themselves.

    R is the variance of the tracking noise, and S that of an estimate's distance from the last
    filtered pose. Tracking noise is much the same on each axis and a head's motion is not, so R is
    read from the quietest shift and the quietest turn.
    """

    def __init__(self) -> None:
        self._count = 0
        self._last = [0.0] * 6
        self._filtered = [0.0] * 6
        self._steps = [0.0] * 6
        self._surprises = [0.0] * 6
        self._has_left = False

    def update(self, estimate: Pose) -> Pose:
        """Take the next estimate, and give the pose for the FOV."""
        self._count += 1
        measured = (to_vector(estimate) * _TO_MM).tolist()
        noise = self._noise(measured)
        misses = [new - old for new, old in zip(measured, self._filtered, strict=True)]
        # Even the quietest axis of a head that has moved holds some motion.
        share = _NOISE_SHARE if self._has_left else 1
        gains = self._gains(misses, [share * r for r in noise])
        self._filtered = [x + k * v for x, k, v in zip(self._filtered, gains, misses, strict=True)]
        return from_vector(self._belief(noise) * np.array(self._filtered) / _TO_MM)

    def _noise(self, measured: list[float]) -> list[float]:
        """R on each axis. For a still head, half the squared step between estimates is R."""
        rate = 1 / min(self._count, _NOISE_MEMORY)
        for axis, mean in enumerate(self._steps):
            step = (measured[axis] - self._last[axis]) ** 2 / 2
            if self._count > 4 and mean > 0:
                step = min(step, _OUTLIER * mean)
            self._steps[axis] += rate * (step - mean)
        self._last = measured
        # A few estimates cannot tell a restless head from loud noise; then it is safer to follow.
        most = (_NOISE_PER_ESTIMATE_MM * self._count) ** 2
        shift, turn = (
            min(min(steps) * (1 + math.sqrt(rate)), sum(steps) / 3, most) + 1e-18
            for steps in (self._steps[:3], self._steps[3:])
        )
        return [shift] * 3 + [turn] * 3

    def _gains(self, misses: list[float], noise: list[float]) -> list[float]:
        rate = 1 / min(self._count, _SURPRISE_MEMORY)
        self._surprises = [
            s + rate * (min(v * v, _OUTLIER * max(s, r)) - s)
            for s, v, r in zip(self._surprises, misses, noise, strict=True)
        ]
        lately = [s / r for s, r in zip(self._surprises, noise, strict=True)]
        now = [v * v / r for v, r in zip(misses, noise, strict=True)]
        all_lately, all_now = sum(lately) / 6, sum(now) / 6
        least = max(_LEAST_GAIN, 1 / self._count)
        # S / R of late, shared among the axes; or this estimate's own, if it is a clear jump.
        return [
            max(1 - 1 / max((own + all_lately) / 2, all_now / 2, own_now / 6, 1), least)
            for own, own_now in zip(lately, now, strict=True)
        ]

    def _belief(self, noise: list[float]) -> float:
        """From 0 while the head may not have moved at all, to 1 once it clearly has.

        The reference's own noise offsets every estimate alike, and no averaging removes that.
        """
        # Here an axis may be noisier than the quietest, as it is when voxels are not cubes.
        spreads = (min(max(step, r), 6 * r) for step, r in zip(self._steps, noise, strict=True))
        distance = sum(x * x / r for x, r in zip(self._filtered, spreads, strict=True)) / 6
        self._has_left |= distance > 8 and self._count > _SETTLED
        return 1.0 if self._has_left else min(max(distance / 2 - 1, 0), 1)
