"""The base of every kind of the `registration` section."""

from abc import abstractmethod
from typing import Annotated

import numpy as np

from motion_models.settings import Settings
from twin.registration import latency as latencies
from twin.registration.interface import Latency, Registration

AnyLatency = Annotated[latencies.LatencySettings, latencies.KINDS]


class RegistrationSettings(Settings):
    """A method with its latency. Import heavy libraries inside `build`, not beside the class."""

    kind: str
    latency: AnyLatency = latencies.LogNormalLatency()
    """How long a result takes in the simulated scanner."""

    @abstractmethod
    def build(self, rng: np.random.Generator) -> Registration:
        """The registration of one scan."""

    def build_latency(self, rng: np.random.Generator) -> Latency:
        """The latency of one scan."""
        return self.latency.build(rng)

    def assumptions(self) -> list[str]:
        return self.latency.assumptions()
