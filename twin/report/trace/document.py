"""The document of `twin trace`: one motion file's measures, or a row for each match of a glob."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from motion_models.file import NOISE_NOTE
from motion_models.scores import RADIUS_MM
from twin.metrics.table import METRICS, millimetres
from twin.report.document import Document, Section, Summary, Table
from twin.report.words import count
from twin.results import CommandResult

AXES = ("right", "anterior", "superior", "nose up", "crown right", "nose left")
"""What a positive value of each of the six parameters means."""

_MEASURES = (
    "step_mm",
    "step_in_5_s_mm",
    "speed_mm_per_s",
    "framewise_displacement_mm",
    "from_start_mm",
)
_SMOOTH_IT = "A scan would play it as motion; --smoothing-s averages it out."
_STEP = (
    "A step is the imoco motion score between two poses: their translation, plus their rotation on "
    f"a sphere of radius {RADIUS_MM:g} mm."
)


def document(result: CommandResult[Any]) -> Document:
    """A glob's matches are named from an attribute, since the summary hides their folders."""
    s = result.summary
    return _of_cohort(s["traces"], result.matches) if "traces" in s else _of_file(s)


def _of_file(s: Summary) -> Document:
    clock = f", from {s['start_clock']}" if s["start_clock"] else ""
    read = (
        f"Read as {s['file_format']}: {s['samples']:,} samples, {s['interval_s']:.4g} s apart, "
        f"over {s['duration_s']:.5g} s{clock}. Dropouts: {s['dropouts']}."
    )
    measures = Table(
        [[METRICS[k].title, *(f"{v:.3f}" for v in s[k].values())] for k in _MEASURES if s[k]],
        ("", "Mean", "Median", "95th percentile", "Largest"),
    )
    ranges = Table(
        [
            [name, meaning, f"{low:z.3f}", f"{high:z.3f}"]
            for meaning, (name, (low, high)) in zip(AXES, s["ranges"].items(), strict=True)
        ],
        ("From the start", "Positive is", "Least", "Most"),
    )
    warnings = []
    if noise_mm := s["tracker_noise_mm"]:
        warnings.append(
            f"The fast motion looks like tracker noise: steps of about {noise_mm:.2g} mm that "
            f"change direction from sample to sample, as a head's do not. {_SMOOTH_IT}"
        )
    return Document(
        title=f"twin trace: {s['file']}",
        verdict=_verdict(s),
        warnings=warnings,
        brief=[Section(text=read), Section(table=measures), Section(table=ranges)],
        notes=_shared_notes([s]),
    )


def _verdict(s: Summary) -> str:
    """How far the head strays, and how much it moves in about one TR."""
    farthest = millimetres(s["from_start_mm"]["max"])
    text = f"In {s['file']} the head moves up to {farthest} from its start."
    if (percent := s["steps_in_5_s_over_1_mm_percent"]) is None:
        return text
    return (
        f"{text} Its median step in 5 s is {millimetres(s['step_in_5_s_mm']['median'])}, and "
        f"{percent:.1f}% of the steps in 5 s are over 1 mm."
    )


def _of_cohort(traces: Sequence[Summary], matches: Sequence[Path]) -> Document:
    folder = os.path.commonpath([path.parent for path in matches]) or "."
    named = {os.path.relpath(path, folder): s for path, s in zip(matches, traces, strict=True)}
    formats = " and ".join(dict.fromkeys(s["file_format"] for s in traces))
    rows = [
        [
            s["subject"],
            f"{s['duration_s']:.5g}",
            f"{s['interval_s']:.4g}",
            s["dropouts"],
            *(f"{s['step_mm'][statistic]:.3f}" for statistic in ("median", "max")),
            name,
        ]
        for name, s in named.items()
    ]
    timing = "Length,\ns", "Interval,\ns", "Drop-\nouts"
    header = "Subject", *timing, "Median\nstep, mm", "Largest\nstep, mm", "File"
    warnings = []
    if noisy := ", ".join(name for name, s in named.items() if s["tracker_noise_mm"]):
        warnings.append(f"In {noisy} the fast motion looks like tracker noise. {_SMOOTH_IT}")
    hint = "Name one file to see all its measures and assumptions, or to plot or convert it."
    return Document(
        title=f"twin trace: {count(len(traces), 'trace')}",
        verdict=f"Read as {formats}: {count(len(traces), 'trace')} in {folder}",
        warnings=warnings,
        brief=[Section(table=Table(rows, header))],
        notes=[*_shared_notes(traces), hint],
    )


def _shared_notes(traces: Sequence[Summary]) -> list[str]:
    """What a step is, and the assumptions that every trace has. Noise has its own warning."""
    notes = [note for note in traces[0]["assumptions"] if note != NOISE_NOTE]
    return [_STEP, *(note for note in notes if all(note in s["assumptions"] for s in traces))]
