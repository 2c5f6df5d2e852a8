"""The document of `twin optimise`."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from motion_models.poses import Floats
from twin.metrics.table import METRICS, OVERHEAD, RESIDUAL, number
from twin.report import changes
from twin.report.colours import BASELINE, CAUTION, DESIGN, FAINT, GOOD, INK, SERIES
from twin.report.document import Column, Document, Plot, Section, Summary, Table
from twin.report.plots import new_figure
from twin.report.statistic import statistic_text, statistic_title, statistic_value
from twin.report.study import exams, gallery, one_page
from twin.report.study.plots import log_if_wide, mark_misfits, name_ticks
from twin.report.study.sections import brief_metrics, metric_sections, small_print, study_document
from twin.report.study.settings import setting_name, setting_value
from twin.report.words import clock, count, sentences, value_text
from twin.results import CommandResult
from twin.studies.decision.changes import changes_from_baseline
from twin.studies.optimise.halving import TIME
from twin.studies.optimise.summary import BEST, START

_MARGIN = (
    "A design that keeps a limit only just, by less than a standard error, would often break it on "
    "other subjects. It is chosen only if no design keeps the limits by more. "
)
_DOTS = {
    "no": ("breaks a limit", FAINT),
    "only just": ("keeps them only just", CAUTION),
    "yes": ("keeps the limits", GOOD),
    "": ("a design", SERIES[1]),
}
_SHOWN = 10
_MEANS = f"{OVERHEAD}.mean", f"{RESIDUAL}.mean"


def _design(s: Summary) -> Table:
    """The chosen design in a console's words, beside the start."""
    rows = []
    for key, start in s["start"].items():
        best = setting_value(key, s["best"][key]) if key in s["best"] else "has no effect"
        name = setting_name(key) + " (feedback delay)" * (key == "lead_time_ms")
        rows.append([name, best, setting_value(key, start), key])
    times = {arm["arm"]: clock(arm["longest_time_s"]) for arm in s["arms"]}
    rows.append(["Time with every repeat", times[BEST], times.get(START, ""), ""])
    return Table(rows, ["Setting", "Chosen", "Start", Column("Key", "hidden")])


def document(result: CommandResult[Any]) -> Document:
    """The chosen design, its confirmation, and how the search went."""
    s, design = result.summary, _design(result.summary)
    front = (
        "Each dot is a design, by its means over the search's subjects, which differ from those "
        "over the fresh ones above. Small dots are estimated from the first few subjects, and may "
        "be far off. Nothing on the front is beaten in both metrics."
    )
    matter = (
        "Each panel changes one setting of the chosen design, on the search's subjects. A flat "
        "curve is a setting that need not be exact. Small dots are estimated from the first few "
        "subjects. "
    )
    if s["limits"]:
        matter += _MARGIN
    sections = [
        Section(
            "The design", "best.yaml holds it as a whole scenario.", table=design, is_main=True
        ),
        *_limit_sections(s),
        *exams.sections(s),
        *metric_sections(s),
        Section("Overhead against residual", front, Plot("front", partial(_plot_front, s))),
    ]
    if s["settings"]:
        plot = Plot("settings", partial(_plot_settings, s))
        sections.append(Section("Which settings matter", matter, plot, table=_reverted(s)))
    sections = gallery.with_images(sections, s, result.arrays)
    sections += [Section("How it was found", _method(s), table=_leaders(s)), *small_print(s)]
    brief = [Section(table=design), *(exams.brief(s) or brief_metrics(s))]
    if "decision" not in s:
        return study_document(
            s, changes.headlines(changes_from_baseline(s["arms"][-1])), sections, brief
        )
    sheet = one_page.sheet(result, _advice(s))
    return study_document(s, sheet.headlines, sections, brief, sheet.answer, sheet)


def _advice(s: Summary) -> one_page.Advice:
    decision, confirmed = s["decision"], s["confirmed"]
    limits, is_other = confirmed["limits"], decision["today"] is not None
    mends = is_other and not all(limit["start_met"] for limit in limits)
    is_to_change = confirmed["meets_limits"] and bool(decision["gain_in"] or mends)
    heading = "Change to the design that was found"
    if not confirmed["meets_limits"]:
        heading = "No design is confirmed to meet the limits"
    elif s["start_problem"]:
        heading, is_to_change = "Today's design cannot be played; this one can", True
    elif not is_to_change:
        heading = "No clear gain over today's design"
    elif mends:
        heading = "Change to this design, since today's breaks a limit"
    tried = f"The search tried {count(len(s['designs']), 'design')}"
    tried += " on other subjects." if confirmed["other_people"] else " on this same movement."
    names = {"today": "the start", "proposal": "the best design"}
    kept = [f"The limit {limit['limit']} is {_how_kept(limit)}." for limit in limits]
    broken = [text for text, limit in zip(kept, limits, strict=True) if not limit["met"]]
    return one_page.Advice(heading, is_to_change, names, broken, sentences(tried, *kept))


def _how_kept(limit: Summary) -> str:
    if not limit["met"]:
        return "not kept"
    return "kept with 95% confidence" if limit["sure"] else "kept, but only in these subjects"


def _limit_sections(s: Summary) -> list[Section]:
    rows = [
        [
            limit["limit"],
            *(
                statistic_value(limit["statistic"], limit[key])
                for key in ("start", "best", "bound")
            ),
            "yes" if limit["sure"] else "in these subjects" if limit["met"] else "no",
        ]
        for limit in s["confirmed"]["limits"]
    ]
    table = Table(rows, ["Limit", "Start", "Chosen", "Its 95% bound", "Kept"])
    return [Section("The limits, on fresh subjects", table=table)] if rows else []


def _method(s: Summary) -> str:
    search, foreseen = s["search"], s["confirmed"]["surrogate"]
    played = [design for design in s["designs"] if design["subjects"]]
    misfits = len(s["designs"]) - len(played)
    text = (
        f"Of {count(search['space'], 'design')}, {len(played):,} were scanned"
        f"{f', and {misfits:,} more did not fit or lost the contrast' if misfits else ''}. "
        f"The most promising met all {count(len(search['subjects']), 'subject')}. That took "
        f"{count(search['scans'], 'scan')}. "
    )
    if search["surrogate"]:
        text += (
            f"The search used a surrogate: {search['surrogate']}. On the fresh subjects, "
            "with no correction by rendered scans, it gives "
            f"{statistic_value(s['objective'], foreseen)}. "
        )
    elif search["why_no_surrogate"]:
        text += f"The search used the real registration: {search['why_no_surrogate']}. "
    return text + "These designs led, and designs.csv has all."


def _leaders(s: Summary) -> Table:
    designs = [design for design in s["designs"] if design["estimates"]][:_SHOWN]
    keys, names = list(s["search"]["vary"]), list(designs[0]["estimates"])
    names = [name for name in names if name != f"{TIME}.mean" or name == s["objective"]]
    rows = [
        [
            *(value_text(design["values"].get(key, "")) for key in keys),
            *(number(design["estimates"][name]) for name in names),
            design["subjects"],
            _kept(s, design),
        ]
        for design in designs
    ]
    header = [*map(setting_name, keys), *map(statistic_title, names)]
    return Table(rows, [*header, "Subjects", "Limits kept" if s["limits"] else ""])


def _kept(s: Summary, design: Summary) -> str:
    """Whether a design kept the limits in the search; nothing if there is nothing to say."""
    if not s["limits"] or not design["estimates"]:
        return ""
    if design["has_margin"]:
        return "yes"
    return "only just" if design["meets_limits"] else "no"


def _reverted(s: Summary) -> Table | None:
    """What the chosen design loses if one setting goes back to the start's, the most first."""
    objective, rows = s["objective"], []
    best, sign = s["designs"][0]["estimates"][objective], 1 if s["direction"] == "minimise" else -1
    for setting in s["settings"]:
        if not (back := setting["reverted"]):
            continue
        key, effect, change = setting["key"], "cannot be played", 0.0
        if back["estimates"]:
            change = back["estimates"][objective] - best
            effect = number(change, "+") + (f" ({change / best:+.0%})" if best > 0 else "")
        start = str(setting_value(key, s["start"][key]))
        if not back["is_candidate"]:
            start += " (outside the search)"
        rows.append((sign * change, [key, start, effect, _kept(s, back)]))
    header = ["Setting", "Put back to", f"Change in {statistic_text(objective, unit=True)}"]
    ordered = [row for _, row in sorted(rows, key=lambda row: -row[0])]
    return Table(ordered, [*header, "Limits kept" if s["limits"] else ""]) if rows else None


def _scatter_designs(
    axes: Axes, s: Summary, designs: list[Summary], x: Floats, y: Floats
) -> dict[str, Any]:
    """A dot for each design, coloured by how it keeps the limits. Returns the legend's entries."""
    everyone = len(s["search"]["subjects"])
    sizes = np.array([40 if design["subjects"] == everyone else 14 for design in designs])
    kept, legend = np.array([_kept(s, design) for design in designs]), {}
    for answer, (label, colour) in _DOTS.items():
        if (chosen := (kept == answer) & ~np.isnan(y)).any():
            legend[label] = axes.scatter(
                x[chosen], y[chosen], s=sizes[chosen], c=colour, lw=0, label=label, zorder=2
            )
    return legend


def _plot_front(s: Summary) -> Figure:
    figure = new_figure(4.4)
    axes = figure.subplots()
    designs = [design for design in s["designs"] if design["estimates"]]
    points = np.array([[design["estimates"][name] for name in _MEANS] for design in designs])
    _scatter_designs(axes, s, designs, *points.T)
    ordered = points[np.lexsort(points.T[::-1])]
    front = ordered[ordered[:, 1] <= np.minimum.accumulate(ordered[:, 1])]
    axes.plot(*front.T, "--", color=INK, lw=1, label="Pareto front")
    if start := s["search"]["start"]:
        axes.plot(
            *(start[name] for name in _MEANS), "D", color=BASELINE, ms=8, mec="white", label="start"
        )
    axes.plot(*points[0], "*", color=DESIGN, ms=17, mec="white", label="chosen")
    axes.set(xlabel=METRICS[OVERHEAD].title, ylabel=METRICS[RESIDUAL].title)
    log_if_wide(axes, "y", points[:, 1])
    figure.legend(loc="outside right upper")
    return figure


def _plot_settings(s: Summary) -> Figure:
    objective, settings = s["objective"], s["settings"]
    rows, columns = -(-len(settings) // 3), min(len(settings), 3)
    figure = new_figure(0.4 + 2.5 * rows)
    panels = figure.subplots(rows, columns, sharey=True, squeeze=False).ravel()
    every, legend = [], dict[str, Any]()
    for axes, setting in zip(panels, settings, strict=False):
        key, curve = setting["key"], setting["curve"]
        values = [point["value"] for point in curve]
        is_numeric = all(type(value) in (int, float) for value in values)
        x = np.array(values if is_numeric else range(len(values)), dtype=np.float64)
        y = np.array([point["estimates"].get(objective, np.nan) for point in curve])
        every += y.tolist()
        if is_numeric:
            axes.plot(x, y, color=FAINT, lw=1)
        legend |= _scatter_designs(axes, s, curve, x, y)
        if len(lost := x[np.isnan(y)]):
            legend["cannot be played"] = mark_misfits(axes, lost, INK)
        place = values.index(s["best"][key])
        legend["chosen"] = axes.plot(x[place], y[place], "*", color=DESIGN, ms=14, mec="white")[0]
        axes.set(xlabel=key)
        if not is_numeric:
            name_ticks(axes.xaxis, values)
            axes.set_xlim(-0.5, len(values) - 0.5)
    for axes in panels[len(settings) :]:
        axes.remove()
    log_if_wide(panels[0], "y", np.array(every))
    scale = " (logarithmic)" if panels[0].get_yscale() == "log" else ""
    panels[0].set_ylabel("")
    figure.supylabel(statistic_title(objective) + scale, size=10)
    figure.legend(legend.values(), legend, loc="outside upper center", ncols=5)
    return figure
