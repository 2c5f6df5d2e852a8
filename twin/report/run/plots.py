"""The plots of one scan: its timing, motion, residual, navigator and head."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from motion_models.poses import Floats, to_euler
from sequences.slices import VOLUME
from twin.anatomy.grid import Image
from twin.anatomy.head import TISSUES, HeadPreview
from twin.metrics.table import millimetres
from twin.report.colours import (
    BAD,
    BASELINE,
    CAUTION,
    DESIGN,
    FAINT,
    INK,
    NAVIGATOR,
    REGISTRATION,
    SERIES,
)
from twin.report.plots import Montage, framed_figure, legend_above, name_sides, new_figure
from twin.report.run.signal import draw_softness
from twin.report.words import count
from twin.scan.result import ScanResult
from twin.scanner.record import DUMMY, NEVER, Integers, Role, ScanRecord
from twin.tracking.navigator.snapshot import Snapshot

_PLANES = {2: "Axial (R →)", 0: "Sagittal (A →)"}
_MOST_DOTS = 400
_MOST_TIS, _TI_ROW = 3, 0.4
_PANEL_INCHES = 2.2
_BARS = {
    "inversion": INK,
    "readout train": DESIGN,
    "navigator": NAVIGATOR,
    "lead time": FAINT,
    "registration": REGISTRATION,
    "late result": BAD,
}
_TISSUES = {
    "fat": ("Fat", SERIES[3]),
    "white": ("White matter", "#e4e6e9"),
    "grey": ("Grey matter", "#9aa1a9"),
    "csf": ("CSF", SERIES[1]),
    "other": ("Other", "#6b4a3f"),
}


def plot_shot(record: ScanRecord, summary: Mapping[str, Any]) -> Figure:
    """An early TR as it was played: its blocks, a row a slice, above the tracker's work."""
    trains, measured, rows = (
        record.trains,
        record.measurements,
        max(record.blocks.slice.max(), 0) + 1,
    )
    # The reference navigator has no registration to show.
    index = int(np.argmax((trains.shot != DUMMY) * (1 + (trains.start_us > measured.start_us[0]))))
    zero_us, end_us = np.append(trains.shot_start_us, record.end_us)[index : index + 2]
    length_ms, is_volume = (end_us - zero_us) / 1000, VOLUME in record.blocks.slice
    figure = framed_figure(min(2.6 + 0.07 * rows, 6), top=0.55)
    heights = [figure.get_figheight() - 1.4, 0.5]
    upper, lower = figure.subplots(2, sharex=True, height_ratios=heights)
    figure.subplots_adjust(hspace=0.05)

    def ms(time_us: Any) -> Any:
        return (time_us - zero_us) / 1000

    def bars(axes: Axes, name: str, at: Any, starts_us: Any, ends_us: Any, height: float) -> None:
        if (shown := (ends_us > zero_us) & (starts_us < end_us)).any():
            at, long_ms = (
                np.broadcast_to(at, shown.shape)[shown],
                (ends_us - starts_us)[shown] / 1000,
            )
            # Bars across all slices lie behind those of single slices.
            style: Any = {"fc": _BARS[name], "ec": _BARS[name], "zorder": -height}
            label = f"{name} {long_ms[0]:.0f} ms"
            axes.barh(at, long_ms, height, ms(starts_us[shown]), label=label, **style)

    near = record.blocks.where(np.abs(record.blocks.train - index) <= 1)
    inversions, readouts = near.where(~near.is_readout), near.where(near.is_readout)
    for name, blocks in (("inversion", inversions), ("readout train", readouts)):
        bars(upper, name, blocks.slice.clip(0), blocks.start_us, blocks.end_us, 0.9)
    dues_us = trains.start_us
    if record.has_navigators:
        whole = (rows - 1) / 2
        bars(upper, "navigator", whole, measured.start_us, measured.end_us, rows - 0.1)
        is_newest = np.diff(measured.deadline_us, append=NEVER) != 0
        leads = is_newest & (measured.role == Role.BEFORE) & (measured.deadline_us != NEVER)
        dues_us = measured.deadline_us[measured.deadline_us != NEVER]
        due_us = measured.deadline_us[leads]
        bars(upper, "lead time", whole, measured.end_us[leads], due_us, rows - 0.1)
        for name, is_late in (("registration", False), ("late result", True)):
            done = (measured.result_us != NEVER) & (measured.late == is_late)
            bars(
                lower, name, 0, measured.registration_start_us[done], measured.result_us[done], 1.2
            )
    elif record.has_frames:
        ticks = (
            ("frame", measured.start_us, -0.7, NAVIGATOR),
            ("FOV update", record.fov.time_us, 0, REGISTRATION),
        )
        for name, times_us, low, colour in ticks:
            times_ms = ms(times_us[(times_us >= zero_us) & (times_us < end_us)])
            label = count(len(times_ms), name)
            lower.vlines(times_ms, low, low + 0.7, color=colour, lw=0.6, label=label)

    if is_volume:
        own = readouts.where(readouts.train == index)
        _mark_contrasts(upper, ms(own.start_us), ms(trains.echo_us[index]), summary)
        upper.set(
            ylim=(-0.9, 0.8 + _TI_ROW * min(len(own.train), _MOST_TIS)),
            yticks=[0],
            yticklabels=["Sequence"],
        )
    else:
        if len(inversions.slice):  # Both tables list the slices in the same order.
            spans_ms = ms(inversions.start_us), ms(readouts.start_us)
            upper.hlines(readouts.slice, *spans_ms, color=BASELINE, linewidth=0.6, zorder=-1)
        upper.yaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
        upper.set(ylabel="Slice", ylim=(-1, rows))
    lower.vlines(ms(np.unique(dues_us)), -1, 1, color=INK, linewidth=0.8, linestyle=":")
    lower.set_yticks([0], ["Computer" if record.has_navigators else "Tracker"])
    lower.set(xlim=(-0.004 * length_ms, length_ms), ylim=(-1, 1))
    lower.set_xlabel("Time from the start of the shot (ms)")
    legend_above(figure)
    return figure


def _mark_contrasts(
    axes: Axes, trains_ms: Floats, echoes_ms: Floats, summary: Mapping[str, Any]
) -> None:
    """Each train's centre of k-space, and the first TIs as the protocol measures them."""
    if (into_train_ms := summary.get("train_to_centre_ms")) is None:
        return
    by_train = echoes_ms.reshape(len(trains_ms), -1)
    centres_ms = by_train[:, np.abs(by_train[0] - trains_ms[0] - into_train_ms).argmin()]
    axes.plot(centres_ms, np.zeros(len(centres_ms)), "D", color="white", mec=INK, ms=6)
    axes.text(centres_ms[0], -0.68, " centre of k-space", va="center", fontsize=9)
    if summary["inversion_ms"] is None:
        return
    to_centre = summary["sequence_values"].get("ti_to", {}).get("value") == "k-centre"
    arrow = {"arrowstyle": "<->", "color": INK, "shrinkA": 0, "shrinkB": 0}
    for row, ti_ms in enumerate((centres_ms if to_centre else trains_ms)[:_MOST_TIS]):
        height = 0.68 + _TI_ROW * row
        axes.annotate("", (0, height), (ti_ms, height), arrowprops=arrow)
        axes.text(ti_ms / 2, height + 0.08, f"TI {ti_ms:.0f} ms", ha="center", fontsize=9)


def plot_motion(record: ScanRecord) -> Figure:
    """Translation and rotation over time, with a strip for repeats and late and failed results."""
    figure = framed_figure(5.2)
    spacing = {"hspace": 0.1}
    upper, lower, strip = figure.subplots(
        3, sharex=True, height_ratios=[3, 3, 1.1], gridspec_kw=spacing
    )
    navigators, trains = record.measurements, record.trains
    seen_s = (navigators.start_us + navigators.end_us) / 2e6
    shown = slice(None, None, 1 + len(seen_s) // _MOST_DOTS)
    truth, estimates = to_euler(record.motion.pose), to_euler(navigators.estimate[shown])
    for axes, first, label in ((upper, 0, "Translation (mm)"), (lower, 3, "Rotation (degrees)")):
        for axis, colour in enumerate(SERIES[:3]):
            name = ("x, right", "y, front", "z, up")[axis] if axes is upper else None
            axes.plot(record.motion.time_us / 1e6, truth[:, first + axis], color=colour, label=name)
            axes.plot(
                seen_s[shown], estimates[:, first + axis], "o", ms=3, mec=INK, mew=0.3, color=colour
            )
        axes.set_ylabel(label)
    marks = {
        "failed": (seen_s[navigators.failed], BAD),
        "late": (seen_s[navigators.late], BAD),
        "repeat": (trains.start_us[trains.repeat] / 1e6, CAUTION),
    }
    if not record.has_navigators:
        marks = {"lost": marks["failed"], "repeat": marks["repeat"]}
    for row, (times_s, colour) in enumerate(marks.values()):
        times_s = np.unique(times_s.round(1))
        strip.vlines(times_s, row - 0.4, row + 0.4, color=colour, linewidth=2)
    strip.set_yticks(
        range(len(marks)), [f"{name} ({len(times)})" for name, (times, _) in marks.items()]
    )
    strip.set(xlim=(0, record.end_us / 1e6), ylim=(-0.6, len(marks) - 0.4), xlabel="Scan time (s)")
    legend_above(figure)
    return figure


def plot_residual(run: ScanResult) -> Figure:
    """Each train's RMS and range, beside what a fixed FOV would have left in it."""
    figure = framed_figure(3.2)
    axes = figure.subplots()
    record, trains, tolerance_mm = run.record, run.record.trains, run.scenario["tolerance_mm"]
    times_s, real = trains.start_us / 1e6, trains.shot != DUMMY
    residual_mm, uncorrected_mm = run.residuals_mm
    fixed_mm = np.sqrt(np.mean(uncorrected_mm**2, axis=1))
    axes.plot(times_s[real], fixed_mm[real], color=BASELINE, label="with a fixed FOV")
    for rows, colour, name in (
        (trains.kept, DESIGN, "kept"),
        (real & ~trains.kept, CAUTION, "replaced"),
    ):
        values = residual_mm[rows]
        axes.vlines(times_s[rows], values.min(axis=1), values.max(axis=1), color=colour, alpha=0.5)
        rms_mm = np.sqrt(np.mean(values**2, axis=1))
        axes.plot(times_s[rows], rms_mm, "o", ms=3.5, color=colour, label=f"{name}: RMS and range")
    axes.axhline(tolerance_mm, color=INK, linestyle=":", linewidth=1, label="tolerance")
    for n, time_us in enumerate(record.cap_reached_us()):
        axes.axvline(
            time_us / 1e6, color=CAUTION, ls="--", lw=1, label=None if n else "cap ran out"
        )
    # Linear below the tolerance and logarithmic above it, so that both ends can be read.
    axes.set_yscale("symlog", linthresh=tolerance_mm, linscale=1.2)
    ticks = tolerance_mm * np.array([0, 0.25, 0.5, 0.75, 1, 2, 5, 10, 20, 50, 100])
    axes.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    top_mm = 1.15 * max(tolerance_mm, residual_mm[real].max(), fixed_mm[real].max())
    axes.set(xlim=(0, record.end_us / 1e6), ylim=(0, top_mm))
    scale = f"\nlogarithmic above {tolerance_mm:g} mm" if top_mm > 1.2 * tolerance_mm else ""
    axes.set(xlabel="Scan time (s)", ylabel=f"Residual (mm){scale}")
    legend_above(figure)
    return figure


def plot_k_space(run: ScanResult) -> Figure:
    """The plane of the two phase encodings; what lies outside the sampled part stays blank."""
    figure = framed_figure(3.2, left=0.7, right=0.7, top=0.15)
    left, right = figure.subplots(1, 2, sharey=True, gridspec_kw={"wspace": 0.16})
    record, trains, shots = run.record, run.record.trains, run.record.shots
    by_shot = np.empty(shots.weights.shape)
    by_shot[trains.shot[trains.kept]] = run.residuals_mm[0][trains.kept]
    top_mm = max(by_shot.max(), 0.01)
    _show_lines(left, record, by_shot, "Residual (mm)", cmap="viridis", vmin=0, vmax=top_mm)
    weight = np.log10(np.maximum(shots.weights / shots.weights.max(), 1e-4))
    _show_lines(right, record, weight, "Weight (log₁₀ of the largest)", cmap="magma")
    left.set_ylabel("Slice" if len(record.slices.train) else "Partition")
    return figure


def _show_lines(axes: Axes, record: ScanRecord, values: Any, label: str, **style: Any) -> None:
    lines = record.shots.lines[record.shots.carries_line]
    # A line also fills the skipped ones beside it, whose stripes would show as moiré.
    (xs, across), (ys, up) = (np.unique(indices, return_inverse=True) for indices in lines.T)
    plane = np.full((len(ys), len(xs)), np.nan)
    plane[up, across] = values[record.shots.carries_line]
    extent = (xs[0] - 0.5, xs[-1] + 0.5, ys[0] - 0.5, ys[-1] + 0.5)
    plane = plane[np.ix_(_nearest(ys), _nearest(xs))]
    image = axes.imshow(
        plane, origin="lower", extent=extent, aspect="auto", interpolation="none", **style
    )
    axes.figure.colorbar(image, label=label, fraction=0.06, pad=0.03)
    axes.set_xlabel("Phase-encoding line")


def _nearest(sampled: Integers) -> Integers:
    """For each index from the first to the last, the place of the nearest sampled one."""
    every = np.arange(sampled[0], sampled[-1] + 1)
    return np.searchsorted((sampled[1:] + sampled[:-1]) / 2, every)


def plot_budget(causes_mm: dict[str, float], residual_mm: float) -> Figure:
    """The RMS of each cause, above that of the residual."""
    figure = framed_figure(0.9 + 0.3 * len(causes_mm), left=2.85, top=0.05)
    axes = figure.subplots()
    rows = {cause.capitalize(): mm for cause, mm in causes_mm.items()} | {"Residual": residual_mm}
    bars = axes.barh(list(rows), list(rows.values()), color=[SERIES[1]] * len(causes_mm) + [DESIGN])
    axes.bar_label(bars, [millimetres(mm) for mm in rows.values()], padding=4)
    axes.invert_yaxis()
    axes.set(xlabel="RMS (mm)", xlim=(0, 1.15 * max(*rows.values(), 0.01)))
    return figure


def plot_snapshot(snapshot: Snapshot, aligned: Image) -> Figure:
    """Two planes of the reference, the navigator, and their difference before and after."""
    reference = snapshot.reference
    gain = reference.sum() / snapshot.moving.sum()
    moving, aligned = gain * snapshot.moving, gain * aligned
    white = float(np.percentile(reference, 99.8))
    panels = {
        "Reference": (reference, "gray", 0, white),
        "Navigator": (moving, "gray", 0, white),
        "Difference before": (moving - reference, "RdBu_r", -white / 2, white / 2),
        "Difference after": (aligned - reference, "RdBu_r", -white / 2, white / 2),
    }
    size_mm = np.diag(snapshot.affine)[:3] * reference.shape
    scale = _PANEL_INCHES / size_mm.max()
    bottom = scale * (size_mm[1] + size_mm[2]) + 0.1
    montage = Montage(bottom + 0.26)
    for axis, plane in _PLANES.items():
        width, height = scale * np.delete(size_mm, axis)
        bottom -= height + 0.05
        for column, (title, (volume, colours, low, high)) in enumerate(panels.items()):
            middle = 0.3 + (_PANEL_INCHES + 0.1) * (column + 0.5)
            montage.show(
                volume.take(volume.shape[axis] // 2, axis),
                (middle - width / 2, bottom, width, height),
                above=title if axis == 2 else "",
                beside="" if column else plane,
                cmap=colours,
                vmin=low,
                vmax=high,
            )
    return montage.figure


def plot_head(
    preview: HeadPreview, navigator_fov_mm: Sequence[float] | None, sequence_fov_mm: Sequence[float]
) -> Figure:
    """Both fields of view are sizes along x, y and z, about the isocentre."""
    fovs = (
        {"Navigator FOV": (np.array(navigator_fov_mm), NAVIGATOR, "-")} if navigator_fov_mm else {}
    )
    fovs["Sequence FOV"] = np.array(sequence_fov_mm), DESIGN, "--"
    planes = {"Sagittal": preview.sagittal, "Coronal": preview.coronal, "Axial": preview.axial}
    colours = np.array([to_rgb(_TISSUES[tissue][1]) for tissue in TISSUES]) / 255
    reach_mm = 22 + max(np.abs(preview.extents_mm).max(), *(f[0].max() / 2 for f in fovs.values()))
    figure = new_figure(3.8)
    for normal, (axes, title) in enumerate(zip(figure.subplots(1, 3), planes, strict=True)):
        across, up = (axis for axis in range(3) if axis != normal)
        picture = np.clip(planes[title].T @ colours, 0, 1)
        extent = tuple(preview.extents_mm[[across, up]].ravel())
        axes.imshow(picture, origin="lower", extent=extent, interpolation="none")
        for size_mm, colour, style in fovs.values():
            width, height = size_mm[[across, up]]
            corner = (-width / 2, -height / 2)
            axes.add_patch(
                Rectangle(corner, width, height, fill=False, ec=colour, ls=style, lw=1.4)
            )
        name_sides(axes, (-reach_mm, -reach_mm, 2 * reach_mm, 2 * reach_mm), normal, color="white")
        limits = (-reach_mm, reach_mm)
        axes.set(title=title, xlim=limits, ylim=limits, facecolor="black")
        axes.set(xlabel=f"{'xyz'[across]} (mm)", ylabel=f"{'xyz'[up]} (mm)")
    handles = [
        *(Patch(color=colour, label=name) for name, colour in _TISSUES.values()),
        *(Line2D([], [], color=c, ls=style, label=name) for name, (_, c, style) in fovs.items()),
    ]
    if preview.softness is not None:
        handles += draw_softness(figure.axes[0], preview.softness, preview.extents_mm[1:])
    figure.legend(handles=handles, loc="outside lower center", ncols=5, columnspacing=1.2)
    return figure
