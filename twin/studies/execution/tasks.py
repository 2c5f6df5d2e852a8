"""A task is one cell's scans of some subjects, with all that a worker needs for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import twin
from motion_models.motion import ScanTimes
from twin.errors import InputError
from twin.plugins import PluginCode, plugins_of
from twin.random_streams import Purpose, stream
from twin.scan.build import Scan, planned_scans
from twin.scan.check import check_one
from twin.scan.exam import ExamRules, Measure
from twin.scan.rescan_limits import RescanLimit
from twin.scenario.model import Scenario, for_subject, scans_of
from twin.scenario.named_paths import with_paths
from twin.scenario.paths import paths_in
from twin.scenario.source import Source
from twin.studies.cells import MAX_CELLS, Cell, log_times
from twin.studies.execution.batch import Batch, Design
from twin.studies.execution.inputs import Cohort, Inputs, digest_of

_KEYS_THAT_CHANGE_NO_SCAN = ("description", "subject")


@dataclass(frozen=True, eq=False)
class Task:
    """One cell on some subjects. A cell that does not fit its sequence is never scanned."""

    cell: Cell
    subjects: Sequence[int]
    inputs: Inputs
    cohort: Cohort
    files: list[Path]
    """The input files that are not the cohort's."""
    plugins: PluginCode
    log_times: ScanTimes | None
    """The navigators at which a navigator log is held."""
    measure: Measure
    limits: Mapping[str, RescanLimit]
    """By scan: the limit above which it is done again."""
    starts_s: Mapping[str, float] = field(default_factory=dict)
    """As in `ExamRules`."""

    @property
    def rules(self) -> ExamRules:
        return ExamRules({name: limit.mm for name, limit in self.limits.items()}, self.starts_s)

    @cached_property
    def key(self) -> str:
        """The digest of all that decides a scan, but for its subject and that subject's trace."""
        keys = self.cell.scenario.resolved() | dict.fromkeys(_KEYS_THAT_CHANGE_NO_SCAN)
        hashes = [self.inputs.files[path].sha256 for path in self.files]
        code = sorted(self.plugins.hashes.values()), self.measure.__name__
        times = self.log_times and (self.log_times.tr_s, self.log_times.navigators_s)
        return digest_of([keys, hashes, code, times, vars(self.rules)])

    @property
    def is_timed(self) -> bool:
        """Whether wall-clock time enters a scan, so that only one may run at a time."""
        return any(keys.registration.is_timed for keys in scans_of(self.cell.scenario).values())

    @property
    def is_quick(self) -> bool:
        """Whether a scan takes milliseconds, since it renders no navigator and makes no image."""
        return not any(k.may_render or k.image for k in scans_of(self.cell.scenario).values())

    @property
    def is_light(self) -> bool:
        """Whether no scan makes an image, or runs a plug-in or a registration of another's."""
        return not self.plugins.hashes and not any(
            keys.image or (keys.may_render and keys.registration.kind != "iterative")
            for keys in scans_of(self.cell.scenario).values()
        )

    def scans(self, subject: int) -> dict[str, Scan]:
        """A subject's `planned_scans`, for this process."""
        return planned_scans(self.inputs.on_copies(self._scenario(subject)), self.log_times)

    def scan(self, subject: int) -> Scan:
        """A subject's first scan, for this process."""
        return next(iter(self.scans(subject).values()))

    def design(self, subject: int) -> Design:
        """The cell for a worker. It names this subject's trace: a worker may have no other."""
        if not (trace := self.cohort.trace(subject)):
            return self._design
        keys = self._design.keys
        motion = keys["motion"] | {"path": str(self.inputs.copy_of(trace))}
        return replace(self._design, keys=keys | {"motion": motion})

    @cached_property
    def _design(self) -> Design:
        keys = with_paths(self._scenario(self.subjects[0]), self.inputs.copy_of).resolved()
        return Design(digest_of([self.key, keys]), keys, self.measure, self.log_times, self.rules)

    def _scenario(self, subject: int) -> Scenario:
        return for_subject(self.cell.scenario, subject, self.cohort.traces)


def batch_of(scans: Sequence[tuple[Task, int]]) -> Batch:
    """What a worker needs to scan each of these subjects in its task."""
    inputs, designs, paths, plugins = scans[0][0].inputs, {}, set[Path](), dict[str, bytes]()
    listed = []
    for task, subject in scans:
        if task not in designs:
            designs[task] = task.design(subject)
            paths.update(task.files)
            plugins |= task.plugins.files
        paths.update(task.cohort.files(subject))
        trace = task.cohort.trace(subject)
        listed.append((designs[task], subject, trace and inputs.copy_of(trace)))
    return Batch(twin.__version__, listed, [inputs.files[p] for p in paths], inputs.root, plugins)


def tasks_of(
    cells: Sequence[Cell], subjects: Sequence[int], inputs: Inputs, measure: Measure, check: bool
) -> list[Task]:
    """A task for each cell, with its input files read and copied.

    With `check`, each cell is checked too, which takes as long as several quick scans.
    """
    if len(cells) > MAX_CELLS:
        raise InputError(f"{len(cells):,} arms or points are past the limit of {MAX_CELLS:,}")
    by_cohort: dict[Cohort, list[Cell]] = {}
    for cell in cells:
        by_cohort.setdefault(cohort := inputs.cohort(cell.scenario), []).append(cell)
        if any(paths_in(cell.scenario)):
            inputs.paths.add(cell.source.typed_places())
            inputs.paths.add_scenario(cell.scenario, cohort.traces)
    plugins, tasks = plugins_of(cell.scenario for cell in cells), {}
    for cohort, alike in by_cohort.items():
        times = _read_traces(cohort, alike, subjects, inputs) if cohort.traces else None
        for cell in alike:
            files, limits = [], {}
            if not cell.timing_error:
                first = for_subject(cell.scenario, subjects[0], cohort.traces)
                if check:
                    _check_as_a_worker_would(first, cell.source.name)
                own = cohort.files(subjects[0])
                files = inputs.add(path for path in first.input_files() if path not in own)
                limits = inputs.limits.of(cell)
            tasks[cell] = Task(
                cell, subjects, inputs, cohort, files, plugins, times, measure, limits
            )
    return [tasks[cell] for cell in cells]


def _read_traces(
    cohort: Cohort, cells: Sequence[Cell], subjects: Sequence[int], inputs: Inputs
) -> ScanTimes | None:
    """Read every subject's trace, and give the navigators at which these cells hold a log."""
    for subject in (0, *subjects):
        cohort.files(subject)
    first = for_subject(cells[0].scenario, 0, cohort.traces).motion
    return log_times(cells, inputs.on_copies(first))


def _check_as_a_worker_would(scenario: Scenario, name: str) -> None:
    keys = scenario.resolved()
    scenario.motion.build(stream(0, 0, Purpose.MOTION))
    source = Source.of(keys, name)
    for scan, own in scans_of(scenario).items():
        if check_one(source.scan(scan), connect=True)["scenario"] != own.resolved():
            raise InputError(
                f"{name}: a plug-in's settings change when they are read a second time"
            )
