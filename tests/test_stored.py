"""What users stored with each released format still opens. Never rewrite tests/stored."""

import html
import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import yaml

import twin
from twin.api.saved import redraw
from twin.metrics.residuals import metrics_of
from twin.report.documents import DOCUMENTS
from twin.scan.result import ScanResult
from twin.scenario.source import source_of
from twin.storage.migrations import FORMAT

FORMATS = sorted((Path(__file__).parent / "stored").iterdir())
FOLDERS = [path.parent for stored in FORMATS for path in sorted(stored.glob("*/summary.json"))]
RUNS = [folder for folder in FOLDERS if folder.name.startswith("run")]


def name_of(path):
    return f"{path.parent.name}/{path.name}"


@pytest.mark.parametrize("stored", FOLDERS, ids=name_of)
def test_stored_results_are_drawn_again(stored, tmp_path):
    folder = shutil.copytree(stored, tmp_path / stored.name)
    redraw(folder)
    summary, page = json.loads((folder / "summary.json").read_text()), folder / "report.html"
    text = html.unescape(page.read_text(encoding="utf-8"))
    assert summary.get("verdict", "<h1>").partition(" Assumed: ")[0] in text
    assert (folder / "one-page.html").exists() == bool(summary.get("decision"))


def test_the_format_of_this_release_has_a_sample_of_every_kind_of_folder():
    summaries = [json.loads(path.read_text()) for path in FORMATS[-1].glob("*/summary.json")]
    without_folders = {"check", "export", "trace", "register"}
    assert {summary["format"] for summary in summaries} == {FORMAT}
    assert {summary["command"] for summary in summaries} == DOCUMENTS.keys() - without_folders


@pytest.mark.parametrize(
    "path", [*(run / "scenario.yaml" for run in RUNS), FORMATS[0] / "scenario.yaml"], ids=name_of
)
def test_a_stored_scenario_gives_its_stored_figures(path):
    """Format 2 has a child, a slow trace, a trace at the TR's rate, and a camera. Format 3 adds
    slices, and two trains a shot with a group of navigators between them."""
    then = json.loads(
        next(path.parent.glob("summary.json"), FORMATS[0] / "run/summary.json").read_text()
    )
    now = twin.run(path).summary
    for key in ("shots", "repeats", "scan_time_s", "residual_rms_mm"):
        assert now[key] == pytest.approx(then[key], abs=1e-9)


def test_a_stored_exam_gives_its_stored_figures_and_its_rescan():
    then = twin.load_result(FORMATS[2] / "exam")
    now = twin.run(FORMATS[2] / "exam" / "scenario.yaml")
    assert list(then.scans) == list(now.scans) == ["first", "second"]
    assert then.summary["second.rescan_percent"] == 100
    for key in ("exam_time_min", "repeats", "second.rescan_percent", "second.residual_kept_mm"):
        assert now.summary[key] == pytest.approx(then.summary[key], abs=1e-9)


def test_stored_weights_register_as_they_did():
    """The scenario names the model in `train`. Single precision rounds differently elsewhere."""
    then = twin.load_result(FORMATS[2] / "rendered").record.measurements.estimate
    now = twin.run(FORMATS[2] / "rendered" / "scenario.yaml").record.measurements.estimate
    assert now == pytest.approx(then, abs=1e-3)


@pytest.mark.parametrize(
    ("stored", "sampling"), [(FORMATS[1], "random"), (FORMATS[2], "spread")], ids=["2", "3"]
)
def test_a_stored_design_and_a_stored_population_keep_their_people(stored, sampling):
    then = pd.read_csv(stored / "optimise" / "scans.csv").query("arm == 'best'")
    now = twin.evaluate(stored / "optimise" / "best.yaml", subjects=then["subject"], jobs=0)
    twin.shutdown()
    assert now["residual_weighted_mm"].tolist() == pytest.approx(
        then["residual_weighted_mm"].tolist()
    )
    assert twin.load(stored / "fit" / "population.yaml").sampling == sampling
    assert twin.load(stored / "scenario.yaml").sampling == "spread"  # A person wrote that one.


def test_the_arms_of_a_format_2_scenario_keep_their_playback():
    trace = {"kind": "file", "path": FORMATS[1] / "traces" / "s1.csv"}
    arm = source_of({"format": 2, "arms": {"trace": {"motion": trace}}}).arm("trace").resolve()
    assert (arm.motion.between_samples, arm.motion.at_navigators) == ("linear", "if-same-rate")


def test_a_saved_mprage_keeps_its_packed_lines_and_its_one_dummy_shot():
    keys = yaml.safe_load((FORMATS[0] / "run" / "scenario.yaml").read_text())
    keys["sequence"] |= {"kind": "mprage-3t", "readout": "gre", "echoes": 100, "shots": None}
    keys["sequence"] |= {"matrix": [256, 256, 176], "acceleration": [2, 1], "calibration_lines": 32}
    protocol = twin.load(keys).sequence.protocol()
    # 144 phase lines of 176 partitions, in trains of 100.
    assert (protocol.shots, protocol.dummy_shots, protocol.echo_spacing_us) == (254, 1, 5000)
    with pytest.raises(twin.InputError, match="pack_lines"):
        twin.load(keys | {"format": 2})


def test_a_scenario_is_saved_in_format_3_with_null_for_what_was_not_stated():
    saved = twin.load({"registration": "statistical"}).resolved()
    assert saved["format"] == 3
    assert saved["navigator"]["snr"] is saved["registration"]["noise_mm"] is None
    assert twin.load(saved).resolved() == saved


@pytest.mark.parametrize("stored", RUNS, ids=name_of)
def test_a_stored_record_gives_its_stored_metrics(stored):
    run = ScanResult.load(stored)
    found = metrics_of(run.record, run.scenario["tolerance_mm"])
    assert found.pop("tracking_lost") is False
    for key, value in found.items():
        assert value == pytest.approx(run.summary[key], abs=1e-9), key
