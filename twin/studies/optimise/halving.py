"""Designs meet the same subjects, and only those that may still win meet more of them.

It is successive halving (Jamieson and Talwalkar 2016, AISTATS) with two changes, because people
differ far more than designs do. The subjects of each round are spread evenly from the calmest to
the most restless. And a design's statistic s on a round's subjects is carried over to all of them
by the most similar design r that has met all: `s × s_all(r) / s_round(r)`, a ratio estimator.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from motion_models.poses import Floats
from twin.errors import InputError
from twin.metrics.table import OVERHEAD, RESIDUAL
from twin.scan.contrast import CSF
from twin.scenario.source import fault_in
from twin.studies.cells import Cell
from twin.studies.criteria import Limit
from twin.studies.execution.inputs import digest_of
from twin.studies.optimise.space import BRIGHT_CSF, Design, Space
from twin.studies.statistics import MIN_SUBJECTS, Statistic, carried_over
from twin.studies.tables import MetricsTable, paired_difference

_SLACK = 0.05
"""Promote designs within this share of the leader, in the objective and in the limits."""
TIME = "scan_time_s"
_LIMITS = 4
"""Where the limits start among the criteria's statistics."""

ScanCells = Callable[[Sequence[Cell], Sequence[int]], MetricsTable]


class Feasibility(IntEnum):
    """How a design stands to the limits, best first."""

    SAFE = 0
    """It keeps every limit by a standard error."""
    MARGINAL = 1
    """It keeps them by less."""
    INFEASIBLE = 2
    UNKNOWN = 3
    """It cannot be played, or its scans failed."""


class Rank(NamedTuple):
    """Designs are ordered by these fields in turn. Lower is better."""

    feasibility: Feasibility
    excess: float = 0
    """How far it is past the limits or, if it keeps them, past their margins."""
    objective: float = 0
    overhead: float = 0
    residual: float = 0
    changes: int = 0
    """How many keys differ from the start's."""


@dataclass(frozen=True)
class Criteria:
    """The objective and the limits."""

    objective: Statistic
    sign: int
    """1 to minimise, and -1 to maximise."""
    limits: Sequence[Limit]
    time: str = TIME
    """The metric by which one design is quicker than another."""

    @property
    def statistics(self) -> list[Statistic]:
        """The means of residual, overhead and time, the objective, and then those of the limits."""
        limited = (limit.statistic for limit in self.limits)
        return [
            Statistic(RESIDUAL),
            Statistic(OVERHEAD),
            Statistic(self.time),
            self.objective,
            *limited,
        ]

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(statistic.metric for statistic in self.statistics))


@dataclass(eq=False)
class Candidate:
    """One design, and its scans so far."""

    design: Design
    cell: Cell | None
    problem: str
    """Why the design cannot be played, or what went wrong in a scan."""
    values: Floats
    """(metrics, subjects), in the search's order of subjects."""
    in_space: bool
    """Whether the design lies in the space. Others are scanned for comparison, and cannot win."""
    statistics: dict[int, Floats] = field(default_factory=dict)
    """A cache, by the number of subjects."""
    estimates: dict[tuple[int, int], Floats] = field(default_factory=dict)
    """A cache, by the numbers of subjects and of completed candidates."""

    @property
    def subjects(self) -> int:
        return int(self.values.shape[1])


class SuccessiveHalving:
    """Holds every design that was tried. Its course depends on the scans' metrics alone."""

    def __init__(
        self, space: Space, criteria: Criteria, subjects: Sequence[int], scan: ScanCells
    ) -> None:
        self.space, self.criteria, self._scan = space, criteria, scan
        self._subjects, self.rounds = list(subjects), rounds_of(len(subjects))
        self._by_scenario: dict[str, Candidate] = {}
        self._by_design: dict[str, Candidate] = {}
        self.completed: list[Candidate] = []
        """The candidates that have met every subject."""
        self.scans = 0

    @property
    def candidates(self) -> list[Candidate]:
        return list(self._by_scenario.values())

    def enter(self, design: Design) -> Candidate:
        """Designs that differ only in keys with no effect are one candidate."""
        if (name := digest_of(design)) not in self._by_design:
            try:
                cell = self.space.cell(design)
                scenario = digest_of(cell.scenario.resolved())
                problem = cell.timing_error or self.space.spoils_contrast(cell)
            except InputError as error:
                cell, scenario, problem = None, name, fault_in(error)
            new = Candidate(design, cell, problem, np.empty((len(self.criteria.metrics), 0)), False)
            candidate = self._by_design[name] = self._by_scenario.setdefault(scenario, new)
            if not candidate.in_space and design in self.space:
                candidate.design, candidate.cell, candidate.in_space = design, cell, True
        return self._by_design[name]

    def tried(self, design: Design) -> Candidate | None:
        """A design's candidate, if it was scanned or cannot be."""
        candidate = self._by_design.get(digest_of(design))
        return candidate if candidate and (candidate.subjects or candidate.problem) else None

    def open(self, first: Candidate) -> None:
        """Scan the first design on every subject, and order the subjects for the rounds.

        Each round's subjects are evenly spaced among the next round's, by their residual here.
        """
        self.complete([first])
        if not first.subjects:  # It dropped out before any scan.
            return
        order = np.argsort(first.values[0], kind="stable").tolist()
        later: list[int] = []
        for count in self.rounds[-2::-1]:
            chosen = [order[int((n + 0.5) * len(order) / count)] for n in range(count)]
            order, later = chosen, [n for n in order if n not in chosen] + later
        self._subjects = [self._subjects[n] for n in order + later]
        first.values = first.values[:, order + later]

    def run(self, candidates: Iterable[Candidate], places: int) -> None:
        """Give these candidates the first round, and let the most promising of all go on.

        `places` designs go on to the second round, and half as many to each round after it.
        """
        self._advance(candidates, self.rounds[0])
        for done, count in zip(self.rounds, self.rounds[1:], strict=False):
            self._advance(self._promising(done, places), count)
            places = -(-places // 2)

    def complete(self, candidates: Iterable[Candidate]) -> None:
        """Let these candidates meet every subject."""
        self._advance(candidates, self.rounds[-1])

    def leader(self) -> Candidate | None:
        """The best design of the space that has met every subject."""
        candidates = (candidate for candidate in self.completed if candidate.in_space)
        return min(candidates, key=self.standing, default=None)

    def estimates(self, candidate: Candidate) -> Floats:
        """(2, statistics): the criteria's statistics on all subjects, estimated if need be.

        In the second row, those of the limits are moved one standard error towards their limit.
        """
        count, everyone = candidate.subjects, self.rounds[-1]
        if count == everyone or not self.completed:
            return self._statistics(candidate, count)
        if (known := (count, len(self.completed))) not in candidate.estimates:
            others = np.array([other.values[:, :count] for other in self.completed])
            sizes = np.abs(others) + np.abs(candidate.values)
            gaps = np.nansum(np.abs(others - candidate.values), 2) / (np.nansum(sizes, 2) + 1e-12)
            like = self.completed[int(gaps.sum(axis=1).argmin())]
            own, part = (self._statistics(one, count)[0] for one in (candidate, like))
            candidate.estimates[known] = carried_over(own, part, self._statistics(like, everyone))
        return candidate.estimates[known]

    def excesses(self, statistics: Floats) -> list[float]:
        """How far a row of `estimates` is past each limit."""
        return [
            limit.excess(v)
            for limit, v in zip(self.criteria.limits, statistics[_LIMITS:], strict=True)
        ]

    def standing(self, candidate: Candidate) -> Rank:
        """A candidate's rank, by its estimates."""
        if candidate.problem:
            return Rank(Feasibility.UNKNOWN)
        return self._rank_by(candidate, self.estimates(candidate))

    def time_s(self, candidate: Candidate) -> float:
        """A design's mean scan time, estimated if need be."""
        return round(float(self.estimates(candidate)[0, 2]), 6)

    def can_tell(self, candidate: Candidate, other: Candidate) -> bool:
        """Whether two designs that have met every subject differ in the objective beyond chance.

        With too few subjects for an interval, any difference counts.
        """
        objective = self.criteria.objective
        new, old = (
            c.values[self.criteria.metrics.index(objective.metric)] for c in (candidate, other)
        )
        change = paired_difference(new, old, objective)
        return bool(change["difference"] if len(new) < MIN_SUBJECTS else change["differs"])

    def keeps_limits(self, candidate: Candidate) -> bool:
        """Whether a candidate keeps the limits by a standard error, on the subjects it has met."""
        if candidate.problem:
            return False
        return all(
            e <= 0 for e in self.excesses(self._statistics(candidate, candidate.subjects)[1])
        )

    def _rank_by(self, candidate: Candidate, estimates: Floats, slack: float = 0) -> Rank:
        if np.isnan(estimates).any():
            return Rank(Feasibility.UNKNOWN)
        past, near = (sum(max(e - slack, 0) for e in self.excesses(row)) for row in estimates)
        residual, overhead, _, objective = estimates[0, :_LIMITS].round(9).tolist()
        objective = self.criteria.sign * objective - slack * abs(objective)
        used = candidate.cell.values if candidate.cell else {}
        changes = sum(value != self.space.start[key] for key, value in used.items())
        if past:
            feasibility = Feasibility.INFEASIBLE
        else:
            feasibility = Feasibility.MARGINAL if near else Feasibility.SAFE
        return Rank(feasibility, round(past or near, 9), objective, overhead, residual, changes)

    def _promising(self, done: int, places: int) -> list[Candidate]:
        """By turns, the best by their estimates and the best by their own scans alone.

        The second order finds designs of a sort that no completed one is like.
        """
        leader = self.leader()
        to_beat = self.standing(leader) if leader else Rank(Feasibility.UNKNOWN, math.inf)
        waiting = [c for c in self.candidates if c.subjects == done and c.in_space]
        by_estimates: dict[Candidate, Rank] = {}
        by_own_scans: dict[Candidate, Rank] = {}
        for candidate in (candidate for candidate in waiting if not candidate.problem):
            carried, own = self.estimates(candidate), self._statistics(candidate, done)[[0, 0]]
            own[:, :_LIMITS] = carried[:, :_LIMITS]
            if min(self._rank_by(candidate, rows, _SLACK) for rows in (carried, own)) < to_beat:
                by_estimates[candidate] = self._rank_by(candidate, carried)
                by_own_scans[candidate] = self._rank_by(candidate, own)
        orders = [sorted(ranks, key=ranks.__getitem__) for ranks in (by_estimates, by_own_scans)]
        by_turns = (candidate for pair in zip(*orders, strict=True) for candidate in pair)
        return list(dict.fromkeys(by_turns))[:places]

    def _statistics(self, candidate: Candidate, count: int) -> Floats:
        """The two rows of `estimates`, on its first `count` subjects alone."""
        if count not in candidate.statistics:
            values = dict(zip(self.criteria.metrics, candidate.values[:, :count], strict=True))
            margins = [*[0] * _LIMITS, *(limit.sign for limit in self.criteria.limits)]
            candidate.statistics[count] = np.transpose(
                [
                    [statistic.of(values[statistic.metric], errors) for errors in (0, margin)]
                    for statistic, margin in zip(self.criteria.statistics, margins, strict=True)
                ]
            )
        return candidate.statistics[count]

    def _advance(self, candidates: Iterable[Candidate], count: int) -> None:
        """Scan these candidates until they have met `count` subjects."""
        behind = [c for c in dict.fromkeys(candidates) if c.subjects < count and not c.problem]
        for done in sorted({candidate.subjects for candidate in behind}):
            group = [candidate for candidate in behind if candidate.subjects == done]
            table = self._scan([c.cell for c in group if c.cell], self._subjects[done:count])
            self.scans += len(group) * (count - done)
            for n, candidate in enumerate(group):
                new = np.array([table.of(n, metric) for metric in self.criteria.metrics])
                candidate.values = np.concatenate([candidate.values, new], axis=1)
                if table.errors[n]:
                    candidate.problem = f"a scan failed: {next(iter(table.errors[n].values()))}"
                elif table.faults(n):
                    candidate.problem = "a scan lost track of the head"
                elif table.value(n, Statistic(CSF)) > self.space.most_csf:
                    candidate.problem = BRIGHT_CSF
                elif count == self.rounds[-1]:
                    self.completed.append(candidate)


def rounds_of(subjects: int) -> list[int]:
    """How many subjects a design has met after each round, such as 10, 25 and 64."""
    first = min(max(round(1.2 * math.sqrt(subjects)), 4), subjects)
    middle = [round(math.sqrt(first * subjects))] if subjects > 5 * first else []
    return sorted({first, *middle, subjects})
