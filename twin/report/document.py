"""A document: what is shown of a result, as values that no renderer has to parse.

`console`, `page` and `markdown` render it. All text in it may be a user's, and stays text.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence, Sized
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from twin.metrics.table import number
from twin.report.colours import FAINT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Summary: TypeAlias = Mapping[str, Any]
"""A result's summary, or an entry of it, in any stored format."""

_MOST_DECIMALS = 5
_MOST_UNFOLDED, _MOST_PRINTED = 10, 60


@dataclass(frozen=True)
class ValueWithInterval:
    """A value with any interval. A star marks one that `differs` from its baseline."""

    value: float
    low: float | None = None
    high: float | None = None
    _: KW_ONLY
    sign: str = ""
    """"+" for a change, which always shows its sign."""
    differs: bool = False
    form: Callable[[float], str] | None = None
    """Writes the value. By default it is rounded to two digits of the interval's width."""
    end_form: Callable[[float], str] | None = None
    """Writes the interval's ends, which are rounded in that way too by default."""

    @property
    def text(self) -> str:
        """The value alone."""
        return (self.form or self._rounded)(self.value)

    @property
    def interval(self) -> str:
        """The interval in brackets, or nothing."""
        if self.low is None or self.high is None or self.low == self.high == self.value == 0:
            return ""
        form = self.end_form or self._rounded
        return f"({form(self.low)} to {form(self.high)})"

    @property
    def star(self) -> str:
        """The mark of a significant change, or nothing."""
        return "*" if self.differs else ""

    def __str__(self) -> str:
        return " ".join(filter(None, (self.text, self.interval))) + self.star

    def _rounded(self, one: float) -> str:
        """A number that would round to zero keeps a digit, so that its sign shows."""
        if self.low is None or self.high is None or not one:
            return number(one, self.sign)
        size = max(abs(self.low), abs(self.high), abs(self.value))
        decimals = 2 - math.floor(math.log10(size))
        if self.high > self.low:
            decimals = min(decimals, 1 - math.floor(math.log10(self.high - self.low)))
        if (decimals := max(decimals, 0)) <= _MOST_DECIMALS and round(one, decimals):
            return f"{one:{self.sign},.{decimals}f}"
        return f"{one:{self.sign}.1g}"


@dataclass(frozen=True)
class Phrase:
    """Words that have another form in the terminal, where there is little room."""

    text: str
    short: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Column:
    """A column that a narrow terminal puts below its neighbour, cuts or leaves out."""

    title: str
    in_terminal: Literal["below", "without intervals", "hidden"]

    def __str__(self) -> str:
        return self.title


@dataclass(frozen=True)
class Table:
    """Rows of cells. A cell is text, a count, a `ValueWithInterval` or a `Phrase`."""

    rows: Sequence[Sequence[object]]
    header: Sequence[str | Phrase | Column] = ()

    @property
    def has_stars(self) -> bool:
        """Whether any cell marks a significant change."""
        return any(
            isinstance(cell, ValueWithInterval) and cell.differs
            for row in self.rows
            for cell in row
        )


@dataclass(frozen=True)
class Plot:
    """A figure that is drawn only when it is needed. A page also saves it as `NAME.svg`."""

    name: str
    draw: Callable[[], "Figure"]

    def figure(self) -> "Figure":
        """Draw it, in the reports' style."""
        from twin.report.plots import plot_style

        with plot_style():
            return self.draw()


@dataclass(frozen=True)
class Section:
    """A heading with any of: a paragraph, a plot, a list, a table, and verbatim text."""

    title: str = ""
    text: str = ""
    plot: Plot | None = None
    _: KW_ONLY
    bullets: Sequence[str] = ()
    table: Table | None = None
    code: str = ""
    is_main: bool = False
    """Whether a notebook shows it."""

    @property
    def is_printed_whole(self) -> bool:
        """Whether its table unfolds on paper by itself, which one of over a page does not."""
        return self.is_main or not self.table or len(self.table.rows) <= _MOST_PRINTED

    def shown(self, entries: Sized) -> int:
        """How many of its rows or bullets a screen shows before the rest are unfolded."""
        most = _MOST_UNFOLDED * (1 + self.is_main)
        return len(entries) if len(entries) <= most else most // 2


@dataclass(frozen=True)
class Headline:
    """A figure in large type, what it is, and the colour of what it means."""

    value: str
    name: str
    colour: str = FAINT


@dataclass(frozen=True, kw_only=True)
class Sheet:
    """The one page: today against a proposal, for the person who decides."""

    title: str
    advice: str
    colour: str
    answer: str
    headlines: Sequence[Headline]
    outcomes: Section
    settings: Section
    picture: Section
    assumptions: Sequence[Section]
    """Each has a title and a text."""
    warnings: Sequence[str]
    small_print: Sequence[str]


@dataclass(frozen=True, kw_only=True)
class Document:
    """The verdict and the warnings, which every renderer shows, and what each shows after them."""

    title: str
    verdict: str
    answer: str = ""
    """The gain and its cost in one sentence, where the verdict does not start with them."""
    subtitle: str = ""
    label: str = ""
    """The result in a few words, for its `repr`; by default the title."""
    warnings: Sequence[str] = ()
    headlines: Sequence[Headline] = ()
    """The first figures of the page and of a notebook."""
    sections: Sequence[Section] = ()
    """The body of the page. A document with none shows its `brief` there too."""
    brief: Sequence[Section] = ()
    """The body in the terminal."""
    notes: Sequence[str] = ()
    """The terminal's last lines, in small print."""
    ends_with_verdict: bool = False
    """Whether the terminal shows the verdict last, where a long brief would scroll it away."""
    sheet: Sheet | None = None

    @property
    def plots(self) -> Mapping[str, "Figure"]:
        """The plots by name."""
        return Plots({s.plot.name: s.plot for s in self.sections if s.plot})


class Plots(Mapping[str, "Figure"]):
    """A report's plots by name. Each is drawn anew when it is asked for."""

    def __init__(self, plots: Mapping[str, Plot]) -> None:
        self._plots = plots

    def __getitem__(self, name: str) -> "Figure":
        if name not in self._plots:
            raise KeyError(f"no plot is called {name!r}; choose from: {', '.join(self)}")
        return self._plots[name].figure()

    def __iter__(self) -> Iterator[str]:
        return iter(self._plots)

    def __len__(self) -> int:
        return len(self._plots)

    def __repr__(self) -> str:
        return f"<Plots: {', '.join(self)}>"
