"""How a protocol will be imaged, or why it cannot be. All of it is known before the scan."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from motion_models.poses import Floats
from sequences.blocks import Shot, shot_of
from sequences.magnetisation import PROTON_DENSITY, centre_signals
from sequences.protocol import ScanProtocol, SequenceError, Times
from sequences.slices import Slices
from twin.acquisition.coils import LEAST_CONDITIONING, Coils
from twin.anatomy.head import TISSUES, Head
from twin.imaging.contrasts import ImageContrast, contrasts_of
from twin.imaging.sampling import MIN_VOXELS, Sampling, Selection
from twin.imaging.settings import ImageSettings

MAX_VOXELS = 250_000_000
"""Of all contrasts together."""
MAX_POINTS = 4_000_000_000
"""The most points at which the head's spectrum is read, for all coils and contrasts."""
MAX_HELD_SAMPLES = 500_000_000
"""Of all coils, where they are held at once: for slices, raw data or retrospective correction."""
MAX_SLICE_TRAINS = 20_000

_COIL_COUNTS = (16, 12, 9, 8, 6, 4)
_LEAST_SPAN_MM = 150.0
_CROSSING_MM = (40.0, 8.0, 12.0)
_LEAST_SIGNAL = 1e-5
_NO_IMAGE = "or set image: none"


@dataclass(frozen=True, eq=False)
class ImagePlan:
    """What every image of one protocol shares."""

    protocol: ScanProtocol
    sampling: Sampling
    selection: Selection
    coils: Coils
    contrasts: tuple[ImageContrast, ...]
    crossing_mm: Floats
    """Where the planes that reports show cross."""

    @property
    def shot(self) -> Shot:
        """The protocol's blocks at their nominal times."""
        return shot_of(self.protocol)

    @property
    def is_coarse(self) -> bool:
        """Whether its voxels are larger than the protocol's."""
        own_mm = np.divide(self.protocol.fov_mm, self.protocol.matrix)
        axes = [self.sampling.readout_axis, *self.sampling.encoded_axes]
        return bool((self.sampling.grid.voxel_mm[axes] > 1.001 * own_mm[: len(axes)]).any())

    def echoes_of(self, contrast: ImageContrast) -> Times:
        """For each line, which of its shot's echoes reads it in this contrast."""
        return self.sampling.echo + contrast.train * self.protocol.echoes


@lru_cache(maxsize=4)
def check_head(head: Head) -> None:
    """Refuse a head with no brain, such as one made from a fat image."""
    if not any(head.parts[TISSUES.index(tissue)].any() for tissue in ("white", "grey")):
        raise SequenceError(
            "image: the head has no white or grey matter to show. If its file is a T1 image, set "
            f"head.contains: t1. Otherwise give one of labels or of T1 weighting, {_NO_IMAGE}"
        )


def plan_image(protocol: ScanProtocol, settings: ImageSettings) -> ImagePlan:
    """Raises SequenceError if the image would be aliased, empty or past the limits."""
    if protocol.merged_slices > 1:
        raise SequenceError(
            f"image: a train reads several of the {protocol.merged_slices} slices, so they are "
            "simulated as one, which has no true image. Leave out any sequence.echoes, or write "
            f"one slice as a file of its own, {_NO_IMAGE}"
        )
    resolution_mm = None if settings.resolution_mm == "native" else settings.resolution_mm
    plan = _plan(protocol, resolution_mm, settings.coils, settings.t2_star_decay)
    _check_samples(plan, settings)
    return plan


@lru_cache(maxsize=8)
def _plan(
    protocol: ScanProtocol, resolution_mm: float | None, count: int | None, t2_star_decay: bool
) -> ImagePlan:
    contrasts = contrasts_of(protocol, t2_star_decay)
    sampling = Sampling.of(protocol, resolution_mm)
    selection = Selection(sampling.grid, sampling.slice_axis)
    _check_voxels(sampling, len(contrasts))
    _check_coverage(sampling)
    if protocol.slices:
        _check_slices(protocol.slices, sampling, protocol.echoes)
    signals = [centre_signals(shot_of(protocol), tissue) for tissue in PROTON_DENSITY]
    if np.abs(signals).max() < _LEAST_SIGNAL:
        echo = protocol.centre_echo
        raise SequenceError(
            f"image: no tissue has signal left at the centre of k-space, in echo {echo + 1}; "
            f"shorten the train, {_NO_IMAGE}"
        )
    coils = _coils(sampling, count)
    crossing_mm = np.clip(_CROSSING_MM, -sampling.grid.size_mm / 4, sampling.grid.size_mm / 4)
    return ImagePlan(protocol, sampling, selection, coils, contrasts, crossing_mm)


def _check_voxels(sampling: Sampling, contrasts: int) -> None:
    if math.prod(shape := sampling.grid.shape) * contrasts > MAX_VOXELS:
        raise SequenceError(
            f"image: {_by(shape)} voxels{f' in {contrasts} contrasts' * (contrasts > 1)} pass the "
            f"limit of {MAX_VOXELS:,}; raise image.resolution_mm, {_NO_IMAGE}"
        )


def _check_samples(plan: ImagePlan, settings: ImageSettings) -> None:
    sampling, contrasts = plan.sampling, len(plan.contrasts)
    samples = len(plan.coils) * len(sampling.lines) * sampling.grid.shape[sampling.readout_axis]
    points = samples * contrasts * len(plan.selection.waves()[0])
    is_held = settings.retrospective or plan.protocol.slices is not None
    held = samples * (contrasts if settings.raw else is_held)
    for count, limit, what in (
        (points, MAX_POINTS, "k-space points"),
        (held, MAX_HELD_SAMPLES, "samples in memory"),
    ):
        if count > limit:
            raise SequenceError(
                f"image: {_by(sampling.grid.shape)} voxels need {count:,} {what}, past the limit "
                f"of {limit:,}; raise image.resolution_mm, lower image.coils, {_NO_IMAGE}"
            )


def _check_slices(slices: Slices, sampling: Sampling, echoes: int) -> None:
    if np.ptp(np.append(np.diff(slices.centres_mm), slices.spacing_mm)) > 0.01 * slices.spacing_mm:
        raise SequenceError(
            f"image: the slices are unevenly spaced, so they make no volume; space them evenly, "
            f"{_NO_IMAGE}"
        )
    trains = len(np.unique(sampling.shot * slices.slots + sampling.echo // echoes))
    if trains > MAX_SLICE_TRAINS:
        raise SequenceError(
            f"image: its lines come from {trains:,} slices' trains, past the limit of "
            f"{MAX_SLICE_TRAINS:,}; use fewer slices or averages, {_NO_IMAGE}"
        )


def _check_coverage(sampling: Sampling) -> None:
    shape, covered = sampling.grid.shape, sampling.covered
    if min(shape[sampling.readout_axis], max(shape[a] for a in sampling.encoded_axes)) < MIN_VOXELS:
        raise SequenceError(
            f"image: {_by(shape)} voxels are too few; it needs {MIN_VOXELS} along the readout and "
            f"one more axis. Use a larger matrix or a finer image.resolution_mm, {_NO_IMAGE}"
        )
    if covered.mean() < 0.15 or not covered[covered.shape[0] // 2, covered.shape[1] // 2]:
        raise SequenceError(
            f"image: the sequence's {len(sampling.lines):,} lines miss the centre of k-space or "
            f"most of its {_by(covered.shape)} plane; sample all of it, {_NO_IMAGE}"
        )


def _coils(sampling: Sampling, count: int | None) -> Coils:
    """One coil for a fully sampled image and 16 for an undersampled one, unless a count is given.

    The fewest that unfold it would leave the ghosts to the luck of their layout: each coil sees
    only its own part of the head, so an array suppresses ghosts along the axes that it tiles.
    It gets fewer only where no layout of 16 unfolds it.
    """
    totals = (count,) if count else _COIL_COUNTS if sampling.skips_lines else (1,)
    for total in totals:
        if (coils := _array(sampling, total)) is not None:
            return coils
    undersampling = f"this {_by(sampling.acceleration)} undersampling"
    if count:
        raise SequenceError(
            f"image.coils: {count} cannot unfold {undersampling}; give more, or leave the key out"
        )
    raise SequenceError(
        f"image: {totals[0]} coils cannot unfold {undersampling}; "
        f"lower sequence.acceleration, give more image.coils, {_NO_IMAGE}"
    )


def _array(sampling: Sampling, total: int) -> Coils | None:
    """The squarest layout of so many coils that unfolds the image, if one does."""
    layouts = sorted(((n, total // n) for n in range(total, 0, -1) if total % n == 0), key=max)
    steps, axes = sampling.acceleration, list(sampling.line_axes)
    apart_mm = np.zeros((math.prod(steps), 3))
    apart_mm[:, axes] = np.indices(steps).reshape(2, -1).T * sampling.grid.size_mm[axes] / steps
    arrays = (array_for(sampling, counts) for counts in layouts)
    return next((c for c in arrays if c.conditioning(apart_mm) >= LEAST_CONDITIONING), None)


def array_for(sampling: Sampling, counts: tuple[int, int]) -> Coils:
    """So many coils along phase and partition.

    They shrink with the FOV only along an undersampled axis. Elsewhere they span a head, since a
    sensitivity whose phase rotated within a slice would cancel its signal.
    """
    axes = list(sampling.line_axes)
    least_mm = np.where(np.equal(sampling.acceleration, 1), _LEAST_SPAN_MM, 0)
    return Coils.tiling(counts, axes, np.maximum(sampling.grid.size_mm[axes], least_mm))


def _by(shape: tuple[int, ...]) -> str:
    return " × ".join(map(str, shape))
