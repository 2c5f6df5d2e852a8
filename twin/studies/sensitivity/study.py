"""Move each assumed value to the ends of its range, and then all of them at once."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from twin.errors import InputError, option
from twin.metrics.table import RESIDUAL
from twin.results import CommandResult
from twin.scenario.model import scans_of
from twin.scenario.source import Source
from twin.studies.cells import (
    MAX_CELLS,
    Cell,
    arms_of,
    cell_of,
    refuse_timing_errors,
    refuse_too_many,
    subjects_of,
    with_equal_coils,
)
from twin.studies.criteria import metric_names, parse_statistic
from twin.studies.pipeline import Study
from twin.studies.ranking import rankable, ranked
from twin.studies.sensitivity.effects import joint_draws
from twin.studies.sensitivity.factors import Factor, assumed_factors
from twin.studies.sensitivity.screening import Screen
from twin.studies.sensitivity.stages import Scans, each_factor, spread
from twin.studies.sensitivity.variations import Arms, cells_in, ends_of, span_of, varied
from twin.studies.statistics import Statistic
from twin.studies.study import StudySummary, result_of, summary_of
from twin.studies.surrogate_check import scan_checked
from twin.studies.surrogates import renders, surrogates_for, why_no_surrogate
from twin.studies.tables import CellSummary, MetricsTable, label_of, number_or_none
from twin.studies.unused_keys import without_unused_image
from twin.studies.varied_keys import Vary, is_within, pairs_of, range_of

DRAWS = 24
_DRAWN_SUBJECTS = 16
_QUICK_SUBJECTS = 50
"""Changing the rate of jerks draws other jerks, so that effect needs many subjects."""


@dataclass(frozen=True)
class Question:
    """The options of `twin sensitivity`."""

    vary: Vary | None = None
    only: bool = False
    metric: str = RESIDUAL
    draws: int = DRAWS
    surrogate: bool = True


class SensitivitySummary(StudySummary):
    """The summary of `twin sensitivity`. Its `arms` are the scenario's as it stands."""

    metric: str
    """The statistic that was followed."""
    values: dict[str, float | None]
    """The statistic in each arm, as the scenario stands."""
    ranking: list[str]
    """The `rankings` as one list."""
    rankings: list[list[str]]
    """For each sequence, the arms that are ranked, lowest first."""
    ranking_holds: bool | None
    """Whether the rankings survive every end and every draw; null if no two arms are ranked."""
    factors: list[dict[str, Any]]
    """The varied values, largest effect first. Each has `key`, `low`, `high` and `effect`, which is
    the statistic at `high` less that at `low`, in the `arm` that moves most. `overturns` names the
    arms that change places."""
    screened: dict[str, Any] | None
    """The `keys` that were only rendered together, and their joint `change`."""
    joint: dict[str, Any] | None
    """The statistic in each draw of all values at once."""
    surrogates: dict[str, str]
    """The surrogate of each arm that had one."""
    arms: list[CellSummary]
    """The statistics of each arm, as the scenario stands."""


def sensitivity(
    study: Study, source: Source, question: Question
) -> CommandResult[SensitivitySummary]:
    """Vary each factor alone, and then all together. Input is checked before the first scan."""
    statistic, base = _base(source, question)
    metrics, cells = [statistic.metric], list(base.values())
    spans = [span_of(base, *entry) for entry in _factors(base, question, metrics).items()]
    subjects, draws = _subjects(study, cells, question.surrogate), question.draws * (len(spans) > 1)
    refuse_too_many(len(subjects), len(base) * (1 + 2 * len(spans) + draws))
    all_ends = cells_in([base, *ends_of(spans)])
    study.begin(all_ends, subjects, "sensitivity", str(statistic), draws, question.surrogate)
    by_arm = zip(base, surrogates_for(cells), strict=True) if question.surrogate else ()
    scans = Scans(study, metrics, {arm: surrogate for arm, surrogate in by_arm if surrogate})
    usual = len(base) * (1 + len(spans) + draws // 2)  # Small factors stop early.
    study.foresee(study.tasks(scans.quick_cells([base]), subjects), len(subjects) * usual)
    checked = scan_checked(study, cells, list(map(scans.surrogates.get, base)), subjects, statistic)
    nominal = study.require_scans(checked.metrics)
    values = {arm: nominal.value(n, statistic) for n, arm in enumerate(base)}
    screen = Screen(statistic, base, np.array(list(values.values())))
    factors, screened = each_factor(scans, screen, spans, checked)
    seen = [span for span in spans if not factors[span.factor]["unseen"]]
    # Only a ranking needs every subject, as draws differ far more than samples of people do.
    drawn_on = (
        subjects
        if len(base) > 1 or statistic.share is not None
        else spread(checked)[:_DRAWN_SUBJECTS]
    )
    joint = joint_draws(screen, seen, sorted(drawn_on), scans.quick, draws, source.resolve().seed)

    found = sorted(factors.values(), key=lambda factor: -factor["swing"])
    rankings = _rankings(nominal, statistic, values)
    holds = not (any(factor["overturns"] for factor in found) or (joint and joint["overturned"]))
    summary: SensitivitySummary = {
        **summary_of("sensitivity", source, checked),
        "scans": study.scans,
        "metric": str(statistic),
        "values": {arm: number_or_none(value) for arm, value in values.items()},
        "ranking": [arm for ranking in rankings for arm in ranking],
        "rankings": rankings,
        "ranking_holds": holds if max(map(len, rankings)) > 1 else None,
        "factors": found,
        "screened": screened,
        "joint": joint,
        "surrogates": {arm: surrogate.words() for arm, surrogate in scans.surrogates.items()},
        "arms": ranked(nominal),
    }
    study.inputs.refuse_changes()
    return result_of(study, summary, nominal, {"factors": _table(found)})


def _base(source: Source, question: Question) -> tuple[Statistic, Arms]:
    """The statistic that is asked for, and the arms as they stand."""
    sources = arms_of(source)
    known = [metric_names(arm) for arm in sources.values()]
    shared = [name for name in known[0] if all(name in names for names in known)]
    statistic = parse_statistic(question.metric, shared, "metric")
    if not 0 <= question.draws <= (most := MAX_CELLS // len(sources) - 1):
        raise InputError(f"{option('draws', question.draws)}: give 0 to {most:,}")
    cells = [without_unused_image(cell_of(*arm), [statistic.metric]) for arm in sources.items()]
    refuse_timing_errors(cells)
    return statistic, {cell.arm: cell for cell in with_equal_coils(cells)}


def _subjects(study: Study, cells: list[Cell], allows_surrogate: bool) -> Sequence[int]:
    """The scenario's subjects. If it states none and its scans are quick, `_QUICK_SUBJECTS`."""
    scenarios = [cell.scenario for cell in cells]
    if scenarios[0].subjects or any(study.inputs.cohort(one).traces for one in scenarios):
        return subjects_of(cells)
    are_slow = any(
        one.image or (renders(one) and (why_no_surrogate(one) or not allows_surrogate))
        for scenario in scenarios
        for one in scans_of(scenario).values()
    )
    return subjects_of(cells) if are_slow else range(_QUICK_SUBJECTS)


def _rankings(
    nominal: MetricsTable, statistic: Statistic, values: dict[str, float]
) -> list[list[str]]:
    """For each sequence, the arms that are ranked, lowest first."""
    arms, order = list(values), np.nan_to_num(list(values.values()), nan=math.inf)
    groups = rankable(nominal, statistic.metric, range(len(arms)))
    return [[arms[n] for n in sorted(group, key=order.__getitem__)] for group in groups]


def _factors(base: Arms, question: Question, metrics: list[str]) -> dict[Factor, list[str]]:
    """Each factor, with the arms that have it."""
    given = [_given(key, entry) for key, entry in pairs_of(question.vary or ())]
    if question.only and not given:
        raise InputError(
            f"{option('only', True)} needs a range of your own, such as "
            + option("vary", "motion.scale=0.5..2")
        )
    found: dict[Factor, list[str]] = {}
    if not question.only:
        for name, cell in base.items():
            for factor in assumed_factors(cell.scenario, metrics):
                if not any(is_within(factor.key, own.key) for own in given):
                    found.setdefault(factor, []).append(name)
    for factor in given:
        errors = {name: _refusal(cell, factor) for name, cell in base.items()}
        found[factor] = [name for name, error in errors.items() if not error]
        if not found[factor]:
            raise next(filter(None, errors.values()))
    return found


def _given(key: str, entry: Any) -> Factor:
    if key.split(".")[0] in ("seed", "subject", "subjects", "arms"):
        raise InputError(f"{option('vary', key)}: every variation meets the same subjects and arms")
    if isinstance(entry, list | tuple) and len(entry) == 2:
        entry = f"{entry[0]}..{entry[1]}"
    if not (ends := range_of(key, entry)):
        raise InputError(f"{option('vary', key)}: write KEY=LOW..HIGH, such as motion.scale=0.5..2")
    low, high = (end if end % 1 else int(end) for end in ends)
    return Factor(key, low, high, "yours")


def _refusal(cell: Cell, factor: Factor) -> InputError | None:
    """The error that either end of a range gives in this arm, if any."""
    try:
        for end in (factor.low, factor.high):
            varied(cell, {factor.key: end})
    except InputError as error:
        return error
    return None


def _table(factors: list[dict[str, Any]]) -> pd.DataFrame:
    """One row for each factor and arm."""
    columns = ["key", "low", "high", "label", "subjects"]
    rows = [
        {name: label_of(factor[name]) for name in columns}
        | {"arm": arm}
        | {k: v for k, v in found.items() if k != "ends_differ"}
        for factor in factors
        for arm, found in factor["arms"].items()
    ]
    return pd.DataFrame(rows) if rows else pd.DataFrame(columns=columns)
