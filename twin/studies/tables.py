"""The table of a study's scans, and the statistics of each cell."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from motion_models.poses import Floats
from twin.metrics.table import EXPECTED_TIME, SHARES, scan_and_metric
from twin.scenario.exam import ONLY
from twin.studies.cells import sequence_names
from twin.studies.execution.batch import Scanned
from twin.studies.execution.tasks import Task
from twin.studies.rescans import minutes_saved
from twin.studies.statistics import (
    CONFIDENCE,
    MIN_SUBJECTS,
    ROUNDING,
    Statistic,
    mean_intervals,
    quantile_bound,
    quantile_change_interval,
    share_interval,
)

OK, FAILED, MISFIT, LOST = "ok", "failed", "does-not-fit", "tracking-lost"
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 2000, 200_000
_SAME_RESIDUAL = 0.003
"""Residuals within this share are equal. Each tracker takes the head's reference pose at its own
moment, which changes them by less."""


class Difference(TypedDict):
    """A paired difference, with its interval."""

    difference: float | None
    """The mean paired difference from the baseline."""
    difference_low: float | None
    """The lower end of its interval."""
    difference_high: float | None
    """The upper end of its interval."""
    differs: bool
    """Whether the difference is clear."""


class Figure(Difference):
    """The statistics of one metric in one cell, and the difference from the cell's baseline."""

    n: int
    """The number of people who have the metric."""
    mean: float
    """The mean over those people."""
    mean_low: float | None
    """The lower end of its interval."""
    mean_high: float | None
    """The upper end of its interval."""
    median: float
    """The median over those people."""
    p95: float
    """The 95th percentile over those people."""


class CellSummary(TypedDict):
    """An arm or a point in a summary."""

    arm: str
    """The arm's name."""
    values: dict[str, Any]
    """The value of each varied key."""
    sequence: str
    """The name of its sequence."""
    status: str
    """`ok`, `failed` if every scan failed, or `does-not-fit`."""
    problem: str
    """Why it does not fit, if so."""
    is_baseline: bool
    """Whether others are paired with it."""
    scans: int
    """The number of its scans."""
    failed: int
    """The number of scans that ended in an error."""
    failures: dict[str, int]
    """The commonest errors, with their counts."""
    cap_reached: int
    """The number of scans that reached the cap on repeats."""
    tracking_lost: int
    """The number of scans that lost track."""
    figures: dict[str, Figure]
    """The statistics of each metric, which are also the rows of `statistics.csv`."""
    minutes_saved_per_100_patients: NotRequired[dict[str, float | None]]
    """With rescans: the scanner time saved against the baseline, as `mean`, `low` and `high`."""
    rescan_above_mm: NotRequired[float | dict[str, float]]
    """The limit for rescans; in an exam, that of each scan that has one."""
    # `ranking.ranked` adds these:
    exam: NotRequired[dict[str, Any]]
    """In an exam: its settings, and the times of a typical patient and of a hard one."""
    least_residual: NotRequired[bool]
    """Whether it leaves the least weighted residual in its sequence."""
    on_pareto_front: NotRequired[bool]
    """Whether no other of its sequence beats it in both residual and overhead."""
    ties_with_least: NotRequired[bool]
    """Whether its residual is not clearly above the least."""
    is_ranked: NotRequired[bool]
    """Whether it may be ranked by its residual."""
    judged_by_image: NotRequired[bool]
    """Whether it is retrospective beside prospective ones, so that only the image can rank it."""
    # `compare` and `optimise` add some of these:
    scenario: NotRequired[dict[str, Any]]
    """In `compare` and `optimise`: every key, resolved."""
    by_subject: NotRequired[dict[str, list[float | None]]]
    """In `compare`: the weighted residual and the overhead of the first 200 subjects."""
    longest_time_s: NotRequired[float]
    """In `optimise`: the longest that a scan can take."""


@dataclass(frozen=True)
class SurrogateError:
    """What a surrogate may have added to the means of a cell in which few scans were rendered."""

    group: int
    """Cells of one group share a correction, whose error cancels in their differences."""
    margins: Mapping[str, float]
    """By metric: half the 95% interval of that error."""
    rendered: Container[int]
    """The places of the subjects that were rendered."""


class MetricsTable:
    """Every metric of every scan of some tasks, by cell. NaN stands where there is none."""

    def __init__(
        self,
        tasks: Sequence[Task],
        scans_of: Callable[[Task], Iterable[Scanned]],
        by_surrogate: Mapping[int, SurrogateError] | None = None,
    ) -> None:
        self._by_surrogate = by_surrogate or {}
        self.tasks, self.subjects = tasks, tasks[0].subjects
        self._cells = [task.cell for task in tasks]
        self.sequences = sequence_names(self._cells)
        """The name of each cell's sequence."""
        self.is_retrospective = [cell.is_retrospective for cell in self._cells]
        self._people = np.array(people_of(tasks))
        shape = len(tasks), len(self.subjects)
        self._columns: dict[str, Floats] = {}
        self._types: dict[str, set[type]] = defaultdict(set)
        self.errors: list[dict[int, str]] = [{} for _ in tasks]
        for cell, task in enumerate(tasks):
            for place, scan in enumerate(() if task.cell.timing_error else scans_of(task)):
                if scan.error:
                    self.errors[cell][place] = scan.error
                for name, value in scan.metrics.items():
                    if name not in self._columns:
                        self._columns[name] = np.full(shape, np.nan)
                    if value is not None:
                        self._columns[name][cell, place] = value
                        self._types[name].add(type(value))

    @property
    def scanned(self) -> list[int]:
        """The cells in which a scan succeeded."""
        return [
            n
            for n, cell in enumerate(self._cells)
            if not cell.timing_error and len(self.errors[n]) < len(self.subjects)
        ]

    @property
    def names(self) -> list[str]:
        """The metrics that any scan has."""
        return list(self._columns)

    @property
    def people(self) -> int:
        """How many different people the subjects are."""
        return int(self._people.max()) + 1

    def of(self, cell: int, name: str) -> Floats:
        """One metric of each subject."""
        if name not in self._columns:
            return np.full(len(self.subjects), np.nan)
        return self._columns[name][cell, :]

    def by_person(self, cell: int, name: str) -> Floats:
        """One metric of each person: the mean over the copies of their motion file."""
        values = self.of(cell, name)
        if self._people.max() + 1 == len(values):
            return values
        sums, counts = (
            np.bincount(self._people, weights)
            for weights in (np.nan_to_num(values), ~np.isnan(values))
        )
        return np.asarray(sums / np.where(counts, counts, np.nan))

    def value(self, cell: int, statistic: Statistic) -> float:
        """A statistic over the people in one cell; NaN if there is none."""
        return statistic.of(self.by_person(cell, statistic.metric))

    def bound(self, cell: int, statistic: Statistic, sign: int) -> float | None:
        """A statistic's one-sided confidence bound, upper (1) or lower (-1), if there is one.

        A bootstrap knows nothing of what it has not seen, so a mean in which nearly all people are
        the same has none, unless it is a share of the people.
        """
        values, share = self.by_person(cell, statistic.metric), statistic.share
        values = values[~np.isnan(values)]
        if len(values) < MIN_SUBJECTS or share in (0, 1):
            return None
        if share is not None:
            bound = quantile_bound(sign * values, share if sign > 0 else 1 - share, CONFIDENCE)
            return None if bound is None else sign * bound
        unusual = np.count_nonzero(np.abs(values - np.median(values)) > ROUNDING)
        if unusual < MIN_SUBJECTS - 1 and not self._whole_of(statistic.metric):
            return None
        ends = self._intervals(values[:, None], [statistic.metric], 2 * CONFIDENCE - 1)
        ends = _widened(ends[:, 0], values.mean(), self.margin(statistic.metric, cell))
        return float(ends[int(sign > 0)])

    def margin(self, name: str, *cells: int) -> float:
        """The 95% margin that surrogates add to a cell's mean, or to the difference of two."""
        errors = [self._by_surrogate[n] for n in cells if n in self._by_surrogate]
        if self._whole_of(name) or len({error.group for error in errors}) < len(errors):
            return 0.0
        return math.hypot(*(error.margins.get(name, 0) for error in errors))

    def tables(self) -> Iterator[pd.DataFrame]:
        """One row for each cell and subject, failed and unplayable ones too, some at a time."""
        paths, subjects = self.tasks[0].inputs.paths, np.array(self.subjects)
        labels = pd.DataFrame(
            {"arm": cell.arm} | {key: label_of(value) for key, value in cell.values.items()}
            for cell in self._cells
        )
        timing_errors = paths.shown([cell.timing_error for cell in self._cells])
        name_of = cache(lambda trace: Path(paths.of(trace)).name if trace else "")
        types = {name: self._type_of(name) for name in self._columns}
        count = len(labels) * len(subjects)
        for first in range(0, count, _ROWS_AT_ONCE):
            rows = np.arange(first, min(first + _ROWS_AT_ONCE, count))
            cells, places = np.divmod(rows, len(subjects))
            table = labels.iloc[cells].set_axis(rows).assign(subject=subjects[places])
            if any(task.cohort.traces for task in self.tasks):
                scans = zip(cells, table["subject"], strict=True)
                table["trace"] = [name_of(self.tasks[cell].cohort.trace(n)) for cell, n in scans]
            metrics = pd.DataFrame({k: v[cells, places] for k, v in self._columns.items()}, rows)
            errors = [
                timing_errors[cell] or self.errors[cell].get(place, "")
                for cell, place in zip(cells.tolist(), places.tolist(), strict=True)
            ]
            is_lost = np.asarray(metrics.get("tracking_lost", 0 * rows)) == 1
            faults = [[bool(timing_errors[n]) for n in cells], list(map(bool, errors)), is_lost]
            table["status"] = np.select(faults, [MISFIT, FAILED, LOST], OK)
            if by := self._by_surrogate:
                scans = zip(cells.tolist(), places.tolist(), strict=True)
                table["surrogate"] = [n in by and k not in by[n].rendered for n, k in scans]
            # The copy joins the columns, of which an exam has too many for pandas to keep apart.
            yield table.join(metrics.astype(types)).copy().assign(error=errors)

    def cell_summaries(self) -> list[CellSummary]:
        """Each cell's counts and statistics, with its differences from its baseline."""
        summaries: list[CellSummary] = []
        for index, (cell, first) in enumerate(zip(self._cells, self.baselines(), strict=True)):
            scans, failed = 0 if cell.timing_error else len(self.subjects), len(self.errors[index])
            summaries.append(
                {
                    "arm": cell.arm,
                    "values": cell.values,
                    "sequence": self.sequences[index],
                    "status": MISFIT if cell.timing_error else FAILED if failed == scans else OK,
                    "problem": cell.timing_error,
                    "is_baseline": index == first,
                    "scans": scans,
                    "failed": failed,
                    "failures": dict(Counter(self.errors[index].values()).most_common(5)),
                    "cap_reached": int(np.nansum(self.of(index, "cap_reached"))),
                    "tracking_lost": int(np.nansum(self.of(index, "tracking_lost"))),
                    "figures": (figures := self._statistics(index, first)),
                }
            )
            if expected_time := figures.get(EXPECTED_TIME):
                summaries[-1]["minutes_saved_per_100_patients"] = minutes_saved(expected_time)
            if limits_mm := dict(self.tasks[index].rules.limits_mm):
                summaries[-1]["rescan_above_mm"] = limits_mm.get(ONLY, limits_mm)
        return summaries

    def faults(self, cell: int) -> int:
        """How many of a cell's scans failed or lost track."""
        return len(self.errors[cell]) + int(np.nansum(self.of(cell, "tracking_lost")))

    def difference(
        self,
        cell: int,
        other: int,
        statistic: Statistic,
        confidence: float = CONFIDENCE,
        is_exact: bool = False,
    ) -> Difference:
        """The paired difference of a statistic between any two cells.

        With `is_exact`, its interval leaves out the error of surrogates.
        """
        new, old = (self.by_person(n, statistic.metric) for n in (cell, other))
        margin = 0 if is_exact else self.margin(statistic.metric, cell, other)
        return paired_difference(new, old, statistic, confidence, margin)

    def baselines(self) -> list[int]:
        """The first arm that has metrics at each cell's point; with one arm, its first point.

        It has the cell's own sequence, unless no other cell there has that.
        """
        has_arms, scanned = self._cells[0].arm != self._cells[-1].arm, self.scanned
        points = [json.dumps(cell.values) if has_arms else "" for cell in self._cells]
        groups = list(zip(points, self.sequences, strict=True))
        sizes = Counter(groups[n] for n in scanned)
        at_point = {points[n]: n for n in reversed(scanned)}
        in_group = {groups[n]: n for n in reversed(scanned) if sizes[groups[n]] > 1}
        return [in_group.get(group, at_point.get(group[0], scanned[0])) for group in groups]

    def _statistics(self, cell: int, first: int) -> dict[str, Figure]:
        names = [name for name in self._columns if not np.isnan(self.of(cell, name)).all()]
        found: dict[str, Figure] = {}
        step = max(_VALUES_AT_ONCE // len(self.subjects), 1)
        for some in (names[start : start + step] for start in range(0, len(names), step)):
            values, base = (
                np.stack([self.by_person(n, x) for x in some], 1) for n in (cell, first)
            )
            changes = _snapped(values - base)
            bounds = self._intervals(np.concatenate([values, changes], axis=1), some, CONFIDENCE)
            for n, name in enumerate(some):
                present = values[~np.isnan(values[:, n]), n]
                median, p95 = np.quantile(present, [0.5, 0.95]).tolist()
                change, ends = Statistic(name).of(changes[:, n]), bounds[:, len(some) + n]
                ends = _widened(ends, change, self.margin(name, cell, first))
                mean = float(present.mean())
                low, high = _widened(bounds[:, n], mean, self.margin(name, cell))
                found[name] = {
                    "n": len(present),
                    "mean": mean,
                    "mean_low": number_or_none(np.maximum(low, min(present.min(), 0))),
                    "mean_high": number_or_none(high),
                    "median": median,
                    "p95": p95,
                    **_difference(name, mean, change, changes[:, n], ends),
                }
        return found

    def _intervals(self, values: Floats, names: list[str], confidence: float) -> Floats:
        """(2, columns): the interval of each column's mean. The first columns are these metrics."""
        bounds = mean_intervals(values, confidence)
        for n, name in enumerate(names):
            if (whole := self._whole_of(name)) and not np.isnan(bounds[0, n]):
                present = values[~np.isnan(values[:, n]), n]
                share = float(present.mean()) / whole
                bounds[:, n] = whole * share_interval(share, len(present), confidence)
        return bounds

    def _whole_of(self, name: str) -> int:
        """What a metric that is all or nothing is for all; 0 for any other metric."""
        return 100 if scan_and_metric(name)[1] in SHARES else int(self._types[name] == {bool})

    def _type_of(self, name: str) -> str:
        types, has_gaps = self._types[name], np.isnan(self._columns[name]).any()
        if types == {bool}:
            return "boolean" if has_gaps else "bool"
        if types == {int}:
            return "Int64" if has_gaps else "int64"
        return "float64"


def people_of(tasks: Sequence[Task]) -> list[int]:
    """A number for each subject, the same for copies of a motion file, which are one person.

    If all are copies, each counts by itself: the intervals are then those of noise and latency,
    and the report says so.
    """
    subjects = tasks[0].subjects
    cohorts = dict.fromkeys(task.cohort for task in tasks if not task.cell.timing_error)
    by_cohort = (list(map(cohort.digest, subjects)) for cohort in cohorts)
    numbers: dict[str, int] = {}
    digests = max(by_cohort, key=lambda digests: len(set(digests)), default=[])
    people = [numbers.setdefault(digest, len(numbers)) for digest in digests]
    return people if len(numbers) > 1 else list(range(len(subjects)))


def paired_difference(
    new: Floats,
    old: Floats,
    statistic: Statistic,
    confidence: float = CONFIDENCE,
    margin: float = 0,
) -> Difference:
    """The change in a statistic between two values of each person, with its interval.

    `margin` is that of a further error, which is independent of the choice of people.
    """
    changes, share = _snapped(new - old), statistic.share
    if share is None:
        change, bounds = statistic.of(changes), mean_intervals(changes[:, None], confidence)[:, 0]
    else:
        change = statistic.of(new) - statistic.of(old)
        bounds = quantile_change_interval(new, old, share, confidence)
    bounds = _widened(bounds, change, margin)
    return _difference(statistic.metric, statistic.of(new), change, changes, bounds)


def _widened(bounds: Floats, value: float, margin: float) -> Floats:
    """The interval of a value, with an independent error's margin added in quadrature."""
    return value + np.hypot(bounds - value, margin) * [-1, 1] if margin else bounds


def label_of(value: Any) -> Any:
    """A varied value as one cell of a table: a mapping or a list becomes text."""
    return json.dumps(value) if isinstance(value, dict | list) or value is None else value


def _snapped(changes: Floats) -> Floats:
    """With tiny changes set to zero, in place, so that rounding never tells two arms apart."""
    changes[np.abs(changes) < ROUNDING] = 0
    return changes


def _difference(
    metric: str, size: float, change: float, changes: Floats, bounds: Floats
) -> Difference:
    """`change` is that of a statistic of about this size, and `changes` are those of the people."""
    low, high = _snapped(bounds)
    least = _SAME_RESIDUAL * abs(size) if scan_and_metric(metric)[1].startswith("residual_") else 0
    # Where most people are the same in both, the few that are not are all the evidence.
    has_evidence = np.count_nonzero(np.nan_to_num(changes)) >= MIN_SUBJECTS
    return {
        "difference": 0.0 if abs(change) < ROUNDING else number_or_none(change),
        "difference_low": number_or_none(low),
        "difference_high": number_or_none(high),
        "differs": bool((low > 0 or high < 0) and has_evidence and abs(change) > least),
    }


def number_or_none(value: float) -> float | None:
    """A value for a summary, in which None stands for NaN."""
    return None if np.isnan(value) else float(value)
