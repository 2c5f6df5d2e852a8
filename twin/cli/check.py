"""`twin check`."""

import typer

from twin.cli import options


def check(
    scenario: options.Scenario,
    overrides: options.Set = None,
    as_json: options.Json = False,
    plugins: options.Plugin = None,
) -> None:
    """Show a scenario's timing and find its errors, without running it."""
    from twin.check import check as check_source
    from twin.report.check_text import print_check
    from twin.results import summary_json
    from twin.scenario.source import source_of

    found = check_source(source_of(scenario, overrides, plugins or ()))
    if as_json:
        typer.echo(summary_json(found), nl=False)
    else:
        print_check(found)
