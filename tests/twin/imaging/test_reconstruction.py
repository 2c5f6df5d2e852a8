import numpy as np
import pytest

from motion_models.poses import from_euler
from twin.acquisition.encoding import Encoding, k_axis
from twin.anatomy.grid import Grid
from twin.imaging.reconstruction import least_squares


@pytest.mark.parametrize("shape", [(24, 24, 1), (16, 16, 12)])
def test_least_squares_recovers_a_blob_from_its_closed_form_spectrum(shape):
    grid = Grid(shape, np.full(3, 2.0), -2.0 * (np.array(shape) // 2))
    k = np.stack(np.meshgrid(*map(k_axis, shape, grid.size_mm), indexing="ij"), -1).reshape(-1, 3)
    rows = np.indices(shape)[1].ravel()
    poses = from_euler([[np.sin(row), row / 8, 0, 0, 0, row - 8] for row in range(shape[1])])
    centre_mm, width_mm, dimensions = (
        np.array([4.0, -2, 0]),
        2.6,
        np.count_nonzero(np.subtract(shape, 1)),
    )
    moved_mm = (poses[:, :3, :3] @ centre_mm + poses[:, :3, 3])[rows]
    volume_mm3 = (2 * np.pi * width_mm**2) ** (dimensions / 2) * 2 ** (3 - dimensions)
    samples = volume_mm3 * np.exp(
        -2 * (np.pi * width_mm) ** 2 * (k**2).sum(1) - 2j * np.pi * (k * moved_mm).sum(1)
    )
    points_mm = np.stack(np.meshgrid(*grid.axes_mm, indexing="ij"), -1)
    blob = np.exp(-((points_mm - centre_mm) ** 2).sum(-1) / (2 * width_mm**2))
    image = least_squares(Encoding(grid, k, poses, rows), samples.astype(np.complex64), 20)
    assert np.abs(image - blob).max() < 0.01


def test_no_signal_gives_a_dark_image():
    grid = Grid((8, 8, 1), np.ones(3), np.zeros(3))
    encoding = Encoding(grid, np.zeros((4, 3)), np.eye(4)[None], np.zeros(4, int))
    assert not least_squares(encoding, np.zeros(4, np.complex64)).any()
