"""A timeout ends the wait and gives no pose, so it must not pass for a result on time."""

import math
from collections.abc import Iterator

import numpy as np

from motion_models.poses import Floats
from motion_models.settings import Settings
from twin.errors import InputError
from twin.registration.interface import Result
from twin.registration.latency import LoggedLatency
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


def logs_in(settings: Settings) -> Iterator[LoggedLatency]:
    """Every log that a registration draws from: its own, its server's and its fallback's."""
    if isinstance(settings, LoggedLatency):
        yield settings
    for _, part in settings:
        if isinstance(part, Settings):
            yield from logs_in(part)


def refuse_unanswered(scenario: Scenario) -> None:
    """Simulated scans draw only the rows that have a time, so they would hide the others."""
    for latency in logs_in(scenario.registration):
        if rows := latency.read().unanswered:
            raise InputError(
                f"{latency.path}: {rows:,} rows after the first have no time, and this latency is "
                "sized by simulation, which cannot draw them. If they timed out, log with a "
                "longer timeout; if no registration was asked for in them, remove them"
            )


def logged_ms(scenario: Scenario, latency: LoggedLatency) -> Floats:
    """What each row of a log took, reconstruction included. One with no time never ended."""
    log = latency.read()
    return scenario.navigator.recon_ms + np.append(log.entries_ms, [math.inf] * log.unanswered)


def refuse_lost(scenario: Scenario, need_ms: float) -> None:
    """Past a timeout nothing is known of the latency, and no lead time brings a result."""
    latency = scenario.registration.latency
    if need_ms == math.inf and isinstance(latency, LoggedLatency):
        log = latency.read()
        raise InputError(
            f"{latency.path}: {log.unanswered:,} rows after the first have no time, against "
            f"{len(log.entries_ms):,} that do, so no lead time can be shown to meet this goal. If "
            "they timed out, log with a longer timeout or lower --on-time; if no registration was "
            "asked for in them, remove them"
        )
    if need_ms > timeout_ms(scenario):
        raise InputError(
            "registration.timeout_ms: too many requests time out for any lead time to be shown to "
            "meet this goal; raise the timeout, add a fallback, or lower --on-time"
        )
