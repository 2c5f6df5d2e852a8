"""Where batches run on this machine: in this process, or in loky's worker processes."""

import multiprocessing
import os
import threading
from collections.abc import Callable
from concurrent import futures
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil

from twin.errors import RunError, option
from twin.studies.execution import worker
from twin.threads import child_environment

T = TypeVar("T")

_STARTS = 3
_ENVIRONMENT = {
    "PYTHONSAFEPATH": "1",  # A user's `random.py` in the working directory must not be imported.
    "PYTHONUNBUFFERED": "1",  # Workers are killed, which would lose what a plug-in printed.
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e15",  # loky would take a head's caches for a leak.
}


class WorkerDied(Exception):
    """A process ended in the middle of a call."""


class Workers(Executor):
    """An executor that knows how many workers it has."""

    calls_each = 2
    """A second call waits for each worker, which then never idles while an answer is saved."""

    def count(self) -> int:
        """How many calls can run at once just now."""
        return 1

    def result(self, future: Future[T]) -> T:
        """The answer of a call that is done. Raises WorkerDied if the call's process ended."""
        return future.result()


class InProcess(Workers):
    """For a debugger, and for a few quick scans. A scan that crashes takes the study with it."""

    calls_each = 1

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


class Processes(ThreadPoolExecutor, Workers):
    """Worker processes, which start when they are needed. A thread waits on each.

    A death fails every call in a loky executor, so each process has an executor of its own. Only
    the call that was running is then lost, and blamed.
    """

    def __init__(self, jobs: int, copies: Path, idle_s: float | None = None) -> None:
        """Workers delete `copies` if this process dies, and end after `idle_s` with no call."""
        super().__init__(jobs)
        self._jobs, self._copies, self._idle_s = jobs, copies, idle_s
        self._lifeline = multiprocessing.Pipe(duplex=False)
        self._lock = threading.Lock()
        self._executors: dict[Any, psutil.Process | None] = {}
        self._idle: list[Any] = []

    def count(self) -> int:
        return self._jobs

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        return super().submit(self.call, fn, *args, **kwargs)

    def call(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> T:
        """Run a function in an idle or a new process, and wait for it."""
        executor, process = self._ready_worker()
        try:
            future: Future[T] = executor.submit(fn, *args, **kwargs)
            while not futures.wait([future], timeout=1).done:
                with suppress(psutil.NoSuchProcess):
                    if process.status() == psutil.STATUS_ZOMBIE:
                        worker.kill_group(process.pid)  # Its forks hide its death from loky.
            return future.result()
        except (BrokenExecutor, SystemExit):
            worker.kill_group(process.pid)
            self._end(executor)
            raise WorkerDied from None
        finally:
            if executor in self._executors:  # A call that raised leaves its process fit for more.
                self._idle.append(executor)

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        """End the workers, whatever they are doing."""
        super().shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._lifeline[0].close()
        for executor in list(self._executors):
            self._end(executor)
        super().shutdown(wait)
        self._lifeline[1].close()

    def _ready_worker(self) -> tuple[Any, psutil.Process]:
        """An executor whose process has just answered, so that no scan is blamed for its start."""
        failed_starts = 0
        while failed_starts < _STARTS:
            try:
                with self._lock:
                    if self._lifeline[0].closed:
                        raise RunError("the study was stopped")
                    is_new = not self._idle
                    executor = self._new_executor() if is_new else self._idle.pop()
                    pid = executor.submit(os.getpid)
                process = self._executors[executor] = psutil.Process(pid.result())
            except (BrokenExecutor, psutil.NoSuchProcess):
                failed_starts += is_new
                self._end(executor)
            else:
                return executor, process
        raise RunError(f"the workers do not start; {option('jobs', 0)} scans without them")

    def _new_executor(self) -> Any:
        # Dask's workers are daemons, which may have no children since those could be orphaned.
        if (this := multiprocessing.current_process()).daemon:
            this.daemon = False
        executor = loky.ProcessPoolExecutor(
            1,
            timeout=self._idle_s,
            initializer=worker.start,
            initargs=(self._lifeline[0], self._copies),
            env=child_environment() | _ENVIRONMENT,
        )
        self._executors[executor] = None
        return executor

    def _end(self, executor: Any) -> None:
        if (process := self._executors.pop(executor, None)) and process.is_running():
            worker.kill_group(process.pid)
        executor.shutdown(kill_workers=True)
