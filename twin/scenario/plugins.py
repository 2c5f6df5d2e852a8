"""Users' own kinds: settings classes from a Python file, or from an installed package."""

import inspect
import sys
import traceback
from collections.abc import Iterable
from functools import cache
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType

from twin.errors import InputError
from twin.plugin_modules import is_plugin_file, module_name
from twin.scenario.model import SECTIONS

ENTRY_POINT_GROUP = "pmc_twin.plugins"


def load_plugins(paths: Iterable[str | Path] = ()) -> None:
    """Add the kinds of every installed plug-in, and of these files. It runs their code."""
    _load_installed()
    for path in map(Path, paths):
        try:
            code = path.read_bytes()
        except OSError as error:
            raise InputError(f"--plugin {path}: {error.strerror}") from error
        load_plugin_code(code, str(path))


def load_plugin_code(code: bytes, name: str) -> None:
    """Add the kinds of one file's bytes. The same bytes run only once in a process."""
    key = module_name(code)
    if key not in sys.modules:
        module = sys.modules[key] = ModuleType(key)
        module.__file__ = name
        try:
            exec(compile(code, name, "exec"), vars(module))
        except Exception as error:
            del sys.modules[key]
            lines = [
                f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == name
            ]
            where = f"{name}, line {lines[-1]}" if lines else name
            raise InputError(f"{where}: {type(error).__name__}: {error}") from error
    _add_kinds(sys.modules[key], name)


@cache
def _load_installed() -> None:
    for entry in entry_points(group=ENTRY_POINT_GROUP):
        try:
            plugin = entry.load()
        except Exception as error:
            raise InputError(f"the installed plug-in {entry.value} fails: {error}") from error
        _add_kinds(plugin, entry.value)


def _add_kinds(plugin: ModuleType | type, name: str) -> None:
    classes = [plugin] if isinstance(plugin, type) else vars(plugin).values()
    home = plugin.__module__ if isinstance(plugin, type) else plugin.__name__
    found = [
        (kinds, model)
        for model in classes
        if isinstance(model, type) and model.__module__ == home and not inspect.isabstract(model)
        for kinds in SECTIONS.values()
        if issubclass(model, kinds.base)
    ]
    if not found:
        bases = ", ".join(kinds.base.__name__ for kinds in SECTIONS.values())
        raise InputError(f"{name} defines no kind; it needs a complete subclass of one of: {bases}")
    for kinds, model in found:
        kind = model.model_fields["kind"].default  # type: ignore[attr-defined]
        if not isinstance(kind, str) or kind != kind.lower():
            raise InputError(f'{name}: {model.__name__} needs a lower-case `kind: str = "name"`')
        taken = kinds.table.get(kind, model)
        if taken is not model and not is_plugin_file(taken.__module__):
            raise InputError(f"{name}: the kind '{kind}' exists already; give it another name")
        kinds.table[kind] = model
