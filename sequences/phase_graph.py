"""Echo amplitudes of a spin-echo train, by the extended phase graph."""

import math
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


@lru_cache(maxsize=32)
def echo_amplitudes(
    refocusing_deg: tuple[float, ...], echoes: int, spacing_ms: float, t1_ms: float, t2_ms: float
) -> NDArray[np.float64]:
    """Each echo of a CPMG train as a share of the Mz that it excites. The last angle holds.

    In a CPMG train every state is real, and at a pulse only odd orders of dephasing are filled.
    Magnetisation that regrows during the train is never in phase at an echo, so it is left out.
    """
    half_decay = math.exp(-spacing_ms / 2 / t2_ms)
    stored_decay = math.exp(-spacing_ms / t1_ms)
    # Entry n is order 2n + 1: dephasing, rephasing, and stored along z.
    outward, inward, stored = np.zeros((3, echoes + 1))
    outward[0] = half_decay
    amplitudes = np.empty(echoes)
    for echo in range(echoes):
        angle = math.radians(refocusing_deg[min(echo, len(refocusing_deg) - 1)])
        kept, turned, sine = math.cos(angle / 2) ** 2, math.sin(angle / 2) ** 2, math.sin(angle)
        outward, inward, stored = (
            kept * outward + turned * inward + sine * stored,
            turned * outward + kept * inward - sine * stored,
            sine / 2 * (inward - outward) + math.cos(angle) * stored,
        )
        amplitudes[echo] = inward[0] * half_decay
        outward = np.concatenate([inward[:1], outward[:-1]]) * half_decay**2
        inward = np.append(inward[1:], 0) * half_decay**2
        stored *= stored_decay
    amplitudes.flags.writeable = False
    return amplitudes
