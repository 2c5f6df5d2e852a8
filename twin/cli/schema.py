"""`twin schema`."""

import typer

from twin.cli import options


def schema(plugins: options.Plugin = None) -> None:
    """Print the JSON Schema of a scenario file, for an editor to complete and check keys."""
    from twin.results import summary_json
    from twin.scenario.plugins import load_plugins
    from twin.scenario.schema import json_schema

    load_plugins(plugins or ())
    typer.echo(summary_json(json_schema()), nl=False)
