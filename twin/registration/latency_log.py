"""Reads a log of measured latencies.

What a row means never depends on the values of the others. A row that could mean two things is
refused, with the key that settles it.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from motion_models.motion import MotionError
from motion_models.poses import Floats
from motion_models.readers.table import named_table
from motion_models.readers.text import cached_by_file, is_row, quoted, read_lines, refusal
from twin.errors import InputError

Unit = Literal["s", "ms", "us", "ns"]

_MS_IN: dict[Unit, float] = {"s": 1e3, "ms": 1, "us": 1e-3, "ns": 1e-6}

_PREFIXES: dict[Unit, tuple[str, ...]] = {
    "ms": ("m", "milli"),
    "s": ("",),
    "us": ("u", "\N{MICRO SIGN}", "\N{GREEK SMALL LETTER MU}", "micro"),
    "ns": ("n", "nano"),
}
_SPELLINGS: dict[str, Unit] = {
    prefix + stem: unit
    for unit, prefixes in _PREFIXES.items()
    for prefix in prefixes
    for stem in ("s", "sec", "secs", "second", "seconds")
}
_UNIT = "|".join(sorted(_SPELLINGS, key=len, reverse=True))
"""A pattern that matches every spelling."""

_WORD = re.compile(r"[^\W\d_]+")
# Spellings of a unit that a title may use for something else.
_ALSO_WORDS = (
    "s",
    "us",
    "ns",
    "second",
    "MS",
    "US",
    "NS",
    "S",
    "Us",
    "Ms",
    "Second",
    "SECOND",
)
_LEADS_TO_UNIT = re.compile(r"(^[\W_]*|[(\[_/]\s*|\b(in|units?)\W+)$", re.IGNORECASE)
_QUANTITY = re.compile(r"(?<![^\W\d])\d[\s-]*$")
MAX_LATENCY_MS = 600_000
DecimalMark = Literal["point", "comma"]
BlankLines = Literal["skip", "timeout"]
_COLUMNS = [f"latency {spelling}" for spelling in ("ms", *_SPELLINGS, "")]
_KEY = "registration.latency"
_NAME_IT = "name its column latency_ms, or give `column` (--latency-column)"
_TIME = re.compile(rf"([-+−]?[.,]?\d[\d.,'’\s]*?(?:e[-+]?\d+)?)\s*({_UNIT})?", re.IGNORECASE)  # noqa: RUF001
_TIMEOUT = re.compile(r"timed?[ _-]?out|\+?inf(inity)?", re.IGNORECASE)
_CANNOT_BE_TITLE = re.compile(
    rf"[^a-z]*$|#|n/?an?$|none$|null$|[<>~]|[\d.,]+\s*(?:{_UNIT})\b", re.IGNORECASE
)
_FOOTER = re.compile(
    r'[\s",;]*(total|sum|mean|average|median|max|min|std|sd|count)[":]*[,;\s]', re.IGNORECASE
)
_DECIMALS_OR_THOUSANDS = re.compile(r"\+?[1-9]\d{0,2}[.,]\d{3}")


def _unit_spelled(word: str) -> Unit | None:
    """The unit that a whole word spells, if any."""
    return _SPELLINGS.get(word.lower())


def _units_in_name(name: str) -> list[Unit]:
    """The units among the words of a column's name, such as `regTimeUs` or `Latency (s)`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=(?i:latency))|'s\b", " ", name)
    return list(dict.fromkeys(filter(None, map(_unit_spelled, _WORD.findall(spaced)))))


def _units_in_text(text: str) -> list[Unit]:
    """The units that a title or a comment names. `TR 5 s` and `MS patients` name none."""
    if len(text.split()) == 1 and not re.search(r"\d", text):
        return _units_in_name(text)
    found = []
    for word in _WORD.finditer(text):
        before, after = text[: word.start()], text[word.end() :]
        if not (unit := _unit_spelled(word[0])) or _QUANTITY.search(before):
            continue
        ends_phrase = re.match(r"\s*($|[^\w\s-])", after)
        is_placed = _LEADS_TO_UNIT.search(before) or re.search(r"[,:;]\s*$", before)
        follows_in = word[0].islower() and word[0] != "second" and re.search(r"\bin\s+$", before)
        if word[0] not in _ALSO_WORDS or (is_placed and ends_phrase) or follows_in:
            found.append(unit)
    return list(dict.fromkeys(found))


@dataclass(frozen=True)
class LogKeys:
    """What the user says of a log; see `LoggedLatency`."""

    column: str | None = None
    unit: Unit | None = None
    decimal_mark: DecimalMark | None = None
    blank_lines: BlankLines | None = None
    timeout_ms: float | None = None


@dataclass(frozen=True, eq=False)
class LatencyLog:
    """A log as understood."""

    entries_ms: Floats
    timeouts: int
    names_unit: bool


@dataclass(frozen=True)
class _Cell:
    line: int
    text: str
    unit: str = ""
    """What the row's column `unit` holds."""


@dataclass(frozen=True)
class _Column:
    name: str
    header_line: int
    cells: list[_Cell]
    separator: str = ""


def read_latency_log(path: Path, keys: LogKeys = LogKeys()) -> LatencyLog:
    """The log's one column, or the named one."""
    try:
        return _read(path, keys)
    except MotionError as error:
        raise InputError(str(error)) from error


@cached_by_file
def _read(path: Path, keys: LogKeys) -> LatencyLog:
    lines = read_lines(path)
    column = _named_column(path, lines, keys) or _bare_column(path, lines, keys)
    unit = keys.unit or _unit_of_log(path, lines, column)
    # An empty first cell is the reference's, which is not registered.
    cells = [c for n, c in enumerate(column.cells) if (n or c.text) and not _is_unit(c.text)]
    timed = [cell for cell in cells if cell.text and not _TIMEOUT.fullmatch(cell.text)]
    if not timed:
        raise _no_latency(path)
    numbers, own_units = zip(*(_number_and_unit(path, cell) for cell in timed), strict=True)
    _refuse_mixed_units(path, timed, own_units, unit, keys)
    scales = [_MS_IN[own or unit or "ms"] for own in own_units]
    if keys.decimal_mark is None:
        _refuse_doubtful_marks(path, timed, numbers, scales, column.separator)
    times_ms = np.array(
        [_time_ms(path, *row, keys) for row in zip(timed, numbers, scales, strict=True)]
    )
    entries_ms = times_ms[(times_ms > 0) & (times_ms < (keys.timeout_ms or math.inf))]
    if not len(entries_ms):
        raise _no_latency(path)
    entries_ms.flags.writeable = False
    return LatencyLog(entries_ms, len(cells) - len(entries_ms), bool(unit) or all(own_units))


def _no_latency(path: Path) -> MotionError:
    return MotionError(f"{path} has no latency, only timeouts or empty cells; check the file")


def _named_column(path: Path, lines: list[str], keys: LogKeys) -> _Column | None:
    wanted = [keys.column] if keys.column else _COLUMNS
    # Most spellings are in no log, and looking for one costs a pass over the titles.
    if named_table(path, lines, wanted) is None:
        if keys.column:
            raise MotionError(f"{path} has no header with the column {quoted(keys.column)}")
        return None
    name, table = next((n, t) for n in wanted if (t := named_table(path, lines, [n])))
    index = table.column(name)
    header_line = max(
        n for n in range(1, table.lines[0]) if table.names[index].strip() in lines[n - 1]
    )
    header = lines[header_line - 1].strip()
    if table.width == 1:
        cells = _single_cells(path, lines, table.lines[0], keys)
    else:
        for line, row in zip(table.lines, table.rows, strict=True):
            if _FOOTER.match(row) and not _FOOTER.match(table.rows[0]):
                raise refusal(path, line, "this row sums up the others; remove it")
        headings = (heading.strip().lower() for heading in table.names)
        units = [n for n, heading in enumerate(headings) if heading in ("unit", "units")]
        rows = zip(table.lines, table.cells([index, *units[:1]]), strict=True)
        cells = [_Cell(line, *(text.strip() for text in row)) for line, row in rows]
    # Logs that were joined end to end repeat their header.
    cells = [cell for cell in cells if lines[cell.line - 1].strip() != header]
    return _Column(table.names[index], header_line, cells, table.separator)


def _bare_column(path: Path, lines: list[str], keys: LogKeys) -> _Column:
    for first, line in enumerate(lines, 1):
        if not _starts_the_values(line):
            continue
        cells = _single_cells(path, lines, first, keys)
        if keys.decimal_mark is None and all("," in cell.text for cell in cells):
            raise refusal(
                path,
                first,
                f"the commas could mark decimals or a second column; for decimals set "
                f"{_KEY}.decimal_mark: comma, and for a table {_NAME_IT}",
            )
        return _Column("", 0, cells)
    raise MotionError(f"{path} has no column of numbers; if it is a table, {_NAME_IT}")


def _starts_the_values(line: str) -> bool:
    """False for a title, and for the rule under one. A faulty value must not pass for a title."""
    text = _bare(line)
    if not is_row(line) or not text.strip("-=_* "):
        return False
    return bool(_CANNOT_BE_TITLE.match(text) or _TIMEOUT.match(text) or _TIME.fullmatch(text))


def _bare(line: str) -> str:
    return line.strip().rstrip(",; \t").strip('"').strip()


def _single_cells(path: Path, lines: list[str], first: int, keys: LogKeys) -> list[_Cell]:
    """In one column, an empty cell is saved as `""` or as a blank line."""
    last = max(n for n, line in enumerate(lines, 1) if is_row(line) or line.strip() == '""')
    cells = []
    for number, line in enumerate(lines[first - 1 : last], first):
        is_blank = not line.strip(",; \t\n\xa0")
        if is_blank and keys.blank_lines is None:
            raise refusal(
                path,
                number,
                "a blank line in a single column could be a timeout or nothing; say which with "
                f"{_KEY}.blank_lines: timeout or skip",
            )
        if is_row(line) or line.strip() == '""' or (is_blank and keys.blank_lines == "timeout"):
            cells.append(_Cell(number, _bare(line)))
    return cells


def _unit_of_log(path: Path, lines: list[str], column: _Column) -> Unit | None:
    """The one unit that the header, titles and comments name."""
    unit = None
    for line, named in _units_named(lines, column):
        if unit in named:
            continue
        if unit or len(named) > 1:
            both = " and ".join(sorted({*named, unit or named[0]}))
            raise refusal(path, line, f"the log names {both}; give the latencies' with {_KEY}.unit")
        unit = named[0]
    return unit


def _units_named(lines: list[str], column: _Column) -> Iterator[tuple[int, list[Unit]]]:
    rows = {cell.line: cell.text for cell in column.cells}
    if named := _units_in_name(column.name):
        yield column.header_line, named
    header = lines[column.header_line - 1].strip() if column.header_line else None
    for line, text in enumerate(lines, 1):
        if line in rows:
            text = rows[line] if _is_unit(rows[line]) else ""
        if text and text.strip() != header and (named := _units_in_text(text)):
            yield line, named


def _is_unit(text: str) -> bool:
    """Whether a cell holds only a unit, as in the second row of a header."""
    return _unit_spelled(text.strip("()[] ")) is not None


def _number_and_unit(path: Path, cell: _Cell) -> tuple[str, Unit | None]:
    """A cell's number as it is written, and its own unit."""
    found = _TIME.fullmatch(cell.text)
    if not found or re.search(r"\s(?!\d{3}(\D|$))|[ \t]", found[1]):
        mend = "give a time, or 0 or `timeout` for a request that timed out"
        if len(re.split(r"[,;\s]+", cell.text)) > 1:
            mend += f". If this is a table, {_NAME_IT}"
        raise refusal(path, cell.line, f"{quoted(cell.text)} is no latency; {mend}")
    spelling = found[2] or cell.unit
    if spelling and not _unit_spelled(spelling):
        raise refusal(path, cell.line, f"{quoted(spelling)} is no unit of time; write ms, s or us")
    return re.sub(r"['’\s]", "", found[1]).replace("−", "-"), _unit_spelled(spelling)  # noqa: RUF001


def _refuse_mixed_units(
    path: Path, cells: list[_Cell], own: tuple[Unit | None, ...], unit: Unit | None, keys: LogKeys
) -> None:
    if keys.unit or (unit is None and all(own)):
        return
    for cell, named in zip(cells, own, strict=True):
        if named not in (None, unit or "ms"):
            others = f"the log names {unit}" if unit else "other rows name no unit"
            raise refusal(
                path,
                cell.line,
                f"this row is in {named}, and {others}; give the unit of the plain numbers with "
                f"{_KEY}.unit, and rows that name their own will keep it",
            )


def _refuse_doubtful_marks(
    path: Path, cells: list[_Cell], numbers: tuple[str, ...], scales: list[float], separator: str
) -> None:
    """Refuse 1,250, and also 1.250 unless the log shows that it writes decimal points."""
    plain = [number for number in numbers if not _DECIMALS_OR_THOUSANDS.fullmatch(number)]
    writes_points = not any("," in number for number in numbers) and (
        any(number.count(".") == 1 for number in plain)
        or (separator != ";" and not any(number.strip("0") for number in plain))
    )
    for cell, number, scale in zip(cells, numbers, scales, strict=True):
        if not _DECIMALS_OR_THOUSANDS.fullmatch(number) or ("." in number and writes_points):
            continue
        if (grouped := int(re.sub(r"\D", "", number))) * scale <= MAX_LATENCY_MS:
            marks = ("point", "comma") if "," in number else ("comma", "point")
            raise refusal(
                path,
                cell.line,
                f"{quoted(cell.text)} could have decimals or thousands; set {_KEY}.decimal_mark: "
                f"{marks[0]} for {grouped}, or {marks[1]} for {grouped / 1000:g}",
            )


def _time_ms(path: Path, cell: _Cell, number: str, scale: float, keys: LogKeys) -> float:
    marks = re.findall("[.,]", number)
    if keys.decimal_mark:
        decimal = "." if keys.decimal_mark == "point" else ","
    else:  # The last mark is the decimal one, unless it is one of several alike.
        decimal = marks[-1] if marks and marks.count(marks[-1]) == 1 else "none"
    whole, _, fraction = number.partition(decimal)
    is_grouped = re.fullmatch(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*", whole)
    if re.search("[.,]", fraction if is_grouped else whole + fraction):
        raise refusal(path, cell.line, f"{quoted(cell.text)} is no number; write it as in 1234.5")
    time_ms = scale * float(re.sub("[.,]", "", whole) + (fraction and f".{fraction}"))
    if time_ms < 0:
        raise refusal(path, cell.line, "the latency is negative; write 0 if it timed out")
    if time_ms > MAX_LATENCY_MS:
        raise refusal(
            path,
            cell.line,
            f"{time_ms:,.0f} ms is over {MAX_LATENCY_MS:,} ms, the limit; check {_KEY}.unit",
        )
    return time_ms
