"""What a lead time rests on that the scenario did not state."""

from collections.abc import Iterator
from typing import Any

from twin.errors import option
from twin.registration.latency import FixedLatency, LatencySettings, LogNormalLatency
from twin.registration.remote.method import RemoteSettings
from twin.registration.remote.network import NetworkLatency
from twin.scenario.model import Scenario
from twin.scenario.source import Source
from twin.studies.size.lead_time import Goal, Need, logs_in
from twin.tracking.navigator.files import default_keys, fixed_keys

_LATENCY, _FALLBACK_LATENCY = "registration.latency", "registration.fallback.latency"
_KEYS_OF_TIMING = (
    "tr_ms",
    "ti_ms",
    "ti_to",
    "inversion_ms",
    "echo",
    "t2_prep_ms",
    "view_order",
    "concatenations",
)
_KEYS_OF_SAMPLING = ("shots", "matrix", "acceleration", "partial_fourier", "shutter", "calibration")


def refuse_assumed_latency(source: Source, scenario: Scenario) -> None:
    """Refuse a latency whose tail was left to a default."""
    key, latency = _LATENCY, scenario.registration.latency
    if isinstance(latency, NetworkLatency) and isinstance(latency.server, LogNormalLatency):
        key, latency = f"{key}.server", latency.server
    tail = f"{key}.sigma" if isinstance(latency, LogNormalLatency) else key
    if latency.kind != "measured" and not source.states(tail):
        raise source.error(
            tuple(key.split(".")),
            "the lead time depends on the latency's tail, and the default's is assumed, so state "
            f"yours: {option('latency_log', 'FILE')}, or a latency such as "
            "{kind: lognormal, median_ms: 275, sigma: 0.15} or {kind: fixed, ms: 275}",
        )


def assumed_terms(source: Source, scenario: Scenario, goal: Goal, need: Need) -> list[str]:
    """Whatever enters the answer that the scenario did not state."""
    method, navigator = scenario.registration, scenario.navigator
    latency = method.latency
    keys = dict(_keys_of(latency, _LATENCY))
    keys |= {f"navigator.{key}": getattr(navigator, key) for key in ("recon_ms", "duration_ms")}
    if navigator.count > 1:
        keys["navigator.every_ms"] = navigator.every_ms or navigator.duration_ms
    if "after_delay_ms" not in navigator.ignored_keys():
        keys["navigator.after_delay_ms"] = navigator.after_delay_ms
    sections = scenario.sequence, navigator
    from_files = {*default_keys(*sections), *fixed_keys(*sections)}
    terms = [
        f"{key} = {f'{value:g}' if isinstance(value, float) else value}"
        for key, value in keys.items()
        if value not in (None, ()) and not source.states(key) and key not in from_files
    ]
    # With a TI to the centre of k-space, the sampling says when the train starts.
    by_sampling = goal.per == "scan" or getattr(scenario.sequence, "ti_to", None) == "k-centre"
    relevant = _KEYS_OF_TIMING + _KEYS_OF_SAMPLING if by_sampling else _KEYS_OF_TIMING
    facts = {key: f.value for key, f in scenario.sequence.facts().items() if f.label == "assumed"}
    if assumed := [key for key in facts if key.startswith(relevant)]:
        terms.append(f"the sequence's {', '.join(assumed)}")
    is_fat_in_gap = navigator.kind == "fat" and navigator.placement in ("before-train", "both")
    if is_fat_in_gap and facts.get("inverts_fat") is False:
        terms.append(
            "sequence.inverts_fat = false, without which fat's null would lie in the gap that the "
            "fat navigator uses"
        )
    if need.basis == "simulation":
        terms.append("that the scanner's registration behaves as this one, on this motion")
    elif not isinstance(latency, FixedLatency):
        terms.append("that each latency is independent of the last and of the motion")
    if goal.per == "scan" and need.basis != "simulation":
        terms.append("the number of repeats, from the scenario's motion and policy")
    for logged in logs_in(method):
        if not (log := logged.read()).names_unit:
            terms.append(f"that {logged.path.name} is in milliseconds")
        if log.timeouts:
            terms.append(f"that the log's {log.timeouts:,} timeouts were never on time")
    if isinstance(latency, LogNormalLatency) and latency.assumptions():
        terms.append("the latency's sigma, which is the default's guess and no measurement")
    has_fallback = isinstance(method, RemoteSettings) and method.fallback
    if has_fallback and not source.states(_FALLBACK_LATENCY):
        terms.append("the fallback's default latency")
    return terms


def _keys_of(latency: LatencySettings, prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in latency:
        if isinstance(value, LatencySettings):
            yield from _keys_of(value, f"{prefix}.{key}")
        elif key != "kind":
            yield f"{prefix}.{key}", value
