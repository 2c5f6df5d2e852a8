"""Images and poses as batches of tensors, in operations that have gradients and export to ONNX."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

# `(v @ _CROSS).view(3, 3)` is the matrix of the cross product with v.
_CROSS = torch.tensor(np.cross(np.eye(3)[:, None], -np.eye(3)).reshape(3, 9), dtype=torch.float32)


def tensor(values: ArrayLike, device: torch.device | None = None) -> Tensor:
    """A copy in single precision."""
    return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)


def normalised(images: Tensor) -> Tensor:
    """(batch, x, y, z) magnitudes over `brightness`, so that neither signal nor units matter."""
    return images.clamp(min=0) / brightness(images)


def brightness(images: Tensor) -> Tensor:
    """A typical bright voxel, `Σ v³ / Σ v²`, which the noise in the air hardly changes."""
    peak = images.amax((1, 2, 3), keepdim=True)
    scaled = images.clamp(min=0) / peak
    squares = scaled * scaled
    moments = [part.sum((1, 2, 3), keepdim=True) for part in (squares * scaled, squares)]
    return peak * moments[0] / moments[1]


def separable(images: Tensor, matrices: Sequence[Tensor]) -> Tensor:
    """Apply one matrix, (new length, old length), along each axis of (batch, x, y, z)."""
    along_x, along_y, along_z = matrices
    batch, _, ny, nz = images.shape
    mapped = (along_x @ images.flatten(2)).reshape(batch, -1, ny, nz)
    return along_y @ (mapped @ along_z.T)


def poses_of(shifts_mm: Tensor, turns: Tensor) -> Tensor:
    """(batch, 4, 4) from shifts and turns. A turn is its axis times `2 tan(angle / 2)`.

    That is the rotation vector for small angles, and gives an exact rotation with no sines.
    """
    eye = torch.eye(4, device=turns.device)
    cross = (turns @ _CROSS.to(turns.device)).reshape(-1, 3, 3)
    scale = 1 / (1 + (turns * turns).sum(1) / 4)
    change = scale[:, None, None] * (cross + cross @ cross / 2)
    return eye + torch.nn.functional.pad(
        torch.cat([change, shifts_mm[:, :, None]], 2), (0, 0, 0, 1)
    )


def solve(matrices: Tensor, sides: Tensor) -> Tensor:
    """`inv(A) B` for positive definite A. A singular A gives values that are not finite."""
    if not torch.compiler.is_exporting():
        solution: Tensor = torch.linalg.solve_ex(matrices, sides).result
        return solution
    # ONNX has no solver, so Gauss-Jordan elimination is written out.
    size = matrices.shape[1]
    rows = torch.cat([matrices, sides], 2)
    for pivot in range(size):
        column = rows[:, :, pivot : pivot + 1]
        unit = tensor(np.eye(size)[:, pivot : pivot + 1])
        rows = rows - (column - unit) / column[:, pivot : pivot + 1] * rows[:, pivot : pivot + 1]
    return rows[:, :, size:]
