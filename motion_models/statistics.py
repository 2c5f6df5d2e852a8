"""Metrics that describe a trace."""

from typing import TypedDict

import numpy as np

from motion_models.poses import EULER_NAMES, Floats, Pose, invert, to_euler, to_vector
from motion_models.recording import CAMERA_INTERVAL_S, Recording
from motion_models.scores import VECTOR_TO_MM, scores
from motion_models.trace import Playback, Trace

STEP_S = 5.0
"""About one TR of a 3D FLAIR: the time over which motion decides a repeat."""
_FRAMEWISE_RADIUS_MM = 50
_FEWEST_FRAMES = 30
_LEAST_NOISE_MM = 0.002


class Spread(TypedDict):
    """How a measure is spread over a trace."""

    mean: float
    """The mean."""
    median: float
    """The median."""
    p95: float
    """The 95th percentile."""
    max: float
    """The largest value."""


class TraceMetrics(TypedDict):
    """A trace in numbers. A measure that it is too short for is None."""

    samples: int
    """The samples that are used."""
    duration_s: float
    """The time from the first of them to the last."""
    start_s: float
    """The time of the first, counted from the file's first sample."""
    start_clock: str | None
    """The time of day of the first, if the file has those."""
    interval_s: float
    """The median time between samples."""
    dropouts: int
    """The dropouts that are bridged."""
    bridged_s: float
    """The time that was missing in them."""
    step_mm: Spread | None
    """The score from each sample to the next."""
    step_in_5_s_mm: Spread | None
    """The score over each whole 5 s."""
    speed_mm_per_s: Spread | None
    """Each step over its interval."""
    framewise_displacement_mm: Spread | None
    """Power's framewise displacement, on a radius of 50 mm."""
    from_start_mm: Spread | None
    """The score between each sample and the first."""
    steps_in_5_s_over_1_mm_percent: float | None
    """The share of the steps over 5 s that pass 1 mm."""
    tracker_noise_mm: float | None
    """The median step, if a camera's fast motion looks like noise."""
    ranges: dict[str, list[float]]
    """The least and the largest value of each of a pose's six numbers."""


def steps_mm(poses: Pose) -> Floats:
    """The default score from each pose to the next."""
    return scores(poses[:-1], poses[1:])


def _steps_in_5_s_mm(trace: Trace) -> Floats:
    """The score over each whole 5 s of the trace, interpolated linearly."""
    return steps_mm(Playback(trace).poses(np.arange(trace.duration_s // STEP_S + 1) * STEP_S))


def _framewise_mm(poses: Pose) -> Floats:
    """Power's framewise displacement, as FSL computes it from its own six parameters.

    That is the sum of their absolute changes, with the rotations as arcs on a radius of 50 mm
    (Power et al. 2012, NeuroImage 59:2142).
    """
    rotations_rad = np.unwrap(np.radians(to_euler(poses)[:, 3:]), axis=0)
    six = np.hstack([invert(poses)[:, :3, 3], _FRAMEWISE_RADIUS_MM * rotations_rad])
    displacement: Floats = np.abs(np.diff(six, axis=0)).sum(axis=1)
    return displacement


def tracker_noise_mm(found: Recording) -> float | None:
    """The median step of a camera's trace whose fast motion looks like noise; else None.

    A head has mass, so its velocity v changes little from one frame to the next. Noise is taken to
    prevail where `median |Δv| > median |v|`. That ratio is √3 for white noise, √2 for a random
    walk, and `2 sin(π f / rate)` for a sine, which passes 1 only above a sixth of the frame rate.
    """
    trace = found.trace
    if found.interval_s > 1.01 * CAMERA_INTERVAL_S or len(trace.times_s) < _FEWEST_FRAMES:
        return None
    steps = np.diff(to_vector(trace.poses), axis=0) * VECTOR_TO_MM
    velocities = steps / np.diff(trace.times_s)[:, None]
    speed, change = (
        np.median(np.linalg.norm(values, axis=1))
        for values in (velocities, np.diff(velocities, axis=0))
    )
    step_mm = float(np.median(steps_mm(trace.poses)))
    return step_mm if change > speed and step_mm > _LEAST_NOISE_MM else None


def series(found: Recording) -> dict[str, Floats]:
    """Every measure of the movement between samples, by name."""
    trace = found.trace
    steps = steps_mm(trace.poses)
    return {
        "step_mm": steps,
        "step_in_5_s_mm": _steps_in_5_s_mm(trace),
        "speed_mm_per_s": steps / np.diff(trace.times_s),
        # It depends slightly on the reference pose, so it is taken against the file's own.
        "framewise_displacement_mm": _framewise_mm(trace.poses @ found.first_pose),
        "from_start_mm": scores(trace.poses[0], trace.poses),
    }


def metrics_of(found: Recording) -> TraceMetrics:
    """The metrics of a motion file as understood."""
    measures = series(found)
    six = to_euler(found.trace.poses) + 0.0
    in_5_s = measures["step_in_5_s_mm"]
    return {
        "samples": len(six),
        "duration_s": found.trace.duration_s,
        "start_s": found.start_s,
        "start_clock": found.start_clock,
        "interval_s": found.interval_s,
        "dropouts": len(found.dropouts_s),
        "bridged_s": float(found.dropouts_s.sum()),
        "step_mm": _spread(measures["step_mm"]),
        "step_in_5_s_mm": _spread(in_5_s),
        "speed_mm_per_s": _spread(measures["speed_mm_per_s"]),
        "framewise_displacement_mm": _spread(measures["framewise_displacement_mm"]),
        "from_start_mm": _spread(measures["from_start_mm"]),
        "steps_in_5_s_over_1_mm_percent": 100 * float(np.mean(in_5_s > 1)) if len(in_5_s) else None,
        "tracker_noise_mm": tracker_noise_mm(found),
        "ranges": {
            name: [float(values.min()), float(values.max())]
            for name, values in zip(EULER_NAMES, six.T, strict=True)
        },
    }


def _spread(values: Floats) -> Spread | None:
    if not len(values):
        return None
    median, p95, most = np.percentile(values, [50, 95, 100]).tolist()
    return {"mean": float(values.mean()), "median": median, "p95": p95, "max": most}
