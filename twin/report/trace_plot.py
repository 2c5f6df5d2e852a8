"""The plot of a motion file."""

import numpy as np
from matplotlib.figure import Figure

from motion_models.file import MotionFile
from motion_models.poses import to_euler
from motion_models.statistics import STEP_S, series
from motion_models.trace import Playback
from twin.report.trace import AXES

_COLOURS = ("#0072b2", "#d55e00", "#009e73")
_GREY = "#444444"


def plot_trace(motion: MotionFile) -> Figure:
    """The pose as a scan would meet it, with its steps, speed and framewise displacement."""
    found = motion.read()
    trace, measures = found.trace, series(found)
    times_s = np.union1d(trace.times_s, np.linspace(0, trace.duration_s, 5000))
    six = to_euler(Playback(trace, motion.between_samples).poses(times_s))

    figure = Figure(figsize=(10, 9), dpi=120, layout="constrained")
    panels = shifts, turns, steps, speeds, framewise = figure.subplots(5, sharex=True)
    name = "".join(c if c.isascii() and c.isprintable() else "?" for c in motion.path.name)
    figure.suptitle(f"{name}\nread as {motion.file_format}", parse_math=False, fontsize=11)
    for n, (axis, colour) in enumerate(zip("xyz", _COLOURS, strict=True)):
        shifts.plot(times_s, six[:, n], color=colour, lw=1, label=f"{axis}, {AXES[n]}")
        turns.plot(times_s, six[:, 3 + n], color=colour, lw=1, label=f"r{axis}, {AXES[3 + n]}")
    in_5_s = measures["step_in_5_s_mm"]
    edges_s = np.arange(len(in_5_s) + 1) * STEP_S
    steps.stairs(in_5_s, edges_s, color="#cccccc", fill=True, label="in 5 s")
    steps.plot(trace.times_s[1:], measures["step_mm"], color=_GREY, lw=1, label="between samples")
    speeds.plot(trace.times_s[1:], measures["speed_mm_per_s"], color=_GREY, lw=1)
    framewise.plot(trace.times_s[1:], measures["framewise_displacement_mm"], color=_GREY, lw=1)

    labels = "Shift, mm", "Turn, degrees", "Step, mm", "Speed, mm/s", "Framewise\ndisplacement, mm"
    for panel, label in zip(panels, labels, strict=True):
        panel.set_ylabel(label)
        panel.spines[["top", "right"]].set_visible(False)
    for panel in (shifts, turns, steps):
        panel.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    for panel in (steps, speeds, framewise):
        panel.set_ylim(bottom=0)
    framewise.set(xlabel="Time, s", xlim=(0, trace.duration_s))
    figure.align_ylabels()
    return figure
