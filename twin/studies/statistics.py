"""Intervals over subjects, and the bound of a quantile."""

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from scipy import special

from motion_models.poses import Floats
from twin.threads import one_thread

CONFIDENCE = 0.95
RESAMPLES = 2000
MIN_SUBJECTS = 5
"""With fewer, all differences share a sign by chance too often for any interval to hold."""
ROUNDING = 1e-9
"""Metrics that differ by less than this are equal."""

_CHUNK = 500_000


def mean_intervals(
    values: Floats, confidence: float = CONFIDENCE, groups: Sequence[int] | None = None
) -> Floats:
    """(2, columns): a bootstrap interval of each column's mean, over its rows that are not NaN.

    It is the expanded percentile interval (Hesterberg 2015, Am Stat 69:371), as the plain one is
    too narrow for few subjects. For n values each tail holds `Φ(√(n / (n - 1)) t)`, where t is
    Student's quantile at (1 - confidence) / 2. A column with under `MIN_SUBJECTS` values gets NaN.
    Rows with the same number in `groups` are drawn together, and count as one.
    """
    sums, sizes = np.nan_to_num(values), (~np.isnan(values)).astype(np.float64)
    if groups is not None:
        both = np.zeros((max(groups) + 1, 2, values.shape[1]))
        np.add.at(both, list(groups), np.stack([sums, sizes], axis=1))
        sums, sizes = both[:, 0], both[:, 1]
    counts, is_uneven = np.count_nonzero(sizes, axis=0), (sizes != 1).any(axis=0)
    uneven = sizes[:, is_uneven]
    means = []
    with one_thread(), np.errstate(invalid="ignore"):
        for times in _resamples(len(sums)):
            drawn = np.full((len(times), len(counts)), float(len(sums)))
            drawn[:, is_uneven] = times @ uneven
            means.append(times @ sums / drawn)
    ordered = np.sort(np.concatenate(means), axis=0)
    last = np.maximum((~np.isnan(ordered)).sum(axis=0) - 1, 0)
    n = np.maximum(counts, 2)
    tail = special.ndtr(np.sqrt(n / (n - 1)) * special.stdtrit(n - 1, (1 - confidence) / 2))
    places = np.array([np.floor(tail * last), np.ceil((1 - tail) * last)], dtype=np.int64)
    return np.where(counts >= MIN_SUBJECTS, np.take_along_axis(ordered, places, axis=0), np.nan)


def _resamples(rows: int) -> Iterator[Floats]:
    """How often each row is drawn in each resample, a block of resamples at a time."""
    step = max(1, _CHUNK // rows)
    for start in range(0, RESAMPLES, step):
        yield _block(rows, start, min(step, RESAMPLES - start))


@lru_cache(maxsize=1)
def _block(rows: int, start: int, count: int) -> Floats:
    drawn = np.random.default_rng(start).integers(rows, size=(count, rows))
    drawn += rows * np.arange(count)[:, None]
    return np.bincount(drawn.ravel(), minlength=count * rows).reshape(count, rows).astype(float)


def quantile_bound(sample: Floats, share: float, confidence: float) -> float | None:
    """An upper confidence bound of a quantile, whatever the distribution; None if too few.

    It is the k-th smallest of n values, for the least k with `P(Binomial(n, share) < k) ≥
    confidence` (Wilks 1941, Ann Math Stat 12:91).
    """
    from scipy.stats import quantile_test  # Slow to import, and only `size` needs it.

    bound = quantile_test(sample, p=share, alternative="less").confidence_interval(confidence).high
    return None if np.isnan(bound) else float(bound)


def sample_needed(share: float, confidence: float) -> int:
    """The fewest values whose largest bounds that quantile: `1 - shareⁿ ≥ confidence`."""
    return math.ceil(math.log1p(-confidence) / math.log(share))
