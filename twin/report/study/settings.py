"""A design's keys and values in a console's words."""

from typing import Any

from twin.report.document import Phrase
from twin.report.words import value_text
from twin.scenario.exam import scan_and_key

_NAMES = {
    **dict.fromkeys(("tracker", "tracker.kind"), "Tracker"),
    "navigator.placement": "Navigator",
    "navigator.kind": "Navigator kind",
    "navigator.duration_ms": "Navigator duration",
    "lead_time_ms": "Lead time",
    **dict.fromkeys(("policy", "policy.kind"), "Policy"),
    "policy.threshold_mm": "Reacquisition threshold",
    "policy.max_repeats": "Most repeats",
}
_UNITS = {
    "navigator.duration_ms": "ms",
    "lead_time_ms": "ms",
    "policy.threshold_mm": "mm",
    "policy.max_repeats": "TRs",
}
_PLACEMENTS = {
    "before-train": "before the train",
    "between-trains": "between the trains",
    "after-train": "after the train",
    "both": "before and after the train",
}
_POLICIES = {
    "none": "no correction",
    "update": "move the FOV, repeat nothing",
    "reacquire": "repeat at once, leave the FOV",
    "imoco": "move the FOV, repeat at once",
    "either-or": "move the FOV or repeat",
    "worst-first": "move the FOV, repeat the worst at the end",
    "adaptive": "filter, repeat what matters most at the end",
}


def setting_name(key: str) -> str:
    """What a console calls a key, with its scan in an exam; or else the key."""
    scan, own = scan_and_key(key)
    return _NAMES.get(own, own) + f" in {scan}" * bool(scan)


def setting_value(key: str, value: Any) -> Phrase:
    """A value with its unit. Only the long form says what a policy does."""
    key, text = scan_and_key(key)[1], value_text(value)
    if key in ("policy", "policy.kind") and text in _POLICIES:
        return Phrase(f"{text}: {_POLICIES[text]}", text)
    if value is None:
        text = "its own"
    elif key == "navigator.placement":
        text = _PLACEMENTS[text]
    elif key in _UNITS:
        text += f" {_UNITS[key]}"
    return Phrase(text, text)
