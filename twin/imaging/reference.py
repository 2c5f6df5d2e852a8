"""The image of a still head, against which a scan's is scored. It is kept on disk."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Self

from motion_models.caches import kept
from motion_models.poses import Pose, identity
from sequences.protocol import SequenceError
from twin.acquisition.encoding import Samples
from twin.anatomy.head import Head
from twin.disk_cache import Arrays, on_disk
from twin.imaging.alignment import Alignment
from twin.imaging.contrasts import Combined, ImageContrast, PerContrast, rms_magnitude
from twin.imaging.kspace import still_samples, still_tissues
from twin.imaging.parts import Parts
from twin.imaging.plan import ImagePlan
from twin.imaging.quality import Regions, Voxels
from twin.imaging.reconstruction import Sense, homodyne
from twin.imaging.stack import Stack

_LEAST_VOXELS = 32


@dataclass(frozen=True, eq=False)
class Reference:
    """The protocol at its nominal timing, with a still head, a steady field and no noise."""

    combined: Combined
    regions: Regions
    alignment: Alignment

    @classmethod
    def of(cls, parts: Parts, every: Sequence[Regions], images: PerContrast) -> Self | None:
        """From each part's regions. None if the FOV holds too little of the head to be scored."""
        regions = Regions.joined(parts, every)
        if (scored := Voxels.of(parts, regions.head)).where.sum() < _LEAST_VOXELS:
            return None
        magnitude = rms_magnitude(images)
        combined = Combined(images, parts.first.shot, scored.mean(magnitude[scored.where]))
        return cls(combined, regions, Alignment(magnitude, parts, regions.head))


@kept(megabytes=400)
def reference_at_rest(parts: Parts, head: Head, lesions: int) -> Reference:
    """Raises SequenceError if the FOV holds too little of the head to be scored."""
    regions = [Regions(**_regions_at_rest(plan, head, lesions)) for plan in parts.plans]
    images = {
        contrast: parts.join(_image_at_rest(plan, head, lesions, contrast) for plan in parts.plans)
        for contrast in parts.first.contrasts
    }
    if reference := Reference.of(parts, regions, images):
        return reference
    advice = "lower image.resolution_mm" if parts.is_whole else "set image.slab_mm: null"
    raise SequenceError(
        "image: the field of view holds too little of the head; enlarge sequence.fov_mm, "
        f"{advice}, or set image: none"
    )


def reference_through_slices(parts: Parts, stacks: list[Stack], pose: Pose) -> Reference | None:
    """The reference of a head that keeps this pose through the plane of 2D slices."""
    pairs = list(zip(parts.plans, stacks, strict=True))
    regions = [Regions.of(s.shares(pose), p.selection, p.sampling.shown_axis) for p, s in pairs]
    images = {
        contrast: parts.join(_image_of(p, s.still_samples(pose, contrast)) for p, s in pairs)
        for contrast in parts.first.contrasts
    }
    return Reference.of(parts, regions, images)


@on_disk
def _regions_at_rest(plan: ImagePlan, head: Head, lesions: int) -> Arrays:
    if stack := Stack.of(plan, head, lesions):
        shares = stack.shares(identity())
    else:
        shares = still_tissues(plan, head, lesions).shares_on(plan.sampling.grid)
    return vars(Regions.of(shares, plan.selection, plan.sampling.shown_axis))


@on_disk
def _image_at_rest(plan: ImagePlan, head: Head, lesions: int, contrast: ImageContrast) -> Samples:
    if stack := Stack.of(plan, head, lesions):
        return _image_of(plan, stack.still_samples(identity(), contrast))
    return _image_of(plan, still_samples(plan, head, lesions, contrast))


def _image_of(plan: ImagePlan, channels: Iterable[Samples]) -> Samples:
    return homodyne(plan.sampling, Sense(plan.sampling, plan.coils, identity()).image_of(channels))
