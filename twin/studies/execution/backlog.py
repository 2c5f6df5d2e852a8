"""The scans that a journal lacks, cut into batches and run on an executor."""

import statistics
from array import array
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import replace
from typing import TypeVar

import numpy as np

from twin.scenario.model import scans_of
from twin.studies.execution.batch import Scanned, scan_batch
from twin.studies.execution.executors import WorkerDied, Workers
from twin.studies.execution.journal import Journal
from twin.studies.execution.tasks import Task, batch_of

T = TypeVar("T")

DEATHS_THAT_FAIL = 3
_SHORTEST_BATCH_S, _BATCH_S, _LONGEST_BATCH_S = 0.05, 0.5, 2.0
_TASKS_IN_TURN, _PROTOCOLS_IN_TURN = 48, 4
_TIMED_TASKS, _QUICK_ROUNDS = 12, 4

Work = list[tuple[Task, int]]
"""A batch's scans in their order, each as a task and a subject."""


class Backlog:
    """What is left of some tasks. Tasks with one key have the same scans, and only one is run."""

    def __init__(self, tasks: Sequence[Task], journal: Journal) -> None:
        self._journal = journal
        alike: dict[str, list[Task]] = defaultdict(list)
        for task in tasks:
            if not task.cell.timing_error:
                alike[task.key].append(task)
        self._left: dict[Task, array[int]] = {}
        """Each task's subjects, with the next one last."""
        for first, *others in alike.values():
            subjects = sorted(set(first.subjects).union(*(task.subjects for task in others)))
            missing = journal.missing(replace(first, subjects=subjects) if others else first)
            self._left[first] = array("q", reversed(missing))
        self._seconds: dict[Task, float] = {}
        self.is_timed = any(task.is_timed for task in tasks)
        self.is_light = all(task.is_light for task in tasks)
        self.missing = sum(map(len, self._left.values()))

    @property
    def usual_s(self) -> float:
        """The usual time of a scan, by the tasks that have had one."""
        return statistics.fmean(self._seconds.values() or [0])

    @property
    def expected_s(self) -> float:
        """How long one worker would take for the rest."""
        usual_s = self.usual_s
        return sum(self._seconds.get(task, usual_s) * len(n) for task, n in self._left.items())

    def samples(self) -> Iterator[Work]:
        """Two scans of a few tasks, to time them by. The first also loads what it needs.

        A process's first few quick scans take twice as long as its later ones. So where there are
        few tasks, quick ones are timed again.
        """
        tasks = [task for task, subjects in self._left.items() if len(subjects)]
        tasks = [tasks[n] for n in np.random.default_rng(0).permutation(len(tasks))]
        tasks += [task for task in tasks if task.is_quick] * (_QUICK_ROUNDS - 1)
        for task in tasks[:_TIMED_TASKS]:
            if left := self._left[task]:
                yield [(task, left.pop()) for _ in left[:2]]

    def rest(self, workers: int) -> Iterator[Work]:
        """Batches of about `_BATCH_S` each, or shorter ones if that would leave a worker idle.

        Their times are those that are known when each is asked for.

        A subject meets all the tasks of a group in turn, if possible in one batch, since its worker
        then has that subject's motion and poses at hand.
        """
        slowest_s = max(self._seconds.values(), default=_BATCH_S)
        batch_s = min(_BATCH_S, max(self.expected_s / (2 * workers), _SHORTEST_BATCH_S))
        work: Work = []
        seconds = 0.0
        for group in _groups([task for task, left in self._left.items() if left]):
            for task, subject in self._by_subject(group):
                is_same_subject = bool(work) and len(group) > 1 and work[-1][1] == subject
                if seconds >= (_LONGEST_BATCH_S if is_same_subject else batch_s):
                    yield work
                    work, seconds = [], 0.0
                work.append((task, subject))
                seconds += max(self._seconds.get(task, slowest_s), 1e-3)
        if work:
            yield work

    def run(
        self, batches: Iterator[Work], workers: Workers, notice: Callable[[str], None]
    ) -> Iterator[float]:
        """Keep the workers busy, and yield the usual time of each batch once it is saved.

        The scans of a batch whose worker dies are run again one by one, to find the cause.
        """
        running: dict[Future[list[Scanned]], Work] = {}
        again: deque[Work] = deque()
        deaths: Counter[tuple[Task, int]] = Counter()
        has_warned = False
        while True:
            if not (count := workers.count()) and not has_warned:
                has_warned = True
                notice("The cluster has no workers; waiting for one.")
            while len(running) < (1 if self.is_timed else workers.calls_each * max(count, 1)):
                if not (work := again.popleft() if again else next(batches, None)):
                    break
                running[workers.submit(scan_batch, batch_of(work))] = work
            if not running:
                return
            for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                work = running.pop(future)
                try:
                    scans = workers.result(future)
                except WorkerDied:
                    deaths[work[0]] += len(work) == 1
                    if deaths[work[0]] < DEATHS_THAT_FAIL:
                        again.extend([scan] for scan in work)
                        continue
                    error = f"the scan killed its worker {DEATHS_THAT_FAIL} times"
                    scans = [Scanned(work[0][1], {}, error)]
                yield self._save([task for task, _ in work], scans)

    def _by_subject(self, group: list[Task]) -> Iterator[tuple[Task, int]]:
        while group := [task for task in group if self._left[task]]:
            subject = min(self._left[task][-1] for task in group)
            for task in group:
                if self._left[task][-1] == subject:
                    yield task, self._left[task].pop()

    def _save(self, tasks: list[Task], scans: list[Scanned]) -> float:
        self._journal.add(zip(tasks, scans, strict=True))
        self.missing -= len(scans)
        seconds = defaultdict(list)
        for task, scan in zip(tasks, scans, strict=True):
            if not scan.error:
                seconds[task].append(scan.seconds)
        self._seconds |= {task: statistics.median_low(times) for task, times in seconds.items()}
        return sum(self._seconds.get(task, 0) for task in tasks)


def _groups(tasks: Sequence[Task]) -> Iterator[list[Task]]:
    """Tasks that may take turns: those with the same subjects, and few enough to stay in caches.

    One that renders or makes an image is alone, since its own tables outweigh a subject's motion.
    """
    alike: dict[Hashable, dict[Hashable, list[Task]]] = defaultdict(lambda: defaultdict(list))
    for task in tasks:
        keys = task.cell.scenario
        people = (task.cohort, keys.seed, keys.sampling) if task.is_quick else task
        sequences = tuple(scan.sequence.model_dump_json() for scan in scans_of(keys).values())
        alike[people][sequences, keys.head.model_dump_json()].append(task)
    for by_protocol in alike.values():
        for protocols in _in_runs(list(by_protocol.values()), _PROTOCOLS_IN_TURN):
            yield from _in_runs([task for some in protocols for task in some], _TASKS_IN_TURN)


def _in_runs(items: list[T], length: int) -> Iterator[list[T]]:
    return (items[first : first + length] for first in range(0, len(items), length))
