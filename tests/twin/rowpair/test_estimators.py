from dataclasses import replace

import numpy as np
import pytest

from twin.errors import InputError
from twin.rowpair import experiments, training
from twin.rowpair.benchmark import QUICK, datasets, train_regressors
from twin.rowpair.heads import Split
from twin.rowpair.known_object import KnownObject
from twin.rowpair.objects import Rectangle
from twin.rowpair.planar import steps_of
from twin.rowpair.single import SingleNetwork
from twin.rowpair.trials import ROWS
from twin.rowpair.weights import SHIPPED, read_weights, write_weights

DATASETS = datasets(1)


def errors(estimator, dataset, row, count, rng):
    pairs, truth = DATASETS[dataset].pairs(np.full(count, row), rng)
    found = estimator.estimate(pairs, row)
    return np.abs(found.values[:, 0] - truth), found.errors[:, 0]


def test_least_squares_recovers_noiseless_smooth_motion():
    rectangle = Rectangle(np.array([37.0, 61]))
    poses = np.c_[np.sin(ROWS / 30), np.cos(ROWS / 40), 12 * np.sin((ROWS - 60) / 25)]
    found = KnownObject(rectangle).estimate(rectangle.rows(ROWS, poses)[None], 0)
    assert found.values[0] == pytest.approx(steps_of(poses), abs=0.002)


def test_least_squares_is_within_a_hundredth_of_a_degree_on_a_sine(rng):
    assert experiments.least_squares_errors(False, 1, rng).max() < 0.01


def test_least_squares_fails_at_the_edge_for_two_degrees_a_row(rng):
    found = experiments.least_squares_errors(True, 2, rng)
    assert np.median(found[:, 56:73]) < 0.2
    assert experiments.lost_at_edge(found) == 2


def test_the_three_learners_learn_the_row_that_they_are_given(rng):
    plan = replace(QUICK, trained_rows=(80,), training_pairs=600, epochs=25)
    dataset = replace(DATASETS["narrow"], start_deg=5)
    pairs, truth = dataset.pairs(np.full(200, 80), rng)
    for estimator in train_regressors(dataset, plan, rng).values():
        found = estimator.estimate(pairs, 80).values[:, 0]
        assert np.abs(found - truth)[:, 2].mean() < 1.0  # Guessing zero gives 2.5.
        assert np.isnan(found[:, :2]).all()
        assert np.isnan(estimator.estimate(pairs, 10).values).all()


@pytest.mark.parametrize(("row", "thesis_deg"), [(0, 0.7), (63, 0.3), (64, 0.3), (126, 0.7)])
def test_the_single_network_matches_the_thesis_on_narrow_rectangles(network, rng, row, thesis_deg):
    wrong, _ = errors(network, "narrow-snr50", row, 1000, rng)
    assert wrong[:, 2].mean() < thesis_deg


@pytest.mark.parametrize("row", [30, 97])
def test_it_finds_both_shifts_on_either_side_of_the_centre(network, rng, row):
    wrong, _ = errors(network, "colin27", row, 400, rng)
    guessing_zero = np.array([0.25, 0.25, 2.5])
    assert (wrong.mean(0) < 0.7 * guessing_zero).all()


def test_it_knows_its_own_error(network, rng):
    wrong, expected = errors(network, "narrow-snr50", 5, 1000, rng)
    wrong, expected = wrong[:, 2], expected[:, 2]
    assert np.mean(wrong / expected) == pytest.approx(1, abs=0.25)
    unsure = expected > np.median(expected)
    assert wrong[unsure].mean() > 1.5 * wrong[~unsure].mean()


def test_a_window_beats_a_pair_on_smooth_motion(network, colin27, rng):
    found = experiments.drift(network, colin27, "turn-and-shift", 4, rng)
    assert found["window"]["step_error_deg"] < 0.8 * found["pair"]["step_error_deg"]


def test_scale_and_global_phase_do_not_matter(network, rng):
    pairs, _ = DATASETS["colin27"].pairs(np.full(20, 80), rng)
    plain = network.estimate(pairs, 80).values
    assert network.estimate(pairs * (3e-25 - 2e-25j), 80).values == pytest.approx(plain, abs=0.01)


def test_the_shipped_weights_are_under_three_megabytes():
    assert SHIPPED.stat().st_size < 3e6


def test_training_repeats_itself_and_survives_its_file(monkeypatch, tmp_path, colin27, rng):
    asked = []
    monkeypatch.setattr(training, "Heads", lambda split, count: asked.append(split) or colin27)
    monkeypatch.setattr(training, "_BATCHES_DRAWN", 1)
    recipe = training.Recipe(steps=2, heads=1, seed=3)
    for name in "ab":
        trained, _ = training.train(recipe)
        write_weights(trained, recipe, tmp_path / name)
    assert set(asked) == {Split.TRAINING}
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    pairs, _ = DATASETS["narrow"].pairs(np.full(5, 9), rng)
    kept, read = (SingleNetwork(each) for each in (trained, read_weights(tmp_path / "a")))
    assert read.estimate(pairs, 9).values == pytest.approx(kept.estimate(pairs, 9).values, abs=0.02)


def test_other_files_are_not_taken_for_weights(tmp_path):
    (tmp_path / "cut").write_bytes(SHIPPED.read_bytes()[:5000])
    for name in ("cut", "absent"):
        with pytest.raises(InputError, match=f"{name} is not a readable file of row-pair weights"):
            read_weights(tmp_path / name)
