"""The part of the summary and of the result that all studies of many scans share."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

import numpy as np
import pandas as pd

from sequences.notes import Note
from twin.metrics.table import EXPECTED_TIME, metric_in
from twin.random_streams import Purpose, stream
from twin.results import CommandResult
from twin.scan.contrast import CSF
from twin.scan.exam import exam_warnings, merged_notes
from twin.scenario.overrides import differing_keys
from twin.scenario.paths import by_folder
from twin.scenario.source import Source
from twin.storage.results import Heading, heading
from twin.studies.execution.inputs import typed_names
from twin.studies.execution.tasks import Task
from twin.studies.pipeline import Study
from twin.studies.statistics import CONFIDENCE, Statistic
from twin.studies.surrogate_check import Checked, SurrogateCheck
from twin.studies.tables import MetricsTable, label_of, number_or_none
from twin.studies.varied_keys import scenario_text

_NOTES_OF_FILES = 3
_MOST_WARNINGS, _MOST_NAMED = 8, 6


class StudySummary(Heading):
    """The keys of every study's summary."""

    name: str
    """The scenario's name."""
    description: str
    """The scenario's description."""
    inputs: dict[str, str]
    """The SHA-256 of each input file, by its path as typed."""
    plugins: dict[str, str]
    """The SHA-256 of each plug-in."""
    subjects: int
    """The number of subjects in each arm or point."""
    distinct_motions: int
    """How many different movements the subjects have among them."""
    motion_files: int
    """The number of traces that a glob matched."""
    scans: int
    """The number of scans in all."""
    failed_scans: int
    """The number of scans that ended in an error."""
    surrogate_checks: list[SurrogateCheck]
    """How each surrogate fared against rendered scans."""
    confidence: float
    """The confidence of the intervals."""
    differing_keys: dict[str, dict[str, Any]]
    """Each key in which the arms differ, with its value in each."""
    warnings: list[str]
    """What may make the result mislead."""
    assumptions: list[str]
    """What the result takes for granted."""
    scenario_text: str
    """The scenario, as YAML."""
    verdict: str
    """The answer in words, which the report adds."""


S = TypeVar("S", bound=StudySummary)


def cells_of(summary: Mapping[str, Any]) -> list[Any]:
    """A summary's arms, or its points."""
    return summary["arms" if "arms" in summary else "points"]  # type: ignore[no-any-return]


def summary_of(command: str, source: Source, checked: Checked) -> StudySummary:
    """The shared keys."""
    metrics, tasks = checked.metrics, checked.metrics.tasks
    playable = {n: task for n, task in enumerate(tasks) if not task.cell.timing_error}
    by_motion = {task.cohort: n for n, task in playable.items()}.values()
    at_first_point = [task.cell for task in tasks if task.cell.values == tasks[0].cell.values]
    motions = (distinct_motions(tasks[n]) for n in by_motion)
    return {
        **heading(command),
        "name": source.name,
        "description": source.resolve().description,
        "inputs": _hashes(list(playable.values())),
        "plugins": tasks[0].plugins.hashes,
        "subjects": len(metrics.subjects),
        "distinct_motions": min((count for count in motions if count > 1), default=1),
        "motion_files": max(len(task.cohort.traces) for task in tasks),
        "scans": len(metrics.subjects) * len(playable),
        "failed_scans": sum(map(len, metrics.errors)),
        "surrogate_checks": checked.checks,
        "confidence": CONFIDENCE,
        "differing_keys": differing_keys({c.arm: c.scenario.resolved() for c in at_first_point}),
        "warnings": _warnings(tasks, metrics),
        "assumptions": _assumptions(playable, metrics, by_motion),
        "scenario_text": scenario_text(source),
        "verdict": "",
    }


def result_of(
    study: Study,
    summary: S,
    metrics: MetricsTable,
    tables: Mapping[str, pd.DataFrame] | None = None,
    **parts: Any,
) -> CommandResult[S]:
    """A study's result, with every path as typed. `parts` are further fields of `CommandResult`."""
    paths = study.inputs.paths
    if summary["plugins"]:
        paths.in_plugins |= typed_names(study.inputs.files.values(), study.inputs.root)
    statistics = pd.DataFrame(
        {"arm": cell["arm"]}
        | {key: label_of(value) for key, value in cell["values"].items()}
        | {"figure": name, **found}
        for cell in cells_of(summary)
        for name, found in cell["figures"].items()
    )
    return CommandResult(
        cast("S", paths.in_summary(summary)),
        tables={"scans": metrics.tables, "statistics": statistics, **(tables or {})},
        files_read=study.files_read,
        folder=study.folder,
        **parts,
    )


def distinct_motions(task: Task) -> int:
    """How many different movements a task's subjects have among them."""
    if task.cohort.traces:
        return len(set(map(task.cohort.digest, task.subjects)))
    scenario, times_s = task.inputs.on_copies(task.cell.scenario), np.linspace(0, 600, 101)
    poses = (
        scenario.motion.build(stream(scenario.seed, subject, Purpose.MOTION)).poses(times_s)
        for subject in task.subjects[:200]
    )
    first = next(poses)
    return 1 if all(np.array_equal(first, other) for other in poses) else len(task.subjects)


def _hashes(tasks: Sequence[Task]) -> dict[str, str]:
    """The hash of each file that these tasks read, by the path of its original."""
    cohorts = dict.fromkeys(task.cohort for task in tasks)
    paths = [path for cohort in cohorts for n in tasks[0].subjects for path in cohort.files(n)]
    paths += [path for task in tasks for path in task.files]
    hashes = {str(path): tasks[0].inputs.files[path].sha256 for path in dict.fromkeys(paths)}
    return by_folder(hashes, {trace for cohort in cohorts for trace in cohort.traces})


def _warnings(tasks: Sequence[Task], metrics: MetricsTable) -> list[str]:
    """Each warning once, after the arms or points that it holds for, unless those are all."""
    alike: dict[str, dict[int, str]] = defaultdict(dict)
    for cell in metrics.scanned:
        for note in warnings_of(tasks[cell], metrics, cell):
            alike[note.template if isinstance(note, Note) else note].setdefault(cell, note)
    notes = []
    for by_cell in list(alike.values())[:_MOST_WARNINGS]:
        last, note = list(by_cell.items())[-1]
        is_same = set(by_cell.values()) == {note}
        if is_same and len(by_cell) == len(metrics.scanned):
            notes.append(note)
            continue
        example = "" if is_same else f", as for {_names(tasks, [last])}"
        notes.append(f"For {_names(tasks, list(by_cell))}{example}: {note}")
    return notes


def warnings_of(task: Task, metrics: MetricsTable, cell: int) -> list[str]:
    """The warnings of one cell's scenario, given what its scans showed."""
    scans, notes = task.scans(task.subjects[0]), {}
    for name, scan in scans.items():
        csf = number_or_none(metrics.value(cell, Statistic(metric_in(name, CSF))))
        notes[name] = scan.warnings(csf)
    of_limits = (note for limit in task.limits.values() for note in limit.warnings)
    return [*exam_warnings(scans, task.cell.scenario.exam), *merged_notes(notes), *of_limits]


def _names(tasks: Sequence[Task], cells: list[int]) -> str:
    """A name for these cells, by as little as tells them from the others."""
    labels = [{"arm": task.cell.arm} | task.cell.values for task in tasks]
    playable = [n for n, task in enumerate(tasks) if not task.cell.timing_error]
    for key in labels[0]:
        values = list(dict.fromkeys(str(label_of(labels[n].get(key))) for n in cells))
        if cells == [n for n in playable if str(label_of(labels[n].get(key))) in values]:
            return ("" if key == "arm" else f"{key} = ") + _few(values, ", ")
    varied = [key for key in labels[0] if any(one.get(key) != labels[0][key] for one in labels)]
    names = [", ".join(f"{key} = {label_of(labels[n].get(key))}" for key in varied) for n in cells]
    return _few(names, "; ")


def _few(names: list[str], separator: str) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return separator.join(names[:_MOST_NAMED]) + more


def _assumptions(
    tasks: Mapping[int, Task], metrics: MetricsTable, cells_by_motion: Iterable[int]
) -> list[str]:
    """The scenarios' assumptions, after a few of the notes on the subjects' motion files."""
    scans = [scan for task in tasks.values() for scan in task.scans(metrics.subjects[0]).values()]
    notes = [note for scan in scans for note in scan.assumptions()]
    limits = (limit for task in tasks.values() for limit in task.limits.values())
    notes += [note for limit in limits for note in limit.assumptions]
    of_files: dict[str, None] = {}
    for cell in cells_by_motion:
        exam = tasks[cell].cell.scenario.exam
        whole_s = metrics.of(cell, EXPECTED_TIME) - (60 * exam.setup_min if exam else 0)
        times_s = np.nan_to_num(np.fmax(whole_s, metrics.of(cell, "scan_time_s")))
        subjects = metrics.subjects[: len(tasks[cell].cohort.traces) or 1]
        for subject, time_s in zip(subjects, times_s.tolist(), strict=False):
            motion = tasks[cell].scan(subject).timed_motion()
            of_files |= dict.fromkeys(motion.scan_notes(time_s) + motion.assumptions())
    more = [note for note in of_files if note not in notes]
    if len(more) > _NOTES_OF_FILES:
        rest = f"Other subjects have {len(more) - _NOTES_OF_FILES} more notes of that sort."
        more = [*more[:_NOTES_OF_FILES], rest]
    return list(dict.fromkeys(more + notes))
