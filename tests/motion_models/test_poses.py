import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from motion_models import poses as p


@pytest.fixture
def six():
    return np.random.default_rng(0).uniform(-60, 60, (50, 6))


def test_euler_angles_turn_about_x_then_y_then_z(six):
    poses = p.from_euler(six)
    expected = Rotation.from_euler("xyz", six[:, 3:], degrees=True).as_matrix()
    assert_allclose(poses[:, :3, :3], expected, atol=1e-14)
    assert_allclose(poses[:, :3, 3], six[:, :3])
    assert_allclose(p.to_euler(poses), six, atol=1e-12)


@pytest.mark.parametrize("angle", [0, 1e-9, 1e-3, 0.0999, 0.1001, 1, 3])
def test_rotation_vectors_match_scipy_at_every_size(angle):
    vector = angle * np.array([2, -3, 6]) / 7
    pose = p.from_vector([1, 2, 3, *vector])
    assert_allclose(pose[:3, :3], Rotation.from_rotvec(vector).as_matrix(), rtol=0, atol=1e-15)
    assert_allclose(p.to_vector(pose), [1, 2, 3, *vector], rtol=1e-12)


def test_inverse_is_the_matrix_inverse(six):
    poses = p.from_euler(six).reshape(5, 10, 4, 4)
    assert_allclose(p.invert(poses), np.linalg.inv(poses), atol=1e-12)


def test_a_turn_about_a_point_leaves_it_and_moves_the_isocentre():
    pose = p.about(p.from_euler([0, 0, 0, 0, 0, 1]), [0, 100, 0])
    assert_allclose(pose @ [0, 100, 0, 1], [0, 100, 0, 1], atol=1e-12)
    assert np.linalg.norm(pose[:3, 3]) == pytest.approx(1.745, abs=5e-4)


def test_mean_pose_is_scipys_mean_rotation(six):
    poses = p.from_euler(six)
    mean = p.mean_pose(poses)
    expected = Rotation.from_matrix(poses[:, :3, :3]).mean().as_matrix()
    assert_allclose(mean[:3, :3], expected, atol=1e-12)
    assert_allclose(mean[:, 3], [*six[:, :3].mean(axis=0), 1])
