"""The manual: its guide runs, its links lead somewhere, and its reference is up to date."""

import importlib
import json
import os
import re
import shutil
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer.main

import twin
from twin.cli.app import app
from twin.rowpair import scan as rowpair_scan

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
TOPICS = [page for page in sorted((ROOT / "docs").glob("*.md")) if page.name != "README.md"]


@pytest.fixture
def follow(tmp_path):
    """Runs a page's commands in a copy of examples/, and gives what they printed."""
    if not shutil.which("sh"):
        pytest.skip("the guide's commands need a POSIX shell")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(name):
        page, printed = (ROOT / "docs" / "guide" / name).read_text(encoding="utf-8"), ""
        for language, code in re.findall(r"```(sh|python|yaml)\n(.*?)```", page, re.DOTALL):
            if language == "yaml":
                assert any(code in file.read_text() for file in tmp_path.glob("*.yaml"))
                continue
            command = ["sh", "-ec", code] if language == "sh" else [sys.executable, "-c", code]
            done = subprocess.run(
                command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True
            )
            assert done.returncode == 0, done.stderr.decode()
            printed += done.stdout.decode()
        return printed

    return run


def summary_in(folder):
    return json.loads((folder / "summary.json").read_text())


def test_every_page_of_the_guide_is_followed_here_and_it_stays_short():
    pages = sorted((ROOT / "docs" / "guide").glob("*.md"))
    followed = re.findall(r'follow\("(.*?)"\)', Path(__file__).read_text())
    assert [page.name for page in pages] == sorted(followed)
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= 9000


def test_the_guide_on_a_first_scan(follow, tmp_path):
    printed, first = follow("first-scan.md"), summary_in(tmp_path / "first")
    assert first["residual_weighted_mm"] < first["uncorrected_weighted_mm"] / 3
    assert f"against {first['uncorrected_weighted_mm']:.2f} mm uncorrected" in printed
    assert (tmp_path / "motion.png").exists()


def test_the_guide_on_sequences(follow):
    printed = follow("sequence.md")
    assert printed.count("No errors found") == 2
    assert "4:30 (270 s)" in printed  # 2 concatenations of 224 / 16 shots and a dummy, at TR 9 s.


def test_the_guide_on_trackers(follow, tmp_path):
    follow("tracker.md")
    means = pd.read_csv(tmp_path / "trackers" / "scans.csv").groupby("arm").mean(numeric_only=True)
    assert means["residual_weighted_mm"].idxmax() == "none"
    assert means["overhead_percent"].idxmax() == "navigator"


def test_the_guide_on_replay(follow, tmp_path):
    follow("replay.md")
    found = summary_in(tmp_path / "replay")
    assert found["agreement"] < 1
    assert found["threshold_range_mm"][0] <= 0.6 <= found["threshold_range_mm"][1]


def test_the_guide_on_lead_times(follow, tmp_path):
    printed = follow("lead-time.md")
    summary = json.loads((tmp_path / "per-train" / "summary.json").read_text())
    log_ms = np.sort(np.loadtxt(tmp_path / "latencies.csv", skiprows=1))
    assert summary["lead_time_ms"] == pytest.approx(log_ms[989] + 20)
    assert summary["verdict"].startswith("Set the lead time to")
    assert summary["max_lead_time_ms"] == 900 - 10 - 264
    quoted = re.findall(r"^\| ([\d.]+ ms) \|", (ROOT / "docs/guide/lead-time.md").read_text(), re.M)
    assert [figure in printed for figure in quoted] == [True] * 3
    assert "the log is too short" in printed


def test_the_guide_on_policies(follow, tmp_path):
    follow("policy.md")
    scans = pd.read_csv(tmp_path / "thresholds" / "scans.csv")
    assert len(scans) == 12 * 4 * 3
    repeats = scans.query("arm == 'imoco'").groupby("policy.threshold_mm")["repeats"].sum()
    assert repeats[0.5] > repeats[1] > repeats[2]


def test_the_guide_on_plugins(follow, tmp_path):
    printed = follow("plugins.md")
    still = pd.read_csv(tmp_path / "still" / "scans.csv").groupby("arm")["residual_rms_mm"].mean()
    assert still["deadband"] < still["imoco"]
    residuals = dict(re.findall(r"^(iterative|centroid) ([\d.]+)$", printed, re.M))
    assert float(residuals["centroid"]) > 2 * float(residuals["iterative"])
    assert json.loads((tmp_path / "sway" / "summary.json").read_text())["residual_rms_mm"] > 0.05
    for name in ("deadband.py", "centroid.py", "sway.py"):
        assert len((tmp_path / name).read_text().splitlines()) < 30


def test_the_guide_on_designs(follow, tmp_path):
    follow("design.md")
    design, trust = (
        json.loads((tmp_path / n / "summary.json").read_text()) for n in ("design", "trust")
    )
    scans = pd.read_csv(tmp_path / "design" / "scans.csv").query("arm == 'best'")
    assert design["confirmed"]["meets_limits"]
    assert scans["overhead_percent"].quantile(0.95) <= 10
    assert design["confirmed"]["best"] < design["confirmed"]["start"]
    assert "registration.latency.sigma" in [factor["key"] for factor in trust["factors"]]


def test_the_guide_on_the_scanner(follow, tmp_path):
    printed = follow("scanner.md")
    assert "pmc.seq is mprage.seq with 65 navigators" in printed
    assert re.search(r"navigator_lead_time_ms +150 +yours", printed)
    assert "| Navigator | 366 | 750 | 384 |" in (tmp_path / "design.md").read_text(encoding="utf-8")
    assert (tmp_path / "loop" / "navigators.h5").exists()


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


def test_the_reference_is_what_the_code_says():
    # In a process of its own, because other tests add kinds.
    script = [sys.executable, "-X", "utf8", ROOT / "scripts" / "write_reference.py"]
    done = subprocess.run(script, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    assert done.stdout == text_of(ROOT / "docs/reference.md"), "run make reference"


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


@pytest.mark.parametrize("page", TOPICS, ids=lambda page: page.name)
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
        constants("twin.studies.fit.cohort", "MOST_TRACES"),
        [rowpair_scan._ROWS[-1], rowpair_scan._COLUMNS[-1]],
    ]
    table = text_of(ROOT / "docs/limits.md").partition("## The size of input")[2]
    stated = [
        [int(number.replace(",", "")) for number in re.findall(r"(?<!MINC )\b\d[\d,]*", cell)]
        for cell in re.findall(r"^\| An? .*? \| (.*) \|$", table, re.M)
    ]
    assert stated == expected
