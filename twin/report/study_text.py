"""A comparison's or a sweep's verdict and tables, in words."""

from collections.abc import Sequence
from typing import Any

from twin.report.console import print_table, say
from twin.report.wording import count, millimetres
from twin.studies.gallery import SSIM
from twin.studies.statistics import MIN_SUBJECTS
from twin.studies.study import OVERHEAD, RESIDUAL, cells_of
from twin.studies.tables import MISFIT, label_of

Summary = dict[str, Any]
Cell = dict[str, Any]

_NAMED = 4
_ROWS_IN_TERMINAL = 40


def words(s: Summary) -> dict[str, Any]:
    """The verdict, and what a reader must know before trusting it."""
    return {"verdict": _verdict(s) + _image_verdict(s), "warnings": warnings(s)}


def name_of(cell: Cell, s: Summary) -> str:
    """The arm, where there are several, and the varied keys."""
    parts = [f"{key} = {value_text(value)}" for key, value in cell["values"].items()]
    if not parts:
        return str(cell["arm"])
    has_arms = cells_of(s)[0]["arm"] != cells_of(s)[-1]["arm"]
    return (f"{cell['arm']} with " if has_arms else "") + ", ".join(parts)


def value_text(value: Any) -> str:
    """A varied value."""
    return f"{value:.10g}" if isinstance(value, float) else str(label_of(value))


def mean_of(cell: Cell, figure: str) -> float:
    """NaN where there is none."""
    return float(cell["figures"].get(figure, {}).get("mean", "nan"))


def population(s: Summary) -> str:
    """Who was scanned."""
    if s["distinct_motions"] == s["subjects"]:
        return count(s["subjects"], "subject")
    return f"{count(s['subjects'], 'scan')} of {count(s['distinct_motions'], 'movement')}"


def _listed(names: Sequence[str]) -> str:
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} others"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _verdict(s: Summary) -> str:
    cells = [cell for cell in cells_of(s) if cell["figures"]]
    first, best = (next(c for c in cells if c[key]) for key in ("is_baseline", "least_residual"))
    noun = "arm" if s["command"] == "compare" else "point"

    def cost(cell: Cell) -> str:
        return f"{millimetres(mean_of(cell, RESIDUAL))} for {mean_of(cell, OVERHEAD):.1f}% overhead"

    def differs(cell: Cell) -> bool:
        return any(cell["figures"][figure]["differs"] for figure in (RESIDUAL, OVERHEAD))

    over = f"Over {population(s)}"
    if len(cells) == 1:
        return f"{over}, {name_of(first, s)} leaves a mean weighted residual of {cost(first)}."
    if s["subjects"] < MIN_SUBJECTS:
        return (
            f"{over}, the {noun}s cannot be told apart: an interval takes {MIN_SUBJECTS} or more. "
            f"The least weighted residual here is that of {name_of(best, s)}, {cost(best)}."
        )
    if not any(map(differs, cells)):
        return (
            f"{over}, the {noun}s cannot be told apart from {name_of(first, s)} in weighted "
            f"residual or in overhead. It leaves {cost(first)}."
        )
    text = f"{over}, {name_of(best, s)} leaves the least weighted residual: {cost(best)}"
    ties = [cell for cell in cells if cell["ties_with_least"]]
    if s["command"] == "sweep":
        worst = max(cells, key=lambda cell: mean_of(cell, RESIDUAL))
        tied = f" {count(len(ties), 'other point')} cannot be told apart from it in residual."
        return f"{text}.{tied * bool(ties)} The most is {cost(worst)}, at {name_of(worst, s)}."
    text += "." if best is first else f", against {cost(first)} with {name_of(first, s)}."
    if ties:
        text += f" Its residual cannot be told apart from that of {_names(ties, s)}."
    if wins := [cell for cell in cells if _beats_first(cell)]:
        text += (
            f" Better than {name_of(first, s)} in both residual and overhead: {_names(wins, s)}."
        )
    same = [c for c in cells if c is not first and not differs(c) and best not in (c, first)]
    if same:
        text += f" In both figures, {_names(same, s)} cannot be told apart from {first['arm']}."
    return text


def _image_verdict(s: Summary) -> str:
    """The residual cannot show what retrospective correction or a changed contrast does."""
    cells = [cell for cell in cells_of(s) if SSIM in cell["figures"]]
    cells.sort(key=lambda cell: -mean_of(cell, SSIM))
    if s["command"] == "sweep" and len(cells) > 2:
        cells = [cells[0], cells[-1]]
    scores = "; ".join(f"{name_of(cell, s)} {mean_of(cell, SSIM):.3f}" for cell in cells)
    return f" Mean image SSIM, from best to worst: {scores}." if cells else ""


def _beats_first(cell: Cell) -> bool:
    figures = [cell["figures"][name] for name in (RESIDUAL, OVERHEAD)]
    return not cell["failed"] and all(f["differs"] and f["difference"] < 0 for f in figures)


def _names(cells: list[Cell], s: Summary) -> str:
    return _listed([name_of(cell, s) for cell in cells])


def _where(cells: list[Cell], s: Summary) -> str:
    return _names(cells, s) if s["command"] == "compare" else count(len(cells), "point")


def warnings(s: Summary) -> list[str]:
    """Scans that failed or hit the cap, points that were not played, and a thin population."""
    cells, notes = cells_of(s), []
    if failing := [cell for cell in cells if cell["failed"]]:
        notes.append(
            f"{s['failed_scans']:,} of {count(s['scans'], 'scan')} failed, in "
            f"{_where(failing, s)}; those means cover the other subjects only. One cause: "
            f"{next(iter(failing[0]['failures']))}"
        )
    if capped := [cell for cell in cells if cell["cap_reached"]]:
        scans = count(sum(cell["cap_reached"] for cell in capped), "scan")
        notes.append(f"{scans} reached the cap on repeats, in {_where(capped, s)}.")
    if misfits := [cell for cell in cells if cell["status"] == MISFIT]:
        notes.append(f"{count(len(misfits), 'point')} did not fit: {misfits[0]['problem']}.")
    if s["distinct_motions"] == 1 < s["subjects"]:
        notes.append(
            "Every subject has the same motion, so the intervals cover tracking noise and latency "
            "only, and say nothing of other people."
        )
    elif s["distinct_motions"] < s["subjects"]:
        notes.append("Some motion files are copies of others, so the intervals are too narrow.")
    if s["motion_files"] > s["subjects"]:
        notes.append(
            f"Only the first {s['subjects']} of {s['motion_files']} motion files are used."
        )
    return notes


def number(value: float | None, sign: str = "") -> str:
    """Three figures or so."""
    if value is None:
        return "none"
    value = round(value, 12)  # A still head leaves 1e-14 mm of rounding.
    if abs(value) >= 999.5:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.1g}" if 0 < abs(value) < 1e-4 else f"{value:{sign}.3g}" if value else "0"


def change_text(figure: dict[str, Any] | None) -> str:
    """A paired difference with its interval; a star marks one that is told from zero."""
    if not figure or figure["difference"] is None:
        return ""
    text = number(figure["difference"], "+")
    if figure["difference_low"] is None:
        return text
    low, high = number(figure["difference_low"], "+"), number(figure["difference_high"], "+")
    return f"{text} ({low} to {high}){' *' * figure['differs']}"


def overview(s: Summary) -> tuple[list[list[str]], list[str]]:
    """Rows and header: the main figures of each arm or point, with what went wrong."""
    titles = {RESIDUAL: "Weighted residual, mm", OVERHEAD: "Overhead, %"}
    if any(SSIM in cell["figures"] for cell in cells_of(s)):
        titles[SSIM] = "Image SSIM"
    rows = []
    for cell in cells_of(s):
        row = [name_of(cell, s)]
        for name in titles:
            figure = cell["figures"].get(name)
            change = "baseline" if cell["is_baseline"] else change_text(figure)
            row += [number(figure["mean"]) if figure else "", change]
        notes = {
            "does not fit": cell["status"] == MISFIT,
            "Pareto front": cell["on_pareto_front"] and s["command"] != "size",
            f"{cell['cap_reached']} at the cap": cell["cap_reached"],
            f"{cell['failed']} failed": cell["failed"],
        }
        rows.append([*row, ", ".join(note for note, holds in notes.items() if holds)])
    return rows, ["", *(text for t in titles.values() for text in (t, "Change (95%)")), "Notes"]


def print_study(s: Summary) -> None:
    """The summary in the terminal."""
    say(s["verdict"], "bold")
    for note in s["warnings"]:
        say(note, "yellow")
    if s["command"] != "size" and len(cells_of(s)) <= _ROWS_IN_TERMINAL:
        rows, header = overview(s)
        stacked = [
            [row[0], *map("\n".join, zip(row[1:-1:2], row[2:-1:2], strict=True)), row[-1]]
            for row in (header, *rows)
        ]
        print_table(stacked[1:], stacked[0])
    for note in s["assumptions"]:
        say(f"- {note}", "dim")
