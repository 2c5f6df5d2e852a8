"""Finds with few scans the factors that are too small to matter, so that they get no more."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from motion_models.poses import Floats
from twin.studies.sensitivity.variations import Arms, Span, played
from twin.studies.statistics import Statistic, carried_over
from twin.studies.tables import MetricsTable

_LEADING = 5

ScanArms = Callable[[Sequence[Arms], Sequence[int]], MetricsTable]
"""Scans each arm of each variation on some subjects."""


@dataclass(frozen=True)
class Screen:
    """Judges variations by the mean size of each subject's change, in which nothing cancels."""

    statistic: Statistic
    base: Arms
    nominal: Floats
    """The statistic in each arm as it stands, over all subjects."""

    def negligible(self, swings: Iterable[float]) -> float:
        """A change that neither enters the five leading factors nor reorders two arms."""
        leading = sorted(swings, reverse=True)[_LEADING - 1 : _LEADING] or [0.0]
        gaps = (abs(a - b) for a, b in itertools.combinations(self.nominal.tolist(), 2))
        return min([leading[0] / 3, *(gap / 4 for gap in gaps if gap > 0)])

    def changes(
        self, variations: Sequence[Arms], subjects: Sequence[int], scan: ScanArms
    ) -> Floats:
        """Each variation's change in the arm that changes most; infinite if other scans fail."""
        table, arms = scan([self.base, *variations], subjects), len(self.base)
        cells = range(len(table.tasks))
        values = np.reshape(
            [table.of(n, self.statistic.metric) for n in cells], (-1, arms, len(subjects))
        )
        faults = np.reshape([table.faults(n) for n in cells], (-1, arms))
        own = np.broadcast_to(values[0].mean(axis=1), faults[1:].shape)
        sizes = np.abs(values[1:] - values[0]).mean(axis=2)
        sizes = carried_over(own + sizes, own, self.nominal) - self.nominal
        return np.asarray(
            np.where((faults[1:] == faults[0]) & (sizes >= 0), sizes, np.inf).max(axis=1)
        )

    def joint_change(self, spans: Sequence[Span], subjects: Sequence[int], scan: ScanArms) -> float:
        """The change with all these factors at their low ends or all at their high, if larger."""
        variations = []
        for end in (0, 1):
            values = {
                name: {span.factor.key: span.ends[end] for span in spans if name in span.arms}
                for name in self.base
            }
            if isinstance(arms := played(self.base, values), str):
                return np.inf
            variations.append(arms)
        return float(self.changes(variations, subjects, scan).max())
