"""The manual: its links lead somewhere, and its reference is up to date."""

import importlib
import re
import runpy
from collections import Counter
from pathlib import Path

import pytest
import typer.main

import twin
from twin.cli.app import app
from twin.rowpair import scan as rowpair_scan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TOPICS = [page for page in sorted((ROOT / "docs").glob("*.md")) if page.name != "README.md"]


def blocks_of(language):
    """The snippets of the reference pages in one language."""
    return [
        pytest.param(code, id=page.name)
        for page in TOPICS
        for code in re.findall(rf"```{language}\n(.*?)```", text_of(page), re.DOTALL)
    ]


def text_of(page):
    return page.read_text(encoding="utf-8")


def anchors_of(page):
    """As GitHub names them: a heading that comes again gets a number."""
    seen = Counter()
    for heading in re.findall(r"^#+ (.*)", text_of(page), re.M):
        anchor = re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
        yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
        seen[anchor] += 1


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for target in re.findall(r"\]\((?!https?:)([^)\s]+)\)", text_of(page)):
        name, _, anchor = target.partition("#")
        linked = page.parent / name if name else page
        assert linked.exists(), target
        assert not anchor or anchor in anchors_of(linked), target


def test_the_reference_is_what_the_code_says(capsys):
    runpy.run_path(str(ROOT / "scripts" / "write_reference.py"), run_name="__main__")
    assert capsys.readouterr().out == text_of(ROOT / "docs/reference.md"), "run make reference"


@pytest.mark.parametrize("code", blocks_of("yaml"))
def test_every_scenario_is_accepted(code, tmp_path):
    (path := tmp_path / "shown.yaml").write_text(code)
    scenario = twin.load(path)
    if "path:" not in code:  # A check would read that file.
        assert twin.check(scenario).summary["nominal_time_s"] > 0


@pytest.mark.parametrize("code", blocks_of("python"))
def test_every_program_runs(code, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    try:
        exec(code, {})
    finally:
        twin.shutdown()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_command_that_is_shown_takes_its_options(page):
    code = "\n".join(re.findall(r"`([^`]+)`", text_of(page).replace("```", "`")))
    for line in re.findall(r"^twin ([a-z].*)", code, re.M):
        command, words = typer.main.get_command(app), line.split()
        while words and hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        known = {name for option in command.params for name in option.opts + option.secondary_opts}
        assert {word for word in words if word.startswith("--")} <= known, line


def constants(module, *names, unit=1):
    return [getattr(importlib.import_module(module), name) / unit for name in names]


def test_the_limits_on_size_are_those_of_the_code():
    shots, *others = "MAX_SHOTS", "MAX_CONTRASTS", "MAX_MATRIX", "MAX_TRAIN", "MAX_ECHOES"
    expected = [
        constants("twin.scenario.yaml_loader", "MAX_BYTES", unit=1e3)
        + constants("twin.scenario.yaml_loader", "MAX_DEPTH", "MAX_NODES"),
        constants("sequences.protocol", shots)
        + constants("sequences.slices", "MAX_SLICES")
        + constants("sequences.protocol", *others),
        constants("sequences.pulseq.file", "MAX_BYTES", unit=1e6)
        + constants("sequences.pulseq.file", "MAX_BLOCKS", "MAX_SHAPE_SAMPLES"),
        constants("twin.scenario.from_console.sidecar", "MAX_BYTES", unit=1e6),
        constants("twin.scanner.scanner", "MAX_SCAN_US", unit=3600e6)
        + constants("twin.tracking.settings", "MAX_FRAMES"),
        constants("twin.scenario.exam", "MAX_SCANS_IN_EXAM"),
        constants("motion_models.readers.text", "MAX_BYTES", unit=1e6)
        + constants("motion_models.readers.text", "MAX_LINES", "MAX_LINE_LENGTH")
        + constants("motion_models.readers.matrices", "MAX_FILES"),
        constants("twin.registration.latency_log", "MAX_LATENCY_MS"),
        constants("twin.anatomy.upright", "MAX_VOXELS", "MAX_VOXEL_MM", "MAX_SIDE")
        + constants("twin.anatomy.image_file", "MAX_HEADER_MB", "MAX_MINC1_MB"),
        constants("twin.registration.series", "MAX_VOLUMES", "MAX_VOXELS", "MAX_SIDE"),
        constants("twin.imaging.plan", "MAX_VOXELS", "MAX_POINTS", "MAX_SLICE_TRAINS"),
        constants("twin.imaging.plan", "MAX_HELD_SAMPLES"),
        constants("twin.studies.cells", "MAX_SCANS", "MAX_CELLS"),
        constants("twin.studies.optimise.space", "MAX_KEYS")
        + constants("twin.studies.optimise.problem", "MAX_TRIALS"),
        constants("twin.explore.board", "MOST_PEOPLE")
        + constants("twin.explore.drops", "MOST_MB", "MOST_FILES"),
        constants("twin.studies.fit.cohort", "MOST_TRACES"),
        [rowpair_scan._ROWS[-1], rowpair_scan._COLUMNS[-1]],
    ]
    table = text_of(ROOT / "docs/limits.md").partition("## The size of input")[2]
    stated = [
        [int(number.replace(",", "")) for number in re.findall(r"(?<!MINC )\b\d[\d,]*", cell)]
        for cell in re.findall(r"^\| An? .*? \| (.*) \|$", table, re.M)
    ]
    assert stated == expected
