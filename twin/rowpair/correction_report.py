"""The files and the report of `twin rowpair correct`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from twin.report.console import count, millimetres, print_table, say
from twin.report.page import Page, Plot, Section, TextTable, write_page
from twin.report.plots import BLUE, GREY, ORANGE, RED, new_figure
from twin.rowpair.estimator import ANGLE
from twin.rowpair.scan import Scan
from twin.storage.results import heading, sha256_of, write_csv, write_summary

if TYPE_CHECKING:
    from twin.rowpair.correction import Correction

MOTION, CORRECTED, ORIGINAL = "motion.csv", "corrected.npy", "original.npy"

_AXES = ("x_mm", "y_mm", "rz_deg")
_LABELS = {"rz_deg": "Rotation, deg", "x_mm": "Along a row, mm", "y_mm": "Across the rows, mm"}
_RUNS_SHOWN = 8


def write_correction(
    correction: "Correction", scan: Scan, source: Path, threshold_mm: float, folder: Path
) -> dict[str, Any]:
    """Write everything but the report, and return the summary."""
    summary = {
        **heading("rowpair correct"),
        "inputs": {source.name: sha256_of(source)},
        "shape": list(scan.kspace.shape),
        "fov_mm": scan.fov_mm[0],
        "phase_fov_mm": scan.fov_mm[1],
        "recentred": scan.recentred,
        "kept": correction.kept,
        "sharpness_gain": correction.fit.gain,
        "sharpness_gain_needed": correction.fit.needed,
        "turn_span_deg": float(np.ptp(correction.poses[:, ANGLE])),
        "largest_score_mm": float(correction.scores_mm.max()),
        "threshold_mm": threshold_mm,
        "rows_to_reacquire": np.flatnonzero(correction.reacquire).tolist(),
        "unexplained_rows": np.flatnonzero(correction.unexplained).tolist(),
    }
    write_summary(folder, summary)
    write_csv(_motion_table(correction), folder / MOTION)
    np.save(folder / CORRECTED, correction.image)
    np.save(folder / ORIGINAL, correction.original)
    return summary


def _motion_table(correction: "Correction") -> pd.DataFrame:
    def named(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
        return {prefix + axis: column for axis, column in zip(_AXES, values.T, strict=True)}

    steps = correction.steps
    columns = {
        "row": np.arange(len(correction.poses)),
        **named("", correction.poses),
        "score_mm": correction.scores_mm,
        "reacquire": correction.reacquire,
        **named("network_", correction.network_poses),
        **named("step_", np.insert(steps.values, 0, np.nan, 0)),
        **named("step_error_", np.insert(steps.errors, 0, np.nan, 0)),
    }
    return pd.DataFrame(columns).round(5)


def _verdict(summary: dict[str, Any]) -> str:
    """Which image was kept, and why."""
    gain, needed = summary["sharpness_gain"], summary["sharpness_gain_needed"]
    if summary["kept"] == "original":
        return (
            "Kept the original image: the data support no correction"
            f" (sharpness gain {gain:.3f}, where {needed:.3f} is needed)."
        )
    return (
        f"Kept the corrected image: undoing a rotation of {summary['turn_span_deg']:.1f} deg and"
        f" the translations makes it sharper (gain {gain:.3f}, where {needed:.3f} is needed)."
    )


def correction_warnings(summary: dict[str, Any]) -> list[str]:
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


def _rows(summary: dict[str, Any]) -> list[tuple[str, str]]:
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


def print_correction(summary: dict[str, Any]) -> None:
    """The verdict and the main metrics, in the terminal."""
    say(_verdict(summary), "bold")
    print_table(_rows(summary))


def write_correction_report(summary: dict[str, Any], folder: Path) -> None:
    """Draw the report from the folder's files."""
    motion = pd.read_csv(folder / MOTION)
    images = {"Original": np.abs(np.load(folder / ORIGINAL))}
    if summary["kept"] == "corrected":
        images["Corrected"] = np.abs(np.load(folder / CORRECTED))
    page = Page(
        title="Motion correction from k-space rows",
        subtitle=", ".join(summary["inputs"]),
        verdict=_verdict(summary),
        warnings=correction_warnings(summary),
        headlines=[
            (summary["kept"], "image kept"),
            (millimetres(summary["largest_score_mm"]), "largest motion score"),
            (str(len(summary["rows_to_reacquire"])), "rows to reacquire"),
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
            Section("Metrics", table=TextTable(_rows(summary))),
        ],
    )
    write_page(page, folder)


def _plot_images(images: dict[str, np.ndarray], summary: dict[str, Any]) -> Figure:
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
        axes.plot(motion["row"], motion[f"network_{column}"], color=ORANGE, label="Network alone")
        axes.plot(motion["row"], motion[column], color=BLUE, label="Undone")
        axes.set(ylabel=label)
    poses[0].legend()
    poses[2].set(xlabel="Row")
    score.plot(motion["row"], motion["score_mm"], color=BLUE)
    score.axhline(threshold_mm, color=GREY, linestyle="--")
    flags, across = motion["reacquire"].astype(float), score.get_xaxis_transform()
    score.fill_between(
        motion["row"], flags, step="mid", color=RED, alpha=0.12, lw=0, transform=across
    )
    score.set(xlabel="Row", ylabel="Motion score, mm", ylim=(0, None))
    return figure


def _runs(rows: list[int]) -> str:
    """Sorted rows, as in `0-12, 40, 90-127`."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
    words = [f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs]
    return ", ".join(words[:_RUNS_SHOWN] + ["…"] * (len(words) > _RUNS_SHOWN))
