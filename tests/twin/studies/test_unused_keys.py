"""A key that is called unused changes no metric, in any section."""

from pathlib import Path

import numpy as np
import pytest

import twin
from sequences.protocol import SequenceError
from twin.scan.pipeline import scan_metrics
from twin.scenario.source import source_of
from twin.studies.execution.batch import flat
from twin.studies.unused_keys import unused_keys, why_unused

METRICS = ["residual_weighted_mm", "residual_rms_mm", "scan_time_s", "repeats", "late_percent"]
SMALL = {
    "3d": {"kind": "flair-7t", "shots": 6},
    "mprage": {"kind": "mprage-3t", "matrix": [32, 16, 12], "calibration_lines": 4},
    "space": {"kind": "t2-space", "matrix": [32, 48, 40], "calibration_lines": 8},
    "gapless": {"kind": "tof", "matrix": [32, 8, 24], "echoes": 24},
    "2d": {"kind": "flair-2d", "matrix": [32, 51], "slices": 6},
    "packed-2d": {"kind": "t2-tse-7t", "matrix": [32, 36], "slices": 8, "concatenations": 1},
}
DESIGNS = [
    *({"sequence": name} for name in SMALL),
    *({"sequence": name, "navigator.placement": "after-train"} for name in SMALL),
    {"navigator.placement": "after-train", "when_too_long": "stretch"},
    {"policy": "update", "registration.failure_rate": 0.3},
    {"policy": "none"},
    {"registration": "ideal"},
    {"navigator.snr": 30, "navigator.b0": "none"},
    {"tracker": "camera"},
    {"tracker": "marker-camera", "policy": "update"},
    {"tracker": "none"},
]
WORDS = {
    "placement": ["both"], "late": ["drop", "wait"], "on_failure": ["keep"], "score": ["rms"],
    "when_too_long": ["stretch"], "signal": ["uniform"], "phase_axis": ["x"], "max_repeats": [1],
    "snr": [10], "rescan_above_mm": [0.1],
}  # fmt: skip


def dotted(keys, prefix=""):
    for key, value in keys.items():
        yield from (
            dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]
        )


def other_values(key, value):
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, int | float):
        return [2 * value + 1, value // 2, 4000]
    if isinstance(value, list):
        return [[2 * value[0] + 1, *value[1:]], [0.75 * value[0], *value[1:]]]
    return WORDS.get(key.split(".")[-1], [])


def metrics_of(scenario):
    found = flat(scan_metrics(scenario))
    return [found[name] for name in METRICS]


@pytest.mark.parametrize("design", DESIGNS, ids=lambda design: "-".join(map(str, design.values())))
def test_changing_a_key_that_is_called_unused_changes_no_metric(design):
    keys = {"registration": "statistical", "motion": {"kind": "child", "scale": 4}}
    source = source_of(keys, design | {"sequence": SMALL[design.get("sequence", "3d")]})
    scenario = source.resolve()
    unused, usual, tried = unused_keys(scenario, METRICS), metrics_of(scenario), 0
    for key, value in dotted(scenario.resolved()):
        for other in other_values(key, value) if why_unused(key, unused) else ():
            try:
                found = metrics_of(source.overridden({key: other}).resolve())
            except (twin.InputError, SequenceError):
                continue
            assert found == pytest.approx(usual, abs=1e-9), (key, other)
            tried += 1
    assert tried > 10


@pytest.mark.parametrize(("interval_s", "is_used"), [(2, True), (0.1, False)])
def test_the_keys_of_filling_count_only_where_samples_are_filled_in(interval_s, is_used):
    motion = {"kind": "sampled", "of": "child", "interval_s": interval_s}
    source = source_of({"sequence": SMALL["3d"], "registration": "ideal", "motion": motion})
    assert bool(why_unused("motion.jerk_hold_s", unused_keys(source.resolve(), METRICS))) != is_used
    changed = source.overridden({"motion.unrest_every_s": 5, "motion.jerk_hold_s": 9})
    assert (metrics_of(changed.resolve()) != metrics_of(source.resolve())) == is_used


def test_the_keys_of_a_plug_in_tracker_count():
    example = Path(__file__).parents[3] / "examples" / "pilot_tone.py"
    unused = unused_keys(twin.load({"tracker": "pilot-tone"}, plugins=[example]), METRICS)
    assert [why_unused(f"tracker.{key}", unused) for key in ("gain", "latency_ms")] == ["", ""]


def test_a_search_tries_a_value_that_is_the_default(quick):
    keys = quick | {"sequence": SMALL["2d"] | {"averages": 2}, "policy": "update"}
    vary = {"sequence.averages": [1, 2, 3]}
    found = twin.optimise(keys, vary, minimise="scan_time_s", confirm=6, jobs=0).summary
    assert found["best"] == {"sequence.averages": 1}
    assert found["confirmed"]["best"] == 2 * (51 / 17 + 1) * 9  # Two concatenations, with a dummy.


def test_after_the_train_of_a_gapless_sequence_the_lead_time_costs_time(quick):
    keys = quick | {"sequence": SMALL["gapless"], "policy": "update"}
    keys["registration"] = {"kind": "ideal", "latency": {"kind": "fixed", "ms": 40}}
    vary = {"navigator.placement": ["after-train", "both"], "lead_time_ms": [50, 300]}
    found = twin.optimise(keys, vary, limits=["overhead_percent<=80"], confirm=6, jobs=0).summary
    assert found["best"] == {"navigator.placement": "after-train", "lead_time_ms": 50}
    np.testing.assert_allclose(found["confirmed"]["limits"][0]["best"], 100 * 400 / (24 * 22))


def test_the_bandwidth_counts_where_a_slices_readout_outlasts_its_te():
    slices = {"matrix": [32, 32], "slices": 4, "slice_mm": 5, "tr_ms": 100, "te_ms": 3}
    sequence = {"kind": "custom", "readout": "gre", "view_order": "linear", **slices}
    source = source_of({"sequence": sequence | {"bandwidth_hz": 500}, "tracker": "none"})
    narrow = source.overridden({"sequence.bandwidth_hz": 125}).resolve()
    # A train ends half a readout after its TE, and no sooner than twice that TE.
    assert [s.sequence.protocol().train_us for s in (source.resolve(), narrow)] == [6000, 7000]
    assert not why_unused("sequence.bandwidth_hz", unused_keys(source.resolve(), METRICS))
