"""Methods that work from the true pose and render nothing: ideal, or with a real one's errors."""

import math
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from motion_models.compiled import compiled
from motion_models.poses import Floats, Pose, fill_poses, fill_vectors
from motion_models.scores import RADIUS_MM, VECTOR_TO_MM
from twin.acquisition.navigator import Navigator
from twin.registration.interface import Registration, Result
from twin.registration.latency import FixedLatency
from twin.registration.settings import AnyLatency, RegistrationSettings


class IdealRegistration(Registration):
    """The head's true mean pose during the navigator, which is never rendered."""

    def set_reference(self, navigator: Navigator) -> None:
        """True poses are relative to the reference already."""

    def register(self, navigator: Navigator) -> Result:
        return Result(navigator.true_pose())


class SurrogateSettings(RegistrationSettings):
    """A method that works from the truth, and so has no time or iterations of its own."""

    @model_validator(mode="after")
    def _check_latency(self) -> Self:
        if self.latency.kind in ("measured", "per-iteration"):
            raise ValueError(
                f"a {self.latency.kind} latency needs a real method, and {self.kind} renders "
                "nothing; give a fixed, uniform, lognormal or log latency, or null beside the kind"
            )
        return self


class IdealSettings(SurrogateSettings):
    """Perfect tracking: the head's true mean pose during each navigator."""

    kind: Literal["ideal"] = "ideal"

    def build(self, rng: np.random.Generator) -> Registration:
        return IdealRegistration()

    def assumptions(self) -> list[str]:
        note = "Tracking is ideal: no navigator is rendered, so SNR, neck, jaw and B0 cost nothing."
        return [note, *super().assumptions()]


Gain = Annotated[float, Field(ge=-5, le=5)]
Offset = Annotated[float, Field(ge=-100, le=100)]
Spread = Annotated[float, Field(ge=0, le=100)]
Place = Annotated[float, Field(ge=-500, le=500)]
Gains = Gain | tuple[Gain, Gain, Gain, Gain, Gain, Gain]
Spreads = Spread | tuple[Spread, Spread, Spread]

_NOISE_MM, _NOISE_DEG = 0.03, 0.02
"""The default of either noise, when only the other is stated."""


class StatisticalSettings(SurrogateSettings):
    """The true pose with a gain, a bias and Gaussian noise on each axis."""

    kind: Literal["statistical"] = "statistical"
    gain: Gains = 1
    """The share of the motion that is recovered: one number, or x y z rx ry rz."""
    bias_mm: Offset | tuple[Offset, Offset, Offset] = 0
    """Constant error in the translation: one number, or x y z."""
    bias_deg: Offset | tuple[Offset, Offset, Offset] = 0
    """Constant error in the rotation."""
    noise_mm: Spreads | None = None
    """Standard deviation of each translation. Unless a noise is stated, every key here that is
    null follows the navigator, by curves fitted to `iterative`. Otherwise this one is 0.03."""
    noise_deg: Spreads | None = None
    """Standard deviation of each rotation; 0.02 if only `noise_mm` is stated."""
    noise_pivot_mm: tuple[Place, Place, Place] | None = None
    """The point that errors in the rotation are about, so that each has a translation too."""
    noise_growth_per_mm: float | None = Field(default=None, ge=0, le=1000)
    """For motion that scores s mm, the noise is `hypot(1, noise_growth_per_mm × s)` times that."""
    noise_after_train: float | None = Field(default=None, ge=0, le=1000)
    """Multiplies the noise of a navigator after the train, whose signal has not recovered."""
    bias_after_train: tuple[Offset, Offset, Offset, Offset, Offset, Offset] | None = None
    """The further bias that its contrast gives such a navigator: x y z in mm, rx ry rz in deg."""
    reference_noise: float | None = Field(default=None, ge=0, le=1000)
    """The error that a scan's reference gives to all its results, as a multiple of the noise."""
    error_per_mm: float | None = Field(default=None, ge=0, le=1)
    """The error's RMS score for each millimetre that the head is from its reference pose. It is
    a linear function of the pose, drawn once a scan, as from a lagging neck or a changed B0."""
    drift_mm_per_min: tuple[Offset, Offset, Offset] | None = None
    """A translation along x, y and z that grows from the reference on, as from a drift of B0."""
    breathing_mm: tuple[Offset, Offset, Offset] | None = None
    """A translation along x, y and z that swings by ± this much as the subject's breath does B0."""
    failure_rate: float | None = Field(default=None, ge=0, le=1)
    """The share of registrations that fail."""
    failure_rate_after_train: float | None = Field(default=None, ge=0, le=1)
    """The share that fails among navigators after the train, if that differs."""
    capture_mm: float | None = Field(default=None, gt=0)
    """Motion that scores more than this always fails. By default there is no limit."""

    def build(self, rng: np.random.Generator) -> Registration:
        return StatisticalRegistration(self, rng)

    def has_failures(self) -> bool:
        own = self.failure_rate, self.failure_rate_after_train, self.capture_mm
        return any(own) or super().has_failures()

    @property
    def follows_navigator(self) -> bool:
        """Whether the errors come from the navigator's settings, as no noise is stated."""
        return self.noise_mm is None and self.noise_deg is None

    def assumptions(self) -> list[str]:
        note = "Tracking errors are drawn at random: no navigator is rendered. " + (
            "Their size follows the navigator by curves fitted to iterative on the shipped head."
            if self.follows_navigator
            else "Their size is stated, so its SNR, neck, jaw and B0 have no effect."
        )
        return [note, *super().assumptions()]


class StatisticalRegistration(IdealRegistration):
    """The true pose in the FOV, with errors added to its translation and rotation vector."""

    def __init__(self, settings: StatisticalSettings, rng: np.random.Generator) -> None:
        gain = np.ones(6) * settings.gain
        bias = _six(settings.bias_mm, settings.bias_deg)
        # Columns are independent errors. A small rotation w about c also translates by c × w.
        noise = np.eye(6)
        x, y, z = settings.noise_pivot_mm or (0, 0, 0)
        noise[:3, 3:] = [[0, -z, y], [z, 0, -x], [-y, x, 0]]
        noise *= _six(
            _NOISE_MM if settings.noise_mm is None else settings.noise_mm,
            _NOISE_DEG if settings.noise_deg is None else settings.noise_deg,
        )
        if settings.reference_noise:
            bias += settings.reference_noise * noise @ rng.standard_normal(6)
        by_pose = np.zeros((6, 6))
        if settings.error_per_mm:  # From a stream of its own, so that the noise stays paired.
            by_pose = settings.error_per_mm * _PER_MM * rng.spawn(1)[0].standard_normal((6, 6))
        drift = _six(settings.drift_mm_per_min or 0, 0) / 60e6  # In a microsecond.
        breathing = _six(settings.breathing_mm or 0, 0)
        errors = after = np.column_stack([gain, bias, drift, breathing, noise, by_pose])
        if extra_bias := settings.bias_after_train:
            after = errors.copy()
            after[:, 1] += _six(extra_bias[:3], extra_bias[3:])
        rate, rate_after = settings.failure_rate or 0, settings.failure_rate_after_train
        spread_after = 1.0 if settings.noise_after_train is None else settings.noise_after_train
        self._before = rate, 1.0, errors
        self._after = rate if rate_after is None else rate_after, spread_after, after
        self._depends_on_placement = self._before[:2] != self._after[:2] or after is not errors
        self._depends_on_head_or_time = bool(settings.error_per_mm or drift.any())
        self._growth = settings.noise_growth_per_mm or 0.0
        self._capture_mm = settings.capture_mm or math.inf
        self._breathes = bool(breathing.any())
        self._reference_us, self._reference_breath = 0, 0.0
        self._rng = rng

    def set_reference(self, navigator: Navigator) -> None:
        self._reference_us = navigator.start_us
        self._reference_breath = navigator.breath() if self._breathes else 0.0

    def register(self, navigator: Navigator) -> Result:
        draws = self._rng.standard_normal(6)
        is_after = self._depends_on_placement and navigator.follows_train()
        failure_rate, spread, errors = self._after if is_after else self._before
        if self._rng.random() < failure_rate:
            return Result(None, "drawn at failure_rate")
        pose, head, since_us = navigator.true_pose(), _AT_REFERENCE, 0
        if self._depends_on_head_or_time:
            head, since_us = navigator.head, navigator.start_us - self._reference_us
        breath = navigator.breath() - self._reference_breath if self._breathes else 0.0
        size_mm = _add_errors(pose, head, since_us, breath, errors, draws, spread, self._growth)
        return Result(None, "beyond capture_mm") if size_mm > self._capture_mm else Result(pose)


_AT_REFERENCE = np.eye(4)
# Two normal 3-vectors of unit variance have lengths whose sum has the mean square 6 + 16 / π, and
# a pose that is half translation and half rotation has a vector of 1 / √2 times its score.
_PER_MM = np.outer(1 / VECTOR_TO_MM, VECTOR_TO_MM) * math.sqrt(2 / (6 + 16 / math.pi))


@compiled()
def _add_errors(
    pose: Pose,
    head: Pose,
    since_us: int,
    breath: float,
    errors: Floats,
    draws: Floats,
    spread: float,
    growth: float,
) -> float:
    """Add the errors to `pose` in place, and return the score s that it had, in mm.

        v ← g v + b + d t + a breath + spread √(1 + (growth s)²) N z + M h

    v is the translation and rotation vector of `pose`, h is that of `head`, t is `since_us`, and z
    holds the standard normal `draws`. The columns of `errors` are the gains g, the biases b, the
    drifts d, the swings a, and the 6 × 6 matrices N and M.
    """
    six, far, poses = np.empty((1, 6)), np.empty((1, 6)), pose.reshape(1, 4, 4)
    fill_vectors(poses, six)
    fill_vectors(head.copy().reshape(1, 4, 4), far)
    x, y, z, rx, ry, rz = six[0]
    angle = math.sqrt(rx * rx + ry * ry + rz * rz)
    size_mm = math.sqrt(x * x + y * y + z * z) + 2 * RADIUS_MM * math.sin(angle / 2)
    spread *= math.hypot(1, growth * size_mm)
    for i in range(6):
        six[0, i] = errors[i, 0] * six[0, i] + errors[i, 1] + errors[i, 2] * since_us
        six[0, i] += errors[i, 3] * breath
        for j in range(6):
            six[0, i] += spread * errors[i, 4 + j] * draws[j] + errors[i, 10 + j] * far[0, j]
    fill_poses(six, poses)
    return size_mm


def _six(mm: float | tuple[float, ...], deg: float | tuple[float, ...]) -> Floats:
    six = np.empty(6)
    six[:3], six[3:] = mm, np.radians(deg)
    return six


# Olausson (2022), Tables 5 and 6: seven poses as the scanner's registration and two networks found
# them. Columns are in the tables' order: rotations about x, y, z in degrees, translations in mm.
SCANNER = np.array(
    [
        [-0.9611, -0.0620, -0.4982, 0.9349, -0.2397, 4.6859],
        [0.1701, -0.4008, -0.2243, 1.2409, 5.2418, 1.8220],
        [2.1561, -0.5233, -1.6450, 1.6396, 7.5922, 2.9342],
        [0.0592, -1.3242, -0.4443, 2.3815, -0.6369, 0.4915],
        [3.4745, -0.7812, 0.9748, 0.4802, 2.6974, 1.1133],
        [-0.0296, 4.9990, -0.2260, 7.2105, -0.7089, -3.2666],
        [-1.0445, 1.1430, -3.6544, 0.5592, -3.2164, -0.8386],
    ]
)
TWO_BRANCH = np.array(
    [
        [-0.3058, 0.6716, 0.6166, 0.8891, -4.7260, 9.6780],
        [-2.4686, 1.4410, 3.9160, 9.5846, 10.0013, 1.3631],
        [-3.2371, 0.4992, 3.7185, 11.5507, 11.6363, 5.4866],
        [1.4212, 0.7230, 0.3191, 7.0169, -2.6217, -2.2353],
        [0.1554, -2.0589, 3.0236, 5.1428, 3.4053, 8.9064],
        [1.7253, 13.2859, 2.6475, 12.0396, -1.4133, -17.4395],
        [-0.0683, 2.3281, 1.2897, 3.5457, -5.1324, -0.9067],
    ]
)
SUBTRACTION = np.array(
    [
        [0.3084, -0.4953, -0.1798, 0.6272, 0.0288, 3.5858],
        [-0.7413, 0.0780, 2.2470, 2.4410, 5.6787, 1.2223],
        [-0.8891, 0.0762, 1.7563, 4.7033, 7.2104, 2.5639],
        [-0.3892, -0.3071, 0.3082, 2.9211, 1.2215, -0.1875],
        [0.5610, 0.1060, 1.9804, 3.7438, 3.8187, 2.0148],
        [0.0412, 1.6048, -1.3230, 1.0610, -1.1035, 0.7835],
        [-1.5180, 0.6999, -1.1210, 0.7943, -0.3918, 0.6283],
    ]
)


def in_our_axes(table: Floats) -> Floats:
    """A table as x y z rx ry rz of the twin. Its x is foot-head, y left-right and z front-back."""
    return table[:, [4, 5, 3, 1, 2, 0]]


def _fit(network: Floats) -> tuple[Gains, Spreads, Spreads]:
    """One gain for translations and one for rotations, and the RMS of what they leave on each axis.

    Seven poses support no more. The axes' signs are unknown, so a bias counts as noise. So does
    overshoot: the two-branch network's gain of 2 would, fed back, run the FOV out of the scanner,
    far beyond any output that was seen.
    """
    true, found = (in_our_axes(table).reshape(-1, 2, 3) for table in (SCANNER, network))
    gains = np.minimum((true * found).sum(axis=(0, 2)) / (true * true).sum(axis=(0, 2)), 1)
    left = np.sqrt(np.mean((found - gains[:, None] * true) ** 2, axis=0))
    mm, deg = left.round(2).tolist()
    return tuple(gains.round(2).repeat(3).tolist()), tuple(mm), tuple(deg)


_TWO_BRANCH, _SUBTRACTION = _fit(TWO_BRANCH), _fit(SUBTRACTION)


class _ThesisSettings(StatisticalSettings):
    latency: AnyLatency = FixedLatency(ms=40)

    def assumptions(self) -> list[str]:
        notes = [
            "The network's errors are fitted to seven poses of 4-14 mm (Olausson 2022, Tables 5 "
            "and 6), and are assumed to be as large for small motion."
        ]
        if self.latency == FixedLatency(ms=40):
            notes.append(
                "The latency of 40 ms is the two-branch network's on a local GPU, which the "
                "scanner did not have."
            )
        return [*notes, *super().assumptions()]


class ThesisTwoBranchSettings(_ThesisSettings):
    """The errors of Olausson's two-branch network on real navigators (Table 5), at 40 ms."""

    kind: Literal["thesis-two-branch"] = "thesis-two-branch"  # type: ignore[assignment]
    gain: Gains = _TWO_BRANCH[0]
    noise_mm: Spreads = _TWO_BRANCH[1]
    noise_deg: Spreads = _TWO_BRANCH[2]


class ThesisSubtractionSettings(_ThesisSettings):
    """The errors of Olausson's subtraction network on real navigators (Table 6), at 40 ms."""

    kind: Literal["thesis-subtraction"] = "thesis-subtraction"  # type: ignore[assignment]
    gain: Gains = _SUBTRACTION[0]
    noise_mm: Spreads = _SUBTRACTION[1]
    noise_deg: Spreads = _SUBTRACTION[2]
