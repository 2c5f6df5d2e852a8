"""Where a file plays each part of each TR, which writing it again with navigators needs."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sequences.protocol import Floats
from sequences.pulseq.events import Events
from sequences.pulseq.file import Indices
from sequences.pulseq.shots import FileTiming
from sequences.pulseq.trains import PulseTrains
from sequences.slices import EMPTY, Slices

UNREAD, INVERSION = -1, -2
"""In place of the shot that a slice's train belongs to."""
_DUMMY_SLACK = 0.05
"""An unread train that is further than this share of TR from its time is no dummy shot."""


@dataclass(frozen=True, eq=False)
class FileLayout:
    """The parts that move as one, in order: whole 3D shots, or slices' trains and inversions."""

    trs_us: Floats
    """(concatenations, shots): when each shot's first train starts."""
    spans_us: Floats
    """(parts, 2)"""
    train_us: Floats
    """When the train starts that each part holds or prepares."""
    concatenation: Indices
    shot: Indices
    """Counted within the concatenation. Dummy shots are negative."""
    slot: Indices
    dummy_shots: Indices
    """The dummy shots of each concatenation."""

    @classmethod
    def of_volume(cls, events: Events, shots: PulseTrains, timing: FileTiming) -> Self:
        starts_us = events.pulses.centre_us[shots.first] - timing.first_pulse_us
        unread_us = events.pulses.centre_us[shots.dummies] - timing.first_pulse_us
        unread_us = unread_us[unread_us < starts_us[0]][::-1][: timing.dummy_shots]
        trs_before = (starts_us[0] - unread_us) / timing.tr_us
        is_timely = abs(trs_before - 1 - np.arange(len(unread_us))) < _DUMMY_SLACK
        dummies = int(np.append(is_timely, False).argmin())
        train_us = np.r_[unread_us[:dummies][::-1], starts_us]
        ahead_us = timing.ti_us + timing.preparation.t2_prep_us if timing.ti_us else 0
        none = np.zeros(len(train_us), np.intp)
        spans_us = np.add.outer(train_us, [-ahead_us, timing.train_us])
        shot = np.arange(-dummies, len(starts_us))
        return cls(starts_us[None], spans_us, train_us, none, shot, none, np.array([dummies]))

    @classmethod
    def of_slices(
        cls,
        slices: Slices,
        tr_us: float,
        spans_us: Floats,
        train_us: Floats,
        slice_of: Indices,
        read_in: Indices,
    ) -> Self:
        """`read_in` has each part's shot, over all concatenations, or UNREAD or INVERSION."""
        rows, slots = np.nonzero(slices.in_slot != EMPTY)
        place = np.argsort(slices.in_slot[rows, slots])[slice_of]
        concatenation, slot, is_read = rows[place], slots[place], read_in >= 0
        first_us = np.zeros(slices.count)
        first_us[slice_of[is_read]] = (train_us - read_in % slices.shots * tr_us)[is_read]
        shot = np.rint((train_us - first_us[slice_of]) / tr_us).astype(np.intp)
        trs_us = np.add.outer(first_us[slices.in_slot[:, 0]], tr_us * np.arange(slices.shots))
        opens = is_read & (slot == 0)
        trs_us[concatenation[opens], shot[opens]] = train_us[opens]
        dummies, is_dummy = np.zeros(len(trs_us), np.intp), (read_in == UNREAD) & (slot == 0)
        np.maximum.at(dummies, concatenation[is_dummy], -shot[is_dummy])
        return cls(trs_us, spans_us, train_us, concatenation, shot, slot, dummies)
