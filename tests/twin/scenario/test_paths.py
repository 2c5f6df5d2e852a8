"""Outputs hold no more of a path than was typed, and a saved scenario still finds its files."""

import json
import re
import shutil

import pytest
import yaml

import twin
from twin.scenario.paths import by_folder

TRACE = "time_s,x_mm,y_mm,z_mm,rx_deg,ry_deg,rz_deg\n0,0,0,0,0,0,0\n60,{},0,0,0,0,0\n"
SCENARIO = """
sequence: {kind: flair-7t, shots: 4}
motion: {kind: file, path: one.csv}
registration: {kind: ideal, latency: {kind: log, path: ../times.csv}}
policy: none
"""


@pytest.fixture
def patient(tmp_path):
    folder = tmp_path / "private-ward" / "private-patient"
    folder.mkdir(parents=True)
    (folder / "one.csv").write_text(TRACE.format(3))
    (folder / "two.csv").write_text(TRACE.format(6))
    (folder.parent / "times.csv").write_text("275\n280\n")
    (folder / "s.yaml").write_text(SCENARIO)
    return folder


def leaks(folder):
    return [path.name for path in folder.iterdir() if b"private" in path.read_bytes()]


def test_results_elsewhere_name_no_folder_and_their_scenario_runs_from_anywhere(patient, tmp_path):
    first = twin.run(patient / "s.yaml", out=tmp_path / "out")
    assert not leaks(tmp_path / "out")
    assert first.summary["inputs"].keys() == {"one.csv", "../times.csv"}
    again = twin.run(shutil.copy(tmp_path / "out" / "scenario.yaml", tmp_path))
    assert again.summary == first.summary


def test_results_below_the_scenario_move_with_it_to_another_machine(patient, tmp_path, monkeypatch):
    monkeypatch.chdir(patient)
    first = twin.run("s.yaml", ["motion.path=two.csv"], out="results/a")
    assert not leaks(patient / "results" / "a")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "another-home"))
    moved = patient.parent.rename(tmp_path / "moved") / patient.name
    again = twin.run(moved / "results" / "a" / "scenario.yaml")
    assert again.summary["residual_rms_mm"] == first.summary["residual_rms_mm"]


def test_a_study_and_a_check_name_no_folder(patient, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(patient)
    twin.sweep("s.yaml", {"motion.path": ["*.csv", "two.csv"]}, out=tmp_path / "out", jobs=0)
    assert not leaks(tmp_path / "out")
    checked = cli("check", "s.yaml", "--set", "motion.path=./*.csv", "--json")
    found = json.loads(checked.stdout)
    assert (found["motion_files"], found["scenario"]["motion"]["path"]) == (2, "./*.csv")
    assert "private" not in checked.stdout


def test_a_path_that_was_typed_whole_stays_whole(patient):
    path = str(patient / "two.csv")
    assert path in twin.run(patient / "s.yaml", {"motion.path": path}).summary["inputs"]


def test_the_files_of_a_folder_are_one_input(tmp_path):
    hashes = {str(tmp_path / "series" / name): name for name in ("private.1", "private.2")}
    assert by_folder(hashes | {"log": "3"}, {tmp_path / "series"}).keys() == {
        "log",
        str(tmp_path / "series"),
    }


def test_a_run_whose_input_changes_meanwhile_gives_no_result(patient):
    def replace_log(done, total):
        (patient.parent / "times.csv").write_text("900\n")

    with pytest.raises(twin.InputError, match=r"times\.csv changed while it was in use"):
        twin.run(patient / "s.yaml", progress=replace_log)


@pytest.mark.parametrize(
    "glob", ["patients/*/motion.csv", "patients/**/*.csv", "*ents/*/motion.csv"]
)
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_glob_gives_away_no_folder_that_it_matched(tmp_path, cli, glob, is_absolute):
    for n, name in enumerate(["Doe, Jane", "Roe-Richard", "Roe"]):
        (tmp_path / "patients" / name).mkdir(parents=True)
        rows = f"time_s,x_mm,y_mm,z_mm,rx_deg,ry_deg,rz_deg\n0,0,0,0,0,0,0\n99,{n + 1},0,0,0,0,0\n"
        (tmp_path / "patients" / name / "motion.csv").write_text(rows)
    motion = {"kind": "file", "path": str(tmp_path / glob) if is_absolute else glob}
    keys = {"sequence": {"kind": "flair-7t", "shots": 4}, "registration": "ideal", "subject": 2}
    (tmp_path / "cohort.yaml").write_text(json.dumps(keys | {"motion": motion}))
    (tmp_path / "arms.yaml").write_text(json.dumps(keys | {"arms": {"a": {"motion": motion}}}))
    commands = {
        "run": ["run", "cohort.yaml"],
        "compare": ["compare", "arms.yaml", "--jobs=0"],
        "optimise": ["optimise", "cohort.yaml", "--vary=policy=none,update", "--jobs=0"],
    }
    for name, words in commands.items():
        assert cli(*words, "--out", f"out/{name}").exit_code == 0
    for path in (tmp_path / "out").glob("*/*"):
        assert not re.search(b"Doe,|Roe[-/]", path.read_bytes()), path
    assert len(json.loads((tmp_path / "out/compare/summary.json").read_text())["inputs"]) == 3
    assert (tmp_path / "out/compare/scans.csv").read_text().count(",motion.csv,") == 3

    then = json.loads((tmp_path / "out/run/summary.json").read_text())
    saved = yaml.safe_load((tmp_path / "out/run/scenario.yaml").read_text())
    without_note = tmp_path / "out/run/elsewhere.yaml"
    without_note.write_text(json.dumps(saved | {"inputs_id": None}))
    for path in (tmp_path / "out/run/scenario.yaml", without_note):
        again = twin.run(path).summary
        assert again["residual_rms_mm"] == then["residual_rms_mm"]
        assert "Roe" not in json.dumps(again)


PLUGIN = """
from pathlib import Path
from motion_models.synthetic.presets import Child

class Mine(Child):
    kind: str = "mine"
    notes: Path

    def assumptions(self):
        return [f"{Path(f'{self.notes}').read_text()} is what {self.notes} says."]

    def for_person(self, point):
        if self.scale == 2:
            raise ValueError("no person in " + str(self.notes))
        return super().for_person(point)
"""


def test_a_plug_in_opens_its_path_in_any_way_and_its_words_name_no_folder(patient, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (patient / "notes.txt").write_text("Hello")
    keys = yaml.safe_load(SCENARIO) | {"motion": {"kind": "mine", "notes": "notes.txt"}}
    keys |= {"subjects": 1, "arms": {"sound": None, "failing": {"motion.scale": 2}}}
    (patient / "s.yaml").write_text(json.dumps(keys))
    plugins = [tmp_path / "mine.py"]
    run = twin.run(patient / "s.yaml", plugins=plugins)
    study = twin.compare(patient / "s.yaml", plugins=plugins, jobs=0)
    for summary in (run.summary, study.summary):
        assert "Hello is what notes.txt says." in summary["assumptions"]
        assert "private" not in json.dumps(summary)
    assert study.scans["error"].tolist() == ["", "ValueError: no person in notes.txt"]


def test_a_point_that_cannot_be_read_is_marked_with_its_path_as_typed(patient, monkeypatch):
    monkeypatch.chdir(patient)
    sequences = [{"kind": "flair-7t", "shots": 4}, {"kind": "pulseq", "path": "seq/gone.seq"}]
    study = twin.sweep("s.yaml", {"sequence": sequences}, jobs=0)
    assert study.scans["error"][1].startswith("seq/gone.seq: No such file")
    assert "private" not in json.dumps(study.summary)


def test_a_sidecar_goes_by_the_folder_of_its_trace_as_that_was_typed(patient):
    (patient / "func").mkdir()
    rows = "".join(f"{n % 3 / 9}\t0\t0\t0\t0\t{n % 2 / 900}\n" for n in range(40))
    header = "trans_x\ttrans_y\ttrans_z\trot_x\trot_y\trot_z\n"
    name = "func/sub-1_task-a_desc-confounds_timeseries.tsv"
    (patient / name).write_text(header + rows)
    (patient / "func/sub-1_task-a_bold.json").write_text('{"RepetitionTime": 2}')
    (patient / "s.yaml").write_text(SCENARIO.replace("one.csv", name))
    inputs = {name, "func/sub-1_task-a_bold.json", "../times.csv"}
    assert twin.run(patient / "s.yaml").summary["inputs"].keys() == inputs
    assert twin.compare(patient / "s.yaml", jobs=0).summary["inputs"].keys() == inputs
