"""The phase errors that a changing B0 leaves in gradient echoes, whatever the FOV does."""

import math
from itertools import zip_longest
from typing import TypedDict

from sequences.protocol import ScanProtocol
from twin.anatomy.field import SubjectField
from twin.scanner.record import ScanRecord

MM_PER_RAD = 6.0
"""The weighted residual that harms an image about as much as a radian of phase error does.

`scripts/check_field_rule.py` measures it.
"""
_LEAST_RAD = 0.05
"""A smaller error makes ghosts that an image's noise hides."""


class PhaseMetrics(TypedDict, total=False):
    """A study that does not ask for it leaves it out."""

    phase_error_rad: list[float]
    """For each TE of gradient echoes: the RMS error of the phase that a changing B0 gives the
    lines. It is taken over the head and the weighted lines, about each place's mean."""


def phase_errors_rad(
    record: ScanRecord, protocol: ScanProtocol, field: SubjectField | None
) -> list[float]:
    """For each TE, the RMS of `2π Δf TE` over the head and the kept lines, by their weights.

    It is taken about each place's mean, since a constant phase makes no artefact. A spin echo
    refocuses it. With several trains it is the RMS over them.
    """
    by_train = []
    for number, train in enumerate(protocol.trains):
        spread_hz = 0.0
        if field and train.te_ms:
            played, width = record.trains, len(protocol.train_of_echo) // len(protocol.trains)
            own = slice(number * width, (number + 1) * width)
            weights = record.shots.weights[played.shot, own] * played.kept[:, None]
            spread_hz = field.spread_hz(
                played.echo_us[:, own].ravel() / 1e6,
                played.head[:, own].reshape(-1, 4, 4),
                weights.ravel() / weights.sum(),
            )
        by_train.append([math.tau * spread_hz * te_ms / 1000 for te_ms in train.te_ms or [0]])
    by_te = ([rad for rad in te if rad is not None] for te in zip_longest(*by_train))
    return [math.hypot(*errors) / math.sqrt(len(errors)) for errors in by_te]


def outweighs_residual(phase_error_rad: float, residual_weighted_mm: float) -> bool:
    """Whether the field harms the image more than the motion that is left does."""
    return phase_error_rad > max(residual_weighted_mm / MM_PER_RAD, _LEAST_RAD)
