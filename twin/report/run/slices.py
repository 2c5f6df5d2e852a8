"""What the report of a scan of 2D slices has beside that of any scan."""

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.figure import Figure

from twin.report.page import Plot, Section
from twin.report.plots import BLUE, GREEN, GREY, INK, ORANGE, PINK, RED, framed_figure, legend_above
from twin.scan.result import ScanResult
from twin.scanner.record import DUMMY, NEVER, ScanRecord

if TYPE_CHECKING:
    import pandas as pd


def tr_section(run: ScanResult) -> Section:
    """In place of the plot of one shot."""
    text, layout = "An early TR, as it was played.", run.summary["slice_layout"]
    if layout["inversion_ms"]:
        text += " A line joins each inversion to its train, which may lie in the next TR."
    return Section("One TR", text, Plot("timing", partial(plot_tr, run.record, layout)))


def slice_sections(run: ScanResult) -> list[Section]:
    """The residual by slice, and the images across and of the slices; none for a 3D scan."""
    if (table := run.slices) is None:
        return []
    text = (
        "The RMS over each slice's kept lines. It is split about that slice's centre, so a nod "
        "also moves the outer slices within their plane."
    )
    layout = run.summary["slice_layout"]
    plot = Plot("residual-slices", partial(plot_by_slice, table, layout["axis"]))
    sections = [Section("Residual by slice", text, plot)]
    if run.image and len(table) > 1:
        from twin.report.images import plot_images, plot_slices

        cut = "coronal" if layout["axis"] == "x" else "sagittal"
        planes = run.image.reference_planes, {"This scan": run.image.planes}
        text = (
            "Motion through the slices shows as bands. The difference is from a still head that "
            "lies as far through them as this one did on average."
        )
        plot = Plot("cut", partial(plot_images, *planes, cut))
        sections.append(Section("A cut across the slices", text, plot))
        plot = Plot("slices", partial(plot_slices, run.image, "xyz".index(layout["axis"])))
        sections.append(Section("Every slice", "As reconstructed, and not aligned.", plot))
    return sections


def plot_tr(record: ScanRecord, layout: dict[str, Any]) -> Figure:
    """A row for each slice, with its inversion and train, and the tracker's work below."""
    trains, played, navigators = record.trains, record.slices, record.navigators
    has_data = trains.shot != DUMMY
    # The reference navigator has no registration to show.
    index = int(np.argmax(has_data * (1 + (trains.shot_start_us > navigators.start_us[0]))))
    zero_us = trains.shot_start_us[index]
    length_ms = (np.append(trains.shot_start_us, record.end_us)[index + 1] - zero_us) / 1000
    figure = framed_figure(min(2.6 + 0.07 * len(layout["centres_mm"]), 6))
    upper, lower = figure.subplots(
        2, sharex=True, height_ratios=[figure.get_figheight() - 1.4, 0.5]
    )

    def ms(time_us: Any) -> Any:
        return (time_us - zero_us) / 1000

    def bars(axes: Any, at: Any, start_ms: Any, long_ms: Any, name: str, colour: str) -> None:
        shown = (start_ms + long_ms > 0) & (start_ms < length_ms)
        if shown.any():
            at, long_ms = (np.broadcast_to(v, shown.shape)[shown] for v in (at, long_ms))
            label = f"{name} {long_ms[0]:.0f} ms"
            axes.barh(at, long_ms, 0.9, start_ms[shown], fc=colour, ec=colour, lw=0.8, label=label)

    near = np.abs(played.train - index) <= 1
    slices, train_ms = played.slice[near], ms(played.start_us[near])
    if layout["inversion_ms"]:
        inversion_ms = ms(played.inversion_us[near])
        upper.hlines(slices, inversion_ms, train_ms, color=GREY, linewidth=0.6, zorder=0)
        bars(upper, slices, inversion_ms, layout["inversion_ms"], "inversion", PINK)
    bars(upper, slices, train_ms, layout["train_ms"], "train", BLUE)

    start_ms = ms(navigators.start_us)
    within = (start_ms >= 0) & (start_ms < length_ms)
    if record.has_navigators:
        for start, end in zip(start_ms[within], ms(navigators.end_us[within]), strict=True):
            upper.axvspan(start, end, color=ORANGE, alpha=0.25, linewidth=0)
        bars(lower, 1, start_ms, ms(navigators.end_us) - start_ms, "navigator", ORANGE)
        for is_late, name, colour in ((False, "registration", GREEN), (True, "late result", RED)):
            rows = (navigators.result_us != NEVER) & (navigators.late == is_late)
            begun_ms = ms(navigators.registration_start_us[rows])
            bars(lower, 0, begun_ms, ms(navigators.result_us[rows]) - begun_ms, name, colour)
        lower.set_yticks([1, 0], ["Navigator", "Computer"])
    elif record.has_frames:
        taken_ms = ms(record.fov.time_us)
        taken_ms = taken_ms[(taken_ms >= 0) & (taken_ms < length_ms)]
        lower.vlines(start_ms[within], 0.6, 1.4, color=ORANGE, linewidth=0.4)
        lower.vlines(taken_ms, -0.4, 0.4, color=GREEN, linewidth=0.8)
        lower.set_yticks([1, 0], ["Frames", "FOV updates"])
    else:
        lower.set_yticks([0.5], ["No tracker"])
    figure.subplots_adjust(hspace=0.05)
    upper.yaxis.get_major_locator().set_params(integer=True, min_n_ticks=1)
    upper.set(ylabel="Slice", ylim=(-1, len(layout["centres_mm"])))
    lower.set(xlim=(0, length_ms), ylim=(-0.6, 1.6), xlabel="Time from the start of the TR (ms)")
    legend_above(figure)
    return figure


def plot_by_slice(table: "pd.DataFrame", axis: str) -> Figure:
    """The residual and its two parts, above each slice's SSIM if there is an image."""
    has_image = "image_ssim" in table
    figure = framed_figure(4.2 if has_image else 2.9)
    rows = figure.subplots(
        1 + has_image, sharex=True, squeeze=False, height_ratios=[2, 1][: 1 + has_image]
    )[:, 0]
    parts = {
        "rms": ("whole", INK),
        "in_plane": ("in-plane", BLUE),
        "through_plane": ("through-plane", RED),
    }
    for key, (name, colour) in parts.items():
        rows[0].plot(
            table["centre_mm"], table[f"residual_{key}_mm"], "o-", ms=3.5, color=colour, label=name
        )
    rows[0].set(ylabel="Residual (mm)", ylim=(0, max(rows[0].get_ylim()[1], 0.01)))
    if has_image:
        rows[1].plot(table["centre_mm"], table["image_ssim"], "o-", ms=3.5, color=INK)
        rows[1].set(ylabel="Image SSIM", ylim=(min(rows[1].get_ylim()[0], 0.99), None))
    rows[-1].set_xlabel(f"Centre of the slice along {axis} (mm)")
    legend_above(figure)
    return figure
