"""Writing results: whole or not at all, and never over something else."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
from numpy.typing import NDArray

import twin
from twin.errors import InputError, option
from twin.storage.drafts import clear_drafts, draft_in, is_draft
from twin.storage.migrations import FORMAT, migrated_summary

if TYPE_CHECKING:
    import pandas as pd

SUMMARY, REPORT, ONE_PAGE = "summary.json", "report.html", "one-page.html"
UNFINISHED = "unfinished.sqlite"
CHECKPOINT = ".checkpoint"
_LISTING = ".files"
_NEW, _OLD = "new", "old"


class Heading(TypedDict):
    """The keys that every summary starts with. Each command's summary extends this type."""

    format: int
    """The format of the folder of results."""
    version: str
    """The release that wrote it."""
    command: str
    """The command that wrote it."""


def default_folder(name: str) -> Path:
    """A new folder's path under `results/`."""
    return Path("results") / f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


def check_folder(folder: Path, force: bool, finishes_study: bool = False) -> None:
    """Refuse a folder that results may not go to. Call it before the work, to fail early."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file; {_elsewhere()}")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest} cannot be written to; {_elsewhere()}")
    clear_drafts(nearest, _undo_swap)
    if nearest != folder or all(is_draft(p) or p.suffix == CHECKPOINT for p in folder.iterdir()):
        return
    if (folder / UNFINISHED).exists():
        if finishes_study:
            return
        raise InputError(f"{folder} holds an unfinished study; {_elsewhere()}")
    if not _files_of(folder):
        raise InputError(f"{folder} holds files that are not results; {_elsewhere()}")
    if not force:
        raise InputError(
            f"{folder} already holds results; name a new folder, or add {option('force', True)}"
        )


def spare_inputs(folder: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse to replace earlier results that this command reads."""
    clear_drafts(folder, _undo_swap)
    old = {path.resolve() for path in _files_of(folder)}
    for path in map(Path, inputs if old else ()):
        if old.intersection((path.resolve(), *path.resolve().parents)):
            raise InputError(
                f"{path} is read by this command, and replacing {folder} would delete it; "
                f"{_elsewhere()}"
            )


def check_out(out: str | Path | None, force: bool, inputs: Iterable[str | Path]) -> None:
    """`spare_inputs` and `check_folder`, for a command that may write no folder."""
    if out is not None:
        spare_inputs(Path(out), inputs)
        check_folder(Path(out), force)


@contextmanager
def new_folder(folder: Path, force: bool = False, finishes_study: bool = False) -> Iterator[Path]:
    """Yield a draft folder, which becomes `folder` if the block succeeds.

    The block must call `write_summary`. With `force`, the files of the earlier result are
    replaced, and whatever else the user keeps in that folder stays. With `finishes_study`, the
    folder may hold that study's saved scans.
    """
    check_folder(folder, force, finishes_study)
    folder = folder.resolve()
    folder.parent.mkdir(parents=True, exist_ok=True)
    # A folder that exists may be a mount point, or the only place here that can be written to.
    with draft_in(folder if folder.exists() else folder.parent, _undo_swap) as draft:
        (draft / _NEW).mkdir()
        yield draft / _NEW
        _list_files(draft / _NEW)
        check_folder(folder, force, finishes_study)
        if draft.parent == folder:
            _swap(draft)
        else:
            (draft / _NEW).rename(folder)


def check_file(path: Path, force: bool, inputs: Iterable[Path] = ()) -> None:
    """Refuse to write over a file unless forced, and over one that the command reads."""
    if path.exists() and any(read.exists() and path.samefile(read) for read in inputs):
        raise InputError(f"{path} is read by this command; name another file to write")
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not force:
        raise InputError(f"{path} exists; name a new file, or add {option('force', True)}")


@contextmanager
def new_file(path: Path, force: bool = False) -> Iterator[Path]:
    """Yield a draft path, which becomes `path` if the block succeeds."""
    check_file(path, force)
    path.parent.mkdir(parents=True, exist_ok=True)
    with draft_in(path.parent, _undo_swap) as draft:
        yield draft / path.name
        (draft / path.name).replace(path)


def heading(command: str) -> Heading:
    """The keys that every summary starts with."""
    return {"format": FORMAT, "version": twin.__version__, "command": command}


def sha256_of(path: Path) -> str:
    """How a summary names the content of an input file."""
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def summary_json(summary: Mapping[str, Any]) -> str:
    """The text of `summary.json`. A metric that does not exist is null, never NaN."""
    return json.dumps(summary, indent=2, allow_nan=False) + "\n"


def write_summary(folder: Path, summary: Mapping[str, Any]) -> None:
    """Write `summary.json`, which must start with a `heading`."""
    (folder / SUMMARY).write_text(summary_json(summary), encoding="utf-8")


def read_summary(folder: Path) -> dict[str, Any]:
    """The summary of a folder of results."""
    try:
        summary = json.loads((folder / SUMMARY).read_bytes())
    except (OSError, ValueError) as error:
        if (folder / UNFINISHED).exists():
            raise InputError(
                f"{folder} holds an unfinished study; run it again to go on"
            ) from error
        raise InputError(f"{folder} is not a folder of results: no readable {SUMMARY}") from error
    if not isinstance(summary, dict) or not {"format", "version"} <= summary.keys():
        raise InputError(f"{folder / SUMMARY} was not written by pmc-twin")
    if summary["format"] not in range(1, FORMAT + 1):
        raise InputError(f"{folder} has result format {summary['format']}; upgrade pmc-twin")
    return migrated_summary(summary)


def write_csv(table: "pd.DataFrame", path: Path, append: bool = False) -> None:
    """Write a table whose text a spreadsheet will not take for a formula."""
    safe = table.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_as_text)
    safe.to_csv(
        path, mode="a" if append else "w", header=not append, index=False, lineterminator="\n"
    )


def read_csv(path: Path) -> "pd.DataFrame":
    """A table that `write_csv` wrote, with its floats parsed by Python: older pandas rounds."""
    import pandas as pd

    floats = pd.read_csv(path, keep_default_na=False, na_values=[""]).select_dtypes(float)
    exact = dict.fromkeys(floats.columns, lambda cell: float(cell or "nan"))
    return pd.read_csv(path, keep_default_na=False, na_values=[""], converters=exact)


def read_arrays(path: Path) -> dict[str, NDArray[Any]]:
    """The arrays of an `.npz` file."""
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(arrays)


def data_files(folder: Path) -> list[Path]:
    """A result's files, but for its summary and its pages. A copy may lack their hidden list."""
    paths = _files_of(folder) or filter(Path.is_file, folder.iterdir())
    derived = (SUMMARY, _LISTING, REPORT, ONE_PAGE)
    return sorted(path for path in paths if path.name not in derived and path.suffix != ".svg")


def _elsewhere() -> str:
    return f"name a new folder with {option('out')}"


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _list_files(draft: Path) -> None:
    names = sorted(path.name for path in draft.iterdir())
    (draft / _LISTING).write_text("\n".join(names), encoding="utf-8")


def _files_of(folder: Path) -> list[Path]:
    """The files of the result in this folder, as they were listed when it was written."""
    if not (folder / _LISTING).is_file():
        return []
    names = {_LISTING, *(folder / _LISTING).read_text(encoding="utf-8").splitlines()}
    return [path for path in folder.iterdir() if path.name in names]


def _swap(draft: Path) -> None:
    """Exchange the results around a draft for those in it, file by file.

    The folder itself stays, since it may be someone's working directory. The old files wait in the
    draft until the new ones are in place. A folder that has a summary is whole.
    """
    folder = draft.parent
    old, new = _files_of(folder), list((draft / _NEW).iterdir())
    for path in new:
        if (folder / path.name).exists() and folder / path.name not in old:
            raise InputError(f"{folder / path.name} is not part of the old result; move it away")
    (draft / _OLD).mkdir()
    _move(_summary_last(old)[::-1], draft / _OLD)
    _move(_summary_last(new), folder)


def _undo_swap(draft: Path) -> None:
    """Put the old results back if a swap stopped half-way. This too can be stopped and repeated."""
    if not ((draft / _OLD).is_dir() and (draft / _NEW / SUMMARY).exists()):
        return
    folder = draft.parent
    if not (draft / _NEW / _LISTING).exists():
        _move(_summary_last(_files_of(folder))[::-1], draft / _NEW)
    _move(_summary_last((draft / _OLD).iterdir()), folder)


def _summary_last(paths: Iterable[Path]) -> list[Path]:
    """The listing, which says whose the other files are, then those, then the summary."""
    return sorted(paths, key=lambda path: (path.name == SUMMARY, path.name != _LISTING))


def _move(paths: Iterable[Path], folder: Path) -> None:
    for path in paths:
        path.replace(folder / path.name)
