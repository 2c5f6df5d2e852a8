"""MCFLIRT's `.par`: rx ry rz in radians, then tx ty tz. It holds the correction, along LAS."""

from pathlib import Path

from motion_models.poses import Floats, Pose, invert
from motion_models.readers.realignment import read_six
from motion_models.readers.samples import Samples, to_ras, turn_and_shift


def head_poses(turns_rad: Floats, shifts_mm: Floats) -> Pose:
    """The poses whose correction turns by `Rx(-rx) Ry(-ry) Rz(-rz)` and then shifts."""
    return to_ras(invert(turn_and_shift("zyx", -turns_rad, shifts_mm)), "LAS")


def read(path: Path, check: bool) -> Samples:
    """The file's samples."""
    turns_rad, shifts_mm, lines = read_six(path, "fsl", check)
    return Samples(head_poses(turns_rad, shifts_mm), lines)
