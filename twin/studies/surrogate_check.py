"""Surrogate first: every subject meets the surrogate, and a few are rendered to check it.

A rendered scan and the surrogate's share their motion and latencies, so they differ only by the
errors of tracking. Such pairs give a factor that corrects each length. Counts and times are only
checked, since a scaled count could pass its cap.

The pairs are doubled until the correction is precise, and until it decides no comparison. Where
the two disagree by more than `_TOLERANCES` allow, every scan is rendered.

In an exam, one more repeat moves every later scan to another stretch of the motion. So the
surrogate plays a rendered exam again with that exam's start times. And a rescan is decided by the
corrected residual, since the surrogate's limit is divided by the factor.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice, product
from typing import Any, TypedDict, cast

import numpy as np

from motion_models.poses import Floats
from twin.metrics.table import KEPT_RESIDUAL, RESIDUAL, START, metric_in, scan_and_metric
from twin.scenario.model import Scenario, scans_of
from twin.studies.cells import Cell
from twin.studies.criteria import Limit
from twin.studies.execution.batch import Scanned
from twin.studies.execution.inputs import digest_of
from twin.studies.execution.tasks import Task
from twin.studies.paired_sample import PairedSample, paired_sample, scatter_of
from twin.studies.pipeline import Study
from twin.studies.statistics import Statistic, spread_over
from twin.studies.surrogates import Surrogate
from twin.studies.tables import MetricsTable, SurrogateError

FIRST_PAIRS = 4
_LENGTHS = ("residual_", "tracking_error_", "budget_mm.registration")
"""How the metrics start that are corrected."""
_CAPPED = ("overhead_", "scan_time_s", "repeats")
"""How the metrics start that the cap on repeats bounds."""
_WORTH_KNOWING = 0.03
"""A difference of this share is not left in doubt."""
_KEYS_OF_TIMING = (
    "description",
    "lead_time_ms",
    "late",
    "tolerance_mm",
    "rescan_above_mm",
    "rescan_uncorrected_percent",
)
_MEAN_RESIDUAL = Statistic(RESIDUAL)

Pair = tuple[int, int]
"""The places of a cell and of a subject."""


@dataclass(frozen=True)
class _Tolerance:
    """How well a metric's mean must be known, and how far off the surrogate may be in it.

    Both are shares of that mean, or of `least` if that is more.
    """

    error: float
    bias: float
    least: float


_ASKED = _Tolerance(error=0.025, bias=0.1, least=0.1)
_TOLERANCES = {
    RESIDUAL: _ASKED,
    "scan_time_s": _Tolerance(error=0.015, bias=0.01, least=0),
    "failed_percent": _Tolerance(error=0.02, bias=0.02, least=100),
}


class SurrogateCheck(TypedDict):
    """How a surrogate fared in some cells, for a study's summary."""

    surrogate: str
    """The surrogate, in words."""
    arms: list[str]
    """The arms that share this check."""
    scans: int
    """The number of their scans."""
    rendered_scans: int
    """How many of the scans were rendered."""
    factor: float
    """The rendered scans' weighted residual over the surrogate's."""
    margin: float
    """Half the 95% interval of what is left of that error, as a share of the residual."""
    agrees: bool
    """Whether the surrogate was close enough to be corrected. If not, every scan was rendered."""


@dataclass(frozen=True)
class Checked:
    """The corrected metrics, those of the surrogate alone, and how it fared."""

    metrics: MetricsTable
    uncorrected: MetricsTable
    checks: list[SurrogateCheck]
    factors: list[dict[str, float]]
    """For each cell, what multiplied each of its lengths."""


def scan_checked(
    study: Study,
    cells: Sequence[Cell],
    surrogates: Sequence[Surrogate | None],
    subjects: Sequence[int],
    asked: Statistic = _MEAN_RESIDUAL,
    limits: Sequence[Limit] = (),
    among: Sequence[int] = (),
) -> Checked:
    """Scan each cell with its surrogate, if it has one, and render what is needed to trust that.

    The cells are compared by `asked`, and the last is held to the `limits`. The cells `among` are
    rendered before the others.
    """
    quick = [s.cell(cell) if s else cell for s, cell in zip(surrogates, cells, strict=True)]
    uncorrected = study.scan(quick, subjects)
    alike: dict[str, list[int]] = defaultdict(list)
    for n, (cell, surrogate) in enumerate(zip(cells, surrogates, strict=True)):
        if surrogate and not cell.timing_error:
            alike[_what_is_tracked(cell)].append(n)
    if not alike:
        return Checked(uncorrected, uncorrected, [], [{} for _ in cells])
    tolerances = _TOLERANCES | {
        statistic.metric: _ASKED
        for statistic in (asked, *(limit.statistic for limit in limits))
        if not _is_among(_CAPPED, statistic.metric) and statistic.metric not in _TOLERANCES
    }
    groups = [_Group(members, uncorrected, tolerances, among) for members in alike.values()]
    for group in groups:
        n = group.pairs[0][0]
        surrogate = cast("Surrogate", surrogates[n])
        first = metric_in(next(iter(surrogate.by_scan)), RESIDUAL)  # No noise moves its start.
        residuals_mm = study.scan([surrogate.noisier(cells[n])], subjects, [first]).of(0, first)
        group.scatter = scatter_of(uncorrected.of(n, first), residuals_mm)
    tasks = study.tasks(cells, subjects)
    while True:
        _render(study, tasks, groups)
        if sum(group.renders_more() for group in groups):
            continue
        metrics = _corrected(study, tasks, uncorrected, groups)
        if not any(_in_doubt(metrics, groups, asked, limits)):
            break
    by_cell = {n: group for group in groups for n in group.cells}
    checks = [group.summary(cells, surrogates[group.cells[0]]) for group in groups]
    factors = [by_cell[n].factors() if n in by_cell else {} for n in range(len(cells))]
    return Checked(metrics, uncorrected, checks, factors)


def scan_corrected(
    study: Study,
    cells: Sequence[Cell],
    surrogate: Surrogate | None,
    subjects: Sequence[int],
    factors: Mapping[str, float],
) -> MetricsTable:
    """Scan cells with any surrogate, corrected by the `factors` that like cells have given."""
    tasks = study.tasks(cells, subjects)
    played = study.tasks(list(map(surrogate.cell, cells)), subjects) if surrogate else tasks
    quick = {t: _with_corrected_limits(own, factors) for t, own in zip(tasks, played, strict=True)}
    study.run(list(quick.values()))
    return MetricsTable(
        tasks, lambda task: (_scaled(scan, factors) for scan in study.journal.scans(quick[task]))
    )


def _scaled(scan: Scanned, factors: Mapping[str, float]) -> Scanned:
    lengths = {k: f * v for k, f in factors.items() if (v := scan.metrics.get(k))}
    return replace(scan, metrics=scan.metrics | lengths)


def _what_is_tracked(cell: Cell) -> str:
    """Cells share a check if they differ only in when results come, and in a policy's numbers."""

    def tracked(scan: Scenario) -> dict[str, Any]:
        keys = {k: v for k, v in scan.resolved().items() if k not in _KEYS_OF_TIMING}
        registration = keys["registration"] | {"latency": None}
        return keys | {"policy": keys["policy"]["kind"], "registration": registration}

    return digest_of([(name, tracked(scan)) for name, scan in scans_of(cell.scenario).items()])


def _is_among(starts: str | tuple[str, ...], name: str) -> bool:
    """Whether a metric, of whichever scan, starts in one of these ways."""
    return scan_and_metric(name)[1].startswith(starts)


@dataclass(eq=False)
class _Group:
    """Cells that share one correction, and the scans of them that are rendered."""

    cells: list[int]
    quick: MetricsTable
    tolerances: dict[str, _Tolerance]
    among: Sequence[int]
    scatter: float = 0
    """How much a somewhat noisier surrogate scatters the residual. A few pairs can miss the rare
    subject in whom noise changes which shots are repeated, so they are taken to vary as much."""
    pairs: list[Pair] = field(default_factory=list)
    """The scans that sample the group."""
    near_limits: list[Pair] = field(default_factory=list)
    """Further scans, which are no fair sample."""
    rendered: dict[Pair, Scanned] = field(default_factory=dict)
    replayed: dict[Pair, Scanned] = field(default_factory=dict)
    """The surrogate's exams with the start times of the rendered ones."""

    def __post_init__(self) -> None:
        self._samples: dict[str, PairedSample] = {}
        self.size = len(self.cells) * len(self.quick.subjects)
        first = [n for n in self.cells if n in self.among]
        self._order = chain(self._spread(first), self._spread(sorted({*self.cells} - {*first})))
        self._sample(FIRST_PAIRS)

    def double(self) -> bool:
        """Ask for twice the pairs, or for all if that is over half. False if all are there."""
        count = 2 * len(self.pairs)
        return self._sample(count if 2 * count <= self.size else self.size)

    def renders_more(self) -> bool:
        """Ask for more pairs if these are too few, or for all if they disagree."""
        if not self.agrees():
            return self._sample(self.size)
        errors = ((self._sample_of(name), t) for name, t in self.tolerances.items())
        return any(s.error > t.error * max(s.mean, t.least) for s, t in errors) and self.double()

    def agrees(self) -> bool:
        """Whether the same scans fail, and each bias is tolerable, give or take its error."""
        for (cell, place), scan in self.rendered.items():
            is_faulty = scan.error or scan.metrics["tracking_lost"]
            if bool(is_faulty) == (self.quick.of(cell, "tracking_lost")[place] == 0):
                return False
        biases = ((self._sample_of(name), t) for name, t in self.tolerances.items())
        return all(abs(s.bias) - s.error <= t.bias * max(s.mean, t.least) for s, t in biases)

    def factors(self) -> dict[str, float]:
        lengths = (name for name in self.quick.names if _is_among(_LENGTHS, name))
        return {n: self._sample_of(n.replace(KEPT_RESIDUAL, RESIDUAL)).factor for n in lengths}

    def errors(self, group: int) -> Iterator[tuple[int, SurrogateError]]:
        """Each cell, with what the surrogate may still add to its means."""
        places: dict[int, set[int]] = {cell: set() for cell in self.cells}
        for cell, place in self.rendered:
            places[cell].add(place)
        samples = {name: self._sample_of(name) for name in self.quick.names}
        for cell, rendered in places.items():
            is_whole = len(rendered) == len(self.quick.subjects)
            means = ((name, self.quick.value(cell, Statistic(name))) for name in samples)
            margins = {} if is_whole else {name: samples[name].margin(mean) for name, mean in means}
            yield cell, SurrogateError(group, margins, rendered)

    def reach(self, name: str, values: Floats) -> Floats:
        """How far rendering might move these values: twice the most that it has moved any."""
        sample = self._sample_of(name)
        return np.asarray(2 * sample.largest_miss * np.where(sample.is_length, values, 1))

    def summary(self, cells: Sequence[Cell], surrogate: Surrogate | None) -> SurrogateCheck:
        residual = self._sample_of(RESIDUAL)
        return {
            "surrogate": surrogate.words() if surrogate else "",
            "arms": list(dict.fromkeys(cells[n].arm for n in self.cells)),
            "scans": self.size,
            "rendered_scans": len(self.rendered),
            "factor": residual.factor,
            "margin": residual.margin(1 / residual.factor),
            "agrees": self.agrees(),
        }

    def _spread(self, cells: list[int]) -> Iterator[Pair]:
        """Every scan of these cells, such that any first few run from calm to restless."""
        if not cells:
            return
        subjects = spread_over(self.quick.of(cells[0], RESIDUAL), by_size=True)
        repeats = np.array([self.quick.value(n, Statistic("repeats")) for n in cells])
        # The cell with the most repeats is the one that a wrong noise changes most.
        order = list(dict.fromkeys([int(repeats.argmax()), *spread_over(repeats)]))
        cycle = math.lcm(len(order), len(subjects))
        for n in range(len(order) * len(subjects)):  # Each cycle pairs them anew.
            yield cells[order[n % len(order)]], subjects[(n + n // cycle) % len(subjects)]

    def _sample(self, count: int) -> bool:
        new = list(islice(self._order, count - len(self.pairs)))
        self.pairs += new
        self._samples.clear()
        return bool(new)

    def _sample_of(self, name: str) -> PairedSample:
        """A metric's pairs. Each stands for the scans that are nearest to it in residual."""
        if name not in self._samples:
            values, sizes = (
                np.concatenate([self.quick.of(n, key) for n in self.cells])
                for key in (name, RESIDUAL)
            )
            firsts = {cell: n * len(self.quick.subjects) for n, cell in enumerate(self.cells)}
            rendered = np.full(len(values), np.nan)
            scatter = self.scatter if _is_among("residual_", name) else 0
            is_length = _is_among(_LENGTHS, name)
            for pair in self.pairs:
                row = firsts[pair[0]] + pair[1]
                rendered[row] = self.rendered[pair].metrics.get(name)
                if (again := self.replayed[pair].metrics.get(name)) is not None:
                    if is_length and again:
                        rendered[row] *= values[row] / again
                    else:
                        rendered[row] += values[row] - again
            self._samples[name] = paired_sample(values, rendered, sizes, is_length, scatter)
        return self._samples[name]


def _render(study: Study, tasks: Sequence[Task], groups: Sequence[_Group]) -> None:
    """Render the scans that the groups have asked for."""
    subjects = tasks[0].subjects
    new = [(g, pair) for g in groups for pair in g.pairs + g.near_limits if pair not in g.rendered]
    by_key: dict[str, tuple[Task, set[int]]] = {}
    for _, (cell, place) in new:
        by_key.setdefault(tasks[cell].key, (tasks[cell], set()))[1].add(subjects[place])
    study.run([replace(task, subjects=sorted(wanted)) for task, wanted in by_key.values()])
    for group, (cell, place) in new:
        [scan] = study.journal.scans(replace(tasks[cell], subjects=[subjects[place]]))
        group.rendered[cell, place] = scan
    replays = [_replay(g.quick.tasks[cell], g.rendered[cell, place]) for g, (cell, place) in new]
    study.run(replays)
    for (group, pair), replay in zip(new, replays, strict=True):
        [group.replayed[pair]] = study.journal.scans(replay)


def _replay(quick: Task, rendered: Scanned) -> Task:
    """The surrogate's task for a rendered subject. With no exam, it is the one that was run."""
    starts_s = {
        scan: start_s
        for name, start_s in rendered.metrics.items()
        for scan, metric in [scan_and_metric(name)]
        if metric == START
    }
    return replace(quick, subjects=[rendered.subject], starts_s=starts_s)


def _with_corrected_limits(quick: Task, factors: Mapping[str, float]) -> Task:
    limits = {
        name: replace(limit, mm=limit.mm / factors.get(metric_in(name, RESIDUAL), 1))
        for name, limit in quick.limits.items()
    }
    return replace(quick, limits=limits) if limits else quick


def _corrected(
    study: Study, tasks: Sequence[Task], quick: MetricsTable, groups: Sequence[_Group]
) -> MetricsTable:
    """The table of the scans that were rendered, and of the surrogate's others, corrected."""
    places = {task: n for n, task in enumerate(tasks)}
    numbers = {cell: number for number, group in enumerate(groups) for cell in group.cells}
    factors = [group.factors() for group in groups]
    quick_tasks = [
        _with_corrected_limits(task, factors[numbers[cell]]) if cell in numbers else task
        for cell, task in enumerate(quick.tasks)
    ]
    study.run([task for task in quick_tasks if task.limits])

    def scans_of(task: Task) -> Iterator[Scanned]:
        cell = places[task]
        rendered = groups[numbers[cell]].rendered if cell in numbers else {}
        by_name = factors[numbers[cell]] if cell in numbers else {}
        for place, scan in enumerate(study.journal.scans(quick_tasks[cell])):
            yield rendered.get((cell, place)) or _scaled(scan, by_name)

    errors = dict(entry for n, group in enumerate(groups) for entry in group.errors(n))
    return MetricsTable(tasks, scans_of, errors)


def _in_doubt(
    metrics: MetricsTable, groups: Sequence[_Group], asked: Statistic, limits: Sequence[Limit]
) -> list[bool]:
    """Ask for the scans that could change a comparison or a limit's verdict; true for each ask."""
    unsure: set[int] = set()
    for cell, baseline in enumerate(metrics.baselines()):
        if metrics.margin(asked.metric, cell, baseline):
            plain = metrics.difference(cell, baseline, asked, is_exact=True)
            matters = abs(plain["difference"] or 0) > _WORTH_KNOWING * metrics.value(cell, asked)
            is_clear = metrics.difference(cell, baseline, asked)["differs"]
            unsure |= {cell, baseline} if plain["differs"] and matters and not is_clear else set()
    last, asks = len(metrics.tasks) - 1, []
    for group, limit in product((g for g in groups if last in g.cells), limits):
        if limit.statistic.share is None:
            value = metrics.value(last, limit.statistic)
            margin = metrics.margin(limit.statistic.metric, last)
            unsure |= {last} if abs(value - limit.value) < margin else set()
        else:
            near = [(last, place) for place in _may_cross(metrics, group, limit)]
            group.near_limits += (new := [pair for pair in near if pair not in group.rendered])
            asks.append(bool(new))
    return asks + [group.double() for group in groups if unsure & {*group.cells}]


def _may_cross(metrics: MetricsTable, group: _Group, limit: Limit) -> list[int]:
    """The subjects of the last cell that rendering could move to the other side of a limit."""
    cell, name = len(metrics.tasks) - 1, limit.statistic.metric
    values = metrics.of(cell, name)
    highest = values + (reach := group.reach(name, values))
    at_cap = values[metrics.of(cell, metric_in(scan_and_metric(name)[0], "cap_reached")) == 1]
    if _is_among(_CAPPED, name) and len(at_cap):
        highest = np.maximum(values, np.minimum(highest, at_cap.max()))
    ends = zip(values - reach, highest, strict=True)
    return [n for n, pair in enumerate(ends) if len({limit.excess(v) > 0 for v in pair}) > 1]
