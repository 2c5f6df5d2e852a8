import numpy as np
import pytest

import twin
from motion_models.poses import from_euler, identity
from policies.policy import Estimate, ScanPlan, Train
from policies.worst_first import WorstFirstSettings


def scan(steps, policy=None, **keys):
    """Steps along x, each (time in s, mm). Shot n's train plays from 5 n + 6.6 s for 0.8 s."""
    parts = [{"kind": "step", "at_s": at_s, "shift_mm": [mm, 0, 0]} for at_s, mm in steps]
    return twin.run(
        {
            "sequence": {"kind": "flair-7t", "ti_ms": 1606, "shots": 10},
            "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": 275}},
            "motion": {"kind": "synthetic", "parts": parts},
            "policy": {"kind": "worst-first", **(policy or {})},
        }
        | keys
    )


def repeated(run):
    return run.record.trains.shot[run.record.trains.repeat].tolist()


def test_repeats_come_at_the_end_worst_first():
    run = scan([(12, 2), (22, 5), (32, 0.9), (52, 3)])
    assert run.record.trains.shot[1:].tolist() == [*range(10), 3, 9, 1]
    assert run.summary["residual_max_mm"] == pytest.approx(0.9)


def test_the_cap_is_spent_on_the_worst():
    run = scan([(12, 2), (22, 5)], {"max_repeats": 1})
    assert repeated(run) == [3]
    assert run.summary["residual_max_mm"] == pytest.approx(2)


def test_a_repeat_that_is_worse_is_tried_again():
    run = scan([(12, 2), (57, 6)])
    assert repeated(run) == [1, 1]
    assert run.summary["residual_max_mm"] == pytest.approx(0, abs=1e-9)


def test_the_better_of_two_trains_is_kept():
    policy = WorstFirstSettings().build(ScanPlan(np.ones(1), 5, 5))
    trains = [Train(n, 0, 5 * n, 5 * n + 1, identity(), 1) for n in range(2)]
    for train, mm in zip(trains, (2, 6), strict=True):
        policy.decide(Estimate(from_euler([mm, 0, 0, 0, 0, 0]), train.end_s), identity(), [train])
    assert policy.keep(trains) is trains[0]


@pytest.mark.parametrize("kind", ["worst-first", "adaptive"])
@pytest.mark.parametrize("placement", ["before-train", "after-train", "both"])
@pytest.mark.parametrize("median_ms", [275, 8000])
def test_each_shot_is_kept_once_through_failures_and_late_results(kind, placement, median_ms):
    method = {"kind": "statistical", "failure_rate": 0.2, "latency": {"median_ms": median_ms}}
    keys = {"registration": method, "navigator": {"placement": placement}, "motion": "child"}
    trains = scan([], {"kind": kind, "threshold_mm": 0.1}, **keys).record.trains
    assert np.sort(trains.shot[trains.kept]).tolist() == list(range(10))
    assert 0 < trains.repeat.sum() <= 5
