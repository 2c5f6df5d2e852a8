"""Least-squares reconstruction by conjugate gradients: the iterative NUFFT of Rajwade (2019)."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from twin.acquisition.encoding import Samples


class LinearMap(Protocol):
    """From an image to its samples, such as an `Encoding`."""

    def forward(self, image: NDArray[Any]) -> Samples:
        """The samples of an image."""
        ...

    def adjoint(self, samples: Samples) -> Samples:
        """The conjugate transpose of `forward`."""
        ...


def least_squares(encoding: LinearMap, samples: Samples, iterations: int = 10) -> Samples:
    """The complex image x that makes `|encoding.forward(x) - samples|` least.

    The search starts from zero, so what no sample sees stays dark. Few iterations regularise:
    many amplify noise and errors of pose where rotation has left gaps in k-space. A single slice
    is a grid with one voxel along an axis.
    """
    residual = encoding.adjoint(samples)
    image, direction = np.zeros_like(residual), residual.copy()
    size = _energy(residual)
    floor = 1e-8 * size  # Below this is the transform's own error.
    for left in reversed(range(iterations)):
        if size <= floor:
            break
        seen = encoding.forward(direction)
        step = size / _energy(seen)
        image += step * direction
        if left:
            residual -= step * encoding.adjoint(seen)
            size, before = _energy(residual), size
            direction *= size / before
            direction += residual
    return image


def _energy(values: Samples) -> float:
    return float(np.square(np.abs(values)).sum(dtype=np.float64))
