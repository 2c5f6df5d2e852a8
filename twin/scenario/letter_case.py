"""Keys and fixed words may be written in any letter case. Users' own names keep theirs."""

from collections.abc import Mapping
from functools import cache
from typing import Any

from twin.errors import InputError
from twin.scenario.keys import known_words

_words = cache(known_words)


def folded(value: Any, name: str, key: str = "") -> Any:
    """Plain data with the product's keys and words in lower case. `name` is for errors."""
    if isinstance(value, list | tuple):
        return [folded(entry, name) for entry in value]
    if isinstance(value, str) and value != value.lower():
        return value.lower() if value.lower() in _words().get(key.split(".")[-1], ()) else value
    if not isinstance(value, Mapping):
        return value
    mapping = {}
    for written, entry in value.items():
        inner = str(written) if key == "arms" else _key(str(written))
        if inner in mapping:
            raise InputError(f"{name}: the key {inner} is given twice; remove one")
        mapping[inner] = folded(entry, name, "" if key == "arms" else inner)
    return mapping


def _key(written: str) -> str:
    lower = written.lower()
    return lower if lower != written and _words().keys() >= {*lower.split(".")} else written
