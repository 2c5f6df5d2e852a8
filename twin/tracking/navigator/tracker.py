"""Tracking by navigators: each is played in the sequence, and registered while that goes on."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import simpy

from motion_models.poses import Floats, Pose, identity, relative, rigid_product
from sequences.blocks import NavigatorBlock, Readout, Shot
from twin.acquisition.navigator import Volume
from twin.anatomy.field import SubjectField
from twin.errors import RunError
from twin.registration.interface import TIMED_OUT, Latency, Registration, Result, checked
from twin.scanner.moving_head import MovingHead
from twin.scanner.record import NEVER, FovTimeline, Measurements, Outcome, Role, Timeline, columns
from twin.scanner.tracker import Measurement, Tracker

LateRule = Literal["apply-next", "drop", "wait"]

_ROLES = {"before": Role.BEFORE, "after": Role.AFTER, "closing": Role.CLOSING}
_NO_POSE = np.full((4, 4), np.nan)
_NO_RESULT = Result(None)


def partition_times_s(shot: Shot, partitions: int) -> Floats:
    """The time from the start of a navigator to the middle of each of its partitions."""
    duration_us = shot.navigators[0].duration_us
    return np.asarray((np.arange(partitions) + 0.5) / partitions * duration_us / 1e6)


@dataclass(eq=False, slots=True)
class PlayedNavigator(Measurement):
    """A navigator, and what has become of it so far."""

    block: NavigatorBlock
    role: Role
    shot_index: int
    order: int
    """How many navigators its TR played before it."""
    fov: Pose
    render: Callable[["PlayedNavigator"], Volume]
    field: SubjectField | None

    outcome: Outcome = Outcome.UNFINISHED
    deadline_us: int = NEVER
    late: bool = False
    registration_start_us: int = NEVER
    result_us: int = NEVER
    result: Result | None = None
    new_fov: Pose | None = None
    """The FOV that the policy set on its estimate."""
    waiter: simpy.Event | None = None

    def volume(self) -> Volume:
        return self.render(self)

    def breath(self) -> float:
        return float(self.field.breath(self.middle_s)) if self.field else 0.0

    def follows_train(self) -> bool:
        return self.role in (Role.AFTER, Role.CLOSING)

    def true_pose(self) -> Pose:
        return relative(self.fov, self.head)


@dataclass
class NavigatorTracker(Tracker):
    """One registration runs at a time, and only the newest waiting navigator is kept."""

    head: MovingHead
    partitions_s: Floats
    render: Callable[[PlayedNavigator], Volume]
    registration: Registration
    latency: Latency
    late: LateRule = "apply-next"
    recon_us: int = 0
    timeout_ms: float | None = None
    """How long a result that never comes is waited for, if the latency has such results."""
    field: SubjectField | None = None

    def __post_init__(self) -> None:
        self.played: list[PlayedNavigator] = []
        self._due: list[PlayedNavigator] = []
        """The navigators whose results are due at the next readout that takes the FOV."""
        self._waiting: PlayedNavigator | None = None
        self._is_busy = False

    def before_readout(self, readout: Readout) -> simpy.Event | None:
        """Mark the results that are still missing as late. Under `wait`, wait for the newest."""
        due, self._due = self._due, []
        if self.scanner.is_dummy:
            return None
        for navigator in due:
            navigator.deadline_us = int(self.scanner.env.now)
            navigator.late = navigator.result is None
        if self.late == "wait" and due and due[-1].late:
            # Results come in order, and nothing can supersede the newest navigator meanwhile.
            due[-1].waiter = self.scanner.env.event()
            return due[-1].waiter
        return None

    def acquire(self, navigator: NavigatorBlock, fov: Pose) -> None:
        scanner, last = self.scanner, self.played[-1] if self.played else None
        end_us = int(scanner.env.now)
        start_us = end_us - navigator.duration_us
        head = self.head.mean(start_us, self.partitions_s)
        role = _ROLES[navigator.place] if last else Role.REFERENCE
        order = last.order + 1 if last and last.shot_index == scanner.shot_index else 0
        measurement = len(self.played), start_us, end_us, None, head
        played = PlayedNavigator(
            *measurement, navigator, role, scanner.shot_index, order, fov, self.render, self.field
        )
        self.played.append(played)
        if last is None:
            played.outcome, played.pose = Outcome.REFERENCE, identity()
            self.registration.set_reference(played)
            return
        if navigator.place == "before" or (navigator.place == "after" and not scanner.is_dummy):
            self._due.append(played)
        if not self._is_busy:
            self._register(played)
            return
        if self._waiting is not None:
            self._waiting.outcome = Outcome.SUPERSEDED
        self._waiting = played

    def _register(self, navigator: PlayedNavigator) -> None:
        env = self.scanner.env
        self._is_busy, navigator.registration_start_us = True, int(env.now)
        result = checked(self.registration.register(navigator))
        latency_ms = self.latency.draw_ms(result, (env.now + self.recon_us) / 1e6)
        if latency_ms == math.inf and self.timeout_ms is not None:
            result, latency_ms = Result(None, TIMED_OUT), self.timeout_ms
        if not 0 <= latency_ms < math.inf:
            raise RunError(f"the latency model gave {latency_ms} ms")
        if self.scanner.is_lost:
            result = replace(result, pose=None, failure="the FOV has left the head")
        done = env.timeout(self.recon_us + round(1000 * latency_ms))
        done.callbacks.append(lambda _: self._deliver(navigator, result))

    def _deliver(self, navigator: PlayedNavigator, result: Result) -> None:
        navigator.result, navigator.result_us = result, int(self.scanner.env.now)
        if navigator.late and self.late == "drop":
            navigator.outcome = Outcome.DROPPED
        else:
            navigator.outcome = Outcome.FAILED if result.pose is None else Outcome.ESTIMATE
            if result.pose is not None:  # Rounding would build up in a pose that is fed back.
                navigator.pose = rigid_product(navigator.fov, result.pose)
            navigator.new_fov = self.scanner.receive(navigator, navigator.start_us)
        if navigator.waiter is not None:
            navigator.waiter.succeed()
        waiting, self._waiting, self._is_busy = self._waiting, None, False
        if waiting is not None:
            self._register(waiting)

    def measurements(self) -> Measurements:
        played = self.played
        results = [navigator.result or _NO_RESULT for navigator in played]
        return Measurements(
            **columns(played, np.int64, "role", "outcome", "start_us", "end_us", "deadline_us"),
            **columns(played, np.int64, "registration_start_us", "result_us"),
            **columns(played, np.bool_, "late"),
            **columns(results, np.int64, "iterations"),
            fov=np.array([navigator.fov for navigator in played]),
            head=np.array([navigator.head for navigator in played]),
            failed=np.array([r.pose is None and r is not _NO_RESULT for r in results]),
            failure=np.array([result.failure for result in results]),
            estimate=np.array([_NO_POSE if n.pose is None else n.pose for n in played]),
        )

    def updates(self, fov: FovTimeline) -> Timeline:
        moved = [navigator for navigator in self.played if navigator.new_fov is not None]
        times_us = np.array([navigator.result_us for navigator in moved], np.int64)
        return Timeline(times_us, np.array([n.new_fov for n in moved]).reshape(-1, 4, 4))
