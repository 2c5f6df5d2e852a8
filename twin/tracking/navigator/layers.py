"""The k-space of a soft head, as a sum of rigid layers.

Tissue with the lag a gives the sample `exp(-2πi k·x(a))`, where x(a) is its place. That is smooth
in a, so it is interpolated through n lags a_l: `Σ L_l(a) exp(-2πi k·x(a_l))`, with the Lagrange
polynomials L_l of the Chebyshev-Lobatto points. Layer l is the head times `L_l(lag)`, in the rigid
pose of a_l. The error falls as `(k d)^n / n!` for a displacement d, so larger motion takes more.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from motion_models.poses import Floats, Pose, from_vector, invert, to_vector
from twin.acquisition.encoding import Samples
from twin.anatomy.grid import Grid, Image
from twin.anatomy.soft import BRAIN, SoftHead
from twin.disk_cache import Arrays, on_disk
from twin.tracking.navigator.spectrum import (
    ExactSpectrum,
    TabulatedSpectrum,
    spectrum_of,
    table_size,
)

Layers = list[tuple[float, ExactSpectrum | TabulatedSpectrum]]

_LAYERS = ((0.002, 1), (0.15, 2), (0.5, 3), (1.25, 5), (2.1, 8), (math.inf, 12))
"""How many layers serve up to each displacement, in cycles at the edge of k-space."""
_JAW_LAYERS = 3
_STEADY = 0.015
"""Less motion than this within a navigator, in those cycles, is left out of the neck."""
_LARGE_TABLE, _LAYERS_IF_LARGE = 2_500_000, ((0.5, 3), (math.inf, 6))
"""Fine voxels have fewer sets of layers, to save memory."""


@dataclass(frozen=True, eq=False)
class Posture:
    """The head while each plane of k-space is acquired, in the FOV's frame."""

    skull: Pose
    rest: Pose
    """The reference pose, in which the body stays."""
    jaw_deg: Floats
    distortion: Floats | None
    """The affine map from where tissue is to where it appears."""

    def at_lag(self, lag: float) -> Pose:
        """The pose of tissue that does not follow this share of the motion."""
        return self.rest @ from_vector((1 - lag) * self.motion) if lag else self.skull

    @cached_property
    def motion(self) -> Floats:
        """The skull's translation and rotation vector from the reference pose."""
        return to_vector(invert(self.rest) @ self.skull)

    def seen(self, poses: Pose) -> Floats:
        """These poses as the image shows them, with the distortion."""
        return poses if self.distortion is None else self.distortion @ poses


@dataclass(frozen=True, eq=False)
class BrightTissues:
    """Some tissues of a soft head, each with its brightness."""

    soft: SoftHead
    brightness: dict[str, float]

    @cached_property
    def free(self) -> Image:
        """The part of their image that may lag or move with the jaw, in the lowest slices."""
        soft, free = self.soft, {t: b for t, b in self.brightness.items() if t not in BRAIN}
        if soft.lag.size and free:
            return soft.head.lowest(soft.lag.shape[2]).image(free)
        return np.zeros(soft.lag.shape, np.float32)


@dataclass(frozen=True, eq=False)
class Layer:
    """The tissues times `L_l(lag)`, or the jaw's share of that. The rigid ones have the lag 0."""

    tissues: BrightTissues
    lag: float
    """The lag a_l whose pose this layer has."""
    lags: list[float]
    is_jaw: bool

    @property
    def grid(self) -> Grid:
        soft = self.tissues.soft
        is_low = self.lag or self.is_jaw
        return replace(soft.head.grid, shape=soft.lag.shape) if is_low else soft.head.grid

    def image(self) -> Image:
        soft, free = self.tissues.soft, self.tissues.free
        others = [other for other in self.lags if other != self.lag]
        layer = free / math.prod(self.lag - other for other in others)
        for other in others:
            layer *= soft.lag - other
        if self.is_jaw:
            return layer * soft.jaw
        if self.lag:
            return layer
        whole = soft.head.image(self.tissues.brightness)
        whole[..., : layer.shape[2]] += layer - free
        return whole


class LayeredSpectrum:
    """Some tissues of a head, on the grid `k_axes`. A layer is tabulated when it is first used."""

    def __init__(
        self, tissues: BrightTissues, k_axes: Sequence[Floats], layers: int | None
    ) -> None:
        self._tissues, self._k_axes = tissues, k_axes
        found = _what_moves(tissues)
        self._metric = _metric(found["places_mm"], k_axes)
        self._most_lag, self._jaw_lag = found["most_lags"].tolist()
        self._has_jaw = bool(found["has_jaw"])
        is_large = table_size(tissues.soft.head.grid, k_axes) > _LARGE_TABLE
        self._count, self._ladder = layers, _LAYERS_IF_LARGE if is_large else _LAYERS
        self._tabulated: dict[tuple[int, bool], Layers] = {}

    def add_to(self, samples: Samples, posture: Posture, gains: Floats) -> None:
        """Add to (kz, kx, ky) samples, with a gain for each kz."""
        count = (self._count or self._needed(posture)) if self._most_lag else 1
        (_, skull), *neck = self._layers(count)
        skull.add_to(samples, posture.seen(posture.skull), gains)
        is_steady = bool(neck) and self._cycles(posture.motion - posture.motion[::-1]) < _STEADY
        for lag, layer in neck:
            layer.add_to(samples, posture.seen(posture.at_lag(lag)), gains, is_steady)
        if self._has_jaw and posture.jaw_deg.any():
            # What the jaw's drop changes is small, and takes fewer layers.
            drop = self._tissues.soft.jaw_pose(posture.jaw_deg)
            count = min(count, _JAW_LAYERS) if self._jaw_lag else 1
            for lag, layer in self._layers(count, is_jaw=True):
                closed = posture.at_lag(lag)
                layer.add_to(samples, posture.seen(closed @ drop), gains)
                layer.add_to(samples, posture.seen(closed), -gains, is_steady)

    def _needed(self, posture: Posture) -> int:
        size = self._most_lag * self._cycles(posture.motion)
        return next(count for limit, count in self._ladder if size < limit)

    def _cycles(self, motion: Floats) -> float:
        """The largest RMS displacement of the lagging tissue by any of these motions."""
        return math.sqrt(max(((motion @ self._metric) * motion).sum(axis=1).max(), 0))

    def _layers(self, count: int, is_jaw: bool = False) -> Layers:
        if (count, is_jaw) not in self._tabulated:
            most_lag = self._jaw_lag if is_jaw else self._most_lag
            lags = (most_lag * np.sin(np.linspace(0, np.pi / 2, count)) ** 2).tolist()
            self._tabulated[count, is_jaw] = [
                (lag, spectrum_of(Layer(self._tissues, lag, lags, is_jaw), self._k_axes))
                for lag in lags
            ]
        return self._tabulated[count, is_jaw]


def _metric(places_mm: Floats, k_axes: Sequence[Floats]) -> Floats:
    """The Q for which a small motion v moves these places by `√(vᵀ Q v)` cycles, as an RMS."""
    by_rotation = np.cross(np.eye(3), places_mm[:, None])
    moved_mm = np.concatenate([np.broadcast_to(np.eye(3), by_rotation.shape), by_rotation], axis=1)
    cycles = moved_mm * [np.abs(axis).max() for axis in k_axes]
    return np.asarray((cycles @ cycles.mT).mean(axis=0))


@on_disk
def _what_moves(tissues: BrightTissues) -> Arrays:
    """Fifty places spread through the tissue that lags, its largest lag, and the jaw's."""
    soft, tissue, grid = tissues.soft, tissues.free, tissues.soft.head.grid
    lagging, in_jaw = np.flatnonzero((tissue > 0) & (soft.lag > 0)), tissue * soft.jaw > 0
    places_mm = np.zeros((1, 3))
    if len(lagging):
        weights = np.cumsum((tissue.ravel()[lagging] ** 2), dtype=np.float64)
        chosen = lagging[np.searchsorted(weights, weights[-1] * (np.arange(50) + 0.5) / 50)]
        indices = np.transpose(np.unravel_index(chosen, tissue.shape))
        places_mm = grid.origin_mm + indices * grid.voxel_mm
    most_lags = np.array([soft.lag.max(initial=0, where=where) for where in (tissue > 0, in_jaw)])
    return {"places_mm": places_mm, "most_lags": most_lags, "has_jaw": np.array(in_jaw.any())}
