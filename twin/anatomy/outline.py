"""The outline of a head, and where each voxel lies within it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from motion_models.poses import Floats
from twin.anatomy.upright import COARSE_MM, Mask, closed

_CUT_MM2 = 5500
"""More skin than lies within `_FLAT_MM` of any one plane."""
_FLAT_MM = 3
_GROOVE_MM = 10
"""How far bone, which is dark, can groove the face of a cut."""
_FACETS = 40


@dataclass(frozen=True, eq=False)
class HeadOutline:
    """All that an image shows, with its cavities, in RAS order on cubes of `COARSE_MM`."""

    inside: Mask

    def extent(self, axis: int) -> tuple[int, int]:
        """The outline's first and last index along an axis."""
        indices = np.flatnonzero(np.moveaxis(self.inside, axis, 0).any(axis=(1, 2)))
        return int(indices[0]), int(indices[-1])

    @cached_property
    def below_crown_mm(self) -> Floats:
        """Each slice's distance below the top."""
        return COARSE_MM * (self.extent(2)[1] - np.arange(self.inside.shape[2], dtype=float))

    @cached_property
    def depth_mm(self) -> Floats:
        """Each voxel's distance from the outside, other than through a cut."""
        depth = ndimage.distance_transform_edt(closed(self.inside | self._beyond_cuts(), 0))
        return np.asarray(COARSE_MM * depth * self.inside)

    @cached_property
    def deep(self) -> Mask:
        """A region that can only be brain."""
        return (self.depth_mm > 25) & (self.below_crown_mm < 75)

    def _beyond_cuts(self) -> Mask:
        """What lies past the planes where a field of view, cropping or defacing cut the head.

        Such a plane is a facet of the convex hull that touches more surface than skin could.
        """
        surface_mm = COARSE_MM * np.argwhere(self.inside & ~ndimage.binary_erosion(self.inside))
        hull = ConvexHull(surface_mm)
        a, b, c = np.moveaxis(surface_mm[hull.simplices], 1, 0)
        largest = np.argsort(-np.linalg.norm(np.cross(b - a, c - a), axis=1))[:_FACETS]
        x, y, z = np.ix_(*(COARSE_MM * np.arange(n) for n in self.inside.shape))
        beyond = np.zeros_like(self.inside)
        for *normal, offset_mm in hull.equations[largest]:
            touches = surface_mm @ normal + offset_mm > -_FLAT_MM
            # A sloping plane has fewer surface voxels for its area.
            if touches.sum() * COARSE_MM**2 / np.abs(normal).max() > _CUT_MM2:
                beyond |= normal[0] * x + normal[1] * y + normal[2] * z > -offset_mm - _GROOVE_MM
                surface_mm = surface_mm[~touches]
        return beyond
