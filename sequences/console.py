"""Protocols given as the values on a scanner's console: the presets, and `custom`."""

import math
import re
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import (
    BeforeValidator,
    Field,
    ModelWrapValidatorHandler,
    field_validator,
    model_validator,
)

from sequences.multislice import double_inversion, stack_of
from sequences.notes import Note
from sequences.presets import PRESETS
from sequences.protocol import (
    MAX_ECHOES,
    MAX_MATRIX,
    MAX_SHOTS,
    MAX_TRAIN,
    Axes,
    Contrast,
    Fact,
    ScanProtocol,
    SequenceError,
    TimedTrain,
    to_us,
)
from sequences.settings import PER_CONTRAST, SequenceSettings, listed, readout_facts, unused_angle
from sequences.slices import MAX_SLICES, SliceOrder, deal_slices, nearest_in_a_shot_mm
from sequences.view_orders import (
    Lines,
    ViewOrder,
    averaged_shots,
    central_lines,
    centre_of_k_space,
    order_lines,
    sampled_along,
    sampled_lines,
    within_ellipse,
)

FILL_IN = "FILL_IN"
"""What `twin init --from` writes for a value that the file does not state."""

Side = Annotated[int, Field(ge=1, le=MAX_MATRIX)]
Length = Annotated[float, Field(ge=10, le=600)]
Widening = Annotated[float, Field(ge=1, le=3)]
Delay = Annotated[float, Field(gt=0, le=60_000)]
EchoTime = Annotated[float, Field(ge=0.1, le=1000)]
Step = Annotated[float, Field(ge=1, le=16)]
# The keys that only a matrix uses, and those that only 2D uses, with their values when unused.
_SAMPLING = {
    "matrix": None,
    "acceleration": (1, 1),
    "partial_fourier": (1, 1),
    "oversampling": (1, 1),
    "calibration_lines": 0,
    "shutter": "none",
}
_SLICING = {
    "slices": None,
    "slice_mm": None,
    "slice_gap_mm": 0,
    "slice_order": "interleaved",
    "concatenations": 1,
    "inversion_slice_mm": None,
}
_OF_INVERSION = ("inversion_ms", "inverts_fat", "t2_prep_ms", "ti_to", "inversion_slice_mm")
_SHOWN_ONLY_IF_SET = ("averages", "contrasts", "oversampling")
_FOV_MM = (224, 224, 185)
_SHORTEST_ECHO = 0.6
"""The least share of a readout that an asymmetric echo plays."""
_ROUNDED_SPACING_US, _TI_ORIGIN_US = 50, 10_000
"""How far a console's echo spacing, and the moment from which it counts TI, may be off."""
_TWO_OR_THREE = Field(min_length=2, max_length=3)


def _from_ratio(value: Any) -> Any:
    """Consoles give partial Fourier as 6/8."""
    found = re.fullmatch(r"(\d{1,3}) ?/ ?([1-9]\d{0,2})", value) if isinstance(value, str) else None
    return int(found[1]) / int(found[2]) if found else value


Fraction = Annotated[float, Field(ge=0.5, le=1), BeforeValidator(_from_ratio)]


class ConsoleSettings(SequenceSettings):
    """A Cartesian protocol. A preset fills the keys left out; `custom` inherits nothing."""

    readout: Literal["tse", "gre"]
    """Spin-echo or spoiled gradient-echo train."""
    tr_ms: float | None = Field(gt=0, le=60_000)
    """From one shot to the next; null plays the trains back to back. With `te_ms` and no
    `echo_spacing_ms`, from one excitation to the next."""
    ti_ms: Delay | Annotated[tuple[Delay, ...], PER_CONTRAST] | None = None
    """Inversion time, or a list with one for each train, as in MP2RAGE; null for no inversion."""
    ti_to: Literal["train-start", "k-centre"] | None = None
    """What `ti_ms` is measured to. MPRAGE consoles measure it to the centre of k-space."""
    inversion_ms: float = Field(default=10, ge=0, le=1000)
    """The inversion pulse and its spoiler."""
    echoes: int = Field(ge=1, le=MAX_TRAIN)
    """Echoes in a train. For `gre` with a matrix, by default the samples along `train_along`."""
    pack_lines: bool = False
    """Let an MPRAGE's trains hold any `echoes`, in place of one line of k-space each."""
    dummy_shots: int = Field(default=1, ge=0, le=1000)
    """Shots that keep no data, at the start of the scan and of each concatenation. With several
    TIs the default is 0, as on MP2RAGE consoles."""
    echo_spacing_ms: float | None = Field(ge=0.01, le=1000)
    """From one echo to the next, or for `gre` from one excitation to the next. Leave it out for
    gradient echoes in the steady state, which give `te_ms` and `tr_ms`."""
    te_ms: EchoTime | Annotated[tuple[EchoTime, ...], PER_CONTRAST] | None = None
    """`gre` only: the echo time, or a list of them; by default half the echo spacing."""
    bandwidth_hz: float | None = Field(default=None, ge=1, le=1e6)
    """The readout's bandwidth per pixel. By default a readout fills the time between two TEs, or
    else half the echo spacing."""
    view_order: ViewOrder
    """Trains cross k-space (`linear`), go outward along one axis (`centric`), or as spokes."""
    train_along: Literal["phase", "partition"] | None = None
    """The axis that a train follows; by default phase for `tse` and partition for `gre`."""
    shots: int | None = Field(default=None, ge=1, le=MAX_SHOTS)
    """Number of trains, in place of a matrix: they then fill a disc of k-space."""
    matrix: Annotated[tuple[Side, ...], _TWO_OR_THREE] | None = None
    """Samples along readout, phase and partition. Two values make the sequence 2D."""
    fov_mm: Annotated[tuple[Length, ...], _TWO_OR_THREE] = _FOV_MM
    """Field of view along each axis of the matrix, from 10 to 600 mm."""
    axes: Axes = "xyz"
    """The patient axes (x right, y front, z up) of readout, phase, and partition or slice."""
    acceleration: tuple[Step, Step] = (1, 1)
    """Undersampling along phase and partition; one number is for phase."""
    partial_fourier: tuple[Fraction, Fraction] = (1, 1)
    """The sampled fraction, as 0.75 or 6/8, along phase and partition; one number is for phase."""
    oversampling: tuple[Widening, Widening] = (1, 1)
    """Factors that widen matrix and FOV along phase and partition; one number is for phase."""
    calibration_lines: int = Field(default=0, ge=0, le=MAX_MATRIX)
    """Width of the fully sampled centre of an accelerated axis."""
    shutter: Literal["none", "elliptical"] = "none"
    """`elliptical` leaves out the corners of k-space."""
    averages: float = Field(default=1, ge=1, le=64)
    """How often a concatenation's shots are played. At 1.4, the central 40% are played twice."""
    contrasts: int = Field(default=1, ge=1, le=32)
    """A spin-echo train plays `echoes` for each contrast. Metrics and image are the first's."""
    slices: int | None = Field(default=None, ge=1, le=MAX_SLICES)
    """2D only: the number of slices."""
    slice_mm: float | None = Field(default=None, ge=0.1, le=100)
    """2D only: their thickness."""
    slice_gap_mm: float = Field(default=0, le=100)
    """2D only: from one slice's edge to the next one's."""
    slice_order: SliceOrder = "interleaved"
    """2D only: the order in which the slices are played."""
    concatenations: int = Field(default=1, ge=1, le=MAX_SLICES)
    """2D only: the groups of slices, which are scanned one after the other."""
    inversion_slice_mm: float | None = Field(default=None, ge=0.1, le=200)
    """2D only: the inversion's thickness; by default two slices, unless it would meet the next."""
    console_time_s: float | None = Field(default=None, gt=0, le=86_400)
    """The scan time on the console or in a header. It changes no scan; `twin check` compares it."""

    @model_validator(mode="wrap")
    @classmethod
    def _fill_from_preset(cls, keys: Any, validate: ModelWrapValidatorHandler[Self]) -> Self:
        values = {key: v if isinstance(v, list) else [v] for key, v in keys.items()}
        if open_keys := [key for key, entries in values.items() if FILL_IN in entries]:
            raise ValueError(
                f"needs {', '.join(open_keys)}; replace each {FILL_IN} with the value on the "
                "console, as the comment beside it says"
            )
        preset = PRESETS.get(keys.get("kind", ""), {})
        replaced = _SAMPLING if keys.get("shots") is not None else {}
        filled = {key: fact.value for key, fact in preset.items() if key not in replaced} | keys
        is_2d = isinstance(matrix := filled.get("matrix"), list | tuple) and len(matrix) == 2
        if isinstance(tis_ms := filled.get("ti_ms"), list | tuple) and len(tis_ms) > 1:
            filled.setdefault("dummy_shots", 0)
        is_steady = filled.get("te_ms") is not None and filled.get("echo_spacing_ms") is None
        if is_steady:
            filled = {"echo_spacing_ms": None} | ({"echoes": 1} if is_2d else {}) | filled
        if is_2d and "fov_mm" not in filled:
            settings = validate(filled | {"fov_mm": _FOV_MM[:2]})
            settings.model_fields_set.discard("fov_mm")  # It is a default, and so is assumed.
            return settings
        follows_matrix = (
            filled.get("readout") == "gre"
            and not is_2d
            and filled.get("matrix") is not None
            and filled.get("view_order") != "radial"
        )
        if (filled if is_steady else keys).get("echoes") is not None or not follows_matrix:
            return validate(filled)
        line = validate(filled | {"echoes": 1, "pack_lines": True})._line_of_k_space()
        return validate(filled | {"echoes": line})

    @field_validator(
        "acceleration",
        "partial_fourier",
        "oversampling",
        mode="before",
        json_schema_input_type=float | str | tuple[float | str, float | str],
    )
    @classmethod
    def _one_number_is_for_phase(cls, value: Any) -> Any:
        return (value, 1) if isinstance(value, int | float | str) else value

    @model_validator(mode="after")
    def _check_complete(self) -> Self:
        if self.ti_ms is not None and self.ti_to is None:
            raise ValueError("ti_ms needs ti_to: train-start or k-centre")
        if (self.shots is None) == (self.matrix is None):
            raise ValueError("give either shots or a matrix, and not both")
        if self.shots is not None:
            for key, unused in _SAMPLING.items():
                if getattr(self, key) != unused:
                    raise ValueError(f"{key} has no effect beside shots; give a matrix instead")
        self._check_slices()
        self._check_trains()
        self._check_echo_times()
        if self.contrasts > 1 and self.readout == "gre":
            raise ValueError(
                "contrasts is for tse; leave it out, list the echo times as te_ms, and give as "
                "echo_spacing_ms the time from one excitation to the next"
            )
        if self.plays_whole_lines and self.echoes != (line := self._line_of_k_space()):
            along = ("phase-encoding lines", "partitions")[self.train_axis]
            raise ValueError(
                f"echoes is {self.echoes}, but an MPRAGE's train plays the {line} {along} that "
                f"are sampled; leave echoes out, or to deal the lines into trains of "
                f"{self.echoes}, set pack_lines: true"
            )
        return self

    def _check_trains(self) -> None:
        tis_ms, trains = listed(self.ti_ms), max(len(listed(self.ti_ms)), 1)
        if trains > 1 and (self.readout == "tse" or self.is_2d):
            raise ValueError("a list of ti_ms is for 3D gradient echoes, as in MP2RAGE; give one")
        if any(later <= earlier for earlier, later in pairwise(tis_ms)):
            raise ValueError("ti_ms must rise from each train to the next")
        angles = len(listed(self.flip_deg))
        if self.readout == "gre" and isinstance(self.flip_deg, tuple) and angles != trains:
            raise ValueError(
                f"flip_deg lists {angles} and ti_ms {len(tis_ms)}, but each train has one of "
                f"both; give {'one angle' if trains == 1 else f'{trains} angles, or one for all'}, "
                f"or list {angles} in ti_ms"
            )

    def _check_echo_times(self) -> None:
        tes_ms = listed(self.te_ms)
        if tes_ms and self.readout == "tse":
            raise ValueError(
                "te_ms is for gre; leave it out, since a spin-echo train's effective TE follows "
                "from echoes, echo_spacing_ms and view_order"
            )
        if any(later <= earlier for earlier, later in pairwise(tes_ms)):
            raise ValueError("te_ms must rise from each echo to the next")
        if self.echo_spacing_ms is not None:
            return
        if not tes_ms or self.ti_ms is not None or self.tr_ms is None:
            raise ValueError(
                "needs echo_spacing_ms; only gradient echoes in the steady state, with te_ms, "
                "tr_ms and no ti_ms, go without"
            )
        if self._slices_in_a_tr > 1 and self.echoes > 1:
            raise ValueError(
                "with te_ms and no echo_spacing_ms, each slice is excited once in a TR; leave "
                "echoes out, or to scan one slice at a time, set concatenations to the slices"
            )

    def _check_slices(self) -> None:
        if not self.is_2d:
            for key, unused in _SLICING.items():
                if getattr(self, key) != unused:
                    raise ValueError(f"{key} is for a 2D sequence; give a matrix of two values")
            if len(self.fov_mm) == 2:
                raise ValueError("fov_mm needs three values, unless matrix has two")
            return
        if self.slices is None or self.slice_mm is None:
            raise ValueError("a matrix of two values is 2D, and needs slices and slice_mm")
        if len(self.fov_mm) == 3:
            raise ValueError("fov_mm needs two values in 2D; the slices give the third")
        if self.slice_gap_mm < 0:
            raise ValueError(
                f"slice_gap_mm is {self.slice_gap_mm:g}, so the slices overlap and would saturate "
                "each other; set it to 0 or more, and lower slice_mm to keep their spacing"
            )
        if self.concatenations > self.slices:
            raise ValueError(f"concatenations cannot be more than the {self.slices} slices")
        if self.ti_ms is not None and (self.inversion_slice_mm or np.inf) < self.slice_mm:
            raise ValueError(
                "inversion_slice_mm would leave a part of each slice uninverted; make it at least "
                f"slice_mm, {self.slice_mm:g}"
            )
        only_3d = {
            "a second value of acceleration": self.acceleration[1] != 1,
            "a second value of partial_fourier": self.partial_fourier[1] != 1,
            "a second value of oversampling": self.oversampling[1] != 1,
            "shutter": self.shutter != "none",
            "train_along: partition": self.train_along == "partition",
            "view_order: radial": self.view_order == "radial",
            "t2_prep_ms": self.ti_ms is not None and self.t2_prep_ms > 0,
        }
        if stated := [name for name, is_stated in only_3d.items() if is_stated]:
            raise ValueError(f"{stated[0]} is for a 3D sequence, and this one is 2D; leave it out")

    def protocol(self) -> ScanProtocol:
        return _protocol_of(self)

    def contrast(self, readout: Literal["tse", "gre"], train: int = 0) -> Contrast:
        found = super().contrast(readout, train)
        return replace(found, te_ms=listed(self.te_ms), bandwidth_hz=self.bandwidth_hz)

    def facts(self) -> dict[str, Fact]:
        facts = super().facts()
        for key, fact in PRESETS.get(self.kind, {}).items():
            if key in facts:
                value = facts[key].value
                facts[key] = fact if value == fact.value else Fact(value, "yours")
        if facts["echoes"].label != "published" and self._line_of_k_space() == self.echoes:
            facts["echoes"] = Fact(self.echoes, "computed", "one line of k-space")
        if self.inversion_slice_mm is None and self.slice_mm:
            widest_mm = max(self.slice_mm, min(3 * self.slice_mm, self._nearest_mm))
            facts["inversion_slice_mm"] = Fact(
                self.inversion_thickness_mm, "assumed", plausible=(self.slice_mm, widest_mm)
            )
        if len(listed(self.ti_ms)) > 1:
            usual = Fact(0, "computed", "the times that MP2RAGE consoles list")
            facts["dummy_shots"] = Fact(self.dummy_shots, "yours") if self.dummy_shots else usual
        facts |= readout_facts(self.protocol().trains[0])
        hidden = {*self.ignored_keys(), *filter(self._is_default, _SHOWN_ONLY_IF_SET)}
        if not (self.pack_lines and self._is_mprage):
            hidden.add("pack_lines")
        return {key: fact for key, fact in facts.items() if key not in hidden}

    def ignored_keys(self) -> dict[str, str]:
        ignored = {"console_time_s": "only twin check reads it"} | unused_angle(self.readout)
        if self.readout == "tse":
            ignored["te_ms"] = "this sequence is tse"
        if self.ti_ms is None:
            ignored |= dict.fromkeys(_OF_INVERSION, "this sequence has no inversion")
        if self.shots is not None:
            ignored |= dict.fromkeys(_SAMPLING, "this sequence has shots in place of a matrix")
        if self.is_2d:
            return ignored | dict.fromkeys(("shutter", "t2_prep_ms"), "this sequence is 2D")
        return ignored | dict.fromkeys(_SLICING, "this sequence is 3D")

    def warnings(self) -> list[str]:
        protocol = self.protocol()
        notes = double_inversion(protocol)
        if self.ti_to == "k-centre" and protocol.ti_us is not None:
            played_ms = (protocol.ti_us + protocol.to_centre_us) / 1000
            if played_ms > listed(self.ti_ms)[0] + 0.001:
                text = (
                    "A TI of {ms:g} ms would start the train just before the inversion ends, as "
                    "a console's shortest does once rounded, so it is played as {played:.10g} ms."
                )
                notes.append(Note(text, ms=listed(self.ti_ms)[0], played=played_ms))
        return notes

    @property
    def is_2d(self) -> bool:
        return self.matrix is not None and len(self.matrix) == 2

    @property
    def _slices_in_a_tr(self) -> int:
        return math.ceil((self.slices or 1) / self.concatenations)

    @property
    def spacing_ms(self) -> float:
        """The time from one echo or excitation of a train to the next.

        In the steady state that is TR. Slices that share a TR each take twice their last TE, or
        until a partial echo's readout ends, but at most their share of it.
        """
        if self.echo_spacing_ms is not None:
            return self.echo_spacing_ms
        share_ms = math.floor(to_us(self.tr_ms or 0) / self._slices_in_a_tr) / 1000
        if self._slices_in_a_tr == 1:
            return share_ms
        te_ms = listed(self.te_ms)[-1]
        return min(share_ms, te_ms + max(te_ms, round(500 / (self.bandwidth_hz or math.inf), 3)))

    @property
    def shot_ms(self) -> float | None:
        """The time from one shot to the next; None if the shots follow with no pause."""
        is_unbroken = self.echo_spacing_ms is None and self._slices_in_a_tr == 1
        return None if is_unbroken else self.tr_ms

    @property
    def inversion_thickness_mm(self) -> float:
        """As stated; or two slices thick, but short of the next inversion in the same TR."""
        return self.inversion_slice_mm or min(2 * (self.slice_mm or 0), self._nearest_mm)

    @property
    def _nearest_mm(self) -> float:
        return round(nearest_in_a_shot_mm(*self.stack()), 6)

    def acquired(self) -> tuple[tuple[int, int, int], tuple[float, float, float]]:
        """The matrix and the FOV with their oversampling; in 2D, those of one slice."""
        read, phase, partition = (*(self.matrix or (1, 1)), 1)[:3]
        read_mm, phase_mm, deep_mm = (*self.fov_mm, self.slice_mm or 0)[:3]
        lines, layers = round(phase * self.oversampling[0]), round(partition * self.oversampling[1])
        fov_mm = read_mm, phase_mm * (lines / phase), deep_mm * (layers / partition)
        return (read, lines, layers), fov_mm

    def stack(self) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """The slices' centres, and the slice in each slot of each concatenation."""
        count, spacing_mm = self.slices or 1, (self.slice_mm or 0) + self.slice_gap_mm
        centres_mm = (np.arange(count) - (count - 1) / 2) * spacing_mm
        return centres_mm, deal_slices(count, self.concatenations, self.slice_order)

    @property
    def plays_whole_lines(self) -> bool:
        """Whether each train is one line of k-space, as on an MPRAGE's console."""
        return self._is_mprage and not self.pack_lines

    @property
    def _is_mprage(self) -> bool:
        return self.ti_ms is not None and self._line_of_k_space() > 0

    @property
    def train_axis(self) -> int:
        """0 if a train follows the phase axis, and 1 if the partition axis."""
        is_phase = self.readout == "tse" or self.is_2d
        along = self.train_along or ("phase" if is_phase else "partition")
        return int(along == "partition")

    def _line_of_k_space(self) -> int:
        """The samples along a gradient-echo train, which a console takes as its length; or 0."""
        if self.readout != "gre" or self.matrix is None or self.view_order == "radial":
            return 0
        if self.is_2d:
            return 0
        axis = self.train_axis
        sampling = self.acquired()[0][1 + axis], self.acceleration[axis], self.partial_fourier[axis]
        return int(sampled_along(*sampling, self.calibration_lines).sum())


@lru_cache(maxsize=64)
def _protocol_of(settings: ConsoleSettings) -> ScanProtocol:
    """Raises SequenceError if its times do not hold its trains."""
    one = _one_volume(settings)
    if not settings.is_2d:
        return one
    return stack_of(one, *settings.stack(), settings.inversion_thickness_mm, not settings.shot_ms)


def _one_volume(settings: ConsoleSettings) -> ScanProtocol:
    """The whole of a 3D protocol, or one slice of a 2D one."""
    _check_echoes_fit(settings)
    lines, matrix = _lines(settings)
    table, carries_line = order_lines(
        lines, matrix[1:], settings.echoes, settings.view_order, settings.train_axis
    )
    if settings.plays_whole_lines and settings.shutter == "elliptical":
        # The trains keep their timing, and the echoes in the corners of k-space go unread.
        carries_line &= within_ellipse(table, matrix[1:])
        has_lines = carries_line.any(axis=1)
        table, carries_line = table[has_lines], carries_line[has_lines]
    echoes = settings.echoes * settings.contrasts
    if settings.averages * settings.contrasts > 1:
        shots = averaged_shots(table, carries_line, matrix[1:], settings.averages)
        _check_size(len(shots) * echoes, echoes)
        later = ((0, 0), (0, echoes - settings.echoes))
        table = np.pad(table, (*later, (0, 0)))[shots]
        carries_line = np.pad(carries_line, later)[shots]
    spacing_us = 1000 * settings.spacing_ms
    offsets_us = np.round((np.arange(echoes) + 0.5) * spacing_us).astype(np.int64)
    train_us = round(echoes * spacing_us)

    _, centre = centre_of_k_space(table, carries_line, matrix[1:])
    starts_us = _train_starts_us(settings, centre, int(offsets_us[centre]), train_us)
    ti_us = starts_us[0] if starts_us else None
    if len(starts_us) > 1:
        _check_size(carries_line.size * len(starts_us), echoes * len(starts_us))
    busy_us = train_us + (to_us(settings.t2_prep_ms) + starts_us[-1] if starts_us else 0)
    tr_us = busy_us if settings.shot_ms is None else to_us(settings.shot_ms)
    if tr_us < busy_us and not settings.is_2d:
        raise SequenceError(
            f"sequence.tr_ms: {settings.tr_ms:g} ms cannot hold the preparation and the "
            f"train{'s' * (len(starts_us) > 1)}; it must be at least {busy_us / 1000:.10g}"
        )
    first = ScanProtocol(
        name=settings.kind,
        tr_us=tr_us,
        ti_us=ti_us,
        inversion_us=0 if ti_us is None else to_us(settings.inversion_ms),
        train_us=train_us,
        echo_offsets_us=offsets_us,
        lines=table,
        carries_line=carries_line,
        matrix=matrix,
        fov_mm=settings.acquired()[1],
        axes=settings.axes,
        contrast=settings.contrast(settings.readout),
        dummy_shots=settings.dummy_shots,
        acquisitions=math.ceil(settings.averages),
        prescribed_fov_mm=settings.fov_mm,
    )
    return first.with_later_trains(
        TimedTrain(us - starts_us[0], train_us, offsets_us, settings.contrast("gre", train))
        for train, us in enumerate(starts_us[1:], 1)
    )


def _train_starts_us(
    settings: ConsoleSettings, centre: int, to_centre_us: int, train_us: int
) -> list[int]:
    """The time from the inversion to each train. Raises SequenceError if any two overlap.

    Sites often set an MP2RAGE's first TI to the console's shortest. Its train may then seem to
    start too early by the rounding of the echoes before the `centre`, and follows the inversion.
    """
    in_train_us = to_centre_us if settings.ti_to == "k-centre" else 0
    starts_us = [to_us(ti_ms) - in_train_us for ti_ms in listed(settings.ti_ms)]
    earliest_us, free_us = [], to_us(settings.inversion_ms)
    is_rounded = len(starts_us) > 1 and settings.ti_to == "k-centre"
    if is_rounded and 0 < free_us - starts_us[0] <= _TI_ORIGIN_US + centre * _ROUNDED_SPACING_US:
        starts_us[0] = free_us
    for start_us in starts_us:
        earliest_us.append(max(start_us, free_us))
        free_us = earliest_us[-1] + train_us
    if earliest_us == starts_us:
        return starts_us
    shortest = ", ".join(f"{(start_us + in_train_us) / 1000:.10g}" for start_us in earliest_us)
    cause = "the train would start before the inversion ends"
    if earliest_us[0] == starts_us[0]:
        cause = f"trains of {train_us / 1000:.10g} ms would overlap"
    if len(starts_us) > 1:
        shortest = f"[{shortest}]"
        if settings.tr_ms and (busy_us := free_us + to_us(settings.t2_prep_ms)) > to_us(
            settings.tr_ms
        ):
            shortest += f", with a tr_ms of {busy_us / 1000:.10g}"
    raise SequenceError(f"sequence.ti_ms: {cause}; it must be at least {shortest}")


def _check_echoes_fit(settings: ConsoleSettings) -> None:
    """Raises SequenceError if readouts overlap, or if a TE lies past the next excitation."""
    tes_ms = listed(settings.te_ms)
    room_ms = min([settings.spacing_ms, *np.diff(tes_ms).tolist()])
    if settings.bandwidth_hz and _SHORTEST_ECHO * 1000 / settings.bandwidth_hz > room_ms:
        raise SequenceError(
            f"sequence.bandwidth_hz: a readout of {1000 / settings.bandwidth_hz:.3g} ms does not "
            f"fit in the {room_ms:g} ms between two echoes; give the bandwidth of one pixel in Hz, "
            f"which is at least {math.ceil(1000 / room_ms)} for a whole echo"
        )
    if not tes_ms or tes_ms[-1] < settings.spacing_ms:
        return
    key, slices = "echo_spacing_ms", 1
    if settings.echo_spacing_ms is None:
        key, slices = "tr_ms", settings._slices_in_a_tr
    raise SequenceError(
        f"sequence.te_ms: an echo at {tes_ms[-1]:g} ms would not come before the next excitation, "
        f"after {settings.spacing_ms:g} ms; keep every TE under that, or raise {key} to at least "
        f"{slices * (math.floor(tes_ms[-1]) + 1)}"
    )


def _lines(settings: ConsoleSettings) -> tuple[Lines, tuple[int, int, int]]:
    """The sampled lines, and the matrix that they lie in."""
    if settings.matrix is None:
        count = (settings.shots or 0) * settings.echoes
        _check_size(count, settings.echoes)
        lines, grid = central_lines(count, (settings.fov_mm[1], settings.fov_mm[2]))
        if max(grid) > MAX_MATRIX:
            raise SequenceError(
                f"sequence.shots: they need a matrix past the limit of {MAX_MATRIX}"
            )
        readout = round(grid[0] * settings.fov_mm[0] / settings.fov_mm[1])
        return lines, (min(max(readout, 1), MAX_MATRIX), *grid)
    if max(matrix := settings.acquired()[0]) > MAX_MATRIX:
        raise SequenceError(
            f"sequence.oversampling: it widens the matrix past the limit of {MAX_MATRIX}; lower it"
        )
    lines = sampled_lines(
        matrix[1:],
        settings.acceleration,
        settings.partial_fourier,
        settings.calibration_lines,
        settings.shutter == "elliptical" and not settings.plays_whole_lines,
    )
    _check_size(len(lines), settings.echoes)
    return lines, matrix


def _check_size(lines: int, echoes: int) -> None:
    if lines > MAX_ECHOES or lines > MAX_SHOTS * echoes:
        raise SequenceError(
            f"sequence: {lines:,} lines in trains of {echoes} pass the limit of {MAX_ECHOES:,} "
            f"lines or {MAX_SHOTS:,} shots; use a smaller matrix or fewer shots"
        )
