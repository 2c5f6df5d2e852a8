"""Every command and snippet of the guide runs, and gives what its page says."""

import contextlib
import io
import json
import math
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import twin
from twin.cli.app import app
from twin.studies.execution.executors import InProcess

ROOT = Path(__file__).parents[1]
GUIDE = ROOT / "docs" / "guide"


def blocks_of(name):
    """The language and the code of each block, with continued lines joined."""
    page = (GUIDE / name).read_text(encoding="utf-8").replace("\\\n", "")
    return re.findall(r"```(\w*)\n(.*?)```", page, re.DOTALL)


def download_from_live_page(words):
    """Serves the page, and saves its scenario as a reader would."""
    command = [sys.executable, "-m", "twin", "explore", *words, "--no-browser", "--jobs", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\S+", server.stdout.readline())[0]
            with build_opener(ProxyHandler({})).open(f"{address}download/scenario") as reply:
                Path(reply.headers.get_filename()).write_bytes(reply.read())
        finally:
            server.terminate()


@pytest.fixture
def follow(tmp_path, monkeypatch, own_kinds):
    """Runs a page in a copy of examples/, and gives what it printed.

    All but the live page and the shell's commands run in this process, which saves seconds each.
    """
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("twin.studies.pipeline._open_workers", lambda *_: InProcess())

    def run_command(line):
        match shlex.split(line):
            case ["twin", "explore", *words]:
                download_from_live_page(words)
            case ["twin", *words]:
                done = CliRunner().invoke(app, words)
                assert done.exit_code == 0, done.output
                print(done.stdout)  # noqa: T201
            case ["python", script]:
                runpy.run_path(script, run_name="__main__")
            case _:
                if not shutil.which("sh"):
                    pytest.skip("this command needs a POSIX shell")
                subprocess.run(["sh", "-ec", line], check=True)

    def run(name):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            for language, code in blocks_of(name):
                if language == "yaml":
                    assert any(code in file.read_text() for file in tmp_path.glob("*.yaml"))
                elif language == "python":
                    with own_kinds():
                        exec(code, {})
                else:
                    for line in code.splitlines():
                        with own_kinds():
                            run_command(line)
        return printed.getvalue()

    return run


def summary_in(folder):
    return json.loads(Path(folder, "summary.json").read_text(encoding="utf-8"))


def means_in(folder):
    return pd.read_csv(Path(folder, "scans.csv")).groupby("arm").mean(numeric_only=True)


def test_every_page_is_followed_here_and_listed_in_the_index():
    pages = sorted(page.name for page in GUIDE.glob("*.md"))
    assert sorted(re.findall(r'follow\("(.*?)"\)', Path(__file__).read_text())) == pages
    index = (GUIDE.parent / "README.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"\(guide/(.*?)\)", index)) == pages


def test_a_first_scan(follow):
    printed, first = follow("first-scan.md"), summary_in("first")
    assert first["residual_weighted_mm"] < first["uncorrected_weighted_mm"] / 3
    assert f"{first['uncorrected_weighted_mm']:.2f} mm" in printed
    assert Path("motion.png").exists()
    calm = twin.run("flair-7t", {"tracker": "none", "image": "none", "subject": 0}).summary
    assert round(first["uncorrected_weighted_mm"] / calm["residual_weighted_mm"], -1) == 10


def test_what_if(follow):
    follow("explore.md")
    today = pd.read_csv("what-if/scans.csv")["residual_weighted_mm"]
    assert len(today) == 40
    short = twin.evaluate("design.yaml", [{"lead_time_ms": 200}], subjects=10, jobs=0)
    twin.shutdown()
    assert short["late_percent"].min() == 100
    assert short["residual_weighted_mm"].mean() > 1.5 * today[:10].mean()
    assert twin.check("design.yaml").summary["max_lead_time_ms"] == 1125
    templates = "".join(path.read_text("utf-8") for path in ROOT.glob("twin/explore/templates/*"))
    buttons = re.findall(r"\*\*(.*?)\*\*", (GUIDE / "explore.md").read_text("utf-8"))
    assert [button in templates for button in buttons] == [True] * 4


def test_sequences(follow):
    printed = follow("sequence.md")
    assert printed.count("No errors found") == 2
    assert "4:30 (270 s)" in printed  # 2 concatenations of 224 / 16 shots and a dummy, at TR 9 s.
    assert re.search(r"warning: .* late", printed)
    assert "outweighs the residual" in printed
    assert summary_in("swi")["overhead_percent"] > 100 * 400 / 2800
    assert summary_in("promo")["overhead_s"] == pytest.approx(3.2 * summary_in("promo")["repeats"])


def test_lead_times(follow):
    printed, summary = follow("lead-time.md"), summary_in("per-train")
    log_ms = np.sort(np.loadtxt("latencies.csv", skiprows=1))
    assert summary["lead_time_ms"] == pytest.approx(log_ms[989] + 20)
    best_ms = float(re.match(r"Set the lead time to ([\d.]+) ms", summary["verdict"])[1])
    assert best_ms >= log_ms[979] + 20
    assert summary["max_lead_time_ms"] == 900 - 10 - 264
    quoted = re.findall(r"^\| ([\d.]+ ms) \|", (GUIDE / "lead-time.md").read_text(), re.M)
    assert [figure in printed for figure in quoted] == [True] * 3
    assert "the log is too short" in summary_in("per-scan")["verdict"]


def test_policies(follow):
    follow("policy.md")
    scans = pd.read_csv("thresholds/scans.csv")
    assert len(scans) == 12 * 4 * 3
    repeats = scans.query("arm == 'imoco'").groupby("policy.threshold_mm")["repeats"].sum()
    assert repeats[0.5] > repeats[1] > repeats[2]


def test_trackers(follow):
    follow("tracker.md")
    means = means_in("trackers")
    assert means["residual_weighted_mm"].idxmax() == "none"
    assert means["overhead_percent"].idxmax() == "navigator"


def test_an_exam_and_its_images(follow):
    follow("exam.md")
    assert means_in("slot")["usable_in_slot_percent"].idxmax() == "navigators"
    assert "for 100 patients" in summary_in("slot")["verdict"]
    assert means_in("images")["image_ssim"].idxmax() == "navigators"


def test_replay(follow):
    follow("replay.md")
    found = summary_in("replay")
    assert found["agreement"] < 1
    assert found["threshold_range_mm"][0] <= 0.6 <= found["threshold_range_mm"][1]


def test_designs(follow, monkeypatch):
    # Choosing among the forms of the population takes ten seconds, and the fit's own tests do it.
    monkeypatch.setattr("twin.studies.fit.cohort.CHOICES", {})
    follow("design.md")
    confirmed = summary_in("design")["confirmed"]
    scans = pd.read_csv("design/scans.csv").query("arm == 'best'")
    assert [(limit["start_met"], limit["met"]) for limit in confirmed["limits"]] == [(False, True)]
    assert scans["overhead_percent"].quantile(0.95) <= 10
    assert confirmed["best"] < 1.1 * confirmed["start"]
    assert "100 patients" in Path("design/one-page.html").read_text(encoding="utf-8")
    factors = [factor["key"] for factor in summary_in("trust")["factors"]]
    assert "registration.latency.sigma" in factors


def test_the_server_and_the_scanners_file(follow):
    printed = follow("scanner.md")
    assert pd.read_csv("lab/latency.csv")["latency_ms"].min() > 0
    assert "pmc.seq is mprage.seq with 65 navigators" in printed
    assert re.search(r"navigator_lead_time_ms +150 +yours", printed)
    assert "| Navigator | 366 | 750 | 384 |" in Path("design.md").read_text(encoding="utf-8")


def test_plugins(follow):
    follow("plugins.md")
    assert means_in("still")["residual_rms_mm"].idxmin() == "deadband"
    # The pilot tone misses a tenth of a sine of 2 mm, and its noise is smaller than that.
    missed_mm = 0.1 * 2 / math.sqrt(2)
    assert missed_mm < summary_in("sway")["residual_rms_mm"] < 2 * missed_mm
    for name in ("deadband.py", "centroid.py", "sway.py", "pilot_tone.py"):
        assert len(Path(name).read_text().splitlines()) < 30
