"""Placing navigators: where their blocks go in a shot, and what time is inserted for them."""

import bisect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, get_args

from sequences.blocks import NavigatorBlock, Readout, Shot, in_order, slice_pulses, volume_pulses
from sequences.multislice import load_of, ways_to_fit
from sequences.protocol import FitError, ScanProtocol, to_us
from sequences.schedule import (
    Load,
    Room,
    Schedule,
    is_clear,
    longest_lead_us,
    schedule,
    shortest_tr_us,
    with_navigators,
)
from sequences.slices import Slices

Placement = Literal["before-train", "between-trains", "after-train", "both"]
_NO_GAP_US = 1000


def room_for(
    navigator_us: int,
    lead_us: int,
    placement: Placement,
    after_delay_us: int = 0,
    count: int = 1,
    every_us: int | None = None,
) -> Room:
    """What these navigators ask of a TR."""
    delay_us = after_delay_us if placement in ("after-train", "both") else None
    is_before, train = placement != "after-train", int(placement == "between-trains")
    return Room(navigator_us, lead_us, is_before, delay_us, count, every_us, train)


def placements_of(protocol: ScanProtocol) -> list[Placement]:
    """The placements that mean something in this protocol, whether or not they have room."""
    return [p for p in get_args(Placement) if p != "between-trains" or protocol.later_trains]


@lru_cache(maxsize=256)
def place_navigators(protocol: ScanProtocol, room: Room, stretch: bool = False) -> Shot:
    """The protocol's shot with navigators. Raises FitError if they do not fit.

    Missing time is inserted if `stretch`, or if the shot has no gap at all.
    """
    if room.train > len(protocol.later_trains):
        raise FitError(
            f"navigator.placement: between-trains needs a sequence with a train for each of "
            f"several TIs, and {protocol.called} has none; use before-train, after-train or both"
        )
    if protocol.slices:
        return _among_slices(protocol, protocol.slices, room, stretch)
    return _around_trains(protocol, room, stretch)


@dataclass(frozen=True)
class _Shortfall:
    """What a 3D shot lacks for its navigators."""

    gap_us: int
    """The dead time that they can use."""
    max_lead_us: int
    """Negative if they are too long for any lead time."""
    after_us: int
    """The time that the navigators after the train lack."""
    inserted_us: int
    late_us: int
    """How much later the train that needs their result starts."""


def _shortfall(protocol: ScanProtocol, room: Room) -> _Shortfall:
    """With no inversion all the dead time is one gap, and the shot starts with its first block."""
    group_us, lead_us = room.group_us, room.lead_us
    need_after_us = 0 if room.after_delay_us is None else room.after_delay_us + group_us
    dead_us = protocol.tr_us - protocol.trains[-1].end_us
    if room.train:
        earlier, later = protocol.trains[room.train - 1 : room.train + 1]
        between_us = later.delay_us - earlier.end_us
        short_us = max(0, group_us + lead_us - between_us)
        return _Shortfall(dead_us + between_us, between_us - group_us, 0, short_us, short_us)
    if protocol.ti_us is None:
        max_lead_us = dead_us - need_after_us - group_us * room.before
        late_us = (group_us + lead_us) * room.before
        return _Shortfall(dead_us, max_lead_us, 0, max(0, lead_us - max_lead_us), late_us)

    gap_before_us = protocol.ti_us - protocol.inversion_us
    gap_after_us = dead_us - protocol.ti_us - to_us(protocol.contrast.t2_prep_ms)
    after_us = max(0, need_after_us - gap_after_us) if need_after_us else 0
    if not room.before:
        max_lead_us = dead_us - need_after_us
        inserted_us = max(lead_us - max_lead_us, after_us)
        return _Shortfall(gap_after_us, max_lead_us, after_us, inserted_us, 0)
    gap_us = gap_before_us + gap_after_us if need_after_us else gap_before_us
    late_us = max(0, group_us + lead_us - gap_before_us)
    return _Shortfall(gap_us, gap_before_us - group_us, after_us, late_us + after_us, late_us)


def _around_trains(protocol: ScanProtocol, room: Room, stretch: bool) -> Shot:
    short = _shortfall(protocol, room)
    if short.inserted_us and short.gap_us > 0 and not stretch:
        raise FitError(_why_not(protocol, room, short))
    pulses = volume_pulses(protocol, short.late_us, room.train)
    readouts = [pulse for pulse in pulses if isinstance(pulse, Readout)]
    before_us = readouts[room.train].start_us - room.lead_us - room.group_us
    after_us = readouts[-1].end_us + (room.after_delay_us or 0)
    return Shot(
        protocol,
        protocol.tr_us + short.inserted_us,
        in_order(*pulses, *_navigators(room, before_us, after_us)),
        closing=group_at(room, after_us, "closing"),
        max_lead_us=short.max_lead_us if short.max_lead_us >= 0 and not short.after_us else None,
    )


def _among_slices(protocol: ScanProtocol, slices: Slices, room: Room, stretch: bool) -> Shot:
    """The trains stay where they are if they can, and else are packed closer. TI never changes.

    The shot starts with its first train and ends with the navigator before the next one's, so it
    needs no closing navigator.
    """
    load, own_us = load_of(protocol, slices.slots), slices.train_offsets_us.tolist()
    max_lead_us = longest_lead_us(load, replace(room, lead_us=0))
    found = with_navigators(load, room, own_us) or schedule(load, room)
    if found:
        max_lead_us = max(max_lead_us or 0, room.lead_us)
    elif max_lead_us is not None and room.lead_us < max_lead_us:  # Only an earlier gap is clear.
        found = schedule(load, replace(room, lead_us=max_lead_us))
    elif stretch or load.free_us < _NO_GAP_US:
        load = replace(load, tr_us=shortest_tr_us(load, room))
        found = schedule(load, room)
    if found is None:
        raise FitError(_why_not_among_slices(protocol, slices, room, max_lead_us))

    found = _on_raster(load, room, found, protocol.raster_us)
    before_us = load.tr_us - (found.lead_us or 0) - room.group_us
    after_us = found.trains_us[-1] + protocol.train_us + (found.after_delay_us or 0)
    pulses = slice_pulses(protocol, list(found.trains_us))
    blocks = in_order(*pulses, *_navigators(room, before_us, after_us))
    return Shot(protocol, load.tr_us, blocks, max_lead_us=max_lead_us)


def _on_raster(load: Load, room: Room, found: Schedule, raster_us: int) -> Schedule:
    """The schedule as a sequence file can hold it."""
    trains_us = [us - us % raster_us for us in found.trains_us]
    if tuple(trains_us) == found.trains_us or not is_clear(load, trains_us):
        return found
    return with_navigators(load, room, trains_us) or found


def _navigators(room: Room, before_us: int, after_us: int) -> tuple[NavigatorBlock, ...]:
    """The navigators that the room is for, of the two groups that would start at these times."""
    before = group_at(room, before_us, "before") if room.before else ()
    return before if room.after_delay_us is None else before + group_at(room, after_us, "after")


def group_at(
    room: Room, start_us: int, place: Literal["before", "after", "closing"]
) -> tuple[NavigatorBlock, ...]:
    """The room's group of navigators, starting at this time."""
    return tuple(NavigatorBlock(start_us + us, room.navigator_us, place) for us in room.offsets_us)


def _fits(protocol: ScanProtocol, room: Room) -> bool:
    """Whether the navigators have room with nothing inserted."""
    if protocol.slices:
        return schedule(load_of(protocol, protocol.slices.slots), room) is not None
    return not _shortfall(protocol, room).inserted_us


def _smaller_navigators(protocol: ScanProtocol, room: Room) -> Iterator[str]:
    """The changes to the navigators that would each make them fit, with the same lead time."""

    def most(values: range, key: str) -> int | None:
        def is_too_much(value: int) -> bool:
            return not _fits(protocol, replace(room, **{key: value}))  # type: ignore[arg-type]

        count = bisect.bisect_left(values, True, key=is_too_much)
        return values[count - 1] if count else None

    def advice(key: str, value: int) -> str:
        if key in room.fixed_keys:
            return f"write the navigator's Pulseq file with {key} at most {value}"
        return f"set navigator.{key}: {value}"

    if count := most(range(1, room.count), "count"):
        yield advice("count", count)
    if room.count > 1 and room.every_us:
        steps_us = range(-(-room.navigator_us // 1000) * 1000, room.every_us, 1000)
        if every_us := most(steps_us, "every_us"):
            yield advice("every_ms", every_us // 1000)
    if navigator_us := most(range(1000, room.navigator_us, 1000), "navigator_us"):
        yield advice("duration_ms", navigator_us // 1000)
    for placement in placements_of(protocol):
        times_us = room.navigator_us, room.lead_us
        moved = room_for(*times_us, placement, room.after_delay_us or 0, room.count, room.every_us)
        if placement != "both" and _fits(protocol, moved):
            yield f"set navigator.placement: {placement}"


def _or_stretch(*ways: str) -> str:
    return f"{', '.join(ways)}{', or ' if ways else ''}set when_too_long: stretch"


def _named(room: Room) -> str:
    if room.count == 1:
        return f"a navigator of {room.navigator_us / 1000:g} ms"
    return f"a group of {room.count} navigators that lasts {room.group_us / 1000:.10g} ms"


def _why_not_among_slices(
    protocol: ScanProtocol, slices: Slices, room: Room, max_lead_us: int | None
) -> str:
    place = f"among the {slices.slots} slices in a TR of {protocol.called}"
    load = load_of(protocol, slices.slots)
    others = ways_to_fit(load, room, slices.count, slices.concatenations)
    if max_lead_us is None:
        return (
            f"navigator.duration_ms: {_named(room)} does not fit {place}, so no lead time fits; "
            f"{_or_stretch(*_smaller_navigators(protocol, room), *others)}"
        )
    return (
        f"lead_time_ms: {room.lead_us / 1000:g} ms and {_named(room)} do not fit {place}; the "
        f"largest lead time that fits is {max_lead_us / 1000:.10g} ms. "
        f"{_or_stretch('Use that', *others)}"
    )


def _why_not(protocol: ScanProtocol, room: Room, short: _Shortfall) -> str:
    navigator, delay_us = _named(room), room.after_delay_us
    where = "between the trains of" if room.train else "in"
    if short.after_us or short.max_lead_us < 0:
        where = "after the train of" if short.after_us else where
        if delay_us and (short.after_us or protocol.ti_us is None):
            navigator += f", with its after_delay_ms of {delay_us / 1000:g},"
        excess_us = short.after_us or -short.max_lead_us
        return (
            f"navigator.duration_ms: {navigator} is {excess_us / 1000:g} ms too long to fit "
            f"{where} {protocol.called}, so no lead time fits; "
            f"{_or_stretch(*_smaller_navigators(protocol, room))}"
        )
    return (
        f"lead_time_ms: {room.lead_us / 1000:g} ms and {navigator} do not fit {where} "
        f"{protocol.called}; the largest lead time that fits is {short.max_lead_us / 1000:.10g} "
        f"ms. {_or_stretch('Use that')}"
    )
