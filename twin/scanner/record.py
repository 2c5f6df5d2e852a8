"""Everything that happened in one scan, as plain arrays. Poses are in the scanner's frame."""

from collections.abc import Mapping, Sequence
from dataclasses import MISSING, dataclass, field, fields
from enum import IntEnum
from functools import cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motion_models.poses import Floats, Pose
from motion_models.trace import Playback, Trace

Integers = NDArray[np.int64]
Flags = NDArray[np.bool_]

NEVER = -1
"""The time of something that did not happen."""
DUMMY = -1
"""The shot number of a train that keeps no data."""
NO_POSES = np.empty((0, 4, 4))
_NO_ROWS = np.empty(0, np.int64)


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
class Navigators:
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

    @property
    def are_frames(self) -> bool:
        """Whether the rows come from outside the sequence, so that no navigator was played."""
        return bool(self.role[0] == Role.FRAME)


@dataclass(frozen=True, eq=False)
class FrameSteps:
    """From each frame's estimate to the head. A step that the tracker does not have is empty."""

    smoothed: Pose = field(default_factory=NO_POSES.view)
    """The estimate without its noise."""
    noiseless: Pose = field(default_factory=NO_POSES.view)
    """That without the smoothing."""
    marker: Pose = field(default_factory=NO_POSES.view)
    """That without the calibration error: the head with the marker's slip."""


@dataclass(frozen=True, eq=False)
class Trains:
    """One row for each train, dummies included. The slices' trains in a TR count as one."""

    shot: Integers
    concatenation: Integers
    shot_start_us: Integers
    start_us: Integers
    verdict_us: Integers
    """When the policy decided on the train."""
    repeat: Flags
    condemned: Flags
    """Whether the policy rejected it, so that its shot was played again."""
    kept: Flags
    newest_estimate: Integers
    fov: Pose
    head_at_start: Pose
    """These three are the train's first row of the FOV's timeline."""
    head: Pose
    """(trains, echoes, 4, 4): the true pose at each echo."""


@dataclass(frozen=True, eq=False)
class SliceTrains:
    """One row for each slice's own train in a multi-slice scan, dummies included."""

    train: Integers = field(default_factory=_NO_ROWS.view)
    """Its row of `Trains`."""
    slice: Integers = field(default_factory=_NO_ROWS.view)
    inversion_us: Integers = field(default_factory=_NO_ROWS.view)
    """NEVER with no inversion. The first lie before time 0, where the head is as at time 0."""
    start_us: Integers = field(default_factory=_NO_ROWS.view)
    head_at_inversion: Pose = field(default_factory=NO_POSES.view)
    head_at_start: Pose = field(default_factory=NO_POSES.view)


@dataclass(frozen=True, eq=False)
class Timeline:
    """Poses at times."""

    time_us: Integers
    pose: Pose


@dataclass(frozen=True, eq=False)
class FovTimeline:
    """One row for each time that a train takes the newest FOV: at its start, and perhaps in it."""

    time_us: Integers
    pose: Pose
    estimate: Integers
    """The navigator whose estimate was the last to arrive by then."""
    head: Pose
    """The true pose then."""


@dataclass(frozen=True, eq=False)
class Shots:
    """What each echo of each shot acquires; see `ScanProtocol`."""

    echo_offsets_us: Integers
    lines: NDArray[np.int16]
    carries_line: Flags
    weights: Floats
    """(shots, echoes): each line's share of the k-space weight."""


@dataclass(frozen=True, eq=False)
class ScanRecord:
    """One scan."""

    navigators: Navigators
    trains: Trains
    fov: FovTimeline
    """The FOV in which the trains were played. Read it through `fov_rows`."""
    updates: Timeline
    """Each FOV that the policy set, when it set it."""
    motion: Timeline
    """The true pose at even steps, for plots."""
    shots: Shots
    train_us: int
    nominal_us: int
    end_us: int
    max_repeats: int
    policy_repeats: bool
    lost_us: int
    """When the FOV left the head."""
    corrected_axes: tuple[int, ...] = ()
    """Of x, y, z, rx, ry, rz: those along which the reconstruction follows the estimates."""
    frame_steps: FrameSteps = field(default_factory=FrameSteps)
    slices: SliceTrains = field(default_factory=SliceTrains)

    @property
    def has_navigators(self) -> bool:
        """Whether navigators were played. If not, `navigators` holds frames."""
        return not self.navigators.are_frames

    @property
    def has_frames(self) -> bool:
        """Whether a tracker outside the sequence measured the head."""
        return not self.has_navigators and len(self.navigators.role) > 1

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

    def echo_times_us(self) -> Integers:
        """(trains, echoes): when each echo is read."""
        return self.trains.start_us[:, None] + self.shots.echo_offsets_us

    def fov_rows(self) -> Integers:
        """The row of `fov` that is in force at each echo, as (trains, echoes).

        It is (trains, 1), which broadcasts to that, if no FOV is taken within a train.
        """
        return self._fov_rows

    @cached_property
    def _fov_rows(self) -> Integers:
        if len(self.fov.time_us) == len(self.trains.start_us):
            return np.arange(len(self.fov.time_us))[:, None]
        # Every train takes the FOV at the same offsets.
        each = len(self.fov.time_us) // len(self.trains.start_us)
        offsets_us = self.fov.time_us[:each] - self.fov.time_us[0]
        within = offsets_us.searchsorted(self.shots.echo_offsets_us, "right") - 1
        rows: Integers = np.arange(0, len(self.fov.time_us), each)[:, None] + within
        return rows

    def fov_at(self, time_us: Integers) -> Pose:
        """The FOV in force at these times; before the first train, that train's."""
        return self.fov.pose[np.maximum(self.fov.time_us.searchsorted(time_us, "right") - 1, 0)]

    def between_navigators(self, poses: Pose, time_us: Integers) -> Pose:
        """A pose of each navigator that gave an estimate, interpolated to these times."""
        navigators = self.navigators
        known = ~np.isnan(navigators.estimate[:, 0, 0])
        times_s, poses = (navigators.start_us + navigators.end_us)[known] / 2e6, poses[known]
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
    """These attributes of each row, as arrays."""
    return {name: np.fromiter(map(attrgetter(name), rows), dtype, len(rows)) for name in names}
