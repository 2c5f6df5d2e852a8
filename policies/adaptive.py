"""Filtered updates, and repeats where they take most off the weighted residual.

It works on six lengths: the translation, and the rotation vector times the score's radius. Its
constants were tuned on synthetic subjects and on eleven adults at rest (OpenNeuro ds003798).
"""

import bisect
import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from motion_models.poses import Pose, from_vector, identity, to_vector
from motion_models.scores import RADIUS_MM
from policies.policy import Decision, Estimate, Policy, PolicySettings, ScanPlan, Train
from policies.worst_first import DeferredPolicy

_TO_MM = np.array([1, 1, 1, RADIUS_MM, RADIUS_MM, RADIUS_MM])
_NOISE_MEMORY, _INNOVATION_MEMORY = 50, 10
_OUTLIER = 9
"""Three standard deviations, squared: one jerk must not pass for lasting noise or unrest."""
_NOISE_PER_ESTIMATE_MM = 0.02
_NOISE_SHARE = 0.6
_LEAST_GAIN = 0.2
_SETTLED = 8
_PRICE = 3.9
"""The factor in `_price`: about the highest that left no more residual than imoco in tuning."""


class TrackingFilter:
    """A Kalman filter whose gain, `K = 1 - R / S`, comes from the estimates themselves.

    On each axis an estimate z moves the filtered pose x by `K (z - x)`. S is the variance of that
    innovation `z - x`, and R that of the tracking noise, in mm². Noise is much the same on each
    axis and a head's motion is not, so R is read from the quietest translation and rotation.
    """

    def __init__(self) -> None:
        self._count = 0
        self._last = [0.0] * 6
        self._filtered = [0.0] * 6
        self._steps = [0.0] * 6
        self._variances = [0.0] * 6
        self._has_moved = False

    def update(self, estimate: Pose) -> Pose:
        """Take the next estimate, and give the pose for the FOV."""
        self._count += 1
        measured = (to_vector(estimate) * _TO_MM).tolist()
        noise = self._noise(measured)
        innovations = [new - old for new, old in zip(measured, self._filtered, strict=True)]
        # Even the quietest axis of a head that has moved holds some motion.
        share = _NOISE_SHARE if self._has_moved else 1
        gains = self._gains(innovations, [share * r for r in noise])
        self._filtered = [
            x + k * v for x, k, v in zip(self._filtered, gains, innovations, strict=True)
        ]
        return from_vector(self._shrinkage(noise) * np.array(self._filtered) / _TO_MM)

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
        largest_noise = (_NOISE_PER_ESTIMATE_MM * self._count) ** 2
        translation, rotation = (
            min(min(steps) * (1 + math.sqrt(rate)), sum(steps) / 3, largest_noise) + 1e-18
            for steps in (self._steps[:3], self._steps[3:])
        )
        return [translation] * 3 + [rotation] * 3

    def _gains(self, innovations: list[float], noise: list[float]) -> list[float]:
        rate = 1 / min(self._count, _INNOVATION_MEMORY)
        self._variances = [
            s + rate * (min(v * v, _OUTLIER * max(s, r)) - s)
            for s, v, r in zip(self._variances, innovations, noise, strict=True)
        ]
        recent = [s / r for s, r in zip(self._variances, noise, strict=True)]
        now = [v * v / r for v, r in zip(innovations, noise, strict=True)]
        mean_recent, mean_now = sum(recent) / 6, sum(now) / 6
        least_gain = max(_LEAST_GAIN, 1 / self._count)
        # S / R is the mean of this axis's and of all axes', or this estimate's own if it jumps.
        return [
            max(1 - 1 / max((own + mean_recent) / 2, mean_now / 2, own_now / 6, 1), least_gain)
            for own, own_now in zip(recent, now, strict=True)
        ]

    def _shrinkage(self, noise: list[float]) -> float:
        """A factor on the filtered pose: 0 while the head may be still, 1 once it has moved.

        The reference's own noise offsets every estimate alike, and no averaging removes that.
        """
        # Here an axis may be noisier than the quietest, as it is when voxels are not cubes.
        spreads = (min(max(step, r), 6 * r) for step, r in zip(self._steps, noise, strict=True))
        distance = sum(x * x / r for x, r in zip(self._filtered, spreads, strict=True)) / 6
        self._has_moved |= distance > 8 and self._count > _SETTLED
        return 1.0 if self._has_moved else min(max(distance / 2 - 1, 0), 1)


class AdaptivePolicy(DeferredPolicy):
    """A train's grade is its expected squared residual.

    The head moved from one filtered pose to the next at some moment between their navigators. The
    probability f that it moved before the train's middle is the share of that time which had
    passed. So the grade, in mm², is `(1 - f) score(FOV, before)² + f score(FOV, after)²`. Where a
    camera watched the train, it is the square of the train's largest score.
    """

    def __init__(self, settings: PolicySettings, plan: ScanPlan) -> None:
        super().__init__(plan)
        self._settings, self._plan = settings, plan
        self._filter = TrackingFilter()
        self._before: Estimate | None = None
        self._sorted_shares: list[float] = []
        self._sorted_grades: list[float] = []

    def decide(self, estimate: Estimate, fov: Pose, trains: Sequence[Train]) -> Decision:
        before = self._before or Estimate(identity(), estimate.time_s - self._plan.tr_s)
        after = before  # A camera's frame may come again, to judge a train.
        if estimate.time_s > before.time_s:
            after = Estimate(self._filter.update(estimate.pose), estimate.time_s)
        for train in trains:
            if train.watched:
                share, grade = 0.5, self._settings.score_mm(train.fov, estimate.pose) ** 2
            else:
                passed_s = (train.start_s + train.end_s) / 2 - before.time_s
                share = min(max(passed_s / (after.time_s - before.time_s), 0), 1)
                old, new = (self._settings.score_mm(train.fov, e.pose) for e in (before, after))
                grade = (1 - share) * old**2 + share * new**2
            self._grade(train, grade)
            bisect.insort(self._sorted_grades, grade)
            bisect.insort(self._sorted_shares, share)
        self._before = after
        return Decision(after.pose)

    def repeat_at_end(self) -> Train | None:
        if not self._is_candidate.any():
            return None
        weights, grades = self._plan.shot_weights * self._is_candidate, self._best_grades
        excess = weights * (grades - self._default_grade())
        shot = int(excess.argmax())
        gain, residual_mm = len(weights) * excess[shot], math.sqrt(weights @ grades)
        return self._repeat(shot) if gain > self._price(residual_mm) + 1e-12 else None

    def _price(self, residual_mm: float) -> float:
        """The fall in a train's squared residual, in mm², that is worth one TR.

        It is `_PRICE × threshold × residual × √median(f)`. A given fall lowers the scan's RMS
        residual in inverse proportion to that residual, so every repeat buys the same fall in RMS.
        f is larger when navigators closely enclose the trains. Repeats are then better aimed, and
        the higher price takes that gain as a shorter scan.
        """
        closeness = math.sqrt(_median(self._sorted_shares))
        return _PRICE * self._settings.threshold_mm * residual_mm * closeness

    def _default_grade(self) -> float:
        return _median(self._sorted_grades or [0])


def _median(ordered: list[float]) -> float:
    return (ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2]) / 2


class AdaptiveSettings(PolicySettings):
    """Move the FOV to filtered estimates. At the end, repeat the trains that add most residual."""

    kind: Literal["adaptive"] = "adaptive"
    threshold_mm: float = Field(default=1.0, ge=0, le=1000)
    """Sets the price of a repeat. At the same value it repeats less than `imoco`."""

    def build(self, plan: ScanPlan) -> Policy:
        return AdaptivePolicy(self, plan)
