"""The gradients' running area, which is the position in k-space."""

from typing import Any

import numpy as np

from sequences.pulseq.pulses import Floats, Indices


class Gradients:
    """Areas in 1/m along the file's x, y and z."""

    def __init__(self, events: dict[int, Any], ids: Indices) -> None:
        """`events` are PyPulseq's by their number, and `ids` (blocks, 3) is 0 for no gradient."""
        self._corners = {number: _corners(event) for number, event in events.items()}
        numbers = np.array([0, *sorted(events)])
        self._numbers, self._which = numbers, np.searchsorted(numbers, ids)
        corners = [self._corners[number] for number in numbers[1:]]
        areas = np.array([0, *(np.trapezoid(g, t) / 1e6 for t, g in corners)])[self._which]
        self._before = np.cumsum(areas, axis=0) - areas
        spans = [(t[0], t[-1]) if g.any() else (np.nan, np.nan) for t, g in corners]
        self.spans_us: Floats = np.array([(np.nan, np.nan), *spans])[self._which]
        """(blocks, 3, 2): when each gradient starts and ends in its block; NaN if it is zero."""

    def area(self, blocks: Indices, within_us: Floats) -> Floats:
        """(times, 3): the area from the start of the file to these times in these blocks."""
        total: Floats = self._before[blocks]
        which = self._which[blocks].ravel()
        order = np.argsort(which, kind="stable")
        for group in np.split(order, np.flatnonzero(np.diff(which[order])) + 1):
            if number := self._numbers[which[group[0]]]:
                rows, axes = np.divmod(group, 3)
                total[rows, axes] += _area_until(*self._corners[number], within_us[rows])
        return total


def _corners(event: Any) -> tuple[Floats, Floats]:
    """A gradient as straight pieces: microseconds from its block's start, and Hz/m."""
    if event.type == "trap":
        times_s = np.cumsum([0, event.rise_time, event.flat_time, event.fall_time])
        amplitudes = event.amplitude * np.array([0.0, 1, 1, 0])
    elif event.time_id > 0:
        times_s, amplitudes = event.tt, event.waveform
    else:  # Samples lie in the middle of their raster intervals.
        times_s = np.concatenate([[0], event.tt, [event.shape_dur]])
        amplitudes = np.pad(event.waveform, 1, mode="edge")
    return 1e6 * (event.delay + times_s), amplitudes


def _area_until(times_us: Floats, amplitudes: Floats, until_us: Floats) -> Floats:
    until_us = np.clip(until_us, times_us[0], times_us[-1])
    pieces = np.diff(times_us) * (amplitudes[1:] + amplitudes[:-1]) / 2
    corner = np.searchsorted(times_us, until_us, side="right") - 1
    mean = (amplitudes[corner] + np.interp(until_us, times_us, amplitudes)) / 2
    whole = np.concatenate([[0], np.cumsum(pieces)])[corner]
    area: Floats = (whole + mean * (until_us - times_us[corner])) / 1e6
    return area
