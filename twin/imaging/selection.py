"""What the FOV sees of the head: slab selection and the readout's filter, which keep it unwrapped.

A thin slab cuts a different part of the head as that moves, so its profile goes with each line,
as a sum of plane waves. That is too costly for a thick one. There, as along the other axes, the
head is faded out at the FOV's edges once, in its mean pose.
"""

import math
from dataclasses import dataclass

import numpy as np

from motion_models.poses import Floats, Pose
from twin.anatomy.grid import Grid, Image

THIN_MM = 24.0

_FADE_VOXELS = 3
_LEAST_FADE_MM = 6.0
_HEAD_REACH_MM = 150.0
_FINEST_K = 0.5


@dataclass(frozen=True, eq=False)
class Selection:
    """The selection of the FOV that this grid fills."""

    grid: Grid

    @property
    def thin_axis(self) -> int | None:
        """The axis of a thin slab or a slice, if there is one."""
        axis = int(self.grid.size_mm.argmin())
        return axis if self.grid.size_mm[axis] <= THIN_MM else None

    @property
    def fade_mm(self) -> Floats:
        """The width of the edge along each axis."""
        width_mm = np.maximum(_FADE_VOXELS * self.grid.voxel_mm, _LEAST_FADE_MM)
        return np.minimum(width_mm, self.grid.size_mm / 8)

    def window(self, grid: Grid, pose: Pose) -> Image:
        """The share that is seen of each voxel of a head in this pose, but for a thin slab."""
        window = np.ones(grid.shape, np.float32)
        axes_mm = np.ix_(*(axis_mm.astype(np.float32) for axis_mm in grid.axes_mm))
        for axis in {0, 1, 2} - {self.thin_axis}:
            row = pose[axis].astype(np.float32)
            along_mm = row[3] + sum(t * mm for t, mm in zip(row, axes_mm, strict=False) if t)
            inside_mm = np.float32(self.grid.size_mm[axis] / 2) - np.abs(along_mm)
            if inside_mm.min() < self.fade_mm[axis]:
                share = np.clip(inside_mm / np.float32(self.fade_mm[axis]), 0, 1)
                window *= share * share * (3 - 2 * share)
        return window

    def waves(self) -> tuple[Floats, Floats]:
        """A thin slab's profile is `Σ shares[j] exp(2πi waves[j]·r)`; otherwise that is one."""
        axis = self.thin_axis
        if axis is None:
            return np.zeros((1, 3)), np.ones(1)
        size_mm = self.grid.size_mm[axis]
        blur_mm = size_mm / 10
        # Partitions would wrap, so their slab ends inside the FOV. A slice is as thick as stated.
        width_mm = size_mm - 3 * blur_mm * (self.grid.shape[axis] > 1)
        period_mm = _HEAD_REACH_MM + size_mm
        count = math.ceil(min(0.5 / blur_mm, _FINEST_K) * period_mm)
        k = np.arange(-count, count + 1) / period_mm
        shares = np.sinc(width_mm * k) * np.exp(-2 * (np.pi * blur_mm * k) ** 2)
        return np.outer(k, np.eye(3)[axis]), shares * width_mm / period_mm

    def profile(self, axis: int, positions_mm: Floats) -> Floats:
        """What `waves` adds up to, at these positions along an axis."""
        if axis != self.thin_axis:
            return np.ones(len(positions_mm))
        waves, shares = self.waves()
        profile: Floats = np.cos(2 * np.pi * np.outer(positions_mm, waves[:, axis])) @ shares
        return profile
