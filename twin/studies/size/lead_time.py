"""The lead time that keeps a share of trains, or of scans, on time, and how sure that is."""

import bisect
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import optimize

from motion_models.poses import Floats
from motion_models.settings import Settings
from sequences.blocks import Shot
from twin.errors import InputError, option
from twin.registration.latency import LoggedLatency
from twin.scan.build import build
from twin.scenario.model import Scenario
from twin.studies.size import backlog
from twin.studies.statistics import MIN_SUBJECTS, mean_intervals, quantile_bound, sample_needed

Quantiles = Callable[[Floats], Floats]
_DRAWS = 1_000_000
_NEGLIGIBLE = 1e-3


def timeout_ms(scenario: Scenario) -> float:
    """How long after its navigator a result is given up."""
    return scenario.navigator.recon_ms + (scenario.registration.gives_up_ms() or math.inf)


def logs_in(settings: Settings) -> Iterator[LoggedLatency]:
    """Every log that a registration draws from: its own, its server's and its fallback's."""
    if isinstance(settings, LoggedLatency):
        yield settings
    for _, part in settings:
        if isinstance(part, Settings):
            yield from logs_in(part)


def _refuse_timeouts(scenario: Scenario, need_ms: float) -> None:
    """Raise InputError if the need lies past a timeout, where no lead time brings a result."""
    if need_ms <= timeout_ms(scenario) and need_ms < math.inf:
        return
    for latency in logs_in(scenario.registration):
        if (log := latency.read()).timeouts:
            raise InputError(
                f"{latency.path}: {log.timeouts:,} of its {log.timeouts + len(log.entries_ms):,} "
                "rows are timeouts (0, `timeout` or an empty cell), so no lead time can be shown "
                f"to meet this goal. Log with a longer timeout, or lower {option('on_time')}; if "
                "no registration was asked for in those rows, remove them"
            )
    raise InputError(
        "registration.timeout_ms: too many requests time out for any lead time to be shown to "
        f"meet this goal; raise the timeout, add a fallback, or lower {option('on_time')}"
    )


@dataclass(frozen=True)
class Goal:
    """The share of trains, or of whole scans, whose results must all be on time."""

    on_time: float = 0.99
    per: str = "train"
    confidence: float = 0.95
    is_stated: bool = True
    """Whether the user asked for that share, so that its lead time is the answer."""

    def __post_init__(self) -> None:
        for name, share in (("on_time", self.on_time), ("confidence", self.confidence)):
            if not 0.5 <= share < 1:
                raise InputError(
                    f"{option(name, share)}: give a share from 0.5 to under 1, as 0.99"
                )
        if self.per not in ("train", "scan"):
            raise InputError(f"{option('per', self.per)}: choose train or scan")

    def share_of_results(self, trains: Floats) -> float:
        """The share p of single results that this takes, given each subject's number of trains.

        A scan of n trains is on time with probability p^n, and the goal is the mean of that.
        """
        if self.per == "train":
            return self.on_time
        rate = optimize.brentq(
            lambda r: np.exp(-r * trains).mean() - self.on_time, 0, 50, xtol=1e-18
        )
        return math.exp(-rate)


@dataclass(frozen=True)
class Need:
    """A lead time, and the evidence for it."""

    lead_time_ms: float
    bound_ms: float | None
    """The upper confidence bound; None if the evidence is too little for one."""
    basis: Literal["closed form", "log", "simulation"]
    evidence: int | None = None
    """Entries of the log, or simulated trains or scans."""
    evidence_needed: int | None = None
    has_backlog: bool = False


def stretched_to(scenario: Scenario, lead_time_ms: float) -> Scenario:
    """The scenario at any lead time, stretched if need be."""
    return scenario.model_copy(update={"lead_time_ms": lead_time_ms, "when_too_long": "stretch"})


def timing_at(scenario: Scenario, lead_time_ms: float) -> Shot:
    """The scenario's shot at any lead time, stretched if need be."""
    return build(stretched_to(scenario, lead_time_ms)).timing


def stretches_ti(shot: Shot) -> bool:
    """Whether a lead time that is too long for the shot lengthens a TI, and not only TR."""
    return shot.ti_us is not None and len(shot.navigators) > len(shot.tail)


def stated_quantiles(scenario: Scenario) -> Quantiles | None:
    """The quantiles of reconstruction plus registration, or None if they must be simulated."""
    quantiles_ms, recon_ms = scenario.registration.result_quantiles_ms, scenario.navigator.recon_ms
    if quantiles_ms(np.array([0.5])) is None:
        return None
    return lambda shares: recon_ms + np.asarray(quantiles_ms(shares))


def sampled_quantiles(sample_ms: Floats) -> Quantiles:
    """The quantiles of a sample, without interpolation."""
    return lambda shares: np.quantile(sample_ms, shares, method="inverted_cdf")


def needed(scenario: Scenario, goal: Goal, scans_ms: list[Floats]) -> Need:
    """The lead time that meets the goal, and its upper bound.

    `scans_ms` holds, for each subject, the time that each train's result took with no queue.
    """
    trains = np.array([len(scan) for scan in scans_ms], dtype=np.float64)
    latency, stated = scenario.registration.latency, stated_quantiles(scenario)
    quantiles = stated or sampled_quantiles(np.concatenate(scans_ms))
    share = goal.share_of_results(trains)
    log_ms = None
    if stated and isinstance(latency, LoggedLatency):
        log_ms = scenario.navigator.recon_ms + latency.rows_ms()
    if log_ms is not None:
        alone_ms = quantile_at(sampled_quantiles(log_ms), share)
    else:
        alone_ms = quantile_at(quantiles, share) if stated else simulated_lead_ms(goal, scans_ms)
    _refuse_timeouts(scenario, alone_ms)
    lead_ms = _with_backlog(scenario, goal, quantiles, trains, alone_ms)
    has_backlog = lead_ms > alone_ms
    # The subjects are a sample too, and others may need more repeats.
    most = np.nan_to_num(mean_intervals(trains[:, None], 2 * goal.confidence - 1)[1, 0])
    share = goal.share_of_results(trains * max(1, most / trains.mean()))
    if stated and log_ms is None:
        stated_ms = quantile_at(stated, share)
        _refuse_timeouts(scenario, stated_ms)
        bound_ms = max(lead_ms, stated_ms)
        return Need(_whole_us(lead_ms), _whole_us(bound_ms), "closed form", has_backlog=has_backlog)

    if log_ms is not None:
        sample = log_ms
    else:
        sample, share = _simulated_sample(goal, scans_ms), goal.on_time
    if has_backlog:
        share = max(share, float(np.mean(sample < lead_ms - 1e-3)) * (1 - 1e-9))
    bound = quantile_bound(sample, share, goal.confidence)
    if bound is not None and not stated and goal.per == "train":
        bound = _bound_over_subjects(goal, scans_ms, bound)
    if bound is not None and (bound == math.inf or not has_backlog):
        _refuse_timeouts(scenario, bound)
    return Need(
        _whole_us(lead_ms),
        None if bound is None else _whole_us(max(bound, lead_ms)),
        "log" if stated else "simulation",
        len(sample),
        sample_needed(share, goal.confidence),
        has_backlog,
    )


def simulated_lead_ms(goal: Goal, scans_ms: list[Floats]) -> float:
    """The shortest lead time that met the goal in these scans."""
    return quantile_at(sampled_quantiles(_simulated_sample(goal, scans_ms)), goal.on_time)


def _whole_us(time_ms: float) -> float:
    """Rounded up to the microseconds that the scanner counts in."""
    return math.ceil(round(1000 * time_ms, 6)) / 1000


def quantile_at(quantiles: Quantiles, share: float) -> float:
    return float(quantiles(np.array([share]))[0])


def _simulated_sample(goal: Goal, scans_ms: list[Floats]) -> Floats:
    if goal.per == "train":
        return np.concatenate(scans_ms)
    return np.array([scan.max() for scan in scans_ms])


def _bound_over_subjects(goal: Goal, scans_ms: list[Floats], least_ms: float) -> float | None:
    """One subject's trains are alike, so the bound must also hold when subjects are resampled."""
    if len(scans_ms) < MIN_SUBJECTS:
        return None

    def holds(lead_ms: float) -> bool:
        excess = [np.sum(scan > lead_ms) - (1 - goal.on_time) * len(scan) for scan in scans_ms]
        return bool(mean_intervals(np.array(excess)[:, None], 2 * goal.confidence - 1)[1, 0] <= 0)

    leads_ms = np.unique(np.concatenate(scans_ms))
    return max(least_ms, float(leads_ms[bisect.bisect_left(leads_ms, True, key=holds)]))


def _with_backlog(
    scenario: Scenario, goal: Goal, quantiles: Quantiles, trains: Floats, alone_ms: float
) -> float:
    """`alone_ms`, or more if slow results hold up the next often enough to matter."""
    timing = timing_at(scenario, alone_ms)
    count = len(backlog.navigator_ends_ms(timing))
    # With one navigator a shot, a scan's first late result has had nothing ahead of it.
    if count == 1 and (goal.per == "scan" or scenario.late == "wait"):
        return alone_ms
    rare = _NEGLIGIBLE * (1 - goal.share_of_results(trains))
    if quantile_at(quantiles, 1 - rare) <= backlog.shortest_gap_ms(timing):
        return alone_ms

    length = round(trains.mean())
    shape = length, count, max(_DRAWS // length // max(count // 2, 1), 1)
    # One draw from each of many equal slices: without a backlog, the share on time is then exact.
    shares = (np.arange(length * shape[2]) + 0.5) / (length * shape[2])
    layers = np.random.default_rng(0).permuted(np.tile(quantiles(shares), (count, 1)), axis=1)
    needs_ms = np.ascontiguousarray(layers.reshape(count, length, -1).swapaxes(0, 1))

    def suffices(lead_us: int) -> bool:
        lead_ms = lead_us / 1000
        delays_ms = backlog.delays_ms(
            timing_at(scenario, lead_ms), needs_ms, scenario.late == "wait"
        )
        on_time = delays_ms <= lead_ms + 1e-6
        met = on_time if goal.per == "train" else on_time.all(axis=0)
        return bool(met.mean() >= goal.on_time)

    leads_us = range(round(1000 * _whole_us(alone_ms)), math.ceil(2000 * needs_ms.max()) + 2)
    if not leads_us or suffices(leads_us[0]):
        return alone_ms
    return (leads_us.start + bisect.bisect_left(leads_us, True, key=suffices)) / 1000
