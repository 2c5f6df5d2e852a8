"""What the summary of a search says of its designs, and of the confirmation."""

from typing import Any

from twin.studies.criteria import Limit, Statistic
from twin.studies.optimise.race import Criteria, Entrant, Feasibility, Race
from twin.studies.tables import MetricsTable, number_or_none

START, BEST = "start", "best"


def confirmation(
    criteria: Criteria,
    metrics: MetricsTable,
    arms: list[str],
    fresh: list[int],
    foreseen: MetricsTable | None,
) -> dict[str, Any]:
    """The objective and the limits on the fresh subjects. `foreseen` is the surrogate's."""

    def by_arm(statistic: Statistic) -> dict[str, float | None]:
        values = (statistic.of(metrics.of(n, statistic.metric)) for n in range(len(arms)))
        return {START: None} | dict(zip(arms, map(number_or_none, values), strict=True))

    def judged(limit: Limit) -> dict[str, Any]:
        values = by_arm(limit.statistic)
        bound = limit.statistic.bound(metrics.of(best, limit.statistic.metric), limit.sign)
        met, start_met, is_sure = (
            value is not None and limit.excess(value) <= 0
            for value in (values[BEST], values[START], bound)
        )
        found = {"met": met, "start_met": start_met, "bound": bound, "sure": met and is_sure}
        return {"limit": str(limit), "statistic": str(limit.statistic), **values, **found}

    best, objective = len(arms) - 1, criteria.objective
    limits = list(map(judged, criteria.limits))
    is_sound = not metrics.faults(best)
    return {
        "subjects": fresh,
        "meets_limits": is_sound and all(limit["met"] for limit in limits),
        "sound": is_sound,
        **by_arm(objective),
        "surrogate": foreseen and number_or_none(objective.of(foreseen.of(0, objective.metric))),
        "limits": limits,
    }


def design_entry(race: Race, entrant: Entrant) -> dict[str, Any]:
    """What the search knows of a design."""
    feasibility, estimates = race.standing(entrant).feasibility, {}
    if feasibility != Feasibility.UNKNOWN:
        names = map(str, race.criteria.statistics)
        estimates = dict(zip(names, race.estimates(entrant)[0].tolist(), strict=True))
    return {
        "subjects": entrant.subjects,
        "problem": entrant.problem,
        "meets_limits": feasibility < Feasibility.INFEASIBLE,
        "has_margin": feasibility == Feasibility.SAFE,
        "is_candidate": entrant.is_candidate,
        "estimates": estimates,
    }


def design_entries(race: Race, leader: Entrant) -> list[dict[str, Any]]:
    """Every design that was tried: the winner, then the others by their subjects and their rank."""
    tried = [e for e in race.entrants if e.is_candidate and (e.subjects or e.problem)]
    tried.sort(key=lambda e: (e is not leader, -e.subjects, race.standing(e)))
    return [
        {"values": e.cell.values if e.cell else e.design, **design_entry(race, e)} for e in tried
    ]


def setting_entries(
    race: Race, leader: Entrant, reverted: dict[str, Entrant]
) -> list[dict[str, Any]]:
    """For each key: the best design with the start's value, and with each other that was tried."""
    settings = []
    for key in leader.cell.values if leader.cell else ():
        tried = ((v, race.tried(leader.design | {key: v})) for v in race.space.axes[key])
        settings.append(
            {
                "key": key,
                "reverted": design_entry(race, reverted[key]) if key in reverted else None,
                "curve": [{"value": v, **design_entry(race, e)} for v, e in tried if e],
            }
        )
    return settings
