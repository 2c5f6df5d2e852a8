"""The receive coil's sensitivity, which stays with the scanner while head and FOV move."""

from collections.abc import Sequence

import numpy as np

from motion_models.poses import Floats, Pose
from twin.anatomy.grid import Image

# Three plane waves in the scanner's frame (assumed): radians per mm, phase, and share of the swing.
_WAVES = np.array([[0.019, 0.005, 0.0], [-0.004, 0.016, 0.006], [0.003, -0.005, 0.020]])
_PHASES = np.array([0.3, -0.4, 0.5])
_SHARES = np.array([0.4, 0.35, 0.25])


def coil_shading(axes_mm: Sequence[Floats], scanner_from_fov: Pose, swing: float) -> Image:
    """The sensitivity, within `1 ± swing`, on the grid with these axes in the FOV's frame."""
    waves = _WAVES @ scanner_from_fov[:3, :3]
    phases = _PHASES + _WAVES @ scanner_from_fov[:3, 3]
    x, y, z = (np.exp(1j * np.outer(axis, waves[:, i])) for i, axis in enumerate(axes_mm))
    across = (x[:, None] * y).reshape(-1, len(waves)).astype(np.complex64)
    along = (z * swing * _SHARES * np.exp(1j * phases)).astype(np.complex64)
    # Im(a b) for a sum of waves is one real matrix product.
    field = across.view(np.float32) @ (1j * along.conj()).view(np.float32).T
    field += 1
    shading: Image = field.reshape(len(x), len(y), len(z))
    return shading
