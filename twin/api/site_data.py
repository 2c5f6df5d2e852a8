"""The commands that take a site's own data, as functions."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from motion_models.file import MotionFile
from twin.errors import InputError, option
from twin.results import CommandResult
from twin.scenario.model import refuse_exam
from twin.scenario.sections import section_from
from twin.scenario.source import Overrides, ScenarioLike, source_of
from twin.storage.results import check_file, check_out, new_file
from twin.studies.fit import cohort
from twin.studies.replay import result as replaying


def replay(
    log: str | Path,
    scenario: ScenarioLike,
    overrides: Overrides | None = None,
    *,
    plugins: Iterable[str | Path] = (),
    out: str | Path | None = None,
    force: bool = False,
    **file_keys: Any,
) -> CommandResult[replaying.ReplaySummary]:
    """Feed a scanner's logged estimates to the scenario's policy, and compare the decisions.

    `file_keys` are those of a motion file, such as `format` and `columns`.
    """
    source = source_of(scenario, overrides, plugins)
    settings, paths = source.resolve(), source.typed_paths()
    refuse_exam(settings, "a replay")
    if not file_keys.get("format") and not file_keys.get("columns"):
        file_keys["format"] = replaying.format_of_log(Path(log))
    file = section_from(MotionFile, file_keys | {"path": log})
    inputs = [] if file.is_pattern else list(file.input_files())
    read = [*source.files_read(), *inputs]
    check_out(out, force, read)
    with source.named_in_errors():
        result = replace(replaying.replay(file, settings, paths), files_read=read)
    if out is not None:
        result.save(out, force)
    return result


def fit(
    traces: str | Path | Iterable[str | Path],
    *,
    add_fast_motion: bool = False,
    out: str | Path | None = None,
    report: str | Path | None = None,
    force: bool = False,
    **file_keys: Any,
) -> CommandResult[cohort.FitSummary]:
    """Fit a population to a glob or a list of traces. Its `motion` is a scenario's section.

    `out` is a YAML file for that scenario, and `report` a folder of results. `file_keys` are those
    of a motion file, such as `format` and `interval_s`. `add_fast_motion` asks for
    `between_samples="filled"`, which is the default.
    """
    named = [traces] if isinstance(traces, str | Path) else list(traces)
    if not named:
        raise InputError("a fit needs traces; name a glob that matches one for each person")
    if add_fast_motion:
        file_keys["between_samples"] = "filled"
    typed = [section_from(MotionFile, file_keys | {"path": path}) for path in named]
    read = cohort.files_read(typed)
    if out is not None:
        if Path(out).suffix.lower() not in (".yaml", ".yml"):
            raise InputError(f"{option('out', out)}: end the name in .yaml")
        check_file(Path(out), force, read)
    check_out(report, force, read)
    result = cohort.fit(typed)
    if report is not None:
        result.save(report, force)
    if out is not None:
        with new_file(Path(out), force) as draft:
            draft.write_text(cast("str", result.files[cohort.POPULATION]), encoding="utf-8")
    return result
