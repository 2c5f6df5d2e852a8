"""The windows of rows that the single network learns from, drawn afresh for every step."""

from typing import TypeAlias

import numpy as np

from motion_models.poses import Floats
from twin.acquisition.encoding import Samples
from twin.rowpair.heads import Heads
from twin.rowpair.objects import CENTRE, SIZE, Indices, Rectangle, with_noise
from twin.rowpair.planar import accumulate

WINDOW = 9
"""Rows."""
LARGEST_STEP = np.array([1.0, 1.0, 5.0])
"""From one row to the next: pixels along x and y, and degrees."""
NARROW_PX = ((18, 45), (22, 55))
WIDE_PX = ((10, 10), (100, 100))

_FROM_ONE_SLICE = 48


Lessons: TypeAlias = tuple[Samples, Indices, Floats]
"""(n, m, 128) rows, the index of each window's first row, and the (n, m - 1, 3) steps."""


def draw_windows(heads: Heads, count: int, rng: np.random.Generator) -> Lessons:
    """Windows of nine rows, anywhere in k-space."""
    # A pair at the edge lies in one window only, and the central pairs are like no others.
    first = rng.integers(-WINDOW - 3, SIZE + 4, count).clip(0, SIZE - WINDOW)
    central = rng.random(count) < 0.16
    first[central] = CENTRE - rng.integers(1, WINDOW - 1, central.sum())
    return _lessons(heads, first, WINDOW, rng)


def draw_centres(heads: Heads, count: int, rng: np.random.Generator) -> Lessons:
    """The three central rows."""
    return _lessons(heads, np.full(count, CENTRE - 1), 3, rng)


def _lessons(heads: Heads, first: Indices, length: int, rng: np.random.Generator) -> Lessons:
    count, indices = len(first), first[:, None] + np.arange(length)
    narrow, wide = int(0.35 * count), int(0.52 * count)
    is_head = np.arange(count) >= wide
    steps = _steps(rng.random(count) < np.where(is_head, 0.55, 0.15), length - 1, rng)
    placing = rng.uniform(-1, 1, (count, 3)) * np.where(is_head[:, None], [7, 7, 30], [4, 4, 48])
    centred = ~is_head & (rng.random(count) < 0.6)
    steps[centred, :, :2] = placing[centred, :2] = 0
    poses = accumulate(steps, length // 2, placing)

    rows, level = np.empty((count, length, SIZE), np.complex64), np.ones(count)
    size_px = np.r_[rng.uniform(*NARROW_PX, (narrow, 2)), rng.uniform(*WIDE_PX, (wide - narrow, 2))]
    rows[:wide] = Rectangle(size_px[:, None]).rows(indices[:wide], poses[:wide].astype(np.float32))
    for start in range(wide, count, _FROM_ONE_SLICE):
        part, head = slice(start, start + _FROM_ONE_SLICE), heads.restyled(rng)
        rows[part], level[part] = head.rows(indices[part], poses[part]), head.level
    snr = np.where(is_head, 18 * 8 ** rng.random(count), 35 * 2 ** rng.random(count))
    snr[rng.random(count) < np.where(is_head, 0.05, 0.25)] = np.inf
    order = rng.permutation(count)
    return with_noise(rows, (level / snr)[:, None, None], rng)[order], first[order], steps[order]


def _steps(smooth: np.ndarray, pairs: int, rng: np.random.Generator) -> Floats:
    """Independent steps as in the thesis, or a slowly changing speed with a rare jerk."""
    count = len(smooth)
    rough = rng.uniform(-LARGEST_STEP, LARGEST_STEP, (count, pairs, 3))
    rough[..., :2] *= rng.random((count, 1, 1)) ** 0.5
    speed, change = rng.standard_normal((2, count, 1, 3))
    slow = (speed + change * np.linspace(-0.3, 0.3, pairs)[:, None]) * [0.4, 0.4, 1]
    slow *= 0.08 * 8 ** rng.random((count, 1, 1))
    jerks = rng.random((count, pairs, 1)) < 0.015
    return np.where(smooth[:, None, None] & ~jerks, slow, rough)
