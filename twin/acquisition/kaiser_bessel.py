"""The kernel through which an oversampled spectrum is read between its samples."""

import math
from dataclasses import dataclass

import numpy as np

from motion_models.poses import Floats


@dataclass(frozen=True)
class KaiserBessel:
    """A kernel `width` samples wide, shaped by Beatty's rule for this oversampling."""

    width: int
    oversampling: float

    def taps(self, steps: int) -> Floats:
        """(steps, width): the weights for a point in each step of the way between two samples."""
        half = self.width / 2
        offsets = (np.arange(steps)[:, None] + 0.5) / steps + (half - 1 - np.arange(self.width))
        root = np.sqrt(np.maximum(1 - (offsets / half) ** 2, 0))
        return np.i0(self._beta * root) / float(np.i0(self._beta))

    def transform(self, cycles: Floats) -> Floats:
        """How it dims the image, which is divided by this first; `cycles` is per sample."""
        root = np.sqrt(self._beta**2 - (self.width * np.pi * cycles) ** 2)
        transform: Floats = self.width * np.sinh(root) / root / np.i0(self._beta)
        return transform

    @property
    def _beta(self) -> float:
        return math.pi * math.sqrt((self.width * (1 - 0.5 / self.oversampling)) ** 2 - 0.8)
