"""What the report of a scan of 2D slices has beside that of any scan."""

from functools import partial
from typing import TYPE_CHECKING

from matplotlib.figure import Figure

from twin.report.colours import DESIGN, SERIES
from twin.report.document import Plot, Section
from twin.report.plots import framed_figure, legend_above
from twin.report.run.plots import plot_shot
from twin.scan.result import ScanResult

if TYPE_CHECKING:
    import pandas as pd


def tr_section(run: ScanResult) -> Section:
    """The section on one shot, as a scan of slices has it."""
    text, layout = "An early TR, as it was played.", run.summary["slice_layout"]
    if layout["inversion_ms"]:
        text += " A line joins each inversion to its train, which may lie in the next TR."
    return Section("One TR", text, Plot("timing", partial(plot_shot, run.record, run.summary)))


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


def plot_by_slice(table: "pd.DataFrame", axis: str) -> Figure:
    """The residual and its two parts, above each slice's SSIM if there is an image."""
    has_image = "image_ssim" in table
    figure = framed_figure(4.2 if has_image else 2.9)
    rows = figure.subplots(
        1 + has_image, sharex=True, squeeze=False, height_ratios=[2, 1][: 1 + has_image]
    )[:, 0]
    parts = {
        "rms": ("whole", DESIGN),
        "in_plane": ("in-plane", SERIES[1]),
        "through_plane": ("through-plane", SERIES[2]),
    }
    for key, (name, colour) in parts.items():
        rows[0].plot(
            table["centre_mm"], table[f"residual_{key}_mm"], "o-", ms=3.5, color=colour, label=name
        )
    rows[0].set(ylabel="Residual (mm)", ylim=(0, max(rows[0].get_ylim()[1], 0.01)))
    if has_image:
        rows[1].plot(table["centre_mm"], table["image_ssim"], "o-", ms=3.5, color=DESIGN)
        rows[1].set(ylabel="Image SSIM", ylim=(min(rows[1].get_ylim()[0], 0.99), None))
    rows[-1].set_xlabel(f"Centre of the slice along {axis} (mm)")
    legend_above(figure)
    return figure
