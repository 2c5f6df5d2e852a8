"""Scores of an aligned image against the still reference."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from scipy import ndimage
from skimage.metrics import structural_similarity

from motion_models.poses import Floats, Pose, identity
from twin.anatomy.grid import Image
from twin.imaging.contrasts import Combined, PerContrast
from twin.imaging.kspace import runs
from twin.imaging.lesions import Observer, lesion_sites
from twin.imaging.parts import Parts
from twin.imaging.sampling import SSIM_VOXELS, Sampling, Selection, every_2_mm, outline_of
from twin.imaging.scores import ImageScores
from twin.scanner.record import Flags, Integers

_CLEARANCE_MM = 6.0
_SSIM_VOXELS_AT_ONCE = 3_000_000
_NOISE_VOXELS = 500_000
_PATCH_VOXELS = 2_500_000
_LEAST_SITES = 20
_EDGE_PERCENTILE = 90


@dataclass(frozen=True, eq=False)
class Voxels:
    """The voxels that are scored, and what each counts for; with no weights, all count alike."""

    where: Flags
    weights: Image | None

    @classmethod
    def of(cls, parts: Parts, where: Flags) -> Self:
        if parts.weights is None:
            return cls(where, None)
        where = where & (parts.weights > 0)
        return cls(where, parts.weights[where])

    def mean(self, values: Image) -> float:
        """The mean of a value for each of these voxels."""
        return float(np.average(values, weights=self.weights))

    def nrmse(self, values: Image, reference: Image) -> float:
        error = self.mean((values - reference) ** 2)
        return math.sqrt(error / max(self.mean(reference**2), 1e-60))


@dataclass(frozen=True, eq=False)
class Regions:
    """Parts of the still head, on the image's grid."""

    head: Flags
    """Within the scalp's outline, and clear of the FOV's edges and of any slab's."""
    near_head: Flags
    """All that the head's SSIM windows reach."""
    brain: Flags
    air: Flags
    """A voxel about every 2 mm."""
    csf: Flags
    white: Flags
    parenchyma: Flags
    """White and grey matter. These three are all but pure."""
    around_lesions: Flags
    """Pure white matter, with the lesions in it."""
    lesions: Integers
    """(lesions, 3): the voxel of each that the image shows."""
    lesion_free: Integers
    """Voxels as deep in white matter that hold none."""

    @classmethod
    def of(cls, shares: dict[str, Image], selection: Selection, shown_axis: int) -> Self:
        """The regions in this selection's FOV, from each tissue's share of its voxels."""
        grid = selection.grid
        scored = selection.slab.scored(grid) if selection.slab else np.True_
        filled = np.asarray(sum(shares.values()))
        outline = outline_of(filled, selection.selecting_axes)
        head = outline & (selection.window(grid, identity()) > 0.99) & scored
        near_head = ndimage.maximum_filter(head, SSIM_VOXELS)
        brain = head & (ndimage.maximum_filter(shares["grey"] > 0.2 * filled.max(), 3))
        box = 2 * np.ceil(_CLEARANCE_MM / grid.voxel_mm).astype(int) + 1
        air = np.zeros_like(head)
        air[every_2_mm(grid)] = True
        air &= ~ndimage.maximum_filter(outline, box, mode="wrap") & scored
        csf, white = (head & (shares[tissue] > 0.95) for tissue in ("csf", "white"))
        parenchyma = head & (shares["white"] + shares["grey"] > 0.95)
        sites = lesion_sites(shares, head, grid, shown_axis)
        return cls(head, near_head, brain, air, csf, white, parenchyma, *sites)

    @classmethod
    def joined(cls, parts: Parts, every: Sequence[Self]) -> Self:
        """The regions of all parts, from each one's."""
        offset = np.multiply(parts.first.sampling.grid.shape, np.arange(3) == parts.axis)
        fields = {}
        for name in vars(every[0]):
            each = [getattr(regions, name) for regions in every]
            if each[0].dtype == bool:
                fields[name] = parts.join(each)
            else:
                fields[name] = np.vstack([voxels + n * offset for n, voxels in enumerate(each)])
        return cls(**fields)

    def seen_in(self, parts: Parts, pose: Pose) -> Flags:
        """`head` without what this pose takes out of the FOV, unless that is most of it."""
        windows = (plan.selection.window(plan.sampling.grid, pose) > 0.99 for plan in parts.plans)
        seen: Flags = self.head & parts.join(windows)
        return seen if seen.sum() > self.head.sum() / 2 else self.head


def image_scores(
    image: Image, reference: Image, sampling: Sampling, regions: Regions, scored: Voxels
) -> tuple[ImageScores, dict[str, Floats]]:
    """Each score by its key in a summary, and two of them for each of any 2D slices."""
    inside = scored.where
    values, still = image[inside], reference[inside]
    ghosts = np.abs(image[regions.air] - reference[regions.air])
    [box] = ndimage.find_objects(regions.near_head.view(np.uint8))
    boxed = image[box], reference[box], inside[box]
    ssim = _ssim(*boxed, float(np.percentile(still, 99)), sampling.slice_axis)
    scores: ImageScores = {
        "image_ssim": 1 - scored.mean(1 - ssim),
        "image_edge_strength": _edge_strength(*boxed, sampling),
        "image_nrmse": scored.nrmse(values, still),
        "image_ghost_level": _mean(ghosts) / scored.mean(still) if ghosts.size else None,
        "image_csf_signal": _csf_signal(image, regions),
        "image_still_csf_signal": _csf_signal(reference, regions),
    }
    by_slice = {}
    if (axis := sampling.slice_axis) is not None:
        total = partial(np.bincount, np.nonzero(inside)[axis], minlength=image.shape[axis])
        with np.errstate(invalid="ignore"):
            by_slice = {
                "image_ssim": total(ssim) / total(),
                "image_nrmse": np.sqrt(total((values - still) ** 2) / total(still**2)),
            }
    return scores, by_slice


def contrast_scores(
    image: Combined, still: Combined, regions: Regions, scored: Voxels
) -> ImageScores:
    """The error of each TE's image, and the RMS error of any T1 map in white and grey matter."""
    pairs, inside = zip(image.by_echo(), still.by_echo(), strict=True), scored.where
    errors = [scored.nrmse(own.image[inside], expected.image[inside]) for own, expected in pairs]
    scores: ImageScores = {"image_nrmse_by_echo": errors}
    t1_ms, still_ms = (each.at(inside & regions.parenchyma).t1_ms for each in (image, still))
    if t1_ms is not None and still_ms is not None:
        squares = (t1_ms - still_ms) ** 2
        scores["image_t1_error_ms"] = math.sqrt(_mean(squares)) if squares.size else None
    return scores


class NoiseScores:
    """The SNR and the lesions' scores. It keeps a few voxels, so that the volumes can be let go."""

    def __init__(
        self, image: Combined, still: Combined, regions: Regions, scored: Voxels, observer: Observer
    ) -> None:
        voxels, sites = np.flatnonzero(scored.where), regions.lesion_free
        some = voxels[:: 1 + len(voxels) // _NOISE_VOXELS]
        self._some = np.unravel_index(some, scored.where.shape)
        self._signal, self._mean = image.at(self._some), scored.mean(image.image[scored.where])
        self._observer, at = observer, observer.patches(regions.lesions)
        pure = regions.around_lesions[at]
        self._lesions = [observer.mean_lesion(each.image[at], pure) for each in (image, still)]
        step = 1 + len(sites) * len(observer.offsets) // _PATCH_VOXELS
        self._free = observer.patches(sites[::step])
        self._patches = image.at(self._free), still.at(self._free)

    def scores(self, noise: PerContrast, still_noise: PerContrast) -> ImageScores:
        """The scores of the image and of the still one, each with its noise.

        The observer's background is that noise, and the artefact: the image less the still one.
        """
        sd = float(self._signal.noise_from(noise, self._some).std())
        (seen, level), (expected, still_level) = self._lesions
        scores: ImageScores = {
            "image_lesion_contrast": float(seen[0] / level) if level and still_level else None,
            "image_still_lesion_contrast": float(expected[0] / still_level)
            if still_level
            else None,
            "image_lesion_detectability": None,
            "image_still_lesion_detectability": None,
            "image_snr": self._mean / sd if sd else None,
        }
        (image, still), d_prime = self._patches, self._observer.detectability
        if still_level and len(image.image) >= _LEAST_SITES:
            background = image.noise_from(noise, self._free), image.image - still.image
            plain = still.noise_from(still_noise, self._free)
            scores["image_lesion_detectability"] = d_prime(expected, seen, *background)
            scores["image_still_lesion_detectability"] = d_prime(expected, expected, plain)
        return scores


def _ssim(
    image: Image, reference: Image, inside: Flags, white: float, slice_axis: int | None
) -> Image:
    """At each voxel inside, in 7-voxel windows that are 2D for slices or a flat image.

    Wang et al. (2004), IEEE Trans Image Process 13:600.
    """
    flat = slice_axis
    if flat is None and min(image.shape) < SSIM_VOXELS:
        flat = int(np.argmin(image.shape))
    found, overlap = [], SSIM_VOXELS
    for run in runs(len(image), _SSIM_VOXELS_AT_ONCE // image[0].size):
        wider = np.s_[max(run.start - overlap, 0) : run.stop + overlap]
        pair = image[wider] / white, reference[wider] / white
        _, local = structural_similarity(*pair, data_range=1, channel_axis=flat, full=True)
        found.append(local[run.start - wider.start : run.stop - wider.start][inside[run]])
    return np.concatenate(found)


def _edge_strength(image: Image, reference: Image, inside: Flags, sampling: Sampling) -> float:
    """`Σ ∇image·∇reference / Σ |∇reference|²`, over the reference's steepest edges."""
    steepness, product = np.zeros((2, np.count_nonzero(inside)), np.float32)
    for axis, step_mm in enumerate(sampling.grid.voxel_mm.tolist()):
        if image.shape[axis] >= SSIM_VOXELS and axis != sampling.slice_axis:
            own, still = (np.gradient(v, step_mm, axis=axis)[inside] for v in (image, reference))
            steepness += still**2
            product += own * still
    edges = steepness >= np.percentile(steepness, _EDGE_PERCENTILE)
    return float(product[edges].sum() / steepness[edges].sum())


def _csf_signal(image: Image, regions: Regions) -> float | None:
    if not regions.csf.any() or not image[regions.white].any():
        return None
    return _mean(image[regions.csf]) / _mean(image[regions.white])


def _mean(values: Image) -> float:
    return float(values.mean(dtype=np.float64))
