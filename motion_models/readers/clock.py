"""Times of day, as cameras stamp their frames and as users name the start of a scan."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from motion_models.poses import Floats
from motion_models.readers.text import quoted, refusal

DAY_S = 86_400
_HOUR_S = 3600
_CLOCK = re.compile(r"\s*([01]?\d|2[0-3]):([0-5]?\d):([0-5]?\d(?:[.,]\d*)?)\s*")


def seconds_of_day(text: str) -> float | None:
    """The seconds since midnight of a time such as `15:18:39.174`, if it is one."""
    if found := _CLOCK.fullmatch(text):
        return _HOUR_S * int(found[1]) + 60 * int(found[2]) + float(found[3].replace(",", "."))
    return None


def clock_text(time_s: float) -> str:
    """The inverse of `seconds_of_day`, to a millisecond."""
    minutes, ms = divmod(round(1000 * time_s) % (1000 * DAY_S), 60_000)
    return f"{minutes // 60:02}:{minutes % 60:02}:{ms / 1000:06.3f}"


def read_clock(path: Path, lines: Sequence[int], stamps: Iterable[object]) -> Floats:
    """Seconds since the first midnight. Frames that share a stamp are spread out after it."""
    times_s = np.empty(len(lines))
    for n, text in enumerate(map(str, stamps)):
        time_s = seconds_of_day(text)
        if time_s is None:
            raise refusal(path, lines[n], f"{quoted(text)} is no time of day such as 15:18:39.174")
        times_s[n] = time_s
    return _spread(past_midnight(times_s))


def past_midnight(times_s: Floats) -> Floats:
    """Times that go on where a count of seconds falls from the day's last hour to its first."""
    before, after = times_s[:-1], times_s[1:]
    falls = (before > DAY_S - _HOUR_S) & (before <= DAY_S) & (after >= 0) & (after < _HOUR_S)
    days: Floats = np.concatenate([[0.0], np.cumsum(falls)])
    return times_s + DAY_S * days


def _spread(times_s: Floats) -> Floats:
    """Space the frames that share a stamp evenly up to the next stamp."""
    starts = np.flatnonzero(np.diff(times_s, prepend=-np.inf))
    if len(starts) in (1, len(times_s)):
        return times_s
    counts = np.diff(starts, append=len(times_s))
    spans_s = np.diff(times_s[starts])
    # No further apart than frames usually are, so that a gap stays a gap.
    usual_s = np.median(spans_s / counts[:-1])
    steps_s = np.clip(np.append(spans_s / counts[:-1], usual_s), 0, usual_s)
    ranks = np.arange(len(times_s)) - np.repeat(starts, counts)
    return times_s + ranks * np.repeat(steps_s, counts)
