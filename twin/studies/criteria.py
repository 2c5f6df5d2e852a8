"""What a design is judged by: a statistic of a metric over subjects, and limits on it."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from motion_models.poses import Floats
from motion_models.settings import unknown
from twin.errors import InputError
from twin.scan.pipeline import scan_metrics
from twin.scenario.source import Source
from twin.studies.execution.batch import flat
from twin.studies.rescans import EXPECTED_TIME, RESCANNED
from twin.studies.statistics import (
    CONFIDENCE,
    MIN_SUBJECTS,
    ROUNDING,
    mean_intervals,
    quantile_bound,
)

IMAGE_METRICS = (
    "image_ssim",
    "image_edge_strength",
    "image_nrmse",
    "image_ghost_level",
    "image_lesion_contrast",
    "image_still_lesion_contrast",
    "image_csf_signal",
    "image_still_csf_signal",
    "image_snr",
)
_SHARES = {"median": 0.5, "min": 0.0, "max": 1.0}
_STATISTIC = re.compile(r"(.*)\.(mean|median|min|max|p\d+(?:\.\d+)?)")
_LIMIT = re.compile(r"([^<>=]+)([<>]=?)\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?)\s*")
_QUICK_SCAN = {
    "motion": "still",
    "policy": "none",
    "image": "none",
    "when_too_long": "stretch",
    "registration": {"kind": "ideal", "latency": "fixed"},
    "late": "apply-next",
}


@dataclass(frozen=True)
class Statistic:
    """The mean of a metric over subjects, or one of its quantiles."""

    metric: str
    name: str = "mean"

    @classmethod
    def named(cls, text: str) -> "Statistic":
        """From `overhead_percent` or `overhead_percent.p97.5`, without any check."""
        found = _STATISTIC.fullmatch(text)
        return cls(found[1], found[2]) if found else cls(text)

    @classmethod
    def parse(cls, text: str, known: Sequence[str], option: str) -> "Statistic":
        """From what the user gave for `option`. Its metric must be one of `known`."""
        statistic = cls.named(text.strip().lower())
        if (metric := statistic.metric) in known and (statistic.share or 0) <= 1:
            return statistic
        problem = unknown("metric", metric, known)
        if metric in known or metric.rpartition(".")[0] in known:
            problem = "after the metric write .mean, .median, .min, .max or one of .p0 to .p100"
        elif metric in (RESCANNED, EXPECTED_TIME):
            problem = "that needs your limit for rescans, such as --set rescan_above_mm=0.8"
        elif metric in IMAGE_METRICS:
            problem = "that needs an image, such as --set image.resolution_mm=3"
        raise InputError(f"{option} {text}: {problem}")

    def __str__(self) -> str:
        return f"{self.metric}.{self.name}"

    @property
    def share(self) -> float | None:
        """The quantile's share of the subjects; None for the mean."""
        return float(self.name[1:]) / 100 if self.name[0] == "p" else _SHARES.get(self.name)

    def of(self, values: Floats, errors: float = 0) -> float:
        """Its value plus `errors` standard errors. NaN values are left out.

        The standard error of a quantile is taken on its share q, as `√(q (1 - q) / n)`.
        """
        values, share = values[~np.isnan(values)], self.share
        if (n := len(values)) < 2:
            return float(values[0]) if n else math.nan
        if share is None:
            margin = errors * values.std(ddof=1) / math.sqrt(n) if errors else 0
            return float(values.mean() + margin)
        share += errors * math.sqrt(share * (1 - share) / n)
        return float(np.quantile(values, min(max(share, 0), 1)))

    def bound(self, values: Floats, sign: int) -> float | None:
        """Its upper (1) or lower (-1) confidence bound; None if the subjects are too few."""
        values, share = sign * values[~np.isnan(values)], self.share
        if len(values) < MIN_SUBJECTS or share in (0, 1):
            return None
        if share is None:
            return sign * float(mean_intervals(values[:, None], 2 * CONFIDENCE - 1)[1, 0])
        bound = quantile_bound(values, share if sign > 0 else 1 - share, CONFIDENCE)
        return None if bound is None else sign * bound


@dataclass(frozen=True)
class Limit:
    """A statistic must stay on one side of a value."""

    statistic: Statistic
    relation: str
    value: float

    @classmethod
    def parse(cls, text: str, known: Sequence[str]) -> "Limit":
        """From `overhead_percent.p95<=10`."""
        if not (found := _LIMIT.fullmatch(text.lower().replace("≤", "<=").replace("≥", ">="))):
            raise InputError(
                f"--limit {text}: write METRIC<=NUMBER or METRIC>=NUMBER, in quotes and with no "
                'unit, such as "overhead_percent.p95<=10"'
            )
        return cls(Statistic.parse(found[1], known, "--limit"), found[2], float(found[3]))

    def __str__(self) -> str:
        return f"{self.statistic} {self.relation} {self.value:.10g}"

    @property
    def sign(self) -> int:
        """1 for an upper limit, and -1 for a lower one."""
        return 1 if "<" in self.relation else -1

    def excess(self, value: float) -> float:
        """How far a value is past the limit, as a share of it. It is met at zero and below."""
        past = self.sign * (value - self.value) / (abs(self.value) or 1)
        return past + (-ROUNDING if "=" in self.relation else ROUNDING)


def metric_names(source: Source) -> list[str]:
    """The metrics that this scenario's scans have, found by one quick scan of a still head."""
    scenario = source.resolve()
    with source.named_in_errors():
        names = list(flat(scan_metrics(source.overridden(_QUICK_SCAN).resolve())))
    if scenario.image:
        names += IMAGE_METRICS
    if scenario.rescan_above_mm:
        names += [RESCANNED, EXPECTED_TIME]
    return names
