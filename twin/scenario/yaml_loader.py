"""The one YAML loader, for files and for values on the command line.

PyYAML parses; the values are built here, by the YAML 1.2 core schema. So `off` is a word, `010`
is ten and `3.5e2` is a number, and no tag can construct an object.
"""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from twin.errors import InputError

MAX_BYTES = 256_000
MAX_DEPTH = 32
MAX_NODES = 50_000

KeyPath = tuple[str, ...]

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_SPECIAL_FLOAT = re.compile(r"[-+]?\.(inf|nan)", re.IGNORECASE)
_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_BASED_INTEGER = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_ADVICE = {
    "'\\t'": "indent with spaces, not tabs",
    "expected ':'": "write each line as `key: value`, with a space after the colon",
}
"""By the words of PyYAML's error."""
_PLAIN_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("str", "seq", "map")}


@dataclass(frozen=True)
class LinedValue:
    """A value, and the line on which each key in it stands."""

    value: Any
    lines: dict[KeyPath, int]


def load_yaml(text: str | bytes, name: str) -> LinedValue:
    """Parse one document; `name` says where it came from, in errors."""
    if len(text) > MAX_BYTES:
        raise InputError(f"{name}: larger than {MAX_BYTES // 1000} kB, the limit for a scenario")
    builder = _Builder()
    try:
        node = yaml.compose(text, Loader=_Loader)
        return LinedValue(None if node is None else builder.build(node, ()), builder.lines)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        reason = ", ".join(filter(None, (error.context, error.problem)))
        advice = "".join(f"; {fix}" for fault, fix in _ADVICE.items() if fault in reason)
        raise InputError(f"{name}{line}: {reason}{advice}") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{name}: {error.reason} at {error.position}; save it as UTF-8") from error


def dump_yaml(value: Any) -> str:
    """Text that `load_yaml` reads back as the same value."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)


def _scalar(text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if _INTEGER.fullmatch(text):
        return int(text)
    if _BASED_INTEGER.fullmatch(text):
        return int(text, 0)
    if _SPECIAL_FLOAT.fullmatch(text):
        return float(text.replace(".", ""))
    return float(text) if _FLOAT.fullmatch(text) else text


def _refusal(problem: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=mark)


class _Loader(yaml.BaseLoader):
    """Stops at the depth limit while it parses, long before Python's own limit."""

    depth = 0

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        if self.depth > MAX_DEPTH:
            raise _refusal(f"nested more than {MAX_DEPTH} deep", self.get_mark())
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


@dataclass
class _Builder:
    """Counts nodes as aliases expand, which is what stops a YAML bomb."""

    lines: dict[KeyPath, int] = field(default_factory=dict)
    nodes: int = 0

    def build(self, node: yaml.Node, path: KeyPath) -> Any:
        self.nodes += 1
        if self.nodes > MAX_NODES or len(path) > MAX_DEPTH:
            limits = f"{MAX_NODES:,} values or {MAX_DEPTH} levels"
            raise _refusal(
                f"expands past the limit of {limits}; use fewer aliases", node.start_mark
            )
        if node.tag not in _PLAIN_TAGS:
            raise _refusal(f"a scenario takes no tags; remove {node.tag}", node.start_mark)
        if isinstance(node, yaml.ScalarNode):
            return node.value if node.style else _scalar(node.value)
        if isinstance(node, yaml.SequenceNode):
            return [self.build(item, (*path, str(n))) for n, item in enumerate(node.value)]
        mapping = {}
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _refusal("a key must be a word", key.start_mark)
            if key.value in mapping:
                raise _refusal(f"the key {key.value} is given twice; remove one", key.start_mark)
            self.lines[*path, key.value] = key.start_mark.line + 1
            mapping[key.value] = self.build(value, (*path, key.value))
        return mapping


class _Dumper(yaml.SafeDumper):
    """Quotes the words that YAML 1.2 would take for something else, and keeps numbers on a line."""

    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.Node:
        style = None if _scalar(text) == text else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def represent_row(self, row: list[Any]) -> yaml.Node:
        flat = not any(isinstance(item, dict | list) for item in row)
        return self.represent_sequence("tag:yaml.org,2002:seq", row, flow_style=flat)


_Dumper.add_representer(str, _Dumper.represent_text)
_Dumper.add_representer(list, _Dumper.represent_row)
