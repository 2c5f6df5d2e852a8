"""A census of the whole head, by which a few slabs of it are placed and weighted.

An error costs a window's SSIM `var(error) / (2V + C₂) + mean(error)² / (2M² + C₁)` to first order,
where M and V are the still image's mean and variance there (Wang et al. 2004, IEEE Trans Image
Process 13:600). So even white matter and dark sinuses lose many times as much as the cortex, and a
slab that holds more or less than its share of them misjudges the whole image.

The census sorts the head's voxels into strata in three ways: by V, by M, and by their steepness
along the readout, which marks the surfaces that a slab may hit or miss as a whole. It divides the
head along the readout into zones of equal volume, and puts a slab where each zone is most typical.
The slabs' voxels are then weighted so that each zone and each stratum counts as much as in the
whole head.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from motion_models.poses import Floats, identity
from sequences.magnetisation import centre_signals
from twin.anatomy.grid import Grid, Image
from twin.anatomy.head import Head
from twin.disk_cache import Arrays, on_disk
from twin.imaging.contrasts import Combined, rms_magnitude
from twin.imaging.plan import ImagePlan
from twin.imaging.sampling import SSIM_VOXELS, every_2_mm, outline_of
from twin.imaging.tissues import SOURCES, box_means, weighted_image
from twin.scanner.record import Flags, Integers

_STRATA = 6
_C1, _C2 = 0.01**2, 0.03**2
_LEEWAY = 0.3
"""A slab lies within this share of its zone's volume from the zone's middle."""
_ROUNDS = 8
_MOST_FACTOR = 8.0
"""The limit on a stratum's weight, so that a handful of voxels never decides a score."""


@dataclass(frozen=True, eq=False)
class Census:
    """The head on the whole image's grid."""

    grid: Grid
    axis: int
    """The readout's."""
    outline: Flags
    """The voxels that the whole image scores. A slab alone cannot tell a sinus from the air."""
    strata: Integers
    """(3, x, y, z): the stratum in each of the three ways, at about every 2 mm."""

    @classmethod
    def of(cls, plan: ImagePlan, head: Head) -> Self:
        return cls(plan.sampling.grid, plan.sampling.readout_axis, **_sorted_voxels(plan, head))

    @property
    def _inside(self) -> Flags:
        return self.outline[every_2_mm(self.grid)]

    def places_mm(self, count: int) -> Floats:
        """For each of so many zones, the plane whose strata are nearest to the zone's by χ²."""
        planes, length = np.nonzero(self._inside)[self.axis], self._inside.shape[self.axis]
        counts = np.hstack(
            [_crossed((planes, each[self._inside]), (length, _STRATA)) for each in self.strata]
        )
        areas = counts.sum(axis=1, keepdims=True)
        zones = count * (np.cumsum(areas) - areas[:, 0] / 2) / areas.sum()
        chosen = []
        for zone in range(count):
            off_middle = np.abs(zones - zone - 0.5)
            typical = counts[off_middle <= max(0.5, off_middle.min())].sum(axis=0)
            apart = counts / np.maximum(areas, 1) - typical / max(typical.sum(), 1)
            distance = (apart**2 / np.maximum(counts.sum(axis=0), 1)).sum(axis=1)
            near = np.flatnonzero(off_middle <= max(_LEEWAY, off_middle.min()))
            chosen.append(near[distance[near].argmin()])
        return _lattice(self.grid).axes_mm[self.axis][chosen]

    def weights(self, slabs: Sequence[tuple[Grid, Flags]]) -> list[Image]:
        """The weight of each voxel of these slabs, given as their grids and their scored voxels.

        A weight is the product of a factor for the slab and one for each stratum, which are fitted
        in turn to the head's totals. This is iterative proportional fitting, or raking.
        """
        nearest = (_nearest(grid, _lattice(self.grid)) for grid, _ in slabs)
        strata = [np.array([each[at] for each in self.strata]) for at in nearest]
        outlines = [self.outline[_nearest(grid, self.grid)] for grid, _ in slabs]
        cells, every = (_STRATA,) * len(self.strata), zip(strata, outlines, slabs, strict=True)
        sample = np.array([_crossed(s[:, own & scored], cells) for s, own, (_, scored) in every])
        totals = [np.bincount(each[self._inside], minlength=_STRATA) for each in self.strata]
        factors = list(np.ix_(*map(np.ones, sample.shape)))
        for _ in range(_ROUNDS):
            for axis, total in enumerate([np.ones(len(slabs)), *totals]):
                weighted = np.moveaxis(sample * math.prod(factors), axis, 0)
                sums = weighted.reshape(len(total), -1).sum(axis=1) + 1e-9
                change = (total / total.sum() * sample.sum() / sums).reshape(factors[axis].shape)
                factors[axis] = np.clip(factors[axis] * change, 1 / _MOST_FACTOR, _MOST_FACTOR)
        tables = np.asarray(math.prod(factors), np.float32)
        return [table[*s] * own for table, s, own in zip(tables, strata, outlines, strict=True)]


def _crossed(indices: Iterable[Integers], shape: tuple[int, ...]) -> Integers:
    """How often each cell of a table of this shape is named."""
    cells = np.ravel_multi_index(tuple(indices), shape)
    return np.bincount(cells, minlength=math.prod(shape)).reshape(shape)


def _lattice(grid: Grid) -> Grid:
    steps = np.array([every.step for every in every_2_mm(grid)])
    return Grid(tuple((-(grid.shape // -steps)).tolist()), grid.voxel_mm * steps, grid.origin_mm)


def _nearest(grid: Grid, source: Grid) -> tuple[Integers, ...]:
    """The index that reads a volume on `source` at the voxels of a grid."""
    apart_mm = map(np.subtract.outer, grid.axes_mm, source.axes_mm)
    return np.ix_(*(np.abs(mm).argmin(axis=1) for mm in apart_mm))


@on_disk
def _sorted_voxels(plan: ImagePlan, head: Head) -> Arrays:
    """`Census.outline` and `Census.strata`. Any likeness of the still image will do to sort by."""
    whole, voxel_mm = plan.sampling.grid, plan.sampling.grid.voxel_mm
    filled = weighted_image(head, dict.fromkeys(SOURCES, 1.0))
    outline = outline_of(box_means(filled, head.grid, whole, voxel_mm), range(3))
    outline &= plan.selection.window(whole, identity()) > 0.99
    grid, inside = _lattice(whole), outline[every_2_mm(whole)]
    strata = np.zeros((3, *grid.shape), np.uint8)
    if inside.any():
        image = _likeness(plan, head)
        window_mm = voxel_mm * np.where(np.arange(3) == plan.sampling.slice_axis, 1, SSIM_VOXELS)
        white = np.percentile(box_means(image, head.grid, grid, voxel_mm)[inside], 99)
        image /= max(float(white), 1e-30)
        change = np.diff(image, axis=plan.sampling.readout_axis, prepend=np.float32(0))
        mean, power, steepness = (
            box_means(each, head.grid, grid, window_mm) for each in (image, image**2, change**2)
        )
        contrast = 2 * np.maximum(power - mean**2, 0) + _C2
        ways = 1 / contrast, (2 * mean**2 + _C1) ** -0.5, steepness
        strata[:] = [_strata(sensitivity, inside) for sensitivity in ways]
    return {"outline": outline, "strata": strata}


def _likeness(plan: ImagePlan, head: Head) -> Image:
    """The head on its own grid, with each tissue's signal at the centre of k-space."""
    signals = {tissue: centre_signals(plan.shot, tissue) for tissue in SOURCES}
    blur = np.maximum(np.rint(plan.sampling.grid.voxel_mm / head.grid.voxel_mm), 1).astype(int)
    images = {}
    for contrast in plan.contrasts:
        brightness = {t: contrast.m0[t] * signal[contrast.train] for t, signal in signals.items()}
        images[contrast] = ndimage.uniform_filter(weighted_image(head, brightness), blur)
    magnitude = rms_magnitude(images)
    level = magnitude.sum() / max(np.count_nonzero(magnitude), 1)
    return Combined(images, plan.shot, float(level)).image


def _strata(sensitivity: Image, inside: Flags) -> Integers:
    """Strata that each hold as much of the head's sensitivity, so the highest are the smallest."""
    values, shares = sensitivity[inside], np.arange(1, _STRATA) / _STRATA
    limits = np.quantile(values, shares, weights=values + 1e-30, method="inverted_cdf")
    return np.searchsorted(limits, sensitivity)
