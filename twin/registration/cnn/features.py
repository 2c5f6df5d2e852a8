"""The default network: convolutions find features and weights, and algebra finds the pose.

A navigator does not move rigidly with the head: its ringing, aliasing and noise stay with the
grid. The convolutions learn an image that does, and how far each voxel of it can be trusted.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from motion_models.poses import from_euler, invert
from motion_models.scores import RADIUS_MM
from twin.registration.cnn.geometry import Geometry
from twin.registration.cnn.network import Aligner, Estimate, Network
from twin.registration.cnn.sittings import Sitting
from twin.registration.cnn.stage import Scale, Stage
from twin.registration.cnn.tensors import normalised, separable, tensor

_COARSE = Scale(sigma_voxels=1.54, least_sigma_mm=9.0, points=600, curved=False)
_FINE = Scale(sigma_voxels=0.7, least_sigma_mm=1.8, points=6000, curved=True)
_TRAINED = replace(_FINE, points=3600)  # Fewer points make a step of training quicker.
_STEPS, _LONG_STEPS = (4, 2), (20, 8)
_REACH = 3
_OUTPUT_SCALE = 0.3
_BLOCK_MM = 24.0
_BLOCKS = 16
_BLOCK_SHARE = 5.0


class FeatureNetwork(Network):
    """Untrained, its features are the image to the power 1.5 and its weights are equal."""

    def __init__(self, width: int, depth: int) -> None:
        super().__init__()
        sizes = [1, width // 2, *[width] * (depth - 1)]
        self.layers = nn.ModuleList(
            nn.Conv3d(sizes[n], sizes[n + 1], 3, padding=(0, 1, 1)) for n in range(depth)
        )
        for layer in self.layers:
            assert isinstance(layer, nn.Conv3d)
            nn.init.kaiming_normal_(layer.weight)
        self.mix = nn.Parameter(torch.zeros(2, sizes[-1]))
        self.taps = nn.Parameter(torch.zeros(3, _REACH))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The features and the log weights of normalised images, each in their shape."""
        # One image at a time stays in the cache, and the kernels are quicker with y last than z.
        outputs = torch.stack([self._convolved(image) for image in images.mT.unbind()])
        correction, trust = (part.reshape(images.mT.shape).mT for part in outputs.unbind(1))
        filters = [
            torch.eye(count, device=images.device)
            + _differences(count, images.device) @ (_OUTPUT_SCALE * taps)
            for count, taps in zip(images.shape[1:], self.taps, strict=True)
        ]
        features = images * images.sqrt() + _OUTPUT_SCALE * correction
        return separable(features, filters), trust

    def _convolved(self, image: Tensor) -> Tensor:
        """(2, voxels). PyTorch keeps its fast kernels for batches, so the image goes as halves."""
        halo, half = len(self.layers), (len(image) + 1) // 2
        padded = nn.functional.pad(image, (0, 0, 0, 0, halo, halo + len(image) % 2))
        halves = torch.stack([padded[: half + 2 * halo], padded[half:]])
        hidden = halves[..., None].permute(0, 4, 1, 2, 3)
        for layer in self.layers:
            hidden = nn.functional.silu(layer(hidden), inplace=not torch.is_grad_enabled())
        return (self.mix @ hidden.permute(0, 2, 3, 4, 1).flatten(0, 3).T)[:, : image.numel()]

    def against(self, reference: Tensor, geometry: Geometry) -> Aligner:
        stages = [_stage(geometry, scale, self.device) for scale in (_COARSE, _FINE)]
        image = normalised(reference)
        features, trust = self(image)
        templates = [
            stages[0].template(stages[0].spline(image), torch.zeros_like(image)),
            stages[1].template(stages[1].spline(features), trust),
        ]

        def align(moving: Tensor, start: Tensor | None = None) -> Estimate:
            image = normalised(moving)
            poses = torch.eye(4, device=image.device)[None] if start is None else start
            counts = _STEPS if start is None else _LONG_STEPS
            seen = image, self(image)[0]
            for stage, template, view, count in zip(stages, templates, seen, counts, strict=True):
                spline = stage.spline(view)
                for _ in range(count):
                    step = stage.step(template, spline, poses)
                    poses = step.poses
            return Estimate(poses, step.figures())

        return align

    def loss(self, sittings: list[Sitting], rng: np.random.Generator) -> Tensor:
        """The log of the squared error after one fine step, over two small moves and two large.

        A pose has only six errors to learn from. The pulls of separate blocks of the head are
        nearly independent, so their summed squares estimate the same error from hundreds.
        """
        sitting = sittings[rng.integers(len(sittings))]
        assert sitting.poses is not None
        twins = rng.choice(len(sitting.images) // 2, 2, replace=False).tolist()
        chosen = np.array([2 * twin + n for twin in twins for n in (0, 1)])
        truth = sitting.poses[np.roll(chosen, -1)] @ invert(sitting.poses[chosen])
        # From the truth itself, a solver that never moves would look perfect.
        start = truth @ from_euler(rng.normal(0, 0.12, (len(truth), 6)))

        stage = _stage(sitting.geometry, _TRAINED, self.device)
        features, trust = self(normalised(tensor(sitting.images[chosen], self.device)))
        spline = stage.spline(features)
        template = stage.template(spline, trust)
        step = stage.step(template, spline.roll(-1, 0), tensor(start, self.device))
        error = (step.poses - tensor(truth, self.device)).square()
        squared_mm = error[:, :3, 3].sum(1) + RADIUS_MM**2 / 2 * error[:, :3, :3].sum((1, 2))

        at = template.points_mm[:, :3] / _BLOCK_MM + tensor(rng.random((3, 1)), self.device)
        x, y, z = (at.floor().long() % _BLOCKS).split(1, 1)
        pulls_mm = step.pulls_mm()
        blocks = ((x * _BLOCKS + y) * _BLOCKS + z).expand_as(pulls_mm)
        pulls_mm = error.new_zeros(len(truth), 6, _BLOCKS**3).scatter_add(2, blocks, pulls_mm)
        return (squared_mm + _BLOCK_SHARE * pulls_mm.square().sum((1, 2)) + 1e-4).log().mean()


_stage = lru_cache(maxsize=16)(Stage)


@lru_cache(maxsize=32)
@torch.inference_mode(False)  # Training may share the result.
def _differences(count: int, device: torch.device) -> Tensor:
    """(count, count, reach): second differences, whose sums are the even filters of unit gain."""
    eye, at = np.eye(count), np.arange(count)
    return tensor(
        np.dstack(
            [
                eye[np.minimum(at + far, count - 1)] + eye[np.maximum(at - far, 0)] - 2 * eye
                for far in range(1, _REACH + 1)
            ]
        ),
        device,
    )
