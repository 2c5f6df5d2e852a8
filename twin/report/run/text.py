"""One scan's verdict and metrics, in words."""

import re
from collections import defaultdict
from typing import Any

from twin.report.console import clock, count, millimetres, point_to, print_table, say, warn
from twin.scan.result import ScanResult
from twin.scanner.record import NEVER
from twin.scanner.scanner import LOST_MM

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
_IN_THE_TERMINAL = (
    "Residual, weighted by k-space",
    "Scan time",
    "Repeats",
    "Tracking error, median / 95%",
    "Image SSIM / NRMSE",
)


def budget_by_cause(run: ScanResult) -> dict[str, float]:
    """Each factor of the budget, under its cause in words."""
    causes = _CAUSES_WITH_FRAMES if run.record.has_frames else _CAUSES
    if not (run.record.has_frames or run.record.has_navigators):
        causes = _CAUSES | {"pose_age": "motion before the train"}
    return {causes[key]: mm for key, mm in run.summary["budget_mm"].items()}


def correction(run: ScanResult) -> str:
    """The tracker, unless it is the navigator, and the policy."""
    policy = f"policy {run.scenario['policy']['kind']}"
    if run.record.has_frames:
        return f"tracker {run.scenario['tracker']['kind']} and {policy}"
    return policy if run.record.has_navigators else "no tracker"


def verdict(run: ScanResult) -> str:
    """What the correction cost, and what it left."""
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
            f"{s['overhead_s']:.10g} s ({s['overhead_percent']:.1f}%) longer than nominal, "
            f"with {count(s['repeats'], 'repeat')}"
        )
    text = (
        f"With {correction(run)} the scan takes {clock(s['scan_time_s'])}, {cost}. "
        f"It leaves a weighted residual of {millimetres(s['residual_weighted_mm'])}"
    )
    is_tracked = run.record.has_navigators or run.record.has_frames
    if is_tracked and "uncorrected_weighted_mm" in s:
        text += f", against {millimetres(s['uncorrected_weighted_mm'])} uncorrected"
    if s["residual_rms_mm"] < 5e-4 or not is_tracked:
        return f"{text}.{_image_verdict(run)}"
    budget = budget_by_cause(run)
    cause = max(budget, key=budget.__getitem__)
    late_percent = 0 if run.scenario["late"] == "wait" else s["late_percent"]
    if budget[cause] == s["budget_mm"]["pose_age"] and s["failed_percent"] + late_percent > 10:
        cause += ", which late or failed results lengthen"
    return f"{text}. The largest term of the error budget is {cause}.{_image_verdict(run)}"


def _image_verdict(run: ScanResult) -> str:
    if run.image is None:
        return ""
    image = "retrospectively corrected image" if run.scenario["image"]["retrospective"] else "image"
    return f" The {image} has an SSIM of {run.summary['image_ssim']:.3f} to a still head's."


def warnings(run: ScanResult) -> list[str]:
    """What a reader must know before trusting the verdict."""
    s, tolerance = run.summary, f"{run.scenario['tolerance_mm']:g} mm"
    missed, late = count(s["missed_shots"], "kept train"), count(s["late_results"], "result")
    notes = {
        "cap_reached": f"The cap of {count(s['max_repeats'], 'repeat')} was reached.",
        "missed_shots": f"The residual exceeds {tolerance} in {missed}.",
        "late_results": f"{late} came late ({s['late_percent']:.1f}%).",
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
    navigators = run.record.navigators
    alike = defaultdict(list)  # Reasons that differ only in a measured value are one reason.
    for reason in filter(None, navigators.failure[navigators.failed].tolist()):
        alike[re.sub(r"[\d.]+", "", reason)].append(reason)
    return f", most of them like this: {max(alike.values(), key=len)[0]}" if alike else ""


def metric_rows(run: ScanResult) -> list[tuple[str, str]]:
    """Every metric of a run, by name."""
    s, tolerance = run.summary, f"{run.scenario['tolerance_mm']:g} mm"

    def lengths(*keys: str) -> str:
        return " / ".join(millimetres(s[key]) for key in keys)

    return [
        ("Scan time", f"{s['scan_time_s']:.10g} s (nominal {s['nominal_time_s']:.10g} s)"),
        ("Overhead", f"{s['overhead_s']:.10g} s ({s['overhead_percent']:.1f}%)"),
        ("Repeats", f"{s['repeats']} of {count(s['shots'], 'shot')}"),
        (f"Needless repeats (within {tolerance})", str(s["needless_repeats"])),
        (f"Missed shots (over {tolerance})", str(s["missed_shots"])),
        ("Trains with no decision", str(s["unjudged_trains"])),
        *_result_rows(run),
        (
            "Residual, RMS / 95% / max",
            lengths("residual_rms_mm", "residual_p95_mm", "residual_max_mm"),
        ),
        ("Residual, weighted by k-space", lengths("residual_weighted_mm")),
        *_slice_rows(s),
        (
            "Tracking error, median / 95%",
            lengths("tracking_error_median_mm", "tracking_error_p95_mm"),
        ),
        *((f"From {cause}", millimetres(mm)) for cause, mm in budget_by_cause(run).items()),
        *(_image_rows(s) if "image_ssim" in s else ()),
    ]


def _slice_rows(s: dict[str, Any]) -> list[tuple[str, str]]:
    names = {"in_plane": "in-plane", "through_plane": "through-plane", "worst_slice": "worst slice"}
    keys = {name: f"residual_{part}_mm" for part, name in names.items()}
    return [(f"Residual, {name}", millimetres(s[key])) for name, key in keys.items() if key in s]


def _result_rows(run: ScanResult) -> list[tuple[str, str]]:
    s = run.summary
    failed = f"{s['failed_results']} ({s['failed_percent']:.1f}%)"
    if not run.record.has_navigators:
        return [("Lost frames", failed)] if run.record.has_frames else []
    late = f"{s['late_results']} ({s['late_percent']:.1f}%)"
    return [("Late results", late), ("Failed results", failed)]


def _image_rows(s: dict[str, Any]) -> list[tuple[str, str]]:
    def shown(key: str, form: str) -> str:
        return "none" if s.get(key) is None else format(s[key], form)

    lesions = shown("image_lesion_contrast", ".2f"), shown("image_still_lesion_contrast", ".2f")
    csf = shown("image_csf_signal", ".0%"), shown("image_still_csf_signal", ".0%")
    return [
        ("Image SSIM / NRMSE", f"{s['image_ssim']:.3f} / {s['image_nrmse']:.3f}"),
        ("Image edge strength", f"{s['image_edge_strength']:.1%} of a still head's"),
        ("Image ghost level", shown("image_ghost_level", ".2%")),
        ("Image lesion contrast", "{} (still head {})".format(*lesions)),
        ("Image CSF over white matter", "{} (still head {})".format(*csf)),
        ("Image SNR", shown("image_snr", ".1f")),
    ]


def print_run(run: ScanResult) -> None:
    """The verdict, the metrics that matter most, and the warnings. The report has the rest."""
    say(verdict(run), "bold")
    rows = dict(metric_rows(run))
    print_table(
        (name, rows[name]) for name in _IN_THE_TERMINAL if "none" not in rows.get(name, "none")
    )
    warn(warnings(run))
    point_to(run.summary["assumptions"])
