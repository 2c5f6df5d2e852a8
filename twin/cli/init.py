"""`twin init`."""

from pathlib import Path
from typing import Annotated

import typer

from twin.cli import options


def init(
    name: Annotated[str, typer.Argument(help="A name from `twin list`.")] = "flair-7t",
    out: Annotated[Path | None, typer.Option(help="File to write; by default NAME.yaml.")] = None,
    force: options.Force = False,
) -> None:
    """Write a commented copy of a shipped scenario, to edit."""
    from twin.errors import InputError
    from twin.report.console import say
    from twin.results import new_file
    from twin.scenario.shipped import shipped_scenarios

    shipped = shipped_scenarios()
    if name not in shipped:
        raise InputError(f"no shipped scenario is called {name}; choose from: {', '.join(shipped)}")
    out = out or Path(f"{name}.yaml")
    with new_file(out, force) as draft:
        draft.write_bytes(shipped[name].read_bytes())
    say(f"Wrote {out}")
