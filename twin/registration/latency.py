"""Models of how long a registration takes."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import NormalDist
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from motion_models.poses import Floats
from motion_models.settings import Settings, plausible
from twin.kinds import Kinds
from twin.registration.interface import Latency, Result
from twin.registration.latency_log import (
    MAX_LATENCY_MS,
    BlankLines,
    DecimalMark,
    LatencyLog,
    LogKeys,
    Unit,
    read_latency_log,
)

Milliseconds = Annotated[float, Field(ge=0, le=MAX_LATENCY_MS)]

_USUAL_TIMEOUT_MS = 1000
# Olausson (2022, section 2.5.1) gives 250-300 ms and no distribution: taken as the central 95%.
_IMOCO_MEDIAN_MS = math.sqrt(250 * 300)
_IMOCO_SIGMA = math.log(300 / 250) / (2 * NormalDist().inv_cdf(0.975))
# The latencies that Olausson (2022, Table 4) measured for his two-branch network.
_GPU_MS = 40.0
_CPU_MS = (8000.0, 10_000.0)


class LatencySettings(Settings):
    """The `registration.latency` section of a scenario."""

    kind: str

    @abstractmethod
    def build(self, rng: np.random.Generator) -> Latency:
        """The latency of one scan."""

    def quantiles_ms(self, shares: Floats) -> Floats | None:
        """The latency that each share of results keeps within, if they are independent draws.

        With None, `twin size` finds these by simulation.
        """
        return None

    def gives_up_ms(self) -> float | None:
        """How long a result that never comes is waited for; None if every result comes."""
        return None


@dataclass(frozen=True)
class LatencyOf:
    """A latency that is a function of the result alone."""

    function: Callable[[Result], float]

    def draw_ms(self, result: Result, start_s: float) -> float:
        return self.function(result)


class FixedLatency(LatencySettings):
    """A constant latency."""

    kind: Literal["fixed"] = "fixed"
    ms: Milliseconds = 275
    """The latency."""

    def build(self, rng: np.random.Generator) -> Latency:
        return LatencyOf(lambda _: self.ms)

    def quantiles_ms(self, shares: Floats) -> Floats:
        return np.full_like(shares, self.ms)


class UniformLatency(LatencySettings):
    """Uniform between two bounds."""

    kind: Literal["uniform"] = "uniform"
    low_ms: Milliseconds = 250
    """The shortest latency."""
    high_ms: Milliseconds = 300
    """The longest latency."""

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.low_ms > self.high_ms:
            raise ValueError(f"low_ms ({self.low_ms:g}) is above high_ms ({self.high_ms:g})")
        return self

    def build(self, rng: np.random.Generator) -> Latency:
        return LatencyOf(lambda _: rng.uniform(self.low_ms, self.high_ms))

    def quantiles_ms(self, shares: Floats) -> Floats:
        return self.low_ms + shares * (self.high_ms - self.low_ms)


class LogNormalLatency(LatencySettings):
    """Log-normal. By default its central 95% is the 250-300 ms reported for iMOCO."""

    kind: Literal["lognormal"] = "lognormal"
    median_ms: float = Field(
        default=_IMOCO_MEDIAN_MS, gt=0, le=MAX_LATENCY_MS, json_schema_extra=plausible(250, 300)
    )
    """The median."""
    sigma: float = Field(default=_IMOCO_SIGMA, ge=0, le=2, json_schema_extra=plausible(0.02, 0.3))
    """Standard deviation of the latency's natural logarithm."""

    def build(self, rng: np.random.Generator) -> Latency:
        median_ms, sigma = self.median_ms, self.sigma
        return LatencyOf(lambda _: median_ms * math.exp(sigma * rng.standard_normal()))

    def quantiles_ms(self, shares: Floats) -> Floats:
        scores = [NormalDist().inv_cdf(share) for share in shares.tolist()]
        return np.asarray(self.median_ms * np.exp(self.sigma * np.array(scores)))

    def assumptions(self) -> list[str]:
        if self.sigma != _IMOCO_SIGMA:
            return []
        return [
            "The spread of the latency is assumed: log-normal, as wide as if iMOCO's reported "
            "250-300 ms were its central 95%. No distribution has been published."
        ]


class LoggedLatency(LatencySettings):
    """Drawn at random, with replacement, from a log of measured latencies and timeouts."""

    kind: Literal["log"] = "log"
    path: Path
    """One column of times, or a table with a column such as `latency_ms` or `Latency (s)`."""
    column: str | None = None
    """The table's own name for that column."""
    unit: Unit | None = None
    """The unit of plain numbers. By default the one that the log names, and else ms."""
    decimal_mark: DecimalMark | None = None
    """Settles whether 1,250 or 1.250 has decimals or thousands."""
    blank_lines: BlankLines | None = None
    """Settles what a blank line within a single column stands for."""
    timeout_ms: float | None = Field(default=None, gt=0, le=MAX_LATENCY_MS)
    """When the scanner gives a request up. Rows that took this long are timeouts too."""

    def read(self) -> LatencyLog:
        """The file as understood."""
        keys = self.column, self.unit, self.decimal_mark, self.blank_lines, self.timeout_ms
        return read_latency_log(self.path, LogKeys(*keys))

    def rows_ms(self) -> Floats:
        """The time that each request took, in the file's order. One that timed out never ended."""
        return self.read().rows_ms

    def build(self, rng: np.random.Generator) -> Latency:
        log = self.read()
        rows_ms = np.append(log.entries_ms, [math.inf] * log.timeouts)
        return LatencyOf(lambda _: float(rows_ms[rng.integers(len(rows_ms))]))

    def quantiles_ms(self, shares: Floats) -> Floats:
        busy_ms = np.minimum(self.rows_ms(), self.gives_up_ms() or math.inf)
        return np.quantile(busy_ms, shares, method="inverted_cdf")

    def gives_up_ms(self) -> float | None:
        if not (log := self.read()).timeouts:
            return None
        return self.timeout_ms or max(float(log.entries_ms.max()), _USUAL_TIMEOUT_MS)

    def assumptions(self) -> list[str]:
        log = self.read()
        notes = {
            "Latencies are drawn independently from the log, so none is longer than its "
            "longest.": True,
            "The log names no unit, so it is taken to be in milliseconds.": not log.names_unit,
            f"The log has {log.timeouts:,} timeouts, which are drawn as failures. With no "
            f"timeout_ms, each is assumed to take {self.gives_up_ms() or 0:g} ms.": (
                log.timeouts and not self.timeout_ms
            ),
        }
        return [note for note, holds in notes.items() if holds]


class PerIterationLatency(LatencySettings):
    """Grows with the solver's iterations, and so with the motion."""

    kind: Literal["per-iteration"] = "per-iteration"
    base_ms: Milliseconds = Field(default=25, json_schema_extra=plausible(10, 100))
    """Time spent whatever the motion."""
    ms: Milliseconds = Field(default=50, json_schema_extra=plausible(25, 100))
    """Time for each iteration."""

    def build(self, rng: np.random.Generator) -> Latency:
        return LatencyOf(lambda result: self.base_ms + self.ms * result.iterations)

    def assumptions(self) -> list[str]:
        return ["The scanner's solver is assumed to need as many iterations as this one."]


class MeasuredLatency(LatencySettings):
    """The wall-clock time that the registration takes here. No two runs are the same."""

    kind: Literal["measured"] = "measured"

    def build(self, rng: np.random.Generator) -> Latency:
        return LatencyOf(lambda result: result.elapsed_ms)

    def assumptions(self) -> list[str]:
        return ["Latencies are this computer's wall-clock times; the seed does not reproduce them."]


class LocalGpuLatency(FixedLatency):
    """40 ms, as on an RTX 3090. Hypothetical for the iMOCO scanner, whose host has no GPU."""

    kind: Literal["local-gpu"] = "local-gpu"  # type: ignore[assignment]
    ms: Milliseconds = Field(default=_GPU_MS, json_schema_extra=plausible(20, 100))
    """The latency."""

    def assumptions(self) -> list[str]:
        if self.ms != _GPU_MS:
            return []
        return [
            "The latency of 40 ms is hypothetical: it was measured offline, for the thesis's "
            "two-branch network on an RTX 3090, and the iMOCO scanner's 32-bit host has no GPU."
        ]


class HostCpuLatency(LatencySettings):
    """8 to 10 s, longer than a TR: the thesis's network on a CPU, in Cppflow and TensorFlow."""

    kind: Literal["host-cpu"] = "host-cpu"

    def build(self, rng: np.random.Generator) -> Latency:
        return LatencyOf(lambda _: rng.uniform(*_CPU_MS))

    def quantiles_ms(self, shares: Floats) -> Floats:
        return np.interp(shares, (0, 1), _CPU_MS)

    def assumptions(self) -> list[str]:
        return [
            "The latency is assumed uniform between 8 and 10 s, the two times reported for the "
            "thesis's two-branch network on a CPU. It is that network's time, not this model's."
        ]


KINDS: Kinds[LatencySettings] = Kinds(
    LatencySettings,
    "lognormal",
    {
        "fixed": FixedLatency,
        "uniform": UniformLatency,
        "lognormal": LogNormalLatency,
        "log": LoggedLatency,
        "per-iteration": PerIterationLatency,
        "measured": MeasuredLatency,
        "local-gpu": LocalGpuLatency,
        "host-cpu": HostCpuLatency,
        "network": "twin.registration.remote.network:NetworkLatency",
    },
)
