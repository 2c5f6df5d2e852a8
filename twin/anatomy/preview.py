"""Three planes of a head, small enough to keep beside a scan's results."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray

from motion_models.poses import Floats
from twin.anatomy.head import Head

Plane = NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class HeadPreview:
    """The planes through the isocentre, each (tissue, first axis, second axis) in 255ths."""

    sagittal: Plane
    coronal: Plane
    axial: Plane
    extents_mm: Floats
    """(3, 2): where the planes begin and end along x, y and z."""

    @classmethod
    def of(cls, head: Head) -> Self:
        """The preview of a head as it lies in the scanner."""
        grid = head.grid
        x, y, z = (
            np.moveaxis(head.parts, axis + 1, 0)[np.abs(axis_mm).argmin()].copy()
            for axis, axis_mm in enumerate(grid.axes_mm)
        )
        low_mm = grid.origin_mm - grid.voxel_mm / 2
        return cls(x, y, z, np.column_stack([low_mm, low_mm + grid.size_mm]))

    @classmethod
    def load(cls, path: Path) -> Self:
        """The preview that `save` wrote."""
        with np.load(path) as saved:
            return cls(**saved)

    def save(self, path: Path) -> None:
        """Write an `.npz` under exactly this name."""
        with path.open("wb") as file:
            np.savez_compressed(file, **vars(self))
