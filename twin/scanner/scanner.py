"""The scanner: one loop over a shot's blocks, which acts on measurements as they arrive."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import simpy
from simpy.events import NORMAL, EventPriority

from motion_models.poses import Floats, Pose, identity, made_rigid
from motion_models.scores import score
from policies.policy import Decision, Estimate, Policy, ScanPlan
from sequences.blocks import Block, NavigatorBlock, Readout, Shot
from twin.errors import RunError
from twin.scanner.record import (
    NEVER,
    NO_POSES,
    Blocks,
    FovTimeline,
    Integers,
    ScanRecord,
    Shots,
    Timeline,
    Trains,
    columns,
)
from twin.scanner.shot_queue import PlayedTrain, ShotQueue
from twin.scanner.tracker import Measurement, Tracker

FailureRule = Literal["repeat", "keep"]
Process = Generator[simpy.Event, Any, None]

MAX_SCAN_US = 24 * 3600 * 10**6
LOST_MM = 100.0
"""The score between FOV and head at which the FOV has left it: about half a head's length."""
_BORE_MM = 1000.0
_FAILURES_THAT_END_A_SCAN = 3
_MOTION_SAMPLES = 2000
_LAST = EventPriority(NORMAL + 1)


class _EndOfInstant(simpy.Event):
    """Fires after a delay, and after everything else that happens then.

    The sequence waits on these, so a result that is due exactly at its deadline always comes
    first, whichever process was scheduled first.
    """

    def __init__(self, env: simpy.Environment, delay_us: float) -> None:
        self.env, self.callbacks = env, []  # As in simpy.Timeout, which also skips the super call.
        self._ok = True
        self._value = None
        env.schedule(self, _LAST, delay_us)


def _checked_fov(decision: Decision) -> Pose | None:
    """A rigid copy of the FOV that a policy decided on, if it set one."""
    if not isinstance(decision, Decision):
        raise RunError(f"the policy gave a {type(decision).__name__}; return a Decision")
    rigid = made_rigid(decision.fov)
    if rigid is None and decision.fov is not None:
        raise RunError("the policy's FOV is no rigid pose; give a 4 × 4 array, or None")
    return rigid


@dataclass
class Scanner:
    """One scan. Call `run`, and then take its `record`. Its tracker sees it as a `ScannerView`."""

    shot: Shot
    plan: ScanPlan
    tracker: Tracker
    policy: Policy
    on_failure: FailureRule = "repeat"
    progress: Callable[[int, int], None] | None = None

    def __post_init__(self) -> None:
        self.env = simpy.Environment(0)
        self.fov = identity()
        self.is_dummy = True
        self.shot_index = -1
        self._queue = ShotQueue(self.plan, self.policy)
        self._shot_start_us = self._origin_us = 0
        """The blocks' times count from the origin: the shot's start, plus its waits so far."""
        self._estimate = 0
        """The row of the tracker's table that holds the newest estimate."""
        self._pulse_starts_us: list[int] = []
        self._fov_runs: list[tuple[Integers, Pose, Integers]] = []
        """The FOV's timeline in runs of rows: their times, poses and newest estimates."""
        self._fov_rows: list[tuple[int, Pose, int]] = []
        """The rows since the last run."""
        self.is_lost = False
        self._lost_us = NEVER
        self._failures_in_a_row = 0

    def run(self) -> None:
        """Play the scan to its end."""
        self.tracker.start(self)
        self.env.run(self.env.process(self._scan()))
        self.tracker.stop()
        self._end_fov_run()
        self._queue.choose_kept()

    def _scan(self) -> Process:
        queue, protocol = self._queue, self.shot.protocol
        for concatenation in range(protocol.concatenations):
            queue.start_concatenation(concatenation, protocol.concatenations)
            self._failures_in_a_row = 0
            for _ in range(protocol.dummy_shots):
                yield from self._play_shot(is_dummy=True)
            while queue.shots_left or (
                queue.awaits_decision and self._failures_in_a_row < _FAILURES_THAT_END_A_SCAN
            ):
                yield from self._play_shot(is_dummy=False)
                if not queue.shots_left:
                    queue.ask_for_repeat()
                if self.progress:
                    self.progress(queue.shots_begun, protocol.shots)

    def _play_shot(self, is_dummy: bool) -> Process:
        """Play one TR. While no shot is left, the decisions that come in it say what follows."""
        shot, queue = self.shot, self._queue
        self.shot_index += 1
        self._shot_start_us = self._origin_us
        yield from self._play(shot.body, is_dummy)
        tail = shot.tail
        if not queue.shots_left:
            yield self.until(queue.played[-1].end_us)
            if queue.can_repeat and not (queue.shots_left or self.is_dummy):
                tail = shot.closing or tail
        if tail:
            yield from self._play(tail, is_dummy)
        self._origin_us = max(self._origin_us + shot.tr_us, int(self.env.now))
        if not queue.shots_left:
            yield self.until(self._origin_us)

    def _play(self, blocks: Sequence[Block], is_dummy: bool) -> Process:
        """The loop over blocks. It waits only where the FOV is read and a result can arrive."""
        queue, tracker = self._queue, self.tracker
        for block in blocks:
            start_us = self._origin_us + block.start_us
            if isinstance(block, NavigatorBlock):
                if self.env.peek() <= start_us:
                    yield self.until(start_us)
                fov = self.fov
                yield self.until(start_us + block.duration_us)
                tracker.acquire(block, fov)
                continue
            if isinstance(block, Readout) and block.takes_fov:
                yield self.until(start_us)
                if block is self.shot.readouts[0]:
                    self.is_dummy = is_dummy or not (queue.shots_left or queue.ask_for_repeat())
                if awaited := tracker.before_readout(block):
                    yield awaited
                    start_us = int(self.env.now)
                self._take_fov(block, start_us)
            self._pulse_starts_us.append(start_us)

    def _take_fov(self, readout: Readout, now_us: int) -> None:
        """Give the FOV to a readout that starts now. A shot's first also gets its lines."""
        queue, readouts = self._queue, self.shot.readouts
        self._origin_us = now_us - readout.start_us
        if readout is readouts[0]:
            queue.play(self._shot_start_us, now_us, self.fov.copy(), self.is_dummy)
        queue.played[-1].ends_at(self._origin_us + readouts[-1].end_us)
        self._fov_rows.append((now_us, self.fov, self._estimate))

    @property
    def played(self) -> Sequence[PlayedTrain]:
        return self._queue.played

    @property
    def shots_left(self) -> int:
        return self._queue.shots_left

    def until(self, time_us: int) -> simpy.Event:
        if time_us > MAX_SCAN_US:
            raise RunError(f"the scan passed 24 hours, the limit; {self._why_so_long()}")
        return _EndOfInstant(self.env, time_us - self.env.now)

    def move_fov(self, times_us: Integers, fovs: Pose, estimates: Integers) -> None:
        self._end_fov_run()
        self._fov_runs.append((times_us, fovs, estimates))

    def _end_fov_run(self) -> None:
        if self._fov_rows:
            times_us, fovs, estimates = map(np.array, zip(*self._fov_rows, strict=True))
            self._fov_runs.append((times_us, fovs, estimates))
            self._fov_rows.clear()

    def receive(self, measurement: Measurement, judges_until_us: int) -> Pose | None:
        now_us, queue = int(self.env.now), self._queue
        if measurement.pose is None or self.is_lost:
            self._failures_in_a_row += 1
            if self.on_failure == "repeat":
                queue.reject_for_failure(judges_until_us, now_us)
            return None
        self._failures_in_a_row, self._estimate = 0, measurement.index
        trains = queue.judge(judges_until_us, now_us)
        # The policy gets copies, since it may change arrays in place.
        estimate = Estimate(measurement.pose.copy(), measurement.middle_s)
        decision = self.policy.decide(estimate, self.fov.copy(), trains)
        if (fov := _checked_fov(decision)) is not None:
            if score(fov, measurement.head) > LOST_MM:
                self.is_lost, self._lost_us = True, now_us
                fov[:3, 3] = np.clip(fov[:3, 3], -_BORE_MM, _BORE_MM)
            self.fov = fov
        for train in decision.condemned or ():
            queue.reject(train)
        return fov

    def _why_so_long(self) -> str:
        """What has added most to the scan's time, and the keys that would shorten it."""
        played, shot = self._queue.played, self.shot
        repeats = sum(train.repeat for train in played)
        concatenations = played[-1].concatenation + 1 if played else 0
        dummies = concatenations * shot.protocol.dummy_shots
        planned = min(len(played) - repeats, dummies + self._queue.shots_begun)
        causes_us = {
            f"its {repeats:,} repeats add most, so lower policy.max_repeats or raise "
            "policy.threshold_mm": repeats * shot.tr_us,
            f"the {shot.inserted_us / 1000:g} ms inserted into each TR add most, so shorten "
            "navigator.duration_ms or lead_time_ms": planned * shot.inserted_us,
            "waiting for results adds most, so lower registration.latency": (
                int(self.env.now) - (planned + repeats) * shot.tr_us
            ),
        }
        return max(causes_us, key=causes_us.__getitem__)

    def record(self, weights: Floats, for_plots: bool = False) -> ScanRecord:
        """The scan that has run. `weights` holds each echo's k-space weight.

        No metric reads the record's `motion` and `updates`, so they are empty unless `for_plots`.
        """
        shot, played, head = self.shot, self._queue.played, self.tracker.head
        protocol, end_us = shot.protocol, int(self.env.now)
        times_us, fovs, estimates = map(np.concatenate, zip(*self._fov_runs, strict=True))
        fov = FovTimeline(times_us, fovs, estimates, head.at(times_us))
        starts_us = np.reshape(self._pulse_starts_us, (len(played), -1))
        echo_us = shot.echo_times_us(starts_us)
        times = columns(played, np.int64, "shot_start_us", "start_us", "end_us", "verdict_us")
        trains = Trains(
            **times,
            **columns(played, np.int64, "shot", "concatenation"),
            **columns(played, np.bool_, "repeat", "condemned", "kept"),
            fov=fov.pose[fov.rows_at(times["start_us"])],
            echo_us=echo_us,
            head=head.at(echo_us),
        )
        motion = updates = Timeline(np.empty(0, np.int64), NO_POSES)
        if for_plots:
            samples_us = np.linspace(0, end_us, _MOTION_SAMPLES, dtype=np.int64)
            motion, updates = Timeline(samples_us, head.at(samples_us)), self.tracker.updates(fov)
        return ScanRecord(
            trains=trains,
            blocks=Blocks.of(shot, starts_us, trains.concatenation, head.at),
            measurements=self.tracker.measurements(),
            frame_steps=self.tracker.steps(),
            fov=fov,
            updates=updates,
            motion=motion,
            shots=Shots(protocol.lines, protocol.carries_line, weights),
            nominal_us=protocol.nominal_us,
            end_us=end_us,
            max_repeats=self.plan.max_repeats,
            policy_repeats=self.policy.repeats,
            lost_us=self._lost_us,
        )
