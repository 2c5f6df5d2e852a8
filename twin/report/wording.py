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


def count(many: int, noun: str) -> str:
    """A number with its noun."""
    return f"{many:,} {noun}{'' if many == 1 else 's'}"


FACT_HEADER = ("Sequence key", "Value", "Label", "Source")


def fact_rows(facts: dict[str, dict[str, Any]]) -> list[tuple[str, str, str, str]]:
    """A sequence's labelled values, as rows under `FACT_HEADER`."""
    return [(key, _value(f["value"]), f["label"], f["source"]) for key, f in facts.items()]


def _value(value: Any) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_value, value))
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def number(value: float | None, sign: str = "") -> str:
    """Three figures or so."""
    if value is None:
        return "none"
    value = round(value, 12)  # A still head leaves 1e-14 mm of rounding.
    if abs(value) >= 999.5:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.1g}" if 0 < abs(value) < 1e-4 else f"{value:{sign}.3g}" if value else "0"
