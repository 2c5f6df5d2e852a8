"""`twin sweep`."""

from typing import Annotated

import typer

from twin.cli import options, study_options


def sweep(
    scenario: options.Scenario,
    vary: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUES", help="A,B,C or START:STOP:STEP; repeat it for a grid."),
    ] = None,
    overrides: options.Set = None,
    out: options.OutFolder = None,
    force: options.Force = False,
    as_json: options.Json = False,
    jobs: study_options.Jobs = None,
    scheduler: study_options.Scheduler = None,
    plugins: options.Plugin = None,
) -> None:
    """Run a grid of values of any keys on the same subjects."""
    from twin import api

    with study_options.showing_progress(scenario) as shown:
        shown |= {"out": out, "force": force, "jobs": jobs, "scheduler": scheduler}
        study = api.sweep(scenario, vary or (), overrides, plugins=plugins or (), **shown)
    study_options.show(study, as_json)
