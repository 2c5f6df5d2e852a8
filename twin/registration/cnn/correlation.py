"""A spatial transformer, and the normalised cross-correlation (NCC) that it is trained on."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from twin.registration.cnn.geometry import Geometry
from twin.registration.cnn.tensors import separable, tensor

_BLUR_VOXELS = 1.4


def correlation(reference: Tensor, moving: Tensor, poses: Tensor, geometry: Geometry) -> Tensor:
    """The NCC of each reference with its moving image, moved back, where the two overlap."""
    half_mm = np.array([axis[-1] for axis in geometry.axes_mm])
    at = poses[:, :3] @ _points_mm(geometry, poses.device) / tensor(half_mm[:, None], poses.device)
    inside = at.detach().abs().amax(1) <= 1.001
    grid = at.flip(1).mT[:, None, None]
    back = torch.nn.functional.grid_sample(moving[:, None], grid, "bilinear", "border", True)
    a, b = (
        inside * (one - (inside * one).sum(1, keepdim=True) / inside.sum(1, keepdim=True))
        for one in (reference.flatten(1), back.flatten(1))
    )
    return torch.nn.functional.cosine_similarity(a, b)


def coarser(geometry: Geometry) -> Geometry:
    """The grid with half as many voxels along each axis."""
    nx, ny, nz = (max(4, count // 2) for count in geometry.matrix)
    x, y, z = (2 * size for size in geometry.voxel_mm)
    return Geometry((nx, ny, nz), (x, y, z))


def blurred(images: Tensor, geometry: Geometry) -> Tensor:
    """On the `coarser` grid."""
    coarse = coarser(geometry)
    matrices = []
    for new, old, size in zip(coarse.axes_mm, geometry.axes_mm, geometry.voxel_mm, strict=True):
        blur = np.exp(-0.5 * ((new[:, None] - old) / (_BLUR_VOXELS * size)) ** 2).round(6)
        matrices.append(tensor(blur / blur.sum(1, keepdims=True), images.device))
    return separable(images, matrices)


@lru_cache(maxsize=4)
def _points_mm(geometry: Geometry, device: torch.device) -> Tensor:
    x, y, z = (axis.ravel() for axis in np.meshgrid(*geometry.axes_mm, indexing="ij"))
    return tensor([x, y, z, np.ones_like(x)], device)
