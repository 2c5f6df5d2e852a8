"""The sequence: it plays shots, and acts on a tracker's measurements as they arrive."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

import numpy as np
import simpy

from motion_models.poses import Floats, Pose, identity, made_rigid, stacked
from motion_models.scores import scorer
from policies.policy import Decision, Estimate, Policy, ScanPlan, Train
from sequences.protocol import ScanProtocol
from sequences.slices import EMPTY
from sequences.timing import ShotTiming
from twin.errors import RunError
from twin.scanner.moving_head import MovingHead
from twin.scanner.record import (
    NEVER,
    NO_POSES,
    FovTimeline,
    Integers,
    ScanRecord,
    Shots,
    SliceTrains,
    Timeline,
    Trains,
    columns,
)
from twin.scanner.shot_queue import PlayedTrain, ShotQueue
from twin.scanner.tracker import EndOfInstant, Measurement, Tracker

FailureRule = Literal["repeat", "keep"]
Process = Generator[simpy.Event, Any, None]

MAX_SCAN_US = 24 * 3600 * 10**6
LOST_MM = 100.0
"""The score between FOV and head at which the FOV has left it: about half a head's length."""
_BORE_MM = 1000.0
_FAILURES_THAT_END_A_SCAN = 3
_MOTION_SAMPLES = 2000
_NO_TIMELINE = Timeline(np.empty(0, np.int64), NO_POSES)


@dataclass
class Scanner:
    """One scan. Call `run`, and then take its `record`."""

    protocol: ScanProtocol
    timing: ShotTiming
    plan: ScanPlan
    head: MovingHead
    tracker: Tracker
    policy: Policy
    on_failure: FailureRule = "repeat"
    progress: Callable[[int, int], None] | None = None

    def __post_init__(self) -> None:
        self.env = simpy.Environment(0)
        self._score_mm = scorer()
        is_built_in = type(self.policy).__module__.startswith("policies.")
        self._decide = (
            self.policy.decide if is_built_in else partial(_checked_decision, self.policy)
        )
        self._queue = ShotQueue(self.plan, self.policy, self.timing.train_us)
        self._fov = identity()
        self._updates: list[tuple[int, Pose]] = []
        self._estimate = 0
        self._applied: list[tuple[int, Pose, int]] = []
        """Each time that a train took the FOV, with that FOV and the newest estimate's index."""
        self._applied_within: list[tuple[Integers, Pose, Integers]] = []
        """The same for the updates within the trains, in blocks."""
        self.is_lost = False
        self._lost_us = NEVER
        self._failures_in_a_row = 0
        self._shot_end_us = -self.timing.train_start_us if self.protocol.slices else 0

    def run(self) -> None:
        """Play the scan to its end."""
        self.tracker.start(self)
        self.env.run(self.env.process(self._scan()))
        self.tracker.stop()
        self._queue.choose_kept()

    def _scan(self) -> Process:
        queue = self._queue
        for concatenation in range(self.protocol.concatenations):
            queue.start_concatenation(concatenation, self.protocol.concatenations)
            self._failures_in_a_row = 0
            for _ in range(self.protocol.dummy_shots):
                yield from self._shot(is_dummy=True)
            while queue.shots_left or (
                queue.awaits_decision and self._failures_in_a_row < _FAILURES_THAT_END_A_SCAN
            ):
                yield from self._shot(is_dummy=False)
                if not queue.shots_left:
                    queue.ask_for_repeat()
                if self.progress:
                    self.progress(queue.shots_begun, self.protocol.shots)

    def _shot(self, is_dummy: bool) -> Process:
        """Play one TR. In a 3D scan that is

            | inversion, tracker | train | tracker, recovery |

        A multi-slice TR starts with its trains, and ends with the next shot's lead-in, so it needs
        no closing navigator:

            | a train for each slice | tracker after them | tracker before the next |
        """
        timing, tracker, queue = self.timing, self.tracker, self._queue
        start_us, has_slices = self._shot_end_us, self.protocol.slices is not None
        if not has_slices:
            yield self._lead_in()

        is_dummy = is_dummy or not (queue.shots_left or queue.ask_for_repeat())
        if awaited := tracker.hold_train(is_dummy):
            yield awaited
        train_us = int(self.env.now)
        queue.play(start_us, train_us, self._fov, is_dummy)
        self._applied.append((train_us, self._fov, self._estimate))
        if tracker.last_update_us:
            yield self.until(last_us := train_us + tracker.last_update_us)
            tracker.catch_up(last_us)

        self._shot_end_us = train_us + timing.tr_us - timing.train_start_us
        if tracker.plays_after_train or not (queue.shots_left or has_slices):
            yield self.until(train_us + timing.train_us)
            # A decision during the train may have queued a repeat.
            is_last = not (queue.shots_left or has_slices)
            yield from tracker.after_train(is_dummy, is_last, queue.can_repeat)
            self._shot_end_us = max(self._shot_end_us, int(self.env.now))
        if has_slices:
            yield self._lead_in()
        elif not queue.shots_left:  # Decisions that come in this TR say whether it is the last.
            yield self.until(self._shot_end_us)

    def _lead_in(self) -> simpy.Event:
        """Start the next shot. The event fires when its train is due."""
        self.tracker.start_shot(self._shot_end_us)
        return self.until(self._shot_end_us + self.timing.train_start_us)

    @property
    def played(self) -> Sequence[PlayedTrain]:
        """The trains so far."""
        return self._queue.played

    @property
    def shots_left(self) -> int:
        return self._queue.shots_left

    def until(self, time_us: int) -> simpy.Event:
        if time_us > MAX_SCAN_US:
            raise RunError(f"the scan passed 24 hours, the limit; {self._why_so_long()}")
        return EndOfInstant(self.env, time_us - self.env.now)

    def fov_at(self, time_us: int) -> Pose:
        if time_us >= self.env.now:
            return self._fov
        for update_us, fov in reversed(self._updates):
            if update_us <= time_us:
                return fov
        return identity()

    def move_fov(self, times_us: Integers, fovs: Pose, estimates: Integers) -> None:
        self._applied_within.append((times_us, fovs, estimates))

    def receive(self, measurement: Measurement, watched: Mapping[int, Pose] | None = None) -> None:
        now_us, queue = int(self.env.now), self._queue
        before_us = measurement.start_us if watched is None else max(watched, default=-1) + 1
        if measurement.pose is None or self.is_lost:
            self._failures_in_a_row += 1
            if self.on_failure == "repeat" and before_us:
                queue.reject_for_failure(before_us, now_us)
            return
        self._failures_in_a_row, self._estimate = 0, measurement.index
        middle_s = (measurement.start_us + measurement.end_us) / 2 / 1e6
        trains = queue.judge(before_us, now_us)
        if watched:
            for train in trains:
                train.fov, train.watched = watched[queue.played[train.index].start_us], True
        decision = self._decide(Estimate(measurement.pose, middle_s), self._fov, trains)
        if (fov := decision.fov) is not None:
            if self._score_mm(fov, measurement.head) > LOST_MM:
                self.is_lost, self._lost_us, fov = True, now_us, fov.copy()
                fov[:3, 3] = np.clip(fov[:3, 3], -_BORE_MM, _BORE_MM)
            self._fov = fov
            self._updates.append((now_us, fov))
        for train in decision.condemned:
            queue.reject(train)

    def _why_so_long(self) -> str:
        """What has added most to the scan's time, and the keys that would shorten it."""
        played, timing = self._queue.played, self.timing
        repeats = sum(train.repeat for train in played)
        concatenations = played[-1].concatenation + 1 if played else 0
        dummies = concatenations * self.protocol.dummy_shots
        planned = min(len(played) - repeats, dummies + self._queue.shots_begun)
        causes_us = {
            f"its {repeats:,} repeats add most, so lower policy.max_repeats or raise "
            "policy.threshold_mm": repeats * timing.tr_us,
            f"the {timing.inserted_us / 1000:g} ms inserted into each TR add most, so shorten "
            "navigator.duration_ms or lead_time_ms": planned * timing.inserted_us,
            "waiting for results adds most, so lower registration.latency": (
                int(self.env.now) - (planned + repeats) * timing.tr_us
            ),
        }
        return max(causes_us, key=causes_us.__getitem__)

    def record(self, weights: Floats, for_plots: bool = False) -> ScanRecord:
        """The scan that has run. `weights` holds each echo's k-space weight.

        No metric reads the record's `motion` and `updates`, so they are empty unless `for_plots`.
        """
        protocol, played, end_us = self.protocol, self._queue.played, int(self.env.now)
        fov, navigators = self._timeline(), self.tracker.table()
        starts = slice(None, None, len(fov.time_us) // len(played))
        motion = updates = _NO_TIMELINE
        if for_plots:
            samples_us = np.linspace(0, end_us, _MOTION_SAMPLES, dtype=np.int64)
            motion = Timeline(samples_us, self.head.at(samples_us))
            updates = _changes(fov) if navigators.are_frames else self._set_fovs()
        return ScanRecord(
            navigators=navigators,
            slices=self._slice_trains(fov.time_us[starts]),
            trains=Trains(
                **columns(played, np.int64, "shot", "concatenation", "shot_start_us", "verdict_us"),
                **columns(played, np.bool_, "repeat", "condemned", "kept"),
                start_us=fov.time_us[starts],
                newest_estimate=fov.estimate[starts],
                fov=fov.pose[starts],
                head_at_start=fov.head[starts],
                head=self.head.at(fov.time_us[starts, None] + protocol.echo_offsets_us),
            ),
            fov=fov,
            updates=updates,
            motion=motion,
            shots=Shots(protocol.echo_offsets_us, protocol.lines, protocol.carries_line, weights),
            train_us=protocol.train_us,
            nominal_us=protocol.nominal_us,
            end_us=end_us,
            max_repeats=self.plan.max_repeats,
            policy_repeats=self.policy.repeats,
            lost_us=self._lost_us,
            frame_steps=self.tracker.steps(),
        )

    def _slice_trains(self, starts_us: Integers) -> SliceTrains:
        if (slices := self.protocol.slices) is None:
            return SliceTrains()
        played = slices.in_slot[[train.concatenation for train in self._queue.played]]
        train, slot = np.nonzero(played != EMPTY)
        start_us = starts_us[train] + slices.train_offsets_us[slot]
        inversion_us = np.full(len(train), NEVER)
        if (offsets_us := slices.inversion_offsets_us) is not None:
            # An inversion ahead of the first train is over before anything holds that train back.
            due_us = np.r_[0, starts_us[:-1] + self.timing.tr_us]
            is_ahead = offsets_us[slot] < 0
            inversion_us = np.where(is_ahead, due_us[train], starts_us[train]) + offsets_us[slot]
        heads = self.head.at(np.maximum(inversion_us, 0)), self.head.at(start_us)
        return SliceTrains(train, played[train, slot], inversion_us, start_us, *heads)

    def _timeline(self) -> FovTimeline:
        """Each train's FOV at its start, followed by its updates. Every train has as many."""
        times_us, fovs, estimates = zip(*self._applied, strict=True)
        arrays = [np.array(times_us), stacked(fovs), np.array(estimates)]
        for n, blocks in enumerate(zip(*self._applied_within, strict=True)):
            starts, shape = arrays[n], arrays[n].shape[1:]
            within = np.concatenate(blocks).reshape(len(starts), -1, *shape)
            arrays[n] = np.concatenate([starts[:, None], within], axis=1).reshape(-1, *shape)
        return FovTimeline(arrays[0], arrays[1], arrays[2], self.head.at(arrays[0]))

    def _set_fovs(self) -> Timeline:
        """Each FOV that the policy set, at the time when it did."""
        times_us = np.array([time_us for time_us, _ in self._updates], dtype=np.int64)
        return Timeline(times_us, stacked([pose for _, pose in self._updates]))


def _changes(fov: FovTimeline) -> Timeline:
    """The rows that move the FOV. A camera's frames come in blocks, so these are its updates."""
    changed = np.flatnonzero(np.diff(fov.pose, axis=0, prepend=identity()[None]).any(axis=(1, 2)))
    return Timeline(fov.time_us[changed], fov.pose[changed])


def _checked_decision(
    policy: Policy, estimate: Estimate, fov: Pose, trains: Sequence[Train]
) -> Decision:
    """A plug-in's decision. It may change its arrays in place, and the record must not follow."""
    decision = policy.decide(Estimate(estimate.pose.copy(), estimate.time_s), fov.copy(), trains)
    if not isinstance(decision, Decision):
        raise RunError(f"the policy gave a {type(decision).__name__}; return a Decision")
    rigid = made_rigid(decision.fov)
    if rigid is None and decision.fov is not None:
        raise RunError("the policy's FOV is no rigid pose; give a 4 × 4 array, or None")
    return Decision(rigid, decision.condemned or ())
