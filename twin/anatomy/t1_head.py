"""Tissues from a T1-weighted head alone: its shading is removed and its brain is found first."""

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_multiotsu

from twin.anatomy.grid import Image
from twin.anatomy.outline import Mask, closed, doubled, grown, halved, largest_part
from twin.anatomy.segmentation import tissue_fractions
from twin.errors import InputError

_COARSE_MM = 2.0
_BRAIN_ML = (250, 2500)
_BRIDGES_MM = (3, 4, 5, 6)
"""Half the widths of the bridges between brain and scalp that are cut, in the order tried."""
_MEND = "give a T1-weighted whole head, or segment it and use contains: labels"


def t1_fractions(t1: Image, voxel_mm: float) -> dict[str, Image]:
    """Each tissue's share of each voxel, for an array in RAS order with voxels of 1 or 2 mm."""
    t1 = t1 - np.percentile(t1[::2, ::2, ::2], 1)
    t1 = np.maximum(t1 / np.percentile(t1[::2, ::2, ::2], 99), 0, dtype=np.float32)
    is_fine = voxel_mm < _COARSE_MM
    coarse = halved(t1) if is_fine else t1
    head = closed(largest_part(coarse > 0.12), 4 / _COARSE_MM)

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
    heights = np.arange(t1.shape[2])
    crown = heights[head.any(axis=(0, 1))].max()
    deep = (depth_mm > 25) & (heights > crown - 75 / _COARSE_MM)
    if deep.sum() < 1000 or len(np.unique(t1[deep])) < 3:
        raise InputError(f"no brain is found below its crown; {_MEND}")
    white = np.percentile(t1[deep], 80)
    parenchyma = head & (t1 > 0.5 * white) & (t1 < 1.25 * white)
    clearance_mm = _COARSE_MM * ndimage.distance_transform_edt(parenchyma)

    for bridge_mm in _BRIDGES_MM:
        parts, count = ndimage.label(clearance_mm > bridge_mm)
        sizes = np.bincount(parts[deep], minlength=count + 1)
        sizes[0] = 0
        core = (sizes > 0.2 * sizes.max())[parts]
        reached = grown(core, (bridge_mm + 3) / _COARSE_MM) & parenchyma
        brain = closed(ndimage.binary_propagation(core, mask=reached), 6 / _COARSE_MM)
        if brain.sum() > 0.85 * head.sum() and _is_brain_sized(head):
            return head  # The skull has been stripped.
        if np.sum(core & (depth_mm < 9)) < 0.002 * core.sum() and _is_brain_sized(brain):
            return brain
    raise InputError(f"its brain cannot be told from the rest of the head; {_MEND}")


def _is_brain_sized(mask: Mask) -> bool:
    return bool(_BRAIN_ML[0] < mask.sum() * _COARSE_MM**3 / 1000 < _BRAIN_ML[1])


def _white_matter(t1: Image, brain: Mask) -> Mask:
    _, bright = threshold_multiotsu(t1[brain], classes=3)
    return np.asarray(ndimage.binary_erosion(brain & (t1 > bright)))


def _shading(t1: Image, uniform: Mask, degree: int) -> Image:
    """The smooth gain that best explains the brightness where the head should be uniform."""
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
    depth_mm = _COARSE_MM * ndimage.distance_transform_edt(brain)
    cortex, below = (t1[(low < depth_mm) & (depth_mm <= high)] for low, high in ((2, 6), (14, 30)))
    if not len(below) or np.percentile(below, 60) < 1.05 * np.percentile(cortex, 60):
        raise InputError(f"its white matter is no brighter than its cortex; {_MEND}")
