import itertools

import numpy as np
import pytest

import twin

POLICIES = {"imoco": None, "none": {"policy": "none"}}


def mean(study, arm, figure):
    return study.scans[study.scans["arm"] == arm][figure].mean()


def test_the_cohort_has_its_known_means(data):
    keys = {
        "sequence": {"kind": "flair-7t", "ti_ms": 1606},
        "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": 275}},
        "motion": {"kind": "file", "path": f"{data}/traces/cohort/*.tsv", "interval_s": 2.02},
        "motion.between_samples": "linear",
        "arms": {name: {"policy": name} for name in ("none", "update", "imoco", "either-or")}
        | {"late": {"registration.latency.ms": 301}},
    }
    study = twin.compare(keys, jobs=0)
    assert study.summary["subjects"] == 50
    residuals = [mean(study, arm, "residual_rms_mm") for arm in keys["arms"]]
    assert residuals == pytest.approx([1.21, 0.128, 0.106, 0.221, 0.281], rel=0.03)
    repeats = [mean(study, arm, "repeats") for arm in ("imoco", "late")]
    assert repeats == pytest.approx([4.1, 6.3], rel=0.03)


def test_a_row_is_the_scan_that_run_gives_and_differences_are_paired(quick):
    study = twin.compare(quick | {"arms": POLICIES}, jobs=0)
    alone = twin.run(quick | {"subject": 4, "policy": "none"}).summary
    row = study.scans.set_index(["arm", "subject"]).loc["none", 4]
    assert row["residual_rms_mm"] == alone["residual_rms_mm"]
    assert row["budget_mm.in_train"] == alone["budget_mm"]["in_train"]

    by_arm = study.scans.pivot(index="subject", columns="arm", values="residual_rms_mm")
    found = study.statistics.set_index(["arm", "figure"]).loc["none", "residual_rms_mm"]
    changes = by_arm["none"] - by_arm["imoco"]
    assert (found["difference"], found["p95"]) == pytest.approx(
        (changes.mean(), by_arm["none"].quantile(0.95))
    )
    assert changes.min() <= found["difference_low"] < found["difference_high"] <= changes.max()


def test_each_file_is_a_subject_and_the_verdict_names_the_better_arm(quick, traces):
    arms = {"none": {"policy": "none"}, "update": {"policy": "update"}}
    keys = {"motion": traces(7), "subjects": None, "registration": "ideal", "arms": arms}
    study = twin.compare(quick | keys, jobs=0)
    uncorrected = study.scans[study.scans["arm"] == "none"]
    assert list(uncorrected["trace"]) == [f"s{n:02d}.csv" for n in range(7)]
    residuals = uncorrected["residual_rms_mm"].to_numpy()
    assert residuals / residuals[0] == pytest.approx(np.arange(1, 8))
    assert study.summary["verdict"].startswith("Over 7 subjects, update leaves the least")
    assert [arm["on_pareto_front"] for arm in study.summary["arms"]] == [False, True]


def test_arms_that_differ_by_chance_alone_are_not_told_apart(quick):
    arms = {"a": None, "b": {"navigator.shading": 0.2}}
    assert "cannot be told apart" in twin.compare(quick | {"arms": arms}, jobs=0).summary["verdict"]


def test_one_head_is_not_passed_off_as_many(quick, traces):
    keys = quick | {"arms": POLICIES, "motion": traces(1)}
    alone = twin.compare(keys | {"subjects": None}, jobs=0).summary
    assert alone["verdict"].startswith("Over 1 subject, the arms cannot be told apart")
    for motion in (keys["motion"], "still"):
        summary = twin.compare(keys | {"motion": motion}, jobs=0).summary
        assert summary["verdict"].startswith("Over 6 scans of 1 movement")
        assert "say nothing of other people" in summary["warnings"][-1]


def test_scans_that_fail_or_reach_the_cap_are_counted_and_kept(quick):
    endless = {"late": "wait", "sequence.shots": 200, "registration.latency.median_ms": 600_000}
    arms = {"endless": endless, "fussy": {"policy.threshold_mm": 0}}
    study = twin.compare(quick | {"arms": arms, "subjects": 2}, jobs=0)
    assert list(study.scans["status"]) == ["failed", "failed", "ok", "ok"]
    assert study.scans["repeats"].tolist()[2:] == [4, 4]
    failed, capped = study.summary["warnings"]
    assert "2 of 4 scans failed" in failed
    assert "24 hours" in failed
    assert "2 scans reached the cap on repeats, in fussy" in capped
    with pytest.raises(twin.RunError, match="every scan failed"):
        twin.compare(quick | {"arms": {"endless": endless}, "subjects": 1}, jobs=0)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"arms": {"a": None, "b": {"lead_time_ms": 5000}}}, "arm b.*largest lead time"),
        ({"arms": {"a": None, "b": {"policy": "imocco"}}}, "arm b.*did you mean 'imoco'"),
        ({"arms": {"a": None, "b": {"seed": 2}}}, "may not change"),
        (
            {"arms": {"a": None, "b": {"registration.latency": {"kind": "log", "path": "no.csv"}}}},
            r"no\.csv",
        ),
        ({"arms": POLICIES, "subjects": 500_001}, "the limit is 1,000,000"),
    ],
)
def test_bad_input_in_any_arm_is_refused_before_any_work(quick, tmp_path, keys, message):
    with pytest.raises(twin.InputError, match=message):
        twin.compare(quick | keys, out=tmp_path / "out", progress=pytest.fail)
    assert not (tmp_path / "out").exists()


def test_a_bad_file_among_many_and_too_few_files_are_refused(quick, traces, tmp_path):
    keys = quick | {"motion": traces(3)}
    with pytest.raises(twin.InputError, match="matches 3 files only"):
        twin.compare(keys)
    (tmp_path / "traces" / "s02.csv").write_text("nothing here")
    with pytest.raises(ValueError, match=r"s02\.csv"):
        twin.compare(keys | {"subjects": None}, progress=pytest.fail)


def test_a_long_study_says_how_long_before_it_starts(quick):
    class Told(Exception):
        pass

    def notice(text):
        raise Told(text)

    with pytest.raises(Told, match=r"199,992 scans to run, 1 at a time: expect about \d+:\d\d"):
        twin.compare(quick | {"subjects": 200_000}, jobs=0, notice=notice)


def test_the_time_that_is_announced_is_not_that_of_the_first_scans(quick, monkeypatch):
    class Told(Exception):
        pass

    def notice(text):
        raise Told(text)

    # The clock is read before and after each scan. After a slow start, a scan takes 6 ms.
    steps_s = [0, 0.08, 0, 0.012, 0, 0.009, 0, 0.008]
    clock_s = itertools.accumulate(itertools.chain(steps_s, itertools.cycle([0, 0.006])))
    monkeypatch.setattr("twin.studies.execution.batch.perf_counter", lambda: next(clock_s))
    with pytest.raises(Told, match="expect about 0:01:00"):
        twin.compare(quick | {"subjects": 10_000}, jobs=0, notice=notice)


def test_a_run_says_that_it_leaves_the_arms_out(quick):
    [note] = twin.run(quick | {"arms": {"off": {"policy": "none"}}}).summary["warnings"]
    assert "without its arms" in note
    assert not twin.run(quick).summary["warnings"]


def test_many_late_or_failed_results_are_a_warning(quick):
    arms = {
        "sound": {"lead_time_ms": 500},
        "rushed": {"lead_time_ms": 100},
        "blind": {"lead_time_ms": 500, "registration.failure_rate": 1},
    }
    warnings = twin.compare(quick | {"arms": arms}, jobs=0).summary["warnings"]
    assert "Up to 100% of the results came late, in rushed." in warnings
    assert "Up to 100% of the results failed, in blind." in warnings
