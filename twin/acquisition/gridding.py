"""The non-uniform Fourier transform of a real volume or plane, through a Kaiser-Bessel kernel.

It is about twice as fast as finufft's, since a real volume needs half of the spectrum and the sums
are compiled for the processor at hand. It also keeps a head's samples from being made by the same
interpolator that reconstructs them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic
from numpy import uint64
from numpy.typing import NDArray
from scipy import fft

from motion_models.compiled import compiled
from motion_models.poses import Floats
from twin.anatomy.grid import Image, along_axes


@dataclass(frozen=True)
class KaiserBessel:
    """A kernel `width` samples wide, shaped by Beatty's rule for this oversampling."""

    width: int
    oversampling: float

    def taps(self, steps: int) -> Floats:
        """(steps, width): the weights for a point in each step of the way between two samples."""
        half = self.width / 2
        offsets = (np.arange(steps)[:, None] + 0.5) / steps + (half - 1 - np.arange(self.width))
        root = np.sqrt(np.maximum(1 - (offsets / half) ** 2, 0))
        return np.i0(self._beta * root) / float(np.i0(self._beta))

    def transform(self, cycles: Floats) -> Floats:
        """How it dims the image, which is divided by this first; `cycles` is per sample."""
        root = np.sqrt(self._beta**2 - (self.width * np.pi * cycles) ** 2)
        transform: Floats = self.width * np.sinh(root) / root / np.i0(self._beta)
        return transform

    @property
    def _beta(self) -> float:
        return math.pi * math.sqrt((self.width * (1 - 0.5 / self.oversampling)) ** 2 - 0.8)


_WIDTH = 6
_KERNEL = KaiserBessel(_WIDTH, 1.3)
_STEPS = 4096


def real_spectrum(
    image: Image, matrices: Sequence[NDArray[Any]], negative_x: int, y_last: bool = False
) -> NDArray[np.complex64]:
    """The transform of a real volume, from each axis's Fourier matrix for 0 and n values of k > 0.

    The result runs from -n to n along y and z, and from `-negative_x` to n along x. A matrix
    `A + iB` is `A - iB` at -k, so the real products with A and B give both, in half the work.
    """
    stacked = [np.vstack([matrix.real, matrix.imag]).astype(np.float32) for matrix in matrices]
    parts = along_axes(image, stacked)
    if y_last:
        parts = np.ascontiguousarray(parts.transpose(0, 2, 1))
    count_x, count_y, count_z = parts.shape
    table = np.empty((negative_x + count_x // 2, count_y - 1, count_z - 1), np.complex64)
    _combine(parts.reshape(2, count_x // 2, 2, count_y // 2, 2, count_z // 2), table[negative_x:])
    np.conjugate(table[2 * negative_x : negative_x : -1, ::-1, ::-1], out=table[:negative_x])
    return table


@compiled(nogil=True)
def _combine(parts: Image, table: NDArray[np.complex64]) -> None:
    """Axes 0, 2 and 4 of `parts` say whether A or B was applied along x, y and z."""
    last_y, last_z = parts.shape[3] - 1, parts.shape[5] - 1
    for x in range(len(table)):
        for y in range(-last_y, last_y + 1):
            p, row = parts[:, x, :, abs(y)], table[x, last_y + y]
            sign = np.float32(-1 if y < 0 else 1)
            for z in range(last_z + 1):
                a_real = p[0, 0, 0, z] - sign * p[1, 1, 0, z]
                a_imaginary = p[1, 0, 0, z] + sign * p[0, 1, 0, z]
                b_real = p[0, 0, 1, z] - sign * p[1, 1, 1, z]
                b_imaginary = p[1, 0, 1, z] + sign * p[0, 1, 1, z]
                row[uint64(last_z + z)] = complex(a_real - b_imaginary, a_imaginary + b_real)
                row[uint64(last_z - z)] = complex(a_real + b_imaginary, a_imaginary - b_real)


def real_nufft(image: Image, angles: NDArray[np.float32]) -> NDArray[np.complex64]:
    """`Σ image[n] exp(-i angles·(n - shape // 2))` for (3, points) angles within ±π, unchecked."""
    # The table is read quickest along its last axis, so that is the one along which points follow.
    order = np.argsort(np.abs(angles[:, min(1, angles.shape[1] - 1)] - angles[:, 0])).tolist()
    image = np.ascontiguousarray(image.transpose(order))
    matrices, to_index, room = [], np.empty((3, 2)), _WIDTH // 2
    for axis, count in enumerate(image.shape):
        half = math.ceil(count * _KERNEL.oversampling / 2)
        cycles = (np.arange(count) - count // 2) / (2 * half)
        waves = np.exp(-2j * np.pi * np.outer(np.arange(half + room + 1), cycles))
        matrices.append(waves / _KERNEL.transform(cycles))
        to_index[axis] = half / np.pi, 1 + half * (axis > 0)
    # Along x only k ≥ 0 is kept. Every end has room for the kernel.
    table = real_spectrum(image, matrices, negative_x=room)
    samples = np.empty(angles.shape[1], np.complex64)
    _read(table.view(np.float32), _taps(), to_index, tuple(angles[a] for a in order), samples)
    return samples


def real_plane_nufft(
    images: Image, angles: NDArray[np.float32], mix: NDArray[np.float32]
) -> NDArray[np.complex64]:
    """(lines, points): `Σ mix[line, c] images[n, c] exp(-i angles·(n - shape // 2))`.

    `images` is (x, y, channels), and `angles` (2, lines, points) within ±π, unchecked.
    """
    sizes, to_table, scale = _plane_layout(images.shape[:2])
    padded = np.zeros((*sizes, images.shape[2]), np.float32)
    _place(images, scale, padded)
    table = fft.fft(fft.rfft(padded, axis=0), axis=1, overwrite_x=True)
    samples = np.empty(angles.shape[1:], np.complex64)
    _read_plane(table.view(np.float32), _taps(), to_table, angles, mix, samples)
    return samples


@cache
def _plane_layout(shape: tuple[int, ...]) -> tuple[list[int], Floats, Image]:
    """The oversampled sizes, which are even; samples in a radian; and the image's correction."""
    halves = (max(math.ceil(count * _KERNEL.oversampling / 2), _WIDTH) for count in shape)
    sizes = [2 * fft.next_fast_len(half, real=True) for half in halves]
    x, y = (
        _KERNEL.transform((np.arange(count) - count // 2) / size)
        for count, size in zip(shape, sizes, strict=True)
    )
    return sizes, np.divide(sizes, 2 * np.pi), (1 / np.outer(x, y)).astype(np.float32)


@compiled()
def _place(images: Image, scale: Image, padded: Image) -> None:
    """Put the middle of the images at index 0, as an FFT wants it."""
    for i in range(images.shape[0]):
        row = padded[i - images.shape[0] // 2]
        for j in range(images.shape[1]):
            for c in range(images.shape[2]):
                row[j - images.shape[1] // 2, c] = images[i, j, c] * scale[i, j]


@compiled(fastmath=True)
def _read_plane(
    table: Image, taps: Image, to_table: Floats, angles: Any, mix: Image, samples: Any
) -> None:
    """`table` is (x ≥ 0, y, channels), with real and imaginary parts interleaved."""
    last, count = table.shape[0] - 1, table.shape[1]
    for line in range(samples.shape[0]):
        # A line crosses a narrow band of the table, in which the channels are mixed only once.
        low, high = np.empty(2, np.int64), np.empty(2, np.int64)
        for axis in range(2):
            low[axis] = math.floor(angles[axis, line].min() * to_table[axis]) + 1 - _WIDTH // 2
            high[axis] = math.floor(angles[axis, line].max() * to_table[axis]) + 2 + _WIDTH // 2
        band = np.empty((high[0] - low[0], high[1] - low[1], 2), np.float32)
        for i in range(len(band)):
            x = (low[0] + i) % (2 * last)
            sign = -1 if x > last else 1  # The images are real, so -k mirrors k.
            row, y = table[2 * last - x if x > last else x], sign * low[1] % count
            for j in range(band.shape[1]):
                real = imaginary = np.float32(0)
                for c in range(mix.shape[1]):
                    real += mix[line, c] * row[y, 2 * c]
                    imaginary += mix[line, c] * row[y, 2 * c + 1]
                band[i, j, 0], band[i, j, 1] = real, sign * imaginary
                y += sign
                y = 0 if y == count else count - 1 if y < 0 else y
        for n in range(samples.shape[1]):
            x = int((angles[0, line, n] * to_table[0] + 1 - _WIDTH // 2 - low[0]) * _STEPS)
            y = int((angles[1, line, n] * to_table[1] + 1 - _WIDTH // 2 - low[1]) * _STEPS)
            across, along = taps[x % _STEPS * _WIDTH :], taps[y % _STEPS * _WIDTH :]
            real = imaginary = np.float32(0)
            for a in range(_WIDTH):
                part = band[x // _STEPS + a, y // _STEPS :]
                for b in range(_WIDTH):
                    real += across[a] * along[b] * part[b, 0]
                    imaginary += across[a] * along[b] * part[b, 1]
            samples[line, n] = complex(real, imaginary)


@cache
def _taps() -> Image:
    return _KERNEL.taps(_STEPS).astype(np.float32).ravel()


@compiled(nogil=True)
def _read(
    table: Image, taps: Image, to_index: Any, angles: Any, samples: NDArray[np.complex64]
) -> None:
    """`table` is (x, y, z) with real and imaginary parts interleaved along z."""
    flat, strides = table.ravel(), (table.shape[1] * table.shape[2], table.shape[2])
    for n in range(len(samples)):
        sign = -1.0 if angles[0][n] < 0 else 1.0
        x = int((sign * angles[0][n] * to_index[0, 0] + to_index[0, 1]) * _STEPS)
        y = int((sign * angles[1][n] * to_index[1, 0] + to_index[1, 1]) * _STEPS)
        z = int((sign * angles[2][n] * to_index[2, 0] + to_index[2, 1]) * _STEPS)
        first = x // _STEPS * strides[0] + y // _STEPS * strides[1] + z // _STEPS * 2
        rows = (x % _STEPS * _WIDTH, y % _STEPS * _WIDTH, z % _STEPS * _WIDTH)
        real, imaginary = block_sum(flat, first, strides, taps, rows, _WIDTH)  # type: ignore[call-arg, var-annotated]
        samples[n] = complex(real, sign * imaginary)


@intrinsic(prefer_literal=True)
def block_sum(
    context: Any, flat: Any, first: Any, strides: Any, taps: Any, rows: Any, constant_width: Any
) -> Any:
    """The weighted sum of a cube of a table, with each of its rows loaded as one vector.

    `rows` is where each axis's weights start in `taps`. An odd width is read as one more along the
    last axis, so those weights must end in a zero.
    """
    width = constant_width.literal_value
    padded = width + width % 2

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        table, weights = (
            context.make_array(signature.args[n])(context, builder, arguments[n]).data
            for n in (0, 3)
        )
        lanes = 2 * padded

        def load(array: Any, index: Any, count: int) -> Any:
            vector = ir.VectorType(ir.FloatType(), count)
            address = builder.bitcast(builder.gep(array, [index]), vector.as_pointer())
            return builder.load(address, typ=vector, align=4)

        def pick(vector: Any, entries: list[int]) -> Any:
            mask = ir.VectorType(ir.IntType(32), len(entries))(entries)
            return builder.shuffle_vector(vector, vector, mask)

        def dot(vectors: list[Any], factors: Any) -> Any:
            total = None
            for n, vector in enumerate(vectors):
                term = builder.fmul(vector, pick(factors, [n] * lanes), flags=["contract"])
                total = term if total is None else builder.fadd(total, term, flags=["contract"])
            return total

        def steps(start: Any, axis: int) -> list[Any]:
            stride = builder.extract_value(arguments[2], axis)
            return [builder.add(start, builder.mul(stride, stride.type(n))) for n in range(width)]

        x, y, z = (load(weights, builder.extract_value(arguments[4], n), padded) for n in range(3))
        planes = [
            dot([load(table, at, lanes) for at in steps(plane, 1)], y)
            for plane in steps(arguments[1], 0)
        ]
        row = builder.fmul(dot(planes, x), pick(z, [lane // 2 for lane in range(lanes)]))
        pair = pick(row, [0, 1])
        for lane in range(2, 2 * width, 2):
            pair = builder.fadd(pair, pick(row, [lane, lane + 1]))
        parts = [builder.extract_element(pair, ir.IntType(32)(n)) for n in range(2)]
        return context.make_tuple(builder, signature.return_type, parts)

    return types.UniTuple(types.float32, 2)(
        flat, first, strides, taps, rows, constant_width
    ), generate
