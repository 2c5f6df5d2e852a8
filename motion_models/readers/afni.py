"""3dvolreg's files: roll pitch yaw in degrees, then dS dL dP. They hold the correction."""

from pathlib import Path

from motion_models.poses import invert
from motion_models.readers.realignment import read_six
from motion_models.readers.samples import Samples, to_ras, turn_and_shift

_Z_LAST = [1, 2, 0]


def read(path: Path, check: bool) -> Samples:
    """The poses whose correction turns by `Ry(yaw) Rx(pitch) Rz(roll)` along LPS, then shifts."""
    turns_rad, shifts_mm, lines = read_six(path, "afni", check)
    corrections = turn_and_shift("zxy", turns_rad[:, _Z_LAST], shifts_mm[:, _Z_LAST])
    return Samples(to_ras(invert(corrections), "LPS"), lines)
