"""What a study says of exams: how many end in their slot with every scan usable."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from twin.metrics.table import (
    ALL_USABLE,
    EXAM_TIME,
    EXPECTED_TIME,
    IN_SLOT,
    LIMIT,
    METRICS,
    OVERHEAD,
    RESCANNED,
    RESIDUAL,
    RESOLUTION,
    SSIM,
    UNUSABLE,
    USABLE_IN_SLOT,
    metric_in,
)
from twin.report.document import Plot, Section, Summary, Table
from twin.report.exam import plot_timelines
from twin.report.study import tables
from twin.report.study.cells import Cell, has_arms, mean_of, name_of, names_of, population
from twin.report.words import MOST_LISTED, listed, sentences, short
from twin.studies.study import cells_of
from twin.studies.timelines import PATIENTS

UNJUDGED = "Where no limit for rescans is set, a scan counts as usable however much it moved."
_MOST_DRAWN, _MOST_DETAILED = 8, 16


def exams_of(s: Summary) -> list[Cell]:
    """The cells that are exams, and that have metrics."""
    return [cell for cell in cells_of(s) if "exam" in cell]


def verdict(s: Summary) -> str:
    """How many exams succeed in each cell, and what the best one gains; nothing with no exam."""
    if not (cells := exams_of(s)):
        return ""
    slots = {cell["exam"]["slot_min"] for cell in cells}
    slot = "their slot" if len(slots) > 1 else f"their slot of {min(slots):g} minutes"
    ends = f"end in {slot}" + " with every scan usable" * any(LIMIT in cell for cell in cells)
    answer = _by_arm if s["command"] == "sweep" and has_arms(s) else _best_and_others
    return sentences(answer(s, cells, ends), UNJUDGED * any(LIMIT not in cell for cell in cells))


def _by_arm(s: Summary, cells: Sequence[Cell], ends: str) -> str:
    """Each arm's range over the points, which may differ in what the site cannot choose."""
    shares: dict[str, list[float]] = {}
    for cell in cells:
        shares.setdefault(cell["arm"], []).append(mean_of(cell, USABLE_IN_SLOT))
    ranges = [
        " to ".join(dict.fromkeys(f"{_whole(end(own))}%" for end in (min, max))) + f" with {arm}"
        for arm, own in shares.items()
    ]
    return (
        f"Over {population(s)} and all points, the share of exams that {ends} is {listed(ranges)}."
    )


def _best_and_others(s: Summary, cells: Sequence[Cell], ends: str) -> str:
    best = best_of(cells)
    others = [cell for cell in cells if cell is not best]
    if len(cells) > MOST_LISTED:
        others = [min(others, key=lambda cell: mean_of(cell, USABLE_IN_SLOT))]
    text = f"{_share(best)} of exams {ends}"
    if others:
        rest = listed([f"{_share(cell)} with {name_of(cell, s)}" for cell in others])
        text = f"With {name_of(best, s)}, {text}, against {rest}"
        text += f". Those are the best and the worst of {len(cells):,}" * (len(cells) > MOST_LISTED)
    over = f"{population(s)}, with 95% intervals in brackets"
    if best["figures"][USABLE_IN_SLOT]["mean_low"] is None:
        over = f"only {population(s)}"
    return sentences(f"{text}. That is over {over}.", _doubt(s, cells), _time(s, best))


def _share(cell: Cell) -> str:
    found = cell["figures"][USABLE_IN_SLOT]
    if found["mean_low"] is None:
        return f"{_whole(found['mean'])}%"
    return f"{_whole(found['mean'])}% ({found['mean_low']:.0f} to {found['mean_high']:.0f})"


def _whole(percent: float) -> str:
    """A share in whole points, unless that would turn a few exams into all or none."""
    return f"{percent:.0f}" if 1 <= percent <= 99 else f"{percent:.4g}"


def _doubt(s: Summary, cells: Sequence[Cell]) -> str:
    others = [cell for cell in cells if not cell["is_baseline"]]
    alike = [cell for cell in others if not cell["figures"][USABLE_IN_SLOT]["differs"]]
    if not alike or len(cells) > MOST_LISTED:
        return ""
    return f"In this, {names_of(alike, s)} cannot be told apart from {_baseline(s)}."


def _baseline(s: Summary) -> str:
    """The name of the baseline, where the study has only one."""
    first, *more = (cell for cell in cells_of(s) if cell["is_baseline"])
    return "the baseline" if more else name_of(first, s)


def _time(s: Summary, best: Cell) -> str:
    text = f"With {name_of(best, s)} an" if len(cells_of(s)) > 1 else "An"
    text += f" exam takes {mean_of(best, EXAM_TIME):.1f} minutes on average"
    saved = best["minutes_saved_per_100_patients"]["mean"]
    if best["is_baseline"] or not saved:
        return f"{text}."
    chance = "" if best["figures"][EXPECTED_TIME]["differs"] else ", but that may be chance"
    return (
        f"{text}, which {'saves' if saved > 0 else 'costs'} {abs(saved):.0f} minutes for 100 "
        f"patients against {_baseline(s)}{chance}."
    )


def sections(s: Summary) -> list[Section]:
    """The outcomes, the timelines, and each scan by itself; none with no exam."""
    if not (cells := exams_of(s)):
        return []
    text = (
        "An exam succeeds if it ends in its slot and every scan is usable, after any rescan. Means "
        "over subjects, with any 95% intervals; a star marks a difference from the baseline."
    )
    drawn = [c for c in cells if c["values"] == cells[0]["values"] or not has_arms(s)][:_MOST_DRAWN]
    shown = timelines(s, {name_of(cell, s): cell for cell in drawn})
    more = f" {len(drawn)} of the {len(cells):,} are drawn." * (len(drawn) < len(cells))
    found = [
        Section("Exams", text, table=outcomes(s), is_main=True),
        replace(shown, text=shown.text + more),
    ]
    if len(cells) <= _MOST_DETAILED:
        text = "Means over subjects. Residual and overhead are those of a scan's first try."
        found.append(Section("Each scan", text, table=each_scan(s)))
    return found


def timelines(s: Summary, cells: Mapping[str, Cell]) -> Section:
    """The exams of a typical and of a hard patient, with a row under each of these names."""
    first = exams_of(s)[0]
    panels = {
        f"A {who} patient (subject {first['exam'][who]['subject']})": [
            (short(name), cell["exam"], cell["exam"][who]) for name, cell in cells.items()
        ]
        for who in PATIENTS
    }
    text = (
        "The patients at the median and at the 90th percentile of the weighted residual with "
        f"{short(name_of(first, s))}, who move alike in every row."
    )
    return Section("Timelines", text, Plot("timelines", partial(plot_timelines, panels)))


def best_of(cells: Sequence[Cell]) -> Cell:
    """The exam that succeeds most often, and of those the quickest."""
    ranked = [cell for cell in cells if not cell["judged_by_image"]]
    return max(ranked, key=lambda c: (mean_of(c, USABLE_IN_SLOT), -mean_of(c, EXAM_TIME)))


def brief(s: Summary) -> list[Section]:
    """The tables of `sections`, for the terminal."""
    return [Section(table=outcomes(s)), Section(table=each_scan(s))] if exams_of(s) else []


def outcomes(s: Summary) -> Table:
    """How each cell's exams end, and the time that they take."""
    metrics = USABLE_IN_SLOT, IN_SLOT, ALL_USABLE, EXAM_TIME
    return tables.outcomes(s, exams_of(s), metrics)


def each_scan(s: Summary) -> Table:
    """A row for each cell and scan."""
    rows, cells = [], exams_of(s)
    keys = {key.partition(".")[2] for cell in cells for key in cell["figures"]}
    metrics = [
        key for key in (RESIDUAL, OVERHEAD, RESCANNED, UNUSABLE, SSIM, RESOLUTION) if key in keys
    ]
    has_limits = RESCANNED in metrics
    for cell in cells:
        for n, name in enumerate(cell["exam"]["scans"]):
            limit_mm = cell.get(LIMIT, {}).get(name)
            limit = [METRICS[LIMIT].form(limit_mm) if limit_mm else ""] * has_limits
            means = (tables.starred(cell, metric_in(name, key)) for key in metrics)
            rows.append(["" if n else name_of(cell, s), name, *limit, *means])
    titles = (METRICS[key].title for key in [LIMIT] * has_limits + metrics)
    return Table(rows, ["", "Scan", *titles])
