"""A head's tissue maps with lesions planted, on a grid no finer than the image needs."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from motion_models.caches import kept
from motion_models.poses import Floats
from twin.anatomy.grid import Grid, Image, along_axes
from twin.anatomy.head import Head
from twin.imaging.lesions import lesion_balls, lesion_places
from twin.imaging.slab import ReadoutSlab

SOURCES = {
    "white": {"white": 1.0, "other": 0.6},  # Skin and muscle relax as white matter does (assumed).
    "grey": {"grey": 1.0},
    "csf": {"csf": 1.0},
    "fat": {"fat": 1.0},
}
_LEFT_OUT = 5e-4
"""The RMS share of the samples that `Tissues.mixtures` may leave out."""
_RIDGE = 1e-5
_HEADROOM = 0.06
_PAD_VOXELS = 4
_LEAST_VOXELS = 48


class Mixture(NamedTuple):
    """A weighted sum of the tissues' maps."""

    image: Image
    signal: Image
    """The factor on its samples in each line."""
    share: float
    """The RMS share of all samples that it and the lesser mixtures give."""


@dataclass(frozen=True, eq=False)
class Tissues:
    """Each tissue's share of each voxel, by its name in `PROTON_DENSITY`."""

    maps: dict[str, Image]
    grid: Grid

    @cached_property
    def _norms(self) -> dict[str, float]:
        return {name: float(np.linalg.norm(share)) for name, share in self.maps.items()}

    def shares_on(self, grid: Grid) -> dict[str, Image]:
        """Each tissue's share of another grid's voxels."""
        return {name: box_means(s, self.grid, grid, grid.voxel_mm) for name, s in self.maps.items()}

    def mixtures(self, signals: dict[str, Floats], window: Image) -> list[Mixture]:
        """Fewer maps that give the same samples, each multiplied by a window.

        `Σ signal[tissue] map[tissue]` is factorised by the singular values of the signals, with
        each tissue weighted by its map's norm and every line alike. In a steady state one is left.
        """
        norms = self._norms
        names = [name for name in norms if norms[name]]
        weighted = np.transpose([signals[name] * norms[name] for name in names])
        alike = weighted / np.maximum(np.linalg.norm(weighted, axis=1, keepdims=True), 1e-30)
        _, sizes, rows = np.linalg.svd(alike, full_matrices=False)
        from_here = np.sqrt(np.cumsum(sizes[::-1] ** 2)[::-1])
        found = []
        for row, share in zip(rows, from_here / from_here[0], strict=True):
            if share < _LEFT_OUT:
                break
            parts = (
                np.float32(w / norms[n]) * self.maps[n] for w, n in zip(row, names, strict=True)
            )
            found.append(Mixture(sum(parts) * window, (weighted @ row).astype(np.float32), share))
        return found


def weighted_image(head: Head, brightness: dict[str, float]) -> Image:
    """The head with this brightness for each of the `SOURCES` that is named."""
    return head.image(
        {
            part: share * value
            for t, value in brightness.items()
            for part, share in SOURCES[t].items()
        }
    )


def box_means(image: Image, grid: Grid, onto: Grid, box_mm: Floats) -> Image:
    """The image's mean in a box about each voxel of another grid."""
    matrices = []
    for axis, source_mm in enumerate(grid.axes_mm):
        apart_mm = np.abs(onto.axes_mm[axis][:, None] - source_mm)
        overlap = np.clip((box_mm[axis] / 2 - apart_mm) / grid.voxel_mm[axis] + 0.5, 0, 1)
        total = overlap.sum(axis=1, keepdims=True)
        matrices.append((overlap / np.maximum(total, 1e-9)).astype(np.float32))
    return along_axes(image, matrices)


def band_limited(
    head: Head, lesions: int, reach: tuple[float, ...], slab: ReadoutSlab | None
) -> Tissues:
    """Maps with the head's own spectrum up to this |k| along each axis, in cycles per mm."""
    places = lesion_places(head, lesions)
    head, profile = _cut(head, slab) if slab else (head, None)
    axes = [
        _coarser(*args) for args in zip(head.grid.axes_mm, head.grid.voxel_mm, reach, strict=True)
    ]
    matrices, voxel_mm, origin_mm = zip(*axes, strict=True)
    grid = Grid(tuple(map(len, matrices)), np.array(voxel_mm), np.array(origin_mm))
    maps = {name: head.image(parts) for name, parts in SOURCES.items()}
    if len(places):
        maps["lesion"] = np.zeros(head.grid.shape, np.float32)
        for box, ball in lesion_balls(places, head.grid):
            maps["lesion"][box] += ball
            maps["white"][box] -= ball
    for name, share in maps.items():
        if profile is not None:
            share *= profile
        if grid.shape != head.grid.shape:
            maps[name] = along_axes(share, matrices)
    return Tissues(maps, grid)


tissues_of = kept(megabytes=400)(band_limited)


def _coarser(axis_mm: Floats, voxel_mm: float, reach: float) -> tuple[Image, float, float]:
    """The matrix to a coarser axis, and that axis's voxel size and origin."""
    coarse_mm = 0.5 / (reach * (1 + _HEADROOM))
    count = math.ceil(len(axis_mm) * voxel_mm / coarse_mm) + 2 * _PAD_VOXELS
    count = max(count, _LEAST_VOXELS)  # A shorter filter would not be flat.
    if count >= len(axis_mm):
        return np.eye(len(axis_mm), dtype=np.float32), voxel_mm, axis_mm[0]
    centres_mm = axis_mm.mean() + coarse_mm * (np.arange(count) - (count - 1) / 2)
    # The coarse voxels whose spectrum, up to `reach`, is nearest to each fine voxel's.
    gram, wanted = (np.sinc(2 * reach * (centres_mm[:, None] - mm)) for mm in (centres_mm, axis_mm))
    kernel = np.linalg.solve(gram + _RIDGE * np.eye(count), wanted)
    return (kernel * voxel_mm / coarse_mm).astype(np.float32), coarse_mm, centres_mm[0]


def _cut(head: Head, slab: ReadoutSlab) -> tuple[Head, Image]:
    """The box of the head's tissue that reaches into a slab, and the slab's share of each plane."""
    grid = head.grid
    profile = slab.profile(np.ix_(*grid.axes_mm)[slab.axis]).astype(np.float32)
    held = head.parts.any(axis=0) & (profile > 0)
    [box] = ndimage.find_objects(held.view(np.uint8)) or [np.s_[:1, :1, :1]]
    parts, first = head.parts[:, *box], np.array([each.start for each in box])
    cut = Grid(parts.shape[1:], grid.voxel_mm, grid.origin_mm + first * grid.voxel_mm)
    return Head(np.ascontiguousarray(parts), cut), np.broadcast_to(profile, grid.shape)[box]
