"""Heads from images of labels, fat or T1 weighting.

In a fat image, the head is all that the fat encloses. If that leaves it hollow, the image is taken
to fade away from a coil, and the scalp is first divided by the brightest fat on each ray.
"""

from collections.abc import Iterator, Mapping

import numpy as np
from scipy import ndimage
from skimage.morphology import convex_hull_image

from twin.anatomy.grid import Image
from twin.anatomy.head import TISSUES, Head
from twin.anatomy.image_file import ImageFile
from twin.anatomy.t1_head import t1_fractions
from twin.anatomy.upright import (
    COARSE_MM,
    Mask,
    centred_grid,
    closed,
    doubled,
    grown,
    halved,
    largest_part,
    neck_fade,
    read_binned,
    upright,
)
from twin.errors import InputError

_SCALP = 0.2
_SCALP_GAP_MM = 8
_FAINTEST = 0.02
_RAY_DEG = 3
_THIN_SCALP_DEG = 45
_DEEP_MM = 20
_HOLLOW_ML = 10
_UNSEEN = 0.2
MAX_UNLISTED = 2000


def _faintest_signal(image: Image) -> float:
    """The level above which a mean of 2 × 2 × 2 voxels is not background."""
    # Interpolation makes neighbours alike, so the noise is read three voxels apart.
    sample = image[::3, ::2, ::2]
    noise = 1.4826 * np.median(np.abs(np.diff(sample, axis=0))) / np.sqrt(2)
    floor, bright = np.percentile(sample, [30, 99.5])
    return float(floor + max(3 * noise, _FAINTEST * (bright - floor)))


def _even_fractions(image: Image, voxel_mm: float) -> dict[str, Image]:
    """Fat and the other tissue, from an image whose scalp is bright all round."""
    fat = _scaled(image)
    return _fractions(fat, closed(fat > _SCALP, _SCALP_GAP_MM / voxel_mm))


def _faded_fractions(image: Image, voxel_mm: float, faintest: float) -> dict[str, Image] | None:
    """A fat image's tissues with its fade divided out; None if the bright scalp is closed."""
    is_fine = voxel_mm < COARSE_MM
    coarse = halved(image) if is_fine else image
    fat, gap = _scaled(coarse), _SCALP_GAP_MM / COARSE_MM
    signal = (ndimage.uniform_filter(coarse, 1 if is_fine else 2) > faintest) | (fat > _SCALP)
    parts, _ = ndimage.label(signal, np.ones((3, 3, 3)))
    signal &= (np.bincount(parts.ravel()) > 20)[parts]  # Specks are noise.
    signal &= largest_part(grown(signal, gap))
    gain = _gain(fat, signal)
    scalp = signal & (fat > _SCALP * gain)
    whole = _enclosed(scalp, gap)

    # Only a loss deep in the head counts, since ringing and blur are dim too, but lie on the skin.
    depth_mm = COARSE_MM * ndimage.distance_transform_edt(whole)
    is_deep = depth_mm > _DEEP_MM
    if np.sum(is_deep & ~closed(fat > _SCALP, gap)) * COARSE_MM**3 / 1000 < _HOLLOW_ML:
        return None
    _check_seen(scalp, skin=depth_mm == COARSE_MM)
    # A ray down the neck meets no scalp, and its residual water must not be taken for one.
    gain[~scalp | is_deep] = 1
    if is_fine:
        whole = doubled(whole, image.shape) > 0.5
        gain = np.reciprocal(doubled(np.reciprocal(gain), image.shape))
    return _fractions(np.minimum(_scaled(image) / gain, 1), whole)


def _scaled(image: Image) -> Image:
    # Most of a fat image holds no fat, so its median is the floor of noise or residual water.
    floor, bright = np.percentile(image, [50, 99.5])
    if not bright > floor:
        raise InputError("it is no fat image, as most of it is bright; check head.contains")
    fat: Image = np.clip((image - floor) / (bright - floor), 0, 1, dtype=np.float32)
    return fat


def _fractions(fat: Image, inside: Mask) -> dict[str, Image]:
    if np.median(fat[inside]) > 0.3:
        raise InputError("it is no fat image, as the brain is bright; check head.contains")
    fat[~inside & (fat < 0.05)] = 0
    return {"fat": fat, "other": inside * (1 - fat)}


def _gain(fat: Image, signal: Mask) -> Image:
    """For each voxel with signal, the brightest fat on its ray from the middle of the head.

    A narrow dip among the rays is thin scalp rather than a fade, and is levelled.
    """
    gain, points = np.ones_like(fat), np.argwhere(signal)
    if not len(points):
        return gain
    x, y, z = (points - (points.min(axis=0) + points.max(axis=0)) / 2).T
    angles_deg = np.degrees([np.arctan2(np.hypot(x, y), z), np.arctan2(y, x) + np.pi])
    rays = tuple((angles_deg / _RAY_DEG).astype(int))
    brightest = np.zeros((180 // _RAY_DEG + 1, 360 // _RAY_DEG + 1), np.float32)
    np.maximum.at(brightest, rays, fat[signal])
    size, edges = _THIN_SCALP_DEG // _RAY_DEG, ("reflect", "wrap")
    widened = ndimage.maximum_filter(brightest, size, mode=edges)
    gain[signal] = np.maximum(ndimage.minimum_filter(widened, size, mode=edges)[rays], _FAINTEST)
    return gain


def _enclosed(scalp: Mask, gap: float) -> Mask:
    """A ring with a wide gap encloses nothing, so such a slice takes its convex hull."""
    whole = closed(scalp, gap)
    for plane in np.moveaxis(whole, 2, 0):
        if plane.any() and plane.sum() < 0.92 * (hull := convex_hull_image(plane)).sum():
            plane |= hull
    return np.asarray(whole | ndimage.binary_closing(whole, np.ones((1, 1, 5))))


def _check_seen(scalp: Mask, skin: Mask) -> None:
    """Around the top 100 mm of a head, nearly all the skin has fat beneath it."""
    heights = np.flatnonzero(skin.any(axis=(0, 1)))[5:][-round(100 / COARSE_MM) :]
    unseen = ~grown(scalp, 10 / COARSE_MM)[:, :, heights][skin[:, :, heights]]
    if unseen.mean() > _UNSEEN:
        raise InputError(
            "much of its scalp fades into the background, so the head's outline is unknown; give "
            "a fat image that shows the whole scalp"
        )


def head_from_labels(file: ImageFile, labels: Mapping[str, tuple[int, ...]]) -> Head:
    """`labels` lists those of each tissue, and of "air". 0 is air unless it is listed."""
    unlisted: set[int] = set()
    known = [0, *(label for listed in labels.values() for label in listed)]

    def channels(slab: Image) -> Iterator[Mask]:
        whole = np.rint(slab)
        if np.abs(slab - whole).max() > 0.05:
            raise InputError(
                "its voxels are not whole numbers, so they are not labels; resample labels by "
                "nearest neighbour, or change head.contains"
            )
        unlisted.update(map(int, np.unique(whole[~np.isin(whole, known)])))
        if len(unlisted) > MAX_UNLISTED:
            raise InputError(
                f"it has over {MAX_UNLISTED:,} values that head.tissues does not list, as an image "
                "of intensities has; check head.contains"
            )
        return (np.isin(whole, labels[tissue]) for tissue in TISSUES)

    images, affine, voxel_mm = read_binned(file, channels)
    if unlisted:
        raise InputError(
            f"head.tissues does not list the labels {sorted(unlisted)}; give each to one of "
            f"{', '.join(TISSUES)} or air"
        )
    images = upright(images, affine, voxel_mm)
    return _placed(_neck_faded(dict(zip(TISSUES, images, strict=True)), voxel_mm), voxel_mm)


def head_from_fat(file: ImageFile) -> Head:
    """The image is the fat. All that the scalp encloses is one uniform tissue."""
    (stored,), affine, voxel_mm = read_binned(file, lambda slab: [slab])
    faintest = _faintest_signal(stored)
    (image,) = upright([stored], affine, voxel_mm, faintest)
    found = _faded_fractions(image, voxel_mm, faintest)
    if found is None:  # What is dim is then no part of the head, and is cropped.
        (image,) = upright([stored], affine, voxel_mm)
        found = _even_fractions(image, voxel_mm)
    fractions = dict.fromkeys(TISSUES, np.zeros_like(image)) | found
    return _placed(_neck_faded(fractions, voxel_mm), voxel_mm)


def head_from_t1(file: ImageFile) -> Head:
    """Tissues are estimated from the intensities."""
    (image,), affine, voxel_mm = read_binned(file, lambda slab: [slab])
    # Z-scores and MP2RAGE's ratio are signed, so a background masked to 0 is not their darkest.
    if np.sum(image < 0) > 0.1 * np.count_nonzero(image):
        image[image == 0] = np.percentile(image[image != 0], 0.1)
    (image,) = upright([image], affine, voxel_mm)
    return _placed(t1_fractions(image, voxel_mm), voxel_mm)


def _neck_faded(fractions: dict[str, Image], voxel_mm: float) -> dict[str, Image]:
    fade = neck_fade(fractions["fat"].shape[2], voxel_mm)
    for image in fractions.values():
        image *= fade
    return fractions


def _placed(fractions: dict[str, Image], voxel_mm: float) -> Head:
    head = Head.from_fractions(fractions, centred_grid(fractions, np.full(3, voxel_mm)))
    head.parts.flags.writeable = False
    return head
