"""Trains the single network. On one kind of processor, equal settings give equal weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from twin.rowpair.heads import Heads, Split
from twin.rowpair.lessons import Lessons, draw_centres, draw_windows
from twin.rowpair.network import UNIT, Guess, RowNetwork
from twin.threads import one_thread

_BATCH = 80
_BATCHES_DRAWN = 32
_WARM_UP = 40
_IMPORTANCE = torch.tensor([0.4, 0.25, 1.0])


@dataclass(frozen=True)
class Recipe:
    """How long to train, on how many heads, and from which seed."""

    steps: int
    heads: int
    seed: int

    @property
    def second_steps(self) -> int:
        """The second stage follows the `steps` of the first."""
        return 1 + self.steps // 6


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """One thread and a fixed seed, leaving the caller's own generator as it was."""
    with one_thread(), torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def train(
    recipe: Recipe, progress: Callable[[int, int], None] = lambda done, total: None
) -> tuple[RowNetwork, list[float]]:
    """The network, and at each step its mean error in degrees on windows it had not yet seen."""
    with seeded(recipe.seed):
        network, errors_deg = RowNetwork(), []
        for error_deg in chain(first_stage(network, recipe), second_stage(network, recipe)):
            errors_deg.append(error_deg)
            progress(len(errors_deg), recipe.steps + recipe.second_steps)
    return network.eval(), errors_deg


def first_stage(network: RowNetwork, recipe: Recipe) -> Iterator[float]:
    """Learn from windows anywhere in k-space, yielding each step's error."""
    rng, heads = np.random.default_rng(recipe.seed), Heads(Split.TRAINING, recipe.heads)
    windows = _batches(draw_windows, heads, _BATCH, rng)
    for _ in _descent(network, recipe.steps, 1.0):
        yield _learn_windows(network, *next(windows))


def second_stage(network: RowNetwork, recipe: Recipe) -> Iterator[float]:
    """Go on more gently, with many more of the two central pairs, which are the slowest to learn.

    It starts from weights as a file holds them, so it can be run on a saved first stage.
    """
    network.half().float().train()
    rng, heads = np.random.default_rng([recipe.seed, 2]), Heads(Split.TRAINING, recipe.heads)
    windows = _batches(draw_windows, heads, 56, rng)
    centres = _batches(draw_centres, heads, 128, rng)
    for _ in _descent(network, recipe.second_steps, 0.25):
        rows, first, steps = next(centres)
        (0.7 * _loss(network.pairs(rows, first)[0], steps)).backward()
        yield _learn_windows(network, *next(windows))


def _learn_windows(network: RowNetwork, rows: Tensor, first: Tensor, steps: Tensor) -> float:
    alone, window = network(rows, first)
    (_loss(alone, steps) + _loss(window, steps)).backward()
    return float((window.steps.detach() - steps)[..., 2].abs().mean())


def _descent(network: RowNetwork, steps: int, pace: float) -> Iterator[None]:
    """After each yield, take one step along the gradients that were added meanwhile."""
    optimisers = _optimisers(network)
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(
            optimiser, lambda step: pace * min((step + 1) / _WARM_UP, 1 - step / steps)
        )
        for optimiser in optimisers
    ]
    for _ in range(steps):
        network.zero_grad()
        yield
        torch.nn.utils.clip_grad_norm_(network.parameters(), 2.0)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()


def _batches(
    draw: Callable[[Heads, int, np.random.Generator], Lessons],
    heads: Heads,
    size: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Tensor, ...]]:
    while True:
        rows, first, steps = map(torch.tensor, draw(heads, size * _BATCHES_DRAWN, rng))
        parts = rows, first, steps.float() / UNIT
        yield from zip(*(part.split(size) for part in parts), strict=True)


def _optimisers(network: RowNetwork) -> list[torch.optim.Optimizer]:
    """Muon for the large matrices, and Adam for the rest."""
    matrices, rest = list[Tensor](), list[Tensor]()
    for weights in network.parameters():
        (matrices if weights.ndim == 2 and min(weights.shape) >= 64 else rest).append(weights)
    return [
        torch.optim.Muon(matrices, lr=5e-3, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, lr=3e-3, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


def _loss(guess: Guess, steps: Tensor) -> Tensor:
    """Laplace's negative log-likelihood, reweighted so that hard pairs are not given up on."""
    surprise = (guess.steps - steps).abs() / guess.errors + guess.errors.log()
    return (surprise * guess.errors.detach() ** 0.6 * _IMPORTANCE).mean()
