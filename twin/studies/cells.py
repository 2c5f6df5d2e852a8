"""A cell is one scenario of a study, an arm or a point of a grid, that every subject meets."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from sequences.protocol import SequenceError
from twin.errors import InputError
from twin.scenario.model import Scenario
from twin.scenario.source import Source

NO_ARM = "base"
MAX_CELLS = 2500


@dataclass(frozen=True, eq=False)
class Cell:
    """One scenario of a study."""

    arm: str
    source: Source
    scenario: Scenario
    values: dict[str, Any] = field(default_factory=dict)
    """The keys that a sweep varies."""
    misfit: str = ""
    """Why the sequence cannot play it, if it cannot."""

    def overridden(self, keys: Mapping[str, Any], origin: str) -> "Cell":
        """The same cell with these keys changed. Errors name `origin` as their source."""
        source = self.source.overridden(keys, origin)
        return replace(self, source=source, scenario=source.resolve())


def arms_of(source: Source) -> dict[str, Source]:
    """Each arm. A scenario without any is its own only arm."""
    return {name: source.arm(name) for name in source.resolve().arms} or {NO_ARM: source}


def cell_of(arm: str, source: Source, values: Mapping[str, Any] | None = None) -> Cell:
    """The cell of an arm with these keys varied. It is marked if it does not fit the sequence."""
    values = dict(values or {})
    # A section goes before the keys in it, which it would otherwise replace.
    source = source.overridden(dict(sorted(values.items(), key=_depth)), "--vary")
    scenario = source.resolve()
    try:
        scenario.timing()
    except SequenceError as error:
        return Cell(arm, source, scenario, values, str(error))
    return Cell(arm, source, scenario, values)


def with_equal_coils(cells: list[Cell]) -> list[Cell]:
    """More coils suppress ghosts, so cells that state no number all get the largest default."""
    counts = {}
    for cell in cells:
        if (image := cell.scenario.image) and image.coils is None and not cell.misfit:
            from twin.imaging.plan import plan_image

            with cell.source.named_in_errors():
                counts[cell] = len(plan_image(cell.scenario.sequence.protocol(), image).coils)
    if len(set(counts.values())) < 2:
        return cells
    coils = {"image.coils": max(counts.values())}
    return [
        cell.overridden(coils, "the coils of all arms") if cell in counts else cell
        for cell in cells
    ]


def refuse_misfits(cells: Iterable[Cell]) -> None:
    """Raise InputError for the first cell that does not fit its sequence."""
    for cell in cells:
        if cell.misfit:
            raise InputError(f"{cell.source.name}: {cell.misfit}")


def _depth(item: tuple[str, Any]) -> int:
    return item[0].count(".")
