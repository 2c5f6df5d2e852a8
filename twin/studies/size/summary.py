"""What the summary of `twin size` says of the lead times and of the latency."""

from typing import Any, TypedDict

import numpy as np

from motion_models.poses import Floats
from sequences.own_navigators import own_place
from twin.scan.build import build
from twin.scan.slice_room import slice_room
from twin.scan.summaries import SliceRoom
from twin.scenario.model import Scenario
from twin.studies.decision.summary import DecisionSummary
from twin.studies.size import lead_time
from twin.studies.size.lead_time import Goal, Need, Quantiles, logs_in
from twin.studies.size.recurring import recurring_slow_rows
from twin.studies.study import StudySummary
from twin.studies.tables import CellSummary


class OnTime(TypedDict):
    """The on-time lead time, the evidence for it, and whether the sequence has room for it."""

    on_time: float
    """The share that is to be on time."""
    per: str
    """Whether that is a share of trains (`train`) or of whole scans (`scan`)."""
    lead_time_ms: float
    """The shortest lead time that keeps that share on time. It includes `recon_ms`."""
    lead_time_bound_ms: float | None
    """The upper confidence bound of that lead time; null if the sample is too small."""
    bound_confidence: float
    """The confidence of the bound."""
    supported: bool
    """Whether there is a bound."""
    max_lead_time_ms: float | None
    """The largest lead time that fits."""
    fits: bool
    """Whether the on-time lead time fits."""
    inserted_ms: float
    """What each TR would gain for the on-time lead time."""
    inserted_at_bound_ms: float
    """What each TR would gain for its bound."""
    sequence: str
    """The sequence's name."""
    slices: SliceRoom | None
    """The schedule of 2D slices at the on-time lead time; null in 3D."""
    stretches_ti: bool
    """Whether inserted time would lengthen TI too."""
    placement: str
    """The navigator's placement."""
    own_navigator: dict[str, Any] | None
    """The sequence's own navigator: its `placement`, `lead_time_ms` and `could_move_ms` earlier."""
    after_train_slack_ms: float | None
    """From the navigator after a train to the next train."""
    tr_ms: float
    """The time from shot to shot, with a lead time of zero."""
    recon_ms: float
    """The navigator's reconstruction time."""
    late: str
    """What happens to a late result."""
    basis: str
    """Where the latency's quantile comes from: `closed form`, `log` or `simulation`."""
    evidence: int | None
    """The size of the sample of latencies."""
    evidence_needed: int | None
    """The smallest sample that gives a bound."""
    has_backlog: bool
    """Whether slow results hold up later ones so often that their queue was simulated."""
    trains_per_scan: float
    """The mean number of trains with a deadline in a scan."""
    simulated_lead_time_ms: float | None
    """The same quantile in the simulated scans, if there are enough."""


class SizeSummary(StudySummary, OnTime):
    """The summary of `twin size`. Its `points` are other lead times under each `late` rule."""

    answer: str
    """The short form of the verdict, which the report adds."""
    leads_with: str
    """Which lead time the verdict advises: `least-residual` or `on-time`."""
    plays_lead_time: bool
    """Whether the lead time changes the shot. After the train of a 3D shot it need not."""
    latency: dict[str, Any]
    """The scenario's section `registration.latency`."""
    latency_histogram: dict[str, list[float]]
    """The `percent` of the results between each two `edges_ms`."""
    near_fat_null: bool
    """Whether the advised lead time puts a fat navigator near fat's null."""
    uncounted_scans: int
    """The number of people whose scan gave no latencies to count."""
    least_residual_lead_time_ms: float
    """The lead time that leaves the least weighted residual, under the scenario's `late` rule."""
    at_least_residual: dict[str, float] | None
    """The search's mean residuals, late share and overhead at that lead time."""
    at_lead_time: dict[str, float] | None
    """The same means at the on-time lead time; null if it was not played."""
    searched_with_surrogate: bool
    """Whether a surrogate took the registration's place in the search."""
    recurring_slow_rows: dict[str, Any] | None
    """The `period`, `first_entry`, `entries` and `median_ms` of slow rows that recur in a log."""
    assumed_terms: list[str]
    """Whatever enters the answer that the scenario did not state."""
    unused_arms: list[str]
    """The scenario's arms, none of which was sized."""
    vary: dict[str, list[float]]
    """The lead times of `points`."""
    decision: DecisionSummary
    """The scenario's own lead time against the answer."""
    points: list[CellSummary]
    """The statistics of other lead times, under each `late` rule."""


def recurring(scenario: Scenario) -> dict[str, Any] | None:
    """The slow rows that recur in any of the scenario's logs."""
    found = (recurring_slow_rows(log.rows_ms()) for log in logs_in(scenario.registration))
    return next((vars(rows) for rows in found if rows), None)


def histogram(quantiles: Quantiles) -> dict[str, list[float]]:
    """The percentage of the results in each bin of latency."""
    times_ms = quantiles((np.arange(2000) + 0.5) / 2000)
    counts, edges_ms = np.histogram(times_ms[np.isfinite(times_ms)], bins=40)
    return {"edges_ms": edges_ms.tolist(), "percent": (100 * counts / len(times_ms)).tolist()}


def on_time_keys(scenario: Scenario, goal: Goal, need: Need, scans_ms: list[Floats]) -> OnTime:
    """The need, set against the room that the sequence has."""

    def inserted_ms(lead_ms: float) -> float:
        return lead_time.timing_at(scenario, lead_ms).inserted_us / 1000

    protocol, timing = scenario.sequence.protocol(), lead_time.timing_at(scenario, 0)
    longest_ms = None if timing.max_lead_us is None else timing.max_lead_us / 1000
    # Slices are packed to leave the lead time, so their slack grows with it.
    played = lead_time.timing_at(scenario, need.lead_time_ms) if protocol.slices else timing
    slack_ms = None if played.after_slack_us is None else played.after_slack_us / 1000
    seen = len(scans_ms) if goal.per == "scan" else sum(map(len, scans_ms))
    can_show = seen * (1 - goal.on_time) >= 1 and not need.has_backlog
    return {
        "on_time": goal.on_time,
        "per": goal.per,
        "lead_time_ms": need.lead_time_ms,
        "lead_time_bound_ms": need.bound_ms,
        "bound_confidence": goal.confidence,
        "supported": need.bound_ms is not None,
        "max_lead_time_ms": longest_ms,
        "fits": longest_ms is not None and need.lead_time_ms <= longest_ms,
        "inserted_ms": inserted_ms(need.lead_time_ms),
        "inserted_at_bound_ms": inserted_ms(need.bound_ms or need.lead_time_ms),
        "sequence": protocol.name,
        "slices": slice_room(build(lead_time.stretched_to(scenario, need.lead_time_ms))),
        "stretches_ti": lead_time.stretches_ti(timing),
        "placement": scenario.navigator.placement,
        "own_navigator": _own_navigator(scenario, longest_ms or 0),
        "after_train_slack_ms": slack_ms,
        "tr_ms": timing.tr_us / 1000,
        "recon_ms": scenario.navigator.recon_ms,
        "late": scenario.late,
        "basis": need.basis,
        "evidence": need.evidence,
        "evidence_needed": need.evidence_needed,
        "has_backlog": need.has_backlog,
        "trains_per_scan": float(np.mean([len(scan) for scan in scans_ms])),
        "simulated_lead_time_ms": lead_time.simulated_lead_ms(goal, scans_ms) if can_show else None,
    }


def _own_navigator(scenario: Scenario, longest_ms: float) -> dict[str, Any] | None:
    if not (own := own_place(scenario.sequence.protocol())):
        return None
    lead_ms, delay_ms = own.room.lead_us / 1000, scenario.navigator.after_delay_ms
    earlier_ms = round(max(longest_ms - lead_ms + delay_ms * (not own.room.before), 0), 3)
    return {"placement": own.placement, "lead_time_ms": lead_ms, "could_move_ms": earlier_ms}
