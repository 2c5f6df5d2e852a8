"""The latencies that Olausson (2022, Table 4) measured for his two-branch network."""

from typing import Literal

import numpy as np

from twin.registration.interface import Latency
from twin.registration.latency import LatencyOf, LatencySettings

_GPU_MS = 40.0
_CPU_MS = (8000.0, 10_000.0)


class LocalGpuLatency(LatencySettings):
    """40 ms, as on an RTX 3090. Hypothetical for the iMOCO scanner, whose host has no GPU."""

    kind: Literal["local-gpu"] = "local-gpu"

    def build(self, rng: np.random.Generator) -> Latency:
        return LatencyOf(lambda _: _GPU_MS)

    def assumptions(self) -> list[str]:
        return [
            "The latency of 40 ms is hypothetical: it was measured offline, for the thesis's "
            "two-branch network on an RTX 3090, and the iMOCO scanner's 32-bit host has no GPU."
        ]


class HostCpuLatency(LatencySettings):
    """8 to 10 s, longer than a TR: the thesis's network on a CPU, in Cppflow and TensorFlow."""

    kind: Literal["host-cpu"] = "host-cpu"

    def build(self, rng: np.random.Generator) -> Latency:
        return LatencyOf(lambda _: rng.uniform(*_CPU_MS))

    def assumptions(self) -> list[str]:
        return [
            "The latency is assumed uniform between 8 and 10 s, the two times reported for the "
            "thesis's two-branch network on a CPU. It is that network's time, not this model's."
        ]
