"""A Pulseq file as equal shots, with what was found and what is left out."""

from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from sequences.protocol import (
    MAX_CONTRASTS,
    MAX_ECHOES,
    MAX_SHOTS,
    MAX_TRAIN,
    Floats,
    SequenceError,
)
from sequences.pulseq.acquisition import Acquisitions
from sequences.pulseq.contrasts import UNEQUAL_TRAINS, Contrasts, find_contrasts, trains_in_a_shot
from sequences.pulseq.events import BlockTimes, Events, Readouts, events_of
from sequences.pulseq.file import Indices, PulseqFile
from sequences.pulseq.layout import FileLayout
from sequences.pulseq.lines import PhaseEncoding, first_of_each, number_of_each, warm_up_readouts
from sequences.pulseq.navigators import FileNavigators, find_navigators, refuse_unlabelled
from sequences.pulseq.shots import JITTER_US, FileTiming, find_timing, shared_preparation
from sequences.pulseq.stack import find_stack, has_positions
from sequences.pulseq.trains import PulseTrains, imaging_readouts
from sequences.slices import Slices

Cell = TypeVar("Cell", bound=np.generic)

_ADVICE_TO_CUT = "; say with sequence.echoes how many excitations lie between two navigators"
_PAUSE_US = 50_000
"""Slices that are read once each, with less than this between them, make one train."""
_ROOM_US = 100_000
"""In a steady state, a shorter pause only fills TR, and is no room for a navigator."""


@dataclass(frozen=True, eq=False)
class FileTrain:
    """One of a shot's trains. Its times are those of a `TimedTrain`."""

    delay_us: int
    duration_us: int
    echo_offsets_us: NDArray[np.int64]
    first_pulse_us: float
    """From the centre of the shot's first excitation to that of its own."""
    flips_deg: Floats
    """The angle of the pulse before each echo."""
    te_ms: tuple[float, ...]
    """The TEs of the line nearest to k = 0; none for spin echoes."""
    has_one_te: bool
    """Whether all its lines have the same first TE."""
    bandwidth_hz: float


@dataclass(frozen=True, eq=False)
class Reading:
    """All that the twin takes from a file."""

    readout: Literal["tse", "gre"]
    timing: FileTiming
    stack: Slices | None
    """The slices, if they have trains of their own."""
    encoding: PhaseEncoding
    trains: tuple[FileTrain, ...]
    lines: NDArray[np.int16]
    """The lines of the first train, or of every slice's. Later trains read the same."""
    carries_line: NDArray[np.bool_]
    contrasts: int
    """How many contrasts one train holds. The echoes of all but the first carry no line."""
    slices: int
    skipped: dict[str, int]
    """The readouts that carry no line, by sort."""
    duration_s: float
    acquisitions: int
    """The most times that one contrast acquires one line of one slice."""
    is_unbroken: bool
    """Whether it is gradient echoes with no shots of their own, which can be cut into trains."""
    is_parallel_transmit: bool
    unknown_extensions: tuple[str, ...]
    navigators: FileNavigators | None
    """All else is read as if there were pauses in their place."""
    layout: FileLayout
    blocks: BlockTimes
    raster_us: float


def read_pulseq(path: Path, cut_into: int | None, field_t: float) -> Reading:
    """Raises SequenceError, with the reason, for a file that the twin would misrepresent.

    `cut_into` divides gradient echoes that never pause into trains of so many excitations.
    """
    file = PulseqFile(path)
    events = events_of(file, field_t)
    if navigators := find_navigators(file, events, field_t):
        events = events.without_navigators(navigators.spans_us)
    found, skipped = _imaging(file, events)
    readouts, slices = found.readouts, found.slices
    shots = found.trains.joined(events.pulses, trains_in_a_shot(events, found))
    shots = shots.with_unread_shots(events.pulses)
    is_unbroken = _is_unbroken(events, readouts, shots)
    contrasts = find_contrasts(events, found, shots, is_unbroken)
    shots, are_slices = _as_shots(events, found, shots, is_unbroken, cut_into)
    is_unbroken &= not are_slices
    if are_slices and contrasts.train.any():
        raise SequenceError(
            "its slices have several trains each, as in a 2D MP2RAGE, and those are simulated only "
            "in a 3D sequence or in a single slice"
        )

    train = shots.of(readouts)
    played = find_stack(file, events, readouts, shots, slices) if are_slices else None
    stack = played.slices if played else None
    timing = played.timing if played else find_timing(events, readouts, shots)
    if is_unbroken and ((cut_into or 1) > 1 or timing.tr_us - timing.train_us < _ROOM_US):
        timing = replace(timing, train_us=timing.tr_us)
    echoes_us, echo = _echo_times(events, _at_first_te(events, found, contrasts), shots)
    columns = _columns_of_trains(echo, contrasts.train)
    _check_size(len(shots.first), len(columns), len(columns[0]), is_unbroken)
    trains = _trains(events, found, shots, contrasts, timing, [echoes_us[c] for c in columns])

    shape = (len(shots.first), len(echoes_us))
    if played:
        echo = echo + len(echoes_us) * played.slot_of_train[train]
        train, slots = played.shot_of_train[train], played.slices.slots
        shape = (played.slices.concatenations * played.slices.shots, slots * len(echoes_us))
    table, carries_line = np.zeros((*shape, 2), np.int16), np.zeros(shape, bool)
    kept = contrasts.later == 0
    table[train[kept], echo[kept]], carries_line[train[kept], echo[kept]] = found.lines[kept], True
    if stack:
        by_echo = np.maximum(stack.in_slot, 0).repeat(len(echoes_us), axis=1)
        table[..., 1] = by_echo.repeat(stack.shots, axis=0)
    else:
        table, carries_line = (_of_every_train(one, columns) for one in (table, carries_line))
    return Reading(
        readout=shots.readout,
        timing=timing,
        stack=stack,
        encoding=found.encoding,
        trains=trains,
        lines=table,
        carries_line=carries_line,
        contrasts=int(contrasts.later.max()) + 1,
        slices=int(slices.max()) + 1,
        skipped=skipped,
        duration_s=events.duration_us / 1e6,
        acquisitions=int(np.bincount(number_of_each(found.places, contrasts.train)[kept]).max()),
        is_unbroken=is_unbroken,
        is_parallel_transmit=events.pulses.is_shimmed or bool(events.pulses.has_channels.any()),
        unknown_extensions=events.unknown_extensions,
        navigators=navigators,
        layout=played.layout if played else FileLayout.of_volume(events, shots, timing),
        blocks=events.blocks,
        raster_us=file.raster_us("BlockDurationRaster"),
    )


def _imaging(file: PulseqFile, events: Events) -> tuple[Acquisitions, dict[str, int]]:
    """The acquisitions of the image, and how many readouts of each other sort there are."""
    imaging, skipped = imaging_readouts(events.readouts)
    refuse_unlabelled(events, imaging)
    found = Acquisitions.of(file, events, imaging)
    places = np.column_stack([found.slices, found.lines])
    if count := warm_up_readouts(found.readouts, places, found.trains):
        early = int(found.first_echo[count])
        skipped["warm-up"] = skipped.get("warm-up", 0) + early
        imaging = imaging[np.arange(early, len(imaging))]
        found = Acquisitions.of(file, events, imaging)
    has_tes = found.trains.readout == "gre" and not found.is_echo_planar
    if not has_tes and len(found.readouts) < len(imaging):
        skipped["later echo"] = len(imaging) - len(found.readouts)
    return found, skipped


def _is_unbroken(events: Events, readouts: Readouts, trains: PulseTrains) -> bool:
    """One run of excitations, or single ones with a saturation pulse before each; no inversion."""
    return bool(
        trains.readout == "gre"
        and trains.parts == 1
        and 1 in (len(trains.first), len(trains.echo_pulses))
        and readouts.pulse[0] < readouts.pulse[-1]
        and not np.ptp(np.searchsorted(events.navigators_us, readouts.centre_us[[0, -1]]))
        and shared_preparation(events, trains).inversion_us is None
    )


def _as_shots(
    events: Events, found: Acquisitions, trains: PulseTrains, is_unbroken: bool, cut: int | None
) -> tuple[PulseTrains, bool]:
    """The trains that the twin plays, and whether each is one slice's or else a whole shot's."""
    readouts, count = found.readouts, found.slices.max() + 1
    is_stack = is_unbroken and count > 1 and found.encoding.matrix[2] == 1
    is_stack &= not found.is_echo_planar and has_positions(events.pulses, readouts)
    if cut is not None and is_unbroken:
        trains = trains.cut(readouts, cut)
        pairs = len(first_of_each(trains.of(readouts), found.slices))
        return trains, is_stack and pairs == len(trains.first)
    if is_stack:
        return trains.by_slice(events.pulses, readouts), True
    if cut is not None:
        raise SequenceError(
            "it has shots of its own, and sequence.echoes is for gradient echoes with no pause "
            "and no inversion; leave that key out"
        )
    train = trains.of(readouts)
    pairs = len(first_of_each(train, found.slices))
    if 1 < len(trains.first) == count == pairs and np.diff(readouts.centre_us).max() < _PAUSE_US:
        return trains.as_one(events.pulses, readouts), False
    if pairs == count * (read := len(np.unique(train))):
        return trains, False
    if found.encoding.matrix[2] > 1:
        raise SequenceError(
            f"it excites {count} slabs in separate trains, and only one slab, or 2D slices, are "
            "simulated; write one slab as a file of its own"
        )
    if pairs > read or is_unbroken:
        raise SequenceError(
            f"it excites {count} slices, and they are simulated only if every train reads one of "
            "them, or all" + (_ADVICE_TO_CUT if is_unbroken else "")
        )
    return trains, True


def _echo_pulses_us(events: Events, trains: PulseTrains) -> Floats:
    first = trains.first[np.searchsorted(trains.first, trains.echo_pulses[0], side="right") - 1]
    return np.asarray(events.pulses.centre_us[trains.echo_pulses] - events.pulses.centre_us[first])


def _echo_times(events: Events, readouts: Readouts, trains: PulseTrains) -> tuple[Floats, Indices]:
    """The echoes' times from a train's first pulse, and which echo each readout is."""
    centres_us = events.pulses.centre_us
    times_us = readouts.centre_us - centres_us[trains.first][trains.of(readouts)]
    ordered_us = np.sort(times_us)
    read_us = ordered_us[np.diff(ordered_us, prepend=-np.inf) > JITTER_US]
    per_train = np.bincount(trains.of(readouts)).max()
    pulses_us = _echo_pulses_us(events, trains)
    after_pulse = np.searchsorted(pulses_us, read_us) - 1
    most_per_pulse = np.bincount(readouts.pulse).max()
    if len(read_us) > per_train and np.bincount(after_pulse + 1).max() > most_per_pulse:
        raise SequenceError(
            "its echo times differ from shot to shot, and all shots are simulated with the same"
        )
    # Echoes that no shot reads still shape the train's signal.
    unread = np.setdiff1d(np.arange(after_pulse[-1]), after_pulse)
    delay_us = (readouts.centre_us - centres_us[readouts.pulse]).min()
    echoes_us = np.sort(np.concatenate([read_us, pulses_us[unread] + delay_us]))
    return echoes_us, np.searchsorted(echoes_us, times_us, side="right") - 1


def _at_first_te(events: Events, found: Acquisitions, contrasts: Contrasts) -> Readouts:
    """The readouts, with each later TE that has its own excitation moved to its line's first."""
    readouts = found.readouts
    delays_us = readouts.centre_us - events.pulses.centre_us[readouts.pulse]
    moves_us = delays_us[first_of_each(found.places)[found.places]] - delays_us
    is_moved = (contrasts.later > 0) & (found.trains.readout == "gre")
    return replace(readouts, centre_us=readouts.centre_us + moves_us * is_moved)


def _columns_of_trains(echo: Indices, train: Indices) -> list[Indices]:
    """The shot's echoes that each train has: those it reads, and the unread that all start with."""
    spans = [(own.min(), own.max() + 1) for own in (echo[train == n] for n in np.unique(train))]
    unread = min(start - end for (_, end), (start, _) in pairwise([(0, 0), *spans]))
    if unread < 0 or len({end - start for start, end in spans}) > 1:
        raise SequenceError(UNEQUAL_TRAINS)
    return [np.arange(start - unread, end) for start, end in spans]


def _of_every_train(table: NDArray[Cell], columns: list[Indices]) -> NDArray[Cell]:
    """The columns that all trains share. Raises SequenceError if they differ."""
    if any((table[:, own] != table[:, columns[0]]).any() for own in columns[1:]):
        raise SequenceError(UNEQUAL_TRAINS)
    return np.take(table, columns[0], axis=1)


def _trains(
    events: Events,
    found: Acquisitions,
    shots: PulseTrains,
    contrasts: Contrasts,
    timing: FileTiming,
    echoes_us: list[Floats],
) -> tuple[FileTrain, ...]:
    """`echoes_us` has each train's echoes, from the centre of the shot's first pulse."""
    pulses_us = _echo_pulses_us(events, shots)
    pulses = [np.searchsorted(pulses_us, own_us) - 1 for own_us in echoes_us]
    tail_us = found.readouts.duration_us / 2
    pauses_us = [
        timing.pause_us(earlier_us[-1] + tail_us[contrasts.train == n].min(), pulses_us[later[0]])
        for n, (earlier_us, later) in enumerate(zip(echoes_us, pulses[1:], strict=False))
    ]
    edges_us = np.reshape([0, *np.ravel(pauses_us), timing.train_us], (-1, 2)).astype(int).tolist()
    trains = []
    for n, (start_us, end_us) in enumerate(edges_us):
        is_own = contrasts.train == n
        central = found.central_echoes(np.flatnonzero(is_own))
        tes_us = np.sort(found.encoding.te_us[central]) if shots.readout == "gre" else np.zeros(0)
        tes_us = tes_us[np.diff(tes_us, prepend=-np.inf) > JITTER_US]
        if len(tes_us) > MAX_CONTRASTS:
            raise SequenceError(
                f"it reads a line at {len(tes_us)} TEs, and the limit is {MAX_CONTRASTS}; write it "
                "with delays in place of the echoes that you can spare"
            )
        train = FileTrain(
            delay_us=start_us,
            duration_us=end_us - start_us,
            echo_offsets_us=np.rint(echoes_us[n] + timing.first_pulse_us).astype(int) - start_us,
            first_pulse_us=float(pulses_us[pulses[n][0]]) if n else 0,
            flips_deg=shots.flips_deg[pulses[n]],
            te_ms=tuple((tes_us / 1000).round(3).tolist()),
            has_one_te=bool(np.ptp(found.te_us[is_own & (contrasts.later == 0)]) <= JITTER_US),
            bandwidth_hz=float(f"{found.encoding.bandwidth_hz[central[0]]:.4g}"),
        )
        trains.append(train)
    return tuple(trains)


def _check_size(shots: int, trains: int, echoes: int, is_unbroken: bool) -> None:
    advice = _ADVICE_TO_CUT if is_unbroken else ""
    if echoes > MAX_TRAIN:
        raise SequenceError(
            f"it plays {echoes:,} echoes without a pause, and a train may have {MAX_TRAIN:,}"
            + advice
        )
    if shots > MAX_SHOTS or shots * trains * echoes > MAX_ECHOES:
        raise SequenceError(
            f"its {shots * trains:,} trains of {echoes} pass the limit of {MAX_SHOTS:,} shots or "
            f"{MAX_ECHOES:,} echoes" + (advice if shots > MAX_SHOTS else "")
        )
