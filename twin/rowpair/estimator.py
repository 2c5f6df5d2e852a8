"""What every estimator takes and gives."""

from dataclasses import dataclass
from typing import Protocol

from motion_models.poses import Floats
from twin.acquisition.encoding import Samples


@dataclass(frozen=True, eq=False)
class Steps:
    """The moves between neighbouring rows: (..., pair, 3), in pixels, pixels and degrees.

    What an estimator does not estimate is NaN.
    """

    values: Floats
    errors: Floats
    """The mean absolute error that the estimator expects of each value."""


class Estimator(Protocol):
    """Least squares, a Gaussian process, a dense network, a CNN or the single network."""

    def estimate(self, rows: Samples, first: int) -> Steps:
        """The m - 1 steps in each of (n, m, 128) complex windows that begin at row `first`."""
        ...
