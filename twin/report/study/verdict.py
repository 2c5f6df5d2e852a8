"""The verdicts and the warnings of compare and sweep."""

from collections import defaultdict
from typing import Any

from twin.metrics.phase import outweighs_residual
from twin.metrics.table import (
    EXPECTED_TIME,
    LIMIT,
    METRICS,
    OVERHEAD,
    PHASE_ERROR,
    RESCANNED,
    RESIDUAL,
    RESOLUTION,
    SSIM,
    UNUSABLE,
)
from twin.report.document import Summary
from twin.report.study import exams, surrogate_check, warnings
from twin.report.study.cells import (
    Cell,
    by_sequence,
    mean_of,
    name_of,
    names_of,
    population,
    telling_name,
    trade_off,
)
from twin.report.words import MOST_LISTED, clock, count, listed, phase_text, sentences
from twin.studies.statistics import MIN_SUBJECTS
from twin.studies.study import cells_of

_SEQUENCES = 6


def conclusions(s: Summary) -> dict[str, Any]:
    """The verdict, and what a reader must know before trusting it."""
    unranked = [cell for cell in cells_of(s) if not cell["is_ranked"]]
    verdict = sentences(exams.verdict(s), _by_sequence(s), surrogate_check.verdict_text(s))
    return {"verdict": verdict, "warnings": list(warnings.usual(s, unranked))}


def _by_sequence(s: Summary) -> str:
    """Which cell is best, in each sequence by itself."""
    if not (groups := by_sequence([cell for cell in cells_of(s) if "exam" not in cell])):
        return ""
    over = f"Over {population(s)}"
    parts = {
        name: "".join(
            part(s, cells) for part in (_verdict, _image_verdict, _field_verdict, _rescan_verdict)
        )
        for name, cells in groups.items()
    }
    verdict = f"{over}, {next(iter(parts.values()))}"
    if len(parts) > 1:
        verdict = f"{over}, each sequence is judged by itself, since no metric ranks sequences. "
        verdict += " ".join(f"In {name}, {text}" for name, text in [*parts.items()][:_SEQUENCES])
        verdict += " The report has the others." * (len(parts) > _SEQUENCES)
    return verdict


def _verdict(s: Summary, scanned: list[Cell]) -> str:
    """The verdict on the cells of one sequence."""
    cells = [cell for cell in scanned if cell["is_ranked"]]
    best = next(cell for cell in cells if cell["least_residual"])
    first = next((cell for cell in scanned if cell["is_baseline"]), scanned[0])
    noun = "arm" if s["command"] == "compare" else "point"

    def differs(cell: Cell) -> bool:
        return any(cell["figures"][metric]["differs"] for metric in (RESIDUAL, OVERHEAD))

    if len(cells) == 1:
        return f"{name_of(best, s)} leaves a mean weighted residual of {_cost(best)}."
    if s["subjects"] < MIN_SUBJECTS:
        return (
            f"the {noun}s cannot be told apart: an interval takes {MIN_SUBJECTS} or more. "
            f"The least weighted residual here is that of {name_of(best, s)}, {_cost(best)}."
        )
    if s["command"] == "sweep" and len({cell["arm"] for cell in cells}) > 1:
        return f"{_arms_at_each_point(s, cells)} {_extremes(s, cells, best)}"
    if not any(map(differs, cells)):
        return (
            f"the {noun}s cannot be told apart from {name_of(first, s)} in weighted "
            f"residual or in overhead. It leaves {_cost(first)}."
        )
    ties = [cell for cell in cells if cell["ties_with_least"]]
    if s["command"] == "sweep":
        return _best_point(s, cells, best, ties)
    text = f"{name_of(best, s)} leaves the least weighted residual: {_cost(best)}"
    text += "." if best is first else f", against {_cost(first)} with {name_of(first, s)}."
    if ties:
        text += f" Its residual cannot be told apart from that of {names_of(ties, s)}."
    if wins := [cell for cell in cells if _beats_first(cell) and first["is_ranked"]]:
        text += (
            f" Better than {name_of(first, s)} in both residual and overhead: {names_of(wins, s)}."
        )
    same = [c for c in cells if c is not first and not differs(c) and best not in (c, first)]
    if same:
        text += f" In both metrics, {names_of(same, s)} cannot be told apart from {first['arm']}."
    return text


def _best_point(s: Summary, cells: list[Cell], best: Cell, ties: list[Cell]) -> str:
    worst = max(cells, key=lambda cell: mean_of(cell, RESIDUAL))
    if not telling_name(best, s):
        return (
            f"the points cannot be told apart in weighted residual. They leave from {_cost(best)} "
            f"to {_cost(worst)}."
        )
    text = f"{telling_name(best, s)} leaves the least weighted residual: {_cost(best)}."
    if ties:
        text += f" {count(len(ties), 'other point')} cannot be told apart from it in residual."
    return f"{text} The most is {_cost(worst)}, at {telling_name(worst, s)}.{_within_noise(s)}"


def _within_noise(s: Summary) -> str:
    keys = s["within_noise"]
    return (
        f" What {listed(keys)} {'do' if keys[1:] else 'does'} to it is within the noise."
        if keys
        else ""
    )


def _cost(cell: Cell) -> str:
    """What a cell leaves, and for how much time."""
    return trade_off(mean_of(cell, RESIDUAL), mean_of(cell, OVERHEAD))


def _arms_at_each_point(s: Summary, cells: list[Cell]) -> str:
    first = next((cell["arm"] for cell in cells if cell["is_baseline"]), None)
    if first is None:
        return "the first arm is not ranked."
    shared = [cell["values"] for cell in cells if cell["arm"] == first]
    changes: dict[str, list[dict[str, Any]]] = {}
    for cell in cells:
        if not cell["is_baseline"] and cell["values"] in shared:
            changes.setdefault(cell["arm"], []).append(cell["figures"][RESIDUAL])
    phrases, alike = [], []
    for arm, paired in changes.items():
        significant = [metric["difference"] for metric in paired if metric["differs"]]
        counts = {"less": sum(d < 0 for d in significant), "more": sum(d > 0 for d in significant)}
        found = [f"{word} at {points}" for word, points in counts.items() if points]
        if significant:
            phrases.append(f"{arm} leaves {' and '.join(found)} of {count(len(paired), 'point')}")
        else:
            alike.append(arm)
    if alike:
        phrases.append(f"{listed(alike)} cannot be told apart from it")
    if not phrases:
        return f"no other arm could be scanned at the points of {first}."
    return f"against the weighted residual of {first} at the same point: {'; '.join(phrases)}."


def _extremes(s: Summary, cells: list[Cell], best: Cell) -> str:
    worst = max(cells, key=lambda cell: mean_of(cell, RESIDUAL))
    return (
        f"The least of all is {_cost(best)}, for {telling_name(best, s)}, and the most "
        f"{_cost(worst)}, for {telling_name(worst, s)}.{_within_noise(s)}"
    )


def _image_verdict(s: Summary, scanned: list[Cell]) -> str:
    """The residual cannot show what a changed contrast does. A lost scan has no image."""
    cells = [c for c in scanned if SSIM in c["figures"] and not c["tracking_lost"]]
    cells.sort(key=lambda cell: -mean_of(cell, SSIM))
    if not cells:
        return ""
    is_long = len(cells) > (2 if s["command"] == "sweep" else MOST_LISTED + 1)
    if is_long:
        cells = [cells[0], cells[-1]]
    digits = 4 if any(mean_of(cell, SSIM) > 0.998 for cell in cells[0 if is_long else 1 :]) else 3
    scores = [
        f"{mean_of(cell, SSIM):.{digits}f}"
        + f" at {METRICS[RESOLUTION].text(mean_of(cell, RESOLUTION))}"
        * (RESOLUTION in cell["figures"])
        for cell in cells
    ]
    if len(scanned) == 1:
        return f" Its mean image SSIM is {scores[0]}."
    if is_long:
        return (
            f" Mean image SSIM runs from {scores[0]} for {name_of(cells[0], s)} to {scores[1]} for "
            f"{name_of(cells[1], s)}."
        )
    ranking = (f"{name_of(cell, s)} {score}" for cell, score in zip(cells, scores, strict=True))
    return f" Mean image SSIM, from best to worst: {'; '.join(ranking)}."


def _field_verdict(s: Summary, scanned: list[Cell]) -> str:
    """The cell of least residual among those in which the field does more harm than motion."""
    cells = [
        c for c in scanned if outweighs_residual(mean_of(c, PHASE_ERROR), mean_of(c, RESIDUAL))
    ]
    if not cells:
        return ""
    best = min(cells, key=lambda cell: mean_of(cell, RESIDUAL))
    has_echoes = f"{PHASE_ERROR}.1" in best["figures"]
    return f" With {name_of(best, s)}, {phase_text(mean_of(best, PHASE_ERROR), has_echoes)}"


def _rescan_verdict(s: Summary, scanned: list[Cell]) -> str:
    """The quickest cell with rescans, at each of the site's limits that a sweep tries."""
    by_limit = defaultdict(list)
    for cell in scanned:
        if EXPECTED_TIME in cell["figures"] and cell["is_ranked"]:
            by_limit[cell[LIMIT]].append(cell)
    text = ""
    for cells in [*by_limit.values()][:MOST_LISTED]:
        best = min(cells, key=lambda cell: mean_of(cell, EXPECTED_TIME))
        text += (
            f" With rescans, {name_of(best, s)} takes{' the least time,' if cells[1:] else ''} "
            f"{clock(mean_of(best, EXPECTED_TIME))} a patient; {mean_of(best, RESCANNED):.3g}% of "
            f"its scans pass the limit of {METRICS[LIMIT].text(best[LIMIT])} and are done again, "
            f"and {mean_of(best, UNUSABLE):.3g}% stay unusable."
        )
        saved = best["minutes_saved_per_100_patients"]["mean"]
        if cells[1:] and not best["is_baseline"] and saved is not None:
            is_clear = best["figures"][EXPECTED_TIME]["differs"]
            text += f" It saves {saved:.0f} minutes for 100 patients"
            text += "." if is_clear else ", which may be chance."
    return text


def _beats_first(cell: Cell) -> bool:
    metrics = [cell["figures"][name] for name in (RESIDUAL, OVERHEAD)]
    return all(f["differs"] and f["difference"] < 0 for f in metrics)
