"""Every arm at every point of a grid of keys. A comparison is the grid with no axes."""

import itertools
import math
from collections.abc import Mapping
from typing import Any

from twin.errors import InputError, option
from twin.metrics.table import OVERHEAD, RESIDUAL
from twin.results import CommandResult
from twin.scenario.source import Source
from twin.studies.cells import (
    MAX_CELLS,
    arms_of,
    cell_of,
    refuse_timing_errors,
    subjects_of,
    with_equal_coils,
)
from twin.studies.decision.choice import choose, today_first
from twin.studies.decision.summary import DecisionSummary, by_subject, decision_of
from twin.studies.gallery import galleries_of
from twin.studies.pipeline import Study
from twin.studies.ranking import keys_within_noise, ranked
from twin.studies.study import StudySummary, result_of, summary_of
from twin.studies.surrogate_check import Checked, scan_checked
from twin.studies.surrogates import can_be_quick, renders, surrogates_for
from twin.studies.tables import CellSummary


class CompareSummary(StudySummary):
    """The summary of `twin compare`."""

    decision: DecisionSummary
    """Today's arm against the proposal."""
    arms: list[CellSummary]
    """The statistics of each arm."""


class SweepSummary(StudySummary):
    """The summary of `twin sweep`."""

    vary: Mapping[str, list[Any]]
    """The values of each varied key."""
    within_noise: list[str]
    """The varied keys whose effect is within the noise, so that they have no best value. The
    confidence is raised for the number of pairs of values."""
    points: list[CellSummary]
    """The statistics of each arm at each point."""


def sweep(
    study: Study, source: Source, axes: Mapping[str, list[Any]], is_quick: bool
) -> CommandResult[SweepSummary]:
    """Run the grid. A point that does not fit the sequence is marked, and the rest go on."""
    checked = _scan_grid(study, arms_of(source), axes, is_quick)
    points = ranked(metrics := checked.metrics)
    summary: SweepSummary = {
        **summary_of("sweep", source, checked),
        "vary": axes,
        "within_noise": keys_within_noise(metrics, points),
        "points": points,
    }
    return result_of(study, summary, metrics)


def compare(
    study: Study,
    source: Source,
    is_quick: bool,
    today: str | None = None,
    proposal: str | None = None,
) -> CommandResult[CompareSummary]:
    """Run the arms, which must all fit. Each keeps its scenario, its subjects and its images."""
    sources = arms_of(source)
    ordered = {name: sources[name] for name in today_first(sources, today, proposal)}
    checked = _scan_grid(study, ordered, {}, is_quick)
    arms = ranked(metrics := checked.metrics)
    for n, (arm, task) in enumerate(zip(arms, metrics.tasks, strict=True)):
        arm["scenario"] = task.cell.scenario.resolved()
        arm["by_subject"] = by_subject(metrics, n, [RESIDUAL, OVERHEAD])
    choice = choose(metrics, proposal)
    summary: CompareSummary = {
        **summary_of("compare", source, checked),
        "decision": decision_of(metrics, choice),
        "arms": arms,
    }
    galleries = galleries_of(metrics, always=(choice.today, choice.proposal))
    return result_of(study, summary, metrics, arrays=galleries)


def _scan_grid(
    study: Study, arms: Mapping[str, Source], axes: Mapping[str, list[Any]], is_quick: bool
) -> Checked:
    if axes and (count := len(arms) * math.prod(map(len, axes.values()))) > MAX_CELLS:
        raise InputError(
            f"{option('vary')}: {count:,} points are past the limit of {MAX_CELLS:,}; use fewer"
        )
    cells = [
        cell_of(name, arm, dict(zip(axes, values, strict=True)))
        for name, arm in arms.items()
        for values in itertools.product(*axes.values())
    ]
    if not axes or all(cell.timing_error for cell in cells):
        refuse_timing_errors(cells)
    cells = with_equal_coils(cells)
    subjects = subjects_of(cells)
    study.begin(cells, subjects, "sweep" if axes else "compare", is_quick)
    if not is_quick and any(can_be_quick(cells)):
        study.quicker = f"With {option('quick', True)}, a surrogate leaves few scans to render."
    surrogates = surrogates_for(cells) if is_quick else [None] * len(cells)
    pairs = zip(cells, surrogates, strict=True)
    if is_quick and (
        slow := sum(not s and not c.timing_error and renders(c.scenario) for c, s in pairs)
    ):
        study.options.notice(
            f"No surrogate will do for {slow:,} of the {len(cells):,} arms or points."
        )
    checked = scan_checked(study, cells, surrogates, subjects)
    study.require_scans(checked.metrics)
    return checked
