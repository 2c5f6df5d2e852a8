"""A scanner's log, read and sorted into the TRs of a scenario."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from motion_models.file import MotionFile
from motion_models.poses import Floats, Pose
from motion_models.readers.clock import DAY_S
from motion_models.readers.formats import FORMATS
from motion_models.readers.text import place, quoted, refusal
from motion_models.recording import Rows
from sequences.protocol import to_us
from twin.errors import InputError
from twin.scan.build import build
from twin.scanner.record import NEVER, Flags, Integers
from twin.scenario.model import Scenario
from twin.studies.replay.columns import LogColumns, read_columns
from twin.studies.replay.timeline import (
    JITTER,
    Pace,
    check_pace,
    closing_by_order,
    closing_by_time,
    result_delays_s,
)

_MOMENT_S = 1e-5


@dataclass(frozen=True, eq=False)
class ScannerLog:
    """Rows are navigators, and the first is the reference."""

    poses: Pose
    """Each row's estimate; NaN where it gave none."""
    latencies_ms: Floats | None
    """The latencies as the log has them."""
    busy_s: Floats
    """How long each row's reconstruction and registration take in a replay."""
    first_rows: Integers
    """The first row of each TR, and then the number of rows."""
    starts_s: Floats
    """When each of those TRs starts, counted from the first."""
    trs: int
    """How many of those TRs played a train. One more may hold only the last train's navigator."""
    reacquired: Flags | None
    """By TR, if the log says."""
    repeated_tr: Integers | None
    """By TR, if the log names shots: the TR that last acquired the shot that it repeats."""
    repeats: int
    """Without `reacquired`, these are all the TRs beyond the sequence's own."""
    scan_time_s: float
    notes: tuple[str, ...]

    @property
    def has_pose(self) -> Flags:
        """Whether each row gave an estimate."""
        return np.asarray(~np.isnan(self.poses[:, 0, 0]))


def read_log(file: MotionFile, scenario: Scenario) -> ScannerLog:
    """Read a log, and refuse one that this scenario's sequence cannot have written."""
    path, pace = file.path, Pace(build(scenario).timing)
    has_times = FORMATS[file.file_format].has_times and file.interval_s is None
    interval_s = None if has_times else file.interval_s or pace.tr_s / pace.per_tr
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
    is_table = file.file_format not in ("vnav", "retromocobox")
    columns = read_columns(path, rows.lines) if is_table else LogColumns()

    scan = _LoggedScan(path, rows, columns, has_times, scenario, pace)
    scan.check()
    starts_s = rows.times_s[scan.first_rows[:-1]] - rows.times_s[0]
    return ScannerLog(
        poses,
        columns.latencies_ms,
        scan.replayed_busy_s(),
        scan.first_rows,
        starts_s if has_times else pace.tr_s * np.arange(len(starts_s), dtype=np.float64),
        scan.trs,
        scan.reacquired,
        scan.repeated_trs(),
        scan.repeats,
        round(scan.scan_time_s, 6),
        (*scan.notes(), *found.notes),
    )


@dataclass(frozen=True, eq=False)
class _LoggedScan:
    """What a log shows of its scan. Nothing here depends on the scenario's policy."""

    path: Path
    rows: Rows
    columns: LogColumns
    has_times: bool
    scenario: Scenario
    pace: Pace

    @property
    def needed(self) -> int:
        """The TRs of a scan with no repeat."""
        return self.pace.shot.protocol.nominal_trs

    @cached_property
    def busy_s(self) -> Floats:
        """An empty latency is 0 in a row with a pose, and the longest in a row without one."""
        if (latencies_ms := self.columns.latencies_ms) is None:
            return np.zeros(len(self.rows.lines))
        unknown_ms = np.where(self.rows.is_lost, np.nanmax(latencies_ms), 0)
        latencies_ms = np.where(np.isnan(latencies_ms), unknown_ms, latencies_ms)
        return latencies_ms / 1000 + to_us(self.scenario.navigator.recon_ms) / 1e6

    @cached_property
    def is_timed(self) -> Flags:
        """By row: whether the log shows that it gave a result, with a pose or without."""
        if (latencies_ms := self.columns.latencies_ms) is None:
            return np.ones(len(self.rows.lines), bool)
        return ~self.rows.is_lost | ~np.isnan(latencies_ms)

    @cached_property
    def delays_s(self) -> Floats:
        """By row: from the navigator's end to its result."""
        return result_delays_s(self.rows.times_s, self.busy_s, self.is_timed)

    @cached_property
    def waits_s(self) -> Floats:
        """By row: how long a train waits if this is the last navigator before it."""
        lead_s, group = self.pace.shot.least_lead_us / 1e6, self.pace.group
        is_awaited = (np.arange(len(self.delays_s)) % group == group - 1) & (
            self.scenario.late == "wait"
        )
        return np.asarray(np.maximum(self.delays_s - lead_s, 0) * is_awaited)

    @cached_property
    def repeating_rows(self) -> Flags | None:
        """The rows that are marked as repeats, or else those whose shot an earlier row has."""
        labels, shots = self.columns.shots, self.pace.shot.protocol.shots
        if self.columns.reacquired is not None or labels is None:
            return self.columns.reacquired
        firsts = {label: row for row, label in reversed(list(enumerate(labels))) if label}
        repeating = np.array([firsts.get(label, row) < row for row, label in enumerate(labels)])
        # Labels show repeats only if each shot has its own, and only one row of a TR bears it.
        is_once_a_tr = sum(map(bool, labels)) * self.pace.per_tr <= len(labels)
        return repeating if len(firsts) == shots and is_once_a_tr else None

    @cached_property
    def first_rows(self) -> Integers:
        """The first row of each TR, and then the number of rows."""
        count = len(self.rows.lines)
        if (starts := self.columns.starts_tr) is None:
            starts = np.arange(count) % self.pace.per_tr == 0
            if self.pace.has_closing:
                starts &= ~self._closing_groups().repeat(self.pace.group)
        return np.append(np.flatnonzero(starts), count)

    def _closing_groups(self) -> Flags:
        pace, repeating, last_rows = (
            self.pace,
            self.repeating_rows,
            np.s_[self.pace.group - 1 :: self.pace.group],
        )
        times_s, waits_s = self.rows.times_s[last_rows], self.waits_s[last_rows]
        if repeating is not None:
            repeating = np.asarray(repeating.reshape(-1, pace.group).any(axis=1))
        if not self.has_times:
            if repeating is None:
                return np.zeros(len(times_s), bool)
            return closing_by_order(repeating, self.needed)
        closing = closing_by_time(times_s, waits_s, pace)
        if len(closing) <= self.needed:
            return closing
        gap_s = times_s[-1] - times_s[-2] - np.array([0, waits_s[-2]])
        could_close = abs(gap_s - pace.across_train_s).min() < JITTER * pace.tr_s
        if closing[-2:].any() or not could_close or (~closing).sum() <= self.needed:
            return closing
        if repeating is None:
            raise refusal(
                self.path,
                self.rows.lines[-1],
                "this last row could be a closing navigator or start one more TR, since both come "
                "at that time; add the column `reacquired` or `tr`",
            )
        closing[-1] = closing_by_order(repeating, self.needed)[-1]
        return closing

    @cached_property
    def _repeating_trs(self) -> Flags | None:
        rows = self.repeating_rows
        return None if rows is None else np.logical_or.reduceat(rows, self.first_rows[:-1])

    @cached_property
    def trs(self) -> int:
        """Where the log does not number its TRs, its last row may only judge the last train."""
        counts, repeating = np.diff(self.first_rows), self._repeating_trs
        if self.columns.starts_tr is not None or not self.pace.opens_with_navigator:
            return len(counts)
        if counts[-1] < self.pace.per_tr:
            return len(counts) - 1
        if not self.pace.has_closing or repeating is None or counts[-2:].max() > self.pace.group:
            return len(counts)
        return len(counts) - int(closing_by_order(repeating, self.needed)[-1])

    @property
    def reacquired(self) -> Flags | None:
        return None if self._repeating_trs is None else self._repeating_trs[: self.trs]

    @property
    def repeats(self) -> int:
        return self.trs - self.needed if self.reacquired is None else int(self.reacquired.sum())

    @property
    def ends_idle(self) -> bool:
        """Whether the last TR is known to have only awaited a decision."""
        flags = self.reacquired
        if flags is None or self.pace.shot.protocol.concatenations > 1:
            return False
        return not flags[-1] and self.trs - self.repeats > self.needed

    @cached_property
    def scan_time_s(self) -> float:
        """The last TR's start, and its length with any wait and any closing navigator."""
        pace, counts = self.pace, np.diff(self.first_rows)[: self.trs]
        overruns_s = pace.overrun_s * (counts > pace.group)
        if not self.has_times:
            return self.trs * pace.tr_s + float(overruns_s.sum())
        times_s, first = self.rows.times_s, self.first_rows[self.trs - 1]
        wait_s = 0.0
        if self.scenario.late == "wait" and pace.opens_with_navigator:
            awaited = first + pace.group - 1
            if counts[-1] > pace.group:
                wait_s = max(times_s[awaited + 1] - times_s[first] - pace.across_train_s, 0)
            elif self.is_timed[awaited] and not self.ends_idle:
                wait_s = self.waits_s[awaited]
        return float(times_s[first] - times_s[0] + pace.tr_s + wait_s + overruns_s[-1])

    def replayed_busy_s(self) -> Floats:
        """`busy_s`, raised where the log has no latency and shows that a result took longer."""
        busy_s, times_s, pace = self.busy_s.copy(), self.rows.times_s, self.pace
        ends_s = times_s - times_s[0] + pace.first_end_s
        if self.columns.latencies_ms is not None:
            unfinished = np.flatnonzero(self.is_timed)[-1] + 1
            least_s = self.scan_time_s + _MOMENT_S - ends_s[unfinished:]
            busy_s[unfinished:] = np.maximum(busy_s[unfinished:], least_s)
            return busy_s
        # No result is there at once, so one that lengthens its TR comes after that TR's end.
        places = np.arange(len(busy_s)) - self.first_rows[:-1].repeat(np.diff(self.first_rows))
        busy_s[places >= pace.per_tr] = _MOMENT_S
        if self.ends_idle and self.has_times:  # The TR before it ended with no decision.
            row = self.first_rows[self.trs - 1] - pace.group
            busy_s[row] = max(self.scan_time_s - pace.tr_s - ends_s[row], 0) + _MOMENT_S
        return busy_s

    def repeated_trs(self) -> Integers | None:
        """Shots are matched by their labels, so they may be numbered in any way."""
        labels, flags, first_rows = self.columns.shots, self.reacquired, self.first_rows
        if labels is None or flags is None:
            return None
        last_trs: dict[str, int] = {}
        found = np.full(len(flags), NEVER)
        for tr, is_repeat in enumerate(flags):
            label = next(filter(None, labels[first_rows[tr] : first_rows[tr + 1]]), "")
            if is_repeat and not (label and label in last_trs):
                cause = f"it repeats shot {quoted(label)}, which no earlier row has"
                line = self.rows.lines[first_rows[tr]]
                raise refusal(self.path, line, f"{cause}; fix column 'shot'")
            found[tr], last_trs[label] = last_trs[label] if is_repeat else NEVER, tr
        return found

    def notes(self) -> list[str]:
        found = []
        if self.reacquired is None:
            found.append(
                f"The log does not say which TRs were repeats. It has {self.trs} TRs and the scan "
                f"needs {self.needed}, dummy shots included. The others are counted as repeats, "
                "less those in which the twin only awaits a decision."
            )
        if self.trs < len(self.first_rows) - 1:
            found.append("The last row is taken as the navigator that judged the last train.")
        is_sorted = self.has_times or self.columns.starts_tr is not None
        if (
            not is_sorted
            and self.pace.has_closing
            and np.diff(self.first_rows).max() > self.pace.per_tr
        ):
            found.append("The rows that follow the last trains are taken as closing navigators.")
        return found

    def check(self) -> None:
        """Refuse a log that the sequence cannot have written, or that leaves its scan in doubt."""
        pace, count = self.pace, len(self.rows.lines)
        if count % pace.group:
            raise InputError(
                f"{self.path} has {count} rows, and the scenario's navigators play in groups of "
                f"{pace.group}; check navigator.count, or export the whole log. A navigator that "
                "failed or was never registered keeps its row and time, with no pose"
            )
        first_rows = self.first_rows
        if not self.has_times:  # Its rows are evenly spaced, closing navigators included.
            first_rows = np.append(np.arange(0, count, pace.per_tr), count)
        excess_s = check_pace(self.path, self.rows, first_rows, self.waits_s, pace)
        self._check_length()
        late, has_latencies = self.scenario.late, self.columns.latencies_ms is not None
        if late == "wait" and not has_latencies and (excess_s > JITTER * pace.tr_s).any():
            self._needs("latency_ms", "has TRs whose trains waited for their results")
        if late == "wait" and not self.has_times and self.waits_s.any():
            self._needs("time_s", "has late results, for which trains waited")
        is_failure_repeated = self.scenario.on_failure == "repeat" and self.rows.is_lost.any()
        if late == "drop" and not has_latencies and is_failure_repeated:
            self._needs("latency_ms", "has rows with no pose, which either failed or came late")
        counts, last = np.diff(self.first_rows), self.first_rows[-2] + pace.group - 1
        may_idle = pace.has_closing and self.reacquired is None and counts.max() > counts[-1]
        if may_idle and self.is_timed[last] and self.waits_s[last]:
            self._needs("reacquired", "ends on a late result, for which only a repeat would wait")

    def _needs(self, column: str, because: str) -> None:
        raise InputError(f"{self.path} {because}; a replay of it needs the column {column}")

    def _check_length(self) -> None:
        """Refuse too few TRs for the scan, or more than its repeats and late results explain."""
        protocol, is_marked = self.pace.shot.protocol, self.reacquired is not None
        own = self.trs - self.repeats if is_marked else self.trs
        has = f"{own} TRs" + (" besides its repeats" if is_marked else "")
        has += f", and {protocol.called} needs {self.needed} with its dummy shots"
        advice = "check the sequence and its dummy_shots"
        if own < self.needed:
            raise InputError(
                f"{self.path} has too few rows: {has}. It is cut short, rows are missing, or it is "
                f"the log of another sequence; {advice}"
            )
        # A TR can be idle only if it starts before the last navigator has given an estimate.
        last = self.first_rows[1:-1] - 1
        slack_s = self.rows.times_s[last + 1] - self.rows.times_s[last]
        slack_s -= self.pace.first_end_s
        spare = int((self.rows.is_lost[last] | (self.delays_s[last] > slack_s.clip(0))).sum())
        spare += protocol.concatenations if is_marked else self.scenario.max_repeats
        if own <= self.needed + spare:
            return
        if not is_marked:
            cap = self.scenario.max_repeats
            advice = f"the scenario allows {cap} repeats, so raise policy.max_repeats, or {advice}"
        if self.columns.latencies_ms is None:
            advice += ". If TRs were spent awaiting results, give the column latency_ms"
        raise InputError(
            f"{self.path} has too many rows: {has}. It may be the log of another sequence; {advice}"
        )
