"""Each readout's line of k-space, the grid of the lines, and lines that are acquired again."""

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sequences.protocol import MAX_MATRIX, Floats, SequenceError
from sequences.pulseq.events import Events, Readouts
from sequences.pulseq.file import Indices, PulseqFile
from sequences.pulseq.trains import PulseTrains

_SAME_PER_M = 0.5
"""Lines nearer than this are one line: it is an eighth of the step of a 250 mm FOV."""
_OFF_GRID = 0.1
_CENTRES = {"LIN": "kSpaceCenterLine", "PAR": "kSpaceCenterPartition"}
_CARTESIAN = "only Cartesian sequences along the file's x, y and z are simulated"
_SLICE_MM, _FOV_MM = 5.0, 256.0


@dataclass(frozen=True, eq=False)
class PhaseEncoding:
    """Triples are in the order readout, phase, partition."""

    lines: Indices
    """(readouts, 2), with k = 0 at `matrix // 2`."""
    matrix: tuple[int, int, int]
    fov_mm: tuple[float, float, float]
    axes: str
    """The file's gradient axes; if it rotates them, the nearest."""
    is_oblique: bool
    source: str


@dataclass(frozen=True, eq=False)
class _Axis:
    steps: Indices
    """Each readout's distance from k = 0."""
    fov_mm: float
    label: str = ""

    @property
    def size(self) -> int:
        return _size(self.steps)


def find_encoding(
    file: PulseqFile, events: Events, readouts: Readouts, trains: PulseTrains
) -> PhaseEncoding:
    """Labels number the lines where they agree with the gradients, or where there are none."""
    frame = readouts.rotation[0]
    k = _trajectory(events, readouts, trains) @ frame
    nearest = max(permutations(range(3)), key=lambda order: abs(frame[order, range(3)]).sum())
    travel = np.ptp(k, axis=1)
    along = int(travel.mean(axis=0).argmax())
    across = [axis for axis in (1, 0, 2) if axis != along]
    if (curved := travel[:, across].max(axis=1) > 2 * _SAME_PER_M).any():
        raise SequenceError(
            f"the readout at {readouts.centre_us[curved.argmax()] / 1e6:.3f} s does not run "
            f"straight along {'xyz'[along]}, as in a radial, spiral or rotated sequence; "
            + _CARTESIAN
        )
    defined_mm = defined_fov_mm(file)
    found = {a: _axis(k[:, 2, a], defined_mm[a], readouts, "xyz"[a]) for a in across}
    if all(axis.size == 1 for axis in found.values()):
        for a, name in zip(across, _CENTRES, strict=True):
            found[a] = _labelled_axis(file, readouts, name, defined_mm[a])
    across.sort(key=lambda a: (found[a].size == 1, found[a].label != "LIN"))
    phase, partition = (found[a] for a in across)

    samples, span = float(np.median(readouts.samples)), float(np.median(travel[:, along]))
    fov_mm = defined_mm[along] or (1000 * samples / span if span > 1 else _FOV_MM)
    if span > 1:  # The largest |k| gives the matrix, even with oversampling or a partial echo.
        samples = (
            2 * (np.median(abs(k[..., along]).max(axis=1)) - span / samples / 2) * fov_mm / 1e3
        )
    matrix = (max(2 * int(samples / 2 + 0.6), 1), phase.size, partition.size)
    if max(matrix) > MAX_MATRIX:
        raise SequenceError(
            f"its matrix, {' × '.join(map(str, matrix))}, is past the limit of {MAX_MATRIX} along "
            "an axis; check its FOV definition"
        )
    labelled = [bool(axis.label) for axis in (phase, partition) if axis.size > 1]
    return PhaseEncoding(
        lines=np.column_stack([axis.steps + axis.size // 2 for axis in (phase, partition)]),
        matrix=matrix,
        fov_mm=(round(fov_mm, 2), round(phase.fov_mm, 2), round(partition.fov_mm, 2)),
        axes="".join("xyz"[nearest[a]] for a in (along, *across)),
        is_oblique=bool(abs(frame).max(axis=0).min() < 0.9999),
        source="labels" if labelled and all(labelled) else "trajectory",
    )


def _trajectory(events: Events, readouts: Readouts, trains: PulseTrains) -> Floats:
    """(readouts, 5, 3) in 1/m. An excitation sets k to zero, and a refocusing pulse mirrors it."""
    at_pulse = events.area_at_pulse
    origin = at_pulse.copy()
    if trains.readout == "tse":
        for first, last in zip(trains.first, trains.last, strict=True):
            for pulse in range(first + 1, last + 1):
                origin[pulse] = 2 * at_pulse[pulse] - origin[pulse - 1]
    return readouts.area - origin[readouts.pulse, None]


def defined_fov_mm(file: PulseqFile) -> list[float]:
    """Zero where the file does not say. Early files give millimetres, and later ones metres."""
    fov = file.numbers("FOV")
    if len(fov) < 2 or fov.min() < 0:
        return [0.0] * 3
    return [*(fov * (1 if fov.max() > 5 else 1000)).tolist(), 0.0, 0.0, 0.0][:3]


def _axis(k: Floats, defined_mm: float, readouts: Readouts, name: str) -> _Axis:
    if np.ptp(k) < 2 * _SAME_PER_M:
        return _Axis(np.zeros(len(k), np.intp), defined_mm or _SLICE_MM)
    for label in _CENTRES:
        numbers = readouts.labels[label]
        if np.ptp(numbers):
            slope, offset = np.polyfit(numbers, k, 1)
            if np.abs(k - slope * numbers - offset).max() < _OFF_GRID * abs(slope):
                # Some files count acquired lines, not lines of the full matrix.
                skip = defined_mm * abs(slope) / 1000
                skip = round(skip) if skip > 1 and abs(skip - round(skip)) < 0.01 else 1
                steps = _steps(skip * k / slope)
                if steps is not None:
                    steps = _directed(steps, numbers[abs(k).argmin()] * skip, slope > 0)
                    return _Axis(steps, float(1000 * skip / abs(slope)), label)
    gaps = np.diff(np.sort(k))
    smallest = gaps[gaps > _SAME_PER_M].min(initial=np.ptp(k))
    for fov_mm in (defined_mm, float(1000 * np.rint(np.ptp(k) / smallest) / np.ptp(k))):
        steps = _steps(k * fov_mm / 1000)
        if steps is not None and steps.any():
            return _Axis(_directed(steps), fov_mm)
    raise SequenceError(f"its lines along {name} lie on no regular grid; {_CARTESIAN}")


def _directed(steps: Indices, centre: int | None = None, is_along: bool = True) -> Indices:
    """The steps, or their mirror image if the lines were numbered from the other side.

    `centre` is the label at k = 0, and `is_along` says that the labels grow with the gradient.
    """
    low, high = steps.min(), steps.max()
    if low <= 0 < low + high <= np.diff(np.unique(steps)).max():
        # A whole even matrix has its extra line below zero, unless the labels show one left out.
        return steps if centre == _size(steps) // 2 else -steps
    # Partial Fourier could be of N lines or of N + 2, and a multiple of 4 is the likelier.
    is_mirrored = not is_along and -low > high + 1 and _size(steps) % 4 > _size(-steps) % 4
    return -steps if is_mirrored else steps


def _size(steps: Indices) -> int:
    """The matrix that holds these steps."""
    low, high = int(steps.min()), int(steps.max())
    if high > -low > 0:  # Partial Fourier leaves out the first lines, and none of the last.
        return 2 * (high + int(np.diff(np.unique(steps))[-1]))
    return max(-2 * low, 2 * high + 1)


def _steps(positions: Floats) -> Indices | None:
    """Whole numbers, if the positions are those and a common fraction; a half is rounded down."""
    nearest = positions[np.abs(positions).argmin()]
    shifted = positions - (nearest - np.floor(nearest + 0.4))
    steps = np.rint(shifted)
    return steps.astype(np.intp) if np.abs(shifted - steps).max() < _OFF_GRID else None


def _labelled_axis(file: PulseqFile, readouts: Readouts, label: str, defined_mm: float) -> _Axis:
    numbers = readouts.labels[label]
    if not np.ptp(numbers):
        return _Axis(np.zeros_like(numbers), defined_mm or _SLICE_MM)
    centre = file.numbers(_CENTRES[label])
    middle = int(centre[0]) if len(centre) == 1 else (numbers.max() + 1) // 2
    return _Axis(numbers - middle, defined_mm or _FOV_MM, label)


def first_of_each(*columns: NDArray[Any]) -> Indices:
    """The first row with each combination of values."""
    return np.unique(np.column_stack(columns), axis=0, return_index=True)[1]


def warm_up_readouts(readouts: Readouts, places: Indices, trains: PulseTrains) -> int:
    """How many readouts at the start are acquired again later, beyond the averages of the rest.

    `places` has each readout's slice and line. Lines may be acquired unequally often if AVG or REP
    tells the acquisitions apart, or if whole trains are played again. Any other repeat could be
    a navigator or calibration as well as a line, so it is refused.
    """
    keys = np.column_stack([places, readouts.labels["AVG"], readouts.labels["REP"]])
    _, key, counts = np.unique(keys, axis=0, return_inverse=True, return_counts=True)
    key = key.ravel()
    excess = int((counts - counts.min()).sum())
    if (np.bincount(key[excess:], minlength=len(counts)) == counts.min()).all():
        # A warm-up at k = 0 lies between the lines of a grid that is shifted by half a step.
        end = excess + int(counts.min())
        is_between = ((places[end:] - places[0])[:, 1:] % 2).all(axis=0).any()
        is_one_line = 0 < excess < end < len(key) and not np.ptp(key[:end])
        return end if is_one_line and is_between else excess
    train = trains.of(readouts)
    echo = np.arange(len(train)) - np.searchsorted(train, train)
    if len(first_of_each(key, echo)) > len(counts):
        raise SequenceError(
            f"{excess:,} of its {len(readouts):,} readouts acquire a line more often than the "
            "other lines, and no label says why; label averages AVG, navigators NAV, calibration "
            "REF and warm-up shots ONCE"
        )
    return 0
