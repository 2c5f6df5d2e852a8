"""Each tissue's magnetisation and signal, from the times at which shots were played.

Inversion is ideal and instant, at the start of a shot. A T2 preparation fills the time before it,
and Mz decays with T2 meanwhile. A spin-echo train leaves no magnetisation. A gradient-echo train
is perfectly spoiled, with no T2* decay.
"""

import bisect
import math
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from sequences.protocol import Floats, ScanProtocol, to_us
from sequences.relaxation import relaxation
from sequences.timing import ShotTiming
from sequences.view_orders import centre_of_k_space

PROTON_DENSITY = {"white": 0.7, "grey": 0.82, "csf": 1.0, "fat": 0.9, "lesion": 0.85}
"""M0 of each tissue (assumed)."""
Times = NDArray[np.int64]
_SHOTS_TO_SETTLE = 12


def recover(mz: float, time_ms: float, t1_ms: float) -> float:
    """Mz in units of M0, after relaxing for a time: `1 - (1 - Mz) exp(-t / T1)`."""
    return 1 - (1 - mz) * math.exp(-time_ms / t1_ms)


def inverted(protocol: ScanProtocol, tissue: str, mz: float, wait_ms: float) -> float:
    """Mz just after the inversion, which comes this long after it was `mz`."""
    times = relaxation(tissue, protocol.contrast.field_t)
    preparation_ms = protocol.contrast.t2_prep_ms
    mz = recover(mz, max(wait_ms - preparation_ms, 0), times.t1_ms)
    return -mz * math.exp(-preparation_ms / times.t2_ms)


def fat_signal(protocol: ScanProtocol, since_train_ms: float, since_shot_ms: float) -> float:
    """Fat's |Mz| / M0, this long after the last train's end and after the shot's start.

    Before the first train, `since_train_ms` is infinite. A spin-echo train leaves nothing, and a
    gradient-echo train its spoiled steady state, `(1 - E) / (1 - E cos(flip))` with
    `E = exp(-spacing / T1)`.
    """
    contrast = protocol.contrast
    t1_ms = relaxation("fat", contrast.field_t).t1_ms
    mz = 0.0
    if contrast.readout == "gre":
        decay = math.exp(-protocol.echo_spacing_us / 1000 / t1_ms)
        mz = (1 - decay) / (1 - decay * math.cos(math.radians(contrast.flip_deg)))
    if protocol.ti_us is not None and contrast.inverts_fat and since_shot_ms < since_train_ms:
        mz = inverted(protocol, "fat", mz, since_train_ms - since_shot_ms)
        return abs(recover(mz, since_shot_ms, t1_ms))
    return recover(mz, since_train_ms, t1_ms)


def steady_mz(timing: ShotTiming, tissue: str, times_ms: Floats) -> Floats:
    """The signed Mz / M0 in the steady state, at these times from the start of a shot.

    Past the TR it goes on recovering. In a multi-slice sequence it is the mean over the stack,
    whose slices each have their own inversion and train.
    """
    protocol, tr_ms = timing.protocol, timing.tr_us / 1000
    if (slices := protocol.slices) is None:
        return _mz_in_shot(protocol, tissue, timing.train_start_us / 1000, tr_ms, times_ms)
    one, ti_ms = protocol.one_slice, (slices.ti_us or 0) / 1000
    starts_ms = (timing.train_start_us + slices.train_offsets_us) / 1000 - ti_ms
    own_ms = (times_ms[:, None] - starts_ms) % tr_ms
    per_mm = slices.slots / (slices.count * slices.spacing_mm)
    excited = min(per_mm * slices.thickness_mm, 1)
    lost = excited * (1 - _mz_in_shot(one, tissue, ti_ms, tr_ms, own_ms))
    if _is_inverted(one, tissue):  # Beside a slice, tissue is inverted and never excited.
        beside = np.clip(per_mm * slices.inversion_thickness_mm, excited, 1) - excited
        t1_ms = relaxation(tissue, protocol.contrast.field_t).t1_ms
        lost += beside * 2 * np.exp(-own_ms / t1_ms) / (1 + math.exp(-tr_ms / t1_ms))
    return np.asarray(1 - lost.mean(axis=1))


def _is_inverted(protocol: ScanProtocol, tissue: str) -> bool:
    return protocol.ti_us is not None and (tissue != "fat" or protocol.contrast.inverts_fat)


def _mz_in_shot(
    protocol: ScanProtocol, tissue: str, train_start_ms: float, tr_ms: float, times_ms: Floats
) -> Floats:
    contrast, t1_ms = protocol.contrast, relaxation(tissue, protocol.contrast.field_t).t1_ms
    gain, regrown, left_gain, left_regrown = train_response(protocol, tissue)
    train_end_ms = train_start_ms + protocol.train_us / 1000

    def at_start(left: float) -> float:
        if _is_inverted(protocol, tissue):
            return inverted(protocol, tissue, left, tr_ms - train_end_ms)
        return recover(left, tr_ms - train_end_ms, t1_ms)

    def after_train(left: float) -> float:
        return left_gain * recover(at_start(left), train_start_ms, t1_ms) + left_regrown

    # One shot is an affine map of the Mz that a train leaves, and this is its fixed point.
    left = after_train(0) / (1 - after_train(1) + after_train(0))
    before = 1 - (1 - at_start(left)) * np.exp(-times_ms / t1_ms)
    after = 1 - (1 - left) * np.exp(-np.maximum(times_ms - train_end_ms, 0) / t1_ms)
    during = np.zeros(times_ms.shape)
    if contrast.readout == "gre":
        echoes = gain * recover(at_start(left), train_start_ms, t1_ms) + regrown
        mz = echoes / math.sin(math.radians(contrast.flip_deg))
        during = np.interp(times_ms - train_start_ms, protocol.echo_offsets_us / 1000, mz)
    return np.select([times_ms < train_start_ms, times_ms < train_end_ms], [before, during], after)


@lru_cache(maxsize=32)
def echo_amplitudes(
    refocusing_deg: tuple[float, ...], echoes: int, spacing_ms: float, t1_ms: float, t2_ms: float
) -> Floats:
    """Each echo of a CPMG train as a share of the Mz that it excites. The last angle holds.

    This is the extended phase graph (Weigel 2015, J Magn Reson Imaging 41:266). A pulse of angle a
    takes F₊ to `cos²(a/2) F₊ + sin²(a/2) F₋ + sin(a) Z`, and F₋ and Z likewise. In a CPMG train
    every state is real, and at a pulse only odd orders of dephasing are filled.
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
        kept, flipped, sine = math.cos(angle / 2) ** 2, math.sin(angle / 2) ** 2, math.sin(angle)
        outward, inward, stored = (
            kept * outward + flipped * inward + sine * stored,
            flipped * outward + kept * inward - sine * stored,
            sine / 2 * (inward - outward) + math.cos(angle) * stored,
        )
        amplitudes[echo] = inward[0] * half_decay
        outward = np.concatenate([inward[:1], outward[:-1]]) * half_decay**2
        inward = np.append(inward[1:], 0) * half_decay**2
        stored *= stored_decay
    amplitudes.flags.writeable = False
    return amplitudes


def echo_signals(
    protocol: ScanProtocol, tissue: str, shot_starts_us: Times, train_starts_us: Times
) -> Floats:
    """(trains, echoes): the signed transverse magnetisation in units of M0, from rest."""
    gain, regrown, left_gain, left_regrown = train_response(protocol, tissue)
    t1_ms = relaxation(tissue, protocol.contrast.field_t).t1_ms
    at_start = np.empty(len(train_starts_us))
    mz, since_ms = 1.0, -math.inf
    for n, (shot_us, train_us) in enumerate(zip(shot_starts_us, train_starts_us, strict=True)):
        if _is_inverted(protocol, tissue):
            mz, since_ms = inverted(protocol, tissue, mz, shot_us / 1000 - since_ms), shot_us / 1000
        at_start[n] = recover(mz, train_us / 1000 - since_ms, t1_ms)
        mz, since_ms = left_gain * at_start[n] + left_regrown, (train_us + protocol.train_us) / 1000
    return np.outer(at_start, gain) + regrown


def nominal_signals(protocol: ScanProtocol, tissue: str, trains: int) -> Floats:
    """`echo_signals` for shots one TR apart, with no navigator to hold them up."""
    starts_us = protocol.tr_us * np.arange(trains)
    return echo_signals(protocol, tissue, starts_us, starts_us + (protocol.ti_us or 0))


def centre_echo(protocol: ScanProtocol) -> int:
    """The echo that acquires the centre of k-space, and so sets the contrast."""
    return centre_of_k_space(protocol.lines, protocol.carries_line, protocol.matrix[1:])[1]


def to_centre_us(protocol: ScanProtocol) -> int:
    """From the start of the train to that echo."""
    return int(protocol.echo_offsets_us[centre_echo(protocol)])


def settled_signal(protocol: ScanProtocol, tissue: str, echo: int) -> float:
    """One echo's signal in the steady state."""
    return float(nominal_signals(protocol, tissue, _SHOTS_TO_SETTLE)[-1, echo])


def csf_null_us(protocol: ScanProtocol) -> int | None:
    """The time from inversion to train that nulls CSF at this TR; None if there is none."""
    if protocol.ti_us is None:
        return None
    echo = centre_echo(protocol)

    def has_crossed(ti_us: int) -> bool:
        return settled_signal(replace(protocol, ti_us=ti_us), "csf", echo) >= 0

    low = protocol.inversion_us
    high = protocol.tr_us - protocol.train_us - to_us(protocol.contrast.t2_prep_ms)
    if has_crossed(low) or not has_crossed(high):
        return None
    return bisect.bisect_left(range(high), True, low, key=has_crossed)


def fat_null_us(protocol: ScanProtocol) -> int | None:
    """From the inversion to fat's null, `T1 ln(1 + |Mz|)`; None if fat is not inverted."""
    if protocol.ti_us is None or not protocol.contrast.inverts_fat:
        return None
    since_train_ms = (protocol.tr_us - protocol.ti_us - protocol.train_us) / 1000
    t1_ms = relaxation("fat", protocol.contrast.field_t).t1_ms
    return to_us(t1_ms * math.log1p(fat_signal(protocol, since_train_ms, 0)))


def train_response(protocol: ScanProtocol, tissue: str) -> tuple[Floats, Floats, float, float]:
    """The echoes are `a Mz + b` of the Mz before the train, and the Mz after it is `c Mz + d`."""
    contrast = protocol.contrast
    times = relaxation(tissue, contrast.field_t)
    if contrast.readout == "tse":
        angles = tuple(np.atleast_1d(contrast.refocusing_deg).tolist())
        spacing_ms = protocol.echo_spacing_us / 1000
        gain = echo_amplitudes(angles, protocol.echoes, spacing_ms, times.t1_ms, times.t2_ms)
        return gain, np.zeros(protocol.echoes), 0.0, 0.0
    flip = math.radians(contrast.flip_deg)
    offsets_us = protocol.echo_offsets_us
    gaps_us = np.diff(offsets_us, append=protocol.train_us + offsets_us[0])
    terms = np.empty((protocol.echoes, 2))
    share, regrown = 1.0, 0.0
    for echo, decay in enumerate(np.exp(-gaps_us / 1000 / times.t1_ms).tolist()):
        terms[echo] = share, regrown
        share *= math.cos(flip) * decay
        regrown = 1 - (1 - regrown * math.cos(flip)) * decay
    return terms[:, 0] * math.sin(flip), terms[:, 1] * math.sin(flip), share, regrown
