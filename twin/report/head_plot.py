"""A head's tissues in the fields of view, to confirm how it was read and placed."""

from collections.abc import Sequence

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from twin.anatomy.head import TISSUES
from twin.anatomy.preview import HeadPreview
from twin.report.plots import BLUE, GREEN, GREY, PINK, YELLOW, name_sides, new_figure

_TISSUES = {
    "fat": ("Fat", YELLOW),
    "white": ("White matter", "#e4e6e9"),
    "grey": ("Grey matter", GREY),
    "csf": ("CSF", BLUE),
    "other": ("Other", "#6b4a3f"),
}


def plot_head(
    preview: HeadPreview, navigator_fov_mm: Sequence[float], sequence_fov_mm: Sequence[float]
) -> Figure:
    """Both fields of view are sizes along x, y and z, about the isocentre."""
    fovs = {
        "Navigator FOV": (np.array(navigator_fov_mm), GREEN, "-"),
        "Sequence FOV": (np.array(sequence_fov_mm), PINK, "--"),
    }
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
        name_sides(axes, normal, color="white")
        limits = (-reach_mm, reach_mm)
        axes.set(title=title, xlim=limits, ylim=limits, facecolor="black")
        axes.set(xlabel=f"{'xyz'[across]} (mm)", ylabel=f"{'xyz'[up]} (mm)")
    handles = [
        *(Patch(color=colour, label=name) for name, colour in _TISSUES.values()),
        *(Line2D([], [], color=c, ls=style, label=name) for name, (_, c, style) in fovs.items()),
    ]
    figure.legend(handles=handles, loc="outside lower center", ncols=7, columnspacing=1.2)
    return figure
