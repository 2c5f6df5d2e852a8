"""Everything that happened in one scan, as tables of arrays that are joined by time.

Poses are in the scanner's frame, and times in microseconds from the start of the first shot.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from enum import IntEnum
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from motion_models.poses import Floats, Pose
from motion_models.trace import Playback, Trace
from sequences.blocks import Readout, Shot
from sequences.slices import EMPTY, VOLUME

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

NEVER = -1
"""The time of something that did not happen."""
DUMMY = -1
"""The shot number of a train that keeps no data."""
NO_POSES = np.empty((0, 4, 4))


def cap_so_far(max_repeats: int, concatenation: int, concatenations: int) -> int:
    """The most repeats by the end of a concatenation: each has an equal share, rounded up."""
    return -(-max_repeats * (concatenation + 1) // concatenations)


class Role(IntEnum):
    """Why a navigator was played."""

    REFERENCE = 0
    BEFORE = 1
    AFTER = 2
    CLOSING = 3
    FRAME = 4
    """The row is a frame of a tracker outside the sequence."""


class Outcome(IntEnum):
    """What came of a navigator."""

    REFERENCE = 0
    ESTIMATE = 1
    FAILED = 2
    DROPPED = 3
    SUPERSEDED = 4
    UNFINISHED = 5


@dataclass(frozen=True, eq=False)
class Measurements:
    """One row for each navigator, or for each frame of a camera. Frames have no `fov`."""

    role: Integers
    outcome: Integers
    start_us: Integers
    end_us: Integers
    registration_start_us: Integers
    result_us: Integers
    deadline_us: Integers
    late: Flags
    failed: Flags
    failure: NDArray[np.str_]
    iterations: Integers
    fov: Pose
    head: Pose
    """The true mean pose."""
    estimate: Pose
    """NaN where there is none."""


@dataclass(frozen=True, eq=False)
class FrameSteps:
    """From each frame's estimate to the head. A step that the tracker does not have is empty."""

    smoothed: Pose = field(default_factory=NO_POSES.view)
    """The estimate without its noise."""
    noiseless: Pose = field(default_factory=NO_POSES.view)
    """`smoothed` without the smoothing."""
    marker: Pose = field(default_factory=NO_POSES.view)
    """`noiseless` without the calibration error: the head with the marker's slip."""


@dataclass(frozen=True, eq=False)
class Trains:
    """One row for each TR, dummies included. All the readouts of a TR count as its train."""

    shot: Integers
    concatenation: Integers
    shot_start_us: Integers
    start_us: Integers
    end_us: Integers
    verdict_us: Integers
    """When the policy decided on the train."""
    repeat: Flags
    condemned: Flags
    """Whether the policy rejected it, so that its shot was played again."""
    kept: Flags
    fov: Pose
    """The FOV at its start."""
    echo_us: Integers
    """(trains, echoes): when each echo was read."""
    head: Pose
    """(trains, echoes, 4, 4): the true pose at each echo."""


@dataclass(frozen=True, eq=False)
class Blocks:
    """One row for each inversion and each readout that was played, TR by TR."""

    train: Integers
    """The row of `Trains` that the block belongs to."""
    is_readout: Flags
    slice: Integers
    """The slice that the block acts on, or VOLUME."""
    start_us: Integers
    """The first slices' inversions lie before time 0, where the head is as at time 0."""
    end_us: Integers
    head: Pose
    """The true pose at the block's start."""

    @classmethod
    def of(
        cls,
        shot: Shot,
        starts_us: Integers,
        concatenations: Integers,
        head_at: Callable[[Integers], Pose],
    ) -> Self:
        """From (trains, pulses) start times, each train's concatenation, and the head's poses."""
        slices = shot.slices_of_pulses()[concatenations]
        train, pulse = np.nonzero(slices != EMPTY)
        is_readout = np.array([isinstance(block, Readout) for block in shot.pulses])[pulse]
        start_us = starts_us[train, pulse]
        end_us = start_us + np.array([block.duration_us for block in shot.pulses])[pulse]
        head = head_at(np.maximum(start_us, 0))
        return cls(train, is_readout, slices[train, pulse], start_us, end_us, head)

    def where(self, rows: Flags | Integers) -> Self:
        """The table of these rows alone."""
        return type(self)(**{name: column[rows] for name, column in vars(self).items()})


@dataclass(frozen=True, eq=False)
class Timeline:
    """Poses at times."""

    time_us: Integers
    pose: Pose


@dataclass(frozen=True, eq=False)
class FovTimeline:
    """One row for each time that the sequence takes the policy's newest FOV."""

    time_us: Integers
    pose: Pose
    estimate: Integers
    """The row of `Measurements` whose estimate was the last to arrive by then."""
    head: Pose
    """The true pose then."""

    def rows_at(self, time_us: Integers) -> Integers:
        """The row that is in force at each of these times; before the first row, that one."""
        return np.asarray(np.maximum(self.time_us.searchsorted(time_us, "right") - 1, 0))


@dataclass(frozen=True, eq=False)
class Shots:
    """What each echo of each shot acquires; see `ScanProtocol`."""

    lines: NDArray[np.int16]
    carries_line: Flags
    weights: Floats
    """(shots, echoes): each line's share of the k-space weight."""


@dataclass(frozen=True, eq=False)
class ScanRecord:
    """One scan."""

    trains: Trains
    blocks: Blocks
    measurements: Measurements
    fov: FovTimeline
    """The FOV in which the blocks were played."""
    updates: Timeline
    """Each FOV that the policy set, when it set it."""
    motion: Timeline
    """The true pose at even steps, for plots."""
    shots: Shots
    nominal_us: int
    end_us: int
    max_repeats: int
    policy_repeats: bool
    lost_us: int
    """When the FOV left the head."""
    corrected_axes: tuple[int, ...] = ()
    """The axes, of x, y, z, rx, ry and rz, along which the reconstruction follows the estimates."""
    frame_steps: FrameSteps = field(default_factory=FrameSteps)

    @property
    def slices(self) -> Blocks:
        """The readouts of single slices, of which a 3D scan has none."""
        return self.blocks.where(self.blocks.is_readout & (self.blocks.slice != VOLUME))

    @property
    def has_navigators(self) -> bool:
        """Whether the measurements are navigators that were played in the sequence."""
        return bool(self.measurements.role[0] != Role.FRAME)

    @property
    def has_frames(self) -> bool:
        """Whether a tracker outside the sequence measured the head."""
        return not self.has_navigators and len(self.measurements.role) > 1

    def cap_reached_us(self) -> list[int]:
        """When the last allowed repeat was played, in each concatenation that had all of them."""
        if not self.policy_repeats:
            return []
        trains, times_us = self.trains, []
        count = int(trains.concatenation[-1]) + 1
        for index in range(count):
            repeats = np.flatnonzero(trains.repeat & (trains.concatenation <= index))
            if len(repeats) == cap_so_far(self.max_repeats, index, count):
                times_us.append(int(trains.start_us[repeats[-1]]) if len(repeats) else 0)
        return times_us

    @cached_property
    def fov_rows(self) -> Integers:
        """The row of `fov` that is in force at each echo, as (trains, echoes).

        It is (trains, 1), which broadcasts to that, if no FOV is taken within a train.
        """
        is_once_a_train = len(self.fov.time_us) == len(self.trains.shot)
        return self.fov.rows_at(self.trains.echo_us[:, : 1 if is_once_a_train else None])

    def fov_at(self, time_us: Integers) -> Pose:
        """The FOV in force at these times; before the first train, that train's."""
        return self.fov.pose[self.fov.rows_at(time_us)]

    def between_estimates(self, poses: Pose, time_us: Integers) -> Pose:
        """A pose for each measurement, interpolated to these times between those with estimates."""
        measured = self.measurements
        known = ~np.isnan(measured.estimate[:, 0, 0])
        times_s, poses = (measured.start_us + measured.end_us)[known] / 2e6, poses[known]
        if len(poses) == 1:
            return np.tile(poses[0], (*time_us.shape, 1, 1))
        held_s = np.clip(time_us.ravel() / 1e6, times_s[0], times_s[-1])
        found = Playback(Trace(times_s, poses)).poses(held_s - times_s[0])
        return found.reshape(*time_us.shape, 4, 4)

    def save(self, path: Path) -> None:
        """Write an `.npz` whose keys are dotted field names, such as `trains.fov`."""
        arrays: dict[str, Any] = {}
        for part in fields(self):
            value = getattr(self, part.name)
            if isinstance(value, int | tuple):
                arrays[part.name] = value
            else:
                arrays |= {f"{part.name}.{name}": array for name, array in vars(value).items()}
        np.savez(path, **arrays)

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]]) -> "ScanRecord":
        """The record whose file holds these. A table that may be empty may be left out."""
        values: dict[str, Any] = {}
        for part in fields(cls):
            table: Any = part.type
            if part.name in arrays:
                value = arrays[part.name].tolist()
                values[part.name] = tuple(value) if isinstance(value, list) else value
            elif (
                any(key.startswith(f"{part.name}.") for key in arrays)
                or part.default_factory is MISSING
            ):
                names = [column.name for column in fields(table)]
                values[part.name] = table(*(arrays[f"{part.name}.{name}"] for name in names))
        return cls(**values)


def columns(rows: Sequence[object], dtype: type, *names: str) -> dict[str, NDArray[Any]]:
    """These attributes of each row, which are numbers, as arrays."""
    return {name: np.fromiter(map(attrgetter(name), rows), dtype, len(rows)) for name in names}
