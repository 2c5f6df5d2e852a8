"""The document of `twin replay`: the log and the twin side by side, TR by TR."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from twin.metrics.table import METRICS, number
from twin.report.colours import BAD, BASELINE, CAUTION, DESIGN, FAINT, GOOD, INK, SERIES
from twin.report.document import Document, Headline, Plot, Section, Summary, Table
from twin.report.plots import new_figure
from twin.report.small_print import resolved_scenario, rests_on
from twin.report.words import clock, count
from twin.results import CommandResult
from twin.studies.replay.search import MOST_THRESHOLD_MM

_MOST_ROWS = 40


def document(replay: CommandResult[Any]) -> Document:
    """The decisions of both, and the rule that explains the log best."""
    s = replay.summary
    agreement = "not logged" if s["agreement"] is None else _percent(s["agreement"])
    text = (
        "The upper panel shows how far each logged estimate lies from the one before, by the "
        f"{_score(s['explained_by'])}. The lower one marks the TRs that repeated a shot."
    )
    if late := s["late_results"]:
        text += (
            f" In the twin, {count(late, 'result')} came late. A train that does not wait for "
            "one plays in an older FOV, and may be repeated after a step under the threshold."
        )
    colour = FAINT if s["agreement"] is None else CAUTION if s["differing_trs"] else GOOD
    scan_times = clock(s["scan_time_s"]), clock(s["scan_time_logged_s"])
    inferred = Headline(_logs_threshold(s), "threshold inferred from the log")
    return Document(
        title=f"Replay of a log on {s['sequence']}",
        subtitle=s["log"],
        label=f"Replay: {s['repeats']} repeats, and {s['repeats_logged']} in the log",
        verdict=_verdict(s),
        warnings=_warnings(s),
        headlines=[
            Headline(agreement, "of TRs have the same decision", colour),
            Headline(str(s["repeats"]), f"repeats in the twin; {s['repeats_logged']} in the log"),
            Headline(scan_times[0], f"scan time in the twin; {scan_times[1]} in the log"),
            *([inferred] if _infers_a_rule(s) else []),
        ],
        sections=[
            Section("TR by TR", text, Plot("replay", partial(_plot, s, replay.trs))),
            Section("What explains the log", _rivals(s), table=_rules(s)),
            *_differences(replay.trs),
            Section("Log and twin", table=_totals(s), is_main=True),
            Section("Assumptions", bullets=s["assumptions"]),
            resolved_scenario(s["scenario"]),
        ],
        brief=[Section(text=_rivals(s), table=_totals(s))],
        notes=[rests_on(s["assumptions"])],
    )


def _totals(s: Summary) -> Table:
    """The totals of both. The log's rule is the one that explains it best."""
    times = (METRICS["scan_time_s"].text(s[key]) for key in ("scan_time_logged_s", "scan_time_s"))
    rows: list[tuple[object, ...]] = [
        ("TRs", s["trs_logged"], s["trs"]),
        ("Repeats", s["repeats_logged"], s["repeats"]),
        ("Scan time", *times),
    ]
    if _infers_a_rule(s):
        best, own = s["explained_by"], s["scenario_rule"]
        both = {
            "Policy": (_policy(best, s), _policy(own, s)),
            "Score": (_score(best), _score(own)),
            "Threshold": (_logs_threshold(s), f"{s['threshold_mm']:g} mm"),
        }
        rows += [(name, f"{a}, inferred", b) for name, (a, b) in both.items() if a != b]
    return Table(rows, ("", "Log", "Twin"))


def _infers_a_rule(s: Summary) -> bool:
    """False if the best rule does no better than one that never repeats."""
    return not 0 < s["repeats_logged"] <= s["explained_by"]["misses"]


def _logs_range_mm(s: Summary) -> list[float]:
    return list(s["threshold_within_one_repeat_mm"] or s["threshold_range_mm"])


def _logs_threshold(s: Summary) -> str:
    return _range(_logs_range_mm(s)) if _infers_a_rule(s) else "none"


def _verdict(s: Summary) -> str:
    """How the scenario did, and what explains the log."""
    if s["agreement"] is None:
        found = f"The log has {count(s['repeats_logged'], 'repeat')} and the twin {s['repeats']}."
    elif s["differing_trs"]:
        found = f"The twin and the log differ in {count(s['differing_trs'], 'TR')}."
    else:
        found = f"The twin and the log agree in all {s['trs_logged']} TRs."
    if not _infers_a_rule(s):
        return f"{found} No rule that was tried explains the log's repeats."
    best = s["explained_by"]
    rule = f"policy {_policy(best, s)}, with the {_score(best)}"
    rule += f" and a threshold of {_logs_threshold(s)}"
    if s["agreement"] is None:
        if best["misses"] > 1:
            return f"{found} No rule gives the log's count. The nearest is {rule}."
        return f"{found} To within one repeat, the log's count follows from {rule}."
    if best["misses"]:
        return f"{found} All but {count(best['misses'], 'TR')} are explained by {rule}."
    return f"{found} Every TR is explained by {rule}."


def _warnings(s: Summary) -> list[str]:
    found = []
    if past := s["trs_past_log"]:
        found.append(
            f"The twin outlasts the log by {count(past, 'TR')}, in which the last pose holds."
        )
    if s["agreement"] is None:
        found.append(
            "The log has no column `reacquired`, so only the count of repeats is compared."
        )
    elif not s["repeats_logged"]:
        found.append("The log has no repeat, so it gives only a lower limit for the threshold.")
    elif 2 * s["explained_by"]["misses"] > s["repeats_logged"]:
        found.append(
            "Even the best rule fits poorly. Check that `reacquired` marks the TR that plays a "
            "repeat, not the rejected one, and that each pose is against the first navigator, not "
            "against the one before."
        )
    if failed := s["failed_navigators"]:
        found.append(f"The log has no pose for {count(failed, 'navigator')}.")
    if not s["tried_every_rule"] and s["explained_by"]["misses"]:
        found.append("The search for other rules was cut short, so a better one may exist.")
    elif not s["tried_every_rule"]:
        found.append("The search for other rules was cut short, so more may do equally well.")
    return found


def _rivals(s: Summary) -> str:
    if not _infers_a_rule(s):
        return "No policy, score or radius does better than one that never repeats."
    if s["agreement"] is None:
        return (
            "A count alone cannot tell policies, scores or radii apart. The inferred threshold "
            "allows for one repeat with another cause, such as a late result."
        )
    rules = [s["explained_by"], *s["equally_good"]]
    names = {
        "policies": [rule["policy"] for rule in rules],
        "scores": [rule["score"] for rule in rules],
        "radii": [f"{rule['radius_mm']:g} mm" for rule in rules],
    }
    doubts = [
        f"the {what} ({', '.join(dict.fromkeys(values))})"
        for what, values in names.items()
        if len(set(values)) > 1
    ]
    if not doubts:
        return "No other policy, score or radius that was tried does as well."
    return (
        f"{count(len(rules), 'rule')} do equally well, each at its own threshold. This log cannot "
        f"tell apart {', nor '.join(doubts)}."
    )


def _rules(s: Summary) -> Table:
    def row(name: str, rule: Summary, range_mm: list[float], outcome: Summary) -> list[object]:
        agreement = "" if outcome["agreement"] is None else _percent(outcome["agreement"])
        return [
            name,
            _policy(rule, s),
            _score(rule),
            _range(range_mm),
            outcome["repeats"],
            agreement,
        ]

    own, best = s["scenario_rule"], s["explained_by"]
    rows = [
        row("The scenario", own, [s["threshold_mm"]] * 2, s),
        row("At its best threshold", own, own["threshold_range_mm"], own),
    ]
    if best != own:
        rows.append(row("The best rule", best, best["threshold_range_mm"], best))
    return Table(rows, ("", "Policy", "Score", "Threshold", "Repeats", "Agreement"))


def _differences(trs: pd.DataFrame) -> list[Section]:
    if "differs" not in trs or not trs["differs"].any():
        return []
    differing = trs[trs["differs"] == 1]
    rows = [
        (
            row["tr"],
            f"{row['time_s']:.10g}",
            "" if pd.isna(row["step_mm"]) else number(row["step_mm"]),
            *(_decision(row, side) for side in ("log", "twin")),
        )
        for row in differing.head(_MOST_ROWS).to_dict("records")
    ]
    text = "TRs are counted from 0, and trs.csv has them all."
    header = ("TR", "Time, s", "Step, mm", "Log", "Twin")
    return [Section("Where they differ", text, table=Table(rows, header))]


def _decision(row: dict[Any, Any], side: str) -> str:
    flag, last = row[f"reacquired_{side}"], row.get(f"repeated_tr_{side}")
    if pd.isna(flag):
        return "has ended"
    if not flag:
        return "no repeat"
    return "repeats" if last is None or pd.isna(last) else f"repeats TR {int(last)}"


def _plot(s: Summary, trs: pd.DataFrame) -> Figure:
    figure = new_figure(4.8)
    steps, rows = figure.subplots(2, sharex=True, height_ratios=(3, 1))
    steps_mm = trs["step_mm"].to_numpy(float)
    top_mm = 1.15 * max(np.nan_to_num(steps_mm).max(), s["threshold_mm"], 1e-3)
    steps.vlines(trs["tr"], 0, steps_mm, color=FAINT, lw=1)
    steps.plot(trs["tr"], steps_mm, ".", color=INK, label="step of the estimates")
    if _score(s["scenario_rule"]) == _score(s["explained_by"]):  # Else it is on another scale.
        steps.axhline(s["threshold_mm"], color=DESIGN, ls="--", label="the scenario's threshold")
    if _infers_a_rule(s):
        band = {"color": SERIES[0], "alpha": 0.35, "lw": 1.5, "label": "the inferred threshold"}
        steps.axhspan(*np.minimum(_logs_range_mm(s), top_mm), **band)
    steps.set(ylabel="Step, mm", ylim=(0, top_mm))

    sides = {"log": ("Log", BASELINE), "twin": ("Twin", DESIGN), "best": ("Best rule", SERIES[0])}
    for height, (side, (_, colour)) in enumerate(sides.items()):
        if f"reacquired_{side}" not in trs:
            rows.text(0, height, "does not say which TRs were repeats", va="center", color=INK)
            continue
        flags = trs[f"reacquired_{side}"].dropna()
        rows.hlines(height, 0, len(flags) - 1, color=FAINT, lw=1)
        rows.vlines(flags.index[flags == 1], height - 0.33, height + 0.33, color=colour, lw=2.5)
    differing = trs["tr"][trs["differs"] == 1] if "differs" in trs else ()
    for panel in (steps, rows) if len(differing) else ():
        spans = [(tr - 0.5, 1) for tr in differing]
        style = {"color": BAD, "alpha": 0.25, "lw": 0, "zorder": 0, "label": "log and twin differ"}
        panel.broken_barh(spans, (0, 1), transform=panel.get_xaxis_transform(), **style)
    rows.set_yticks(range(3), [name for name, _ in sides.values()])
    rows.set(xlabel="TR number", ylim=(2.6, -0.6), xlim=(-1, len(trs)))
    figure.legend(*steps.get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def _policy(rule: Summary, s: Summary) -> str:
    """A rule's policy, with its cap if that is not the scenario's."""
    cap = rule["max_repeats"]
    if cap == s["scenario_rule"]["max_repeats"]:
        return str(rule["policy"])
    return f"{rule['policy']} (at most {count(cap, 'repeat')})"


def _score(rule: Summary) -> str:
    return f"{rule['score']} score on a radius of {rule['radius_mm']:g} mm"


def _range(range_mm: list[float]) -> str:
    """A range whose ends are rounded inwards, with as many digits as keep them apart."""
    low, high = range_mm
    for digits in range(2, 7):
        ends = np.ceil(low * 10**digits - 1e-9), np.floor(high * 10**digits + 1e-9)
        if ends[0] < ends[1]:
            low, high = (abs(end) / 10**digits for end in ends)  # The ceiling may be -0.
            break
    if high >= MOST_THRESHOLD_MM:
        return f"{low:g} mm or more"
    return f"{low:g} mm" if low == high else f"{low:g} to {high:g} mm"


def _percent(share: float) -> str:
    return f"{np.floor(1000 * share + 1e-9) / 10:g}%"
