"""A study's own copies of its input files, so that the bytes it hashed are the bytes it uses."""

import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from twin.errors import INPUT_ERRORS, InputError
from twin.storage.drafts import draft_in
from twin.storage.results import sha256_of

S = TypeVar("S", bound=BaseModel)


@dataclass(frozen=True)
class InputCopies:
    """The copies keep the files' tree of folders, so sidecars are found as before."""

    root: Path
    hashes: dict[str, str] = field(default_factory=dict)

    def are_stale(self, hashes: Mapping[str, str]) -> bool:
        """Whether a file that was copied now has another hash, or is gone."""
        return any(
            hashes[path] != digest if path in hashes else not Path(path).exists()
            for path, digest in self.hashes.items()
        )

    def add(self, hashes: Mapping[str, str]) -> None:
        """Copy the files that have these hashes."""
        for path in hashes.keys() - self.hashes.keys():
            copy = self.place_of(path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if sha256_of(shutil.copyfile(path, copy)) != hashes[path]:
                raise InputError(f"{path} is still being written; start again when it is whole")
            self.hashes[path] = hashes[path]

    def clear(self) -> None:
        """Delete every copy."""
        self.hashes.clear()
        for folder in self.root.iterdir():
            shutil.rmtree(folder) if folder.is_dir() else folder.unlink()

    def place_of(self, path: str | Path) -> Path:
        """Where the copy of a file, or of a folder, lies."""
        return self.root.joinpath(*Path(os.path.abspath(path)).parts[1:])  # noqa: PTH100

    def read(self, path: str, digest: str) -> bytes:
        """The bytes of an input file, as they were when the study started."""
        return self.place_of(path).read_bytes()

    def used_by(self, settings: S) -> S:
        """These settings, reading the copies."""
        return settings.model_copy(update={key: self._moved(value) for key, value in settings})

    def _moved(self, value: Any) -> Any:
        if isinstance(value, Path):
            return self.place_of(value)
        if isinstance(value, tuple):
            return tuple(map(self._moved, value))
        return self.used_by(value) if isinstance(value, BaseModel) else value


@contextmanager
def input_copies() -> Iterator[InputCopies]:
    """A place for copies. Errors in the block name the files, not the copies."""
    with draft_in(Path(tempfile.gettempdir())) as root:
        root.chmod(0o700)
        try:
            yield InputCopies(root)
        except INPUT_ERRORS as error:
            error.args = (str(error).replace(str(root), ""),)
            raise
