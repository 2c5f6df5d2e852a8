"""Slices of a navigator before and after its registration."""

import numpy as np
from matplotlib.figure import Figure
from scipy.ndimage import affine_transform

from twin.analysis.snapshot import Snapshot
from twin.report.plots import new_figure

_PLANES = {2: "Axial (R →)", 0: "Sagittal (A →)"}


def plot_snapshot(snapshot: Snapshot) -> Figure:
    """Two planes of the reference, the navigator, and their difference before and after."""
    reference = snapshot.reference
    moving = snapshot.moving * reference.sum() / snapshot.moving.sum()
    to_moving = np.linalg.inv(snapshot.affine) @ snapshot.pose @ snapshot.affine
    aligned = affine_transform(moving, to_moving, order=3, mode="nearest")
    white = float(np.percentile(reference, 99.8))
    panels = {
        "Reference": (reference, "gray", 0, white),
        "Navigator": (moving, "gray", 0, white),
        "Difference before": (moving - reference, "RdBu_r", -white / 2, white / 2),
        "Difference after": (aligned - reference, "RdBu_r", -white / 2, white / 2),
    }
    size_mm = np.diag(snapshot.affine)[:3] * reference.shape
    figure = new_figure(2.3 * (1 + size_mm[2] / size_mm[1]) + 0.4)
    grid = figure.subplots(2, 4, height_ratios=list(size_mm[1:] / size_mm[:2]))
    for row, (axis, plane) in zip(grid, _PLANES.items(), strict=True):
        width_mm, height_mm = np.delete(size_mm, axis)
        for axes, (title, (volume, colours, low, high)) in zip(row, panels.items(), strict=True):
            image = volume.take(volume.shape[axis] // 2, axis).T
            extent = (0, width_mm, 0, height_mm)
            axes.imshow(
                image,
                colours,
                vmin=low,
                vmax=high,
                origin="lower",
                extent=extent,
                interpolation="none",
            )
            axes.set(xticks=[], yticks=[], title=title if axis == 2 else "", frame_on=False)
        row[0].set_ylabel(plane)
    return figure
