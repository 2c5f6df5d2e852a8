"""Synthetic motion as a sum of moves, each with a start, a duration and a change of pose.

A change is nine numbers, so that changes add: a translation s in mm, a rotation vector w in
radians, and the moment `m = w × c` of that rotation about its pivot c. Their sums give the pose
`R = exp(w)`, `t = s - a m - b w × m`, with the a and b of Rodrigues' formula. For rotations about
one pivot that is exactly `t = s + c - R c`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy import uint64
from numpy.typing import ArrayLike, NDArray

from motion_models.compiled import compiled
from motion_models.poses import SMALL_SQUARE, Floats, Pose, poses_in, rodrigues, small_rodrigues
from motion_models.trace import count_reached

BLOCK_S = 800.0
"""Moves are drawn in blocks this long, in order, so a pose never depends on earlier calls."""

_AT_ONCE = 200
_IDENTITY = np.eye(4)

# A nod moves the isocentre by 90 mm a radian, and a rotation about either other axis by 47 mm
# (computed from Olausson's Table 5). No single point does both, so each axis has its own.
_HEAD_PIVOTS_MM = np.array([[0.0, -50, -75], [0, 0, -47], [0, -47, 0]])


def _changes_matrix(pivots_mm: ArrayLike) -> Floats:
    matrix = np.eye(6, 9)
    matrix[3:, 6:] = np.cross(np.eye(3), np.asarray(pivots_mm, dtype=np.float64))
    matrix[3:] *= math.pi / 180
    return matrix


_ABOUT_HEAD = _changes_matrix(_HEAD_PIVOTS_MM)


def changes(six: ArrayLike, pivot_mm: Sequence[float] | Literal["head"] = "head") -> Floats:
    """Changes from rows of a translation in mm and a rotation vector in degrees."""
    matrix = _ABOUT_HEAD if isinstance(pivot_mm, str) else _changes_matrix(pivot_mm)
    return np.asarray(six, dtype=np.float64) @ matrix


def moves(starts_s: Floats, durations_s: Floats | float, change: Floats) -> Floats:
    """Rows of a start, a duration and a change."""
    rows = np.empty((len(starts_s), 11))
    rows[:, 0], rows[:, 1], rows[:, 2:] = starts_s, durations_s, change
    return rows


def out_and_back(starts_s: Floats, each_way_s: Floats | float, change: Floats) -> Floats:
    """Moves that are each undone as soon as they are made."""
    out = moves(starts_s, each_way_s, change)
    return np.concatenate([out, moves(starts_s + each_way_s, each_way_s, -change)])


NO_MOVES = np.empty((0, 11))


@dataclass(frozen=True)
class _Drawn:
    """Moves sorted by start, with the latest end so far and the sum of the changes before each."""

    until_s: float
    rows: Floats
    starts_s: Floats
    latest_ends_s: Floats
    sums: Floats


class SummedMotion:
    """Steady drifts plus moves along half a cosine, drawn from `sources` a block at a time.

    Block k of a source holds no move that starts before `k * BLOCK_S`.
    """

    def __init__(self, drifts: Floats, sources: Sequence[Iterator[Floats]]) -> None:
        self._drifts = drifts
        self._sources = sources
        self._drawn = _Drawn(0.0, *[NO_MOVES] * 4)
        self._draw_past(0.0)

    def poses(self, times_s: Floats) -> Pose:
        """Poses (n, 4, 4) at n times."""
        return self.poses_from(times_s, _IDENTITY)

    def poses_from(self, times_s: Floats, first: Pose) -> Pose:
        """`poses(times_s) @ first`, with one pass over memory in place of two."""
        times_s = np.ascontiguousarray(times_s, dtype=np.float64)
        if (last_s := times_s.max(initial=0)) >= self._drawn.until_s:
            self._draw_past(last_s)
        d, planes = self._drawn, np.empty((4, 4, len(times_s)))
        _sum(self._drifts, d.rows, d.starts_s, d.latest_ends_s, d.sums, times_s, first, planes)
        return poses_in(planes)

    def _draw_past(self, time_s: float) -> None:
        blocks = int((time_s - self._drawn.until_s) // BLOCK_S) + 1
        new = [next(source, NO_MOVES) for _ in range(blocks) for source in self._sources]
        rows = np.concatenate([self._drawn.rows, *new])
        order = rows[:, 0].argsort(kind="stable")
        self._drawn = _Drawn(self._drawn.until_s + blocks * BLOCK_S, *_in_order(rows, order))


@compiled()
def _in_order(unsorted: Floats, order: NDArray[np.intp]) -> tuple[Floats, Floats, Floats, Floats]:
    """The arrays of a `_Drawn`."""
    count, latest_s = len(order), -math.inf
    rows, sums = np.empty((count, 11)), np.zeros((count + 1, 9))
    starts_s, latest_ends_s = np.empty(count), np.empty(count)
    for n in range(count):
        for i in range(11):
            rows[n, i] = unsorted[order[n], i]
        for i in range(9):
            sums[n + 1, i] = sums[n, i] + rows[n, 2 + i]
        latest_s = max(latest_s, rows[n, 0] + rows[n, 1])
        starts_s[n], latest_ends_s[n] = rows[n, 0], latest_s
    return rows, starts_s, latest_ends_s, sums


@compiled()
def _half_cosine(done: float) -> float:
    """`(1 - cos(π done)) / 2` to 4e-10, in a third of the time that `cos` takes."""
    x = math.pi * (done - 0.5)
    q = x * x
    tail = 1 / 362880 + q * (-1 / 39916800 + q * (1 / 6227020800))
    return 0.5 + 0.5 * x * (1 + q * (-1 / 6 + q * (1 / 120 + q * (-1 / 5040 + q * tail))))


@compiled(error_model="numpy", fastmath={"contract"})
def _sum(
    drifts: Floats,
    rows: Floats,
    starts_s: Floats,
    latest_ends_s: Floats,
    sums: Floats,
    times_s: Floats,
    right: Pose,
    planes: Floats,
) -> None:
    """Fill the planes of `poses @ right`.

    Throughout a train the same moves are under way. Such a run of times is summed one move at a
    time, in a loop that the compiler vectorises. Indices are unsigned, since the test for a
    negative index would prevent that.
    """
    totals, shares = np.empty((15, _AT_ONCE)), np.empty(_AT_ONCE)
    started = over = 0
    for first in range(0, len(times_s), _AT_ONCE):
        some_s, low = times_s[first : first + _AT_ONCE], uint64(0)
        while low < len(some_s):
            started = count_reached(starts_s, some_s[low], started)
            over = count_reached(latest_ends_s, some_s[low], over)
            high = _end_of_run(some_s, low, starts_s[started] if started < len(rows) else math.inf)
            for i in range(9):
                before = sums[started, i]
                for n in range(low, high):
                    totals[i, n] = before
            for k in range(over, started):
                start_s, duration_s = rows[k, 0], rows[k, 1]
                if some_s[low] - start_s < duration_s:
                    for n in range(low, high):
                        done = (some_s[n] - start_s) / duration_s
                        shares[n] = _half_cosine(done) - 1 if done < 1 else 0.0
                    _add(totals, shares, low, high, rows, k)
            low = high
        for k in range(len(drifts)):
            start_s, duration_s = drifts[k, 0], drifts[k, 1]
            for n in range(uint64(0), low):
                shares[n] = min(max(some_s[n] - start_s, 0.0), duration_s)
            _add(totals, shares, uint64(0), low, drifts, k)
        _set_poses(planes, uint64(first), low, totals, right)


@compiled()
def _end_of_run(times_s: Floats, first: np.uint64, until_s: float) -> np.uint64:
    """The index of the first later time that lies outside [times_s[first], until_s)."""
    end = first + uint64(1)
    while end < len(times_s) and times_s[first] <= times_s[end] < until_s:
        end += uint64(1)
    return end


@compiled(fastmath={"contract"})
def _add(
    totals: Floats, shares: Floats, low: np.uint64, high: np.uint64, rows: Floats, k: int
) -> None:
    for i in range(9):
        change = rows[k, 2 + i]
        if change != 0:
            for n in range(low, high):
                totals[i, n] += shares[n] * change


@compiled(fastmath={"contract"})
def _set_poses(
    planes: Floats, first: np.uint64, count: np.uint64, totals: Floats, right: Pose
) -> None:
    """The poses of this module's docstring, times `right`. Rows 9 on of `totals` are scratch."""
    w, m, a, b, row, large = totals[3:6], totals[6:9], totals[9], totals[10], totals[11:], 0
    for n in range(count):
        square = w[0, n] ** 2 + w[1, n] ** 2 + w[2, n] ** 2
        a[n], b[n] = small_rodrigues(square)
        large += square >= SMALL_SQUARE
    for n in range(count if large else uint64(0)):
        a[n], b[n] = rodrigues(w[0, n], w[1, n], w[2, n])
    for i in range(3):
        j, k = (i + 1) % 3, (i + 2) % 3
        for n in range(count):
            row[0, n] = 1 - b[n] * (w[j, n] ** 2 + w[k, n] ** 2)
            row[1, n] = b[n] * w[i, n] * w[j, n] - a[n] * w[k, n]
            row[2, n] = b[n] * w[i, n] * w[k, n] + a[n] * w[j, n]
        for n in range(count):
            moment = w[j, n] * m[k, n] - w[k, n] * m[j, n]
            row[3, n] = totals[i, n] - a[n] * m[i, n] - b[n] * moment
        for column in range(4):
            p, q, r, s = right[i, column], right[j, column], right[k, column], right[3, column]
            for n in range(count):
                entry = row[0, n] * p + row[1, n] * q + row[2, n] * r + row[3, n] * s
                planes[i, column, first + n] = entry
    for column in range(4):
        for n in range(count):
            planes[3, column, first + n] = column == 3
