"""Logs are written here by plain loops over SciPy's rotations, with no code of the twin."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from typer.testing import CliRunner

import twin
from twin.cli.app import app

SHOTS, TR_S = 30, 3.0
SEQUENCE = {
    "kind": "custom", "readout": "tse", "tr_ms": 3000, "ti_ms": 1000, "ti_to": "train-start",
    "echoes": 32, "echo_spacing_ms": 5, "view_order": "linear", "matrix": [32, 30, 32],
    "fov_mm": [240, 240, 240],
}  # fmt: skip
SCENARIO = {"sequence": SEQUENCE}
NAMES = ["x_mm", "y_mm", "z_mm", "rx_deg", "ry_deg", "rz_deg"]


def head(seed=0):
    """More rows of estimates than a scan needs: small steps, and a fifth of them large."""
    rng = np.random.default_rng(seed)
    sizes = np.where(rng.random(90) < 0.2, rng.uniform(0.15, 0.6, 90), rng.uniform(0, 0.15, 90))
    steps = sizes[:, None] * rng.standard_normal((90, 6)) * rng.random((90, 2)).repeat(3, axis=1)
    return np.cumsum(steps - steps[:1] * np.eye(90, 1), axis=0)


def score_mm(a, b, kind="imoco", radius_mm=64):
    first, second = (Rotation.from_euler("xyz", six[3:], degrees=True) for six in (a, b))
    vector, t = (first.inv() * second).as_rotvec(), first.inv().apply(b[:3] - a[:3])
    angle = np.linalg.norm(vector)
    d = 2 * radius_mm * np.sin(angle / 2)
    across = np.linalg.norm(np.cross(t, vector)) / (angle or 1)
    return d + np.linalg.norm(t) if kind == "imoco" else np.sqrt(d * d + 2 * d * across + t @ t)


def imoco(six, threshold_mm, cap=SHOTS // 2, **score):
    """The shot of each TR, None for the dummy, and whether it is a repeat."""
    shots, flags, new = [None], [0], 0
    while True:
        n = len(shots)
        is_over = score_mm(six[n - 1], six[n], **score) > threshold_mm
        is_repeat = shots[-1] is not None and is_over and sum(flags) < cap
        if not is_repeat and new == SHOTS:
            return shots, flags
        shots.append(shots[-1] if is_repeat else new)
        flags.append(int(is_repeat))
        new += not is_repeat


def worst_first(six, threshold_mm, cap=SHOTS // 2, **score):
    shots = [None, *range(SHOTS)]
    best = [score_mm(six[n], six[n + 1], **score) for n in range(1, SHOTS + 1)]
    while max(best) > threshold_mm and len(shots) < 1 + SHOTS + cap:
        n, worst = len(shots), int(np.argmax(best))
        shots.append(worst)
        best[worst] = min(best[worst], score_mm(six[n], six[n + 1], **score))
    return shots, [int(n > SHOTS) for n in range(len(shots))]


def table(six, shots, flags):
    """With one more row, for the navigator that judges the last train."""
    found = pd.DataFrame(six[: len(shots) + 1], columns=NAMES)
    found.insert(0, "time_s", 100 + TR_S * np.arange(len(found)))
    return found.assign(reacquired=[*flags, 0], shot=pd.array([*shots, None], "Int64"))


@pytest.fixture(autouse=True)
def only_its_own_rule(monkeypatch, request):
    """The search among all rules is slow, and only the tests that say so need it."""
    if "rule" not in request.node.name:
        monkeypatch.setattr("twin.studies.replay.search._MOST_TRS_PLAYED", 0)


@pytest.fixture
def replay(tmp_path):
    def play(log, overrides=None, **keys):
        log.to_csv(tmp_path / "log.csv", index=False)
        return twin.replay(tmp_path / "log.csv", SCENARIO, overrides, **keys)

    return play


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize(("policy", "loop"), [("imoco", imoco), ("worst-first", worst_first)])
def test_a_plain_loops_log_is_replayed_decision_for_decision(replay, policy, loop, seed):
    shots, flags = loop(six := head(seed), 0.45)
    found = replay(table(six, shots, flags), {"policy": {"kind": policy, "threshold_mm": 0.45}})
    s = found.summary
    assert s["repeats"] == s["repeats_logged"] == sum(flags) >= 3
    assert s["scan_time_s"] == s["scan_time_logged_s"] == TR_S * len(shots)
    assert s["agreement"] == 1
    assert found.trs["reacquired_twin"].tolist() == flags
    again = [n - 1 - shots[n - 1 :: -1].index(shots[n]) for n in np.flatnonzero(flags)]
    assert found.trs["repeated_tr_twin"].dropna().tolist() == again


@pytest.mark.parametrize("start_mm", [0.05, 3])
@pytest.mark.parametrize(("policy", "loop"), [("imoco", imoco), ("worst-first", worst_first)])
def test_the_threshold_is_found_from_a_wrong_start(replay, policy, loop, start_mm):
    logged = loop(six := head(), 0.45)
    s = replay(table(six, *logged), {"policy": {"kind": policy, "threshold_mm": start_mm}}).summary
    low_mm, high_mm = s["threshold_range_mm"]
    assert s["agreement"] < s["explained_by"]["agreement"] == 1
    assert low_mm < 0.45 < high_mm
    assert loop(six, low_mm) == logged == loop(six, high_mm)
    assert loop(six, 0.999 * low_mm) != logged != loop(six, 1.001 * high_mm)


def test_the_rules_policy_score_and_radius_are_found(replay, monkeypatch):
    monkeypatch.setattr("twin.studies.replay.search._RADII_MM", (100.0,))
    rule = {"kind": "max", "radius_mm": 100}
    s = replay(table(six := head(2), *worst_first(six, 0.3, **rule))).summary
    rules = [s["explained_by"], *s["equally_good"]]
    assert s["scenario_rule"]["agreement"] < s["explained_by"]["agreement"] == 1
    assert {r["policy"] for r in rules} == {"worst-first"}
    assert ("max", 100) in [(r["score"], r["radius_mm"]) for r in rules]
    assert ("imoco", 64) not in [(r["score"], r["radius_mm"]) for r in rules]


def test_a_rules_lower_cap_is_found(replay):
    s = replay(table(six := head(), *imoco(six, 0.2, cap=4))).summary
    assert (s["explained_by"]["max_repeats"], s["explained_by"]["agreement"]) == (4, 1)


def test_the_report_marks_the_tr_in_which_they_part(replay, tmp_path):
    shots, flags = imoco(six := head(), 0.45)
    log, tr = table(six, shots, flags).drop(columns="shot"), flags.index(1)
    log.loc[tr:, NAMES] += six[tr - 1] - six[tr]
    found = replay(log, {"policy.threshold_mm": 0.45}, out=tmp_path / "out")
    assert found.trs.query("differs == 1")["tr"].tolist() == [tr]
    assert found.summary["agreement"] == pytest.approx(1 - 1 / len(flags))
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert f"<td>{tr}</td><td>{TR_S * tr:g}</td>" in page
    (tmp_path / "out" / "report.html").unlink()
    redrawn = CliRunner().invoke(app, ["report", str(tmp_path / "out")])
    assert redrawn.exit_code == 0, redrawn.output
    assert (tmp_path / "out" / "report.html").read_text(encoding="utf-8") == page


def test_the_last_pose_holds_when_the_twin_outlasts_the_log(replay):
    found = replay(table(six := head(), *imoco(six, 0.45)), {"policy.threshold_mm": 0.1})
    s = found.summary
    assert s["trs_past_log"] == s["trs"] - s["navigators"] > 0
    assert "the last pose holds" in found._repr_html_()


@pytest.mark.parametrize(("name", "ms"), [("latency_ms", 1), ("Latency (s)", 1000)])
def test_a_late_result_moves_the_repeat_by_one_tr(replay, name, ms):
    six = np.outer(np.arange(90) >= 10, [2.0, 0, 0, 0, 0, 0])
    log = table(six, *imoco(six, 1)).drop(columns="shot")
    trs = replay(log.assign(**{name: np.where(log.index == 10, 400, 100) / ms})).trs
    # The stale FOV also affects the train that did not wait.
    assert trs.query("reacquired_twin == 1")["tr"].tolist() == [11, 12]


def test_one_repeat_of_another_cause_leaves_the_threshold_in_the_range_of_a_bare_count(replay):
    shots, flags = imoco(six := head(), 0.45)
    log = table(six, shots, flags).drop(columns=["reacquired", "shot"])  # One row too many.
    found = replay(log)
    s = found.summary
    assert s["repeats_logged"] == sum(flags) + 1
    assert s["threshold_range_mm"][1] < 0.45
    low_mm, high_mm = s["threshold_within_one_repeat_mm"]
    assert low_mm < 0.45 < high_mm
    assert f"to {np.floor(100 * high_mm) / 100:g} mm" in found._repr_html_()


def test_no_threshold_is_claimed_for_repeats_that_the_poses_do_not_explain(replay):
    log = table(six := head(), *imoco(six, 0.45)).assign(**dict.fromkeys(NAMES, 0))
    page = replay(log)._repr_html_()
    assert "No rule that was tried explains" in page
    assert "threshold" not in page.lower()


def test_a_vnav_series_gives_its_repeats_by_its_length(tmp_path):
    shots, flags = worst_first(six := head(), 0.45)
    six[len(shots) :] = six[len(shots) - 1]
    comments = ["reference"]
    for row in six[1 : len(shots)]:
        vector = Rotation.from_euler("xyz", row[3:], degrees=True).as_rotvec()
        numbers = [angle := np.linalg.norm(vector), *vector / angle, *row[:3]]
        comments.append(
            "R: {:.8f} {:.8f} {:.8f} {:.8f} T: {:.6f} {:.6f} {:.6f} F: 1".format(*numbers)
        )
    (tmp_path / "vnav.json").write_text(json.dumps({"ImageComments": comments}))
    (tmp_path / "s.yaml").write_text(json.dumps(SCENARIO | {"policy": "worst-first"}))
    words = ["replay", tmp_path / "vnav.json", "--scenario", tmp_path / "s.yaml", "--json"]
    done = CliRunner().invoke(app, [*map(str, words), "--out", str(tmp_path / "out")])
    s = json.loads(done.stdout)
    assert (s["repeats_logged"], s["scan_time_logged_s"]) == (sum(flags), TR_S * len(shots))
    assert s["agreement"] is None
    assert s["threshold_range_mm"][0] < 0.45 < s["threshold_range_mm"][1]

    numbers = [n for n in range(1, len(comments) + 2) if n != 17]
    keys = {"ImageComments": comments, "AcquisitionNumber": numbers}
    (tmp_path / "vnav.json").write_text(json.dumps(keys))
    with pytest.raises(twin.InputError, match=r"lacks sample 17.*missing rows"):
        twin.replay(tmp_path / "vnav.json", SCENARIO)


SLICES = SEQUENCE | {"matrix": [32, 96], "fov_mm": [240, 240], "echoes": 8, "ti_ms": None}
SLICES |= {"slices": 8, "slice_mm": 5, "concatenations": 2}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"policy": "worst-first", "late": "wait", "navigator.recon_ms": 40},
        {"policy": "adaptive", "late": "drop", "navigator.placement": "both"},
        {"navigator.placement": "after-train", "registration.latency.ms": 4000},
        {"sequence": SLICES},
        {"sequence": SLICES, "policy": "worst-first", "navigator.placement": "both"},
    ],
)
def test_a_runs_own_log_is_replayed(tmp_path, no_report, keys):
    late = {"kind": "lognormal", "median_ms": 270, "sigma": 0.15}
    if "registration.latency.ms" in keys:
        late = {"kind": "fixed", "ms": 1}
    scenario = SCENARIO | {"registration": {"kind": "statistical", "latency": late}}
    keys = keys | {"motion": {"kind": "child", "scale": 2}, "policy.threshold_mm": 0.2}
    (run := twin.run(scenario, keys)).save(tmp_path)
    s = twin.replay(tmp_path / "log.csv", scenario, keys).summary
    assert s["repeats"] == s["repeats_logged"] == run.summary["repeats"] > 0
    assert s["scan_time_s"] == run.summary["scan_time_s"]
    assert s["scan_time_logged_s"] == pytest.approx(s["scan_time_s"], abs=1e-6)
    assert (s["agreement"], s["late_results"]) == (1, run.summary["late_results"])


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda log: log.assign(time_s=log["time_s"] / 2), "every 1.5 s.*another sequence"),
        (lambda log: log.assign(time_s=log["time_s"] * 1.1), "every 3.3 s.*another sequence"),
        (lambda log: log.drop(index=12), "line 14: rows are missing before it: 6 s"),
        (lambda log: log.assign(tr=log.index).drop(index=12), "line 14.*rows are missing"),
        (lambda log: log.head(20), "too few rows.*needs 31"),
        (lambda log: log.head(20).drop(columns="reacquired"), "too few rows: 20 TRs"),
        (lambda log: log.assign(reacquired=0), "too many rows.*another sequence"),
        (lambda log: log.assign(reacquired="maybe"), "line 2.*'maybe'"),
        (lambda log: log.assign(reacquired=2), "line 2.*neither 0 nor 1"),
        (lambda log: log.assign(latency_ms=-3), "line 2.*no latency"),
        (lambda log: log.assign(latency=0.3), "add its unit, as in latency_ms"),
    ],
)
def test_a_log_that_does_not_fit_is_refused_with_its_cause(replay, damage, message):
    with pytest.raises(ValueError, match=message):
        replay(damage(table(six := head(), *imoco(six, 0.45))))


def test_a_scenario_with_no_navigators_is_refused(replay):
    with pytest.raises(twin.InputError, match="needs navigators"):
        replay(table(six := head(), *imoco(six, 0.45)), {"tracker": "camera"})


def test_a_column_with_nothing_in_it_is_passed_over(replay):
    log = table(six := head(), *imoco(six, 0.45)).assign(shot=None, latency_ms=None)
    s = replay(log, {"policy.threshold_mm": 0.45}).summary
    assert (s["agreement"], s["compares_shots"]) == (1, False)


@pytest.mark.parametrize("spelt", [("0.000000", "1.000000"), ("", "1e0"), ("FALSE", "True")])
def test_repeats_are_marked_in_any_usual_spelling(replay, spelt):
    log = table(six := head(), *imoco(six, 0.45))
    log["reacquired"] = [spelt[flag] for flag in log["reacquired"]]
    assert replay(log, {"policy.threshold_mm": 0.45}).summary["agreement"] == 1


def test_the_shots_labels_show_the_repeats_without_their_marks(replay):
    shots, flags = imoco(six := head(), 0.45)
    log = table(six, shots, flags).drop(columns="reacquired")
    s = replay(log, {"policy.threshold_mm": 0.45}).summary
    assert (s["agreement"], s["repeats_logged"]) == (1, sum(flags))


def test_a_tr_that_only_awaits_a_decision_is_not_counted_as_a_repeat(replay):
    """The closing navigator, 810 ms after the last TR's first, takes 2 s over its result."""
    times_s = [*TR_S * np.arange(31), 90.81, 93]
    log = pd.DataFrame({"time_s": times_s} | dict.fromkeys(NAMES, 0))
    s = replay(log.assign(latency_ms=[*[100] * 31, 2000, 100])).summary
    assert (s["trs_logged"], s["trs"], s["repeats_logged"], s["repeats"]) == (32, 32, 0, 0)


def test_a_wait_needs_its_latency_and_then_counts_in_the_scan_time(replay):
    """Results take 1 s, of which 300 ms are the lead time. The reference has no result."""
    times_s = [0, *(TR_S + (TR_S + 0.7) * np.arange(SHOTS))]
    log = pd.DataFrame({"time_s": times_s} | dict.fromkeys(NAMES, 0))
    keys = {"late": "wait", "policy": "update"}
    with pytest.raises(twin.InputError, match="needs the column latency_ms"):
        replay(log, keys)
    found = replay(log.assign(latency_ms=1000), keys)
    s = found.summary
    assert found.trs["time_s"].tolist() == pytest.approx(times_s)
    assert s["scan_time_s"] == s["scan_time_logged_s"] == 31 * TR_S + 30 * 0.7
