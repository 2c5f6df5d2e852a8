"""`longest_time_s` beside scans that are played."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import twin
from twin.scan.build import build
from twin.scan.longest_time import longest_time_us
from twin.scan.pipeline import play

TRAINS = {"kind": "custom", "echoes": 8, "echo_spacing_ms": 25, "view_order": "linear"}
SLICES = {"matrix": [32, 32], "slices": 6, "slice_mm": 4, "concatenations": 3}
INVERTED = {"ti_ms": 500, "ti_to": "train-start"}
SEQUENCES = [
    TRAINS | {"readout": "gre", "shots": 5, "tr_ms": None},
    TRAINS | {"readout": "tse", "shots": 5, "tr_ms": 900, "dummy_shots": 0},
    TRAINS | INVERTED | {"readout": "tse", "shots": 5, "tr_ms": 750, "dummy_shots": 3},
    TRAINS | INVERTED | {"readout": "tse", "shots": 5, "tr_ms": 1500},
    TRAINS | SLICES | {"readout": "tse", "tr_ms": 900},
    TRAINS | SLICES | INVERTED | {"readout": "tse", "tr_ms": 1500},
    TRAINS | SLICES | {"readout": "tse", "tr_ms": 500, "matrix": [32, 8]},
    TRAINS | {"readout": "gre", "shots": 1, "tr_ms": None},
    TRAINS | {"readout": "tse", "shots": 2, "tr_ms": 900},
]
TWO_TRAINS = TRAINS | INVERTED | {"readout": "gre", "shots": 5, "tr_ms": 2500, "ti_ms": [300, 900]}
PLACEMENTS = ["before-train", "after-train", "both"]
EVERY_REPEAT = {"kind": "worst-first", "threshold_mm": 0, "max_repeats": 6}
LATENCY_MS = st.integers(0, 700) | st.integers(0, 4000)

policies = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["worst-first", "imoco", "adaptive", "update"]),
        "threshold_mm": st.sampled_from([0, 0.1, 0.3]),
        "max_repeats": st.integers(0, 6),
    }
)
latencies = st.one_of(
    LATENCY_MS.map(lambda ms: {"kind": "fixed", "ms": ms}),
    LATENCY_MS.map(lambda ms: {"kind": "uniform", "low_ms": ms / 2, "high_ms": ms}),
    st.sampled_from(["lognormal", "host-cpu"]),
)
navigators = st.fixed_dictionaries(
    {
        "navigator": st.fixed_dictionaries(
            {
                "placement": st.sampled_from(PLACEMENTS),
                "duration_ms": st.sampled_from([100, 300]),
                "recon_ms": st.sampled_from([0, 40]),
            }
        ),
        "lead_time_ms": st.sampled_from([0, 50, 300]),
        "late": st.sampled_from(["apply-next", "drop", "wait"]),
        "on_failure": st.sampled_from(["repeat", "keep"]),
        "when_too_long": st.just("stretch"),
        "registration": st.fixed_dictionaries(
            {
                "kind": st.just("statistical"),
                "latency": latencies,
                "failure_rate": st.sampled_from([0, 0, 0.5]),
            }
        ),
    }
)
cameras = st.fixed_dictionaries(
    {
        "kind": st.just("camera"),
        "rate_hz": st.sampled_from([1, 30]),
        "latency_ms": LATENCY_MS,
        "dropouts_per_min": st.sampled_from([0, 60]),
    }
).map(lambda tracker: {"tracker": tracker})


def played_and_longest_us(*source):
    scan = build(twin.load(*source))
    return play(scan)[1].end_us, longest_time_us(scan)


@settings(max_examples=300)
@given(st.sampled_from(SEQUENCES), policies, navigators | cameras, st.integers(0, 99))
def test_no_scan_lasts_longer(sequence, policy, tracking, seed):
    keys = {"sequence": sequence, "policy": policy, "seed": seed} | tracking
    played_us, longest_us = played_and_longest_us(keys)
    assert played_us <= longest_us


@settings(max_examples=300)
@given(
    st.sampled_from(SEQUENCES + [TWO_TRAINS] * 4 + [TWO_TRAINS | {"tr_ms": 1200}] * 4),
    policies,
    navigators,
    st.integers(1, 5),
    st.sampled_from([None, 350]),
    st.booleans(),
)
def test_nor_does_one_with_several_trains_or_navigators(
    sequence, policy, tracking, count, every_ms, is_between
):
    group = {"navigator.count": count, "navigator.every_ms": every_ms}
    if is_between and sequence.get("ti_ms") == TWO_TRAINS["ti_ms"]:
        group["navigator.placement"] = "between-trains"
    keys = {"sequence": sequence, "policy": policy} | tracking
    played_us, longest_us = played_and_longest_us(keys, group)
    assert played_us <= longest_us


@pytest.mark.parametrize("placement", [*PLACEMENTS, "between-trains"])
@pytest.mark.parametrize("count", [1, 3])
def test_two_trains_with_groups_last_just_that_long_when_every_repeat_is_spent(placement, count):
    keys = {
        "sequence": TWO_TRAINS | {"tr_ms": 1200},
        "policy": EVERY_REPEAT,
        "navigator": {"placement": placement, "duration_ms": 50, "count": count},
        "lead_time_ms": 50,
        "when_too_long": "stretch",
        "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": 20}},
    }
    played_us, longest_us = played_and_longest_us(keys)
    assert played_us == longest_us


@pytest.mark.parametrize("sequence", SEQUENCES[:4])
@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize("latency_ms", [20, 200])
def test_a_scan_that_spends_every_repeat_at_its_end_lasts_just_that_long(
    sequence, placement, latency_ms
):
    keys = {
        "sequence": sequence,
        "policy": EVERY_REPEAT,
        "navigator": {"placement": placement, "duration_ms": 200},
        "lead_time_ms": 50,
        "when_too_long": "stretch",
        "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": latency_ms}},
    }
    played_us, longest_us = played_and_longest_us(keys)
    assert played_us == longest_us


@pytest.mark.parametrize("placement", PLACEMENTS)
@pytest.mark.parametrize(("latency_ms", "dummies"), [(100, 0), (2500, 1)])
def test_dummy_shots_play_while_the_only_train_awaits_its_decision(placement, latency_ms, dummies):
    keys = {
        "sequence": SEQUENCES[1] | {"shots": 1, "tr_ms": 2600, "dummy_shots": 1},
        "policy": EVERY_REPEAT,
        "navigator": {"placement": placement, "duration_ms": 200},
        "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": latency_ms}},
    }
    played_us, longest_us = played_and_longest_us(keys)
    assert played_us >= (2 + 6 * (1 + dummies)) * 2_600_000
    assert played_us <= longest_us <= played_us + 6 * dummies * 2_600_000


def test_each_repeat_of_a_gapless_sequence_follows_a_closing_navigator():
    policy = EVERY_REPEAT | {"max_repeats": 40}
    tr_us = 96 * 22_000 + 350_000 + 300_000
    expected_us = (1 + 160 + 40) * tr_us + 40 * 350_000
    assert played_and_longest_us("tof", {"policy": policy, "registration.kind": "ideal"}) == (
        expected_us,
        expected_us,
    )


def test_each_concatenation_but_the_last_can_await_a_decision_that_brings_no_repeat():
    keys = {
        "sequence": SEQUENCES[4] | {"matrix": [32, 8]},
        "policy": EVERY_REPEAT,
        "tracker": {"kind": "camera", "latency_ms": 900},
    }
    nominal_trs, repeats, dummies = 3 * (1 + 1), 6, 1
    played_us, longest_us = played_and_longest_us(keys)
    assert played_us == (nominal_trs + repeats * (1 + dummies)) * 900_000
    assert longest_us == played_us + 2 * dummies * 900_000


def test_waiting_for_late_results_counts():
    keys = {
        "sequence": SEQUENCES[3],
        "policy": "update",
        "navigator": {"duration_ms": 200},
        "lead_time_ms": 50,
        "late": "wait",
        "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": 170}},
    }
    expected_us = 6 * 1_500_000 + 5 * 120_000
    assert played_and_longest_us(keys) == (expected_us, expected_us)
