"""The statistical registration and the latency models."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import stats

import twin
from motion_models.poses import from_euler, to_euler
from twin.registration import latency
from twin.registration.interface import Result
from twin.registration.settings import KINDS


def test_statistical_applies_gain_bias_and_noise_to_each_axis():
    keys = {"gain": 0.5, "bias_mm": [0, 1, 0], "noise_mm": [0.1, 0.2, 0], "noise_deg": 0.3}
    method = KINDS.parse({"kind": "statistical", **keys}).build(np.random.default_rng(0))
    navigator = SimpleNamespace(true_pose=lambda: from_euler([4, 0, 0, 0, 0, 2]))
    found = to_euler(np.array([method.register(navigator).pose for _ in range(4000)]))
    assert found.mean(axis=0) == pytest.approx([2, 1, 0, 0, 0, 1], abs=0.02)
    assert found.std(axis=0) == pytest.approx([0.1, 0.2, 0, 0.3, 0.3, 0.3], rel=0.05)


def draws(keys, result=None):
    model = latency.KINDS.parse(keys).build(np.random.default_rng(0))
    return np.array([model.draw_ms(result, 0) for _ in range(4000)])


def test_the_default_latency_has_the_reported_range_as_its_central_95_percent():
    assert np.percentile(draws({}), [2.5, 97.5]) == pytest.approx([250, 300], abs=1.5)


def test_a_uniform_latency_is_uniform():
    found = draws({"kind": "uniform", "low_ms": 10, "high_ms": 30})
    assert stats.kstest(found, stats.uniform(10, 20).cdf).pvalue > 0.01


def test_a_logged_latency_draws_the_entries_of_its_log(tmp_path):
    (tmp_path / "log.txt").write_text("10\n20\n20\n20\n")
    found = draws({"kind": "log", "path": tmp_path / "log.txt"})
    assert set(found) == {10, 20}
    assert found.mean() == pytest.approx(17.5, abs=0.3)


def test_latencies_that_read_the_result():
    result = Result(None, iterations=4, elapsed_ms=7.5)
    assert set(draws({"kind": "per-iteration", "base_ms": 5, "ms": 10}, result)) == {45}
    assert set(draws("measured", result)) == {7.5}


@pytest.mark.parametrize("kind", ["measured", "per-iteration"])
def test_a_surrogate_refuses_a_latency_that_it_would_make_far_too_short(kind):
    with pytest.raises(twin.InputError, match=f"{kind}.*renders nothing"):
        twin.load({"registration": {"kind": "ideal", "latency": kind}})
