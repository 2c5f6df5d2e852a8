"""The JSON Schema of a scenario file, for editors."""

import ast
import inspect
import textwrap
from functools import cache
from itertools import pairwise
from typing import Any, cast

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from twin.kinds import OFF, Kinds
from twin.scenario.model import SECTIONS, Scenario

_DOTTED_KEYS: dict[str, Any] = {r"^[a-z_]+\.": {}}


def descriptions(model: type[BaseModel]) -> dict[str, str]:
    """The docstring under each field, or under the field that it overrides.

    pydantic would read them whenever a class is defined, which is a third of a check's time.
    """
    classes = reversed(model.__mro__[: model.__mro__.index(BaseModel)])
    return {name: text for cls in classes for name, text in own_descriptions(cls).items()}


@cache
def own_descriptions(cls: type) -> dict[str, str]:
    """The docstring under each field that this class itself defines."""
    try:
        (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    except (OSError, TypeError):  # A class that was typed in, and has no file.
        return {}
    found = {}
    for statement, below in pairwise(cast(ast.ClassDef, definition).body):
        match statement, below:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = inspect.cleandoc(text)
    return found


class _Described(GenerateJsonSchema):
    def model_schema(self, schema: ModelSchema) -> dict[str, Any]:
        generated = super().model_schema(schema)
        for name, text in descriptions(schema["cls"]).items():
            generated["properties"].get(name, {}).setdefault("description", text)
        return generated


def json_schema() -> dict[str, Any]:
    """Every section takes a bare word, or a mapping of one kind's keys."""
    definitions: dict[str, Any] = {}
    schema = _schema_of(Scenario, definitions)
    for kinds in SECTIONS.values():
        definitions[kinds.base.__name__] = _section(kinds, definitions)
    for name in ("image", "b0", "exam"):
        schema["properties"][name] = {"anyOf": [{"enum": list(OFF)}, schema["properties"][name]]}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "patternProperties": _DOTTED_KEYS,
        "$defs": definitions,
    }


def _section(kinds: Kinds[Any], definitions: dict[str, Any]) -> dict[str, Any]:
    choices: list[dict[str, Any]] = [{"enum": list(kinds.table)}]
    if "none" in kinds.table:
        choices.append({"enum": list(OFF)})
    for kind, model in kinds.table.items():
        schema = _schema_of(model, definitions)
        schema["properties"]["kind"] = {"const": kind}
        # Presets fill in keys that their class requires, so only the loader can tell what lacks.
        # Latency keys with no `kind` amend the method's own default, whatever its kind.
        optional = kind == kinds.default or kinds is SECTIONS["registration.latency"]
        choices.append(schema | {"title": kind, "required": [] if optional else ["kind"]})
    return {"anyOf": choices}


def _schema_of(model: type[BaseModel], definitions: dict[str, Any]) -> dict[str, Any]:
    schema: dict[str, Any] = _linked(model.model_json_schema(schema_generator=_Described))
    definitions |= schema.pop("$defs", {})
    return schema


def _linked(node: Any) -> Any:
    """Point each placeholder that `Kinds` leaves at its section's definition."""
    if isinstance(node, list):
        return [_linked(entry) for entry in node]
    if not isinstance(node, dict):
        return node
    linked = {key: _linked(value) for key, value in node.items()}
    if "x-kinds" in linked:
        linked["$ref"] = f"#/$defs/{linked.pop('x-kinds')}"
    return linked
