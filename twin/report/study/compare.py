"""The documents of `twin compare` and `twin sweep`."""

import math
from functools import partial
from typing import Any

import numpy as np

from twin.metrics.table import METRICS, NRMSE_BY_ECHO, PHASE_ERROR, RESIDUAL, TRACKING
from twin.report import changes
from twin.report.differing_keys import differing_note, differing_sections
from twin.report.document import Document, Plot, Section, Summary
from twin.report.study import exams, gallery, one_page, plots, tables
from twin.report.study.baseline import against_baseline, baseline_of
from twin.report.study.cells import by_sequence, has_arms, mean_of
from twin.report.study.sections import (
    brief_metrics,
    curves_text,
    means_text,
    metric_sections,
    small_print,
    study_document,
)
from twin.report.words import capitalised, count, listed, sentences, short
from twin.results import CommandResult
from twin.studies.decision.changes import changes_from_baseline
from twin.studies.statistics import MIN_SUBJECTS
from twin.studies.study import cells_of
from twin.studies.tables import MISFIT

_MOST_HEAT_MAPS = 12
_MOST_DETAILED, _ARMS_IN_A_TABLE = 16, 8
_ROWS_IN_TERMINAL = 40
_NAME_LETTERS, _OTHERS_TOLD = 32, 3
_BY_ROLE = {"today": "the present design", "proposal": "the new design"}
"""An arm that is named after its role has no name to quote."""
_NO_RIVAL = (
    "The other arms failed, or differ in their patients, their limit for rescans, their sequence "
    "or their kind of correction. Any that was scanned can be named as the proposal."
)


def document(result: CommandResult[Any]) -> Document:
    """The cells side by side, with any images."""
    s, cells = result.summary, cells_of(result.summary)
    if s["command"] == "sweep":
        sections, details, brief = _sweep(s), [], [_brief_points(s)]
    else:
        sections, details = [*exams.sections(s), *_comparison(s)], _every_metric(s)
        brief = (exams.brief(s) or brief_metrics(s)) if len(cells) <= _ROWS_IN_TERMINAL else []
    by_echo = _by_echo(s)
    sections += by_echo
    brief += by_echo if len(cells) <= _ROWS_IN_TERMINAL else []
    sections = gallery.with_images(sections, s, result.arrays)
    if keys := s["differing_keys"]:
        sections += differing_sections(keys, (cell["arm"] for cell in cells))
        brief.append(Section(text=differing_note(keys)))
    sections += small_print(s, details)
    if "decision" not in s:
        headlines, answer = against_baseline(s)
        return study_document(s, headlines, sections, brief, answer)
    sheet = one_page.sheet(result, _advice(s))
    return study_document(s, sheet.headlines, sections, brief, sheet.answer, sheet)


def _advice(s: Summary) -> one_page.Advice:
    decision = s["decision"]
    arms = {side: short(decision[side] or "", _NAME_LETTERS) for side in ("today", "proposal")}
    today, proposal = (_BY_ROLE.get(name, f"“{name}”") for name in arms.values())
    is_to_change, cautions = bool(decision["gain_in"]) and not decision["may_be_chance"], []
    heading = f"Change to {proposal}"
    if decision["today"] is None:
        heading = (
            f"Nothing was set against {proposal}" if has_arms(s) else "The design as it stands"
        )
        cautions.append(_NO_RIVAL if has_arms(s) else "Only a scenario with arms has a proposal.")
    elif decision["subjects"] < MIN_SUBJECTS:
        heading = "Too few subjects to decide"
    elif decision["unlike_terms"]:
        heading, is_to_change = f"{proposal} differs in more than its design", False
    elif not decision["gain_in"]:
        heading = f"{proposal} does not clearly beat {today}"
        if decision["rivals"] > 1:
            heading = f"Nothing that was tried clearly beats {today}"
    elif not is_to_change:
        heading = f"{proposal} may be better; more subjects would tell"
    names = {side: _BY_ROLE.get(name, name) for side, name in arms.items()}
    names |= {} if has_arms(s) else {"proposal": "as it stands"}
    return one_page.Advice(capitalised(heading), is_to_change, names, cautions, _other_arms(s))


def _other_arms(s: Summary) -> str:
    """What the arms that the one page leaves out would give, those of least residual first."""
    decision, arms = s["decision"], {arm["arm"]: arm for arm in s["arms"]}
    shown = decision["today"] or decision["proposal"], decision["proposal"]
    if not (others := [arm for name, arm in arms.items() if name not in shown]):
        return ""
    told: list[str] = []
    for arm in sorted(others, key=lambda arm: mean_of(arm, RESIDUAL, math.inf)):
        is_paired = arm["is_ranked"] and baseline_of(arm, s) is arms[shown[0]]
        if is_paired and len(told) < _OTHERS_TOLD:
            first, *_, time = changes_from_baseline(arm).items()
            words = ", ".join(changes.in_words(*change) for change in (first, time))
            told.append(f"{short(arm['arm'], 24)} ({words})")
    rest = f"report.html has {count(len(others) - len(told), 'more arm')}."
    return sentences(
        f"Also tried: {'; '.join(told)}." * bool(told), rest * (len(others) > len(told))
    )


def _by_echo(s: Summary) -> list[Section]:
    """With several TEs, what the field leaves in each, and the error of each one's image."""
    titles = {PHASE_ERROR: "Phase error by echo, rad", NRMSE_BY_ECHO: METRICS[NRMSE_BY_ECHO].title}
    found = {title: tables.by_echo(s, metric) for metric, title in titles.items()}
    return [Section(title, table=table) for title, table in found.items() if table.rows]


def _pareto(s: Summary) -> Section:
    text = f"{means_text(s)} Lower left is better. Nothing on the front is beaten in both metrics."
    if len(by_sequence(cells_of(s))) > 1:
        text += " Each sequence has its own front."
    if any(cell["judged_by_image"] for cell in cells_of(s)):
        text += " A retrospective arm is kept off the front, since its residual flatters it."
    return Section("Overhead against residual", text, Plot("pareto", partial(plots.plot_pareto, s)))


def _comparison(s: Summary) -> list[Section]:
    arms, sections = s["arms"], metric_sections(s, is_main=True)
    if len(arms) > 1:
        sections.insert(0, _pareto(s))
        first = listed([arm["arm"] for arm in arms if arm["is_baseline"]])
        text = "Paired, with any 95% intervals. Green ones are clear gains; grey may be chance."
        plot = Plot("differences", partial(plots.plot_differences, s))
        sections.append(Section(f"Differences from {first}", text, plot))
    errors_mm = plots.column(arms, TRACKING)
    errors_mm = errors_mm[~np.isnan(errors_mm)]
    if len(errors_mm) > 2 and errors_mm.max() > 3 * errors_mm.min() + 1e-3:
        text = f"{means_text(s)} An arm breaks even where it meets the line."
        plot = Plot("break-even", partial(plots.plot_break_even, s))
        sections.append(Section("Residual against tracking error", text, plot))
    text = "A dot for each subject, up to 200. The 95th percentile shows how the restless fare."
    plot = Plot("spread", partial(plots.plot_spread, s))
    return [*sections, Section("Spread over subjects", text, plot)]


def _every_metric(s: Summary) -> list[Section]:
    arms, sections = s["arms"], []
    title, tolerance_mm = "Every metric", arms[0]["scenario"]["tolerance_mm"]
    text = (
        "Means over subjects, with a star where they differ from the baseline's. statistics.csv "
        "adds medians, 95th percentiles and intervals. Needless repeats and missed shots are "
        f"counted against a residual of {tolerance_mm:g} mm (tolerance_mm), whatever a policy's "
        "threshold."
    )
    for first in range(0, len(arms) if len(arms) <= _MOST_DETAILED else 0, _ARMS_IN_A_TABLE):
        table = tables.every_metric(arms[first : first + _ARMS_IN_A_TABLE])
        sections.append(Section(title, text, table=table))
        title, text = "Every metric, in the other arms", ""
    return sections


def _sweep(s: Summary) -> list[Section]:
    keys, sections = list(s["vary"]), []
    if len(keys) > 1:
        maps = list(plots.slices(s, 2).items())
        for n, (name, points) in enumerate(maps[:_MOST_HEAT_MAPS], 1):
            plot = Plot(f"heat-map-{n}", partial(plots.plot_heat_maps, s, points))
            text = "Means over subjects. A cross marks a point that did not fit, or that failed."
            sections.append(Section(name or " and ".join(keys), text, plot))
        if len(maps) > _MOST_HEAT_MAPS:
            sections.append(Section("More maps", "The other slices are in the table below."))
    else:
        text = curves_text(s)
        if any(point["status"] == MISFIT for point in s["points"]):
            text += " A cross marks a point that did not fit."
        plot = Plot("curves", partial(plots.plot_curves, s))
        sections.append(Section(f"Against {keys[0]}", text, plot))
    return [*sections, *exams.sections(s), _pareto(s), *metric_sections(s, is_main=True)]


def _brief_points(s: Summary) -> Section:
    """One line for each point that fits, or of many only for those on the Pareto front."""
    points, title = [point for point in s["points"] if point["status"] != MISFIT], ""
    if len(points) > _ROWS_IN_TERMINAL:
        points = [point for point in points if point["on_pareto_front"]][:_ROWS_IN_TERMINAL]
        title = "On the Pareto front"
    table = tables.means_of_points(s, points)
    baseline = "the first arm at the same point" if has_arms(s) else "the first point"
    star = f"A star marks a significant difference from {baseline}." if table.has_stars else ""
    return Section(title, star, table=table)
