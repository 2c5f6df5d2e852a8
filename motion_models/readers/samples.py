"""What the reader of each format returns, and the conversions that several of them need."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from motion_models.poses import Floats, Pose, from_vector
from motion_models.readers.table import Table
from motion_models.readers.text import refusal
from motion_models.trace import chunks

_DIRECTIONS = "RASLPI"


@dataclass(frozen=True)
class Samples:
    """The head's poses as one file gives them, with the line that each came from."""

    poses: Pose
    lines: list[int]
    times_s: Floats | None = None
    lost: NDArray[np.bool_] | None = None
    """Marks the samples that the file itself says are no measurement."""


def axes_matrix(axes: str) -> Pose:
    """Takes coordinates along axes such as `LPS` to RAS+. Singular if an axis is named twice."""
    matrix = np.diag([0.0, 0, 0, 1])
    for column, letter in enumerate(axes):
        backwards, row = divmod(_DIRECTIONS.index(letter), 3)
        matrix[row, column] = -1 if backwards else 1
    return matrix


def to_ras(poses: Pose, axes: str) -> Pose:
    """Poses that were written along other axes."""
    matrix = axes_matrix(axes)
    return poses if axes == "RAS" else matrix @ poses @ matrix.T


def turn_and_shift(order: str, angles_rad: Floats, shifts_mm: Floats) -> Pose:
    """Poses that turn about the fixed axes in this order, by the angles for x, y and z."""
    poses = np.empty((len(angles_rad), 4, 4))
    for rows in chunks(len(poses)):
        first, second, third = (
            from_vector(np.outer(angles_rad[rows, axis], np.eye(6)[3 + axis]))
            for axis in map("xyz".index, order)
        )
        poses[rows] = third @ second @ first
    poses[:, :3, 3] = shifts_mm
    return poses


def from_quaternions(table: Table, xyzw: Floats, shifts_mm: Floats) -> Pose:
    """Poses from a unit quaternion and a shift for each row of the table."""
    from scipy.spatial.transform import Rotation

    lengths = np.linalg.norm(xyzw, axis=1)
    if (wrong := np.abs(lengths - 1) > 0.01).any():
        row = wrong.argmax()
        cause = f"the quaternion has length {lengths[row]:.3g}, not 1; check which columns hold it"
        raise refusal(table.path, table.lines[row], cause)
    return from_vector(np.hstack([shifts_mm, Rotation.from_quat(xyzw).as_rotvec()]))
