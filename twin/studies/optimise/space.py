"""The designs that a search may try: some keys, and the values of each."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sequences.placement import placements_of
from twin.errors import InputError, option
from twin.scan.build import Scan, planned_scans
from twin.scan.contrast import NULLED_CSF, grey_white_contrast
from twin.scenario.exam import key_in, scan_and_key
from twin.scenario.keys import takes_fractions
from twin.scenario.model import Scenario, scans_of
from twin.scenario.overrides import value_at
from twin.scenario.source import Source
from twin.studies.cells import NO_ARM, Cell, cell_of, sections_first
from twin.studies.unused_keys import unused_keys, why_unused
from twin.studies.varied_keys import Vary, axes_of, own_value, pairs_of, range_of
from twin.tracking.navigator.files import fixed_keys

MAX_KEYS = 20
_STEPS = 40
_MOST_WHOLE_NUMBERS = 1000
_WIDE = 20
_SAMPLED = 200
_LEAST_CONTRAST = 0.75
"""The share of the start's contrast that a design must keep."""
BRIGHT_CSF = "CSF is not nulled"
LOST_CONTRAST = "the contrast of grey and white matter is lost"
_POLICIES = ("none", "update", "reacquire", "imoco", "either-or", "worst-first", "adaptive")

Design = dict[str, Any]
"""A value for each key of a space."""


@dataclass(frozen=True)
class Space:
    """Each key's values. Numbers are in order, and a range has become round numbers."""

    source: Source
    axes: dict[str, list[Any]]
    start: Design
    """The scenario's own values, which need not be on the axes."""
    metrics: Collection[str]
    """The metrics that designs are judged by."""

    @property
    def size(self) -> int:
        return math.prod(map(len, self.axes.values()))

    def __contains__(self, design: Design) -> bool:
        return all(key in design and design[key] in values for key, values in self.axes.items())

    def designs(self) -> Iterator[Design]:
        """Every design of the space."""
        rows = itertools.product(*self.axes.values())
        return (dict(zip(self.axes, row, strict=True)) for row in rows)

    def samples(self) -> Iterator[Design]:
        """Some designs at random, the same every time."""
        rng = np.random.default_rng(0)
        for _ in range(min(_SAMPLED, 5 * self.size)):
            yield {key: values[rng.integers(len(values))] for key, values in self.axes.items()}

    def is_ordered(self, key: str) -> bool:
        return _are_numbers(self.axes[key])

    def neighbours(self, design: Design) -> Iterator[Design]:
        """Designs that differ in one key: other choices, numbers near and far, and the start's."""
        for key, values in self.axes.items():
            here, places = values.index(design[key]), set(range(len(values)))
            if self.is_ordered(key):
                steps = 1, max(len(values) // 14, 2), len(values) // 4
                near = {here + sign * step for step in steps for sign in (-1, 1)}
                places = {min(max(place, 0), len(values) - 1) for place in near}
                places |= {n for n, value in enumerate(values) if value == self.start[key]}
            yield from (design | {key: values[place]} for place in sorted(places - {here}))

    def cell(self, design: Design) -> Cell:
        """A design's cell, with only the `values` that have an effect. May raise InputError."""
        cell = self._cell(design)
        unused = unused_keys(cell.scenario, self.metrics)
        used = {key: value for key, value in design.items() if not why_unused(key, unused)}
        if len(used) < len(design) and not (plain := self._cell(used)).timing_error:
            return plain
        return cell

    def _cell(self, design: Design) -> Cell:
        return cell_of(NO_ARM, self.source, sections_first(design))

    def feasible_cells(self) -> list[Cell]:
        """Refuse a value that is never valid, and a key that never has an effect.

        Returns cells that fit the sequence, and that between them read every input file.
        """
        sections = [key for key in self.axes if not self.is_ordered(key)]
        first = {key: self.axes[key][0] for key in sections}
        others = [first, *(first | {key: v} for key in sections for v in self.axes[key][1:_STEPS])]
        cells = []
        for key, values in self.axes.items():
            tried = [values[0], values[-1]] if self.is_ordered(key) else values
            cells += [next(self._valid_cells(key, value, others)) for value in tried]
            reasons = []
            for cell in (c for value in tried for c in self._valid_cells(key, value, others)):
                reasons.append(why_unused(key, unused_keys(cell.scenario, self.metrics)))
                if not reasons[-1]:
                    break
            else:
                raise InputError(
                    f"{option('vary', key)} has no effect here: {reasons[0]}. Leave it out"
                )
        return [self._first_that_fits(), *(cell for cell in cells if not cell.timing_error)]

    def spoils_contrast(self, cell: Cell) -> str:
        """How a design that fits has lost the contrast of the start; empty if it has not."""
        for name, scan in cell.scans.items():
            if (scan.foreseen_csf() or 0) > self.most_csf:
                return BRIGHT_CSF
            own = grey_white_contrast(scan.timing)
            usual = grey_white_contrast(self._plain.get(name, scan).timing)
            if own is not None and usual and own / usual < _LEAST_CONTRAST:
                return LOST_CONTRAST
        return ""

    @cached_property
    def most_csf(self) -> float:
        """The `csf_over_white` that a design may have: nulled, or as in the plain sequence."""
        return max(NULLED_CSF, *(1.05 * (s.foreseen_csf() or 0) for s in self._plain.values()))

    @cached_property
    def _plain(self) -> dict[str, Scan]:
        return planned_scans(self.source.overridden({"tracker": "none"}).resolve())

    def _valid_cells(self, key: str, value: Any, others: list[Design]) -> Iterator[Cell]:
        errors = []
        for other in others:
            try:
                yield self._cell(other | {key: value})
            except InputError as error:
                errors.append(error)
        if len(errors) == len(others):
            raise errors[0]

    def _first_that_fits(self) -> Cell:
        shortest = {key: values[0] for key, values in self.axes.items()}
        problem = ""
        for design in itertools.chain([shortest], self.samples()):
            try:
                if not (cell := self.cell(design)).timing_error:
                    return cell
                problem = problem or cell.timing_error
            except InputError as error:
                problem = problem or str(error)
        raise InputError(f"no design that was tried can be played; the first: {problem}")


def space_of(source: Source, vary: Vary | None, metrics: Collection[str]) -> Space:
    """What `--vary` gives, or with none the usual keys of a design."""
    scenario = source.resolve()
    given = pairs_of(vary or ()) or _usual(scenario)
    if len(given) > MAX_KEYS:
        raise InputError(
            f"{option('vary')}: {len(given)} keys are past the limit of {MAX_KEYS}; use fewer"
        )
    axes, start = {}, {}
    for key, entry in given:
        if key.split(".")[0] in ("seed", "subject", "subjects", "arms", "motion"):
            raise InputError(
                f"{option('vary', key)}: every design meets the same subjects; "
                f"use {option('overrides')}"
            )
        own = _start_of(scenario, key)
        if ends := range_of(key, entry):
            values = _round_numbers(
                *ends, any(end % 1 for end in ends) or takes_fractions(scan_and_key(key)[1])
            )
            values += [own] if _are_numbers([own]) and ends[0] < own < ends[1] else []
        elif len(values := axes_of({key: entry})[key]) < 2:
            raise InputError(
                f"{option('vary', key)}: give two values or more, or LOW..HIGH; "
                f"or use {option('overrides')}"
            )
        if own in values and (whole := _stated_section(source, key, own)):
            values[values.index(own)], own = whole, whole
        axes[key] = sorted(set(values)) if _are_numbers(values) else values
        start[key] = next((value for value in axes[key] if value == own), own)  # 300, not 300.0
    return Space(source, axes, start, metrics)


def _start_of(scenario: Scenario, key: str) -> Any:
    """A key's own value. A section goes by its kind."""
    return own_value(scenario, f"{key}.kind") or own_value(scenario, key)


def _stated_section(source: Source, key: str, kind: Any) -> dict[str, Any] | None:
    """The scenario's own section with its stated keys, if naming its kind alone would drop some."""
    stated = value_at(source.keys, key)
    if not isinstance(stated, dict) or not isinstance(kind, str):
        return None
    renamed = source.overridden({key: kind}, option("vary"))
    with suppress(InputError):  # The kind cannot do without its keys.
        if renamed.resolve().resolved() == source.resolve().resolved():
            return None
    kept = value_at(renamed.keys, key)
    kept = kept if isinstance(kept, dict) else {}
    return {"kind": kind} | {name: v for name, v in stated.items() if kept.get(name, ...) != v}


def _usual(scenario: Scenario) -> list[tuple[str, Any]]:
    """The keys that are searched by default.

    Scans of an exam that differ in one are searched apart, so that the start is among the designs.
    """
    scans = scans_of(scenario)
    entries: dict[str, list[Any]] = {}
    for name, scan in scans.items():
        for key, entry in _usual_in(scan).items():
            is_shared = _start_of(scenario, key) is not None
            entries.setdefault(key if is_shared else key_in(name, key), []).append(entry)
    if not entries:
        raise InputError(
            f"with the tracker {scan.tracker.kind} the usual keys have no effect; name some "
            f"with {option('vary')}"
        )
    return [(key, _widest(key, alike)) for key, alike in entries.items()]


def _widest(key: str, entries: list[Any]) -> Any:
    """The range that holds each of these ranges, or the choices of all these lists."""
    if len(entries) == 1:
        return entries[0]
    if ends := [end for entry in entries for end in range_of(key, entry) or ()]:
        return f"{min(ends):.10g}..{max(ends):.10g}"
    return list(dict.fromkeys(itertools.chain(*entries)))


def _usual_in(scenario: Scenario) -> dict[str, Any]:
    """The usual keys that one scan uses, with ranges that hold its own values."""
    duration_ms, lead_ms = scenario.navigator.duration_ms, scenario.lead_time_ms
    slow_ms = scenario.registration.latency.quantiles_ms(np.array([0.99]))
    need_ms = scenario.navigator.recon_ms + (lead_ms if slow_ms is None else float(slow_ms[0]))
    longest_ms = min(2 * need_ms + 100, scenario.sequence.protocol().tr_us / 1000)
    threshold_mm, shots = scenario.policy.threshold_mm, scenario.sequence.protocol().shots
    every_ms = scenario.navigator.every_ms if scenario.navigator.count > 1 else None
    slowest_ms = min(float(f"{1.5 * duration_ms:.2g}"), every_ms or math.inf)
    usual: Mapping[str, Any] = {
        "navigator.placement": placements_of(scenario.sequence.protocol()),
        "navigator.duration_ms": f"{0.4 * duration_ms:.2g}..{slowest_ms:.10g}",
        "lead_time_ms": f"0..{max(float(f'{longest_ms:.2g}'), lead_ms)}",
        "policy": list(dict.fromkeys([*_POLICIES, scenario.policy.kind])),
        "policy.threshold_mm": f"{min(0.1, threshold_mm)}..{max(4, threshold_mm)}",
        "policy.max_repeats": f"0..{max(shots // 2, scenario.max_repeats, 1)}",
    }
    ignored = scenario.tracker.ignored_sections
    fixed = fixed_keys(scenario.sequence, scenario.navigator)
    return {k: v for k, v in usual.items() if k.split(".")[0] not in ignored and k not in fixed}


def _are_numbers(values: list[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _round_numbers(low: float, high: float, has_fractions: bool) -> list[Any]:
    """Values that a console takes: even steps of 1, 2 or 5 units, or ratios in a wide range."""
    if not has_fractions and high - low <= _MOST_WHOLE_NUMBERS:
        return list(range(int(low), int(high) + 1))
    if 0 < _WIDE * low <= high:
        inner = [float(f"{value:.2g}") for value in np.geomspace(low, high, _STEPS)]
    else:
        unit = 10.0 ** math.floor(math.log10((high - low) / _STEPS))
        step = max(n * unit for n in (1, 2, 5) if n == 1 or n * unit <= (high - low) / _STEPS)
        inner = [float(f"{(low // step + n) * step:.12g}") for n in range(3 * _STEPS)]
    values = [low, *(value for value in inner if low < value < high), high]
    return [value if value % 1 and has_fractions else round(value) for value in values]
