"""The modules that plug-in files become. Each is named for its code, so none can go stale."""

import hashlib
import sys
from contextlib import suppress
from pathlib import Path

from twin.errors import InputError

_PREFIX = "twin_plugin_"


def module_name(code: bytes) -> str:
    """The name of the module that this code makes."""
    return _PREFIX + hashlib.sha256(code).hexdigest()[:16]


def is_plugin_file(module: str) -> bool:
    """Whether a module came from `--plugin`, and not from an installed package."""
    return module.startswith(_PREFIX)


def file_of(module: str) -> tuple[Path, bytes]:
    """A plug-in file and its code, for another process to run."""
    path = Path(str(sys.modules[module].__file__))
    with suppress(OSError):
        if module_name(code := path.read_bytes()) == module:
            return path, code
    raise InputError(
        f"{path} has changed since it was loaded, or is not on this computer; name it as a "
        "plug-in again, or install it as a package"
    )
