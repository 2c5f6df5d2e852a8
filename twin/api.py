"""What `import twin` gives: the commands, as functions."""

from collections.abc import Iterable
from pathlib import Path

from twin.pipeline import Progress, Run, run_scan
from twin.results import check_folder, new_folder
from twin.run_folder import write_run
from twin.scenario.model import Scenario
from twin.scenario.source import Overrides, ScenarioLike, source_of
from twin.scenario.subjects import for_subject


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


def run(
    scenario: ScenarioLike,
    overrides: Overrides | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    out: str | Path | None = None,
    force: bool = False,
    progress: Progress | None = None,
) -> Run:
    """Simulate one scan. With `out`, also write that folder of results, report included."""
    source = source_of(scenario, overrides, plugins)
    settings = source.resolve()
    if out is not None:
        check_folder(Path(out), force)
    with source.named_in_errors():
        result = run_scan(for_subject(settings, settings.subject), progress)
    if out is not None:
        from twin.report.run_page import write_run_report

        with new_folder(Path(out), force) as draft:
            write_run(result, draft)
            write_run_report(result, draft)
    return result
