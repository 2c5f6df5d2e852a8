"""The `tracker` section: what measures the head."""

import math
from abc import abstractmethod
from collections.abc import Hashable
from dataclasses import dataclass
from typing import ClassVar, Literal, Protocol

import numpy as np
from pydantic import Field

from motion_models.poses import Floats, Pose
from motion_models.settings import Settings, plausible
from sequences.protocol import Fact
from twin.kinds import Kinds

MAX_FRAMES = 2_000_000
_NAVIGATOR_KEYS = ("navigator", "registration", "lead_time_ms", "when_too_long", "late")


class TrackerSettings(Settings):
    """What measures the head."""

    kind: str

    ignored_sections: ClassVar[tuple[str, ...]] = ()
    """The scenario's other keys and sections that have no effect beside this tracker."""

    def ignored_keys(self) -> dict[str, str]:
        """The tracker's own keys that have no effect beside the others, each with the reason."""
        return {}

    def facts(self) -> dict[str, Fact]:
        """The tracker's values, each labelled with how far it can be trusted."""
        return {}


class NavigatorTrackerSettings(TrackerSettings):
    """Navigators in the sequence, as `navigator`, `registration` and `lead_time_ms` describe."""

    kind: Literal["navigator"] = "navigator"


class NoTrackerSettings(TrackerSettings):
    """The plain sequence: nothing measures the head, so nothing is corrected or repeated."""

    kind: Literal["none"] = "none"

    ignored_sections = (*_NAVIGATOR_KEYS, "on_failure", "policy")


@dataclass(frozen=True, eq=False)
class Observation:
    """Measured poses, with the intermediate ones that the budget needs."""

    measured: Pose
    noiseless: Pose
    marker: Pose
    """The pose of what is watched, which may have slipped against the brain."""
    has_slipped: bool = False
    """Whether `marker` may differ from the head's pose."""


class Sensor(Protocol):
    """What a tracker with frames sees in one scan."""

    def measure(self, times_s: Floats, poses: Pose) -> Pose | Observation:
        """The (n, 4, 4) poses that it measures for these true ones. A lost frame holds NaN.

        Each frame is asked for once, in the order of time.
        """
        ...


class FrameTrackerSettings(TrackerSettings):
    """A tracker outside the sequence, which takes frames at a steady rate."""

    rate_hz: float = Field(default=50, ge=0.01, le=1000, json_schema_extra=plausible(30, 85))
    """Frames a second, from 0.01 to 1,000."""
    latency_ms: float = Field(default=30, ge=0, le=10_000, json_schema_extra=plausible(10, 100))
    """From a frame to the arrival of its estimate, up to 10,000."""
    smoothing_frames: int = Field(default=1, ge=1, le=1000, json_schema_extra=plausible(1, 20))
    """An estimate is the mean of the last so many frames, up to 1,000."""
    update_every_echoes: int | None = Field(
        default=6, ge=1, le=4096, json_schema_extra=plausible(1, 32)
    )
    """How often the FOV is moved within a train; null moves it once, before each train."""

    ignored_sections = _NAVIGATOR_KEYS

    @abstractmethod
    def build(self, rng: np.random.Generator) -> Sensor:
        """The sensor of one scan."""

    def frames_key(self) -> Hashable:
        """All of these keys that decide the frames, so that a study's designs can share them.

        None unless the sensor gives the same frames in whatever blocks they are asked for.
        """
        return None

    def log_chance_of_missing(self, span_s: float) -> float:
        """The logarithm of the most that the chance can be of losing every frame of a span."""
        return -math.inf

    def assumptions(self) -> list[str]:
        return [
            "What a camera gains over a navigator rests on the motion within a train, which is "
            "assumed unless a trace was recorded at a camera's rate."
        ]


KINDS: Kinds[TrackerSettings] = Kinds(
    TrackerSettings,
    "navigator",
    {
        "navigator": NavigatorTrackerSettings,
        **dict.fromkeys(
            ("camera", "marker-camera", "markerless-camera"),
            "twin.tracking.camera.optical:CameraSettings",
        ),
        "none": NoTrackerSettings,
    },
)
