"""The lead time that a latency needs, the one that leaves least motion, and what others do."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import cast, get_args

import numpy as np

from motion_models.poses import Floats
from twin.errors import InputError, RunError, option
from twin.metrics.table import RESIDUAL
from twin.results import CommandResult
from twin.scan.build import Scan, build
from twin.scan.pipeline import play
from twin.scanner.record import NEVER
from twin.scenario.model import Scenario, for_subject
from twin.scenario.source import Source
from twin.studies.cells import Cell, cell_of, refuse_timing_errors, refuse_too_many, subjects_of
from twin.studies.decision.choice import Choice
from twin.studies.decision.summary import DecisionSummary, decision_of
from twin.studies.execution.tasks import Task
from twin.studies.pipeline import Study
from twin.studies.ranking import ranked
from twin.studies.size import lead_time
from twin.studies.size.assumptions import assumed_terms, refuse_assumed_latency
from twin.studies.size.lead_time import Goal, Need, Quantiles, timeout_ms
from twin.studies.size.least_residual import (
    QUICK_ROUNDS,
    LeadTimeMeans,
    LeadTimeSearch,
    candidates_ms,
    expected_scans,
)
from twin.studies.size.summary import SizeSummary, histogram, on_time_keys, recurring
from twin.studies.statistics import Statistic
from twin.studies.study import result_of, summary_of
from twin.studies.surrogate_check import Checked, scan_checked, scan_corrected
from twin.studies.surrogates import Surrogate, renders, surrogates_for
from twin.studies.tables import people_of
from twin.studies.unused_keys import plays_lead_time
from twin.threads import one_thread
from twin.tracking.navigator.surrogate import is_near_fats_null
from twin.tracking.navigator.tracker import LateRule, NavigatorTracker

MAX_POINTS = 200
_LEAD = "lead_time_ms"
_RULES = get_args(LateRule)
_LONGEST_LEAD_MS = 600_000


@dataclass(frozen=True)
class SizeQuestion:
    """The options of `twin size`."""

    goal: Goal
    points: int
    surrogate: bool


def size(study: Study, source: Source, question: SizeQuestion) -> CommandResult[SizeSummary]:
    """Find the on-time lead time and the one that leaves least, and then try others around them."""
    goal, points = question.goal, question.points
    source = _playable(source, points)
    typed = source.resolve()
    longest_ms = _longest_playable_ms(source, typed)
    waiting, surrogate = _begin(study, source, question, longest_ms)
    scenario = study.inputs.on_copies(typed)
    stated, is_played = lead_time.stated_quantiles(scenario), plays_lead_time(scenario)
    points *= is_played

    search, quick = _search(study, source, waiting, surrogate)
    tried_ms = candidates_ms(stated, longest_ms) if stated else None
    searched = expected_scans(tried_ms, search.rounds) * is_played
    others = len(waiting.subjects) * (1 + len(_RULES) * (points + 1 + bool(points)))
    study.foresee([quick], searched + others)

    scans_ms, need = _need(study, waiting, scenario, goal)
    quantiles = stated or lead_time.sampled_quantiles(np.concatenate(scans_ms))
    least = on_time = None
    if is_played:
        fitting_ms = need.lead_time_ms if need.lead_time_ms <= longest_ms else None
        least, on_time = search.find(candidates_ms(quantiles, longest_ms), fitting_ms)
    leads_ms = _leads_ms(quantiles, need, least, longest_ms, points)

    leads_with_least = bool(least and not goal.is_stated and scenario.late != "wait")
    answer_ms = least.lead_time_ms if least and leads_with_least else need.lead_time_ms
    checked = _under_each_rule(study, source, leads_ms, answer_ms, waiting.subjects, surrogate)
    metrics, factors = checked.metrics, checked.factors[0]
    to_set_ms = math.ceil(round(10 * answer_ms, 6)) / 10 if is_played else scenario.lead_time_ms
    proposal = _cell(source, scenario.late, min(to_set_ms, longest_ms))
    answer = _cell(source, scenario.late, min(answer_ms, longest_ms)).scenario
    # On the people of the search, the decision has the figures of the verdict.
    people = range(least.scans) if least and not waiting.cohort.traces else waiting.subjects
    decision = _decision(study, source, proposal, people, surrogate, factors, leads_with_least)
    scan = build(study.inputs.on_copies(for_subject(answer, 0)))
    summary: SizeSummary = {
        **summary_of("size", source, checked),
        **on_time_keys(scenario, goal, need, scans_ms),
        "warnings": scan.warnings(),  # The warnings of the other lead times do not apply.
        "answer": "",
        "leads_with": "least-residual" if leads_with_least else "on-time",
        "plays_lead_time": is_played,
        "latency": typed.registration.latency.model_dump(mode="json"),
        "latency_histogram": histogram(quantiles),
        "near_fat_null": is_near_fats_null(answer.navigator, scan.timing),
        "uncounted_scans": len(set(people_of([waiting]))) - len(scans_ms),
        "least_residual_lead_time_ms": least.lead_time_ms if least else leads_ms[-1],
        "at_least_residual": least.corrected(factors) if least else None,
        "at_lead_time": on_time.corrected(factors) if on_time else None,
        "searched_with_surrogate": surrogate is not None,
        "recurring_slow_rows": recurring(scenario),
        "assumed_terms": assumed_terms(source, scenario, goal, need),
        "unused_arms": list(scenario.arms),
        "vary": {_LEAD: leads_ms},
        "decision": decision,
        "points": ranked(metrics, among=range(len(leads_ms))),
    }
    return result_of(study, summary, metrics)


def _playable(source: Source, points: int) -> Source:
    """Refuse what cannot be sized. If not even the navigator fits, the shots are stretched."""
    if not 0 <= points <= MAX_POINTS:
        raise InputError(f"{option('points', points)}: give 0 to {MAX_POINTS}")
    if not (scenario := source.resolve()).plays_navigators:
        raise InputError(
            f"tracker: {scenario.tracker.kind} has no lead time to size, since the sequence never "
            "waits for a camera. To see what a camera's latency costs, use `sweep` with "
            + option("vary", "tracker.latency_ms=10,30,100")
        )
    if cell_of("", source, {_LEAD: 0}).timing_error:
        source = source.overridden({"when_too_long": "stretch"})
    refuse_assumed_latency(source, source.resolve())
    refuse_timing_errors([cell_of("", source, {_LEAD: 0})])
    return source


def _begin(
    study: Study, source: Source, question: SizeQuestion, longest_ms: float
) -> tuple[Task, Surrogate | None]:
    """The first task, and the surrogate if one will do.

    That task's scans wait for every result, and give the time that each took.
    """
    scenario, goal = source.resolve(), question.goal
    stated = lead_time.stated_quantiles(scenario)
    guess_ms = lead_time.quantile_at(stated, goal.on_time) if stated else scenario.lead_time_ms
    cells = [_cell(source, "wait", min(guess_ms, longest_ms))]
    subjects = subjects_of(cells)
    refuse_too_many(len(subjects), len(_RULES) * (question.points + 1))
    study.begin(cells, subjects, "size", asdict(question), scenario.late)
    surrogate = surrogates_for(cells)[0] if question.surrogate else None
    if surrogate and stated:
        cells = [surrogate.cell(cells[0])]
    return study.tasks(cells, subjects, delays_of)[0], surrogate


def _search(
    study: Study, source: Source, waiting: Task, surrogate: Surrogate | None
) -> tuple[LeadTimeSearch, Task]:
    """The search for the least residual, and a task like those of the search."""
    scenario = source.resolve()

    def cell_at(lead_ms: float) -> Cell:
        cell = _cell(source, scenario.late, lead_ms)
        return surrogate.cell(cell) if surrogate else cell

    is_slow = not surrogate and (waiting.is_timed or renders(scenario))
    search = LeadTimeSearch(study, cell_at, (len(waiting.subjects),) if is_slow else QUICK_ROUNDS)
    return search, study.tasks([cell_at(waiting.cell.scenario.lead_time_ms)], waiting.subjects)[0]


def _need(study: Study, waiting: Task, scenario: Scenario, goal: Goal) -> tuple[list[Floats], Need]:
    """The `delays_of` one scan of each person, where it has any, and the lead time they need."""
    study.run([waiting])
    scans = [*dict(zip(people_of([waiting]), study.journal.scans(waiting), strict=True)).values()]
    scans_ms = [np.array(delays) for scan in scans if (delays := scan.metrics.get("delays_ms"))]
    try:
        if not scans_ms:
            raise RunError(f"no scan gave a result with a deadline. {scans[0].error}".strip())
        return scans_ms, lead_time.needed(scenario, goal, scans_ms)
    except (InputError, RunError):
        study.journal.clear()  # The same command would only fail again.
        raise


def _under_each_rule(
    study: Study,
    source: Source,
    leads_ms: list[float],
    answer_ms: float,
    subjects: Sequence[int],
    surrogate: Surrogate | None,
) -> Checked:
    """Scan these lead times under every `late` rule, the scenario's own first.

    A surrogate is checked at the lead time that is nearest to the answer.
    """
    own = source.resolve().late
    rules = sorted(_RULES, key=lambda rule: rule != own)
    cells = [_cell(source, rule, lead_ms) for rule in rules for lead_ms in leads_ms]
    study.expected = study.scans + len(cells) * len(subjects)
    nearest = int(np.abs(np.subtract(leads_ms, answer_ms)).argmin())
    checked = scan_checked(study, cells, [surrogate] * len(cells), subjects, among=[nearest])
    study.require_scans(checked.metrics)
    return checked


def _decision(
    study: Study,
    source: Source,
    proposal: Cell,
    subjects: Sequence[int],
    surrogate: Surrogate | None,
    factors: Mapping[str, float],
    is_least: bool,
) -> DecisionSummary:
    """The scenario's own lead time against the answer, if it is another and can be played."""
    scenario = source.resolve()
    today = replace(_cell(source, scenario.late, scenario.lead_time_ms), arm="today")
    is_other = not today.timing_error and today.values != proposal.values
    cells = [*[today] * is_other, replace(proposal, arm="proposal")]
    study.expected = study.scans + len(cells) * len(subjects)
    metrics = study.require_scans(scan_corrected(study, cells, surrogate, subjects, factors))
    late = {Statistic("late_percent"): 1}
    goals = {Statistic(RESIDUAL): 1} if is_least else late
    choice = Choice(metrics.scanned[0], metrics.scanned[-1])
    return decision_of(metrics, choice, goals, late, first_assumption="pose_age")


def _longest_playable_ms(source: Source, scenario: Scenario) -> float:
    if not cell_of("", source, {_LEAD: _LONGEST_LEAD_MS}).timing_error:
        return _LONGEST_LEAD_MS
    return (lead_time.timing_at(scenario, 0).max_lead_us or 0) / 1000


def _cell(source: Source, rule: str, lead_ms: float) -> Cell:
    return cell_of(rule, source.overridden({"late": rule, "image": "none"}), {_LEAD: lead_ms})


def delays_of(scan: Scan) -> dict[str, tuple[float, ...]]:
    """The time that each train's newest result took. A timeout counts as just past its limit."""
    with one_thread():
        navigators = cast("NavigatorTracker", play(scan)[0]).played
    scenario = scan.scenario
    newest = scan.timing.newest_navigator
    lost_ms = timeout_ms(scenario) + 0.001
    delays_ms = [
        lost_ms
        if navigator.result and navigator.result.timed_out and lost_ms < np.inf
        else (navigator.result_us - navigator.registration_start_us) / 1000
        for navigator in navigators
        if navigator.deadline_us != NEVER and navigator.block is newest
    ]
    return {"delays_ms": tuple(delays_ms)}  # A list would become a column for each entry.


def _leads_ms(
    quantiles: Quantiles, need: Need, least: LeadTimeMeans | None, longest_ms: float, points: int
) -> list[float]:
    """Lead times from where nearly every result is late to well past the need, if those fit."""
    low_ms = 0.85 * lead_time.quantile_at(quantiles, 0.02)
    high_ms = min(max(1.3 * (need.bound_ms or need.lead_time_ms), 10), longest_ms)
    even = np.linspace(low_ms if low_ms < 0.8 * high_ms else 0, high_ms, points).round().tolist()
    found = [need.lead_time_ms, least.lead_time_ms] if least and points else [need.lead_time_ms]
    return sorted({min(lead_ms, longest_ms) for lead_ms in (*even, *found)})
