"""The page's controls. Their values, choices, ranges and help all come from the settings."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ValidationError

from twin.explore.untrusted import NOT_FROM_THE_PAGE
from twin.report.words import value_text
from twin.scenario.keys import models_of
from twin.scenario.schema import descriptions

_NO_CONTROL = {"subject", "arms", "scans", *NOT_FROM_THE_PAGE}
_UNITS = {"ms": "ms", "mm": "mm", "deg": "deg", "hz": "Hz", "s": "s", "min": "min", "percent": "%"}
_WIDER = 2.5
_STEPS = 100


class SliderRange(NamedTuple):
    """A slider's ends and step."""

    low: float
    high: float
    step: float


@dataclass(frozen=True)
class Control:
    """One key, as it is shown."""

    key: str
    value: Any
    help: str
    choices: tuple[str, ...] = ()
    limits: Mapping[str, Any] | None = None
    """The JSON Schema of a number, with any `plausible` range."""
    span: SliderRange | None = None
    label: str = ""
    unit: str = ""
    why_unused: str = ""
    owner: str = ""
    """The kind of its section."""
    takes_file: bool = False

    @property
    def text(self) -> str:
        """The value as it is typed."""
        if isinstance(self.value, float):
            return float_text(self.value)
        if isinstance(self.value, list):
            return f"[{', '.join(map(value_text, self.value))}]"
        return self.value.name if self.is_file else value_text(self.value)

    @property
    def is_file(self) -> bool:
        return isinstance(self.value, Path)

    @property
    def is_number(self) -> bool:
        return self.limits is not None and isinstance(self.value, int | float)

    def entries(self) -> list["Control"]:
        """A control for each number of its list, or else itself."""
        if not isinstance(self.value, list):
            return [self]
        return [
            replace(self, key=f"{self.key}.{n}", value=value, label=f"{self.label} {n + 1}")
            for n, value in enumerate(self.value)
        ]

    def wide_span(self, reach: float | None = None) -> SliderRange:
        """A range from zero, or its lower limit, that has its value and any plausible one."""
        limits = self.limits or {}
        least = limits.get("minimum", limits.get("exclusiveMinimum", -math.inf))
        most = limits.get("maximum", limits.get("exclusiveMaximum", math.inf))
        sizes = [_WIDER * abs(self.value), *map(abs, limits.get("plausible", ()))]
        reach = max(reach, self.value) if reach else max(sizes) or min(most, _STEPS)
        reach = most if most <= 2 * reach else reach
        step = 10.0 ** math.floor(math.log10(reach / _STEPS * 2))
        step = max(step, 1) if limits.get("type") == "integer" else step
        low = max(least, -reach if self.value < 0 else 0)
        low = math.ceil(round(low / step, 6)) * step
        low += step * (low == limits.get("exclusiveMinimum"))
        return SliderRange(low, min(math.ceil(round(reach / step, 6)) * step, most), step)


def float_text(value: float) -> str:
    """A number with every digit that someone typed, or with four if it was computed."""
    return f"{value:.8g}" if float(f"{value:.8g}") == value else f"{value:.4g}"


def controls_of(settings: BaseModel, prefix: str = "") -> Iterator[Control]:
    """A control for each key of these settings, and of the sections inside."""
    model = type(settings)
    for name, value in settings:
        if name in _NO_CONTROL or name == "kind" or prefix + name == "format":
            continue
        if not isinstance(value, BaseModel):
            control = control_of(model, name, prefix, _plain(value))
            if control.value is not None or not control.takes_file:
                yield replace(control, owner=getattr(settings, "kind", ""))
            continue
        if kind := getattr(value, "kind", ""):
            choices = tuple(dict.fromkeys([*_bare_kinds(model, name), kind]))
            help_text = f"{_help(model, name)} {kind}: {_first_line(type(value))}"
            yield Control(f"{prefix}{name}.kind", kind, help_text, choices, label=_label(name)[0])
        yield from controls_of(value, f"{prefix}{name}.")


def control_of(model: type[BaseModel], name: str, prefix: str, value: Any) -> Control:
    """The control of one of a class's keys."""
    schema = _properties(model)[name]
    options = schema.get("anyOf", [schema])
    words = [word for option in options for word in _words(option)]
    is_choice = all(map(_words, options)) and len(words) > 1
    limits = next((o for o in options if o.get("type") in ("number", "integer")), None)
    text = _help(model, name)
    if limits is not None and isinstance(span := schema.get("plausible"), list):
        limits = limits | {"plausible": span}
        text += f" Its default is assumed; {span[0]:g} to {span[1]:g} is plausible."
    label, unit = _label(name)
    takes_file = any(option.get("format") == "path" for option in options)
    choices = tuple(words) * (is_choice or takes_file)
    return Control(
        prefix + name, value, text, choices, limits, label=label, unit=unit, takes_file=takes_file
    )


@cache
def _properties(model: type[BaseModel]) -> dict[str, dict[str, Any]]:
    properties: dict[str, dict[str, Any]] = model.model_json_schema()["properties"]
    return properties


@cache
def _help(model: type[BaseModel], name: str) -> str:
    return " ".join(descriptions(model).get(name, "").replace("`", "").split())


@cache
def _bare_kinds(model: type[BaseModel], name: str) -> list[str]:
    """The kinds that need no further key, such as a path."""
    found = []
    for kind, inner in models_of(model.model_fields[name]):
        try:
            inner.model_validate({"kind": kind})
        except ValidationError:
            continue
        found.append(kind)
    return found


def _words(option: Mapping[str, Any]) -> list[str]:
    by_type = {"boolean": [True, False], "null": [None]}.get(option.get("type", ""), [])
    words: Any = option.get("enum") or ([option["const"]] if "const" in option else by_type)
    return list(map(value_text, words))


def _plain(value: Any) -> Any:
    if isinstance(value, BaseModel):
        return value.model_dump(mode="json")
    return list(map(_plain, value)) if isinstance(value, tuple | list) else value


def _label(name: str) -> tuple[str, str]:
    """A key's name in words, and its unit."""
    words, _, end = name.rpartition("_")
    if end not in _UNITS or "per_" in name:
        return name.replace("_", " ").capitalize(), ""
    return (words or "time").replace("_", " ").capitalize(), _UNITS[end]


def _first_line(model: type) -> str:
    return (model.__doc__ or "").strip().partition("\n")[0].replace("`", "")
