"""The `decision` in the summaries of compare, size and optimise."""

from typing import Any, TypedDict

from twin.metrics.table import (
    PHASE_ERROR,
    RESCANNED,
    RESOLUTION,
    SSIM,
    UNUSABLE,
    USABLE_IN_SLOT,
)
from twin.registration.surrogates import SurrogateSettings
from twin.scenario.model import scans_of
from twin.studies.decision.assumptions import Assumption, main_assumptions
from twin.studies.decision.changes import (
    Change,
    Goals,
    changes_of,
    gain_in,
    usual_goals,
)
from twin.studies.decision.choice import Choice, unlike_terms
from twin.studies.decision.settings import settings_of
from twin.studies.ranking import is_sound
from twin.studies.statistics import CONFIDENCE, Statistic
from twin.studies.tables import MetricsTable, number_or_none

_PLOTTED = 200
_OF_RESCANS = {Statistic(RESCANNED): 1, Statistic(UNUSABLE): 1}


class DecisionSummary(TypedDict):
    """Today's design against a proposal, as `one-page.html` shows it."""

    today: str | None
    """The arm that is today's design; null if only one design is shown."""
    proposal: str
    """The arm that is set against it, whether or not it is better."""
    rivals: int
    """How many designs the proposal was picked from on these subjects."""
    gain_in: str | None
    """The statistic in which the proposal clearly beats today. It is null if there is none, or if
    a weightier one may be more than 5% worse."""
    may_be_chance: bool
    """Whether that gain fails at a confidence of 1 - 0.05 / `rivals`, which allows for the pick."""
    is_sound: bool
    """Whether the proposal's scans all succeeded, kept track and kept their contrast."""
    subjects: int
    """How many subjects met both designs."""
    changes: dict[str, Change]
    """Each statistic that can rank the two, the weightiest first."""
    settings: dict[str, dict[str, Any]]
    """By key: the `proposal`'s value, and `today`'s if today uses that key."""
    unlike_terms: list[str]
    """The sections that differ and are no design, such as `motion`."""
    surrogates: list[str]
    """The kinds of registration in either design that draw their errors and render nothing."""
    phase_error_rad: float | None
    """The proposal's mean phase error."""
    image_resolution_mm: float | None
    """The resolution of the proposal's images, if they are coarser than its protocol."""
    assumptions: list[Assumption]
    """The three assumptions that matter most."""
    by_subject: dict[str, dict[str, list[float | None]]]
    """For `today` and the `proposal`: the first subjects' residual and time."""


def decision_of(
    metrics: MetricsTable,
    choice: Choice,
    goals: Goals | None = None,
    shown: Goals | None = None,
    first_assumption: str = "",
) -> DecisionSummary:
    """Two cells against each other. `goals` replace the usual ones, and `shown` are only shown."""
    today, proposal, rivals = choice
    sides = {"proposal": proposal} if today == proposal else {"today": today, "proposal": proposal}
    old, new = (metrics.tasks[n].cell for n in (today, proposal))
    usual = usual_goals(metrics, today, proposal)
    goals = goals or usual
    every = {**goals, **usual, **(shown or {}), **_OF_RESCANS, **goals}
    changes = changes_of(metrics, today, proposal, every)
    gain = gain_in(changes, goals)
    strict = changes_of(metrics, today, proposal, goals, 1 - (1 - CONFIDENCE) / rivals)
    plotted = [goal.metric for goal in usual if goal.metric not in (USABLE_IN_SLOT, SSIM)]
    return {
        "today": old.arm if "today" in sides else None,
        "proposal": new.arm,
        "rivals": rivals,
        "gain_in": gain if is_sound(metrics, proposal) else None,
        "may_be_chance": gain is not None and strict[gain]["outcome"] != "better",
        "is_sound": is_sound(metrics, proposal),
        "subjects": len(metrics.subjects),
        "changes": changes,
        "settings": settings_of(old, new),
        "unlike_terms": unlike_terms(old, new),
        "surrogates": sorted(
            {
                scan.registration.kind
                for cell in (old, new)
                for scan in scans_of(cell.scenario).values()
                if scan.plays_navigators and isinstance(scan.registration, SurrogateSettings)
            }
        ),
        "phase_error_rad": number_or_none(metrics.value(proposal, Statistic(PHASE_ERROR))),
        "image_resolution_mm": number_or_none(metrics.value(proposal, Statistic(RESOLUTION))),
        "assumptions": main_assumptions(metrics, sides, next(iter(usual)).metric, first_assumption),
        "by_subject": {side: by_subject(metrics, n, plotted) for side, n in sides.items()},
    }


def by_subject(metrics: MetricsTable, cell: int, names: list[str]) -> dict[str, list[float | None]]:
    """These metrics of as many subjects as a plot can show."""
    return {
        name: [number_or_none(value) for value in metrics.of(cell, name)[:_PLOTTED].round(6)]
        for name in names
    }
