"""The page's numbers, and the scenario that gives them again."""

import io
import tempfile
import zipfile

import numpy as np
import pytest

import twin
from twin.explore import pair, scanning
from twin.explore.curve import Curve
from twin.explore.outcomes import outcomes_of
from twin.metrics.table import RESIDUAL
from twin.report import colours
from twin.results import CommandResult


@pytest.fixture
def plan(tmp_path, monkeypatch):
    """This process as a worker."""
    monkeypatch.setattr(tempfile, "tempdir", None)
    (folder := tmp_path / "worker").mkdir()
    yield (plan := scanning.WorkerPlan(folder, (), 0, gives_way=False))
    scanning._set_up(plan).close()


def scanned(plan, page):
    return scanning.compared(plan, page.board.today, page.board.proposal, page.board.people)


def compared_again(page, found, folder):
    """What `twin compare` gives for the download, in another folder."""
    name, content = pair.saved(found.scenario, page.folder)
    folder.mkdir()
    if name == "design.zip":
        zipfile.ZipFile(io.BytesIO(content)).extractall(folder)
    else:
        (folder / name).write_bytes(content)
    assert str(folder.parent) not in (folder / "design.yaml").read_text()
    return twin.compare(folder / "design.yaml", jobs=0).summary


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("flair-7t", {}),
        ("flair-2d", {"lead_time_ms": 100, "policy.kind": "update"}),
        ("custom", {"sequence.ti_ms": 1200}),
        ("exam", {"rescan_uncorrected_percent": "null", "exam.scans.t1": "none"}),
    ],
)
def test_the_saved_scenario_gives_the_pages_numbers(start, plan, tmp_path, name, changes):
    page = start(name).set(subjects=2, **changes)
    found = scanned(plan, page)
    again = compared_again(page, found, tmp_path / "saved")
    assert [arm["figures"] for arm in again["arms"]] == [
        arm["figures"] for arm in found.summary["arms"]
    ]
    assert again["decision"]["surrogates"] == ["statistical"]
    assert not [name for arm in again["arms"] for name in arm["figures"] if "image" in name]


def test_each_side_is_its_own_design_on_the_same_people(start, plan):
    page = start().set(subjects=6, motion__kind="elderly", lead_time_ms=200).do("pin-uncorrected")
    today, proposal = scanned(plan, page).summary["arms"]
    keys = {"motion": "elderly", "registration": "statistical", "image": "none"}
    scans = twin.evaluate(
        twin.load("flair-7t", keys), [{"tracker": "none"}, {"lead_time_ms": 200}], 6, jobs=0
    )
    twin.shutdown()
    means_mm = scans.groupby("point")[RESIDUAL].mean().tolist()
    assert [arm["figures"][RESIDUAL]["mean"] for arm in (today, proposal)] == pytest.approx(
        means_mm, rel=1e-12
    )


def test_dropped_files_are_saved_with_the_scenario(start, plan, tmp_path, trace):
    page = start().drop_files("traces", {f"p{n}.csv": trace(n / 50) for n in range(1, 4)})
    page.drop_files("latency", {"log.csv": "latency_ms\n400\n"}).do("pin")
    found = scanned(plan, page.drop_files("latency", {"log.csv": "latency_ms\n40\n"}))
    arms = compared_again(page, found, tmp_path / "saved")["arms"]
    assert [arm["figures"]["late_percent"]["mean"] for arm in arms] == [100, 0]
    assert arms[1]["figures"] == found.summary["arms"][1]["figures"]


def test_a_saved_scenario_finds_the_files_of_the_one_it_started_from(start, plan, tmp_path):
    (site := tmp_path / "site").mkdir()
    (site / "log.csv").write_text("latency_ms\n400\n")
    (site / "own.yaml").write_text("registration.latency: {kind: log, path: log.csv}\nsubjects: 2")
    page = start(site / "own.yaml").set(registration__latency__kind="local-gpu")
    arms = compared_again(page, scanned(plan, page), tmp_path / "saved")["arms"]
    assert [arm["figures"]["late_percent"]["mean"] for arm in arms] == [100, 0]


def test_a_saved_scenario_opens_as_it_was_left(start, plan):
    page = start().set(subjects=2, lead_time_ms=500).do("pin").set(policy__kind="update")
    name, content = pair.saved(scanned(plan, page).scenario, page.folder)
    board = start("tof").drop_files("start", {name: content}).board
    assert (board.people, board.today.resolve().lead_time_ms) == (2, 500)
    assert [*pair.differences(board.today.resolve(), board.scenario)] == ["policy"]


def test_the_curve_passes_through_the_pages_own_answer(start, plan):
    keys = {"registration.latency": {"kind": "fixed", "ms": 100}, "subjects": 5}
    page = start("flair-7t", keys).set(lead_time_ms=100)
    found, curve = scanned(plan, page), Curve.of(page.board, page.shot)
    late_ms = max(ms for ms in curve.values_ms if ms < 100)
    assert late_ms > 80
    for ms in (late_ms, 100):
        assert ms in curve.values_ms
        curve.points[ms] = scanning.curve_point(plan, found.scenario, "", curve.key, ms)
    assert [point.late_percent for point in curve.scanned.values()] == [100, 0]
    own_mm = found.summary["arms"][1]["figures"][RESIDUAL]["mean"]
    assert curve.means_mm()[0][1] == pytest.approx(own_mm, rel=1e-9)


def test_no_gain_is_claimed_across_sequences_or_for_a_ruined_contrast(start, plan):
    page = start().set(subjects=5, sequence__kind="flair-3t")
    outcomes = outcomes_of(scanned(plan, page), page.board, "")
    assert [row.change is None for row in outcomes.rows[:2]] == [True, False]
    assert "motion" not in " ".join(headline.value for headline in outcomes.headlines)
    outcomes = outcomes_of(scanned(plan, page.do("back").set(sequence__ti_ms=2200)), page.board, "")
    assert not outcomes.is_sound
    assert {headline.colour for headline in outcomes.headlines} == {colours.FAINT}


def test_a_method_is_profiled_once_and_its_errors_are_saved(start, plan, monkeypatch):
    def profiled(source, samples):
        methods.append(source.resolve().registration.kind)
        errors = {"noise_mm": [0.5] * 3, "noise_deg": [0.5] * 3, "error_per_mm": 0.1}
        return CommandResult({"stand_in": errors})

    methods = []
    monkeypatch.setattr("twin.studies.profile.study.profile", profiled)
    monkeypatch.setattr(scanning, "_PROFILES", {})
    page = start().set(subjects=1, registration__kind="simpleitk")
    today, proposal = (
        arm["scenario"]["registration"] for arm in scanned(plan, page).summary["arms"]
    )
    assert (today["noise_mm"], proposal["noise_mm"]) == (None, [0.5] * 3)
    found = scanned(plan, page.set(lead_time_ms=400))
    assert (methods, "a profile of simpleitk" in found.surrogates[0]) == (["simpleitk"], True)


def test_scans_end_early_once_they_are_not_wanted(start, plan):
    page = start().set(subjects=3)
    plan.stop.touch()
    with pytest.raises(scanning.Superseded):
        scanned(plan, page)
    plan.stop.unlink()
    assert scanned(plan, page).summary["failed_scans"] == 0


def test_the_image_pair_of_an_exam_is_that_of_compare_after_a_rescan(start, plan):
    small = {"kind": "flair-7t", "matrix": [32, 32, 24], "echoes": 60}
    scans = {"a": {"rescan_above_mm": 0.001}, "b": {}}
    keys = {"sequence": small, "registration": "ideal", "subjects": 1, "exam": {"scans": scans}}
    page = start(keys | {"tracker": "none"}).set(subjects=1)
    shown = scanning.image_pair(plan, scanned(plan, page), "b", {}).arrays["b.image_plots"]
    study = twin.compare(keys | {"tracker": "none", "exam.scans.b.image": {}}, jobs=0)
    assert study.scans["a.rescan_percent"].tolist() == [100]
    np.testing.assert_equal(shown, study.arrays["b.image_plots"])
