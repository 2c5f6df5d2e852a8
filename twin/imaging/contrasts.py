"""The contrasts of a protocol, one for each train and TE, and the image that they make together."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from motion_models.poses import Floats
from sequences.blocks import Shot
from sequences.magnetisation import PROTON_DENSITY, centre_signals, te_decay
from sequences.protocol import ScanProtocol
from sequences.relaxation import Relaxation, relaxation
from twin.acquisition.encoding import Samples
from twin.anatomy.grid import Image

_T1_MS = np.geomspace(100, 5000, 200)
_VOXELS_AT_ONCE = 1_000_000
_FLOOR = 0.15
"""The share of the head's mean signal below which a uniform image is taken to show nothing."""


@dataclass(frozen=True, eq=False)
class ImageContrast:
    """One reading of all the lines."""

    train: int
    """Which of the protocol's `trains` reads them."""
    echo: int
    """Which of that train's TEs."""
    ti_ms: float | None
    """From the inversion to the centre of k-space."""
    te_ms: float
    """The time for which a change of B0 turns the phase; 0 for a spin echo, which refocuses it."""
    bandwidth_hz: float
    m0: dict[str, float]
    """Each tissue's proton density, times what T2* leaves of it at this TE."""


def contrasts_of(protocol: ScanProtocol, t2_star_decay: bool) -> tuple[ImageContrast, ...]:
    """Train by train, and within a train by TE."""
    contrasts = []
    for number, train in enumerate(protocol.trains):
        to_centre_us = train.delay_us + int(train.echo_offsets_us[protocol.centre_echo])
        ti_ms = None if protocol.ti_us is None else (protocol.ti_us + to_centre_us) / 1000
        for echo, te_ms in enumerate(train.te_ms or [0.0]):
            m0 = PROTON_DENSITY
            if te_ms and t2_star_decay:
                m0 = {name: pd * float(te_decay(train, name)[echo]) for name, pd in m0.items()}
            contrasts.append(ImageContrast(number, echo, ti_ms, te_ms, train.bandwidth_hz, m0))
    return tuple(contrasts)


def makes_uniform(protocol: ScanProtocol) -> bool:
    """Whether the image is MP2RAGE's: several trains, of as many TEs each, follow an inversion."""
    counts = [len(train.te_ms) for train in protocol.trains]
    return protocol.ti_us is not None and len(counts) > 1 and len(set(counts)) == 1


PerContrast: TypeAlias = dict[ImageContrast, Samples]
"""The samples, or the complex image, of each contrast."""


@dataclass(frozen=True, eq=False)
class Combined:
    """The image that a scan's contrasts make together.

    Where several trains follow an inversion it is MP2RAGE's uniform image, of the first and the
    last: `Re(S₁* S₂) / (|S₁|² + |S₂|²)`, from -0.5 to 0.5 (Marques et al. 2010, NeuroImage
    49:1271). With several TEs, both parts are summed over them. Any other image is the RMS of the
    contrasts, which for one is its magnitude.
    """

    images: PerContrast
    shot: Shot
    level: float
    """The mean `rms_magnitude` in the still head."""

    def at(self, where: Any) -> "Combined":
        """These voxels alone."""
        return replace(self, images={c: image[where] for c, image in self.images.items()})

    def with_noise(self, noise: PerContrast, where: Any) -> "Combined":
        """These voxels with the noise of a volume, in which they lie at `where`."""
        return replace(self, images={c: s + noise[c][where] for c, s in self.images.items()})

    def noise_from(self, noise: PerContrast, where: Any) -> Image:
        """What that noise adds to `image`, which is its part that is in phase with the signal."""
        return self.with_noise(noise, where).image - self.image

    @property
    def is_uniform(self) -> bool:
        return makes_uniform(self.shot.protocol)

    @property
    def black(self) -> float:
        """The least value that `saved` can have."""
        return -0.5 if self.is_uniform else 0.0

    @cached_property
    def image(self) -> Image:
        """The image as it is scored and shown: from `black` up, and dark where no signal is.

        There a uniform image is a ratio of ghosts or of noise. So β is taken from its numerator,
        and 2β added to its denominator (O'Brien et al. 2014, PLoS One 9:e99676).
        """
        if not self.is_uniform:
            return rms_magnitude(self.images)
        return self._from_trains(partial(_uniform, _FLOOR * self.level)) - np.float32(self.black)

    @property
    def saved(self) -> Image:
        """The image as a scanner gives it."""
        return self._from_trains(partial(_uniform, 0)) if self.is_uniform else self.image

    @property
    def has_signal(self) -> NDArray[np.bool_]:
        return rms_magnitude(self.images) > _FLOOR * self.level

    def by_echo(self) -> list["Combined"]:
        """The image of each TE by itself."""
        echoes = sorted({contrast.echo for contrast in self.images})
        own = ({c: image for c, image in self.images.items() if c.echo == n} for n in echoes)
        return [replace(self, images=images) for images in own] if echoes[1:] else [self]

    @property
    def magnitudes(self) -> Image | None:
        """Those of several contrasts, along a last axis."""
        if len(self.images) == 1:
            return None
        return np.stack([np.abs(image) for image in self.images.values()], axis=-1)

    @cached_property
    def t1_ms(self) -> Image | None:
        """The T1 whose steady state in this shot gives each voxel's S₁ / S₂.

        The uniform image is the same for that ratio and its inverse. A map from it alone would
        fold over where the two trains are equally bright, and give CSF too short a T1.
        """
        if not self.is_uniform:
            return None
        table = _t1_table(self.shot)
        return self._from_trains(lambda *products: np.interp(_angle(*products), *table))

    def _from_trains(self, formula: Callable[[Image, Image, Image], NDArray[Any]]) -> Image:
        """A formula of Re(S₁* S₂), |S₁|² and |S₂|², as means over any TEs, a part at a time."""
        first, last = (
            [s for c, s in self.images.items() if c.train == train]
            for train in (0, len(self.shot.protocol.trains) - 1)
        )
        found = np.empty(first[0].shape, np.float32)
        for rows in np.array_split(np.arange(len(found)), 1 + found.size // _VOXELS_AT_ONCE):
            a, b = (np.array([s[rows] for s in train]) for train in (first, last))
            found[rows] = formula(
                *((p * q.conj()).real.mean(0) for p, q in ((a, b), (a, a), (b, b)))
            )
        return found


def _uniform(floor: float, cross: Image, first: Image, last: Image) -> Image:
    beta = np.float32(max(floor**2, 1e-30))
    return np.asarray((cross - beta) / (first + last + 2 * beta))


def _angle(cross: NDArray[Any], first: NDArray[Any], last: NDArray[Any]) -> NDArray[Any]:
    """`2 atan(S₁ / S₂)`, whose sine is twice the uniform image."""
    return np.asarray(np.arctan2(2 * cross, last - first))


def rms_magnitude(images: PerContrast) -> Image:
    """`√mean |S|²` over the contrasts."""
    power = sum(np.square(np.abs(image)) for image in images.values())
    return np.asarray(np.sqrt(power / np.float32(len(images))))


@lru_cache(maxsize=8)
def _t1_table(shot: Shot) -> tuple[Floats, Floats]:
    """Rising values of `_angle` with their T1s, between any turns of the curve."""
    t2_ms = relaxation("white", shot.protocol.contrast.field_t).t2_ms
    first, *_, last = np.transpose([centre_signals(shot, Relaxation(t1, t2_ms)) for t1 in _T1_MS])
    values = _angle(first * last, first**2, last**2)
    low, high = values.argmin(), values.argmax()
    rows = np.linspace(low, high, abs(high - low) + 1).round().astype(int)
    return np.maximum.accumulate(values[rows]), _T1_MS[rows]
