"""Refines the motion on the data themselves, from the centre of k-space outward."""

from dataclasses import dataclass

import numpy as np
from scipy import linalg, optimize

from motion_models.poses import Floats
from twin.rowpair.blur import Blur
from twin.rowpair.prior import Prior
from twin.rowpair.scan import Scan

_RADII = (12, 20, 32, 48, 64, 90, 128, 180, 256)
_ITERATIONS = 20
# What a fit to a still scan gains: so much for each free parameter, and a little by bias.
_CHANCE_PER_PARAMETER = 2.0
_BIAS = 0.004
_GAIN_THAT_DOUBLES_CAUTION = 0.08


@dataclass(frozen=True, eq=False)
class Fit:
    """Poses for the rows, and how much less blurred the image is with them than with none."""

    poses_px: Floats
    gain: float
    needed: float
    """The gain below which the scan may as well have been still."""

    @property
    def support(self) -> float:
        """Positive where the data support these poses."""
        return self.gain - self.needed


def refine(scan: Scan, priors: list[Prior]) -> Fit:
    """The best supported of the fits that start from each prior.

    Each wider circle of k-space adds rows whose poses the last fit has nearly predicted, which
    keeps the search out of the local minima that outer rows have.
    """
    rows = len(scan.kspace)
    blurs = [Blur(scan, radius) for radius in (*(r for r in _RADII if r < rows // 2), rows // 2)]
    whole = blurs[-1]
    unmoved, _ = whole(np.zeros((rows, 3)))
    fits = []
    for prior in priors:
        poses = prior.poses
        for blur in blurs:
            poses, parameters = _descend(blur, prior, poses)
        needed = _BIAS + _CHANCE_PER_PARAMETER * parameters / whole.independent_samples
        fits.append(Fit(poses, unmoved - whole(poses)[0], needed))
    # Motion leaves gaps in k-space, whose artefacts a freer fit can hide by bending the poses.
    caution = 1 + max(0, *(fit.gain for fit in fits)) / _GAIN_THAT_DOUBLES_CAUTION
    return max(fits, key=lambda fit: (fit.support > 0, fit.gain - caution * fit.needed))


def _descend(blur: Blur, prior: Prior, start: Floats) -> tuple[Floats, float]:
    """The most probable poses near `start`, and the effective number of parameters fitted."""
    free = np.arange(len(start)) != len(start) // 2
    eye = np.eye(free.sum())
    curvature = blur.independent_samples * blur.curvature[free].T[..., None]
    # In these coordinates the cost is about equally curved in every direction.
    basis = np.array(
        [
            linalg.solve_triangular(linalg.cholesky(hessian), eye)
            for hessian in prior.precision + curvature * eye
        ]
    )

    def poses_at(point: Floats) -> Floats:
        poses = start.copy()
        poses[free] += (basis @ point.reshape(3, -1, 1))[..., 0].T
        return poses

    def cost(point: Floats) -> tuple[float, Floats]:
        poses = poses_at(point)
        value, slope = blur(poses)
        apart = (poses - prior.poses)[free].T[:, None]
        pull = apart @ prior.precision
        gradient = (blur.independent_samples * slope[free].T[:, None] + pull) @ basis
        return blur.independent_samples * value + (apart * pull).sum() / 2, gradient.ravel()

    options = {"maxiter": _ITERATIONS, "maxfun": 2 * _ITERATIONS, "ftol": 1e-5}
    found = optimize.minimize(
        cost, np.zeros(3 * len(eye)), method="L-BFGS-B", jac=True, options=options
    )
    return poses_at(found.x), float((curvature * basis**2).sum())
