"""SPM's `rp_*.txt`: x y z, then pitch roll yaw in radians. It holds the correction, along RAS."""

from pathlib import Path

from motion_models.poses import invert
from motion_models.readers.realignment import read_six
from motion_models.readers.samples import Samples, turn_and_shift


def read(path: Path, check: bool) -> Samples:
    """The poses whose correction turns by `Rx(-pitch) Ry(roll) Rz(-yaw)` and then shifts."""
    turns_rad, shifts_mm, lines = read_six(path, "spm", check)
    return Samples(invert(turn_and_shift("zyx", turns_rad * [-1, 1, -1], shifts_mm)), lines)
