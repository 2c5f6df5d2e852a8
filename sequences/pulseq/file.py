"""Opening a Pulseq file with PyPulseq, after the checks that it does not make."""

import io
import re
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

from sequences.errors import SequenceError

MAX_BYTES = 64_000_000
MAX_BLOCKS = 1_000_000
MAX_SHAPE_SAMPLES = 20_000_000

_EXTENSIONS = {"TRIGGERS", "LABELSET", "LABELINC", "DELAYS"}
_VERSIONS = ("1.2", "1.3", "1.4", "1.5")
_MAX_EXTENSIONS_OF_A_BLOCK = 100
_MEND = "write it again with Pulseq or PyPulseq"

Sections = dict[str, list[str]]


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    """PyPulseq's `Sequence`. It unpacks events lazily, so damage is reported for the whole body."""
    try:
        sections = _sections(path)
        _check(sections)
        from pypulseq import Sequence

        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            sequence = Sequence(use_block_cache=False)
            with tempfile.TemporaryDirectory() as folder:
                tidy = Path(folder, "tidy.seq")
                tidy.write_text(_tidy_text(sections), encoding="ascii", errors="replace")
                sequence.read(str(tidy), detect_rf_use=False, remove_duplicates=False)
            if len(sequence.block_events) != len(sections["[BLOCKS]"]):
                raise ValueError("two blocks have the same number")
            yield sequence
    except (SequenceError, OSError, MemoryError):
        raise
    except Exception as error:  # PyPulseq has no error of its own, and raises nearly every other.
        cause = str(error)[:100] or "a shape has too few samples"
        if isinstance(error, KeyError):
            cause = f"it uses event or shape {error.args[0]}, which it does not define"
        raise SequenceError(f"it is damaged or cut short ({cause}); {_MEND}") from error


def _sections(path: Path) -> Sections:
    """The lines under each heading, without comments and with single spaces."""
    if path.stat().st_size > MAX_BYTES:
        raise SequenceError(
            f"it is past the limit of {MAX_BYTES // 10**6} MB; write one average or repetition"
        )
    sections: Sections = {}
    lines: list[str] = []
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for raw in file:
            line = " ".join(raw.split())
            if line.startswith(("[", "extension ")):
                if line in sections:
                    raise SequenceError(f"it has {line[:40]} twice; {_MEND}")
                lines = sections[line] = []
            elif line and line[0] != "#":
                lines.append(line)
                if len(lines) > MAX_BLOCKS and lines is sections.get("[BLOCKS]"):
                    raise SequenceError(
                        f"it is past the limit of {MAX_BLOCKS:,} blocks; write one average or "
                        "repetition"
                    )
    return sections


def _check(sections: Sections) -> None:
    if not sections.get("[VERSION]") or not sections.get("[BLOCKS]"):
        raise SequenceError(
            "it is not a Pulseq file, or is empty or cut short: it needs [VERSION] and [BLOCKS]. "
            "Name the UTF-8 text file that `seq.write` makes"
        )
    version = dict(line.partition(" ")[::2] for line in sections["[VERSION]"])
    number = f"{version.get('major')}.{version.get('minor')}"
    if number not in _VERSIONS:
        raise SequenceError(
            f"it is in Pulseq format {number[:20]}; write it in {_VERSIONS[0]} to {_VERSIONS[-1]}"
        )
    for heading, lines in sections.items():
        if heading.startswith("extension "):
            _check_extension(heading.split()[1][:40], lines)
    shapes = sections.get("[SHAPES]", [])
    counts = (abs(int(line.split()[1])) for line in shapes if line.startswith("num_samples"))
    if sum(counts) > MAX_SHAPE_SAMPLES:
        raise SequenceError(
            f"its shapes unpack to more than the limit of {MAX_SHAPE_SAMPLES:,} samples; use "
            "trapezoids and delays in place of long waveforms"
        )
    # PyPulseq would follow a circular list for ever.
    rows = (line.split() for line in sections.get("[EXTENSIONS]", []))
    following = {float(row[0]): float(row[3]) for row in rows}
    entries = set(following)
    for _ in range(_MAX_EXTENSIONS_OF_A_BLOCK):
        entries = {following[entry] for entry in entries} - {0}
    if entries:
        raise ValueError("a list in [EXTENSIONS] never ends")


def _check_extension(name: str, lines: list[str]) -> None:
    from pypulseq import get_supported_labels

    if name not in _EXTENSIONS:
        raise SequenceError(
            f"it uses the {name} extension, which PyPulseq cannot read; write it without"
        )
    if name.startswith("LABEL"):
        unknown = {line.split()[-1] for line in lines} - set(get_supported_labels())
        if unknown:
            raise SequenceError(
                f"it uses the label {min(unknown)[:40]}, which PyPulseq cannot read; write it "
                "without"
            )


def _tidy_text(sections: Sections) -> str:
    """PyPulseq needs an empty line after each section and shape, and nowhere else."""
    text = "".join("\n".join([name, *lines, "\n"]) for name, lines in sections.items() if lines)
    return re.sub(r"(?m)^shape_id", "\nshape_id", text)
