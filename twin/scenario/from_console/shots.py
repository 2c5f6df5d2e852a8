"""The oversampling that follows from the number of shots in a Philips header.

The console may show slice oversampling only as "default", and no field states it. But
NumberOfKSpaceTrajectories counts the shots of one slice or slab in one average, so

    oversampling = shots × echoes × acceleration / (lines × partitions × share),

where the share is π / 4 with an elliptical shutter and 1 without.
"""

import math
from typing import Any

from sequences.console import FILL_IN
from twin.scenario.from_console.entries import Entry
from twin.scenario.from_console.header import ProtocolHeader

_FEWEST, _MOST = 0.97, 3
"""Rounding to whole lines and shots can put a scan with no oversampling just under 1."""


def with_counted_oversampling(header: ProtocolHeader, entries: list[Entry]) -> list[Entry]:
    """These entries, with an open `oversampling` filled in if the shots settle it."""
    counted = _oversampling(header, {entry.key: entry.value for entry in entries})
    return [counted if counted and e.key == counted.key and e.is_open else e for e in entries]


def _oversampling(header: ProtocolHeader, keys: dict[str, Any]) -> Entry | None:
    shots = header.number("NumberOfKSpaceTrajectories", most=1e6)
    # Gradient echoes with no pause have no `echoes`, and their train may be a TFE's or contrasts.
    echoes = keys.get("echoes", 1 if header.value("EchoTrainLength") <= 1 else FILL_IN)
    matrix, acceleration, shutter = keys["matrix"], keys["acceleration"], keys.get("shutter")
    if header.vendor != "Philips" or not shots or "partial_fourier" in keys:
        return None
    steps = acceleration if isinstance(acceleration, list) else [acceleration]
    if matrix == FILL_IN or FILL_IN in (echoes, shutter, *steps, *matrix[1:]):
        return None
    share = math.pi / 4 if shutter == "elliptical" else 1
    factor = shots.value * echoes * math.prod(steps) / (math.prod(matrix[1:]) * share)
    if not _FEWEST <= factor <= _MOST:
        return None
    # Rounded down to a whole line or partition, so that no further shot is begun.
    factor = max(math.floor(factor * matrix[-1] + 1e-6) / matrix[-1], 1)
    comment = f"from the file: {shots.field} over the shots of the plain matrix"
    if len(matrix) == 2:
        return Entry("oversampling", round(factor, 4), comment)
    return Entry(
        "oversampling", [1, round(factor, 4)], f"{comment}; assumed: it is all along the partitions"
    )
