"""Trains the single network. On one kind of processor, equal settings give equal weights."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from twin.learning import Split, rate_at, reproducible, take_step, write_tensors
from twin.rowpair.datasets import Heads, Windows, draw_centres, draw_windows
from twin.rowpair.network import UNIT, RowNetwork, StepEstimate, has_bfloat16

_BATCH = 80
_BATCHES_DRAWN = 32
_WARM_UP, _CLIP = 40, 2.0
_IMPORTANCE = torch.tensor([0.4, 0.25, 1.0])


@dataclass(frozen=True)
class RowRecipe:
    """How long to train, on how many heads, and from which seed."""

    steps: int
    heads: int
    seed: int


def train(
    recipe: RowRecipe, progress: Callable[[int, int], None] = lambda done, total: None
) -> tuple[RowNetwork, list[float]]:
    """The network, and at each step its mean error in degrees on windows it had not yet seen.

    The first stage learns from windows anywhere in k-space. The second goes on at a lower rate,
    with many more of the two central pairs, which are the slowest to learn.
    """
    heads, more = Heads(Split.TRAINING, recipe.heads), 1 + recipe.steps // 6
    errors_deg: list[float] = []
    with reproducible(recipe.seed):
        network, rng = RowNetwork(), np.random.default_rng(recipe.seed)
        optimisers, windows = _optimisers(network), _batches(draw_windows, heads, _BATCH, rng)
        for step in range(recipe.steps):
            errors_deg.append(_learn_windows(network, *next(windows)))
            take_step(network, optimisers, rate_at(step, recipe.steps, _WARM_UP), _CLIP)
            progress(len(errors_deg), recipe.steps + more)

        network.half().float()  # The second stage starts from weights as a file holds them.
        rng = np.random.default_rng([recipe.seed, 2])
        optimisers, windows = _optimisers(network), _batches(draw_windows, heads, 56, rng)
        centres = _batches(draw_centres, heads, 128, rng)
        for step in range(more):
            rows, first, steps = next(centres)
            (0.7 * _loss(network.pairs(rows, first)[0], steps)).backward()
            errors_deg.append(_learn_windows(network, *next(windows)))
            take_step(network, optimisers, 0.25 * rate_at(step, more, _WARM_UP), _CLIP)
            progress(len(errors_deg), recipe.steps + more)
    return network.eval(), errors_deg


def write_weights(network: RowNetwork, recipe: RowRecipe, path: Path) -> None:
    """Save it in half precision, with its recipe. Equal weights and recipes give equal bytes."""
    halved = {name: weights.half() for name, weights in network.state_dict().items()}
    write_tensors(path, halved, "recipe", json.dumps(asdict(recipe)))


def _learn_windows(network: RowNetwork, rows: Tensor, first: Tensor, steps: Tensor) -> float:
    alone, window = network(rows, first)
    (_loss(alone, steps) + _loss(window, steps)).backward()
    return float((window.steps.detach() - steps)[..., 2].abs().mean())


def _batches(
    draw: Callable[[Heads, int, np.random.Generator], Windows],
    heads: Heads,
    size: int,
    rng: np.random.Generator,
) -> Iterator[tuple[Tensor, ...]]:
    while True:
        rows, first, steps = map(torch.tensor, draw(heads, size * _BATCHES_DRAWN, rng))
        parts = rows, first, steps.float() / UNIT
        yield from zip(*(part.split(size) for part in parts), strict=True)


class SinglePrecisionMuon(torch.optim.Muon):
    """PyTorch's Muon with `match_rms_adamw`, but without its fixed bfloat16.

    The step X is Nesterov's, scaled to unit norm. Newton-Schulz iterations `X ← a X + (b G + c G²)
    X`, with `G = X Xᵀ`, then bring all its singular values near 1.
    """

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        (group,) = self.param_groups
        rate, momentum, (a, b, c) = group["lr"], group["momentum"], group["ns_coefficients"]
        for weights in group["params"]:
            mean = self.state[weights].setdefault("momentum_buffer", torch.zeros_like(weights))
            x = weights.grad.lerp(mean.lerp_(weights.grad, 1 - momentum), momentum)
            is_tall = len(x) > x.shape[1]
            x = (x.T if is_tall else x) / x.norm().clamp(min=group["eps"])
            for _ in range(group["ns_steps"]):
                gram = x @ x.T
                x = a * x + (b * gram + c * gram @ gram) @ x
            weights.mul_(1 - rate * group["weight_decay"])
            weights.sub_(x.T if is_tall else x, alpha=rate * 0.2 * max(x.shape) ** 0.5)


def _optimisers(network: RowNetwork) -> list[torch.optim.Optimizer]:
    """Muon (Jordan et al. 2024) for the large matrices, and Adam for the rest."""
    matrices, rest = list[Tensor](), list[Tensor]()
    for weights in network.parameters():
        (matrices if weights.ndim == 2 and min(weights.shape) >= 64 else rest).append(weights)
    muon = torch.optim.Muon if has_bfloat16() else SinglePrecisionMuon
    return [
        muon(matrices, lr=5e-3, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(rest, lr=3e-3, betas=(0.9, 0.98), weight_decay=0, fused=True),
    ]


def _loss(estimate: StepEstimate, steps: Tensor) -> Tensor:
    """Laplace's negative log-likelihood `|m - s| / b + log b`, for median m, error b and truth s.

    The weight `b^0.6` keeps hard pairs from being given up on (Seitzer et al., ICLR 2022).
    """
    median, error = estimate
    negative_log_likelihood = (median - steps).abs() / error + error.log()
    return (negative_log_likelihood * error.detach() ** 0.6 * _IMPORTANCE).mean()
