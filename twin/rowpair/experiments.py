"""Experiments on whole scans: least squares, the network's accumulated error, and times."""

import time
from typing import Any

import numpy as np

from motion_models.poses import Floats
from motion_models.scores import scores
from twin.rowpair.estimator import Estimator
from twin.rowpair.heads import Heads
from twin.rowpair.known_object import KnownObject
from twin.rowpair.lessons import WIDE_PX
from twin.rowpair.objects import CENTRE, SIZE, Rectangle, with_noise
from twin.rowpair.planar import TURN, accumulate, in_space, steps_of
from twin.rowpair.single import SingleNetwork
from twin.rowpair.trials import ROWS, Movement, draw_poses

LOST_DEG = 5.0
_OUTER_ROWS = 8
_TIME = (ROWS - CENTRE) / SIZE


def least_squares_errors(fast: bool, scans: int, rng: np.random.Generator) -> Floats:
    """(scan, row) errors in degrees, on rectangles of the wide range that drift by a pixel or two.

    Either a noiseless sine of ±10 deg, or 2 deg a row at SNR 50, as in the thesis's chapter 3.
    """
    errors = []
    for _ in range(scans):
        rectangle = Rectangle(rng.uniform(*WIDE_PX))
        turn_deg = 2.0 * (ROWS - CENTRE) if fast else 10 * np.sin(2 * np.pi * _TIME)
        poses = np.c_[np.sin(3 * _TIME), 2 * _TIME, turn_deg + rng.uniform(-1, 1)]
        rows = with_noise(rectangle.rows(ROWS, poses), 1 / 50 if fast else 0, rng)
        errors.append(np.abs(KnownObject(rectangle).poses(rows) - poses)[:, TURN])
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
    poses, rows = np.array([draw_poses(movement, rng) for _ in range(scans)]), []
    for each in poses:
        head = heads.axial(rng)
        rows.append(with_noise(head.rows(ROWS, each), head.level / 50, rng))
    truth = steps_of(poses)
    guesses = {
        "pair": SingleNetwork(network.network, False).estimate(np.array(rows), 0).values,
        "window": network.estimate(np.array(rows), 0).values,
        "zero": np.zeros_like(truth),
    }

    def added(steps: Floats) -> Floats:
        return in_space(accumulate(steps * [2, 2, 1], 0))

    return {
        name: {
            "step_error_deg": float(np.abs(steps - truth)[..., TURN].mean()),
            "score_mm": np.median(scores(added(steps), added(truth)), 0).round(3).tolist(),
        }
        for name, steps in guesses.items()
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
