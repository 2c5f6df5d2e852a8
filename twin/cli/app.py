"""The table of commands, and how their errors reach the user."""

import atexit
import functools
import gc
import os
import signal
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

import twin
from motion_models.flags import options_as_flags
from twin.cli import explore, register, rowpair, scenarios, serve, site_data, studies, trace, train

COMMANDS: dict[str, Callable[..., None]] = {
    "run": scenarios.run,
    "check": scenarios.check,
    "explore": explore.explore,
    "export": scenarios.export,
    "list": scenarios.listing,
    "init": scenarios.init,
    "schema": scenarios.schema,
    "report": scenarios.report,
    "trace": trace.trace,
    "replay": site_data.replay,
    "fit": site_data.fit,
    "register": register.register,
    "compare": studies.compare,
    "sweep": studies.sweep,
    "size": studies.size,
    "optimise": studies.optimise,
    "sensitivity": studies.sensitivity,
    "profile": studies.profile,
    "train": train.train,
    "serve": serve.serve,
}

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"pmc-twin {twin.__version__}")
        raise typer.Exit


@app.callback()
def _twin(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Simulate prospective motion correction in MRI. Start with `twin run flair-7t`."""


def _without_traceback(command: Callable[..., None]) -> Callable[..., None]:
    """Bad input exits with 2 and any other failure with 1, each with one message."""

    @functools.wraps(command)
    def guarded(**options: Any) -> None:
        try:
            with options_as_flags():
                command(**options)
        except (typer.Exit, typer.Abort, typer.BadParameter, BrokenPipeError):
            raise
        except Exception as error:
            if os.environ.get("TWIN_DEBUG"):
                raise
            from twin.errors import INPUT_ERRORS, RunError
            from twin.report.console import say

            message = str(error)
            if not isinstance(error, (*INPUT_ERRORS, RunError, OSError)):
                message = f"{type(error).__name__}: {error} (set TWIN_DEBUG=1 to see where)"
            say(f"error: {message}", "red", stderr=True)
            raise typer.Exit(2 if isinstance(error, INPUT_ERRORS) else 1) from None

    return guarded


for _name, _command in COMMANDS.items():
    app.command(_name)(_without_traceback(_command))
app.command("optimize", hidden=True)(_without_traceback(studies.optimise))

_rowpair = typer.Typer(no_args_is_help=True, help="Estimate motion from rows of 2D k-space.")
for _name, _command in rowpair.COMMANDS.items():
    _rowpair.command(_name)(_without_traceback(_command))
app.add_typer(_rowpair, name="rowpair")


def main() -> None:
    """The entry point."""
    # A polite kill unwinds as Ctrl-C does, so that drafts, workers and servers are cleared away.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    # Importing the libraries makes a million lasting objects, which the collector would search
    # again and again, and once more at exit.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    # Every sum is held to one thread, and starting BLAS's others takes a tenth of a second.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    app(prog_name="twin")
