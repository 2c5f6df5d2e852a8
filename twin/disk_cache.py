"""Arrays that do not depend on the subject, kept on disk for the next process.

An entry is named by a hash of the function, its arguments, the project's source, the libraries'
versions and the kind of processor. It is only ever a shortcut: one that is missing or fails its
checksum is computed again, and one that cannot be written is left out.
"""

import hashlib
import os
import sys
import uuid
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cache, wraps
from importlib.metadata import version
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from twin.threads import one_thread

Arrays = dict[str, NDArray[Any]]
P = ParamSpec("P")
R = TypeVar("R", bound=NDArray[Any] | Mapping[str, NDArray[Any]])

MAX_BYTES = 2_000_000_000
_ROOT = Path(__file__).parents[1]
_PACKAGES = ("twin", "motion_models", "sequences", "policies")
_LIBRARIES = ("numpy", "scipy", "numba", "finufft", "scikit-image")
_SUFFIX = ".twin-arrays"
_LONE = ""
"""The name of a result that is one array."""


class _NoKeyError(Exception):
    """A result must not be kept, because it is private or no key says what it depends on."""


def on_disk(function: Callable[P, R]) -> Callable[P, R]:
    """Keep the results of a pure function that returns an array, or a dict of arrays by name.

    The arrays are C-ordered and read-only, whether they were computed or read. Arguments are keyed
    by value: numbers, text, arrays, tuples, lists, dicts, and the project's dataclasses and
    settings. An object with a `cache_key` is keyed by that instead. Nothing is kept if a
    `cache_key` is None, as that of a user's head is, or if an argument is of any other type, such
    as a path or a plug-in's class.
    """

    @wraps(function)
    def kept(*arguments: P.args, **keywords: P.kwargs) -> R:
        path = _entry((function.__module__, function.__qualname__, arguments, keywords))
        arrays = _read(path) if path else None
        if arrays is None:
            with one_thread():
                result = function(*arguments, **keywords)
            named = result if isinstance(result, Mapping) else {_LONE: result}
            arrays = {name: np.asarray(array, order="C").view() for name, array in named.items()}
            if path:
                with suppress(OSError):
                    _write(path, arrays)
        for array in arrays.values():
            array.flags.writeable = False
        return cast(R, arrays.get(_LONE, arrays))

    return kept


def cache_folder() -> Path | None:
    """The folder that `TWIN_CACHE` names, none if that is `off`, and by default the user's."""
    from platformdirs import user_cache_dir

    name = os.environ.get("TWIN_CACHE") or user_cache_dir("pmc-twin", appauthor=False)
    folder = os.path.expanduser(name)  # noqa: PTH111 - It leaves the ~ of a user with no home.
    return None if name.lower() == "off" or folder.startswith("~") else Path(folder)


def _entry(call: object) -> Path | None:
    """The file for the result of a call, if it may be kept."""
    if folder := cache_folder():
        with suppress(_NoKeyError, OSError, ImportError):
            digest = hashlib.sha256()
            for part in _parts(call):
                digest.update(b"%d:%b" % (len(part), part))
            digest.update(_code_digest())
            return folder / (digest.hexdigest()[:40] + _SUFFIX)
    return None


def _parts(value: Any) -> Iterator[bytes]:
    """A value's type and content, so that only equal values give equal parts."""
    kind = type(value)
    is_ours = kind.__module__.partition(".")[0] in _PACKAGES
    yield f"{kind.__module__}.{kind.__qualname__}".encode()
    if value is None or kind in (bool, int, float, complex, str, bytes):
        yield repr(value).encode()
    elif isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        yield f"{value.dtype} {value.shape}".encode()
        yield value.tobytes()
    elif is_ours and hasattr(value, "cache_key"):
        if value.cache_key is None:
            raise _NoKeyError
        yield from _parts(value.cache_key)
    elif is_ours and isinstance(value, BaseModel):
        yield from _parts(dict(value))
    elif is_ours and is_dataclass(value):
        yield from _parts([getattr(value, field.name) for field in fields(value)])
    elif kind is dict:
        yield from _parts(list(value.items()))
    elif kind in (tuple, list) or (is_ours and isinstance(value, tuple)):
        yield b"%d" % len(value)
        for item in value:
            yield from _parts(item)
    else:
        raise _NoKeyError


def _code_digest() -> bytes:
    """All that a result depends on beside its arguments."""
    import psutil

    # A file that was edited since this process began may not be the code that it runs.
    changed = max(max(status.st_mtime, status.st_ctime) for status in map(os.stat, _sources()))
    if changed > psutil.Process().create_time():
        raise _NoKeyError
    return _installation_digest()


@cache
def _sources() -> list[Path]:
    """The project's modules and the arrays that it ships."""
    paths = (path for package in _PACKAGES for path in (_ROOT / package).rglob("*.*"))
    return sorted(path for path in paths if path.suffix in (".py", ".npz"))


@cache
def _installation_digest() -> bytes:
    """The last digits of a sum also depend on NumPy's BLAS and the processor's instructions."""
    machine = sys.version, list(map(version, _LIBRARIES)), np.show_config(mode="dicts")
    digest = hashlib.sha256(repr(machine).encode())
    for path in _sources():
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.digest()


def _read(path: Path) -> Arrays | None:
    """An entry is a run of `.npy` records: the names, each array, and the checksum."""
    try:
        with path.open("rb") as file:
            arrays = {name: np.load(file) for name in np.load(file).tolist()}
            if np.load(file) != _checksum(path, arrays):
                return None
    except Exception:  # Damaged bytes can raise nearly anything in NumPy's parser.
        return None
    with suppress(OSError):
        os.utime(path)  # It is the last to be evicted.
    return arrays


def _write(path: Path, arrays: Arrays) -> None:
    """Other processes see the whole entry or none of it."""
    size = sum(array.nbytes for array in arrays.values())
    if size > MAX_BYTES // 8:
        return
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    _evict(path.parent, MAX_BYTES - size)
    draft = path.with_stem(f"draft-{uuid.uuid4().hex}")
    try:
        with draft.open("xb") as file:
            for record in (np.array(list(arrays), str), *arrays.values(), _checksum(path, arrays)):
                np.save(file, np.asarray(record), allow_pickle=False)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _checksum(path: Path, arrays: Arrays) -> int:
    """It covers the entry's name, so that one entry cannot pass for another."""
    layout = [(name, a.dtype.str, a.shape, a.flags.c_contiguous) for name, a in arrays.items()]
    checksum = zlib.crc32(repr((path.name, layout)).encode())
    for array in arrays.values():
        checksum = zlib.crc32(array.reshape(-1).view(np.uint8).data, checksum)
    return checksum


def _evict(folder: Path, room: int) -> None:
    """Delete the entries that were used longest ago, and killed processes' drafts among them."""
    entries = []
    for entry in os.scandir(folder):
        if entry.name.endswith(_SUFFIX):
            with suppress(FileNotFoundError):  # Another process has just evicted it.
                status = entry.stat()
                entries.append((status.st_mtime_ns, status.st_size, entry.name))
    for _, size, name in sorted(entries, reverse=True):
        room -= size
        if room < 0:
            (folder / name).unlink(missing_ok=True)
