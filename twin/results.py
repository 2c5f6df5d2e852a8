"""`CommandResult`, which every command gives: a summary, tables, arrays and other files.

A study computes values and returns them. It writes no file, and knows nothing of reports:

    return CommandResult(
        summary,  # A TypedDict that starts with `heading("optimise")`.
        tables={"scans": pieces_of_scans, "statistics": statistics, "designs": designs},
        arrays={"image_plots": {"subject": np.array(3), "0.1.axial": plane}},
        files={"best.yaml": lambda folder: dump_yaml(keys_relative_to(folder))},
        attributes={"best": scenario},
        files_read=inputs,
    )

Its function in `twin.api` then adds the verdict with `twin.report.documents.with_verdict`, and
calls `save`. A report reads only what is saved, so a result that was loaded gives the same report
as one that was just computed.
"""

import shutil
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, Protocol, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from twin.errors import InputError
from twin.storage import results as storage

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from twin.report.document import Document


class Writable(Protocol):
    """An object that has a file format of its own, such as a network's weights."""

    def write(self, path: Path) -> None:
        """Write the object to this file."""


class MissingTable(AttributeError):
    """A result was asked for a table or an attribute that it lacks."""


Summary = TypeVar("Summary", bound=Mapping[str, Any], covariant=True)
Table: TypeAlias = "pd.DataFrame | Callable[[], Iterable[pd.DataFrame]]"
"""A table, or a function that gives it in pieces. Those are made when needed, one at a time."""
Arrays: TypeAlias = Mapping[str, NDArray[Any]]
File: TypeAlias = str | Callable[[Path], str] | Path | NDArray[Any] | Writable
"""Text, a function that gives the text for the final folder, a file to copy, or an object."""


@dataclass(frozen=True, eq=False, repr=False)
class CommandResult(Generic[Summary]):
    """The results of a command. Tables and `attributes` are read by name, as in `study.scans`."""

    summary: Summary
    """What `summary.json` holds."""
    _: KW_ONLY
    tables: Mapping[str, Table] = field(default_factory=dict)
    """Each table is saved as `NAME.csv`."""
    arrays: Mapping[str, Arrays] = field(default_factory=dict)
    """Each group of arrays is saved as `NAME.npz`."""
    files: Mapping[str, File] = field(default_factory=dict)
    """Other files, by their whole names."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    """Objects for Python callers, such as a search's `best` scenario. They are not saved."""
    files_read: Sequence[str | Path] = ()
    """The command's inputs, which saving must not replace."""
    folder: Path | None = None
    """Where a study kept its journal and its results, or where the result was loaded from."""

    def __getattr__(self, name: str) -> Any:
        own = vars(self)  # Empty while the result is being unpickled.
        if name in own.get("attributes", ()):
            return self.attributes[name]
        if name not in own.get("tables", ()):
            raise MissingTable(f"this result has no table or attribute '{name}'")
        import pandas as pd

        table = self.tables[name]
        own[name] = pd.concat(table(), ignore_index=True) if callable(table) else table
        return own[name]

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self.tables, *self.attributes]

    def document(self) -> "Document":
        """What the terminal, the report and a notebook show of this result."""
        from twin.report.documents import document_of

        return document_of(self)

    @property
    def plots(self) -> Mapping[str, "Figure"]:
        """The report's plots by name, as matplotlib figures."""
        return self.document().plots

    def one_page(self) -> str:
        """The text of `one-page.html`, which compare, size and optimise write."""
        from twin.report.page import one_page_html

        if (sheet := self.document().sheet) is None:
            raise InputError(
                "this result has no one page; compare, size and optimise give one, unless an "
                "earlier release saved them"
            )
        return one_page_html(sheet)

    def __repr__(self) -> str:
        document = self.document()
        return f"<{document.label or document.title}>"

    def _repr_html_(self) -> str:
        from twin.report.page import notebook_html

        return notebook_html(self.document())

    def save(self, folder: str | Path, force: bool = False, finishes_study: bool = False) -> Path:
        """Write the folder of results, whole or not at all, and return its path.

        With `finishes_study`, the folder may hold the journal of the study that gave this result.
        """
        storage.spare_inputs(folder := Path(folder), self.files_read)
        with storage.new_folder(folder, force, finishes_study) as draft:
            self.write(draft, folder)
        return folder

    def write(self, draft: Path, folder: Path) -> None:
        """Write every file, the report too, into a draft that will become `folder`."""
        from twin.report.page import write_page

        storage.write_summary(draft, self.summary)
        for name, table in self.tables.items():
            for n, piece in enumerate(table() if callable(table) else [table]):
                storage.write_csv(piece, draft / f"{name}.csv", append=n > 0)
        for name, arrays in self.arrays.items():
            np.savez_compressed(draft / f"{name}.npz", **cast(Any, arrays))
        for name, file in self.files.items():
            _write_file(file(folder) if callable(file) else file, draft / name)
        write_page(self.document(), draft)

    @classmethod
    def load(cls, folder: Path) -> "CommandResult[Any]":
        """Read what `write` wrote. Tables are read when they are asked for."""
        summary = storage.read_summary(folder)
        tables: dict[str, Table] = {}
        arrays: dict[str, Arrays] = {}
        files: dict[str, File] = {}
        for path in storage.data_files(folder):
            if path.suffix == ".csv":
                tables[path.stem] = partial(_in_one_piece, path)
            elif path.suffix == ".npz":
                arrays[path.stem] = storage.read_arrays(path)
            else:
                files[path.name] = _read_file(path)
        return CommandResult(summary, tables=tables, arrays=arrays, files=files, folder=folder)


def _in_one_piece(path: Path) -> list["pd.DataFrame"]:
    return [storage.read_csv(path)]


def _write_file(content: str | Path | NDArray[Any] | Writable, path: Path) -> None:
    match content:
        case str():
            path.write_text(content, encoding="utf-8")
        case Path():
            shutil.copyfile(content, path)
        case np.ndarray():
            np.save(path, content)
        case _:
            content.write(path)


def _read_file(path: Path) -> File:
    """Scenarios and arrays, which reports show, are read. Any other file stays where it is."""
    if path.suffix == ".yaml":
        return path.read_text(encoding="utf-8")
    return np.asarray(np.load(path)) if path.suffix == ".npy" else path
