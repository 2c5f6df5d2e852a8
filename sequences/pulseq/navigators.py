"""The navigators that a file plays itself: their events, what they excite, and their place in a TR.

A navigator's readouts are labelled `NAV`, and have excitations of their own. That label also marks
EPI's phase-correction lines, which share the image's excitations or repeat them on one line.
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sequences.protocol import Excitation, Floats, OwnNavigators, ScanProtocol, SequenceError
from sequences.pulseq.axes import SAME_PER_M
from sequences.pulseq.events import Events, Readouts
from sequences.pulseq.file import Indices, PulseqFile
from sequences.pulseq.lines import first_of_each, number_of_each
from sequences.pulseq.preparation import last_composite
from sequences.pulseq.shots import JITTER_US
from sequences.pulseq.trains import PAUSE

Flags = NDArray[np.bool_]

READOUTS, TIMES, AHEAD = "NavigatorReadouts", "NavigatorTimes", "NavigatorsAhead"
"""The definitions in which an exported file states what cannot be seen in its events.

They are the readouts of one navigator; the seconds from its start to the middle of its first
readout, to its end, and to the end of its last block; and `OwnNavigators.ahead`.
"""
MAX_NAVIGATOR_US = 60_000_000

_FAT_HZ_PER_T = 145
_SELECTIVE = 1.5
"""The ripple of a slab's profile stays well under this ratio."""
_WEAK_DEG = 60
_LEADING_PULSES_US = 15_000
"""A weak pulse that is this near to a navigator's first belongs to it, as fat saturation does."""
_SEVERAL_LINES = 4
_AS_DELAY = "write the file with a delay in their place, and name one in navigator.pulseq"


@dataclass(frozen=True, eq=False)
class FileNavigators:
    """Equal navigators, of which a file may have a single one or one in every shot."""

    spans_us: Floats
    """(navigators, 2): when each one's blocks play."""
    readouts: int
    """The readouts of one navigator."""
    to_readout_us: float
    """From a navigator's start to the middle of its first readout."""
    duration_us: int
    """From its start until its registration can begin. A spoiler may follow."""
    excites: Excitation
    ahead: int | None = None
    """`OwnNavigators.ahead`, if the file states it."""


def find_navigators(file: PulseqFile, events: Events, field_t: float) -> FileNavigators | None:
    """Raises SequenceError if the navigators among the shots differ."""
    readouts, pulses = events.readouts, events.pulses
    is_signal = (readouts.labels["NOISE"] == 0) & (readouts.pulse >= 0)
    is_image = is_signal & (readouts.labels["NAV"] == 0)
    excites = (pulses.use != "refocusing") & (pulses.flip_deg < 100)
    is_own = is_signal & ~is_image & excites[readouts.pulse]
    is_own &= ~np.isin(readouts.pulse, readouts.pulse[is_image])
    if not is_own.any() or not is_image.any():
        return None
    own, images_before = np.flatnonzero(is_own), np.cumsum(is_image)
    runs = np.split(own, np.flatnonzero(np.diff(images_before[own])) + 1)
    inner = [run for run in runs if 0 < images_before[run[0]] < images_before[-1]]
    usual = sorted(inner or runs[-1:], key=len)[(len(inner) - 1) // 2]

    stated, stated_us = file.numbers(READOUTS), 1e6 * file.numbers(TIMES)
    if len(stated) == 1 and len(stated_us) == 3 and stated[0] >= 1 and not len(usual) % stated[0]:
        count, times_us = int(stated[0]), tuple(stated_us.round(3))
    elif count := _readouts_of_one(events, readouts[usual], readouts.pulse[is_image]):
        times_us = _times_us(events, usual, count, readouts.pulse[is_image])
    else:
        return None
    # A calibration that comes before the first shot may be labelled NAV too.
    each = np.concatenate([run[len(run) % count :] for run in runs]).reshape(-1, count)
    firsts_us, lasts_us = readouts.centre_us[each[:, [0, -1]]].T
    usual_us = np.ptp(readouts.centre_us[usual[:count]])
    is_alike = abs(lasts_us - firsts_us - usual_us) <= JITTER_US
    is_inner = (images_before[each[:, 0]] % images_before[-1]) > 0
    if (is_inner & ~is_alike).any() or any(len(run) % count for run in inner):
        raise SequenceError(
            f"its navigators differ in their readouts or length, and only equal ones are "
            f"simulated; {_AS_DELAY}"
        )
    to_readout_us, duration_us, length_us = times_us
    if not 0 < duration_us <= MAX_NAVIGATOR_US:
        raise SequenceError(f"its navigators last over a minute, the limit; {_AS_DELAY}")
    starts_us = (firsts_us[is_alike] - to_readout_us).round(2)
    ends_us = np.minimum(starts_us + length_us, np.append(starts_us[1:], np.inf))
    excitation = excitation_of(events, readouts[usual[:count]], field_t)
    spans_us = np.column_stack([starts_us, ends_us])
    ahead = next((int(number) for number in file.numbers(AHEAD) if number >= 0), None)
    return FileNavigators(spans_us, count, to_readout_us, round(duration_us), excitation, ahead)


def excitation_of(events: Events, readouts: Readouts, field_t: float) -> Excitation:
    """Fat, if the excitation of these readouts tips it far more than water.

    Fat lies 3.4 ppm from water, to either side by the scanner's convention. A pulse with no
    gradient that is played far off resonance is meant for fat, whatever the stated field.
    """
    pulses, read = events.pulses, np.unique(readouts.pulse)
    first = read[-2] + 1 if len(read) > 1 else 0
    composite = last_composite(events, np.arange(first, read[-1] + 1))
    fat_hz = _FAT_HZ_PER_T * field_t
    offsets_hz = pulses.spectral_offsets_hz(composite)
    water = pulses.small_tip(composite, 0)
    is_fat = any(pulses.small_tip(composite, hz) > _SELECTIVE * water for hz in (fat_hz, -fat_hz))
    is_fat |= abs(offsets_hz[-1]) > _FAT_HZ_PER_T
    return "fat" if is_fat else "water"


def _kinds_of_pulses(events: Events) -> Indices:
    pulses = events.pulses
    return number_of_each(pulses.duration_us, pulses.flip_deg.round(1), pulses.offset_hz.round())


def _paths(events: Events, readouts: Readouts) -> Floats:
    """(readouts, 5, 3): where each runs in k-space, in 1/m."""
    return np.asarray(readouts.area - events.area_at_pulse[readouts.pulse, None])


def _readouts_of_one(events: Events, run: Readouts, image_pulses: Indices) -> int:
    """How many readouts of a run make one navigator; 0 if they are phase correction."""
    kinds, k = _kinds_of_pulses(events), _paths(events, run)
    points = k.reshape(-1, 3) - k.mean(axis=(0, 1))
    across = np.linalg.svd(points, compute_uv=False)[1] / np.sqrt(len(points))
    is_one_line, excitations = across < SAME_PER_M, len(np.unique(run.pulse))
    is_as_image = np.isin(kinds[run.pulse], kinds[image_pulses]).all()
    if (is_as_image and (is_one_line or excitations < len(run))) or (
        is_one_line and excitations == 1
    ):
        return 0
    if is_one_line:  # Only pauses tell a group's navigators apart.
        gaps_us = np.diff(run.centre_us)
        count = int(np.append(gaps_us > PAUSE * np.median(gaps_us), True).argmax()) + 1
        return len(run) if len(run) % count else count
    tes_us = run.centre_us - events.pulses.centre_us[run.pulse]
    return next(
        count
        for count in range(1, len(run) + 1)
        if not len(run) % count
        and abs(k[count:] - k[:-count]).max(initial=0) <= SAME_PER_M
        and abs(tes_us[count:] - tes_us[:-count]).max(initial=0) <= JITTER_US
    )


def _times_us(
    events: Events, run: Indices, count: int, image_pulses: Indices
) -> tuple[float, float, float]:
    """The times of `TIMES`, from where a run of navigators parts with the events around it."""
    readouts, pulses, kinds = events.readouts, events.pulses, _kinds_of_pulses(events)
    first, last = readouts.pulse[run[[0, count - 1]]]
    is_weak = (pulses.flip_deg < _WEAK_DEG) | pulses.off_resonance | (pulses.use == "saturation")
    may_lead = is_weak & ~np.isin(kinds, kinds[image_pulses])
    may_lead |= np.isin(kinds, kinds[first : last + 1])
    may_lead[readouts.pulse] = False
    gaps_us = np.diff(pulses.centre_us)
    reach_us = max(_LEADING_PULSES_US, 1.5 * gaps_us[first:last].max(initial=0))
    while first and may_lead[first - 1] and gaps_us[first - 1] <= reach_us:
        first -= 1

    others_us = np.sort(np.concatenate([pulses.centre_us, readouts.centre_us]))
    first_us, last_us = pulses.centre_us[first], readouts.centre_us[run[-1]]
    before_us, after_us = others_us[others_us < first_us][-1:], others_us[others_us > last_us][:1]
    firsts_us, lasts_us = (np.r_[before_us, us, after_us] for us in (first_us, last_us))
    start_us, end_us = events.spans_us(firsts_us, lasts_us)[len(before_us)]
    ends_us = readouts.centre_us + readouts.duration_us / 2
    duration_us = ends_us[run[count - 1]] - start_us
    length_us = duration_us + end_us - ends_us[run[-1]]
    return readouts.centre_us[run[0]] - start_us, duration_us, length_us


def refuse_unlabelled(events: Events, readouts: Readouts) -> None:
    """Raises SequenceError if some excitations read the same lines again and again.

    They would pass for a slice with many averages.
    """
    kind = number_of_each(_kinds_of_pulses(events)[readouts.pulse], readouts.samples)
    if not kind.any():
        return
    tes_us = readouts.centre_us - events.pulses.centre_us[readouts.pulse]
    centres = np.rint(_paths(events, readouts)[:, 2] / SAME_PER_M / 4)
    lines = np.bincount(kind[first_of_each(kind, *centres.T, tes_us // JITTER_US)])
    times = np.bincount(kind) / lines
    most = int((times * (lines >= _SEVERAL_LINES)).argmax())
    is_rare = 2 * times <= times[most]
    rare, frequent = np.flatnonzero(is_rare[kind]), np.flatnonzero(kind == most)
    alternations = np.count_nonzero(np.diff(np.searchsorted(rare, frequent)))
    if min(lines[most], lines[is_rare].sum()) >= _SEVERAL_LINES and alternations:
        raise SequenceError(
            f"{len(frequent):,} of its readouts have an excitation of their own, and read the same "
            f"{lines[most]:,} lines {times[most]:.0f} times, as a navigator does. Label them NAV: "
            "set that label to 1 before each navigator, and to 0 after it"
        )


def place_in_shot(
    found: FileNavigators, protocol: ScanProtocol, trs_us: Floats
) -> OwnNavigators | None:
    """Where the navigators stand in every TR; None if they only play before or after the shots.

    `trs_us` (concatenations, shots) has the start of each shot's first train.
    """
    starts_us, tr_us = found.spans_us[:, 0], protocol.tr_us

    def within(since_us: float) -> Floats:
        low, high = np.searchsorted(starts_us, [since_us, since_us + tr_us - JITTER_US])
        return np.asarray(starts_us[low:high] - since_us)

    last = within(trs_us[-1, -1])
    whole = [within(us) for us in trs_us[:, :-1].ravel()]
    if not whole:
        early = within(trs_us[-1, -1] - tr_us)
        whole = [np.sort(np.r_[last, [us for us in early if (abs(last - us) > JITTER_US).all()]])]
    usual = whole[0]
    for shot, own in enumerate(whole):
        if len(own) != len(usual) or (abs(own - usual) > JITTER_US).any():
            raise SequenceError(
                f"its shots differ in their navigators: {_listed(own)} after the start of shot "
                f"{shot + 1}'s train, and {_listed(usual)} after the first's. Only equal shots are "
                f"simulated; {_AS_DELAY}"
            )
    if not len(usual):
        return None
    slot_starts_us = protocol.slices.train_offsets_us if protocol.slices else [0]
    trains_us = np.array(
        [(s + t.delay_us, s + t.end_us) for s in slot_starts_us for t in protocol.trains]
    )
    own_us = _on_edges(usual, trains_us.ravel(), found.duration_us, tr_us, protocol.raster_us)
    low_us, high_us = trains_us.T + np.array([[JITTER_US], [-JITTER_US]])
    if ((own_us[:, None] < high_us) & (own_us[:, None] + found.duration_us > low_us)).any():
        raise SequenceError(
            "its navigators play within a train, or between a train and its fat saturation, and "
            "only those in a pause are simulated; move them, or write the file without them"
        )
    ahead = _ahead(found, protocol, own_us[own_us >= trains_us.max()], len(last) - len(usual))
    return OwnNavigators(tuple(own_us.tolist()), found.duration_us, found.excites, ahead)


def _on_edges(
    starts_us: Floats, edges_us: Indices, duration_us: int, tr_us: int, raster_us: int
) -> Indices:
    """Whole microseconds. A train's edges were rounded outwards, and the gaps to them are not."""
    edges_us = np.append(edges_us, tr_us)
    following = np.searchsorted(edges_us, starts_us + JITTER_US).clip(1, len(edges_us) - 1)
    before_us, after_us = edges_us[following - 1], edges_us[following]
    edge_us = np.where(
        starts_us - before_us < after_us - starts_us - duration_us, before_us, after_us
    )
    on_raster_us = edge_us + raster_us * np.rint((starts_us - edge_us) / raster_us)
    return np.rint(np.where(abs(on_raster_us - starts_us) < 2, on_raster_us, starts_us)).astype(int)


def _ahead(found: FileNavigators, protocol: ScanProtocol, starts_us: Indices, surplus: int) -> int:
    """How many of the navigators between two shots belong to the second.

    An inversion tells. With none, they are those that the file's last TR lacks, and if it has
    them all, the nearer train counts. `surplus` is the last TR's number less that of the others.
    """
    count = len(starts_us)
    if protocol.ti_us is not None and not protocol.slices:
        return int((starts_us >= protocol.tr_us - protocol.ti_us).sum())
    if found.ahead is not None:
        return min(found.ahead, count)
    if surplus < 0 or not count:
        return min(max(-surplus, 0), count)
    trains_end_us = protocol.trains[-1].end_us
    trains_end_us += int(protocol.slices.train_offsets_us[-1]) if protocol.slices else 0
    gaps_us = np.diff([trains_end_us, *starts_us, protocol.tr_us])
    return count if gaps_us[-1] - found.duration_us < gaps_us[0] else 0


def _listed(starts_us: Floats) -> str:
    times = ", ".join(f"{us / 1000:.6g}" for us in starts_us[:5])
    return f"they start {times}{', ...' * (len(starts_us) > 5)} ms" if times else "none starts"
