"""Confounds from fMRIPrep and MRIQC: FSL's six numbers, by name, among any others."""

from pathlib import Path

from motion_models.motion import MotionError
from motion_models.readers.fsl import head_poses
from motion_models.readers.samples import Samples
from motion_models.readers.table import named_table
from motion_models.readers.text import read_lines

# Early versions wrote X, Y, Z and RotX, RotY, RotZ.
_SPELLINGS = [
    ("trans_x", "X"),
    ("trans_y", "Y"),
    ("trans_z", "Z"),
    ("rot_x",),
    ("rot_y",),
    ("rot_z",),
]


def read(path: Path, check: bool) -> Samples:
    """The file's samples."""
    table = named_table(path, read_lines(path), (name for names in _SPELLINGS for name in names))
    if table is None:
        raise MotionError(f"{path} has no header with trans_x … rot_z; set the format that it has")
    six = table.numbers([table.column(*names) for names in _SPELLINGS])
    return Samples(head_poses(six[:, 3:], six[:, :3]), table.lines)
