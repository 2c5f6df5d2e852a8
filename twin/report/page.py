"""Shows a document as HTML: pages that need no other file, or a notebook's cell."""

import base64
from collections.abc import Iterable
from pathlib import Path

import jinja2

import twin
from twin.report import colours
from twin.report.document import Document, Section, Sheet
from twin.storage.results import ONE_PAGE, REPORT, new_file

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
)
_TEMPLATES.globals |= {"colours": colours, "version": twin.__version__}
_TEMPLATES.filters["base64"] = lambda svg: base64.b64encode(svg).decode()


def write_page(document: Document, folder: Path) -> None:
    """Write `report.html`, any `one-page.html` and each plot as SVG, in place of any there."""
    svgs = _svgs(document.sections)
    pages = {REPORT: _TEMPLATES.get_template("page.html").render(document=document, svgs=svgs)}
    if document.sheet:
        pages[ONE_PAGE] = one_page_html(document.sheet)
    files = {f"{name}.svg": svg for name, svg in svgs.items()}
    for name, content in (files | {name: html.encode() for name, html in pages.items()}).items():
        with new_file(folder / name, force=True) as draft:
            draft.write_bytes(content)


def one_page_html(sheet: Sheet) -> str:
    """A page that prints on one sheet of A4 or of Letter."""
    return _TEMPLATES.get_template("one-page.html").render(sheet=sheet, svgs=_svgs([sheet.picture]))


def notebook_html(document: Document) -> str:
    """The answer, the warnings and the main sections. With none of those, the brief."""
    sections = [section for section in document.sections if section.is_main] or document.brief
    return _TEMPLATES.get_template("notebook.html").render(document=document, sections=sections)


def _svgs(sections: Iterable[Section]) -> dict[str, bytes]:
    svgs = {}
    for plot in filter(None, (section.plot for section in sections)):
        from twin.report.plots import svg_of  # A page with no plot loads no matplotlib.

        svgs[plot.name] = svg_of(plot.figure())
    return svgs
