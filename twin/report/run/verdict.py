"""One scan's verdict and warnings."""

import math
from collections import Counter

from twin.metrics.phase import outweighs_residual
from twin.metrics.table import (
    EXPECTED_TIME,
    KEPT_RESIDUAL,
    LIMIT,
    METRICS,
    OVERHEAD,
    PHASE_ERROR,
    RESCANNED,
    RESIDUAL,
    RESOLUTION,
    SSIM,
    TRACKING,
    UNUSABLE,
    millimetres,
)
from twin.report import changes
from twin.report.document import Summary
from twin.report.words import capitalised, clock, count, phase_text
from twin.scan.result import ScanResult
from twin.scanner.record import NEVER
from twin.scanner.scanner import LOST_MM

_CALM_MM = 0.5
_CAUSES = {
    "not_applied": "estimates that were not applied",
    "registration": "registration error",
    "pose_age": "motion between navigator and train",
    "in_train": "motion during the train",
}
_CAUSES_WITH_FRAMES = _CAUSES | {
    "registration": "the tracker's noise",
    "smoothing": "the lag of smoothing",
    "calibration": "calibration error",
    "slip": "slip against the brain",
    "pose_age": "motion between frame and update",
    "in_train": "motion after the update",
}


def budget_by_cause(run: ScanResult) -> dict[str, float]:
    """Each factor of the budget, under its cause in words."""
    causes = _CAUSES_WITH_FRAMES if run.record.has_frames else _CAUSES
    if not is_tracked(run):
        causes = _CAUSES | {"pose_age": "motion before the train"}
    return {causes[key]: mm for key, mm in run.summary["budget_mm"].items()}


def is_tracked(run: ScanResult) -> bool:
    """Whether navigators or a camera followed the head."""
    return run.record.has_navigators or run.record.has_frames


def metric_text(run: ScanResult, key: str) -> str:
    """A metric's value with its unit. Older results lack some."""
    return METRICS[key].text(run.summary.get(key))


def at_resolution(run: ScanResult) -> str:
    """What follows each score of an image that is coarser than its protocol."""
    return f" at {metric_text(run, RESOLUTION)}" * (RESOLUTION in run.summary)


def before_image(summary: Summary) -> str:
    """What is known of a run while its image is made."""
    overhead, residual = (METRICS[key].text(summary[key]) for key in (OVERHEAD, RESIDUAL))
    return (
        f"Scan time {clock(summary['scan_time_s'])} ({overhead} over nominal), weighted residual "
        f"{residual}. Making the image..."
    )


def _correction(run: ScanResult) -> str:
    """The tracker, unless it is the navigator, and the policy."""
    policy = f"policy {run.scenario['policy']['kind']}"
    if run.record.has_frames:
        return f"tracker {run.scenario['tracker']['kind']} and {policy}"
    return policy if run.record.has_navigators else "no tracker"


def against_uncorrected(run: ScanResult) -> dict[str, Summary]:
    """What a tracker changes for this subject. Results of format 1 have no uncorrected scan."""
    s = run.summary
    if not is_tracked(run) or "uncorrected_weighted_mm" not in s:
        return {}
    found = {
        changes.MOTION: changes.of_one_scan(s["uncorrected_weighted_mm"], s[RESIDUAL]),
        changes.MEAN_SCAN_TIME: changes.of_one_scan(s["nominal_time_s"], s["scan_time_s"]),
    }
    if (plain := s.get("uncorrected_image_ssim")) is not None:
        found[changes.IMAGE] = changes.of_one_scan(plain, s[SSIM], sign=-1)
    return found


def verdict(run: ScanResult) -> str:
    """What the correction gained, and what it cost."""
    s = run.summary
    if run.record.lost_us != NEVER:
        return (
            f"Tracking was lost at {run.record.lost_us / 1e6:.1f} s, when policy "
            f"{run.scenario['policy']['kind']} moved the FOV over {LOST_MM:g} mm from the head. "
            "The scan is of no use, and no image is made."
        )
    cost = "no longer than nominal"
    if s["overhead_s"]:
        cost = (
            f"{metric_text(run, 'overhead_s')} ({metric_text(run, OVERHEAD)}) longer than nominal, "
            f"with {count(s['repeats'], 'repeat')}"
        )
    leaves = f"a weighted residual of {metric_text(run, RESIDUAL)}"
    if motion := against_uncorrected(run).get(changes.MOTION):
        leaves = f"{changes.in_words(changes.MOTION, motion)}: {leaves}"
        leaves += f", against {millimetres(motion['today'])} uncorrected"
    text = (
        f"With {_correction(run)} the scan leaves {leaves}. "
        f"It takes {clock(s['scan_time_s'])}, {cost}"
    )
    if s["residual_rms_mm"] < 5e-4 or not is_tracked(run):
        return f"{text}.{_image_verdict(run)}{_field_verdict(run)}"
    budget = budget_by_cause(run)
    cause = max(budget, key=budget.__getitem__)
    late_percent = 0 if run.scenario["late"] == "wait" else s["late_percent"]
    if budget[cause] == s["budget_mm"]["pose_age"] and s["failed_percent"] + late_percent > 10:
        cause += ", which late or failed results lengthen"
    text += f". The largest term of the error budget is {cause}.{_calm_verdict(run)}"
    return text + _image_verdict(run) + _field_verdict(run)


def _calm_verdict(run: ScanResult) -> str:
    """One calm person of a population says little of what correction does."""
    s, motion = run.summary, run.scenario["motion"]
    plain_mm = s.get("uncorrected_weighted_mm", math.inf)
    if "jerk_duration_s" not in motion or "path" in motion or plain_mm > _CALM_MM:
        return ""
    if plain_mm > max(s[RESIDUAL], 2 * (s[TRACKING] or 0)):
        return ""
    return (
        " This subject hardly moves, so there is little to correct; set another `subject`, or "
        "compare many."
    )


def _image_verdict(run: ScanResult) -> str:
    if run.image is None:
        return ""
    ssim = metric_text(run, SSIM) + at_resolution(run)
    image = "retrospectively corrected image" if run.scenario["image"]["retrospective"] else "image"
    text = f" The {image} has an SSIM of {ssim} to a still head's"
    if is_tracked(run) and "uncorrected_image_ssim" in run.summary:
        text += f", against {metric_text(run, 'uncorrected_image_ssim')} uncorrected"
    return text + "."


def _field_verdict(run: ScanResult) -> str:
    errors_rad = run.summary.get(PHASE_ERROR, [0])
    if not outweighs_residual(max(errors_rad), run.summary[RESIDUAL]):
        return ""
    return f" {capitalised(phase_text(max(errors_rad), len(errors_rad) > 1))}"


def rescan_text(s: Summary) -> str:
    """What a scan's verdict adds, if the scan has a limit."""
    if LIMIT not in s:
        return ""
    limit = f"the limit of {millimetres(s[LIMIT])}"
    if not s[RESCANNED]:
        return f"It is within {limit}, and is not done again."
    outcome = "is still unusable" if s[UNUSABLE] else "is usable"
    return (
        f"It fails {limit}, so it is done again. The better of the two leaves "
        f"{millimetres(s[KEPT_RESIDUAL])} and {outcome}; both take {clock(s[EXPECTED_TIME])}."
    )


def warnings(run: ScanResult) -> list[str]:
    """What a reader must know before trusting the verdict."""
    s, tolerance = run.summary, f"{run.scenario['tolerance_mm']:g} mm"
    missed, late = count(s["missed_shots"], "kept train"), count(s["late_results"], "result")
    notes = {
        "cap_reached": f"The cap of {count(s['max_repeats'], 'repeat')} was reached.",
        "missed_shots": f"The residual exceeds {tolerance} in {missed}.",
        "late_results": f"{late} came late ({metric_text(run, 'late_percent')}).",
        "failed_results": f"{count(s['failed_results'], 'registration')} failed{_commonest(run)}.",
        "fallback_results": f"The fallback gave {count(s['fallback_results'], 'pose')}.",
    }
    if s["repeats"] < s["max_repeats"]:
        notes["cap_reached"] = "A concatenation used all of its share of the cap on repeats."
    if run.record.has_frames:
        lost = count(s["failed_results"], "frame")
        notes["failed_results"] = f"The tracker lost {lost} ({s['failed_percent']:.2g}%)."
    return [*s["warnings"], *(note for key, note in notes.items() if s[key])]


def _commonest(run: ScanResult) -> str:
    """The cause of most failures. Causes that hold a measured value may all differ."""
    navigators = run.record.measurements
    causes = Counter(filter(None, navigators.failure[navigators.failed].tolist()))
    if not causes:
        return ""
    [(cause, times)] = causes.most_common(1)
    if 2 * times > causes.total():
        return f", most of them like this: {cause}"
    return f"; events.csv has each cause, such as this: {cause}"
