"""Receive coils, which stay with the scanner while head and FOV move.

Each sensitivity is a sum of plane waves. A wave only offsets k, so a coil's samples are exact
for any pose of head and FOV, and the head need not be multiplied by a map for each line.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from motion_models.poses import Floats, Pose
from twin.acquisition.encoding import Samples, fourier_matrix, phasors

_CYCLES_PER_SPAN = 0.9
# A navigator's shading (assumed): each wave's radians per mm, phase, and share of the amplitude.
_SHADING_WAVES = np.array([[0.019, 0.005, 0.0], [-0.004, 0.016, 0.006], [0.003, -0.005, 0.020]])
_SHADING_PHASES = np.array([0.3, -0.4, 0.5])
_SHADING_SHARES = np.array([0.4, 0.35, 0.25])

LEAST_CONDITIONING = 0.29
"""The least eigenvalue that SENSE inverts, as a share of that of ideal coils."""


@dataclass(frozen=True, eq=False)
class Coils:
    """Coil c has the sensitivity `Σ mix[c, j] exp(2πi waves[j]·r)`, with r in the scanner."""

    waves: Floats
    mix: Samples

    @classmethod
    def tiling(cls, counts: tuple[int, int], axes: Sequence[int], span_mm: Floats) -> Self:
        """Overlapping coils, so many along each of two axes. Their squares sum to one."""
        places = np.indices(counts).reshape(2, -1).T - (np.array(counts) - 1) / 2
        waves = np.zeros((len(places), 3))
        waves[:, list(axes)] = _CYCLES_PER_SPAN * places / span_mm
        mix = np.exp(-2j * np.pi * (places / counts) @ places.T) / len(places)
        return cls(waves, mix.astype(np.complex64))

    @classmethod
    def shaded(cls, amplitude: float) -> Self:
        """A navigator's coil. The real part of its map is `1 + amplitude Σ a sin(w·r + φ)`."""
        mix = np.append(1, -1j * amplitude * _SHADING_SHARES * np.exp(1j * _SHADING_PHASES))
        waves = np.vstack([np.zeros(3), _SHADING_WAVES / (2 * np.pi)])
        return cls(waves, mix[None].astype(np.complex64))

    def __len__(self) -> int:
        return len(self.mix)

    def conditioning(self, apart_mm: Floats) -> float:
        """How well the coils unfold voxels at these (n, 3) offsets: 1 if ideal, 0 if not at all.

        It is the least eigenvalue of SᴴS, where S holds each coil's sensitivity at the voxels that
        fold onto each other (Pruessmann et al. 1999). For plane waves it is the same everywhere.
        """
        if len(apart_mm) > len(self):
            return 0.0
        folded = self.mix @ np.exp(2j * np.pi * self.waves @ apart_mm.T)
        return float(np.linalg.svd(folded, compute_uv=False)[-1] ** 2)

    def channels_in_fov(self, fov: Pose) -> tuple[Floats, Samples]:
        """`in_fov` for the channels of a tiling: its N waves, each divided by √N.

        The coils are a unitary mix of the channels, so both give the same image and the same
        noise. Channels can be simulated and reconstructed one after another, and coils cannot.
        """
        waves, at_centre = self.in_fov(fov)
        return waves, at_centre / np.float32(len(self) ** 0.5)

    def mixed(self, channels: Samples) -> Samples:
        """Each coil's samples from each channel's, along the first axis."""
        return np.asarray(np.tensordot(self.mix * len(self) ** 0.5, channels, axes=1))

    def in_fov(self, fov: Pose) -> tuple[Floats, Samples]:
        """Each wave as seen from FOVs in these poses, and its value at their centres."""
        seen = np.tensordot(self.waves, fov[..., :3, :], (1, -2))
        return seen[..., :3], phasors(seen[..., 3])

    def maps(self, axes_mm: list[Floats], fov: Pose) -> Samples:
        """(coils, x, y, z): the sensitivities in one FOV."""
        waves, at_centre = self.in_fov(fov)
        x, y, z = (fourier_matrix(-waves[:, axis], axes_mm[axis]) for axis in range(3))
        across = (self.mix * at_centre)[:, None, None] * (x.T[:, None] * y.T)
        maps: Samples = across @ z
        return maps
