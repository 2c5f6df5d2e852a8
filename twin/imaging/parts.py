"""The parts of an image that are made: all of it, the slabs that a study scores, or one to show."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from motion_models.poses import identity, invert
from twin.anatomy.grid import Grid, Image
from twin.anatomy.head import Head
from twin.imaging.census import Census
from twin.imaging.kspace import HEAD_SPREAD_MM, Lines
from twin.imaging.plan import ImagePlan
from twin.imaging.sampling import Selection
from twin.imaging.slab import ReadoutSlab
from twin.scanner.record import ScanRecord

Volume = TypeVar("Volume", bound=NDArray[Any])

_SLABS = 5
_LEAST_VOXELS = 9
"""A slab is widened to this, which leaves three planes to score."""
_COARSE_VOXELS = 5.5
"""If a slab spans fewer cubes of a voxel's volume, the image is coarse and is made whole."""
_MOST_SPREAD = 1 / 7
"""As a share of a slab's width. Nods of a fifth put an MPRAGE's 1 - SSIM up to half too high."""
_SHOWN_MM = 28.0
_MOST_SHARE = 0.6
"""Slabs that would hold more of the FOV save too little, so the whole image is made."""


@dataclass(frozen=True)
class Parts:
    """Plans that differ only in their place along the readout. Their volumes lie side by side."""

    plans: tuple[ImagePlan, ...]
    weights: Image | None = field(default=None, compare=False)
    """What each voxel counts for in the scores, if they differ."""

    @property
    def first(self) -> ImagePlan:
        """The plan to ask for whatever they share."""
        return self.plans[0]

    @property
    def is_whole(self) -> bool:
        return self.first.selection.slab is None

    @property
    def axis(self) -> int:
        return self.first.sampling.readout_axis

    @property
    def grid(self) -> Grid:
        """The first part's grid, lengthened to hold them all."""
        grid = self.first.sampling.grid
        times = np.where(np.arange(3) == self.axis, len(self.plans), 1)
        return replace(grid, shape=tuple((times * grid.shape).tolist()))

    def join(self, volumes: Iterable[Volume]) -> Volume:
        """One volume from each part's. A lone one is not copied."""
        first, *rest = volumes
        joined: Any = np.concatenate([first, *rest], self.axis) if rest else first
        return joined  # type: ignore[no-any-return]

    def split(self, volume: NDArray[Any]) -> list[NDArray[Any]]:
        """A view of each part of a joined volume."""
        return np.split(volume, len(self.plans), self.axis)


def whole(plan: ImagePlan) -> Parts:
    return Parts((plan,))


def needs_guards(plan: ImagePlan, record: ScanRecord, width_mm: float | None) -> bool:
    """Whether a 3D scan's head moves too far along the readout for slabs of this width.

    A line that is moved past a face shows the slab's other end, where the whole image shows the
    anatomy beyond. Against the mean pose, a point at (u, v) moves by `t + a u + b v`. Its RMS is
    taken over the head, and over the lines by their energy, which is their weight without its |k|².
    """
    if width_mm is None or plan.protocol.slices:
        return False
    lines, axis = Lines.of(record, plan, plan.contrasts[0]), plan.sampling.readout_axis
    moves = (lines.poses @ invert(lines.mean_pose) - identity())[:, axis]
    squares = moves**2 @ np.append(np.full(3, HEAD_SPREAD_MM**2), 1)
    energy = lines.weights / ((plan.sampling.line_k**2).sum(axis=1) + HEAD_SPREAD_MM**-2)
    return bool(np.average(squares, weights=energy + 1e-30) > (_MOST_SPREAD * width_mm) ** 2)


@lru_cache(maxsize=16)
def scored_slabs(
    plan: ImagePlan, head: Head, width_mm: float | None, is_guarded: bool = False
) -> Parts:
    """The slabs that stand for the whole image in a study's scores; see `Census`.

    A slab of 2D slices costs a transform for each train however thin it is, so they get one slab,
    of twice the width. A guarded slab has its own width again at each face, and scores the same
    voxels.
    """
    count, times = (1, 2) if plan.protocol.slices else (_SLABS, 1)
    voxels = _slab_voxels(plan, width_mm and times * width_mm, count * (3 if is_guarded else 1))
    if not voxels or not (census := Census.of(plan, head)).strata.any():
        return whole(plan)
    slabs = [
        _slab_at(plan, at_mm, voxels, voxels * is_guarded) for at_mm in census.places_mm(count)
    ]
    parts = Parts(tuple(_within(plan, slab) for slab in slabs))
    grids = [each.sampling.grid for each in parts.plans]
    weights = census.weights([(g, slab.scored(g)) for g, slab in zip(grids, slabs, strict=True)])
    return replace(parts, weights=parts.join(weights))


@lru_cache(maxsize=8)
def shown_slab(plan: ImagePlan, width_mm: float | None) -> Parts:
    """The least that gives the plane which reports show: a slab, if that plane lies in it."""
    axis = plan.sampling.readout_axis
    voxels = _slab_voxels(plan, width_mm and max(width_mm, _SHOWN_MM), 1)
    if not voxels or plan.sampling.shown_axis != axis:
        return whole(plan)
    return Parts((_within(plan, _slab_at(plan, plan.crossing_mm[axis], voxels)),))


def _slab_voxels(plan: ImagePlan, width_mm: float | None, count: int) -> int | None:
    """The width of each of so many slabs, or None if the image is to be made whole."""
    if width_mm is None:
        return None
    grid, axis = plan.sampling.grid, plan.sampling.readout_axis
    sides_mm = grid.voxel_mm[[axis, *plan.sampling.encoded_axes]]
    if width_mm < _COARSE_VOXELS * sides_mm.prod() ** (1 / len(sides_mm)):
        return None
    voxels = max(round(width_mm / grid.voxel_mm[axis]), _LEAST_VOXELS)
    return voxels if count * voxels <= _MOST_SHARE * grid.shape[axis] else None


def _slab_at(plan: ImagePlan, at_mm: float, voxels: int, guard: int = 0) -> ReadoutSlab:
    grid, axis = plan.sampling.grid, plan.sampling.readout_axis
    centre_mm = grid.axes_mm[axis][np.abs(grid.axes_mm[axis] - at_mm).argmin()]
    return ReadoutSlab(
        axis, float(centre_mm), voxels + 2 * guard, float(grid.voxel_mm[axis]), guard
    )


def _within(plan: ImagePlan, slab: ReadoutSlab) -> ImagePlan:
    sampling = plan.sampling.within(slab)
    selection = Selection(sampling.grid, sampling.slice_axis, slab)
    return replace(plan, sampling=sampling, selection=selection)
