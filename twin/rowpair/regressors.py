"""Rajwade's three learned estimators. Each has a model for each row pair, and gives turns alone."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel
from torch import nn

from motion_models.poses import Floats
from twin.acquisition.encoding import Samples
from twin.anatomy.grid import Image
from twin.rowpair.estimator import Steps
from twin.rowpair.objects import SIZE
from twin.rowpair.planar import TURN
from twin.rowpair.training import seeded

Model: TypeAlias = Callable[[Image], tuple[Floats, Floats]]
"""From (n, 2, 128) real inputs to turns in degrees, and their expected errors or NaN."""
Learner: TypeAlias = Callable[[Image, Floats, int], Model]
"""From inputs, their turns and a number of epochs."""

_GP_PAIRS = 3000
_GP_TUNING_PAIRS = 400
_BATCH = 100


@dataclass(frozen=True)
class PerPair:
    """Models by the first row of their pair. Pairs that have none give NaN."""

    models: Mapping[int, Model]
    signed: bool
    """Whether k-space is real and enters as it is; otherwise its magnitude does."""

    def estimate(self, rows: Samples, first: int) -> Steps:
        values, errors = np.full((2, len(rows), rows.shape[1] - 1, 3), np.nan)
        for pair in range(rows.shape[1] - 1):
            if model := self.models.get(first + pair):
                found = model(real_inputs(rows[:, pair : pair + 2], self.signed))
                values[:, pair, TURN], errors[:, pair, TURN] = found
        return Steps(values, errors)


def real_inputs(pairs: Samples, signed: bool) -> Image:
    """What the thesis's models see, with each pair scaled to an RMS of 1."""
    values = pairs.real if signed else np.abs(pairs)
    scaled: Image = values / np.sqrt(np.square(values).mean((1, 2), keepdims=True))
    return scaled.astype(np.float32)


def gaussian_process(inputs: Image, turns_deg: Floats, epochs: int) -> Model:
    """A squared-exponential kernel with noise, on at most 3000 pairs. It has no epochs."""
    x, y = inputs[:_GP_PAIRS].reshape(-1, 2 * SIZE).astype(float), turns_deg[:_GP_PAIRS]
    kernel = ConstantKernel(8, (0.1, 1e3)) * RBF(8, (0.1, 1e3)) + WhiteKernel(2, (1e-3, 20))
    with warnings.catch_warnings():
        # On data that it cannot fit, the likelihood peaks at a bound. That is a result.
        warnings.simplefilter("ignore", ConvergenceWarning)
        tuned = GaussianProcessRegressor(kernel).fit(x[:_GP_TUNING_PAIRS], y[:_GP_TUNING_PAIRS])
    process = GaussianProcessRegressor(tuned.kernel_, optimizer=None).fit(x, y)

    def model(new: Image) -> tuple[Floats, Floats]:
        mean, deviation = process.predict(new.reshape(len(new), -1), return_std=True)
        return mean, deviation * np.sqrt(2 / np.pi)

    return model


def dense_network(inputs: Image, turns_deg: Floats, epochs: int) -> Model:
    """Three hidden layers of 128."""
    with seeded(0):
        layers: list[nn.Module] = [nn.Flatten()]
        for width in (2 * SIZE, 128, 128):
            layers += [nn.Linear(width, 128), nn.ReLU()]
        return _fitted(nn.Sequential(*layers, nn.Linear(128, 1)), inputs, turns_deg, epochs)


def cnn(inputs: Image, turns_deg: Floats, epochs: int) -> Model:
    """64, 32 and 16 filters two samples wide, each with pooling, and a dense layer.

    The first filters span both rows, so the later ones have a single row to work on.
    """
    with seeded(0):
        layers: list[nn.Module] = [nn.Unflatten(2, (1, SIZE))]
        for before, after in ((2, 64), (64, 32), (32, 16)):
            layers += [nn.Conv2d(before, after, (1, 2)), nn.MaxPool2d((1, 2)), nn.ReLU()]
        layers += [nn.Flatten(), nn.Linear(15 * 16, 128), nn.ReLU(), nn.Linear(128, 1)]
        # On a CPU, 2D layers with the channels last are the fastest.
        network = nn.Sequential(*layers).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        return _fitted(network, inputs, turns_deg, epochs)


def _fitted(network: nn.Module, inputs: Image, turns_deg: Floats, epochs: int) -> Model:
    """Adam on the mean absolute error."""
    x, y = torch.tensor(inputs), torch.tensor(turns_deg, dtype=torch.float32)
    batches = [part for _ in range(epochs) for part in torch.randperm(len(x)).split(_BATCH)]
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=len(batches))
    for batch in batches:
        optimiser.zero_grad()
        (network(x[batch])[:, 0] - y[batch]).abs().mean().backward()
        optimiser.step()
        schedule.step()

    def model(new: Image) -> tuple[Floats, Floats]:
        with torch.inference_mode():
            turns_deg = network(torch.tensor(new))[:, 0].double().numpy()
        return turns_deg, np.full_like(turns_deg, np.nan)

    return model


LEARNERS: dict[str, Learner] = {
    "gaussian-process": gaussian_process,
    "dense": dense_network,
    "cnn": cnn,
}
