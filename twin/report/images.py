"""Images beside their still reference, and CSF's signal from shot to shot."""

import math
import textwrap
from collections.abc import Mapping
from itertools import compress
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from motion_models.poses import Floats
from twin.anatomy.grid import Image
from twin.imaging.result import PLANE_AXES, Planes, ScanImage
from twin.imaging.sampling import MIN_VOXELS
from twin.report import plots
from twin.report.colours import CAUTION, DESIGN, GOOD, INK, ON_IMAGE
from twin.report.plots import WIDTH_INCHES
from twin.report.words import short
from twin.scanner.record import DUMMY, ScanRecord

_NAME_LETTERS = 18
_GAIN = 4
_IN_A_ROW = 3
_DETAIL_MM = 64.0
_WIDEST = 1.7
_MOST_CONTRASTS = 6
_LONGEST_T1_MS = 3500
_BESIDE_INCHES, _GAP_INCHES = 0.38, 0.03


def shown_plane(planes: Planes) -> str:
    """The name of the plane that shows the artefacts best."""
    [axis] = planes.get("shown_axis", [PLANE_AXES["axial"]])
    return next(name for name, cuts in PLANE_AXES.items() if cuts == axis)


def plot_side_by_side(reference: Planes, arms: Mapping[str, Planes]) -> Figure:
    """The still head and each arm, large and in one plane, each above an enlarged detail."""
    name = shown_plane(reference)
    panels = {"Still head": reference[name]} | {label: arm[name] for label, arm in arms.items()}
    voxel_mm = np.delete(reference["voxel_mm"], PLANE_AXES[name]).astype(np.float64)
    grey = _grey_scale(reference)
    detail = _detail(reference[name] - grey["vmin"], voxel_mm)
    size_mm, detail_mm = (
        voxel_mm * plane.shape for plane in (reference[name], reference[name][detail])
    )
    columns = min(len(panels), _IN_A_ROW + (len(panels) > 2 * _IN_A_ROW or len(panels) == 4))
    width = min(WIDTH_INCHES / columns - _GAP_INCHES, 4.2 * size_mm[0] / size_mm[1])
    height, below = (width * mm[1] / mm[0] for mm in (size_mm, detail_mm))
    row_inches, rows = height + below + _GAP_INCHES + 0.34, math.ceil(len(panels) / columns)
    montage = plots.Montage(rows * row_inches)
    margin = (WIDTH_INCHES - columns * (width + _GAP_INCHES)) / 2
    inches = np.array([width, height]) / reference[name].shape
    start, stop = np.transpose([(part.start, part.stop) for part in detail]) * inches
    for number, (label, values) in enumerate(panels.items()):
        row, column = divmod(number, columns)
        left, bottom = margin + column * (width + _GAP_INCHES), (rows - 1 - row) * row_inches
        montage.show(values[detail], (left, bottom, width, below), **grey)
        box = (left, bottom + below + _GAP_INCHES, width, height)
        title = short(label, round(13 * width))
        montage.show(values, box, title, **grey)
        plots.name_sides(montage.axes, box, PLANE_AXES[name], color=ON_IMAGE, size=8)
        corner = (left + start[0], box[1] + start[1])
        montage.axes.add_patch(Rectangle(corner, *stop - start, fill=False, color=ON_IMAGE, lw=0.7))
    return montage.figure


def plot_pair(panels: Mapping[str, tuple[Planes, Planes]]) -> Figure:
    """Under each title one large plane of an image, on the grey scale of its still reference."""
    sizes_mm = np.array([_size_mm(still, shown_plane(still)) for still, _ in panels.values()])
    shapes = sizes_mm[:, 0] / sizes_mm[:, 1]
    height = (WIDTH_INCHES - _GAP_INCHES) / shapes.sum()
    montage, left = plots.Montage(height + 0.4), 0.0
    for (title, (still, image)), width in zip(panels.items(), height * shapes, strict=True):
        name, box = shown_plane(still), (left, 0, width, height)
        montage.show(image[name], box, **_grey_scale(still))
        title = short(title, round(7 * width))
        montage.axes.text(left + width / 2, height + 0.1, title, ha="center", size=16)
        plots.name_sides(montage.axes, box, PLANE_AXES[name], color=ON_IMAGE, size=12)
        left += width + _GAP_INCHES
    return montage.figure


def _grey_scale(reference: Planes) -> dict[str, Any]:
    [black], [white] = reference.get("black", [0]), reference["white"]
    return {"cmap": "gray", "vmin": float(black), "vmax": float(white)}


def _detail(still: Image, voxel_mm: Floats) -> tuple[slice, ...]:
    """A box up and to the left of the head's middle, where cortex meets white matter.

    The still image alone places it, so that no arm's worst spot is picked.
    """
    head = np.argwhere(still >= 0.3 * np.percentile(still, 99))
    centre = head.mean(axis=0) + head.std(axis=0) * [-0.85, 0.9]
    counts = np.clip(np.rint(_DETAIL_MM * np.array([1, 0.75]) / voxel_mm), 1, still.shape)
    first = np.clip(np.rint(centre - counts / 2), 0, still.shape - counts)
    return tuple(map(slice, first.astype(int), (first + counts).astype(int)))


def plot_images(reference: Planes, arms: Mapping[str, Planes], only: str = "") -> Figure:
    """A row of three planes, or only one, for the reference and each arm, with its difference.

    All share the reference's grey scale. Of 2D slices, two planes are cuts across them. A single
    slice has only its own plane.
    """
    names = [name for name in PLANE_AXES if min(reference[name].shape) >= MIN_VOXELS]
    names = [only] if only else names
    sizes_mm = np.array([_shown_mm(reference, name) for name in names])
    shapes = np.tile(sizes_mm[:, 0] / sizes_mm[:, 1], 2)
    height = min((WIDTH_INCHES - _BESIDE_INCHES - _GAP_INCHES * len(shapes)) / shapes.sum(), 3.2)
    lefts = np.cumsum([0, *(height * shapes + _GAP_INCHES)])
    lefts += max((WIDTH_INCHES - lefts[-1]) / 2, _BESIDE_INCHES)
    montage = plots.Montage((height + _GAP_INCHES) * (len(arms) + 1) + 0.26)
    grey = _grey_scale(reference)
    black = grey["vmin"]
    for row, (label, planes) in enumerate([("Still head", reference), *arms.items()]):
        bottom = (height + _GAP_INCHES) * (len(arms) - row)
        label = _row_name(label)
        panels = [(name, planes[name]) for name in names]
        if row:
            panels += [(n, black + _GAIN * np.abs(planes[f"{n}_difference"])) for n in names]
        for column, (name, values) in enumerate(panels):
            box = (lefts[column], bottom, height * shapes[column], height)
            title = "" if row else _title(reference, name)
            shown = montage.show(values, box, title, "" if column else label, **grey)
            plots.name_sides(montage.axes, box, PLANE_AXES[name], color=ON_IMAGE, size=7)
    left, bottom = lefts[len(names)], (height + _GAP_INCHES) * len(arms)
    width = lefts[-1] - left
    key = f"Difference × {_GAIN}, without noise"
    montage.axes.text(left + width / 2, bottom + 0.05, key, ha="center")
    bar = (left + 0.15 * width, bottom + 0.8 * height, 0.7 * width, 0.12)
    scale = montage.axes.inset_axes(bar, transform=montage.axes.transData)
    label = "Uniform image" if black else "Signal (share of water's M0)"
    montage.figure.colorbar(shown, scale, orientation="horizontal", label=label)
    return montage.figure


def plot_contrasts(reference: Planes, arms: Mapping[str, Planes]) -> Figure:
    """A row for the reference and each arm, with one plane of each contrast and of any T1 map.

    Each contrast has a grey scale of its own, so that late echoes show as well as early ones.
    """
    name, times_ms = shown_plane(reference), reference["ti_te_ms"]
    shown = np.unique(np.linspace(0, len(times_ms) - 1, _MOST_CONTRASTS).round().astype(int))
    differ = np.ptp(times_ms, axis=0) > 0
    titles = [
        ", ".join(
            f"{k} {ms:.4g} ms" for k, ms in compress(zip(("TI", "TE"), row, strict=True), differ)
        )
        or f"Contrast {number + 1}"
        for number, row in zip(shown, times_ms[shown], strict=True)
    ]
    styles = [
        {"cmap": "gray", "vmin": 0, "vmax": 1.2 * np.percentile(reference["contrasts"][..., n], 99)}
        for n in shown
    ]
    if "t1" in reference:
        titles.append(f"T1 map, 0 to {_LONGEST_T1_MS} ms")
        styles.append({"cmap": "magma", "vmin": 0, "vmax": _LONGEST_T1_MS})
    across_mm, up_mm = _shown_mm(reference, name)
    width = (WIDTH_INCHES - _BESIDE_INCHES) / len(titles) - _GAP_INCHES
    height = min(width * up_mm / across_mm, 2.6)
    width = height * across_mm / up_mm
    left = max((WIDTH_INCHES - len(titles) * (width + _GAP_INCHES)) / 2, _BESIDE_INCHES)
    montage = plots.Montage((height + _GAP_INCHES) * (len(arms) + 1) + 0.26)
    for row, (label, planes) in enumerate([("Still head", reference), *arms.items()]):
        panels = [planes["contrasts"][..., n] for n in shown]
        panels += [planes["t1"]] if "t1" in planes else []
        bottom = (height + _GAP_INCHES) * (len(arms) - row)
        for column, (values, title, style) in enumerate(zip(panels, titles, styles, strict=True)):
            box = (left + column * (width + _GAP_INCHES), bottom, width, height)
            beside = "" if column else _row_name(label)
            montage.show(values, box, "" if row else title, beside, **style)
            plots.name_sides(montage.axes, box, PLANE_AXES[name], color=ON_IMAGE, size=7)
    return montage.figure


def _row_name(label: str) -> str:
    return textwrap.fill(label, _NAME_LETTERS, max_lines=2, placeholder="…")


def plot_slices(image: ScanImage, axis: int) -> Figure:
    """Every slice with its number, on the reference's grey scale."""
    slices = np.moveaxis(image.image, axis, 0)
    (count, across, up), voxel_mm = slices.shape, np.delete(np.diag(image.affine)[:3], axis)
    columns = min(count, math.ceil(math.sqrt(1.2 * count)))
    rows = math.ceil(count / columns)
    tiles = np.pad(slices, ((0, rows * columns - count), (0, 0), (0, 0)))
    sheet = tiles.reshape(rows, columns, across, up)[::-1].transpose(1, 2, 0, 3)
    size_mm = voxel_mm * (across * columns, up * rows)
    width, height = size_mm * min(WIDTH_INCHES / size_mm[0], 12 / size_mm[1])
    montage, left = plots.Montage(height), (WIDTH_INCHES - width) / 2
    white = float(image.reference_planes["white"][0])
    sheet = sheet.reshape(columns * across, rows * up)
    montage.show(sheet, (left, 0, width, height), cmap="gray", vmin=0, vmax=white)
    for index in range(count):
        row, column = divmod(index, columns)
        x, y = left + width * (column + 0.03) / columns, height * (1 - (row + 0.03) / rows)
        montage.axes.text(x, y, str(index), color=ON_IMAGE, size=8, va="top")
    return montage.figure


def _size_mm(planes: Planes, name: str) -> Floats:
    voxel_mm = np.delete(planes["voxel_mm"], PLANE_AXES[name])
    return np.multiply(voxel_mm, planes[name].shape, dtype=np.float64)


def _shown_mm(planes: Planes, name: str) -> Floats:
    """A cut across a thin slab is stretched, so that its slices can be told apart."""
    across_mm, up_mm = _size_mm(planes, name)
    if across_mm < up_mm / _WIDEST:
        across_mm = up_mm
    return np.array([across_mm, max(up_mm, across_mm / _WIDEST)])


def _title(planes: Planes, name: str) -> str:
    is_stretched = any(_shown_mm(planes, name) > _size_mm(planes, name))
    return f"{name.capitalize()}, stretched" if is_stretched else name.capitalize()


def plot_csf(record: ScanRecord, csf_signal: Floats, is_flair: bool) -> Figure:
    """CSF's signal in each train that acquired data. A FLAIR is meant to null it."""
    figure = plots.framed_figure(2.4)
    axes = figure.subplots()
    trains, slices = record.trains, record.slices
    train, start_us = slices.train, slices.start_us
    if not len(train):
        train, start_us = np.arange(len(trains.shot)), trains.start_us
    kept, size = trains.kept[train], 2 if len(slices.train) else 3.5
    replaced = (trains.shot[train] != DUMMY) & ~kept
    axes.axhline(0, color=INK, linewidth=0.6)
    if is_flair:
        axes.axhspan(-10, 10, color=GOOD, alpha=0.15, linewidth=0, label="within 10%")
    for rows, colour, name in ((kept, DESIGN, "kept"), (replaced, CAUTION, "replaced")):
        times_s = start_us[rows] / 1e6
        axes.plot(times_s, 100 * csf_signal[rows], "o", ms=size, color=colour, label=name)
    axes.set(xlim=(0, record.end_us / 1e6), xlabel="Scan time (s)")
    axes.set_ylabel("CSF (% of white matter)")
    plots.legend_above(figure)
    return figure
