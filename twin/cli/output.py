"""How a command ends."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import typer


def show(
    summary: Mapping[str, Any], as_json: bool, in_words: Callable[[], None], folder: Path | None
) -> None:
    """Print the results, as JSON alone on standard output or in words, and name their report."""
    from twin.report.console import say
    from twin.results import summary_json

    if as_json:
        typer.echo(summary_json(summary), nl=False)
    else:
        in_words()
    if folder:
        say(f"Report: {folder / 'report.html'}", stderr=as_json)
