"""How later keys override earlier ones."""

from collections.abc import Iterable, Mapping
from typing import Any

from twin.errors import InputError
from twin.scenario.yaml_loader import MAX_DEPTH, KeyPath, load_yaml

_CARRIED_OVER = ("threshold_mm", "score", "max_repeats")
_OF_EVERY_KIND = {
    ("registration", "latency"): None,
    ("navigator", "placement"): "before-train",
    ("navigator", "after_delay_ms"): 0,
    ("navigator", "recon_ms"): 0,
}


def parse_assignments(assignments: Iterable[str], option: str = "--set") -> list[tuple[str, Any]]:
    """The dotted key and the value of each `KEY=VALUE`."""
    parsed = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{option} {assignment}: write KEY=VALUE, such as lead_time_ms=120")
        parsed.append((key.strip(), load_yaml(text, f"{option} {key}").value))
    return parsed


def override(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`keys` with `changes` applied; neither is altered.

    A bare word or a mapping with `kind` replaces its section, other mappings merge, lists replace,
    and a dotted key changes one value.
    """
    merged = dict(keys)
    for key, value in sorted(changes.items(), key=lambda change: change[0].count(".")):
        if key.count(".") > MAX_DEPTH:
            raise InputError(f"{key[:40]}...: nested more than {MAX_DEPTH} deep")
        merged = _set(merged, key.split("."), value)
    return merged


def dropped_keys(before: Mapping[str, Any], after: Mapping[str, Any]) -> list[str]:
    """The keys of the scanner's timing that were stated, and went when a kind was replaced."""
    return [
        f"{section}.{key}"
        for (section, key), default in _OF_EVERY_KIND.items()
        if _as_mapping(before.get(section)).get(key, default) != default
        and key not in _as_mapping(after.get(section))
    ]


def is_undone(path: KeyPath, before: Any, after: Any) -> bool:
    """Whether what stood at a path is no longer there. Keys may have been added to it."""
    for step in path:
        before, after = (_as_mapping(keys).get(step) for keys in (before, after))
    if isinstance(before, Mapping) or isinstance(after, Mapping):
        return any(is_undone((key,), before, after) for key in _as_mapping(before))
    return repr(before) != repr(after)


def _set(section: Any, path: list[str], value: Any) -> Any:
    key, rest = path[0], path[1:]
    if isinstance(section, list):
        if not key.isdecimal() or int(key) >= len(section):
            raise InputError(f"{'.'.join(path)}: that list has entries 0 to {len(section) - 1}")
        entries = _set({str(n): entry for n, entry in enumerate(section)}, path, value)
        return list(entries.values())
    keys = _as_mapping(section)
    old = None if (key, keys.get(key)) == ("image", "none") else keys.get(key)
    if rest:
        keys[key] = _set(old, rest, value)
    elif key == "arms" and isinstance(old, Mapping) and isinstance(value, Mapping):
        keys[key] = {**old, **value}
    elif key != "arms" and isinstance(value, Mapping) and "kind" not in value:
        keys[key] = override(_as_mapping(old), value)
    elif key == "policy" and isinstance(old, Mapping) and isinstance(value, str | Mapping):
        keys[key] = {k: old[k] for k in _CARRIED_OVER if k in old} | _as_mapping(value)
    else:
        keys[key] = value
    return keys


def _as_mapping(section: Any) -> dict[str, Any]:
    if isinstance(section, Mapping):
        return dict(section)
    return {"kind": section} if isinstance(section, str) else {}
