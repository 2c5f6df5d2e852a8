"""Reacquisition as vNav sequences do it: at the end of the scan, the worst train first."""

from collections.abc import Sequence
from typing import Literal

from motion_models.poses import Pose
from motion_models.scores import score
from policies.deferred import DeferredPolicy
from policies.policy import Decision, Estimate, Policy, PolicySettings, ScanPlan, Train


class WorstFirstPolicy(DeferredPolicy):
    """A train's grade is the score between the FOV that it was played in and the next estimate."""

    def __init__(self, settings: PolicySettings) -> None:
        super().__init__()
        self._score = settings.score
        # Rounding in the composed poses must not push a step of exactly the threshold over it.
        self._threshold_mm = settings.threshold_mm + 1e-9

    def decide(self, estimate: Estimate, fov: Pose, trains: Sequence[Train]) -> Decision:
        for train in trains:
            self._grade(train, score(train.fov, estimate.pose, self._score))
        return Decision(estimate.pose)

    def repeat_at_end(self) -> Train | None:
        train, score_mm = max(self._candidates(), key=lambda pair: pair[1], default=(None, 0))
        return self._repeat(train) if train and score_mm > self._threshold_mm else None

    def _unjudged_grade(self) -> float:
        return self._threshold_mm


class WorstFirstSettings(PolicySettings):
    """Move the FOV to every estimate. At the end, repeat the worst trains and keep the better."""

    kind: Literal["worst-first"] = "worst-first"

    def build(self, plan: ScanPlan) -> Policy:
        return WorstFirstPolicy(self)
