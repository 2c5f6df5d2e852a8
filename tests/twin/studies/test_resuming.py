"""Interruptions, in this process."""

import errno
import sqlite3
from pathlib import Path

import pytest

import twin
from twin.report import page as pages

PLUGIN = """
from policies.threshold import UpdateSettings

class Mine(UpdateSettings):
    kind: str = "mine"
"""


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch, no_report):
    monkeypatch.chdir(tmp_path)


def interrupt(keys, **options):
    def progress(done, total):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        twin.compare(keys, jobs=0, progress=progress, **options)


@pytest.mark.parametrize("where", [{"out": "out"}, {"name": "mine"}])
def test_the_same_call_goes_on_and_leaves_no_journal(quick, where):
    interrupt(quick, **where)
    assert [path.name for path in Path().rglob("*.*")] == ["unfinished.sqlite"]
    notices = []
    study = twin.compare(quick, jobs=0, notice=notices.append, **where)
    assert notices == [f"Going on from the 2 scans saved in {study.folder}."]
    assert study.scans.equals(twin.compare(quick, jobs=0).scans)
    assert not list(Path().rglob("unfinished*"))


def test_a_folder_of_another_study_is_refused_unless_forced(quick, traces, monkeypatch):
    keys = quick | {"motion": traces(6), "policy": "mine"}
    Path("mine.py").write_text(PLUGIN)
    options = {"out": "out", "plugins": ["mine.py"]}
    interrupt(keys, **options)

    def assert_refused(part, keys=keys):
        with pytest.raises(twin.InputError, match=f"differs in its {part};"):
            twin.compare(keys, **options)

    assert_refused("scenario", keys | {"seed": 2})
    with monkeypatch.context() as patch:
        patch.setattr(twin, "__version__", "0.0.1")
        assert_refused("version")
    for path, part in ((Path("traces/s05.csv"), "input files"), (Path("mine.py"), "plug-ins")):
        content = path.read_text()
        path.write_text(content + "\n")
        assert_refused(part)
        path.write_text(content)
    with pytest.raises(twin.InputError, match="unfinished study"):
        twin.run(quick, out="out", force=True)
    assert twin.compare(quick, out="out", force=True, jobs=0).summary["inputs"] == {}
    with pytest.raises(twin.InputError, match="already holds results"):
        twin.compare(quick, out="out")


def test_a_forced_study_keeps_the_old_results_until_it_is_whole(quick):
    twin.compare(quick, out="out", jobs=0)
    old = Path("out/scans.csv").read_bytes()
    interrupt(quick | {"seed": 2}, out="out", force=True)
    assert Path("out/scans.csv").read_bytes() == old
    twin.compare(quick | {"seed": 2}, out="out", force=True, jobs=0)
    assert Path("out/scans.csv").read_bytes() != old


def test_a_second_command_is_kept_out_of_a_running_study(quick):
    def progress(done, total):
        with pytest.raises(twin.InputError, match="still runs"):
            twin.compare(quick, out="out", jobs=0)

    assert len(twin.compare(quick, out="out", jobs=0, progress=progress).scans) == 6


def test_a_disk_that_fills_leaves_nothing_half_written(quick, monkeypatch):
    keys, connect = quick | {"subjects": 150}, sqlite3.connect

    def small_database(*arguments, **options):
        database = connect(*arguments, **options)
        database.execute("PRAGMA max_page_count = 10")
        return database

    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(sqlite3, "connect", small_database)
        with pytest.raises(twin.RunError, match="disk is full"):
            twin.compare(keys, out="out", jobs=0)
    with monkeypatch.context() as patch:
        patch.setattr(pages, "write_page", no_room)
        with pytest.raises(OSError, match="No space"):
            twin.compare(keys, out="out", jobs=0)
    assert [path.name for path in Path().rglob("*")] == ["out", "unfinished.sqlite"]
    study = twin.compare(keys, out="out", jobs=0, progress=pytest.fail)
    assert list(study.scans["subject"]) == list(range(150))
