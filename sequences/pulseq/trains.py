"""Which readouts make the image, and which pulses make their trains.

Files before format 1.5, and many since, do not say what a pulse is for, so timing decides.
"""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from sequences.protocol import Floats, SequenceError
from sequences.pulseq.events import Events, Readouts
from sequences.pulseq.file import Indices
from sequences.pulseq.pulses import RfPulses

_PREPARING = ("inversion", "saturation", "preparation")
PAUSE = 2.5
"""A gap of this many echo spacings ends a train."""


@dataclass(frozen=True, eq=False)
class PulseTrains:
    """The trains from the first imaging readout to the last, as indices of pulses."""

    readout: Literal["tse", "gre"]
    first: Indices
    """Each train's first excitation."""
    last: Indices
    echo_pulses: Indices
    """The pulses that make the echoes of the longest train, whether or not they are read."""
    flips_deg: Floats
    """The angle of each of `echo_pulses`."""
    dummies: Indices
    """The first pulse of each other train that is like these but has no imaging readout."""
    flip_of_pulse: Floats | None = None
    """Gradient echoes: the angle of the excitation that each pulse of a train ends, or else NaN."""
    parts: int = 1
    """How many runs of excitations, with pauses between them, each train is."""

    def of(self, readouts: Readouts) -> Indices:
        """Each readout's train."""
        return np.searchsorted(self.first, readouts.pulse, side="right") - 1

    def joined(self, pulses: RfPulses, count: int) -> "PulseTrains":
        """Every `count` trains of gradient echoes as one, with their pauses."""
        if count == 1 or self.flip_of_pulse is None:
            return self
        first, last = self.first[::count], self.last[count - 1 :: count]
        echo_pulses = _of_longest(first, last, self.flip_of_pulse)
        span_us = pulses.centre_us[last[0]] - pulses.centre_us[first[0]]
        dummies: list[int] = []
        for pulse in self.dummies.tolist():  # A dummy shot's later trains may be like its first.
            if not dummies or pulses.centre_us[pulse] - pulses.centre_us[dummies[-1]] > span_us:
                dummies.append(pulse)
        flips_deg = self.flip_of_pulse[echo_pulses]
        return PulseTrains(
            "gre", first, last, echo_pulses, flips_deg, np.array(dummies, np.intp), parts=count
        )

    def with_unread_shots(self, pulses: RfPulses) -> "PulseTrains":
        """Dummy shots between two repetitions take their time as shots that carry no line."""
        periods_us = np.diff(pulses.centre_us[self.first])
        usual_us = np.quantile(periods_us, 0.5, method="lower") if len(periods_us) else 0
        has_room = np.r_[False, periods_us > 1.5 * usual_us, False]
        unread = self.dummies[has_room[np.searchsorted(self.first, self.dummies)]]
        return replace(
            self,
            first=np.union1d(self.first, unread),
            last=np.union1d(self.last, unread + (self.last - self.first).min()),
            dummies=self.dummies[self.dummies < self.first[0]],
        )

    def as_one(self, pulses: RfPulses, readouts: Readouts) -> "PulseTrains":
        """All of them as one train, with whatever is played between them."""
        read = np.unique(readouts.pulse)
        return PulseTrains(
            self.readout, self.first[:1], self.last[-1:], read, pulses.flip_deg[read], read[:0]
        )

    def by_slice(self, pulses: RfPulses, readouts: Readouts) -> "PulseTrains":
        """One run of excitations as a train for each stretch in which the slice stays the same."""
        if len(self.first) > 1:
            return self
        changes = np.flatnonzero(np.diff(np.rint(pulses.offset_hz[self.echo_pulses]))) + 1
        runs = np.split(self.echo_pulses, changes)
        first, last = np.array([(run[0], run[-1]) for run in runs]).T
        is_read = np.isin(np.arange(len(runs)), np.searchsorted(first, readouts.pulse, "right") - 1)
        longest = max(runs, key=len)
        flips_deg = self.flips_deg[np.searchsorted(self.echo_pulses, longest)]
        found = PulseTrains(
            "gre", first[is_read], last[is_read], longest, flips_deg, first[~is_read]
        )
        return found.with_unread_shots(pulses)

    def cut(self, readouts: Readouts, count: int) -> "PulseTrains":
        """One run of excitations, or trains of one excitation each, as trains of `count`."""
        excitations, flips_deg = self.echo_pulses, self.flips_deg
        if len(self.first) > 1:
            excitations = np.r_[self.dummies + self.last[0] - self.first[0], self.last]
            flips_deg = np.resize(flips_deg, len(excitations))
        start, end = np.searchsorted(excitations, readouts.pulse[[0, -1]])
        played = excitations[start : end + 1]
        return PulseTrains(
            readout="gre",
            first=played[::count],
            last=np.append(played[count - 1 : -1 : count], played[-1]),
            echo_pulses=played[:count],
            flips_deg=flips_deg[start : end + 1][:count],
            dummies=excitations[start % count : start : count],
        )


def imaging_readouts(readouts: Readouts) -> tuple[Readouts, dict[str, int]]:
    """The readouts of the image, and how many of each other sort there are."""
    labels = readouts.labels
    encoded = np.ptp(readouts.area, axis=1).max(axis=1) > 1
    noise = (labels["NOISE"] != 0) | (readouts.pulse < 0) | (~encoded & encoded.any())
    navigator = (labels["NAV"] != 0) & ~noise
    kept = ~noise & ~navigator
    if not kept.any():
        raise SequenceError("all its readouts are noise scans or navigators; name an imaging file")

    # An interpreter plays blocks marked ONCE around the repetitions, so they are none of the image.
    warm_up = kept & (labels["ONCE"] != 0) & (labels["REF"] == 0)
    warm_up &= (kept & (labels["ONCE"] == 0)).any()
    kept &= ~warm_up

    # Calibration lines among the others belong to the scan; a scan of their own repeats lines.
    imaging = kept & ((labels["REF"] == 0) | (labels["IMA"] != 0))
    outside = (np.cumsum(imaging) == 0) | (np.cumsum(imaging[::-1])[::-1] == 0)
    calibration = kept & outside
    line = labels["LIN"] + 1j * labels["PAR"]
    calibration &= np.isin(line[calibration], line[imaging]).any()
    counts = {
        "noise": noise,
        "navigator": navigator,
        "warm-up": warm_up,
        "calibration": calibration,
    }
    skipped = {name: int(mask.sum()) for name, mask in counts.items() if mask.any()}
    return readouts[kept & ~calibration], skipped


def find_trains(events: Events, readouts: Readouts) -> PulseTrains:
    """The trains that the file's own pauses and preparation pulses make."""
    pulses = events.pulses
    read = np.unique(readouts.pulse)
    gaps_us = np.diff(pulses.centre_us[read])
    spacing_us = float(np.quantile(gaps_us, 0.25, method="lower")) if len(gaps_us) else 0.0
    if _is_spin_echo(events, readouts, spacing_us):
        return _spin_echo_trains(pulses, read)
    return _gradient_echo_trains(events, read, spacing_us)


def _is_spin_echo(events: Events, readouts: Readouts, spacing_us: float) -> bool:
    pulses, before = events.pulses, readouts.pulse
    if before[0] == 0:
        return False
    if np.mean(pulses.use[before] == "refocusing") > 0.5:
        return True
    # Counted from the last pulse alone, only a gradient echo passes through k = 0.
    first = readouts[np.unique(before, return_index=True)[1]]
    start, end = (first.area[:, at] - events.area_at_pulse[first.pulse] for at in (0, -1))
    if np.median((start * (end - start)).sum(axis=1)) > 1:
        return True
    lead_us = pulses.centre_us[before[0]] - pulses.centre_us[before[0] - 1]
    after_90 = abs(pulses.flip_deg[before[0] - 1] - 90) < 10
    refocuses = after_90 and abs(2 * lead_us - spacing_us) < 0.05 * spacing_us
    return bool(refocuses or np.median(pulses.flip_deg[before]) > 100)


def _spin_echo_trains(pulses: RfPulses, read: Indices) -> PulseTrains:
    gaps_us = np.append(np.diff(pulses.centre_us), [np.inf, np.inf])
    # Under the CPMG condition an excitation is nearer to the next pulse than that is to its own.
    excites = np.isin(pulses.use, ("excitation", "undefined")) & (gaps_us[:-1] < 0.9 * gaps_us[1:])
    excites |= (pulses.use == "excitation") & (pulses.use[read[0]] == "refocusing")
    excites &= pulses.flip_deg < 135
    excites[read] = False
    candidates = np.flatnonzero(excites)
    owner = np.searchsorted(candidates, read) - 1
    if owner[0] < 0:
        raise SequenceError(
            "its first readout is neither a gradient echo nor a spin echo with an excitation; "
            "only Cartesian readouts through the centre of k-space are simulated"
        )
    first = candidates[np.unique(owner)]
    last = read[np.append(np.flatnonzero(np.diff(owner)), len(read) - 1)]
    longest = np.argmax(last - first)
    echo_pulses = np.arange(first[longest] + 1, last[longest] + 1)
    for train, following in enumerate([*first[1:], len(excites)]):
        while last[train] + 1 < following and _goes_on(pulses, gaps_us, last[train]):
            last[train] += 1
    others = np.setdiff1d(candidates, first)
    alike = _alike(pulses, others, first[0]) & (abs(gaps_us[others] - gaps_us[first[0]]) < 1)
    return PulseTrains("tse", first, last, echo_pulses, pulses.flip_deg[echo_pulses], others[alike])


def _goes_on(pulses: RfPulses, gaps_us: Floats, pulse: int) -> bool:
    """Whether an unread refocusing pulse or a flip-back follows."""
    return bool(gaps_us[pulse] < 1.1 * gaps_us[pulse - 1] and pulses.use[pulse + 1] != "inversion")


def _gradient_echo_trains(events: Events, read: Indices, spacing_us: float) -> PulseTrains:
    pulses = events.pulses
    excites = np.isin(pulses.duration_us, pulses.duration_us[read])
    excites &= ~np.isin(pulses.use, _PREPARING)
    excites &= pulses.flip_deg < 1.5 * pulses.flip_deg[read].max()
    excites[read] = True
    gaps_us = np.diff(pulses.centre_us, prepend=-np.inf)
    joined = excites & np.roll(excites, 1) & (gaps_us < PAUSE * spacing_us)
    joined[1:] &= np.diff(np.searchsorted(events.navigators_us, pulses.centre_us)) == 0
    starts = np.flatnonzero(excites & ~joined)
    ends = np.flatnonzero(excites & ~np.roll(joined, -1))
    used = np.unique(np.searchsorted(starts, read, side="right") - 1)
    first, last = starts[used], ends[used]

    members = np.concatenate([np.arange(*span) for span in zip(first, last + 1, strict=True)])
    # The parts of a binomial pulse make one excitation.
    part = np.append(gaps_us[members[1:]] < 0.4 * spacing_us, False)
    part &= ~np.isin(members, read) & ~np.isin(members, last)
    flips_deg = np.full(len(excites), np.nan)
    starts_excitation = np.flatnonzero(np.r_[True, ~part[:-1]])
    flips_deg[members[~part]] = np.add.reduceat(pulses.flip_deg[members], starts_excitation)
    alike = _alike(pulses, starts, first[0]) & np.isin(ends - starts, last - first)
    alike[used] = False
    longest = _of_longest(first, last, flips_deg)
    return PulseTrains("gre", first, last, longest, flips_deg[longest], starts[alike], flips_deg)


def _of_longest(first: Indices, last: Indices, flip_of_pulse: Floats) -> Indices:
    """The pulses that end the excitations of the longest of these trains."""
    longest = np.argmax(last - first)
    members = np.arange(first[longest], last[longest] + 1)
    return members[~np.isnan(flip_of_pulse[members])]


def _alike(pulses: RfPulses, others: Indices, pulse: int) -> NDArray[np.bool_]:
    same_length = pulses.duration_us[others] == pulses.duration_us[pulse]
    return np.asarray(same_length & (abs(pulses.flip_deg[others] - pulses.flip_deg[pulse]) < 1))
