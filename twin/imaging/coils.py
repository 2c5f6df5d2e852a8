"""An array of receive coils, fixed to the scanner.

Each sensitivity is a sum of plane waves. A wave only shifts k, so a coil's samples are exact for
any pose of head and FOV, and the head need not be multiplied by a map for each line.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from motion_models.poses import Floats, Pose
from twin.acquisition.encoding import Samples, fourier_matrix
from twin.imaging.sampling import Sampling

_CYCLES_PER_FOV = 0.9


@dataclass(frozen=True, eq=False)
class Coils:
    """Coil c has the sensitivity `Σ mix[c, j] exp(2πi waves[j]·r)`, with r in the scanner."""

    waves: Floats
    mix: Samples

    @classmethod
    def tiling(cls, sampling: Sampling, counts: tuple[int, int]) -> Self:
        """Overlapping coils, so many along phase and partition. Their squares sum to one."""
        places = np.indices(counts).reshape(2, -1).T - (np.array(counts) - 1) / 2
        axes = list(sampling.line_axes)
        waves = np.zeros((len(places), 3))
        waves[:, axes] = _CYCLES_PER_FOV * places / sampling.grid.size_mm[axes]
        mix = np.exp(-2j * np.pi * (places / counts) @ places.T) / len(places)
        return cls(waves, mix.astype(np.complex64))

    def __len__(self) -> int:
        return len(self.mix)

    def mixed(self, by_wave: Samples) -> Samples:
        """Each coil's samples from each wave's, along the first axis."""
        return np.asarray(np.tensordot(self.mix, by_wave, axes=1))

    def in_fov(self, fov: Pose) -> tuple[Floats, Samples]:
        """Each wave as seen from FOVs in these poses, and its value at their centres."""
        waves = np.einsum("ji,...ik->j...k", self.waves, fov[..., :3, :3])
        cycles = np.einsum("ji,...i->j...", self.waves, fov[..., :3, 3])
        return waves, np.exp(2j * np.pi * cycles).astype(np.complex64)

    def maps(self, axes_mm: list[Floats], fov: Pose) -> Samples:
        """(coils, x, y, z): the sensitivities in one FOV."""
        waves, at_centre = self.in_fov(fov)
        x, y, z = (fourier_matrix(-waves[:, axis], axes_mm[axis]) for axis in range(3))
        across = (self.mix * at_centre)[:, None, None] * (x.T[:, None] * y.T)
        maps: Samples = across @ z
        return maps
