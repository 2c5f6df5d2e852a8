"""The commands that take one scenario or list them: run, check, export, list, init and so on."""

from pathlib import Path
from typing import Annotated

import typer

from twin.cli import options
from twin.cli.options import show

_GROUPS = {
    "scan": "Scans, for `twin run` and `twin explore`",
    "exam": "Exams of several scans in one slot, for `twin run` and `twin compare`",
    "study": "Studies, for `twin compare`",
    "validation": "Validation against published scans, for `twin compare`",
}
"""The titles of `twin list`, by the label that starts a description. A scan's has none."""


def run(
    scenario: options.Scenario,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    plugins: options.Plugin = None,
) -> None:
    """Simulate one scan, and report its overhead and residual error."""
    from twin.api import commands as api
    from twin.report.console import progress_bar, say
    from twin.report.run.verdict import before_image
    from twin.storage.results import default_folder

    out = out or default_folder(Path(scenario).stem)
    with progress_bar("Shots") as progress:
        result = api.run(
            scenario,
            overrides,
            plugins=plugins or (),
            out=out,
            force=force,
            progress=progress,
            before_image=lambda summary: say(before_image(summary), "dim", stderr=as_json),
        )
    show(result, as_json, out)


def check(
    scenario: options.Scenario,
    overrides: options.Set = None,
    as_json: options.Json = False,
    plugins: options.Plugin = None,
) -> None:
    """Show a scenario's timing and find its errors, without running it."""
    from sequences.protocol import FitError
    from twin.api import commands as api
    from twin.errors import InputError
    from twin.report.console import print_table
    from twin.report.small_print import labelled_values

    try:
        result = api.check(scenario, overrides, plugins=plugins or ())
    except InputError as error:
        # What was read from a sequence file tells its author how to make room.
        if isinstance(error.__cause__, FitError) and not as_json:
            settings = api.load(scenario, overrides, plugins=plugins or ())
            if any(settings.sequence.input_files()):
                table = labelled_values(settings.sequence_values())
                print_table(table.rows, table.header)
        raise
    show(result, as_json)


def export(
    scenario: options.Scenario,
    out: Annotated[
        Path, typer.Option(help="FILE.seq for Pulseq, or FILE.md for the programmer's sheet.")
    ],
    overrides: options.Set = None,
    arm: Annotated[str | None, typer.Option(help="Export this arm of the scenario.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace a file at --out.")] = False,
    as_json: options.Json = False,
    plugins: options.Plugin = None,
) -> None:
    """Write a design for the scanner: its Pulseq file with navigators, or a sheet of its rules."""
    from twin.api.export import export as write

    show(write(scenario, overrides, out=out, arm=arm, plugins=plugins or (), force=force), as_json)


def listing(as_json: options.Json = False, plugins: options.Plugin = None) -> None:
    """List the shipped scans, exams, studies and validation, and each section's kinds."""
    from twin.report.console import print_table
    from twin.scenario.model import PLUGINS, SECTIONS
    from twin.scenario.source import Source, shipped_groups, shipped_scenarios
    from twin.storage.results import summary_json

    PLUGINS.load(plugins or ())
    groups = {label.lower(): group for label, group in shipped_groups().items()}
    kinds = {section: list(kinds.table) for section, kinds in SECTIONS.items()}
    if as_json:
        scenarios = {
            name: Source.read(path).keys["description"]
            for name, path in shipped_scenarios().items()
        }
        names = {label: list(groups[label]) for label in _GROUPS}
        typer.echo(
            summary_json({"scenarios": scenarios, "groups": names, "kinds": kinds}), nl=False
        )
        return
    for label, title in _GROUPS.items():
        print_table(groups[label].items(), ["Scenario", "What it shows"], title)
    rows = [(name, ", ".join(table)) for name, table in kinds.items()]
    print_table(rows, ["Section", "Kinds"], "Kinds, as in --set motion=elderly")


def init(
    name: Annotated[
        str | None,
        typer.Argument(help="A name from `twin list`, by default flair-7t; with --from, your own."),
    ] = None,
    header: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="A BIDS sidecar or a DICOM file of your scan."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="File to write; by default NAME.yaml, or protocol.yaml.")
    ] = None,
    force: options.Force = False,
) -> None:
    """Write a commented scenario to edit: a shipped one, or that of your own scan."""
    from motion_models.settings import unknown
    from twin.errors import InputError
    from twin.report.console import say
    from twin.scenario.source import shipped_scenarios
    from twin.storage.results import new_file

    if header:
        _init_from(header, out or Path(f"{name or 'protocol'}.yaml"), force)
        return
    name, shipped = name or "flair-7t", shipped_scenarios()
    if name not in shipped:
        raise InputError(unknown("scenario", name, shipped))
    out = out or Path(f"{name}.yaml")
    with new_file(out, force) as draft:
        draft.write_bytes(shipped[name].read_bytes())
    say(f"Wrote {out}")


def _init_from(header: Path, out: Path, force: bool) -> None:
    from sequences.console import FILL_IN
    from twin.errors import InputError
    from twin.report.console import say
    from twin.scenario.from_console.scenario_file import scenario_from
    from twin.storage.results import new_file

    if out.suffix.lower() not in (".yaml", ".yml") and out.exists():
        raise InputError(f"--out {out} is no scenario, and would be lost; name a .yaml file")
    scenario = scenario_from(header)
    with new_file(out, force) as draft:
        draft.write_text(scenario.text, encoding="utf-8")
    say(f"Wrote {out}")
    if scenario.questions:
        say(f"The file does not state these. Replace each {FILL_IN} from the console:", "yellow")
    for key, question in scenario.questions.items():
        say(f"- {key}: {question}")
    for note in scenario.notes:
        say(note)


def schema(plugins: options.Plugin = None) -> None:
    """Print the JSON Schema of a scenario file, for an editor to complete and check keys."""
    from twin.scenario.model import PLUGINS
    from twin.scenario.schema import json_schema
    from twin.storage.results import summary_json

    PLUGINS.load(plugins or ())
    typer.echo(summary_json(json_schema()), nl=False)


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of results.")],
) -> None:
    """Draw the report of saved results again, in their folder."""
    from twin.api.saved import redraw
    from twin.report.console import say

    redraw(folder)
    say(f"Report: {folder / 'report.html'}")
