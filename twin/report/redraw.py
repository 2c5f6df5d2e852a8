"""Draws saved results again, whichever command wrote them."""

from pathlib import Path

from twin.errors import InputError
from twin.report.run_page import write_run_report
from twin.results import read_summary
from twin.run_folder import read_run


def redraw(folder: Path) -> None:
    """Replace the folder's report and plots."""
    command = read_summary(folder).get("command")
    if command != "run":
        raise InputError(f"{folder}: the results of `twin {command}` cannot be drawn again")
    write_run_report(read_run(folder), folder)
