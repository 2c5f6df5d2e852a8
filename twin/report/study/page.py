"""The reports of compare, sweep and size. Each is drawn from its summary alone."""

from functools import partial
from pathlib import Path

import numpy as np

from twin.report.console import number
from twin.report.page import Page, Plot, Section, TextTable
from twin.report.study import plots
from twin.report.study.text import (
    Summary,
    change_text,
    differing_rows,
    ms,
    name_of,
    overview,
    population,
    rescan_rows,
    room_ms,
)
from twin.report.study.verdict import percent
from twin.studies.gallery import Gallery
from twin.studies.statistics import MIN_SUBJECTS
from twin.studies.study import cells_of

_MOST_HEAT_MAPS = 12
_MOST_DETAILED = 16
_CHANGES = ("difference", "difference_low", "difference_high")
_BANDS = "Means over subjects, with their 95% intervals."
_STAR = f"A star marks an interval that excludes zero, if {MIN_SUBJECTS} or more subjects differ."


def study_page(s: Summary, gallery: Gallery | None) -> Page:
    """Its report."""
    sections = {"compare": _comparison, "sweep": _sweep, "size": _size}[s["command"]](s)
    if gallery:
        sections = [*_images(s, gallery), *sections]
    return Page(
        title=f"twin {s['command']}: {Path(s['name']).name}",
        subtitle=s["description"],
        verdict=s["verdict"],
        warnings=s["warnings"],
        headlines=_size_headlines(s) if s["command"] == "size" else _counts(s),
        sections=[*sections, *small_print(s)],
    )


def _counts(s: Summary) -> list[tuple[str, str]]:
    return [
        (f"{s['scans']:,}", f"scans, over {population(s)}"),
        (f"{sum(cell['cap_reached'] for cell in cells_of(s)):,}", "reached the cap on repeats"),
        (f"{s['failed_scans']:,}", "failed"),
    ]


def _size_headlines(s: Summary) -> list[tuple[str, str]]:
    longest, least = s["max_lead_time_ms"], s["least_residual_lead_time_ms"]
    return [
        (ms(s["lead_time_ms"]), "needed"),
        (ms(s["lead_time_bound_ms"]), f"its {percent(s['bound_confidence'])} bound"),
        (room_ms(longest), "the largest that fits"),
        (ms(least), f"least residual, with {s['late']}"),
    ][: 4 if len(s["vary"]["lead_time_ms"]) > 1 else 3]


def _pareto(s: Summary) -> Section:
    text = f"{_BANDS} Lower left is better. Nothing on the front is beaten in both metrics."
    if any(cell["judged_by_image"] for cell in cells_of(s)):
        text += " A retrospective arm is kept off the front, since its residual flatters it."
    return Section("Overhead against residual", text, Plot("pareto", partial(plots.plot_pareto, s)))


def metric_sections(s: Summary) -> list[Section]:
    """The main metrics, and the rescans if the scenario has a limit for them."""
    text = f"Changes are paired by subject. {_STAR}"
    if sum(cell["is_baseline"] for cell in cells_of(s)) > 1:
        text += " Each arm is paired with the first at the same point."
    sections = [Section("Main metrics", text, table=TextTable(*overview(s)))]
    if (rescans := rescan_rows(s))[0]:
        text = (
            "A scan whose weighted residual passes rescan_above_mm is done once more. The expected "
            f"time includes that, and the saving is against the baseline. {_BANDS}"
        )
        sections.append(Section("Rescans", text, table=TextTable(*rescans)))
    return sections


def _differing_keys(s: Summary) -> list[Section]:
    rows = differing_rows(s["differing_keys"], [cell["arm"] for cell in cells_of(s)])
    return (
        [Section("How the arms differ", table=TextTable(rows, ["Key", "Values"]))] if rows else []
    )


def _comparison(s: Summary) -> list[Section]:
    arms, sections = s["arms"], [_pareto(s), *metric_sections(s), *_differing_keys(s)]
    if len(arms) > 1:
        first = next(arm["arm"] for arm in arms if arm["is_baseline"])
        text = "Paired, with 95% intervals. Grey ones are not significant."
        plot = Plot("differences", partial(plots.plot_differences, s))
        sections.append(Section(f"Differences from {first}", text, plot))
    errors_mm = plots.column(arms, plots.TRACKING)
    errors_mm = errors_mm[~np.isnan(errors_mm)]
    if len(errors_mm) > 2 and errors_mm.max() > 3 * errors_mm.min() + 1e-3:
        text = f"{_BANDS} An arm breaks even where it meets the line."
        plot = Plot("break-even", partial(plots.plot_break_even, s))
        sections.append(Section("Residual against tracking error", text, plot))
    text = "A dot for each subject, up to 200. The 95th percentile shows how the restless fare."
    plot = Plot("spread", partial(plots.plot_spread, s))
    return [*sections, Section("Spread over subjects", text, plot)]


def _images(s: Summary, gallery: Gallery) -> list[Section]:
    from twin.report.images import plot_images

    text = f"Subject {gallery.subject}, whose worst image is the median among the subjects."
    sections = []
    for n, arms in enumerate(gallery.by_reference(), 1):
        images = {s["arms"][arm]["arm"]: gallery.planes[arm][1] for arm in arms}
        plot = Plot(f"images-{n}", partial(plot_images, gallery.planes[arms[0]][0], images))
        sections.append(Section("Images", text, plot))
    return sections


def _sweep(s: Summary) -> list[Section]:
    keys, crosses = list(s["vary"]), "A cross marks a point that did not fit."
    sections = []
    if len(keys) > 1:
        maps = list(plots.slices(s, 2).items())
        for n, (name, points) in enumerate(maps[:_MOST_HEAT_MAPS], 1):
            plot = Plot(f"heat-map-{n}", partial(plots.plot_heat_maps, s, points))
            text = "Means over subjects. A cross marks a point that did not fit, or that failed."
            sections.append(Section(name or " and ".join(keys), text, plot))
        if len(maps) > _MOST_HEAT_MAPS:
            sections.append(Section("More maps", "The other slices are in the table below."))
    else:
        plot = Plot("curves", partial(plots.plot_curves, s))
        sections.append(Section(f"Against {keys[0]}", f"{_BANDS} {crosses}", plot))
    return [*sections, _pareto(s), *metric_sections(s), *_differing_keys(s)]


def _size(s: Summary) -> list[Section]:
    latency = ", ".join(
        f"{key} {value:.4g}" if isinstance(value, float) and value < 1000 else f"{key} {value}"
        for key, value in s["latency"].items()
        if value is not None
    )
    rows = [
        ("Latency", latency),
        ("Reconstruction, added to it", ms(s["recon_ms"])),
        ("Trains with a deadline in a scan, repeats included", f"{s['trains_per_scan']:.1f}"),
        (f"Lead time needed, by {s['basis']}", ms(s["lead_time_ms"])),
    ]
    if s["basis"] != "simulation" and s["simulated_lead_time_ms"] is not None:
        rows.append((f"The same, as seen in {population(s)}", ms(s["simulated_lead_time_ms"])))
    if s["after_train_slack_ms"] is not None:
        rows.append(("From the navigator after a train to the next", ms(s["after_train_slack_ms"])))
    sections = [Section("How it was found", table=TextTable(rows)), *metric_sections(s)]
    if "latency_histogram" in s:
        text = "Results to the right of the lead time are late. Timeouts are not shown."
        plot = Plot("latencies", partial(plots.plot_latencies, s))
        sections.insert(0, Section("The latencies and the lead time", text, plot))
    if len(s["vary"]["lead_time_ms"]) > 1:
        text = (
            f"{_BANDS} A short lead time makes results late, and a long one makes poses old. Each "
            "wait also lengthens that shot's TI, which changes contrast and is in no curve here."
        )
        plot = Plot("lead-times", partial(plots.plot_lead_times, s))
        title = "Each rule for late results, against the lead time"
        sections.insert(int("latency_histogram" in s), Section(title, text, plot))
    return sections


def small_print(s: Summary) -> list[Section]:
    """Failures, assumptions and the scenario."""
    cells, sections = cells_of(s), []
    if s["failed_scans"]:
        rows = [(name_of(c, s), n, cause) for c in cells for cause, n in c["failures"].items()]
        sections.append(Section("Failed scans", table=TextTable(rows, ["", "Scans", "Cause"])))
    if s["command"] == "compare" and len(cells) <= _MOST_DETAILED:
        sections.append(Section("Every metric", _tolerance(s), table=_details(s)))
    return [
        *sections,
        Section("Assumptions", bullets=s["assumptions"]),
        Section("Scenario", "As it was written and overridden.", code=s["scenario_text"]),
    ]


def _tolerance(s: Summary) -> str:
    tolerance_mm = s["arms"][0]["scenario"]["tolerance_mm"]
    return (
        "Also in statistics.csv. Needless repeats and missed shots are counted against a residual "
        f"of {tolerance_mm:g} mm (tolerance_mm), whatever a policy's threshold."
    )


def _details(s: Summary) -> TextTable:
    rows = []
    for name in dict.fromkeys(name for arm in s["arms"] for name in arm["figures"]):
        having = [(arm, arm["figures"][name]) for arm in s["arms"] if name in arm["figures"]]
        lines = [
            [
                arm["arm"],
                *(number(metric[key]) for key in ("mean", "median", "p95")),
                "" if arm["is_baseline"] else change_text(metric),
            ]
            for arm, metric in having
        ]
        if len(having) == len(s["arms"]) > 1 and all(
            metric[key] == 0 for _, metric in having for key in _CHANGES
        ):
            lines = [["all arms", *lines[0][1:]]]
        rows += [["" if n else name, *line] for n, line in enumerate(lines)]
    return TextTable(rows, ["Metric", "Arm", "Mean", "Median", "95th percentile", "Change (95%)"])
