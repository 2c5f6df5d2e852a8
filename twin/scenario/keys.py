"""The keys of a scenario: which exist, their letter case, and the message when one is wrong."""

import difflib
import re
from collections.abc import Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from twin.errors import InputError
from twin.kinds import Kinds
from twin.scenario.model import SECTIONS, Scenario
from twin.scenario.yaml_loader import KeyPath

_DEEPEST = 4
_WITH_UNIT = re.compile(r"[-+]?[\d.]+\s*[a-zA-Zµ°%]+")
_NOT_KEYS = {
    "turbo_factor": "that is echoes",
    "packages": "those are concatenations",
    "distance_factor": "give the gap in millimetres, as slice_gap_mm",
}


def _known_keys() -> dict[KeyPath, list[str]]:
    """Every key's path, with the kinds of its section that have it. List indices are left out."""
    found: dict[KeyPath, list[str]] = {}
    for path, kind, _ in _fields("", Scenario, (), set()):
        found.setdefault(path, []).append(kind)
    return found


@cache
def _words() -> dict[str, set[str]]:
    """By each key's own name, the fixed words that it takes anywhere."""
    found: dict[str, set[str]] = {"image": {"none", "off"}, "fallback": {"none", "off"}}
    for path, _, field in _fields("", Scenario, (), set()):
        words = (leaf for leaf in _leaves(field.annotation) if isinstance(leaf, str))
        found.setdefault(path[-1], set()).update(words)
    return found


def file_keys() -> set[KeyPath]:
    """The section and the name of each key that can name a file, those of plug-ins included."""
    return _file_keys(frozenset(m for kinds in SECTIONS.values() for m in kinds.table.values()))


@cache
def _file_keys(models: frozenset[Any]) -> set[KeyPath]:
    """A search asks for each design, and the answer changes only when a plug-in adds a model."""
    fields = _fields("", Scenario, (), set())
    return {path[-2:] for path, _, f in fields if Path in (f.annotation, *get_args(f.annotation))}


def takes_fractions(key: str) -> bool:
    """Whether a dotted key may lie between whole numbers. An unknown key is refused elsewhere."""
    path = tuple(step for step in key.split(".") if not step.isdecimal())
    fields = (field for own, _, field in _fields("", Scenario, (), set()) if own == path)
    types = [part for field in fields for part in _leaves(field.annotation)]
    return float in types or int not in types


def _leaves(hint: Any) -> list[Any]:
    """The plain types and the literal values that a type is made of."""
    return [leaf for part in get_args(hint) for leaf in _leaves(part)] or [hint]


def _fields(
    kind: str, model: type[BaseModel], path: KeyPath, seen: set[tuple[KeyPath, str]]
) -> Iterator[tuple[KeyPath, str, FieldInfo]]:
    for name, field in model.model_fields.items():
        if ((*path, name), kind) not in seen:
            seen.add(((*path, name), kind))
            yield (*path, name), kind, field
            for inner in models_of(field) if len(path) < _DEEPEST else ():
                yield from _fields(*inner, (*path, name), seen)


def models_of(field: FieldInfo) -> Iterator[tuple[str, type[BaseModel]]]:
    """The kinds that a key takes, with their settings; nothing if it takes plain values."""
    return _models_in([field.annotation, *field.metadata])


def _models_in(hints: Any) -> Iterator[tuple[str, type[BaseModel]]]:
    table = next((hint.table for hint in hints if isinstance(hint, Kinds)), None)
    if table is not None:
        yield from table.items()
        return
    for hint in hints:
        if get_args(hint):
            yield from _models_in(get_args(hint))
        elif isinstance(hint, type) and issubclass(hint, BaseModel):
            kind = hint.model_fields.get("kind")
            yield (kind.default if kind and isinstance(kind.default, str) else ""), hint


def folded(value: Any, name: str, key: str = "") -> Any:
    """Plain data with the product's keys and words in lower case. `name` is for errors."""
    if isinstance(value, list | tuple):
        return [folded(entry, name) for entry in value]
    if isinstance(value, str) and value != value.lower() and " " not in value:
        return value.lower() if value.lower() in _words().get(key.split(".")[-1], ()) else value
    if not isinstance(value, Mapping):
        return value
    mapping = {}
    for written, entry in value.items():
        inner = str(written) if key == "arms" else _key(str(written), key)
        if inner in mapping:
            raise InputError(f"{name}: the key {inner} is given twice; remove one")
        mapping[inner] = folded(entry, name, "" if key == "arms" else inner)
    return mapping


def _key(written: str, section: str) -> str:
    """The names of an exam's scans are in lower case too, since they are parts of keys."""
    lower = written.lower()
    if section in ("exam", "scans", "exam.scans") or lower.startswith("exam."):
        return lower
    return lower if lower != written and _words().keys() >= {*lower.split(".")} else written


def explain(error: ValidationError, keys: dict[str, Any]) -> tuple[KeyPath, str]:
    """The key at fault, and what is wrong with it."""
    problems = error.errors()
    # A misspelt key also leaves its right spelling missing; the misspelling is the cause.
    problem = next((p for p in problems if p["type"] == "extra_forbidden"), problems[0])
    path = _path_in(keys, problem)
    if problem["type"] == "extra_forbidden":
        return path, f"unknown key; {_suggestion(path)}"
    if problem["type"] == "missing":
        if isinstance(problem["loc"][-1], int):
            return path, "the list is too short"
        missing = [
            str(other["loc"][-1])
            for other in problems
            if other["type"] == "missing" and other["loc"][:-1] == problem["loc"][:-1]
        ]
        return path, f"needs {', '.join(missing)}"
    if problem["type"] == "value_error":
        return path, problem["msg"].removeprefix("Value error, ")
    given = problem["input"]
    if isinstance(given, list):  # Where a number or a list will do, the list's fault is the news.
        own = [p for p in problems if _path_in(keys, p)[: len(path)] == path]
        problem = next((p for p in own if p["input"] is not given), own[-1])
    reason = re.sub(r"^\w+ should", "must", problem["msg"]).split(", unable to parse")[0]
    if problem["type"] == "path_type":
        reason = "must be a path"
    if isinstance(given, str) and re.fullmatch(r"-?\d+,\d+", given):
        return path, f"write {given} with a decimal point, and no separator of thousands"
    has_unit = problem["type"].endswith("_parsing") and _WITH_UNIT.fullmatch(str(problem["input"]))
    advice = "; leave out the unit, and give the number in the key's own" if has_unit else ""
    return path, f"{reason}, not {_shown(problem['input'])}{advice}"


def _path_in(keys: Any, problem: ErrorDetails) -> KeyPath:
    """The steps of pydantic's location that the user wrote; the others name members of unions."""
    path = []
    for step in problem["loc"]:
        is_index = isinstance(keys, list) and isinstance(step, int) and step < len(keys)
        if is_index or (isinstance(keys, dict) and step in keys):
            keys = keys[step]
            path.append(str(step))
    return tuple(path)


def _suggestion(path: KeyPath) -> str:
    known = _known_keys()
    key, section = path[-1], tuple(step for step in path[:-1] if not step.isdecimal())
    if key.isdecimal():
        return "a decimal comma splits a number in two here, so write it with a point"
    if section == ("sequence",) and key in _NOT_KEYS:
        return _NOT_KEYS[key]
    if kinds := known.get((*section, key)):
        return f"it belongs to kind: {' or '.join(kinds)}"
    beside = [other[-1] for other in known if other[:-1] == section]
    everywhere = sorted(known, key=len)
    if elsewhere := next((other for other in everywhere if other[-1] == key), None):
        return (
            f"did you mean {'.'.join(elsewhere)}?" if elsewhere[1:] else "move it to the top level"
        )
    stem = f"{key.lower()}_"
    with_unit = [name for name in beside if name.startswith(stem)]
    with_unit += [".".join(other) for other in everywhere if other[-1].startswith(stem)]
    if near := with_unit or difflib.get_close_matches(key.lower(), beside, n=1):
        return f"did you mean {near[0]}?"
    return f"the keys here are {', '.join(beside)}"


def _shown(value: Any) -> str:
    text = "an empty value" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
