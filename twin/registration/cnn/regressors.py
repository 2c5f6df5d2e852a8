"""Networks that regress the six numbers of a pose directly, after Olausson (2022, 3.3-3.6).

His layers are kept (convolution, batch normalisation, ReLU, then dense), with strides and few
filters, so that they train in minutes on one core.
"""

import math
from abc import abstractmethod
from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from motion_models.poses import invert, to_vector
from motion_models.scores import RADIUS_MM
from twin.registration.cnn.correlation import blurred, coarser, correlation
from twin.registration.cnn.geometry import Geometry
from twin.registration.cnn.network import Aligner, Estimate, Network
from twin.registration.cnn.recipe import MAX_SITTINGS
from twin.registration.cnn.sittings import Sitting
from twin.registration.cnn.tensors import normalised, poses_of, tensor

_PAIRS = 24
_SMALL_SHARE = 0.25
_OUTPUT_MM = 5.0
_CUT = 0.1

Pair = tuple[Sitting, int, int]
View = Callable[[Sitting], Tensor]


def _cut(images: Tensor) -> Tensor:
    """Normalised, and without what is under a tenth of the peak."""
    scaled = normalised(images)
    return scaled * (scaled > _CUT * scaled.amax((1, 2, 3), keepdim=True))


@lru_cache(maxsize=MAX_SITTINGS)
def _cut_images(sitting: Sitting) -> Tensor:
    return _cut(torch.from_numpy(sitting.images))


@lru_cache(maxsize=MAX_SITTINGS)
def _blurred_images(sitting: Sitting) -> Tensor:
    return blurred(normalised(torch.from_numpy(sitting.images)), sitting.geometry)


class Regressor(Network):
    """Its outputs are three shifts in mm, and three turns as arcs at `RADIUS_MM`."""

    def __init__(
        self, matrix: tuple[int, ...], joined: int, width: int, depth: int, dense: int
    ) -> None:
        super().__init__()
        self.stem = nn.Sequential(_layer(1, width, 3, 5), _layer(width, 2 * width, 2))
        sizes = [2 * width * joined, *[2 * width] * (depth - 3)]
        self.trunk = nn.Sequential(
            *(_layer(size, 2 * width, 1) for size in sizes[:-1]), _layer(sizes[-1], 3 * width, 2)
        )
        cells = math.prod(math.ceil(count / 12) for count in matrix)
        self.dense = nn.Sequential(
            nn.Linear(3 * width * cells, dense, bias=False),
            nn.BatchNorm1d(dense),
            nn.LeakyReLU(0.3),
            nn.Linear(dense, dense),
            nn.LeakyReLU(0.3),
            nn.Linear(dense, 6),
        )
        self.to(memory_format=torch.channels_last_3d)  # type: ignore[call-overload]

    @abstractmethod
    def _join(self, reference: Tensor, moving: Tensor) -> Tensor:
        """The input of the trunk, from images of one channel."""

    def forward(self, reference: Tensor, moving: Tensor) -> Tensor:
        """(batch, 6), from images that have been through `_cut`."""
        hidden = self.trunk(self._join(reference[:, None], moving[:, None]))
        six: Tensor = _OUTPUT_MM * self.dense(hidden.flatten(1))
        return six

    def against(self, reference: Tensor, geometry: Geometry) -> Aligner:
        cut = _cut(reference)
        return lambda moving, start=None: Estimate(_poses(self(cut, _cut(moving))))

    def loss(self, sittings: list[Sitting], rng: np.random.Generator) -> Tensor:
        """The mean squared error of the six numbers."""
        pairs = _draw(sittings, rng)
        truth = [
            one.poses[j] @ invert(one.poses[i]) for one, i, j in pairs if one.poses is not None
        ]
        six = to_vector(np.array(truth)) * np.repeat([1, RADIUS_MM], 3)
        return nn.functional.mse_loss(self(*self._images(pairs)), tensor(six, self.device))

    def _images(self, pairs: list[Pair], view: View = _cut_images) -> tuple[Tensor, Tensor]:
        reference = torch.stack([view(sitting)[i] for sitting, i, _ in pairs])
        moving = torch.stack([view(sitting)[j] for sitting, _, j in pairs])
        return reference.to(self.device), moving.to(self.device)


class TwoBranchNetwork(Regressor):
    """Each image passes through a branch, and the two are concatenated. They share weights."""

    def __init__(self, matrix: tuple[int, ...], width: int, depth: int, dense: int) -> None:
        super().__init__(matrix, 2, width, depth, dense)

    def _join(self, reference: Tensor, moving: Tensor) -> Tensor:
        return torch.cat(self.stem(torch.cat([reference, moving])).chunk(2), 1)


class SubtractionNetwork(Regressor):
    """One branch sees the difference of the images."""

    def __init__(self, matrix: tuple[int, ...], width: int, depth: int, dense: int) -> None:
        super().__init__(matrix, 1, width, depth, dense)

    def _join(self, reference: Tensor, moving: Tensor) -> Tensor:
        hidden: Tensor = self.stem(moving - reference)
        return hidden


class UnsupervisedNetwork(SubtractionNetwork):
    """The subtraction network, trained with no true poses."""

    def loss(self, sittings: list[Sitting], rng: np.random.Generator) -> Tensor:
        """`sqrt(1 - NCC)`, which grows as the error does. Blur lets distant layers of fat meet."""
        pairs = _draw(sittings, rng)
        poses = _poses(self(*self._images(pairs)))
        views = self._images(pairs, _blurred_images)
        found = correlation(*views, poses, coarser(sittings[0].geometry))
        return (1.0001 - found).sqrt().mean()


def _layer(inputs: int, outputs: int, stride: int, kernel: int = 3) -> nn.Module:
    return nn.Sequential(
        nn.Conv3d(inputs, outputs, kernel, stride, padding=kernel // 2, bias=False),
        nn.BatchNorm3d(outputs),
        nn.ReLU(inplace=True),
    )


def _poses(six: Tensor) -> Tensor:
    return poses_of(six[:, :3], six[:, 3:] / RADIUS_MM)


def _draw(sittings: list[Sitting], rng: np.random.Generator) -> list[Pair]:
    pairs = []
    for index in rng.integers(len(sittings), size=_PAIRS):
        i, j = rng.choice(len(sittings[index].images), 2, replace=False).tolist()
        small = rng.random() < _SMALL_SHARE
        if sittings[index].one_reference:
            i, j = 0, j | 1 if small else max(2, j & ~1)
        elif small:
            j = i ^ 1
        pairs.append((sittings[index], i, j))
    return pairs
