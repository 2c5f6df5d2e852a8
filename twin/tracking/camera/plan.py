"""What a tracker with frames makes of a scan before it is played."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from motion_models.caches import Borrow
from motion_models.motion import Motion
from policies.policy import Policy, PolicySettings
from sequences.blocks import Shot, shot_of
from sequences.protocol import SequenceError, to_us
from twin.random_streams import Purpose
from twin.scanner.moving_head import MovingHead
from twin.tracking.camera.frames import FrameLog
from twin.tracking.camera.tracker import FrameTracker
from twin.tracking.plan import FAILURES_OUTLASTED, RARE, Tracking, WorstCase
from twin.tracking.settings import MAX_FRAMES, FrameTrackerSettings


@dataclass(frozen=True, eq=False)
class FrameTracking(Tracking):
    """A scan that is watched from outside the sequence, which stays as it is."""

    camera: FrameTrackerSettings
    borrow: Borrow

    @cached_property
    def shot(self) -> Shot:
        frames = round(self.camera.rate_hz * self.protocol.nominal_us / 1e6)
        if frames > MAX_FRAMES:
            raise SequenceError(
                f"tracker.rate_hz: this scan would have {frames:,} frames, and the limit is "
                f"{MAX_FRAMES:,}; lower the rate"
            )
        return shot_of(self.protocol)

    @contextmanager
    def tracker(
        self, motion: Motion, policy: Policy, scoring: PolicySettings
    ) -> Iterator[FrameTracker]:
        head = MovingHead(motion, np.zeros(1))
        key = head.key, self.camera.frames_key(), self.seed, self.subject
        frames = self._new_frames() if None in key else self.borrow(key, self._new_frames)
        yield FrameTracker(self.camera, head, frames, self.shot, policy, scoring)

    def _new_frames(self) -> FrameLog:
        sensor = self.camera.build(self.rng(Purpose.TRACKER))
        return FrameLog(self.camera, sensor, 2 * self.protocol.nominal_us)

    def worst_case(self, repeats: int) -> WorstCase:
        """A train is judged when its last frame arrives, or the next frame if it had none."""
        shot = self.shot
        may_fail = self.camera.log_chance_of_missing(shot.train_us / 1e6) > math.log(RARE)
        last_frame_us = max(shot.train_us - 1, math.ceil(1e6 / self.camera.rate_hz))
        blind_us = may_fail * FAILURES_OUTLASTED * shot.tr_us
        decision_us = last_frame_us + to_us(self.camera.latency_ms) + blind_us
        return WorstCase(decision_us, skips_decisions=may_fail)
