"""The shot and the curve as shapes for SVG. Matplotlib would take ten times the check's time."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sequences.blocks import Block, NavigatorBlock, Preparation, Shot
from twin.explore.curve import Curve
from twin.explore.shot import CheckedShot
from twin.metrics.table import number

SHOT_LEFT, SHOT_RIGHT = 74, 952
CURVE_LEFT, CURVE_RIGHT, CURVE_TOP, CURVE_BOTTOM, LATE_TOP, LATE_BOTTOM = 46, 388, 10, 148, 166, 196
_THINNEST, _NEAR = 1.2, 1.4
_LETTER = 6.4
"""About how wide a letter of a label is."""


class Box(NamedTuple):
    """A stretch of a lane. Its `sort` is its class in the style sheet."""

    sort: str
    x: float
    width: float
    label: str = ""

    @property
    def middle(self) -> float:
        return round(self.x + self.width / 2, 1)

    @property
    def holds_label(self) -> bool:
        return _LETTER * len(self.label) + 4 < self.width


@dataclass(frozen=True)
class Axis:
    """Maps values from `low` to `high` onto the drawing, from `start` to `end`."""

    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.start + share * (self.end - self.start), 1)

    def box(self, sort: str, low: float, high: float, label: str = "") -> Box:
        return Box(sort, self(low), round(max(self(high) - self(low), _THINNEST), 1), label)

    def ticks(self, most: int) -> list[tuple[float, str]]:
        """The places and texts of round values, 1, 2 or 5 times a power of ten apart."""
        rough = (self.high - self.low) / most
        unit = 10 ** math.floor(math.log10(rough))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times >= rough)
        numbers = range(math.ceil(self.low / step), math.floor(self.high / step + 1e-9) + 1)
        return [(self(n * step), f"{n * step:.6g}".replace("-", "−")) for n in numbers]


@dataclass(frozen=True)
class CloseUp:
    """The newest navigator, and its result against its deadline. Time counts from that."""

    scale: Axis
    blocks: list[Box]
    margins: list[Box]
    results: list[Box]
    text: str


def whole_shots(proposal: Shot, today: Shot) -> tuple[Axis, list[Box], list[Box]]:
    """One TR of each design on one scale, counted as `twin check` counts it."""
    scale = Axis(0, max(proposal.tr_us, today.tr_us) / 1000, SHOT_LEFT, SHOT_RIGHT)

    def lane(shot: Shot) -> list[Box]:
        own = Axis(0, shot.tr_us / 1000, SHOT_LEFT, scale(shot.tr_us / 1000))
        return [own.box("tr", own.low, own.high), *_blocks(shot, own, -shot.lead_in_us)]

    return scale, lane(proposal), lane(today)


def close_up(checked: CheckedShot) -> CloseUp | None:
    """None with no navigator. The window stays still while the lead time moves within reach."""
    if not (shot := checked.shot).navigators:
        return None
    newest = shot.newest_navigator
    group = next(group for group in shot.groups() if newest in group)
    group_ms, lead_ms = (group[-1].end_us - group[0].start_us) / 1000, shot.least_lead_us / 1000
    before_ms = 1.04 * (max(lead_ms, checked.reach_ms) + group_ms)
    scale = Axis(-before_ms, 0.3 * before_ms, SHOT_LEFT, SHOT_RIGHT)
    margins = [scale.box("lead", -lead_ms, 0, f"{lead_ms:.6g} ms")]
    spare_ms = (shot.max_lead_us or 0) / 1000 - lead_ms
    if checked.reach_ms and spare_ms > 0 and not shot.protocol.slices:  # Those would be repacked.
        start_ms = -lead_ms - group_ms
        margins.append(
            scale.box("spare", start_ms - spare_ms, start_ms, f"{spare_ms:.6g} ms spare")
        )
    blocks = list(_blocks(shot, scale, shot.due_at(newest).start_us))
    if not checked.results_ms:
        return CloseUp(scale, blocks, margins, [], "")
    _, median_ms, slow_ms, _ = checked.results_ms
    spans = [
        ("result", -lead_ms, median_ms - lead_ms),
        ("result slow", -lead_ms, slow_ms - lead_ms),
    ]
    spans += [(sort.replace("result", "late"), 0, end) for sort, _, end in spans if end > 0]
    results = [scale.box(*span) for span in spans]
    which = f"half of the results within {median_ms:.0f} ms, 95% within"
    text = f"{which if round(slow_ms) > round(median_ms) else 'result after'} {slow_ms:.0f} ms: "
    text += f"{number(abs(lead_ms - slow_ms))} ms {'late' if slow_ms > lead_ms else 'in hand'}"
    return CloseUp(scale, blocks, margins, results, text)


def _blocks(shot: Shot, scale: Axis, zero_us: int) -> Iterator[Box]:
    """The blocks that lie in view, of this shot and of its neighbours."""
    for block in shot.blocks:
        for turn in range(-2, 3):
            start_ms = (block.start_us + turn * shot.tr_us - zero_us) / 1000
            end_ms = start_ms + block.duration_us / 1000
            if start_ms < scale.high and (end_ms > scale.low or start_ms == scale.low):
                sort = _sort(block)
                yield scale.box(sort, start_ms, end_ms, sort)


def _sort(block: Block) -> str:
    if isinstance(block, NavigatorBlock):
        return "navigator"
    return "inversion" if isinstance(block, Preparation) else "train"


class CurveDot(NamedTuple):
    """One point of the curve, with its interval and its share of late results."""

    value_ms: float
    mean_mm: float
    x: float
    y: float
    low: float
    high: float
    late: float


@dataclass(frozen=True)
class CurveDrawing:
    """The residual above the late results, on one axis of time."""

    x: Axis
    y: Axis
    dots: list[CurveDot]
    has_intervals: bool
    has_late: bool

    @property
    def least(self) -> CurveDot:
        return min(self.dots, key=lambda dot: dot.mean_mm)

    @property
    def ties(self) -> list[CurveDot]:
        """The points whose interval reaches down to the lowest, which is one of them."""
        return [dot for dot in self.dots if dot.low >= self.least.y]


def curve_drawing(curve: Curve, marked_mm: list[float]) -> CurveDrawing:
    """The axis of the residual also holds marked values, unless they would flatten the curve."""
    means_mm, intervals_mm = curve.means_mm()
    has_intervals = not np.isnan(intervals_mm).any()
    intervals_mm = intervals_mm if has_intervals else np.stack([means_mm, means_mm])
    near_mm = (mm for mm in marked_mm if means_mm.min() / _NEAR <= mm <= means_mm.max() * _NEAR)
    values_mm = [*means_mm, *intervals_mm.ravel(), *near_mm]
    low_mm, high_mm = min(values_mm), max(values_mm)
    pad_mm = max(0.08 * (high_mm - low_mm), 0.02 * high_mm, 0.001)
    x = Axis(0, max(curve.values_ms), CURVE_LEFT, CURVE_RIGHT)
    y = Axis(max(low_mm - pad_mm, 0), high_mm + pad_mm, CURVE_BOTTOM, CURVE_TOP)
    late = Axis(0, 100, LATE_BOTTOM, LATE_TOP)
    lates = np.nan_to_num([point.late_percent for point in curve.scanned.values()]).tolist()
    rows = zip(curve.scanned, means_mm.tolist(), *intervals_mm.tolist(), lates, strict=True)
    dots = [
        CurveDot(ms, mm, x(ms), y(mm), y(low), y(high), late(share))
        for ms, mm, low, high, share in rows
    ]
    return CurveDrawing(x, y, dots, has_intervals, any(lates))
