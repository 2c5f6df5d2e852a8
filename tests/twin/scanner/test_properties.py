"""What holds for every valid scenario."""

import itertools
import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import twin
from policies.kinds import KINDS as POLICIES
from twin.scenario.yaml_loader import dump_yaml, load_yaml

latencies = st.one_of(
    st.fixed_dictionaries(
        {"kind": st.just("fixed"), "ms": st.sampled_from([0, 300, 2000, 20_000])}
    ),
    st.fixed_dictionaries(
        {"kind": st.just("uniform"), "low_ms": st.just(0), "high_ms": st.floats(0, 20_000)}
    ),
    st.fixed_dictionaries(
        {"kind": st.just("lognormal"), "median_ms": st.floats(1, 5000), "sigma": st.floats(0, 1)}
    ),
)
scenarios = st.fixed_dictionaries(
    {
        "seed": st.integers(0, 2**32),
        "sequence": st.sampled_from(
            [
                {"kind": "flair-7t", "matrix": [16, 48, 40]},
                {"kind": "t1-flair", "shots": 1},
                {"kind": "mprage-3t", "shots": 9},
                {"kind": "t2-space", "shots": 12, "dummy_shots": 0},
                {"kind": "tof", "shots": 7},
            ]
        ),
        "when_too_long": st.just("stretch"),
        "lead_time_ms": st.floats(0, 2000),
        "navigator": st.fixed_dictionaries(
            {
                "placement": st.sampled_from(["before-train", "after-train", "both"]),
                "after_delay_ms": st.sampled_from([0, 200]),
                "recon_ms": st.sampled_from([0, 20]),
            }
        ),
        "late": st.sampled_from(["apply-next", "drop", "wait"]),
        "on_failure": st.sampled_from(["repeat", "keep"]),
        "motion": st.sampled_from(["still", "adult", "child"]),
        "registration": st.fixed_dictionaries(
            {
                "kind": st.just("statistical"),
                "failure_rate": st.sampled_from([0, 0.3, 0.9, 1]),
                "noise_mm": st.sampled_from([0, 0.05, 2]),
                "latency": latencies,
            }
        ),
        "policy": st.fixed_dictionaries(
            {
                "kind": st.sampled_from(list(POLICIES)),
                "threshold_mm": st.sampled_from([0, 0.2, 1]),
                "max_repeats": st.sampled_from([None, 0, 3, 40]),
            }
        ),
    }
)


@st.composite
def trains_and_groups(draw):
    """The keys of one to four trains, and of one to six navigators in any of their places."""
    gaps_ms = draw(st.lists(st.sampled_from([0, 30, 400, 900]), min_size=1, max_size=4))
    tis_ms = (10 + np.cumsum(gaps_ms) + 40 * np.arange(len(gaps_ms))).tolist()
    sequence = {"kind": "custom", "readout": "gre", "matrix": [8, 6, 8], "view_order": "linear"}
    sequence |= {"ti_ms": tis_ms, "ti_to": "train-start", "echo_spacing_ms": 5, "te_ms": [1, 3]}
    sequence |= {"tr_ms": tis_ms[-1] + 40 + draw(st.sampled_from([0, 200, 3000]))}
    steady = {"kind": "swi-7t", "matrix": [8, 6, 8], "echoes": 7}
    sequence = draw(st.sampled_from([sequence] * 3 + [steady, SLICES]))
    places = ["before-train", "after-train", "both"]
    places += ["between-trains"] * 3 * (len(sequence.get("ti_ms", ())) > 1)
    return {
        "sequence": sequence,
        "navigator.placement": draw(st.sampled_from(places)),
        "navigator.duration_ms": 42,
        "navigator.count": draw(st.integers(1, 6)),
        "navigator.every_ms": draw(st.sampled_from([None, 100])),
    }


cameras = st.fixed_dictionaries(
    {
        "kind": st.sampled_from(["camera", "marker-camera", "markerless-camera"]),
        "rate_hz": st.sampled_from([0.05, 1, 29.97, 60]),
        "latency_ms": st.sampled_from([0, 30, 1000, 10_000]),
        "smoothing_frames": st.sampled_from([1, 20]),
        "update_every_echoes": st.sampled_from([None, 1, 6, 1000]),
        "dropouts_per_min": st.sampled_from([0, 10, 60]),
        "dropout_ms": st.sampled_from([100, 3000, 600_000]),
    }
)
SLICES = {"kind": "flair-2d", "matrix": [32, 40], "slices": 7}


@settings(max_examples=600)
@given(scenarios, st.just("navigator") | cameras, st.sampled_from([False] * 4 + [True]))
def test_every_scan_ends_with_every_line_kept_exactly_once(keys, tracker, has_slices):
    assert_sound(keys | {"tracker": tracker} | ({"sequence": SLICES} if has_slices else {}))


@settings(max_examples=200)
@given(scenarios, trains_and_groups(), st.sampled_from([False] * 4 + [True]), cameras)
def test_so_does_a_scan_of_any_number_of_trains_and_navigators(keys, more, has_camera, camera):
    assert_sound(keys | {"tracker": camera if has_camera else "navigator"}, more)


def assert_sound(*source):
    """Every line of every contrast is kept once, and no two blocks overlap."""
    run = twin.run(*source)
    json.dumps(run.summary, allow_nan=False)
    trains, shots = run.record.trains, run.record.shots
    kept = trains.shot[trains.kept]
    assert sorted(kept) == list(range(run.summary["shots"]))
    contrasts = np.size(run.scenario["sequence"]["ti_ms"])
    sampled = np.unique(shots.lines[shots.carries_line], axis=0).tolist()
    for columns in np.split(np.arange(shots.lines.shape[1]), contrasts):
        echoes = np.ix_(kept, columns)
        assert sorted(shots.lines[echoes][shots.carries_line[echoes]].tolist()) == sampled
    assert set(trains.shot[trains.repeat]) == set(trains.shot[trains.condemned])
    assert np.sum(trains.shot >= 0) - len(kept) == run.summary["repeats"]
    assert run.summary["repeats"] <= run.summary["max_repeats"]
    assert run.summary["overhead_s"] >= 0

    navigators = run.record.measurements
    if not run.record.has_navigators:
        return
    blocks = run.record.blocks
    if len(run.record.slices.train):  # test_schedule.py holds their inversions apart.
        blocks = trains
    starts = np.concatenate([navigators.start_us, blocks.start_us])
    ends = np.concatenate([navigators.end_us, blocks.end_us])
    order = np.argsort(starts)
    assert np.all(ends[order] <= np.append(starts[order][1:], run.record.end_us))


def rms_score(a, b):
    """iMOCO's score of `inv(a) b` on a 64 mm sphere, with scipy's angle."""
    moves = (np.linalg.inv(a) @ b).reshape(-1, 4, 4)
    angles = Rotation.from_matrix(moves[:, :3, :3]).magnitude()
    scores = 128 * np.sin(angles / 2) + np.linalg.norm(moves[:, :3, 3], axis=1)
    return np.sqrt(np.mean(scores**2))


@settings(max_examples=60)
@given(scenarios)
def test_metrics_are_numbers_the_budget_composes_and_the_saved_scenario_reproduces(keys):
    run = twin.run(keys)
    saved = json.loads(json.dumps(run.summary, allow_nan=False))

    # Each end of each factor, worked out from the events and not from the record's indices.
    trains, navigators = run.record.trains, run.record.measurements
    arrived = ~np.isnan(navigators.estimate[:, 0, 0])
    newest = [
        np.flatnonzero(arrived & (navigators.result_us <= start_us)).max(initial=0)
        for start_us in trains.start_us[trains.kept]
    ]
    ends = [trains.fov[trains.kept], navigators.estimate[newest], navigators.head[newest]]
    ends = [poses[:, None] for poses in (*ends, run.record.fov.head[trains.kept])]
    ends.append(trains.head[trains.kept])
    expected = [rms_score(a, b) for a, b in itertools.pairwise(ends)]
    assert list(saved["budget_mm"].values()) == pytest.approx(expected, abs=1e-9)
    assert saved["residual_rms_mm"] == pytest.approx(rms_score(ends[0], ends[-1]), abs=1e-9)

    again = twin.run(load_yaml(dump_yaml(run.scenario), "saved").value)
    assert json.loads(json.dumps(again.summary)) == saved
