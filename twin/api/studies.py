"""The studies, as functions."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar, Unpack

import pandas as pd

from twin.errors import option
from twin.registration.latency import LoggedLatency
from twin.results import CommandResult
from twin.scan.pipeline import Progress
from twin.scenario.model import refuse_exam
from twin.scenario.source import Overrides, ScenarioLike, Source, source_of
from twin.storage.results import check_out
from twin.studies import evaluate as evaluating
from twin.studies import sweep as sweeping
from twin.studies.pipeline import Options, Study
from twin.studies.varied_keys import Vary, axes_of

if TYPE_CHECKING:
    from twin.studies.optimise.summary import OptimiseSummary
    from twin.studies.profile.study import ProfileSummary
    from twin.studies.sensitivity.study import SensitivitySummary
    from twin.studies.size.summary import SizeSummary

R = TypeVar("R", bound=CommandResult[Any])


def evaluate(
    scenario: ScenarioLike,
    points: Iterable[Mapping[str, Any]] = ({},),
    subjects: int | Iterable[int] | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> pd.DataFrame:
    """The metrics of each subject at each point, which is a mapping of overrides.

    `subjects` is a count, or the subjects' numbers. The workers last until `shutdown`, and so does
    every scan, so that none is run twice.
    """
    options = Options(jobs=jobs, scheduler=scheduler, progress=progress)
    return evaluating.evaluate(source_of(scenario, None, plugins), points, subjects, options)


def shutdown() -> None:
    """End the workers of `evaluate`, and forget its scans."""
    evaluating.shutdown()


class StudyOptions(TypedDict, total=False):
    """Where a study runs and is saved; `twin.studies.pipeline.Options` says what each means."""

    out: str | Path | None
    name: str | None
    force: bool
    jobs: int | None
    scheduler: str | None
    progress: Progress | None
    notice: Callable[[str], None]


def compare(
    scenario: ScenarioLike,
    overrides: Overrides | None = None,
    *,
    today: str | None = None,
    proposal: str | None = None,
    quick: bool = False,
    plugins: Iterable[str | Path] = (),
    **options: Unpack[StudyOptions],
) -> CommandResult[sweeping.CompareSummary]:
    """Run every arm on the same subjects. With `out`, save there as it goes, and go on from it.

    `today` names the baseline, by default the first arm. `proposal` names the arm that the one page
    sets against it, by default the best.
    With `quick`, a surrogate plays the registration, and a few rendered scans correct it.
    """
    source = source_of(scenario, overrides, plugins)
    return _run(options, sweeping.compare, source, quick, today, proposal)


def sweep(
    scenario: ScenarioLike,
    vary: Vary,
    overrides: Overrides | None = None,
    *,
    quick: bool = False,
    plugins: Iterable[str | Path] = (),
    **options: Unpack[StudyOptions],
) -> CommandResult[sweeping.SweepSummary]:
    """Run every arm at every point of a grid, such as `{"lead_time_ms": [100, 200, 300]}`."""
    source = source_of(scenario, overrides, plugins)
    return _run(options, sweeping.sweep, source, axes_of(vary), quick)


def size(
    scenario: ScenarioLike,
    overrides: Overrides | None = None,
    *,
    on_time: float | None = None,
    per: str = "train",
    confidence: float = 0.95,
    latency_log: str | Path | None = None,
    latency_column: str | None = None,
    arm: str | None = None,
    points: int = 9,
    surrogate: bool = True,
    plugins: Iterable[str | Path] = (),
    **options: Unpack[StudyOptions],
) -> "CommandResult[SizeSummary]":
    """Find the lead time that leaves the least motion, and the one that keeps results on time.

    With `on_time`, the answer is the one that keeps that share of trains, or of scans, on time.
    """
    from twin.studies.size.lead_time import Goal
    from twin.studies.size.study import SizeQuestion, size

    source = source_of(scenario, None, plugins)
    source = _with_log(source, latency_log, {}).overridden(overrides or ())
    log_keys = _log_keys(source)
    source = _with_log(source.of_arm(arm), latency_log, log_keys)
    refuse_exam(source.resolve(), "sizing a lead time")
    if latency_column is not None:
        column = {"registration.latency.column": latency_column}
        source = source.overridden(column, option("latency_column"))
    goal = Goal(
        Goal.on_time if on_time is None else on_time, per.lower(), confidence, on_time is not None
    )
    return _run(options, size, source, SizeQuestion(goal, points, surrogate))


def optimise(
    scenario: ScenarioLike,
    vary: Vary | None = None,
    overrides: Overrides | None = None,
    *,
    limits: Iterable[str] = (),
    minimise: str | None = None,
    maximise: str | None = None,
    trials: int | None = None,
    confirm: int | None = None,
    surrogate: bool = True,
    arm: str | None = None,
    plugins: Iterable[str | Path] = (),
    **options: Unpack[StudyOptions],
) -> "CommandResult[OptimiseSummary]":
    """Find the best design within limits such as `"overhead_percent.p95<=10"`, and confirm it.

    `vary` holds lists of choices, or ranges such as `{"lead_time_ms": "100..500"}`. By default the
    mean weighted residual is minimised. `summary["best"]` holds the design, as overrides.
    """
    from twin.studies.optimise.problem import DesignGoal
    from twin.studies.optimise.study import optimise

    source = source_of(scenario, overrides, plugins).of_arm(arm)
    goal = DesignGoal(vary, limits, minimise, maximise, trials, confirm, surrogate)
    return _run(options, optimise, source, goal)


optimize = optimise


def sensitivity(
    scenario: ScenarioLike,
    vary: Vary | None = None,
    overrides: Overrides | None = None,
    *,
    only: bool = False,
    metric: str = "residual_weighted_mm",
    draws: int = 24,
    surrogate: bool = True,
    plugins: Iterable[str | Path] = (),
    **options: Unpack[StudyOptions],
) -> "CommandResult[SensitivitySummary]":
    """Vary every assumed value over its plausible range, and see what becomes of the answer.

    `vary` adds ranges of your own, such as `{"motion.scale": "0.5..2"}`; `only` keeps to those.
    """
    from twin.studies.sensitivity.study import Question, sensitivity

    source = source_of(scenario, overrides, plugins)
    question = Question(vary, only, metric, draws, surrogate)
    return _run(options, sensitivity, source, question)


def profile(
    scenario: ScenarioLike = "flair-7t",
    overrides: Overrides | None = None,
    *,
    samples: int = 50,
    pace: str = "none",
    plugins: Iterable[str | Path] = (),
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> "CommandResult[ProfileSummary]":
    """Measure the scenario's registration. `summary["stand_in"]` is a `registration` section."""
    from twin.studies.profile.study import profile

    source = source_of(scenario, overrides, plugins)
    refuse_exam(source.resolve(), "a profile")
    read = [*source.files, *source.resolve().input_files()]
    check_out(out, force, read)
    found = replace(profile(source, samples, progress, pace.lower()), files_read=read)
    if out is not None:
        found.save(out, force)
    return found


def _with_log(source: Source, path: str | Path | None, keys: dict[str, Any]) -> Source:
    """The log goes in before the overrides, which may set its keys, and after them."""
    if path is None:
        return source
    log = keys | {"kind": "log", "path": path}
    return source.overridden({"registration.latency": log}, option("latency_log"))


def _log_keys(source: Source) -> dict[str, Any]:
    return {
        key: source.keys["registration"]["latency"][key]
        for key in LoggedLatency.model_fields
        if source.states(f"registration.latency.{key}")
    }


def _run(options: StudyOptions, answer: Callable[..., R], *question: object) -> R:
    """Run a study, and save it with its verdict while its journal still holds the scans."""
    from twin.report.documents import with_verdict

    with Study(Options(**options)) as study:
        result = with_verdict(answer(study, *question))
        if study.folder:  # The folder was found free for these results when the study began.
            result.save(study.folder, force=True, finishes_study=True)
    return result
