"""What the scanner asks of any model of motion."""

from abc import abstractmethod
from typing import Protocol

import numpy as np

from motion_models.poses import Floats, Pose
from motion_models.settings import Settings


class MotionError(ValueError):
    """A motion file or setting that cannot be used. The message names the cause and the mend."""


class Motion(Protocol):
    """A head's pose as a function of scan time alone, for any time from zero on."""

    def poses(self, times_s: Floats) -> Pose:
        """Poses (n, 4, 4) at n times. The answer never depends on what was asked before."""
        ...


class MotionSettings(Settings):
    """The `motion` section of a scenario."""

    kind: str

    @abstractmethod
    def build(self, rng: np.random.Generator) -> Motion:
        """Draw one subject."""

    def scan_notes(self, scan_time_s: float) -> list[str]:
        """What was done to the motion to fill a scan this long, a sentence each."""
        return []
