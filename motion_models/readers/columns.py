"""Any table of the head's poses, through a mapping from quantities and units to its columns."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from motion_models.motion import MotionError
from motion_models.readers.realignment import OVERRIDE, imbalance, is_balanced
from motion_models.readers.samples import Samples, from_quaternions, turn_and_shift
from motion_models.readers.table import Table, named_table, unnamed_table
from motion_models.readers.text import read_lines

_SHIFTS, _TURNS, _QUATERNION = ("x", "y", "z"), ("rx", "ry", "rz"), ("qx", "qy", "qz", "qw")
# To seconds, millimetres and radians. The first unit of each is that of the product's own format.
_UNITS: dict[str, dict[str, float]] = {
    "time": {"_s": 1, "_ms": 1e-3, "_us": 1e-6, "_ns": 1e-9},
    **{name: {"_mm": 1, "_um": 1e-3, "_cm": 10, "_m": 1000} for name in _SHIFTS},
    **{name: {"_deg": math.pi / 180, "_rad": 1} for name in _TURNS},
    **{name: {"": 1} for name in _QUATERNION},
}
KEYS = {name + unit: (name, size) for name in _UNITS for unit, size in _UNITS[name].items()}

Columns = Mapping[str, str | int]


def completed(columns: Columns, timed: bool) -> dict[str, str | int]:
    """The mapping in a fixed order, with the product's own names for what it leaves out."""
    given: dict[str, str] = {}
    for key in columns:
        if key not in KEYS:
            alike = [known for known in KEYS if KEYS[known][0] == key.lower().split("_")[0]]
            raise ValueError(f"unknown key '{key}'; choose from: {', '.join(alike or KEYS)}")
        if given.setdefault(KEYS[key][0], key) != key:
            raise ValueError(f"{given[KEYS[key][0]]} and {key} are the same quantity; keep one")
    has_quaternion = not given.keys().isdisjoint(_QUATERNION)
    if has_quaternion and not given.keys().isdisjoint(_TURNS):
        raise ValueError("give either angles or a quaternion, not both")
    names = [*_SHIFTS, *(_QUATERNION if has_quaternion else _TURNS)]
    names += ["time"] if timed or "time" in given else []
    keys = [given.get(name, name + next(iter(_UNITS[name]))) for name in names]
    whole = {key: columns.get(key, key) for key in keys}
    if len({type(column) for column in whole.values()}) > 1:
        raise ValueError(f"give a number for each of {', '.join(keys)}, or use names alone")
    if len(set(whole.values())) < len(whole):
        raise ValueError("one column is named for two quantities")
    return whole


def read(path: Path, columns: Columns, turn_order: str, check: bool) -> Samples:
    """The samples under a `completed` mapping. A row with no pose at all is a dropout."""
    table, indices = _find(path, list(columns.values()))
    values = table.numbers(indices, allow_missing=True) * [KEYS[key][1] for key in columns]
    end = 7 if "qw" in columns else 6
    missing = np.isnan(values)
    lost = np.asarray(missing[:, :end].all(axis=1))
    missing[lost, :end] = False
    table.refuse_where(missing, indices, "has no value")
    values[lost, :end] = [0, 0, 0, 0, 0, 0, 1][:end]

    shifts_mm, turns = values[:, :3], values[:, 3:end]
    if end == 7:
        poses = from_quaternions(table, turns, shifts_mm)
    else:
        poses = turn_and_shift(turn_order, turns, shifts_mm)
    turns_rad = 2 * turns[:, :3] * np.sign(turns[:, 3:]) if end == 7 else turns
    if check and not is_balanced(ratio := imbalance(turns_rad[~lost], shifts_mm[~lost])):
        raise MotionError(
            f"{path}: the turns, as in {table.label(indices[3])}, move the scalp {ratio:.2g} times "
            f"as far as the shifts, as in {table.label(indices[0])}, which is implausible for a "
            f"head. Check the units in `columns`. {OVERRIDE}"
        )
    return Samples(poses, table.lines, values[:, end] if len(columns) > end else None, lost)


def _find(path: Path, wanted: list[str | int]) -> tuple[Table, list[int]]:
    lines = read_lines(path)
    if numbers := [column for column in wanted if isinstance(column, int)]:
        numbered = unnamed_table(path, lines)
        if max(numbers) > numbered.width:
            raise MotionError(f"{path} has {numbered.width} columns, so no column {max(numbers)}")
        return numbered, [number - 1 for number in numbers]
    names = list(map(str, wanted))
    table = named_table(path, lines, names)
    if table is None:
        raise MotionError(
            f"{path} has no header with the columns {', '.join(names)}; set the format that it "
            "has, or name its own columns in `columns`"
        )
    return table, [table.column(name) for name in names]
