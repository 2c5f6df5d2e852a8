"""Navigators to learn from. A sitting is one head in one coil, imaged in several poses."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy import ndimage

from motion_models.poses import Pose, from_euler, identity, invert
from twin.acquisition.navigator import NavigatorSettings
from twin.acquisition.renderer import NavigatorRenderer
from twin.anatomy.grid import Image
from twin.anatomy.head import Head
from twin.registration.cnn.geometry import Geometry

Augment = Literal["rendered", "resampled"]

UNIT_MOVE = np.array([1, 1, 1, 0.5, 0.5, 0.5])
"""Small motion: up to this on each axis, in mm and degrees. Large motion is ten times it."""

_PLACING = np.array([5, 6, 0, 7, 3, 4])
_REACH = 8


@dataclass(frozen=True, eq=False)
class Sitting:
    """As a rule, images 2k and 2k + 1 are a small move apart, and any others a large one."""

    images: Image
    geometry: Geometry
    poses: Pose | None
    """The head in each image. A user's own navigators come with none."""
    one_reference: bool = False
    """If so, image 0 is the only reference, and the others' moves are small and large by turns."""


def training_sitting(
    head: Head,
    navigator: NavigatorSettings,
    count: int,
    augment: Augment,
    rng: np.random.Generator,
) -> Sitting:
    """An even number of navigators, with the SNR, shading and placing drawn for the sitting."""
    coil = {"snr": 15 * 6 ** rng.random(), "shading": rng.uniform(0.1, 0.5)}
    renderer = NavigatorRenderer(head, navigator.model_copy(update=coil))
    placing = _move(_PLACING, rng)
    # Turning the FOV against the coil gives each sitting a shading of its own.
    scanner_from_fov = _move(np.array([100, 100, 100, 180, 90, 180]), rng)

    def render(pose: Pose, signal: float, sweep: float) -> Image:
        moments = np.linspace(-sweep, sweep, navigator.matrix[2])[:, None]
        during = from_euler(moments * rng.uniform(-UNIT_MOVE, UNIT_MOVE)) @ pose @ placing
        # In a closed loop the FOV has followed the head, so the shading moves through the image.
        fov = scanner_from_fov @ _move(4 * rng.random() * UNIT_MOVE, rng)
        return renderer.render(during, fov, signal, rng).data

    if augment == "resampled":
        return _resampled_sitting(render(identity(), 1.0, 0.0), navigator, _moves(count - 1, rng))
    poses = []
    for _ in range(count // 2):
        far = _move(_REACH * UNIT_MOVE, rng)
        poses += [far, _move(0.2 * 15 ** rng.random() * UNIT_MOVE, rng) @ far]
    signals = np.where(rng.random(count) < 0.2, rng.uniform(0.3, 1, count), 1)
    sweeps = np.where(rng.random(count) < 0.1, rng.uniform(0, 0.5, count), 0)
    images = [render(*each) for each in zip(poses, signals, sweeps, strict=True)]
    return Sitting(np.array(images), geometry_of(navigator), np.array(poses))


def trial_sitting(
    head: Head,
    navigator: NavigatorSettings,
    pairs: int,
    augment: Augment,
    rng: np.random.Generator,
) -> Sitting:
    """To measure an error: a reference, then moves that are small and large by turns."""
    renderer = NavigatorRenderer(head, navigator)
    poses = _moves(pairs, rng)
    if augment == "resampled":
        return _resampled_sitting(renderer.render_still(identity(), rng).data, navigator, poses)
    images = np.array([renderer.render_still(pose, rng).data for pose in poses])
    return Sitting(images, geometry_of(navigator), poses, one_reference=True)


def resampled(image: Image, navigator: NavigatorSettings, pose: Pose) -> Image:
    """Olausson's augmentation: cut at 10% of the peak, then move by cubic interpolation.

    Noise, shading and ringing move with the head, and what enters the slab is empty.
    """
    from_moved = np.linalg.inv(navigator.affine) @ invert(pose) @ navigator.affine
    cut = image * (image > 0.1 * image.max())
    # As in SimpleITK, which he used, an image reaches half a voxel past its outermost centres.
    inside = ndimage.affine_transform(np.ones_like(cut), from_moved, order=0, mode="grid-constant")
    moved: Image = inside * ndimage.affine_transform(cut, from_moved, mode="mirror")
    return moved


def geometry_of(navigator: NavigatorSettings) -> Geometry:
    """The grid that this navigator is rendered on."""
    return Geometry(navigator.matrix, navigator.voxel_mm)


def _resampled_sitting(still: Image, navigator: NavigatorSettings, poses: Pose) -> Sitting:
    images = np.array([resampled(still, navigator, pose) for pose in poses])
    return Sitting(images, geometry_of(navigator), poses, one_reference=True)


def _moves(count: int, rng: np.random.Generator) -> Pose:
    return np.array([identity(), *(_move(10 ** (n % 2) * UNIT_MOVE, rng) for n in range(count))])


def _move(reach: np.ndarray, rng: np.random.Generator) -> Pose:
    return from_euler(rng.uniform(-reach, reach))
