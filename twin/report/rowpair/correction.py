"""The document of `twin rowpair correct`."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from twin.metrics.table import millimetres
from twin.report.colours import CAUTION, DESIGN, FAINT, GOOD, INK, SERIES
from twin.report.document import Document, Headline, Plot, Section, Summary, Table
from twin.report.plots import new_figure
from twin.report.words import count
from twin.results import CommandResult

_LABELS = {"rz_deg": "Rotation, deg", "x_mm": "Along a row, mm", "y_mm": "Across the rows, mm"}
_RUNS_SHOWN = 8


def _verdict(summary: Summary) -> str:
    """Which image was kept, and why."""
    gain, needed = summary["sharpness_gain"], summary["sharpness_gain_needed"]
    if summary["kept"] == "original":
        return (
            "Kept the original image: the data support no correction"
            f" (sharpness gain {gain:z.3f}, where {needed:.3f} is needed)."
        )
    return (
        f"Kept the corrected image: undoing a rotation of {summary['turn_span_deg']:.1f} deg and"
        f" the translations makes it sharper (gain {gain:.3f}, where {needed:.3f} is needed)."
    )


def _warnings(summary: Summary) -> list[str]:
    """What a user should know before trusting the result."""
    warnings = []
    if rows := summary["unexplained_rows"]:
        warnings.append(
            f"A sudden move could not be measured, so rows {_runs(rows)} are flagged for"
            " reacquisition."
        )
    if summary["recentred"]:
        warnings.append(
            "The object lay across the image's edge, as after fftshift(fft2(image)), so the image"
            " was moved by half the FOV."
        )
    return warnings


def _rows(summary: Summary) -> list[tuple[str, str]]:
    """The main metrics."""
    rows = summary["rows_to_reacquire"]
    return [
        ("Matrix", "{} rows of {} samples".format(*summary["shape"])),
        ("FOV", f"{summary['fov_mm']:g} mm along a row, {summary['phase_fov_mm']:g} mm across"),
        ("Largest motion score", millimetres(summary["largest_score_mm"])),
        (
            f"To reacquire (over {summary['threshold_mm']:g} mm)",
            f"{count(len(rows), 'row')}: {_runs(rows)}" if rows else "none",
        ),
    ]


def document(result: CommandResult[Any]) -> Document:
    """The image before and after, and the motion that was undone."""
    summary, motion = result.summary, result.motion
    images = {"Original": np.abs(np.asarray(result.files["original.npy"]))}
    if summary["kept"] == "corrected":
        images["Corrected"] = np.abs(np.asarray(result.files["corrected.npy"]))
    metrics, rows = Table(_rows(summary)), len(summary["rows_to_reacquire"])
    return Document(
        title="Motion correction from k-space rows",
        subtitle=", ".join(summary["inputs"]),
        verdict=_verdict(summary),
        warnings=_warnings(summary),
        headlines=[
            Headline(
                summary["kept"].capitalize(),
                "is the image kept",
                GOOD if "Corrected" in images else FAINT,
            ),
            Headline(millimetres(summary["largest_score_mm"]), "largest motion score"),
            Headline(
                str(rows), f"of {summary['shape'][0]} rows to reacquire", CAUTION if rows else FAINT
            ),
        ],
        sections=[
            Section(
                "Image",
                "Magnitudes, with row 0 at the top. Motion through the slice is not corrected.",
                Plot("image", lambda: _plot_images(images, summary)),
            ),
            Section(
                "Motion",
                "Each row's pose relative to the central row. The network's own estimate only"
                " starts the search, and drifts even on a still scan. Shaded rows are flagged for"
                " reacquisition: they are over the dashed threshold, or their pose is unknown.",
                Plot("motion", lambda: _plot_motion(motion, summary["threshold_mm"])),
            ),
            Section("Metrics", table=metrics),
        ],
        brief=[Section(table=metrics)],
    )


def _plot_images(images: dict[str, np.ndarray], summary: Summary) -> Figure:
    figure = new_figure(4.6)
    peak = images["Original"].max()
    white = np.percentile(images["Original"] / peak, 99.8)
    extent = (0, summary["fov_mm"], summary["phase_fov_mm"], 0)
    for axes, (title, image) in zip(
        figure.subplots(1, len(images), squeeze=False)[0], images.items(), strict=True
    ):
        shown = (image / peak).astype(float)
        axes.imshow(shown, "gray", vmin=0, vmax=white, extent=extent, interpolation="none")
        axes.set(title=title, xticks=[], yticks=[], frame_on=False)
    return figure


def _plot_motion(motion: pd.DataFrame, threshold_mm: float) -> Figure:
    figure = new_figure(5.2)
    *poses, score = figure.subplots(2, 2, sharex=True).flat
    for axes, (column, label) in zip(poses, _LABELS.items(), strict=True):
        axes.plot(
            motion["row"], motion[f"network_{column}"], color=SERIES[0], label="Network alone"
        )
        axes.plot(motion["row"], motion[column], color=DESIGN, label="Undone")
        axes.set(ylabel=label)
    poses[0].legend()
    poses[2].set(xlabel="Row")
    score.plot(motion["row"], motion["score_mm"], color=DESIGN)
    score.axhline(threshold_mm, color=INK, linestyle="--")
    flags, across = motion["reacquire"].astype(float), score.get_xaxis_transform()
    score.fill_between(
        motion["row"], flags, step="mid", color=CAUTION, alpha=0.12, lw=0, transform=across
    )
    score.set(xlabel="Row", ylabel="Motion score, mm", ylim=(0, None))
    return figure


def _runs(rows: list[int]) -> str:
    """Sorted rows, as in `0-12, 40, 90-127`."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(words[:_RUNS_SHOWN] + ["…"] * (len(words) > _RUNS_SHOWN))
