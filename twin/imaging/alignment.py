"""Rigid alignment of an image to the still reference, so that its place costs it no score."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from motion_models.poses import Floats, Pose, from_vector, invert
from motion_models.scores import RADIUS_MM
from twin.acquisition.encoding import NUFFT_OPTIONS, Samples
from twin.anatomy.grid import Image, along_axes
from twin.imaging.kspace import free_parameters, within_image
from twin.imaging.parts import Parts
from twin.imaging.sampling import Selection
from twin.scanner.record import Flags

_BLURS_MM = (5.0, 1.5)
_MOST_BLUR = 1 / 7
"""As a share of a slab's width. More would leave nothing to align it by along the readout."""
_POINTS = 6000
_MAX_STEPS = 20
_TOLERANCE_MM = 0.003
_NUDGE_MM = 0.05


class Alignment:
    """Least squares by inverse-compositional Gauss-Newton, on two blurs of the magnitude.

    It minimises `Σ (image(T p) - gain × reference(p) - offset)²` over the pose T (Baker and
    Matthews 2004, Int J Comput Vis 56:221). Unlike a navigator's registration it never refuses
    a poor fit, and it moves 2D slices only within their plane. Slabs share one pose.
    """

    def __init__(self, reference: Image, parts: Parts, inside: Flags) -> None:
        self._parts, self._grid = parts, parts.first.sampling.grid
        self._slice_axis = parts.first.sampling.slice_axis
        self._free = free_parameters(self._grid, self._slice_axis)
        self._points_mm = []
        for plan, own in zip(parts.plans, parts.split(inside), strict=True):
            voxels, grid = np.flatnonzero(own), plan.sampling.grid
            count = min(_POINTS // len(parts.plans), len(voxels))
            chosen = np.random.default_rng(0).choice(voxels, count, replace=False)
            indices = np.transpose(np.unravel_index(np.sort(chosen), grid.shape))
            self._points_mm.append(grid.origin_mm + indices * grid.voxel_mm)
        self._levels = []
        for blur_mm in _BLURS_MM:
            blurred = self._blurred(reference, blur_mm)
            gradients = [
                self._read(blurred, self._step(nudge)) - self._read(blurred, self._step(-nudge))
                for nudge in _NUDGE_MM * np.eye(len(self._free))
            ]
            values = self._read(blurred, np.eye(4))
            # Gain and offset are fitted too, so that a loss of signal does not pass for motion.
            columns = [*np.divide(gradients, 2 * _NUDGE_MM), values, np.ones(len(values))]
            self._levels.append((blur_mm, np.linalg.pinv(np.transpose(columns))))

    def pose_of(self, magnitude: Image, guess: Pose) -> Pose:
        """The pose that takes each point of the reference to its place in this image."""
        pose = within_image(guess, self._grid, self._slice_axis)
        for blur_mm, solve in self._levels:
            blurred = self._blurred(magnitude, blur_mm)
            for _ in range(_MAX_STEPS):
                *moves, gain, _ = solve @ self._read(blurred, pose)
                step_mm = np.clip(np.divide(moves, max(gain, 0.1)), -blur_mm, blur_mm)
                pose = pose @ invert(self._step(step_mm))
                if np.abs(step_mm).max() < _TOLERANCE_MM:
                    break
        return pose

    def _step(self, moves_mm: Floats) -> Pose:
        vector = np.zeros(6)
        vector[self._free] = moves_mm
        vector[3:] /= RADIUS_MM
        return from_vector(vector)

    def _blurred(self, image: Image, blur_mm: float) -> list[Image]:
        matrices, grid = [], self._grid
        for axis, (axis_mm, size_mm) in enumerate(zip(grid.axes_mm, grid.size_mm, strict=True)):
            sd_mm = min(blur_mm, _MOST_BLUR * size_mm) if axis == self._parts.axis else blur_mm
            apart_mm = (axis_mm[:, None] - axis_mm + size_mm / 2) % size_mm - size_mm / 2
            bell = np.exp(-0.5 * (apart_mm / sd_mm) ** 2) * (np.abs(apart_mm) < 5 * sd_mm)
            matrices.append((bell / bell.sum(axis=1, keepdims=True)).astype(np.float32))
        return [along_axes(part, matrices) for part in self._parts.split(image)]

    def _read(self, images: list[Image], pose: Pose) -> Floats:
        values = []
        for plan, image, points_mm in zip(self._parts.plans, images, self._points_mm, strict=True):
            grid = plan.sampling.grid
            indices = (points_mm @ pose[:3, :3].T + pose[:3, 3] - grid.origin_mm) / grid.voxel_mm
            values.append(
                ndimage.map_coordinates(
                    image, indices.T, np.float64, order=3, mode="grid-wrap", prefilter=False
                )
            )
        return np.concatenate(values)


def resampled(image: Samples, parts: Parts, pose: Pose, where: Flags) -> Samples:
    """The image at each voxel's place in this pose; `where` says which voxels are needed.

    The complex image is read as the Fourier series that it is, which adds no blur to be scored.
    """
    every = zip(parts.plans, parts.split(image), parts.split(where), strict=True)
    return parts.join(_resampled(part, plan.selection, pose, own) for plan, part, own in every)


def _resampled(image: Samples, selection: Selection, pose: Pose, where: Flags) -> Samples:
    import finufft

    grid, slice_axis = selection.grid, selection.slice_axis
    wide = [axis for axis in range(3) if grid.shape[axis] > 1 and axis != slice_axis]
    spectrum = fft.fftn(image, axes=wide, norm="forward")
    x, y, z = np.ix_(*(axis_mm.astype(np.float32) for axis_mm in grid.axes_mm))
    from_origin = pose[:3] - np.outer(grid.origin_mm, [0, 0, 0, 1])
    rows: NDArray[Any] = (2 * np.pi * from_origin / grid.size_mm[:, None]).astype(np.float32)[wide]
    modes = tuple(grid.shape[axis] for axis in wide)
    plan = finufft.Plan(2, modes, isign=1, spread_sort=0, modeord=1, **NUFFT_OPTIONS)
    if slice_axis is not None:  # Every slice is read at the same places.
        places = (a * x + b * y + d + c * z for a, b, c, d in rows)
        plan.setpts(*(place.take(0, slice_axis).ravel() for place in places))
        planes = np.ascontiguousarray(np.moveaxis(spectrum, slice_axis, 0))
        moved = [plan.execute(plane).reshape(plane.shape) for plane in planes]
        return np.stack(moved, slice_axis)
    plan.setpts(*((a * x + b * y + d + c * z)[where] for a, b, c, d in rows))
    values = plan.execute(spectrum.squeeze())
    spectrum[:] = 0  # Its memory takes the result.
    spectrum[where] = values
    return np.asarray(spectrum)
