"""Registering every volume of a series against the first."""

import gc
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
from threadpoolctl import threadpool_limits

from motion_models.poses import identity
from motion_models.readers.twin import trace_table
from motion_models.trace import Trace
from twin.errors import InputError
from twin.registration.interface import ImageRegistration, Result
from twin.registration.pyramid import fault_of_volume
from twin.registration.series_file import SeriesFile
from twin.registration.settings import RegistrationSettings

if TYPE_CHECKING:
    import pandas as pd


def register_series(
    series: SeriesFile,
    settings: RegistrationSettings,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> list[Result]:
    """A result for each volume. The first is no motion, and has no elapsed time."""
    registration = settings.build(np.random.default_rng(0))
    if not isinstance(registration, ImageRegistration):
        raise InputError(
            f"--method {settings.kind} reads the true pose of a simulated head, not images;"
            " choose one that registers images, such as iterative or simpleitk"
        )
    reference = series.volume(0)
    if fault := fault_of_volume(reference):
        raise InputError(f"{series.path}: volume 0, the reference, {fault}; mend or remove it")
    results = [Result(identity(), elapsed_ms=np.nan)]
    with threadpool_limits(1), registration:
        registration.prepare(reference)
        # Loading code, and collecting the garbage of that, are not the first volume's latency.
        registration.align(reference)
        gc.collect()
        for index in range(1, len(series)):
            results.append(registration.timed_align(series.volume(index)))
            progress(index + 1, len(series))
    return results


def results_table(results: list[Result], interval_s: float) -> "pd.DataFrame":
    """The trace format plus `latency_ms`. A failed volume keeps its row, with no pose in it."""
    missing = np.full((4, 4), np.nan)
    poses = np.array([missing if result.pose is None else result.pose for result in results])
    table = trace_table(Trace(interval_s * np.arange(len(results), dtype=np.float64), poses))
    return table.assign(latency_ms=[result.elapsed_ms for result in results]).round(6) + 0.0
