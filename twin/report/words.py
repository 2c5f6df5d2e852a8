"""Numbers, values and lists as they are written in reports."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from twin.metrics.table import METRICS, PHASE_ERROR

MOST_LISTED = 4


def clock(seconds: float) -> str:
    """Minutes and seconds, as a console shows a scan's time."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02d}"


def count(many: int, noun: str) -> str:
    """A number with its noun."""
    return f"{many:,} {noun}{'' if many == 1 else 's'}"


def needed_ms(time_ms: float | None) -> str:
    """A time that is needed, with its unit. It is rounded up, so that it is enough."""
    return "none" if time_ms is None else f"{-(-round(time_ms * 1000) // 100) / 10:,.10g} ms"


def room_ms(time_ms: float | None) -> str:
    """A time that fits, with its unit. It is rounded down, so that it does fit."""
    return "none" if time_ms is None else f"{round(time_ms * 1000) // 100 / 10:,.10g} ms"


def percent(share: float) -> str:
    """A share, with every digit that was given."""
    return f"{100 * share:.10g}%"


def rounded_percent(share: float) -> str:
    """A share with two digits, and more where it would round to all or to nothing."""
    size = 100 * share
    return f"{size:.0f}%" if 9.95 <= size <= 99.5 or size >= 100 else f"{size:.{2 + (size > 99)}g}%"


def short(name: str, letters: int = 48) -> str:
    """A name that leaves room for what stands beside it. Both its ends are kept."""
    half = letters // 2
    return name if len(name) <= letters else f"{name[: half - 2]}…{name[-half - 1 :]}"


def capitalised(text: str) -> str:
    """Text with a capital first letter, and its other letters as they are."""
    return text[:1].upper() + text[1:]


def value_text(value: Any) -> str:
    """A key's value, as it is written in a scenario."""
    if isinstance(value, bool | dict | list) or value is None:
        return json.dumps(value)
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def latency_text(latency: Mapping[str, Any]) -> str:
    """A latency's kind, and its other keys that have a value."""
    keys = (
        f"{key} {value_text(round(value, 4) if isinstance(value, float) else value)}"
        for key, value in latency.items()
        if value is not None and key != "kind"
    )
    return ", ".join([latency["kind"], *keys])


def listed(names: Sequence[str]) -> str:
    """The first few names, joined by commas and "and"."""
    if len(names) > MOST_LISTED:
        names = [*names[: MOST_LISTED - 1], f"{len(names) - MOST_LISTED + 1} others"]
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


def phase_text(error_rad: float, has_echoes: bool = False) -> str:
    """What is said of a phase error that outweighs the residual, from a small letter."""
    return (
        f"changes of B0 leave a phase error of {METRICS[PHASE_ERROR].text(error_rad)}"
        f"{' at the longest TE' * has_echoes}, which outweighs the residual. No FOV update "
        "removes it."
    )


def sentences(*parts: str) -> str:
    """The parts that are not empty, as one paragraph."""
    return " ".join(filter(None, parts))
