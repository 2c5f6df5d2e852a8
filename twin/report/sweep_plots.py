"""Curves over one key, and heat maps over two."""

from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from twin.report.plots import COLOURS, GREY, INK, new_figure
from twin.report.study_plots import LABELS, column, log_if_wide, short
from twin.report.study_text import Cell, Summary, value_text
from twin.report.wording import number
from twin.studies.study import OVERHEAD, RESIDUAL
from twin.studies.tables import MISFIT

CURVES = ("late_percent", RESIDUAL, OVERHEAD)
_LINES = ("-", "--", ":", "-.")
_MOST_TICKS = 12


def slices(s: Summary, keys_drawn: int) -> dict[str, list[Cell]]:
    """The points by arm and by the keys that are not drawn, each under its name."""
    has_arms = s["points"][0]["arm"] != s["points"][-1]["arm"]
    groups = defaultdict(list)
    for point in s["points"]:
        rest = [f"{k} = {value_text(v)}" for k, v in list(point["values"].items())[keys_drawn:]]
        groups[", ".join([point["arm"]] * has_arms + rest)].append(point)
    return groups


def plot_curves(s: Summary) -> Figure:
    """Each figure's mean and its interval against the first key, a curve for each arm."""
    figure = new_figure(3.8)
    key, values = next(iter(s["vary"].items()))
    is_numeric = all(type(value) in (int, float) for value in values)
    places = np.array(values if is_numeric else range(len(values)), dtype=np.float64)
    order, groups = np.argsort(places), slices(s, 1)
    handles: list[Any] = []
    for axes, name in zip(figure.subplots(1, len(CURVES)), CURVES, strict=True):
        handles = []
        for n, points in enumerate(groups.values()):
            x, points = places[order], [points[place] for place in order]
            colour, line = COLOURS[n % len(COLOURS)], _LINES[n % len(_LINES)] * is_numeric
            low, high = column(points, name, "mean_low"), column(points, name, "mean_high")
            if is_numeric:
                axes.fill_between(x, low, high, color=colour, alpha=0.12, lw=0)
            else:
                x = x + 0.5 * ((n + 0.5) / len(groups) - 0.5)
                axes.vlines(x, low, high, color=colour, alpha=0.5)
            handles += axes.plot(x, column(points, name), f"o{line}", color=colour, ms=4)
            misfits = x[[point["status"] == MISFIT for point in points]]
            floor = axes.get_xaxis_transform()
            if len(misfits):
                axes.plot(misfits, 0 * misfits, "x", color=colour, transform=floor, clip_on=False)
        axes.set(xlabel=key, title=LABELS[name])
        if name == RESIDUAL:
            log_if_wide(axes, "y", column(s["points"], name))
        if not is_numeric:
            _name_ticks(axes.xaxis, values, rotation=30, ha="right")
    if 1 < len(groups) <= 16:
        figure.legend(handles, list(map(short, groups)), loc="outside upper center", ncols=4)
    return figure


def plot_lead_times(s: Summary) -> Figure:
    """The curves of each `late` rule, with the need and the least residual marked."""
    figure = plot_curves(s)
    marks = {
        "needed": (s["lead_time_ms"], INK, "-"),
        "least residual": (s["least_residual_lead_time_ms"], INK, ":"),
        "largest that fits": (s["max_lead_time_ms"], GREY, "--"),
    }
    leads_ms, lines = s["vary"]["lead_time_ms"], {}
    for axes in figure.axes:
        axes.set(xlabel="Lead time, ms")
        for name, (lead_ms, colour, style) in marks.items():
            if lead_ms is not None and leads_ms[0] <= lead_ms <= leads_ms[-1]:
                lines[name] = axes.axvline(lead_ms, color=colour, ls=style, lw=1)
    figure.legend(lines.values(), lines, loc="outside lower center", ncols=3)
    return figure


def plot_heat_maps(s: Summary, points: list[Cell]) -> Figure:
    """The mean residual and overhead over the first two keys. All slices share their scales."""
    (across, xs), (up, ys) = list(s["vary"].items())[:2]
    figure = new_figure(min(2.2 + 0.35 * len(ys), 5.5))
    for axes, name in zip(figure.subplots(1, 2), (RESIDUAL, OVERHEAD), strict=True):
        grid, every = column(points, name).reshape(len(xs), len(ys)).T, column(s["points"], name)
        low, high = np.nanmin(every), np.nanmax(every)
        image = axes.pcolormesh(
            np.arange(len(xs) + 1) - 0.5, np.arange(len(ys) + 1) - 0.5, grid, vmin=low, vmax=high
        )
        figure.colorbar(image, ax=axes)
        axes.set(xlabel=across, ylabel=up, title=LABELS[name], facecolor="#eeeeee")
        _name_ticks(axes.xaxis, xs, rotation=30, ha="right")
        _name_ticks(axes.yaxis, ys)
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


def _name_ticks(axis: Any, values: list[Any], **style: Any) -> None:
    step = -(-len(values) // _MOST_TICKS)
    names = [short(value_text(value)) for value in values[::step]]
    axis.set_ticks(range(0, len(values), step), names, **style)
