"""A head in any orientation and voxel size, on cubic voxels and in its place in the scanner."""

import math
from collections.abc import Callable, Iterable, Mapping
from functools import reduce
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation
from numpy.typing import NDArray
from scipy import ndimage

from motion_models.poses import Floats
from twin.anatomy.grid import Grid, Image
from twin.anatomy.head import CROWN_MM
from twin.anatomy.image_file import ImageFile
from twin.errors import InputError

Mask = NDArray[np.bool_]

COARSE_MM = 2.0
"""The voxel size at which the parts of a head are found."""
_SKULL_MM = 140
_CAP = 0.005
_NECK_FADE_MM = 8.0
MAX_VOXELS = 150_000_000
MAX_SIDE = 1024
MAX_VOXEL_MM = 8
_HEAD_MM = (60, 320)
_HEIGHT_MM = 240
_MARGIN_MM = 10
_BINNED_MM = 1.3
_SLAB_VOXELS = 2_000_000
_TO_ORIENT = (
    "convert it to NIfTI from the scanner's own files, or if you know where its three axes point, "
    "set head.orientation to those letters, from R or L, A or P, and S or I"
)
Channels = Callable[[Image], Iterable[NDArray[Any]]]
"""Turns a slab of the file's voxels into one or more images that may be averaged."""


def grown(mask: Mask, reach: float) -> Mask:
    """Dilated by a ball of this many voxels.

    A squared distance is a sum over the axes, so its least value is found one axis at a time.
    Looking no further than `reach` is much quicker than scipy's whole distance transform.
    """
    squares = np.where(mask, np.uint16(0), np.uint16(reach**2 + 1))
    for axis in range(3):
        least = np.moveaxis(squares, axis, 0)
        before = least.copy("K")
        for step in range(1, int(reach) + 1):
            np.minimum(least[step:], before[:-step] + step**2, out=least[step:])
            np.minimum(least[:-step], before[step:] + step**2, out=least[:-step])
    return squares <= int(reach**2)


def closed(mask: Mask, reach: float) -> Mask:
    """With its holes filled, and its gaps narrower than twice this many voxels."""
    pad = int(reach) + 2
    solid = grown(np.pad(mask, pad), reach)
    for z in range(solid.shape[2]):  # Slice by slice, since a head is open at the neck.
        solid[:, :, z] = ndimage.binary_fill_holes(solid[:, :, z])
    inner = slice(pad, -pad)
    return ~grown(~solid, reach)[inner, inner, inner] | mask


def largest_part(mask: Mask) -> Mask:
    """A mask's largest connected part."""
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


def read_binned(file: ImageFile, channels: Channels) -> tuple[list[Image], Floats, float]:
    """Each channel in RAS order, their affine, and the voxel size that suits them: 1 or 2 mm."""
    if fault := _fault_of_shape(file.shape) or file.fault(_TO_ORIENT) or _fault_of_voxels(file):
        raise InputError(fault)
    return *_binned(file, channels), 1.0 if file.voxel_mm.min() < 1.5 else 2.0


def upright(
    images: list[Image], affine: Floats, voxel_mm: float, faintest: float = math.inf
) -> list[Image]:
    """What `read_binned` gave, on cubic voxels and cropped to the head. It empties `images`.

    The head is what is bright, and anything above `faintest`.
    """
    grid = _grid_around_head(images, affine, voxel_mm, faintest)
    # The header's single precision must not blur a file that is upright already.
    to_file = np.round(np.linalg.inv(affine) @ grid.affine, 4)
    # Tissue maps must stay between 0 and 1; an image must stay as sharp as it is.
    order = 0 if np.array_equal(to_file, np.rint(to_file)) else 1 if len(images) > 1 else 3
    resampled = []
    while images:
        resampled.append(
            ndimage.affine_transform(images.pop(0), to_file, 0, grid.shape, np.float32, order)
        )

    # A neck that is cut off has its cut at the array's edge, however the file was padded.
    total = reduce(np.add, resampled)
    area = (total > min(_background_level(total), faintest)).sum(axis=(0, 1))
    bottom = np.argmax(area > 0.1 * area.max())
    bottom *= area[bottom : bottom + 3].max() > 0.3 * area.max()
    return [image[:, :, bottom:] for image in resampled]


def _fault_of_shape(shape: tuple[int, ...]) -> str:
    size = " × ".join(map(str, shape))
    if len(shape) < 3 or min(shape[:3]) < 8 or math.prod(shape[3:]) != 1:
        return f"it is {size}; a head is one volume with 8 voxels or more along each of three axes"
    if math.prod(shape) > MAX_VOXELS or max(shape) > MAX_SIDE:
        return (
            f"it is {size}, and a head may have {MAX_VOXELS:,} voxels and {MAX_SIDE} along an "
            "axis; crop or downsample it"
        )
    return ""


def _fault_of_voxels(file: ImageFile) -> str:
    size = " × ".join(f"{length:.3g}" for length in file.voxel_mm)
    if file.voxel_mm.max() > MAX_VOXEL_MM or (file.voxel_mm * file.shape[:3]).min() < _HEAD_MM[0]:
        return (
            f"with voxels of {size} mm it cannot show a whole head; give one of {_HEAD_MM[0]} mm "
            f"or more along each axis, in voxels of at most {MAX_VOXEL_MM} mm"
        )
    volume = abs(np.linalg.det(np.nan_to_num(file.affine[:3, :3])))
    if not np.isfinite(file.affine).all() or volume < 0.5 * file.voxel_mm.prod():
        return "its affine does not span three axes; fix its sform"
    return ""


def _binned(file: ImageFile, channels: Channels) -> tuple[list[Image], Floats]:
    """Fine voxels are averaged slab by slab, so that the whole file is never in memory."""
    orientation = io_orientation(file.affine)
    bins = np.maximum(_BINNED_MM // file.voxel_mm, 1).astype(int)
    shape, spare = np.divmod(file.shape[:3], bins)
    first = spare * (orientation[:, 1] < 0)  # The same voxels are left over in every orientation.
    (x, y, z), (nx, ny, _) = first, shape * bins
    step = max(_SLAB_VOXELS // (nx * ny * bins[2]), 1)
    images: list[Image] = []
    for low in range(0, shape[2], step):
        high = min(low + step, shape[2])
        slab = file.read(slices=slice(z + low * bins[2], z + high * bins[2]))
        slab = np.nan_to_num(slab[x : x + nx, y : y + ny], posinf=0, neginf=0)
        parts = [_mean_of_bins(part, bins) for part in channels(slab)]
        images = images or [np.empty(shape, np.float32) for _ in parts]
        for image, part in zip(images, parts, strict=True):
            image[:, :, low:high] = part
    from_bins = np.diag([*bins, 1.0])
    from_bins[:3, 3] = first + (bins - 1) / 2
    affine = file.affine @ from_bins @ inv_ornt_aff(orientation, shape)
    return [apply_orientation(image, orientation) for image in images], affine


def _mean_of_bins(image: NDArray[Any], bins: NDArray[np.intp]) -> Image:
    total = np.zeros(np.array(image.shape) // bins, np.float32)
    for x, y, z in np.ndindex(*bins):
        total += image[x :: bins[0], y :: bins[1], z :: bins[2]]
    total /= bins.prod()
    return total


def _grid_around_head(
    images: list[Image], affine: Floats, voxel_mm: float, faintest: float
) -> Grid:
    """A grid around the head, whose voxels coincide with the file's where they can."""
    stride = np.maximum(3 // np.linalg.norm(affine[:3, :3], axis=0), 1).astype(int)
    coarse = np.sum([image[:: stride[0], :: stride[1], :: stride[2]] for image in images], axis=0)
    coarse = ndimage.uniform_filter(coarse, 2)
    parts, count = ndimage.label(coarse > min(_background_level(coarse), faintest))
    if not count:
        raise InputError("all its voxels are alike, so it shows no head; check the file")
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    points_mm = apply_affine(affine, np.argwhere((sizes > 0.05 * sizes.max())[parts]) * stride)
    points_mm = points_mm[points_mm[:, 2] > points_mm[:, 2].max() - _HEIGHT_MM]
    size_mm = np.ptp(points_mm[points_mm[:, 2] > points_mm[:, 2].max() - 140], axis=0)
    if size_mm.min() < _HEAD_MM[0] or size_mm.max() > _HEAD_MM[1]:
        raise InputError(
            f"what it shows is {size_mm[0]:.0f} mm wide, {size_mm[1]:.0f} mm long and "
            f"{np.ptp(points_mm[:, 2]):.0f} mm high, which is no head; fix its voxel size, or set "
            "its background to 0"
        )
    reach_mm = np.array([_HEAD_MM[1] / 2, _HEAD_MM[1] / 2, np.inf])  # Shoulders are cut off.
    middle_mm = np.median(points_mm, axis=0)
    low_mm = np.maximum(points_mm.min(axis=0), middle_mm - reach_mm)
    high_mm = np.minimum(points_mm.max(axis=0), middle_mm + reach_mm)
    corner_mm = affine[:3, 3]
    low = np.floor((low_mm - _MARGIN_MM - corner_mm) / voxel_mm + 1e-3)
    high = np.floor((high_mm + _MARGIN_MM - corner_mm) / voxel_mm + 1e-3)
    shape = tuple((high - low + 1).astype(int).tolist())
    return Grid(shape, np.full(3, voxel_mm), corner_mm + low * voxel_mm)


def _background_level(image: Image) -> float:
    dark, bright = np.percentile(image[::2, ::2, ::2], [1, 99.5])
    return float(dark + 0.12 * (bright - dark))
