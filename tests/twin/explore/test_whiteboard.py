"""What a designer does to the board, with no browser and no scan."""

from typing import Literal

import pytest
from pydantic import Field

from motion_models.settings import plausible
from policies.threshold import ImocoSettings
from twin.explore import drawings
from twin.explore.pair import differences, paired
from twin.explore.panel import ControlPanel
from twin.scenario.model import POLICIES
from twin.scenario.source import shipped_scenarios


def shown(page):
    return {one.key: one for group in ControlPanel(page).groups().values() for one in group}


def test_the_navigator_ends_a_lead_time_before_the_train(start):
    page = start().set(lead_time_ms=200)
    # flair-7t's train starts 1485 ms after the inversion, which takes 10; the navigator takes 350.
    assert page.shot.found["navigator_start_ms"] == 1485 - 200 - 350
    close = drawings.close_up(page.shot)
    [navigator] = (box for box in close.blocks if box.sort == "navigator")
    assert (navigator.x, navigator.x + navigator.width) == pytest.approx(
        (close.scale(-550), close.scale(-200)), abs=0.11
    )
    assert [box.label for box in close.margins] == ["200 ms", f"{1485 - 10 - 550} ms spare"]


@pytest.mark.parametrize(("lead_ms", "words"), [(100, "30 ms in hand"), (60, "10 ms late")])
def test_a_result_is_drawn_against_its_deadline(start, lead_ms, words):
    keys = {"registration.latency": {"kind": "fixed", "ms": 50}, "navigator.recon_ms": 20}
    close = drawings.close_up(start("flair-7t", keys).set(lead_time_ms=lead_ms).shot)
    assert close.text == f"result after 70 ms: {words}"
    assert any(box.sort == "late" for box in close.results) == (lead_ms < 70)


def test_a_design_that_does_not_fit_keeps_the_last_shot_and_offers_what_would(start):
    page = start().set(lead_time_ms=200).set(lead_time_ms=1300)
    assert "the largest lead time that fits is 1125 ms" in page.problem.text
    assert page.shot.found["lead_time_ms"] == 200
    assert "cannot be pinned" in page.do("pin").refusal
    assert page.do("fix", 0).shot.found["lead_time_ms"] == 1125
    assert page.do("undo").do("fix", 1).shot.found["inserted_ms"] == 1300 - 1125


def test_a_start_that_does_not_fit_is_pinned_once_it_does(start):
    page = start("flair-7t", {"lead_time_ms": 2000})
    assert page.shot is None
    assert page.do("fix", 0).board.today.resolve().lead_time_ms == 1125


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"image.retrospective": True}, "Only its image can judge"),
        ({"registration.latency": "per-iteration"}, "its latency comes from the registration"),
        ({"registration": {"kind": "remote", "timeout_ms": 50}}, "has no timeouts"),
    ],
)
def test_what_no_surrogate_shows_gets_no_number(start, keys, words):
    page = start("flair-7t", keys)
    assert words in page.problem.text
    assert page.do("fix", 0).problem is None


@pytest.mark.parametrize(
    ("key", "text", "words"),
    [
        ("lead_time_ms", "-5", "greater than or equal to 0"),
        ("lead_time_ms", "", "an empty value"),
        ("lead_time_ms", ".nan", "finite"),
        ("policy.threshold_mm", "0,5", "decimal point"),
        ("policy.treshold_mm", "1", "did you mean threshold_mm"),
        ("policy.kind", "mine", "unknown kind"),
        ("navigator.matrix", "[1, 2", "expected ',' or ']'"),
        ("subjects", "5000", "up to 1,000"),
        ("arms", "{a: {}}", "start from a scenario"),
    ],
)
def test_a_bad_value_is_explained_and_changes_nothing(start, key, text, words):
    page = start().set(policy__max_repeats=7)
    before = page.board
    assert words in page.do("set", text, key=key).refusal
    assert page.board is before


def test_the_pinned_design_keeps_its_settings_and_meets_the_same_people(start):
    page = start().set(lead_time_ms=400).do("pin")
    page.set(lead_time_ms=500, motion__kind="elderly", motion__scale=2, seed=9, b0="none")
    assert differences(page.board.today.resolve(), page.board.scenario) == {
        "lead_time_ms": (400, 500)
    }
    assert page.do("back").board.scenario.lead_time_ms == 400
    assert page.board.scenario.motion.scale == 2


def test_undo_takes_back_a_whole_drag_and_a_new_start(start):
    page = start().set(policy__threshold_mm=2)
    for lead_ms in (310, 320, 330):
        page.set(lead_time_ms=lead_ms)
    assert page.do("start", "tof").board.scenario.sequence.kind == "tof"
    assert page.do("undo").board.scenario.lead_time_ms == 330
    scenario = page.do("undo").board.scenario
    assert (scenario.lead_time_ms, scenario.policy.threshold_mm) == (300, 2)


def test_a_new_kind_keeps_the_set_up_and_a_camera_hides_the_navigator(start):
    page = start().set(policy__threshold_mm=0.5, policy__kind="worst-first", lead_time_ms=400)
    assert page.board.scenario.policy.threshold_mm == 0.5
    keys = shown(page.set(tracker__kind="marker-camera"))
    assert "tracker.latency_ms" in keys
    assert not [key for key in keys if key.startswith(("navigator", "registration", "lead"))]
    assert shown(page.set(tracker__kind="navigator"))["lead_time_ms"].value == 400


def test_each_ti_of_a_preset_has_its_own_control(start):
    page = start("mp2rage-7t")
    assert "whole gap" in shown(page)["lead_time_ms"].why_unused
    page.do("set", 2500, key="sequence.ti_ms.1")
    assert [shown(page)[f"sequence.ti_ms.{n}"].value for n in (0, 1)] == [800, 2500]


def test_a_new_key_gets_its_control_from_its_settings(start):
    class Damped(ImocoSettings):
        kind: Literal["damped"] = "damped"
        damping_ms: int = Field(default=20, ge=10, le=900, json_schema_extra=plausible(15, 80))
        """How long the FOV takes to follow."""

    POLICIES.table["damped"] = Damped
    page = start("flair-7t", {"policy": "damped"}).do("other", "policy.damping_ms")
    control = shown(page)["policy.damping_ms"]
    assert (control.value, control.unit, control.span) == (20, "ms", (10, 80, 1))
    assert control.help.startswith("How long the FOV takes to follow. Its default is assumed")


def test_a_slider_keeps_its_range_while_it_is_dragged(start):
    page = start()
    panel = ControlPanel(page)

    def span():
        return next(c.span for c in panel.groups()["Decisions"] if c.key == "policy.threshold_mm")

    first = span()
    page.set(policy__threshold_mm=first.high)
    assert span() == first
    page.set(policy__threshold_mm=40)
    assert span().high > 40
    lead = shown(page.set(registration__latency__kind="local-gpu"))["lead_time_ms"]
    assert lead.span.high > 1125  # So that it can be dragged past what fits.


def test_a_control_changes_every_scan_of_an_exam_or_only_the_one_shown(start):
    page = start("exam").set(policy__threshold_mm=2).do("scan", "t2").do("every-scan", "false")
    scans = page.set(lead_time_ms=100).board.scans.values()
    assert [(s.policy.threshold_mm, s.policy.max_repeats, s.lead_time_ms) for s in scans] == [
        (2, 24, 60),
        (2, 18, 100),
        (2, 7, 60),
    ]
    assert (
        page.do("every-scan", "true")
        .set(lead_time_ms=100)
        .problem.text.startswith("In the scan t1: ")
    )


@pytest.mark.parametrize("name", shipped_scenarios())
def test_every_arm_of_a_shipped_scenario_can_be_set_against_the_first(start, name):
    page = start(name)
    assert page.board.people == 40
    assert page.problem is None
    for arm in [*page.board.arms][-3:]:
        board = page.board.with_arm(arm)
        source = paired(board.today, board.proposal)
        back = source.arm(next(iter(source.keys["arms"])))
        assert not differences(back.resolve(), board.today.resolve())


CHANGES = [
    {"policy.max_repeats": 3, "policy.kind": "either-or"},
    {"tracker.kind": "markerless-camera", "tracker.latency_ms": 90},
    {"navigator.kind": "water", "navigator.neck": "none", "navigator.recon_ms": 5},
    {"registration.kind": "cnn", "registration.latency.ms": 12},
    {"registration.latency.kind": "network", "registration.latency.server.ms": 12},
    {"navigator.b0.breathing_hz": 4, "late": "drop"},
    {"sequence.kind": "flair-3t"},
    {"sequence.tr_ms": 6000, "sequence.partial_fourier": "[1, 6/8]"},
]


@pytest.mark.parametrize("name", ["flair-7t", "exam"])
@pytest.mark.parametrize("changes", CHANGES)
def test_the_arm_today_is_the_pinned_design_whichever_way_they_differ(start, name, changes):
    page = start(name)
    first, second = page.board.proposal, page.set(**changes).board.proposal
    for today, proposal in ((first, second), (second, first)):
        source = paired(today, proposal)
        for arm, design in (("today", today), ("proposal", proposal)):
            found, wanted = (one.resolve().resolved() for one in (source.arm(arm), design))
            assert (found["exam"] or found) == (wanted["exam"] or wanted)
