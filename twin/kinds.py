"""Tables that turn a section's `kind` into its settings."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any, Generic, TypeVar

from pydantic import GetCoreSchemaHandler, ValidationInfo
from pydantic_core import core_schema

from motion_models.settings import Settings, unknown

S = TypeVar("S")

OFF = ("none", "off", False)
"""How a part is turned off. Most YAML libraries read `off` as false."""


def as_section(value: Any) -> Any:
    """What was written for a section that can be turned off, or None if it is off."""
    if isinstance(value, dict) and str(value.get("kind", "")).lower() in OFF:
        # A key that is set on top of `none` turns the section on again.
        return {key: entry for key, entry in value.items() if key != "kind"} or None
    if value is False or (isinstance(value, str) and value.lower() in OFF):
        return None
    if value is not None and not isinstance(value, dict | Settings):
        raise ValueError("must be none, or a mapping of keys; {} takes the defaults")
    return value


class Kinds(Generic[S]):
    """The kinds of one section. `Annotated[Base, kinds]` is a field that takes any of them.

    A bare word stands for `{kind: word}`, and a mapping with no `kind` is of the default kind.
    Settings whose module imports the table's own are named in it as `module:Class`.
    """

    def __init__(self, base: type[Any], default: str, table: dict[str, Any]) -> None:
        self.base, self.default, self._table = base, default, table

    @property
    def table(self) -> dict[str, type[Any]]:
        """The settings of each kind. Plug-ins add theirs."""
        for kind, model in self._table.items():
            if isinstance(model, str):
                self._table[kind] = resolve_name(model)
        return self._table

    def with_default(self, default: str) -> "Kinds[S]":
        """These kinds, for a key that has another default."""
        return Kinds(self.base, default, self._table)

    def parse(self, value: Any, context: Any = None) -> S:
        """The settings that a bare word or a mapping describes."""
        if isinstance(value, self.base):
            return value  # type: ignore[no-any-return]
        keys = {"kind": value} if isinstance(value, str) else value
        if not isinstance(keys, Mapping):
            raise ValueError(f"give a mapping of keys, or one of: {', '.join(self.table)}")
        kind = self._kind_of(keys)
        if (model := self.model_of(keys)) is None:
            raise ValueError(f"{unknown('kind', kind, self._table)}; or add its --plugin")
        settings: S = model.model_validate({**keys, "kind": kind}, context=context)
        return settings

    def model_of(self, keys: Mapping[str, Any]) -> type[Any] | None:
        """The settings of the kind that these keys name, if there is one."""
        model = self._table.get(self._kind_of(keys))  # The other kinds' modules stay unloaded.
        return resolve_name(model) if isinstance(model, str) else model

    def _kind_of(self, keys: Mapping[str, Any]) -> str:
        kind = str(keys.get("kind", self.default)).lower()
        return "none" if kind in ("off", "false") and "none" in self._table else kind

    def __get_pydantic_core_schema__(
        self, source: Any, handler: GetCoreSchemaHandler
    ) -> core_schema.CoreSchema:
        def validate(value: Any, info: ValidationInfo) -> S:
            return self.parse(value, info.context)

        def dump(value: Settings, info: core_schema.SerializationInfo) -> Any:
            return value.model_dump(mode=info.mode)

        return core_schema.with_info_plain_validator_function(
            validate,
            serialization=core_schema.plain_serializer_function_ser_schema(dump, info_arg=True),
        )

    def __get_pydantic_json_schema__(self, schema: Any, handler: Any) -> dict[str, Any]:
        # Plug-ins can add kinds later, so `twin.scenario.schema` fills this in when it is asked.
        return {"x-kinds": self.base.__name__}
