"""`twin run`."""

from pathlib import Path

import typer

from twin.cli import options


def run(
    scenario: options.Scenario,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    plugins: options.Plugin = None,
) -> None:
    """Simulate one scan, and report its overhead and residual error."""
    from twin import api
    from twin.report.console import progress_bar, say
    from twin.report.run_text import print_run
    from twin.results import default_folder, summary_json

    out = out or default_folder(Path(scenario).stem)
    with progress_bar("Shots") as progress:
        result = api.run(
            scenario, overrides, plugins=plugins or (), out=out, force=force, progress=progress
        )
    if as_json:
        typer.echo(summary_json(result.summary), nl=False)
    else:
        print_run(result)
    say(f"Report: {out / 'report.html'}", stderr=as_json)
