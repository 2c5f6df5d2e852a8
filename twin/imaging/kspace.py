"""The lines that a scan kept, and each channel's k-space with every line at its own pose.

A sample is `Σ signal[tissue] S[tissue](k - w)`, summed over tissues and over the plane waves w of
a channel (see `Coils`) in a thin slab. S is the moved tissue's spectrum (see `Encoding`), and k is
in cycles per mm.

Where B0 is off by Δf, a spin gains the phase `2π Δf TE` and appears `Δf / bandwidth` voxels further
along the readout (Jezzard and Balaban 1995, Magn Reson Med 34:65). Δf is linear in position, so
that phase is one more plane wave, and that shift tilts the readout in k-space.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import groupby, product
from typing import Self

import numpy as np

from motion_models.poses import Floats, Pose, from_vector, identity, invert, mean_pose, to_vector
from sequences.magnetisation import echo_signals
from twin.acquisition.encoding import Encoding, Samples, fourier_matrix, phasors
from twin.anatomy.field import SubjectField
from twin.anatomy.grid import Grid
from twin.anatomy.head import Head
from twin.imaging.contrasts import ImageContrast
from twin.imaging.plan import ImagePlan
from twin.imaging.sampling import MIN_VOXELS, Sampling
from twin.imaging.tissues import Tissues, tissues_of
from twin.scanner.record import Integers, ScanRecord

POINTS_AT_ONCE = 13_000_000
"""Each takes about 50 bytes. A transform starts with an FFT of the head, so more are cheaper."""
HEAD_SPREAD_MM = 40.0
"""The standard deviation of a head's signal along an axis (assumed)."""
_MARGIN = 0.09
_LEAST_K = 0.16  # Coarser maps would ring as far as the FOV's edges.


@dataclass(frozen=True, eq=False)
class Lines:
    """One row for each line of a `Sampling`, in one contrast."""

    contrast: ImageContrast
    time_us: Integers
    fov: Pose
    head: Pose
    """The true pose in the scanner."""
    estimate: Pose
    """The navigators' estimates of it, interpolated in time."""
    weights: Floats
    signals: dict[str, Floats]
    """Each tissue's transverse magnetisation, times its `m0`. Empty for 2D slices, in which it
    differs from place to place."""
    off_resonance: Floats = field(default_factory=lambda: np.zeros((1, 4)))
    """The f with `Δf = f·(x, y, z, 1)` in the line's FOV, in Hz. One row holds for all lines."""

    @classmethod
    def of(cls, record: ScanRecord, plan: ImagePlan, contrast: ImageContrast) -> Self:
        """The acquisition of each line that the scanner kept, in a steady field."""
        trains, shot, echo = record.trains, plan.sampling.shot, plan.echoes_of(contrast)
        train_of_shot = np.empty(plan.protocol.shots, np.intp)
        train_of_shot[trains.shot[trains.kept]] = np.flatnonzero(trains.kept)
        train = train_of_shot[shot]
        time_us, signals = trains.echo_us[train, echo], {}
        if not plan.protocol.slices:
            starts_us = record.blocks.start_us.reshape(len(trains.shot), -1)
            for tissue, m0 in contrast.m0.items():
                signals[tissue] = m0 * echo_signals(plan.shot, tissue, starts_us)[train, echo]
        return cls(
            contrast,
            time_us,
            record.fov_at(time_us),
            trains.head[train, echo],
            record.between_estimates(record.measurements.estimate, time_us),
            record.shots.weights[shot, echo],
            signals,
        )

    def in_field(self, subjects: SubjectField, head: Head) -> Self:
        """These lines in a subject's changing field."""
        times_s, rest = self.time_us / 1e6, invert(self.fov)
        uniform_hz = subjects.uniform_hz(times_s, times_s)
        hz = subjects.off_resonance(head).in_fov(self.poses, rest, uniform_hz)
        return replace(self, off_resonance=hz)

    @cached_property
    def poses(self) -> Pose:
        """The head as each line's FOV sees it."""
        return self.in_fov(self.head)

    @cached_property
    def mean_pose(self) -> Pose:
        return self.mean(self.poses)

    def in_fov(self, poses: Pose) -> Pose:
        """Poses in the scanner, as each line's FOV sees them."""
        return invert(self.fov) @ poses

    def mean(self, poses: Pose) -> Pose:
        """The mean of a pose for each line, weighted as the lines matter to the image."""
        return mean_pose(np.average(poses, axis=0, weights=self.weights + 1e-30))


@dataclass(frozen=True, eq=False)
class Dephasing:
    """What off-resonance does to each line, as (lines, 4) arrays that multiply (x, y, z, 1)."""

    sampling: Sampling
    cycles: Floats
    """The phase at the echo."""
    shifts_mm: Floats
    """The displacement along the readout."""

    @classmethod
    def of(cls, plan: ImagePlan, lines: Lines) -> Self:
        protocol, sampling, contrast = plan.protocol, plan.sampling, lines.contrast
        hz = np.broadcast_to(lines.off_resonance, (len(sampling.lines), 4))
        te_s = (-1 if sampling.is_mirrored else 1) * contrast.te_ms / 1000
        mm_per_hz = protocol.fov_mm[0] / protocol.matrix[0] / contrast.bandwidth_hz
        return cls(sampling, te_s * hz, mm_per_hz * hz)

    @property
    def waves(self) -> Floats:
        """The plane wave that the phase is, but for its constant."""
        return self.cycles[:, :3]

    @property
    def directions(self) -> Floats:
        """The step in k for each unit of k along the readout."""
        return np.asarray(np.eye(3)[self.sampling.readout_axis] + self.shifts_mm[:, :3])

    @property
    def reach(self) -> Floats:
        """The most that a sample is moved in k, along each axis."""
        edge = 0.5 / self.sampling.grid.voxel_mm[self.sampling.readout_axis]
        return np.asarray((np.abs(self.waves) + edge * np.abs(self.shifts_mm[:, :3])).max(axis=0))

    def factors(self) -> Samples:
        """(lines, readout): the phase from the Δf at the FOV's centre, and from demodulation."""
        along = self.sampling.k_axes[self.sampling.readout_axis]
        shifts_mm = self.shifts_mm[:, 3:] - self.sampling.readout_centre_mm
        return phasors(self.cycles[:, 3:] - shifts_mm * along)

    def image_cycles(self, energy: Floats) -> Floats:
        """The phase that the centre of k-space shows, as a row of `cycles` for each 2D slice.

        It is the lines' mean, weighted by their energy. A 3D image has one row.
        """
        image = self.sampling.lines[:, 1] * (self.sampling.slice_axis is not None)
        sums = [np.bincount(image, energy * column) for column in self.cycles.T]
        return np.asarray(np.transpose(sums / np.maximum(np.bincount(image, energy), 1e-30)))


def free_parameters(grid: Grid, slice_axis: int | None = None) -> list[int]:
    """The entries of `to_vector` that an image can show: all, or those within its plane."""
    flat = int(np.argmin(grid.shape)) if slice_axis is None else slice_axis
    if slice_axis is None and grid.shape[flat] >= MIN_VOXELS:
        return list(range(6))
    return [*(axis for axis in range(3) if axis != flat), 3 + flat]


def within_image(poses: Pose, grid: Grid, slice_axis: int | None = None) -> Pose:
    """The poses without the motion through the plane of slices, or of a flat image."""
    return from_vector(to_vector(poses) * np.isin(np.arange(6), free_parameters(grid, slice_axis)))


def slice_places(centres_mm: Floats, axis: int) -> Pose:
    """The poses that take the FOV's centre to each slice's."""
    return from_vector(np.outer(centres_mm, np.eye(6)[axis]))


def moving_samples(plan: ImagePlan, head: Head, lesions: int, lines: Lines) -> Iterator[Samples]:
    """(lines, readout) of each channel in turn: the k-space that the scanner kept, before noise."""
    sampling, poses = plan.sampling, lines.poses
    dephasing = Dephasing.of(plan, lines)
    reach = reach_of(plan, poses, dephasing.reach)
    tissues = tissues_of(head, lesions, reach, plan.selection.slab)
    maps = tissues.mixtures(lines.signals, plan.selection.window(tissues.grid, lines.mean_pose))
    slab_waves, slab_shares = plan.selection.waves()
    channel_waves, at_centre = plan.coils.channels_in_fov(lines.fov)
    factors, directions = dephasing.factors(), dephasing.directions
    at_once = POINTS_AT_ONCE // factors.size
    line_runs = runs(len(poses), POINTS_AT_ONCE // factors.shape[1])
    for channels in runs(len(channel_waves), at_once // len(slab_waves)):
        samples = np.zeros((len(channel_waves[channels]), *factors.shape), np.complex64)
        for slab, own in product(runs(len(slab_waves), at_once), line_runs):
            waves = np.concatenate(channel_waves[channels, own] + slab_waves[slab, None, None])
            waves += dephasing.waves[own]
            some = replace(sampling, lines=sampling.lines[own])
            encoding = line_encoding(some, tissues.grid, poses[own], waves, directions[own])
            shares, part = slab_shares[slab].astype(np.float32), samples[:, own]
            for image, signal, size in maps:
                each_wave = encoding.simulate(image, size).reshape(len(shares), *part.shape)
                for seen, share in zip(each_wave, shares, strict=True):
                    seen *= share * signal[own, None]
                    part += seen
            del encoding, each_wave, seen  # Before the next, which is as large, is made.
        samples *= at_centre[channels, :, None]
        samples *= factors
        yield from samples


def still_samples(
    plan: ImagePlan, head: Head, lesions: int, contrast: ImageContrast
) -> Iterator[Samples]:
    """`moving_samples` of a still head in a steady field with no navigators.

    That is a separable transform, in which channels with the same wave along phase share a step.
    """
    sampling, protocol, shot = plan.sampling, plan.protocol, plan.shot
    tissues = still_tissues(plan, head, lesions)
    grid, starts_us = tissues.grid, shot.steady_starts_us(protocol.nominal_trs)
    read = protocol.dummy_shots + sampling.shot, plan.echoes_of(contrast)
    signals = {t: m0 * echo_signals(shot, t, starts_us)[read] for t, m0 in contrast.m0.items()}
    window = plan.selection.window(grid, identity()) * np.float32(grid.voxel_mm.prod())
    maps = tissues.mixtures(signals, window)

    def matrix(axis: int, k: Floats, origin_mm: float = 0) -> Samples:
        """The head holds nothing beyond its grid's limit."""
        at_mm, is_held = grid.axes_mm[axis], np.abs(k) * grid.voxel_mm[axis] <= 0.500001
        weights = np.outer(is_held, plan.selection.profile(axis, at_mm)).astype(np.float32)
        return fourier_matrix(k, at_mm - origin_mm) * weights

    phase, partition, readout = sampling.layout
    (phases, row), (partitions, column) = (
        np.unique(i, return_inverse=True) for i in sampling.lines.T
    )
    along_readout = matrix(readout, sampling.k_axes[readout], sampling.readout_centre_mm).T
    channels = zip(*plan.coils.channels_in_fov(identity()), strict=True)
    for phase_wave, alike in groupby(channels, lambda channel: channel[0][phase]):
        along_phase = matrix(phase, sampling.k_axes[phase][phases] - phase_wave)
        hybrids = [
            np.tensordot(along_phase, each.image.transpose(sampling.layout), 1) for each in maps
        ]
        for wave, gain in alike:
            along_partition = matrix(
                partition, sampling.k_axes[partition][partitions] - wave[partition]
            )
            lines = sum(
                (along_partition @ hybrid)[row, column] * each.signal[:, None]
                for hybrid, each in zip(hybrids, maps, strict=True)
            )
            yield lines @ (gain * along_readout)


def still_tissues(plan: ImagePlan, head: Head, lesions: int) -> Tissues:
    """Maps that hold all the k of a still head. Most moving ones get the same maps."""
    return tissues_of(head, lesions, reach_of(plan, None), plan.selection.slab)


def reach_of(plan: ImagePlan, poses: Pose | None, more: Floats | float = 0) -> tuple[float, ...]:
    """The largest |k| along each of the head's axes, rounded up to one of a few values.

    `more` is how much further than planned the lines go along the FOV's axes.
    """
    edge = 0.5 / plan.sampling.grid.voxel_mm + np.abs(plan.coils.waves).max(axis=0)
    edge = np.maximum(edge, np.maximum(1 / plan.selection.fade_mm, _LEAST_K))
    edge += np.abs(plan.selection.waves()[0]).max(axis=0)
    encoded = [plan.sampling.readout_axis, *plan.sampling.encoded_axes]
    if (axis := plan.sampling.slice_axis) is not None:
        edge[axis] = _LEAST_K  # A tilted slice shows the head's detail along it.
    rotated = edge if poses is None else ((edge + more) @ np.abs(poses[:, :3, :3])).max(axis=0)
    margins = max(1, math.ceil(np.max((rotated / edge)[encoded] - 1) / _MARGIN))
    return tuple((edge * (1 + margins * _MARGIN)).tolist())


def line_encoding(
    sampling: Sampling, grid: Grid, poses: Pose, waves: Floats, directions: Floats | None = None
) -> Encoding:
    """Samples as (waves, lines, readout), of a head multiplied by each line's plane waves.

    Each line is read along its row of `directions`; by default along the readout's axis.
    """
    axis = sampling.readout_axis
    directions = np.eye(3)[[axis]] if directions is None else directions
    middles = sampling.line_k - waves
    directions = np.broadcast_to(directions, middles.shape).reshape(-1, 3)
    groups = np.tile(np.arange(len(poses)), len(middles))
    readouts = directions, sampling.k_axes[axis]
    return Encoding(grid, middles.reshape(-1, 3), poses, groups, readouts)


def runs(count: int, most: int) -> list[slice]:
    """The fewest runs of about equal length, and of at most so many, that cover `count` things."""
    length = math.ceil(count / math.ceil(count / max(most, 1)))
    return [slice(first, first + length) for first in range(0, count, length)]
