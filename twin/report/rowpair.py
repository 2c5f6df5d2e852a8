"""Draws the saved results of `twin rowpair` again."""

from pathlib import Path
from typing import Any

from twin.errors import InputError

COMMANDS = ("rowpair benchmark", "rowpair correct")


def write_rowpair_report(summary: dict[str, Any], folder: Path) -> None:
    """Write the report of a folder that one of `COMMANDS` made, from its files alone."""
    from twin.report.rowpair_benchmark import write_benchmark_report
    from twin.report.rowpair_correction import write_correction_report

    writers = dict(zip(COMMANDS, (write_benchmark_report, write_correction_report), strict=True))
    try:
        writers[summary["command"]](summary, folder)
    except (FileNotFoundError, ValueError, KeyError, EOFError) as error:
        raise InputError(f"{folder}: these results are damaged or incomplete: {error}") from error
