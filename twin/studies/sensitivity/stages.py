"""Which factors meet every subject, which only a few, and which need rendered scans."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from twin.metrics.table import RESIDUAL
from twin.scenario.exam import scan_and_key
from twin.scenario.model import scans_of
from twin.studies.cells import Cell
from twin.studies.pipeline import Study
from twin.studies.sensitivity.effects import effects
from twin.studies.sensitivity.factors import Factor
from twin.studies.sensitivity.screening import Screen
from twin.studies.sensitivity.variations import Arms, Span, cells_in, ends_of
from twin.studies.statistics import MIN_SUBJECTS, spread_over
from twin.studies.surrogate_check import Checked
from twin.studies.surrogates import Surrogate
from twin.studies.tables import MetricsTable
from twin.studies.unused_keys import unused_keys, why_unused

_RENDERED_SECTIONS = ("registration", "navigator", "head", "b0")
_FIRST_SUBJECTS, _SCREENING_SUBJECTS = 10, 2

Found = dict[Factor, dict[str, Any]]


@dataclass(frozen=True)
class Scans:
    """Scans variations, with each arm's surrogate or as they are."""

    study: Study
    metrics: list[str]
    surrogates: Mapping[str, Surrogate]

    def quick_cells(self, variations: Sequence[Arms]) -> list[Cell]:
        by_arm = self.surrogates
        return [by_arm[c.arm].cell(c) if c.arm in by_arm else c for c in cells_in(variations)]

    def quick(self, variations: Sequence[Arms], subjects: Sequence[int]) -> MetricsTable:
        return self.study.scan(self.quick_cells(variations), subjects, self.metrics)

    def rendered(self, variations: Sequence[Arms], subjects: Sequence[int]) -> MetricsTable:
        return self.study.scan(cells_in(variations), subjects)

    def as_seen(self, spans: Sequence[Span], base: Arms) -> list[Span]:
        """The spans for quick scans, in which an arm stays as it is unless its surrogate sees them.

        Such an end has the scans of the base, so none is run for it.
        """
        quick = {arm: one.cell(base[arm]).scenario for arm, one in self.surrogates.items()}
        unused = {arm: unused_keys(keys, self.metrics) for arm, keys in quick.items()}

        def seen(key: str, arm: str, end: Cell) -> Cell:
            if not why_unused(key, unused.get(arm, {})):
                return end
            # A surrogate that is scaled to the navigator sees its keys in that scale.
            scans = scans_of(self.surrogates[arm].cell(end).scenario).items()
            is_same = all(s.registration == scans_of(quick[arm])[n].registration for n, s in scans)
            return base[arm] if is_same else end

        def of(span: Span) -> Span:
            low, high = (
                {arm: seen(span.factor.key, arm, end) for arm, end in arms.items()}
                for arms in span.variations
            )
            return replace(span, variations=(low, high))

        return list(map(of, spans))

    def may_hide(self, span: Span, base: Arms) -> bool:
        """Whether a factor could change the real registration in an arm that has a surrogate."""
        key, arms = span.factor.key, (arm for arm in span.arms if arm in self.surrogates)
        return scan_and_key(key)[1].split(".")[0] in _RENDERED_SECTIONS and any(
            not why_unused(key, unused_keys(base[arm].scenario, self.metrics)) for arm in arms
        )


def spread(checked: Checked, by_size: bool = False) -> list[int]:
    """The subjects, such that any first few run from calm to restless."""
    order = spread_over(checked.uncorrected.of(0, RESIDUAL), by_size)
    return [checked.metrics.subjects[n] for n in order]


def each_factor(
    scans: Scans, screen: Screen, spans: Sequence[Span], checked: Checked
) -> tuple[Found, dict[str, Any] | None]:
    """Each factor's effect, and the factors that were only rendered together, if any.

    An effect is `unseen` if the surrogate shows none, though the real registration may.
    """
    subjects, in_order = checked.metrics.subjects, spread(checked)
    most_restless = subjects[int(np.nan_to_num(checked.uncorrected.of(0, RESIDUAL)).argmax())]
    first = sorted({most_restless, *in_order[: _FIRST_SUBJECTS - 1]})
    seen = scans.as_seen(spans, screen.base)
    small = _small(scans, screen, seen, first) if 2 * len(first) <= len(subjects) else []
    found = effects(screen, small, first, scans.quick)
    found |= effects(screen, [s for s in seen if s not in small], subjects, scans.quick)

    unseen = [s for s in spans if not found[s.factor]["swing"] and scans.may_hide(s, screen.base)]
    negligible = screen.negligible(effect["swing"] for effect in found.values())
    together = [span for span in unseen if span.factor.label != "yours"]
    screened = None
    if len(together) > 1 and negligible:
        few = spread(checked, by_size=True)[:_SCREENING_SUBJECTS]  # The check rendered these.
        if (change := screen.joint_change(together, few, scans.rendered)) < negligible:
            keys = [span.factor.key for span in together]
            screened = {"keys": keys, "subjects": len(few), "change": change}
    to_render = [span for span in unseen if not (screened and span in together)]
    if not all(check["agrees"] for check in checked.checks):
        to_render += [s for s in spans if s not in unseen and found[s.factor]["swing"] > negligible]
    few = sorted(in_order[:MIN_SUBJECTS])
    scans.study.expected += len(few) * len(screen.base) * 2 * len(to_render)
    found |= effects(screen, to_render, few, scans.rendered)
    flags = ((s.factor, {"rendered": s in to_render, "unseen": s in unseen}) for s in spans)
    return {factor: found[factor] | more for factor, more in flags}, screened


def _small(scans: Scans, screen: Screen, spans: Sequence[Span], few: list[int]) -> list[Span]:
    """The assumed factors whose effect on a mean is negligible in a few subjects.

    Those of the motion are never among them, since a few subjects may lack a rare movement.
    """
    if screen.statistic.share is not None or not spans:
        return []
    swings = (effect["swing"] for effect in effects(screen, spans, few, scans.quick).values())
    negligible = screen.negligible(swings)
    changes = screen.changes(ends_of(spans), few, scans.quick).reshape(-1, 2).sum(axis=1)
    small = compress(spans, changes < negligible)
    return [
        s for s in small if s.factor.label != "yours" and not s.factor.key.startswith("motion.")
    ]
