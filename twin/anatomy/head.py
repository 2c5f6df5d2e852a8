"""A head: how much of each tissue every voxel holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from twin.anatomy.grid import Grid, Image

TISSUES = ("fat", "white", "grey", "csf", "other")
CROWN_MM = 70.0
"""How far the top of the head lies above the isocentre."""

_FULL = 255


@dataclass(frozen=True, eq=False)
class Head:
    """Tissue maps in scanner coordinates. What the tissues leave of a voxel is air or bone.

    `parts` is (tissue, x, y, z) in 255ths of a voxel, which keeps a 1 mm head to 36 MB.
    """

    parts: NDArray[np.uint8]
    grid: Grid

    @classmethod
    def from_fractions(cls, fractions: Mapping[str, Image], grid: Grid, steps: int = _FULL) -> Self:
        """A head from fractions of 0 to 1, rounded to `steps`, which must divide 255."""
        parts = np.empty((len(TISSUES), *grid.shape), np.uint8)
        total = np.zeros(grid.shape, np.float32)
        filled = np.zeros(grid.shape, np.uint8)
        # Rounding the running total, not each tissue, keeps a full voxel exactly full.
        for index, tissue in enumerate(TISSUES):
            total += np.maximum(fractions[tissue], 0)
            level = np.rint(np.minimum(total, 1) * steps).astype(np.uint8) * (_FULL // steps)
            parts[index], filled = level - filled, level
        return cls(parts, grid)

    @classmethod
    def read(cls, path: Path) -> Self:
        """The head that `write` saved."""
        with np.load(path) as saved:
            parts = saved["parts"]
            return cls(parts, Grid(parts.shape[1:], saved["voxel_mm"], saved["origin_mm"]))

    def write(self, path: Path) -> None:
        """Save it as a compressed `.npz`."""
        np.savez_compressed(
            path, parts=self.parts, voxel_mm=self.grid.voxel_mm, origin_mm=self.grid.origin_mm
        )

    def fraction(self, tissue: str) -> Image:
        """One tissue's share of each voxel, from 0 to 1."""
        return self.image({tissue: 1.0})

    def image(self, brightness: Mapping[str, float]) -> Image:
        """The head with this brightness for each tissue; those not named are dark."""
        weights = np.zeros(len(TISSUES), np.float32)
        for tissue, value in brightness.items():
            weights[TISSUES.index(tissue)] = value / _FULL
        image = np.empty(self.grid.shape, np.float32)
        for x, plane in enumerate(image):  # A plane at a time stays in the processor's cache.
            np.matmul(weights, self.parts[:, x].reshape(len(TISSUES), -1), out=plane.reshape(-1))
        return image
