"""What a sequence prescribes: the times of its trains, and the k-space line of each echo."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray

from sequences.slices import Slices
from sequences.view_orders import centre_of_k_space

MAX_SHOTS = 20_000
MAX_ECHOES = 1_000_000
MAX_TRAIN = 4096
MAX_CONTRASTS = 32
MAX_MATRIX = 1024
Floats = NDArray[np.float64]
Times = NDArray[np.int64]
Axes = Literal["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"]
Excitation = Literal["fat", "water"]
Label = Literal["published", "computed", "assumed", "yours"]


class SequenceError(ValueError):
    """A protocol that cannot be played. The message names the cause and the fix."""


class FitError(SequenceError):
    """The navigator and its lead time do not fit into the sequence."""


def to_us(milliseconds: float) -> int:
    """Milliseconds as the whole microseconds that the simulation counts in."""
    return round(1000 * milliseconds)


def echo_spacing_us(offsets_us: Times, train_us: int) -> float:
    """The mean time from one echo to the next; for a single echo, the length of its train."""
    return float(np.diff(offsets_us).mean()) if len(offsets_us) > 1 else train_us


@dataclass(frozen=True)
class Fact:
    """A value, and how far it can be trusted."""

    value: object
    label: Label
    source: str = ""
    plausible: tuple[Any, Any] | None = None
    """Where an assumed number, or list of numbers, may lie."""


@dataclass(frozen=True)
class Contrast:
    """What sets a train's signal, beside the timing."""

    readout: Literal["tse", "gre"]
    field_t: float
    inverts_fat: bool
    t2_prep_ms: float
    refocusing_deg: float | tuple[float, ...]
    flip_deg: float
    te_ms: tuple[float, ...] = ()
    """Gradient echoes: the rising times from an excitation to the readouts of its line.

    Read it as `TimedTrain.te_ms`, which has the default. The same holds for `bandwidth_hz`.
    """
    bandwidth_hz: float | None = None


@dataclass(frozen=True, eq=False)
class TimedTrain:
    """One of a shot's trains that read the same lines, each for an image of its own."""

    delay_us: int
    """From the start of the first train to its own."""
    duration_us: int
    echo_offsets_us: Times
    contrast: Contrast

    @property
    def end_us(self) -> int:
        return self.delay_us + self.duration_us

    @property
    def te_ms(self) -> tuple[float, ...]:
        """The TEs of gradient echoes, by default half the echo spacing. Spin echoes have none."""
        if self.contrast.readout == "tse":
            return ()
        return self.contrast.te_ms or (self._half_spacing_ms,)

    @property
    def bandwidth_hz(self) -> float:
        """The readout's bandwidth per pixel, which is one over its length.

        By default a readout fills the time between two TEs, or else half the echo spacing.
        """
        usual_ms = min(np.diff(self.te_ms).tolist(), default=self._half_spacing_ms)
        return self.contrast.bandwidth_hz or 1000 / usual_ms

    @property
    def _half_spacing_ms(self) -> float:
        return echo_spacing_us(self.echo_offsets_us, self.duration_us) / 2000


@dataclass(frozen=True)
class OwnNavigators:
    """The equal navigators that a sequence plays itself, in every TR."""

    starts_us: tuple[int, ...]
    """From the start of a shot's first train. They rise, and are less than TR."""
    duration_us: int
    excites: Excitation
    ahead: int
    """How many of the last belong to the next shot, and play ahead of its first train."""


@dataclass(frozen=True, eq=False)
class ScanProtocol:
    """Equal shots, each one TR long, with a train for each TI or for each of its `slices`.

    `sequences.blocks.shot_of` compiles it to the blocks that the scanner plays.
    """

    name: str
    tr_us: int
    ti_us: int | None
    """From the start of the inversion to the start of the first train; None with no inversion."""
    inversion_us: int
    """The inversion pulse and its spoiler."""
    train_us: int
    """The first train's length. `echo_offsets_us` and `contrast` are that train's too."""
    echo_offsets_us: Times
    """Each echo's time from the start of its train. One excitation's TEs count as one echo."""
    lines: NDArray[np.int16]
    """(shots, echoes, 2): each echo's phase and partition index; k = 0 is at `matrix // 2`.

    A shot has the echoes of all its trains, in order. With `slices`, the second index is the
    slice's, and the concatenations follow one another.
    """
    carries_line: NDArray[np.bool_]
    """(shots, echoes): false for echoes that are played with no line left for them."""
    matrix: tuple[int, int, int]
    """Readout, phase, and partitions or slices."""
    fov_mm: tuple[float, float, float]
    """With `slices`, the third is their number times their spacing."""
    axes: str
    """The patient axes of readout, phase and partition, such as "xyz"."""
    contrast: Contrast
    dummy_shots: int = 1
    """At the start of each concatenation."""
    acquisitions: int = 1
    """The most times that one contrast acquires a line, as in averages and repetitions."""
    slices: Slices | None = None
    """None unless the slices of a 2D sequence have trains of their own."""
    prescribed_fov_mm: tuple[float, ...] = ()
    """The FOV without oversampling, which `matrix` and `fov_mm` include; by default `fov_mm`.

    In 2D it has only readout and phase.
    """
    later_trains: tuple[TimedTrain, ...] = ()
    """The trains that follow the first in a 3D shot. `with_later_trains` adds them."""
    own_navigators: OwnNavigators | None = None
    """All other times are those of the sequence with pauses in their place."""
    raster_us: int = 1
    """The step by which slices' trains can be moved."""
    merged_slices: int = 1
    """How many slices are simulated as one, since every train reads them all."""

    def with_later_trains(self, trains: Iterable[TimedTrain]) -> Self:
        """This protocol of one train, with more that read its lines again, echo by echo."""
        later = tuple(trains)
        lines = np.tile(self.lines, (1, 1 + len(later), 1))
        carries_line = np.tile(self.carries_line, (1, 1 + len(later)))
        return replace(self, lines=lines, carries_line=carries_line, later_trains=later)

    @property
    def called(self) -> str:
        """The protocol's name within a sentence. One that was typed has no name of its own."""
        return "this sequence" if self.name == "custom" else self.name

    @property
    def trains(self) -> tuple[TimedTrain, ...]:
        """The trains that the volume, or each slice, meets in a shot."""
        return TimedTrain(0, self.train_us, self.echo_offsets_us, self.contrast), *self.later_trains

    @property
    def train_of_echo(self) -> Times:
        """For each column of `lines`, which of `trains` reads it."""
        return np.arange(self.lines.shape[1]) // self.echoes % len(self.trains)

    @property
    def shots(self) -> int:
        return len(self.lines)

    @property
    def echoes(self) -> int:
        """The echoes in one train."""
        return len(self.echo_offsets_us)

    @property
    def echo_spacing_us(self) -> float:
        return echo_spacing_us(self.echo_offsets_us, self.train_us)

    @property
    def concatenations(self) -> int:
        return self.slices.concatenations if self.slices else 1

    @property
    def nominal_trs(self) -> int:
        """The shots, and the dummy shots of every concatenation."""
        return self.concatenations * self.dummy_shots + self.shots

    @property
    def nominal_us(self) -> int:
        """The scan's length with no navigator and no repeat."""
        return self.nominal_trs * self.tr_us

    @cached_property
    def centre_echo(self) -> int:
        """The echo of a train that acquires the centre of k-space, and so sets the contrast."""
        if self.slices is None:
            return centre_of_k_space(self.lines, self.carries_line, self.matrix[1:])[1]
        first_slice = np.s_[: self.slices.shots, : self.echoes]
        phases = self.lines[first_slice] * np.array([1, 0], np.int16)
        return centre_of_k_space(phases, self.carries_line[first_slice], (self.matrix[1], 1))[1]

    @property
    def to_centre_us(self) -> int:
        """The time from the start of a train to `centre_echo`."""
        return int(self.echo_offsets_us[self.centre_echo])
