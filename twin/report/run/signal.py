"""The report's sections on the navigator: its signal, neck and jaw, and what each costs."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from motion_models.poses import Floats
from twin.anatomy.head import Plane
from twin.metrics.table import millimetres
from twin.report.colours import DESIGN, FAINT, INK, NAVIGATOR, ON_IMAGE, SERIES
from twin.report.document import Plot, Section, Table
from twin.report.plots import framed_figure, legend_above

_LABEL_SHARE = 0.15
"""Navigators that are closer than this share of a TR get one label."""
_TISSUES = {
    "fat": ("Fat", SERIES[3]),
    "white": ("White matter", INK),
    "grey": ("Grey matter and muscle", SERIES[2]),
    "csf": ("CSF", SERIES[1]),
}
_EFFECTS = {
    "noise": "Noise",
    "signal": "Magnetisation that changes within and between navigators",
    "neck": "The neck",
    "jaw": "The jaw",
    "b0": "B0",
    "rest": "With none of those: the method, coil shading, and motion within a navigator",
}


def navigator_sections(summary: dict[str, Any]) -> list[Section]:
    """The sections that the summary has values for."""
    sections = []
    if costs_mm := summary.get("registration_budget_mm"):
        text = (
            "How far each effect moves an estimate, as an RMS over a few navigators that were "
            "registered again without it. The values need not add."
        )
        rows = [(_EFFECTS[key], millimetres(mm)) for key, mm in costs_mm.items()]
        sections.append(Section("Causes of the registration error", text, table=Table(rows)))
    if signal := summary.get("navigator_signal"):
        text = "The magnetisation that the navigator excites, through a shot in the steady state."
        if signal["is_mean_of_slices"]:
            text += " It is the mean over the stack of slices."
        plot = Plot("signal", partial(plot_signal, signal, summary["navigator_snr"]))
        sections.append(Section("The navigator's signal", text, plot))
    return sections


def plot_signal(signal: dict[str, Any], snrs: list[float]) -> Figure:
    """Each tissue's signed Mz, with the navigators and the trains on it."""
    figure = framed_figure(3.0, top=0.62)
    axes = figure.subplots()
    for tissue, mz in signal["mz"].items():
        name, colour = _TISSUES[tissue]
        axes.plot(signal["times_ms"], mz, color=colour, label=name)
    spans_ms = signal["navigators_ms"]
    for n, span_ms in enumerate(spans_ms):
        axes.axvspan(*span_ms, color=NAVIGATOR, alpha=0.45, lw=0, label=None if n else "Navigator")
    middles_ms = np.mean(spans_ms, axis=1)
    apart = 1 + np.flatnonzero(np.diff(middles_ms) > _LABEL_SHARE * signal["times_ms"][-1])
    for at_ms, near in zip(
        np.split(middles_ms, apart), np.split(np.array(snrs), apart), strict=True
    ):
        label = " to ".join(dict.fromkeys(f"{snr:.3g}" for snr in (near.min(), near.max())))
        axes.text(at_ms.mean(), 1.07, f"SNR {label}", ha="center", va="bottom", fontsize=9)
    edges_ms = np.sort(np.append(signal["train_ms"], signal.get("gaps_ms", [])))
    trains = (
        "Readout trains" if signal["is_mean_of_slices"] or edges_ms.size > 2 else "Readout train"
    )
    for n, span_ms in enumerate(edges_ms.reshape(-1, 2)):
        axes.axvspan(*span_ms, color=DESIGN, alpha=0.15, lw=0, label=None if n else trains)
    axes.axhline(0, color=FAINT, linewidth=0.6)
    axes.set(xlim=(0, signal["times_ms"][-1]), ylim=(-1.05, 1.05), ylabel="Mz / M0")
    origin = "navigator" if signal["navigators_ms"][0][0] == 0 else "shot"
    axes.set_xlabel(f"Time from the start of the {origin} (ms)")
    legend_above(figure)
    return figure


def draw_softness(axes: Axes, softness: Plane, extents_mm: Floats) -> list[Line2D]:
    """On a sagittal plane: where the neck's lag and the jaw's share are half their largest."""
    handles = []
    for share, name, colour in zip(softness, ("Neck", "Jaw"), (ON_IMAGE, SERIES[0]), strict=True):
        if share.any():
            axes.contour(share.T, [share.max() / 2], colors=colour, extent=extents_mm.ravel())
            handles.append(Line2D([], [], color=colour, label=name))
    return handles
