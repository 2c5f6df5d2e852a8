"""HCP's `Movement_Regressors.txt`: FSL's shifts, its turns in degrees, and six differences."""

from pathlib import Path

from motion_models.readers.fsl import head_poses
from motion_models.readers.realignment import read_six
from motion_models.readers.samples import Samples


def read(path: Path, check: bool) -> Samples:
    """The file's samples."""
    turns_rad, shifts_mm, lines = read_six(path, "hcp", check)
    return Samples(head_poses(turns_rad, shifts_mm), lines)
