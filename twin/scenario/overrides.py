"""How later keys override earlier ones."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from policies.policy import PolicySettings
from twin.errors import InputError
from twin.kinds import OFF
from twin.registration.latency import KINDS as LATENCIES
from twin.registration.settings import KINDS as METHODS
from twin.registration.settings import RegistrationSettings
from twin.scenario.exam import key_in, scan_and_key
from twin.scenario.model import SECTIONS
from twin.scenario.yaml_loader import MAX_DEPTH, KeyPath, load_yaml
from twin.tracking.settings import FrameTrackerSettings

SET_UP = {
    "tracker": FrameTrackerSettings.model_fields.keys() - {"kind"},
    "navigator": {
        "pulseq",
        "duration_ms",
        "count",
        "every_ms",
        "placement",
        "after_delay_ms",
        "recon_ms",
        "save",
    },
    "registration": RegistrationSettings.model_fields.keys() - {"kind"},
    "policy": PolicySettings.model_fields.keys() - {"kind"},
}
"""The keys that say when a part acts, and by what rule, as opposed to what it is.

They belong to the user's set-up, so a new kind keeps each one that was stated and that it takes.
A sequence, a head and a motion have none: their kind says all that they are.
"""
_NULL_IS_A_VALUE = {"update_every_echoes"}
"""For any other key, null asks for the kind's default."""


def parse_assignments(assignments: Iterable[str], origin: str = "--set") -> list[tuple[str, Any]]:
    """The dotted key and the value of each `KEY=VALUE`. Errors name `origin`."""
    parsed = []
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{origin} {assignment}: write KEY=VALUE, such as lead_time_ms=120")
        parsed.append((key.strip(), load_yaml(text, f"{origin} {key}").value))
    return parsed


def override(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`keys` with `changes` applied; neither is altered.

    A bare word or a mapping with `kind` replaces its section, but for the set-up's keys. Other
    mappings merge, lists replace, and a dotted key changes one value.
    """
    merged = dict(keys)
    for key, value in sorted(changes.items(), key=lambda change: change[0].count(".")):
        if key.count(".") > MAX_DEPTH:
            raise InputError(f"{key[:40]}...: nested more than {MAX_DEPTH} deep")
        merged = _set(merged, key.split("."), value)
    return merged


def override_everywhere(keys: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """As `override`, and what an exam's scans state of those sections is overridden too."""
    exam = _as_mapping(keys.get("exam"))
    if isinstance(scans := exam.get("scans"), Mapping):
        exam["scans"] = {
            name: override(own, {k: v for k, v in changes.items() if k.split(".")[0] in own})
            if isinstance(own, Mapping)
            else own
            for name, own in scans.items()
        }
        keys = {**keys, "exam": exam}
    return override(keys, changes)


def differing_keys(arms: Mapping[str, Mapping[str, Any]]) -> dict[str, dict[str, Any]]:
    """Each dotted key in which these resolved scenarios differ, with its value where it has one."""
    flat = {name: dict(_dotted(keys, "")) for name, keys in arms.items()}
    by_key = {
        key: {name: keys[key] for name, keys in flat.items() if key in keys}
        for key in dict.fromkeys(key for keys in flat.values() for key in keys)
    }
    return {
        key: values
        for key, values in by_key.items()
        if len(values) < len(arms) or any(v != next(iter(values.values())) for v in values.values())
        if not _follows_exam(key, by_key)
    }


def _follows_exam(key: str, by_key: Mapping[str, Mapping[str, Any]]) -> bool:
    """Whether a scan's key differs only as the scenario's own does, or as arms lack that scan."""
    (scan, own), values = scan_and_key(key), by_key[key]
    if not scan or own == "sequence.kind":
        return False
    is_in_all = values.keys() == by_key[key_in(scan, "sequence.kind")].keys()
    return by_key.get(own) == values or (is_in_all and len(set(map(repr, values.values()))) == 1)


def _dotted(keys: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in keys.items():
        if isinstance(value, Mapping):
            yield from _dotted(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def value_at(keys: Any, key: str) -> Any:
    """What plain data holds at a dotted key; None if nothing."""
    for step in key.split("."):
        if isinstance(keys, list):
            keys = {str(n): entry for n, entry in enumerate(keys)}
        keys = keys.get(step) if isinstance(keys, dict) else None
    return keys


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
    old = None if key == "image" and keys.get(key) in OFF else keys.get(key)
    if rest:
        keys[key] = _set(old, rest, value)
    elif key == "arms" and isinstance(old, Mapping) and isinstance(value, Mapping):
        keys[key] = {**old, **value}
    elif key != "arms" and isinstance(value, Mapping) and "kind" not in value:
        keys[key] = override(_as_mapping(old), value)
    elif key in SET_UP and isinstance(old, Mapping) and isinstance(value, str | Mapping):
        keys[key] = _with_set_up(key, old, _as_mapping(value))
    else:
        keys[key] = value
    return keys


def _with_set_up(section: str, old: Mapping[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """A new kind's keys, with the set-up that was stated before and that it does not state."""
    kind = SECTIONS[section].model_of(new)
    shared = SET_UP[section] & (kind.model_fields.keys() if kind else set())
    kept = {
        key: value
        for key, value in old.items()
        if key in shared and (value is not None or key in _NULL_IS_A_VALUE)
    }
    if "latency" in kept:
        kept["latency"] = latency = _latency_with_kind(old)
        amendment, model = new.get("latency"), LATENCIES.table.get(str(latency.get("kind")))
        amends = isinstance(amendment, Mapping) and "kind" not in amendment
        if amends and model and new["latency"].keys() <= model.model_fields.keys():
            new = new | {"latency": override(latency, new["latency"])}
    merged = new | {key: value for key, value in kept.items() if key not in new}
    to_default = shared - _NULL_IS_A_VALUE
    return {key: v for key, v in merged.items() if not (key in to_default and v is None)}


def _latency_with_kind(registration: Mapping[str, Any]) -> dict[str, Any]:
    """Latency keys with no `kind` amend their method's default, which a new method lacks."""
    latency = _as_mapping(registration["latency"])
    method = METHODS.table.get(str(registration.get("kind", METHODS.default)).lower())
    if "kind" in latency or method is None:
        return latency
    default = method.model_fields["latency"].default
    return override({"kind": default.kind, **default.model_dump(exclude_defaults=True)}, latency)


def _as_mapping(section: Any) -> dict[str, Any]:
    if isinstance(section, Mapping):
        return dict(section)
    return {"kind": section} if isinstance(section, str) else {}
