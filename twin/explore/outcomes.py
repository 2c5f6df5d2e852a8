"""What the page says of a comparison: the gain and its cost, each design's means, and cautions."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from twin.explore.board import Board
from twin.explore.controls import float_text
from twin.explore.pair import differences
from twin.explore.scanning import LATE, Compared
from twin.metrics.phase import outweighs_residual
from twin.metrics.table import (
    EXAM_TIME,
    OVERHEAD,
    RESCANNED,
    RESIDUAL,
    USABLE_IN_SLOT,
    metric_in,
    metric_of,
)
from twin.report import changes, colours
from twin.report.document import Headline, Summary, ValueWithInterval
from twin.report.words import capitalised, phase_text, value_text
from twin.scenario.exam import scan_and_key
from twin.scenario.model import scans_of
from twin.studies.unused_keys import why_unused

_OF_AN_EXAM = USABLE_IN_SLOT, EXAM_TIME
_OF_A_SCAN = RESIDUAL, OVERHEAD, LATE, RESCANNED
_HEADLINES = 2


@dataclass(frozen=True)
class OutcomeRow:
    """One metric's mean in each design, and their paired difference if they can be compared."""

    metric: str
    title: str
    means: list[ValueWithInterval | None]
    change: ValueWithInterval | None


@dataclass(frozen=True)
class Outcomes:
    """A comparison, as the page shows it."""

    headlines: list[Headline]
    rows: list[OutcomeRow]
    changed: list[tuple[str, str, str]]
    """Each key that differs, with today's value and the proposal's."""
    is_sound: bool
    cautions: list[str]


def outcomes_of(found: Compared, board: Board, scan: str) -> Outcomes:
    """Of an exam, the rows are those of the whole and of this scan."""
    decision, arms = found.summary["decision"], found.summary["arms"]
    headlines = changes.headlines(decision["changes"])[:_HEADLINES] if arms[1:] else []
    cautions = []
    if not decision["is_sound"]:
        headlines = [replace(headline, colour=colours.FAINT) for headline in headlines]
    are_alike = arms[0]["sequence"] == arms[-1]["sequence"]
    if not are_alike:
        cautions.append("The sequences differ, so their residuals are not compared.")
    error_rad, residual = decision["phase_error_rad"] or 0, arms[-1]["figures"].get(RESIDUAL)
    if residual and outweighs_residual(error_rad, residual["mean"]):
        cautions.append(capitalised(phase_text(error_rad)))
    metrics = [*_OF_AN_EXAM, *(metric_in(scan, name) for name in _OF_A_SCAN)]
    rows = [
        _row(metric, arms, bool(arms[1:]) and (are_alike or not metric.endswith(RESIDUAL)))
        for metric in metrics
        if any(metric in arm["figures"] for arm in arms)
    ]
    return Outcomes(headlines, rows, _changed(board), decision["is_sound"], cautions)


def _row(metric: str, arms: list[Summary], is_paired: bool) -> OutcomeRow:
    figures = [arm["figures"].get(metric) for arm in arms]
    form = metric_of(metric).form
    means = [
        f and ValueWithInterval(f["mean"], f["mean_low"], f["mean_high"], form=form)
        for f in figures
    ]
    change, last = None, figures[-1]
    if is_paired and all(figures) and last["difference"] is not None:
        ends = last["difference_low"], last["difference_high"]
        change = ValueWithInterval(last["difference"], *ends, sign="+", differs=last["differs"])
    return OutcomeRow(metric, metric_of(metric).title, means, change)


def _changed(board: Board) -> list[tuple[str, str, str]]:
    """Keys that either design ignores are left out. Scans that change alike share one entry."""
    today = board.today.resolve()
    found: dict[tuple[str, str, str], list[str]] = {}
    for key, values in differences(today, board.scenario).items():
        scan, own = scan_and_key(key)
        designs = (scans[scan] for scans in (scans_of(today), board.scans) if scan in scans)
        if not any(why_unused(own, design.ignored_keys()) for design in designs):
            old, new = map(_short, values)
            found.setdefault((own, old, new), []).append(scan)
    return [
        (key if len(scans) == len(board.scans) else f"{key} in {', '.join(scans)}", old, new)
        for (key, old, new), scans in found.items()
    ]


def _short(value: object) -> str:
    if isinstance(value, dict):
        return str(value.get("kind", "on"))
    if isinstance(value, str) and os.sep in value:
        return Path(value).name
    return float_text(value) if isinstance(value, float) else value_text(value)
