"""The metrics of one scan: the motion that is left in its data, and where that comes from."""

import math
from collections.abc import Collection
from itertools import pairwise
from typing import Any, TypedDict, cast

import numpy as np

from motion_models.poses import Floats, Pose, from_vector, invert, mean_pose, to_vector
from motion_models.scores import scores
from twin.scanner.record import DUMMY, NEVER, Flags, Integers, Outcome, ScanRecord


class Metrics(TypedDict):
    """The metrics that every scan has."""

    shots: int
    """The shots of the sequence, with no dummy shot and no repeat."""
    nominal_time_s: float
    """The time of the sequence with no navigator and no repeat. It includes dummy shots."""
    scan_time_s: float
    """The time as played."""
    overhead_s: float
    """How much longer the scan is than its nominal time."""
    overhead_percent: float
    """The overhead as a share of the nominal time."""
    repeats: int
    """How often a shot was played again."""
    max_repeats: int
    """The cap on repeats."""
    cap_reached: bool
    """Whether the policy used all its repeats, or all of a concatenation's share."""
    tracking_lost: bool
    """Whether the FOV left the head."""
    unjudged_trains: int
    """Trains that were kept with no decision. Under a policy that never repeats, the last train is
    one."""
    needless_repeats: int
    """Rejected trains whose residual never passed `tolerance_mm`, whatever the threshold."""
    missed_shots: int
    """Kept trains whose residual passed `tolerance_mm`."""
    late_results: int
    """Navigators with no result at their deadline."""
    late_percent: float
    """Late results out of the navigators that had a deadline. Under `both`, or with a group, that
    is several for each train."""
    failed_results: int
    """Registrations that gave no pose, or a camera's lost frames."""
    failed_percent: float
    """Failed results out of all that finished."""
    fallback_results: int
    """Poses that came from a remote registration's fallback."""
    residual_rms_mm: float
    """The RMS residual over the echoes of the kept trains."""
    residual_p95_mm: float
    """The 95th percentile of the residual over those echoes."""
    residual_max_mm: float
    """The largest residual at any of those echoes."""
    residual_weighted_mm: float
    """The RMS residual about the mean pose, with each line weighted by how much it matters to the
    image. Studies rank by it."""
    tracking_error_median_mm: float | None
    """The estimates' median error against the true mean pose during their navigator; null with no
    estimate."""
    tracking_error_p95_mm: float | None
    """The 95th percentile of the estimates' error."""
    budget_mm: dict[str, float]
    """The RMS of each factor of the error budget."""


_NAMES = frozenset(Metrics.__annotations__)
_OF_RESIDUALS = (
    *("needless_repeats", "missed_shots"),
    *("residual_rms_mm", "residual_p95_mm", "residual_max_mm"),
)
_OF_TRACKING = {"tracking_error_median_mm": 0.5, "tracking_error_p95_mm": 0.95}


def rms(values: Floats) -> float:
    """The root of the mean square."""
    return math.sqrt(np.vdot(values, values) / values.size)


def _assigned(record: ScanRecord) -> tuple[Pose, Integers]:
    """Where the reconstruction takes the head to be: (n, 4, 4) poses, and each echo's row in them.

    That is the FOV, or under retrospective correction the estimates, interpolated to each echo.
    The rows have the shape (trains, echoes or 1).
    """
    if not record.corrected_axes:
        return record.fov.pose, record.fov_rows
    poses = record.between_estimates(record.measurements.estimate, record.trains.echo_us)
    rows = np.arange(poses[..., 0, 0].size).reshape(poses.shape[:2])
    if len(record.corrected_axes) < 6:
        fov = record.fov.pose[record.fov_rows]
        is_corrected = np.isin(np.arange(6), record.corrected_axes)
        poses = fov @ from_vector(to_vector(invert(fov) @ poses) * is_corrected)
    return np.ascontiguousarray(poses).reshape(-1, 4, 4), rows


def residuals_mm(record: ScanRecord) -> Floats:
    """(trains, echoes): the score between the assigned pose and the true one, dummies included."""
    assigned, rows = _assigned(record)
    return scores(assigned[rows], record.trains.head)


def weighted_residual_mm(record: ScanRecord) -> float:
    """The k-space-weighted RMS about the weighted mean pose, since an offset makes no artefact.

    With the weights w, assigned poses A and true poses H of the kept echoes, it is
    `sqrt(Σ w score(A M, H)²)`, where M is the rigid pose nearest to `Σ w inv(A) H`.
    """
    trains, (assigned, rows) = record.trains, _assigned(record)
    weights = record.shots.weights[trains.shot] * trains.kept[:, None]
    # The echoes between two moves of the FOV share an assigned pose, and are summed first.
    firsts = np.flatnonzero(np.diff(rows, prepend=-1).any(axis=0))
    heads = trains.head.reshape(*weights.shape, 16)
    runs = map(slice, firsts, [*firsts[1:], None])
    sums = np.stack([weights[:, None, run] @ heads[:, run] for run in runs], axis=1)
    moves = invert(assigned)[rows[:, firsts]] @ sums.reshape(len(sums), -1, 4, 4)
    offset = mean_pose(moves.sum(axis=(0, 1)))
    spread_mm = scores((assigned @ offset)[rows], trains.head)
    return math.sqrt(np.vdot(weights * spread_mm, spread_mm))


def budget_steps(record: ScanRecord) -> tuple[dict[str, tuple[Pose, Pose]], Integers]:
    """Each term of the budget as two arrays of poses (A, B), and each echo's row in them.

    The terms form a chain from the assigned pose to the head at the time of the FOV's update. Their
    factors `inv(A) B`, followed by `in_train` from there to the echo, multiply to the residual.
    """
    fov, (assigned, rows) = record.fov, _assigned(record)
    if record.corrected_axes:
        echoes_us = record.trains.echo_us.ravel()
        taken = np.broadcast_to(record.fov_rows, rows.shape).ravel()

        def measured(poses: Pose) -> Pose:
            return record.between_estimates(poses, echoes_us)

        seen = measured(record.measurements.head)
        seen_then = record.between_estimates(record.measurements.head, fov.time_us)
        head = seen @ (invert(seen_then) @ fov.head)[taken]
    else:

        def measured(poses: Pose) -> Pose:
            return poses[fov.estimate]

        seen, head = measured(record.measurements.head), fov.head
    ends = {"not_applied": measured(record.measurements.estimate), "registration": seen}
    if record.has_frames:
        steps = record.frame_steps
        marker = measured(steps.marker) if len(steps.marker) else seen
        noiseless = measured(steps.noiseless) if len(steps.noiseless) else marker
        ends["registration"] = measured(steps.smoothed) if len(steps.smoothed) else noiseless
        ends |= {"smoothing": noiseless, "calibration": marker, "slip": seen}
    ends["pose_age"] = head
    return dict(zip(ends, pairwise([assigned, *ends.values()]), strict=True)), rows


def budget_mm(record: ScanRecord) -> dict[str, float]:
    """The RMS score of each factor over the echoes of the kept trains."""
    kept, (steps, rows) = record.trains.kept, budget_steps(record)
    head = steps["pose_age"][1]
    uses = np.bincount(rows[kept].ravel(), minlength=len(head))
    budget = {
        name: 0.0 if a is b else math.sqrt(uses @ scores(a, b) ** 2 / uses.sum())
        for name, (a, b) in steps.items()
    }
    return budget | {"in_train": rms(scores(head[rows], record.trains.head)[kept])}


def metrics_of(
    record: ScanRecord, tolerance_mm: float, wanted: Collection[str] | None = None
) -> Metrics:
    """The metrics of a scan's record.

    With `wanted`, which holds flat names such as `budget_mm.in_train`, those that take a pass over
    the echoes or the estimates may be left out unless they are named.
    """
    names = _NAMES if wanted is None else {name.partition(".")[0] for name in wanted}
    found = _counts(record)
    if not names.isdisjoint(_OF_RESIDUALS):
        found |= zip(_OF_RESIDUALS, _of_residuals(record, tolerance_mm), strict=True)
    if "residual_weighted_mm" in names:
        found["residual_weighted_mm"] = weighted_residual_mm(record)
    if not names.isdisjoint(_OF_TRACKING):
        errors_mm = tracking_errors_mm(record)
        for name, share in _OF_TRACKING.items():
            found[name] = _quantile(errors_mm, share) if errors_mm.size else None
    if "budget_mm" in names:
        found["budget_mm"] = budget_mm(record)
    return cast(Metrics, {name: found[name] for name in Metrics.__annotations__ if name in found})


def _counts(record: ScanRecord) -> dict[str, Any]:
    """The metrics that need no pose."""
    trains, navigators = record.trains, record.measurements
    overhead_us = record.end_us - record.nominal_us
    return {
        "shots": len(record.shots.lines),
        "nominal_time_s": record.nominal_us / 1e6,
        "scan_time_s": record.end_us / 1e6,
        "overhead_s": overhead_us / 1e6,
        "overhead_percent": 100 * overhead_us / record.nominal_us,
        "repeats": _count(trains.repeat),
        "max_repeats": record.max_repeats,
        "cap_reached": bool(record.cap_reached_us()),
        "tracking_lost": record.lost_us != NEVER,
        "unjudged_trains": _count((trains.shot != DUMMY) & (trains.verdict_us == NEVER)),
        "late_results": _count(navigators.late),
        "late_percent": _percent(navigators.late, navigators.deadline_us != NEVER),
        "failed_results": _count(navigators.failed),
        "failed_percent": _percent(navigators.failed, navigators.result_us != NEVER),
        "fallback_results": _count(~navigators.failed & (navigators.failure != "")),
    }


def _of_residuals(record: ScanRecord, tolerance_mm: float) -> tuple[float, ...]:
    """The metrics in `_OF_RESIDUALS`."""
    trains, residual_mm = record.trains, residuals_mm(record)
    worst_mm, kept_mm = residual_mm.max(axis=1), residual_mm[trains.kept]
    # The margin keeps rounding from pushing a residual of exactly the tolerance over it.
    is_over = worst_mm > tolerance_mm + 1e-9
    return (
        _count(trains.condemned & ~is_over),
        _count(trains.kept & is_over),
        rms(kept_mm),
        _quantile(kept_mm.ravel(), 0.95),
        float(worst_mm[trains.kept].max()),
    )


def _quantile(values: Floats, share: float) -> float:
    """`np.quantile`, in a quarter of its time: one partition serves both neighbours."""
    below, part = divmod(share * (len(values) - 1), 1)
    above = np.partition(values, int(below))[int(below) :]
    return float(above[0] + part * (above[1:].min() - above[0]) if part else above[0])


def tracking_errors_mm(record: ScanRecord) -> Floats:
    """The score between each estimate and the true mean pose during its navigator."""
    navigators = record.measurements
    errors_mm = scores(navigators.estimate, navigators.head)
    return errors_mm.compress(navigators.outcome == Outcome.ESTIMATE.value)


def _count(flags: Flags) -> int:
    return int(np.count_nonzero(flags))


def _percent(flags: Flags, among: Flags) -> float:
    return 100 * _count(flags) / max(_count(among), 1)
