"""The evidence's pages and outputs belong together, and its script writes them."""

import importlib
import re
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
EVIDENCE = ROOT / "docs" / "evidence"
TEXT = "".join(page.read_text("utf-8") for page in EVIDENCE.glob("*.md"))


def test_a_page_links_every_output_and_picture():
    linked = set(re.findall(r"\(output/([^)]+)\)", TEXT))
    assert linked == {path.name for path in (EVIDENCE / "output").iterdir()}


def test_a_page_shows_the_command_that_heads_each_output():
    shown = re.findall(r"\[`([^`]+)`\]\((output/[^)]+)\)", TEXT)
    assert shown
    for command, path in shown:
        first = (EVIDENCE / path).read_text("utf-8").splitlines()[0]
        assert re.fullmatch(re.escape(f"$ {command}").replace("…", ".+"), first)


@pytest.mark.skipif(sys.platform == "win32", reason="the script needs POSIX")
def test_a_command_that_fails_keeps_its_output_and_the_next_is_written(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script = importlib.import_module("write_evidence")
    monkeypatch.setattr(script, "OUTPUT", tmp_path)
    monkeypatch.setattr(script, "SCRATCH", tmp_path / "scratch")
    failing, working = '$ python -c "exit(3)"\n\nold\n', '$ python -c "print(6 * 7)"\n\n'
    (tmp_path / "failing.txt").write_text(failing)
    (tmp_path / "working.txt").write_text(f"{working}old\n")
    assert script.write_evidence(["failing", "working"], 1, "abc1234") == ["failing"]
    assert (tmp_path / "failing.txt").read_text() == failing
    written = (tmp_path / "working.txt").read_text()
    assert written.startswith(f"{working}42\n\nIt ran on commit abc1234")
