"""Where batches run: in this process, on this machine's worker processes, or on a Dask cluster."""

import logging
import os
import queue
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from functools import lru_cache
from time import monotonic
from typing import Any

from twin.errors import InputError, RunError, require
from twin.studies.execution.batch import Batch, Scanned, scan_batch
from twin.studies.execution.input_copies import InputCopies
from twin.studies.execution.worker_pool import dismiss_workers, scan_on_worker, scan_with_contents

MAX_JOBS = 1024
_CONNECT_S = 10
_DASK_LOGGERS = ("distributed.client", "distributed.utils", "distributed.batched")

Answer = Callable[[], list[Scanned] | None]
"""Gives a batch's scans, or None if its worker died, or raises what stops the study."""


class Pool(ABC):
    """Takes batches, and puts each one's ticket and answer in `finished`."""

    def __init__(self, copies: InputCopies) -> None:
        self._copies = copies
        self.finished: queue.SimpleQueue[tuple[Any, Answer]] = queue.SimpleQueue()

    @abstractmethod
    def workers(self) -> int:
        """How many batches can run at once just now."""

    @abstractmethod
    def submit(self, ticket: object, batch: Batch) -> None:
        """Start a batch, or queue it."""

    def dismiss(self, study: str) -> None:  # noqa: B027
        """Drop what is unfinished, and end the workers. The next batch starts new ones."""

    def close(self) -> None:  # noqa: B027
        """Release the pool itself, once its workers are dismissed."""


class InProcess(Pool):
    """For a debugger, and for a few quick scans. A scan that crashes takes the study with it."""

    def workers(self) -> int:
        return 1

    def submit(self, ticket: object, batch: Batch) -> None:
        places = {path: str(self._copies.place_of(path)) for path in batch.inputs}
        self.finished.put((ticket, lambda: scan_batch(batch, places)))


class Cores(Pool):
    """A thread waits on each worker process."""

    def __init__(self, jobs: int, copies: InputCopies) -> None:
        super().__init__(copies)
        self._jobs = jobs
        self._threads = ThreadPoolExecutor(jobs)

    def workers(self) -> int:
        return self._jobs

    def submit(self, ticket: object, batch: Batch) -> None:
        future = self._threads.submit(scan_on_worker, batch, self._copies.read)
        future.add_done_callback(lambda done: self.finished.put((ticket, done.result)))

    def dismiss(self, study: str) -> None:
        dismiss_workers(study)

    def close(self) -> None:
        self._threads.shutdown(cancel_futures=True)


class Cluster(Pool):
    """Each Dask thread hands its batch to a worker process, so a crash spares Dask's own."""

    def __init__(self, address: str, copies: InputCopies) -> None:
        super().__init__(copies)
        require("--scheduler")
        from distributed import Client, Security
        from distributed.comm.addressing import get_address_host_port

        try:
            get_address_host_port(address, strict=False)
        except ValueError as error:
            raise InputError(f"--scheduler {address}: {error}; write tcp://HOST:PORT") from error
        if address.lower().startswith(("tls://", "wss://")):
            try:
                has_certificate = Security().get_connection_args("client")["ssl_context"]
            except OSError as error:
                raise InputError(f"--scheduler {address}: its certificate: {error}") from error
            if not has_certificate:
                raise InputError(
                    f"--scheduler {address} needs a certificate; set distributed.comm.tls.ca-file, "
                    "client.cert and client.key in Dask's configuration"
                )
        try:
            self._client = Client(address, timeout=_CONNECT_S, set_as_default=False)
        except OSError as error:
            raise RunError(f"--scheduler {address}: no Dask scheduler answers there") from error
        # Dask logs a lost scheduler with pages of traceback; `_lost` says it in a line.
        for name in _DASK_LOGGERS:
            logging.getLogger(name).addFilter(_is_critical)
        self._lost = RunError(f"the scheduler at {address} was lost")
        self._running: set[Any] = set()
        self._counted = (-float("inf"), 0)
        self._file = lru_cache(maxsize=64)(self._send_file)

    def workers(self) -> int:
        if self._client.status != "running":
            raise self._lost
        if monotonic() - self._counted[0] > 1:
            self._counted = monotonic(), sum(self._client.nthreads().values())
        return self._counted[1]

    def submit(self, ticket: object, batch: Batch) -> None:
        contents = [self._file(path, digest) for path, digest in batch.inputs.items()]
        future = self._client.submit(scan_with_contents, batch, contents, pure=False)
        self._running.add(future)
        future.add_done_callback(lambda _: self.finished.put((ticket, lambda: self._get(future))))

    def dismiss(self, study: str) -> None:
        if self._client.status == "running":
            self._client.cancel(list(self._running))
            self._client.run(dismiss_workers, study, on_error="ignore")

    def close(self) -> None:
        self._client.close()
        for name in _DASK_LOGGERS:
            logging.getLogger(name).removeFilter(_is_critical)

    def _send_file(self, path: str, digest: str) -> Any:
        # A task, unlike scattered data, can be run again when the worker that held it dies.
        content = self._copies.read(path, digest)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")  # Its advice is to scatter.
            return self._client.submit(bytes, content, key=f"twin-input-{digest}")

    def _get(self, future: Any) -> list[Scanned] | None:
        from distributed import KilledWorker

        self._running.remove(future)
        try:
            return future.result()  # type: ignore[no-any-return]
        except KilledWorker:
            return None
        except CancelledError as error:
            raise self._lost from error


def _is_critical(record: logging.LogRecord) -> bool:
    return record.levelno >= logging.CRITICAL


def check_workers(jobs: int | None, scheduler: str | None) -> None:
    """Refuse options that name no pool."""
    if scheduler is not None and jobs is not None:
        raise InputError("--jobs counts this machine's workers; leave it out with --scheduler")
    if jobs is not None and not 0 <= jobs <= MAX_JOBS:
        raise InputError(f"--jobs {jobs}: give 0 to {MAX_JOBS}, or leave it out for every core")


def open_pool(jobs: int | None, scheduler: str | None, copies: InputCopies) -> Pool:
    """By default, every core that this process may use."""
    if scheduler is not None:
        return Cluster(scheduler, copies)
    if jobs is None:
        allowed = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else ()
        jobs = len(allowed) or os.cpu_count() or 1
    return Cores(jobs, copies) if jobs else InProcess(copies)
