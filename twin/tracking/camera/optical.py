"""An optical camera, with the faults of real ones.

A frame at time t shows `N(t) X H(t) S(t) inv(X)`: H is the head's pose, S the marker's slip against
the brain, X the error of the cross-calibration between camera and scanner, and N white noise.
"""

import math
from collections.abc import Hashable
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from motion_models.poses import Floats, Pose, from_euler, from_vector, invert
from motion_models.settings import Settings, plausible
from sequences.protocol import Fact
from twin.tracking.settings import FrameTrackerSettings, Observation

_EVENTS_AT_ONCE = 64


def _for_each_axis(value: Any) -> Any:
    return (value,) * 3 if type(value) in (int, float) else value


Size = Annotated[float, Field(ge=0, le=10)]
Offset = Annotated[float, Field(ge=-30, le=30)]
Sizes = Annotated[
    tuple[Size, Size, Size],
    BeforeValidator(_for_each_axis, json_schema_input_type=Size | tuple[Size, Size, Size]),
]
Offsets = Annotated[
    tuple[Offset, Offset, Offset],
    BeforeValidator(_for_each_axis, json_schema_input_type=Offset | tuple[Offset, Offset, Offset]),
]
PerMinute = Annotated[float, Field(ge=0, le=60)]
Duration = Annotated[float, Field(gt=0, le=600_000)]

_FROST = "Frost 2019, PMC6491242"
_XPACE = "a still marker's log, github.com/halirutan/XPaceTools"
_MEDIAN_OF_NORMAL = 0.6745


def _sd_from_medians(*medians: float) -> Fact:
    """The SDs of normal errors that have these median magnitudes."""
    sds = tuple(round(median / _MEDIAN_OF_NORMAL, 2) for median in medians)
    return Fact(sds, "computed", f"gives the median errors against MR of {_FROST}")


_COMMON_FAULTS = {
    "calibration_error": Fact(
        {"shift_mm": (1.0,) * 3, "turn_deg": (0.1,) * 3},
        "assumed",
        "about half the tolerance of Aksoy, ISMRM 2013, abstract 3756",
    ),
    "dropouts_per_min": Fact(0.2, "assumed"),
    "passing_slips_per_min": Fact(1, "assumed"),
}
PRESETS: dict[str, dict[str, Fact]] = {
    "marker-camera": {
        **_COMMON_FAULTS,
        "rate_hz": Fact(60, "published", _XPACE),
        "noise_mm": Fact((0.005, 0.34, 0.005), "computed", f"{_XPACE}; it is seen along y"),
        "noise_deg": Fact((0.02,) * 3, "assumed", "PMC7855523 has 0.003 to 0.1"),
        "smoothing_frames": Fact(10, "assumed"),
        "slips_per_min": Fact(0.2, "assumed"),
    },
    "markerless-camera": {
        **_COMMON_FAULTS,
        "rate_hz": Fact(30, "published", "OpenNeuro ds004332"),
        "noise_mm": Fact((0.05,) * 3, "assumed", "PMC7855523 has 0.005 to 0.1"),
        "noise_deg": Fact((0.05,) * 3, "assumed", "PMC7855523 has 0.003 to 0.1"),
        "smoothing_frames": Fact(5, "assumed"),
        "slips_per_min": Fact(1, "assumed"),
        "slip_mm": _sd_from_medians(0.07, 0.26, 0.15),
        "slip_deg": _sd_from_medians(0.06, 0.02, 0.12),
    },
}
_NEEDS_A_RATE = {
    "dropouts_per_min": ("dropout_ms",),
    "slips_per_min": ("slip_mm", "slip_deg"),
    "passing_slips_per_min": ("passing_slip_mm", "passing_slip_deg", "passing_slip_ms"),
}


class CalibrationError(Settings):
    """The pose by which the camera's frame is wrongly placed in the scanner's."""

    shift_mm: Offsets = Field(default=(0, 0, 0), json_schema_extra=plausible(0, 1.7))
    """The translation along x, y and z."""
    turn_deg: Offsets = Field(default=(0, 0, 0), json_schema_extra=plausible(0, 0.17))
    """The rotation about x, y and z."""


class CameraSettings(FrameTrackerSettings):
    """An optical camera. Plain `camera` has noise and latency alone; the presets have faults."""

    noise_mm: Sizes = Field(default=(0.05,) * 3, json_schema_extra=plausible(0.005, 0.2))
    """SD of a frame's translation: one value, or x, y and z."""
    noise_deg: Sizes = Field(default=(0.05,) * 3, json_schema_extra=plausible(0.003, 0.1))
    """SD of its rotation about the isocentre."""
    calibration_error: CalibrationError = CalibrationError()
    """The error of the cross-calibration."""
    dropouts_per_min: PerMinute = Field(default=0, json_schema_extra=plausible(0, 2))
    """How often the camera loses sight of the head, at random."""
    dropout_ms: Duration = Field(default=500, json_schema_extra=plausible(100, 3000))
    """For how long."""
    slips_per_min: PerMinute = Field(default=0, json_schema_extra=plausible(0, 3))
    """How often the marker or face steps to a new place on the head, at random."""
    slip_mm: Sizes = Field(default=(0.1,) * 3, json_schema_extra=plausible(0.03, 0.4))
    """SD of that place about the first one."""
    slip_deg: Sizes = Field(default=(0.1,) * 3, json_schema_extra=plausible(0.03, 0.3))
    """SD of its rotation."""
    passing_slips_per_min: PerMinute = Field(default=0, json_schema_extra=plausible(0, 5))
    """How often it slips and comes back, as in a frown."""
    passing_slip_mm: Sizes = Field(default=(0.2,) * 3, json_schema_extra=plausible(0.05, 1))
    """SD of the peak of such a slip."""
    passing_slip_deg: Sizes = Field(default=(0.1,) * 3, json_schema_extra=plausible(0.03, 0.5))
    """SD of the peak of its rotation."""
    passing_slip_ms: Duration = Field(default=1000, json_schema_extra=plausible(300, 3000))
    """How long it lasts."""

    @model_validator(mode="before")
    @classmethod
    def _fill_from_preset(cls, keys: dict[str, Any]) -> dict[str, Any]:
        preset = {key: fact.value for key, fact in PRESETS.get(keys.get("kind", ""), {}).items()}
        errors = preset.get("calibration_error"), keys.get("calibration_error")
        if isinstance(errors[0], dict) and isinstance(errors[1], dict):
            keys = keys | {"calibration_error": errors[0] | errors[1]}
        return preset | keys

    def build(self, rng: np.random.Generator) -> "Camera":
        return Camera(self, rng)

    def frames_key(self) -> Hashable:
        return type(self), self.model_dump_json(exclude={"latency_ms", "update_every_echoes"})

    def log_chance_of_missing(self, span_s: float) -> float:
        """It takes k dropouts to hide a span. If μ are expected in it, that has under μ^k / k!."""
        dropout_s, frame_s = self.dropout_ms / 1000, 1 / self.rate_hz
        expected = self.dropouts_per_min / 60 * (span_s + dropout_s)
        k = max(math.ceil((span_s - frame_s) / (dropout_s + frame_s)), 1)
        return k * math.log(expected) - math.lgamma(k + 1) if expected else -math.inf

    def facts(self) -> dict[str, Fact]:
        """Each value that has an effect, labelled with how far it can be trusted."""
        unstated, preset = type(self)(kind=self.kind).model_dump(), PRESETS.get(self.kind, {})
        unused = {"kind", *self.ignored_keys()}
        return {
            key: Fact(value, "yours")
            if value != unstated[key]
            else preset.get(key, Fact(value, "assumed"))
            for key, value in self.model_dump().items()
            if key not in unused
        }

    def assumptions(self) -> list[str]:
        assumed = [key for key, fact in self.facts().items() if fact.label == "assumed"]
        notes = [f"Assumed values of the camera: {', '.join(assumed)}."] if assumed else []
        calibration = self.calibration_error
        rates = (getattr(self, key) for key in _NEEDS_A_RATE)
        if not any((*calibration.shift_mm, *calibration.turn_deg, *rates)):
            notes.append("This camera has no calibration error, dropout or slip; real ones have.")
        return notes + super().assumptions()

    def warnings(self) -> list[str]:
        unstated = type(self)(kind=self.kind)
        return [
            f"tracker.{key} has no effect while {reason}."
            for key, reason in self.ignored_keys().items()
            if getattr(self, key) != getattr(unstated, key)
        ]

    def ignored_keys(self) -> dict[str, str]:
        """The sizes of faults that never happen."""
        return {
            key: f"tracker.{rate} is 0"
            for rate, keys in _NEEDS_A_RATE.items()
            for key in keys
            if not getattr(self, rate)
        }


class _PoissonEvents:
    """Random times, each with a translation and a rotation vector. They depend on time alone."""

    def __init__(self, per_min: float, sds: Floats, rng: np.random.Generator) -> None:
        self._per_min, self._sds, self._rng = per_min, sds, rng
        self.times_s, self.sizes = np.array([-np.inf]), np.zeros((1, 6))

    def last_by(self, times_s: Floats) -> Any:
        """The index of the last event up to each of these rising times; 0 before the first."""
        while self.times_s[-1] <= times_s[-1]:
            gaps_s = self._rng.exponential(60 / self._per_min, _EVENTS_AT_ONCE)
            self.times_s = np.r_[self.times_s, max(self.times_s[-1], 0) + gaps_s.cumsum()]
            sizes = self._sds * self._rng.standard_normal((_EVENTS_AT_ONCE, 6))
            self.sizes = np.r_[self.sizes, sizes]
        return np.searchsorted(self.times_s, times_s, side="right") - 1


def _sd_vector(translation_mm: tuple[float, ...], rotation_deg: tuple[float, ...]) -> Floats:
    return np.array([*translation_mm, *np.radians(rotation_deg)])


class Camera:
    """One scan's camera. Noise and each fault have a random stream of their own."""

    def __init__(self, settings: CameraSettings, rng: np.random.Generator) -> None:
        self._settings = s = settings
        self._noise_rng, dropouts, slips, passing = rng.spawn(4)
        self._noise = _sd_vector(s.noise_mm, s.noise_deg)
        self._dropouts = _PoissonEvents(s.dropouts_per_min, np.zeros(6), dropouts)
        self._slips = _PoissonEvents(s.slips_per_min, _sd_vector(s.slip_mm, s.slip_deg), slips)
        peaks = _sd_vector(s.passing_slip_mm, s.passing_slip_deg)
        self._passing = _PoissonEvents(s.passing_slips_per_min, peaks, passing)
        error = (*s.calibration_error.shift_mm, *s.calibration_error.turn_deg)
        self._calibration = from_euler(error) if any(error) else None

    def measure(self, times_s: Floats, poses: Pose) -> Observation:
        settings, marker = self._settings, poses
        if settings.slips_per_min or settings.passing_slips_per_min:
            marker = poses @ from_vector(self._slip(times_s))
        noiseless = marker
        if self._calibration is not None:
            noiseless = self._calibration @ marker @ invert(self._calibration)
        noise = self._noise_rng.standard_normal((len(times_s), 6))
        noise *= self._noise
        measured = from_vector(noise) @ noiseless
        if settings.dropouts_per_min:
            last = self._dropouts.last_by(times_s)
            measured[times_s - self._dropouts.times_s[last] < settings.dropout_ms / 1000] = np.nan
        return Observation(measured, noiseless, marker, has_slipped=marker is not poses)

    def _slip(self, times_s: Floats) -> Floats:
        """The last step's place, plus each passing slip's peak times `sin²(π t / duration)`."""
        slip = np.zeros((len(times_s), 6))
        if self._settings.slips_per_min:
            last = self._slips.last_by(times_s)
            slip += self._slips.sizes[last]
        if self._settings.passing_slips_per_min:
            events, length_s = self._passing, self._settings.passing_slip_ms / 1000
            over, begun = events.last_by(np.array([times_s[0] - length_s, times_s[-1]]))
            for event in range(over + 1, begun + 1):
                start_s = events.times_s[event]
                during = slice(*np.searchsorted(times_s, [start_s, start_s + length_s]))
                shape = np.sin(np.pi * (times_s[during] - start_s) / length_s) ** 2
                slip[during] += shape[:, None] * events.sizes[event]
        return slip
