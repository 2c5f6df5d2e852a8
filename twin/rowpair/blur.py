"""How blurred a scan's image is when given poses are undone, and the gradient of that.

With e the local energy of the complex image's gradient, blur is the mean of `log(e / ē + floor)`.
It is low where edges are thin and the air is empty, and depends on neither scale nor global phase.
Up to a constant it is the negative log-likelihood, per sample, of Gaussian gradients whose
variance changes from place to place.
"""

from typing import Any

import finufft
import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from motion_models.poses import Floats
from twin.rowpair.objects import SIZE
from twin.rowpair.scan import Scan

_FLOOR = 0.03
_LOCAL_VOXELS = 0.5
_TAPER = 2.0
_HEAD_RADIUS_PX = 25.0
# An `Encoding` plans afresh for each set of poses, and is too coarse for a line search.
_OPTIONS: dict[str, Any] = {"dtype": "complex64", "nthreads": 1}


class Blur:
    """Of the image made from the samples within `radius` rows of the centre of k-space."""

    def __init__(self, scan: Scan, radius: float) -> None:
        kx, ky = scan.k
        reach_x, reach_y = min(radius / SIZE, -kx[0]), min(radius / SIZE, -ky[0])
        distance = np.hypot(kx / reach_x, ky[:, None] / reach_y)
        self._rows, columns = np.nonzero((distance < 1) & (scan.kspace != 0))
        self._count = len(ky)
        self._k = np.array([kx[columns], ky[self._rows]], np.float32)
        taper = np.cos(np.pi / 2 * distance[self._rows, columns] ** _TAPER)
        samples = scan.kspace[self._rows, columns] * taper

        fov_px = np.array(scan.fov_mm) / scan.pixel_mm
        shape = tuple(fft.next_fast_len(round(2 * max(reach_x, reach_y) * side)) for side in fov_px)
        self._voxel_px = (fov_px / shape).astype(np.float32)[:, None]
        self._x_px, self._y_px = np.ix_(
            *(
                np.arange(-(n // 2), n - n // 2, dtype="f4") * v
                for n, v in zip(shape, self._voxel_px, strict=True)
            )
        )
        self._to_image = finufft.Plan(1, shape, 1, 1e-4, 1, upsampfac=2.0, **_OPTIONS)
        self._to_samples = finufft.Plan(2, shape, 3, 1e-3, -1, upsampfac=1.25, **_OPTIONS)

        edges = np.abs(samples) ** 2 * np.square(np.sin(np.pi * self._k * self._voxel_px)).sum(0)
        self._samples = (samples / np.sqrt(edges.sum())).astype(np.complex64)
        self.independent_samples = len(samples) / 2
        """The taper leaves about half. Blur times this is a negative log-likelihood."""
        levers = [*self._k, np.hypot(*self._k) * np.radians(_HEAD_RADIUS_PX)]
        self.curvature = (
            self._by_row([2 * edges * (2 * np.pi * k) ** 2 for k in levers]) / edges.sum()
        )
        """(row, 3): roughly the second derivative of blur by each row's pose."""

    def __call__(self, poses: Floats) -> tuple[float, Floats]:
        """The blur, and its derivative by each of the (row, 3) poses."""
        x_px, y_px, turn_deg = poses.astype(np.float32).T[:, self._rows]
        kx, ky = self._k
        cos, sin = np.cos(np.radians(turn_deg)), np.sin(np.radians(turn_deg))
        u, v = kx * cos + ky * sin, ky * cos - kx * sin
        advance = 2 * np.pi * (kx * x_px + ky * y_px)
        samples = self._samples * (np.cos(advance) + 1j * np.sin(advance))
        angles = 2 * np.pi * self._voxel_px * np.array([u, v])
        self._to_image.setpts(*angles)
        self._to_samples.setpts(*angles)

        blur, pull = _blur_of(self._to_image.execute(samples))
        moments = self._to_samples.execute(np.array([pull, pull * self._x_px, pull * self._y_px]))
        by_phase, by_u, by_v = -2 * np.pi * (samples * moments.conj()).imag
        return blur, self._by_row([by_phase * kx, by_phase * ky, np.radians(by_u * v - by_v * u)])

    def _by_row(self, columns: list[NDArray[Any]]) -> Floats:
        return np.stack([np.bincount(self._rows, each, self._count) for each in columns], 1)


def _blur_of(image: NDArray[Any]) -> tuple[float, NDArray[Any]]:
    """The blur, and its derivatives by the real and imaginary parts of each voxel."""

    def locally(values: NDArray[Any]) -> NDArray[Any]:
        smooth: NDArray[Any] = ndimage.gaussian_filter(values, _LOCAL_VOXELS, mode="wrap", radius=1)
        return smooth

    slopes = [np.roll(image, -1, axis) - image for axis in range(2)]
    energy = locally(sum((slope.real**2 + slope.imag**2 for slope in slopes), np.zeros(1, "f4")))
    mean = energy.mean()
    relative = energy / mean + _FLOOR
    weights = locally(1 / relative - (1 - _FLOOR / relative).mean()) * (2 / mean / image.size)
    along_x, along_y = (slope * weights for slope in slopes)
    pull = np.roll(along_x, 1, 0) - along_x + np.roll(along_y, 1, 1) - along_y
    return float(np.log(relative).mean(dtype=np.float64)), pull
