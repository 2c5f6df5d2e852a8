"""Rigid alignment of an image to its reference, since motion moves the whole image too."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from motion_models.poses import Floats, Pose, from_vector, invert
from motion_models.scores import RADIUS_MM
from twin.acquisition.encoding import NUFFT_OPTIONS, Samples
from twin.anatomy.grid import Grid, Image, along_axes
from twin.imaging.lines import free_parameters, within_image
from twin.scanner.record import Flags

_BLURS_MM = (5.0, 1.5)
_POINTS = 6000
_MAX_STEPS = 20
_TOLERANCE_MM = 0.003
_NUDGE_MM = 0.05


class Alignment:
    """Least squares by inverse-compositional Gauss-Newton, on two blurs of the magnitude.

    Unlike a navigator's registration it never refuses a poor fit, and it takes a single slice.
    """

    def __init__(self, reference: Image, grid: Grid, inside: Flags) -> None:
        self._grid, self._free = grid, free_parameters(grid)
        voxels = np.flatnonzero(inside)
        chosen = np.random.default_rng(0).choice(voxels, min(_POINTS, len(voxels)), replace=False)
        indices = np.transpose(np.unravel_index(np.sort(chosen), grid.shape))
        self._points_mm = grid.origin_mm + indices * grid.voxel_mm
        self._levels = []
        for blur_mm in _BLURS_MM:
            blurred = self._blurred(reference, blur_mm)
            slopes = [
                self._read(blurred, self._step(nudge)) - self._read(blurred, self._step(-nudge))
                for nudge in _NUDGE_MM * np.eye(len(self._free))
            ]
            values = self._read(blurred, np.eye(4))
            # Gain and offset are fitted too, so that a loss of signal does not pass for motion.
            columns = [*np.divide(slopes, 2 * _NUDGE_MM), values, np.ones(len(values))]
            self._levels.append((blur_mm, np.linalg.pinv(np.transpose(columns))))

    def pose_of(self, magnitude: Image, guess: Pose) -> Pose:
        """The pose that takes each point of the reference to its place in this image."""
        pose = within_image(guess, self._grid)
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

    def _blurred(self, image: Image, blur_mm: float) -> Image:
        matrices = []
        for axis_mm, size_mm in zip(self._grid.axes_mm, self._grid.size_mm, strict=True):
            apart_mm = (axis_mm[:, None] - axis_mm + size_mm / 2) % size_mm - size_mm / 2
            bell = np.exp(-0.5 * (apart_mm / blur_mm) ** 2) * (np.abs(apart_mm) < 5 * blur_mm)
            matrices.append((bell / bell.sum(axis=1, keepdims=True)).astype(np.float32))
        return along_axes(image, matrices)

    def _read(self, image: Image, pose: Pose) -> Floats:
        moved_mm = self._points_mm @ pose[:3, :3].T + pose[:3, 3]
        indices = (moved_mm - self._grid.origin_mm) / self._grid.voxel_mm
        values: Floats = ndimage.map_coordinates(
            image, indices.T, np.float64, order=3, mode="grid-wrap", prefilter=False
        )
        return values


def resampled(image: Samples, grid: Grid, pose: Pose, where: Flags | None = None) -> Image:
    """The magnitude at each voxel's place in this pose; with `where`, zero at other voxels.

    The complex image is read as the Fourier series that it is, which adds no blur to be scored.
    """
    import finufft

    wide = [axis for axis in range(3) if grid.shape[axis] > 1]
    spectrum = fft.fftshift(fft.fftn(fft.ifftshift(image), norm="forward")).squeeze()
    x, y, z = np.ix_(*(axis_mm.astype(np.float32) for axis_mm in grid.axes_mm))
    rows: NDArray[Any] = (2 * np.pi * pose[:3] / grid.size_mm[:, None]).astype(np.float32)[wide]
    plan = finufft.Plan(2, spectrum.shape, isign=1, **NUFFT_OPTIONS)
    where = np.ones(grid.shape, bool) if where is None else where
    plan.setpts(*((a * x + b * y + d + c * z)[where] for a, b, c, d in rows))
    magnitude = np.zeros(grid.shape, np.float32)
    magnitude[where] = np.abs(plan.execute(spectrum))
    return magnitude
