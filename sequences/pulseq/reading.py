"""A Pulseq file as equal shots, with what was found and what is left out."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from sequences.errors import SequenceError
from sequences.protocol import MAX_ECHOES, MAX_SHOTS
from sequences.pulseq.events import Events, Readouts, events_of
from sequences.pulseq.file import opened
from sequences.pulseq.lines import Encoding, find_encoding
from sequences.pulseq.pulses import Floats, Indices
from sequences.pulseq.shots import JITTER_US, Shot, find_shot
from sequences.pulseq.trains import Trains, find_trains, imaging_readouts

MAX_TRAIN = 4096
_PAUSE_US = 50_000
"""Slices that are read once each, with less than this between them, make one train."""


@dataclass(frozen=True, eq=False)
class Reading:
    """All that the twin takes from a file."""

    readout: Literal["tse", "gre"]
    shot: Shot
    encoding: Encoding
    echo_offsets_us: NDArray[np.int64]
    lines: NDArray[np.int16]
    carries_line: NDArray[np.bool_]
    flips_deg: Floats
    """The angle of the pulse before each echo."""
    slices: int
    skipped: dict[str, int]
    """The readouts that carry no line, by sort."""
    duration_s: float


def read_pulseq(path: Path, cut_into: int | None = None) -> Reading:
    """Raises SequenceError, with the reason, for a file that the twin would misrepresent."""
    with opened(path) as sequence:
        events = events_of(sequence)
    readouts, skipped = imaging_readouts(events.readouts)
    trains = find_trains(events, readouts, cut_into)
    encoding = find_encoding(events, readouts, trains)
    slices = _slices(events, readouts, trains)
    if 1 < len(trains.first) == slices.max() + 1 and np.diff(readouts.centre_us).max() < _PAUSE_US:
        trains = trains.as_one(events.pulses, readouts)

    # The echoes of a multi-echo readout lie milliseconds apart; the first stands for them all.
    kept = np.sort(_first_of_each(readouts.pulse, *encoding.lines.T))
    if len(kept) < len(readouts):
        skipped["later echo"] = len(readouts) - len(kept)
    readouts, lines, slices = readouts[kept], encoding.lines[kept], slices[kept]
    train = trains.of(readouts)
    _check_coverage(lines, slices, train)
    if events.waits_for_trigger:
        raise SequenceError(
            "it waits for a physiological trigger, so its TR is not in the file; write it with "
            "a delay in the trigger's place"
        )

    shot = find_shot(events, readouts, trains, cut=cut_into is not None)
    echoes_us, echo = _echo_times(events, readouts, trains)
    shape = (len(trains.first), len(echoes_us))
    _check_size(*shape)
    table, carries_line = np.zeros((*shape, 2), np.int16), np.zeros(shape, bool)
    table[train, echo], carries_line[train, echo] = lines, True
    pulses_us = _echo_pulses_us(events, trains)
    return Reading(
        readout=trains.readout,
        shot=shot,
        encoding=encoding,
        echo_offsets_us=np.rint(echoes_us + shot.first_pulse_us).astype(np.int64),
        lines=table,
        carries_line=carries_line,
        flips_deg=trains.flips_deg[np.searchsorted(pulses_us, echoes_us) - 1],
        slices=int(slices.max()) + 1,
        skipped=skipped,
        duration_s=events.duration_us / 1e6,
    )


def _first_of_each(*columns: NDArray[Any]) -> Indices:
    return np.unique(np.column_stack(columns), axis=0, return_index=True)[1]


def _slices(events: Events, readouts: Readouts, trains: Trains) -> Indices:
    """Each readout's slice, by the frequency of its excitation and by its label."""
    excitation = trains.first[trains.of(readouts)] if trains.readout == "tse" else readouts.pulse
    place = np.rint(events.pulses.offset_hz[excitation]) + 1j * readouts.labels["SLC"]
    return np.unique(place, return_inverse=True)[1]


def _check_coverage(lines: Indices, slices: Indices, train: Indices) -> None:
    count = slices.max() + 1
    if len(_first_of_each(train, slices)) < count * (train.max() + 1):
        raise SequenceError(
            f"it excites {count} slices or slabs in separate trains, and a shot is simulated as "
            "one train over the whole volume; write it with one slice or slab"
        )
    if repeats := len(lines) - len(_first_of_each(slices, *lines.T)):
        raise SequenceError(
            f"{repeats:,} of its {len(lines):,} readouts acquire a line again, as averages, "
            "repetitions, several contrasts or unlabelled calibration scans do, and each line is "
            "simulated once; write one image, and label calibration REF and navigators NAV"
        )


def _echo_pulses_us(events: Events, trains: Trains) -> Floats:
    first = trains.first[np.searchsorted(trains.first, trains.echo_pulses[0], side="right") - 1]
    return np.asarray(events.pulses.centre_us[trains.echo_pulses] - events.pulses.centre_us[first])


def _echo_times(events: Events, readouts: Readouts, trains: Trains) -> tuple[Floats, Indices]:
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
            "its echo times differ from shot to shot, and all shots are simulated with the same; "
            "make them equal, or describe the protocol with kind: custom"
        )
    # Echoes that no shot reads still shape the train's signal.
    unread = np.setdiff1d(np.arange(after_pulse[-1]), after_pulse)
    delay_us = (readouts.centre_us - centres_us[readouts.pulse]).min()
    echoes_us = np.sort(np.concatenate([read_us, pulses_us[unread] + delay_us]))
    return echoes_us, np.searchsorted(echoes_us, times_us, side="right") - 1


def _check_size(shots: int, echoes: int) -> None:
    if echoes > MAX_TRAIN:
        raise SequenceError(
            f"it plays {echoes:,} echoes without a pause, and a train may have {MAX_TRAIN:,}; say "
            "with sequence.echoes how many lie between two navigators"
        )
    if shots > MAX_SHOTS or shots * echoes > MAX_ECHOES:
        raise SequenceError(
            f"its {shots:,} trains of {echoes} pass the limit of {MAX_SHOTS:,} shots or "
            f"{MAX_ECHOES:,} echoes; write it with a smaller matrix"
        )
