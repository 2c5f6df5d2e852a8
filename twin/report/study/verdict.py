"""The verdicts and warnings of compare, sweep and size."""

from collections.abc import Sequence
from typing import Any

from twin.report.console import clock, count, millimetres
from twin.report.slice_room import cost_in_slices
from twin.report.study.text import Cell, Summary, mean_of, ms, name_of, population, room_ms
from twin.studies.rescans import EXPECTED_TIME, RESCANNED
from twin.studies.statistics import MIN_SUBJECTS
from twin.studies.study import cells_of
from twin.studies.tables import MISFIT, OVERHEAD, RESIDUAL, SSIM

_NAMED = 4
_MANY_PERCENT = 5
_LEAD = "lead_time_ms"


def words(s: Summary) -> dict[str, Any]:
    """The verdict, and what a reader must know before trusting it."""
    verdict = _verdict(s) + _image_verdict(s) + _rescan_verdict(s)
    return {"verdict": verdict, "warnings": warnings(s)}


def listed(names: Sequence[str]) -> str:
    """The first few, joined by commas and "and"."""
    if len(names) > _NAMED:
        names = [*names[: _NAMED - 1], f"{len(names) - _NAMED + 1} others"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def _verdict(s: Summary) -> str:
    cells = [cell for cell in cells_of(s) if cell["figures"]]
    first, best = (next(c for c in cells if c[key]) for key in ("is_baseline", "least_residual"))
    noun = "arm" if s["command"] == "compare" else "point"

    def differs(cell: Cell) -> bool:
        return any(cell["figures"][metric]["differs"] for metric in (RESIDUAL, OVERHEAD))

    over = f"Over {population(s)}"
    if len(cells) == 1:
        return f"{over}, {name_of(first, s)} leaves a mean weighted residual of {_cost(first)}."
    if s["subjects"] < MIN_SUBJECTS:
        return (
            f"{over}, the {noun}s cannot be told apart: an interval takes {MIN_SUBJECTS} or more. "
            f"The least weighted residual here is that of {name_of(best, s)}, {_cost(best)}."
        )
    if s["command"] == "sweep" and len({cell["arm"] for cell in cells}) > 1:
        return f"{over}, {_arms_at_each_point(s, cells)} {_extremes(s, cells, best)}"
    if not any(map(differs, cells)):
        return (
            f"{over}, the {noun}s cannot be told apart from {name_of(first, s)} in weighted "
            f"residual or in overhead. It leaves {_cost(first)}."
        )
    text = f"{over}, {name_of(best, s)} leaves the least weighted residual: {_cost(best)}"
    ties = [cell for cell in cells if cell["ties_with_least"]]
    if s["command"] == "sweep":
        worst = max(cells, key=lambda cell: mean_of(cell, RESIDUAL))
        if ties:
            text += f". {count(len(ties), 'other point')} cannot be told apart from it in residual"
        return f"{text}. The most is {_cost(worst)}, at {name_of(worst, s)}."
    text += "." if best is first else f", against {_cost(first)} with {name_of(first, s)}."
    if ties:
        text += f" Its residual cannot be told apart from that of {_names(ties, s)}."
    if wins := [cell for cell in cells if _beats_first(cell)]:
        text += (
            f" Better than {name_of(first, s)} in both residual and overhead: {_names(wins, s)}."
        )
    same = [c for c in cells if c is not first and not differs(c) and best not in (c, first)]
    if same:
        text += f" In both metrics, {_names(same, s)} cannot be told apart from {first['arm']}."
    return text


def _cost(cell: Cell) -> str:
    """What a cell leaves, and for how much time."""
    return f"{millimetres(mean_of(cell, RESIDUAL))} for {mean_of(cell, OVERHEAD):.1f}% overhead"


def _arms_at_each_point(s: Summary, cells: list[Cell]) -> str:
    first = next(cell["arm"] for cell in cells if cell["is_baseline"])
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
        f"The least of all is {_cost(best)}, for {name_of(best, s)}, and the most {_cost(worst)}, "
        f"for {name_of(worst, s)}."
    )


def _image_verdict(s: Summary) -> str:
    """The residual cannot show what a changed contrast does. A lost scan has no image."""
    cells = [c for c in cells_of(s) if SSIM in c["figures"] and not c["tracking_lost"]]
    cells.sort(key=lambda cell: -mean_of(cell, SSIM))
    if not cells:
        return ""
    is_long = len(cells) > (2 if s["command"] == "sweep" else _NAMED + 1)
    if is_long:
        cells = [cells[0], cells[-1]]
    digits = 4 if any(mean_of(cell, SSIM) > 0.998 for cell in cells[0 if is_long else 1 :]) else 3
    scores = [f"{mean_of(cell, SSIM):.{digits}f}" for cell in cells]
    if is_long:
        return (
            f" Mean image SSIM runs from {scores[0]} for {name_of(cells[0], s)} to {scores[1]} for "
            f"{name_of(cells[1], s)}."
        )
    ranking = (f"{name_of(cell, s)} {score}" for cell, score in zip(cells, scores, strict=True))
    return f" Mean image SSIM, from best to worst: {'; '.join(ranking)}."


def _rescan_verdict(s: Summary) -> str:
    cells = [cell for cell in cells_of(s) if EXPECTED_TIME in cell["figures"]]
    if not cells:
        return ""
    best = min(cells, key=lambda cell: (bool(cell["failed"]), mean_of(cell, EXPECTED_TIME)))
    text = (
        f" With rescans, {name_of(best, s)} takes{' the least time,' if len(cells) > 1 else ''} "
        f"{clock(mean_of(best, EXPECTED_TIME))} a patient; {mean_of(best, RESCANNED):.3g}% of its "
        "scans are done again."
    )
    if not (best["is_baseline"] or best["figures"][EXPECTED_TIME]["differs"]):
        text += " Its saving against the baseline may be chance."
    return text


def _beats_first(cell: Cell) -> bool:
    metrics = [cell["figures"][name] for name in (RESIDUAL, OVERHEAD)]
    is_sound = not (cell["failed"] or cell["tracking_lost"] or cell["judged_by_image"])
    return is_sound and all(f["differs"] and f["difference"] < 0 for f in metrics)


def _names(cells: list[Cell], s: Summary) -> str:
    return listed([name_of(cell, s) for cell in cells])


def _where(cells: list[Cell], s: Summary) -> str:
    return f"in {_names(cells, s)}" if "arms" in s else f"at {count(len(cells), 'point')}"


def warnings(s: Summary) -> list[str]:
    """Scans that failed or hit the cap, points that were not played, and copies among subjects."""
    cells, notes = cells_of(s), list(s["warnings"])
    if failing := [cell for cell in cells if cell["failed"]]:
        notes.append(
            f"{s['failed_scans']:,} of {count(s['scans'], 'scan')} failed, "
            f"{_where(failing, s)}; those means cover the other subjects only. One cause: "
            f"{next(iter(failing[0]['failures']))}"
        )
    if losing := [cell for cell in cells if cell["tracking_lost"]]:
        scans = count(sum(cell["tracking_lost"] for cell in losing), "scan")
        notes.append(f"Tracking was lost in {scans}, {_where(losing, s)}: the FOV left the head.")
    if unranked := [cell for cell in cells if cell["judged_by_image"] and cell["figures"]]:
        notes.append(
            f"Retrospective correction, {_where(unranked, s)}, is not ranked by its residual, "
            "which does not show the gaps that it leaves in k-space; judge it by the image."
        )
    # `size` tries lead times that are too short on purpose, so what they cause is no warning.
    shortest_ms = min(s["lead_time_ms"], s["vary"][_LEAD][-1]) if s["command"] == "size" else 0
    in_earnest = [c for c in cells if not shortest_ms or c["values"][_LEAD] >= shortest_ms]
    if capped := [cell for cell in in_earnest if cell["cap_reached"]]:
        scans = count(sum(cell["cap_reached"] for cell in capped), "scan")
        notes.append(f"{scans} reached the cap on repeats, {_where(capped, s)}.")
    faults = {"late_percent": "came late", "failed_percent": "failed"}
    if s["command"] == "size":
        del faults["late_percent"]
    for metric, fault in faults.items():
        if many := [cell for cell in cells if mean_of(cell, metric) > _MANY_PERCENT]:
            most = max(mean_of(cell, metric) for cell in many)
            notes.append(f"Up to {most:.3g}% of the results {fault}, {_where(many, s)}.")
    if misfits := [cell for cell in cells if cell["status"] == MISFIT]:
        notes.append(f"{count(len(misfits), 'point')} did not fit: {misfits[0]['problem']}.")
    if s["distinct_motions"] == 1 < s["subjects"]:
        notes.append(
            "Every subject has the same motion, so the intervals cover tracking noise and latency "
            "only, and say nothing of other people."
        )
    elif s["distinct_motions"] < s["subjects"]:
        notes.append("Some motion files are copies of others; the intervals count them as one.")
    if s["motion_files"] > s["subjects"]:
        notes.append(
            f"Only the first {s['subjects']} of {s['motion_files']} motion files are used."
        )
    return notes


def size_words(s: Summary) -> dict[str, Any]:
    """The lead time, how sure it is, whether it fits, and what it assumes."""
    sentences = [_need(s), _bound(s), _fit(s), cost_in_slices(s.get("slices"))]
    if s["near_fat_null"]:
        sentences.append("But the fat navigator then plays near fat's null, with little signal.")
    if s["assumed_terms"]:
        sentences.append(f"Assumed: {'; '.join(s['assumed_terms'])}.")
    return {"verdict": " ".join(filter(None, sentences)), "warnings": _size_warnings(s)}


def percent(share: float) -> str:
    """A share, with every digit that was given."""
    return f"{100 * share:.10g}%"


def _need(s: Summary) -> str:
    what = "trains" if s["per"] == "train" else f"scans of about {s['trains_per_scan']:.0f} trains"
    goal = f"To keep {percent(s['on_time'])} of {what} on time,"
    if s["placement"] == "after-train":
        return f"{goal} a result needs {ms(s['lead_time_ms'])} after its navigator."
    return f"{goal} the lead time must be {ms(s['lead_time_ms'])}."


def _bound(s: Summary) -> str:
    sure, bound = f"{percent(s['bound_confidence'])} confidence", s["lead_time_bound_ms"]
    if s["basis"] == "closed form":
        if ms(bound) == ms(s["lead_time_ms"]):
            return "That follows from the latency's distribution, so it needs no confidence bound."
        return f"Allowing for other subjects' repeats, {ms(bound)} is enough with {sure}."
    has = f"{s['evidence']:,} " + ("entries" if s["basis"] == "log" else f"simulated {s['per']}s")
    if bound is not None:
        return f"From {has}, {ms(bound)} is enough with {sure}."
    if s["basis"] == "log":
        return (
            f"But the log is too short to support that: it has {has}, and {sure} takes "
            f"{s['evidence_needed']:,}. The true need may be longer."
        )
    return (
        f"But {has} are too few to support that: {sure} takes {s['evidence_needed']:,}, from "
        f"{MIN_SUBJECTS} subjects or more. Raise `subjects`."
    )


def _fit(s: Summary) -> str:
    longest, bound = s["max_lead_time_ms"], s["lead_time_bound_ms"]
    grows = f"every {'TI and TR' if s['stretches_ti'] else 'TR'} would grow by"
    growth = f"{grows} {ms(s['inserted_ms'])}"
    if ms(s["inserted_at_bound_ms"]) != ms(s["inserted_ms"]):
        growth += f", or by {ms(s['inserted_at_bound_ms'])} for the bound"
    if longest is None:
        return f"Not even the navigator fits in the sequence {s['sequence']}, so {growth}."
    room = f"the largest lead time that fits is {room_ms(longest)}"
    if s["placement"] == "after-train":
        room = f"the slack to the next train is {room_ms(longest)}"
    room += f" in the sequence {s['sequence']}"
    if not s["fits"]:
        return f"It does not fit: {room}, so {growth}."
    if bound is not None and bound > longest:
        more = ms(s["inserted_at_bound_ms"])
        return f"The estimate fits and its bound does not: {room}, so for it {grows} {more}."
    return f"{'It' if s['supported'] else 'The estimate'} fits: {room}."


def _size_warnings(s: Summary) -> list[str]:
    notes = []
    if s["lead_time_ms"] > s["tr_ms"]:
        notes.append(
            f"The registration can outlast a whole TR ({ms(s['tr_ms'])}). Unless TR is stretched "
            "or the scanner waits, navigators are passed over."
        )
    if s["has_backlog"]:
        notes.append(
            "Slow results hold up those behind them. The lead time allows for that, by a "
            "simulation of the queue."
        )
    if s["uncounted_scans"]:
        notes.append(
            f"{count(s['uncounted_scans'], 'scan')} failed or had no deadline, and the answer "
            "comes from the rest."
        )
    if s["placement"] == "both":
        notes.append(
            "Only the navigator before the train is sized. The share of late results counts both, "
            "so it is about half the share of late trains."
        )
    if s["unused_arms"]:
        notes.append("The scenario's arms were not applied; size one with --arm.")
    return notes + warnings(s)
