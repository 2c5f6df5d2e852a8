from unittest import mock

import numpy as np
import pytest
from scipy import stats

import twin
from twin.registration import latency as latencies
from twin.scan.build import build
from twin.studies.size import backlog
from twin.studies.size.recurring import recurring_slow_rows

LOGNORMAL = {"kind": "lognormal", "median_ms": 275, "sigma": 0.15}
LONG = {"sequence": {"kind": "flair-7t", "shots": 1500, "echoes": 4}}
LAW = stats.lognorm(0.15, scale=275)


def size(latency=LOGNORMAL, keys=None, **options):
    """For the lead time that is on time. The search for the least residual is cut to two scans."""
    base = {"registration": {"kind": "ideal", "latency": latency}, "motion": "still", "subjects": 1}
    with mock.patch("twin.studies.size.study.QUICK_ROUNDS", (2,)):
        return twin.size(base, keys, **{"points": 0, "jobs": 0} | options).summary


def log_of(tmp_path, entries_ms):
    np.savetxt(tmp_path / "log.txt", entries_ms)
    return {"kind": "log", "path": tmp_path / "log.txt"}


def test_the_known_lead_times():
    assert size()["lead_time_ms"] == pytest.approx(389.8, abs=0.05)
    assert size(per="scan")["lead_time_ms"] == pytest.approx(480.3, abs=0.05)


def test_a_sequence_with_no_room_for_the_navigator_is_an_answer_and_no_error():
    keys = {"sequence": {"kind": "t1-flair", "shots": 4}, "navigator.duration_ms": 900}
    found = size({"kind": "fixed", "ms": 100}, keys)
    assert (found["fits"], found["max_lead_time_ms"], found["inserted_ms"]) == (False, None, 150)
    assert "Not even the navigator fits" in found["verdict"]


def test_a_real_pulseq_mprage(data):
    path = data / "pulseq" / "pulseqrocks_mprage_challenge.seq"
    keys = {"sequence": {"kind": "pulseq", "path": path}, "navigator.duration_ms": 144}
    found = size({"kind": "fixed", "ms": 40}, keys)
    assert (found["lead_time_ms"], found["trains_per_scan"], found["fits"]) == (40, 136, True)


def test_28_percent_are_late_at_300_ms():
    keys = {"registration": {"kind": "ideal", "latency": LOGNORMAL}, "motion": "still"}
    late = twin.compare(keys | {"subjects": 10, **LONG}, jobs=0).scans["late_percent"]
    assert late.mean() == pytest.approx(28, abs=1)


def test_reconstruction_and_repeats_add_to_the_need():
    keys = {"navigator.recon_ms": 50, "policy.threshold_mm": 0, "motion": "adult"}
    found = size(keys=keys, per="scan")
    assert found["trains_per_scan"] == 150
    assert found["lead_time_ms"] == pytest.approx(50 + LAW.ppf(0.99 ** (1 / 150)), abs=0.002)
    assert "recon_ms" not in found["verdict"]


def test_a_fixed_latency_is_on_time_at_the_need_and_late_just_under_it():
    found = size({"kind": "fixed", "ms": 275.001}, {"sequence.shots": 8}, points=4)
    assert found["lead_time_ms"] == 275.001
    for point in found["points"]:
        is_short = point["values"]["lead_time_ms"] < 275.001
        assert point["figures"]["late_percent"]["mean"] == 100 * is_short
    assert {point["arm"] for point in found["points"]} == {"apply-next", "drop", "wait"}


def test_the_least_residual_under_drift_is_at_the_shortest_lead_that_is_on_time():
    drift = {"kind": "synthetic", "parts": ["drift"]}
    registration = {"kind": "ideal", "latency": {"kind": "fixed", "ms": 200}}
    keys = {"registration": registration, "motion": drift, "subjects": 1}
    found = twin.size(keys, {"sequence.shots": 8}, points=4, jobs=0).summary
    assert found["least_residual_lead_time_ms"] == 200


def test_t1_flair_fits_500_ms_at_most():
    keys = {"sequence": "t1-flair", "lead_time_ms": 900}
    fitting, slow = (size({"kind": "fixed", "ms": ms}, keys) for ms in (500, 501))
    assert (fitting["max_lead_time_ms"], fitting["fits"], slow["fits"]) == (500, True, False)
    assert "does not fit" in slow["verdict"]


def test_a_registration_slower_than_tr_is_sized_and_does_not_fit():
    found = size({"kind": "fixed", "ms": 8000}, {"sequence.shots": 8})
    assert (found["lead_time_ms"], found["fits"]) == (8000, False)
    assert "outlast a whole TR" in found["warnings"][0]


def test_a_navigator_after_the_train_has_the_slack_to_the_next():
    found = size(keys={"navigator.placement": "after-train"})
    assert found["after_train_slack_ms"] == 5000 - 800 - 350
    assert "the slack to the next train is 3,850 ms" in found["verdict"]


@pytest.mark.parametrize("stated", ["ideal", "thesis-subtraction", {"latency.median_ms": 100}])
def test_it_insists_on_a_stated_tail(stated):
    with pytest.raises(twin.InputError, match="default's is assumed"):
        twin.size({"registration": stated})


def test_the_verdict_names_what_is_assumed():
    verdict = size({"kind": "uniform", "low_ms": 100})["verdict"]
    for term in ("latency.high_ms = 300", "recon_ms = 0", "duration_ms = 350", "ti_ms", "indep"):
        assert term in verdict
    assert "low_ms" not in verdict


def test_a_log_supports_the_claim_only_from_299_entries(tmp_path):
    short = size(log_of(tmp_path, 100 + np.arange(298)))
    assert (short["supported"], short["lead_time_bound_ms"]) == (False, None)
    assert "too short" in short["verdict"]
    assert "299" in short["verdict"]
    enough = size(log_of(tmp_path, 100 + np.arange(299)), {"navigator.recon_ms": 5})
    assert (enough["lead_time_ms"], enough["lead_time_bound_ms"]) == (5 + 396, 5 + 398)


def test_rare_stalls_that_hold_up_later_results_lengthen_the_need(tmp_path):
    # 1% of results take 4 TR, and each makes about 5 trains late: 5% in all, where 4% may be.
    log = log_of(tmp_path, [100] * 990 + [20_500] * 10)
    found = size(log, on_time=0.96)
    assert found["lead_time_ms"] > 100
    keys = {"registration": {"kind": "ideal", "latency": log}, "motion": "still", "subjects": 8}
    late = twin.compare(keys | LONG | {"lead_time_ms": 100}, jobs=0).scans["late_percent"].mean()
    assert late > 4
    assert found["has_backlog"]
    assert size(log, {"late": "wait"}, on_time=0.96)["lead_time_ms"] == 100


@pytest.mark.parametrize("late", ["apply-next", "wait"])
@pytest.mark.parametrize("placement", ["before-train", "after-train", "both"])
def test_the_queue_alone_is_late_as_often_as_the_scanner(placement, late):
    latency = {"kind": "lognormal", "median_ms": 1500, "sigma": 1.2}
    keys = {"registration": {"kind": "ideal", "latency": latency}, "motion": "still"}
    keys |= {"navigator": {"placement": placement}, "late": late, "policy": "update"}
    keys |= LONG | {"lead_time_ms": 1000}
    navigators, timing = twin.run(keys).record.measurements, build(twin.load(keys)).timing
    ends_ms = backlog.navigator_ends_ms(timing)
    newest = (navigators.deadline_us >= 0) & (navigators.role == 1 + (placement == "after-train"))
    needs_ms = stats.lognorm(1.2, scale=1500).rvs((200, len(ends_ms), 200), random_state=0)
    delays_ms = backlog.delays_ms(timing, needs_ms, late == "wait")
    assert np.mean(delays_ms > -ends_ms[-1]) == pytest.approx(
        navigators.late[newest].mean(), abs=0.04
    )


def test_simulation_agrees_with_the_closed_form(monkeypatch):
    monkeypatch.setattr(latencies.LogNormalLatency, "quantiles_ms", lambda self, shares: None)
    found = size(keys={"subjects": 20}, on_time=0.95)
    assert found["basis"] == "simulation"
    assert found["lead_time_ms"] == pytest.approx(LAW.ppf(0.95), rel=0.015)
    assert LAW.ppf(0.95) < found["lead_time_bound_ms"] < 1.04 * LAW.ppf(0.95)


def test_a_latency_that_depends_on_the_motion_is_simulated():
    latency = {"kind": "per-iteration", "base_ms": 20, "ms": 30}
    keys = {"registration.kind": "iterative", "sequence.shots": 4, "policy": "update"}
    jump = {"kind": "synthetic", "parts": [{"kind": "step", "at_s": 9, "shift_mm": [12, 0, 0]}]}
    still, moving = (size(latency, keys | {"motion": motion}) for motion in ("still", jump))
    assert still["lead_time_ms"] < moving["lead_time_ms"]
    assert (moving["lead_time_ms"] - 20) % 30 == 0
    assert "too few" in moving["verdict"]


@pytest.mark.parametrize("latency", [LOGNORMAL, {"kind": "network", "server": LOGNORMAL}])
def test_a_timeout_does_not_pass_for_a_result_on_time(latency, tmp_path):
    remote = {"kind": "remote", "method": "iterative", "latency": latency, "timeout_ms": 290}
    keys = {"registration": remote, "sequence": {"kind": "flair-7t", "shots": 12}}
    with pytest.raises(twin.InputError, match="too many requests time out"):
        size(keys=keys, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("no_time", ["", 0])
def test_rows_of_a_log_with_no_time_are_never_on_time(tmp_path, no_time):
    def sized(lost):
        cells = [*range(101, 2101 - lost), *[no_time] * lost]
        (tmp_path / "log.csv").write_text("n,took_ms\n" + "".join(f"1,{cell}\n" for cell in cells))
        keys = {"sequence": {"kind": "flair-7t", "shots": 4}}
        return size(keys=keys, latency_log=tmp_path / "log.csv", latency_column="took_ms")

    found = sized(5)
    assert found["lead_time_ms"] == 100 + 0.99 * 2000
    assert "5 timeouts" in found["verdict"]
    with pytest.raises(twin.InputError, match="30 of its 2,000 rows are timeouts"):
        sized(30)


def test_a_servers_lognormal_time_must_state_its_sigma_too():
    with pytest.raises(twin.InputError, match=r"latency\.server: .* state yours"):
        size({"kind": "network", "server": {"kind": "lognormal", "median_ms": 200}})


def test_a_simulation_does_not_hide_rows_with_no_time(tmp_path):
    with pytest.raises(twin.InputError, match="1 of its 3 rows are timeouts"):
        size({"kind": "network", "server": log_of(tmp_path, [12, 0, 14])})


def test_force_does_not_delete_the_log_that_is_being_sized(tmp_path):
    twin.profile({"sequence": {"kind": "flair-7t", "shots": 4}}, samples=5, out=tmp_path)
    with pytest.raises(twin.InputError, match=r"latency\.csv is read by this command"):
        size(latency_log=tmp_path / "latency.csv", out=tmp_path, force=True)
    with pytest.raises(twin.InputError, match=r"stand-in\.yaml is read by this command"):
        twin.run(tmp_path / "stand-in.yaml", out=tmp_path, force=True)
    assert (tmp_path / "latency.csv").exists()


DRIFT = {"kind": "synthetic", "parts": [{"kind": "drift", "mm_per_min": [6, 0, 0]}]}


def logged(tmp_path, rows_ms):
    np.savetxt(tmp_path / "log.csv", rows_ms, header="latency_ms", comments="", fmt="%.2f")
    return {"kind": "ideal", "latency": {"kind": "log", "path": str(tmp_path / "log.csv")}}


@pytest.mark.parametrize(("slow", "lead_ms"), [(0.02, 40), (0.4, 900)])
def test_the_verdict_leads_with_the_lead_time_that_leaves_least(quick, tmp_path, slow, lead_ms):
    """Steps come at random, so the squared residual goes with the pose's age. Waiting for the slow
    mode adds 0.86 s to every age, and not waiting adds 5 s to its share: they tie at 17%."""
    rows_ms = np.where(np.random.default_rng(0).random(1000) < slow, 900, 40)
    steps = {
        "kind": "synthetic",
        "parts": [{"kind": "poisson-steps", "per_min": 20, "shift_mm": [0.3, 0, 0]}],
    }
    keys = quick | {"motion": steps, "policy": "update", "registration": logged(tmp_path, rows_ms)}
    found = twin.size(keys, points=0, jobs=0).summary
    assert (found["least_residual_lead_time_ms"], found["lead_time_ms"]) == (lead_ms, 900)
    assert found["verdict"].startswith(f"Set the lead time to {lead_ms} ms.")
    late_percent = found["at_least_residual"]["late_percent"]
    assert late_percent == pytest.approx(100 * np.mean(rows_ms > lead_ms), abs=1)
    assert ("more motion" in found["verdict"]) == (lead_ms < 900)


@pytest.mark.parametrize(("asked", "keys"), [({"on_time": 0.99}, {}), ({}, {"late": "wait"})])
def test_the_on_time_lead_time_leads_if_it_was_asked_for_or_trains_wait(
    quick, tmp_path, asked, keys
):
    keys = quick | keys | {"motion": DRIFT, "registration": logged(tmp_path, [40] * 49 + [900])}
    verdict = twin.size(keys, points=0, jobs=0, **asked).summary["verdict"]
    assert verdict.startswith("To keep 99% of trains on time, the lead time must be 900 ms.")


@pytest.mark.parametrize("seed", range(5))
def test_slow_rows_are_pointed_out_if_they_recur_and_only_then(seed):
    rng = np.random.default_rng(seed)
    rows_ms, period = rng.lognormal(np.log(32), 0.5, 900), int(rng.integers(20, 200))
    assert recurring_slow_rows(rows_ms) is None
    rows_ms[seed::period] = rng.normal(480, 20, len(rows_ms[seed::period]))
    found = recurring_slow_rows(rows_ms)
    assert (found.period, found.first_entry) == (period, seed + 1)
    assert recurring_slow_rows(rng.permutation(rows_ms)) is None


def test_after_the_trains_of_slices_the_lead_time_counts(quick):
    keys = quick | {"sequence": {"kind": "flair-2d", "matrix": [32, 51]}, "motion": DRIFT}
    keys |= {
        "navigator.placement": "after-train",
        "registration.latency": {"kind": "fixed", "ms": 900},
    }
    found = twin.size(keys, on_time=0.99, points=0, jobs=0)
    assert "the lead time must be 900 ms" in found.summary["verdict"]
    assert not found.scans["late_percent"].any()
    assert twin.run(keys, {"lead_time_ms": 100}).summary["late_percent"] == 100


def test_the_estimate_of_the_time_counts_every_stage(quick, monkeypatch):
    monkeypatch.setattr("twin.studies.pipeline._LONG_S", 0)
    notices, done = [], []
    keys = quick | {"registration.latency": {"kind": "uniform", "low_ms": 200, "high_ms": 300}}
    twin.size(
        keys | {"subjects": 40}, jobs=0, notice=notices.append, progress=lambda n, _: done.append(n)
    )
    foreseen = int(notices[0].split()[0].replace(",", ""))
    assert 0.5 < foreseen / done[-1] < 2
