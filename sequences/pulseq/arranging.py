"""When each block of a file plays once it has the navigators and the dummy shots of a scan.

Navigators go into pauses, and slices' trains move with their inversions to the shot's times. No
event changes: a block can only lose the delay after its events. Times are µs from the file's start.
"""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sequences.blocks import Shot
from sequences.protocol import Floats, SequenceError
from sequences.pulseq.events import MIN_GAP_US, BlockTimes
from sequences.pulseq.file import Indices
from sequences.pulseq.reading import Reading
from sequences.pulseq.shots import JITTER_US

_SAME_US = 0.01
_EDGE_US = 1.5
"""How far a train's start, which is rounded to a whole microsecond, may lie off the raster."""


class Played(NamedTuple):
    """A block of the file, its copy in a dummy shot, or a whole navigator."""

    start_us: float
    length_us: float
    sort: Literal["block", "dummy", "before", "after"]
    """A navigator goes by its place."""
    number: int
    """The block's in the file. A navigator's counts from the first that the file would have."""
    needs_us: float

    @property
    def is_navigator(self) -> bool:
        return self.sort in ("before", "after")


@dataclass(frozen=True, eq=False)
class Arrangement:
    """All that the new file plays, in order. Delays fill the time between."""

    played: list[Played]
    end_us: float
    added_dummy_shots: int
    moves_slices: bool
    keeps_soft_delays: bool
    """Whether each is still there, where changing it leaves the lead time."""


def arrange(
    reading: Reading, shot: Shot, navigator_us: float, is_soft: NDArray[np.bool_]
) -> Arrangement:
    """Raises SequenceError if a navigator would meet an event of the file.

    `navigator_us` is the length of a navigator's blocks, and `is_soft` marks the soft delays.
    """
    layout, protocol, raster_us = reading.layout, shot.protocol, reading.raster_us
    if (added := protocol.dummy_shots - layout.dummy_shots)[0] < 0:
        raise SequenceError(
            f"it has {layout.dummy_shots[0]} dummy shots, and an export removes none; leave out "
            "sequence.dummy_shots, or write the file with fewer"
        )
    added, blocks = added.clip(0), reading.blocks
    kept = _outside_navigators(reading)
    part, is_inside = _parts(reading, kept)
    trs_us, packed_us = _trs_us(reading, shot, added), _packing_us(reading, shot)
    moves_us = raster_us * np.rint((packed_us + trs_us.moves_us) / raster_us)
    moves_slices = bool(packed_us[layout.shot >= 0].any()) and protocol.slices is not None
    # Pauses between slices mean nothing once the slices are in another order.
    keeps_pauses = not (protocol.slices and (moves_slices or (protocol.ti_us and added.any())))
    reach_us = np.diff(blocks.starts_us[kept], append=blocks.starts_us[-1] + blocks.lengths_us[-1])
    is_taken = is_inside | (blocks.needs_us[kept] > 0) | keeps_pauses

    def copies(chosen: NDArray[np.bool_], by_us: Floats, is_dummy: bool = False) -> list[Played]:
        numbers = kept[chosen]
        needs_us = blocks.needs_us[numbers]
        lengths_us = np.where(needs_us > 0, blocks.lengths_us[numbers], reach_us[chosen])
        columns = (blocks.starts_us[numbers] + by_us).round(3), lengths_us, numbers, needs_us
        return [
            Played(start_us, length_us, "dummy" if is_dummy else "block", number, need_us)
            for start_us, length_us, number, need_us in zip(
                *map(np.ndarray.tolist, columns), strict=True
            )
        ]

    is_part = (part >= 0) & (part < len(moves_us))
    own = part.clip(0, len(moves_us) - 1)
    scan = copies(is_part & is_taken, moves_us[own[is_part & is_taken]])
    for concatenation, more in enumerate(added.tolist()):
        is_first = (layout.shot == 0) & (layout.concatenation == concatenation)
        chosen = is_part & is_taken & is_first[own]
        for trs in layout.dummy_shots[concatenation] + 1 + np.arange(more):
            back_us = raster_us * round(trs * shot.tr_us / raster_us)
            scan += copies(chosen, moves_us[own[chosen]] - back_us, is_dummy=True)
    scan += _navigators(trs_us, shot, navigator_us, added, raster_us)

    opening = copies(part < 0, np.zeros(1))
    lack_us = max(_end_us(opening, raster_us) - min(one.start_us for one in scan), 0)
    scan = [one._replace(start_us=one.start_us + lack_us) for one in scan] if lack_us else scan
    last_us, is_closing = moves_us[-1], part == len(moves_us)
    if is_closing.any():
        earliest_us = _end_us(scan, raster_us) - blocks.starts_us[kept[is_closing][0]]
        last_us = max(last_us + lack_us, earliest_us)
    played = [*opening, *scan, *copies(is_closing, np.array([last_us]))]
    end_us = max(blocks.starts_us[-1] + blocks.lengths_us[-1] + last_us, _end_us(played, raster_us))

    in_order = _in_order(played, is_soft, end_us, raster_us)
    soft = sum(is_soft[one.number] for one in in_order if one.sort == "block" and one.length_us)
    keeps_soft = bool(soft == is_soft[kept].sum())
    return Arrangement(in_order, end_us, int(added.sum()), moves_slices, keeps_soft)


def blocks_within(blocks: BlockTimes, spans_us: Floats) -> Indices:
    """(spans, 2): the first block of each span, and the one after its last."""
    middles_us = blocks.starts_us + np.minimum(blocks.needs_us, blocks.lengths_us) / 2
    ends_us = spans_us + np.array([_SAME_US, -_SAME_US])
    return np.asarray(np.searchsorted(middles_us + _SAME_US * 2 * (blocks.lengths_us > 0), ends_us))


def _outside_navigators(reading: Reading) -> Indices:
    """The file's blocks but for those of the navigators that it has among its shots."""
    is_kept = np.ones(len(reading.blocks.starts_us), bool)
    if reading.navigators:
        for first, end in blocks_within(reading.blocks, reading.navigators.spans_us):
            is_kept[first:end] = False
    return np.flatnonzero(is_kept)


def _parts(reading: Reading, kept: Indices) -> tuple[Indices, NDArray[np.bool_]]:
    """Each block's part of the layout, and whether it is no pause after that part.

    Blocks before the first part have -1, and events after the last have the number of parts.
    """
    blocks, spans_us = reading.blocks, reading.layout.spans_us
    starts_us, needs_us = blocks.starts_us[kept], blocks.needs_us[kept]
    full = np.flatnonzero(needs_us)
    firsts = full[np.searchsorted((starts_us + needs_us / 2)[full], spans_us[:, 0] - _EDGE_US)]
    ends = full[np.searchsorted(starts_us[full], spans_us[:, 1] - _EDGE_US) - 1] + 1
    # Labels and triggers just before a part are its own.
    is_short = blocks.lengths_us[kept] < MIN_GAP_US
    for index, least in enumerate([0, *ends[:-1]]):
        while firsts[index] > least and is_short[firsts[index] - 1]:
            firsts[index] -= 1
    every = np.arange(len(kept))
    part = np.searchsorted(firsts, every, side="right") - 1
    is_inside = every < ends[part]
    part[next(iter(full[full >= ends[-1]]), len(kept)) :] = len(spans_us)
    return part, is_inside


@dataclass(frozen=True, eq=False)
class _NewTrs:
    starts_us: list[Floats]
    """For each concatenation, when the first train of each TR starts, dummy shots included."""
    moves_us: Floats
    """How far the TR of each part has moved."""


def _trs_us(reading: Reading, shot: Shot, added: Indices) -> _NewTrs:
    layout, protocol = reading.layout, shot.protocol
    tr_us, dummies = protocol.tr_us, layout.dummy_shots + added
    pauses_us = layout.trs_us[1:, 0] - layout.trs_us[:-1, -1] - (layout.dummy_shots[1:] + 1) * tr_us
    # A concatenation that does not keep the pace must not invert among the last one's navigators.
    keeps_pace = abs(pauses_us - tr_us * np.rint(pauses_us / tr_us)) <= JITTER_US
    waits_us = np.where(keeps_pace, 0, np.maximum((protocol.ti_us or 0) - pauses_us, 0))
    later_us = np.cumsum(
        added * tr_us + np.r_[0, reading.raster_us * np.ceil(waits_us / reading.raster_us)]
    )
    starts_us = []
    for own_us, count, by_us in zip(layout.trs_us, dummies, later_us, strict=True):
        own_us = np.r_[own_us[0] + tr_us * np.arange(-count, 0), own_us]
        starts_us.append(own_us + by_us + shot.inserted_us * np.arange(len(own_us)))
    earlier = layout.shot + dummies[layout.concatenation]
    return _NewTrs(starts_us, later_us[layout.concatenation] + shot.inserted_us * earlier)


def _packing_us(reading: Reading, shot: Shot) -> Floats:
    """How far each part must move within its TR."""
    layout = reading.layout
    read = layout.shot.clip(0, layout.trs_us.shape[1] - 1)
    trs_us = layout.trs_us[layout.concatenation, read] + (layout.shot - read) * shot.protocol.tr_us
    offsets_us = np.array([train.start_us for train in shot.readouts]) - shot.train_start_us
    moves_us = trs_us + offsets_us[layout.slot] - layout.train_us
    stays = abs(moves_us) <= JITTER_US
    return np.asarray(moves_us * (not stays.all()) if shot.protocol.slices else moves_us * ~stays)


def _navigators(
    trs: _NewTrs, shot: Shot, length_us: float, added: Indices, raster_us: float
) -> Iterator[Played]:
    """Every TR's navigators. Each starts on the raster, which may lengthen its lead time."""
    number = -int(added[0]) * len(shot.navigators)
    for train_us in np.concatenate(trs.starts_us).tolist():
        for block in shot.navigators:
            start_us = train_us + block.start_us - shot.train_start_us + _EDGE_US
            sort: Literal["before", "after"] = "before" if block.place == "before" else "after"
            yield Played(
                round(start_us // raster_us * raster_us, 3), length_us, sort, number, length_us
            )
            number += 1


def _end_us(played: list[Played], raster_us: float) -> float:
    """When the last event has ended, on the raster."""
    end_us = max((one.start_us + one.needs_us for one in played if one.needs_us), default=0)
    return float(raster_us * np.ceil(end_us / raster_us - 1e-6))


def _in_order(
    played: list[Played], is_soft: NDArray[np.bool_], end_us: float, raster_us: float
) -> list[Played]:
    """Sorted, with each delay cut to the time that is left for it."""
    full = sorted(one for one in played if one.needs_us)
    for one, following in pairwise(full):
        if (short_us := one.start_us + one.needs_us - following.start_us) > _SAME_US:
            raise SequenceError(_clash(one, following, raster_us * np.ceil(short_us / raster_us)))
    starts_us = [one.start_us for one in full]
    delays = (_delay(one, full, starts_us, is_soft) for one in played if not one.needs_us)
    found = sorted(
        [*filter(None, delays), *full],
        key=lambda one: (one.start_us, one.length_us > 0, one.needs_us),
    )
    ends_us = [*(one.start_us for one in found[1:]), end_us]
    return [
        one if one.start_us + one.length_us <= us else one._replace(length_us=us - one.start_us)
        for one, us in zip(found, ends_us, strict=True)
        if one.start_us <= us
    ]


def _delay(
    delay: Played, full: list[Played], starts_us: list[float], is_soft: NDArray[np.bool_]
) -> Played | None:
    """A block with no events, in a part of its time that is still free; None if there is none.

    A soft delay stays on the side of the navigators where it changes no lead time.
    """
    start_us, end_us = delay.start_us, delay.start_us + delay.length_us
    low, high = bisect.bisect_left(starts_us, start_us), bisect.bisect_left(starts_us, end_us)
    met = [one for one in full[max(low - 1, 0) : high] if one.start_us + one.needs_us > start_us]
    if not met:
        return delay
    if is_soft[delay.number] and any(one.sort == "after" for one in met):
        last = next(one for one in reversed(met) if one.sort == "after")
        start_us, met = last.start_us + last.length_us, met[met.index(last) + 1 :]
    while met and met[0].start_us <= start_us and not is_soft[delay.number]:
        start_us, met = met[0].start_us + met[0].length_us, met[1:]
    end_us = met[0].start_us if met else end_us
    return (
        delay._replace(start_us=start_us, length_us=end_us - start_us)
        if end_us > start_us
        else None
    )


def _clash(one: Played, other: Played, by_us: float) -> str:
    where = f"at {other.start_us / 1e6:.3f} s by {by_us / 1000:.10g} ms"
    if one.is_navigator and other.is_navigator:
        return (
            f"two navigators would overlap {where}, with their spoilers; raise navigator.every_ms"
        )
    if not (one.is_navigator or other.is_navigator):
        return (
            f"its blocks {one.number + 1} and {other.number + 1} would overlap {where} once its "
            "slices are moved, since they are longer than others of their kind; write the file "
            "with a pause for the navigator after the last slice of each TR"
        )
    navigator, block = (one, other) if one.is_navigator else (other, one)
    key = "lead_time_ms" if navigator.sort == "before" else "navigator.after_delay_ms"
    verb = "raise" if (navigator is one) == (navigator.sort == "before") else "lower"
    return (
        f"the navigator would overlap its block {block.number + 1} {where}. A trigger, a spoiler, "
        f"the delay of an event and the dead time after one all count; {verb} {key} by that much"
    )
