"""`twin export`, as a function."""

import shutil
import tempfile
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic_core import to_jsonable_python

from sequences.protocol import FitError
from sequences.pulseq.settings import PulseqSettings
from twin.errors import InputError, option
from twin.report.markdown import markdown_of
from twin.results import CommandResult
from twin.scan.build import build
from twin.scan.design import ExportSummary, design_of
from twin.scenario.model import Scenario, for_subject, refuse_exam, scans_of
from twin.scenario.source import Overrides, ScenarioLike, Source, source_of
from twin.storage.results import check_file, heading, new_file


def export(
    scenario: ScenarioLike,
    overrides: Overrides | None = None,
    *,
    out: str | Path,
    arm: str | None = None,
    plugins: Iterable[str | Path] = (),
    force: bool = False,
) -> CommandResult[ExportSummary]:
    """Write a design for the scanner, as a Pulseq file (.seq) or the programmer's sheet (.md).

    The Pulseq file is the scenario's own, with the blocks of `navigator.pulseq` in their place.
    """
    source = source_of(scenario, overrides, plugins).of_arm(arm)
    settings, out = source.resolve(), Path(out)
    if (suffix := out.suffix.lower()) not in (".seq", ".md"):
        raise InputError(
            f"{option('out', out)}: name a .seq file for Pulseq, or a .md file for the sheet"
        )
    check_file(out, force, read := source.files_read())

    # The file is made elsewhere, so that a refusal leaves not even a new folder.
    with tempfile.TemporaryDirectory() as folder:
        made, written, scans = Path(folder, f"export{suffix}"), None, {}
        if suffix == ".seq":
            written = _write_pulseq(source, settings, made)
        for name, keys in scans_of(for_subject(settings, settings.subject)).items():
            with source.scan(name).named_in_errors():
                scans[name] = design_of(build(keys))
        summary: ExportSummary = {
            **heading("export"),
            "file": out.name,
            "description": settings.description,
            "pulseq": written,
            "unused_arms": list(settings.arms),
            "scans": source.typed_paths().shown(scans),
        }
        result: CommandResult[Any] = CommandResult(to_jsonable_python(summary), files_read=read)
        if written is None:
            made.write_text(markdown_of(result.document()), encoding="utf-8")
        with new_file(out, force) as draft:
            shutil.copyfile(made, draft)
    return result


def _write_pulseq(source: Source, scenario: Scenario, path: Path) -> dict[str, Any]:
    from sequences.pulseq.writing import write_with_navigators  # PyPulseq is slow to load.

    refuse_exam(scenario, "a Pulseq file")
    sequence, sheet = scenario.sequence, f"or write the sheet, with {option('out', 'design.md')}"
    if not isinstance(sequence, PulseqSettings):
        raise InputError(
            f"{source.name}: the sequence {sequence.kind} has times and no waveforms, so it gives "
            f"no Pulseq file. Name yours, as in `sequence: {{kind: pulseq, path: my.seq}}`, {sheet}"
        )
    if not scenario.plays_navigators:
        raise InputError(
            f"{source.name}: with tracker: {scenario.tracker.kind} no navigator plays, so there is "
            f"none to write. Set tracker: navigator, {sheet}"
        )
    with source.named_in_errors():
        if not (scenario.navigator.pulseq or sequence.protocol().own_navigators):
            raise InputError(
                f"{source.name} names no navigator's blocks. Write one navigator of "
                f"{scenario.navigator.duration_ms:g} ms as a Pulseq file, as the script "
                "examples/write_navigator.py does, and add "
                + option("overrides", "navigator.pulseq=nav.seq")
            )
        shot = build(scenario.model_copy(update={"when_too_long": "stretch"})).timing
        if shot.inserted_us and not sequence.reading().is_unbroken:
            way = "no lead time fits. Write a shorter navigator, try another navigator.placement"
            if shot.max_lead_us is not None:
                longest_ms = shot.max_lead_us / 1000
                way = f"the largest lead time that fits is {longest_ms:.10g} ms. Use that"
            raise FitError(
                f"lead_time_ms: {scenario.lead_time_ms:.10g} ms and a navigator of "
                f"{scenario.navigator.duration_ms:.10g} ms do not fit in {sequence.path.name} by "
                f"{shot.inserted_us / 1000:.10g} ms, and an export keeps TR and TI, whatever "
                f"when_too_long says; {way}, or write the sequence with a longer pause"
            )
        return asdict(write_with_navigators(path, sequence, shot, scenario.navigator.pulseq))
