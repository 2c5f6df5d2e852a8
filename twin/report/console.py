"""The terminal, and how numbers are put into words there and on pages.

Results go to standard output and progress to standard error. Users' text stays text."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn
from rich.table import Table
from rich.text import Text

FACT_HEADER = ("Sequence key", "Value", "Label", "Source")
TRACKER_HEADER = ("Tracker key", *FACT_HEADER[1:])
_CONTROLS = dict.fromkeys((*range(32), *range(127, 160)), "\N{REPLACEMENT CHARACTER}")
del _CONTROLS[ord("\n")]


def clock(seconds: float) -> str:
    """Minutes and seconds, as a console shows a scan's time."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02d}"


def millimetres(value: float | None) -> str:
    """A length to the micrometre when it is small, with its unit."""
    if value is None:
        return "none"
    return f"{value:.3f} mm" if abs(value) < 1 else f"{value:.2f} mm"


def count(many: int, noun: str) -> str:
    """A number with its noun."""
    return f"{many:,} {noun}{'' if many == 1 else 's'}"


def fact_rows(facts: dict[str, dict[str, Any]]) -> list[tuple[str, str, str, str]]:
    """A sequence's labelled values, as rows under `FACT_HEADER`."""
    return [(key, _value(f["value"]), f["label"], f["source"]) for key, f in facts.items()]


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_value, value))
    if isinstance(value, dict):
        return "; ".join(f"{key} {_value(entry)}" for key, entry in value.items())
    if isinstance(value, bool) or value is None:
        return "null" if value is None else str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def number(value: float | None, sign: str = "") -> str:
    """To about three significant digits."""
    if value is None:
        return "none"
    value = round(value, 12)  # A still head leaves 1e-14 mm of rounding.
    if abs(value) >= 999.5:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.1g}" if 0 < abs(value) < 1e-4 else f"{value:{sign}.3g}" if value else "0"


def plain(text: object, style: str = "") -> Text:
    """Text in which neither markup nor terminal escape codes act."""
    return Text(str(text).translate(_CONTROLS), style=style)


def say(text: str, style: str = "", *, stderr: bool = False) -> None:
    """Print a line, unbroken so that paths in it can be copied."""
    Console(stderr=stderr).print(plain(text, style), soft_wrap=True)


def warn(notes: Iterable[str], *, stderr: bool = False) -> None:
    """Print warnings, which show as such without colour too."""
    for note in notes:
        say(f"warning: {note}", "yellow", stderr=stderr)


def point_to(assumptions: Sized) -> None:
    """One line in place of the assumptions."""
    say(f"This rests on {count(len(assumptions), 'assumption')}; the report lists them.", "dim")


def print_table(
    rows: Iterable[Sequence[object]], header: Sequence[str] = (), title: str = ""
) -> None:
    """Print rows of text."""
    table = Table(
        title=plain(title, "bold") if title else None,
        title_justify="left",
        box=box.SIMPLE_HEAD,
        show_header=bool(header),
        padding=(0, 1, 0, 0),
    )
    for name in header:
        table.add_column(plain(name), overflow="fold")
    for row in (rows := list(rows)):
        table.add_row(*map(plain, row))
    console = Console()
    unwrapped = console.measure(table, options=console.options.update_width(999)).maximum
    if header and unwrapped > console.width:  # Names stay whole, and numbers wrap first.
        longest = max(len(str(row[0])) for row in (header, *rows))
        table.columns[0].width = min(longest, console.width // 3)
    console.print(table)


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
