"""`twin explore`, which serves the live page."""

from pathlib import Path
from typing import Annotated

import typer

from twin.cli import options


def explore(
    scenario: options.Scenario = "flair-7t",
    header: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Take the sequence from a scan's header."),
    ] = None,
    overrides: options.Set = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The port on loopback; 0 takes a free one.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the browser.")] = True,
    jobs: Annotated[
        int, typer.Option(min=0, max=64, help="Worker processes that share a design's people.")
    ] = 2,
    plugins: options.Plugin = None,
) -> None:
    """Try designs on a live page: move a control, and see the shot and the residual follow."""
    import os
    import threading
    import webbrowser

    from twin.explore.server import serve
    from twin.report.console import say
    from twin.scenario.source import source_of

    def announce(address: str) -> None:
        say(f"The page is at {address}")
        say("Ctrl-C ends it.", "dim")
        if browser:  # Some browsers do not return until they are closed.
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    # At the end loky clears away the semaphores of the workers that are killed, as it should.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:resource_tracker")
    source = source_of(scenario, overrides, plugins or ())
    serve(source, header, plugins or (), port, jobs, announce)
