"""What training and registration ask of a network."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from twin.errors import InputError
from twin.registration.cnn.geometry import Geometry
from twin.registration.cnn.sittings import Sitting


class Estimate(NamedTuple):
    """(batch, 4, 4) poses on the grid and, if the network judges its fit, `Step.figures`."""

    poses: Tensor
    figures: Tensor | None = None


class Aligner(Protocol):
    """A network that has seen the reference."""

    def __call__(self, moving: Tensor, start: Tensor | None = None) -> Estimate:
        """Given `start`, a network that searches does so from there, and for longer."""
        ...


class Network(nn.Module, ABC):
    """Takes (batch, x, y, z) magnitudes in any unit."""

    @property
    def device(self) -> torch.device:
        """Where its weights are."""
        return next(self.parameters()).device

    @abstractmethod
    def against(self, reference: Tensor, geometry: Geometry) -> Aligner:
        """Do what depends on the reference alone."""

    @abstractmethod
    def loss(self, sittings: list[Sitting], rng: np.random.Generator) -> Tensor:
        """The loss of one batch drawn from these sittings."""


def device_named(name: str) -> torch.device:
    """`auto` is a CUDA GPU where there is one."""
    if name not in ("auto", "cpu", "cuda"):
        raise InputError(f"unknown device '{name}'; choose from: auto, cpu, cuda")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name == "cuda":
        raise InputError("device is cuda, but PyTorch finds no GPU; set it to cpu or auto")
    return torch.device("cpu")


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """With more threads, sums round differently."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
