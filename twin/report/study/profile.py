"""What `twin profile` prints and draws."""

import json
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from twin.report.console import millimetres, number, print_table, say, warn
from twin.report.page import Page, Plot, Section, TextTable
from twin.report.plots import GREY, new_figure
from twin.report.study.plots import log_if_wide, space_rows
from twin.report.study.text import Summary, print_assumptions
from twin.scenario.yaml_loader import dump_yaml
from twin.studies.profile.study import LATENCY_LOG, SURROGATE

_PANELS = {
    "Error, mm": {"error_median_mm": "median", "error_p95_mm": "95th percentile"},
    "Gain": {"gain_shift": "translation", "gain_turn": "rotation"},
    "Bias": {"bias_mm": "translation, mm", "bias_deg": "rotation, deg"},
    "Noise on one axis": {"noise_mm": "translation, mm", "noise_deg": "rotation, deg"},
    "Failed, %": {"failed_percent": "failed"},
    "Latency here, ms": {"latency_median_ms": "median", "latency_p95_ms": "95th percentile"},
}
_IN_TERMINAL = {
    "size_mm": "Motion, mm",
    "error_median_mm": "Median error,\nmm",
    "error_p95_mm": "95th percentile,\nmm",
    "failed_percent": "Failed, %",
    "latency_median_ms": "Median latency,\nms",
}


def _link_warnings(s: Summary) -> list[str]:
    """What must be known before any metric is trusted."""
    if not (link := s.get("link")):
        return []
    calibration = link["calibration"]
    warnings = list(calibration["findings"])
    if calibration["mend"]:
        warnings.append(
            f"These metrics are those with corrected settings. To use them, add: {_mend_options(s)}"
        )
    if link["timeouts"]:
        warnings.append(
            f"{link['timeouts']} requests timed out, so their latency is unknown, and twin size "
            "counts them as late. Raise registration.timeout_ms, and profile again."
        )
    if lost := link["broken"] + link["not_sent"]:
        warnings.append(f"{lost} requests broke off or were not sent; they count as late.")
    return warnings


def _mend_options(s: Summary) -> str:
    """The corrected settings, as they are typed on a command line."""
    mend = s["link"]["calibration"]["mend"]
    texts = {key: json.dumps(value).replace('"', "") for key, value in mend.items()}
    return " ".join(f'--set "registration.{key}={text}"' for key, text in texts.items())


def _link_rows(s: Summary) -> list[tuple[str, str]]:
    """The first request apart, and for a server its round trips and its calibration."""
    if not (link := s.get("link")) and not s.get("pace_s"):
        return []
    rows = [
        ("Pace", f"one request every {s['pace_s']:g} s" if s["pace_s"] else "back to back"),
        ("First request, not in the log", f"{number(s['first']['latency_ms'])} ms"),
    ]
    if s["first"]["failure"]:
        rows.append(("It gave no pose", s["first"]["failure"]))
    if not link:
        return rows
    calibration = link["calibration"]
    trips = " / ".join(number(link[f"round_trip_{key}_ms"]) for key in ("median", "p99", "max"))
    rows.append(("Round trip, median / 99% / max", f"{trips} ms"))
    if link["server_median_ms"] is not None:
        rows.append(("Server's own time, median", f"{number(link['server_median_ms'])} ms"))
    state = "need other settings" if calibration["mend"] else "agree with the settings"
    rows.append(("Axes, signs and units", state if calibration["is_understood"] else "unknown"))
    if calibration["error_before_mm"] is not None:
        errors = millimetres(calibration["error_before_mm"])
        if calibration["mend"]:
            errors += f"; corrected, {millimetres(calibration['error_after_mm'])}"
        rows.append(("Error on poses that mix all axes", errors))
    return rows


def _verdict(s: Summary) -> str:
    usual = next(row for row in s["sizes"] if row["size_mm"] == 1)
    capture_mm = s["stand_in"].get("capture_mm")
    reach = f"It mostly fails beyond about {capture_mm:.2g} mm." if capture_mm else ""
    is_mended = "link" in s and s["link"]["calibration"]["mend"]
    method = "the server, once its settings are corrected," if is_mended else s["method"]
    return (
        f"At 1 mm of motion, {method} has a median error of "
        f"{millimetres(usual['error_median_mm'])}, fails {usual['failed_percent']:.3g}% of the "
        f"time, and takes {number(usual['latency_median_ms'])} ms here. {reach}"
    ).strip()


def profile_table(s: Summary) -> TextTable:
    """The metrics at each size of motion."""
    rows = [
        [
            f"{row['size_mm']:g}",
            *(" / ".join(number(row[k]) for k in ks) for ks in _PANELS.values()),
        ]
        for row in s["sizes"]
    ]
    return TextTable(rows, ["Motion, mm", *_PANELS])


def _plot(s: Summary) -> Figure:
    figure = new_figure(5.6)
    space_rows(figure)
    sizes_mm = np.array([row["size_mm"] for row in s["sizes"]])
    panels: Any = figure.subplots(2, 3)
    for axes, (title, curves) in zip(panels.ravel(), _PANELS.items(), strict=True):
        for key, label in curves.items():
            values = np.array([row[key] for row in s["sizes"]], dtype=np.float64)
            axes.plot(sizes_mm, values, "o-", ms=4, label=label)
        axes.set(title=title, xlabel="Motion score, mm")
        log_if_wide(axes, "x", sizes_mm)
        if title == "Gain":
            axes.axhline(1, color=GREY, lw=0.8, zorder=0)
        elif "failed_percent" in curves:
            axes.set_ylim(-3, 103)
        else:  # With room above for the legend.
            axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
        if len(curves) > 1:
            axes.legend()
    return figure


def _distances(s: Summary) -> list[Section]:
    rows = [
        [number(row[key]) for key in ("distance_mm", *_PANELS["Error, mm"], "failed_percent")]
        for row in s.get("distances", ())
    ]
    header = ["Distance, mm", "Median error, mm", "95th percentile, mm", "Failed, %"]
    text = "The FOV has followed the head. The neck, B0 and the coil's shading have not."
    title = "Against the head's distance from its reference pose"
    return [Section(title, text, table=TextTable(rows, header))] if rows else []


def profile_page(s: Summary) -> Page:
    """Its report."""
    block = dump_yaml({"registration": s["stand_in"]})
    text = f"Paste {SURROGATE} into a scenario. To size the lead time, use {LATENCY_LOG}."
    pairs = (
        "Error and latency are median / 95th percentile. Gain, bias and noise are translation / "
        "rotation, in mm and degrees."
    )
    sections = [
        Section("Against the size of the motion", plot=Plot("profile", partial(_plot, s))),
        Section("Metrics", pairs, table=profile_table(s)),
        *_distances(s),
        Section("The surrogate", text, code=block),
        Section("Assumptions", bullets=s["assumptions"]),
        Section("Scenario", "As it was written and overridden.", code=s["scenario_text"]),
    ]
    if rows := _link_rows(s):
        sections.insert(0, Section("Requests", table=TextTable(rows)))
    title = f"twin profile: {s['method']}"
    return Page(title, _verdict(s), sections, s["description"], _link_warnings(s))


def print_profile(s: Summary) -> None:
    """The verdict, the warnings and the main metrics, in the terminal."""
    say(_verdict(s), "bold")
    warn(_link_warnings(s))
    rows = [[number(row[key]) for key in _IN_TERMINAL] for row in s["sizes"]]
    print_table(rows, list(_IN_TERMINAL.values()))
    if link_rows := _link_rows(s):
        print_table(link_rows)
    say(f"The surrogate is in {SURROGATE}, and the latencies are in {LATENCY_LOG}.")
    print_assumptions(s)
