"""The soft heads of `methods.py`, which move by up to 3 mm and 4 deg an axis.

No method was trained or tuned on them. Half are procedural and half are variations of Colin27, and
the jaw opens by up to 3 deg. The SNR is 40 for fat and 80 for water.

The warped ones are made without the twin's renderer, and have no change of B0: every 2 mm of tissue
is a point with its own displacement, and finufft sums the points into k-space. Their necks start
105 to 135 mm below the crown, or up to 30 mm higher at the nape.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import finufft
import numpy as np
from scipy.spatial.transform import Rotation

from motion_models.poses import Floats, Pose, from_euler
from twin.acquisition.encoding import Samples
from twin.acquisition.navigator import Volume
from twin.anatomy.field import B0Settings, OffResonance
from twin.anatomy.head import Head
from twin.anatomy.procedural import procedural_head
from twin.anatomy.settings import Colin27Settings
from twin.anatomy.soft import JawSettings, NeckSettings, soft_head
from twin.anatomy.variation import varied_head
from twin.tracking.navigator.rendering import NavigatorRenderer
from twin.tracking.navigator.settings import KINDS

TISSUES = {
    "fat": {"fat": 1.0, "white": 0.03, "grey": 0.03, "csf": 0.03, "other": 0.03},
    "water": {"fat": 0.1, "white": 0.85, "grey": 1.0, "csf": 0.7, "other": 0.7},
}
GRIDS = {"fat": ((48, 48, 23), (16 / 3, 16 / 3, 7.0)), "water": ((32, 32, 32), (8.0, 8.0, 8.0))}
SNR = {"fat": 40, "water": 80}
REACH = np.array([3, 3, 3, 4, 4, 4])
HEADS, PAIRS = 8, 10
_PERIOD_MM = 384

Series = tuple[list[Volume], Pose]
"""Volumes that start with their reference, and their true poses."""


@dataclass(frozen=True)
class Neck:
    """The share of the head's motion that tissue follows falls from 1 over `length_mm`."""

    start_mm: float = 115
    """Below the crown."""
    length_mm: float = 70
    slope: float = 0
    """How much higher the neck starts for each millimetre towards the back."""
    is_linear: bool = False

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Neck":
        return cls(*rng.uniform([105, 45, 0], [135, 100, 0.3]), rng.random() < 0.5)

    def lag(self, depth_mm: Floats, forward_mm: Floats) -> Floats:
        x = np.clip((depth_mm - self.slope * forward_mm - self.start_mm) / self.length_mm, 0, 1)
        return x if self.is_linear else x * x * (3 - 2 * x)


@dataclass(frozen=True)
class Ghosting:
    """Lines of k-space that differ with a period, as EPI's odd and even lines do."""

    strength: complex = 0
    axis: int = 1
    period: int = 2

    def of(self, image: Samples) -> Samples:
        lines = np.fft.fft(np.moveaxis(image, self.axis, -1))
        numbers = np.fft.fftfreq(lines.shape[-1]) * lines.shape[-1]
        lines *= 1 + self.strength * np.exp(2j * np.pi * numbers / self.period)
        return np.moveaxis(np.fft.ifft(lines), -1, self.axis)


class WarpedHead:
    """One head, with `neck=None` a rigid one. Its lowest whole slice is drawn out into a neck."""

    def __init__(self, head: Head, kind: str, neck: Neck | None) -> None:
        image, grid = head.image(TISSUES[kind]), head.grid
        step = max(1, round(2 / grid.voxel_mm[0]))
        nx, ny, nz = np.array(image.shape) // step
        image = image[: nx * step, : ny * step, : nz * step]
        image = image.reshape(nx, step, ny, step, nz, step).mean((1, 3, 5))
        size_mm = step * grid.voxel_mm
        origin_mm = grid.origin_mm + (step - 1) / 2 * grid.voxel_mm
        whole = np.argmax(image.sum((0, 1)) > 0.3 * image.sum((0, 1)).max()) + 3
        added = max(0, round((origin_mm[2] + whole * size_mm[2] + 165) / size_mm[2]))
        image = np.pad(image[:, :, whole:], ((0, 0), (0, 0), (added, 0)), mode="edge")
        origin_mm[2] += (whole - added) * size_mm[2]
        at = np.nonzero(image > 0.004)
        self._points_mm = np.column_stack(at) * size_mm + origin_mm
        self._values = (image[at] * size_mm.prod()).astype(np.complex64)
        self.crown_mm = np.percentile(self._points_mm[:, 2], 99.9)
        depth_mm, forward_mm = self.crown_mm - self._points_mm[:, 2], self._points_mm[:, 1]
        self._lag = (neck.lag(depth_mm, forward_mm) if neck else 0 * depth_mm)[:, None]
        jaw = np.clip((depth_mm - 135) / 20, 0, 1) * np.clip(forward_mm / 25, 0, 1)
        self._jaw, self._kind, self._snr, self._noise = jaw[:, None], kind, SNR[kind], 0.0

    def navigator(
        self,
        pose: Pose,
        rng: np.random.Generator,
        jaw_deg: float = 0,
        fov: Pose | None = None,
        ghosting: Ghosting | None = None,
    ) -> Volume:
        """The head in `pose`, seen in a slab at `fov`. Its affine is the scanner's."""
        fov = np.eye(4) if fov is None else fov
        shape, voxel_mm = map(np.array, GRIDS[self._kind])
        rest = self._points_mm
        arm = rest - [0, 0, self.crown_mm - 125]
        opening = Rotation.from_euler("x", -jaw_deg, degrees=True).as_matrix() - np.eye(3)
        opened = rest + self._jaw * (arm @ opening.T)
        moved = opened @ pose[:3, :3].T + pose[:3, 3]
        moved += self._lag * (opened - moved)
        seen = (moved - fov[:3, 3]) @ fov[:3, :3] + (shape - 1) / 2 * voxel_mm
        counts = np.rint(_PERIOD_MM / voxel_mm).astype(int)
        counts[:2] = shape[:2]
        angles = np.ascontiguousarray((2 * np.pi * seen / (counts * voxel_mm)).T, np.float32)
        k_space = finufft.nufft3d1(
            *angles, self._values, tuple(counts), eps=1e-3, isign=-1, modeord=1, nthreads=1
        )
        image = np.fft.ifftn(k_space)[:, :, : shape[2]] / voxel_mm.prod()
        affine = np.diag([*voxel_mm, 1.0])
        affine[:3, 3] = -(shape - 1) / 2 * voxel_mm
        x, y, z = np.tensordot((fov @ affine)[:3], [*np.indices(shape), np.ones(shape)], 1) / 100
        image = image * (1 + 0.12 * x - 0.15 * y + 0.08 * z + 0.1 * (x * x + y * y - 0.5))
        if not self._noise:
            still = np.abs(image)
            self._noise = still[still > np.percentile(still, 99.9) / 4].mean() / self._snr
        image = ghosting.of(image) if ghosting else image
        noise = self._noise * (rng.normal(size=shape) + 1j * rng.normal(size=shape))
        return Volume(np.abs(image + noise).astype(np.float32), fov @ affine)

    def series(self, count: int, rng: np.random.Generator, fov: Pose | None = None) -> Series:
        """A reference, then random moves, in which a soft head opens its jaw by up to 3 deg."""
        poses = moves(count, rng)
        jaws_deg = [0, *rng.uniform(0, 3, count) * self._lag.any()]
        pairs = zip(poses, jaws_deg, strict=True)
        return [self.navigator(pose, rng, jaw_deg, fov) for pose, jaw_deg in pairs], poses


def moves(count: int, rng: np.random.Generator) -> Pose:
    return from_euler([np.zeros(6), *rng.uniform(-REACH, REACH, (count, 6))])


def rendered(head: Head, kind: str, field_t: float, rng: np.random.Generator) -> Series:
    """By the twin's renderer, with its default neck, jaw and B0."""
    soft = soft_head(head, NeckSettings(), JawSettings())
    renderer = NavigatorRenderer(soft, KINDS.parse({"kind": kind, "snr": SNR[kind]}), 5)
    b0, poses = OffResonance.drawn(B0Settings(), head, field_t, rng), moves(PAIRS, rng)
    volumes = [
        renderer.render_still(pose, rng, jaw_deg=jaw_deg, off_resonance=b0.in_fov(pose, np.eye(4)))
        for pose, jaw_deg in zip(poses, [0, *rng.uniform(0, 3, PAIRS)], strict=True)
    ]
    return volumes, poses


def ghosted_series() -> Iterator[tuple[str, Series]]:
    """Each head has its ghosts along another axis, at another phase, and some at a quarter FOV."""
    rng, colin27 = np.random.default_rng(2028), Colin27Settings().load()
    for number in range(HEADS):
        head = varied_head(colin27, rng) if number % 2 else procedural_head(rng)
        phase, period = np.exp(1j * np.pi * number / (HEADS - 1)), 2 if number % 4 else 4
        for kind in GRIDS:
            rigid, soft = (WarpedHead(head, kind, neck) for neck in (None, Neck.drawn(rng)))
            poses = moves(PAIRS // 2, rng)
            for body, percent in (*((rigid, each) for each in (0, 5, 10, 20)), (soft, 20)):
                ghosting = Ghosting(percent / 100 * phase, (number + 1) % 3, period)
                volumes = [body.navigator(pose, rng, ghosting=ghosting) for pose in poses]
                title = f"{kind.title()}, {'soft' if body is soft else 'rigid'}, {percent}%"
                yield title, (volumes, poses)


def soft_series() -> Iterator[tuple[str, Series]]:
    """Each head in each kind of navigator, with the name of that kind."""
    rng, colin27 = np.random.default_rng(2027), Colin27Settings().load()
    for number in range(HEADS):
        head = varied_head(colin27, rng) if number % 2 else procedural_head(rng)
        fat, water = (WarpedHead(head, kind, Neck.drawn(rng)) for kind in GRIDS)
        low = from_euler([0, 5, -30, *rng.uniform(-15, 15, 3)])
        yield "Fat, 7 T", rendered(head, "fat", 7, rng)
        yield "Fat, warped", fat.series(PAIRS, rng)
        yield "Fat, warped, low slab", fat.series(PAIRS, rng, low)
        yield "Water, no B0", rendered(head, "water", 0, rng)
        yield "Water, warped", water.series(PAIRS, rng)
        yield "Water, 3 T", rendered(head, "water", 3, rng)
