"""What a run says of its navigators: their signal, what each effect costs, and one example."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NotRequired, TypedDict, get_args

import numpy as np

from motion_models.poses import Pose, identity
from motion_models.scores import score
from sequences.blocks import Shot
from sequences.magnetisation import steady_mz
from twin.registration.interface import ImageRegistration
from twin.registration.settings import image_registration
from twin.scanner.tracker import Tracker
from twin.tracking.navigator.images import Effect
from twin.tracking.navigator.plan import NavigatorTracking
from twin.tracking.navigator.settings import NavigatorSettings
from twin.tracking.navigator.signal import RELAXES_AS
from twin.tracking.navigator.snapshot import Snapshot
from twin.tracking.navigator.tracker import NavigatorTracker, PlayedNavigator
from twin.tracking.plan import Tracking

EFFECTS: tuple[Effect, ...] = get_args(Effect)

_CURVE_POINTS = 60
_SAMPLES = {"iterative": 12, "cnn": 12, "simpleitk": 4}
"""How many navigators each method registers again. A server or a plug-in is asked nothing more."""
_ONE_IN = 8


class SignalCurve(TypedDict):
    """Each tissue's Mz through a shot, and where the navigators and the train lie in it."""

    times_ms: list[float]
    """Times through one shot."""
    mz: dict[str, list[float]]
    """Each tissue's Mz at those times."""
    train_ms: list[float]
    """From the start of the first readout to the end of the last."""
    gaps_ms: NotRequired[list[list[float]]]
    """The start and end of each gap between the trains of a 3D shot."""
    navigators_ms: list[list[float]]
    """The start and end of each navigator."""
    is_mean_of_slices: bool
    """Whether Mz is the mean over a stack of slices."""


class NavigatorSummary(TypedDict, total=False):
    """The keys that a run with navigators adds to its summary."""

    navigator_snr: list[float]
    """The SNR of each navigator of a shot."""
    navigator_signal: SignalCurve
    """The magnetisation that the navigators see."""
    registration_budget_mm: dict[str, float]
    """What each of a navigator's effects adds to the tracking error. Only the twin's own methods
    have it, on rendered navigators."""


def navigator_summary(tracking: Tracking, tracker: Tracker) -> NavigatorSummary:
    """The summary of the navigators that this tracker played, which is empty if it played none."""
    if not (isinstance(tracking, NavigatorTracking) and isinstance(tracker, NavigatorTracker)):
        return {}
    curve = _curve(tracking.navigator, tracking.shot)
    found = NavigatorSummary(navigator_snr=tracking.navigator_snrs(), navigator_signal=curve)
    if tracking.registration.kind in _SAMPLES and (costs_mm := _costs_mm(tracking, tracker)):
        found["registration_budget_mm"] = costs_mm
    return found


def snapshot_of(tracker: Tracker) -> Snapshot | None:
    """The navigator that had most to correct; None if no image was registered."""
    if not isinstance(tracker, NavigatorTracker):
        return None
    found = [(n, n.result.pose) for n in tracker.played if n.result and n.result.pose is not None]
    if not found or not isinstance(tracker.registration, ImageRegistration):
        return None
    navigator, pose = max(found, key=lambda pair: score(identity(), pair[1]))
    reference, moving = tracker.played[0].volume(), navigator.volume()
    return Snapshot(reference.data, moving.data, moving.affine, pose, navigator.middle_s)


def _curve(settings: NavigatorSettings, shot: Shot) -> SignalCurve:
    train_ms = (shot.lead_in_us + shot.train_start_us + np.array([0, shot.train_us])) / 1000
    gaps_ms = [[a.end_us / 1000, b.start_us / 1000] for a, b in pairwise(shot.contrast_readouts)]
    edges_ms = np.append(train_ms, gaps_ms)
    times_ms = np.linspace(0, shot.tr_us / 1000, _CURVE_POINTS)
    times_ms = np.union1d(times_ms, [*edges_ms, *np.maximum(edges_ms - 0.01, 0)]).round(2)
    spans_us = sorted((shot.shown_start_us(n), n.duration_us) for n in shot.navigators)
    return {
        "times_ms": times_ms.tolist(),
        "mz": {
            tissue: steady_mz(shot, tissue, times_ms - shot.lead_in_us / 1000).round(3).tolist()
            for tissue in RELAXES_AS[settings.excites]
        },
        "train_ms": train_ms.tolist(),
        "gaps_ms": gaps_ms,
        "navigators_ms": (np.cumsum(spans_us, axis=1) / 1000).tolist(),
        "is_mean_of_slices": shot.protocol.slices is not None,
    }


def _costs_mm(tracking: NavigatorTracking, tracker: NavigatorTracker) -> dict[str, float]:
    """The RMS score by which each effect moves an estimate, and the error that is left with none.

    Navigators spread over the scan are rendered and registered again with one effect taken out,
    from the reference too. The jaw's are taken from those in which it moved.
    """
    settings, images = tracking.navigator, tracking.images
    reference, *later = tracker.played
    later = [n for n in later if n.result and n.result.pose is not None]
    count = min(_SAMPLES[tracking.registration.kind], math.ceil(len(later) / _ONE_IN))
    method = image_registration(tracking.registration)

    def spread(navigators: list[PlayedNavigator], count: int) -> list[PlayedNavigator]:
        count = min(count, len(navigators))
        return [navigators[(2 * n + 1) * len(navigators) // (2 * count)] for n in range(count)]

    def found(navigators: list[PlayedNavigator], *without: Effect) -> list[Pose | None]:
        method.prepare(images.render(tracker.head, reference, without))
        return [method.align(images.render(tracker.head, n, without)).pose for n in navigators]

    def cost_mm(navigators: list[PlayedNavigator], effect: Effect) -> float:
        estimates = [n.result.pose for n in navigators if n.result]
        return _rms_mm(estimates, found(navigators, effect)) if navigators else 0.0

    def jaw_moves(navigator: PlayedNavigator) -> bool:
        return bool(images.jaw_deg(images.times_s(navigator)).any())

    if not later:
        return {}
    sample = spread(later, count)
    dropped = later if jaw_moves(reference) else list(filter(jaw_moves, later))
    with method:
        return {
            "noise": cost_mm(sample, "noise"),
            "signal": cost_mm(sample, "signal"),
            "neck": cost_mm(sample if settings.neck else [], "neck"),
            "jaw": cost_mm(spread(dropped, count), "jaw") * math.sqrt(len(dropped) / len(later)),
            "b0": cost_mm(sample if tracking.b0 else [], "b0"),
            "rest": _rms_mm([n.true_pose() for n in sample], found(sample, *EFFECTS)),
        }


def _rms_mm(ours: Sequence[Pose | None], others: Sequence[Pose | None]) -> float:
    pairs = [(a, b) for a, b in zip(ours, others, strict=True) if a is not None and b is not None]
    return math.sqrt(sum(score(a, b) ** 2 for a, b in pairs) / max(len(pairs), 1))
