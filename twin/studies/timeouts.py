"""A server's timeout ends the wait and gives no pose, so it must not pass for a result on time."""

import math

from twin.errors import InputError
from twin.registration.interface import Result
from twin.registration.remote.network import Exchange
from twin.registration.remote.terms import Terms
from twin.scenario.model import Scenario


def timeout_ms(scenario: Scenario) -> float:
    """How long after its navigator a result is given up; never, if a fallback takes over."""
    terms = scenario.registration
    if not isinstance(terms, Terms) or terms.fallback:
        return math.inf
    return scenario.navigator.recon_ms + terms.timeout_ms


def is_lost(result: Result | None) -> bool:
    """Whether a request timed out, or was not sent because others had."""
    return isinstance(result, Exchange) and result.fault in ("timeout", "skipped")


def refuse_past_timeout(scenario: Scenario, need_ms: float) -> None:
    """Past the timeout nothing is known of the latency, and no lead time brings a result."""
    if need_ms > timeout_ms(scenario):
        raise InputError(
            "registration.timeout_ms: too many requests time out for any lead time to be shown to "
            "meet this goal; raise the timeout, add a fallback, or lower --on-time"
        )
