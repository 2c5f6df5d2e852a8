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
    from sequences.errors import FitError
    from twin.check import check as check_source
    from twin.errors import InputError
    from twin.report.check_text import print_check, print_facts
    from twin.results import summary_json
    from twin.scenario.source import source_of

    source = source_of(scenario, overrides, plugins or ())
    try:
        found = check_source(source)
    except InputError as error:
        # What was read from a sequence file tells its author how to make room.
        if isinstance(error.__cause__, FitError) and not as_json:
            sequence = source.resolve().sequence
            if any(sequence.input_files()):
                print_facts({key: vars(fact) for key, fact in sequence.facts().items()})
        raise
    if as_json:
        typer.echo(summary_json(found), nl=False)
    else:
        print_check(found)
