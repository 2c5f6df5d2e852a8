"""The verdict and the warnings of `twin size`."""

from collections.abc import Iterator
from typing import Any

from twin.metrics.table import OVERHEAD, RESIDUAL
from twin.report.document import Summary
from twin.report.slice_room import cost_in_slices
from twin.report.study import surrogate_check, warnings
from twin.report.study.cells import trade_off
from twin.report.words import count, needed_ms, percent, room_ms, sentences
from twin.studies.statistics import MIN_SUBJECTS

NEAR_NULL = "But the fat navigator then plays near fat's null, with little signal."


def conclusions(s: Summary) -> dict[str, Any]:
    """The `answer`: the lead time, how sure it is, and whether it fits.

    The verdict adds what that assumes, which the document shows apart.
    """
    null = NEAR_NULL * s["near_fat_null"]
    on_time = sentences(_need(s), _cost(s), bound_text(s), fit_text(s), cost_in_slices(s["slices"]))
    if s["leads_with"] == "least-residual":
        answer = sentences(_advice(s), null, on_time)
    else:
        answer = sentences(on_time, null)
    answer = sentences(answer, _own_navigator(s), surrogate_check.verdict_text(s))
    verdict = sentences(answer, assumed_text(s))
    return {"verdict": verdict, "answer": answer, "warnings": list(_warnings(s))}


def assumed_text(s: Summary) -> str:
    """A sentence on what enters the answer that the scenario did not state, or nothing."""
    return f"Assumed: {'; '.join(s['assumed_terms'])}." if s["assumed_terms"] else ""


def _advice(s: Summary) -> str:
    least = s["at_least_residual"]
    return (
        f"Set the lead time to {needed_ms(least['lead_time_ms'])}. That leaves the least motion, a "
        f"weighted residual of {trade_off(least[RESIDUAL], least[OVERHEAD])}, with "
        f"{round(least['late_percent'], 1):g}% of the results late."
    )


def _need(s: Summary) -> str:
    what = "trains" if s["per"] == "train" else f"scans of about {s['trains_per_scan']:.0f} trains"
    share, need = f"{percent(s['on_time'])} of {what}", needed_ms(s["lead_time_ms"])
    if not s["plays_lead_time"]:
        return (
            f"To keep {share} on time, a result needs {need} after its navigator. That plays after "
            "the train, so the lead time moves nothing."
        )
    why = ""
    if s["placement"] == "after-train":
        why = " After the train too the lead time counts here: the sequence makes that much room."
    if s["leads_with"] == "on-time":
        return f"To keep {share} on time, the lead time must be {need}.{why}"
    if s["least_residual_lead_time_ms"] == s["lead_time_ms"]:
        return f"It keeps {share} on time.{why}"
    return f"Keeping {share} on time takes {need}.{why}"


def _cost(s: Summary) -> str:
    """What the on-time lead time leaves, against the least."""
    own, least = s["at_lead_time"], s["at_least_residual"]
    if not own or own == least or s["late"] == "wait" or least[RESIDUAL] < 1e-6:
        return ""
    more = own[RESIDUAL] / least[RESIDUAL] - 1
    text = (
        f"That leaves {trade_off(own[RESIDUAL], own[OVERHEAD])}, "
        f"{more:.{0 if more > 0.095 else 1}%} more motion"
    )
    if s["leads_with"] == "on-time":
        return f"{text} than {needed_ms(least['lead_time_ms'])}, which leaves the least."
    return f"{text}."


def bound_text(s: Summary) -> str:
    """How sure the on-time lead time is."""
    sure, bound = f"{percent(s['bound_confidence'])} confidence", s["lead_time_bound_ms"]
    if s["basis"] == "closed form":
        if needed_ms(bound) == needed_ms(s["lead_time_ms"]):
            return "That follows from the latency's distribution, so it needs no confidence bound."
        return f"Allowing for other subjects' repeats, {needed_ms(bound)} is enough with {sure}."
    has = f"{s['evidence']:,} " + ("entries" if s["basis"] == "log" else f"simulated {s['per']}s")
    if bound is not None:
        return f"From {has}, {needed_ms(bound)} is enough with {sure}."
    if s["basis"] == "log":
        return (
            f"But the log is too short to support that: it has {has}, and {sure} takes "
            f"{s['evidence_needed']:,}. The true need may be longer."
        )
    return (
        f"But {has} are too few to support that: {sure} takes {s['evidence_needed']:,}, from "
        f"{MIN_SUBJECTS} subjects or more. Raise `subjects`."
    )


def fit_text(s: Summary) -> str:
    """Whether the sequence has room for the on-time lead time."""
    longest, bound = s["max_lead_time_ms"], s["lead_time_bound_ms"]
    ti = "later TI" if s["placement"] == "between-trains" else "TI"
    grows = f"every {f'{ti} and ' * s['stretches_ti']}TR would grow by"
    growth = f"{grows} {needed_ms(s['inserted_ms'])}"
    if needed_ms(s["inserted_at_bound_ms"]) != needed_ms(s["inserted_ms"]):
        growth += f", or by {needed_ms(s['inserted_at_bound_ms'])} for the bound"
    if longest is None:
        return f"Not even the navigator fits in the sequence {s['sequence']}, so {growth}."
    room = f"the largest lead time that fits is {room_ms(longest)}"
    if not s["plays_lead_time"]:
        room = f"the slack to the next train is {room_ms(longest)}"
    room += f" in the sequence {s['sequence']}"
    if not s["fits"]:
        return f"It does not fit: {room}, so {growth}."
    if bound is not None and bound > longest:
        more = needed_ms(s["inserted_at_bound_ms"])
        return f"The estimate fits and its bound does not: {room}, so for it {grows} {more}."
    return f"{'It' if s['supported'] else 'The estimate'} fits: {room}."


def _own_navigator(s: Summary) -> str:
    """How far the navigator of the sequence's file must move for the answer, and how far it can."""
    if not (own := s["own_navigator"]):
        return ""
    own_ms, earlier_ms = own["lead_time_ms"], own["could_move_ms"]
    has = f"The file's own navigator has a lead time of {room_ms(own_ms)}"
    if own["placement"] != s["placement"]:
        return f"{has} under {own['placement']}, and this answer moves it to {s['placement']}."
    text = f"{has}, and could move up to {room_ms(earlier_ms)} earlier."
    if earlier_ms < 0.1:
        text = f"{has}, and can move no earlier."
    is_least = s["leads_with"] == "least-residual"
    by_ms = s["least_residual_lead_time_ms" if is_least else "lead_time_ms"] - own_ms
    if not s["plays_lead_time"] or abs(by_ms) < 0.1 or by_ms > earlier_ms:
        return text
    way = "earlier" if by_ms > 0 else "later"
    return f"{text} This answer moves it {needed_ms(abs(by_ms))} {way}, as `twin export` can."


def _warnings(s: Summary) -> Iterator[str]:
    if s["lead_time_ms"] > s["tr_ms"]:
        yield (
            f"The registration can outlast a whole TR ({needed_ms(s['tr_ms'])}). Unless TR is "
            "stretched or the scanner waits, navigators are passed over."
        )
    if slow := s["recurring_slow_rows"]:
        how = f"take about {needed_ms(slow['median_ms'])}" if slow["median_ms"] else "time out"
        yield (
            f"Slow rows recur in the log with a period of {slow['period']:,}, from entry "
            f"{slow['first_entry']:,} on: {slow['entries']:,} of them {how}. They are drawn at "
            "random here. If each is a scan's first request, which has no deadline, remove them or "
            "warm the server up before the scan."
        )
    yield from surrogate_check.disagreements(
        s, "The plots are from rendered scans, but the search for the least residual is not."
    )
    if s["has_backlog"]:
        yield (
            "Slow results hold up those behind them. The lead time allows for that, by a "
            "simulation of the queue."
        )
    if s["uncounted_scans"]:
        yield (
            f"{count(s['uncounted_scans'], 'scan')} failed or had no deadline, and the answer "
            "comes from the rest."
        )
    if s["placement"] == "both":
        yield (
            "Only the navigator before the train is sized. The share of late results counts both, "
            "so it is about half the share of late trains."
        )
    if s["unused_arms"]:
        yield ("The scenario's arms were not applied; size one with --arm.")
    # Lead times that are too short are tried on purpose, so what they cause is no warning.
    points, shortest_ms = s["points"], min(s["lead_time_ms"], s["vary"]["lead_time_ms"][-1])
    long_enough = [point for point in points if point["values"]["lead_time_ms"] >= shortest_ms]
    yield from s["warnings"]
    yield from warnings.failed_scans(s, points)
    yield from warnings.at_cap(s, long_enough)
    yield from warnings.failed_results(s, points)
    yield from warnings.misfits(points)
    yield from warnings.shared_motion(s)
    yield from warnings.unused_files(s)
