"""When things happened in a logged scan: which rows make a TR, and which trains waited.

Every TR has the same number of navigators, with one exception. In a 3D scan with none after its
trains, a closing navigator follows each shot after which no other was left. Wherever one navigator
plays a group may, and nothing delays a group's later ones. So a whole group counts as one here.
"""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from motion_models.poses import Floats
from motion_models.readers.text import place, refusal
from motion_models.recording import Rows
from sequences.blocks import Shot
from twin.errors import InputError
from twin.scanner.record import Flags, Integers

JITTER = 0.01
"""How far a scanner's clock may be out, as a share of a TR."""
_MISSING_ROW = 0.45
"""A missing row lengthens some TR by half or more."""


@dataclass(frozen=True)
class Pace:
    """The times between a sequence's navigators, in seconds, where no train waits."""

    shot: Shot

    @property
    def tr_s(self) -> float:
        return self.shot.tr_us / 1e6

    @property
    def first_end_s(self) -> float:
        """The time from the start of a TR to the end of its first navigator."""
        return self.shot.navigators[0].end_us / 1e6

    @property
    def per_tr(self) -> int:
        return len(self.shot.navigators)

    @cached_property
    def group(self) -> int:
        """How many navigators play together."""
        return len(self.shot.groups()[0])

    @property
    def opens_with_navigator(self) -> bool:
        """Whether a TR's first navigator is due at a train of that TR, and not of the next."""
        return self.shot.navigators[0] in self.shot.body

    @property
    def has_closing(self) -> bool:
        """Whether a closing navigator is one more than its TR's usual number."""
        return len(self.shot.closing) > len(self.shot.tail)

    @property
    def across_train_s(self) -> float:
        """The time from a navigator before a train to the one after it, closing or not."""
        return (self.shot.closing[0].start_us - self.shot.navigators[0].start_us) / 1e6

    @property
    def overrun_s(self) -> float:
        """How much a closing navigator lengthens its TR."""
        return self.shot.overrun_us / 1e6


def result_delays_s(times_s: Floats, busy_s: Floats, is_timed: Flags) -> Floats:
    """From each navigator's end to its result, with one registration at a time.

    A row whose latency is not logged was superseded, and never gave a result, if the next navigator
    ended while it was still waiting.
    """
    delays_s, free_s = np.zeros(len(times_s)), -np.inf
    following_s = [*times_s[1:].tolist(), np.inf]
    for row, time_s in enumerate(times_s.tolist()):
        if row and (is_timed[row] or free_s <= following_s[row]):
            free_s = max(free_s, time_s) + busy_s[row]
            delays_s[row] = free_s - time_s
    return delays_s


def closing_by_time(times_s: Floats, waits_s: Floats, pace: Pace) -> Flags:
    """The groups that are nearer to a closing one's times, on both sides, than to any other's.

    `waits_s` is how long a train would wait for each group's result. The last group has only one
    side, so it is marked only if that side leaves no doubt.
    """
    gaps_s, waits_s = np.diff(times_s), waits_s[:-1]
    to_closing, to_next_tr = (
        np.minimum(abs(gaps_s - usual_s), abs(gaps_s - usual_s - waits_s))
        for usual_s in (pace.across_train_s, pace.tr_s)
    )
    from_closing = abs(gaps_s - (pace.tr_s + pace.overrun_s - pace.across_train_s))
    as_closing = to_closing + np.append(from_closing[1:], JITTER * pace.tr_s)
    as_other = to_next_tr + np.append(np.minimum(to_closing, to_next_tr)[1:], 0)
    closing: Flags = np.r_[False, as_closing < as_other]
    for row in np.flatnonzero(closing):
        closing[row] = not closing[row - 1]
    return closing


def closing_by_order(reacquired: Flags, needed: int) -> Flags:
    """The groups that follow a train, and are no repeat, once the needed TRs have been played."""
    is_spare = ~reacquired & (np.cumsum(~reacquired) > needed)
    return np.asarray(is_spare & ~np.r_[False, is_spare[:-1]])


def check_pace(path: Path, rows: Rows, first_rows: Integers, waits_s: Floats, pace: Pace) -> Floats:
    """Refuse a log whose navigators come at another pace, or that skips one.

    Returns how much longer than the sequence's TR each span of one TR's navigators is.
    """
    protocol, per_tr, tr_s = pace.shot.protocol, pace.per_tr, pace.tr_s
    counts = np.diff(first_rows)
    slots = np.arange(len(waits_s)) - first_rows[:-1].repeat(counts)
    usual = np.flatnonzero(slots < per_tr)
    starts, ends = usual[:-per_tr], usual[per_tr:]
    if not len(ends):
        return np.zeros(0)
    excess_s = rows.times_s[ends] - rows.times_s[starts] - tr_s
    excess_s -= pace.overrun_s * (ends - starts > per_tr)
    waited_s = np.r_[0, np.cumsum(waits_s)]
    unexplained_s = excess_s - (waited_s[ends] - waited_s[starts])
    fits = (excess_s > -JITTER * tr_s) & (unexplained_s < JITTER * tr_s)
    is_steady = abs(np.median(excess_s)) < JITTER * tr_s or fits.mean() > 0.5
    before_last_shot = counts[: max(protocol.nominal_trs - 1, 0)]
    if not is_steady or 2 * (before_last_shot != per_tr).sum() > len(before_last_shot):
        often = "a navigator" if per_tr == 1 else f"{per_tr} navigators"
        raise InputError(
            f"{path} has a row every {np.diff(rows.times_s).mean():.4g} s on average, and "
            f"{protocol.called} plays {often} in each TR of {tr_s:g} s, so it is the log of "
            "another sequence. Name a scenario with its TR, `late`, and navigator.placement and "
            "count; under `late: wait` the log also needs the column latency_ms"
        )
    if (is_gap := unexplained_s > _MISSING_ROW * tr_s).any():
        start, end = starts[is_gap.argmax()], ends[is_gap.argmax()]
        raise refusal(
            path,
            rows.lines[end],
            f"rows are missing before it: {rows.times_s[end] - rows.times_s[start]:.4g} s have "
            f"passed since {place(path, rows.lines[start])}, and a TR is {tr_s:g} s. Export the "
            "whole log; a navigator that failed keeps its row and time, with no pose. If a train "
            "waited for its result, set `late: wait` and give the column latency_ms",
        )
    return np.asarray(excess_s)
