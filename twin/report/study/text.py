"""A study's arms and points as names and tables."""

from typing import Any

from twin.report.console import clock, count, number, print_table, say, warn
from twin.studies.rescans import EXPECTED_TIME, RESCANNED
from twin.studies.study import cells_of
from twin.studies.tables import MISFIT, OVERHEAD, RESIDUAL, SSIM, label_of

Summary = dict[str, Any]
Cell = dict[str, Any]

_ROWS_IN_TERMINAL = 40


def name_of(cell: Cell, s: Summary) -> str:
    """The arm, where there are several, and the varied keys."""
    if not cell["values"]:
        return str(cell["arm"])
    has_arms = cells_of(s)[0]["arm"] != cells_of(s)[-1]["arm"]
    if s["command"] == "size":
        return f"{cell['arm']} with a lead time of {ms(cell['values']['lead_time_ms'])}"
    return (f"{cell['arm']} with " if has_arms else "") + point_of(cell)


def point_of(cell: Cell) -> str:
    """The varied keys."""
    return ", ".join(f"{key} = {value_text(value)}" for key, value in cell["values"].items())


def value_text(value: Any) -> str:
    """A varied value."""
    return f"{value:.10g}" if isinstance(value, float) else str(label_of(value))


def ms(time_ms: float | None) -> str:
    """A time with its unit. Rounded down, a lead time that someone copies would be too short."""
    return "none" if time_ms is None else f"{-(-round(time_ms * 1000) // 100) / 10:,.10g} ms"


def room_ms(time_ms: float | None) -> str:
    """The same for the most that fits, which is rounded down, so that it does fit."""
    return "none" if time_ms is None else f"{round(time_ms * 1000) // 100 / 10:,.10g} ms"


def mean_of(cell: Cell, metric: str) -> float:
    """NaN where there is none."""
    return float(cell["figures"].get(metric, {}).get("mean", "nan"))


def population(s: Summary) -> str:
    """Who was scanned."""
    if s["distinct_motions"] == s["subjects"]:
        return count(s["subjects"], "subject")
    return f"{count(s['subjects'], 'scan')} of {count(s['distinct_motions'], 'movement')}"


def change_text(metric: dict[str, Any] | None) -> str:
    """A paired difference with its interval; a star marks a significant one."""
    if not metric or metric["difference"] is None:
        return ""
    interval = interval_text(metric["difference_low"], metric["difference_high"], "+")
    return number(metric["difference"], "+") + interval + (" *" if metric["differs"] else "")


def overview(s: Summary) -> tuple[list[list[str]], list[str]]:
    """Rows and header: the main metrics of each arm or point, with what went wrong."""
    titles = {RESIDUAL: "Weighted residual, mm", OVERHEAD: "Overhead, %"}
    if any(SSIM in cell["figures"] for cell in cells_of(s)):
        titles[SSIM] = "Image SSIM"
    rows = []
    for cell in cells_of(s):
        row = [name_of(cell, s)]
        for name in titles:
            metric = cell["figures"].get(name)
            change = "baseline" if cell["is_baseline"] else change_text(metric)
            shown = "{:.4f}".format if name == SSIM else number
            row += [shown(metric["mean"]) if metric else "", change]
        notes = {
            "does not fit": cell["status"] == MISFIT,
            "Pareto front": cell["on_pareto_front"] and s["command"] != "size",
            f"{cell['cap_reached']} at the cap": cell["cap_reached"],
            f"{cell['failed']} failed": cell["failed"],
            f"{cell['tracking_lost']} lost track": cell["tracking_lost"],
        }
        rows.append([*row, ", ".join(note for note, holds in notes.items() if holds)])
    return rows, ["", *(text for t in titles.values() for text in (t, "Change (95%)")), "Notes"]


def interval_text(low: float | None, high: float | None, sign: str = "") -> str:
    """An interval in brackets, after a space; nothing if there is none."""
    return "" if low is None else f" ({number(low, sign)} to {number(high, sign)})"


def rescan_rows(s: Summary) -> tuple[list[list[str]], list[str]]:
    """Rows and header: what rescans cost in each arm or point. No rows with no limit for them."""
    rows = []
    for cell in (cell for cell in cells_of(s) if RESCANNED in cell["figures"]):
        share, time = cell["figures"][RESCANNED], cell["figures"][EXPECTED_TIME]
        saved, times = cell["minutes_saved_per_100_patients"], clock(time["mean"])
        if time["mean_low"] is not None:
            times += f" ({clock(time['mean_low'])} to {clock(time['mean_high'])})"
        saving = number(saved["mean"], "+") + interval_text(saved["low"], saved["high"], "+")
        rows.append(
            [
                name_of(cell, s),
                number(share["mean"]) + interval_text(share["mean_low"], share["mean_high"]),
                times,
                "baseline" if cell["is_baseline"] else saving + (" *" if time["differs"] else ""),
            ]
        )
    return rows, ["", "Rescanned, %", "Expected time, min:s", "Minutes saved for 100 patients"]


def differing_rows(keys: dict[str, dict[str, Any]], arms: list[str]) -> list[tuple[str, str]]:
    """For each key in which the arms differ: its values, each with the arms that have it."""
    rows = []
    for key, values in keys.items():
        having: dict[str, list[str]] = {}
        for arm in dict.fromkeys(arms):
            if arm in values:
                having.setdefault(value_text(values[arm]), []).append(arm)
        places = {text: ", ".join(names) for text, names in having.items()}
        usual = max(having, key=lambda text: len(having[text]), default="")
        if len(having.get(usual, ())) > 3:
            del places[usual]
            places[usual] = f"the {len(having[usual])} {'others' if places else 'that have it'}"
        rows.append((key, "; ".join(f"{text} in {place}" for text, place in places.items())))
    return rows


def print_differing_keys(keys: dict[str, dict[str, Any]], arms: list[str]) -> None:
    """Nothing, if the arms are alike."""
    if keys:
        print_table(differing_rows(keys, arms), ("The arms differ in", ""))


def print_study(s: Summary) -> None:
    """The summary in the terminal."""
    print_verdict(s)
    if s["command"] != "size" and len(cells_of(s)) <= _ROWS_IN_TERMINAL:
        print_overview(s)
    if s["command"] != "size" and (keys := s["differing_keys"]):
        say(f"The arms differ in {', '.join(_outermost(keys))}.", "dim")
    print_assumptions(s)


def _outermost(keys: dict[str, dict[str, Any]]) -> list[str]:
    """Without the keys of a kind that have one value in all the arms of that kind."""

    def follows_kind(key: str) -> bool:
        steps = key.split(".")
        kinds = {".".join([*steps[:depth], "kind"]) for depth in range(1, len(steps))} - {key}
        return bool(kinds & keys.keys()) and len(set(map(repr, keys[key].values()))) == 1

    return [key for key in keys if not follows_kind(key)]


def print_verdict(s: Summary) -> None:
    """The verdict and the warnings."""
    say(s["verdict"], "bold")
    warn(s["warnings"])


def print_overview(s: Summary) -> None:
    """The main metrics, each above its change, and any rescans."""
    rows, header = overview(s)
    stacked = [
        [row[0], *map("\n".join, zip(row[1:-1:2], row[2:-1:2], strict=True)), row[-1]]
        for row in (header, *rows)
    ]
    print_table([[*row[:-1], row[-1].replace(", ", "\n")] for row in stacked[1:]], stacked[0])
    if (rescans := rescan_rows(s))[0]:
        print_table(*rescans)


def print_assumptions(s: Summary) -> None:
    """One line, which points to the report."""
    say(
        f"This rests on {count(len(s['assumptions']), 'assumption')}; the report lists them.", "dim"
    )
