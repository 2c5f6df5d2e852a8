"""A FLAIR whose CSF is not nulled is never passed in silence."""

import math

import pytest

import twin
from sequences.presets import PRESETS
from sequences.relaxation import relaxation
from twin.scan.build import build
from twin.scan.check import check
from twin.scenario.source import source_of

BRIGHT = "CSF is not nulled"
STILL = {
    "motion": "still",
    "registration": {"kind": "ideal", "latency": {"kind": "fixed", "ms": 100}},
}
SHORT = STILL | {"sequence": {"kind": "flair-7t", "shots": 6}, "subjects": 1}
RUINS = {
    "715 ms shorter": {"sequence.ti_ms": 2200},
    "stretched": {"lead_time_ms": 1500, "when_too_long": "stretch"},
    "wait": {"late": "wait", "registration.latency.ms": 700},
}


def bright(warnings):
    return [note for note in warnings if BRIGHT in note]


@pytest.mark.parametrize("cause", RUINS)
def test_check_run_and_study_say_so_with_the_cause(cause):
    study = twin.compare(SHORT | {"arms": {"fine": {}, "ruined": RUINS[cause]}}, jobs=0).summary
    for found in (
        check(source_of(SHORT, RUINS[cause])),
        twin.run(SHORT, RUINS[cause]).summary,
        study,
    ):
        [note] = bright(found["warnings"])
        assert cause in note
    assert note.startswith("For ruined:")
    assert [arm["is_ranked"] for arm in study["arms"]] == [True, False]


def test_waits_that_no_quantile_foresees_are_found_by_the_scan():
    slow = {"late": "wait", "registration.latency": {"kind": "network", "server": {"ms": 700}}}
    assert not bright(twin.check(SHORT, slow).summary["warnings"])
    assert bright(twin.run(SHORT, slow).summary["warnings"])


@pytest.mark.parametrize("latency", ["host-cpu", {"kind": "local-gpu", "ms": 700}])
def test_a_check_foresees_what_the_thesiss_latencies_do(latency):
    warnings = twin.check(SHORT, {"late": "wait", "registration.latency": latency}).summary[
        "warnings"
    ]
    assert bright(warnings)
    assert any(note.startswith("Most results will be late") for note in warnings)


def test_waits_lengthen_the_ti_of_slices_too():
    slow = {"sequence": "flair-2d", "late": "wait", "registration.latency.ms": 1500}
    assert bright(twin.run(STILL, slow).summary["warnings"])


@pytest.mark.parametrize("sequence", PRESETS)
def test_no_preset_is_called_ruined(sequence):
    assert not bright(build(twin.load({"sequence": sequence, "tracker": "none"})).warnings())


def test_a_stir_is_no_flair():
    stir = twin.run(STILL, {"sequence": {"kind": "flair-2d", "ti_ms": 220}, "tracker": "none"})
    assert "csf_over_white" not in stir.summary


def test_the_signal_is_that_of_inversion_recovery():
    """S = PD (1 - 2 exp(-TI / T1) + exp(-(TR - train) / T1)) exp(-TE / T2)."""
    sequence = {"kind": "custom", "readout": "tse", "tr_ms": 6000, "ti_ms": 2600, "shots": 20}
    sequence |= {"ti_to": "train-start", "echoes": 10, "echo_spacing_ms": 10, "field_t": 3}
    sequence |= {"view_order": "centric", "refocusing_deg": 180}

    def signal(tissue, density):
        times = relaxation(tissue, 3)
        mz = 1 - 2 * math.exp(-2600 / times.t1_ms) + math.exp(-5900 / times.t1_ms)
        return density * mz * math.exp(-10 / times.t2_ms)

    found = twin.run(STILL | {"sequence": sequence}).summary["csf_over_white"]
    assert found == pytest.approx(signal("csf", 1) / signal("white", 0.7), rel=1e-3)
