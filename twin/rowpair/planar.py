"""Poses in the plane of a slice, as rows of `x, y, degrees`: a turn about the centre, then a shift.

x runs along a row of k-space (the readout) and y across the rows. Lengths are in any one unit.
A step is the move from one row's pose to the next, in the same form: `next = step ∘ pose`.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from motion_models.poses import Floats, Pose, from_euler

TURN = 2
"""The column of the angle."""


def accumulate(steps: Floats, anchor: int, pose: Floats | None = None) -> Floats:
    """The (..., m + 1, 3) poses that (..., m, 3) steps join, with row `anchor` in `pose`."""
    pose = np.zeros(3) if pose is None else pose
    padded = np.insert(steps, 0, 0, axis=-2)
    turn_deg = np.cumsum(padded[..., TURN], -1)
    turn_deg += pose[..., None, TURN] - turn_deg[..., anchor, None]
    spin = np.exp(1j * np.radians(turn_deg))
    unturned = np.cumsum(_shift(padded) / spin, -1)
    unturned += (_shift(pose) / spin[..., anchor] - unturned[..., anchor])[..., None]
    return _join(spin * unturned, turn_deg)


def steps_of(poses: Floats) -> Floats:
    """The inverse of `accumulate`."""
    turn_deg, shift = np.diff(poses[..., TURN]), _shift(poses)
    return _join(shift[..., 1:] - np.exp(1j * np.radians(turn_deg)) * shift[..., :-1], turn_deg)


def in_space(poses: Floats) -> Pose:
    """The same poses as 4 × 4 matrices, with the slice in the plane z = 0."""
    six = np.zeros((*poses.shape[:-1], 6))
    six[..., [0, 1, 5]] = poses
    return from_euler(six)


def _shift(poses: Floats) -> NDArray[Any]:
    return poses[..., 0] + 1j * poses[..., 1]


def _join(shift: NDArray[Any], turn_deg: Floats) -> Floats:
    return np.stack([shift.real, shift.imag, turn_deg], -1)
