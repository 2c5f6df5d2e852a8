import numpy as np
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

import twin
from twin.studies import pipeline, surrogates
from twin.studies.paired_sample import paired_sample
from twin.studies.statistics import spread_over

RESIDUAL = "residual_weighted_mm"
ARMS = {"imoco": {}, "soon": {"lead_time_ms": 500}, "off": {"tracker": "none"}}


@pytest.fixture
def rendered(quick):
    return quick | {"registration": "iterative", "subjects": 16}


@pytest.fixture
def surrogate_with(monkeypatch):
    """Makes every surrogate one with these errors."""

    def patch(**errors):
        def of(cell):
            return surrogates.ScanSurrogate("iterative", errors, surrogates._curves(cell.scenario))

        monkeypatch.setattr(surrogates, "surrogate_for", of)

    return patch


def test_any_first_few_of_a_spread_order_cover_the_range():
    values = np.random.default_rng(0).permutation(100)
    order = spread_over(values)
    assert sorted(order) == list(range(100))
    for count in (4, 8, 16):
        assert np.diff([0, *sorted(values[order[:count]]), 100]).max() <= 200 / count


def test_the_factor_is_right_and_its_margin_holds_where_errors_add_in_quadrature():
    """Calm subjects are then off by far more than the mean is."""
    rng, held, misses = np.random.default_rng(0), [], []
    for _ in range(300):
        quick = rng.lognormal(np.log(0.25), 0.8, 60)
        true = np.hypot(quick, 0.08) * rng.normal(1, 0.04, 60)
        is_pair = np.isin(np.arange(60), spread_over(quick, by_size=True)[:4])
        sample = paired_sample(quick, np.where(is_pair, true, np.nan), quick, is_length=True)
        misses.append(sample.factor * quick.mean() / true.mean() - 1)
        held.append(abs(misses[-1]) * true.mean() <= sample.margin(quick.mean()))
    assert abs(np.mean(misses)) < 0.015
    assert np.mean(held) >= 0.93
    whole = paired_sample(quick, true, quick, is_length=True)
    assert (whole.factor, whole.error) == pytest.approx((true.sum() / quick.sum(), 0))


def test_a_quick_comparison_is_within_its_margin_of_the_rendered_one(rendered):
    keys = rendered | {"arms": ARMS}
    quick, full = (twin.compare(keys, quick=is_quick, jobs=0) for is_quick in (True, False))
    alone = twin.compare(keys | {"registration": "statistical"}, jobs=0).scans[RESIDUAL]
    [check], scans = quick.summary["surrogate_checks"], quick.scans
    pairs = ~scans["surrogate"] & (scans["arm"] != "off")
    assert check["arms"] == ["imoco", "soon"]
    assert 4 <= check["rendered_scans"] == pairs.sum() <= 16
    expected = np.where(scans["surrogate"], check["factor"] * alone, full.scans[RESIDUAL])
    assert_allclose(scans[RESIDUAL], expected)
    for own, true in zip(quick.summary["arms"], full.summary["arms"], strict=True):
        assert own["scenario"] == true["scenario"]
        means = (arm["figures"][RESIDUAL]["mean"] for arm in (own, true))
        assert next(means) == pytest.approx(next(means), rel=check["margin"])
    assert f"{pairs.sum()} rendered scans checked it" in quick.summary["verdict"]
    assert "surrogate" not in full.summary["verdict"]
    assert "surrogate" not in full.scans


def test_the_error_of_the_correction_widens_the_intervals(rendered, traces):
    """With one movement and one latency, the subjects differ by tracking noise alone."""
    keys = rendered | {"motion": traces(1), "policy": "update", "subjects": 40}
    found = twin.compare(keys, {"registration.latency": "fixed"}, quick=True, jobs=0)
    [check], figure = found.summary["surrogate_checks"], found.summary["arms"][0]["figures"]
    chance = 2.02 * found.scans[RESIDUAL].sem()
    expected = np.hypot(chance, check["margin"] * figure[RESIDUAL]["mean"])
    assert expected > 1.3 * chance
    half = (figure[RESIDUAL]["mean_high"] - figure[RESIDUAL]["mean_low"]) / 2
    assert half == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("errors", [{"gain": 0.2}, {"failure_rate": 0.4}])
def test_where_they_disagree_every_scan_is_rendered(rendered, surrogate_with, errors):
    surrogate_with(**errors)
    keys, vary = rendered | {"subjects": 4}, {"policy.threshold_mm": [0.5, 1]}
    quick, full = (twin.sweep(keys, vary, quick=is_quick, jobs=0) for is_quick in (True, False))
    assert not quick.summary["surrogate_checks"][0]["agrees"]
    assert_frame_equal(quick.scans.drop(columns="surrogate"), full.scans)
    assert_frame_equal(quick.statistics, full.statistics)


def test_what_a_surrogate_cannot_show_is_rendered(rendered):
    notices, keys = [], rendered | {"subjects": 1}
    vary = {"navigator.shading": [0, 0.9]}
    found = twin.sweep(keys, vary, quick=True, jobs=0, notice=notices.append)
    assert found.summary["surrogate_checks"] == []
    assert found.scans[RESIDUAL].nunique() == 2
    assert notices == ["No surrogate will do for 2 of the 2 arms or points."]


def test_a_surrogate_does_not_stand_for_a_server_that_times_out():
    remote = {"kind": "remote", "method": "iterative", "latency": {"kind": "fixed", "ms": 300}}
    for timeout_ms, can in ((1000, True), (200, False)):
        scenario = twin.load({"registration": remote | {"timeout_ms": timeout_ms}})
        assert (not surrogates.why_no_surrogate(scenario)) == can


def test_a_long_study_names_the_quick_way_if_there_is_one(quick, monkeypatch):
    monkeypatch.setattr(pipeline, "_LONG_S", 0)
    # Each has more subjects than are scanned to time it.
    for registration, count, is_named in (("iterative", 3, True), ("statistical", 12, False)):
        notices, keys = [], quick | {"registration": registration, "subjects": count}
        twin.compare(keys, jobs=0, notice=notices.append)
        assert ("quick=True" in notices[0]) == is_named


def test_size_renders_a_few_scans_at_its_answer_and_corrects_the_residual(rendered):
    keys = rendered | {"registration": {"latency": {"kind": "fixed", "ms": 275}}}
    found = twin.size(keys, points=2, jobs=0)
    alone = twin.size(keys, {"registration": "statistical"}, points=2, jobs=0).summary
    [check], pairs = found.summary["surrogate_checks"], found.scans[~found.scans["surrogate"]]
    assert 4 <= check["rendered_scans"] <= 16
    assert {*zip(pairs["arm"], pairs["lead_time_ms"], strict=True)} == {("apply-next", 275)}
    least, uncorrected = (s["at_least_residual"] for s in (found.summary, alone))
    assert least["lead_time_ms"] == 275
    assert least[RESIDUAL] == pytest.approx(check["factor"] * uncorrected[RESIDUAL])
    assert "rendered scans checked it" in found.summary["answer"]


def test_with_no_surrogate_size_renders_all(rendered):
    keys = rendered | {"registration": {"latency": {"kind": "fixed", "ms": 275}}, "subjects": 1}
    found = twin.size(keys, points=0, surrogate=False, jobs=0)
    assert not found.summary["searched_with_surrogate"]
    real = twin.run(twin.load(keys, {"lead_time_ms": 275, "subject": 0})).summary
    assert found.summary["at_least_residual"][RESIDUAL] == pytest.approx(real[RESIDUAL])


def test_a_search_renders_the_people_who_decide_a_limit(rendered):
    keys = rendered | {"policy": "update", "subjects": 4}
    fresh = twin.evaluate(keys, subjects=range(4, 24), jobs=0)[RESIDUAL]
    twin.shutdown()
    for share, is_met in ((1.001, True), (0.999, False)):
        limit = f"{RESIDUAL}.max<={share * fresh.max():.6f}"
        found = twin.optimise(keys, {"lead_time_ms": [0, 300]}, limits=[limit], confirm=20, jobs=0)
        [judged] = found.summary["confirmed"]["limits"]
        assert (judged["met"], judged["best"]) == (is_met, pytest.approx(fresh.max()))
        assert found.scans["surrogate"].sum() >= 10


def test_a_search_says_when_its_surrogate_was_wrong(rendered, surrogate_with):
    surrogate_with(noise_mm=1)
    found = twin.optimise(rendered | {"subjects": 4}, {"late": ["drop", "wait"]}, confirm=6, jobs=0)
    assert not found.scans["surrogate"].any()
    assert any("may have missed a better design" in text for text in found.summary["warnings"])
