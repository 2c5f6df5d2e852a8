"""The kinds of a scenario's `motion` section."""

from motion_models.file import MotionFile
from motion_models.motion import MotionSettings
from motion_models.sampled import Sampled
from motion_models.synthetic.presets import (
    Adult,
    Child,
    Elderly,
    InstructedNodding,
    Still,
    Synthetic,
)

KINDS: dict[str, type[MotionSettings]] = {
    "still": Still,
    "adult": Adult,
    "elderly": Elderly,
    "child": Child,
    "nodding": InstructedNodding,
    "synthetic": Synthetic,
    "sampled": Sampled,
    "file": MotionFile,
}
