"""Every arm on every subject."""

import math
from collections.abc import Container
from typing import Any

from twin.scenario.source import Source
from twin.studies.cells import arms_of, cell_of, refuse_misfits, with_equal_coils
from twin.studies.evaluator import Options, open_study
from twin.studies.gallery import gallery_of
from twin.studies.plan import plan_of
from twin.studies.study import Finish, T, result_of, scan_all, summary_of
from twin.studies.tables import OVERHEAD, RESIDUAL, MetricsTable

_SUBJECTS_PLOTTED = 200


def compare(source: Source, options: Options, finish: Finish[T]) -> T:
    """Run the scenario's arms, and pair each with the first."""
    cells = [cell_of(name, arm) for name, arm in arms_of(source).items()]
    refuse_misfits(cells)
    plan = plan_of(cells := with_equal_coils(cells))
    with open_study(plan, options, "compare") as evaluator:
        metrics = scan_all(evaluator, plan)
        arms = ranked(metrics)
        for n, (arm, cell) in enumerate(zip(arms, cells, strict=True)):
            arm["scenario"] = cell.scenario.resolved()
            arm["by_subject"] = {
                name: [
                    None if math.isnan(v) else round(v, 6)
                    for v in metrics.of(n, name)[:_SUBJECTS_PLOTTED].tolist()
                ]
                for name in (RESIDUAL, OVERHEAD)
            }
        summary = summary_of("compare", source, plan, metrics, evaluator)
        summary |= {"arms": arms}
        gallery = gallery_of(plan.reading(evaluator.copies), metrics)
        return finish(result_of(evaluator, source, plan, summary, metrics, gallery))


def ranked(metrics: MetricsTable, among: Container[int] | None = None) -> list[dict[str, Any]]:
    """The cells' summaries, marked for the Pareto front and for the least residual.

    A cell in which scans failed or lost track is ranked only if that holds for every cell. So is
    one that is corrected retrospectively: its residual leaves out the gaps that rotations tear in
    k-space, so it would beat cells whose images are better.
    """
    cells = metrics.cell_summaries()
    scored = [
        n for n, cell in enumerate(cells) if cell["figures"] and (among is None or n in among)
    ]
    scored = [n for n in scored if not metrics.is_retrospective[n]] or scored
    sound = [n for n in scored if not (cells[n]["failed"] or cells[n]["tracking_lost"])]
    means = {
        n: tuple(round(cells[n]["figures"][name]["mean"], 9) for name in (RESIDUAL, OVERHEAD))
        for n in sound or scored
    }
    # A constant lag, as under drift, leaves no weighted residual; the plain one breaks such ties.
    plain = {n: cells[n]["figures"]["residual_rms_mm"]["mean"] for n in means}
    best = min(means, key=lambda n: (*means[n], plain[n]), default=-1)
    for n, cell in enumerate(cells):
        cell["least_residual"] = n == best
        cell["judged_by_image"] = metrics.is_retrospective[n] and n not in scored
        cell["on_pareto_front"] = n in means and not any(
            other != means[n] and other[0] <= means[n][0] and other[1] <= means[n][1]
            for other in means.values()
        )
        cell["ties_with_least"] = (
            n in means and n != best and not metrics.difference(n, best, RESIDUAL)["differs"]
        )
    return cells
