"""The table of a study's scans, and the statistics of each cell."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from motion_models.poses import Floats
from twin.studies.execution.batch import Scanned
from twin.studies.plan import Plan
from twin.studies.rescans import (
    EXPECTED_TIME,
    RESCANNED,
    minutes_saved,
    rescan_metrics,
    share_interval,
)
from twin.studies.statistics import MIN_SUBJECTS, ROUNDING, mean_intervals

RESIDUAL, OVERHEAD, SSIM = "residual_weighted_mm", "overhead_percent", "image_ssim"
OK, FAILED, MISFIT, LOST = "ok", "failed", "does-not-fit", "tracking-lost"
_ROWS_AT_ONCE, _VALUES_AT_ONCE = 2000, 200_000


class MetricsTable:
    """Every metric of every scan of a plan. NaN stands where there is none."""

    def __init__(self, plan: Plan, scans_of: Callable[[int], Iterable[Scanned]]) -> None:
        self._subjects = np.array(plan.subjects)
        self._labels = [(cell.arm, cell.values, cell.misfit) for cell in plan.cells]
        images = (cell.scenario.image for cell in plan.cells)
        self.is_retrospective = [bool(image and image.retrospective) for image in images]
        self._traces = []
        if any(plan.traces):
            self._traces = [plan.trace_names(n) for n in range(len(plan.cells))]
        self._people = _people_of(plan)
        shape = len(plan.cells), len(plan.subjects)
        self._columns: dict[str, Floats] = {}
        self._types: dict[str, set[type]] = defaultdict(set)
        self.errors: list[dict[int, str]] = [{} for _ in plan.cells]
        for cell in plan.playable:
            above_mm = plan.cells[cell].scenario.rescan_above_mm
            for place, scan in enumerate(scans_of(cell)):
                if scan.error:
                    self.errors[cell][place] = scan.error
                for name, value in (scan.metrics | rescan_metrics(scan.metrics, above_mm)).items():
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
            for n, (_, _, misfit) in enumerate(self._labels)
            if not misfit and len(self.errors[n]) < len(self._subjects)
        ]

    def of(self, cell: int, name: str) -> Floats:
        """One metric of each subject."""
        if name not in self._columns:
            return np.full(len(self._subjects), np.nan)
        return self._columns[name][cell, :]

    def tables(self, shown: Callable[[Any], Any]) -> Iterator[pd.DataFrame]:
        """One row for each cell and subject, failed and unplayable ones too, some at a time.

        `shown` gives what is written for a value or a message that may hold a path.
        """
        arms, points, misfits = zip(*shown(self._labels), strict=True)
        labels = pd.DataFrame([{k: label_of(v) for k, v in point.items()} for point in points])
        labels.insert(0, "arm", arms)
        types = {name: self._type_of(name) for name in self._columns}
        count = len(arms) * len(self._subjects)
        for first in range(0, count, _ROWS_AT_ONCE):
            rows = np.arange(first, min(first + _ROWS_AT_ONCE, count))
            cells, places = np.divmod(rows, len(self._subjects))
            table = labels.iloc[cells].set_axis(rows).assign(subject=self._subjects[places])
            if self._traces:
                names = zip((self._traces[cell] for cell in cells), table["subject"], strict=True)
                table["trace"] = [files[subject % len(files)] for files, subject in names]
            metrics = pd.DataFrame({k: v[cells, places] for k, v in self._columns.items()}, rows)
            errors = [
                misfits[cell] or shown(self.errors[cell].get(place, ""))
                for cell, place in zip(cells.tolist(), places.tolist(), strict=True)
            ]
            is_lost = np.asarray(metrics.get("tracking_lost", 0 * rows)) == 1
            faults = [[bool(misfits[cell]) for cell in cells], list(map(bool, errors)), is_lost]
            table["status"] = np.select(faults, [MISFIT, FAILED, LOST], OK)
            yield table.join(metrics.astype(types)).assign(error=errors)

    def cell_summaries(self) -> list[dict[str, Any]]:
        """Each cell's counts and statistics, with its differences from its baseline."""
        summaries = []
        for index, first in enumerate(self._baselines()):
            arm, values, misfit = self._labels[index]
            scans, failed = (0 if misfit else len(self._subjects)), len(self.errors[index])
            summaries.append(
                {
                    "arm": arm,
                    "values": values,
                    "status": MISFIT if misfit else FAILED if failed == scans else OK,
                    "problem": misfit,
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
        return summaries

    def faults(self, cell: int) -> int:
        """How many of a cell's scans failed or lost track."""
        return len(self.errors[cell]) + int(np.nansum(self.of(cell, "tracking_lost")))

    def difference(self, cell: int, other: int, name: str) -> dict[str, Any]:
        """The paired difference of one metric between any two cells."""
        change = _snapped(self.of(cell, name) - self.of(other, name))
        return _difference(change, mean_intervals(change[:, None], groups=self._people)[:, 0])

    def _baselines(self) -> list[int]:
        """The first arm that has metrics at each cell's point; with one arm, its first point."""
        has_arms, scanned = self._labels[0][0] != self._labels[-1][0], self.scanned
        points = [json.dumps(values) if has_arms else "" for _, values, _ in self._labels]
        firsts = {points[n]: n for n in reversed(scanned)}
        return [firsts.get(point, scanned[0]) for point in points]

    def _statistics(self, cell: int, first: int) -> dict[str, dict[str, Any]]:
        names = [name for name in self._columns if not np.isnan(self.of(cell, name)).all()]
        found = {}
        step = max(_VALUES_AT_ONCE // len(self._subjects), 1)
        for some in (names[start : start + step] for start in range(0, len(names), step)):
            values, base = (np.stack([self.of(n, name) for name in some], 1) for n in (cell, first))
            changes = _snapped(values - base)
            bounds = mean_intervals(np.concatenate([values, changes], axis=1), groups=self._people)
            for n, name in enumerate(some):
                present = values[~np.isnan(values[:, n]), n]
                median, p95 = np.quantile(present, [0.5, 0.95]).tolist()
                found[name] = {
                    "n": len(present),
                    "mean": float(present.mean()),
                    "mean_low": number_or_none(bounds[0, n]),
                    "mean_high": number_or_none(bounds[1, n]),
                    "median": median,
                    "p95": p95,
                    **_difference(changes[:, n], bounds[:, len(some) + n]),
                }
        if (share := found.get(RESCANNED)) and share["mean_low"] is not None:
            people = min(share["n"], len(set(self._people or self._subjects)))
            share["mean_low"], share["mean_high"] = share_interval(share["mean"], people)
        return found

    def _type_of(self, name: str) -> str:
        types, has_gaps = self._types[name], np.isnan(self._columns[name]).any()
        if types == {bool}:
            return "boolean" if has_gaps else "bool"
        if types == {int}:
            return "Int64" if has_gaps else "int64"
        return "float64"


def _people_of(plan: Plan) -> list[int] | None:
    """A number for each subject, the same for copies of a motion file, which are one person.

    None if there are no copies. None too if all are copies, since the intervals are then those of
    noise and latency, and the report says so.
    """
    digests = max(plan.motions, key=lambda motions: len(set(motions.values())))
    numbers: dict[str, int] = {}
    people = [numbers.setdefault(digest, len(numbers)) for digest in digests.values()]
    return people if 1 < len(numbers) < len(people) else None


def label_of(value: Any) -> Any:
    """A varied value as one cell of a table: a mapping or a list becomes text."""
    return json.dumps(value) if isinstance(value, dict | list) or value is None else value


def _snapped(changes: Floats) -> Floats:
    """With tiny changes set to zero, in place, so that rounding never tells two arms apart."""
    changes[np.abs(changes) < ROUNDING] = 0
    return changes


def _difference(changes: Floats, bounds: Floats) -> dict[str, Any]:
    paired, bounds = changes[~np.isnan(changes)], _snapped(bounds)
    return {
        "difference": float(_snapped(paired.mean(keepdims=True))[0]) if len(paired) else None,
        "difference_low": number_or_none(bounds[0]),
        "difference_high": number_or_none(bounds[1]),
        # Where most subjects are the same in both, the few that are not are all the evidence.
        "differs": bool(
            (bounds[0] > 0 or bounds[1] < 0) and np.count_nonzero(paired) >= MIN_SUBJECTS
        ),
    }


def number_or_none(value: float) -> float | None:
    """A value for a summary, in which None stands for NaN."""
    return None if np.isnan(value) else float(value)
