"""Shows a document in the terminal, and a command's other lines.

Results go to standard output and progress to standard error. Users' text stays text.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich import table as rich_table
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.text import Text

from twin.report.document import Column, Document, Phrase, Section, ValueWithInterval

_CONTROLS = dict.fromkeys((*range(32), *range(127, 160)), "\N{REPLACEMENT CHARACTER}")
del _CONTROLS[ord("\n")]


def print_document(document: Document) -> None:
    """Print the answer, the verdict, the warnings, the brief and the notes."""
    if document.answer:
        say(document.answer, "bold")
    if not document.ends_with_verdict:
        say(document.verdict, "" if document.answer else "bold")
        warn(document.warnings)
    for section in document.brief:
        _print_section(section)
    if document.ends_with_verdict:
        warn(document.warnings)
        say(document.verdict, "bold")
    for note in document.notes:
        say(note, "dim")


def _print_section(section: Section) -> None:
    if section.table:
        print_table(section.table.rows, section.table.header, section.title)
    for line in filter(None, (section.text, *(f"- {b}" for b in section.bullets), section.code)):
        say(line)


def print_table(
    rows: Iterable[Sequence[object]], header: Sequence[object] = (), title: str = ""
) -> None:
    """Print rows of cells, within the terminal's width."""
    layouts = {n: c.in_terminal for n, c in enumerate(header) if isinstance(c, Column)}
    names, *lines = (_line(row, layouts) for row in (header, *rows))
    table = rich_table.Table(
        title=_plain(title, "bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_header=bool(header),
        padding=(0, 1, 0, 0),
    )
    for name in names:
        table.add_column(_plain(name), overflow="fold")
    for line in lines:
        table.add_row(*map(_plain, line))
    console = Console()
    unwrapped = console.measure(table, options=console.options.update_width(999)).maximum
    if header and unwrapped > console.width:  # Names stay whole, and numbers wrap first.
        longest = max(len(line[0]) for line in (names, *lines))
        table.columns[0].width = min(longest, console.width // 3)
    console.print(table)


def _line(row: Sequence[object], layouts: Mapping[int, str]) -> list[str]:
    """A row's texts, with each column laid out as it asks."""
    texts: list[str] = []
    for n, cell in enumerate(row):
        text = cell.short if isinstance(cell, Phrase) else str(cell)
        if isinstance(cell, ValueWithInterval) and layouts.get(n) == "without intervals":
            text = cell.text + cell.star
        if layouts.get(n) == "below":
            texts[-1] += f"\n{text}"
        elif layouts.get(n) != "hidden":
            texts.append(text)
    return texts


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    """Print a line, unbroken so that paths in it can be copied."""
    Console(stderr=stderr).print(_plain(text, style), soft_wrap=True)


def warn(notes: Iterable[str], *, stderr: bool = False) -> None:
    """Print warnings, which show as such without colour too."""
    for note in notes:
        say(f"warning: {note}", "yellow", stderr=stderr)


def _plain(text: str, style: str = "") -> Text:
    """Text in which neither markup nor terminal escape codes act."""
    return Text(text.translate(_CONTROLS), style=style)


@contextmanager
def progress_bar(description: str) -> Iterator[Callable[[int, int], None]]:
    """Yield a function of (done, total) that moves a bar, where there is a terminal to show it."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda done, total: None
        return
    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(),
        console=console,
        transient=True,
    ) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
