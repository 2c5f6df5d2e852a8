"""Retrospective correction: the image that best explains the lines at their estimated poses."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from motion_models.poses import Pose, identity, invert
from twin.acquisition.encoding import Encoding, Samples
from twin.anatomy.grid import Grid
from twin.imaging.kspace import (
    HEAD_SPREAD_MM,
    POINTS_AT_ONCE,
    line_encoding,
    runs,
    slice_places,
    within_image,
)
from twin.imaging.plan import ImagePlan
from twin.imaging.reconstruction import Sense, least_squares
from twin.imaging.sampling import MIN_VOXELS, Sampling

_ITERATIONS = 6
_LOWEST = 0.03
"""The eigenvalue at which the search ends, as a share of that of a still head and ideal coils."""


class Retrospective:
    """From an image to (channels, lines, readout), with a pose of head and FOV for each line.

    The coils' waves, and the slightest rotation, take the outermost lines off the image's own
    k-space. So it is solved for on a slightly finer grid.
    """

    def __init__(self, plan: ImagePlan, poses: Pose, fovs: Pose, place: Pose | None = None) -> None:
        """`place` is that of a slice in its stack, and decides which coils see it."""
        sampling = plan.sampling
        [middle] = slice_places(np.array([sampling.readout_centre_mm]), sampling.readout_axis)
        poses, fovs = invert(middle) @ poses @ middle, fovs @ middle
        shape, size_mm = np.array(sampling.grid.shape), sampling.grid.size_mm
        reach = np.ceil(np.abs(plan.coils.waves).max(axis=0) * size_mm).astype(int)
        spare = reach * (shape > 1) + (shape >= MIN_VOXELS)
        grid = Grid.about_origin(shape + 2 * spare, size_mm / (shape + 2 * spare))
        self._waves, self._at_centre = plan.coils.channels_in_fov(fovs)
        self._sampling, self._grid, self._poses = sampling, grid, poses
        self._shape = (*self._at_centre.shape, int(shape[sampling.readout_axis]))
        self._runs = runs(len(self._waves), POINTS_AT_ONCE // math.prod(self._shape[1:]))
        self._last: dict[int, Encoding] = {}

        finer = replace(sampling, grid=grid, lines=sampling.lines + spare[list(sampling.line_axes)])
        place = identity() if place is None else place
        self._still, self._direct = (Sense(s, plan.coils, place) for s in (finer, sampling))
        self._carried = _carried(sampling, poses)
        axis = sampling.readout_axis
        self._readout = slice(spare[axis], spare[axis] + shape[axis])
        self._acceleration = math.prod(sampling.acceleration)
        self._lowest = _LOWEST * float(size_mm.prod() * grid.voxel_mm.prod()) / self._acceleration
        self._lowest *= len(sampling.lines) / sampling.sampled.sum()

    def forward(self, image: NDArray[Any]) -> Samples:
        """The samples of an image on the finer grid."""
        samples = np.empty(self._shape, np.complex64)
        for run in self._runs:
            seen = self._encoding(run).forward(image).reshape(samples[run].shape)
            np.multiply(seen, self._at_centre[run, :, None], out=samples[run])
        return samples

    def adjoint(self, samples: Samples) -> Samples:
        """The conjugate transpose of `forward`."""
        image = np.zeros(self._grid.shape, np.complex64)
        for run in reversed(self._runs):
            undone = samples[run] * self._at_centre[run, :, None].conj()
            image += self._encoding(run).adjoint(undone.reshape(-1))
        return image

    def _encoding(self, run: slice) -> Encoding:
        """The encoding of some channels. Only the last is kept, as all would fill the memory."""
        if run.start not in self._last:
            self._last.clear()
            waves = self._waves[run]
            self._last[run.start] = line_encoding(self._sampling, self._grid, self._poses, waves)
        return self._last[run.start]

    def image_of(self, samples: Samples, iterations: int | None) -> Samples:
        """The complex image on the plan's grid.

        The solution, with what it leaves unexplained, gives the lines that a still head would have
        given, and those are reconstructed directly. So with no motion it is the direct image.
        """
        iterations = iterations or round(_ITERATIONS * math.sqrt(self._acceleration))
        finer = least_squares(self, samples, iterations, self._lowest)
        still = self.forward(finer)
        np.subtract(samples, still, out=still)
        still *= self._carried
        still += self._still.samples_of(finer)[..., self._readout]
        return self._direct.image_of(still)


class SliceBySlice:
    """`Retrospective` for 2D slices, each within its own plane.

    `moves` has the part of each line's pose that lies in that plane. A rotation about an axis in
    the plane also moves every slice but the middle one sideways, and that is corrected too.
    """

    def __init__(self, plan: ImagePlan, poses: Pose, fovs: Pose) -> None:
        self._plan, self._fovs, sampling = plan, fovs, plan.sampling
        self._axis = axis = sampling.line_axes[1]
        places = slice_places(sampling.grid.axes_mm[axis], axis)
        own = places[sampling.lines[:, 1]]
        self._places = places
        self.moves = within_image(invert(own) @ poses @ own, sampling.grid, axis)

    def image_of(self, samples: Samples, iterations: int | None) -> Samples:
        """The complex image on the plan's grid."""
        sampling, is_axis = self._plan.sampling, np.arange(3) == self._axis
        voxel_mm = np.where(is_axis, sampling.slice_mm or 0, sampling.grid.voxel_mm)
        shape = tuple(np.where(is_axis, 1, sampling.grid.shape).tolist())
        grid = Grid(shape, voxel_mm, np.where(is_axis, 0, sampling.grid.origin_mm))
        images = []
        for index, place in enumerate(self._places):
            own = sampling.lines[:, 1] == index
            lines, shot, echo = sampling.lines[own] * [1, 0], sampling.shot[own], sampling.echo[own]
            one = replace(sampling, grid=grid, lines=lines, shot=shot, echo=echo, slice_mm=None)
            correction = Retrospective(
                replace(self._plan, sampling=one), self.moves[own], self._fovs[own] @ place, place
            )
            images.append(correction.image_of(samples[:, own], iterations))
        return np.concatenate(images, self._axis)


def _carried(sampling: Sampling, poses: Pose) -> Samples:
    """(lines, readout): the factor that best predicts a still head's sample from the moved one's.

    It is `exp(2πi k·t - 2π²s² |Rᵀk - k|²)`. That undoes the translation t, and fades as the
    rotation R takes the sample away, by the correlation in the spectrum of a Gaussian of width s.
    """
    k, along = sampling.line_k, sampling.k_axes[sampling.readout_axis]
    maps = (poses - identity())[:, :3]
    at_middle, slope = np.einsum("li,lij->jl", k, maps), maps[:, sampling.readout_axis].T
    *apart, cycles = (
        (start[:, None] + np.outer(rate, along)).astype(np.float32)
        for start, rate in zip(at_middle, slope, strict=True)
    )
    fading = 2 * (np.pi * HEAD_SPREAD_MM) ** 2 * sum(part**2 for part in apart)
    return np.asarray(np.exp(2j * np.pi * cycles - np.minimum(fading, 30)), np.complex64)
