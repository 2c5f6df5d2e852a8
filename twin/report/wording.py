"""How numbers are put into words, in the terminal and on pages alike."""

from typing import Any


def clock(seconds: float) -> str:
    """Minutes and seconds, as a console shows a scan's time."""
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02d}"


def millimetres(value: float | None) -> str:
    """A length to the micrometre when it is small, with its unit."""
    if value is None:
        return "none"
    return f"{value:.3f} mm" if abs(value) < 1 else f"{value:.2f} mm"


def count(number: int, noun: str) -> str:
    """A number with its noun."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def fact_rows(facts: dict[str, dict[str, Any]]) -> list[tuple[str, str, str, str]]:
    """A sequence's labelled values, as rows of key, value, label and source."""
    return [(key, _value(f["value"]), f["label"], f["source"]) for key, f in facts.items()]


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)
