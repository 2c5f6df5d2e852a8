"""The verdict, the warnings and the document of `twin sensitivity`."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from twin.metrics.table import number
from twin.report.colours import BAD, DESIGN, GOOD, INK, SERIES
from twin.report.document import (
    Column,
    Document,
    Headline,
    Phrase,
    Plot,
    Section,
    Summary,
    Table,
    ValueWithInterval,
)
from twin.report.plots import new_figure
from twin.report.statistic import statistic_text, statistic_title, statistic_value
from twin.report.study import exams, surrogate_check, warnings
from twin.report.study.cells import has_arms, population
from twin.report.study.plots import log_if_wide
from twin.report.study.sections import metric_sections, small_print, study_document
from twin.report.words import count, sentences, short, value_text
from twin.results import CommandResult
from twin.scenario.exam import scan_and_key
from twin.studies.statistics import ROUNDING

_IN_PLOT, _IN_TERMINAL, _WORTH, _MOST_PLOTS, _HEADLINES = 15, 8, 4, 6, 2
_HOW_TO_MEASURE = {
    "registration.latency": "Log the latencies on the scanner, and use `latency: {kind: log}`.",
    "registration": "Measure the method with `twin profile`.",
    "sequence": "Read it off the console, and state it.",
    "motion": "Record your patients with a camera or navigators, and use their traces.",
    "tracker": "Log the camera on a still phantom, and on a volunteer against MR registration.",
    "navigator": "Take it from the navigator's protocol, or from navigators of a volunteer.",
    "policy": "Read it off the console, and state it.",
    "head": "Acquire navigators of a volunteer who moves, beside a second tracker.",
}


def conclusions(s: Summary) -> dict[str, Any]:
    """What moves the answer most, and whether the ranking of the arms survives."""
    notes = [note for factor in s["factors"] for note in factor["notes"]]
    unranked = [arm for arm in s["arms"] if arm["arm"] not in s["ranking"]]
    verdict = sentences(_ranking(s), _largest(s), _together(s), surrogate_check.verdict_text(s))
    notes += surrogate_check.disagreements(
        s, "The larger factors were rendered on a few subjects, but the draws were not."
    )
    return {"verdict": verdict, "warnings": [*notes, *warnings.usual(s, unranked)]}


def _moving(s: Summary) -> list[Summary]:
    return [factor for factor in s["factors"] if factor["swing"]]


def _range(factor: Summary, note: str = "") -> Phrase:
    low, high = ("its own" if factor[e] is None else value_text(factor[e]) for e in ("low", "high"))
    return Phrase(f"{low} to {high}{note}", f"{low}..{high}{note}")


def _in_arm(s: Summary, arm: str) -> str:
    return f" in the arm {arm}" if has_arms(s) else ""


def _largest(s: Summary) -> str:
    metric = s["metric"]
    if not s["factors"]:
        return "The scenario uses no assumed value that has a range; give your own with --vary."
    if not (moving := _moving(s)):
        return (
            f"Over {population(s)}, no value that was varied changes the {statistic_text(metric)}."
        )
    first = moving[0]
    low, nominal, high = (
        statistic_value(metric, first[k]) for k in ("at_low", "nominal", "at_high")
    )
    is_clear = first["differs"] or any(first["ends_differ"])
    percents = f", so those are {_percents(first)}" if _percents(first) else ""
    doubt = "" if is_clear else ", which may be chance"
    return (
        f"Over {population(s)}, {first['key']} matters most of the {len(s['factors'])} varied: "
        f"from {_range(first)}, the {statistic_text(metric)}{_in_arm(s, first['arm'])} goes from "
        f"{low} to {high}{doubt}. As the scenario stands it is {nominal}{percents}."
    )


def _reversal(factor: Summary, pair: Summary) -> str:
    return (
        f"{factor['key']} = {value_text(pair['value'])} puts {pair['lower']} below {pair['higher']}"
    )


def _ranking(s: Summary) -> str:
    if len(s["arms"]) < 2 or not s["factors"]:
        return ""
    if s["ranking_holds"] is None:
        return f"The arms cannot be ranked by {statistic_text(s['metric'])}."
    orders = "; ".join(" < ".join(arms) for arms in s["rankings"] if len(arms) > 1)
    within = " within each sequence" if len(s["rankings"]) > 1 else ""
    ranking = f"The ranking by {statistic_text(s['metric'])}{within} ({orders})"
    if clear := [_reversal(f, f["overturns"][0]) for f in s["factors"] if f["overturns"]]:
        more = f"; {count(len(clear) - 2, 'more value')} can overturn it" if clear[2:] else ""
        return f"{ranking} does not hold: {', and '.join(clear[:2])}{more}."
    if not s["ranking_holds"]:
        (lower, higher), joint = s["joint"]["pairs"][0], s["joint"]
        return (
            f"{ranking} does not hold. No single value overturns it, but {joint['overturned']} of "
            f"{joint['draws']} draws of all of them do, and put {lower} below {higher}."
        )
    close = {tuple(sorted((p["lower"], p["higher"]))) for f in s["factors"] for p in f["blurs"]}
    if pairs := [" and ".join(pair) for pair in sorted(close)]:
        return f"{ranking} holds, but for arms that are too close to rank: {'; '.join(pairs)}."
    return f"{ranking} holds over every range."


def _together(s: Summary) -> str:
    arm, metric = s["ranking"][0], s["metric"]
    if not s["joint"] or not (values := [v for v in s["joint"]["values"][arm] if v is not None]):
        return ""
    return (
        f"In {count(s['joint']['draws'], 'draw')} of {s['joint']['factors']} values at once, "
        f"it lies between {statistic_value(metric, min(values))} and "
        f"{statistic_value(metric, max(values))}{_in_arm(s, arm)}."
    )


def _factors(s: Summary) -> Table:
    """The factors that change the metric, the largest swing first."""
    rows = [
        [
            factor["key"],
            *([factor["arm"]] if has_arms(s) else []),
            _range(factor, " (yours)" if factor["label"] == "yours" else ""),
            *(number(factor[key]) for key in ("at_low", "nominal", "at_high")),
            _effect(factor),
        ]
        for factor in _moving(s)
    ]
    names = ["Key", "Arm"] if has_arms(s) else ["Key"]
    values = Phrase("At low", "Low"), Phrase("As it stands", "As is"), Phrase("At high", "High")
    return Table(rows, [*names, "Range", *values, Column("Effect (95%)", "hidden")])


def _effect(factor: Summary) -> ValueWithInterval | str:
    if factor["effect"] is None:
        return ""
    low, high = factor["effect_low"], factor["effect_high"]
    differs = factor["differs"] and low is not None
    return ValueWithInterval(factor["effect"], low, high, sign="+", differs=differs)


def document(result: CommandResult[Any]) -> Document:
    """What each value does alone, what all do together, and which are worth measuring."""
    s, factors = result.summary, _factors(result.summary)
    metric, sections = s["metric"], []
    text = (
        "Each bar is the change when one value goes to an end of its range, and the rest stay. A "
        "pale bar may be chance; more subjects would tell."
    )
    if len(_moving(s)) > _IN_PLOT:
        text += f" The {_IN_PLOT} largest are shown."
    for n, arm in enumerate([*dict.fromkeys([*s["ranking"], *s["values"]])][:_MOST_PLOTS]):
        if any(factor["arms"][arm]["swing"] for factor in s["factors"]):
            plot = Plot(f"tornado-{n + 1}" if n else "tornado", partial(_plot_tornado, s, arm))
            sections.append(Section(f"What moves the answer{_in_arm(s, arm)}", text, plot))
            text = ""
    sections += _reversals(s)
    if s["joint"]:
        text = (
            "Each draw takes every value from its range, evenly and independently of the others. "
            "The diamond is the scenario as it stands."
        )
        sections.append(Section("All at once", text, Plot("joint", partial(_plot_joint, s))))
    screened = (s.get("screened") or {}).get("keys", ())
    idle = [f["key"] for f in s["factors"] if not f["swing"] and f["key"] not in screened]
    text = (
        f"{statistic_title(metric)}, at each end of each range. The effect is the change from low "
        "to high, and a star marks a significant one."
    )
    if has_arms(s):
        text += " Each row is the arm that moves most."
    notes = [f"No effect at all: {', '.join(idle)}."] if idle else []
    notes += _method(s)
    sections.append(Section("Every value", text, bullets=notes, table=factors, is_main=True))
    sections += [*exams.sections(s), *metric_sections(s), *small_print(s), _worth_measuring(s)]
    largest = replace(factors, rows=factors.rows[:_IN_TERMINAL])
    brief = [Section(statistic_title(metric), table=largest)] if factors.rows else []
    return study_document(s, _headlines(s), sections, brief)


def _headlines(s: Summary) -> list[Headline]:
    """Whether the ranking holds, and how far the leading values move the answer."""
    metric, found = s["metric"], []
    if (holds := s["ranking_holds"]) is not None:
        value, colour = ("Holds", GOOD) if holds else ("Overturned", BAD)
        found.append(Headline(value, "the ranking of the arms", colour))
    for factor in _moving(s)[:_HEADLINES]:
        ends = " to ".join(statistic_value(metric, factor[end]) for end in ("at_low", "at_high"))
        name = f"with {short(factor['key'])} from {_range(factor)}"
        percents = _percents(factor)
        found.append(Headline(percents, f"{name}: {ends}") if percents else Headline(ends, name))
    arm = _moving(s)[0]["arm"] if _moving(s) else s["ranking"][0]
    stands = f"{statistic_text(metric)}{_in_arm(s, arm)}, as it stands"
    return [*found, Headline(statistic_value(metric, s["values"][arm]), stands, DESIGN)]


def _percents(factor: Summary) -> str:
    """The changes at both ends of a range, as shares of the value as it stands; if there is one."""
    low, nominal, high = (factor[key] for key in ("at_low", "nominal", "at_high"))
    if low is None or high is None or not nominal or nominal < ROUNDING:
        return ""
    return f"{low / nominal - 1:+z.0%} to {high / nominal - 1:+z.0%}"


def _method(s: Summary) -> list[str]:
    notes = [f"The scans used a surrogate: {text}." for text in sorted({*s["surrogates"].values()})]
    if screened := s.get("screened"):
        change = statistic_value(s["metric"], screened["change"])
        notes.append(
            f"The surrogate cannot show {', '.join(screened['keys'])}. Rendered all at their low "
            f"and all at their high ends, in {count(screened['subjects'], 'subject')}, they change "
            f"the {statistic_text(s['metric'])} by {change}. So they are not varied one by one, "
            "and are left out of the draws."
        )
    if real := [factor for factor in s["factors"] if factor["rendered"]]:
        notes.append(
            f"{', '.join(factor['key'] for factor in real)}: varied with the real registration, on "
            f"{count(real[0]['subjects'], 'subject')}."
        )
    if small := [f for f in s["factors"] if f["subjects"] < s["subjects"] and not f["rendered"]]:
        notes.append(
            f"{count(len(small), 'value')} changed too little in the first "
            f"{small[0]['subjects']} subjects to need more; factors.csv says which."
        )
    return notes


def _reversals(s: Summary) -> list[Section]:
    rows = [
        [factor["key"], value_text(pair["value"]), f"{pair['lower']} falls below {pair['higher']}"]
        for factor in s["factors"]
        for pair in factor["overturns"]
    ]
    table = Table(rows, ["Key", "At", "What happens"])
    return [Section("What overturns the ranking", table=table)] if rows else []


def _worth_measuring(s: Summary) -> Section:
    """What overturns the ranking, and then what clearly moves the metric most."""
    factors = [f for f in _moving(s) if f["overturns"] or f["differs"] or any(f["ends_differ"])]
    factors = sorted(factors, key=lambda factor: not factor["overturns"])[:_WORTH]
    bullets = []
    for factor in factors:
        key, swing = factor["key"], statistic_value(s["metric"], factor["swing"])
        share = (
            f", {factor['swing'] / factor['nominal']:.0%} of it"
            if (factor["nominal"] or 0) > 0
            else ""
        )
        own = scan_and_key(key)[1]
        how = next((how for part, how in _HOW_TO_MEASURE.items() if own.startswith(f"{part}.")), "")
        overturns = ", and it overturns the ranking" if factor["overturns"] else ""
        bullets.append(
            f"{key}: its range moves the {statistic_text(s['metric'])}{_in_arm(s, factor['arm'])} "
            f"by {swing}{share}{overturns}. {how}".strip()
        )
    text = "" if bullets else "Nothing that was varied clearly changes the answer."
    return Section("What is most worth measuring", text, bullets=bullets)


def _plot_tornado(s: Summary, arm: str) -> Figure:
    factors = sorted(s["factors"], key=lambda factor: -factor["arms"][arm]["swing"])[:_IN_PLOT]
    factors = [factor for factor in factors if factor["arms"][arm]["swing"]]
    figure = new_figure(1.3 + 0.3 * len(factors))
    axes = figure.subplots()
    values = np.array(
        [[f["arms"][arm][key] for key in ("at_low", "nominal", "at_high")] for f in factors], float
    )
    changes, rows = values - values[:, [1]], np.arange(len(factors))
    handles = []
    for end, shift, colour, label in (
        (0, -0.19, SERIES[1], "low end"),
        (2, 0.19, SERIES[0], "high end"),
    ):
        shades = [(colour, 1 if f["arms"][arm]["ends_differ"][end // 2] else 0.3) for f in factors]
        axes.barh(rows + shift, changes[:, end], 0.38, color=shades)
        handles.append(Patch(color=colour, label=label))
    axes.axvline(0, color=INK, lw=0.8)
    axes.set_yticks(rows, [f"{short(f['key'])}: {_range(f)}" for f in factors])
    axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=f"Change in {statistic_text(s['metric'], True)}")
    # Every arm's plot has the same scale.
    every = np.array(
        [
            [entry[key] for key in ("at_low", "nominal", "at_high")]
            for factor in s["factors"]
            for entry in map(factor["arms"].get, s["ranking"][:_MOST_PLOTS])
        ],
        float,
    )
    axes.update_datalim([(x, 0) for x in np.nan_to_num(every - every[:, [1]]).ravel()])
    axes.use_sticky_edges = False
    axes.autoscale_view(scaley=False)
    figure.legend(handles=handles, loc="outside upper right", ncols=2)
    return figure


def _plot_joint(s: Summary) -> Figure:
    figure = new_figure(1.0 + 0.45 * len(s["ranking"]))
    axes = figure.subplots()
    values = np.array([s["joint"]["values"][arm] for arm in s["ranking"]], float)
    for n, arm in enumerate(s["ranking"]):
        rows = n + np.linspace(-0.25, 0.25, values.shape[1])
        axes.plot(values[n], rows, "o", color=SERIES[1], ms=4, alpha=0.7)
        axes.plot(np.array(s["values"][arm], float), n, "D", color=DESIGN, mec="white", ms=8)
    names = map(short, s["ranking"]) if has_arms(s) else [""]
    axes.set_yticks(range(len(values)), list(names))
    axes.set(ylim=(len(values) - 0.5, -0.5), xlabel=statistic_title(s["metric"]))
    log_if_wide(axes, "x", values.ravel())
    return figure
