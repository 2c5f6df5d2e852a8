"""What the summary of a search says of its designs, and of the confirmation."""

from typing import Any, TypedDict

from twin.metrics.table import OVERHEAD
from twin.studies.cells import Cell
from twin.studies.criteria import Limit
from twin.studies.decision.summary import DecisionSummary
from twin.studies.optimise.halving import Candidate, Criteria, Feasibility, SuccessiveHalving
from twin.studies.optimise.search import reverted
from twin.studies.statistics import MIN_SUBJECTS, Statistic
from twin.studies.study import StudySummary
from twin.studies.tables import CellSummary, MetricsTable, number_or_none

START, BEST, QUICKEST = "start", "best", "quickest"


class Search(TypedDict):
    """What the search met, and how."""

    subjects: list[int]
    """The numbers of the search's subjects."""
    scans: int
    """The number of its scans."""
    start: dict[str, float]
    """The starting design's objective and limited statistics in the search."""
    space: int
    """The number of designs that there were to choose from."""
    vary: dict[str, list[Any]]
    """The values that each key could take."""
    surrogate: str | None
    """The surrogate that the search used, in words."""
    why_no_surrogate: str
    """Why every scan was rendered, if so."""
    unused_arms: bool
    """Whether the scenario has arms, which the search left alone."""


class Confirmation(TypedDict):
    """The objective and the limits on the fresh subjects."""

    subjects: list[int]
    """The numbers of the fresh subjects."""
    other_people: bool
    """Whether they move differently from one another, so that bounds can be given."""
    meets_limits: bool
    """Whether the best design is sound on them, and keeps every limit."""
    sound: bool
    """Whether none of its scans failed or lost track."""
    start: float | None
    """The objective of the starting design."""
    best: float | None
    """The objective of the best design."""
    surrogate: float | None
    """The best design's objective by the uncorrected surrogate."""
    limits: list[dict[str, Any]]
    """For each `limit`: its statistic for `start` and `best`, whether it is `met`, its one-sided
    `bound`, and whether that keeps it too (`sure`)."""


class OptimiseSummary(StudySummary):
    """The summary of `twin optimise`. Its `arms` are those of the confirmation."""

    best: dict[str, Any]
    """The chosen values of the varied keys, without those that have no effect. As overrides of the
    starting scenario, they give `best.yaml`."""
    start: dict[str, Any]
    """The starting values of the varied keys."""
    start_problem: str
    """Why the starting design does not fit, if so."""
    objective: str
    """The statistic that was optimised."""
    direction: str
    """`minimise` or `maximise`."""
    limits: list[str]
    """The limits, as text."""
    feasible: bool
    """Whether any design met the limits in the search. If not, `best` is the nearest."""
    confirmed: Confirmation
    """How the best design fared on the fresh subjects."""
    passed_over: dict[str, Any] | None
    """The search's leader, if it did not beat the start."""
    quickest: dict[str, Any] | None
    """The quickest design within 5% of the best: its `values`, whether it `meets_limits`, and the
    objective, overhead and time of both. It is null if the best is the quickest."""
    search: Search
    """What the search met."""
    settings: list[dict[str, Any]]
    """For each key: the best design with the start's value, and with each other that was tried."""
    designs: list[dict[str, Any]]
    """Every design that was tried, as in `designs.csv`."""
    decision: DecisionSummary
    """The start against the chosen design, on the fresh subjects."""
    arms: list[CellSummary]
    """The statistics of `start` and `best` on the fresh subjects."""


def confirmation(
    criteria: Criteria,
    metrics: MetricsTable,
    fresh: list[int],
    foreseen: MetricsTable | None,
    has_other_people: bool,
) -> Confirmation:
    """The objective and the limits on the fresh subjects, whose last cell is the best design.

    `foreseen` is the surrogate's. Scans of the search's own movement say nothing of other people,
    so they give no bound.
    """
    best, objective = len(metrics.errors) - 1, criteria.objective

    def by_arm(statistic: Statistic) -> dict[str, float | None]:
        start, own = (number_or_none(metrics.value(n, statistic)) for n in (0, best))
        return {START: start if best else None, BEST: own}

    def judged(limit: Limit) -> dict[str, Any]:
        values = by_arm(limit.statistic)
        bound = metrics.bound(best, limit.statistic, limit.sign) if has_other_people else None
        met, start_met, is_sure = (
            value is not None and limit.excess(value) <= 0
            for value in (values[BEST], values[START], bound)
        )
        found = {"met": met, "start_met": start_met, "bound": bound, "sure": met and is_sure}
        return {"limit": str(limit), "statistic": str(limit.statistic), **values, **found}

    limits = list(map(judged, criteria.limits))
    is_sound = not metrics.faults(best)
    return {
        "subjects": fresh,
        "other_people": has_other_people,
        "meets_limits": is_sound and all(limit["met"] for limit in limits),
        "sound": is_sound,
        "start": by_arm(objective)[START],
        "best": by_arm(objective)[BEST],
        "surrogate": number_or_none(foreseen.value(best, objective)) if foreseen else None,
        "limits": limits,
    }


def meets_limits(criteria: Criteria, metrics: MetricsTable, cell: int) -> bool:
    """Whether a cell's scans are all sound, and keep every limit."""
    excesses = (limit.excess(metrics.value(cell, limit.statistic)) for limit in criteria.limits)
    return not metrics.faults(cell) and all(excess <= 0 for excess in excesses)


def beats_start(criteria: Criteria, metrics: MetricsTable) -> bool:
    """Whether the second cell is clearly better than the first, or the first breaks a limit.

    With too few people to tell, the search is believed.
    """
    if metrics.people < MIN_SUBJECTS or not meets_limits(criteria, metrics, 0):
        return True
    change = metrics.difference(1, 0, criteria.objective)
    return change["differs"] and criteria.sign * (change["difference"] or 0) < 0


def quickest_entry(criteria: Criteria, metrics: MetricsTable, quickest: Cell) -> dict[str, Any]:
    """The quickest design beside the best, from a table that holds the best and then it."""
    statistics = {"objective": criteria.objective, "overhead_percent": Statistic(OVERHEAD)}
    found = {
        name: dict(
            zip((BEST, QUICKEST), (metrics.value(n, statistic) for n in (0, 1)), strict=True)
        )
        for name, statistic in (statistics | {criteria.time: Statistic(criteria.time)}).items()
    }
    return {"values": quickest.values, "meets_limits": meets_limits(criteria, metrics, 1), **found}


def design_entry(halving: SuccessiveHalving, candidate: Candidate) -> dict[str, Any]:
    """What the search knows of a design."""
    feasibility, estimates = halving.standing(candidate).feasibility, {}
    if feasibility != Feasibility.UNKNOWN:
        names = map(str, halving.criteria.statistics)
        estimates = dict(zip(names, halving.estimates(candidate)[0].tolist(), strict=True))
    return {
        "subjects": candidate.subjects,
        "problem": candidate.problem,
        "meets_limits": feasibility < Feasibility.INFEASIBLE,
        "has_margin": feasibility == Feasibility.SAFE,
        "is_candidate": candidate.in_space,
        "estimates": estimates,
    }


def design_entries(halving: SuccessiveHalving, leader: Candidate) -> list[dict[str, Any]]:
    """Every design that was tried: the winner, then the others by their subjects and their rank."""
    tried = [c for c in halving.candidates if c.in_space and (c.subjects or c.problem)]
    tried.sort(key=lambda c: (c is not leader, -c.subjects, halving.standing(c)))
    return [
        {"values": c.cell.values if c.cell else c.design, **design_entry(halving, c)} for c in tried
    ]


def setting_entries(halving: SuccessiveHalving, leader: Candidate) -> list[dict[str, Any]]:
    """For each key: the best design with the start's value, and with each other that was tried."""
    settings, undone = [], reverted(halving, leader)
    for key in leader.cell.values if leader.cell else ():
        tried = ((v, halving.tried(leader.design | {key: v})) for v in halving.space.axes[key])
        settings.append(
            {
                "key": key,
                "reverted": design_entry(halving, undone[key]) if key in undone else None,
                "curve": [{"value": v, **design_entry(halving, c)} for v, c in tried if c],
            }
        )
    return settings
