"""Tissues from a T1-weighted image of a head, whole or skull-stripped.

The outline is found first, with the planes that cut it, and then whether the head has its scalp.
The brain is what is nearly as bright as cortex, less what hangs on by thin bridges. The coil
shading is divided out, and the brain is found again. In the brain a voxel is a mixture of the two
nearest tissues, and outside it whatever is over a tenth brighter than muscle is partly fat.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import ndimage

from motion_models.poses import Floats
from twin.anatomy.brain import ADVICE, brain_of_whole_head, is_stripped, stripped_brain
from twin.anatomy.grid import Image
from twin.anatomy.mixtures import Intensities, grey_peak, tissue_fractions
from twin.anatomy.outline import HeadOutline
from twin.anatomy.shading import EvenTissue, fitted_gain
from twin.anatomy.upright import COARSE_MM, Mask, closed, doubled, grown, halved, largest_part
from twin.errors import InputError

_VAULT_ML = 2800
"""More than the top 100 mm of any head."""
_TISSUE = 0.2
"""The least brightness of tissue, as a share of white matter's."""


def t1_fractions(t1: Image, voxel_mm: float) -> dict[str, Image]:
    """Each tissue's share of each voxel, for an array in RAS order with voxels of 1 or 2 mm."""
    t1 = t1 - np.percentile(t1[::2, ::2, ::2], 1)
    t1 = np.maximum(t1 / np.percentile(t1[::2, ::2, ::2], 99), 0, dtype=np.float32)
    is_fine = voxel_mm < COARSE_MM
    coarse = halved(t1) if is_fine else t1
    head, gain = _head_and_rough_gain(coarse)
    outline = HeadOutline(head)

    has_scalp = not is_stripped(coarse / gain, outline)
    brain_in = brain_of_whole_head if has_scalp else stripped_brain
    for _ in range(2):  # The brain shows the shading, and less shading shows the brain.
        brain = brain_in(coarse / gain, outline)
        muscle = _muscle(coarse / gain, brain, outline, has_scalp)
        gain, _ = fitted_gain(coarse, gain, _inner_cerebrum(coarse / gain, brain), muscle)
    # Judged before the gain is fitted to what looks like white matter, which presumes the answer.
    _check_contrast(coarse / gain, brain)
    for _ in range(3):
        gain, muscle_level = fitted_gain(coarse, gain, _white_matter(coarse / gain, brain), muscle)
    brain = brain_in(coarse / gain, outline)

    inside = grown(head, 1)
    if is_fine:
        gain = doubled(gain, t1.shape)
        brain, inside = doubled(brain, t1.shape) > 0.5, doubled(inside, t1.shape) > 0.5
    t1 = t1 / gain * inside
    pure = _intensities(t1, brain, muscle_level, voxel_mm)
    inner = ~grown(~brain, 20 / voxel_mm)
    fractions = tissue_fractions(t1, brain, np.full(3, voxel_mm), pure, inner)
    if not has_scalp:  # What a mask leaves of vessels and marrow is nothing to track.
        fractions["other"] += fractions["fat"]
        fractions["fat"][:] = 0
    return fractions


def _head_and_rough_gain(t1: Image) -> tuple[Mask, Image]:
    """The head, and a gain that is good enough to find its brain.

    Shading hides the dim parts of a head, so the two are found in turn.
    """
    head = _solid(t1 > 0.12)
    area = np.trim_zeros(head.sum(axis=(0, 1)))
    if area[-round(100 / COARSE_MM) :].sum() * COARSE_MM**3 / 1000 > _VAULT_ML:
        raise InputError(
            "its background is as bright as tissue, as in an MP2RAGE image; set all that lies "
            "outside the head to 0"
        )
    noise = 3 * float(np.median(t1[~head])) + 0.01
    gain = np.full_like(t1, np.median(t1[head]))
    for _ in range(2):
        inner = ~grown(~head, 12 / COARSE_MM) & (t1 > np.maximum(0.3 * gain, noise))
        is_high = HeadOutline(head).below_crown_mm < 90
        cerebrum = t1[inner & is_high]
        if len(cerebrum) < 5000 or np.std(cerebrum) < 0.01 * np.mean(cerebrum):
            raise InputError(f"no brain is found below its crown; {ADVICE}")
        white, rest = EvenTissue(inner & is_high, 0.8, 0.08), EvenTissue(inner & ~is_high, 0.5, 0.2)
        gain, _ = fitted_gain(t1, gain, white, rest)
        gain = np.maximum(gain, 0.7 * gain[inner].min())
        head = _solid(t1 > np.maximum(_TISSUE * gain, min(noise, 0.12)))
    return head, gain


def _solid(tissue: Mask) -> Mask:
    return closed(largest_part(tissue), 4 / COARSE_MM)


def _inner_cerebrum(t1: Image, brain: Mask) -> EvenTissue:
    """Each block here has white matter at its bright end, as cortex and cerebellum do not."""
    low, high = HeadOutline(brain).extent(2)
    is_high = np.arange(t1.shape[2]) > 0.7 * low + 0.3 * high
    inner = ~grown(~brain, 8 / COARSE_MM)
    return EvenTissue(inner & is_high & (t1 > 0.3), quantile=0.9, error=0.04)


def _white_matter(t1: Image, brain: Mask) -> EvenTissue:
    """All the white matter that shows with the gain so far."""
    pure = Intensities.of_brain(t1[brain])
    is_white = ndimage.gaussian_filter(t1, 0.7) > (pure.grey + pure.white) / 2
    return EvenTissue(brain & is_white & (t1 > pure.grey), quantile=0.75, error=0.03)


def _muscle(t1: Image, brain: Mask, outline: HeadOutline, has_scalp: bool) -> EvenTissue:
    """Away from skin, bone and air, the darker tissue of the face and neck is muscle."""
    solid = (outline.depth_mm > 8) & ~grown(t1 <= 0.3, 1) & ~grown(brain, 8 / COARSE_MM)
    return EvenTissue(solid & (outline.below_crown_mm > 100) & has_scalp, quantile=0.35, error=0.1)


def _intensities(t1: Image, brain: Mask, muscle: float, voxel_mm: float) -> Intensities:
    """The pure tissues of an image in which white matter is about 1."""
    pure = Intensities.of_brain(t1[brain])
    # Otsu's middle class of a dark cortex is mostly mixtures, and its peak is the pure tissue.
    grey = min(pure.grey, grey_peak(t1[~grown(~brain, 4 / voxel_mm)]))

    lean = 1.1 * muscle
    fatty = t1[~brain & (t1 > lean + 0.3)]
    fat = max(lean + 0.6, float(np.percentile(fatty, 60)) if len(fatty) else 0)
    return replace(pure, grey=grey, lean=lean, fat=fat)


def _check_contrast(t1: Image, brain: Mask) -> None:
    """With T1 weighting, white matter is the brightest tissue of the brain. Four signs tell."""

    def at(depth_mm: Floats, low: float, high: float, percentile: float = 60) -> float:
        shell = t1[(low < depth_mm) & (depth_mm <= high)]
        return float(np.percentile(shell, percentile)) if len(shell) else math.nan

    (box,) = ndimage.find_objects(brain.astype(np.uint8))
    t1, brain = np.pad(t1[box], 1), np.pad(brain[box], 1)
    depth_mm = COARSE_MM * ndimage.distance_transform_edt(brain)
    has_dark_rim = at(depth_mm, 14, 30) > 1.03 * at(depth_mm, 2, 6)

    # Depths below sulci and ventricles tell cortex from white matter.
    darkest = min(0.5 * float(np.percentile(t1[brain], 70)), 0.7 * grey_peak(t1[brain]))
    solid = brain & (t1 > darkest)
    solid_mm = COARSE_MM * ndimage.distance_transform_edt(solid)
    depth_mm = solid_mm * (np.arange(brain.shape[2]) > 0.45 * brain.shape[2])  # The cerebrum.
    white = at(depth_mm, np.percentile(depth_mm[depth_mm > 0], 80) - 0.01, math.inf, 70)
    has_bright_edge = at(depth_mm, 0, 2, 80) > 0.89 * white

    # A blurred edge is dark with any weighting, but a bright cortex then shows beneath it.
    has_bright_cortex = any(at(depth_mm, low, low + 2) > 1.025 * white for low in (2, 4, 6))

    # More blur hides that too, but little inside is darker, and nuclei or lesions are brighter.
    inner = ndimage.gaussian_filter(t1, 1)[solid_mm > np.percentile(solid_mm[solid], 70) - 0.01]
    darker, _, brighter = np.abs(np.percentile(inner, [5, 50, 95]) / np.median(inner) - 1)
    has_bright_nuclei = brighter > max(0.025, (0.45 if darker < 0.11 else 1.6) * darker)

    if not has_dark_rim or has_bright_edge or has_bright_cortex or has_bright_nuclei:
        raise InputError(
            f"its white matter is no brighter than its grey matter, as in a FLAIR or T2; {ADVICE}"
        )
