"""What changes from today's design to another, and whether that is a gain."""

import math
from collections.abc import Mapping
from typing import Any, Literal, TypedDict

from twin.metrics.table import (
    EXAM_TIME,
    EXPECTED_TIME,
    RESIDUAL,
    RESOLUTION,
    SSIM,
    USABLE_IN_SLOT,
)
from twin.studies.ranking import basis
from twin.studies.statistics import CONFIDENCE, Statistic
from twin.studies.tables import MetricsTable, number_or_none

Outcome = Literal["better", "worse", "same", "unclear"]
Goals = Mapping[Statistic, int]
"""Statistics, the weightiest first, each with 1 if less of it is better and -1 if more is."""

SCAN_TIME = "scan_time_s"
SIGNS = {USABLE_IN_SLOT: -1, RESIDUAL: 1, SSIM: -1, EXPECTED_TIME: 1, SCAN_TIME: 1}
"""The metrics that judge a design unless the user names others, the weightiest first."""
_AS_GOOD = 0.05
"""A design is as good in a goal if its interval rules out a loss of this share."""


class Change(TypedDict):
    """One statistic in both designs, and its paired difference."""

    today: float | None
    """Its value today; null if only one design is shown."""
    proposal: float
    """Its value with the proposal."""
    difference: float | None
    """The proposal's less today's, over the subjects that have both."""
    low: float | None
    """The lower end of that difference's 95% interval."""
    high: float | None
    """The upper end of that interval."""
    outcome: Outcome
    """`better` or `worse` where the interval supports it, else `same` or `unclear`."""


def usual_goals(metrics: MetricsTable, today: int, proposal: int) -> Goals:
    """The means that can rank these two cells. Their time includes rescans if both have them."""
    names = [name for name in SIGNS if can_rank(metrics, today, proposal, name)]
    shadowed = SCAN_TIME if EXPECTED_TIME in names else ""
    return {Statistic(name): SIGNS[name] for name in names if name != shadowed}


def can_rank(metrics: MetricsTable, today: int, proposal: int, name: str) -> bool:
    """Whether both cells have this metric, and it means the same in both."""
    alike = EXAM_TIME if name == EXPECTED_TIME else name  # Each sequence has its own limit.
    bases = {
        (
            basis(alike, metrics.sequences[n], metrics.is_retrospective[n]),
            name == SSIM and number_or_none(metrics.value(n, Statistic(RESOLUTION))),
        )
        for n in (today, proposal)
    }
    return len(bases) == 1 and _both_have(metrics, today, proposal, Statistic(name))


def _both_have(metrics: MetricsTable, today: int, proposal: int, statistic: Statistic) -> bool:
    return not any(math.isnan(metrics.value(n, statistic)) for n in (today, proposal))


def changes_of(
    metrics: MetricsTable, today: int, proposal: int, goals: Goals, confidence: float = CONFIDENCE
) -> dict[str, Change]:
    """Each goal's change, by its statistic's name."""
    return {
        str(statistic): _change(
            None if today == proposal else metrics.value(today, statistic),
            metrics.value(proposal, statistic),
            metrics.difference(proposal, today, statistic, confidence),
            sign,
        )
        for statistic, sign in goals.items()
        if _both_have(metrics, today, proposal, statistic)
    }


def changes_from_baseline(cell: Mapping[str, Any]) -> dict[str, Change]:
    """The same for a cell of a summary, against its baseline. Images are left out."""
    changes = {}
    for name, sign in SIGNS.items():
        found = cell["figures"].get(name)
        if found and name not in (SSIM, SCAN_TIME * (EXPECTED_TIME in cell["figures"])):
            is_paired = not cell["is_baseline"] and found["difference"] is not None
            before = found["mean"] - found["difference"] if is_paired else None
            changes[str(Statistic(name))] = _change(before, found["mean"], found, sign)
    return changes


def _change(today: float | None, proposal: float, paired: Mapping[str, Any], sign: int) -> Change:
    return {
        "today": today,
        "proposal": proposal,
        "difference": paired["difference"],
        "low": paired["difference_low"],
        "high": paired["difference_high"],
        "outcome": _outcome(paired, sign),
    }


def _outcome(paired: Mapping[str, Any], sign: int) -> Outcome:
    if paired["differs"]:
        return "better" if sign * paired["difference"] < 0 else "worse"
    ends = paired["difference_low"], paired["difference_high"]
    return "same" if paired["difference"] == 0 and not any(ends) else "unclear"


def gain_in(changes: Mapping[str, Change], goals: Goals) -> str | None:
    """The weightiest goal that is clearly better, if no weightier one may be much worse."""
    for goal, sign in goals.items():
        change = changes.get(str(goal))
        if change is None or change["low"] is None or change["high"] is None:
            return None
        if change["outcome"] == "better":
            return str(goal)
        loss = max(sign * change["low"], sign * change["high"])
        if change["outcome"] == "worse" or loss > _AS_GOOD * abs(change["today"] or 0):
            return None
    return None
