"""A gain and its cost where a study has no `decision`: in a sweep, and in formats 1 and 2."""

from twin.metrics.table import METRICS, OVERHEAD, RESIDUAL
from twin.report import changes
from twin.report.document import Headline, Summary
from twin.report.study import exams
from twin.report.study.cells import Cell, has_arms, mean_of, name_of, telling_name
from twin.studies.decision.changes import changes_from_baseline
from twin.studies.decision.choice import is_of_the_design
from twin.studies.study import cells_of


def baseline_of(cell: Cell, s: Summary) -> Cell | None:
    """The cell of its own sequence that a cell is paired with."""
    baselines = (
        other
        for other in cells_of(s)
        if other["is_baseline"] and other["sequence"] == cell["sequence"]
        if other["values"] == cell["values"] or not has_arms(s)
    )
    return next(baselines, None)


def against_baseline(s: Summary) -> tuple[list[Headline], str]:
    """The best cell against its baseline, or the worst if the best is that, and a sentence.

    Both have the first cell's patients and limit. Where they cannot be told apart, the figures are
    the range over all cells, with no sentence.
    """
    cells = [cell for cell in cells_of(s) if cell["figures"] and not cell["judged_by_image"]]
    cells = [cell for cell in cells if cell["sequence"] == cells[0]["sequence"]]
    alike = [cell for cell in cells if _terms(cell) == _terms(cells[0])]
    best = min(alike, key=_rank)
    best = exams.best_of(alike) if "exam" in best else best
    shown = max(alike, key=lambda c: mean_of(c, RESIDUAL)) if best["is_baseline"] else best
    found, baseline = changes_from_baseline(shown), baseline_of(shown, s)
    is_clear = any(change["outcome"] in ("better", "worse") for change in found.values())
    if baseline and is_clear and (name := telling_name(shown, s)):
        other = baseline["arm"] if has_arms(s) else name_of(baseline, s)
        return changes.headlines(found), changes.answer(found, name, other)
    return [_span(cells, metric) for metric in (RESIDUAL, OVERHEAD)], ""


def _rank(cell: Cell) -> tuple[bool, bool, float]:
    return not cell.get("least_residual"), not cell.get("is_ranked"), mean_of(cell, RESIDUAL)


def _terms(cell: Cell) -> dict[str, object]:
    return {key: value for key, value in cell["values"].items() if not is_of_the_design(key)}


def _span(cells: list[Cell], key: str) -> Headline:
    means, metric = [mean_of(cell, key) for cell in cells], METRICS[key]
    ends = dict.fromkeys(metric.text(end(means)) for end in (min, max))
    return Headline(" to ".join(ends), f"mean {metric.name}")
