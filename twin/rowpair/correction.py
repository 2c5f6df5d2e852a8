"""Corrects one slice: estimate, accumulate and smooth, refine, and keep what the data support.

The network estimates every step in the central 128 rows, and `prior` explains them by a few moves.
`refinement` fits those to the samples. The fit is kept only if it gains more sharpness than chance
would, on two grids half a voxel apart, and the image then comes from an iterative NUFFT.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from motion_models.poses import Floats, identity
from motion_models.scores import scores
from twin.acquisition.encoding import Samples
from twin.imaging.reconstruction import least_squares
from twin.results import CommandResult
from twin.rowpair.estimator import ANGLE, Estimator, Steps, in_space, steps_of
from twin.rowpair.network import SingleNetwork
from twin.rowpair.objects import flat_grid, image_of, row_encoding
from twin.rowpair.prior import Prior
from twin.rowpair.refinement import MotionFit, refine
from twin.rowpair.scan import RowScan
from twin.storage.results import Heading, heading, sha256_of
from twin.threads import one_thread

_UNSEEN = np.array([0.4, 0.4, 1.0])
_SURE_ERRORS = 8.0
_SURE_BREAK = 25.0
_ITERATIONS = 10
_AXES = ("x_mm", "y_mm", "rz_deg")


@dataclass(frozen=True, eq=False)
class Correction:
    """Poses and steps are rows of x in mm, y in mm and degrees, relative to the central row."""

    image: NDArray[Any]
    """Complex, on the scale of `ifft2`. It is `original` unless the fit is supported."""
    original: NDArray[Any]
    fit: MotionFit
    poses: Floats
    """What was undone: zeros unless the fit is supported."""
    network_poses: Floats
    steps: Steps
    """The network's steps, and NaN for rows that it did not see."""
    scores_mm: Floats
    unexplained: NDArray[np.bool_]
    """Rows beyond a jerk that `poses` lack, seen from the centre. Their poses are unknown."""
    reacquire: NDArray[np.bool_]

    @property
    def kept(self) -> str:
        """Which image `image` is."""
        return "corrected" if self.fit.support > 0 else "original"


class CorrectionSummary(Heading):
    """The summary of `twin rowpair correct`."""

    inputs: dict[str, str]
    """The SHA-256 of the k-space's file."""
    shape: list[int]
    """The rows, and the samples in each."""
    fov_mm: float
    """The FOV along a row."""
    phase_fov_mm: float
    """The FOV across the rows."""
    recentred: bool
    """Whether the image's origin was in a corner, and was moved to the middle."""
    kept: str
    """Which image `corrected.npy` holds: `corrected` or `original`."""
    sharpness_gain: float
    """How much sharper the fitted poses make the image."""
    sharpness_gain_needed: float
    """The gain that chance could give, which must be passed."""
    turn_span_deg: float
    """The range of the rotation that was undone."""
    largest_score_mm: float
    """The largest score of a row's pose against the central row's."""
    threshold_mm: float
    """The score over which a row is flagged."""
    rows_to_reacquire: list[int]
    """The rows that are over the threshold, or unexplained."""
    unexplained_rows: list[int]
    """The rows beyond a jerk that the fit lacks, whose poses are unknown."""


def correct(
    scan: RowScan, threshold_mm: float = 1.0, estimator: Estimator | None = None
) -> Correction:
    """Rows that score over `threshold_mm` against the central row are flagged."""
    estimator = estimator or SingleNetwork()
    with one_thread():
        steps = _steps(scan, estimator)
        unseen = np.isnan(steps.errors)
        known = Steps(np.where(unseen, 0, steps.values), np.where(unseen, _UNSEEN, steps.errors))
        fit = refine(scan, known)
        network_poses, _ = Prior.of(known, smooth=True).gaussian
        original = image_of(scan.kspace)
        image, poses = original, np.zeros_like(fit.poses_px)
        if fit.support > 0:
            image, poses = reconstruct(scan, fit.poses_px), fit.poses_px

    to_mm = np.array([scan.pixel_mm, scan.pixel_mm, 1])
    scores_mm = scores(identity(), in_space(poses * to_mm))
    left = known.values - steps_of(poses)
    sure = np.where(np.abs(left) > _SURE_ERRORS * known.errors, left, 0)
    missed = scores(identity(), in_space(sure * to_mm)) > threshold_mm
    # Where the fit has a jerk of another size, it is the network that is wrong.
    missed &= scores(identity(), in_space(steps_of(poses) * to_mm)) <= threshold_mm
    missed |= fit.breaks > _SURE_BREAK
    acquired = scan.kspace.any(1)
    unexplained = _beyond(missed) & acquired
    return Correction(
        image * scan.unit,
        original * scan.unit,
        fit,
        poses * to_mm,
        network_poses * to_mm,
        Steps(steps.values * to_mm, steps.errors * to_mm),
        scores_mm,
        unexplained,
        (scores_mm > threshold_mm) & acquired | unexplained,
    )


def correction_result(
    correction: Correction, scan: RowScan, source: Path, threshold_mm: float
) -> CommandResult[CorrectionSummary]:
    """The summary, each row's motion, and the image before and after."""
    summary: CorrectionSummary = {
        **heading("rowpair correct"),
        "inputs": {source.name: sha256_of(source)},
        "shape": list(scan.kspace.shape),
        "fov_mm": scan.fov_mm[0],
        "phase_fov_mm": scan.fov_mm[1],
        "recentred": scan.recentred,
        "kept": correction.kept,
        "sharpness_gain": correction.fit.gain,
        "sharpness_gain_needed": correction.fit.needed,
        "turn_span_deg": float(np.ptp(correction.poses[:, ANGLE])),
        "largest_score_mm": float(correction.scores_mm.max()),
        "threshold_mm": threshold_mm,
        "rows_to_reacquire": np.flatnonzero(correction.reacquire).tolist(),
        "unexplained_rows": np.flatnonzero(correction.unexplained).tolist(),
    }
    images = {"corrected.npy": correction.image, "original.npy": correction.original}
    return CommandResult(summary, tables={"motion": _motion_table(correction)}, files=images)


def _motion_table(correction: Correction) -> pd.DataFrame:
    def named(prefix: str, values: Floats) -> dict[str, Floats]:
        return {prefix + axis: column for axis, column in zip(_AXES, values.T, strict=True)}

    steps = correction.steps
    columns = {
        "row": np.arange(len(correction.poses)),
        **named("", correction.poses),
        "score_mm": correction.scores_mm,
        "reacquire": correction.reacquire,
        **named("network_", correction.network_poses),
        **named("step_", np.insert(steps.values, 0, np.nan, 0)),
        **named("step_error_", np.insert(steps.errors, 0, np.nan, 0)),
    }
    return pd.DataFrame(columns).round(5)


def reconstruct(scan: RowScan, poses_px: Floats) -> Samples:
    """The image `[row, column]` by the iterative NUFFT, with each row's pose undone."""
    grid = flat_grid(scan.kspace.shape[::-1], scan.voxel_px)
    encoding = row_encoding(grid, *scan.k, poses_px)
    image = least_squares(encoding, scan.kspace.ravel(), _ITERATIONS)
    return np.ascontiguousarray(image[..., 0].T) * float(grid.voxel_mm.prod())


def _beyond(pairs: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The rows that one of these pairs parts from the central row."""
    passed = np.r_[0, np.cumsum(pairs)]
    return np.asarray(passed != passed[len(passed) // 2])


def _steps(scan: RowScan, estimator: Estimator) -> Steps:
    rows, own, first = scan.central_rows()
    acquired = np.flatnonzero(rows.any(1))
    start, stop = acquired[0], acquired[-1] + 1
    found = estimator.estimate(rows[None, start:stop], first + int(start))
    values, errors = np.full((2, len(scan.kspace) - 1, 3), np.nan)
    pairs = slice(own.start + start, own.start + stop - 1)
    values[pairs], errors[pairs] = found.values[0], found.errors[0]
    return Steps(values, errors)
