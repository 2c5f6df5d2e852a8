"""Plots of a comparison's arms."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from motion_models.poses import Floats
from twin.report.plots import BLUE, COLOURS, GREY, INK, ORANGE, new_figure
from twin.report.study_text import Cell, Summary, mean_of, name_of, point_of
from twin.studies.study import OVERHEAD, RESIDUAL, cells_of

TRACKING = "tracking_error_median_mm"
LABELS = {
    RESIDUAL: "Weighted residual, mm",
    OVERHEAD: "Overhead, %",
    "late_percent": "Late results, %",
    TRACKING: "Median tracking error, mm",
}
_MARKERS = "oD^vPX*p"
_MOST_NAMED = 19

Styles = tuple[list[tuple[Cell, str, str]], list[tuple[str, str, str]]]
"""The colour and marker of each cell that has its own, and of each name in the legend."""


def column(cells: Sequence[Cell], figure: str, statistic: str = "mean") -> Floats:
    """One statistic of each cell, with NaN where there is none."""
    values = [cell["figures"].get(figure, {}).get(statistic) for cell in cells]
    return np.array(values, dtype=np.float64)


def short(name: str) -> str:
    """A name that leaves room for the plot."""
    return name if len(name) <= 48 else f"{name[:22]}…{name[-25:]}"


def log_if_wide(axes: Axes, which: str, values: Floats) -> None:
    """One poor arm must not squeeze all the others into a corner."""
    values = values[~np.isnan(values)]
    if len(values) and 1e-4 < 6 * values.min() < values.max():
        axes.set(**{f"{which}scale": "log"})
        axis = getattr(axes, f"{which}axis")
        steps = (1, 2, 5) if values.max() < 2000 * values.min() else (1,)
        axis.set_major_locator(LogLocator(subs=steps))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())


def plot_pareto(s: Summary) -> Figure:
    """Overhead against residual, and the arms that no other beats in both."""
    figure = new_figure(4.6)
    axes = figure.subplots()
    cells = [cell for cell in cells_of(s) if cell["figures"]]
    front = sorted((c for c in cells if c["on_pareto_front"]), key=lambda c: mean_of(c, OVERHEAD))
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
    axes.plot(column(cells, across), column(cells, RESIDUAL), ".", color=GREY)
    styles, legend = _by_arm_and_point(cells) or _each_its_own(s, cells)
    for cell, colour, marker in styles:
        (x, *xs), (y, *ys) = (
            [column([cell], name, key)[0] for key in ("mean", "mean_low", "mean_high")]
            for name in (across, RESIDUAL)
        )
        axes.plot(xs, [y, y], [x, x], ys, color=colour, alpha=0.35)
        axes.plot(x, y, marker, color=colour, ms=8, mec="white", zorder=3)
    axes.set(xlabel=LABELS[across], ylabel=LABELS[RESIDUAL])
    log_if_wide(axes, "y", column(cells, RESIDUAL))
    handles = [Line2D([], [], ls="", color=c, marker=m, ms=8, mec="white") for _, c, m in legend]
    return handles, [short(name) for name, _, _ in legend]


def _by_arm_and_point(cells: list[Cell]) -> Styles | None:
    """In a sweep of several arms: a colour for each arm, and a shape for each point."""
    arms = list(dict.fromkeys(cell["arm"] for cell in cells))
    points = list(dict.fromkeys(map(point_of, cells)))
    if not (1 < len(arms) <= len(COLOURS) and 1 < len(points) <= len(_MARKERS)):
        return None
    colours, markers = (
        dict(zip(arms, COLOURS, strict=False)),
        dict(zip(points, _MARKERS, strict=False)),
    )
    styles = [(cell, colours[cell["arm"]], markers[point_of(cell)]) for cell in cells]
    legend = [(arm, colour, "s") for arm, colour in colours.items()]
    return styles, legend + [(point, GREY, marker) for point, marker in markers.items()]


def _each_its_own(s: Summary, cells: list[Cell]) -> Styles:
    """With too many cells to name, only the front is named."""
    named = cells if len(cells) <= _MOST_NAMED else [c for c in cells if c["on_pareto_front"]]
    styles = [
        (cell, COLOURS[n % len(COLOURS)], _MARKERS[n // len(COLOURS)])
        for n, cell in enumerate(named[:: -(-len(named) // _MOST_NAMED) or 1])
    ]
    return styles, [(name_of(cell, s), colour, marker) for cell, colour, marker in styles]


def plot_differences(s: Summary) -> Figure:
    """Each arm's paired difference from the first."""
    cells = [cell for cell in cells_of(s) if not cell["is_baseline"]]
    figure, panels = _rows_of(cells, s)
    for axes, name in zip(panels, (RESIDUAL, OVERHEAD), strict=True):
        rows = np.arange(len(cells))
        colours = [BLUE if differs == 1 else GREY for differs in column(cells, name, "differs")]
        low, high = (column(cells, name, f"difference_{end}") for end in ("low", "high"))
        axes.axvline(0, color=INK, lw=0.8)
        axes.hlines(rows, low, high, colors=colours, lw=2)
        axes.scatter(column(cells, name, "difference"), rows, c=colours, zorder=3)
        axes.set(xlabel=f"Change in {LABELS[name].lower()}")
    return figure


def plot_spread(s: Summary) -> Figure:
    """The median, the mean and the 95th percentile over subjects."""
    cells = cells_of(s)
    figure, panels = _rows_of(cells, s)
    marks = {"median": ("|", INK), "mean": ("o", BLUE), "p95": (">", ORANGE)}
    for axes, name in zip(panels, (RESIDUAL, OVERHEAD), strict=True):
        rows = np.arange(len(cells))
        axes.hlines(rows, column(cells, name, "median"), column(cells, name, "p95"), colors=GREY)
        for statistic, (marker, colour) in marks.items():
            label = "95th percentile" if statistic == "p95" else statistic
            axes.plot(column(cells, name, statistic), rows, marker, color=colour, label=label)
        axes.set(xlabel=LABELS[name])
    log_if_wide(panels[0], "x", column(cells, RESIDUAL))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper center", ncols=3)
    return figure


def _rows_of(cells: list[Cell], s: Summary) -> tuple[Figure, Any]:
    figure = new_figure(min(1.1 + 0.3 * len(cells), 30))
    panels = figure.subplots(1, 2, sharey=True)
    panels[0].set_yticks(range(len(cells)), [short(name_of(cell, s)) for cell in cells])
    panels[0].set_ylim(len(cells) - 0.5, -0.5)
    return figure, panels
