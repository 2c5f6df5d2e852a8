"""`sequence: {kind: pulseq, path: FILE.seq}`."""

import stat
from functools import lru_cache
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, ValidationInfo, field_validator

from sequences.errors import SequenceError
from sequences.protocol import Fact, ScanProtocol
from sequences.pulseq.reading import MAX_TRAIN, Reading, read_pulseq
from sequences.settings import Angle, SequenceSettings

Stamp = tuple[int, int]
"""A file's size and the time it was changed."""


class PulseqSettings(SequenceSettings):
    """A Cartesian sequence from a Pulseq file, which gives the timing, lines and angles."""

    kind: Literal["pulseq"] = "pulseq"
    path: Path
    """The `.seq` file, in format 1.2 to 1.5."""
    axes: Literal["xyz", "xzy", "yxz", "yzx", "zxy", "zyx"] | None = None
    """The patient axes of readout, phase and partition; by default the file's x, y and z."""
    echoes: int | None = Field(default=None, ge=1, le=MAX_TRAIN)
    """Only for a gradient-echo sequence that never pauses: excitations between two navigators."""
    t2_prep_ms: None = None  # type: ignore[assignment]
    """Always the file's, since it takes time from the shot."""
    refocusing_deg: Angle | Annotated[tuple[Angle, ...], Field(min_length=1)] | None = None  # type: ignore[assignment]
    """Replaces the file's refocusing angles."""
    flip_deg: Angle | None = None  # type: ignore[assignment]
    """Replaces the file's excitation angle of a gradient-echo train."""

    @field_validator("path")
    @classmethod
    def _resolve_path(cls, path: Path, info: ValidationInfo) -> Path:
        return Path(info.context["folder"], path.expanduser()) if info.context else path

    def protocol(self) -> ScanProtocol:
        return _protocol(self, self._stamp())

    def facts(self) -> dict[str, Fact]:
        reading, protocol = self._reading(), self.protocol()
        shot = reading.shot
        inversion_us = shot.preparation.inversion_us
        train_end_us = (shot.ti_us or 0) + shot.train_us + shot.preparation.t2_prep_us
        found = {
            "readout": reading.readout,
            "shots": protocol.shots,
            "dummy_shots": shot.dummy_shots,
            "echoes": protocol.echoes,
            "tr_ms": shot.tr_us / 1000,
            "echo_spacing_ms": round(protocol.echo_spacing_us / 1000, 3),
            "inversion_to_pulse_ms": inversion_us and round(inversion_us / 1000, 3),
            "free_before_train_ms": shot.ti_us and (shot.ti_us - shot.inversion_us) / 1000,
            "free_after_train_ms": round(shot.tr_us - train_end_us) / 1000,
            **_contrast_keys(reading),
            "matrix": protocol.matrix,
            "fov_mm": protocol.fov_mm,
            "slices": reading.slices if reading.slices > 1 else None,
            "lines": int(protocol.carries_line.sum()),
            "lines_from": reading.encoding.source,
            "skipped_readouts": tuple(f"{n} {sort}" for sort, n in reading.skipped.items()) or None,
            "file_duration_s": round(reading.duration_s, 6),
        }
        facts = {k: Fact(v, "yours", "from the file") for k, v in found.items() if v is not None}
        facts["axes"] = Fact(protocol.axes, "assumed", "the file's x, y, z as the patient's")
        unused = {"path", "flip_deg" if reading.readout == "tse" else "refocusing_deg"}
        if inversion_us is None:
            unused |= {"inverts_fat", "t2_prep_ms"}
        return {key: fact for key, fact in (facts | super().facts()).items() if key not in unused}

    def assumptions(self) -> list[str]:
        reading = self._reading()
        others = reading.shot.preparation.other_pulses
        varies = reading.readout == "gre" and np.ptp(reading.flips_deg) > 0.5
        notes = {
            "The file has no dummy shot, so one is added for the reference navigator.": (
                not reading.shot.dummy_shots
            ),
            "The file is one shot, so its whole length is taken as TR.": (
                len(reading.lines) == 1 and not reading.shot.dummy_shots
            ),
            f"The navigator keeps clear of {others} more RF pulse{'s' * (others > 1)} in each "
            "shot, such as fat saturation; their effect on the signal is left out.": others,
            "The flip angle varies along the train, and its median is used.": (
                varies and self.flip_deg is None
            ),
            "Every slice is read within one train. Preparation pulses between its slices are "
            "left out of the signal.": reading.slices > 1,
            "The sequence is 2D. Its lines are weighted as those of a projection of the head, and "
            "signal lost to motion through a slice is left out.": reading.encoding.matrix[2] == 1,
        }
        return super().assumptions() + [note for note, holds in notes.items() if holds]

    def _reading(self) -> Reading:
        return _read(self.path, self.echoes, self._stamp())

    def _stamp(self) -> Stamp:
        try:
            status = self.path.stat()
        except OSError as error:
            raise SequenceError(f"{self.path}: {error.strerror}; check sequence.path") from error
        if not stat.S_ISREG(status.st_mode):
            raise SequenceError(f"{self.path}: not a file; name a .seq file in sequence.path")
        return status.st_size, status.st_mtime_ns


@lru_cache(maxsize=16)
def _read(path: Path, echoes: int | None, stamp: Stamp) -> Reading:
    try:
        return read_pulseq(path, echoes)
    except SequenceError as error:
        raise SequenceError(f"{path}: {error}") from error
    except OSError as error:
        raise SequenceError(f"{path}: {error.strerror}; check sequence.path") from error


@lru_cache(maxsize=64)
def _protocol(settings: PulseqSettings, stamp: Stamp) -> ScanProtocol:
    reading = _read(settings.path, settings.echoes, stamp)
    shot, encoding = reading.shot, reading.encoding
    gaps = {k: v for k, v in _contrast_keys(reading).items() if getattr(settings, k) is None}
    return ScanProtocol(
        name=settings.path.name,
        tr_us=shot.tr_us,
        ti_us=shot.ti_us,
        inversion_us=shot.inversion_us,
        train_us=shot.train_us,
        echo_offsets_us=reading.echo_offsets_us,
        lines=reading.lines,
        carries_line=reading.carries_line,
        matrix=encoding.matrix,
        fov_mm=encoding.fov_mm,
        axes=settings.axes or encoding.axes,
        contrast=settings.model_copy(update=gaps).contrast(reading.readout),
        dummy_shots=max(shot.dummy_shots, 1),
    )


def _contrast_keys(reading: Reading) -> dict[str, Any]:
    angles = reading.flips_deg.round(1).tolist()
    while len(angles) > 1 and angles[-1] == angles[-2]:
        angles.pop()
    return {
        "t2_prep_ms": round(reading.shot.preparation.t2_prep_us) / 1000,
        "refocusing_deg": tuple(angles) if len(angles) > 1 else angles[0],
        "flip_deg": round(float(np.median(reading.flips_deg)), 1),
    }
