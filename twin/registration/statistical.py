"""A stand-in that spoils the truth as a real method would, without rendering anything."""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from motion_models.poses import Floats, from_vector, to_vector
from twin.acquisition.navigator import Navigator
from twin.registration.ideal import IdealRegistration, StandInSettings
from twin.registration.interface import Registration, Result

Gain = Annotated[float, Field(ge=-5, le=5)]
Offset = Annotated[float, Field(ge=-100, le=100)]
Spread = Annotated[float, Field(ge=0, le=100)]


class StatisticalSettings(StandInSettings):
    """The true pose with a gain, a bias and Gaussian noise on each axis."""

    kind: Literal["statistical"] = "statistical"
    gain: Gain | tuple[Gain, Gain, Gain, Gain, Gain, Gain] = 1
    """The share of the motion that it recovers: one number, or x y z rx ry rz."""
    bias_mm: Offset | tuple[Offset, Offset, Offset] = 0
    """Constant error in the shift: one number, or x y z."""
    bias_deg: Offset | tuple[Offset, Offset, Offset] = 0
    """Constant error in the turn."""
    noise_mm: Spread | tuple[Spread, Spread, Spread] = 0.03
    """Standard deviation of the shift on each axis."""
    noise_deg: Spread | tuple[Spread, Spread, Spread] = 0.02
    """Standard deviation of the turn on each axis."""
    failure_rate: float = Field(default=0, ge=0, le=1)
    """The share of registrations that fail."""

    def build(self, rng: np.random.Generator) -> Registration:
        return StatisticalRegistration(self, rng)

    def assumptions(self) -> list[str]:
        note = "Tracking errors are drawn at random: no navigator is rendered."
        return [note, *super().assumptions()]


class StatisticalRegistration(IdealRegistration):
    """Works on the shift and the rotation vector of what is left to correct."""

    def __init__(self, settings: StatisticalSettings, rng: np.random.Generator) -> None:
        self._gain = np.asarray(settings.gain, dtype=np.float64)
        self._bias = _six(settings.bias_mm, settings.bias_deg)
        self._noise = _six(settings.noise_mm, settings.noise_deg)
        self._failure_rate = settings.failure_rate
        self._rng = rng

    def register(self, navigator: Navigator) -> Result:
        error = self._bias + self._noise * self._rng.standard_normal(6)
        if self._rng.random() < self._failure_rate:
            return Result(None, "drawn at failure_rate")
        return Result(from_vector(self._gain * to_vector(navigator.true_pose()) + error))


def _six(mm: float | tuple[float, ...], deg: float | tuple[float, ...]) -> Floats:
    return np.concatenate([np.broadcast_to(mm, 3), np.radians(np.broadcast_to(deg, 3))])
