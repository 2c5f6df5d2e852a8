"""The figures of a motion file, as JSON and in the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import twin
from motion_models.file import MotionFile
from motion_models.poses import Floats, to_euler
from motion_models.readers.twin import HEADER
from motion_models.statistics import series
from twin.report.console import print_table, say
from twin.results import FORMAT

_MEASURES = {
    "step_mm": "Step between samples, mm",
    "step_in_5_s_mm": "Step in 5 s, mm",
    "speed_mm_per_s": "Speed, mm/s",
    "framewise_displacement_mm": "Framewise displacement, mm",
    "from_start_mm": "Distance from the start, mm",
}
AXES = ("right", "forward", "up", "nose up", "crown right", "nose left")
"""What a positive value of each of the six parameters means."""


def summarise_trace(motion: MotionFile) -> dict[str, Any]:
    """What `twin trace --json` prints. A measure that the trace is too short for is null."""
    found = motion.read()
    measures = series(found)
    six = to_euler(found.trace.poses) + 0.0
    in_5_s = measures["step_in_5_s_mm"]
    return {
        "format": FORMAT,
        "version": twin.__version__,
        "file": str(motion.path),
        "file_format": motion.file_format,
        "samples": len(six),
        "duration_s": found.trace.duration_s,
        "interval_s": found.interval_s,
        "dropouts": len(found.dropouts_s),
        "bridged_s": float(found.dropouts_s.sum()),
        **{name: _spread(values) for name, values in measures.items()},
        "steps_in_5_s_over_1_mm_percent": 100 * float(np.mean(in_5_s > 1)) if len(in_5_s) else None,
        "ranges": {
            name: [float(values.min()), float(values.max())]
            for name, values in zip(HEADER[1:], six.T, strict=True)
        },
        "assumptions": motion.assumptions(),
    }


def _spread(values: Floats) -> dict[str, float] | None:
    if not len(values):
        return None
    median, p95, most = np.percentile(values, [50, 95, 100]).tolist()
    return {"mean": float(values.mean()), "median": median, "p95": p95, "max": most}


def print_trace(summary: Mapping[str, Any], written: Sequence[Path]) -> None:
    """Print a summary, and the files that were written."""
    say(summary["file"], "bold")
    say(
        f"Read as {summary['file_format']}: {summary['samples']:,} samples, "
        f"{summary['interval_s']:.4g} s apart, over {summary['duration_s']:.5g} s. "
        f"Dropouts: {summary['dropouts']}."
    )
    print_table(
        (
            [label, *(f"{value:.3f}" for value in summary[name].values())]
            for name, label in _MEASURES.items()
            if summary[name]
        ),
        ("", "Mean", "Median", "95th percentile", "Largest"),
    )
    print_table(
        (
            [name, meaning, f"{low:z.3f}", f"{high:z.3f}"]
            for meaning, (name, (low, high)) in zip(AXES, summary["ranges"].items(), strict=True)
        ),
        ("From the start", "Positive is", "Least", "Most"),
    )
    if (percent := summary["steps_in_5_s_over_1_mm_percent"]) is not None:
        say(f"{percent:.1f}% of the steps in 5 s are over 1 mm.")
    for sentence in summary["assumptions"]:
        say(sentence, "dim")
    for path in written:
        say(f"Wrote {path}")
    if not written:
        say("Add --plot FILE.png to see it, or --out FILE.csv to convert it too.", "dim")
