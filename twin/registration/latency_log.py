"""Reads a log of measured latencies."""

import re
from pathlib import Path

import numpy as np

from motion_models.motion import MotionError
from motion_models.poses import Floats
from motion_models.readers.table import Table, named_table, unnamed_table
from motion_models.readers.text import cached_by_file, has_content, quoted, read_lines, refusal
from twin.errors import InputError

MAX_LATENCY_MS = 600_000

_COLUMN = "latency_ms"
_MEND = f"give milliseconds, under the header {_COLUMN}"
_OTHER_UNIT = re.compile(
    r"(^|[\s_(\[/])([uµμn]?s|sec|secs|(micro|nano)?seconds)\W*$", re.IGNORECASE
)


def read_latency_log(path: Path) -> Floats:
    """The log's latencies in milliseconds: its one column, or its column `latency_ms`."""
    try:
        return _read(path)
    except MotionError as error:
        raise InputError(str(error)) from error


@cached_by_file
def _read(path: Path) -> Floats:
    lines = read_lines(path)
    table = named_table(path, lines, [_COLUMN]) or _bare_column(path, lines)
    column = [table.column(_COLUMN) if table.names else 0]
    values = table.numbers(column, allow_missing=True)
    # In a wider table, an empty cell is a row without a registration, such as the reference's.
    empty = np.array([[not cell.strip()] for (cell,) in table.cells(column)])
    table.refuse_where(np.isnan(values) & ~empty, column, "has no value")
    table.refuse_where(values < 0, column, "is negative")
    table.refuse_where(values > MAX_LATENCY_MS, column, f"is over {MAX_LATENCY_MS:,} ms, the limit")
    latencies_ms: Floats = values[~empty]
    if not len(latencies_ms):
        raise MotionError(f"{path} has no value under {_COLUMN}; check the file")
    if not table.names and 0 < np.median(latencies_ms) < 1:
        raise MotionError(f"{path}: most latencies are under 1, so they look like seconds; {_MEND}")
    latencies_ms.flags.writeable = False
    return latencies_ms


def _bare_column(path: Path, lines: list[str]) -> Table:
    table = unnamed_table(path, lines, one_column=True)
    first = table.lines[0]
    if table.width > 1:
        raise refusal(path, first, f"{table.width} columns and none is named {_COLUMN}; {_MEND}")
    title = next(filter(has_content, reversed(lines[: first - 1])), "")
    if _OTHER_UNIT.search(title):
        raise MotionError(f"{path}: {quoted(title)} names another unit; {_MEND}")
    # "1,275" then "2,80" may be a counter and a latency. Measured latencies fall now and then.
    if all("," in row.rstrip(", \n") and ";" not in row for row in table.rows):
        before_comma = np.trunc(table.numbers([0])[:, 0])
        if (np.diff(before_comma) >= 0).all() or "," in title.strip(",\n"):
            raise refusal(
                path, first, f"the commas could mark decimals or a second column; {_MEND}"
            )
    return table
