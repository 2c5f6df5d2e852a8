"""The commented scenario that `twin init --from` writes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from sequences.console import FILL_IN
from twin.errors import InputError
from twin.scenario.from_console.dicom import read_dicom
from twin.scenario.from_console.entries import Entry
from twin.scenario.from_console.header import ProtocolHeader
from twin.scenario.from_console.keys import scan_duration, sequence_entries
from twin.scenario.from_console.sequence_type import is_2d, is_mp2rage, readout_of, refusal
from twin.scenario.from_console.siblings import add_siblings
from twin.scenario.from_console.sidecar import IMAGE_SUFFIXES, read_sidecar, sidecars_of, stem_of

_REST = """\
# The file says nothing of the rest, which starts at the defaults.
navigator:
  kind: fat                 # or water
  placement: before-train   # or after-train, if TI leaves no room; `twin check` says what fits
lead_time_ms: 300           # the feedback delay
motion: child               # or adult, elderly, still
subject: 4                  # the one that `twin run` scans; this one is of middling unrest
policy: imoco
"""


@dataclass(frozen=True)
class ScenarioFile:
    """A scenario's text, with no word of the file that it came from, nor that file's name."""

    text: str
    questions: dict[str, str]
    """What to look up on the console, for each key that is still open."""
    notes: list[str]


def scenario_from(path: Path) -> ScenarioFile:
    """Raises InputError for a file that is no header of a sequence that the twin plays."""
    header = _header(path)
    if reason := refusal(header):
        raise InputError(f"{path}: {reason}")
    entries = sequence_entries(header)
    questions = {e.key: e.comment.removeprefix("fill in: ") for e in entries if e.is_open}
    notes = []
    if header.kind == "BIDS sidecar" and header.image is None:
        notes.append(
            "With its NIfTI image beside the sidecar, as it was converted, the FOV and slices are "
            "filled in."
        )
    if duration := scan_duration(header):
        notes.append(f"The scan took {duration.value:.0f} s; `twin check` compares its own time.")
    else:
        notes.append("Compare the scan time that `twin check` gives with the console's.")
    echoes = {"tse": "spin-echo", "gre": "gradient-echo", None: ""}[readout_of(header)[0]]
    sort = {True: "2D", False: "3D", None: ""}[is_2d(header)]
    words = [
        "A",
        sort,
        "MP2RAGE" if is_mp2rage(header) else echoes,
        "protocol from a",
        header.vendor,
        header.kind,
    ]
    lines = [
        *([f"# Replace each {FILL_IN} with the value on the console."] if questions else []),
        *(f"# {note}" for note in notes),
        f"description: {' '.join(filter(None, words))}.",
        "sequence:",
        "  kind: custom",
        *map(_line, entries),
    ]
    return ScenarioFile("\n".join([*lines, _REST]), questions, notes)


def _header(path: Path) -> ProtocolHeader:
    if not path.is_file():
        problem = "is a folder" if path.is_dir() else "is no file"
        raise InputError(f"{path} {problem}; name a BIDS sidecar, or one DICOM file of the series")
    if not path.name.lower().endswith((".json", *IMAGE_SUFFIXES)):
        return read_dicom(path)
    if not sidecars_of(path):
        raise InputError(
            f"{path} holds no timing, and {stem_of(path)}.json does not lie beside it; name the "
            "scan's sidecar, or one of its DICOM files"
        )
    header = read_sidecar(path)
    add_siblings(header, path)
    return header


def _line(entry: Entry) -> str:
    return f"{f'  {entry.key}: {_shown(entry.value)}':<27} # {entry.comment}"


def _shown(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_shown, value))}]"
    if isinstance(value, bool | None):
        return {True: "true", False: "false", None: "null"}[value]
    return value if isinstance(value, str) else f"{value:.6g}"
