"""The data that the estimators are compared on: every row turns by up to 5 deg from the last."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from motion_models.poses import Floats
from twin.acquisition.encoding import Samples
from twin.rowpair.heads import Heads
from twin.rowpair.lessons import LARGEST_STEP
from twin.rowpair.objects import SIZE, Indices, Rectangle, with_noise
from twin.rowpair.planar import accumulate

_PAIRS_FROM_ONE_SLICE = 200

Sizes: TypeAlias = tuple[tuple[int, int], tuple[int, int]]
"""The least and the largest width and height of a rectangle, in pixels."""


@dataclass(frozen=True)
class Dataset:
    """Heads or rectangles, and how they move."""

    objects: Heads | Sizes
    snr: float = np.inf
    """The object's mean magnitude over the noise in one channel of the image."""
    shift_px: float = 0.0
    """The largest shift from one row to the next, along each axis."""
    start_deg: float = 45.0
    """The largest angle in the first row of a pair."""

    @property
    def is_real(self) -> bool:
        """Whether k-space, noise apart, has no imaginary part."""
        return not isinstance(self.objects, Heads) and not self.shift_px

    def steps(self, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
        """Independent steps."""
        largest = LARGEST_STEP * [self.shift_px, self.shift_px, 1]
        return rng.uniform(-largest, largest, (*shape, 3))

    def pairs(self, first: Indices, rng: np.random.Generator) -> tuple[Samples, Floats]:
        """A pair at each of these rows: (..., 2, 128), and the true (..., 3) steps."""
        order = rng.permutation(first.size)  # So that a slice serves many rows.
        indices = first.reshape(-1, 1)[order] + np.arange(2)
        steps = self.steps((first.size, 1), rng)
        reach = np.array([4 * self.shift_px, 4 * self.shift_px, self.start_deg])
        poses = accumulate(steps, 0, rng.uniform(-reach, reach, (first.size, 3)))
        rows, level = np.empty((first.size, 2, SIZE), np.complex64), np.ones((first.size, 1, 1))
        if isinstance(self.objects, Heads):
            for start in range(0, first.size, _PAIRS_FROM_ONE_SLICE):
                part, head = slice(start, start + _PAIRS_FROM_ONE_SLICE), self.objects.axial(rng)
                rows[part], level[part] = head.rows(indices[part], poses[part]), head.level
        else:
            sizes_px = rng.uniform(*self.objects, (first.size, 1, 2))
            rows[:] = Rectangle(sizes_px).rows(indices, poses.astype(np.float32))
        back = np.argsort(order).reshape(first.shape)
        return with_noise(rows, level / self.snr, rng)[back], steps[back, 0]
