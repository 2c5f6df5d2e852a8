"""Keys that come from the page, which may name neither a file nor a server.

They are checked as they were written, since resolving a scenario already opens some files.
"""

from collections.abc import Callable, Mapping
from typing import Any

from twin.cnn.recipe import SHIPPED
from twin.errors import InputError
from twin.scenario.keys import file_keys
from twin.scenario.paths import NOTE
from twin.scenario.yaml_loader import KeyPath

NOT_FROM_THE_PAGE = {
    "address": "a server's address",
    "config": "a module on a server",
    NOTE: "a note of where files lie",
}
_INSTEAD = "name it in the scenario that you give to twin explore"

_Change = Callable[[KeyPath, str], str]


def with_files(keys: Mapping[str, Any], change: _Change) -> dict[str, Any]:
    """These keys with each text changed that names a file, in arms and an exam's scans too."""

    def of_files(path: KeyPath, text: str) -> str:
        names = _names(path)
        is_shipped_model = names[-1:] == ("model",) and text.lower() in SHIPPED
        is_file = names[-1:] == ("path",) or names[-2:] in file_keys()
        return change(path, text) if is_file and not is_shipped_model else text

    return dict(_with_texts(keys, of_files, ()))


def named_files(keys: Mapping[str, Any]) -> dict[KeyPath, str]:
    """Each text among these keys that names a file."""
    found: dict[KeyPath, str] = {}
    with_files(keys, found.setdefault)
    return found


def refuse_files(keys: Mapping[str, Any]) -> None:
    """Raise InputError for a key that names a file."""
    for path in named_files(keys):
        raise InputError(f"{'.'.join(path)}: the page takes no path; drop the file, or {_INSTEAD}")


def refuse_servers(keys: Mapping[str, Any]) -> None:
    """Raise InputError for a key that would reach beyond the twin."""

    def refuse(path: KeyPath, text: str) -> str:
        if what := NOT_FROM_THE_PAGE.get("".join(_names(path)[-1:])):
            raise InputError(f"{'.'.join(path)}: the page does not take {what}; {_INSTEAD}")
        return text

    _with_texts(keys, refuse, ())


def _with_texts(value: Any, change: _Change, path: KeyPath) -> Any:
    if isinstance(value, Mapping):
        return {
            key: _with_texts(entry, change, (*path, *key.split(".")))
            for key, entry in value.items()
        }
    if isinstance(value, list):
        return [_with_texts(entry, change, (*path, str(n))) for n, entry in enumerate(value)]
    return change(path, value) if isinstance(value, str) else value


def _names(path: KeyPath) -> KeyPath:
    return tuple(step.strip().lower() for step in path if not step.isdecimal())
