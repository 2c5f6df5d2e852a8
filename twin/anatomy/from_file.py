"""Heads from NIfTI files of labels, fat or T1 weighting."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from twin.anatomy.grid import Image
from twin.anatomy.head import TISSUES, Head
from twin.anatomy.outline import Mask, centred_grid, closed, neck_fade
from twin.anatomy.t1_head import t1_fractions
from twin.anatomy.upright import read_upright
from twin.errors import InputError

_SCALP_GAP_MM = 8


def head_from_labels(path: Path, labels: Mapping[str, tuple[int, ...]]) -> Head:
    """`labels` lists those of each tissue, and of "air". 0 is air unless it is listed."""
    known = [0, *(label for listed in labels.values() for label in listed)]

    def channels(slab: Image) -> Iterator[Mask]:
        whole = np.rint(slab)
        if np.abs(slab - whole).max() > 0.05:
            raise InputError(
                f"{path}: its voxels are not whole numbers, so they are not labels; resample "
                "labels by nearest neighbour, or change head.contains"
            )
        if len(unknown := np.unique(whole[~np.isin(whole, known)])):
            shown = ", ".join(f"{label:.0f}" for label in unknown[:12])
            raise InputError(
                f"{path}: head.tissues does not list all its labels, among them {shown}; give "
                f"each to one of {', '.join(TISSUES)} or air"
            )
        return (np.isin(whole, labels[tissue]) for tissue in TISSUES)

    images, voxel_mm = read_upright(path, channels)
    return _placed(_faded(dict(zip(TISSUES, images, strict=True)), voxel_mm), voxel_mm)


def head_from_fat(path: Path) -> Head:
    """The image is the fat. All that the scalp encloses is one uniform tissue."""
    (image,), voxel_mm = read_upright(path, lambda slab: [slab])
    # Most of a fat image holds no fat, so its median is the floor of noise or residual water.
    floor, bright = np.percentile(image, [50, 99.5])
    if not bright > floor:
        raise InputError(
            f"{path}: it is no fat image, as most of it is bright; check head.contains"
        )
    fat = np.clip((image - floor) / (bright - floor), 0, 1, dtype=np.float32)
    inside = closed(fat > 0.2, _SCALP_GAP_MM / voxel_mm)
    if np.median(fat[inside]) > 0.3:
        raise InputError(f"{path}: it is no fat image, as the brain is bright; check head.contains")
    fat[~inside & (fat < 0.05)] = 0
    fractions = dict.fromkeys(TISSUES, np.zeros_like(fat))
    return _placed(
        _faded(fractions | {"fat": fat, "other": inside * (1 - fat)}, voxel_mm), voxel_mm
    )


def head_from_t1(path: Path) -> Head:
    """Tissues are estimated from the intensities."""
    (image,), voxel_mm = read_upright(path, lambda slab: [slab])
    try:
        return _placed(t1_fractions(image, voxel_mm), voxel_mm)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _faded(fractions: dict[str, Image], voxel_mm: float) -> dict[str, Image]:
    fade = neck_fade(fractions["fat"].shape[2], voxel_mm)
    for image in fractions.values():
        image *= fade
    return fractions


def _placed(fractions: dict[str, Image], voxel_mm: float) -> Head:
    head = Head.from_fractions(fractions, centred_grid(fractions, np.full(3, voxel_mm)))
    head.parts.flags.writeable = False
    return head
