"""Reads a log of measured latencies."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motion_models.motion import MotionError
from motion_models.poses import Floats
from motion_models.readers.table import Table, named_table, unnamed_table
from motion_models.readers.text import cached_by_file, has_content, quoted, read_lines, refusal
from twin.errors import InputError

MAX_LATENCY_MS = 600_000
_COLUMNS = [f"latency_{unit}" for unit in ("ms", "s", "us", "µs", "sec", "seconds")]
_MEND = "name its column latency_ms, latency_s or latency_us, or give `column` (--latency-column)"
_UNIT = re.compile(
    r"(?:^|latency|[\W_]|(?-i:(?<=[a-z])(?=[A-Z])))"
    r"(?:([uµμnm]?)(?:s|secs?)|(milli|micro|nano|)seconds)\W*$",
    re.IGNORECASE,
)
_MS_IN = {"": 1e3, "m": 1, "milli": 1, "n": 1e-6, "nano": 1e-6}
_MS_IN_MICRO = 1e-3
_UNIT_IN_CELL = re.compile(r"(?<=\d) ?ms\b")
_FOOTER = re.compile(
    r'[\s",;]*(total|sum|mean|average|median|max|min|std|sd|count)[":]*[,;\s]', re.I
)


@dataclass(frozen=True, eq=False)
class LatencyLog:
    """A log as understood."""

    entries_ms: Floats
    unanswered: int
    """Rows with no time, which may be timeouts. The first row may be the reference's."""
    blank_lines: int
    """Among the rows of a single column, where an empty cell and an empty row look alike."""
    names_unit: bool


def read_latency_log(path: Path, column: str | None = None) -> LatencyLog:
    """The log's one column, or the named one. The end of a name gives its unit."""
    try:
        return _read(path, column)
    except MotionError as error:
        raise InputError(str(error)) from error


@cached_by_file
def _read(path: Path, name: str | None) -> LatencyLog:
    lines = [
        _UNIT_IN_CELL.sub("", line) if line[:1].isdigit() else line for line in read_lines(path)
    ]
    table, index = _find(path, lines, name)
    column, unit_ms = [index], _unit_ms(table.names[index]) if table.names else None
    values = table.numbers(column, allow_missing=True) * (unit_ms or 1)
    empty = np.array([[not cell.strip()] for (cell,) in table.cells(column)])
    mend = "give its time, or 0 for a request that timed out"
    table.refuse_where(np.isnan(values) & ~empty, column, "has no value", mend)
    table.refuse_where(values < 0, column, "is negative", mend)
    table.refuse_where(values > MAX_LATENCY_MS, column, f"is over {MAX_LATENCY_MS:,} ms, the limit")
    if empty.all():
        raise MotionError(f"{path} has no value in {table.label(index)}; check the file")
    usual_ms = np.median(values[values > 0]) if (values > 0).any() else 0
    if unit_ms is None and 0 < usual_ms < 1:
        raise MotionError(f"{path}: most latencies are under 1, so they look like seconds; {_MEND}")
    # 0 is a time only on a clock of whole milliseconds that also shows 1.
    if usual_ms and not (1 in values and (values[~empty] % 1 == 0).all()):
        empty |= values == 0
    entries_ms: Floats = values[~empty]
    entries_ms.flags.writeable = False
    cells, blank_lines = _skipped(table, lines) if table.width == 1 else (0, 0)
    return LatencyLog(entries_ms, int(empty[1:].sum()) + cells, blank_lines, unit_ms is not None)


def _skipped(table: Table, lines: list[str]) -> tuple[int, int]:
    """After a single column's first row: its quoted empty cells, and the blank lines inside it."""
    first, last = table.lines[0], table.lines[-1]
    blank_lines = sum(not line.strip() for line in lines[first:last])
    is_double_spaced = blank_lines == len(table.lines) - 1
    cells = sum(line.strip() == '""' for line in lines[first:])
    return cells, 0 if is_double_spaced else blank_lines


def _find(path: Path, lines: list[str], name: str | None) -> tuple[Table, int]:
    for wanted in [name] if name else _COLUMNS:
        if table := named_table(path, lines, [wanted]):
            break
    else:
        if name:
            raise MotionError(
                f"{path} has no header with the column {quoted(name)}; check the name"
            )
        return _bare_column(path, lines), 0
    for line, row in zip(table.lines, table.rows, strict=True):
        if _FOOTER.match(row) and not _FOOTER.match(table.rows[0]):
            raise refusal(path, line, "this row sums up the others and is no latency; remove it")
    # Logs that were joined end to end repeat their header.
    header = next(filter(has_content, reversed(lines[: table.lines[0] - 1])), "").strip()
    kept = [pair for pair in zip(table.lines, table.rows, strict=True) if pair[1].strip() != header]
    table = replace(table, lines=[line for line, _ in kept], rows=[row for _, row in kept])
    return table, table.column(wanted)


def _unit_ms(name: str) -> float | None:
    """Milliseconds in the unit that a name ends with, if it ends with one."""
    if found := _UNIT.search(name):
        return _MS_IN.get((found[1] or found[2] or "").lower(), _MS_IN_MICRO)
    return None


def _bare_column(path: Path, lines: list[str]) -> Table:
    table = unnamed_table(path, lines, one_column=True)
    first = table.lines[0]
    if table.width > 1:
        raise refusal(path, first, f"{table.width} columns and none is named latency_ms; {_MEND}")
    title = next(filter(has_content, reversed(lines[: first - 1])), "")
    if _unit_ms(title) not in (None, 1):
        raise MotionError(f"{path}: {quoted(title)} names another unit than ms; {_MEND}")
    # "1,275" then "2,80" may be a counter and a latency. Measured latencies fall now and then.
    if all("," in row.rstrip(", \n") and ";" not in row for row in table.rows):
        before_comma = np.trunc(table.numbers([0])[:, 0])
        if (np.diff(before_comma) >= 0).all() or "," in title.strip(",\n"):
            raise refusal(
                path, first, f"the commas could mark decimals or a second column; {_MEND}"
            )
    return table
