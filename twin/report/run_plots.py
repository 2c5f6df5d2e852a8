"""Plots of one scan's motion and residual."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from motion_models.poses import identity, to_euler
from motion_models.scores import scores
from twin.analysis.residual import residuals_mm
from twin.report.plots import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, new_figure
from twin.report.run_text import BUDGET_CAUSES
from twin.report.wording import millimetres
from twin.scanner.record import DUMMY, ScanRecord


def plot_motion(record: ScanRecord) -> Figure:
    """Shifts and turns over time, with a strip for repeats and for late and failed results."""
    figure = new_figure(5.2)
    shifts, turns, strip = figure.subplots(3, sharex=True, height_ratios=[3, 3, 1.1])
    navigators, trains = record.navigators, record.trains
    seen_s = (navigators.start_us + navigators.end_us) / 2e6
    truth, estimates = to_euler(record.motion.pose), to_euler(navigators.estimate)
    for axes, first, label in ((shifts, 0, "Shift (mm)"), (turns, 3, "Turn (degrees)")):
        for axis, colour in enumerate((BLUE, ORANGE, GREEN)):
            name = ("x, right", "y, front", "z, up")[axis] if axes is shifts else None
            axes.plot(record.motion.time_us / 1e6, truth[:, first + axis], color=colour, label=name)
            axes.plot(seen_s, estimates[:, first + axis], "o", ms=3, mec=INK, mew=0.3, color=colour)
        axes.set_ylabel(label)
    marks = {
        "failed": (seen_s[navigators.failed], INK),
        "late": (seen_s[navigators.late], PINK),
        "repeat": (trains.start_us[trains.repeat] / 1e6, RED),
    }
    for row, (times_s, colour) in enumerate(marks.values()):
        strip.vlines(times_s, row - 0.4, row + 0.4, color=colour, linewidth=2)
    strip.set_yticks(range(3), [f"{name} ({len(times)})" for name, (times, _) in marks.items()])
    strip.set(xlim=(0, record.end_us / 1e6), ylim=(-0.6, 2.6), xlabel="Scan time (s)")
    figure.legend(loc="outside upper center", ncols=3)
    return figure


def plot_residual(record: ScanRecord, tolerance_mm: float) -> Figure:
    """Each train's RMS and range, beside what a fixed FOV would have left in it."""
    figure = new_figure(3.2)
    axes = figure.subplots()
    trains = record.trains
    times_s, real = trains.start_us / 1e6, trains.shot != DUMMY
    residual_mm = residuals_mm(record)
    fixed_mm = np.sqrt(np.mean(scores(identity(), trains.head) ** 2, axis=1))
    axes.plot(times_s[real], fixed_mm[real], color=GREY, label="with a fixed FOV")
    for rows, colour, name in ((trains.kept, BLUE, "kept"), (real & ~trains.kept, RED, "replaced")):
        values = residual_mm[rows]
        axes.vlines(times_s[rows], values.min(axis=1), values.max(axis=1), color=colour, alpha=0.5)
        rms_mm = np.sqrt(np.mean(values**2, axis=1))
        axes.plot(times_s[rows], rms_mm, "o", ms=3.5, color=colour, label=f"{name}: RMS and range")
    axes.axhline(tolerance_mm, color=INK, linestyle=":", linewidth=1, label="tolerance")
    # Linear below the tolerance and logarithmic above it, so that both ends can be read.
    axes.set_yscale("symlog", linthresh=tolerance_mm, linscale=1.2)
    ticks = tolerance_mm * np.array([0, 0.25, 0.5, 0.75, 1, 2, 5, 10, 20, 50, 100])
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    top_mm = 1.15 * max(tolerance_mm, residual_mm[real].max(), fixed_mm[real].max())
    axes.set(xlim=(0, record.end_us / 1e6), ylim=(0, top_mm))
    axes.set(xlabel="Scan time (s)", ylabel="Residual (mm)")
    figure.legend(loc="outside upper center", ncols=4)
    return figure


def plot_k_space(record: ScanRecord) -> Figure:
    """The plane of the two phase encodings; what lies outside the sampled part stays blank."""
    figure = new_figure(3.2)
    left, right = figure.subplots(1, 2, sharey=True)
    trains, shots = record.trains, record.shots
    by_shot = np.empty(shots.weights.shape)
    by_shot[trains.shot[trains.kept]] = residuals_mm(record)[trains.kept]
    top_mm = max(by_shot.max(), 0.01)
    _show_lines(left, record, by_shot, "Residual (mm)", cmap="viridis", vmin=0, vmax=top_mm)
    weight = np.log10(np.maximum(shots.weights / shots.weights.max(), 1e-4))
    _show_lines(right, record, weight, "Weight (log₁₀ of the largest)", cmap="magma")
    left.set_ylabel("Partition")
    return figure


def _show_lines(axes: Axes, record: ScanRecord, values: Any, label: str, **style: Any) -> None:
    lines = record.shots.lines[record.shots.carries_line]
    # A line also fills the skipped ones beside it, whose stripes would show as moiré.
    (xs, across), (ys, up) = (np.unique(indices, return_inverse=True) for indices in lines.T)
    plane = np.full((len(ys), len(xs)), np.nan)
    plane[up, across] = values[record.shots.carries_line]
    image = axes.pcolormesh(_edges(xs), _edges(ys), plane, rasterized=True, **style)
    axes.figure.colorbar(image, label=label)
    axes.set_xlabel("Phase-encoding line")


def _edges(indices: Any) -> Any:
    return np.r_[indices[0] - 0.5, (indices[1:] + indices[:-1]) / 2, indices[-1] + 0.5]


def plot_budget(summary: dict[str, Any]) -> Figure:
    """The RMS of each cause, above that of the residual."""
    figure = new_figure(2.1)
    axes = figure.subplots()
    rows = {BUDGET_CAUSES[key].capitalize(): mm for key, mm in summary["budget_mm"].items()}
    rows["Residual"] = summary["residual_rms_mm"]
    bars = axes.barh(list(rows), list(rows.values()), color=[BLUE] * 4 + [INK])
    axes.bar_label(bars, [millimetres(mm) for mm in rows.values()], padding=4)
    axes.invert_yaxis()
    axes.set(xlabel="RMS (mm)", xlim=(0, 1.15 * max(*rows.values(), 0.01)))
    return figure
