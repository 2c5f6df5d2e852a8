"""One look for every plot."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import LogLocator, NullFormatter

from twin.report.colours import SERIES

WIDTH_INCHES = 9.6

Box = tuple[float, float, float, float]

_STYLE: Any = {
    "axes.prop_cycle": cycler(color=SERIES),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.size": 10,
    "image.composite_image": False,  # Each image keeps its own pixels.
    "legend.frameon": False,
    "lines.linewidth": 1.3,
    "savefig.dpi": 150,
    "svg.fonttype": "none",  # Text stays text, and the reader's fonts have every script.
    "svg.hashsalt": "pmc-twin",
    "text.parse_math": False,  # An arm may be called "$5 to $10".
}


@contextmanager
def plot_style() -> Iterator[None]:
    """Make and save figures inside this; it leaves a user's own matplotlib settings alone."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not"
        )
        yield


class _ShownFigure(Figure):
    """A notebook shows a plain figure only once pyplot has been used."""

    def _repr_svg_(self) -> str:
        return svg_of(self).decode()


def new_figure(height_inches: float) -> Figure:
    """A figure as wide as the page, which makes room for its labels. It needs no display."""
    return _ShownFigure(figsize=(WIDTH_INCHES, height_inches), layout="constrained")


def framed_figure(
    height_inches: float, left: float = 1.2, right: float = 0.2, top: float = 0.42
) -> Figure:
    """A figure with these margins in inches. It is quicker, and plots over time line up."""
    figure = _ShownFigure(figsize=(WIDTH_INCHES, height_inches))
    figure.subplots_adjust(
        left / WIDTH_INCHES, 0.5 / height_inches, 1 - right / WIDTH_INCHES, 1 - top / height_inches
    )
    return figure


def legend_above(figure: Figure) -> None:
    """In the top margin of a `framed_figure`, five entries a row."""
    figure.legend(loc="upper center", ncols=5, columnspacing=1.2, handlelength=1.5, borderpad=0)


def series_colour(number: int) -> str:
    """The colour that tells this one from its neighbours, and says nothing more."""
    return SERIES[number % len(SERIES)]


def logarithmic(axes: Axes, which: str, steps: tuple[int, ...] = (1, 2, 5)) -> None:
    """Make the x or y axis logarithmic, with plain numbers at these steps of each decade."""
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    axis.set_major_locator(LogLocator(subs=steps, numticks=20))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_formatter(NullFormatter())


class Montage:
    """A figure of images, each in a box of (left, bottom, width, height) in inches."""

    def __init__(self, height_inches: float) -> None:
        self.figure = _ShownFigure(figsize=(WIDTH_INCHES, height_inches))
        self.axes = self.figure.add_axes(
            (0, 0, 1, 1), xlim=(0, WIDTH_INCHES), ylim=(0, height_inches)
        )
        self.axes.set_axis_off()

    def show(self, values: Any, box: Box, above: str = "", beside: str = "", **style: Any) -> Any:
        """An image indexed (across, up), with any names of its column and its row."""
        left, bottom, width, height = box
        if above:
            self.axes.text(left + width / 2, bottom + height + 0.08, above, ha="center")
        if beside:
            upright: Any = {"ha": "right", "va": "center", "ma": "center", "rotation": 90}
            self.axes.text(left - 0.05, bottom + height / 2, beside, size=9, **upright)
        extent = (left, left + width, bottom, bottom + height)
        return self.axes.imshow(
            values.T, origin="lower", extent=extent, aspect="auto", interpolation="none", **style
        )


def name_sides(axes: Axes, box: Box, normal: int, **style: Any) -> None:
    """Put L, R, P, A, I or S at each edge of a plane that cuts this axis."""
    left, bottom, width, height = box
    letters = "".join(ends for axis, ends in enumerate(("LR", "PA", "IS")) if axis != normal)
    places = (0.04, 0.5), (0.96, 0.5), (0.5, 0.045), (0.5, 0.945)
    for letter, (x, y) in zip(letters, places, strict=True):
        axes.text(left + x * width, bottom + y * height, letter, ha="center", va="center", **style)


def svg_of(figure: Figure) -> bytes:
    """The figure as SVG, the same bytes every time."""
    file = io.BytesIO()
    with plot_style():
        if engine := figure.get_layout_engine():  # Left in place, it has every figure drawn twice.
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(file, format="svg", metadata={"Date": None})
    return file.getvalue()
