"""Relaxation times, and the longitudinal magnetisation that a navigator finds."""

import math
from dataclasses import dataclass

from sequences.protocol import ScanProtocol


@dataclass(frozen=True)
class Relaxation:
    """One tissue at one field strength."""

    t1_ms: float
    t2_ms: float


# T1 of white and grey matter at 3 T is from Wright et al. (2008). The rest is assumed.
RELAXATION = {
    3: {
        "white": Relaxation(838, 62),
        "grey": Relaxation(1607, 71),
        "csf": Relaxation(4300, 2000),
        "fat": Relaxation(385, 50),
        "lesion": Relaxation(1350, 130),
    },
    7: {
        "white": Relaxation(1220, 46),
        "grey": Relaxation(2132, 55),
        "csf": Relaxation(4300, 1000),
        "fat": Relaxation(550, 46),
        "lesion": Relaxation(1800, 100),
    },
}
PROTON_DENSITY = {"white": 0.7, "grey": 0.82, "csf": 1.0, "fat": 0.9, "lesion": 0.85}
"""M0 of each tissue (assumed)."""


def recover(mz: float, time_ms: float, t1_ms: float) -> float:
    """Longitudinal magnetisation, in units of M0, after relaxing for a time."""
    return 1 - (1 - mz) * math.exp(-time_ms / t1_ms)


def inverted(protocol: ScanProtocol, tissue: str, mz: float, wait_ms: float) -> float:
    """Mz just after the inversion, which comes this long after it was `mz`."""
    times = RELAXATION[protocol.contrast.field_t][tissue]
    preparation_ms = protocol.contrast.t2_prep_ms
    mz = recover(mz, max(wait_ms - preparation_ms, 0), times.t1_ms)
    return -mz * math.exp(-preparation_ms / times.t2_ms)


def fat_signal(protocol: ScanProtocol, since_train_ms: float, since_shot_ms: float) -> float:
    """Fat's |Mz| / M0, this long after the last train's end and after the shot's start.

    Before the first train, `since_train_ms` is infinite. A spin-echo train leaves nothing, and a
    gradient-echo train its spoiled steady state.
    """
    contrast = protocol.contrast
    t1_ms = RELAXATION[contrast.field_t]["fat"].t1_ms
    mz = 0.0
    if contrast.readout == "gre":
        decay = math.exp(-protocol.echo_spacing_us / 1000 / t1_ms)
        mz = (1 - decay) / (1 - decay * math.cos(math.radians(contrast.flip_deg)))
    if protocol.ti_us is not None and contrast.inverts_fat and since_shot_ms < since_train_ms:
        mz = inverted(protocol, "fat", mz, since_train_ms - since_shot_ms)
        return abs(recover(mz, since_shot_ms, t1_ms))
    return recover(mz, since_train_ms, t1_ms)
