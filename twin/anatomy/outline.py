"""The outline of a head, and its place in the scanner."""

from collections.abc import Mapping
from functools import reduce

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from motion_models.poses import Floats
from twin.anatomy.grid import Grid, Image
from twin.anatomy.head import CROWN_MM

Mask = NDArray[np.bool_]

_SKULL_MM = 140
_CAP = 0.005
_NECK_FADE_MM = 8.0


def grown(mask: Mask, reach: float) -> Mask:
    """Dilated by a ball of this many voxels."""
    return np.asarray(ndimage.distance_transform_edt(~mask) <= reach) if mask.any() else mask


def closed(mask: Mask, reach: float) -> Mask:
    """With its holes filled, and its gaps narrower than twice this many voxels."""
    pad = int(reach) + 2
    solid = grown(np.pad(mask, pad), reach)
    for z in range(solid.shape[2]):  # Slice by slice, since a head is open at the neck.
        solid[:, :, z] = ndimage.binary_fill_holes(solid[:, :, z])
    inner = slice(pad, -pad)
    return ~grown(~solid, reach)[inner, inner, inner] | mask


def largest_part(mask: Mask) -> Mask:
    """Its largest connected part."""
    parts, count = ndimage.label(mask)
    return np.asarray(parts == np.bincount(parts.ravel())[1:].argmax() + 1) if count else mask


def halved(image: Image) -> Image:
    """The means of blocks of 2 × 2 × 2 voxels."""
    even = np.pad(image, [(0, length % 2) for length in image.shape], mode="edge")
    blocks = [even[x::2, y::2, z::2] for x, y, z in np.ndindex(2, 2, 2)]
    return np.asarray(np.mean(blocks, axis=0), np.float32)


def doubled(image: Image | Mask, shape: tuple[int, ...]) -> Image:
    """The inverse of `halved`, by linear interpolation."""
    fine = ndimage.zoom(image.astype(np.float32), 2, order=1, mode="nearest", grid_mode=True)
    return np.asarray(fine[: shape[0], : shape[1], : shape[2]])


def neck_fade(slices: int, voxel_mm: float) -> Image:
    """A weight along z. A neck cut square would put a streak along kz that no real head has."""
    return np.minimum((np.arange(slices) + 0.5) * voxel_mm / _NECK_FADE_MM, 1).astype(np.float32)


def centred_grid(fractions: Mapping[str, Image], voxel_mm: Floats) -> Grid:
    """The grid that centres the skull in the bore, with the crown at the usual height.

    Edges are found between voxels, so that the place does not depend on how the head was stored.
    """
    body = reduce(np.add, fractions.values())
    # Bone gives no signal, so each column is filled from the scalp down.
    body = np.maximum.accumulate(body[:, :, ::-1], axis=2)[:, :, ::-1]
    _, crown = _edges(body.sum(axis=(0, 1)))
    skull = body[:, :, max(int(crown - _SKULL_MM / voxel_mm[2]), 0) :]
    middle = [np.mean(_edges(skull.sum(axis=across))) for across in ((1, 2), (0, 2))]
    origin_mm = np.array([0, 0, CROWN_MM]) - voxel_mm * np.array([*middle, crown])
    return Grid(body.shape, voxel_mm, origin_mm)


def _edges(area: Image) -> tuple[float, float]:
    """A round cap of four times the volume is twice as deep, which tells where its tip is."""
    share = np.cumsum([0, *area], dtype=float) / area.sum(dtype=float)
    low, lower, upper, high = np.interp(
        [_CAP, 4 * _CAP, 1 - 4 * _CAP, 1 - _CAP], share, np.arange(len(share)) - 0.5
    )
    return float(2 * low - lower), float(2 * high - upper)
