"""`twin list`."""

import typer

from twin.cli import options


def listing(as_json: options.Json = False, plugins: options.Plugin = None) -> None:
    """List the shipped scenarios, and the kinds that each section takes."""
    from twin.report.console import print_table
    from twin.results import summary_json
    from twin.scenario.model import SECTIONS
    from twin.scenario.plugins import load_plugins
    from twin.scenario.shipped import shipped_scenarios
    from twin.scenario.source import Source

    load_plugins(plugins or ())
    scenarios = {
        name: Source.read(path).keys["description"] for name, path in shipped_scenarios().items()
    }
    kinds = {section: list(kinds.table) for section, kinds in SECTIONS.items()}
    if as_json:
        typer.echo(summary_json({"scenarios": scenarios, "kinds": kinds}), nl=False)
        return
    print_table(scenarios.items(), ["Scenario", "What it shows"])
    print_table([(name, ", ".join(table)) for name, table in kinds.items()], ["Section", "Kinds"])
