"""Search for the best design, and confirm it on subjects that the search never met."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

import pandas as pd

from twin.errors import RunError
from twin.results import CommandResult
from twin.scan.check import check
from twin.scenario.paths import paths_in
from twin.scenario.source import Source
from twin.scenario.yaml_loader import dump_yaml
from twin.studies.cells import Cell
from twin.studies.decision.choice import Choice
from twin.studies.decision.summary import DecisionSummary, decision_of
from twin.studies.gallery import galleries_of
from twin.studies.optimise.choice import quickest_near, without_needless_changes
from twin.studies.optimise.halving import Candidate, Feasibility, SuccessiveHalving
from twin.studies.optimise.problem import DesignGoal, Problem, problem_of
from twin.studies.optimise.search import reverted, search, winner
from twin.studies.optimise.summary import (
    BEST,
    START,
    OptimiseSummary,
    beats_start,
    confirmation,
    design_entries,
    design_entry,
    quickest_entry,
    setting_entries,
)
from twin.studies.pipeline import Study
from twin.studies.ranking import ranked
from twin.studies.study import distinct_motions, result_of, summary_of, warnings_of
from twin.studies.surrogate_check import Checked, scan_checked
from twin.studies.surrogates import Surrogate, surrogates_for
from twin.studies.tables import CellSummary, MetricsTable, label_of


def optimise(study: Study, source: Source, goal: DesignGoal) -> CommandResult[OptimiseSummary]:
    """Search, and confirm the winner. `scans` and `statistics` are those of the confirmation."""
    problem = problem_of(study, source, goal)
    criteria, space, start = problem.criteria, problem.space, problem.start
    stages = _stages(study, problem)
    halving, opener, leader = stages.search()
    search_scans = study.scans
    chosen, checked = stages.confirm(leader, opener)
    best, metrics = _cell(chosen), checked.metrics
    foreseen = checked.uncorrected if stages.surrogate else None
    halving.complete(reverted(halving, chosen).values())
    quickest = stages.beside(best, _cell(quickest_near(halving, chosen)))
    everyone = study.tasks(problem.feasible_cells[:1], sorted(problem.subjects + problem.fresh))
    has_other_people = distinct_motions(everyone[0]) > 1
    arms, is_kept = _arms(problem, best, metrics), chosen is leader
    summary: OptimiseSummary = {
        **summary_of("optimise", space.source, checked),
        "scans": study.scans,
        "best": best.values,
        "start": space.start,
        "start_problem": start.timing_error,
        "objective": str(criteria.objective),
        "direction": "minimise" if criteria.sign > 0 else "maximise",
        "limits": list(map(str, criteria.limits)),
        "feasible": not is_kept or halving.standing(chosen).feasibility < Feasibility.INFEASIBLE,
        "confirmed": confirmation(criteria, metrics, problem.fresh, foreseen, has_other_people),
        "passed_over": None if is_kept else _cell(leader).values,
        "quickest": quickest,
        "search": {
            "subjects": problem.subjects,
            "scans": search_scans,
            "start": {} if start.timing_error else design_entry(halving, opener)["estimates"],
            "space": space.size,
            "vary": space.axes,
            "surrogate": stages.surrogate.words() if stages.surrogate else None,
            "why_no_surrogate": stages.why_no_surrogate,
            "unused_arms": bool(source.resolve().arms),
        },
        "settings": setting_entries(halving, chosen),
        "designs": design_entries(halving, chosen),
        "decision": _decision(problem, best, metrics),
        "arms": arms,
        "warnings": warnings_of(metrics.tasks[-1], metrics, len(arms) - 1),
    }
    study.inputs.refuse_changes()
    return result_of(
        study,
        summary,
        metrics,
        {"designs": _table(study.inputs.paths.shown(summary["designs"]))},
        arrays=galleries_of(metrics),
        files={"best.yaml": partial(_best_yaml, best, summary["confirmed"]["meets_limits"])},
        attributes={"best": best.scenario},
    )


@dataclass(frozen=True)
class _Stages:
    """The stages that scan. Only the confirmation renders beside a surrogate."""

    study: Study
    problem: Problem
    surrogate: Surrogate | None
    why_no_surrogate: str

    def quick(self, cell: Cell) -> Cell:
        """A cell as the search scans it."""
        real = self.problem.real(cell)
        return self.surrogate.cell(real) if self.surrogate else real

    def scan(self, cells: Sequence[Cell], subjects: Sequence[int]) -> MetricsTable:
        return self.study.scan(
            list(map(self.quick, cells)), subjects, self.problem.criteria.metrics
        )

    def search(self) -> tuple[SuccessiveHalving, Candidate, Candidate]:
        """Every design that was tried, the first of them, and the best."""
        problem, space = self.problem, self.problem.space
        halving = SuccessiveHalving(space, problem.criteria, problem.subjects, self.scan)
        first = space.start if space.start in space else {}  # No override gives the start too.
        if problem.start.timing_error:
            first = problem.feasible_cells[0].values
        halving.open(opener := halving.enter(first))
        search(halving, problem.trials, problem.start.scenario.seed)
        if (leader := winner(halving)) is None:
            self.study.journal.clear()
            raise RunError(f"no design could be judged; {_first_problem(halving)}")
        return halving, opener, without_needless_changes(halving, leader)

    def confirm(self, leader: Candidate, opener: Candidate) -> tuple[Candidate, Checked]:
        """The leader, or the start if the fresh subjects do not show it beaten; and those scans."""
        study, problem = self.study, self.problem
        study.expected = study.scans + 3 * len(problem.fresh)
        checked = self._on_fresh(leader)
        metrics = study.require_scans(checked.metrics, "scan of the confirmation")
        may_stay = not problem.start.timing_error and opener.in_space and not opener.problem
        if may_stay and leader is not opener and not beats_start(problem.criteria, metrics):
            return opener, self._on_fresh(opener)
        return leader, checked

    def beside(self, best: Cell, quickest: Cell) -> dict[str, Any] | None:
        """How the quickest design fares beside the best, if it is another and is sound."""
        if quickest is best:
            return None
        both = self.scan([best, quickest], self.problem.fresh)
        return None if both.faults(1) else quickest_entry(self.problem.criteria, both, quickest)

    def _on_fresh(self, best: Candidate) -> Checked:
        arms = {START: self.problem.start, BEST: _cell(best)}
        cells = [
            replace(self.problem.real(cell), arm=arm, values={})
            for arm, cell in arms.items()
            if not cell.timing_error
        ]
        criteria, surrogates = self.problem.criteria, [self.surrogate] * len(cells)
        return scan_checked(
            self.study, cells, surrogates, self.problem.fresh, criteria.objective, criteria.limits
        )


def _stages(study: Study, problem: Problem) -> _Stages:
    """Find a surrogate if one is needed and will do, and say how long the study will take."""
    first, why_not = problem.feasible_cells[0], problem.why_no_surrogate
    surrogate = surrogates_for([first])[0] if problem.is_rendered and not why_not else None
    if problem.is_rendered and not surrogate:
        why_not = why_not or "it failed too often to be profiled"
        study.options.notice(f"Searching with the real registration, which is slow: {why_not}.")
    stages = _Stages(study, problem, surrogate, why_not)
    study.foresee(study.tasks([stages.quick(first)], problem.subjects), problem.expected_scans)
    return stages


def _cell(candidate: Candidate) -> Cell:
    """The cell of a design that was scanned."""
    return cast("Cell", candidate.cell)


def _first_problem(halving: SuccessiveHalving) -> str:
    problems = (c.problem for c in halving.candidates if c.cell and not c.cell.timing_error)
    lacking = f"its scans lack one of {', '.join(halving.criteria.metrics)}"
    return next(filter(None, problems), lacking)


def _arms(problem: Problem, best: Cell, metrics: MetricsTable) -> list[CellSummary]:
    arms = ranked(metrics)
    for arm, cell in zip(arms[::-1], (best, problem.start), strict=False):
        arm["scenario"] = cell.scenario.resolved()
        arm["longest_time_s"] = check(problem.real(cell).source)["longest_time_s"]
    return arms


def _decision(problem: Problem, best: Cell, metrics: MetricsTable) -> DecisionSummary:
    """The start against the chosen design, if that is another."""
    criteria, last = problem.criteria, len(metrics.tasks) - 1
    is_start = all(value == problem.space.start[key] for key, value in best.values.items())
    return decision_of(
        metrics,
        Choice(last if is_start else 0, last),
        goals={criteria.objective: criteria.sign},
        shown={limit.statistic: limit.sign for limit in criteria.limits},
    )


def _best_yaml(best: Cell, meets_limits: bool, folder: Path) -> str:
    """The chosen design as a whole scenario, whose paths lead from `folder`."""
    note = "# The design that `twin optimise` chose; report.html says how it fared.\n"
    if not meets_limits:
        note += "# It did NOT meet the limits on fresh subjects.\n"
    places = dict(paths_in(best.scenario))
    return note + dump_yaml(
        best.source.typed_paths().saved(best.scenario.resolved(), places, folder)
    )


def _table(designs: list[dict[str, Any]]) -> pd.DataFrame:
    """One row for each design that was tried, the best first."""
    return pd.DataFrame(
        {key: label_of(value) for key, value in design["values"].items()}
        | {"subjects": design["subjects"], "meets_limits": design["meets_limits"]}
        | design["estimates"]
        | {"problem": design["problem"]}
        for design in designs
    )
