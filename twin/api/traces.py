"""The results of `twin trace` and `twin register`, which read motion from a user's files."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from motion_models.file import MotionFile
from motion_models.poses import Floats, identity
from motion_models.scores import score
from motion_models.statistics import TraceMetrics, metrics_of
from twin.errors import RunError
from twin.results import CommandResult
from twin.scenario.typed_traces import typed_paths_of
from twin.storage.results import Heading, heading

if TYPE_CHECKING:
    from twin.registration import interface
    from twin.registration.series import SeriesFile


class TraceSummary(Heading, TraceMetrics):
    """The summary of `twin trace` for one file."""

    file: str
    """The file, as it was typed."""
    file_format: str
    """The format that it was read in."""
    between_samples: str
    """How a scan would move the head between its samples."""
    assumptions: list[str]
    """What had to be assumed, a sentence each."""


class MatchSummary(TraceSummary):
    """The summary of one match of a glob."""

    subject: int
    """The match's number as a subject."""


class CohortSummary(Heading):
    """The summary of `twin trace` for a glob."""

    traces: list[MatchSummary]
    """The summary of each match."""


class RegisterSummary(Heading):
    """The summary of `twin register`."""

    series: str
    method: str
    volumes: int
    interval_s: float
    failures: dict[int, str]
    """Why each volume that has no pose has none."""
    warnings: list[str]
    distance_median_mm: float
    """The median score between a volume's pose and the first's."""
    distance_max_mm: float
    latency_median_ms: float


def trace_result(motion: MotionFile) -> CommandResult[TraceSummary | CohortSummary]:
    """The measures of a motion file, or of a glob's matches, in no folder that was not typed."""
    if not motion.is_pattern:
        return CommandResult(_measures(motion))
    paths, matches = typed_paths_of([motion]), motion.matches()
    traces: list[MatchSummary] = [
        {
            **_measures(motion.model_copy(update={"path": path})),
            "file": paths.shown(str(path.absolute())),
            "subject": subject,
        }
        for subject, path in enumerate(matches)
    ]
    summary: CohortSummary = {**heading("trace"), "traces": traces}
    return CommandResult(summary, attributes={"matches": matches})


def _measures(motion: MotionFile) -> TraceSummary:
    return {
        **heading("trace"),
        "file": str(motion.path),
        "file_format": motion.read().read_as or motion.file_format,
        "between_samples": motion.way(),
        **metrics_of(motion.read()),
        "assumptions": motion.assumptions(),
    }


def series_result(
    series: "SeriesFile", method: str, found: Sequence["interface.Result"], times_s: Floats
) -> CommandResult[RegisterSummary]:
    """The table `poses` of a registered series, and how far its volumes lie from the first."""
    from twin.registration.series import results_table

    failures = {n: one.failure for n, one in enumerate(found) if one.pose is None}
    distances_mm = [score(identity(), one.pose) for one in found[1:] if one.pose is not None]
    if not distances_mm:
        first = f"volume 1: {failures[1]}"
        raise RunError(f"{series.path}: no volume could be registered to volume 0 ({first})")
    poses = results_table(list(found), times_s)
    summary: RegisterSummary = {
        **heading("register"),
        "series": series.path.name,
        "method": method,
        "volumes": len(found),
        "interval_s": float(f"{np.median(np.diff(times_s)):.9g}"),
        "failures": failures,
        "warnings": series.warnings(),
        "distance_median_mm": float(np.median(distances_mm)),
        "distance_max_mm": max(distances_mm),
        "latency_median_ms": float(poses["latency_ms"].median()),
    }
    return CommandResult(summary, tables={"poses": poses})
