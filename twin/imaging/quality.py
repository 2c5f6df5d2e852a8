"""Scores of an aligned magnitude image against the still reference."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from skimage.metrics import structural_similarity

from motion_models.poses import Pose, identity
from twin.anatomy.grid import Grid, Image, along_axes
from twin.imaging.sampling import MIN_VOXELS, between
from twin.imaging.selection import Selection
from twin.imaging.tissues import Tissues
from twin.scanner.record import Flags

_CLEARANCE_MM = 6.0
_EDGE_PERCENTILE = 90


@dataclass(frozen=True, eq=False)
class Regions:
    """Parts of the still head, on the image's grid."""

    head: Flags
    """Within the scalp's outline, and clear of the FOV's edges."""
    brain: Flags
    air: Flags
    lesions: Image
    """Weights that favour the lesions' middles; all zero if the image shows none."""
    surround: Flags
    """The white matter next to them."""

    @classmethod
    def of(cls, tissues: Tissues, selection: Selection) -> Self:
        """The regions in this selection's FOV."""
        grid = selection.grid
        matrices = []
        for axis, source_mm in enumerate(tissues.grid.axes_mm):
            apart_mm = np.abs(grid.axes_mm[axis][:, None] - source_mm)
            step_mm = tissues.grid.voxel_mm[axis]
            overlap = np.clip((grid.voxel_mm[axis] / 2 - apart_mm) / step_mm + 0.5, 0, None)
            overlap = np.minimum(overlap, 1)
            total = overlap.sum(axis=1, keepdims=True)
            matrices.append((overlap / np.maximum(total, 1e-9)).astype(np.float32))
        shares = {name: along_axes(share, matrices) for name, share in tissues.maps.items()}
        filled = np.sum(list(shares.values()), axis=0)
        tissue = filled > 0.25 * filled.max()
        outline = between(tissue, 0) & between(tissue, 1) & between(tissue, 2)
        head = outline & (selection.window(grid, identity()) > 0.99)
        box = 2 * np.ceil(_CLEARANCE_MM / grid.voxel_mm).astype(int) + 1
        lesion = shares.get("lesion", np.zeros_like(filled))
        lesions = np.where(head & (lesion > 0.25), lesion**4, 0)
        near = ndimage.maximum_filter(lesions > 0, box)
        surround = near & (lesion < 0.02) & (shares["white"] > 0.9)
        brain = head & (ndimage.maximum_filter(shares["grey"] > 0.2 * filled.max(), 3))
        air = ~ndimage.maximum_filter(outline, box, mode="wrap")
        return cls(head, brain, air, lesions, surround)

    def seen_in(self, selection: Selection, pose: Pose) -> Flags:
        """`head` without what this pose takes out of the FOV, unless that is most of it."""
        seen: Flags = self.head & (selection.window(selection.grid, pose) > 0.99)
        return seen if seen.sum() > self.head.sum() / 2 else self.head


def image_scores(
    image: Image, reference: Image, grid: Grid, regions: Regions, inside: Flags
) -> dict[str, float | None]:
    """Each score by its key in a summary; None where the image has no air or no lesion."""
    error = np.abs(image - reference)
    ghost = error[regions.air].mean() / reference[inside].mean() if regions.air.any() else None
    scores = {
        "image_nrmse": np.sqrt(_mean(error[inside] ** 2) / _mean(reference[inside] ** 2)),
        "image_ghost_level": ghost,
        "image_lesion_contrast": _lesion_contrast(image, regions),
        "image_still_lesion_contrast": _lesion_contrast(reference, regions),
    }
    [box] = ndimage.find_objects(ndimage.maximum_filter(inside, MIN_VOXELS - 1).view(np.uint8))
    image, reference, inside = image[box], reference[box], inside[box]
    scores = {
        "image_ssim": _ssim(image, reference, inside),
        "image_edge_strength": _edge_strength(image, reference, grid, inside),
        **scores,
    }
    return {key: None if value is None else float(value) for key, value in scores.items()}


def _ssim(image: Image, reference: Image, inside: Flags) -> float:
    """The window is 7 voxels wide; a flat image is scored slice by slice."""
    flat = int(np.argmin(image.shape)) if min(image.shape) < MIN_VOXELS - 1 else None
    white = np.percentile(reference[inside], 99)
    _, local = structural_similarity(
        image / white, reference / white, data_range=1, channel_axis=flat, full=True
    )
    return _mean(local[inside])


def _edge_strength(image: Image, reference: Image, grid: Grid, inside: Flags) -> float:
    """The image's slope across the reference's steepest edges, as a share of the reference's."""

    def slopes(values: Image) -> Image:
        axes = [axis for axis in range(3) if values.shape[axis] >= MIN_VOXELS - 1]
        return np.stack([np.gradient(values, axis=a)[inside] / grid.voxel_mm[a] for a in axes])

    still = slopes(reference)
    steepness = np.square(still).sum(axis=0)
    edges = steepness >= np.percentile(steepness, _EDGE_PERCENTILE)
    return float((slopes(image) * still).sum(axis=0)[edges].sum() / steepness[edges].sum())


def _lesion_contrast(image: Image, regions: Regions) -> float | None:
    if not image[regions.surround].any():
        return None
    within = regions.lesions > 0
    lesions = np.average(image[within], weights=regions.lesions[within])
    return float(lesions / image[regions.surround].mean() - 1)


def _mean(values: Image) -> float:
    return float(values.mean(dtype=np.float64))
