import pandas as pd
import pytest

from twin.errors import InputError
from twin.results import new_folder, write_csv


def write(folder, force=False, **files):
    with new_folder(folder, force) as draft:
        for name, text in {"summary.json": "{}", **files}.items():
            (draft / name).write_text(text)


def names(folder):
    return {path.name for path in folder.iterdir() if path.name != ".files"}


@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_fault_while_writing_leaves_the_old_results_and_no_draft(tmp_path, fault):
    def fail():
        with new_folder(tmp_path / "out", force=True) as draft:
            (draft / "a").write_text("new")
            raise fault

    write(tmp_path / "out", a="old")
    with pytest.raises(type(fault)):
        fail()
    assert names(tmp_path) == {"out"}
    assert (tmp_path / "out" / "a").read_text() == "old"


def test_force_replaces_the_results_and_keeps_the_users_files(tmp_path):
    out = tmp_path / "out"
    write(out, a="old")
    (out / "notes").write_text("mine")
    with pytest.raises(InputError, match="--force"):
        write(out, b="new")
    with pytest.raises(InputError, match="notes"):
        write(out, force=True, notes="theirs")
    write(out, force=True, b="new")
    assert names(out) == {"summary.json", "b", "notes"}
    assert (out / "notes").read_text() == "mine"


def test_not_even_force_writes_into_a_folder_of_other_files(tmp_path):
    (tmp_path / "summary.json").write_text("someone else's")
    with pytest.raises(InputError, match="not results"):
        write(tmp_path, force=True)


def test_text_in_a_csv_is_no_formula_and_numbers_stay_numbers(tmp_path):
    write_csv(pd.DataFrame({"=arm": ["=1+1", "@a", "ok"], "x": [-1.5, 0, 1]}), tmp_path / "t.csv")
    assert (tmp_path / "t.csv").read_text() == "'=arm,x\n'=1+1,-1.5\n'@a,0.0\nok,1.0\n"
