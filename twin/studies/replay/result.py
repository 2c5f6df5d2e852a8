"""A replay from start to end."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from motion_models.file import MotionFile
from motion_models.readers import comments
from motion_models.readers.formats import implied_format, signed_format
from motion_models.scores import scores
from policies.policy import PolicySettings
from twin.errors import InputError
from twin.results import CommandResult
from twin.scan.build import build
from twin.scanner.record import NEVER
from twin.scenario.model import Scenario
from twin.scenario.paths import TypedPaths, by_folder
from twin.scenario.yaml_loader import dump_yaml
from twin.storage.results import Heading, heading, sha256_of
from twin.studies.replay.log import ScannerLog, read_log
from twin.studies.replay.playing import Decisions, Replayer
from twin.studies.replay.search import Explanation, RuleSearch, differing, misses, padded
from twin.threads import one_thread

_UNUSED_KEYS = ("motion", "registration", "image", "seed", "subject", "tolerance_mm")


class ReplaySummary(Heading):
    """The summary of `twin replay`."""

    log: str
    """The log's path."""
    file_format: str
    """The log's format."""
    sequence: str
    """The sequence's name."""
    navigators: int
    """The number of the log's rows."""
    failed_navigators: int
    """The number of rows with no pose."""
    trs: int
    """The number of TRs that the twin played."""
    trs_logged: int
    """The number of TRs in the log."""
    repeats: int
    """The twin's repeats under the scenario's policy."""
    repeats_logged: int
    """The repeats in the log."""
    scan_time_s: float
    """The twin's scan time."""
    scan_time_logged_s: float | None
    """The log's scan time."""
    agreement: float | None
    """The share of TRs with the same decision, over the longer scan; null without `reacquired`."""
    differing_trs: int | None
    """The number of TRs with another decision; null without `reacquired`."""
    compares_shots: bool
    """Whether the log says which shot was repeated, so that this is compared too."""
    late_results: int
    """The number of results that missed their deadline in the twin."""
    trs_past_log: int
    """The number of TRs that the twin played after the log's end, in its last pose."""
    threshold_mm: float
    """The scenario's threshold."""
    threshold_range_mm: list[float]
    """The thresholds at which the best rule agrees best. An upper end of 1000 is open."""
    threshold_within_one_repeat_mm: list[float] | None
    """Without `reacquired`: that range, widened to one repeat more or fewer."""
    explained_by: dict[str, Any]
    """The policy, score, radius and cap that agree best; the scenario's, unless others do
    better."""
    scenario_rule: dict[str, Any]
    """The scenario's own rule, with the thresholds at which it agrees best."""
    equally_good: list[dict[str, Any]]
    """The rules that the log cannot tell from the best."""
    tried_every_rule: bool
    """Whether the search for rules was complete. It stops early on a very long log."""
    assumptions: list[str]
    """What the result takes for granted."""
    inputs: dict[str, str]
    """The SHA-256 of each input file."""
    scenario: str
    """The keys of the scenario that a replay uses, as YAML."""


def format_of_log(path: Path) -> str | None:
    """`vnav` for a series as the scanner gives it, whose name implies no format."""
    if (path / "log.csv").is_file():
        raise InputError(f"{path} is a folder; name the log in it, {path / 'log.csv'}")
    is_series = signed_format(path) == "vnav" or not implied_format(path)
    if path.is_dir():
        is_series &= bool(comments.files_in(path))
    return "vnav" if is_series else None


def replay(file: MotionFile, scenario: Scenario, paths: TypedPaths) -> CommandResult[ReplaySummary]:
    """Play the log under the scenario's policy, and find the rule that explains it best."""
    if not scenario.plays_navigators:
        raise InputError(
            f"tracker: a replay needs navigators, and this scenario has {scenario.tracker.kind}. "
            "To play a camera's recording, name it as the scenario's `motion`"
        )
    if file.is_pattern or file.smoothing_s:
        raise InputError(f"{file.path}: a replay takes one scan's estimates, as they were logged")
    log, policy = read_log(file, scenario), scenario.policy
    with one_thread():
        replayer = Replayer(log, scenario)
        twin, search = replayer.play(policy), RuleSearch(replayer, log)
        best = own = search.thresholds(policy)
        # Any rule gives a bare count of repeats at some threshold, so a count cannot rank rules.
        rivals = search.rivals(own) if own.misses or log.reacquired is not None else []
        if rivals and rivals[0][1] < own.misses:
            best = search.thresholds(rivals.pop(0)[0])
        wider_mm = _within_one_repeat_mm(replayer, log, best) if log.reacquired is None else None
    keys = {key: value for key, value in scenario.resolved().items() if key not in _UNUSED_KEYS}
    summary: ReplaySummary = {
        **heading("replay"),
        "log": str(file.path),
        "file_format": file.file_format,
        "sequence": scenario.sequence.protocol().name,
        "navigators": len(log.poses),
        "failed_navigators": int((~log.has_pose).sum()),
        "trs": len(twin.repeated_tr),
        "trs_logged": log.trs,
        "repeats": twin.repeats,
        "repeats_logged": _logged_repeats(log, twin, best.decisions),
        "scan_time_s": twin.scan_time_s,
        "scan_time_logged_s": log.scan_time_s,
        "agreement": _agreement(log, twin),
        "differing_trs": None if log.reacquired is None else misses(log, twin),
        "compares_shots": log.repeated_tr is not None,
        "late_results": twin.late_results,
        "trs_past_log": max(len(twin.repeated_tr) - (len(log.first_rows) - 1), 0),
        "threshold_mm": policy.threshold_mm,
        "threshold_range_mm": list(best.range_mm),
        "threshold_within_one_repeat_mm": wider_mm,
        "explained_by": _described(log, best),
        "scenario_rule": _described(log, own),
        "equally_good": [_rule(settings) for settings, _ in rivals],
        "tried_every_rule": search.is_complete,
        "assumptions": _assumptions(log),
        "inputs": by_folder({str(p): sha256_of(p) for p in file.input_files()}, {file.path}),
        "scenario": dump_yaml(paths.shown(keys)),
    }
    trs = _table(log, twin, best, build(scenario).timing.tr_us / 1e6)
    return CommandResult(summary, tables={"trs": trs})


def _logged_repeats(log: ScannerLog, *scans: Decisions) -> int:
    """A log that marks no repeats is taken to idle as long as the scan that is most like it."""
    if log.reacquired is not None:
        return log.repeats
    nearest = min(scans, key=lambda scan: misses(log, scan))
    return max(log.repeats - (nearest.extra_trs - nearest.repeats), 0)


def _within_one_repeat_mm(replayer: Replayer, log: ScannerLog, best: Explanation) -> list[float]:
    """The best thresholds, widened to those for a count of one repeat more or fewer.

    The range for one count can be very narrow, and a single repeat with another cause, such as a
    late result, moves it past the true threshold.
    """
    ends_mm = list(best.range_mm)
    for repeats in (max(log.repeats - 1, 0), log.repeats + 1):
        search = RuleSearch(replayer, replace(log, repeats=repeats))
        ends_mm += search.thresholds(best.settings).range_mm
    return [min(ends_mm), max(ends_mm)]


def _agreement(log: ScannerLog, decisions: Decisions) -> float | None:
    return None if log.reacquired is None else 1 - float(differing(log, decisions).mean())


def _rule(settings: PolicySettings) -> dict[str, Any]:
    return {"policy": settings.kind} | settings.model_dump(exclude={"kind", "threshold_mm"})


def _described(log: ScannerLog, found: Explanation) -> dict[str, Any]:
    return _rule(found.settings) | {
        "threshold_range_mm": list(found.range_mm),
        "agreement": _agreement(log, found.decisions),
        "misses": found.misses,
        "repeats": found.decisions.repeats,
    }


def _assumptions(log: ScannerLog) -> list[str]:
    on_time = ["The log has no latency_ms, so every result is taken to be on time."]
    return [
        "No residual is given: a log holds estimates, and the true motion is unknown.",
        "Each pose is taken as the head's pose against the reference, not against the last FOV.",
        *(on_time if log.latencies_ms is None else []),
        *log.notes,
    ]


def _table(log: ScannerLog, twin: Decisions, best: Explanation, tr_s: float) -> pd.DataFrame:
    """One row for each TR, with what the log and the twin did in it.

    `step_mm` is the best rule's score from the last estimate, at its largest within the TR.
    """
    length = max(log.trs, len(twin.repeated_tr), len(best.decisions.repeated_tr))
    known = np.flatnonzero(log.has_pose)
    steps_mm, rule = np.full(len(log.poses), np.nan), best.settings
    steps_mm[known[1:]] = scores(
        log.poses[known[:-1]], log.poses[known[1:]], rule.score, rule.radius_mm
    )
    later_s = log.starts_s[-1] + tr_s * np.arange(1, length)
    times_s = np.append(log.starts_s, later_s)[:length].round(6)
    table = pd.DataFrame({"tr": np.arange(length), "time_s": times_s})
    table["step_mm"] = pd.Series(np.fmax.reduceat(steps_mm, log.first_rows[:-1]))
    if log.latencies_ms is not None:
        table["latency_ms"] = pd.Series(np.fmax.reduceat(log.latencies_ms, log.first_rows[:-1]))
    flags = {"log": log.reacquired, "twin": twin.reacquired, "best": best.decisions.reacquired}
    for name, values in flags.items():
        if values is not None:
            table[f"reacquired_{name}"] = pd.Series(values.astype(int), dtype="Int64")
    for name, trs in {"log": log.repeated_tr, "twin": twin.repeated_tr}.items():
        if trs is not None:
            column = pd.Series(padded(trs, length), dtype="Int64")
            table[f"repeated_tr_{name}"] = column.where(column != NEVER)
    if log.reacquired is not None:
        table["differs"] = padded(differing(log, twin).astype(np.int64), length).clip(0)
    return table
