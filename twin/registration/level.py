"""One level of blur in a rigid registration, and its least-squares step.

The model is `moving(T p) = gain(p) reference(p) + offset`, with a quadratic gain that absorbs coil
shading and a change of signal. It is linearised on the reference (inverse compositional), so the
Jacobian is built once, on the points where the reference is steepest.
"""

from dataclasses import dataclass

import numpy as np

from motion_models.poses import Floats, Pose, about, from_vector, invert
from motion_models.scores import RADIUS_MM
from twin.acquisition.navigator import Volume
from twin.anatomy.grid import Image, along_axes
from twin.registration.regression import regress
from twin.registration.splines import at_knots, knots, read_spline, spline_matrix

_SIGMA_PER_KNOT = 0.64
_FADE_SIGMAS = 0.5


@dataclass(frozen=True, eq=False)
class Blur:
    """A Gaussian blur of the images on one grid, kept as a spline on as few knots as it needs."""

    matrices: list[Image]
    mm_from_knots: Floats
    fade: Image
    """Knots at each edge in which the blur is too one-sided to trust."""

    @classmethod
    def of(cls, volume: Volume, sigma_mm: Floats) -> "Blur":
        """The blur with this width along each of the volume's axes."""
        sigmas = sigma_mm / np.linalg.norm(volume.affine[:3, :3], axis=0)
        matrices, spacing = [], np.ones(4)
        for axis, (count, sigma) in enumerate(zip(volume.data.shape, sigmas, strict=True)):
            stride = max(1, int(sigma / _SIGMA_PER_KNOT))
            matrices.append(spline_matrix(count, round(float(sigma), 5), stride))
            spacing[axis] = knots(count, stride)[1]
        fade = _FADE_SIGMAS * sigmas / spacing[:3]
        return cls(matrices, volume.affine * spacing, fade.astype(np.float32))


@dataclass(frozen=True, eq=False)
class Fit:
    """How well a pose fits, and the pose that would fit better."""

    pose: Pose
    step_mm: float
    """The size of the step to `pose`."""
    overlap: float
    """The share of the reference's points that are inside the moving image."""
    unexplained: float
    """The share of the moving image's variance that the model leaves."""
    uncertainty_mm: float
    """The pose's standard error, were the misfit independent from point to point."""


class Level:
    """The reference at one blur, ready to be compared with images on one grid."""

    def __init__(self, reference: Volume, blur: Blur, moving_blur: Blur, points: int) -> None:
        self._moving_blur = moving_blur
        self._knots_from_mm = np.linalg.inv(moving_blur.mm_from_knots)
        values, slopes = zip(*map(at_knots, blur.matrices), strict=True)
        image = along_axes(reference.data, values)
        gradient = np.linalg.inv(blur.mm_from_knots[:3, :3]).T.astype(np.float32) @ np.stack(
            [
                along_axes(reference.data, [*values[:i], slopes[i], *values[i + 1 :]]).ravel()
                for i in range(3)
            ]
        )
        x, y, z = (
            np.clip(np.minimum(np.arange(n), np.arange(n)[::-1]) / fade - 1, 0, 1)
            for n, fade in zip(image.shape, blur.fade, strict=True)
        )
        weights = (x[:, None, None] * y[:, None] * z).astype(np.float32).ravel()
        steepness = (gradient**2).sum(axis=0) * weights
        count = min(points, image.size // 3)
        chosen = np.sort(np.argpartition(steepness, -count)[-count:])
        indices = np.stack([*np.unravel_index(chosen, image.shape), np.ones(len(chosen))])
        points_mm = (blur.mm_from_knots @ indices)[:3]
        self._points_mm = np.ascontiguousarray(points_mm, dtype=np.float32)
        self._centre_mm = points_mm.mean(axis=1)

        size = max(float(np.abs(image).max()), 1e-30)
        value, slope = image.ravel()[chosen] / size, gradient[:, chosen] / size
        arm = (points_mm - self._centre_mm[:, None]) / RADIUS_MM
        u, v, w = arm
        shading = np.stack([u, v, w, u * u, v * v, w * w, u * v, u * w, v * w]) * value
        columns = np.vstack([slope, np.cross(arm, slope, axis=0), value, shading, np.ones_like(u)])
        self._columns = np.ascontiguousarray(columns, dtype=np.float32)
        self._weights = weights[chosen]
        exact = self._columns.astype(np.float64)
        self._normal = (exact * self._weights) @ exact.T

    def spline_of(self, moving: Image) -> Image:
        """The moving image at this level."""
        return along_axes(moving, self._moving_blur.matrices)

    def fit(self, spline: Image, pose: Pose) -> Fit:
        """One Gauss-Newton step from `pose`."""
        read = np.empty((2, len(self._weights)), np.float32)
        fade = self._moving_blur.fade
        read_spline(spline, self._knots_from_mm @ pose, self._points_mm, fade, read)
        step = np.zeros(6)
        figures = regress(self._columns, self._weights, self._normal, read, step)
        return Fit(pose @ invert(about(from_vector(step), self._centre_mm)), *figures)
