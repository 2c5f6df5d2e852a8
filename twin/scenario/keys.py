"""Which keys exist where, for the messages that suggest one."""

from collections.abc import Iterator
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from twin.kinds import Kinds
from twin.scenario.model import Scenario
from twin.scenario.yaml_loader import KeyPath

_DEEPEST = 4


def known_keys() -> dict[KeyPath, list[str]]:
    """Every key's path, with the kinds of its section that have it. List indices are left out."""
    found: dict[KeyPath, list[str]] = {}

    def visit(kind: str, model: type[BaseModel], path: KeyPath) -> None:
        for name, field in model.model_fields.items():
            kinds = found.setdefault((*path, name), [])
            if kind not in kinds:
                kinds.append(kind)
                for inner in models_of(field) if len(path) < _DEEPEST else ():
                    visit(*inner, (*path, name))

    visit("", Scenario, ())
    return found


def models_of(field: FieldInfo) -> Iterator[tuple[str, type[BaseModel]]]:
    """The kinds that a key takes, with their settings; nothing if it takes plain values."""
    return _models_in([field.annotation, *field.metadata])


def _models_in(hints: Any) -> Iterator[tuple[str, type[BaseModel]]]:
    table = next((hint.table for hint in hints if isinstance(hint, Kinds)), None)
    if table is not None:
        yield from table.items()
        return
    for hint in hints:
        if get_args(hint):
            yield from _models_in(get_args(hint))
        elif isinstance(hint, type) and issubclass(hint, BaseModel):
            kind = hint.model_fields.get("kind")
            yield (kind.default if kind and isinstance(kind.default, str) else ""), hint
