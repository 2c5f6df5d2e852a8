"""Slices of heads for training, for tuning and for reported figures. No head is in two splits."""

from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache

import numpy as np
from scipy import ndimage

from twin.anatomy.grid import smooth_noise
from twin.anatomy.head import Head
from twin.anatomy.procedural import procedural_head
from twin.anatomy.settings import Colin27Settings
from twin.rowpair.objects import SIZE, Slice, flat_grid

_VOXEL_MM = 1.2
_AXIAL_MM = (-55.0, 45.0)
_THICKNESS = 2

# Assumed brightness of fat, white matter, grey matter, CSF and other tissue: T1, T2 and FLAIR.
_CONTRASTS = np.array(
    [[1.0, 0.7, 0.5, 0.15, 0.4], [0.6, 0.35, 0.5, 1.0, 0.15], [0.8, 0.5, 0.7, 0.05, 0.3]]
)


class Split(IntEnum):
    """What a head is for. The numbers seed the heads: never change one."""

    TRAINING = 0
    TUNING = 1
    TEST = 2
    COLIN27 = 3


@dataclass(frozen=True)
class Heads:
    """The first `count` procedural heads of a split, or Colin27 itself."""

    split: Split
    count: int = 1

    def axial(self, rng: np.random.Generator) -> Slice:
        """An axial slice in a FOV of 230 to 280 mm, with either axis as the readout."""
        head = self._choose(rng)
        parts = _section(head, 2, rng.uniform(*_AXIAL_MM))
        brightness = _CONTRASTS[rng.integers(len(_CONTRASTS))] * rng.uniform(0.85, 1.15, 5)
        voxel_px = float(head.grid.voxel_mm[0]) * SIZE / rng.uniform(230, 280)
        return _slice(parts, brightness, (voxel_px, voxel_px), 0.0, rng)

    def restyled(self, rng: np.random.Generator) -> Slice:
        """A slice along any axis, stretched, with any contrast and some texture, to learn from."""
        head = self._choose(rng)
        axis = rng.choice(3, p=[0.15, 0.15, 0.7])
        parts = _section(head, axis, rng.uniform(*(_AXIAL_MM if axis == 2 else (-50, 50))))
        brightness = _CONTRASTS[rng.integers(len(_CONTRASTS))] * np.exp(rng.normal(0, 0.35, 5))
        x, y = _VOXEL_MM * SIZE / rng.uniform(210, 290) * rng.uniform(0.94, 1.06, 2)
        return _slice(parts, brightness, (x, y), rng.uniform(0, 0.25), rng)

    def _choose(self, rng: np.random.Generator) -> Head:
        return _head(self.split, int(rng.integers(self.count)))


@lru_cache(maxsize=16)
def _head(split: Split, number: int) -> Head:
    if split == Split.COLIN27:
        return Colin27Settings().load()
    rng = np.random.default_rng(np.random.SeedSequence(128, spawn_key=(split, number)))
    return procedural_head(rng, _VOXEL_MM)


def _section(head: Head, axis: int, at_mm: float) -> np.ndarray:
    """The (tissue, u, v) fractions of a slab."""
    first = int(np.abs(head.grid.axes_mm[axis] - at_mm).argmin())
    slab = np.moveaxis(head.parts, axis + 1, 0)[first : first + _THICKNESS]
    fractions: np.ndarray = slab.mean(0, dtype=np.float32) / 255
    return fractions


def _slice(
    parts: np.ndarray,
    brightness: np.ndarray,
    voxel_px: tuple[float, float],
    texture: float,
    rng: np.random.Generator,
) -> Slice:
    """Turned by quarters, perhaps mirrored, and under smooth shading and a smooth phase."""
    parts = np.rot90(parts[:, :: rng.choice([-1, 1])], int(rng.integers(4)), (1, 2))
    grid = flat_grid(parts.shape[1:], (_VOXEL_MM, _VOXEL_MM))
    shading, phase = (smooth_noise(grid, 70, rng)[..., 0] for _ in range(2))
    logarithm = 0.1 * shading + 1j * (rng.uniform(0, 1) * phase + rng.uniform(-np.pi, np.pi))
    if texture:
        grain = ndimage.gaussian_filter(rng.standard_normal(phase.shape, np.float32), 1.2)
        logarithm += texture * grain / grain.std()
    image = np.tensordot(brightness, parts, 1) * np.exp(logarithm)
    inside = ndimage.binary_fill_holes(parts.sum(0) > 0.3)
    return Slice(image.astype(np.complex64), inside, voxel_px)
