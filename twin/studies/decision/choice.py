"""Which of a comparison's arms is today's design, and which is proposed in its place."""

from collections.abc import Collection
from typing import NamedTuple

from twin.errors import InputError, option
from twin.metrics.table import LIMIT
from twin.scenario.exam import scan_and_key
from twin.scenario.overrides import differing_keys
from twin.studies.cells import Cell
from twin.studies.decision.changes import can_rank, changes_of, gain_in, usual_goals
from twin.studies.ranking import is_sound
from twin.studies.tables import MetricsTable

TERMS = (
    *("motion", "head", "b0", "seed", "sampling"),
    *("tolerance_mm", LIMIT, "rescan_uncorrected_percent"),
)
"""The sections that are no design: who is scanned, and how a scan is judged."""


class Choice(NamedTuple):
    """The places of two cells, which are the same if there is no second design."""

    today: int
    proposal: int
    rivals: int = 1
    """How many designs the proposal was picked from, on the same subjects."""


def today_first(arms: Collection[str], today: str | None, proposal: str | None) -> list[str]:
    """The arms in the order of a study, whose baseline is today's. Names are checked."""
    for role, name in (("today", today), ("proposal", proposal)):
        if name is not None and name not in arms:
            listed = ", ".join(arms) if len(arms) > 1 else "only one"
            raise InputError(f"{option(role, name)}: name an arm; the scenario has {listed}")
    ordered = sorted(arms, key=lambda arm: arm != today)
    if proposal == ordered[0]:
        raise InputError(
            f"{option('proposal', proposal)}: that arm is today's design, which is the first "
            f"unless {option('today')} names another"
        )
    return ordered


def choose(metrics: MetricsTable, named: str | None) -> Choice:
    """The arm that is named, against its baseline; or else the first arm and its best rival.

    A rival can be ranked against it, and has the same patients and the same limit for rescans.
    The best has a clear gain in the weightiest goal. With none, it is the nearest.
    """
    cells, today = [task.cell for task in metrics.tasks], metrics.scanned[0]
    if named is not None:
        [proposal] = (n for n, cell in enumerate(cells) if cell.arm == named)
        if proposal not in metrics.scanned:
            return Choice(today, today)
        baseline = metrics.baselines()[proposal]
        return Choice(today if baseline == proposal else baseline, proposal)
    goals = usual_goals(metrics, today, today)
    rivals = [
        n
        for n in metrics.scanned[1:]
        if can_rank(metrics, today, n, next(iter(goals)).metric)
        and not unlike_terms(cells[today], cells[n])
    ]
    rivals = [n for n in rivals if is_sound(metrics, n)] or rivals

    def rank(n: int) -> tuple[float, ...]:
        own = usual_goals(metrics, today, n)
        gain = gain_in(changes_of(metrics, today, n, own), own)
        place = [*map(str, own)].index(gain) if gain else 0
        values = [sign * round(metrics.value(n, goal), 9) for goal, sign in own.items()]
        return gain is None, place, *values[place:]

    return Choice(today, min(rivals, key=rank, default=today), max(len(rivals), 1))


def unlike_terms(today: Cell, proposal: Cell) -> list[str]:
    """The sections in which two cells differ that are no design: the patients, or the limit."""
    keys = differing_keys({"a": today.scenario.resolved(), "b": proposal.scenario.resolved()})
    return list(dict.fromkeys(_section(key) for key in keys if not is_of_the_design(key)))


def is_of_the_design(key: str) -> bool:
    """Whether a site can set this key, unlike those of its patients and of its limit."""
    return _section(key) not in TERMS


def _section(key: str) -> str:
    return scan_and_key(key)[1].split(".")[0]
