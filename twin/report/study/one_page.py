"""The one page of a study: today against the proposal, for the person who decides."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from twin.metrics.phase import outweighs_residual
from twin.metrics.table import metric_of
from twin.report import changes, colours
from twin.report.changes import IMAGE, MOTION, TIMES
from twin.report.document import Headline, Plot, Section, Sheet, Summary, Table, ValueWithInterval
from twin.report.study import assumptions, exams, gallery, plots, surrogate_check
from twin.report.study.settings import setting_name, setting_value
from twin.report.words import capitalised, clock, count, listed, phase_text, sentences, short
from twin.results import CommandResult
from twin.studies.decision.settings import is_changed
from twin.studies.statistics import MIN_SUBJECTS, Statistic

MOST_SETTINGS, MOST_OUTCOMES, MOST_WARNINGS = 12, 8, 3
_ROWS = dict(zip(TIMES, ("Time with rescans", "Scan time"), strict=True))


@dataclass(frozen=True)
class Advice:
    """What a command concludes from its `decision`."""

    heading: str
    is_to_change: bool
    """Whether the proposal is to be set in today's place."""
    names: Mapping[str, str]
    """What to call `today` and the `proposal` in a sentence."""
    cautions: Sequence[str] = ()
    """Warnings that go before the study's own."""
    note: str = ""
    """What stands below the outcomes."""


def sheet(result: CommandResult[Any], advice: Advice) -> Sheet:
    """The page of a result that has a `decision`."""
    s, decision = result.summary, result.summary["decision"]
    titles = {"today": "Today", "proposal": "Proposal" if advice.is_to_change else "Alternative"}
    if decision["today"] is None:
        titles = {"proposal": "This design"}
    warnings = [*_cautions(decision), *advice.cautions, *s["warnings"]]
    if len(warnings) > MOST_WARNINGS:
        more = count(len(warnings) - MOST_WARNINGS + 1, "more warning")
        warnings[MOST_WARNINGS - 1 :] = [
            f"There are {more}: read them in report.html before deciding."
        ]
    return Sheet(
        title=" · ".join(filter(None, (short(Path(s["name"]).name), s["description"]))),
        advice=advice.heading,
        colour=colours.DESIGN if advice.is_to_change else colours.BASELINE,
        answer=_answer(decision, advice),
        headlines=_headlines(decision),
        outcomes=_outcomes(decision, titles, advice.note),
        settings=_settings(decision, titles, advice),
        picture=_picture(result, titles, advice),
        assumptions=assumptions.assumption_sections(s),
        warnings=warnings,
        small_print=list(filter(None, _small_print(s))),
    )


def _answer(decision: Summary, advice: Advice) -> str:
    if decision["today"] is None:
        return ""
    names = advice.names["proposal"], advice.names["today"]
    doubt = f" As the best of {decision['rivals']}, it may owe its gain to chance."
    answer = changes.answer(decision["changes"], *names, also=decision["gain_in"])
    return answer + doubt if decision["may_be_chance"] else answer


def _headlines(decision: Summary) -> list[Headline]:
    found = changes.headlines(decision["changes"], _at_resolution(decision))
    if decision["may_be_chance"] or not decision["is_sound"]:
        return [replace(h, colour=colours.FAINT) if h.colour == colours.GOOD else h for h in found]
    return found


def _at_resolution(decision: Summary) -> str:
    coarse_mm = decision["image_resolution_mm"]
    return f" at {coarse_mm:.3g} mm" if coarse_mm else ""


def _cautions(decision: Summary) -> Iterator[str]:
    if not decision["is_sound"]:
        yield "Do not use this design: some of its scans failed, lost track or left CSF bright."
    if unlike := decision["unlike_terms"]:
        yield f"The two also differ in {listed(unlike)}, which no setting of a scanner changes."
    if changes.SUCCESS in decision["changes"] and "rescan_percent.mean" not in decision["changes"]:
        yield exams.UNJUDGED
    if not (motion := decision["changes"].get(MOTION)):
        yield "Their residuals are not compared, as their sequences or kinds of correction differ."
    elif outweighs_residual(error_rad := decision["phase_error_rad"] or 0, motion["proposal"]):
        yield capitalised(phase_text(error_rad))


def _outcomes(decision: Summary, titles: Mapping[str, str], note: str) -> Section:
    rows: list[list[object]] = []
    is_pair = "today" in titles
    for name, change in list(decision["changes"].items())[:MOST_OUTCOMES]:
        statistic = Statistic.named(name)
        metric = metric_of(statistic.metric)
        label = _ROWS.get(name, metric.title) + f", {statistic.name}" * (statistic.name != "mean")
        label += _at_resolution(decision) * (name == IMAGE)
        form = clock if name in TIMES else metric.form if name == MOTION else metric.statistic_form
        values = (form(change[side]) for side in titles)
        rows.append([label, *values, *([_difference(name, change)] if is_pair else [])])
    header = ["", *titles.values(), *["Change (95%)"] * is_pair]
    return Section("What it gives", note, table=Table(rows, header))


def _difference(name: str, change: Summary) -> ValueWithInterval | str:
    if change["outcome"] == "same" or change["difference"] is None:
        return "none" if change["outcome"] == "same" else ""
    form = _signed_clock if name in TIMES else None
    ends = change["low"], change["high"]
    return ValueWithInterval(change["difference"], *ends, sign="+", form=form, end_form=form)


def _signed_clock(seconds: float) -> str:
    if abs(seconds) < 0.5:
        return f"{seconds:+.1g} s" if seconds else "0"
    return "+-"[seconds < 0] + clock(abs(seconds))


def _settings(decision: Summary, titles: Mapping[str, str], advice: Advice) -> Section:
    """A row for each value that changes, and a sentence on the main ones that stay."""

    def text(key: str, values: Summary, side: str) -> str:
        return short(setting_value(key, values[side]).short) if side in values else "not used"

    settings = decision["settings"]
    shown = [key for key, values in settings.items() if is_changed(values) or len(titles) == 1]
    rows = [
        [setting_name(key), *(text(key, settings[key], side) for side in titles)]
        for key in shown[:MOST_SETTINGS]
    ]
    notes = []
    if left_out := shown[MOST_SETTINGS:]:
        notes.append(f"summary.json has {count(len(left_out), 'more value')}, under decision.")
    if "policy.kind" in shown:
        policy = setting_value("policy.kind", settings["policy.kind"]["proposal"])
        notes.append(f"Policy {policy}." * (policy.text != policy.short))
    if staying := [key for key in settings if key not in shown]:
        kept = (f"{setting_name(k)}: {text(k, settings[k], 'proposal')}" for k in staying)
        notes.append(f"The rest stays as it is. {'; '.join(kept)}.")
    title = "What to set" if advice.is_to_change else "The settings"
    return Section(title, sentences(*notes), table=Table(rows, ["", *titles.values()]))


def _picture(result: CommandResult[Any], titles: Mapping[str, str], advice: Advice) -> Section:
    """A pair of images if there is one, else an exam's timelines, else every subject."""
    s, decision = result.summary, result.summary["decision"]
    labels = {
        side: title + f": {advice.names[side]}" * (advice.names[side] != side)
        for side, title in titles.items()
    }
    if images := gallery.pair(s, result.arrays, {decision[k]: v for k, v in labels.items()}):
        return images
    cells = {cell["arm"]: cell for cell in exams.exams_of(s)}
    if all(decision[side] in cells for side in titles):
        return exams.timelines(s, {title: cells[decision[k]] for k, title in titles.items()})
    text = "Each is scanned under both designs, and moves alike in both." * ("today" in titles)
    plot = Plot("subjects", partial(plots.plot_subjects, decision["by_subject"], labels))
    return Section("Patient by patient", text, plot)


def _small_print(s: Summary) -> Iterator[str]:
    decision = s["decision"]
    yield f"Means over {count(decision['subjects'], 'simulated subject')}."
    if decision["subjects"] < MIN_SUBJECTS:
        yield f"An interval takes {MIN_SUBJECTS} or more, so no gain is claimed."
    elif decision["today"] is not None:
        yield (
            "A change is clear if its 95% interval excludes zero, and "
            f"{MIN_SUBJECTS} or more subjects differ."
        )
    if (rivals := decision["rivals"]) > 1:
        yield f"This is the best of {rivals} alternatives, so its gain must pass a stricter test."
    yield surrogate_check.verdict_text(s)
    if kinds := decision["surrogates"]:
        yield f"The registration is a surrogate ({listed(kinds)}): no navigator was rendered."
    yield (
        "The residual is the motion that is left in the data, weighted by how much each line "
        "matters. Neither it nor SSIM is diagnostic quality."
    )
    yield assumptions.METHOD
