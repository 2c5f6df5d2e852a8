"""Tissues from a T1-weighted head, once its brain is found and its shading is removed.

A voxel of intensity I between two pure intensities a and b holds `(I - a) / (b - a)` of the second
tissue. The brain's classes come from Otsu's thresholds (1979, IEEE Trans Syst Man Cybern 9:62).
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from skimage.filters import threshold_multiotsu

from motion_models.poses import Floats
from twin.anatomy.grid import Image
from twin.anatomy.upright import Mask, closed, doubled, grown, halved, largest_part, neck_fade
from twin.errors import InputError

_CSF_LAYER_MM = 2.5
_LINING_MM = 2.0
_COARSE_MM = 2.0
_BRAIN_ML = (250, 2500)
_BRIDGES_MM = (3, 4, 5, 6)
"""Half the widths of the bridges between brain and scalp that are cut, in the order tried."""
_LEVELS = (0.5, 0.55, 0.6, 0.65, 0.7, 0.75, 0.8, 0.85)
"""The least brightness of brain, as a share of white matter's, in the order tried. Averaging many
heads lightens the skull, so an average needs a higher level than one person does."""
_COVERED, _BARED = 0.002, 0.04
"""The share of a brain that may lie at the head's surface, and at a face that was cut away."""
_BRAIN_HEIGHT_MM = 140
_VAULT_ML = 2800
"""More than the top 100 mm of any head."""
_MEND = "give a T1-weighted whole head, or segment it and use contains: labels"


def tissue_fractions(t1: Image, brain: NDArray[np.bool_], voxel_mm: Floats) -> dict[str, Image]:
    """Each tissue's share of each voxel, for arrays in RAS order with no shading."""
    csf, grey, white = _pure_intensities(t1[brain])
    outside_mm = ndimage.distance_transform_edt(~brain, sampling=voxel_mm)
    cranium = _ramp(
        ndimage.gaussian_filter(outside_mm, 1.0 / voxel_mm), _CSF_LAYER_MM + 1, _CSF_LAYER_MM - 1
    )

    # A pure tissue varies a little in intensity, so each keeps a plateau.
    solid = _ramp(t1, csf + 0.1 * (grey - csf), grey - 0.1 * (grey - csf))
    myelin = _ramp(t1, grey + 0.15 * (white - grey), white - 0.15 * (white - grey))
    myelin *= _ramp(outside_mm, 2.0, 0.0)
    # Where white matter meets a ventricle, their mixture is as bright as grey matter.
    near = 2 * (_LINING_MM // voxel_mm).astype(int) + 1
    lining = ndimage.maximum_filter(myelin, near) > 0.9
    lining &= ndimage.minimum_filter(solid, near) < 0.05
    lining = ndimage.gaussian_filter((lining & brain).astype(np.float32), 0.7 / voxel_mm)
    solid += lining * (_ramp(t1, csf, white) - solid)
    myelin += lining * (1 - myelin)
    fluid = np.where(brain, 1 - solid, (1 - solid) * _ramp(t1, 0.3 * csf, 0.8 * csf))

    fat = _ramp(t1, grey, grey + 0.62 * white)
    soft = _ramp(t1, 0.6 * csf, 0.85 * grey)
    neck = neck_fade(t1.shape[2], voxel_mm[2])
    return {
        "fat": neck * (1 - cranium) * fat,
        "white": neck * cranium * solid * myelin,
        "grey": neck * cranium * solid * (1 - myelin),
        "csf": neck * cranium * fluid,
        "other": neck * (1 - cranium) * soft * (1 - fat),
    }


def _pure_intensities(brain: Image) -> tuple[float, float, float]:
    """CSF is nearly all mixed with cortex, so it is read from the dark tail, not from a mode."""
    dark, bright = threshold_multiotsu(brain, classes=3)
    grey = np.median(brain[(brain > dark) & (brain <= bright)])
    white = np.percentile(brain[brain > bright], 65)
    return float(max(np.percentile(brain, 1), 0.1 * grey)), float(grey), float(white)


def _ramp(values: Image | Floats, zero_at: float, one_at: float) -> Image:
    return np.clip((values - zero_at) / (one_at - zero_at), 0, 1).astype(np.float32)


def t1_fractions(t1: Image, voxel_mm: float) -> dict[str, Image]:
    """Each tissue's share of each voxel, for an array in RAS order with voxels of 1 or 2 mm."""
    t1 = t1 - np.percentile(t1[::2, ::2, ::2], 1)
    t1 = np.maximum(t1 / np.percentile(t1[::2, ::2, ::2], 99), 0, dtype=np.float32)
    is_fine = voxel_mm < _COARSE_MM
    coarse = halved(t1) if is_fine else t1
    head = closed(largest_part(coarse > 0.12), 4 / _COARSE_MM)
    area = np.trim_zeros(head.sum(axis=(0, 1)))
    if area[-round(100 / _COARSE_MM) :].sum() * _COARSE_MM**3 / 1000 > _VAULT_ML:
        raise InputError(
            "its background is as bright as tissue, as in an MP2RAGE image; set all that lies "
            "outside the head to 0"
        )

    # A plane is enough to find the brain; its white matter then shows the shading more exactly.
    shading = _shading(coarse, head & (coarse > 0.12), degree=1)
    for _ in range(2):
        brain = _brain(coarse / shading, head)
        for _ in range(3):
            shading = _shading(coarse, _white_matter(coarse / shading, brain), degree=2)
    _check_contrast(coarse / shading, brain)

    inside = grown(head, 1)
    if is_fine:
        shading = doubled(shading, t1.shape)
        brain, inside = doubled(brain, t1.shape) > 0.5, doubled(inside, t1.shape) > 0.5
    return tissue_fractions(t1 / shading * inside, brain, np.full(3, voxel_mm))


def _brain(t1: Image, head: Mask) -> Mask:
    """What is as bright as grey or white matter, less all that hangs on by thin bridges."""
    depth_mm = _COARSE_MM * ndimage.distance_transform_edt(np.pad(head, 1))[1:-1, 1:-1, 1:-1]
    below_crown_mm = _COARSE_MM * (_extent(head, 2)[1] - np.arange(t1.shape[2]))
    deep = (depth_mm > 25) & (below_crown_mm < 75)
    if deep.sum() < 1000 or len(np.unique(t1[deep])) < 3:
        raise InputError(f"no brain is found below its crown; {_MEND}")
    white = np.percentile(t1[deep], 80)
    surface = depth_mm < 9
    back, front = _extent(head, 1)
    face = (np.arange(t1.shape[1])[:, None] > back + 0.3 * (front - back)) & (below_crown_mm > 45)
    scalp = (depth_mm < 7) & ~face & (below_crown_mm < 110)
    has_no_neck = _has_no_neck(head)

    for level in _LEVELS:
        parenchyma = head & (t1 > level * white) & (t1 < 1.25 * white)
        may_be_stripped, defaced = has_no_neck and level == _LEVELS[0], []
        for bridge_mm in _BRIDGES_MM:
            parts, count = ndimage.label(~grown(~parenchyma, bridge_mm / _COARSE_MM))
            sizes = np.bincount(parts[deep], minlength=count + 1)
            sizes[0] = 0
            core = (sizes > 0.2 * sizes.max())[parts]
            exposed, size = core & surface, core.sum()
            may_be_brain = (
                np.sum(exposed & ~face) < _COVERED * size
                and exposed.sum() < _BARED * size
                and _is_brain_shaped(core)
            )
            if not size or not (may_be_brain or may_be_stripped):
                continue
            reached = grown(core, (bridge_mm + 3) / _COARSE_MM) & parenchyma
            brain = closed(ndimage.binary_propagation(core, mask=reached), 6 / _COARSE_MM)
            if may_be_stripped and brain.sum() > 0.85 * head.sum():
                return head
            fills_skull = brain[deep].mean() > 0.7 and scalp[brain].mean() < _COVERED
            if may_be_brain and fills_skull and _is_brain_sized(brain):
                # A raised level cuts through the cortex, by some 2 mm for each tenth.
                cortex = head & (t1 > _LEVELS[0] * white) & (t1 <= level * white)
                brain |= cortex & grown(brain, 20 * (level - _LEVELS[0]) / _COARSE_MM + 0.01)
                if exposed.sum() < _COVERED * size:
                    return brain
                defaced.append(brain)
        if defaced:
            return defaced[0]
    raise InputError(f"its brain cannot be told from the rest of the head; {_MEND}")


def _extent(mask: Mask, axis: int) -> tuple[int, int]:
    indices = np.flatnonzero(np.moveaxis(mask, axis, 0).any(axis=(1, 2)))
    return int(indices[0]), int(indices[-1])


def _has_no_neck(head: Mask) -> bool:
    """Whether it could be a brain alone, which is short and ends in its stem."""
    area = head.sum(axis=(0, 1))
    return _is_brain_sized(head) and _share_too_low(head) < 0.05 and area[0] < 0.4 * area.max()


def _is_brain_shaped(core: Mask) -> bool:
    """A brain is short and nearly an ellipsoid; with muscle of the face or neck it is neither."""
    points = np.argwhere(core)
    if len(points) < 1000:
        return False
    offsets = points - points.mean(axis=0)
    # On the surface of a solid ellipsoid, the squared Mahalanobis distance is 5.
    radii = np.sqrt(np.sum(offsets @ np.linalg.pinv(np.cov(offsets.T)) * offsets, axis=1) / 5)
    return bool(np.mean(radii > 1.25) < 0.003) and _share_too_low(core) < 0.01


def _share_too_low(mask: Mask) -> float:
    area = np.trim_zeros(mask.sum(axis=(0, 1)))
    return float(area[: -round(_BRAIN_HEIGHT_MM / _COARSE_MM)].sum() / area.sum())


def _is_brain_sized(mask: Mask) -> bool:
    return bool(_BRAIN_ML[0] < mask.sum() * _COARSE_MM**3 / 1000 < _BRAIN_ML[1])


def _white_matter(t1: Image, brain: Mask) -> Mask:
    _, bright = threshold_multiotsu(t1[brain], classes=3)
    return np.asarray(ndimage.binary_erosion(brain & (t1 > bright)))


def _shading(t1: Image, uniform: Mask, degree: int) -> Image:
    """The gain `exp(P(x, y, z))`: the polynomial P is fitted to log I where I should be uniform."""
    points = np.argwhere(uniform)
    if len(points) < 100:
        raise InputError(f"no white matter is found in it; {_MEND}")
    middle, spread = points.mean(axis=0), points.std(axis=0) + 1
    x, y, z = np.ix_(
        *((np.arange(n) - m) / s for n, m, s in zip(t1.shape, middle, spread, strict=True))
    )
    terms = [x * 0 + 1, x, y, z]
    if degree == 2:  # Curvature is not carried far beyond the voxels that show it.
        x, y, z = (np.clip(axis, -2.5, 2.5) for axis in (x, y, z))
        terms += [x * x, y * y, z * z, x * y, x * z, y * z]
    design = np.column_stack([np.broadcast_to(term, t1.shape)[uniform] for term in terms])
    weights = np.linalg.lstsq(design, np.log(t1[uniform]))[0]
    return np.asarray(np.exp(sum(w * t for w, t in zip(weights, terms, strict=True))), np.float32)


def _check_contrast(t1: Image, brain: Mask) -> None:
    """With T1 weighting, white matter is the brightest tissue of the brain. Three signs tell."""

    def at(depth_mm: Floats, low: float, high: float) -> float:
        shell = t1[(low < depth_mm) & (depth_mm <= high)]
        return float(np.percentile(shell, 60)) if len(shell) else math.nan

    depth_mm = _COARSE_MM * ndimage.distance_transform_edt(brain)
    has_dark_rim = at(depth_mm, 14, 30) > 1.03 * at(depth_mm, 2, 6)

    # A blurred edge is dark with any weighting, so look at each depth below sulci and ventricles.
    solid = brain & (t1 > 0.6 * np.percentile(t1[brain], 60))
    depth_mm = _COARSE_MM * ndimage.distance_transform_edt(solid)
    inner_mm, deepest_mm = np.percentile(depth_mm[solid], [70, 90]) - 0.01
    white = at(depth_mm, deepest_mm, math.inf)
    has_bright_cortex = any(at(depth_mm, low, low + 2) > 1.025 * white for low in (0, 2, 4, 6))

    # Blur can hide a bright cortex, but then little inside is darker, and the nuclei are brighter.
    inner = ndimage.gaussian_filter(t1, 1)[depth_mm > inner_mm]
    darker, _, brighter = np.abs(np.percentile(inner, [5, 50, 95]) / np.median(inner) - 1)
    has_bright_nuclei = darker < 0.11 and brighter > max(0.025, 0.45 * darker)

    if not has_dark_rim or has_bright_cortex or has_bright_nuclei:
        raise InputError(
            f"its white matter is no brighter than its grey matter, as in a FLAIR or T2; {_MEND}"
        )
