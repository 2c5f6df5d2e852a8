"""Retrospective correction: the image that best explains the lines at their estimated poses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from motion_models.poses import Pose
from twin.acquisition.encoding import Samples
from twin.anatomy.grid import Grid
from twin.imaging.kspace import line_encoding
from twin.imaging.plan import ImagePlan
from twin.imaging.reconstruction import least_squares
from twin.imaging.sampling import MIN_VOXELS

_SPARE_LINES = 1
_ITERATIONS = 6


class Retrospective:
    """From an image to (coils, lines, readout), with a pose of head and FOV for each line.

    The slightest turn takes the outermost lines off the image's own k-space. So it is solved for
    on a slightly finer grid, and cut back.
    """

    def __init__(self, plan: ImagePlan, poses: Pose, fovs: Pose) -> None:
        self._coils, self._shape = plan.coils, plan.sampling.grid.shape
        shape = np.array([n + 2 * _SPARE_LINES * (n >= MIN_VOXELS) for n in self._shape])
        grid = Grid.about_origin(shape, plan.sampling.grid.size_mm / shape)
        waves, self._at_centre = plan.coils.in_fov(fovs)
        self._encoding = line_encoding(plan.sampling, grid, poses, waves)

    def forward(self, image: NDArray[Any]) -> Samples:
        """The samples of an image on the finer grid."""
        by_wave = self._encoding.forward(image).reshape(*self._at_centre.shape, -1)
        by_wave *= self._at_centre[..., None]
        return self._coils.mixed(by_wave)

    def adjoint(self, samples: Samples) -> Samples:
        """The conjugate transpose of `forward`."""
        by_wave = np.tensordot(self._coils.mix.conj().T, samples, axes=1)
        by_wave *= self._at_centre.conj()[..., None]
        return self._encoding.adjoint(by_wave.reshape(-1))

    def image_of(self, samples: Samples, iterations: int | None) -> Samples:
        """The complex image on the plan's grid."""
        finer = least_squares(self, samples, iterations or _ITERATIONS)
        spectrum = fft.fftn(fft.ifftshift(finer), norm="forward")
        kept = np.ix_(*(fft.ifftshift(np.arange(n) - n // 2) for n in self._shape))
        image: Samples = fft.fftshift(fft.ifftn(spectrum[kept], norm="forward"))
        return image
