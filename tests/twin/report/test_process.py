"""The process that draws a run's report for the command."""

import subprocess
import sys
from contextlib import closing

import psutil
import pytest

import twin
from twin.api.commands import scan_and_save
from twin.report.run.process import ReportProcess

QUICK = {"sequence": {"kind": "flair-7t", "shots": 4}, "registration": "ideal"}


@pytest.mark.parametrize(
    ("name", "keys", "plots"),
    [
        ("flair-7t", {"image.resolution_mm": 8, "image.raw": True}, 9),
        ("flair-2d", {"registration": "ideal", "image.resolution_mm": 8, "motion": "still"}, 11),
    ],
)
def test_it_draws_the_report_that_this_process_would(name, keys, plots, tmp_path):
    with closing(ReportProcess()) as report:
        run = scan_and_save(name, keys, (), tmp_path / "there", False, None, report)
    there, here = tmp_path / "there", run.save(tmp_path / "here")
    assert (there / ".files").read_text() == (here / ".files").read_text()
    assert len(list(there.glob("*.svg"))) == plots
    assert (there / "report.html").read_bytes() == (here / "report.html").read_bytes()


def test_its_death_is_an_error_and_leaves_no_folder(tmp_path):
    with closing(ReportProcess()) as report:
        max(psutil.Process().children(), key=psutil.Process.create_time).kill()
        with pytest.raises(twin.RunError, match="draws the report ended"):
            scan_and_save(QUICK, None, (), tmp_path / "out", False, None, report)
    assert not list(tmp_path.iterdir())


def test_it_ends_quietly_when_its_parent_has_gone():
    words = [sys.executable, "-m", ReportProcess.__module__]
    ended = subprocess.run(words, input=b"", capture_output=True)
    assert (ended.returncode, ended.stderr) == (0, b"")


def test_it_leaves_no_cache_of_matplotlib_where_there_is_no_home(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    (tmp_path / "temporary").mkdir()
    monkeypatch.setenv("MPLCONFIGDIR", str(tmp_path / "file" / "folder"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "temporary"))
    with closing(ReportProcess()) as report:
        scan_and_save(QUICK, None, (), tmp_path / "out", False, None, report)
    assert not list((tmp_path / "temporary").iterdir())
