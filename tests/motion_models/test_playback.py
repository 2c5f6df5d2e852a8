import numpy as np
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation, Slerp

from motion_models.poses import from_euler
from motion_models.trace import Playback, Trace


def along_x(times_s, x_mm):
    return Trace(np.array(times_s, float), from_euler(np.outer(x_mm, np.eye(6)[0])))


def test_interpolation_is_scipys_slerp_with_straight_shifts():
    rng = np.random.default_rng(2)
    knots_s = np.concatenate([[0], rng.uniform(0.1, 3, 39).cumsum()])
    poses = from_euler(rng.uniform(-40, 40, (40, 6)))
    times_s = rng.uniform(0, knots_s[-1], 500)
    times_s = np.concatenate([times_s, np.sort(times_s), knots_s])
    found = Playback(Trace(knots_s, poses)).poses(times_s)
    turns = Slerp(knots_s, Rotation.from_matrix(poses[:, :3, :3]))(times_s)
    assert_allclose(found[:, :3, :3], turns.as_matrix(), atol=1e-13)
    for axis in range(4):
        assert_allclose(
            found[:, axis, 3], np.interp(times_s, knots_s, poses[:, axis, 3]), atol=1e-12
        )


def test_a_short_trace_is_mirrored():
    found = Playback(along_x([0, 4, 10], [0, 4, 10])).poses(np.array([10, 13, 20, 22, 86_397.0]))
    assert_allclose(found[:, 0, 3], [10, 7, 0, 2, 3], atol=1e-12)


def test_a_jerk_makes_each_step_in_200_ms_or_the_interval_if_shorter():
    playback = Playback(along_x([0, 2, 2.1], [0, 1, 2]), "jerk")
    found = playback.poses(np.array([0.9, 0.95, 1, 1.1, 2, 2.025]))
    assert_allclose(found[:, 0, 3], [0, 0.25, 0.5, 1, 1, 1.25], atol=1e-12)
