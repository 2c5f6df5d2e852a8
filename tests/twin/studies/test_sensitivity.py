import json
import re

import numpy as np
import pytest

import twin
from twin.studies import pipeline
from twin.studies.sensitivity import stages, study
from twin.studies.sensitivity.factors import assumed_factors

FIXED = {"kind": "ideal", "latency": {"kind": "fixed", "ms": 50}}


@pytest.fixture
def drift(quick):
    motion = {"kind": "synthetic", "parts": [{"kind": "drift", "mm_per_min": [6, 0, 0]}]}
    return quick | {"motion": motion, "registration": FIXED, "subjects": 1}


def keys_of(scenario, overrides=None):
    return {f.key for f in assumed_factors(twin.load(scenario, overrides), ["repeats"])}


def test_a_drift_gives_speed_times_pose_age_and_an_unused_value_nothing(drift):
    vary = {
        "motion.parts.0.mm_per_min.0": "3..12",
        "lead_time_ms": (100, 700),
        "navigator.snr": "10..80",
        "navigator.after_delay_ms": "0..500",
    }
    found = twin.sensitivity(drift, vary, only=True, metric="budget_mm.pose_age", jobs=0).summary
    assert [(f["key"], f["low"], f["high"]) for f in found["factors"][:2]] == [
        ("motion.parts.0.mm_per_min.0", 3, 12),
        ("lead_time_ms", 100, 700),
    ]
    # From the middle of a navigator of 350 ms to the train.
    effects = [factor["effect"] for factor in found["factors"]]
    assert effects[:2] == pytest.approx([9 / 60 * (0.175 + 0.3), 6 / 60 * 0.6], rel=1e-3)
    assert effects[2:] == [0, 0]
    assert found["ranking_holds"] is None
    assert min(draws := found["joint"]["values"]["base"]) > 3 / 60 * 0.275
    assert np.median(draws) < max(draws) < 12 / 60 * 0.875


@pytest.mark.parametrize(("high_ms", "holds"), [(90, True), (200, False)])
def test_a_ranking_that_was_built_to_flip(drift, high_ms, holds):
    """The short lead time has younger poses, until the latency passes it."""
    arms = {"long": {"lead_time_ms": 400}, "short": {"lead_time_ms": 100}}
    vary = {"registration.latency.ms": (20, high_ms), "motion.scale": (0.5, 2)}
    found = twin.sensitivity(
        drift | {"arms": arms}, vary, only=True, metric="residual_rms_mm", draws=4, jobs=0
    ).summary
    assert (found["ranking"], found["ranking_holds"]) == (["short", "long"], holds)
    assert [f["key"] for f in found["factors"] if f["overturns"]] == [*vary][: not holds]
    assert ("latency.ms = 200 puts long below short" in found["verdict"]) != holds


def test_values_that_overturn_a_ranking_only_together(drift):
    arms = {"long": {"lead_time_ms": 400}, "short": {"lead_time_ms": 100}}
    vary = {"registration.latency.ms": (50, 95), "navigator.recon_ms": (0, 45)}
    found = twin.sensitivity(
        drift | {"arms": arms}, vary, only=True, metric="residual_rms_mm", draws=8, jobs=0
    ).summary
    assert not found["ranking_holds"]
    assert "No single value overturns it" in found["verdict"]


def test_an_end_that_does_not_fit_is_drawn_in(drift):
    found = twin.sensitivity(drift, {"sequence.ti_ms": "400..1600"}, only=True, jobs=0).summary
    assert found["factors"][0]["low"] == pytest.approx(10 + 350 + 300, abs=10)
    assert "sequence.ti_ms = 400 cannot be played" in found["warnings"][0]


def test_only_assumed_values_that_the_scenario_uses_are_varied():
    usual = keys_of({})
    assert {"sequence.ti_ms", "motion.jerk_duration_s", "registration.latency.sigma"} <= usual
    assert {"navigator.neck.lag", "navigator.standard_snr"} <= usual
    assert "sequence.tr_ms" not in usual
    stated = {"sequence.ti_ms": 1500, "motion.jerk_duration_s": 0.3, "navigator.neck": "none"}
    assert not keys_of({}, stated) & {*stated, "navigator.neck.lag"}
    assert keys_of(twin.load({}).resolved()) == usual
    camera = keys_of({"tracker": "marker-camera"})
    assert {"tracker.latency_ms", "tracker.calibration_error.shift_mm"} <= camera
    assert not [key for key in camera if re.match("navigator|registration|tracker.rate_hz", key)]


def test_the_command_varies_everything_and_its_report_is_drawn_again(quick, cli, tmp_path):
    (tmp_path / "mine.yaml").write_text(json.dumps(quick | {"subjects": 2}))
    result = cli("sensitivity", "mine.yaml", "--draws=2", "--jobs=0", "--out=out", "--json")
    found = json.loads(result.stdout)
    assert {factor["key"] for factor in found["factors"]} == keys_of(quick)
    first = (report := tmp_path / "out" / "report.html").read_text()
    assert re.findall("<h2>(.*)</h2>", first)[-1] == "What is most worth measuring"
    report.unlink()
    assert cli("report", "out").exit_code == 0
    assert report.read_text() == first


def test_small_factors_meet_few_subjects_and_the_leaders_are_the_same(quick, monkeypatch):
    keys = quick | {"subjects": 20}
    found = twin.sensitivity(keys, draws=0, jobs=0).summary
    monkeypatch.setattr(stages, "_FIRST_SUBJECTS", 20)
    whole = twin.sensitivity(keys, draws=0, jobs=0).summary
    assert found["factors"][:5] == whole["factors"][:5]
    assert found["scans"] < 0.85 * whole["scans"]
    swings = {factor["key"]: factor["swing"] for factor in whole["factors"]}
    for factor in found["factors"]:
        assert factor["nominal"] == pytest.approx(whole["values"]["base"])
        assert factor["subjects"] == 20 or swings[factor["key"]] < whole["factors"][4]["swing"] / 2


@pytest.mark.parametrize(("motion", "are_small"), [("child", True), ("still", False)])
def test_what_a_surrogate_cannot_show_is_first_rendered_together(
    quick, monkeypatch, motion, are_small
):
    """A still head has no residual but that of tracking, so there those values do matter."""
    hidden = ["navigator.jaw.moves_per_min", "navigator.jaw.move_s"]

    def some(scenario, metrics):
        seen = ("motion.jerk", "motion.scale", "sequence.dummy_shots", *hidden)
        return [f for f in assumed_factors(scenario, metrics) if f.key.startswith(seen)]

    monkeypatch.setattr(study, "assumed_factors", some)
    keys = quick | {"registration": "iterative", "motion": motion, "subjects": 4}
    found = twin.sensitivity(keys, draws=0, jobs=0).summary
    assert (found["screened"] and found["screened"]["keys"]) == (hidden if are_small else None)
    assert {f["rendered"] for f in found["factors"] if f["key"] in hidden} == {not are_small}


def test_a_surrogate_is_not_scanned_at_the_ends_of_what_it_cannot_see(quick, monkeypatch):
    scanned, measure = set(), pipeline.measure

    def noted(scan, wanted):
        scanned.add((scan.scenario.navigator.shading, scan.scenario.navigator.standard_snr))
        return measure(scan, wanted)

    monkeypatch.setattr(pipeline, "measure", noted)  # Rendered scans do not pass through it.
    keys = quick | {"sequence": {"kind": "flair-7t", "shots": 2}, "registration": "iterative"}
    vary = {"navigator.shading": (0, 0.9), "navigator.standard_snr": (20, 80)}
    twin.sensitivity(keys | {"subjects": 1}, vary, only=True, jobs=0)
    assert scanned == {(0.3, 20), (0.3, 40), (0.3, 80)}


def test_what_a_surrogate_cannot_show_is_varied_with_the_real_method(quick):
    keys = quick | {"sequence": {"kind": "flair-7t", "shots": 2}, "registration": "iterative"}
    vary = {"navigator.shading": (0, 0.9), "motion.scale": (1, 2)}
    found = twin.sensitivity(keys | {"subjects": 1}, vary, only=True, jobs=0).summary
    assert {f["key"]: (f["rendered"], f["swing"] > 0) for f in found["factors"]} == {
        "navigator.shading": (True, True),
        "motion.scale": (False, True),
    }


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--metric residual", "unknown metric"),
        ("--vary motion.scale=2..1", "the range is empty"),
        ("--vary motion.scale=1,2", "KEY=LOW..HIGH"),
        ("--vary motion.scal=1..2", "did you mean scale"),
        ("--only", "needs a range"),
        ("--set subjects=900000", "the limit is 1,000,000"),
    ],
)
def test_a_bad_request_is_refused(words, message, cli, tmp_path):
    result = cli("sensitivity", "flair-7t", "--set=registration=ideal", *words.split())
    assert (result.exit_code, list(tmp_path.iterdir())) == (2, [])
    assert message in result.output
