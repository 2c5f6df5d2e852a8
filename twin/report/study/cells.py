"""A study's cells, which are its arms or its points: their names and their means."""

import math
from collections import defaultdict
from collections.abc import Container, Sequence
from typing import TypeAlias

from twin.metrics.table import METRICS, OVERHEAD, RESIDUAL
from twin.report.document import Summary
from twin.report.words import count, listed, needed_ms, value_text
from twin.studies.study import cells_of

Cell: TypeAlias = Summary


def has_arms(s: Summary) -> bool:
    """Whether a study has more than one arm."""
    return bool(cells_of(s)[0]["arm"] != cells_of(s)[-1]["arm"])


def by_sequence(cells: Sequence[Cell]) -> dict[str, list[Cell]]:
    """The cells that have metrics, by their sequence. Only those of one sequence are ranked."""
    groups = defaultdict(list)
    for cell in cells:
        if cell["figures"]:
            groups[cell["sequence"]].append(cell)
    return groups


def name_of(cell: Cell, s: Summary, without: Container[str] = ()) -> str:
    """A cell's arm, where there are several, and its varied keys but for those in `without`."""
    if s["command"] == "size":
        return f"{cell['arm']} with a lead time of {needed_ms(cell['values']['lead_time_ms'])}"
    if not (point := point_of(cell, without)):
        return str(cell["arm"])
    return f"{cell['arm']} with {point}" if has_arms(s) else point


def telling_name(cell: Cell, s: Summary) -> str:
    """A cell's name without the keys whose effect is within the noise, which may leave none."""
    noise = s.get("within_noise", ())
    return name_of(cell, s, noise) if has_arms(s) or point_of(cell, noise) else ""


def names_of(cells: Sequence[Cell], s: Summary) -> str:
    """The names of the first few of these cells."""
    return listed([name_of(cell, s) for cell in cells])


def point_of(cell: Cell, without: Container[str] = ()) -> str:
    """A cell's varied keys and their values."""
    shown = (key for key in cell["values"] if key not in without)
    return ", ".join(f"{key} = {value_text(cell['values'][key])}" for key in shown)


def mean_of(cell: Cell, metric: str, missing: float = math.nan) -> float:
    """A metric's mean over a cell's subjects."""
    return float(cell["figures"].get(metric, {}).get("mean", missing))


def trade_off(residual_mm: float, overhead_percent: float) -> str:
    """The motion that is left, and the time that it costs."""
    residual, overhead = (
        METRICS[RESIDUAL].text(residual_mm),
        METRICS[OVERHEAD].text(overhead_percent),
    )
    return f"{residual} for {overhead} overhead"


def population(s: Summary) -> str:
    """Who was scanned."""
    if s["distinct_motions"] == s["subjects"]:
        return count(s["subjects"], "subject")
    return f"{count(s['subjects'], 'scan')} of {count(s['distinct_motions'], 'movement')}"
