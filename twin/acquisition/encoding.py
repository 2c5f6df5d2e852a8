"""The forward model: k-space samples of a head that moves between them.

With k in cycles per millimetre, a still head gives `S(k) = Σ m(r) exp(-2πi k·r) ΔV`. In the pose
`r' = R r + t` it gives `exp(-2πi k·t) S(Rᵀk)`. A head holds nothing beyond its grid's Nyquist
limit, so samples there are zero and never aliases.
"""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from motion_models.compiled import compiled
from motion_models.poses import Floats, Pose
from twin.anatomy.grid import Grid, Image

Samples: TypeAlias = NDArray[np.complex64]

NUFFT_OPTIONS: dict[str, Any] = {
    "dtype": "complex64",
    "eps": 1e-3,
    "upsampfac": 1.25,
    "nthreads": 1,
}
"""finufft's options for reconstruction."""
SIMULATION_OPTIONS: dict[str, Any] = NUFFT_OPTIONS | {"eps": 1e-4, "spread_sort": 0}
"""Data are simulated with a wider kernel, so that a solver does not undo its own errors. Their
points lie along readouts, and need no sorting."""
_LOOSEST = 0.03


def k_axis(count: int, fov_mm: float) -> Floats:
    """The k of each sample along an axis, in cycles per mm; index `count // 2` is k = 0."""
    return (np.arange(count) - count // 2) / fov_mm


def fourier_matrix(k: Floats, positions_mm: Floats) -> Samples:
    """`exp(-2πi k r)`, with a row for each k."""
    return np.asarray(np.exp(-2j * np.pi * np.outer(k, positions_mm)), dtype=np.complex64)


def phasors(cycles: Floats) -> Samples:
    """`exp(2πi cycles)`. Without the whole cycles, single precision is enough, and much quicker."""
    angles = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    found = np.empty(angles.shape, np.complex64)
    found.real, found.imag = np.cos(angles), np.sin(angles)
    return found


def real_spectrum(image: Image, matrices: Sequence[Samples]) -> Samples:
    """The transform of a real volume by one Fourier matrix an axis, with no complex copy of it."""
    along_x, along_y, along_z = matrices
    rows = image.reshape(len(image), -1)
    spectrum = np.empty((len(along_x), rows.shape[1]), np.complex64)
    spectrum.real = along_x.real.astype(np.float32) @ rows
    spectrum.imag = along_x.imag.astype(np.float32) @ rows
    spectrum = along_y.astype(np.complex64) @ spectrum.reshape(-1, *image.shape[1:])
    return np.asarray(np.tensordot(spectrum, along_z.astype(np.complex64), axes=(2, 1)))


def k_maps(poses: Pose, grid: Grid) -> Floats:
    """For each pose, the 3 × 4 matrix M with `k M = (Rᵀk, k·c)`; c is the grid's moved centre.

    The first three say where to read the spectrum, the last by how many cycles to delay it.
    """
    maps = np.array(poses[:, :3, :], dtype=np.float64)
    maps[:, :, 3] += maps[:, :, :3] @ grid.centre_mm
    return maps


class Encoding:
    """The linear map from an image on `grid` to samples at `k`, and its adjoint.

    `k` is (n, 3) in the FOV's frame, and row i is taken with the head in `poses[groups[i]]`. With
    `readouts`, which are (n, 3) directions and m steps, it has m samples: `k + step direction`.
    """

    def __init__(
        self,
        grid: Grid,
        k: NDArray[Any],
        poses: Pose,
        groups: NDArray[Any],
        readouts: tuple[Floats, Floats] | None = None,
    ) -> None:
        if groups.shape != (len(k),) or groups.min() < 0 or groups.max() >= len(poses):
            raise ValueError("every k-space point needs the index of one of the poses")
        directions, steps = readouts or (np.zeros(3), np.zeros(1))
        count, maps = len(k) * len(steps), k_maps(poses, grid) * np.append(grid.voxel_mm, 1)
        self._shape = grid.shape
        self._angles = np.empty((3, count), np.float32)
        delays, sizes = np.empty((2, count), np.float32)
        lines = k, np.broadcast_to(directions, k.shape), steps
        _move(*lines, maps, groups, grid.voxel_mm.prod(), self._angles, delays, sizes)
        # numpy's vectorised sine is several times as fast as the kernel's.
        self._factors = np.empty(count, np.complex64)
        np.multiply(np.cos(delays), sizes, out=self._factors.real)
        np.multiply(np.sin(delays, out=delays), sizes, out=self._factors.imag)

    def simulate(self, image: NDArray[Any], share: float = 1) -> Samples:
        """The samples that a scanner acquires of an image: `forward` at a tighter tolerance.

        An image that gives only a `share` of the samples may err by as much more, which is quicker.
        """
        options = SIMULATION_OPTIONS | {"eps": min(SIMULATION_OPTIONS["eps"] / share, _LOOSEST)}
        # A finer grid costs a larger FFT and halves the cost of each point, at the same tolerance.
        is_dense = 3 * len(self._factors) > math.prod(self._shape)
        return self._transform(
            self._plan(options | {"upsampfac": 1.5 if is_dense else 1.25}), image
        )

    def forward(self, image: NDArray[Any]) -> Samples:
        """The samples of an image, as a solver predicts them."""
        return self._transform(self._solver_plan, image)

    def adjoint(self, samples: Samples) -> Samples:
        """The conjugate transpose of `forward`."""
        undone = (samples * self._factors.conj()).astype(np.complex64, copy=False)
        image: Samples = self._solver_plan.execute_adjoint(undone).reshape(self._shape)
        return image

    def _transform(self, plan: Any, image: NDArray[Any]) -> Samples:
        modes = np.ascontiguousarray(image, dtype=np.complex64).reshape(self._modes)
        samples: Samples = plan.execute(modes).reshape(-1)
        samples *= self._factors
        return samples

    @property
    def _modes(self) -> tuple[int, ...]:
        return tuple(self._shape[axis] for axis in self._axes)

    @property
    def _axes(self) -> list[int]:
        """The axes to transform: those with more than one voxel, so a slice costs a 2D one."""
        return [axis for axis in range(3) if self._shape[axis] > 1] or [0]

    @cached_property
    def _solver_plan(self) -> Any:
        return self._plan(NUFFT_OPTIONS)

    def _plan(self, options: dict[str, Any]) -> Any:
        import finufft

        plan = finufft.Plan(2, self._modes, isign=-1, **options)
        plan.setpts(*(self._angles[axis] for axis in self._axes))
        return plan


@compiled()
def _move(
    k: NDArray[Any],
    directions: Floats,
    steps: Floats,
    maps: Floats,
    groups: NDArray[Any],
    voxel_mm3: float,
    angles: NDArray[np.float32],
    delays: NDArray[np.float32],
    sizes: NDArray[np.float32],
) -> None:
    """`maps` are the `k_maps`, with their first three columns in cycles per voxel."""
    start, rate = np.empty(4), np.empty(4)
    for line in range(len(k)):
        g = groups[line]
        for i in range(4):
            x, y, z = maps[g, 0, i], maps[g, 1, i], maps[g, 2, i]
            start[i] = k[line, 0] * x + k[line, 1] * y + k[line, 2] * z
            rate[i] = directions[line, 0] * x + directions[line, 1] * y + directions[line, 2] * z
        for n, step in enumerate(steps, line * len(steps)):
            size = voxel_mm3
            for i in range(3):
                cycles = start[i] + rate[i] * step
                if not abs(cycles) <= 0.500001:
                    size = cycles = 0.0
                angles[i, n] = 2 * math.pi * cycles
            cycles = start[3] + rate[3] * step
            delays[n], sizes[n] = 2 * math.pi * (np.rint(cycles) - cycles), size
