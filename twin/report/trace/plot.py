"""The plot of a motion file."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from motion_models.file import MotionFile
from motion_models.poses import to_euler
from motion_models.statistics import STEP_S, series
from twin.report.colours import FAINT, INK, SERIES
from twin.report.plots import new_figure, plot_style
from twin.report.trace.document import AXES

_PLAYED = {
    "filled": "dots are samples; the motion between them is filled in at random, and is assumed",
    "linear": "played with steady motion from sample to sample",
    "jerk": "played with each step made in 200 ms",
}


def save_trace_plot(motion: MotionFile, path: Path) -> None:
    """The pose as a scan would meet it, with its steps, speed and framewise displacement."""
    with plot_style():
        _plot(motion).savefig(path)


def _plot(motion: MotionFile) -> Figure:
    found = motion.read()
    trace, measures = found.trace, series(found)
    times_s = np.union1d(trace.times_s, np.linspace(0, trace.duration_s, 20_000))
    six = to_euler(motion.build(np.random.default_rng(0)).poses(times_s))

    figure = new_figure(9)
    panels = translations, rotations, steps, speeds, framewise = figure.subplots(5, sharex=True)
    name = "".join(c if c.isascii() and c.isprintable() else "?" for c in motion.path.name)
    read_as, way = found.read_as or motion.file_format, motion.way()
    figure.suptitle(f"{name}\nread as {read_as}; {_PLAYED[way]}", fontsize=11)
    samples = np.searchsorted(times_s, trace.times_s)
    dots = {"marker": ".", "markersize": 3, "markevery": samples} if way == "filled" else {}
    for n, (axis, colour) in enumerate(zip("xyz", SERIES[:3], strict=True)):
        style: dict[str, Any] = {"color": colour, "lw": 0.8, **dots}
        translations.plot(times_s, six[:, n], label=f"{axis}, {AXES[n]}", **style)
        rotations.plot(times_s, six[:, 3 + n], label=f"r{axis}, {AXES[3 + n]}", **style)
    in_5_s = measures["step_in_5_s_mm"]
    edges_s = np.arange(len(in_5_s) + 1) * STEP_S
    steps.stairs(in_5_s, edges_s, color=FAINT, fill=True, label="in 5 s")
    steps.plot(trace.times_s[1:], measures["step_mm"], color=INK, lw=1, label="between samples")
    speeds.plot(trace.times_s[1:], measures["speed_mm_per_s"], color=INK, lw=1)
    framewise.plot(trace.times_s[1:], measures["framewise_displacement_mm"], color=INK, lw=1)

    labels = (
        "Translation, mm",
        "Rotation, degrees",
        "Step, mm\n(imoco score)",
        "Speed, mm/s",
        "Framewise\ndisplacement, mm",
    )
    for panel, label in zip(panels, labels, strict=True):
        panel.set_ylabel(label)
    for panel in (translations, rotations, steps):
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1))
    for panel in (steps, speeds, framewise):
        panel.set_ylim(bottom=0)
    framewise.set(xlabel="Time, s", xlim=(0, trace.duration_s))
    figure.align_ylabels()
    return figure
