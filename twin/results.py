"""Writing results: whole or not at all, and never over something else."""

import hashlib
import json
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import twin
from twin.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1
SUMMARY = "summary.json"
UNFINISHED = "unfinished.sqlite"


def default_folder(name: str) -> Path:
    """A new folder's path under `results/`."""
    return Path("results") / f"{name}-{datetime.now():%Y%m%d-%H%M%S}-{uuid.uuid4().hex[:4]}"


def check_folder(folder: Path, force: bool, finishes_study: bool = False) -> None:
    """Refuse a folder that results may not go to. Call it before the work, to fail early."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest} is a file; name a new folder with --out")
    if nearest != folder or not any(folder.iterdir()):
        return
    if (folder / UNFINISHED).exists():
        if finishes_study:
            return
        raise InputError(f"{folder} holds an unfinished study; name a new folder with --out")
    if not _files_of(folder):
        raise InputError(f"{folder} holds files that are not results; name a new folder with --out")
    if not force:
        raise InputError(f"{folder} already holds results; name a new folder, or add --force")


def spare_inputs(folder: Path, inputs: Iterable[str | Path]) -> None:
    """Refuse to replace earlier results that this command reads."""
    old = {path.resolve() for path in _files_of(folder)}
    for path in map(Path, inputs if old else ()):
        if path.resolve() in old:
            raise InputError(
                f"{path} is read by this command, and replacing {folder} would delete it; name a "
                "new folder with --out"
            )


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
    draft = _beside(folder)
    draft.mkdir()
    try:
        yield draft
        _list_files(draft)
        check_folder(folder, force, finishes_study)
        if folder.exists():
            _move_into(folder, draft)
        else:
            draft.rename(folder)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def check_file(path: Path, force: bool) -> None:
    """Refuse to write over a file, unless forced."""
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file")
    if path.exists() and not force:
        raise InputError(f"{path} exists; name a new file, or add --force")


@contextmanager
def new_file(path: Path, force: bool = False) -> Iterator[Path]:
    """Yield a draft path, which becomes `path` if the block succeeds."""
    check_file(path, force)
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = _beside(path)
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def heading(command: str) -> dict[str, Any]:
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
    """The text of `summary.json`. A figure that does not exist is null, never NaN."""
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
    if summary["format"] != FORMAT:
        raise InputError(f"{folder} has result format {summary['format']}; upgrade pmc-twin")
    return summary


def write_csv(table: "pd.DataFrame", path: Path) -> None:
    """Write a table whose text a spreadsheet will not take for a formula."""
    safe = table.rename(columns=_as_text)
    for column in safe.select_dtypes(exclude=["number", "bool"]):
        safe[column] = safe[column].map(_as_text)
    safe.to_csv(path, index=False, lineterminator="\n")


def _as_text(cell: Any) -> Any:
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def _beside(path: Path) -> Path:
    # The name's end is kept, because writers choose a format by it.
    return path.with_name(f".draft-{uuid.uuid4().hex[:8]}-{path.name}")


_LISTING = ".files"


def _list_files(draft: Path) -> None:
    names = sorted(path.name for path in draft.iterdir())
    (draft / _LISTING).write_text("\n".join(names), encoding="utf-8")


def _files_of(folder: Path) -> list[Path]:
    """The files of the result in this folder, as they were listed when it was written."""
    if not (folder / _LISTING).is_file():
        return []
    names = {_LISTING, *(folder / _LISTING).read_text(encoding="utf-8").splitlines()}
    return [path for path in folder.iterdir() if path.name in names]


def _move_into(folder: Path, draft: Path) -> None:
    """Fill a folder that exists, which may be someone's working directory, file by file."""
    old = _files_of(folder)
    new = sorted(draft.iterdir(), key=lambda path: (path.name == SUMMARY, path.name != _LISTING))
    for path in new:
        if (folder / path.name).exists() and folder / path.name not in old:
            raise InputError(f"{folder / path.name} is not part of the old result; move it away")
    # The summary goes first and comes last: a folder that has one is whole.
    for path in sorted(old, key=lambda path: path.name != SUMMARY):
        if path.name != _LISTING:
            path.unlink()
    for path in new:
        path.replace(folder / path.name)
