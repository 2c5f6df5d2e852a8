"""Files and keys that come from the page."""

from pathlib import Path
from typing import get_args

import pytest

from twin.explore.drops import header_draft
from twin.explore.panel import ControlPanel
from twin.scenario.keys import models_of
from twin.scenario.model import Scenario, motion_files

LOG = "latency_ms\n40\n50\n60\n"


def path_keys(model=Scenario, prefix="", depth=3):
    """Every dotted key that takes a path, found from the types."""
    for name, field in model.model_fields.items():
        if Path in (field.annotation, *get_args(field.annotation)):
            yield prefix + name
        for inner in {inner for _, inner in models_of(field)} if depth else ():
            yield from path_keys(inner, f"{prefix}{name}.", depth - 1)


def test_no_key_takes_a_path_from_the_page(start, tmp_path):
    page, keys = start(), set(path_keys())
    assert {"motion.image", "navigator.pulseq", "registration.fallback.model"} <= keys
    for key in sorted(keys):
        for spelling in (key, key.upper(), f"{key}.kind", f"exam.scans.t1.{key}"):
            assert "takes no path" in page.do("other", f"{spelling}={tmp_path}/a.csv").refusal, key


@pytest.mark.parametrize(
    "keys",
    [
        "registration: {kind: remote, address: '127.0.0.1:1'}",
        "Registration.Address: '127.0.0.1:1'",
        "registration: {kind: remote, fallback: {kind: remote, address: '127.0.0.1:1'}}",
        "registration: {kind: remote, protocol: mrd, config: os}",
        "motion: {kind: file, path: FILE}",
        "motion: {kind: file, path: 'FOLDER/*.csv'}",
        "motion: {kind: file, path: ../../own.csv}",
        "motion: {kind: file, path: ..}",
        "registration: {kind: cnn, model: FILE}",
        "arms: {a: {}, b: {registration.latency: {kind: log, path: FILE}}}",
        "exam: {scans: {t1: {sequence: {kind: pulseq, path: FILE}}}}",
    ],
)
def test_neither_a_scenario_nor_a_key_reaches_a_file_or_a_server(start, tmp_path, trace, keys):
    (file := tmp_path / "own.csv").write_text(trace(0.01))
    keys = keys.replace("FILE", str(file)).replace("FOLDER", str(tmp_path))
    page = start()
    before = page.board
    assert "the page " in page.drop_files("start", {"mine.yaml": keys}).refusal
    assert "the page " in page.do("other", keys.replace(": ", "=", 1)).refusal
    assert page.board is before
    assert not [*page.folder.iterdir()]


def test_a_server_is_not_named_by_way_of_a_kind(start):
    page = start("flair-7t", {"registration": "remote"})
    assert "a server's address" in page.do("other", "registration.address.kind=a:1").refusal


def test_a_dropped_plug_in_is_not_run(start, tmp_path):
    code = f"open({str(tmp_path / 'ran')!r}, 'w')"
    page = start().drop_files("start", {"mine.yaml": "policy: mine", "mine.py": code})
    assert "unknown kind 'mine'" in page.refusal
    assert page.drop_files("start", {"mine.py": code}).refusal
    assert not (tmp_path / "ran").exists()


def test_a_start_is_a_shipped_name_and_never_a_path(start, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("tof", "mine.yaml"):
        Path(name).write_text("lead_time_ms: 123")
    page = start().do("start", "mine.yaml").do("start", "tof")
    assert page.board.scenario.sequence.kind == "tof"
    assert page.do("undo").board.scenario.lead_time_ms == 300


def test_a_file_keeps_only_its_own_name(start):
    page = start().drop_files("latency", {"../../C:\\up/log.csv": LOG})
    assert page.board.scenario.registration.latency.path == page.folder / "latency-1" / "log.csv"


def test_a_scenario_finds_the_files_that_were_dropped_with_it(start, trace):
    text = """
        motion: {kind: file, path: "/elsewhere/traces/*.csv"}
        registration.latency: {kind: log, path: logs/log.csv}
        inputs_id: 0123456789abcdef0123456789abcdef
    """
    files = {"mine.yaml": text, "log.csv": LOG, "a.csv": trace(0.01), "b.csv": trace(0.02)}
    page = start().drop_files("start", files)
    assert [path.name for path in motion_files(page.board.scenario)] == ["a.csv", "b.csv"]
    assert page.board.people == 2
    assert page.shot.results_ms[1] == 50


def test_traces_are_both_designs_people_and_a_log_is_the_proposals(start, trace):
    page = start().drop_files("traces", {f"p{n}.csv": trace(n / 100) for n in range(3)})
    board = page.drop_files("latency", {"log.csv": LOG}).board
    assert (board.people, board.today.resolve().motion.kind) == (3, "file")
    assert board.scenario.registration.latency.kind == "log"
    assert board.today.resolve().registration.latency.kind == "lognormal"
    assert page.set(subjects=2, motion__kind="adult").board.people == 40


def test_traces_that_lack_their_format_are_asked_for_it(start):
    rows = "".join(f"0 0 0 {n / 100} 0 0\n" for n in range(4))
    page = start().set(lead_time_ms=400).drop_files("traces", {"a.txt": rows, "b.txt": rows})
    assert "needs its format" in page.draft_fault
    assert page.board.scenario.motion.kind == "child"
    assert [one.key for one in ControlPanel(page).draft_fields()[0]] == ["format", "interval_s"]
    assert "no path" in page.do("answer", fields={"image": "/etc/a.nii"}).refusal
    assert "interval_s" in page.do("answer", fields={"format": "fsl"}).draft_fault
    scenario = page.do("answer", fields={"interval_s": "2"}).board.scenario
    assert (page.draft, scenario.motion.format, scenario.lead_time_ms) == (None, "fsl", 400)


def test_a_header_asks_for_what_it_does_not_state(start, sidecar, tmp_path):
    page = start().set(motion__kind="elderly").drop_files("start", {"t1.json": sidecar})
    assert {"echo_spacing_ms", "matrix"} <= {
        one.key for one in ControlPanel(page).draft_fields()[0]
    }
    answers = {"echo_spacing_ms": "7", "matrix": "[128, 48, 32]", "fov_mm": "[256, 256, 192]"}
    page.do("answer", fields=answers | {"acceleration": "1", "calibration_lines": "0"})
    assert (page.shot.found["tr_ms"], page.shot.found["shots"]) == (2300, 48)
    assert page.board.scenario.motion.kind == "elderly"
    assert page.board.today.keys == page.board.proposal.keys
    (tmp_path / "t1.json").write_text(sidecar)
    assert page.board.header == header_draft(tmp_path / "t1.json").header


@pytest.mark.parametrize("role", ["start", "latency", "traces"])
@pytest.mark.parametrize("name", ["a.csv", "a.yaml", "a.json", "a.seq", "a.nii.gz", "a"])
@pytest.mark.parametrize("content", [b"", b"\x89PNG\r\n\x1a\n\x00\xff" * 40, b"just: [words"])
def test_a_wrong_file_is_explained_and_loses_nothing(start, role, name, content):
    page = start()
    before = page.board
    page.drop_files(role, {name: content})
    message = page.refusal or page.draft_fault
    assert message
    assert "Error:" not in message
    assert str(page.folder) not in message
    assert page.board is before
