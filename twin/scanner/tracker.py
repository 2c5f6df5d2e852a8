"""What the scanner asks of a tracker, and what it offers one. Time is in whole microseconds."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

import simpy
from simpy.events import NORMAL, EventPriority

from motion_models.poses import Pose
from twin.scanner.record import FrameSteps, Integers, Navigators

_LAST = EventPriority(NORMAL + 1)


class EndOfInstant(simpy.Event):
    """Fires after a delay, and after everything else that happens then.

    The sequence waits on these, so a result that is due exactly at its deadline always comes
    first, whichever process was scheduled first.
    """

    def __init__(self, env: simpy.Environment, delay_us: float) -> None:
        self.env, self.callbacks = env, []  # As in simpy.Timeout, which also skips the super call.
        self._ok = True
        self._value = None
        env.schedule(self, _LAST, delay_us)


@dataclass(eq=False, slots=True)
class Measurement:
    """What a tracker hands the scanner, at the moment when it arrives."""

    index: int
    """Its row in the tracker's table."""
    start_us: int
    end_us: int
    """The span in which the head was measured."""
    pose: Pose | None
    """The head's estimated pose in the scanner; None if the measurement failed."""
    head: Pose
    """Its true mean pose in that span. No policy sees this."""


class Host(Protocol):
    """The scanner, as its tracker sees it."""

    env: simpy.Environment
    is_lost: bool
    """Whether the FOV has left the head."""

    @property
    def shots_left(self) -> int:
        """How many more trains are certain to be played."""
        ...

    def until(self, time_us: int) -> simpy.Event:
        """An event that fires at this time, after everything else that happens then."""
        ...

    def fov_at(self, time_us: int) -> Pose:
        """The policy's newest FOV at this time. For a time in the future it is the present one."""
        ...

    def receive(self, measurement: Measurement, watched: Mapping[int, Pose] | None = None) -> None:
        """Act on a measurement that arrives now, and decide on the trains played before it.

        A tracker that measures during the trains names the trains to decide on in `watched`. It
        maps each one's start to the pose that the measurement is to be scored against.
        """
        ...

    def move_fov(self, times_us: Integers, fovs: Pose, estimates: Integers) -> None:
        """Record updates within a train, each with the table's row that was the newest then."""
        ...


class Tracker(ABC):
    """Measures the head during one scan.

    It runs beside the sequence, on SimPy events or processes of its own, and is told where each
    shot stands. Row 0 of its table is the reference.
    """

    last_update_us: int = 0
    """The last time after a train's start at which the FOV moves. See `catch_up`."""
    plays_after_train: bool = False
    """Whether `after_train` is called in every shot, and not only when no shot is left."""

    def start(self, scanner: Host) -> None:
        """The scan begins."""
        self.scanner = scanner

    def start_shot(self, start_us: int) -> None:  # noqa: B027
        """The next shot starts at this time, which may be still to come."""

    def hold_train(self, is_dummy: bool) -> simpy.Event | None:
        """A train is due. Return an event if it must wait for one."""
        return None

    def catch_up(self, time_us: int) -> None:  # noqa: B027
        """Call `move_fov` for this train's updates up to this time.

        They must lie at the same offsets in every train.
        """

    def after_train(self, is_dummy: bool, is_last: bool, can_repeat: bool) -> Iterable[simpy.Event]:
        """A train has just ended. The shot lasts at least until these events are over."""
        return ()

    def stop(self) -> None:
        """The scan is over. Drop the reference to the scanner, so that no cycle keeps it alive."""
        del self.scanner

    @abstractmethod
    def table(self) -> Navigators:
        """Every measurement of the scan."""

    def steps(self) -> FrameSteps:
        """The poses between the table's estimates and the head, for the budget."""
        return FrameSteps()
