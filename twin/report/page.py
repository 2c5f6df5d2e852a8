"""A report: one HTML file that needs no other, and its plots as SVG files for slides."""

import base64
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

import twin
from twin.report.plots import plot_style, svg_of
from twin.storage.results import new_file


@dataclass(frozen=True)
class TextTable:
    """Rows of text."""

    rows: Sequence[Sequence[object]]
    header: Sequence[str] = ()


@dataclass(frozen=True)
class Plot:
    """A figure, drawn when the page is written and also saved as `NAME.svg`."""

    name: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class Section:
    """A heading with any of: a paragraph, a plot, a list, a table, folded plain text."""

    title: str
    text: str = ""
    plot: Plot | None = None
    bullets: Sequence[str] = ()
    table: TextTable | None = None
    code: str = ""


@dataclass(frozen=True)
class Page:
    """The verdict comes first. All text is escaped, so it may hold what users wrote."""

    title: str
    verdict: str
    sections: Sequence[Section]
    subtitle: str = ""
    warnings: Sequence[str] = ()
    headlines: Sequence[tuple[str, str]] = ()
    """Pairs of a value and its name."""


def draw(plots: Iterable[Plot]) -> dict[str, bytes]:
    """Each plot's SVG by its name."""
    with plot_style():
        return {plot.name: svg_of(plot.draw()) for plot in plots}


def files_of(page: Page, drawn: Mapping[str, bytes] | None = None) -> dict[str, bytes]:
    """`report.html` and the plots by their file names. Some may have been `drawn` already."""
    svgs = dict(drawn or {})
    svgs |= draw(s.plot for s in page.sections if s.plot and s.plot.name not in svgs)
    images = {name: base64.b64encode(svg).decode() for name, svg in svgs.items()}
    html = _template("page.html").render(page=page, images=images, version=twin.__version__)
    return {f"{name}.svg": svg for name, svg in svgs.items()} | {"report.html": html.encode()}


def write_page(page: Page, folder: Path) -> None:
    """Write `report.html` and the plots, in place of any that are there."""
    for name, content in files_of(page).items():
        with new_file(folder / name, force=True) as draft:
            draft.write_bytes(content)


def brief_html(page: Page, table: TextTable) -> str:
    """The verdict, the warnings and one table, for a notebook's cell."""
    return _template("brief.html").render(page=page, table=table)


def _template(name: str) -> jinja2.Template:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    ).get_template(name)
