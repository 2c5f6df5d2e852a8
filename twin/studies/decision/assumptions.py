"""The assumptions that a decision depends on most, as far as its own scans show.

No scan is added for this. The patients are split into a calmer and a more restless half, the limit
for rescans and an exam's set-up are moved in the metrics, and the tracker's assumptions are ranked
by their terms in the error budget. Only `sensitivity` varies each assumed value.
"""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypedDict

import numpy as np

from twin.metrics.table import (
    ALL_USABLE,
    EXAM_TIME,
    LIMIT,
    RESCANNED,
    RESIDUAL,
    USABLE_IN_SLOT,
    metric_in,
)
from twin.scan.exam import fits_slot
from twin.scenario.model import scans_of
from twin.studies.sensitivity.factors import assumed_factors
from twin.studies.statistics import Statistic
from twin.studies.tables import MetricsTable, number_or_none
from twin.studies.varied_keys import own_value, plain

STRICTER_LIMIT, LONGER_SETUP_MIN = 0.8, 2
_SHOWN = 3
_LEAST_MM = 0.001
_KEYS = {
    "patients": ("motion.scale",),
    "in_train": ("motion.jerk_duration_s",),
    "pose_age": ("registration.latency.", "tracker.latency_ms"),
    "registration": ("navigator.standard_snr", "tracker.noise_"),
    "smoothing": ("tracker.smoothing_frames",),
    "calibration": ("tracker.calibration_error.",),
    "slip": ("tracker.slip_mm",),
}
"""How the keys start that stand for each topic. All but the first are terms of the budget."""

Sides = dict[str, int]
"""The places of the cells, under `today` and `proposal`."""


class Assumption(TypedDict):
    """One thing that a decision depends on."""

    topic: str
    """`patients`, `limit`, `setup`, or a term of the error budget."""
    found: dict[str, Any]
    """What the study's scans show of it."""
    assumed: dict[str, Any] | None
    """The `key` that stands for it with its `value` and plausible `range`, if that is assumed."""


def main_assumptions(
    metrics: MetricsTable, sides: Sides, metric: str, first: str = ""
) -> list[Assumption]:
    """The patients, any limit and set-up, and then the budget's terms by size; or `first` first."""
    found = dict(_of_the_site(metrics, sides, metric))
    tracked = (n for n in reversed([*sides.values()]) if _is_tracked(metrics, n))
    cell = next(tracked, sides["proposal"])
    side = "proposal" if cell == sides["proposal"] else "today"
    found |= {term: {"side": side, "mm": mm} for term, mm in _budget(metrics, cell, first)}
    scenario = metrics.tasks[cell].cell.scenario
    if "pose_age" in found and scenario.plays_navigators:
        found["pose_age"]["latency"] = own_value(scenario, "registration.latency")
    factors = assumed_factors(scenario, [RESIDUAL])

    def assumption(topic: str) -> Assumption:
        keys = (
            {"key": f.key, "value": own_value(scenario, f.key), "range": plain([f.low, f.high])}
            for f in factors
            if f.key.startswith(_KEYS.get(topic, ()))
        )
        return {"topic": topic, "found": found[topic], "assumed": next(keys, None)}

    return list(map(assumption, islice(sorted(found, key=lambda t: t != first), _SHOWN)))


def _of_the_site(
    metrics: MetricsTable, sides: Sides, metric: str
) -> Iterator[tuple[str, dict[str, Any]]]:
    def means(name: str, among: Any) -> dict[str, float | None]:
        mean = Statistic(name)
        return {s: number_or_none(mean.of(metrics.of(n, name)[among])) for s, n in sides.items()}

    # Ordered by one design alone, the restless half would favour the other by chance.
    unrest = np.sum([metrics.of(n, RESIDUAL) for n in sides.values()], axis=0)
    calm, restless = np.array_split(np.argsort(unrest, kind="stable"), 2)
    task = metrics.tasks[sides["proposal"]]
    scenario, halves = task.cell.scenario, {"calm": calm, "restless": restless}
    yield (
        "patients",
        {"motion": scenario.motion.kind, "traces": len(task.cohort.traces), "metric": metric}
        | {name: means(metric, half) for name, half in halves.items()},
    )
    if all(metrics.tasks[n].limits for n in sides.values()):
        stricter = {side: _over_stricter_limit(metrics, n) for side, n in sides.items()}
        stated = {key: own_value(scenario, key) for key in (LIMIT, "rescan_uncorrected_percent")}
        yield "limit", stated | {"stated": means(RESCANNED, ...), "moved": stricter}
    if all(metrics.tasks[n].cell.scenario.exam for n in sides.values()):
        longer = {side: _after_longer_setup(metrics, n) for side, n in sides.items()}
        stated = {"setup_min": own_value(scenario, "exam.setup_min")}
        yield "setup", stated | {"stated": means(USABLE_IN_SLOT, ...), "moved": longer}


def _over_stricter_limit(metrics: MetricsTable, cell: int) -> float:
    """The percentage of first tries that a stricter limit would have done again."""
    limits = metrics.tasks[cell].limits.items()
    ratios = np.array([metrics.of(cell, metric_in(n, RESIDUAL)) / limit.mm for n, limit in limits])
    return float(100 * np.mean(ratios[~np.isnan(ratios)] > STRICTER_LIMIT))


def _after_longer_setup(metrics: MetricsTable, cell: int) -> float:
    """The percentage of exams that would still succeed."""
    exam = metrics.tasks[cell].cell.scenario.exam
    assert exam is not None
    pairs = zip(metrics.of(cell, EXAM_TIME), metrics.of(cell, ALL_USABLE), strict=True)
    shares = [u * fits_slot(exam, 60 * (t + LONGER_SETUP_MIN)) for t, u in pairs]
    return Statistic(USABLE_IN_SLOT).of(np.array(shares))


def _is_tracked(metrics: MetricsTable, cell: int) -> bool:
    scans = scans_of(metrics.tasks[cell].cell.scenario).values()
    return all(scan.tracker.kind != "none" and scan.policy.kind != "none" for scan in scans)


def _budget(metrics: MetricsTable, cell: int, always: str) -> list[tuple[str, float]]:
    """The terms that rest on an assumption, the largest first, as means over scans and people."""
    scans = scans_of(metrics.tasks[cell].cell.scenario)
    terms = [*_KEYS][1:] if _is_tracked(metrics, cell) else ["in_train"]
    sizes_mm = {
        term: Statistic(term).of(
            np.concatenate([metrics.of(cell, metric_in(n, f"budget_mm.{term}")) for n in scans])
        )
        for term in terms
    }
    sizeable = [(t, mm) for t, mm in sizes_mm.items() if mm >= _LEAST_MM * (t != always)]
    return sorted(sizeable, key=lambda entry: -entry[1])
