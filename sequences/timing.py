"""Where the navigators fit into a shot."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal

import numpy as np

from sequences.multislice import load_of, ways_to_fit
from sequences.protocol import FitError, ScanProtocol, to_us
from sequences.schedule import Room, longest_lead_us, schedule, shortest_tr_us, with_navigators
from sequences.slices import Slices

Placement = Literal["before-train", "after-train", "both"]
_NO_GAP_US = 1000


@dataclass(frozen=True)
class ShotTiming:
    """One shot with its navigators. Times count from the shot's start.

    A multi-slice shot starts with the navigator before its first train, or else with that train.
    Its inversions are those of `protocol.slices`, and `inversion_us` is 0.
    """

    protocol: ScanProtocol
    """The protocol as it is played: the given one, unless its slices were moved to make room.

    Its `tr_us` and `nominal_us` stay nominal, without `inserted_us`.
    """
    tr_us: int
    inversion_us: int
    train_start_us: int
    train_us: int
    navigator_us: int
    before_start_us: int | None
    """When the navigator before the train starts, if there is one."""
    after_delay_us: int | None
    """From the train's end to the navigator after it, if there is one."""
    inserted_us: int
    """What was added to TR to make room."""
    max_lead_us: int | None
    """The longest lead time that needs nothing inserted; None if not even zero fits."""

    @property
    def first_navigator_us(self) -> int:
        """When the shot's first navigator starts."""
        if self.before_start_us is not None:
            return self.before_start_us
        return self.train_start_us + self.train_us + (self.after_delay_us or 0)

    @property
    def after_slack_us(self) -> int | None:
        """From the end of the navigator after a train to the next train."""
        if self.after_delay_us is None:
            return None
        return self.tr_us - self.train_us - self.after_delay_us - self.navigator_us


def timing_without_navigator(protocol: ScanProtocol) -> ShotTiming:
    """A shot as the protocol has it, for a tracker that needs no time in the sequence."""
    return ShotTiming(
        protocol=protocol,
        tr_us=protocol.tr_us,
        inversion_us=protocol.inversion_us,
        train_start_us=protocol.ti_us or 0,
        train_us=protocol.train_us,
        navigator_us=0,
        before_start_us=None,
        after_delay_us=None,
        inserted_us=0,
        max_lead_us=None,
    )


def room_for(navigator_us: int, lead_us: int, placement: Placement, after_delay_us: int) -> Room:
    """What these navigators ask of a multi-slice TR."""
    delay_us = None if placement == "before-train" else after_delay_us
    return Room(navigator_us, lead_us, placement != "after-train", delay_us)


def fit_navigator(
    protocol: ScanProtocol,
    *,
    navigator_us: int,
    lead_us: int,
    placement: Placement,
    after_delay_us: int = 0,
    stretch: bool = False,
) -> ShotTiming:
    """Place the navigators. Missing time is inserted if `stretch`, or if there is no gap at all.

    With no inversion, all the dead time is one gap, and the shot is taken to start with whatever
    comes before the train.
    """
    before, after = placement != "after-train", placement != "before-train"
    if protocol.slices:
        room = room_for(navigator_us, lead_us, placement, after_delay_us)
        return _fit_among_slices(protocol, protocol.slices, room, stretch)
    need_before_us = navigator_us + lead_us if before else 0
    need_after_us = after_delay_us + navigator_us if after else 0
    dead_us = protocol.tr_us - protocol.train_us

    if protocol.ti_us is None:
        train_start_us = need_before_us
        room_us = dead_us - need_after_us - (navigator_us if before else 0)
        gap_us, short_after_us = dead_us, 0
        inserted_us = max(0, lead_us - room_us)
    else:
        gap_before_us = protocol.ti_us - protocol.inversion_us
        gap_after_us = dead_us - protocol.ti_us - to_us(protocol.contrast.t2_prep_ms)
        short_after_us = max(0, need_after_us - gap_after_us) if after else 0
        room_us = gap_before_us - navigator_us if before else dead_us - need_after_us
        short_lead_us = max(0, lead_us - room_us)
        if before:
            train_start_us = protocol.ti_us + short_lead_us
            inserted_us = short_lead_us + short_after_us
            gap_us = gap_before_us + gap_after_us if after else gap_before_us
        else:
            train_start_us, gap_us = protocol.ti_us, gap_after_us
            inserted_us = max(short_lead_us, short_after_us)

    if inserted_us and gap_us > 0 and not stretch:
        delay_us = after_delay_us if after else 0
        raise FitError(_why_not(protocol, navigator_us, lead_us, room_us, short_after_us, delay_us))
    return ShotTiming(
        protocol=protocol,
        tr_us=protocol.tr_us + inserted_us,
        inversion_us=protocol.inversion_us,
        train_start_us=train_start_us,
        train_us=protocol.train_us,
        navigator_us=navigator_us,
        before_start_us=train_start_us - need_before_us if before else None,
        after_delay_us=after_delay_us if after else None,
        inserted_us=inserted_us,
        max_lead_us=room_us if room_us >= 0 and not short_after_us else None,
    )


@lru_cache(maxsize=256)
def _fit_among_slices(
    protocol: ScanProtocol, slices: Slices, room: Room, stretch: bool
) -> ShotTiming:
    """The trains stay where they are if they can, and else are packed closer. TI never changes."""
    load, own_us = load_of(protocol.tr_us, slices), slices.train_offsets_us.tolist()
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
    if list(found.trains_us) != own_us:
        protocol = protocol.with_slices(replace(slices, train_offsets_us=np.array(found.trains_us)))
    return ShotTiming(
        protocol=protocol,
        tr_us=load.tr_us,
        inversion_us=0,
        train_start_us=0 if found.lead_us is None else room.navigator_us + found.lead_us,
        train_us=protocol.train_us,
        navigator_us=room.navigator_us,
        before_start_us=0 if room.before else None,
        after_delay_us=found.after_delay_us,
        inserted_us=load.tr_us - protocol.tr_us,
        max_lead_us=max_lead_us,
    )


def _why_not_among_slices(
    protocol: ScanProtocol, slices: Slices, room: Room, max_lead_us: int | None
) -> str:
    navigator = f"a navigator of {room.navigator_us / 1000:g} ms"
    place = f"among the {slices.slots} slices in a TR of {protocol.name}"
    load = load_of(protocol.tr_us, slices)
    others = ", ".join(ways_to_fit(load, room, slices.count, slices.concatenations))
    if max_lead_us is None:
        return (
            f"navigator.duration_ms: {navigator} does not fit {place}, so no lead time fits; "
            f"shorten it, {others}, or set when_too_long: stretch"
        )
    return (
        f"lead_time_ms: {room.lead_us / 1000:g} ms and {navigator} do not fit {place}; the largest "
        f"lead time that fits is {max_lead_us / 1000:.10g} ms. Use that, {others}, or set "
        "when_too_long: stretch"
    )


def _why_not(
    protocol: ScanProtocol,
    navigator_us: int,
    lead_us: int,
    room_us: int,
    short_after_us: int,
    delay_us: int,
) -> str:
    navigator = f"a navigator of {navigator_us / 1000:g} ms"
    stretch = "or set when_too_long: stretch"
    if short_after_us or room_us < 0:
        where = "after the train of" if short_after_us else "in"
        if delay_us and (short_after_us or protocol.ti_us is None):
            navigator += f", with its after_delay_ms of {delay_us / 1000:g},"
        return (
            f"navigator.duration_ms: {navigator} is {(short_after_us or -room_us) / 1000:g} ms too "
            f"long to fit {where} {protocol.name}, so no lead time fits; shorten it, change "
            f"navigator.placement, {stretch}"
        )
    return (
        f"lead_time_ms: {lead_us / 1000:g} ms and {navigator} do not fit in {protocol.name}; the "
        f"largest lead time that fits is {room_us / 1000:.10g} ms. Use that, {stretch}"
    )
