"""The motion that is left in the data, and where it comes from."""

import numpy as np

from motion_models.poses import Floats, Pose, invert, mean_pose
from motion_models.scores import scores
from twin.scanner.record import ScanRecord


def rms(values: Floats) -> float:
    """The root of the mean square."""
    return float(np.sqrt(np.mean(np.square(values))))


def residuals_mm(record: ScanRecord) -> Floats:
    """(trains, echoes): the score between the FOV and the true pose, dummies and all."""
    return scores(record.trains.fov[:, None], record.trains.head)


def weighted_residual_mm(record: ScanRecord) -> float:
    """The k-space-weighted RMS about the weighted mean pose, since an offset makes no artefact."""
    trains = record.trains
    weights = record.shots.weights[trains.shot] * trains.kept[:, None]
    sums = (weights[:, None] @ trains.head.reshape(*weights.shape, 16)).reshape(-1, 4, 4)
    offset = mean_pose((invert(trains.fov) @ sums).sum(axis=0))
    spread_mm = scores((trains.fov @ offset)[:, None], trains.head)
    return float(np.sqrt(np.sum(weights * np.square(spread_mm))))


def budget_steps(record: ScanRecord) -> dict[str, tuple[Pose, Pose]]:
    """The way from each train's FOV to the head at each echo, as four steps from A to B.

    The factors `inv(A) B`, in this order, compose to the residual.
    """
    trains, navigators = record.trains, record.navigators
    estimate = navigators.estimate[trains.newest_estimate, None]
    seen = navigators.head[trains.newest_estimate, None]
    at_start = trains.head_at_start[:, None]
    return {
        "not_applied": (trains.fov[:, None], estimate),
        "registration": (estimate, seen),
        "pose_age": (seen, at_start),
        "in_train": (at_start, trains.head),
    }


def budget_mm(record: ScanRecord) -> dict[str, float]:
    """The RMS score of each factor over the kept trains."""
    kept = record.trains.kept
    return {name: rms(scores(*step)[kept]) for name, step in budget_steps(record).items()}
