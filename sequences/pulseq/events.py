"""What a Pulseq file plays, as arrays over its pulses and readouts.

PyPulseq unpacks each distinct event once. Its own loops over all blocks take many times as long.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from sequences.errors import SequenceError
from sequences.pulseq.gradients import Gradients
from sequences.pulseq.pulses import Floats, Indices, Pulses

_RF, _ADC, _EXTENSION = 1, 5, 6
_GRADIENTS = {2: "gx", 3: "gy", 4: "gz"}
_LABELS = ("LIN", "PAR", "SLC", "NOISE", "NAV", "REF", "IMA")
# Unevenly spaced, so that no periodic trajectory passes for a straight one.
_ALONG_READOUT = (0, 0.137, 0.5, 0.709, 1)
# A block that is this little longer than its events holds their dead time and ring-down.
_PADDING_US = 2000

BlockReader = Callable[[int], Any]


@dataclass(frozen=True, eq=False)
class Readouts:
    """One entry for each ADC event, in the order played."""

    centre_us: Floats
    duration_us: Floats
    samples: Indices
    pulse: Indices
    """The last pulse before it; -1 if there is none."""
    area: Floats
    """(readouts, 5, 3): the gradients' running area, at its start, ..., centre, ..., end."""
    labels: NDArray[np.void]
    """A record of the labels in force."""

    def __len__(self) -> int:
        return len(self.centre_us)

    def __getitem__(self, chosen: NDArray[Any]) -> Self:
        return type(self)(*(getattr(self, field.name)[chosen] for field in fields(self)))


@dataclass(frozen=True, eq=False)
class Events:
    """A whole file. Times count from its start."""

    pulses: Pulses
    area_at_pulse: Floats
    readouts: Readouts
    busy_us: Floats
    """(spans, 2): when any RF, gradient or ADC is on."""
    duration_us: float
    waits_for_trigger: bool
    definitions: dict[str, Any]


def events_of(sequence: Any) -> Events:
    """The events of PyPulseq's `Sequence`."""
    numbers = list(sequence.block_events)
    ids = np.array(list(sequence.block_events.values()))
    lengths_us = np.round([1e6 * sequence.block_durations[number] for number in numbers], 3)
    starts_us = np.cumsum(lengths_us) - lengths_us
    block: BlockReader = cache(lambda row: sequence.get_block(numbers[row]))
    if not ids[:, _RF].any() or not ids[:, _ADC].any():
        raise SequenceError("it has no RF pulse or no ADC event; name an imaging sequence")

    shapes = {}
    for column, name in _GRADIENTS.items():
        for number, row in zip(*np.unique(ids[:, column], return_index=True), strict=True):
            if number:
                shapes[number] = getattr(block(row), name)
    gradients = Gradients(shapes, ids[:, list(_GRADIENTS)])
    spans_us = np.concatenate([gradients.spans_us, np.full((len(ids), 2, 2), np.nan)], axis=1)

    rf_rows, blocks, which = _distinct(ids[:, _RF], block)
    pulses = Pulses.of([b.rf for b in blocks], which, starts_us[rf_rows])
    spans_us[rf_rows, 3] = 1e6 * np.cumsum([(b.rf.delay, b.rf.shape_dur) for b in blocks], 1)[which]

    rows, blocks, which = _distinct(ids[:, _ADC], block)
    adcs = np.array([(b.adc.delay, b.adc.dwell, b.adc.num_samples) for b in blocks])[which]
    delay_us, duration_us = 1e6 * adcs[:, 0], 1e6 * adcs[:, 1] * adcs[:, 2]
    spans_us[rows, 4] = np.column_stack([delay_us, delay_us + duration_us])
    centre_us = starts_us[rows] + delay_us + duration_us / 2
    busy_us = _busy_us(spans_us, lengths_us, numbers) + starts_us[:, None]

    extension_rows, blocks, which = _distinct(ids[:, _EXTENSION], block)
    triggers = [t.type for b in blocks for t in getattr(b, "trigger", {}).values()]
    areas = [gradients.area(rows, delay_us + part * duration_us) for part in _ALONG_READOUT]
    readouts = Readouts(
        centre_us=centre_us,
        duration_us=duration_us,
        samples=adcs[:, 2].astype(np.intp),
        pulse=np.searchsorted(pulses.centre_us, centre_us) - 1,
        area=np.stack(areas, axis=1),
        labels=_labels(blocks, which)[np.searchsorted(extension_rows, rows, side="right")],
    )
    if not np.isfinite([readouts.area.sum(), pulses.flip_deg.sum(), pulses.centre_us.sum()]).all():
        raise ValueError("an event holds a value that is not a number")
    return Events(
        pulses=pulses,
        area_at_pulse=gradients.area(rf_rows, pulses.centre_us - starts_us[rf_rows]),
        readouts=readouts,
        busy_us=busy_us[~np.isnan(busy_us[:, 0])],
        duration_us=float(lengths_us.sum()),
        waits_for_trigger="trigger" in triggers,
        definitions=sequence.definitions,
    )


def _distinct(ids: Indices, block: BlockReader) -> tuple[Indices, list[Any], Indices]:
    """The blocks with such an event, one block for each distinct event, and which each has."""
    rows = np.flatnonzero(ids)
    _, first, which = np.unique(ids[rows], return_index=True, return_inverse=True)
    return rows, [block(row) for row in rows[first]], which


def _busy_us(spans_us: Floats, lengths_us: Floats, numbers: list[int]) -> Floats:
    """(blocks, 2): from each block's first event to its last; NaN for a plain delay."""
    first, last = np.fmin.reduce(spans_us[..., 0], 1), np.fmax.reduce(spans_us[..., 1], 1)
    if (short := ~(lengths_us >= 0) | (last > lengths_us + 1)).any():
        raise ValueError(f"block {numbers[short.argmax()]} is shorter than its events")
    first[first < _PADDING_US] = 0
    return np.column_stack([first, np.where(lengths_us - last < _PADDING_US, lengths_us, last)])


def _labels(blocks: list[Any], which: Indices) -> NDArray[np.void]:
    """The labels at the start, and after each block with an extension. A block sets, then adds."""
    changes = [
        sorted(
            (label.type == "labelinc", _LABELS.index(label.label), label.value)
            for label in (block.label or {}).values()
            if label.label in _LABELS
        )
        for block in blocks
    ]
    values = [0] * len(_LABELS)
    history = [tuple(values)]
    for index in which:
        for adds, label, value in changes[index]:
            values[label] = value + adds * values[label]
        history.append(tuple(values))
    return np.array(history, dtype=[(name, np.int64) for name in _LABELS])
