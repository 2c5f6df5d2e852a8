"""Today against a proposal, and the one page that shows it."""

import html
import re
from pathlib import Path

import numpy as np
import pytest

import twin
from twin.metrics.table import RESIDUAL
from twin.studies.decision.changes import gain_in
from twin.studies.statistics import Statistic

MOTION, TIME = f"{RESIDUAL}.mean", "scan_time_s.mean"
KEYS = {
    "sequence": {"kind": "flair-7t", "shots": 12},
    "registration": "statistical",
    "motion": {"kind": "child", "scale": 2},
    "subjects": 12,
}
ARMS = {"plain": {"tracker": "none"}, "still": {"motion": "still"}, "updates": {"policy": "update"}}


def compare(arms, overrides=None, **options):
    return twin.compare(KEYS | {"arms": arms}, overrides, jobs=0, **options)


def by_arm(result, metric):
    return result.scans.pivot(index="subject", columns="arm", values=metric)


def text_of(page):
    body = re.sub("<img[^>]*>", "", page.partition("<body")[2])
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", body)).split())


@pytest.fixture(scope="module")
def study():
    return compare(ARMS)


def test_the_proposal_is_the_best_design_and_never_a_stiller_patient(study):
    decision, means = study.summary["decision"], by_arm(study, RESIDUAL).mean()
    assert means.idxmin() == "still"
    assert (decision["today"], decision["proposal"]) == ("plain", "updates")
    gain = f"{1 - means['updates'] / means['plain']:.0%} less motion"
    page = text_of(study.one_page())
    assert "Change to “updates”" in page
    assert gain in page
    assert gain in study._repr_html_()
    assert "surrogate (statistical)" in page
    assert "Neither it nor SSIM is diagnostic quality" in page


def test_arms_that_are_named_after_their_roles_are_not_quoted():
    page = text_of(compare({"today": ARMS["plain"], "proposal": ARMS["updates"]}).one_page())
    assert "Change to the new design With the new design in place of the present design" in page


def test_a_sweep_does_not_count_calmer_patients_as_a_gain():
    def answer(vary):
        return twin.sweep(KEYS, vary, jobs=0).document().answer

    policies = {"policy": ["none", "update"]}
    gain = re.search(r"\d+% less motion \(.*?\)", answer({"motion.scale": [2]} | policies))[0]
    assert gain in answer({"motion.scale": [2, 0.5]} | policies)
    assert not answer({"motion.scale": [2, 0.5]})


def test_a_new_tracker_brings_every_value_that_it_uses(study):
    settings = study.summary["decision"]["settings"]
    assert settings["tracker.kind"] == {"today": "none", "proposal": "navigator"}
    assert settings["lead_time_ms"] == {"proposal": 300}
    assert "policy.threshold_mm" not in settings  # `update` repeats nothing.


def test_the_assumptions_rest_on_the_studys_own_scans(study):
    patients, *terms = study.summary["decision"]["assumptions"]
    residuals = by_arm(study, RESIDUAL)[["plain", "updates"]]
    calm = residuals.loc[residuals.sum(axis=1).nsmallest(6).index].mean()
    assert [*patients["found"]["calm"].values()] == pytest.approx(calm.tolist())
    assert patients["assumed"] is None  # The scale is stated.
    own = study.scans.query("arm == 'updates'")
    budget = own[[f"budget_mm.{t}" for t in ("pose_age", "in_train", "registration")]].mean()
    found = {f"budget_mm.{term['topic']}": term["found"]["mm"] for term in terms}
    assert [*found] == budget.nlargest(2).index.tolist()
    assert [*found.values()] == pytest.approx(budget.nlargest(2).tolist())


def test_a_named_proposal_is_shown_though_it_loses_to_a_named_today():
    arms = {name: ARMS[name] for name in ("plain", "updates")}
    found = compare(arms, today="updates", proposal="plain")
    decision = found.summary["decision"]
    assert found.summary["arms"][0]["arm"] == "updates"
    assert (decision["gain_in"], decision["changes"][MOTION]["outcome"]) == (None, "worse")
    assert "“plain” does not clearly beat “updates”" in text_of(found.one_page())


@pytest.mark.parametrize(
    ("named", "message"),
    [
        ({"today": "nope"}, "today='nope': name an arm; the scenario has plain, still, updates"),
        ({"proposal": "plain"}, "that arm is today's design, which is the first unless `today`"),
    ],
)
def test_a_wrong_name_is_refused(named, message):
    with pytest.raises(twin.InputError, match=message):
        compare(ARMS, **named)


@pytest.mark.parametrize(
    ("arms", "subjects", "advice"),
    [
        ({"a": {}, "b": {}}, 6, "“b” does not clearly beat “a”"),
        ({"a": {}, "b": {}, "c": {}}, 5, "Nothing that was tried clearly beats “a”"),
        (ARMS, 3, "Too few subjects to decide"),
        ({"a": {}, "b": {"sequence": {"kind": "t2-space"}, "tracker": "none"}}, 5, "Nothing was"),
        ({}, 2, "The design as it stands"),
    ],
)
def test_no_gain_is_claimed_without_an_interval_for_it(arms, subjects, advice):
    document = compare(arms, {"subjects": subjects}).document()
    assert document.sheet.advice.startswith(advice)
    assert "less" not in document.answer + str(document.headlines)


def test_the_best_of_many_must_beat_today_by_more_than_one_that_was_named():
    """More rivals that are no better raise the bar, and leave the best one's interval alone."""
    arms = {f"long {n}": {"lead_time_ms": 1000 + n} for n in range(8)}
    arms["a"] = {"lead_time_ms": 330}
    picked, named = (
        compare(arms, {"subjects": 8}, proposal=name).summary["decision"] for name in (None, "a")
    )
    assert picked["changes"] == named["changes"]
    assert (picked["rivals"], picked["may_be_chance"]) == (8, True)
    assert (named["gain_in"], named["may_be_chance"]) == (MOTION, False)


@pytest.mark.parametrize(("most_mm", "gain"), [(0.04, TIME), (0.06, None)])
def test_a_quicker_design_wins_only_if_it_cannot_leave_5_percent_more_motion(most_mm, gain):
    changes = {
        MOTION: {"today": 1, "low": -0.1, "high": most_mm, "outcome": "unclear"},
        TIME: {"today": 500, "low": -40, "high": -20, "outcome": "better"},
    }
    assert gain_in(changes, {Statistic.named(name): 1 for name in changes}) == gain


def test_an_exams_page_moves_the_limit_and_the_set_up():
    scans = {"a": {}, "b": {"sequence": {"kind": "flair-7t", "shots": 8}}}
    exam = {"slot_min": 5.5, "setup_min": 1, "scans": scans}
    arms = {"plain": ARMS["plain"], "imoco": {"exam.scans.b.policy.max_repeats": 2}}
    found = compare(arms, {"exam": exam, "rescan_above_mm": 1.5})
    decision = found.summary["decision"]
    limit, setup = (entry["found"]["moved"] for entry in decision["assumptions"][1:])
    over = np.mean([by_arm(found, f"{scan}.{RESIDUAL}") > 1.2 for scan in scans], axis=(0, 1))
    assert [limit["proposal"], limit["today"]] == pytest.approx(100 * over)
    succeed = (by_arm(found, "exam_time_min") <= 3.5) * by_arm(found, "all_usable_percent")
    assert [setup["proposal"], setup["today"]] == pytest.approx(succeed.mean().tolist())
    assert 0 < setup["today"] < decision["changes"]["usable_in_slot_percent.mean"]["today"]
    caps = [decision["settings"][f"exam.scans.{scan}.policy.max_repeats"] for scan in scans]
    assert caps == [{"proposal": 6}, {"proposal": 2}]
    minutes = by_arm(found, "exam_time_min").mean()
    assert decision["changes"]["expected_time_s.mean"]["difference"] == pytest.approx(
        60 * (minutes["imoco"] - minutes["plain"])
    )
    assert "A hard patient" in found.document().sheet.picture.plot.figure().axes[1].get_title()


def test_size_sets_the_scenarios_lead_time_against_its_answer():
    keys = KEYS | {"registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": 40.04}}}
    found = twin.size(keys | {"policy": "update", "subjects": 5}, points=0, jobs=0)
    decision = found.summary["decision"]
    assert decision["settings"]["lead_time_ms"] == {"today": 300, "proposal": 40.1}
    points = [{"lead_time_ms": ms, "policy": "update"} for ms in (300, 40.1)]
    scans = twin.evaluate(keys, points, decision["subjects"], jobs=0)
    twin.shutdown()
    change = decision["changes"][MOTION]
    means = scans.groupby("point")[RESIDUAL].mean().tolist()
    assert [change["today"], change["proposal"]] == pytest.approx(means)
    assert found.document().sheet.advice == "Set the lead time to 40.1 ms"


@pytest.mark.parametrize(
    ("start", "limits", "advice"),
    [
        ("none", [], "Change to the design that was found"),
        ("update", [], "No clear gain over today's design"),
        ("none", [f"{RESIDUAL}<=0.001"], "No design is confirmed to meet the limits"),
    ],
)
def test_a_search_proposes_only_what_fresh_subjects_confirm(start, limits, advice):
    keys = KEYS | {"policy": start, "subjects": 4}
    found = twin.optimise(keys, {"policy": ["none", "update"]}, limits=limits, confirm=8, jobs=0)
    assert found.document().sheet.advice == advice


def test_the_one_page_is_saved_redrawn_and_replaced_with_its_result(study, cli):
    page = study.save("out") / "one-page.html"
    assert page.read_text(encoding="utf-8") == study.one_page()
    page.unlink()
    assert cli("report", "out").exit_code == 0
    assert page.read_text(encoding="utf-8") == study.one_page()
    assert "one-page.html" not in twin.load_result("out").files
    (other := twin.check(KEYS)).save("out", force=True)
    assert not Path("out/one-page.html").exists()
    with pytest.raises(twin.InputError, match="no one page"):
        other.one_page()
