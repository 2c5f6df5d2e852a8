"""A quick surrogate in place of a scenario's registration, for studies of thousands of scans."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from twin.errors import RunError
from twin.plugins import is_built_in
from twin.registration.interface import ImageRegistration
from twin.registration.remote.method import RemoteSettings
from twin.registration.remote.network import NetworkLatency
from twin.registration.surrogates import StatisticalSettings
from twin.scan.build import build
from twin.scenario.exam import ONLY, key_in, scan_and_key
from twin.scenario.model import Scenario, scans_of
from twin.scenario.overrides import differing_keys
from twin.studies.cells import Cell
from twin.studies.varied_keys import is_within
from twin.tracking.navigator.surrogate import ignored_keys

_SAMPLES = 30
_OWN_TIMES = ("measured", "per-iteration")
_LATENCY = "registration.latency."
_OF_THE_NAVIGATOR = ("noise_after_train", "bias_after_train", "drift_mm_per_min", "breathing_mm")
_IN_PROPORTION = {"noise_mm": 100, "noise_deg": 100, "error_per_mm": 1}
"""The errors that scale with the navigator, each with its key's upper limit."""
_MAY_ERR = dict.fromkeys(_IN_PROPORTION, 1.3)


@dataclass(frozen=True)
class ScanSurrogate:
    """A `statistical` registration for one method. Each scan keeps its own latency."""

    method: str
    profile: dict[str, Any] | None = None
    """The method's errors on one navigator. None if the curves of `statistical` describe it."""
    curves: dict[str, Any] = field(default_factory=dict)
    """What those curves give for the navigator that was profiled."""

    def registration(self, scan: Scenario) -> dict[str, Any]:
        """The section that takes the place of a scan's own."""
        keys = self._scaled_to(scan, self.profile) if self.profile else {}
        latency = scan.registration.latency.model_dump(mode="json")
        return keys | {"kind": "statistical", "latency": latency}

    def _scaled_to(self, scenario: Scenario, profile: dict[str, Any]) -> dict[str, Any]:
        """The profile for another navigator: its errors change by the same ratio as the curves'."""
        curves = _curves(scenario)
        keys = profile | {key: curves[key] for key in _OF_THE_NAVIGATOR}
        keys = _scaled(
            keys, {k: np.mean(curves[k]) / np.mean(self.curves[k]) for k in _IN_PROPORTION}
        )
        for key in ("failure_rate", "failure_rate_after_train"):
            keys[key] = max(profile.get("failure_rate") or 0, curves[key])
        return keys

    def words(self) -> str:
        """What it is, for a report."""
        if self.profile:
            return f"a profile of {self.method}, scaled to each navigator as iterative's errors are"
        return f"statistical, whose errors are fitted to a profile of {self.method}"


@dataclass(frozen=True)
class Surrogate:
    """The surrogate of each of a cell's scans that has one, by that scan's name."""

    by_scan: Mapping[str, ScanSurrogate]

    def cell(self, cell: Cell) -> Cell:
        """A copy of the cell that uses the surrogate."""
        if cell.timing_error:
            return cell
        return self._with(cell, lambda name, scan: self.by_scan[name].registration(scan))

    def noisier(self, cell: Cell) -> Cell:
        """A copy of the cell that uses the surrogate, with errors as much larger as they may be."""

        def registration(name: str, scan: Scenario) -> dict[str, Any]:
            return _scaled(build(scan).with_noise().registration.model_dump(mode="json"), _MAY_ERR)

        return self._with(self.cell(cell), registration)

    def words(self) -> str:
        """What it is, for a report."""
        return "; ".join(dict.fromkeys(one.words() for one in self.by_scan.values()))

    def _with(self, cell: Cell, registration: Callable[[str, Scenario], dict[str, Any]]) -> Cell:
        keys = {
            key_in(name, "registration"): registration(name, scan)
            for name, scan in scans_of(cell.scenario).items()
            if name in self.by_scan
        }
        return cell.overridden(keys, "the surrogate")


def _scaled(keys: dict[str, Any], ratios: Mapping[str, float]) -> dict[str, Any]:
    """A registration's keys, with these errors multiplied."""
    return keys | {
        key: np.minimum(np.multiply(keys[key], ratios[key]), most).tolist()
        for key, most in _IN_PROPORTION.items()
        if keys.get(key) is not None
    }


def renders(scenario: Scenario) -> bool:
    """Whether a scan's navigators are rendered, which takes a hundred times as long."""
    return any(map(_scan_renders, scans_of(scenario).values()))


def _scan_renders(scenario: Scenario) -> bool:
    """A plug-in may work from the true pose, which shows only once it is built."""
    method = scenario.registration
    if not scenario.may_render or is_built_in(type(method)):
        return scenario.may_render
    return isinstance(method.build(np.random.default_rng(0)), ImageRegistration)


def why_no_surrogate(scenario: Scenario, varied: Iterable[str] = ()) -> str:
    """Why no surrogate can stand for this registration while these keys vary; empty if one can."""
    keys = list(map(scan_and_key, varied))
    reasons = (
        _why_none(scan, [key for of, key in keys if of in (name, ONLY)])
        for name, scan in scans_of(scenario).items()
        if name == ONLY or _scan_renders(scan)
    )
    return next(filter(None, reasons), "")


def _why_none(scenario: Scenario, varied: Iterable[str]) -> str:
    method, latency = scenario.registration, scenario.registration.latency
    if (latency.server if isinstance(latency, NetworkLatency) else latency).kind in _OWN_TIMES:
        return "its latency comes from the registration itself"
    if isinstance(method, RemoteSettings):
        slowest_ms = latency.quantiles_ms(np.array([0.999]))
        if slowest_ms is None or slowest_ms[0] > method.timeout_ms:
            return "a surrogate has no timeouts"
    unseen = {"head", "tracker", "registration"}
    unseen |= {
        f"navigator.{key}"
        for key in ignored_keys(scenario.navigator, scenario.navigator_b0, StatisticalSettings())
    }
    for key in varied:
        is_unseen = any(is_within(key, section) for section in unseen)
        if key in ("navigator", "navigator.kind") or (is_unseen and not key.startswith(_LATENCY)):
            return f"a surrogate cannot show what {key} does"
    return ""


def surrogate_for(cell: Cell) -> ScanSurrogate | None:
    """The surrogate of one scan's registration, or None if that fails too often to be profiled.

    Ask `renders` and `why_no_surrogate` first.
    """
    from twin.studies.profile.study import profile

    scenario = cell.scenario
    usual = Scenario.model_validate({"navigator": scenario.navigator.kind})
    if _curves_depend_on(scenario) == _curves_depend_on(usual):
        return ScanSurrogate(scenario.registration.kind)
    try:
        keys = profile(cell.source, _SAMPLES).summary["stand_in"]
    except RunError:
        return None
    return ScanSurrogate(scenario.registration.kind, keys, _curves(scenario))


def can_be_quick(cells: Sequence[Cell]) -> list[list[str]]:
    """Each cell's scans that render, if a surrogate can show how they differ from other cells'.

    Each method, head and matrix gets a surrogate of its own, so those may differ.
    """
    alike: dict[tuple[str, str], dict[int, Scenario]] = {}
    for n, cell in enumerate(cells):
        for name, scan in () if cell.timing_error else scans_of(cell.scenario).items():
            if _scan_renders(scan):
                alike.setdefault((name, scan.navigator.kind), {})[n] = scan
    found: list[list[str]] = [[] for _ in cells]
    for (name, _), scans in alike.items():
        navigators = (scan.navigator.model_dump(exclude={"matrix"}) for scan in scans.values())
        varied = differing_keys({str(n): {"navigator": own} for n, own in enumerate(navigators)})
        for n, scan in scans.items():
            found[n] += [] if _why_none(scan, varied) else [name]
    return found


def surrogates_for(cells: Sequence[Cell]) -> list[Surrogate | None]:
    """The surrogate of each cell that `can_be_quick`. Like scans share a profile."""
    profiled: dict[str, ScanSurrogate | None] = {}

    def of(part: Cell) -> ScanSurrogate | None:
        key = repr([_curves_depend_on(part.scenario), part.scenario.navigator])
        if key not in profiled:
            profiled[key] = surrogate_for(part)
        return profiled[key]

    by_scan = (
        {name: found for name in names if (found := of(cell.parts[name]))}
        for cell, names in zip(cells, can_be_quick(cells), strict=True)
    )
    return [Surrogate(found) if found else None for found in by_scan]


def _curves_depend_on(scenario: Scenario) -> list[Any]:
    """The settings that were at their defaults when the curves of `statistical` were fitted."""
    method = scenario.registration.model_dump(exclude={"latency"})
    return [method, scenario.head.model_dump(), scenario.navigator.matrix]


def _curves(scenario: Scenario) -> dict[str, Any]:
    by_curves = scenario.model_copy(update={"registration": StatisticalSettings()})
    return build(by_curves).with_noise().registration.model_dump(mode="json")
