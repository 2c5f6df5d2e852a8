"""The commands of one scenario, as functions."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from pydantic_core import to_jsonable_python

from twin.results import CommandResult
from twin.scan.build import build
from twin.scan.check import ExamCheckSummary
from twin.scan.check import check as check_source
from twin.scan.summaries import CheckSummary
from twin.scenario.model import Scenario, for_subject, scans_of
from twin.scenario.paths import paths_in
from twin.scenario.source import Overrides, ScenarioLike, source_of
from twin.storage.results import check_out, heading

if TYPE_CHECKING:
    from twin.scan.exam_result import ExamResult
    from twin.scan.pipeline import BeforeImage, Progress
    from twin.scan.result import ScanResult

R = TypeVar("R", "ScanResult", "ExamResult")

_WITHOUT_ARMS = "This is the scenario without its arms; `compare` plays them."


def load(
    scenario: ScenarioLike,
    overrides: Overrides | None = None,
    *,
    plugins: Iterable[str | Path] = (),
) -> Scenario:
    """Read and check a path, a shipped name or a mapping of keys.

    `overrides` holds values by dotted key, such as `{"policy.threshold_mm": 0.5}`.
    """
    return source_of(scenario, overrides, plugins).resolve()


def check(
    scenario: ScenarioLike,
    overrides: Overrides | None = None,
    *,
    plugins: Iterable[str | Path] = (),
) -> CommandResult[CheckSummary | ExamCheckSummary]:
    """A scenario's timing, assumptions and warnings, and those of each arm. Nothing is scanned."""
    source = source_of(scenario, overrides, plugins)
    summary = to_jsonable_python({**heading("check"), **check_source(source)})
    return CommandResult(summary, files_read=source.files_read())


def run(
    scenario: ScenarioLike,
    overrides: Overrides | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    out: str | Path | None = None,
    force: bool = False,
    progress: "Progress | None" = None,
    before_image: "BeforeImage | None" = None,
) -> "ScanResult | ExamResult":
    """Simulate one scan, or one exam. With `out`, also write that folder of results."""
    from twin.scan.exam_result import ExamResult, run_exam  # A check needs none of the scanner.
    from twin.scan.pipeline import run_scan
    from twin.scan.rescan_limits import as_keys, limits_of

    source = source_of(scenario, overrides, plugins)
    cohort, paths = source.resolve(), source.typed_paths()
    settings = for_subject(cohort, cohort.subject)
    read = [*source.files, *settings.input_files()]
    check_out(out, force, read)

    for name, keys in scans_of(settings).items():  # The last is refused before the first is played.
        with source.scan(name).named_in_errors():
            _ = (scan := build(keys)).timing
            scan.check_image()
    with source.named_in_errors():
        limits = limits_of(cohort)
        # The saved scenario has one patient, and so states the limit that all of them gave.
        stated = source.overridden(as_keys(limits), "the limit").resolve()
        run_one = partial(run_scan, progress=progress, before_image=before_image)
        result = run_exam(for_subject(stated, stated.subject), limits, run_one)
    if cohort.arms:
        warnings = [*result.summary["warnings"], _WITHOUT_ARMS]
        result = replace(result, summary=result.summary | {"warnings": warnings})
    overridden = sorted(map(".".join, source.set_for_this_run()))

    def as_typed(found: R, keys: Scenario) -> R:
        return replace(
            found,
            summary=paths.in_summary(found.summary) | {"overridden": overridden},
            saved_scenario=partial(paths.saved, found.scenario, dict(paths_in(keys))),
            files_read=read,
        )

    if isinstance(result, ExamResult):
        scans = {n: as_typed(result.scans[n], keys) for n, keys in scans_of(settings).items()}
        result = as_typed(replace(result, scans=scans), settings)
    else:
        result = as_typed(result, settings)
    if out is not None:
        result.save(out, force)
    return result
