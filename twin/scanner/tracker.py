"""What the scanner asks of a tracker, and what it offers one. Time is in whole microseconds."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import simpy

from motion_models.poses import Pose, identity
from sequences.blocks import NavigatorBlock, Readout
from twin.scanner.moving_head import MovingHead
from twin.scanner.record import FovTimeline, FrameSteps, Integers, Measurements, Timeline
from twin.scanner.shot_queue import PlayedTrain


@dataclass(eq=False, slots=True)
class Measurement:
    """What a tracker hands the scanner, at the moment when it arrives."""

    index: int
    """The row of the tracker's table that describes it."""
    start_us: int
    end_us: int
    """The span in which the head was measured."""
    pose: Pose | None
    """The head's estimated pose in the scanner; None if the measurement failed."""
    head: Pose
    """The head's true mean pose in that span. No policy sees this."""

    @property
    def middle_s(self) -> float:
        """The time that the measurement stands for."""
        return (self.start_us + self.end_us) / 2e6


class ScannerView(Protocol):
    """The scanner, as its tracker sees it."""

    env: simpy.Environment
    fov: Pose
    """The policy's newest FOV."""
    is_dummy: bool
    """Whether the train that is due, or else the last one played, keeps no data."""
    shot_index: int
    """The number of the TR that is playing, which is its row in the record's `trains`."""
    is_lost: bool
    """Whether the FOV has left the head."""

    @property
    def played(self) -> Sequence[PlayedTrain]:
        """The trains that have started."""
        ...

    @property
    def shots_left(self) -> int:
        """How many more trains are certain to be played."""
        ...

    def until(self, time_us: int) -> simpy.Event:
        """An event that fires at this time, after everything else that happens then."""
        ...

    def receive(self, measurement: Measurement, judges_until_us: int) -> Pose | None:
        """Act on a measurement that arrives now, and decide on the trains that end by that time.

        Returns the FOV that the policy set, if it set one.
        """
        ...

    def move_fov(self, times_us: Integers, fovs: Pose, estimates: Integers) -> None:
        """Record updates within a shot, each with the table's row that was the newest then."""
        ...


class Tracker(ABC):
    """Measures the head during one scan.

    It runs beside the sequence, on SimPy events of its own, and is told of the blocks that concern
    it. Row 0 of its table is the reference.
    """

    head: MovingHead
    """The head that it measures, whose poses are relative to that in its reference."""

    def start(self, scanner: ScannerView) -> None:
        """The scan begins."""
        self.scanner = scanner

    def before_readout(self, readout: Readout) -> simpy.Event | None:
        """A readout is about to take the FOV. Return an event if it must wait for one."""
        return None

    def acquire(self, navigator: NavigatorBlock, fov: Pose) -> None:  # noqa: B027
        """A navigator has just ended. It was played in this FOV."""

    def stop(self) -> None:
        """The scan is over. Drop the reference to the scanner, so that no cycle keeps it alive."""
        del self.scanner

    @abstractmethod
    def measurements(self) -> Measurements:
        """Every measurement of the scan."""

    def steps(self) -> FrameSteps:
        """The poses between the table's estimates and the head, for the budget."""
        return FrameSteps()

    def updates(self, fov: FovTimeline) -> Timeline:
        """Each FOV that the policy set, and when. By default, the timeline's rows that move it."""
        moves = np.diff(fov.pose, axis=0, prepend=identity()[None]).any(axis=(1, 2))
        return Timeline(fov.time_us[moves], fov.pose[moves])
