"""From a scan's record to its image, the still head's, and the scores between them."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np

from motion_models.caches import kept
from motion_models.poses import Floats, Pose, identity, invert, mean_pose
from motion_models.scores import score
from sequences.blocks import Shot
from sequences.magnetisation import PROTON_DENSITY, centre_signal, echo_signals
from sequences.protocol import ScanProtocol
from twin.acquisition.encoding import Samples
from twin.anatomy.field import SubjectField
from twin.anatomy.head import Head
from twin.imaging.alignment import resampled
from twin.imaging.contrasts import Combined, ImageContrast, PerContrast, rms_magnitude
from twin.imaging.kspace import Dephasing, Lines, moving_samples, within_image
from twin.imaging.lesions import Observer
from twin.imaging.parts import Parts
from twin.imaging.plan import ImagePlan
from twin.imaging.quality import NoiseScores, Voxels, contrast_scores, image_scores
from twin.imaging.raw import RawData
from twin.imaging.reconstruction import Sense, homodyne
from twin.imaging.reference import reference_at_rest, reference_through_slices
from twin.imaging.result import PLANE_AXES, Planes, ScanImage
from twin.imaging.retrospective import Retrospective, SliceBySlice
from twin.imaging.sampling import Sampling
from twin.imaging.settings import ImageSettings
from twin.imaging.spin_history import played_pulses
from twin.imaging.stack import Stack
from twin.scanner.record import ScanRecord

_STILL_MM = 1e-4


@lru_cache(maxsize=8)
def _noise_gain(protocol: ScanProtocol, readout_mm: float) -> float:
    """The noise of one average's image at the protocol's own resolution, over that of a sample.

    An image is the sum of its samples over the encoded volume; skipped lines are made up for.
    `readout_mm` is that volume's width along the readout, which is less for a slab.
    """
    native = Sampling.of(protocol, None)
    slices = protocol.slices.count if protocol.slices else 1
    lines, share = native.sampled.sum(), readout_mm / protocol.fov_mm[0]
    count = share * lines * native.grid.shape[native.readout_axis] / slices
    volume_mm3 = share * native.voxel_mm3 * math.prod(native.grid.shape) / slices
    return float(math.sqrt(count) * native.covered.sum() / lines / volume_mm3)


@dataclass(frozen=True, eq=False)
class _Reconstructed:
    """One contrast of one part."""

    clean: Samples
    noises: Callable[[], tuple[Samples, Samples]]
    """Makes the image of its noise, and that of the same draw in a direct reconstruction. A large
    image has room for them only once it is scored."""
    pose: Pose
    """The head's mean pose in the image."""


class SimulatedImage:
    """One scan's image without noise, and the image of its noise.

    The scores compare the first with a reference without noise. So a still head scores 1 and 0,
    and a score's distance from that is artefact. Noise counts in `image_snr` and in d'.

    2D slices are too thick to be aligned across. They are scored against a still head that is as
    far through their plane as this one was on average.
    """

    def __init__(
        self,
        parts: Parts,
        record: ScanRecord,
        shot: Shot,
        head: Head,
        field: SubjectField | None,
        settings: ImageSettings,
        rng: np.random.Generator,
    ) -> None:
        """`shot` is the one that was played, with any time that was inserted for navigators."""
        self._parts, self._plan = parts, parts.first
        self._record, self._shot, self._settings = record, shot, settings
        self._reference = reference_at_rest(parts, head, settings.lesions)
        stacks = [Stack.of(plan, head, settings.lesions) for plan in parts.plans]
        self._stacks = [stack for stack in stacks if stack]
        every = [Lines.of(record, self._plan, contrast) for contrast in self._plan.contrasts]
        every = [lines.in_field(field, head) for lines in every] if field else every
        gain = _noise_gain(shot.protocol, float(self._plan.sampling.grid.size_mm[parts.axis]))
        self._noise_sd = self._reference.combined.level / gain / settings.snr
        # All contrasts are put in one FOV, as when the coils are calibrated from the central lines.
        self._fov = _mean(lines.mean(lines.fov) for lines in every)

        made: dict[ImageContrast, list[_Reconstructed]] = {}
        raw = []
        for lines in every:
            own = made[lines.contrast] = []
            for plan, stack in zip(parts.plans, stacks, strict=True):
                samples: Iterable[Samples]
                if stack:
                    samples = stack.samples(played_pulses(record), lines)
                else:
                    samples = moving_samples(plan, head, settings.lesions, lines)
                noise: Iterable[Samples] = _draws(plan, rng, self._noise_sd)
                if settings.raw or settings.retrospective:  # These need all channels at once.
                    samples, noise = np.stack(list(samples)), np.stack(list(noise))
                    raw += [samples + noise] if settings.raw else []
                if settings.retrospective:
                    own.append(self._correct(plan, lines, samples, noise, _target(plan, every)))
                else:
                    own.append(self._reconstruct(plan, lines, samples, noise))
                del samples, noise
        self._raw = RawData(self._plan, every, raw, self._fov) if settings.raw else None
        self._clean = {c: parts.join(part.clean for part in own) for c, own in made.items()}
        mean = _mean(part.pose for own in made.values() for part in own)
        with_noise = self._score(mean, _mean(lines.mean_pose for lines in every))
        self._noise: PerContrast = {}
        self._still_noise: PerContrast = {}
        for contrast, own in made.items():
            noises = zip(*(part.noises() for part in own), strict=True)
            self._noise[contrast], self._still_noise[contrast] = map(parts.join, noises)
        self.scores |= with_noise.scores(self._noise, self._still_noise)
        if self._plan.is_coarse:
            self.scores["image_resolution_mm"] = float(settings.resolution_mm)

    def _reconstruct(
        self, plan: ImagePlan, lines: Lines, samples: Iterable[Samples], noise: Iterable[Samples]
    ) -> _Reconstructed:
        """The scanner's own reconstruction. It is linear, and takes one channel at a time."""
        sampling, sense = plan.sampling, Sense(plan.sampling, plan.coils, self._fov)
        energy = np.full(len(sampling.lines), 1e-30)
        image = sense.image_of(_weighed(samples, energy))
        cycles = Dephasing.of(plan, lines).image_cycles(energy)

        def noises() -> tuple[Samples, Samples]:
            if self._parts.is_whole:
                found = homodyne(sampling, sense.image_of(noise), cycles)
            else:
                found = np.float32(self._noise_sd) * _slab_noise(self._plan)[lines.contrast]
            return found, found

        return _Reconstructed(homodyne(sampling, image, cycles), noises, lines.mean_pose)

    def _correct(
        self,
        plan: ImagePlan,
        lines: Lines,
        samples: Iterable[Samples],
        noise: Iterable[Samples],
        target: Pose,
    ) -> _Reconstructed:
        """Retrospective correction to a target pose."""
        sampling, iterations = plan.sampling, self._settings.iterations
        moves = lines.in_fov(lines.estimate) @ invert(target)
        solver: Retrospective | SliceBySlice
        if plan.protocol.slices:
            solver = SliceBySlice(plan, moves, lines.fov)
            moves = solver.moves
        else:
            moves = within_image(moves, sampling.grid)
            solver = Retrospective(plan, moves, lines.fov)
        samples, direct = np.asarray(samples), Sense(sampling, plan.coils, self._fov)
        cycles = Dephasing.of(plan, lines).image_cycles(_centre_energy(samples).sum(axis=0))
        still_noise = homodyne(sampling, direct.image_of(noise), cycles)
        clean = homodyne(sampling, solver.image_of(samples, iterations), cycles)
        samples += np.asarray(noise)
        noisy = homodyne(sampling, solver.image_of(samples, iterations), cycles)
        pose = lines.mean(invert(moves) @ lines.poses)
        return _Reconstructed(clean, lambda: (noisy - clean, still_noise), pose)

    def _score(self, mean: Pose, seen: Pose) -> NoiseScores:
        """Score the artefacts, given the head's mean pose in the image and that in the FOV."""
        parts, reference, sampling = self._parts, self._reference, self._plan.sampling
        if self._stacks:
            in_plane = within_image(mean, sampling.grid, sampling.slice_axis)
            through = invert(in_plane) @ mean
            if score(identity(), through) > _STILL_MM:
                reference = reference_through_slices(parts, self._stacks, through) or reference
            mean, seen = in_plane, seen @ invert(through)
        pose = reference.alignment.pose_of(rms_magnitude(self._clean), mean)
        still, regions = reference.combined, reference.regions
        needed = regions.near_head | regions.air
        for cut in self._cuts().values():
            needed[cut] = True
        images = {c: resampled(image, parts, pose, needed) for c, image in self._clean.items()}
        aligned = self._combined(images)
        self._aligned_cuts = {name: _copied(aligned.at(cut)) for name, cut in self._cuts().items()}
        self._differences = {
            f"{name}_difference": aligned.image[cut] - still.image[cut]
            for name, cut in self._cuts().items()
        }
        scored = Voxels.of(parts, regions.seen_in(parts, seen))
        self.scores, self._slice_scores = image_scores(
            aligned.image, still.image, sampling, regions, scored
        )
        """Each metric, by its key in a summary."""
        self.scores |= contrast_scores(aligned, still, regions, scored)
        observer = Observer.of(parts.grid, sampling.shown_axis)
        return NoiseScores(aligned, still, regions, scored, observer)

    def planes(self) -> tuple[Planes, Planes]:
        """The planes of the reference and of the aligned image. Both get the same noise."""
        cuts, reference, regions = self._cuts(), self._reference.combined, self._reference.regions
        still = self._shown({n: reference.at(cut) for n, cut in cuts.items()}, self._still_noise)
        brain = regions.brain if regions.brain.any() else regions.head
        scale = {"white": [1.5 * float(np.percentile(reference.image[brain], 98))]}
        if reference.is_uniform:
            scale = {"white": [reference.black + 1], "black": [reference.black]}
        still |= {key: np.array(value, np.float32) for key, value in scale.items()}
        return still, self._shown(self._aligned_cuts, self._noise) | self._differences

    def result(self) -> ScanImage:
        """The volumes and planes. It takes over this object's memory, so it is the last call."""
        reference_planes, planes = self.planes()
        for contrast, image in self._clean.items():
            image += self._noise.pop(contrast)
            self._still_noise[contrast] += self._reference.combined.images[contrast]
        noisy = self._combined(self._clean)
        t1_ms, saved, magnitudes = noisy.t1_ms, noisy.saved, noisy.magnitudes
        self._clean.clear()
        still = replace(self._reference.combined, images=self._still_noise)
        return ScanImage(
            saved,
            still.saved,
            self._plan.sampling.grid.affine,
            planes,
            reference_planes,
            _csf_signal(self._record, self._plan.shot, next(iter(self._stacks), None)),
            self._raw,
            self._slice_scores,
            magnitudes,
            still.magnitudes,
            t1_ms,
            still.t1_ms,
        )

    def _combined(self, images: PerContrast) -> Combined:
        return Combined(images, self._shot, self._reference.combined.level)

    def _cuts(self) -> dict[str, Any]:
        """The index of each plane in a volume. A slab has only the one across the readout."""
        plan, slab = self._plan, self._plan.selection.slab
        apart_mm = map(np.subtract, plan.sampling.grid.axes_mm, plan.crossing_mm)
        at = [np.abs(mm).argmin() for mm in apart_mm]
        axes = {name: a for name, a in PLANE_AXES.items() if not slab or a == slab.axis}
        return {name: (slice(None),) * axis + (at[axis],) for name, axis in axes.items()}

    def _shown(self, clean: dict[str, Combined], noise: PerContrast) -> Planes:
        """These planes with noise, and the shown one of each of several contrasts."""
        sampling = self._plan.sampling
        found: dict[str, Any] = {
            "voxel_mm": sampling.grid.voxel_mm,
            "shown_axis": [sampling.shown_axis],
        }
        for name, cut in self._cuts().items():
            noisy = clean[name].with_noise(noise, cut)
            found[name] = noisy.image + noisy.black
            if PLANE_AXES[name] == sampling.shown_axis and len(noise) > 1:
                found["contrasts"] = noisy.magnitudes
                found["ti_te_ms"] = [(c.ti_ms or 0, c.te_ms) for c in noise]
                found |= {} if noisy.t1_ms is None else {"t1": noisy.t1_ms * noisy.has_signal}
        return {key: np.array(value, np.float32) for key, value in found.items()}


def _draws(plan: ImagePlan, rng: np.random.Generator, sd: float) -> Iterator[Samples]:
    """The noise of each channel's samples."""
    sampling = plan.sampling
    shape = len(sampling.lines), sampling.grid.shape[sampling.readout_axis], 2
    for _ in range(len(plan.coils)):
        parts = rng.standard_normal(shape, dtype=np.float32)
        parts *= sd
        yield parts.view(np.complex64)[..., 0]


@kept(megabytes=200)
def _slab_noise(plan: ImagePlan) -> PerContrast:
    """The image of noise with an SD of one. No slab is saved, so all of them share a draw."""
    sense, rng = Sense(plan.sampling, plan.coils, identity()), np.random.default_rng(0)
    return {
        c: homodyne(plan.sampling, sense.image_of(_draws(plan, rng, 1))) for c in plan.contrasts
    }


def _target(plan: ImagePlan, every: list[Lines]) -> Pose:
    """Where retrospective correction puts the head: its mean pose, in which it fits the FOV.

    A slab fits only where it lay at rest, so it keeps the part of that pose within its own plane.
    """
    mean, slab = (
        _mean(lines.mean(lines.in_fov(lines.estimate)) for lines in every),
        plan.selection.slab,
    )
    return within_image(mean, plan.sampling.grid, slab.axis) if slab else mean


def _centre_energy(samples: Samples) -> Floats:
    return np.square(np.abs(samples[..., samples.shape[-1] // 2]), dtype=np.float64)


def _weighed(channels: Iterable[Samples], energy: Floats) -> Iterator[Samples]:
    """The channels, each of which adds its lines' energy to `energy` as it passes."""
    for channel in channels:
        energy += _centre_energy(channel)
        yield channel


def _copied(view: Combined) -> Combined:
    """A view would keep its whole volume in memory."""
    return replace(view, images={contrast: s.copy() for contrast, s in view.images.items()})


def _mean(poses: Iterable[Pose]) -> Pose:
    return mean_pose(np.array(list(poses)))


def _csf_signal(record: ScanRecord, shot: Shot, stack: Stack | None) -> Floats:
    """Empty for several trains, of which one may null white matter."""
    if shot.ti_us is None or shot.protocol.later_trains:
        return np.empty(0)
    white = max(PROTON_DENSITY["white"] * abs(centre_signal(shot, "white")), 1e-12)
    if stack:
        return stack.csf_signal(played_pulses(record)) / white
    starts_us = record.blocks.start_us.reshape(len(record.trains.shot), -1)
    csf = echo_signals(shot, "csf", starts_us)[:, shot.protocol.centre_echo]
    return PROTON_DENSITY["csf"] * csf / white
