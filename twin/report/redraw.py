"""Draws saved results again, whichever command wrote them."""

from pathlib import Path

from twin.errors import InputError
from twin.report.profile_page import write_profile_report
from twin.report.rowpair import write_rowpair_report
from twin.report.run_page import write_run_report
from twin.report.study_page import write_study_report
from twin.results import SUMMARY, read_summary
from twin.run_folder import read_run

_FROM_SUMMARY = {
    "compare": write_study_report,
    "sweep": write_study_report,
    "size": write_study_report,
    "profile": write_profile_report,
    "rowpair benchmark": write_rowpair_report,
    "rowpair correct": write_rowpair_report,
}


def redraw(folder: Path) -> None:
    """Replace the folder's report and plots."""
    summary = read_summary(folder)
    command = str(summary.get("command"))
    if command == "run":
        write_run_report(read_run(folder), folder)
    elif command not in _FROM_SUMMARY:
        raise InputError(f"{folder}: the results of `twin {command}` cannot be drawn again")
    else:
        try:
            _FROM_SUMMARY[command](summary, folder)
        except KeyError as error:
            raise InputError(f"{folder / SUMMARY} is damaged: it lacks {error}") from error
