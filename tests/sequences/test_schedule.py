"""In any schedule each slice keeps its TR and TI, and nothing overlaps."""

import math
from dataclasses import replace
from itertools import pairwise

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from sequences.blocks import shot_of
from sequences.console import ConsoleSettings
from sequences.placement import place_navigators, room_for


@st.composite
def stacks(draw):
    """From a TR that is just long enough to one that is three times that."""
    slices, echoes = draw(st.integers(1, 24)), draw(st.integers(1, 20))
    keys = {
        "kind": "flair-2d",
        "matrix": [32, 24],
        "slices": slices,
        "concatenations": draw(st.integers(1, min(3, slices))),
        "slice_order": draw(st.sampled_from(["interleaved", "ascending", "descending"])),
        "echoes": echoes,
        "echo_spacing_ms": draw(st.integers(300, 1500)) / 100,
        "ti_ms": draw(st.none() | st.integers(30, 3000)),
        "inversion_ms": draw(st.integers(0, 30)),
    }
    shortest = ConsoleSettings.model_validate(keys | {"tr_ms": None})
    tr_ms = shortest.protocol().tr_us / 1000 * draw(st.integers(13, 30)) / 10
    return draw(st.sampled_from([shortest, shortest.model_copy(update={"tr_ms": tr_ms})]))


def check_played(shot, sequence):
    """Lay out four TRs block by block."""
    train_us = round(1000 * sequence.echoes * sequence.echo_spacing_ms)
    inversions = [pulse for pulse in shot.pulses if pulse not in shot.readouts]
    assert [(block.slot, block.duration_us) for block in shot.readouts] == [
        (slot, train_us) for slot in range(math.ceil(sequence.slices / sequence.concatenations))
    ]
    assert [(block.slot, block.start_us, block.duration_us) for block in inversions] == [
        (train.slot, train.start_us - 1000 * sequence.ti_ms, 1000 * sequence.inversion_ms)
        for train in (shot.readouts if sequence.ti_ms else ())
    ]
    events = [(n * shot.tr_us + b.start_us, b.duration_us) for n in range(4) for b in shot.blocks]
    for (start, length), (following, _) in pairwise(sorted(events)):
        assert start + length <= following
    assert 1000 * (sequence.ti_ms or 0) + train_us <= shot.tr_us
    assert shot.blocks[-1].end_us <= shot.tr_us
    assert (np.diff(shot.echo_times_us(shot.steady_starts_us(1))) > 0).all()


@settings(max_examples=60)
@given(
    stacks(),
    st.integers(1, 800),
    st.integers(0, 1500),
    st.sampled_from(["before-train", "after-train", "both"]),
    st.integers(0, 200),
    st.sampled_from([1, 1, 3]),
)
def test_each_slice_keeps_its_tr_and_ti_and_nothing_overlaps(
    sequence, navigator_ms, lead_ms, placement, delay_ms, count
):
    protocol = sequence.protocol()
    check_played(shot_of(protocol), sequence)
    room = room_for(1000 * navigator_ms, 1000 * lead_ms, placement, 1000 * delay_ms, count)
    shot = place_navigators(protocol, room, stretch=True)
    check_played(shot, sequence)
    assert len(shot.navigators) == count * (1 + (placement == "both"))
    assert shot.tr_us - shot.navigators[-1].end_us >= 1000 * lead_ms
    if placement != "before-train":
        assert shot.navigators[0].start_us - shot.readouts[-1].end_us >= 1000 * delay_ms
    fits = shot.max_lead_us is not None and 1000 * lead_ms <= shot.max_lead_us
    assert (shot.tr_us == protocol.tr_us) == fits
    if shot.max_lead_us is not None:
        longest = place_navigators(protocol, replace(room, lead_us=shot.max_lead_us))
        check_played(longest, sequence)
        assert longest.tr_us == protocol.tr_us
