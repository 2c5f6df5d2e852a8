"""`twin check`."""

from twin.cli import options
from twin.cli.output import show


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
    from twin.scenario.source import source_of

    source = source_of(scenario, overrides, plugins or ())
    try:
        found = check_source(source)
    except InputError as error:
        # What was read from a sequence file tells its author how to make room.
        if isinstance(error.__cause__, FitError) and not as_json:
            settings = source.resolve()
            if any(settings.sequence.input_files()):
                print_facts(settings.sequence_values())
        raise
    show(found, as_json, lambda: print_check(found), None)
