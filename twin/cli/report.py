"""`twin report`."""

from pathlib import Path
from typing import Annotated

import typer


def report(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A folder of results.")],
) -> None:
    """Draw the report of saved results again, in their folder."""
    from twin.report.console import say
    from twin.report.redraw import redraw

    redraw(folder)
    say(f"Report: {folder / 'report.html'}")
