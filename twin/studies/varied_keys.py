"""How `--vary` names keys and ranges, for sweeps, searches and sensitivity alike."""

import math
import re
from collections.abc import Iterable, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import numpy as np

from twin.errors import InputError, option
from twin.scenario.exam import ONLY, SAME_IN_EVERY_SCAN, scan_and_key
from twin.scenario.model import Scenario, scans_of
from twin.scenario.overrides import value_at
from twin.scenario.source import Source
from twin.scenario.yaml_loader import dump_yaml, load_yaml
from twin.studies.cells import MAX_CELLS

Vary = Mapping[str, Any] | Iterable[str]
"""Values by dotted key, or `KEY=VALUES` as `--vary` takes them."""

_NUMBER = r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d{1,3})?\s*"
_STEPPED = re.compile(rf"{_NUMBER}(:{_NUMBER})+")
_FORMS = "write KEY=A,B,C or KEY=START:STOP:STEP, such as lead_time_ms=100:400:50"
_END = r"\s*([-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{1,3})?)\s*"
_RANGE = re.compile(rf"{_END}\.\.{_END}")


def pairs_of(vary: Vary) -> list[tuple[str, Any]]:
    """Each key, in lower case, with what was given for it."""
    if isinstance(vary, Mapping):
        given = list(vary.items())
    else:
        texts = [vary] if isinstance(vary, str) else vary
        given = [(key, text) for key, _, text in (entry.partition("=") for entry in texts)]
    keys = [key.strip().lower() for key, _ in given]
    for n, key in enumerate(keys):
        if key in keys[:n]:
            raise InputError(f"{option('vary', key)} is given twice; list its values once")
    return [(key, entry) for key, (_, entry) in zip(keys, given, strict=True)]


def axes_of(vary: Vary) -> dict[str, list[Any]]:
    """The values of each key, from `A,B,C`, `START:STOP:STEP` or a list."""
    if not (given := pairs_of(vary)):
        raise InputError(f"a sweep needs {option('vary')}: {_FORMS}. `compare` runs the arms alone")
    axes: dict[str, list[Any]] = {}
    for key, entries in given:
        if not isinstance(entries, Iterable):
            entries = [entries]
        values = _parsed(key, entries) if isinstance(entries, str) else plain(list(entries))
        if not key or not values:
            raise InputError(f"{option('vary', key)}: {_FORMS}")
        if key.split(".")[0] in ("subject", "subjects", "arms"):
            raise InputError(f"{option('vary', key)}: every point meets the same subjects and arms")
        if len(values) <= MAX_CELLS and any(v in values[:n] for n, v in enumerate(values)):
            raise InputError(
                f"{option('vary', key)}: a value is given twice. Write decimals with a point"
            )
        axes[key] = values
    return axes


def _parsed(key: str, text: str) -> list[Any]:
    given = option("vary", key)
    if not _STEPPED.fullmatch(text):
        return load_yaml(f"[{text}]", given).value  # type: ignore[no-any-return]
    if text.count(":") != 2:
        raise InputError(f"{given}: {_FORMS}")
    # In decimal arithmetic 0.1:0.3:0.1 ends at 0.3, and not a rounding short of it.
    start, stop, step = (Decimal(part.strip()) for part in text.split(":"))
    if not step or (stop - start) / step < 0:
        raise InputError(f"{given}: a step of {step} does not lead from {start} to {stop}")
    if (stop - start) / step >= MAX_CELLS:
        raise InputError(f"{given}: past the limit of {MAX_CELLS:,} points; take longer steps")
    number = int if start == int(start) and step == int(step) else float
    return [number(start + n * step) for n in range(int((stop - start) / step) + 1)]


def range_of(key: str, entry: Any) -> tuple[float, float] | None:
    """The ends of `LOW..HIGH`; None if the entry is no range."""
    if not isinstance(entry, str) or ".." not in entry or re.search(r"\.\.[/\\]", entry):
        return None
    given = option("vary", f"{key}={entry}")
    if not (found := _RANGE.fullmatch(entry)) or math.isinf(float(found[2]) - float(found[1])):
        raise InputError(f"{given}: write a range as two numbers with no unit, such as 0.5..2")
    if (low := float(found[1])) >= (high := float(found[2])):
        raise InputError(f"{given}: the range is empty; write LOW..HIGH, LOW first")
    return low, high


def is_within(key: str, section: str) -> bool:
    """Whether a dotted key is this one, or lies in it."""
    return f"{key}.".startswith(f"{section}.")


def own_value(scenario: Scenario, key: str) -> Any:
    """What a dotted key holds; None if nothing, or if the scans of an exam differ in it."""
    name, own = scan_and_key(key)
    if own.split(".")[0] in SAME_IN_EVERY_SCAN:
        return value_at(scenario.resolved(), own)
    values = [
        scan.max_repeats if own == "policy.max_repeats" else value_at(scan.resolved(), own)
        for of, scan in scans_of(scenario).items()
        if name in (of, ONLY)
    ]
    return values[0] if values and values.count(values[0]) == len(values) else None


def scenario_text(source: Source) -> str:
    """The keys as they were written and overridden."""
    return dump_yaml(source.typed_paths().shown(plain(source.keys)))


def plain(value: Any) -> Any:
    """Plain data, from what a Python caller may pass: paths, arrays, numpy's numbers, settings."""
    if hasattr(value, "model_dump"):
        return value.model_dump(mode="json")
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, dict):
        return {key: plain(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return [plain(entry) for entry in value]
    return str(value) if isinstance(value, Path) else value
