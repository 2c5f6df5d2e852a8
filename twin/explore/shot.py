"""What is known of a design before anyone is scanned: its shot, or why it cannot be played."""

from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from sequences.blocks import Shot
from sequences.protocol import SequenceError
from twin.registration.surrogates import SurrogateSettings
from twin.scan.build import build
from twin.scan.check import check_one
from twin.scan.summaries import CheckedScan
from twin.scenario.exam import key_in
from twin.scenario.model import Scenario, scans_of
from twin.scenario.source import Source
from twin.studies.surrogates import ScanSurrogate, why_no_surrogate
from twin.studies.unused_keys import plays_lead_time
from twin.tracking.navigator.delays import newest_results_ms

LEAD = "lead_time_ms"
RESULT_SHARES = 0.05, 0.5, 0.95, 0.99
_LEAST_REACH_MS, _LATENCIES_IN_REACH = 500, 4


@dataclass(frozen=True)
class Fix:
    """One change that ends a problem."""

    label: str
    key: str
    value: Any


@dataclass(frozen=True)
class Obstacle:
    """Why the page has no numbers for a design."""

    text: str
    fixes: tuple[Fix, ...] = ()


@dataclass(frozen=True, eq=False)
class CheckedShot:
    """One scan's shot, with what `twin check` finds of it."""

    shot: Shot
    found: CheckedScan
    results_ms: tuple[float, ...]
    """The `RESULT_SHARES` quantiles of the time from the newest navigator's end to its result.

    There are none without navigators, or for a latency that has no quantiles.
    """
    reach_ms: float
    """The longest lead time worth trying; 0 if the lead time has no effect."""


def problem_of(design: Source) -> Obstacle | None:
    """What keeps any of a design's scans from being played with a surrogate and no image."""
    for name, scan in scans_of(design.with_typed_paths(design.resolve())).items():
        if problem := _timing_problem(scan) or _surrogate_problem(scan):
            fixes = (Fix(f.label, key_in(name, f.key), f.value) for f in problem.fixes)
            return Obstacle(f"In the scan {name}: " * bool(name) + problem.text, tuple(fixes))
    return None


def checked_shot(design: Source, name: str) -> CheckedShot:
    """The shot of one scan of a design that has no problem. No trace is read for it."""
    source = design.scan(name)
    quick: dict[str, Any] = {"motion": "still", "image": "none"}
    if not isinstance((keys := source.resolve()).registration, SurrogateSettings):
        quick["registration"] = ScanSurrogate(keys.registration.kind).registration(keys)
    found, shot = check_one(source.overridden(quick, "the page")), build(keys).timing
    results_ms: tuple[float, ...] = ()
    latencies_ms = keys.registration.latency.quantiles_ms(np.array(RESULT_SHARES))
    if keys.plays_navigators and latencies_ms is not None:
        results_ms = tuple(newest_results_ms(shot, keys.navigator.recon_ms + latencies_ms).tolist())
    reach_ms = 0.0
    if keys.plays_navigators and plays_lead_time(keys):
        reach_ms = max(_LEAST_REACH_MS, _LATENCIES_IN_REACH * max(results_ms, default=250))
        if keys.when_too_long == "refuse":
            reach_ms = min(reach_ms, _longest_lead_ms(keys) or reach_ms)
    return CheckedShot(shot, found, results_ms, reach_ms)


def _timing_problem(scan: Scenario) -> Obstacle | None:
    try:
        _ = build(scan).timing
    except SequenceError as error:
        fixes = [Fix("Stretch the sequence", "when_too_long", "stretch")]
        if (longest_ms := _longest_lead_ms(scan)) is not None:
            fixes.insert(0, Fix(f"Use a lead time of {longest_ms:.10g} ms", LEAD, longest_ms))
        return Obstacle(str(error), tuple(fix for fix in fixes if _shot_with(scan, fix)))
    return None


def _surrogate_problem(scan: Scenario) -> Obstacle | None:
    if scan.image and scan.image.retrospective:
        return Obstacle(
            "Only its image can judge a retrospective correction, and the page scans with none. "
            "Use twin compare for this design.",
            (Fix("Leave that correction out", "image.retrospective", False),),
        )
    if scan.plays_navigators and (reason := why_no_surrogate(scan)):
        typical = {"kind": "statistical", "latency": {"kind": "lognormal"}}
        return Obstacle(
            f"The page scans with a surrogate, and none can stand for the registration "
            f"{scan.registration.kind}: {reason}. Choose another latency or drop a log of yours; "
            "or have twin profile measure this registration, and start from its stand-in.",
            (Fix("Use iMOCO's registration", "registration", typical),),
        )
    return None


def _longest_lead_ms(scan: Scenario) -> float | None:
    """The longest lead time that needs nothing inserted, whatever this one is."""
    shot = _shot_with(scan, Fix("", LEAD, 0))
    return None if shot is None or shot.max_lead_us is None else shot.max_lead_us / 1000


def _shot_with(scan: Scenario, fix: Fix) -> Shot | None:
    with suppress(SequenceError):
        return build(scan.model_copy(update={fix.key: fix.value})).timing
    return None
