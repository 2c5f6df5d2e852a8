"""What variations do to a statistic, and to the ranking of the arms.

Every variation meets the same subjects, so each effect is a paired difference.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from twin.studies.cells import Cell
from twin.studies.ranking import rankable
from twin.studies.sensitivity.factors import Factor
from twin.studies.sensitivity.screening import ScanArms, Screen
from twin.studies.sensitivity.variations import Span, ends_of, played
from twin.studies.statistics import MIN_SUBJECTS, ROUNDING, carried_over
from twin.studies.tables import Difference, MetricsTable, number_or_none
from twin.studies.varied_keys import own_value


class _Outcomes:
    """The statistic in each variation and arm. The first variation is the scenario as it stands."""

    def __init__(self, table: MetricsTable, screen: Screen) -> None:
        self._table, self._statistic = table, (statistic := screen.statistic)
        self.arms = arms = list(screen.base)
        values = [table.value(n, statistic) for n in range(len(table.errors))]
        self.values = np.reshape(values, (-1, len(arms)))
        own = np.broadcast_to(self.values[0], self.values.shape)
        self.carried = np.where(
            own == screen.nominal, self.values, carried_over(self.values, own, screen.nominal)
        )
        """The values as they would be on all subjects, and with the surrogate corrected."""
        self._factors = carried_over(own[0] + 1, own[0], screen.nominal) - screen.nominal
        self.faults = np.reshape([table.faults(n) for n in range(len(values))], self.values.shape)
        self._has_intervals = statistic.share is None and table.people >= MIN_SUBJECTS

    def change(self, a: tuple[int, int], b: tuple[int, int]) -> Difference:
        """The change from b to a, each a (variation, arm). Only a mean's has an interval."""
        change = _snapped(self.values[a] - self.values[b])
        if not self._has_intervals or not change:
            return Difference(
                difference=change, difference_low=None, difference_high=None, differs=bool(change)
            )
        cell, other = (variation * len(self.arms) + arm for variation, arm in (a, b))
        return self._table.difference(cell, other, self._statistic)

    def effect(self, low: int, high: int, arm: int) -> dict[str, Any]:
        """What the variations at the two ends of one factor do in one arm."""
        values, change = self.carried[[low, 0, high], arm], self.change((high, arm), (low, arm))
        effects = [change["difference"], change["difference_low"], change["difference_high"]]
        scaled = map(number_or_none, np.array(effects, float) * self._factors[arm])
        return {
            **dict(zip(("effect", "effect_low", "effect_high"), scaled, strict=True)),
            "differs": change["differs"],
            "ends_differ": [self.change((end, arm), (0, arm))["differs"] for end in (low, high)],
            "swing": _snapped(np.fmax.reduce(values) - np.fmin.reduce(values)) or 0.0,
            "at_low": number_or_none(values[0]),
            "nominal": number_or_none(values[1]),
            "at_high": number_or_none(values[2]),
        }

    def reversals(self) -> Iterator[tuple[int, str, str, bool]]:
        """(variation, lower arm, higher arm, is clear), wherever two ranked arms change places.

        It is clear if their difference is significant there, and significant the other way in
        some other variation.
        """
        groups = rankable(self._table, self._statistic.metric, range(len(self.arms)))
        for a, b in (pair for group in groups for pair in itertools.permutations(group, 2)):
            signs = np.sign(np.nan_to_num(self.values[:, a] - self.values[:, b]).round(9))
            # Arms that are level as the scenario stands are taken in the order that comes first.
            if next(filter(None, signs), 0) >= 0 or not (signs > 0).any():
                continue
            counts = [self.change((n, a), (n, b))["differs"] for n in range(len(signs))]
            was_clear = any(c and sign < 0 for c, sign in zip(counts, signs, strict=True))
            for n in np.flatnonzero(signs > 0).tolist():
                yield n, self.arms[b], self.arms[a], was_clear and counts[n]


def effects(
    screen: Screen, spans: Sequence[Span], subjects: Sequence[int], scan: ScanArms
) -> dict[Factor, dict[str, Any]]:
    """The effect of each factor alone, from its two ends."""
    if not spans:
        return {}
    base = screen.base
    outcomes = _Outcomes(scan([base, *ends_of(spans)], subjects), screen)
    reversals, found = list(outcomes.reversals()), {}
    for n, span in enumerate(spans):
        ends = [2 * n + 1, 2 * n + 2]
        arms = {name: outcomes.effect(ends[0], ends[1], place) for place, name in enumerate(base)}
        widest = max(span.arms, key=lambda name: arms[name]["swing"])
        pairs = [
            ({"value": span.ends[ends.index(row)], "lower": lower, "higher": higher}, is_clear)
            for row, lower, higher, is_clear in reversals
            if row in ends
        ]
        notes = list(span.notes)
        if faults := int(np.maximum(outcomes.faults[ends] - outcomes.faults[0], 0).sum()):
            notes.append(
                f"At the ends of {span.factor.key}, {faults:,} more scans failed or lost track."
            )
        found[span.factor] = {
            "key": span.factor.key,
            "low": span.ends[0],
            "high": span.ends[1],
            "value": own_value(base[widest].scenario, span.factor.key),
            "label": span.factor.label,
            "arm": widest,
            **arms[widest],
            "subjects": len(subjects),
            "overturns": [pair for pair, is_clear in pairs if is_clear],
            "blurs": [pair for pair, is_clear in pairs if not is_clear],
            "notes": notes,
            "arms": arms,
        }
    return found


def joint_draws(
    screen: Screen,
    spans: Sequence[Span],
    subjects: Sequence[int],
    scan: ScanArms,
    draws: int,
    seed: int,
) -> dict[str, Any] | None:
    """All factors at once, each uniform in its range, by a Latin hypercube (McKay et al. 1979)."""
    from scipy.stats import qmc

    spans = [span for span in spans if all(type(end) in (int, float) for end in span.ends)]
    if not draws or len(spans) < 2:
        return None
    variations = [base := screen.base]
    for shares in qmc.LatinHypercube(len(spans), rng=seed).random(draws).tolist():
        values: dict[str, dict[str, Any]] = {name: {} for name in base}
        for span, share in zip(spans, shares, strict=True):
            value = span.ends[0] + share * (span.ends[1] - span.ends[0])
            for name in span.arms:
                values[name][span.factor.key] = (
                    round(value) if _is_count(base[name], span) else value
                )
        if not isinstance(arms := played(base, values), str):
            variations.append(arms)
    if len(variations) < 2:
        return None
    outcomes = _Outcomes(scan(variations, subjects), screen)
    clear = [
        (row, lower, higher) for row, lower, higher, is_clear in outcomes.reversals() if is_clear
    ]
    return {
        "draws": len(variations) - 1,
        "factors": len(spans),
        "subjects": len(subjects),
        "values": {
            arm: list(map(number_or_none, outcomes.carried[1:, n])) for n, arm in enumerate(base)
        },
        "overturned": len({row for row, _, _ in clear}),
        "pairs": [list(pair) for pair in dict.fromkeys(entry[1:] for entry in clear)],
    }


def _is_count(cell: Cell, span: Span) -> bool:
    """Whether a factor takes whole numbers only. Where its key is null, its ends tell."""
    own = own_value(cell.scenario, span.factor.key)
    return all(type(value) is int for value in (span.ends if own is None else [own]))


def _snapped(value: float) -> float | None:
    return 0.0 if abs(value) < ROUNDING else number_or_none(value)
