"""The scans of an unfinished study, saved as they come.

SQLite keeps the file whole through a kill or a full disk, and locks a second command out.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from twin.errors import InputError, RunError
from twin.results import UNFINISHED, check_folder
from twin.studies.batch import Scanned

_TABLES = """
CREATE TABLE IF NOT EXISTS identity (part TEXT PRIMARY KEY, value TEXT);
CREATE TABLE IF NOT EXISTS scans (
    stage INTEGER, cell INTEGER, subject INTEGER, error TEXT, figures TEXT,
    PRIMARY KEY (stage, cell, subject)
);
"""


class Journal:
    """Scans by stage, cell and subject. Most studies have one stage."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM scans").fetchone()[0])

    def add(self, stage: int, cell: int, scans: Iterable[Scanned]) -> None:
        rows = [(stage, cell, s.subject, s.error, json.dumps(s.figures)) for s in scans]
        with self._database:
            self._database.executemany("INSERT INTO scans VALUES (?, ?, ?, ?, ?)", rows)

    def subjects(self, stage: int, cell: int) -> list[int]:
        """Those that are done."""
        query = "SELECT subject FROM scans WHERE stage = ? AND cell = ?"
        return [subject for (subject,) in self._database.execute(query, (stage, cell))]

    def scans(self, stage: int, cell: int) -> Iterator[tuple[int, str, dict[str, Any]]]:
        """The subject, the error and the figures of each, in the subjects' order."""
        query = "SELECT subject, error, figures FROM scans WHERE stage = ? AND cell = ? ORDER BY 1"
        for subject, error, figures in self._database.execute(query, (stage, cell)):
            yield subject, error, json.loads(figures)

    def clear(self) -> None:
        with self._database:
            self._database.execute("DELETE FROM scans")


@contextmanager
def open_journal(
    folder: Path | None, identity: Mapping[str, str], force: bool
) -> Iterator[Journal]:
    """The folder's journal, or a new one. It is deleted when the block succeeds.

    With no folder it is a temporary file.
    """
    path = folder and folder / UNFINISHED
    is_new_folder = bool(folder and not folder.exists())
    if folder and path and not path.exists():
        check_folder(folder, force)
        folder.mkdir(parents=True, exist_ok=True)
    database, is_spent = None, False
    try:
        database = sqlite3.connect(path or "", timeout=0)
        _claim(database, identity, force, folder)
        try:
            yield Journal(database)
            is_spent = True
        finally:
            is_spent = is_spent or not len(Journal(database))
    except sqlite3.Error as error:
        raise _explained(error, path) from error
    finally:
        if database:
            database.close()
        if path and is_spent:
            path.unlink()
            if is_new_folder:
                with suppress(OSError):  # It stays if it holds results.
                    path.parent.rmdir()


def _claim(
    database: sqlite3.Connection, identity: Mapping[str, str], force: bool, folder: Path | None
) -> None:
    database.executescript(f"PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; {_TABLES} COMMIT;")
    saved = dict(database.execute("SELECT part, value FROM identity"))
    differing = [part for part, value in identity.items() if saved.get(part) != value]
    if differing and len(Journal(database)) and not force:
        raise InputError(
            f"{folder} holds an unfinished study that differs in its {' and '.join(differing)}; "
            "restore that to go on, name a new folder with --out, or add --force to start anew"
        )
    if differing:
        with database:
            database.execute("DELETE FROM scans")
            database.executemany("REPLACE INTO identity VALUES (?, ?)", identity.items())


def _explained(error: sqlite3.Error, path: Path | None) -> Exception:
    code = getattr(error, "sqlite_errorcode", None)
    if code == sqlite3.SQLITE_BUSY:
        return InputError(f"{path} is in use by a study that still runs; wait for it, or stop it")
    if code in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
        return InputError(f"{path} is damaged; delete it to start anew")
    return RunError(f"scans cannot be saved in {path or 'a temporary file'}: {error}")
