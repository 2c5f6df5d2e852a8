"""The kinds of a scenario's `motion` section, with `sampled`, which holds another kind."""

import math
from typing import Literal

import numpy as np
from pydantic import Field

from motion_models.file import MotionFile
from motion_models.motion import Motion, MotionSettings
from motion_models.synthetic.population import Population
from motion_models.synthetic.presets import Adult, Child, Elderly, InstructedNodding
from motion_models.synthetic.sums import Still, Synthetic
from motion_models.trace import BetweenSamples, Playback, Trace

_PEOPLE = {"adult": Adult, "elderly": Elderly, "child": Child}
_DURATION_S = 1200


class Sampled(MotionSettings):
    """A preset's subject, sampled and played back as a file is, to show what sampling hides."""

    kind: Literal["sampled"] = "sampled"
    of: Literal["adult", "elderly", "child"] = "elderly"
    """The preset. The same seed and subject give the same person as it does."""
    interval_s: float = Field(default=2, ge=0.01, le=60)
    """Time between samples."""
    between_samples: BetweenSamples = "linear"
    """`linear` moves steadily from sample to sample; `jerk` makes each step in 200 ms."""

    def build(self, rng: np.random.Generator) -> Motion:
        times_s = self.interval_s * np.arange(math.ceil(_DURATION_S / self.interval_s) + 1.0)
        poses = _PEOPLE[self.of]().build(rng).poses(times_s)
        return Playback(Trace(times_s, poses), self.between_samples)

    def assumptions(self) -> list[str]:
        note = (
            f"The motion is sampled every {self.interval_s:g} s and played back as "
            f"{self.between_samples}."
        )
        return [*_PEOPLE[self.of]().assumptions(), note]

    def scan_notes(self, scan_time_s: float) -> list[str]:
        if scan_time_s <= _DURATION_S:
            return []
        return [f"After {_DURATION_S} s the motion is mirrored."]


KINDS: dict[str, type[MotionSettings]] = {
    "still": Still,
    "adult": Adult,
    "elderly": Elderly,
    "child": Child,
    "population": Population,
    "nodding": InstructedNodding,
    "synthetic": Synthetic,
    "sampled": Sampled,
    "file": MotionFile,
}
