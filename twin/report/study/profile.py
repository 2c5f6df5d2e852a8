"""The document of `twin profile`."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from twin.metrics.table import METRICS, millimetres, number
from twin.report.colours import BAD, FAINT
from twin.report.document import Document, Headline, Plot, Section, Summary, Table
from twin.report.plots import new_figure
from twin.report.small_print import assumptions_and_scenario, rests_on
from twin.report.study.plots import log_if_wide, space_rows
from twin.report.words import rounded_percent, sentences, value_text
from twin.results import CommandResult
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
_ERRORS = ("error_median_mm", "error_p95_mm", "failed_percent")


def _link_warnings(s: Summary) -> list[str]:
    """What must be known before any metric is trusted."""
    if not (link := s.get("link")):
        return []
    calibration = link["calibration"]
    warnings = list(calibration["findings"])
    if calibration["mend"]:
        warnings.append(
            "These metrics are those with corrected settings. To use them, add: "
            + _corrected_options(s)
        )
    if link["timeouts"]:
        warnings.append(
            f"{link['timeouts']} requests timed out, so their latency is unknown, and twin size "
            "counts them as late. Raise registration.timeout_ms, and profile again."
        )
    if lost := link["broken"] + link["not_sent"]:
        warnings.append(f"{lost} requests broke off or were not sent; they count as late.")
    return warnings


def _corrected_options(s: Summary) -> str:
    """The corrected settings, as they are typed on a command line."""
    options = []
    for key, value in s["link"]["calibration"]["mend"].items():
        text = (
            f"[{', '.join(map(str, value))}]"
            if isinstance(value, list | tuple)
            else value_text(value)
        )
        options.append(f'--set "registration.{key}={text}"')
    return " ".join(options)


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


def _at_1_mm(s: Summary) -> Summary:
    return next(row for row in s["sizes"] if row["size_mm"] == 1)  # type: ignore[no-any-return]


def _headlines(s: Summary) -> list[Headline]:
    usual = _at_1_mm(s)
    error_mm, failed = usual["error_median_mm"], usual["failed_percent"]
    share = f", which is {rounded_percent(error_mm)} of it" if error_mm else ""
    return [
        Headline(millimetres(error_mm), f"median error at 1 mm of motion{share}"),
        Headline(f"{number(usual['latency_median_ms'])} ms", "median latency here"),
        Headline(f"{failed:.3g}%", "fail at 1 mm", BAD if failed else FAINT),
    ]


def _verdict(s: Summary) -> str:
    usual, capture_mm = _at_1_mm(s), s["stand_in"].get("capture_mm")
    reach = f"It mostly fails beyond about {capture_mm:.2g} mm." if capture_mm else ""
    is_mended = "link" in s and s["link"]["calibration"]["mend"]
    method = "the server, once its settings are corrected," if is_mended else s["method"]
    return sentences(
        f"At 1 mm of motion, {method} has a median error of "
        f"{millimetres(usual['error_median_mm'])}, fails {usual['failed_percent']:.3g}% of the "
        f"time, and takes {number(usual['latency_median_ms'])} ms here.",
        reach,
    )


def _by_size(s: Summary) -> Table:
    """The metrics at each size of motion."""
    rows = [
        [
            f"{row['size_mm']:g}",
            *(" / ".join(number(row[k]) for k in ks) for ks in _PANELS.values()),
        ]
        for row in s["sizes"]
    ]
    return Table(rows, ["Motion, mm", *_PANELS])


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
            axes.axhline(1, color=FAINT, lw=0.8, zorder=0)
        elif "failed_percent" in curves:
            axes.set_ylim(-3, 103)
        else:  # With room above for the legend.
            axes.set_ylim(0, 1.3 * axes.get_ylim()[1])
        if len(curves) > 1:
            axes.legend()
    return figure


def _table(entries: Sequence[Summary], key: str, title: str, *metrics: str) -> Table:
    rows = [[number(entry[name]) for name in (key, *metrics)] for entry in entries]
    return Table(rows, [title, *(METRICS[name].title for name in metrics)])


def document(result: CommandResult[Any]) -> Document:
    """A method's errors and times against the size of the motion, and its surrogate."""
    s = result.summary
    requests = Table(_link_rows(s))
    pairs = (
        "Error and latency are median / 95th percentile. Gain, bias and noise are translation / "
        "rotation, in mm and degrees."
    )
    sections = [
        *[Section("Requests", table=requests)] * bool(requests.rows),
        Section("Against the size of the motion", plot=Plot("profile", partial(_plot, s))),
        Section("Metrics", pairs, table=_by_size(s), is_main=True),
    ]
    if distances := s.get("distances"):
        title = "Against the head's distance from its reference pose"
        text = "The FOV has followed the head. The neck, B0 and the coil's shading have not."
        table = _table(distances, "distance_mm", "Distance, mm", *_ERRORS)
        sections.append(Section(title, text, table=table))
    text = f"Paste {SURROGATE} into a scenario. To size the lead time, use {LATENCY_LOG}."
    sections.append(Section("The surrogate", text, code=dump_yaml({"registration": s["stand_in"]})))
    return Document(
        title=f"twin profile: {s['method']}",
        subtitle=s["description"],
        label=f"Profile of {s['method']}: {s['navigators']:,} navigators",
        verdict=_verdict(s),
        warnings=_link_warnings(s),
        headlines=_headlines(s),
        sections=sections + assumptions_and_scenario(s),
        brief=[
            Section(
                table=_table(s["sizes"], "size_mm", "Motion, mm", *_ERRORS, "latency_median_ms")
            ),
            *[Section(table=requests)] * bool(requests.rows),
            Section(
                text=f"The surrogate is in {SURROGATE}, and the latencies are in {LATENCY_LOG}."
            ),
        ],
        notes=[rests_on(s["assumptions"])],
    )
