"""What the commands of studies share."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    from twin.studies.study import Study

Jobs = Annotated[
    int | None,
    typer.Option("--jobs", help="Worker processes; by default every core. 0 scans in this one."),
]
Scheduler = Annotated[
    str | None,
    typer.Option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster."),
]


@contextmanager
def showing_progress(scenario: str) -> Iterator[dict[str, Any]]:
    """Yield the arguments that make a study save under `results/` and report on standard error."""
    from twin.report.console import progress_bar, say

    with progress_bar("Scans") as progress:
        notice: Callable[[str], None] = partial(say, stderr=True)
        yield {"name": Path(scenario).stem, "progress": progress, "notice": notice}


def show(study: "Study", as_json: bool) -> None:
    """Print a study's summary, and where its report is."""
    from twin.report.console import say
    from twin.report.study_text import print_study
    from twin.results import summary_json

    if as_json:
        typer.echo(summary_json(study.summary), nl=False)
    else:
        print_study(study.summary)
    say(f"Report: {Path(study.folder or '', 'report.html')}", stderr=as_json)
