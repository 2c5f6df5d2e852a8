"""Six unnamed columns from fMRI realignment, and whether they can be what they are said to be."""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motion_models.motion import MotionError
from motion_models.poses import Floats
from motion_models.readers.table import Table, unnamed_table
from motion_models.readers.text import read_lines, refusal
from motion_models.scores import RADIUS_MM

MAX_TURN_DEG = 40
# Between samples, real heads turn (in mm on the sphere) about as far as they shift. A wrong unit
# changes that ratio 57-fold, and a wrong order far more.
MAX_IMBALANCE = 15
OVERRIDE = "If the file is right, set check_plausible: false (--no-check-plausible)"


@dataclass(frozen=True)
class _Layout:
    widths: tuple[int, ...]
    turns_first: bool
    in_degrees: bool

    def split(self, six: Floats) -> tuple[Floats, Floats]:
        turns, shifts = (six[:, :3], six[:, 3:]) if self.turns_first else (six[:, 3:], six[:, :3])
        return np.radians(turns) if self.in_degrees else turns, shifts


_LAYOUTS = {
    "fsl": _Layout((6,), turns_first=True, in_degrees=False),
    "spm": _Layout((6,), turns_first=False, in_degrees=False),
    "afni": _Layout((6, 9), turns_first=True, in_degrees=True),
    "hcp": _Layout((12, 6), turns_first=False, in_degrees=True),
}


def read_six(path: Path, name: str, check: bool) -> tuple[Floats, Floats, list[int]]:
    """The three turns in radians and the three shifts, in the file's order, and their lines."""
    table = unnamed_table(path, read_lines(path))
    layout = _LAYOUTS[name]
    if table.width not in layout.widths:
        fits = [other for other in _LAYOUTS if table.width in _LAYOUTS[other].widths]
        mend = f"try format {fits[0]}" if fits else "check the format, or name them in `columns`"
        widths = " or ".join(map(str, layout.widths))
        cause = f"{table.width} columns, where format {name} has {widths}; {mend}"
        raise refusal(path, table.lines[0], cause)
    first = 1 if table.width == 9 else 0  # AFNI's longer form leads with the volume's index.
    six = table.numbers(range(first, first + 6))
    if check:
        _check(table, name, six, first)
    return *layout.split(six), table.lines


def imbalance(turns_rad: Floats, shifts_mm: Floats) -> float:
    """The usual turn between samples over the usual shift, or 1 with too little to tell."""
    steps = np.abs(np.diff(np.hstack([RADIUS_MM * turns_rad, shifts_mm]), axis=0))
    if len(steps) < 9 or not (steps > 1e-9).any(axis=0).all():
        return 1
    turn, shift = np.median(steps.reshape(-1, 2, 3).sum(axis=2), axis=0)
    return float(turn / shift) if min(turn, shift) > 1e-9 else 1


def is_balanced(ratio: float) -> bool:
    """Whether a head could give this `imbalance`."""
    return 1 / MAX_IMBALANCE <= ratio <= MAX_IMBALANCE


def _is_plausible(turns_rad: Floats, shifts_mm: Floats) -> bool:
    small = np.abs(turns_rad).max() <= math.radians(MAX_TURN_DEG)
    return bool(small) and is_balanced(imbalance(turns_rad, shifts_mm))


def _check(table: Table, name: str, six: Floats, first: int) -> None:
    layout = _LAYOUTS[name]
    turns, shifts = layout.split(six)
    if _is_plausible(turns, shifts):
        return
    row, axis = divmod(int(np.abs(turns).argmax()), 3)
    column = first + axis + (0 if layout.turns_first else 3)
    usual = [other for other in _LAYOUTS if table.width in _LAYOUTS[other].widths]
    likely = [other for other in usual if _is_plausible(*_LAYOUTS[other].split(six))]
    likely.sort(key=lambda other: _LAYOUTS[other].widths[0] != table.width)
    mend = f"The likely format is {' or '.join(likely)}" if likely else "Check its format and units"
    raise MotionError(
        f"{table.path}, line {table.lines[row]}: read as {name}, {table.label(column)} is a turn "
        f"of {np.degrees(turns[row, axis]):.3g} degrees while no shift passes "
        f"{np.abs(shifts).max():.3g} mm, which is implausible for a head. {mend}. {OVERRIDE}"
    )
