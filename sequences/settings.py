"""The base of every kind of the `sequence` section."""

from abc import abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from sequences.protocol import MAX_CONTRASTS, Contrast, Fact, ScanProtocol, TimedTrain
from sequences.relaxation import HIGHEST_T, LOWEST_T, relaxation_notes

Angle = Annotated[float, Field(gt=0, le=180)]
PER_CONTRAST = Field(min_length=1, max_length=MAX_CONTRASTS)
_PLAUSIBLE: dict[str, tuple[Any, Any]] = {
    "field_t": (1.5, 7),
    "refocusing_deg": (100, 180),
    "flip_deg": (6, 12),
    "inversion_ms": (5, 25),
    "dummy_shots": (1, 5),
    "t2_prep_ms": (0, 50),
    "calibration_lines": (0, 32),
    "slice_gap_mm": (0, 1),
    "concatenations": (1, 3),
    "acceleration": ([1, 1], [3, 1]),
    "partial_fourier": ([0.75, 1], [1, 1]),
}
"""Where an assumed value may lie, unless its preset says."""
_WITHIN = 0.15
"""Any other assumed number, or list of numbers, may be off by this share."""


def listed(value: float | tuple[float, ...] | None) -> tuple[float, ...]:
    """The entries of a key that takes a number, a list or null."""
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (value,)


def unused_angle(readout: Literal["tse", "gre"]) -> dict[str, str]:
    """The key of the angle that this type of train does not have, with that reason."""
    return {"flip_deg" if readout == "tse" else "refocusing_deg": f"this sequence is {readout}"}


def readout_facts(train: TimedTrain) -> dict[str, Fact]:
    """The TE and the bandwidth that a train is assumed to have, where it states none."""
    facts = {}
    if train.te_ms and not train.contrast.te_ms:
        te_ms = train.te_ms[0]
        ends_ms = round(0.6 * te_ms, 3), round(1.4 * te_ms, 3)
        facts["te_ms"] = Fact(round(te_ms, 3), "assumed", "half the echo spacing", ends_ms)
    if not train.contrast.bandwidth_hz:
        hz, has_several = train.bandwidth_hz, len(train.te_ms) > 1
        filled = "the time between two TEs" if has_several else "half the echo spacing"
        ends_hz = round(hz * (1 if has_several else 0.6), 1), round(2 * hz, 1)
        facts["bandwidth_hz"] = Fact(round(hz, 1), "assumed", f"a readout fills {filled}", ends_hz)
    return facts


class SequenceSettings(BaseModel):
    """A sequence, with the values that set its contrast."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_default=True,
        defer_build=True,
    )

    kind: str
    field_t: float = Field(default=3, ge=LOWEST_T, le=HIGHEST_T)
    """Field strength, which sets the tissues' relaxation times."""
    inverts_fat: bool = True
    """Whether the inversion reaches fat, and so the signal of a fat navigator."""
    t2_prep_ms: float = Field(default=0, ge=0, le=1000)
    """T2 preparation ahead of the inversion."""
    refocusing_deg: Angle | Annotated[tuple[Angle, ...], Field(min_length=1)] = 120
    """A spin-echo train's refocusing angle, or a list whose last angle holds to the end."""
    flip_deg: Angle | Annotated[tuple[Angle, ...], PER_CONTRAST] = 8
    """A gradient-echo train's excitation angle, or a list with one for each train of a shot."""

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_booleans(cls, value: Any, info: ValidationInfo) -> Any:
        entries = value if isinstance(value, list | tuple) else [value]
        is_switch = cls.model_fields[str(info.field_name)].annotation is bool
        if not is_switch and bool in map(type, entries):
            raise ValueError("true and false are not values for this key")
        return value

    @abstractmethod
    def protocol(self) -> ScanProtocol:
        """The shots to play. A study asks once for each scan, so keep the answer."""

    def facts(self) -> dict[str, Fact]:
        """Each value, labelled with how far it can be trusted."""
        return {
            key: Fact(value, "assumed" if self._is_assumed(key) else "yours")
            for key, value in self
            if key != "kind" and value is not None
        }

    def ignored_keys(self) -> dict[str, str]:
        """The keys that have no effect beside the others, each with the reason."""
        return {}

    def assumed_ranges(self) -> dict[str, tuple[Any, Any]]:
        """The ends of the plausible range of each assumed number, and list of numbers."""
        found = {}
        for key, fact in self.facts().items():
            numbers = np.asarray(fact.value)
            if fact.label != "assumed" or numbers.dtype.kind not in "if":
                continue
            usual = _PLAUSIBLE.get(key)
            if usual is None or np.shape(usual[0]) != numbers.shape:
                low, high = (
                    np.round(numbers * (1 + sign * _WITHIN)).astype(int) for sign in (-1, 1)
                )
                usual = low.tolist(), high.tolist()
            found[key] = fact.plausible or usual
        return found

    def input_files(self) -> Iterator[Path]:
        """Every file that this section reads."""
        return (value for _, value in self if isinstance(value, Path))

    def assumptions(self) -> list[str]:
        """What a reader of the results should know is assumed here, a sentence each."""
        assumed = [key for key, fact in self.facts().items() if fact.label == "assumed"]
        notes = [f"Assumed values of the sequence: {', '.join(assumed)}."] if assumed else []
        return notes + relaxation_notes(self.field_t)

    def warnings(self) -> list[str]:
        """What may be wrong with it, though it can be played."""
        return []

    def contrast(self, readout: Literal["tse", "gre"], train: int = 0) -> Contrast:
        """The contrast keys, for a train of this type that has this place among a shot's."""
        return Contrast(
            readout,
            self.field_t,
            self.inverts_fat,
            self.t2_prep_ms,
            self.refocusing_deg,
            np.take(self.flip_deg, train, mode="clip").item(),
        )

    def _is_assumed(self, key: str) -> bool:
        """Whether a key was left out. In a saved scenario, which states all, if it is the default.

        Only a saved one states both angles, since a train has one.
        """
        is_saved = {"refocusing_deg", "flip_deg"} <= self.model_fields_set
        return self._is_default(key) if is_saved else key not in self.model_fields_set

    def _is_default(self, key: str) -> bool:
        return bool(getattr(self, key) == type(self).model_fields[key].default)
