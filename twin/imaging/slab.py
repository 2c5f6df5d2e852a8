"""A slab of the head across the readout, which can be imaged without the rest.

Motion between lines spreads signal along the phase-encoding axes, and never along the readout.
So a slab that keeps every line, with fewer samples on each, has the artefacts of that part of the
whole image. It is cut from the head and moves with it. Its image is periodic along the readout,
so what a pose takes past one face is found again at the other when the image is aligned.

The head fades out across each face. What lies beyond one face folds in at the other and fills the
fade there, so the image has no dark faces, whose edges would ghost more than any anatomy.
"""

from dataclasses import dataclass

import numpy as np

from motion_models.poses import Floats
from twin.anatomy.grid import Grid
from twin.scanner.record import Flags

_BLEND_VOXELS = 6
_MARGIN_VOXELS = 4
"""A voxel is scored if it lies this far inside, so that its SSIM window spans no face."""


def fade(inside: Floats) -> Floats:
    """An edge that rises smoothly from 0 to 1 as `inside` does. `fade(x) + fade(1 - x)` is one."""
    share = np.clip(inside, 0, 1)
    return np.asarray(share * share * (3 - 2 * share))


@dataclass(frozen=True)
class ReadoutSlab:
    """A slab of so many of the image's voxels, at a place in the head's frame."""

    axis: int
    centre_mm: float
    voxels: int
    voxel_mm: float
    guard: int = 0
    """Of its voxels, how many more at each face are there only to take up motion."""

    def profile(self, positions_mm: Floats) -> Floats:
        """The share of the head that the slab holds at these positions along its axis."""
        return fade(self._depth(positions_mm) / _BLEND_VOXELS + 0.5)

    def scored(self, grid: Grid) -> Flags:
        """The voxels that are clear of the faces, in a shape that broadcasts over the grid."""
        depth = self._depth(np.ix_(*grid.axes_mm)[self.axis])
        return depth > self.guard + _MARGIN_VOXELS - 0.75

    def _depth(self, positions_mm: Floats) -> Floats:
        """The distance from the nearer face, in voxels."""
        return np.asarray(self.voxels / 2 - np.abs(positions_mm - self.centre_mm) / self.voxel_mm)
