"""What the single network is shown of a pair of rows. Scale and global phase do not enter.

A turn δ slides a row along kx by ky δ and tilts it by kx δ, and a shift puts a phase ramp on it.
Both show in the phase between the two rows' local spectra, where each cell (kx, x) holds few edges.
"""

import torch
from torch import Tensor
from torch.nn import functional

from twin.rowpair.objects import SIZE

SAMPLE_FEATURES = 9
CELLS = 16
_BINS = 24
CELL_FEATURES = 4 * _BINS

_AT = torch.arange(SIZE, dtype=torch.float32)
_BLUR = torch.softmax(-0.5 * ((_AT[:, None] - _AT) / 4).square().clamp(max=60), 0)
_TAPS = torch.arange(_BINS)
_SPECTRUM = torch.polar(
    torch.sin(torch.pi * (_TAPS[:, None] + 0.5) / _BINS).expand(-1, _BINS) / 3,
    2 * torch.pi * _TAPS[:, None] * _TAPS / _BINS,
)


def pair_features(pairs: Tensor) -> tuple[Tensor, Tensor]:
    """From complex (n, 2, 128): (n, 128, 9) for the samples and (n, 16, 96) for the cells."""
    envelope = _power(pairs).mean(1) @ _BLUR
    scale = envelope.mean(1, keepdim=True) + 1e-30
    envelope = envelope / scale + 1e-7
    # K-space spans three orders of magnitude, and the weak samples tell most about a turn.
    gain = envelope**-0.35 * (envelope**0.3).mean(1, keepdim=True).rsqrt() * scale.rsqrt()
    rows = pairs * gain[:, None]

    # The global phase is fixed so that a symmetric object's rows are real, as in the thesis.
    rows = rows * torch.sgn((rows * rows).sum((1, 2), keepdim=True)).sqrt().conj()
    rows = rows * torch.sign(rows.real.pow(3).sum((1, 2), keepdim=True))
    samples = [*_compared(rows), *rows.real.unbind(1), *rows.imag.unbind(1), envelope.log() / 4]

    stride = SIZE // CELLS
    spectra = functional.pad(rows, (stride, stride)).unfold(2, _BINS, stride) @ _SPECTRUM
    return torch.stack(samples, -1), torch.cat(_compared(spectra), -1)


def _compared(values: Tensor) -> list[Tensor]:
    """The mean and the difference of the two magnitudes, and the phase between the two."""
    first, second = _power(values).sqrt().unbind(1)
    between = values[:, 0].conj() * values[:, 1]
    damping = (first * second + 1e-2).rsqrt()
    return [
        (first + second) / 2 - 0.8,
        second - first,
        between.real * damping,
        between.imag * damping,
    ]


def _power(values: Tensor) -> Tensor:
    return values.real.square() + values.imag.square()
