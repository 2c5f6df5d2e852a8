"""The plug-ins that a study uses: workers need their code, and results their hashes."""

import hashlib
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from twin.errors import InputError
from twin.kinds import PLUGIN_PREFIX

_OURS = ("twin", "motion_models", "sequences", "policies")


def plugins_of(scenarios: Iterable[BaseModel]) -> tuple[dict[str, bytes], dict[str, str]]:
    """The code of each plug-in file in use, and the SHA-256 of every plug-in, installed or not."""
    files, hashes = {}, {}
    for module in sorted({name for scenario in scenarios for name in _foreign_modules(scenario)}):
        path = getattr(sys.modules.get(module), "__file__", None)
        if module == "__main__" or path is None:
            raise InputError(
                "a kind that is defined in a script or a notebook cannot reach the workers; "
                "move it to a file of its own, and name that file in `plugins`"
            )
        code = Path(path).read_bytes()
        digest = hashlib.sha256(code).hexdigest()
        if not module.startswith(PLUGIN_PREFIX):
            hashes[module] = digest
        elif digest.startswith(module.removeprefix(PLUGIN_PREFIX)):
            files[path], hashes[path] = code, digest
        else:
            raise InputError(f"{path} has changed since it was loaded; name it in `plugins` again")
    return files, hashes


def _foreign_modules(value: object) -> Iterator[str]:
    if isinstance(value, BaseModel):
        if type(value).__module__.split(".")[0] not in _OURS:
            yield type(value).__module__
        value = [entry for _, entry in value]
    if isinstance(value, list | tuple):
        for entry in value:
            yield from _foreign_modules(entry)
