"""`twin profile`."""

from pathlib import Path
from typing import Annotated

import typer

from twin.cli import options


def profile(
    scenario: options.Scenario = "flair-7t",
    samples: Annotated[int, typer.Option(help="Navigators for each size of motion.")] = 50,
    pace: Annotated[
        str, typer.Option(help="none, or tr: one request a TR, as a scanner sends them.")
    ] = "none",
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    plugins: options.Plugin = None,
) -> None:
    """Measure a scenario's registration, and write a quick stand-in for it and a latency log."""
    from twin.report.console import progress_bar, say
    from twin.report.profile_page import print_profile, write_profile_report
    from twin.results import check_folder, default_folder, new_folder, summary_json
    from twin.scenario.source import source_of
    from twin.studies.profile import profile

    source = source_of(scenario, overrides, plugins or ())
    out = out or default_folder(f"{Path(scenario).stem}-profile")
    check_folder(out, force)
    with progress_bar("Navigators") as progress:
        found = profile(source, samples, progress, pace.lower())
    with new_folder(out, force) as draft:
        found.write(draft)
        write_profile_report(found.summary, draft)
    if as_json:
        typer.echo(summary_json(found.summary), nl=False)
    else:
        print_profile(found.summary)
    say(f"Report: {out / 'report.html'}", stderr=as_json)
