"""The head's true pose during a scan."""

import numpy as np
from numpy.typing import NDArray

from motion_models.compiled import compiled
from motion_models.motion import Motion
from motion_models.poses import (
    NEARLY_RIGID,
    Floats,
    Pose,
    invert,
    is_rigid,
    mean_pose,
    mean_poses,
    poses_in,
)
from motion_models.synthetic.moves import SummedMotion
from twin.errors import RunError

_POSES_IN_CACHE = 2000


class MovingHead:
    """The head's poses, relative to its mean pose at the times of the reference."""

    def __init__(self, motion: Motion, reference_s: Floats) -> None:
        self._motion = motion
        self._to_reference = invert(mean_pose(self._checked_poses(reference_s)))

    def at(self, times_us: NDArray[np.int64]) -> Pose:
        """Poses at these times, in their shape."""
        return self.at_s(times_us.ravel() / 1e6).reshape(*times_us.shape, 4, 4)

    def at_s(self, times_s: Floats) -> Pose:
        """Poses (n, 4, 4) at n times in seconds."""
        if isinstance(self._motion, SummedMotion):
            return self._motion.poses_from(times_s, self._to_reference)
        planes = np.empty((4, 4, len(times_s)))
        for first in range(0, len(times_s), _POSES_IN_CACHE):
            some = self._checked_poses(times_s[first : first + _POSES_IN_CACHE])
            _compose(np.ascontiguousarray(some), self._to_reference, planes, first)
        return poses_in(planes)

    def means(self, times_s: Floats) -> Pose:
        """The mean pose over each row of times."""
        poses = self._checked_poses(times_s.ravel()).reshape(*times_s.shape, 4, 4)
        return mean_poses(poses) @ self._to_reference

    def _checked_poses(self, times_s: Floats) -> Pose:
        poses = np.asarray(self._motion.poses(times_s), dtype=np.float64)
        if isinstance(self._motion, SummedMotion):
            return poses
        if poses.shape != (len(times_s), 4, 4) or not is_rigid(poses[-1], NEARLY_RIGID):
            raise RunError(
                f"the motion gave no rigid pose at {times_s[-1]:.3f} s. For n times, `poses` must "
                "give an (n, 4, 4) array with rotations in [:, :3, :3] and mm in [:, :3, 3]"
            )
        return poses


@compiled(fastmath={"contract"})
def _compose(poses: Pose, right: Pose, planes: Floats, first: int) -> None:
    """Write `poses @ right` into `planes` from `first` on. BLAS takes several times as long."""
    for i in range(4):
        for j in range(4):
            a, b, c, d = right[0, j], right[1, j], right[2, j], right[3, j]
            plane = planes[i, j, first:]
            for n in range(len(poses)):
                x, y, z, w = poses[n, i, 0], poses[n, i, 1], poses[n, i, 2], poses[n, i, 3]
                plane[n] = x * a + y * b + z * c + w * d
