"""The plots of studies: a comparison's arms, curves over one key, and heat maps over two."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from motion_models.poses import Floats
from twin.metrics.table import (
    AT_CAP,
    EXAM_TIME,
    METRICS,
    OVERHEAD,
    RESCANNED,
    RESIDUAL,
    TRACKING,
    USABLE_IN_SLOT,
    number,
)
from twin.report.colours import (
    BAD,
    BASELINE,
    CAUTION,
    DESIGN,
    FAINT,
    GOOD,
    INK,
    REGISTRATION,
    SERIES,
)
from twin.report.document import Summary
from twin.report.plots import logarithmic, new_figure, series_colour
from twin.report.study.cells import Cell, by_sequence, has_arms, mean_of, name_of, point_of
from twin.report.words import needed_ms, room_ms, short, value_text
from twin.studies.study import cells_of
from twin.studies.tables import MISFIT

_MARKERS = "oD^vp<>h"
_MOST_NAMED = 19
_TOUCHING = 0.025
"""About a marker's size, as a share of an axis."""

Styles = tuple[list[tuple[Cell, str, str]], list[tuple[str, str, str]]]
"""The colour and marker of each cell that has its own, and of each name in the legend."""
_CURVES = (USABLE_IN_SLOT, EXAM_TIME, RESIDUAL, OVERHEAD, "late_percent", AT_CAP, RESCANNED)
_LINES = ("-", "--", ":", "-.")
_MOST_TICKS = 12
MOST_BANDS = 4
"""With more curves than this, their intervals would hide one another."""


def column(cells: Sequence[Cell], metric: str, statistic: str = "mean") -> Floats:
    """One statistic of each cell, with NaN where there is none."""
    values = [cell["figures"].get(metric, {}).get(statistic) for cell in cells]
    return np.array(values, dtype=np.float64) * (100 if metric == AT_CAP else 1)


def _is_wide(values: Floats) -> bool:
    values = values[~np.isnan(values)]
    return bool(len(values) and 1e-4 < 6 * values.min() < values.max())


def _on_axis(values: Floats, may_be_log: bool) -> Floats:
    """Where values will lie, in units of their axis's length."""
    if may_be_log and _is_wide(values):
        values = np.log(values)
    known = values[~np.isnan(values)]
    return values / ((np.ptp(known) if len(known) else 0) or 1)


def log_if_wide(axes: Axes, which: str, values: Floats) -> None:
    """Use a logarithmic axis, and say so, if one poor arm would squeeze the rest into a corner."""
    values = values[~np.isnan(values)]
    if _is_wide(values):
        logarithmic(axes, which, (1, 2, 5) if values.max() < 2000 * values.min() else (1,))
        axis = getattr(axes, f"{which}axis")
        axis.set_label_text(f"{axis.get_label_text()} (logarithmic)".strip())


def plot_pareto(s: Summary) -> Figure:
    """Overhead against residual, and the arms that no other beats in both."""
    figure = new_figure(4.6)
    axes = figure.subplots()
    cells = [cell for cell in cells_of(s) if cell["figures"]]
    for own in by_sequence(cells).values():
        front = sorted((c for c in own if c["on_pareto_front"]), key=lambda c: mean_of(c, OVERHEAD))
        line = axes.plot(column(front, OVERHEAD), column(front, RESIDUAL), "--", color=INK, lw=1)
    handles, names = _scatter(axes, s, cells, OVERHEAD)
    figure.legend([*handles, *line], [*names, "Pareto front"], loc="outside right upper")
    return figure


def plot_break_even(s: Summary) -> Figure:
    """Residual against tracking error, with the first arm's level drawn across."""
    figure = new_figure(4.6)
    axes = figure.subplots()
    cells = [cell for cell in cells_of(s) if TRACKING in cell["figures"]]
    first = next(cell for cell in cells_of(s) if cell["is_baseline"])
    line = axes.axhline(mean_of(first, RESIDUAL), ls="--", color=INK, lw=1)
    handles, names = _scatter(axes, s, cells, TRACKING)
    log_if_wide(axes, "x", column(cells, TRACKING))
    level = f"level of {short(name_of(first, s))}"
    figure.legend([*handles, line], [*names, level], loc="outside right upper")
    return figure


def _scatter(axes: Axes, s: Summary, cells: list[Cell], across: str) -> tuple[list[Any], list[str]]:
    """Means with their intervals, and the legend's entries."""
    axes.plot(column(cells, across), column(cells, RESIDUAL), ".", color=FAINT)
    styles, legend = _by_arm_and_point(s, cells) or _each_its_own(s, cells)
    # Arms that lie on one another are nested, the first one largest, so that each shows.
    named = [cell for cell, _, _ in styles]
    places = np.c_[
        _on_axis(column(named, across), across == TRACKING), _on_axis(column(named, RESIDUAL), True)
    ]
    for n, (cell, colour, marker) in enumerate(styles):
        above = int(np.count_nonzero(np.abs(places[n + 1 :] - places[n]).max(axis=1) < _TOUCHING))
        (x, *xs), (y, *ys) = (
            [column([cell], name, key)[0] for key in ("mean", "mean_low", "mean_high")]
            for name in (across, RESIDUAL)
        )
        axes.plot(xs, [y, y], [x, x], ys, color=colour, alpha=0.35)
        axes.plot(x, y, marker, color=colour, ms=9 + 5 * min(above, 5), mec="white", zorder=3)
    axes.set(xlabel=METRICS[across].title, ylabel=METRICS[RESIDUAL].title)
    log_if_wide(axes, "y", column(cells, RESIDUAL))
    handles = [Line2D([], [], ls="", color=c, marker=m, ms=8, mec="white") for _, c, m in legend]
    return handles, [short(name) for name, _, _ in legend]


def _group_colours(s: Summary, count: int) -> list[str]:
    """The colours of arms, whose first is the baseline, or of `size`'s rules, its own first."""
    if count == 1 or s["command"] == "size":
        return [DESIGN, *SERIES[::2]][:count]
    return [BASELINE, *([DESIGN] if count == 2 else map(series_colour, range(count - 1)))]


def _by_arm_and_point(s: Summary, cells: list[Cell]) -> Styles | None:
    """In a sweep of several arms: a colour for each arm, and a shape for each point."""
    arms = list(dict.fromkeys(cell["arm"] for cell in cells))
    points = list(dict.fromkeys(map(point_of, cells)))
    if not (1 < len(arms) <= len(SERIES) + 1 and 1 < len(points) <= len(_MARKERS)):
        return None
    colours = dict(zip(arms, _group_colours(s, len(arms)), strict=True))
    markers = dict(zip(points, _MARKERS, strict=False))
    styles = [(cell, colours[cell["arm"]], markers[point_of(cell)]) for cell in cells]
    legend = [(arm, colour, "s") for arm, colour in colours.items()]
    return styles, legend + [(point, INK, marker) for point, marker in markers.items()]


def _each_its_own(s: Summary, cells: list[Cell]) -> Styles:
    """With too many cells to name, only the front is named."""
    named = cells if len(cells) <= _MOST_NAMED else [c for c in cells if c["on_pareto_front"]]
    proposal, styles = s.get("decision", {}).get("proposal"), []
    for n, cell in enumerate(named[:: -(-len(named) // _MOST_NAMED) or 1]):
        colour = BASELINE if cell["is_baseline"] else series_colour(n)
        styles.append(
            (cell, DESIGN if cell["arm"] == proposal else colour, _MARKERS[n % len(_MARKERS)])
        )
    return styles, [(name_of(cell, s), colour, marker) for cell, colour, marker in styles]


def plot_differences(s: Summary) -> Figure:
    """Each arm's paired difference from the first."""
    cells = [cell for cell in cells_of(s) if not cell["is_baseline"]]
    figure, panels = _rows_of(cells, s)
    for axes, name, worse in zip(panels, (RESIDUAL, OVERHEAD), (BAD, CAUTION), strict=True):
        rows = np.arange(len(cells))
        colours = np.where(column(cells, name, "difference") < 0, GOOD, worse)
        colours[column(cells, name, "differs") != 1] = FAINT
        low, high = (column(cells, name, f"difference_{end}") for end in ("low", "high"))
        axes.axvline(0, color=INK, lw=0.8)
        axes.hlines(rows, low, high, colors=colours, lw=2)
        axes.scatter(column(cells, name, "difference"), rows, c=colours, zorder=3)
        axes.set(xlabel=f"Change in {METRICS[name].name}, {METRICS[name].unit}")
    return figure


def plot_spread(s: Summary) -> Figure:
    """Each subject, with the median, the mean and the 95th percentile over them."""
    cells = cells_of(s)
    figure, panels = _rows_of(cells, s, 0.45)
    marks = {"median": ("|", INK), "mean": ("o", INK), "p95": (">", INK)}
    for axes, name in zip(panels, (RESIDUAL, OVERHEAD), strict=True):
        rows, every = np.arange(len(cells)), column(cells, name)
        for row, cell in enumerate(cells):
            # A subject has the same height in every row. Results of format 1 have no subjects.
            values = np.array(cell.get("by_subject", {}).get(name, []), dtype=np.float64)
            heights = row + np.linspace(-0.3, 0.3, len(values))
            label = None if row else "a subject"
            size = 7 if len(values) < 60 else 4
            axes.plot(values, heights, ".", color=SERIES[1], ms=size, mew=0, label=label)
            every = np.append(every, values)
        for statistic, (marker, colour) in marks.items():
            label = "95th percentile" if statistic == "p95" else statistic
            values = column(cells, name, statistic)
            axes.plot(
                values, rows, marker, color=colour, label=label, ms=14 if marker == "|" else 6
            )
        axes.set(xlabel=METRICS[name].title)
        if name == RESIDUAL:
            log_if_wide(axes, "x", every)
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=4)
    return figure


def plot_subjects(
    by_subject: Mapping[str, Mapping[str, Sequence[float | None]]], labels: Mapping[str, str]
) -> Figure:
    """Each subject's residual and time, under `today` and the `proposal`, in order of the first."""
    figure, first = new_figure(4.4), next(iter(by_subject.values()))
    order = np.argsort(np.array(next(iter(first.values())), float))
    places = 1 + np.arange(len(order))
    for axes, name in zip(figure.subplots(1, len(first), squeeze=False)[0], first, strict=True):
        values = np.array([own[name] for own in by_subject.values()], float)[:, order]
        values /= 1 if name == RESIDUAL else 60
        axes.vlines(places, values[0], values[-1], color=FAINT, lw=1)
        for side, row in zip(by_subject, values, strict=True):
            colour, size = (BASELINE, 1.4) if side == "today" else (DESIGN, 1)
            size *= 5 if len(order) < 60 else 3
            axes.plot(places, row, "o", color=colour, ms=size, mew=0, label=short(labels[side]))
        title = METRICS[name].title if name == RESIDUAL else f"{METRICS[name].label}, min"
        axes.set(title=title, xlabel="Patients, from calm to restless", xticks=[])
        axes.set_ylim(0, 1.05 * max(np.nanmax(values), 0.01))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=2)
    return figure


def _rows_of(cells: list[Cell], s: Summary, inches: float = 0.3) -> tuple[Figure, Any]:
    figure = new_figure(min(1.1 + inches * len(cells), 30))
    panels = figure.subplots(1, 2, sharey=True)
    panels[0].set_yticks(range(len(cells)), [short(name_of(cell, s)) for cell in cells])
    panels[0].set_ylim(len(cells) - 0.5, -0.5)
    return figure, panels


def slices(s: Summary, keys_drawn: int) -> dict[str, list[Cell]]:
    """The points by arm and by the keys that are not drawn, each under its name."""
    groups = defaultdict(list)
    for point in s["points"]:
        rest = [f"{k} = {value_text(v)}" for k, v in list(point["values"].items())[keys_drawn:]]
        groups[", ".join([point["arm"], *rest] if has_arms(s) else rest)].append(point)
    return groups


def space_rows(figure: Figure) -> None:
    """Leave a gap, so that one row's axis label is not read as the next row's title."""
    figure.set_layout_engine("constrained", hspace=0.08)


def _panels(s: Summary, names: Sequence[str], inches: float) -> tuple[Figure, dict[str, Axes]]:
    """One for the residual, and one for each other metric that is not the same at every point."""
    means = {name: column(s["points"], name) for name in names}
    shown = [n for n, v in means.items() if n == RESIDUAL or len({*v[~np.isnan(v)].round(9)}) > 1]
    columns = 2 if len(shown) == 4 or len(s["vary"]) > 1 else 3
    rows, columns = -(-len(shown) // columns), min(columns, len(shown))
    figure = new_figure(inches * (1 + 0.8 * (rows - 1)))
    space_rows(figure)
    return figure, {name: figure.add_subplot(rows, columns, n) for n, name in enumerate(shown, 1)}


def plot_curves(s: Summary) -> Figure:
    """Each metric's mean and its interval against the first key, a curve for each arm."""
    figure, panels = _panels(s, _CURVES, 3.8)
    key, values = next(iter(s["vary"].items()))
    is_numeric = all(type(value) in (int, float) for value in values)
    places = np.array(values if is_numeric else range(len(values)), dtype=np.float64)
    order, groups = np.argsort(places), slices(s, 1)
    colours, handles = _group_colours(s, len(groups)), list[Any]()
    for name, axes in panels.items():
        handles = []
        every = column([points[place] for points in groups.values() for place in order], name)
        heights = _on_axis(every, name == RESIDUAL).reshape(len(groups), -1)
        for n, points in enumerate(groups.values()):
            x, points = places[order], [points[place] for place in order]
            colour, line = colours[n], _LINES[n % len(_LINES)] if is_numeric else ""
            low, high = column(points, name, "mean_low"), column(points, name, "mean_high")
            if is_numeric:  # Dots that coincide are nested, the first arm's largest.
                above = np.count_nonzero(np.abs(heights[n + 1 :] - heights[n]) < _TOUCHING, axis=0)
                sizes = (4 + above * min(3, 10 / len(groups))) ** 2
                axes.scatter(x, column(points, name), sizes, colour, lw=0, zorder=2)
            else:
                x = x + 0.5 * ((n + 0.5) / len(groups) - 0.5)
            if len(groups) <= MOST_BANDS and is_numeric:
                axes.fill_between(x, low, high, color=colour, alpha=0.12, lw=0)
            elif len(groups) <= MOST_BANDS:
                axes.vlines(x, low, high, color=colour, alpha=0.5)
            handles += axes.plot(x, column(points, name), f"o{line}", color=colour, ms=4)
            if len(misfits := x[[point["status"] == MISFIT for point in points]]):
                mark_misfits(axes, misfits, colour)
        axes.set(xlabel=key, title=METRICS[name].title)
        if name == RESIDUAL:
            log_if_wide(axes, "y", column(s["points"], name))
        if not is_numeric:
            name_ticks(axes.xaxis, values)
    if 1 < len(groups) <= 16:
        figure.legend(handles, list(map(short, groups)), loc="outside upper center", ncols=4)
    return figure


def mark_misfits(axes: Axes, places: Floats, colour: str) -> Line2D:
    """Crosses on the x axis, where there is no value to draw."""
    floor = axes.get_xaxis_transform()
    return axes.plot(places, 0 * places, "x", color=colour, transform=floor, clip_on=False)[0]


def _lead_time_marks(
    s: Summary, name: str, other_ms: float | None
) -> dict[str, tuple[float, str, str]]:
    """By label: the need, another lead time where that differs, and the largest that fits."""
    need_ms, longest_ms = s["lead_time_ms"], s["max_lead_time_ms"]
    marks = {f"on time: {needed_ms(need_ms)}": (need_ms, GOOD, "-")}
    if other_ms is not None and needed_ms(other_ms) != needed_ms(need_ms):
        marks[f"{name}: {needed_ms(other_ms)}"] = other_ms, DESIGN, ":"
    if longest_ms is not None:
        marks[f"largest that fits: {room_ms(longest_ms)}"] = longest_ms, INK, "--"
    return marks


def plot_lead_times(s: Summary) -> Figure:
    """The curves of each `late` rule, with the need and the least residual marked."""
    figure = plot_curves(s)
    marks = _lead_time_marks(s, "least residual", s["least_residual_lead_time_ms"])
    leads_ms, lines = s["vary"]["lead_time_ms"], {}
    for axes in figure.axes:
        axes.set(xlabel="Lead time, ms")
        for name, (lead_ms, colour, style) in marks.items():
            if leads_ms[0] <= lead_ms <= leads_ms[-1]:
                lines[name] = axes.axvline(lead_ms, color=colour, ls=style, lw=1)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3)
    return figure


def plot_latencies(s: Summary) -> Figure:
    """How long results take, and where the lead time lies among them."""
    figure = new_figure(3.0)
    axes, histogram = figure.subplots(), s["latency_histogram"]
    axes.stairs(
        histogram["percent"], histogram["edges_ms"], fill=True, color=REGISTRATION, alpha=0.5
    )
    edges_ms = histogram["edges_ms"]
    marks = _lead_time_marks(s, "its bound", s["lead_time_bound_ms"])
    if s["leads_with"] == "least-residual":
        marks = _lead_time_marks(s, "to set", s["least_residual_lead_time_ms"])
    for name, (lead_ms, colour, style) in marks.items():
        if lead_ms <= 1.5 * max(edges_ms[-1], s["lead_time_ms"]):
            axes.axvline(lead_ms, color=colour, ls=style, label=name)
    axes.set(xlabel="Reconstruction and registration, ms", ylabel="Results, %")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def plot_heat_maps(s: Summary, points: list[Cell]) -> Figure:
    """The means over the first two keys. All slices share their scales."""
    (across, xs), (up, ys) = list(s["vary"].items())[:2]
    figure, panels = _panels(s, _CURVES, min(2.2 + 0.35 * len(ys), 5.5))
    for name, axes in panels.items():
        grid, every = column(points, name).reshape(len(xs), len(ys)).T, column(s["points"], name)
        low, high = np.nanmin(every), np.nanmax(every)
        image = axes.pcolormesh(
            np.arange(len(xs) + 1) - 0.5, np.arange(len(ys) + 1) - 0.5, grid, vmin=low, vmax=high
        )
        figure.colorbar(image, ax=axes)
        axes.set(xlabel=across, ylabel=up, title=METRICS[name].title, facecolor="#eeeeee")
        name_ticks(axes.xaxis, xs)
        name_ticks(axes.yaxis, ys)
        _write_values(axes, grid, (low + high) / 2)
    return figure


def _write_values(axes: Axes, grid: Any, middle: float) -> None:
    has_room = grid.shape[0] <= _MOST_TICKS and grid.shape[1] <= 8
    rows, columns = np.nonzero(np.isnan(grid))
    axes.plot(columns, rows, "x", color=INK, ms=6 if has_room else 3)
    for (row, place), value in np.ndenumerate(grid):
        if has_room and not np.isnan(value):
            colour = INK if value > middle else "white"
            axes.text(place, row, number(value), ha="center", va="center", color=colour, size=8)


def name_ticks(axis: Any, values: list[Any]) -> None:
    """Label the places 0, 1, 2, ... with these values, or with some of them if they are many."""
    step = -(-len(values) // _MOST_TICKS)
    names = [short(value_text(value)) for value in values[::step]]
    is_crowded = axis.axis_name == "x" and len(names) * (max(map(len, names)) + 1) > 30
    style = {"rotation": 30, "ha": "right"} if is_crowded else {}
    axis.set_ticks(range(0, len(values), step), names, **style)
