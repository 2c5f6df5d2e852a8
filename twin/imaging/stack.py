"""The k-space of 2D slices, each train reading the slab of the head that it excited.

That slab's tissues, weighted by the Mz that `SpinHistory` gives, are summed along the head's own
columns of voxels, so the head is never resampled. The sums lie on the slab's middle plane, at
`r = c + i a + j b` for column (i, j). With the head in the pose `(R, t)` at an echo, a sample is

    Σ sums[i, j] exp(-2πi k·(R r + t))

which is one 2D transform for a train. The excited tissue moves with the head until its last echo.
"""

import math
from dataclasses import dataclass
from typing import Self

import finufft
import numpy as np
from numpy import uint64
from scipy import ndimage

from motion_models.caches import kept
from motion_models.compiled import compiled
from motion_models.poses import Floats, Pose, identity, invert
from sequences.magnetisation import PROTON_DENSITY, response_of
from sequences.slices import Slices
from twin.acquisition.encoding import SIMULATION_OPTIONS, Samples, phasors
from twin.anatomy.grid import Grid, Image
from twin.anatomy.head import Head
from twin.imaging.contrasts import ImageContrast
from twin.imaging.kspace import Dephasing, Lines, reach_of
from twin.imaging.plan import ImagePlan
from twin.imaging.slab import ReadoutSlab
from twin.imaging.spin_history import SpinHistory, nominal_pulses
from twin.imaging.tissues import band_limited
from twin.scanner.record import Blocks, Integers

_TISSUES = tuple(PROTON_DENSITY)
_COUNT = len(_TISSUES)
_LAYERS = 16
"""Across a slab. A sliver of bright CSF shows the anatomy of the layer that it lies in."""
_MOST_PARTS = 8
_SHEAR_VOXELS = 0.05
"""A slab is summed in parts, so that no column leans by more of an image's voxel in one."""
_PART_CYCLES = 0.03
"""Nor does off-resonance turn the phase by more across one."""
_STEP_MM = 0.2
"""Mz is found at nodes, between which an earlier slab's face moves by no more than this."""
_LEAST_CELLS = 12
_BRAIN_MM = np.linspace(-50, 50, 5)


@dataclass(frozen=True, eq=False)
class Columns:
    """A head's tissues, summed along the slices' axis from its lower end."""

    below: Image
    """(faces of voxels, u, v, tissues), in voxels."""
    grid: Grid
    axis: int

    @property
    def across(self) -> list[int]:
        """The axes u and v."""
        return [axis for axis in range(3) if axis != self.axis]

    def sums(self, plane: Floats, half_mm: float, parts: int, mz: Image, window: Image) -> Image:
        """(parts, u, v, tissues): `∫ Mz × share` in mm, in equal parts of a slab about a plane.

        `mz` has equal layers, at nodes that are evenly spread from the first column to the last.
        """
        axis, grid, across = self.axis, self.grid, self.across
        step_mm, middle_mm = grid.voxel_mm[axis], plane[0] + plane[1:] @ grid.origin_mm[across]
        face = (middle_mm - half_mm - grid.origin_mm[axis]) / step_mm + 0.5
        slopes = plane[1:] * grid.voxel_mm[across] / step_mm
        sums = np.zeros((parts, *self.below.shape[1:]), np.float32)
        layer, count = 2 * half_mm / mz.shape[2] / step_mm, mz.shape[2] // parts
        for first, part in zip(range(0, mz.shape[2], count), sums, strict=True):
            own = mz[:, :, first : first + count] * np.float32(step_mm)
            _sum_layers(self.below, face + first * layer, slopes, layer, own, window, part)
        return sums


@kept(megabytes=400)
def _columns_of(
    head: Head, lesions: int, reach: tuple[float, ...], axis: int, slab: ReadoutSlab | None
) -> Columns:
    tissues = band_limited(head, lesions, reach, slab)
    count, across = tissues.grid.shape[axis], np.delete(tissues.grid.shape, axis)
    below = np.zeros((count + 1, *across, _COUNT), np.float32)
    while tissues.maps:
        name, shares = tissues.maps.popitem()
        below[1:, ..., _TISSUES.index(name)] = np.moveaxis(shares, axis, 0)
    for face in range(count):
        below[face + 1] += below[face]
    return Columns(below, tissues.grid, axis)


class Stack:
    """The slices of one plan, through one head."""

    def __init__(self, plan: ImagePlan, slices: Slices, head: Head, lesions: int) -> None:
        self._plan, self._slices, self._head, self._lesions = plan, slices, head, lesions
        self._axis = plan.sampling.line_axes[1]
        self._transforms: dict[tuple[int, ...], finufft.Plan] = {}
        responses = [response_of(plan.shot.readouts[0], tissue) for tissue in _TISSUES]
        self._gains = np.transpose([response.echo_gains for response in responses])
        self._regrown = np.transpose([response.echo_regrown for response in responses])

    @classmethod
    def of(cls, plan: ImagePlan, head: Head, lesions: int) -> Self | None:
        """None if the plan has no slices."""
        slices = plan.protocol.slices
        return cls(plan, slices, head, lesions) if slices else None

    def still_samples(self, pose: Pose, contrast: ImageContrast) -> Samples:
        """The k-space at the nominal timing, for a head that keeps this pose."""
        protocol, shot, sampling = self._plan.protocol, self._plan.shot, self._plan.sampling
        dummies = protocol.dummy_shots * (1 + sampling.shot // self._slices.shots)
        echoes_us = shot.echo_times_us(shot.steady_starts_us(protocol.nominal_trs))
        time_us = echoes_us[sampling.shot + dummies, sampling.echo]
        fov, head = (np.broadcast_to(p, (len(time_us), 4, 4)) for p in (identity(), pose))
        lines = Lines(contrast, time_us, fov, head, head, np.ones(len(time_us)), {})
        return self.samples(nominal_pulses(shot, pose), lines)

    def samples(self, pulses: Blocks, lines: Lines) -> Samples:
        """(channels, lines, readout): the k-space of these lines, before noise."""
        plan, sampling = self._plan, self._plan.sampling
        poses, dephasing = lines.poses, Dephasing.of(plan, lines)
        columns, mean = self._columns(poses, dephasing.reach), lines.mean_pose
        history = SpinHistory(plan.shot, self._slices, pulses, _TISSUES)
        waves, at_centre = plan.coils.channels_in_fov(lines.fov)
        k, directions = sampling.line_k - waves - dephasing.waves, dephasing.directions
        m0 = np.array([lines.contrast.m0[tissue] for tissue in _TISSUES])
        mix = m0 * self._gains[sampling.echo % plan.protocol.echoes]
        if is_gradient_echo := self._regrown.any():
            mix = np.hstack([mix, m0 * self._regrown[sampling.echo % plan.protocol.echoes]])
        count = sampling.grid.shape[sampling.readout_axis]
        by_wave = np.zeros((len(plan.coils), len(poses), count), np.complex64)
        train_of_line = pulses.start_us[pulses.is_readout].searchsorted(lines.time_us, "right") - 1
        cycles_per_mm = float(dephasing.reach[self._axis])
        for index, centre_mm in enumerate(self._slices.centres_mm):
            own = np.flatnonzero(sampling.lines[:, 1] == index)
            window = self._window(columns, centre_mm, mean)
            for slab in self._slabs(history, columns, own, train_of_line[own], cycles_per_mm):
                at, cut = slab.lines, (slab.plane, slab.half_mm, slab.parts)
                sums = columns.sums(*cut, slab.mz, window)
                if is_gradient_echo:  # Mz also regrows during the train, whatever it was.
                    plain = columns.sums(*cut, np.ones_like(slab.mz), window)
                    sums = np.concatenate([sums, plain], axis=-1)
                by_wave[:, at] = self._read(
                    columns, slab, sums, mix[at], k[:, at], directions[at], poses[at]
                )
        by_wave *= at_centre[..., None]
        by_wave *= dephasing.factors()
        return by_wave

    def shares(self, pose: Pose) -> dict[str, Image]:
        """Each tissue's share of the image's voxels, for a head in this pose."""
        grid, axis, columns = self._plan.sampling.grid, self._axis, self._columns(pose[None])
        to_column = np.linalg.inv(columns.grid.affine) @ invert(pose) @ grid.affine
        to_column = to_column[columns.across]
        half_mm = self._slices.thickness_mm / 2 / abs(pose[axis, axis])
        mz, window = np.ones((2, 2, 1, _COUNT), np.float32), np.ones_like(columns.below[0, ..., 0])
        shares = np.empty((_COUNT, *grid.shape), np.float32)
        for index, centre_mm in enumerate(self._slices.centres_mm):
            plane = np.append(centre_mm - pose[axis, 3], -pose[axis, columns.across])
            [sums] = columns.sums(plane / pose[axis, axis], half_mm, 1, mz, window)
            offset = to_column[:, 3] + index * to_column[:, axis]
            for share, summed in zip(shares, np.moveaxis(sums, 2, 0), strict=True):
                image = np.moveaxis(share, axis, 0)[index]
                image[:] = ndimage.affine_transform(
                    summed, to_column[:, columns.across], offset, image.shape, order=1
                )
        return dict(zip(_TISSUES, shares / np.float32(2 * half_mm), strict=True))

    def csf_signal(self, pulses: Blocks) -> Floats:
        """Each train's |signal| from pure CSF, as the mean over the middle 100 mm of its slice."""
        echo, index = self._plan.protocol.centre_echo, _TISSUES.index("csf")
        history = SpinHistory(self._plan.shot, self._slices, pulses, ["csf"])
        mz = np.empty((pulses.is_readout.sum(), len(_BRAIN_MM) ** 2))
        for train, row in enumerate(mz):
            earlier, _ = history.reaching(train, _BRAIN_MM[[-1, -1]])
            row[:] = history.mz(train, earlier, _BRAIN_MM, _BRAIN_MM, 1).ravel()
        signal = np.abs(self._gains[echo, index] * mz + self._regrown[echo, index])
        return np.asarray(PROTON_DENSITY["csf"] * signal.mean(axis=1))

    def _columns(self, poses: Pose, more: Floats | float = 0) -> Columns:
        """Along the slices' axis, the head keeps its own voxels."""
        reach = list(reach_of(self._plan, poses, more))
        reach[self._axis] = 1 / self._head.grid.voxel_mm[self._axis]
        return _columns_of(
            self._head, self._lesions, tuple(reach), self._axis, self._plan.selection.slab
        )

    def _window(self, columns: Columns, centre_mm: float, pose: Pose) -> Image:
        """(u, v): what the FOV sees of each column at this slice, for the head's mean pose."""
        grid, is_axis = columns.grid, np.arange(3) == self._axis
        shape = tuple(np.where(is_axis, 1, grid.shape).tolist())
        origin_mm = np.where(is_axis, centre_mm - pose[self._axis, 3], grid.origin_mm)
        window = self._plan.selection.window(Grid(shape, grid.voxel_mm, origin_mm), pose)
        return window.squeeze(self._axis)

    def _slabs(
        self,
        history: SpinHistory,
        columns: Columns,
        lines: Integers,
        trains: Integers,
        cycles_per_mm: float,
    ) -> list["_Slab"]:
        """What the trains of these lines excite. Trains that excite the same are joined."""
        grid, across = columns.grid, columns.across
        first_mm, counts = grid.origin_mm[across], np.array(grid.shape)[across]
        span_mm = (counts - 1) * grid.voxel_mm[across]
        reach_mm = np.maximum(-first_mm, first_mm + span_mm)
        detail_mm = np.maximum(self._plan.sampling.grid.voxel_mm, self._head.grid.voxel_mm)
        shear_mm = _SHEAR_VOXELS * detail_mm[across].min()
        slabs: list[_Slab] = []
        for train in np.unique(trains).tolist():
            plane, half_mm = history.slab(train)
            pulses, slope = history.reaching(train, reach_mm)
            cells = np.ones(2)
            if slope > 1e-9:
                cells = np.maximum(slope * span_mm / _STEP_MM, _LEAST_CELLS).clip(max=counts - 1)
            u_mm, v_mm = (
                first + span / math.ceil(n) * np.arange(math.ceil(n) + 1)
                for first, span, n in zip(first_mm, span_mm, cells, strict=True)
            )
            parts_per_mm = max(math.hypot(*plane[1:]) / shear_mm, cycles_per_mm / _PART_CYCLES)
            parts = min(1 + int(2 * half_mm * parts_per_mm), _MOST_PARTS)
            mz = history.mz(train, pulses, u_mm, v_mm, parts * math.ceil(_LAYERS / parts))
            slab = _Slab(plane, half_mm, parts, mz, lines[trains == train])
            if slabs and slabs[-1].equals(slab):
                slabs[-1].lines = np.append(slabs[-1].lines, slab.lines)
            else:
                slabs.append(slab)
        return slabs

    def _read(
        self,
        columns: Columns,
        slab: "_Slab",
        sums: Image,
        mix: Floats,
        k: Floats,
        directions: Floats,
        poses: Pose,
    ) -> Samples:
        """(waves, lines, readout): the samples of a slab's sums, each on its part's middle plane.

        `k` is (waves, lines, 3), at the middle of each readout, which runs along `directions`.
        """
        sampling, grid, across = self._plan.sampling, columns.grid, columns.across
        # The steps a and b, the middle column c and the slices' axis, as columns that poses move.
        frame, plane = np.zeros((4, 4)), slab.plane
        frame[across, [0, 1]], frame[across, 2] = grid.voxel_mm[across], grid.centre_mm[across]
        frame[self._axis] = plane[1:] @ frame[across] + [0, 0, plane[0], 1]
        frame[3, 2] = 1
        moved = poses[:, :3] @ frame
        starts = np.einsum("wli,lij->jwl", k, moved).astype(np.float32)
        rates = np.einsum("li,lij->jl", directions, moved).astype(np.float32)
        along = sampling.k_axes[sampling.readout_axis].astype(np.float32)
        cycles = starts[..., None] + rates[:, None, :, None] * along
        # The head holds nothing beyond its grid's limit.
        sizes = (np.abs(cycles[:2]) <= 0.5).all(axis=0) * np.float32(grid.voxel_mm[across].prod())
        points = 2 * np.pi * cycles[:2].clip(-0.5, 0.5).reshape(2, -1)
        images = sums.transpose(0, 3, 1, 2).astype(np.complex64, order="C")
        images = images.reshape(-1, *images.shape[2:])
        if (plan := self._transforms.get(images.shape)) is None:
            plan = finufft.Plan(2, images.shape[1:], len(images), isign=-1, **SIMULATION_OPTIONS)
            self._transforms[images.shape] = plan
        plan.setpts(*points)
        by_tissue = plan.execute(images).reshape(slab.parts, -1, *sizes.shape)
        by_part = (by_tissue * mix.T.astype(np.float32)[:, None, :, None]).sum(axis=1)
        middles_mm = slab.half_mm * (np.arange(1, 2 * slab.parts, 2) / slab.parts - 1)
        by_part *= phasors(-cycles[2] - np.multiply.outer(middles_mm, cycles[3]))
        samples: Samples = sizes * by_part.sum(axis=0)
        return samples


@dataclass(eq=False)
class _Slab:
    """What a train excites, in the terms of `SpinHistory`, and the lines that read it."""

    plane: Floats
    half_mm: float
    parts: int
    mz: Image
    lines: Integers

    def equals(self, other: "_Slab") -> bool:
        return bool(
            self.mz.shape == other.mz.shape
            and np.abs(self.plane - other.plane).max() < 1e-9
            and np.abs(self.mz - other.mz).max() < 1e-6
        )


@compiled(fastmath=True)
def _sum_layers(
    below: Image, face: float, slopes: Floats, layer: float, mz: Image, window: Image, sums: Image
) -> None:
    """Column (i, j) starts `face + slopes·(i, j)` voxels up, and its layers are `layer` thick.

    By parts, `Σ Mz[l] (below[l + 1] - below[l]) = Σ (Mz[l - 1] - Mz[l]) below[l]`. Interpolating
    `below` linearly is exact for voxels that are evenly filled.
    """
    nodes_u, nodes_v, layers = mz.shape[:3]
    last, (count_u, count_v) = len(below) - 1, window.shape
    flat, plane = below.ravel(), uint64(count_u * count_v * _COUNT)
    steps = np.zeros((nodes_v, layers + 1, _COUNT), np.float32)
    is_step = np.zeros((nodes_v, layers + 1), np.bool_)
    for i in range(count_u):
        at = i * (nodes_u - 1) / max(count_u - 1, 1)
        node = min(int(at), nodes_u - 2)
        share = np.float32(at - node)
        for n in range(nodes_v):
            for t in range(_COUNT):
                before = np.float32(0)
                for e in range(layers):
                    value = mz[node, n, e, t] + share * (mz[node + 1, n, e, t] - mz[node, n, e, t])
                    steps[n, e, t], before = before - value, value
                steps[n, layers, t] = before
            for e in range(layers + 1):
                size = np.float32(0)
                for t in range(_COUNT):
                    size += abs(steps[n, e, t])
                is_step[n, e] = size > 1e-6
        for j in range(count_v):
            if window[i, j] == 0:
                continue
            at = j * (nodes_v - 1) / max(count_v - 1, 1)
            node = min(int(at), nodes_v - 2)
            share = np.float32(at - node)
            out = sums[i, j]
            for e in range(layers + 1):
                if not (is_step[uint64(node), e] or is_step[uint64(node + 1), e]):
                    continue
                height = min(max(face + slopes[0] * i + slopes[1] * j + e * layer, 0.0), last)
                voxel = min(int(height), last - 1)
                part = np.float32(height - voxel)
                first = uint64(voxel) * plane + uint64((i * count_v + j) * _COUNT)
                for t in range(_COUNT):
                    low, high = flat[first + uint64(t)], flat[first + plane + uint64(t)]
                    near, far = steps[uint64(node), e, t], steps[uint64(node + 1), e, t]
                    out[t] += (near + share * (far - near)) * (low + part * (high - low))
            for t in range(_COUNT):
                out[t] *= window[i, j]
