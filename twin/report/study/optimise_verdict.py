"""The verdict and the warnings of `twin optimise`."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from twin.metrics.table import EXAM_TIME, EXPECTED_TIME, METRICS, OVERHEAD
from twin.report.document import Summary
from twin.report.statistic import statistic_text, statistic_value
from twin.report.study import surrogate_check, warnings
from twin.report.study.cells import population
from twin.report.words import clock, count, listed, sentences, value_text
from twin.studies.optimise.choice import NEARLY
from twin.studies.optimise.halving import TIME
from twin.studies.optimise.space import BRIGHT_CSF, LOST_CONTRAST
from twin.studies.optimise.summary import BEST, QUICKEST
from twin.studies.statistics import MIN_SUBJECTS, Statistic


def conclusions(s: Summary) -> dict[str, Any]:
    """The design, what it gains, and whether it keeps the limits."""
    verdict = sentences(
        _choice(s), _gain(s), *_limits(s), _quickest(s), surrogate_check.verdict_text(s)
    )
    return {"verdict": verdict, "warnings": list(_warnings(s))}


def _changes(s: Summary) -> dict[str, Any]:
    return {key: value for key, value in s["best"].items() if value != s["start"][key]}


def _differences(design: Summary, other: Summary) -> str:
    """The keys in which a design differs from another."""
    own = {key: value for key, value in design.items() if value != other.get(key)}
    return ", ".join(f"{key} = {value_text(value)}" for key, value in own.items())


def _choice(s: Summary) -> str:
    changes = _differences(s["best"], s["start"])
    if s["passed_over"]:
        return (
            "No design that was tried is better than the starting point. The search's leader, "
            f"{_differences(s['passed_over'], s['start'])}, did not beat it on fresh subjects."
        )
    if not s["feasible"]:
        nearest = f"has {changes}" if changes else "is the starting point"
        return f"No design that was tried meets the limits. The nearest {nearest}."
    if not changes and not s["confirmed"]["meets_limits"]:
        return "The search chose the starting point, but that is not confirmed."
    if not changes:
        return "No design that was tried is better than the starting point."
    if not s["confirmed"]["meets_limits"]:
        return f"The search chose {changes}, but that is not confirmed."
    return f"The best design found has {changes}."


def _gain(s: Summary) -> str:
    confirmed, objective = s["confirmed"], s["objective"]
    start, best = confirmed["start"], confirmed["best"]
    over = f"{population(s)} that the search never met"
    if not confirmed["other_people"]:
        over = f"{count(s['subjects'], 'more scan')} of the one movement that was searched on"
    text = f"Over {over}, its {statistic_text(objective)} is {statistic_value(objective, best)}"
    if start is None or best is None or not _changes(s):
        return f"{text}."
    text += f", against {statistic_value(objective, start)} at the start"
    statistic = Statistic.named(objective)
    paired = s["arms"][-1]["figures"].get(statistic.metric) if statistic.name == "mean" else None
    if paired and not paired["differs"]:
        return f"{text}; the two cannot be told apart."
    if start > 0 and round(100 * (best - start) / start):
        text += f": {abs(best - start) / start:.0%} {'less' if best < start else 'more'}"
    is_worse = best > start if s["direction"] == "minimise" else best < start
    if is_worse and not all(limit["start_met"] for limit in confirmed["limits"]):
        text += ", but the start breaks a limit"
    return f"{text}."


def _limits(s: Summary) -> Iterator[str]:
    for limit in s["confirmed"]["limits"]:
        name = limit["statistic"]
        has = f"the {statistic_text(name)} is {statistic_value(name, limit['best'])}"
        if limit["start"] is not None and _changes(s):
            has += f" (start: {statistic_value(name, limit['start'])})"
        if not limit["met"]:
            yield f"It does not keep {limit['limit']}: {has}."
        elif limit["sure"]:
            yield f"It keeps {limit['limit']}, with 95% confidence: {has}."
        else:
            doubt = "they give it no 95% bound"
            if limit["bound"] is not None:
                doubt = f"its 95% bound is {statistic_value(name, limit['bound'])}"
            yield f"It keeps {limit['limit']} in these subjects: {has}, but {doubt}."
    if not s["confirmed"]["sound"]:
        yield "Some of its scans failed or lost track, so do not use it."


def _quickest(s: Summary) -> str:
    """The design that saves the most time, and is nearly as good."""
    objective, quickest = s["objective"], s["quickest"]
    if not s["feasible"] or objective.startswith((OVERHEAD, TIME, EXAM_TIME, EXPECTED_TIME)):
        return ""
    if not quickest:
        return f"It is also the quickest design within {NEARLY:.0%} of that."
    time_s = quickest.get(EXPECTED_TIME) or quickest[TIME]
    own, best = (
        f"{statistic_value(objective, quickest['objective'][arm])} in "
        f"{clock(time_s[arm])} ({METRICS[OVERHEAD].text(quickest[OVERHEAD][arm])} overhead)"
        for arm in (QUICKEST, BEST)
    )
    changes = _differences(quickest["values"], s["best"])
    with_ = "with the surrogate, " if s["search"]["surrogate"] else ""
    breaks = "" if quickest["meets_limits"] else ", but breaks a limit on the fresh subjects"
    return (
        f"The quickest design within {NEARLY:.0%} of it has {changes}: {with_}it gives {own}, "
        f"against {best}{breaks}."
    )


def _warnings(s: Summary) -> Iterator[str]:
    search, objective = s["search"], s["objective"]
    if tails := _unseen_tails(s):
        yield (
            f"The search's {count(len(search['subjects']), 'subject')} say little of "
            f"{listed(tails)}; raise `subjects`."
        )
    if s["start_problem"]:
        yield (f"The starting point cannot be played: {s['start_problem']}.")
    if not s["limits"] and objective.startswith("residual"):
        yield (
            "No limit was given, so a longer scan counts for nothing. Give one, such as --limit "
            '"overhead_percent.p95<=10".'
        )
    yield from surrogate_check.disagreements(
        s, "These figures are from rendered scans, but the search may have missed a better design."
    )
    if ends := _keys_at_an_end(s):
        yield (
            f"The design lies at the end of what was searched in {listed(ends)}; a better one may "
            "lie beyond."
        )
    if flat := [setting["key"] for setting in s["settings"] if _is_flat(setting["curve"])]:
        yield (f"With the rest of this design, {listed(flat)} made no difference.")
    if problems := [d["problem"] for d in s["designs"] if _dropped_out(d)]:
        yield (f"{count(len(problems), 'design')} dropped out, as {problems[0]}.")
    if s["subjects"] < MIN_SUBJECTS:
        yield (
            f"Under {MIN_SUBJECTS} fresh subjects give no interval. With few traces, fit a "
            "population to them with `twin fit`."
        )
    if search["unused_arms"]:
        yield ("The scenario's arms were not applied; start from one with --arm.")
    chosen = s["arms"][-1:]  # What goes wrong at the start is no warning.
    yield from s["warnings"]
    yield from warnings.failed_scans(s, chosen)
    yield from warnings.at_cap(s, chosen)
    yield from warnings.late_results(s, chosen)
    yield from warnings.failed_results(s, chosen)
    yield from warnings.shared_motion(s)


def _dropped_out(design: Summary) -> bool:
    """Whether a design fits the sequence, and still could not win."""
    problem = design["problem"]
    return bool(problem and design["subjects"]) or problem in (BRIGHT_CSF, LOST_CONTRAST)


def _unseen_tails(s: Summary) -> list[str]:
    """The limited percentiles beyond which less than one of the search's subjects is expected."""
    subjects = len(s["search"]["subjects"])
    return [
        limit["statistic"]
        for limit in s["confirmed"]["limits"]
        if (share := Statistic.named(limit["statistic"]).share)
        and 0 < subjects * min(share, 1 - share) < 1
    ]


def _keys_at_an_end(s: Summary) -> list[str]:
    """The changed numbers that lie at an end of their range. Nothing lies beyond an end at zero."""
    return [
        key
        for key, value in _changes(s).items()
        if len(values := s["search"]["vary"][key]) > 2
        and type(value) in (int, float)
        and (value == values[-1] or value == values[0] != 0)
    ]


def _is_flat(curve: list[Summary]) -> bool:
    rows = [list(point["estimates"].values()) for point in curve]
    return len(rows) > 1 and all(rows) and bool(np.allclose(rows, rows[0]))
