"""Plays one person's scans in turn, each with its rescan, and works out what they come to.

A scenario with no exam is the plain case: one scan, whose metrics keep their own names.
"""

import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from motion_models.caches import Borrow, made_anew
from motion_models.motion import ScanTimes
from twin.metrics.table import (
    OVERHEAD,
    RESCANNED,
    RESIDUAL,
    START,
    TRACKING,
    UNUSABLE,
    metric_in,
)
from twin.random_streams import Turn
from twin.scan.build import Scan, build
from twin.scan.contrast import CSF
from twin.scan.summaries import ExamMetrics, RescanMetrics
from twin.scenario.exam import ONLY, ExamSettings
from twin.scenario.model import Scenario, scans_of

Measure = Callable[[Scan], Mapping[str, Any]]
"""Plays one scan, and gives plain data."""

_OVER_SCANS: dict[str, Callable[[list[Any]], Any]] = {
    **dict.fromkeys(("nominal_time_s", "scan_time_s", "overhead_s", "repeats"), sum),
    **dict.fromkeys(("needless_repeats", "missed_shots", "late_results", "failed_results"), sum),
    **dict.fromkeys(("cap_reached", "tracking_lost"), any),
    **dict.fromkeys(("late_percent", "failed_percent", "residual_max_mm", CSF), max),
    **dict.fromkeys((RESIDUAL, "residual_rms_mm", TRACKING, RESCANNED, UNUSABLE), statistics.fmean),
}
"""How a metric of a whole exam follows from its scans', so that studies treat it as a scan."""


@dataclass(frozen=True)
class ExamRules:
    """What decides an exam beside its scenario. Both are by the scans' names."""

    limits_mm: Mapping[str, float] = field(default_factory=dict)
    """The limit of each scan that may be done again."""
    starts_s: Mapping[str, float] = field(default_factory=dict)
    """Where in the motion a scan starts, if it is to meet what it met in another exam."""


def play_exam(
    scenario: Scenario,
    rules: ExamRules,
    measure: Measure,
    log_times: ScanTimes | None = None,
    borrow: Borrow = made_anew,
) -> dict[str, Any]:
    """The metrics of one subject's scans (see `for_subject`). A scan's own are of its first try."""
    exam, by_scan, clock_s = scenario.exam, {}, 0.0
    gap_s = exam.gap_s if exam else 0.0
    for n, (name, keys) in enumerate(scans_of(scenario).items()):
        start_s, limit_mm = rules.starts_s.get(name, clock_s), rules.limits_mm.get(name)
        tries = [measure(build(keys, log_times, borrow, Turn(2 * n, start_s)))]
        by_scan[name] = {START: clock_s, **tries[0]} if exam else dict(tries[0])
        if limit_mm is not None and RESIDUAL in tries[0]:
            if not _is_usable(tries[0], limit_mm):
                turn = Turn(2 * n + 1, _sum_s(start_s, tries[0]["scan_time_s"], gap_s))
                tries.append(measure(build(_without_image(keys), log_times, borrow, turn)))
            by_scan[name] |= _rescan_metrics(tries, limit_mm)
        if exam:
            clock_s = _sum_s(clock_s, *(one["scan_time_s"] + gap_s for one in tries))
    if exam is None:
        return by_scan[ONLY]
    own = {metric_in(name, key): v for name, scan in by_scan.items() for key, v in scan.items()}
    return _exam_metrics(exam, list(by_scan.values()), clock_s - gap_s) | own


def exam_time_s(exam: ExamSettings, scans_s: Sequence[float]) -> float:
    """The set-up, scans that take these times, and the gaps between them."""
    return _sum_s(60 * exam.setup_min, *scans_s, exam.gap_s * (len(scans_s) - 1))


def fits_slot(exam: ExamSettings, time_s: float) -> bool:
    """Whether an exam of this length ends in its slot, if only just."""
    return time_s <= _sum_s(60 * exam.slot_min)


def _sum_s(*times_s: float) -> float:
    """A sum in whole microseconds, as the scanner counts them."""
    return round(sum(times_s), 6)


def _is_usable(metrics: Mapping[str, Any], limit_mm: float) -> bool:
    return bool(metrics[RESIDUAL] <= limit_mm and not metrics["tracking_lost"])


def _without_image(keys: Scenario) -> Scenario:
    """A rescan is judged by its residual, which only a retrospective image changes."""
    is_needed = keys.image is None or keys.image.retrospective
    return keys if is_needed else keys.model_copy(update={"image": None})


def _rescan_metrics(tries: Sequence[Mapping[str, Any]], limit_mm: float) -> RescanMetrics:
    kept = min(tries, key=lambda one: (one["tracking_lost"], one[RESIDUAL]))
    return {
        "rescan_percent": 100.0 * (len(tries) > 1),
        "expected_time_s": _sum_s(*(one["scan_time_s"] for one in tries)),
        "unusable_percent": 100.0 * (not _is_usable(kept, limit_mm)),
        "residual_kept_mm": kept[RESIDUAL],
    }


def _exam_metrics(
    exam: ExamSettings, scans: Sequence[Mapping[str, Any]], end_s: float
) -> dict[str, Any]:
    """A scan with no limit is usable unless it lost track."""
    time_s = exam_time_s(exam, [end_s])
    in_slot = fits_slot(exam, time_s)
    all_usable = not any(scan.get(UNUSABLE, scan["tracking_lost"]) for scan in scans)
    own: ExamMetrics = {
        "usable_in_slot_percent": 100.0 * (in_slot and all_usable),
        "in_slot_percent": 100.0 * in_slot,
        "all_usable_percent": 100.0 * all_usable,
        "exam_time_min": time_s / 60,
        "expected_time_s": time_s,
    }
    found: dict[str, Any] = dict(own)
    for name, combined in _OVER_SCANS.items():
        if values := [scan[name] for scan in scans if scan.get(name) is not None]:
            found[name] = combined(values)
    return found | {OVERHEAD: 100 * found["overhead_s"] / found["nominal_time_s"]}


def exam_warnings(scans: Mapping[str, Scan], exam: ExamSettings | None) -> list[str]:
    """What is wrong with an exam as a whole, given its `planned_scans`."""
    if exam is None:
        return []
    notes = []
    least_s = exam_time_s(exam, [scan.protocol.nominal_us / 1e6 for scan in scans.values()])
    if not fits_slot(exam, least_s):
        notes.append(
            f"Even a still head takes {least_s / 60:.4g} min, and the slot has {exam.slot_min:g}."
        )
    if len(fields_t := {scan.protocol.contrast.field_t for scan in scans.values()}) > 1:
        listed = " and ".join(f"{field_t:g} T" for field_t in sorted(fields_t))
        notes.append(f"The exam's sequences are for {listed}; check that each scan names its own.")
    return notes


def merged_notes(notes: Mapping[str, Sequence[str]]) -> list[str]:
    """The scans' notes, each once, after the scans that it holds for unless those are all."""
    having: dict[str, list[str]] = {}
    for name, own in notes.items():
        for note in dict.fromkeys(own):
            having.setdefault(note, []).append(name)
    return [
        note if len(names) == len(notes) else f"In {', '.join(names)}: {note}"
        for note, names in having.items()
    ]
