"""A statistic of a metric, such as `overhead_percent.p95`, in words."""

from twin.metrics.table import metric_of
from twin.report.words import capitalised
from twin.studies.statistics import Statistic

_WORDS = {"min": "least", "max": "largest", "mean": "mean", "median": "median"}


def statistic_text(statistic: str, unit: bool = False) -> str:
    """A statistic's name, with its unit if asked."""
    named = Statistic.named(statistic)
    metric = metric_of(named.metric)
    which = _WORDS.get(named.name) or f"{_ordinal(named.name[1:])} percentile of the"
    return f"{which} {metric.name}" + (f", {metric.unit}" if unit and metric.unit else "")


def statistic_title(statistic: str) -> str:
    """A statistic's name and unit, for an axis or a column."""
    return capitalised(statistic_text(statistic, unit=True))


def statistic_value(statistic: str, value: float | None) -> str:
    """A statistic's value, with its unit."""
    return metric_of(Statistic.named(statistic).metric).statistic_text(value)


def _ordinal(digits: str) -> str:
    is_teen = digits[-2:-1] == "1"
    return digits + ("th" if is_teen else {"1": "st", "2": "nd", "3": "rd"}.get(digits[-1], "th"))
