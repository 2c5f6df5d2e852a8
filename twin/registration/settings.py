"""The `registration` section: the base of every kind, and their table."""

import math
from abc import abstractmethod
from typing import Annotated, Any

import numpy as np
from pydantic import model_validator

from motion_models.poses import Floats, identity
from motion_models.settings import Settings
from twin.errors import InputError
from twin.kinds import Kinds
from twin.registration import latency as latencies
from twin.registration.interface import ImageRegistration, Latency, Registration, Result

AnyLatency = Annotated[latencies.LatencySettings, latencies.KINDS]

_DRAWS = 10_000


class RegistrationSettings(Settings):
    """A method with its latency. Import heavy libraries inside `build`, not beside the class."""

    kind: str
    latency: AnyLatency = latencies.LogNormalLatency()
    """How long a result takes in the simulated scanner."""

    @model_validator(mode="before")
    @classmethod
    def _amend_default_latency(cls, keys: dict[str, Any]) -> dict[str, Any]:
        """Latency keys with no `kind` change this method's own default."""
        given = keys.get("latency")
        if not isinstance(given, dict) or "kind" in given:
            return keys
        return keys | {"latency": cls.model_fields["latency"].default.model_dump() | given}

    @abstractmethod
    def build(self, rng: np.random.Generator) -> Registration:
        """The registration of one scan."""

    def build_latency(self, rng: np.random.Generator) -> Latency:
        """The latency of one scan."""
        return self.latency.build(rng)

    @property
    def is_timed(self) -> bool:
        """Whether wall-clock time enters a scan, so that a second worker would change it."""
        return self.latency.kind == "measured"

    def gives_up_ms(self) -> float | None:
        """How long a result that never comes is waited for; None if every result comes."""
        return self.latency.gives_up_ms()

    def result_quantiles_ms(self, shares: Floats) -> Floats | None:
        """The time that each share of results keeps within; None if it must be simulated."""
        return self.latency.quantiles_ms(shares)

    def slowest_result_ms(self, rare: float, until_s: float) -> float:
        """The longest that a result takes or is waited for, but for a share `rare` of them."""
        latencies_ms = self._slow_latencies_ms(self, rare, until_s)
        return float(latencies_ms[latencies_ms < math.inf].max(initial=self.gives_up_ms() or 0))

    def _slow_latencies_ms(self, solver: Settings, rare: float, until_s: float) -> Floats:
        """The latency's far quantile, or else draws up to this time, at the most iterations."""
        if (far_ms := self.latency.quantiles_ms(np.array([1 - rare]))) is not None:
            return far_ms
        latency = self.latency.build(np.random.default_rng(0))
        result = Result(identity(), iterations=dict(solver).get("max_iterations", 0))
        return np.array([latency.draw_ms(result, s) for s in np.linspace(0, until_s, _DRAWS)])

    def has_failures(self) -> bool:
        """Whether the settings themselves say that some registrations fail."""
        return bool(self.gives_up_ms())

    def needs_server(self) -> bool:
        """Whether building it connects to a user's server."""
        return False

    def assumptions(self) -> list[str]:
        return self.latency.assumptions()


def image_registration(settings: RegistrationSettings) -> ImageRegistration:
    """The registration of these settings, for a caller that has only images."""
    registration = settings.build(np.random.default_rng(0))
    if not isinstance(registration, ImageRegistration):
        raise InputError(
            f"the method {settings.kind} reads the true pose of a simulated head, not images; "
            "choose one that registers images, such as iterative or cnn"
        )
    return registration


KINDS: Kinds[RegistrationSettings] = Kinds(
    RegistrationSettings,
    "iterative",
    {
        "iterative": "twin.registration.iterative.method:IterativeSettings",
        "simpleitk": "twin.registration.simpleitk:SimpleITKSettings",
        "cnn": "twin.cnn.settings:CnnSettings",
        "remote": "twin.registration.remote.method:RemoteSettings",
        "statistical": "twin.registration.surrogates:StatisticalSettings",
        "ideal": "twin.registration.surrogates:IdealSettings",
        "thesis-two-branch": "twin.registration.surrogates:ThesisTwoBranchSettings",
        "thesis-subtraction": "twin.registration.surrogates:ThesisSubtractionSettings",
    },
)
