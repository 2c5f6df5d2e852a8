"""What users stored with each released format still opens. Never rewrite tests/stored."""

import json
import shutil
from pathlib import Path

import pytest

import twin
from twin.report.redraw import redraw

FORMATS = sorted((Path(__file__).parent / "stored").iterdir())


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
@pytest.mark.parametrize("command", ["run", "compare", "size", "profile"])
def test_stored_results_are_drawn_again(stored, command, tmp_path):
    folder = shutil.copytree(stored / command, tmp_path / command)
    redraw(folder)
    assert "A scenario of format" in (folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("stored", FORMATS, ids=lambda path: path.name)
@pytest.mark.parametrize("name", ["scenario.yaml", "run/scenario.yaml"])
def test_a_stored_scenario_gives_its_stored_figures(stored, name):
    then = json.loads((stored / "run" / "summary.json").read_text())
    now = twin.run(stored / name).summary
    for key in ("shots", "repeats", "scan_time_s", "residual_rms_mm"):
        assert now[key] == pytest.approx(then[key], abs=1e-9)
