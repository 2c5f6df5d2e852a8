"""Writes a document as Markdown. Users' text stays text."""

import re
from collections.abc import Iterator, Sequence

from twin.report.document import Document, Section

_MARKS = re.compile(r"[\\`*\[\]<>|&~$#!@]|(?<!\w)_|_(?!\w)|(?<=_)_|:(?=//)|(?<=www)\.|^[-+=](?!\d)")


def markdown_of(document: Document) -> str:
    """The title, the warnings and the sections. The verdict and plots are left out."""
    parts = [f"# {_text(document.title)}", _text(document.subtitle)]
    warnings = [Section("Warnings", bullets=document.warnings)] if document.warnings else []
    for section in (*warnings, *document.sections):
        parts += _section(section)
    return "\n\n".join(filter(None, parts)) + "\n"


def _section(section: Section) -> Iterator[str]:
    yield section.title and f"## {_text(section.title)}"
    yield _text(section.text)
    yield "\n".join(f"- {_text(bullet)}" for bullet in section.bullets)
    if (table := section.table) and table.rows:
        header = table.header or [""] * len(table.rows[0])
        yield "\n".join([_row(header), "|---" * len(header) + "|", *map(_row, table.rows)])
    if code := section.code.rstrip():
        fence = "`" * max([3, *(len(ticks) + 1 for ticks in re.findall("`+", code))])
        yield f"{fence}\n{code}\n{fence}"


def _row(cells: Sequence[object]) -> str:
    return f"| {' | '.join(_text(str(cell)) for cell in cells)} |"


def _text(text: str) -> str:
    """One line, in which nothing is markup, a link or a control character."""
    line = " ".join("".join(c if c.isprintable() else " " for c in text).split())
    return re.sub(r"^(\d+)([.)])(?= |$)", r"\1\\\2", _MARKS.sub(r"\\\g<0>", line))
