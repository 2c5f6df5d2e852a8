"""A scanner's log, read and sorted into the TRs of a scenario."""

import math
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from motion_models.file import MotionFile
from motion_models.poses import EULER_NAMES, Floats, Pose
from motion_models.readers.clock import DAY_S
from motion_models.readers.formats import FORMATS
from motion_models.readers.table import Table, named_table
from motion_models.readers.text import is_json, place, quoted, read_lines, refusal
from motion_models.recording import Rows
from twin.errors import InputError
from twin.scanner.record import NEVER, Flags, Integers
from twin.scenario.model import Scenario
from twin.tracking.navigator import navigator_starts_us

_COLUMNS = ("latency_ms", "reacquired", "tr", "shot")
_MISNAMED = {
    "latency_ms": ("latency", "latency_s", "latency_us"),
    "reacquired": ("reacquire", "reacquisition", "reacq", "repeat", "repeated"),
}
_FLAGS = dict.fromkeys(("", "0", "0.0", "0,0", "false", "no"), False)
_FLAGS |= dict.fromkeys(("1", "1.0", "1,0", "true", "yes"), True)
_SAME_TR = 0.01
_MOST_LATENCY_MS = 3_600_000
_FAILURES_AWAITED = 3


@dataclass(frozen=True, eq=False)
class ScannerLog:
    """Rows are navigators, and the first is the reference."""

    poses: Pose
    """Each row's estimate; NaN where it gave none."""
    latencies_ms: Floats | None
    first_rows: Integers
    """The first row of each TR, and then the number of rows."""
    trs: int
    """How many of those TRs played a train. One more may hold only the last train's navigator."""
    reacquired: Flags | None
    """By TR, if the log says."""
    repeated_tr: Integers | None
    """By TR, if the log names shots: the TR that last acquired the shot that it repeats."""
    repeats: int
    notes: tuple[str, ...]
    scan_time_s: float = 0

    @property
    def has_pose(self) -> Flags:
        """By row."""
        return np.asarray(~np.isnan(self.poses[:, 0, 0]))


def read_log(file: MotionFile, scenario: Scenario) -> ScannerLog:
    """Read a log, and refuse one that this scenario's sequence cannot have written."""
    path, timing = file.path, scenario.timing()
    tr_s, per_tr = timing.tr_us / 1e6, len(navigator_starts_us(timing))
    has_times = FORMATS[file.file_format].has_times and file.interval_s is None
    interval_s = None if has_times else file.interval_s or tr_s / per_tr
    found = file.model_copy(update={"interval_s": interval_s, "max_dropout_s": DAY_S}).read()
    rows = found.rows
    if rows.absent:
        raise InputError(
            f"{path} lacks {place(path, rows.absent[0])}, and {len(rows.absent)} in all. With "
            "missing rows no decision can be replayed; export the whole series"
        )
    if rows.is_lost[0]:
        raise refusal(path, rows.lines[0], "the first row is the reference, and needs a pose")
    poses = np.full((len(rows.lines), 4, 4), np.nan)
    poses[~rows.is_lost] = found.trace.poses
    table = None if file.file_format == "vnav" else _own_columns(path, rows)
    latencies_ms = _latencies_ms(table, rows)
    # Under `late: wait` a result can hold the scan back by as long as it takes.
    waits_s = np.zeros(len(poses))
    if scenario.late == "wait" and latencies_ms is not None:
        waits_s = (latencies_ms + scenario.navigator.recon_ms) / 1000

    first_rows = _first_rows(rows.times_s, table, tr_s)
    _check_sequence(path, rows, first_rows, waits_s, scenario)
    log = _sorted_into_trs(poses, latencies_ms, first_rows, table, scenario)
    _check_length(path, log, scenario)
    scan_time_s = log.trs * tr_s
    is_regrouped = len(log.first_rows) != len(first_rows)
    if has_times and not is_regrouped:
        scan_time_s = rows.times_s[log.first_rows[log.trs - 1]] - rows.times_s[0] + tr_s
    return replace(log, scan_time_s=round(float(scan_time_s), 6), notes=(*log.notes, *found.notes))


def _own_columns(path: Path, rows: Rows) -> Table | None:
    """The rows of the stretch, if the file has a header with any of a log's own columns."""
    if not path.is_file() or is_json(path):
        return None
    misnamed = [name for names in _MISNAMED.values() for name in names]
    table = named_table(path, read_lines(path), (*_COLUMNS, *misnamed, "time_s", *EULER_NAMES))
    if table is None or not set(table.lines) >= set(rows.lines.tolist()):
        return None
    for name, others in _MISNAMED.items():
        if not table.has(name) and (other := next(filter(table.has, others), None)):
            unit = ", with its values in milliseconds" if name == "latency_ms" else ""
            raise InputError(f"{path} has a column '{other}'; call it {name}{unit}, or remove it")
    text = dict(zip(table.lines, table.rows, strict=True))
    lines = rows.lines.tolist()
    table = replace(table, lines=lines, rows=[text[line] for line in lines])
    # An empty column loses its name, and so counts as absent.
    columns = zip(table.names, *table.cells(range(table.width)), strict=True)
    return replace(
        table, names=[name if "".join(cells).strip() else "" for name, *cells in columns]
    )


def _latencies_ms(table: Table | None, rows: Rows) -> Floats | None:
    """An empty cell is 0 in a row with a pose, and the longest latency in a row without one."""
    if not table or not table.has("latency_ms"):
        return None
    column = [table.column("latency_ms")]
    values = table.numbers(column, allow_missing=True)
    table.refuse_where((values < 0) | (values > _MOST_LATENCY_MS), column, "is no latency")
    unknown_ms = np.where(rows.is_lost, np.nan_to_num(values).max(), 0)
    return np.where(np.isnan(values[:, 0]), unknown_ms, values[:, 0])


def _first_rows(times_s: Floats, table: Table | None, tr_s: float) -> Integers:
    """By the column `tr`, or else by time: a row well within a TR of its first belongs to it."""
    if table and table.has("tr"):
        column = [table.column("tr")]
        steps = np.diff(numbers := table.numbers(column)[:, 0], prepend=numbers[0] - 1)
        # Some logs have the repetition time under that name.
        if steps[1:].any():
            mend = "the TRs must count up by one, so rows are missing; export the whole log"
            table.refuse_where(~np.isin(steps, (0, 1))[:, None], column, "jumps", mend)
            return np.append(np.flatnonzero(steps), len(times_s))
    firsts, times = [0], times_s.tolist()
    for row, time_s in enumerate(times):
        if time_s - times[firsts[-1]] > 0.95 * tr_s:
            firsts.append(row)
    return np.array([*firsts, len(times)])


def _check_sequence(
    path: Path, rows: Rows, first_rows: Integers, waits_s: Floats, scenario: Scenario
) -> None:
    """Refuse a log whose navigators come at another pace, or that skips one."""
    timing = scenario.timing()
    tr_s, per_tr = timing.tr_us / 1e6, len(navigator_starts_us(timing))
    counts, lengths_s = np.diff(first_rows), np.diff(rows.times_s[first_rows[:-1]])
    by_tr_s = np.add.reduceat(waits_s, first_rows[:-1])
    longest_s = tr_s + by_tr_s[:-1] + by_tr_s[1:]
    fits = (lengths_s > (1 - _SAME_TR) * tr_s) & (lengths_s < longest_s + _SAME_TR * tr_s)
    # Clocks jitter, and repeats at the end may add a closing navigator to half of all TRs.
    is_steady = len(fits) and abs(np.median(lengths_s) / tr_s - 1) < _SAME_TR
    early_counts = counts[: timing.protocol.shots]
    if len(fits) and not ((is_steady or fits.mean() > 0.5) and np.median(early_counts) == per_tr):
        often = "a navigator" if per_tr == 1 else "two navigators"
        raise InputError(
            f"{path} has a row every {np.median(np.diff(rows.times_s)):.4g} s, and "
            f"{timing.protocol.name} plays {often} in each TR of {tr_s:g} s, so it is the log of "
            "another sequence. Name a scenario with its TR, navigator.placement and `late`"
        )
    closing_s = np.where(counts[:-1] > per_tr, timing.navigator_us / 1e6, 0)
    is_gap = lengths_s > longest_s + tr_s / 2 + closing_s
    if (is_short := is_gap | (counts[:-1] < per_tr)).any():
        n = int(is_short.argmax())
        raise refusal(
            path,
            rows.lines[first_rows[n + 1]],
            f"rows are missing before it: {lengths_s[n]:.4g} s have passed since "
            f"{place(path, rows.lines[first_rows[n]])}, and a TR is {tr_s:g} s. Export the whole "
            "log; a navigator that failed keeps its row and time, with no pose",
        )


def _sorted_into_trs(
    poses: Pose,
    latencies_ms: Floats | None,
    first_rows: Integers,
    table: Table | None,
    scenario: Scenario,
) -> ScannerLog:
    """Find which rows played a train, and which of those trains were repeats.

    A closing navigator judges the last train so far and plays none. Where the log does not number
    its TRs, such a row looks like a TR of its own that is no repeat, after the last shot.
    """
    needed = scenario.timing().protocol.nominal_trs
    trs = len(first_rows) - 1
    if not table or not table.has("reacquired"):
        note = (
            f"The log does not say which TRs were repeats. It has {trs} TRs and the scan needs "
            f"{needed}, dummy shots included, so the others are counted as repeats."
        )
        return ScannerLog(poses, latencies_ms, first_rows, trs, None, None, trs - needed, (note,))
    flags, notes = np.logical_or.reduceat(_flags(table), first_rows[:-1]), []
    is_numbered = table.has("tr") and len(first_rows) - 1 < len(poses)
    after_last_shot = np.cumsum(~flags) > needed
    tail = "".join(map(str, flags[after_last_shot].astype(int)))
    is_on_time = latencies_ms is None or latencies_ms.max() <= scenario.lead_time_ms
    # Closing navigators (0) and repeats (1) in turn, with at least two of the former.
    if re.fullmatch("(01)+0(10)*1?", tail) and is_on_time and not is_numbered:
        is_train = flags | ~after_last_shot
        first_rows, flags = first_rows[np.r_[is_train, True]], flags[is_train]
        notes.append("The rows between the last repeats are taken as closing navigators.")
    elif tail.endswith("0") and is_on_time and not table.has("tr"):
        flags = flags[:-1]
        notes.append("The last row is taken as the navigator that judged the last train.")
    repeated_tr = _repeated_trs(table, first_rows, flags) if table.has("shot") else None
    repeats = int(flags.sum())
    return ScannerLog(
        poses, latencies_ms, first_rows, len(flags), flags, repeated_tr, repeats, tuple(notes)
    )


def _flags(table: Table) -> Flags:
    cells = [cell for (cell,) in table.cells([table.column("reacquired")])]
    for line, cell in zip(table.lines, cells, strict=True):
        if cell.strip().lower() not in _FLAGS:
            cause = f"column 'reacquired' holds {quoted(cell)}; write 1 for a repeat, or else 0"
            raise refusal(table.path, line, cause)
    return np.array([_FLAGS[cell.strip().lower()] for cell in cells])


def _repeated_trs(table: Table, first_rows: Integers, flags: Flags) -> Integers:
    """Shots are matched by their labels, so they may be numbered in any way."""
    labels = [cell.strip() for (cell,) in table.cells([table.column("shot")])]
    last_trs: dict[str, int] = {}
    found = np.full(len(flags), NEVER)
    for tr, is_repeat in enumerate(flags):
        label = next(filter(None, labels[first_rows[tr] : first_rows[tr + 1]]), "")
        if is_repeat and not (label and label in last_trs):
            cause = f"it repeats shot {quoted(label)}, which no earlier row has; mend column 'shot'"
            raise refusal(table.path, table.lines[first_rows[tr]], cause)
        found[tr], last_trs[label] = last_trs[label] if is_repeat else NEVER, tr
    return found


def _check_length(path: Path, log: ScannerLog, scenario: Scenario) -> None:
    """Refuse a log with too few TRs for the scan, or more than its repeats and waits explain."""
    timing = scenario.timing()
    protocol = timing.protocol
    needed = protocol.nominal_trs
    scan = f"{protocol.name} needs {needed} with its dummy shots"
    mend = "check the sequence and its dummy_shots"
    own = log.trs if log.reacquired is None else log.trs - log.repeats
    has = f"{own} TRs" + ("" if log.reacquired is None else " besides its repeats")
    if own < needed:
        raise InputError(
            f"{path} has too few rows: {has}, and {scan}. It is cut short, rows are missing, or "
            f"it is the log of another sequence; {mend}"
        )
    if log.reacquired is None:
        spare = scenario.max_repeats
        mend = f"the scenario allows {spare} repeats, so raise policy.max_repeats, or {mend}"
    else:
        # At the end of a concatenation, the scan idles until its last results have come.
        longest_ms = 0 if log.latencies_ms is None else log.latencies_ms.max()
        waits = math.ceil(longest_ms / timing.tr_us * 1000)
        failures = 0 if log.has_pose.all() else _FAILURES_AWAITED
        spare = protocol.concatenations * (1 + waits + failures) + log.repeats * waits
    if own > needed + spare:
        raise InputError(
            f"{path} has too many rows: {has}, and {scan}. It may be the log of another "
            f"sequence; {mend}"
        )
