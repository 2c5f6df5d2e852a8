"""Turns a failed check into one message that names the key and the mend."""

import difflib
import re
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from twin.scenario.keys import known_keys
from twin.scenario.yaml_loader import KeyPath

_NOT_KEYS = {
    "te_ms": "the effective TE follows from echoes, echo_spacing_ms and view_order",
    "slices": "give them as the third number of matrix; only 3D protocols are typed in",
}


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
        problem = next((p for p in problems if p["input"] is not given), problems[-1])
    reason = re.sub(r"^\w+ should", "must", problem["msg"]).split(", unable to parse")[0]
    if isinstance(given, str) and re.fullmatch(r"-?\d+,\d+", given):
        return path, f"write {given} with a decimal point, and no separator of thousands"
    return path, f"{reason}, not {_shown(problem['input'])}"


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
    known = known_keys()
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
    with_unit = [name for name in beside if name.startswith(f"{key}_")]
    if near := with_unit or difflib.get_close_matches(key.lower(), beside, n=1):
        return f"did you mean {near[0]}?"
    return f"the keys here are {', '.join(beside)}"


def _shown(value: Any) -> str:
    text = "an empty value" if value is None else repr(value)
    return text if len(text) <= 60 else f"{text[:57]}..."
