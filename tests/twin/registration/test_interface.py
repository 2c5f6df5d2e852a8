import numpy as np
import pytest

from motion_models.poses import from_euler
from twin.errors import RunError
from twin.registration.interface import ImageRegistration, Result, checked

POSE = from_euler([3, 0, 0, 0, 0, 2])


@pytest.mark.parametrize("wrong", [POSE.T, POSE[:3], np.ones(6), POSE @ np.diag([-1, 1, 1, 1])])
def test_what_is_no_pose_is_the_methods_fault(wrong):
    with pytest.raises(RunError, match="no rigid pose"):
        checked(Result(wrong))


@pytest.mark.parametrize("place", [(0, 0), (1, 3), (3, 3)])
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_pose_that_is_not_finite_is_a_failure(place, value):
    pose = POSE.copy()
    pose[place] = value
    assert checked(Result(pose)).failure == "the pose is not finite"


def test_lists_single_precision_and_small_angle_matrices_pass():
    linearised = np.eye(4)
    linearised[0, 1], linearised[1, 0] = -0.1, 0.1
    for pose in POSE.tolist(), POSE.astype(np.float32), linearised:
        np.testing.assert_allclose(checked(Result(pose)).pose, pose)


def test_a_method_may_fill_one_array_again_and_again():
    class Reusing(ImageRegistration):
        pose = np.eye(4)

        def prepare(self, reference):
            pass

        def align(self, moving):
            self.pose[0, 3] = moving
            return Result(self.pose)

    results = list(map(Reusing().timed_align, (1, 2)))
    assert [result.pose[0, 3] for result in results] == [1, 2]
