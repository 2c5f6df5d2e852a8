"""The log of any scan, with any of its optional columns, replays as that scan."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import assume, event, given, settings
from hypothesis import strategies as st

import twin
from motion_models.file import MotionFile
from twin.scan.build import build
from twin.scan.log import navigator_log
from twin.scan.pipeline import play
from twin.scanner.record import NEVER
from twin.scenario.source import source_of
from twin.studies.replay.log import read_log
from twin.studies.replay.playing import Replayer
from twin.studies.replay.search import misses

OPTIONAL = ("latency_ms", "reacquired", "tr", "shot")
TRAIN = {"kind": "custom", "readout": "tse", "echoes": 8, "echo_spacing_ms": 10}
TRAIN |= {"view_order": "linear"}
SLICES = TRAIN | {"matrix": [32, 48], "fov_mm": [240, 240], "slices": 4, "slice_mm": 5}
INVERTED = TRAIN | {"tr_ms": 3000, "ti_ms": 1000, "ti_to": "train-start", "shots": 8}
GAPLESS = TRAIN | {"readout": "gre", "tr_ms": None, "echoes": 100, "shots": 8}
MP2RAGE = GAPLESS | {"tr_ms": 4000, "ti_ms": [700, 2200], "ti_to": "train-start", "echoes": 20}
STEADY = GAPLESS | {"tr_ms": 20, "te_ms": [5, 11], "echo_spacing_ms": None, "echoes": 30}
SEQUENCES = [
    MP2RAGE,
    MP2RAGE | {"tr_ms": 1000, "ti_ms": [500, 750]},  # No room anywhere.
    STEADY,
    INVERTED,
    INVERTED | {"tr_ms": 1200, "ti_ms": 400},  # Too short, so it is stretched.
    INVERTED | {"tr_ms": 1460},  # With a lead time of 300 ms, a closing navigator is half-way.
    TRAIN | {"tr_ms": 900, "shots": 8},
    GAPLESS,
    SLICES | {"tr_ms": 2000},
    SLICES | {"tr_ms": 1500, "concatenations": 2},
    SLICES | {"tr_ms": 4000, "ti_ms": 1500, "ti_to": "train-start", "concatenations": 2},
]
POLICIES = ["none", "update", "reacquire", "imoco", "either-or", "worst-first", "adaptive"]


def one_of(*values):
    return st.sampled_from(values)


@st.composite
def scenarios(draw):
    median_ms = draw(one_of(10, 275, 1500, 6000))
    latency = {"kind": "lognormal", "median_ms": median_ms, "sigma": draw(one_of(0, 0.1, 0.8))}
    sequence = draw(one_of(*SEQUENCES))
    has_trains = isinstance(sequence.get("ti_ms"), list)
    placements = (
        ["between-trains"] * 3 * has_trains + ["before-train"] * 2 + ["after-train", "both"]
    )
    group = {"count": draw(one_of(2, 5)), "duration_ms": 42, "every_ms": draw(one_of(42, 100))}
    return {
        "sequence": sequence | {"dummy_shots": draw(one_of(0, 1, 2))},
        "seed": draw(st.integers(0, 1000)),
        "image": "none",
        "when_too_long": "stretch",
        "motion": {"kind": "child", "scale": 2},
        "policy": {
            "kind": draw(one_of(*POLICIES)),
            "threshold_mm": draw(one_of(0, 0.3, 1)),
            "max_repeats": draw(one_of(None, 0, 2, 20)),
        },
        "lead_time_ms": draw(one_of(0, 300)),
        "late": draw(one_of("apply-next", "drop", "wait")),
        "on_failure": draw(one_of("repeat", "keep")),
        "navigator": {
            "placement": draw(one_of(*placements)),
            **draw(one_of({}, group)),
            "recon_ms": draw(one_of(0, 30)),
            "after_delay_ms": draw(one_of(0, 50)),
        },
        "registration": {
            "kind": "statistical",
            "noise_mm": 0.03,
            "failure_rate": draw(one_of(0, 0.3)),
            "latency": latency,
        },
    }


@settings(max_examples=600)
@given(keys=scenarios(), absent=st.sets(one_of(*OPTIONAL)))
def test_the_log_of_any_scan_replays_as_that_scan(tmp_path_factory, keys, absent):
    scenario = source_of(keys, None, []).resolve()
    record = play(build(scenario))[1]
    navigators, trains = record.measurements, record.trains
    table = navigator_log(record, scenario.navigator.recon_ms)
    assume(table["x_mm"].count() > 1)
    path = tmp_path_factory.mktemp("log") / "log.csv"
    table.drop(columns=list(absent)).to_csv(path, index=False)

    took_us = np.where(navigators.result_us == NEVER, np.inf, navigators.result_us)
    is_prompt = (took_us - navigators.end_us)[1:].max() <= 1000 * scenario.lead_time_ms
    try:
        log = read_log(MotionFile(path=path), scenario)
    except ValueError as error:
        wanted = {name for name in absent if f"column {name}" in str(error).replace("`", "")}
        hides_lateness = "latency_ms" in wanted and (not is_prompt or navigators.failed.any())
        is_unmarked = "reacquired" in wanted and "shot" in absent
        if not (hides_lateness or is_unmarked):
            raise
        event(f"refused for {wanted}")
        return

    assert log.trs == len(trains.shot)
    assert np.diff(log.first_rows).tolist() == table["tr"].value_counts(sort=False).tolist()
    is_marked = not {"reacquired", "shot"} <= absent
    if is_marked:
        assert log.reacquired.tolist() == trains.repeat.tolist()
    if "latency_ms" not in absent or is_prompt or scenario.late != "wait":
        assert log.scan_time_s == pytest.approx(record.end_us / 1e6, abs=1e-6)
    idles = log.trs - trains.repeat.sum() > build(scenario).timing.protocol.nominal_trs
    if "latency_ms" in absent and not (is_prompt and (is_marked or not idles)):
        event("its late results are not in the log")
        return
    again = Replayer(log, scenario).play(scenario.policy)
    assert misses(log, again) == 0
    assert again.reacquired.tolist() == trains.repeat.tolist()
    assert again.scan_time_s == record.end_us / 1e6
    assert again.late_results == navigators.late.sum()


def logged(folder, name, overrides):
    """A shipped scenario's scan of a restless child, and the path of its log."""
    quick = {"registration": "statistical", "motion": {"kind": "child", "scale": 2}}
    scenario = twin.load(name, quick | overrides)
    record = play(build(scenario))[1]
    navigator_log(record, scenario.navigator.recon_ms).to_csv(folder / "log.csv", index=False)
    return record, folder / "log.csv"


@pytest.mark.parametrize(
    ("scenario", "overrides"),
    [
        ("mp2rage-7t", {"navigator": {"placement": "between-trains", "duration_ms": 350}}),
        ("promo", {}),
        ("swi-7t", {"policy.threshold_mm": 0.2, "sequence.matrix": [64, 52, 48]}),
    ],
)
def test_a_shipped_scenarios_log_replays_to_its_metrics(tmp_path, monkeypatch, scenario, overrides):
    monkeypatch.setattr("twin.studies.replay.search._other_rules", lambda own: ())
    record, path = logged(tmp_path, scenario, overrides)
    again = twin.replay(path, scenario, overrides).summary
    assert again["agreement"] == 1
    assert again["repeats"] == again["repeats_logged"] == record.trains.repeat.sum() > 0
    assert again["scan_time_s"] == again["scan_time_logged_s"] == record.end_us / 1e6


@pytest.mark.parametrize(
    ("dropped", "count", "reason"),
    [
        ([12], 5, "groups of 5; check navigator.count"),
        ([12, 13, 14, 15, 16], 5, "rows are missing"),
        ([], 1, "navigator.placement and count"),
    ],
)
def test_a_log_with_other_groups_is_refused(tmp_path, dropped, count, reason):
    path = logged(tmp_path, "promo", {})[1]
    pd.read_csv(path).drop(index=dropped, columns="tr").to_csv(path, index=False)
    with pytest.raises(ValueError, match=reason):
        twin.replay(path, "promo", {"navigator.count": count})
