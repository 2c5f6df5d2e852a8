"""The document of `twin register`."""

from typing import Any

from twin.report.document import Document, Section, Table
from twin.results import CommandResult

_FAILURES_SHOWN = 10


def document(result: CommandResult[Any]) -> Document:
    """How far the volumes lie from the first, and which have no pose."""
    s = result.summary
    rows = [
        ("Volumes", f"{s['volumes']}, {s['interval_s']:g} s apart"),
        ("Failed", len(s["failures"])),
        ("Median distance from the first", f"{s['distance_median_mm']:.3f} mm"),
        ("Largest distance from the first", f"{s['distance_max_mm']:.3f} mm"),
        ("Median latency", f"{s['latency_median_ms']:.1f} ms"),
    ]
    found = f"{s['volumes'] - len(s['failures'])} of {s['volumes']} volumes"
    failures = list(s["failures"].items())[:_FAILURES_SHOWN]
    return Document(
        title=f"twin register: {s['series']}",
        verdict=f"In {s['series']}, {s['method']} found a pose for {found}.",
        warnings=[
            *s["warnings"],
            *(f"No pose for volume {volume}: {cause}" for volume, cause in failures),
        ],
        brief=[Section(table=Table(rows))],
    )
