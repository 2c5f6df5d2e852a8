"""The document of one exam, and the timelines of exams."""

from collections.abc import Mapping, Sequence
from functools import partial
from statistics import fmean
from typing import TYPE_CHECKING, Any

from twin.metrics.table import (
    ALL_USABLE,
    EXAM_TIME,
    EXPECTED_TIME,
    IN_SLOT,
    KEPT_RESIDUAL,
    LIMIT,
    METRICS,
    RESCANNED,
    RESIDUAL,
    RESOLUTION,
    SSIM,
    START,
    UNUSABLE,
    metric_in,
    millimetres,
)
from twin.report import changes
from twin.report.colours import BAD, CAUTION, DESIGN, FAINT, GOOD, INK
from twin.report.document import Document, Headline, Plot, Section, Summary, Table
from twin.report.run.verdict import is_tracked
from twin.report.small_print import resolved_scenario, rests_on
from twin.report.words import clock, count, listed, sentences
from twin.scenario.yaml_loader import dump_yaml

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from twin.scan.exam_result import ExamResult

Timeline = tuple[str, Summary, Summary]
"""A row's name, its exam's settings with the names of its `scans`, and one subject's metrics."""

_BARS: dict[str, dict[str, Any]] = {
    "set-up": {"fc": FAINT},
    "scan": {"fc": DESIGN},
    "overhead": {"fc": CAUTION},
    "done again": {"fc": (CAUTION, 0.45)},
    "unusable": {"fc": BAD},
}
_LEAST_NAMED = 0.012
"""The share of the axis that each letter of a scan's name needs."""


def document(run: "ExamResult") -> Document:
    """How the exam ended, and its scans one by one."""
    s, exam = run.summary, run.scenario["exam"]
    names, scans = list(exam["scans"]), _scans(run)
    plot = Plot("timeline", partial(plot_timelines, {"": [("", exam, s)]}))
    text = (
        "Starts are counted from the end of the set-up, and metrics are of the first try. "
        "Each scan has a report in the folder of its name."
    )
    return Document(
        title=f"Exam of {listed(names)}",
        subtitle=run.scenario["description"],
        label=f"Run of an exam: {count(len(names), 'scan')} in {clock(s[EXPECTED_TIME])}",
        verdict=_verdict(run),
        warnings=s["warnings"],
        headlines=_headlines(run),
        sections=[
            Section("Timeline", "", plot),
            Section("The scans", text, table=scans, is_main=True),
            Section("Assumptions", bullets=s["assumptions"]),
            resolved_scenario(dump_yaml(run.scenario)),
        ],
        brief=[Section(table=scans)],
        notes=[rests_on(s["assumptions"])],
    )


def _headlines(run: "ExamResult") -> list[Headline]:
    """How the exam ends, and what correction gains over its scans' first tries."""
    s, slot_min = run.summary, run.scenario["exam"]["slot_min"]
    slot = f"{'in' if s[IN_SLOT] else 'over'} a slot of {slot_min:g} min"
    again, unusable = len(_having(run, RESCANNED)), len(_unusable(run))
    found = [
        Headline(clock(s[EXPECTED_TIME]), slot, GOOD if s[IN_SLOT] else BAD),
        Headline(str(again), "done again", CAUTION if again else FAINT),
        Headline(str(unusable), "left unusable", BAD if unusable else FAINT),
    ]
    if gain := _against_uncorrected(run):
        found.insert(1, *changes.headlines({changes.MOTION: gain}))
    return found


def _against_uncorrected(run: "ExamResult") -> Summary | None:
    """The mean residual of the first tries, against that of the same scans with no tracker."""
    if not any(map(is_tracked, run.scans.values())):
        return None
    plain_mm = fmean(scan.summary["uncorrected_weighted_mm"] for scan in run.scans.values())
    return changes.of_one_scan(plain_mm, run.summary[RESIDUAL])


def _having(run: "ExamResult", metric: str) -> list[str]:
    return [name for name in run.scans if run.summary.get(metric_in(name, metric))]


def _unusable(run: "ExamResult") -> list[str]:
    return [name for name in run.scans if _is_unusable(run.summary, name)]


def _is_unusable(metrics: Summary, name: str) -> bool:
    return bool(metrics.get(metric_in(name, UNUSABLE), metrics[metric_in(name, "tracking_lost")]))


def _verdict(run: "ExamResult") -> str:
    s, slot_min = run.summary, run.scenario["exam"]["slot_min"]
    margin = clock(abs(s[EXPECTED_TIME] - 60 * slot_min))
    slot = f"its slot of {slot_min:g} min"
    ends = f"ends in {slot}, with {margin} to spare" if s[IN_SLOT] else f"misses {slot} by {margin}"
    again, usable = _having(run, RESCANNED), "Every scan is usable."
    if not s[ALL_USABLE]:
        usable = f"Left unusable: {listed(_unusable(run))}."
    elif RESCANNED not in s:
        usable = "No limit for rescans is set, so no scan is judged."
    leaves = ""
    if gain := _against_uncorrected(run):
        leaves = (
            f"Its scans leave {changes.in_words(changes.MOTION, gain)}: a weighted residual of "
            f"{millimetres(gain['proposal'])}, against {millimetres(gain['today'])} uncorrected."
        )
    return sentences(
        f"The exam takes {clock(s[EXPECTED_TIME])}, and {ends}.",
        f"Done again: {listed(again)}." if again else "",
        usable,
        leaves,
    )


def _scans(run: "ExamResult") -> Table:
    metrics = [
        key
        for key in ("repeats", RESIDUAL, LIMIT, KEPT_RESIDUAL, SSIM, RESOLUTION)
        if any(key in scan.summary for scan in run.scans.values())
    ]
    rows = []
    for name, scan in run.scans.items():
        s = scan.summary
        rescan = clock(s[EXPECTED_TIME] - s["scan_time_s"]) if s.get(RESCANNED) else ""
        values = (METRICS[key].form(s[key]) if key in s else "" for key in metrics)
        rows.append([name, clock(s[START]), clock(s["scan_time_s"]), rescan, *values])
    titles = ("Kept, mm" if key == KEPT_RESIDUAL else METRICS[key].title for key in metrics)
    return Table(rows, ["Scan", "Start", "Time", "Rescan", *titles])


def plot_timelines(panels: Mapping[str, Sequence[Timeline]]) -> "Figure":
    """A panel under each title, with a row for each exam. Time runs from the slot's start."""
    from matplotlib.lines import Line2D
    from matplotlib.patches import Patch

    from twin.report.plots import new_figure

    rows = [row for own in panels.values() for row in own]
    end_min = 1.02 * max(max(exam["slot_min"], s.get(EXAM_TIME, 0)) for _, exam, s in rows)
    figure = new_figure(0.9 + 0.35 * len(panels) + 0.42 * len(rows))
    every = figure.subplots(len(panels), sharex=True, squeeze=False)[:, 0]
    for axes, (title, own) in zip(every, panels.items(), strict=True):
        for place, (_, exam, s) in enumerate(own):
            _draw_exam(axes, place, exam, s, end_min)
            axes.vlines(exam["slot_min"], place - 0.5, place + 0.5, color=INK, lw=1.5)
        axes.set_yticks(range(len(own)), [name for name, _, _ in own])
        axes.tick_params(axis="y", length=0)
        axes.set(xlim=(0, end_min), ylim=(len(own) - 0.5, -0.5), title=title)
    every[-1].set(xlabel="Minutes")
    handles = [Patch(**style, label=name) for name, style in _BARS.items()]
    slot = Line2D([], [], color=INK, ls="", marker="|", ms=12, mew=1.5, label="end of the slot")
    figure.legend(handles=[*handles, slot], loc="outside upper center", ncols=6)
    return figure


def _draw_exam(axes: "Axes", row: int, exam: Summary, s: Summary, end_min: float) -> None:
    def bar(start_s: float, time_s: float, sort: str, name: str = "") -> None:
        left_min = exam["setup_min"] + start_s / 60
        axes.barh(row, time_s / 60, 0.7, left_min, ec="white", lw=0.6, **_BARS[sort])
        if time_s / 60 > _LEAST_NAMED * end_min * len(name):
            colour = INK if sort == "done again" else "white"
            axes.text(left_min + time_s / 120, row, name, ha="center", va="center", color=colour)

    bar(-60 * exam["setup_min"], 60 * exam["setup_min"], "set-up")
    for name in exam["scans"]:
        if (start_s := s.get(metric_in(name, START))) is None:  # This subject's exam failed.
            return
        nominal_s, first_s = s[metric_in(name, "nominal_time_s")], s[metric_in(name, "scan_time_s")]
        again_s = s.get(metric_in(name, EXPECTED_TIME), first_s) - first_s
        if again_s:
            bar(start_s, first_s, "done again", name)
            start_s += first_s + exam["gap_s"]
        if _is_unusable(s, name):
            bar(start_s, again_s or first_s, "unusable", name)
        else:
            bar(start_s, nominal_s, "scan", name)
            bar(start_s + nominal_s, (again_s or first_s) - nominal_s, "overhead")
