"""One network for every pair of rows, and for windows of them under a smoothness prior.

Each estimate is a Laplace distribution: a median step and its mean absolute error.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from twin.rowpair.features import CELL_FEATURES, CELLS, SAMPLE_FEATURES, pair_features
from twin.rowpair.objects import CENTRE

UNIT = torch.tensor([0.4, 0.4, 1.0])
"""The outputs' units, in pixels, pixels and degrees."""

_FINE, _COARSE, _WIDE, _TOLD, _SUMMARY = 64, 128, 256, 64, 32
_RANGE = 2.5


class Guess(NamedTuple):
    """Both are (batch, pair, 3), in `UNIT`."""

    steps: Tensor
    errors: Tensor


class RowNetwork(nn.Module):
    """From (batch, m, 128) complex rows and each window's first row, to its m - 1 steps."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder, self.smoother = _Encoder(), _Smoother()

    def forward(self, rows: Tensor, first: Tensor) -> tuple[Guess, Guess]:
        """What each pair tells alone, and what the window tells."""
        alone, summary = self.pairs(rows, first)
        return alone, self.smoother(alone, summary)

    def pairs(self, rows: Tensor, first: Tensor) -> tuple[Guess, Tensor]:
        """What each pair tells alone, and a summary of it for the smoother."""
        ky = (first[:, None] + torch.arange(rows.shape[1] - 1) + 0.5 - CENTRE) / CENTRE
        pairs = torch.stack([rows[:, :-1], rows[:, 1:]], 2)
        # A pair below the centre, played backwards, is a pair above it of the mirrored object.
        # The turn and the y shift change sign twice, and the x shift once.
        pairs = torch.where(ky[..., None, None] < 0, pairs.flip(2), pairs)
        found = self.encoder(pairs.flatten(0, 1), ky.abs().flatten()).unflatten(0, ky.shape)
        signs = torch.stack([ky.sign(), torch.ones_like(ky), torch.ones_like(ky)], -1)
        alone = Guess(_RANGE * found[..., :3] * signs, _positive(found[..., 3:6]))
        return alone, torch.cat([found[..., 6:], ky[..., None], ky.sign()[..., None]], -1)


class _Encoder(nn.Module):
    """Strided convolutions along kx, each scaled and offset according to the row's ky."""

    def __init__(self) -> None:
        super().__init__()
        self.told = nn.Sequential(nn.Linear(16, _TOLD), nn.GELU())
        self.fine = _Layer(8 * SAMPLE_FEATURES, _FINE, 2 * CELLS)
        self.cells = _Layer(4 * _FINE + CELL_FEATURES, _COARSE, CELLS)
        self.mixed = _Layer(_COARSE, _COARSE, CELLS)
        self.coarse = _Layer(4 * _COARSE, _COARSE, CELLS // 2)
        self.gather = nn.Linear((CELLS // 2 + 1) * _COARSE + _TOLD, _WIDE)
        self.blocks = nn.ModuleList(_block(_WIDE, _WIDE, _WIDE) for _ in range(2))
        self.output = nn.Sequential(nn.LayerNorm(_WIDE), nn.Linear(_WIDE, 6 + _SUMMARY))

    def forward(self, pairs: Tensor, ky: Tensor) -> Tensor:
        samples, cells = pair_features(pairs)
        waves = torch.pi / 2 * ky.sqrt()[:, None] * torch.arange(1, 9)
        # Half precision trains three times as fast. Estimates are made in single precision.
        with torch.autocast("cpu", torch.bfloat16, enabled=self.training):
            told = self.told(torch.cat([waves.sin(), waves.cos()], 1))
            x = self.fine(_patches(samples.to(told.dtype), 4), told)
            x = self.cells(torch.cat([_patches(x, 2), cells.to(told.dtype)], -1), told)
            x = x + self.mixed(x, told)
            coarse = self.coarse(_patches(x, 2), told)
            x = self.gather(torch.cat([coarse.flatten(1), 2 * x.mean(1), told], 1)).float()
            for block in self.blocks:
                x = x + block(x)
        found: Tensor = self.output(x)
        return found


class _Layer(nn.Module):
    def __init__(self, inputs: int, outputs: int, places: int) -> None:
        super().__init__()
        self.linear = nn.Linear(inputs, outputs, bias=False)
        self.by_row = nn.Linear(_TOLD, 2 * outputs)
        self.by_place = nn.Parameter(0.1 * torch.randn(places, outputs))

    def forward(self, x: Tensor, told: Tensor) -> Tensor:
        scale, offset = self.by_row(told)[:, None].chunk(2, -1)
        x = self.linear(x) + self.by_place.to(x.dtype)
        return torch.relu(torch.addcmul(offset, x, 1.5 + scale))


class _Smoother(nn.Module):
    """The steps s that make `Σ w (s - m)² + Σ λ (s' - s)²` least, where s' follows s.

    The network gives m, w and the stiffness λ, which it slackens where it sees a jerk.
    """

    def __init__(self) -> None:
        super().__init__()
        self.local = nn.Sequential(nn.Linear(3 * (_SUMMARY + 8), _COARSE), nn.GELU())
        self.terms = _block(2 * _COARSE, _COARSE, 12)

    def forward(self, alone: Guess, summary: Tensor) -> Guess:
        x = functional.pad(torch.cat([alone.steps, alone.errors.log(), summary], -1), (0, 0, 1, 1))
        x = self.local(torch.cat([x[:, :-2], x[:, 1:-1], x[:, 2:]], -1))
        found = self.terms(torch.cat([x, x.mean(1, keepdim=True).expand_as(x)], -1)).mT
        offset, trust, stiffness, spread = found.chunk(4, 1)
        weights = _positive(trust) / alone.errors.mT.square()
        change = torch.eye(x.shape[1]).diff(dim=0)
        prior = change.T * _positive(2 * stiffness)[..., None, :-1] @ change
        covariance = torch.linalg.inv((torch.diag_embed(weights) + prior).double()).float()
        steps = (covariance @ (weights * (alone.steps.mT + offset))[..., None])[..., 0]
        errors = covariance.diagonal(dim1=-2, dim2=-1).sqrt() * _positive(spread)
        return Guess(steps.mT, errors.mT)


def _block(inputs: int, hidden: int, outputs: int) -> nn.Module:
    layers = nn.LayerNorm(inputs), nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs)
    return nn.Sequential(*layers)


def _patches(x: Tensor, stride: int) -> Tensor:
    """(n, places, channels) as patches twice as long as their stride."""
    halves = functional.pad(x, (0, 0, stride // 2, stride // 2)).unflatten(1, (-1, stride))
    return torch.cat([halves[:, :-1], halves[:, 1:]], 2).flatten(2)


def _positive(x: Tensor) -> Tensor:
    return torch.exp(6 * torch.tanh(x / 6))
