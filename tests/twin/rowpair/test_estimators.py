from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch

from twin.errors import InputError
from twin.learning import Split
from twin.rowpair import benchmark, training
from twin.rowpair.benchmark import FULL, QUICK, benchmark_sets, train_regressors
from twin.rowpair.estimator import steps_of
from twin.rowpair.network import SHIPPED, SingleNetwork, read_weights
from twin.rowpair.objects import ROWS, Rectangle
from twin.rowpair.thesis import LEARNERS, KnownObject, real_inputs
from twin.threads import one_thread

DATASETS = benchmark_sets(1)


def errors(estimator, dataset, row, count, rng):
    pairs, truth = DATASETS[dataset].pairs(np.full(count, row), rng)
    found = estimator.estimate(pairs, row)
    return np.abs(found.values[:, 0] - truth), found.errors[:, 0]


def test_least_squares_recovers_noiseless_smooth_motion():
    rectangle = Rectangle(np.array([37.0, 61]))
    poses = np.c_[np.sin(ROWS / 30), np.cos(ROWS / 40), 12 * np.sin((ROWS - 60) / 25)]
    found = KnownObject(rectangle).estimate(rectangle.rows(ROWS, poses)[None], 0)
    assert found.values[0] == pytest.approx(steps_of(poses), abs=0.002)


def test_least_squares_is_within_a_millionth_of_a_degree_on_a_sine(rng):
    assert benchmark.least_squares_errors(False, 1, rng).max() < 1e-6


def test_least_squares_fails_at_the_edge_for_two_degrees_a_row(rng):
    found = benchmark.least_squares_errors(True, 2, rng)
    assert np.median(found[:, 56:73]) < 0.2
    assert benchmark.lost_at_edge(found) == 2


def test_the_three_learners_learn_the_row_that_they_are_given(rng):
    plan = replace(QUICK, trained_rows=(80,), training_pairs=600, epochs=25)
    dataset = replace(DATASETS["narrow"], start_deg=5)
    pairs, truth = dataset.pairs(np.full(200, 80), rng)
    for estimator in train_regressors(dataset, plan, rng).values():
        found = estimator.estimate(pairs, 80).values[:, 0]
        assert np.abs(found - truth)[:, 2].mean() < 1.0  # Guessing zero gives 2.5.
        assert np.isnan(found[:, :2]).all()
        assert np.isnan(estimator.estimate(pairs, 10).values).all()


def test_the_learners_rank_as_in_the_thesis_on_the_wide_range_at_the_centre(rng):
    """The two that it beats train as in the benchmark. The CNN is given less, to be quick."""
    pairs, steps = DATASETS["wide"].pairs(np.full(FULL.training_pairs + 500, 64), rng)
    inputs, angles_deg = real_inputs(pairs, signed=True), steps[:, 2]

    def error_deg(name, count):
        with one_thread():
            model = LEARNERS[name](inputs[:count], angles_deg[:count], FULL.epochs)
            return np.abs(model(inputs[-500:])[0] - angles_deg[-500:]).mean()

    dense = error_deg("dense", FULL.training_pairs)
    assert error_deg("cnn", 2500) < 0.75 * dense
    assert dense < 0.75 * error_deg("gaussian-process", FULL.training_pairs)


@pytest.mark.parametrize(("row", "thesis_deg"), [(0, 0.7), (63, 0.3), (64, 0.3), (126, 0.7)])
def test_the_single_network_matches_the_thesis_on_narrow_rectangles(network, rng, row, thesis_deg):
    wrong, _ = errors(network, "narrow-snr50", row, 1000, rng)
    assert wrong[:, 2].mean() < thesis_deg


@pytest.mark.parametrize("row", [30, 97])
def test_it_finds_both_translations_on_either_side_of_the_centre(network, rng, row):
    wrong, _ = errors(network, "colin27", row, 400, rng)
    guessing_zero = np.array([0.25, 0.25, 2.5])
    assert (wrong.mean(0) < 0.7 * guessing_zero).all()


def test_it_knows_its_own_error(network, rng):
    wrong, expected = errors(network, "narrow-snr50", 5, 1000, rng)
    wrong, expected = wrong[:, 2], expected[:, 2]
    assert np.mean(wrong / expected) == pytest.approx(1, abs=0.25)
    assert 0.94 < np.mean(wrong < 3 * expected) < 0.995
    unsure = expected > np.median(expected)
    assert wrong[unsure].mean() > 1.5 * wrong[~unsure].mean()


def test_a_window_nearly_halves_the_error_of_a_pair_on_smooth_motion(network, colin27, rng):
    found = benchmark.drift(network, colin27, "turn-and-shift", 4, rng)
    assert found["window"]["step_error_deg"] < 0.6 * found["pair"]["step_error_deg"]


def test_the_summed_steps_of_a_still_head_pass_a_millimetre_in_sixteen_rows(network, colin27, rng):
    with one_thread():
        found = benchmark.drift(network, colin27, "still", 20, rng)
    assert found["window"]["score_mm"][16] > 1


def test_scale_and_global_phase_do_not_matter(network, rng):
    pairs, _ = DATASETS["colin27"].pairs(np.full(20, 80), rng)
    plain = network.estimate(pairs, 80).values
    assert network.estimate(pairs * (3e-25 - 2e-25j), 80).values == pytest.approx(plain, abs=0.01)


def test_the_shipped_network_has_the_size_in_the_manual(network):
    assert sum(part.numel() for part in network.network.parameters()) == pytest.approx(8e5, abs=5e4)
    assert SHIPPED.stat().st_size == pytest.approx(1.7e6, abs=5e4)


def test_training_repeats_itself_and_survives_its_file(monkeypatch, tmp_path, colin27, rng):
    asked = []
    monkeypatch.setattr(training, "Heads", lambda split, count: asked.append(split) or colin27)
    monkeypatch.setattr(training, "_BATCHES_DRAWN", 1)
    recipe = training.RowRecipe(steps=2, heads=1, seed=3)
    for name in "ab":
        trained, _ = training.train(recipe)
        training.write_weights(trained, recipe, tmp_path / name)
    assert set(asked) == {Split.TRAINING}
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    pairs, _ = DATASETS["narrow"].pairs(np.full(5, 9), rng)
    kept, read = (SingleNetwork(each) for each in (trained, read_weights(tmp_path / "a")))
    assert read.estimate(pairs, 9).values == pytest.approx(kept.estimate(pairs, 9).values, abs=0.02)


@pytest.mark.parametrize("shape", [(6, 10), (10, 6)])
def test_muon_in_single_precision_steps_as_pytorchs_does(shape, rng):
    gradients, ends = torch.tensor(rng.normal(size=(3, *shape)), dtype=torch.float32), []
    for muon in torch.optim.Muon, training.SinglePrecisionMuon:
        weights = torch.nn.Parameter(torch.ones(shape))
        optimiser = muon([weights], lr=0.1, weight_decay=0.3, adjust_lr_fn="match_rms_adamw")
        for weights.grad in gradients.clone():
            optimiser.step()
        ends.append(weights.detach() - 0.97**3)
    # bfloat16 keeps under three digits.
    assert (ends[1] - ends[0]).norm() < 0.05 * ends[0].norm()


def test_the_network_trains_in_bfloat16_where_the_processor_has_it(monkeypatch, rng):
    pairs, _ = DATASETS["narrow"].pairs(np.full(2, 9), rng)
    rows, first, found = torch.tensor(pairs, dtype=torch.complex64), torch.full((2,), 9), []
    for has_it in False, True:
        monkeypatch.setattr("twin.rowpair.network.has_bfloat16", lambda has_it=has_it: has_it)
        found.append(read_weights().train().pairs(rows, first)[0].steps.detach())
    assert 0 < (found[0] - found[1]).abs().max() < 0.3


def test_other_files_are_not_taken_for_weights(tmp_path):
    (tmp_path / "cut").write_bytes(SHIPPED.read_bytes()[:5000])
    safetensors.torch.save_file({"w": torch.ones(2)}, tmp_path / "other")
    for name in ("cut", "absent", "other"):
        with pytest.raises(InputError, match=f"{name}: .*name a file of row-pair weights"):
            read_weights(tmp_path / name)
