"""The values that make today's design into the proposal."""

from collections.abc import Mapping
from typing import Any

from twin.scenario.exam import ONLY, key_in, scan_and_key
from twin.scenario.model import Scenario, scans_of
from twin.scenario.overrides import differing_keys, value_at
from twin.studies.cells import Cell
from twin.studies.unused_keys import why_unused
from twin.studies.varied_keys import is_within, own_value

_ON_THE_CONSOLE = (
    *("tracker.kind", "navigator.kind", "navigator.placement", "lead_time_ms"),
    *("policy.kind", "policy.threshold_mm", "policy.max_repeats"),
)


def settings_of(today: Cell, proposal: Cell) -> dict[str, dict[str, Any]]:
    """By key: the proposal's value, and today's if today uses that key. Changed keys come first.

    The main settings are given even where they stay. What only follows from a new kind is left out.
    """
    differing = differing_keys({"a": today.scenario.resolved(), "b": proposal.scenario.resolved()})
    chosen = [
        key
        for key in differing
        if (proposal.source.states(key) or not follows_kind(key, differing))
        and (key == "image.retrospective" or (key != "exam" and not is_within(key, "image")))
    ]
    found = {}
    for key in dict.fromkeys([*_ON_THE_CONSOLE, *chosen]):
        for own in _by_scan(proposal.scenario, key):
            sides = {"today": today.scenario, "proposal": proposal.scenario}
            values = {side: own_value(s, own) for side, s in sides.items() if _uses(s, own)}
            if "proposal" in values:
                found[own] = values
    return dict(sorted(found.items(), key=lambda item: not is_changed(item[1])))


def is_changed(values: dict[str, Any]) -> bool:
    """Whether an entry of `settings_of` must be set anew."""
    return "today" not in values or bool(values["today"] != values["proposal"])


def follows_kind(key: str, differing: Mapping[str, Any]) -> bool:
    """Whether a key lies in a section whose kind is among these differing keys."""
    steps = key.split(".")
    kinds = {".".join([*steps[:depth], "kind"]) for depth in range(1, len(steps))} - {key}
    return bool(kinds & differing.keys())


def _by_scan(scenario: Scenario, key: str) -> list[str]:
    """The key, or its form for each scan where the scans of an exam differ in it."""
    if key in _ON_THE_CONSOLE and scenario.exam and own_value(scenario, key) is None:
        return [key_in(name, key) for name in scans_of(scenario)]
    return [key]


def _uses(scenario: Scenario, key: str) -> bool:
    name, own = scan_and_key(key)
    if own.startswith("exam."):
        return value_at(scenario.resolved(), own) is not None
    return any(
        not why_unused(own, scan.ignored_keys()) and _has(scan.resolved(), own)
        for of, scan in scans_of(scenario).items()
        if name in (of, ONLY)
    )


def _has(keys: dict[str, Any], key: str) -> bool:
    section, _, last = key.rpartition(".")
    return last in ((value_at(keys, section) if section else keys) or ())
