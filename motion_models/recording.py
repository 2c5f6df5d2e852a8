"""From a file's samples to a trace that can be trusted: its clock, its dropouts and its size."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from motion_models.motion import MotionError
from motion_models.poses import Floats, Pose, to_vector
from motion_models.readers.realignment import OVERRIDE
from motion_models.readers.samples import Samples
from motion_models.readers.text import refusal
from motion_models.trace import Trace

DROPOUT_S = 1.0
MAX_DURATION_S = 86_400
_MAX_SHIFT_MM, _MAX_TURN_DEG = 300, 90
_MAX_KEY_FRAMES = 50


@dataclass(frozen=True, eq=False)
class Recording:
    """A motion file as understood."""

    trace: Trace
    """Time and pose are counted from the first sample."""
    first_pose: Pose
    """That sample's pose in the file."""
    interval_s: float
    """The median time between samples."""
    dropouts_s: Floats
    """The time that was missing in each dropout that is bridged."""
    trimmed: int
    """Lost samples at the two ends, which are left out."""


def recording(
    path: Path, samples: Samples, interval_s: float | None, max_dropout_s: float | None
) -> Recording:
    """Put samples on their own clock, or else `interval_s` apart, and leave out the lost ones."""
    count = len(samples.lines)
    kept = np.arange(count) if samples.lost is None else np.flatnonzero(~samples.lost)
    if len(kept) < 2:
        raise MotionError(
            f"{path} has {('no', 'one')[len(kept)]} pose, and a trace needs two; check the file"
        )
    times_s = samples.times_s
    if times_s is None:
        times_s = np.arange(count, dtype=np.float64) * (interval_s or 0.0)
    usual_s = _usual_interval_s(path, times_s, samples.lines)
    if interval_s and abs(interval_s / usual_s - 1) > 0.01:
        raise MotionError(
            f"{path} has its own times, {usual_s:.4g} s apart, and interval_s is {interval_s:g}; "
            "leave interval_s out"
        )

    missing_s = np.diff(times_s[kept]) - usual_s
    is_dropout = np.diff(kept) > 1
    # A few rows at uneven times are key frames that someone typed, with nothing missing between.
    is_even = np.mean(np.abs(np.diff(times_s) - usual_s) < usual_s / 10) > 0.5
    if is_even or count > _MAX_KEY_FRAMES:
        is_dropout |= missing_s > usual_s / 2
    limit_s = max(DROPOUT_S, 1.5 * usual_s) if max_dropout_s is None else max_dropout_s
    if (too_long := is_dropout & (missing_s > limit_s + 1e-9)).any():
        n = too_long.argmax()
        raise refusal(
            path,
            samples.lines[kept[n + 1]],
            f"a gap: {missing_s[n]:.4g} s are missing since line {samples.lines[kept[n]]}, and at "
            f"most {limit_s:.4g} s are bridged; cut the file there, or raise max_dropout_s",
        )
    poses = samples.poses if len(kept) == count else samples.poses[kept]
    trace = Trace(times_s[kept], poses).from_start()
    trimmed = count - 1 - int(kept[-1] - kept[0])
    dropouts_s = np.maximum(missing_s[is_dropout], 0)
    return Recording(trace, poses[0].copy(), usual_s, dropouts_s, trimmed)


def check_size(path: Path, samples: Samples, found: Recording) -> None:
    """Refuse a movement that no head makes inside a coil."""
    vectors = to_vector(found.trace.poses)
    shifts_mm = np.linalg.norm(vectors[:, :3], axis=1)
    turns_deg = np.degrees(np.linalg.norm(vectors[:, 3:], axis=1))
    if (far := (shifts_mm > _MAX_SHIFT_MM) | (turns_deg > _MAX_TURN_DEG)).any():
        n = far.argmax()
        lines = np.array(samples.lines)[slice(None) if samples.lost is None else ~samples.lost]
        raise refusal(
            path,
            lines[n],
            f"the head is {shifts_mm[n]:.3g} mm and {turns_deg[n]:.3g} degrees from where it "
            f"started, which is implausible. Check the format and the units. {OVERRIDE}",
        )


def _usual_interval_s(path: Path, times_s: Floats, lines: list[int]) -> float:
    intervals_s = np.diff(times_s)
    if (stuck := intervals_s < 1e-9).any():
        n = stuck.argmax()
        fault = "runs backwards" if intervals_s[n] < 0 else "stands still"
        raise refusal(
            path,
            lines[n + 1],
            f"time {fault}, from {times_s[n]:.12g} s to {times_s[n + 1]:.12g} s; keep one "
            "recording in a file, in order, with enough digits to tell its times apart",
        )
    if times_s[-1] - times_s[0] > MAX_DURATION_S:
        raise MotionError(
            f"{path} lasts {(times_s[-1] - times_s[0]) / 3600:.3g} h and the limit is 24 h; "
            "check the unit of its times"
        )
    return float(np.median(intervals_s))
