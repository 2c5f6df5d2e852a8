"""The scanner's own reconstruction, which takes every line to be where it was planned."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from twin.acquisition.encoding import Samples
from twin.imaging.reconstruction import least_squares
from twin.imaging.sampling import Sampling

SENSE_ITERATIONS = 10
_LARGEST_GAP = 0.06


class Sense:
    """From an image as (phase, partition, readout) to each coil's lines, with the readout in mm.

    `maps` is (coils, phase, partition, readout).
    """

    def __init__(self, lines: NDArray[Any], maps: Samples) -> None:
        self._maps = maps
        plane = np.array(maps.shape[1:3])
        k = lines - plane // 2
        self._phase, self._partition = (k % plane).T
        # The FFT's origin is the first voxel, and the image's is the middle one.
        to_middle = np.exp(2j * np.pi * k @ (plane // 2 / plane))
        self._to_middle = to_middle.astype(np.complex64)[:, None]

    def forward(self, image: NDArray[Any]) -> Samples:
        """(coils, lines, readout), scaled so that it keeps the energy of a full plane."""
        spectra = (fft.fft2(m * image, axes=(0, 1), norm="ortho") for m in self._maps)
        return np.stack([s[self._phase, self._partition] * self._to_middle for s in spectra])

    def adjoint(self, samples: Samples) -> Samples:
        """The conjugate transpose of `forward`."""
        image: Samples = np.zeros(self._maps.shape[1:], np.complex64)
        spectrum = np.zeros_like(image)
        for sensitivity, lines in zip(self._maps, samples, strict=True):
            spectrum[self._phase, self._partition] = lines * self._to_middle.conj()
            image += sensitivity.conj() * fft.ifft2(spectrum, axes=(0, 1), norm="ortho")
        return image


def reconstruct_directly(sampling: Sampling, samples: Samples, maps: Samples) -> Samples:
    """The complex image of (coils, lines, readout): by FFT, or by SENSE where lines are skipped."""
    maps = np.ascontiguousarray(maps.transpose(0, *np.add(sampling.layout, 1)))
    sense = Sense(sampling.lines, maps)
    along_readout = fft.fftshift(fft.ifft(fft.ifftshift(samples, axes=-1)), axes=-1)
    if sampling.skips_lines:
        image = least_squares(sense, along_readout, SENSE_ITERATIONS)
    else:
        image = sense.adjoint(along_readout)
    image /= float(np.sqrt(sampling.sampled.size) * sampling.grid.voxel_mm.prod())
    return np.ascontiguousarray(image.transpose(np.argsort(sampling.layout)))


def homodyne(sampling: Sampling, image: Samples) -> Samples:
    """Fill in what partial Fourier left out, from the symmetry of a head that has no phase."""
    known = np.ones((1, 1, 1), np.float32)
    for axis, indices in zip(sampling.line_axes, sampling.lines.T, strict=True):
        count = sampling.grid.shape[axis]
        low, high = indices.min() - count // 2, indices.max() - count // 2
        step = np.diff(np.unique(indices)).max(initial=1)
        if abs(high + low) > max(step, _LARGEST_GAP * count):
            k = np.rint(fft.fftfreq(count) * count)
            known = known * np.moveaxis(((low <= k) & (k <= high))[:, None, None], 0, axis)
    if known.all():
        return image
    mirrored = np.roll(np.flip(known), 1, axis=(0, 1, 2))
    filled: Samples = fft.ifftn(fft.fftn(image) * (known * (2 - mirrored)))
    filled.imag = 0
    return filled
