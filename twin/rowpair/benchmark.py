"""Trains the thesis's estimators, and measures them and the single network on the same data."""

import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from motion_models.poses import Floats
from motion_models.scores import scores
from twin.learning import Split
from twin.rowpair import datasets, thesis
from twin.rowpair.datasets import NARROW_PX, WIDE_PX, Heads, Movement, PairDataset, Sizes
from twin.rowpair.estimator import ANGLE, Estimator, Steps, accumulate, in_space, steps_of
from twin.rowpair.network import SingleNetwork
from twin.rowpair.objects import CENTRE, ROWS, SIZE, Rectangle, add_noise
from twin.rowpair.thesis import LEARNERS, KnownObject, PairModel, PerPair, real_inputs
from twin.storage.results import Heading, heading
from twin.threads import one_thread

EDGES = (0, SIZE - 2)
LOST_DEG = 5.0

_OUTER_ROWS = 8
_TIME = (ROWS - CENTRE) / SIZE
_MOVEMENTS: tuple[Movement, ...] = ("still", "slight", "turn-and-shift")


@dataclass(frozen=True)
class BenchmarkPlan:
    """How much is trained and measured. A pair is named by its first row."""

    trained_rows: tuple[int, ...]
    training_pairs: int
    epochs: int
    test_pairs: int
    """At each trained row. The single network alone is measured at others, on a tenth as many."""
    heads: int
    known_scans: int
    head_scans: int


FULL = BenchmarkPlan((0, CENTRE, SIZE - 2), 10_000, 16, 1000, 3, 5, 20)
QUICK = BenchmarkPlan((0, CENTRE, SIZE - 2), 500, 10, 200, 1, 1, 4)


def benchmark_sets(heads: int) -> dict[str, PairDataset]:
    """What the estimators are tested on. The first four are the thesis's, which only rotate."""
    return {
        "wide": PairDataset(WIDE_PX),
        "wide-snr50": PairDataset(WIDE_PX, 50),
        "narrow": PairDataset(NARROW_PX),
        "narrow-snr50": PairDataset(NARROW_PX, 50),
        "narrow-shifted": PairDataset(NARROW_PX, 50, translation_px=0.5),
        "heads": PairDataset(Heads(Split.TEST, heads), 50, translation_px=0.5, start_deg=15),
        "colin27": PairDataset(datasets.COLIN27, 50, translation_px=0.5, start_deg=15),
    }


class BenchmarkSummary(Heading):
    """The summary of `twin rowpair benchmark`."""

    quick: bool
    """Whether it was run with `--quick`."""
    plan: dict[str, Any]
    """How much was trained and measured."""
    errors: dict[str, dict[str, Any]]
    """By data set and estimator: the mean absolute errors along k-space."""
    thesis_errors_deg: Mapping[str, Any]
    """The errors that the thesis reports."""
    least_squares: dict[str, Any]
    """The errors of least squares with a known object, under smooth and under fast motion."""
    drift: dict[str, dict[str, Any]]
    """By data set of heads and by movement: the error of steps that are added up."""
    pair_ms: dict[str, float]
    """By estimator: the processor time for a pair of rows."""


def run_benchmark(
    plan: BenchmarkPlan, network: SingleNetwork, progress: Callable[[int, int], None]
) -> BenchmarkSummary:
    """The summary, which holds every metric."""
    sets, found = benchmark_sets(plan.heads), {}
    trained: dict[PairDataset, dict[str, PerPair]] = {}
    with one_thread():
        for number, (name, dataset) in enumerate(sets.items()):
            progress(number, len(sets) + 1)
            training = dataset
            if isinstance(dataset.objects, Heads):
                training = replace(dataset, objects=Heads(Split.TRAINING, plan.heads))
            if training not in trained:
                trained[training] = train_regressors(training, plan, _stream(number, 0))
            found[name] = _measure(dataset, trained[training], network, plan, _stream(number, 1))
        progress(len(sets), len(sets) + 1)
        smooth, fast = (
            least_squares_errors(fast, 2 * plan.known_scans, _stream(len(sets), fast))
            for fast in (False, True)
        )
        drifts: dict[str, dict[str, Any]] = {
            name: {
                movement: drift(network, heads, movement, plan.head_scans, _stream(9, 0))
                for movement in _MOVEMENTS
            }
            for name, dataset in sets.items()
            if isinstance(heads := dataset.objects, Heads)
        }
        timed: dict[str, Estimator] = {**trained[sets["wide"]], "single": network}
        times = {name: pair_ms(each, 2, 100) for name, each in timed.items()}
        times["single-whole-scan"] = pair_ms(network, SIZE, 10)
    return {
        **heading("rowpair benchmark"),
        "quick": plan == QUICK,
        "plan": asdict(plan),
        "errors": found,
        "thesis_errors_deg": thesis.ERRORS_DEG,
        "least_squares": {
            "smooth_largest_error_deg": float(smooth.max()),
            "fast_lost_at_edge": lost_at_edge(fast),
            "fast_errors_deg": fast.round(3).tolist(),
        },
        "drift": drifts,
        "pair_ms": times | {"thesis": thesis.PAIR_MS},
    }


def train_regressors(
    dataset: PairDataset, plan: BenchmarkPlan, rng: np.random.Generator
) -> dict[str, PerPair]:
    """Each of the thesis's three learners, on the same pairs."""
    first = np.repeat(plan.trained_rows, plan.training_pairs).reshape(-1, plan.training_pairs)
    models: dict[str, dict[int, PairModel]] = {name: {} for name in LEARNERS}
    for row, pairs, steps in zip(plan.trained_rows, *dataset.pairs(first, rng), strict=True):
        for name, learn in LEARNERS.items():
            models[name][row] = learn(
                real_inputs(pairs, dataset.is_real), steps[:, ANGLE], plan.epochs
            )
    return {name: PerPair(each, dataset.is_real) for name, each in models.items()}


def _measure(
    dataset: PairDataset,
    regressors: dict[str, PerPair],
    network: SingleNetwork,
    plan: BenchmarkPlan,
    rng: np.random.Generator,
) -> dict[str, Any]:
    rows = sorted({*range(0, SIZE - 1, 4), *plan.trained_rows})
    counts = [plan.test_pairs // (1 if row in plan.trained_rows else 10) for row in rows]
    first = np.repeat(rows, counts)
    pairs, truth = dataset.pairs(first, rng)
    found = {}
    estimators: dict[str, Estimator] = {**regressors, "single": network}
    for name, estimator in estimators.items():
        parts = [estimator.estimate(pairs[first == row], row) for row in rows]
        values = np.concatenate([part.values[:, 0] for part in parts])
        errors = np.concatenate([part.errors[:, 0] for part in parts])
        found[name] = _metrics(first, Steps(values, errors), truth)
    found["zero"] = _metrics(first, Steps(np.zeros_like(truth), np.full_like(truth, np.nan)), truth)
    if not isinstance(dataset.objects, Heads):
        found["least-squares"] = _known_object(dataset, dataset.objects, plan.known_scans, rng)
    return found


def _known_object(
    dataset: PairDataset, sizes_px: Sizes, scans: int, rng: np.random.Generator
) -> dict[str, Any]:
    """On whole scans, given the rectangle and its pose at the centre. Rows are pooled by eights."""
    truth, found = dataset.steps((scans, SIZE - 1), rng), []
    for steps in truth:
        rectangle, angle = Rectangle(rng.uniform(*sizes_px)), dataset.start_deg * rng.uniform(-1, 1)
        poses = accumulate(steps, CENTRE, np.array([0, 0, angle]))
        rows = add_noise(rectangle.rows(ROWS, poses), 1 / dataset.snr, rng)
        found.append(KnownObject(rectangle, (0, 0, angle)).estimate(rows[None], 0).values[0])
    pooled = np.minimum((np.tile(ROWS[:-1], scans) + 4) // 8 * 8, EDGES[1])
    values = np.concatenate(found)
    return _metrics(pooled, Steps(values, np.full_like(values, np.nan)), np.concatenate(truth))


def _metrics(first: np.ndarray, found: Steps, truth: Floats) -> dict[str, Any]:
    """Mean absolute errors, of the rows and the quantities that were estimated."""
    wrong = np.abs(found.values - truth)
    seen = ~np.isnan(wrong[:, ANGLE])
    by_row = {int(row): wrong[first == row].mean(0) for row in np.unique(first[seen])}
    metrics: dict[str, Any] = {
        "rows": list(by_row),
        "error_deg": [round(each[ANGLE], 4) for each in by_row.values()],
        "centre_deg": by_row[CENTRE][ANGLE],
        "edge_deg": np.mean([by_row[row][ANGLE] for row in EDGES]),
    }
    if not np.isnan(wrong[seen]).any():
        metrics["shift_error_px"] = np.mean(list(by_row.values()), 0)[:ANGLE].tolist()
    if not np.isnan(expected := found.errors[seen, ANGLE]).any():
        metrics["within_three_errors"] = np.mean(wrong[seen, ANGLE] < 3 * expected)
    return metrics


def _stream(experiment: int, purpose: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(2019, spawn_key=(experiment, purpose)))


def least_squares_errors(fast: bool, scans: int, rng: np.random.Generator) -> Floats:
    """(scan, row) errors in degrees, on rectangles of the wide range that drift by a pixel or two.

    Either a noiseless sine of ±10 deg, or 2 deg a row at SNR 50, as in the thesis's chapter 3.
    """
    errors = []
    for _ in range(scans):
        rectangle = Rectangle(rng.uniform(*WIDE_PX))
        angle_deg = 2.0 * (ROWS - CENTRE) if fast else 10 * np.sin(2 * np.pi * _TIME)
        poses = np.c_[np.sin(3 * _TIME), 2 * _TIME, angle_deg + rng.uniform(-1, 1)]
        rows = add_noise(rectangle.rows(ROWS, poses), 1 / 50 if fast else 0, rng)
        errors.append(np.abs(KnownObject(rectangle).poses(rows) - poses)[:, ANGLE])
    return np.array(errors)


def lost_at_edge(errors_deg: Floats) -> int:
    """The scans in which least squares has lost the object by either end of k-space."""
    ends = errors_deg[:, :_OUTER_ROWS], errors_deg[:, -_OUTER_ROWS:]
    return int((np.median(ends, 2).max(0) > LOST_DEG).sum())


def drift(
    network: SingleNetwork, heads: Heads, movement: Movement, scans: int, rng: np.random.Generator
) -> dict[str, Any]:
    """The errors of steps added up from the first row, as a scanner would have to add them.

    Scores are for pixels of 2 mm, and are medians over the scans.
    """
    poses, rows = np.array([datasets.draw_poses(movement, rng) for _ in range(scans)]), []
    for each in poses:
        head = heads.axial(rng)
        rows.append(add_noise(head.rows(ROWS, each), head.level / 50, rng))
    truth = steps_of(poses)
    estimates = {
        "pair": SingleNetwork(network.network, False).estimate(np.array(rows), 0).values,
        "window": network.estimate(np.array(rows), 0).values,
        "zero": np.zeros_like(truth),
    }

    def added(steps: Floats) -> Floats:
        return in_space(accumulate(steps * [2, 2, 1], 0))

    return {
        name: {
            "step_error_deg": float(np.abs(steps - truth)[..., ANGLE].mean()),
            "score_mm": np.median(scores(added(steps), added(truth)), 0).round(3).tolist(),
        }
        for name, steps in estimates.items()
    }


def pair_ms(estimator: Estimator, rows: int, repeats: int) -> float:
    """The median process time for a pair, when `rows` rows around the centre are given at once."""
    first = CENTRE - rows // 2 + (rows == 2)
    window = Rectangle(np.array([20.0, 50.0])).rows(ROWS[first : first + rows], np.ones((rows, 3)))
    times_s = []
    for _ in range(repeats):
        start = time.process_time()
        estimator.estimate(window[None].astype(np.complex64), first)
        times_s.append(time.process_time() - start)
    return 1e3 * float(np.median(times_s)) / (rows - 1)
