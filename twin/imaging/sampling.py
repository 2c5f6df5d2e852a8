"""What an image is made from: a part of k-space, and what the FOV sees of the head.

A thin slab cuts a different part of the head as that moves, so its profile goes with each line,
as a sum of plane waves. That is too costly for a thick one. There, as along the other axes, the
head is faded out at the FOV's edges once, in its mean pose.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from motion_models.poses import Floats, Pose
from sequences.protocol import ScanProtocol
from twin.acquisition.encoding import k_axis
from twin.anatomy.grid import Grid, Image
from twin.imaging.slab import ReadoutSlab, fade
from twin.scanner.record import Flags, Integers

MIN_VOXELS = 8
"""An axis with fewer is flat: an image is not aligned or corrected along it."""
SSIM_VOXELS = 7
"""The width of SSIM's windows."""
THIN_MM = 24.0
_FADE_VOXELS = 3
_LEAST_FADE_MM = 6.0
_HEAD_REACH_MM = 150.0
_FINEST_K = 0.5


@dataclass(frozen=True, eq=False)
class Sampling:
    """Lines, and the image's grid. The grid is in x, y, z order, in the FOV's frame."""

    grid: Grid
    readout_axis: int
    line_axes: tuple[int, int]
    """The grid's axes of phase and partition."""
    shot: Integers
    echo: Integers
    lines: Integers
    """(lines, 2): phase and partition index in the grid's k-space, whose centre is `shape // 2`.

    They are sorted, and a line has a row for each of its averages.
    """
    slice_mm: float | None = None
    """The thickness of 2D slices. The second index is then a slice's, and no place in k-space."""

    @classmethod
    def of(cls, protocol: ScanProtocol, resolution_mm: float | None) -> Self:
        """The lines within this resolution. Of a line that several slices read, the first.

        `echo` is the first train's. Later trains read the same lines.
        """
        full, fov_mm = np.array(protocol.matrix), np.array(protocol.fov_mm, dtype=np.float64)
        wanted = full if resolution_mm is None else np.rint(fov_mm / resolution_mm).astype(int)
        matrix = np.clip(wanted, 1, full)
        if slices := protocol.slices:
            matrix[2] = slices.count
        lines = protocol.lines - (full // 2 - matrix // 2)[1:]
        inside = protocol.carries_line & ((lines >= 0) & (lines < matrix[1:])).all(axis=-1)
        inside &= protocol.train_of_echo == 0
        places = lines[inside].astype(np.int64) @ [matrix[2], 1]
        order = np.argsort(places, kind="stable")
        order = order[_earlier_equals(places[order]) < protocol.acquisitions]
        shot, echo = np.argwhere(inside)[order].T
        readout, phase, partition = ("xyz".index(letter) for letter in protocol.axes)
        to_xyz = np.argsort([readout, phase, partition])
        grid = Grid.about_origin(matrix[to_xyz], (fov_mm / matrix)[to_xyz])
        if slices:
            grid.origin_mm[partition] = slices.centres_mm[0]
        slice_mm = slices.thickness_mm if slices else None
        return cls(grid, readout, (phase, partition), shot, echo, lines[shot, echo], slice_mm)

    def within(self, slab: ReadoutSlab) -> Self:
        """The same lines with the fewer samples that image this slab."""
        voxel_mm, is_readout = self.grid.voxel_mm, np.arange(3) == self.readout_axis
        shape = tuple(np.where(is_readout, slab.voxels, self.grid.shape).tolist())
        first_mm = slab.centre_mm - slab.voxels // 2 * slab.voxel_mm
        origin_mm = np.where(is_readout, first_mm, self.grid.origin_mm)
        return replace(self, grid=Grid(shape, voxel_mm, origin_mm))

    @property
    def readout_centre_mm(self) -> float:
        """The grid's middle along the readout, to which the samples are demodulated."""
        return float(self.grid.centre_mm[self.readout_axis])

    @property
    def shown_axis(self) -> int:
        """The normal of the plane that shows the artefacts best.

        That is the readout, across which lie both phase-encoding axes, unless one of them is short.
        """
        if self.slice_axis is not None:
            return self.slice_axis
        size_mm = self.grid.size_mm * np.greater_equal(self.grid.shape, MIN_VOXELS)
        short, long = sorted(self.line_axes, key=size_mm.__getitem__)
        return short if size_mm[short] < size_mm[long] / 2 else self.readout_axis

    @property
    def slice_axis(self) -> int | None:
        """The grid's axis along which 2D slices follow one another."""
        return None if self.slice_mm is None else self.line_axes[1]

    @property
    def encoded_axes(self) -> tuple[int, ...]:
        """The `line_axes` along which the lines lie in k-space."""
        return self.line_axes if self.slice_mm is None else self.line_axes[:1]

    @property
    def is_mirrored(self) -> bool:
        """Whether readout, phase and partition along +x, +y and +z make a left-handed 3D frame.

        A scanner's frame is right-handed, so it has all three reversed. Its samples are then the
        conjugates of the twin's, and a phase that rises there falls here.
        """
        return self.slice_mm is None and (self.line_axes[0] - self.readout_axis) % 3 != 1

    @property
    def voxel_mm3(self) -> float:
        """The volume that gives a voxel its signal, which leaves out the gap between slices."""
        in_plane_mm = self.grid.voxel_mm[[self.readout_axis, *self.encoded_axes]]
        return float(in_plane_mm.prod() * (self.slice_mm or 1))

    @cached_property
    def average(self) -> Integers:
        """For each line, how often it was acquired before."""
        return _earlier_equals(
            self.lines[:, 0] * self.grid.shape[self.line_axes[1]] + self.lines[:, 1]
        )

    def averaged(self, values: NDArray[Any]) -> NDArray[Any]:
        """The mean of each line's averages, along the first axis."""
        if not self.average.any():
            return values
        first = np.flatnonzero(self.average == 0)
        counts = np.diff(first, append=len(values)).astype(np.float32)
        mean: NDArray[Any] = np.add.reduceat(values, first) / counts[:, None]
        return mean

    @cached_property
    def k_axes(self) -> list[Floats]:
        """The k of each index along x, y and z."""
        return list(map(k_axis, self.grid.shape, self.grid.size_mm.tolist()))

    @property
    def line_k(self) -> Floats:
        """(lines, 3): the k at the middle of each readout."""
        k = np.zeros((len(self.lines), 3))
        for axis, indices in zip(self.encoded_axes, self.lines.T, strict=False):
            k[:, axis] = self.k_axes[axis][indices]
        return k

    @property
    def layout(self) -> tuple[int, int, int]:
        """The transposition from x, y, z to phase, partition, readout."""
        return (*self.line_axes, self.readout_axis)

    @property
    def sampled(self) -> Flags:
        """The plane of phase and partition, true at each line."""
        plane = np.zeros([self.grid.shape[axis] for axis in self.line_axes], dtype=bool)
        plane[self.lines[:, 0], self.lines[:, 1]] = True
        return plane

    @property
    def covered(self) -> Flags:
        """`sampled`, with the lines that undersampling skipped."""
        return between(between(self.sampled, 0), 1)

    @property
    def skips_lines(self) -> bool:
        """Whether the image would alias without several coils."""
        return bool(self.covered.sum() > self.sampled.sum())

    @cached_property
    def acceleration(self) -> tuple[int, int]:
        """The widest step between the lines of a partition, and that between whole partitions.

        Their product is the undersampling outside the calibration lines, in a sheared pattern too.
        """
        sampled = self.sampled
        partition, phase = np.nonzero(sampled.T)
        step = int(np.diff(phase)[np.diff(partition) == 0].max(initial=1))
        padded = np.pad(sampled, ((step - 1, step - 1), (0, 0)))
        reached = sliding_window_view(padded, 2 * step - 1, axis=0).any(axis=-1)
        is_whole = (reached | ~self.covered).all(axis=0)
        whole_at = np.flatnonzero(np.pad(is_whole, 1, constant_values=True))
        return step, int((whole_at[1:] - whole_at[:-1]).max())

    @property
    def calibrates(self) -> Flags:
        """For each line, whether it lies in a fully sampled centre of an undersampled plane."""
        whole = self.sampled | ~self.covered
        block = [np.arange(count) == count // 2 for count in whole.shape]
        # The block grows along the undersampled axes first, and then as far as it stays whole.
        for axis in np.argsort(self.acceleration)[::-1]:
            is_whole = whole.compress(block[1 - axis], 1 - axis).all(axis=1 - axis)
            runs = (1 + np.cumsum(~is_whole)) * is_whole
            block[axis] = (runs > 0) & (runs == runs[len(runs) // 2])
        inside: Flags = np.outer(*block)[*self.lines.T]
        widths = np.array([len(np.unique(indices[inside])) for indices in self.lines.T])
        return inside & self.skips_lines & np.all((widths > 1) | np.equal(self.acceleration, 1))


def _earlier_equals(rising: Integers) -> Integers:
    return np.arange(len(rising)) - np.searchsorted(rising, rising)


def between(marks: NDArray[Any], axis: int) -> Flags:
    """True from the first mark to the last, along an axis."""
    onward = np.logical_or.accumulate(marks, axis)
    filled: Flags = onward & np.flip(np.logical_or.accumulate(np.flip(marks, axis), axis), axis)
    return filled


def every_2_mm(grid: Grid) -> tuple[slice, ...]:
    """The index of a voxel about every 2 mm, which is enough for a mean over a large region."""
    return tuple(np.s_[:: max(round(2 / mm), 1)] for mm in grid.voxel_mm)


def outline_of(filled: Image, axes: Iterable[int]) -> Flags:
    """The voxels that lie between tissue along each of these axes, given how full each is."""
    tissue, outline = filled > 0.25 * filled.max(), np.ones(filled.shape, bool)
    for axis in axes:
        outline &= between(tissue, axis)
    return outline


@dataclass(frozen=True, eq=False)
class Selection:
    """The selection of the FOV that this grid fills."""

    grid: Grid
    slice_axis: int | None = None
    """Along it 2D slices select for themselves, so it has neither an edge nor waves here."""
    slab: ReadoutSlab | None = None
    """It is cut from the head itself, so its axis has no edge here either."""

    @property
    def thin_axis(self) -> int | None:
        """The axis of a thin slab or of slices, if there is one."""
        if self.slice_axis is not None:
            return self.slice_axis
        axis = min(self.selecting_axes, key=self.grid.size_mm.__getitem__)
        return axis if self.grid.size_mm[axis] <= THIN_MM else None

    @property
    def selecting_axes(self) -> list[int]:
        """All axes but a slab's."""
        return [axis for axis in range(3) if not (self.slab and axis == self.slab.axis)]

    @property
    def fade_mm(self) -> Floats:
        """The width of the edge along each axis."""
        width_mm = np.maximum(_FADE_VOXELS * self.grid.voxel_mm, _LEAST_FADE_MM)
        axes = self.selecting_axes
        width_mm[axes] = np.minimum(width_mm, self.grid.size_mm / 8)[axes]
        return width_mm

    def window(self, grid: Grid, pose: Pose) -> Image:
        """The share that is seen of each voxel of a head in this pose, but for a thin slab."""
        window = np.ones(grid.shape, np.float32)
        axes_mm = np.ix_(*(axis_mm.astype(np.float32) for axis_mm in grid.axes_mm))
        for axis in {*self.selecting_axes} - {self.thin_axis}:
            row = pose[axis].astype(np.float32)
            along_mm = row[3] + sum(t * mm for t, mm in zip(row, axes_mm, strict=False) if t)
            inside_mm = np.float32(self.grid.size_mm[axis] / 2) - np.abs(along_mm)
            if inside_mm.min() < self.fade_mm[axis]:
                window *= fade(inside_mm / np.float32(self.fade_mm[axis]))
        return window

    def waves(self) -> tuple[Floats, Floats]:
        """A thin slab's profile is `Σ shares[j] exp(2πi waves[j]·r)`; otherwise that is one."""
        axis = self.thin_axis
        if axis is None or axis == self.slice_axis:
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
