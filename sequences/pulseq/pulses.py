"""The RF pulses of a file, and the rotation that each gives spins on its resonance."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
Rotation = NDArray[np.complex128]

_OFF_RESONANCE_HZ = 150


@dataclass(frozen=True, eq=False)
class Pulses:
    """One entry for each pulse, in the order played."""

    centre_us: Floats
    duration_us: Floats
    rotation: Rotation
    """(pulses, 2, 2), in SU(2)."""
    flip_deg: Floats
    offset_hz: Floats
    off_resonance: NDArray[np.bool_]
    use: NDArray[np.str_]
    """As the file says; "undefined" before format 1.5."""

    @classmethod
    def of(cls, events: list[Any], which: Indices, block_start_us: Floats) -> Self:
        """From PyPulseq's distinct events, and which of them each pulse is."""

        def column(name: str) -> Any:
            return np.array([getattr(event, name) for event in events])[which]

        # RF spoiling makes thousands of events of one waveform.
        waveforms = {(rf.signal.tobytes(), rf.shape_dur): rf for rf in events}
        turns = {key: _rotation(rf) for key, rf in waveforms.items()}
        rotation = np.array([turns[rf.signal.tobytes(), rf.shape_dur] for rf in events])[which]
        phase = np.exp(1j * column("phase_offset"))
        rotation[:, 1, 0] *= phase
        rotation[:, 0, 1] /= phase
        offset_hz = column("freq_offset")
        return cls(
            centre_us=block_start_us + 1e6 * (column("delay") + column("center")),
            duration_us=np.rint(1e6 * column("shape_dur")),
            rotation=rotation,
            flip_deg=flip_deg(rotation),
            offset_hz=offset_hz,
            off_resonance=(abs(offset_hz) > _OFF_RESONANCE_HZ) | (abs(column("freq_ppm")) > 1),
            use=column("use"),
        )


def flip_deg(rotation: Rotation) -> Floats:
    """How far a rotation tips the z axis."""
    half = np.arctan2(abs(rotation[..., 1, 0]), abs(rotation[..., 0, 0]))
    return np.asarray(np.degrees(2 * half))


def composed(rotations: Rotation) -> Rotation:
    """The rotations one after the other."""
    while len(rotations) > 1:
        even = len(rotations) // 2 * 2
        rotations = np.concatenate([rotations[1:even:2] @ rotations[:even:2], rotations[even:]])
    return np.asarray(rotations[0])


def _rotation(rf: Any) -> Rotation:
    """The Bloch equation without relaxation: an adiabatic pulse's area is not its angle."""
    edges_s = np.concatenate([[0], (rf.t[1:] + rf.t[:-1]) / 2, [rf.shape_dur]])
    turns = rf.signal * np.diff(edges_s)
    a = np.cos(np.pi * abs(turns)).astype(complex)
    b = -1j * np.pi * turns * np.sinc(abs(turns))
    return composed(np.array([[a, -b.conj()], [b, a]]).transpose(2, 0, 1))
