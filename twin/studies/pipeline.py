"""The pipeline of every study: `study.scan(cells, subjects)` gives a table of metrics.

Scans are saved in a journal as they come, and none is run twice. After a kill, a study starts again
from its first stage, and finds its scans there.
"""

import logging
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, Self

import twin
from twin.errors import InputError, RunError, option
from twin.metrics.table import RESIDUAL, scan_and_metric
from twin.registration.interface import kept_between_scans
from twin.scan.build import Scan
from twin.scan.contrast import CSF
from twin.scan.exam import Measure
from twin.scan.pipeline import Progress, measure
from twin.storage.drafts import draft_in
from twin.storage.results import UNFINISHED, default_folder, spare_inputs
from twin.studies.cells import Cell, refuse_too_many
from twin.studies.execution.backlog import Backlog, Work
from twin.studies.execution.cluster import Cluster
from twin.studies.execution.executors import InProcess, Processes, Workers
from twin.studies.execution.inputs import Inputs, digest_of
from twin.studies.execution.journal import Journal, open_journal
from twin.studies.execution.tasks import Task, tasks_of
from twin.studies.tables import MetricsTable

MAX_JOBS = 1024
_LONG_S = 20
_WORTH_WORKERS_S, _QUICK_SCAN_S, _RENDERED_SCAN_S = 5.0, 0.004, 0.4
"""Rough times. They only decide where scans run, which changes no metric."""


@dataclass(frozen=True)
class Options:
    """Where a study runs and is saved. None of this changes its metrics."""

    out: str | Path | None = None
    name: str | None = None
    """With no `out`: save under `results/` by this name. With neither, nothing is saved."""
    force: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    progress: Progress | None = None
    notice: Callable[[str], None] = logging.getLogger("twin").warning

    def __post_init__(self) -> None:
        if self.scheduler is not None and self.jobs is not None:
            raise InputError(
                f"{option('jobs')} counts this machine's workers; leave it out with "
                f"{option('scheduler')}"
            )
        if self.jobs is not None and not 0 <= self.jobs <= MAX_JOBS:
            given = option("jobs", self.jobs)
            raise InputError(f"{given}: give 0 to {MAX_JOBS}, or leave it out for every core")


@dataclass(frozen=True)
class _Only:
    """A `Measure` that works out these metrics, and whichever others cost nothing."""

    names: tuple[str, ...]

    @classmethod
    def of(cls, names: Iterable[str]) -> Self:
        """With those that say whether a scan is sound, and whether it is done again."""
        return cls(tuple(sorted({*(scan_and_metric(name)[1] for name in names), RESIDUAL, CSF})))

    @property
    def __name__(self) -> str:
        return " ".join(self.names)

    def __call__(self, scan: Scan) -> dict[str, Any]:
        return measure(scan, self.names)


class Study(ExitStack):
    """Copies of the input files and, after `begin`, a journal and workers.

    Save the results inside its `with` block: the journal is deleted when that block succeeds.
    """

    journal: Journal
    _workers: Workers

    def __init__(self, options: Options) -> None:
        super().__init__()
        self.options = options
        root = self.enter_context(draft_in(Path(tempfile.gettempdir())))
        root.chmod(0o700)
        self.inputs = Inputs(root)
        self.folder = None if options.out is None else Path(options.out)
        self.files_read: list[str | Path] = []
        self.expected = 0
        """How many scans all stages are thought to take, for the progress bar."""
        self.quicker = ""
        """How to get the answer sooner, which is said if it will take long."""
        self._asked: dict[str, set[int]] = {}
        self._foreseen_s = 0.0
        is_free = options.jobs is None and options.scheduler is None
        self._patience_s = _WORTH_WORKERS_S if is_free else 0.0
        """How much more time may be lost by scanning in this process, before workers start."""

    @property
    def scans(self) -> int:
        """How many different scans have been asked for."""
        return sum(map(len, self._asked.values()))

    def tasks(
        self,
        cells: Sequence[Cell],
        subjects: Sequence[int],
        measure: Measure = measure,
        check: bool = False,
    ) -> list[Task]:
        """Each cell's task. Cells that only vary checked ones need no `check`."""
        return tasks_of(cells, subjects, self.inputs, measure, check)

    def begin(self, cells: Sequence[Cell], subjects: Sequence[int], *question: object) -> None:
        """Check these cells, which between them read every input file, and open the journal.

        `question` is the study's name, and whatever else beside the cells decides its scans.
        """
        plugins = self.tasks(cells, subjects, check=True)[0].plugins
        self.files_read = [*cells[0].source.files, *self.inputs.files, *plugins.files]
        keys = [(cell.arm, cell.values, cell.scenario.resolved()) for cell in cells]
        identity = {
            "version": twin.__version__,
            "scenario": digest_of([question, len(subjects), keys]),
            "input files": digest_of({str(p): f.sha256 for p, f in self.inputs.files.items()}),
            "plug-ins": digest_of(sorted(plugins.hashes.values())),
        }
        if self.folder is None and self.options.name:
            self.folder = _folder_for(self.options.name, identity)
        if self.folder:
            spare_inputs(self.folder, self.files_read)
        self.journal = self.enter_context(open_journal(self.folder, identity, self.options.force))
        self.enter_context(self._resuming())
        self._workers = self.enter_context(_open_workers(self.options, self.inputs.root))

    def begin_again(self, options: Options, cells: Sequence[Cell], subjects: Sequence[int]) -> None:
        """Check other cells, whose files may have changed, and keep the journal and the workers."""
        self.options = options
        self.inputs.refresh()
        self._asked.clear()
        self.tasks(cells, subjects, check=True)

    def scan(
        self, cells: Sequence[Cell], subjects: Sequence[int], metrics: Iterable[str] | None = None
    ) -> MetricsTable:
        """The metrics of these subjects in these cells: all, or at least those that are named."""
        refuse_too_many(len(subjects), len(cells))
        tasks = self.tasks(cells, subjects, measure if metrics is None else _Only.of(metrics))
        self.run(tasks)
        return MetricsTable(tasks, self.journal.scans)

    def run(self, tasks: Sequence[Task]) -> None:
        """Time a few of the scans that the journal lacks, say how long all will take, run them."""
        for task in tasks:
            if not task.cell.timing_error:
                self._asked.setdefault(task.key, set()).update(task.subjects)
        backlog = Backlog(tasks, self.journal)
        with kept_between_scans():
            self._time(backlog, tasks)
            workers = self._workers_for(backlog, backlog.expected_s)
            at_once = _at_once(backlog, workers)
            self._announce(backlog.missing, backlog.expected_s, at_once)
            self._work(backlog, backlog.rest(at_once), workers)

    def foresee(self, tasks: Sequence[Task], scans: int) -> None:
        """Expect so many scans in all, like those of these tasks, and say how long they take."""
        self.expected = scans
        with kept_between_scans():
            self._time(backlog := Backlog(tasks, self.journal), tasks)
        self._workers_for(backlog, scans * backlog.usual_s / 2)  # A long study needs no patience.
        self._announce(scans, scans * backlog.usual_s, _at_once(backlog, self._workers))

    def require_scans(self, metrics: MetricsTable, scan: str = "scan") -> MetricsTable:
        """These metrics, unless every scan failed. There is then nothing to resume."""
        if not metrics.scanned:
            self.journal.clear()
            first = next(errors[0] for errors in metrics.errors if errors)
            raise RunError(f"every {scan} failed; the first: {first}")
        return metrics

    def _time(self, backlog: Backlog, tasks: Sequence[Task]) -> None:
        scan_s = _QUICK_SCAN_S if all(task.is_quick for task in tasks) else _RENDERED_SCAN_S
        workers = self._workers_for(backlog, scan_s * backlog.missing)
        self._work(backlog, backlog.samples(), workers)

    def _work(self, backlog: Backlog, batches: Iterator[Work], workers: Workers) -> None:
        asked = self.scans
        for seconds in backlog.run(batches, workers, self.options.notice):
            self._patience_s -= self._saved_by_workers_s(seconds)
            if self.options.progress and asked:  # Scans that only time a study are no part of it.
                self.options.progress(asked - backlog.missing, max(self.expected, asked))

    def _workers_for(self, backlog: Backlog, expected_s: float) -> Workers:
        """This process, until the workers would have saved clearly more than their start takes."""
        if backlog.is_light and self._saved_by_workers_s(expected_s) < self._patience_s:
            return InProcess()
        self._patience_s = 0.0
        return self._workers

    def _saved_by_workers_s(self, scanning_s: float) -> float:
        return scanning_s * (1 - 1 / max(self._workers.count(), 2))

    def _announce(self, scans: int, total_s: float, at_once: int) -> None:
        """Say how long these scans will take, if that is long, and longer than was said before."""
        if total_s / at_once > max(_LONG_S, self._foreseen_s):
            self._foreseen_s = total_s / at_once
            rounded = timedelta(seconds=round(float(f"{self._foreseen_s:.2g}")))
            text = f"{scans:,} scans to run, {at_once} at a time: expect about {rounded} (h:mm:ss)."
            self.options.notice(f"{text} {self.quicker}".strip())

    @contextmanager
    def _resuming(self) -> Iterator[None]:
        """Say that saved scans are used, and after an interruption that they can be."""
        notice = self.options.notice
        if saved := len(self.journal):
            notice(f"Going on from the {saved:,} scans saved in {self.folder}.")
        try:
            yield
        except BaseException:
            if self.folder and (saved := len(self.journal)):
                notice(f"{saved:,} scans are saved in {self.folder}; the same command goes on.")
            raise


def _at_once(backlog: Backlog, workers: Workers) -> int:
    return 1 if backlog.is_timed else max(workers.count(), 1)


def _open_workers(options: Options, copies: Path) -> Workers:
    """By default, a process for every core that this one may use."""
    if options.scheduler is not None:
        return Cluster(options.scheduler)
    if (jobs := options.jobs) is None:
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        jobs = len(allowed) or os.cpu_count() or 1
    return Processes(jobs, copies) if jobs else InProcess()


def _folder_for(name: str, identity: dict[str, str]) -> Path:
    """The folder in which the same study was left unfinished, or else a new one."""
    mark = digest_of(identity)[:8]
    new = default_folder(f"{name}-{mark}")
    unfinished = sorted(new.parent.glob(f"*-{mark}-*/{UNFINISHED}"))
    return unfinished[-1].parent if unfinished else new
