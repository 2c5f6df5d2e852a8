"""A file's events in PyPulseq's libraries, with its blocks as rows that point into them.

PyPulseq unpacks every waveform of a block that it is asked for, and packs it again when the block
is added. Rows are copied far faster, and leave each event exactly as it was.
"""

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pypulseq as pp
from pypulseq.event_lib import EventLibrary

from sequences.protocol import SequenceError
from sequences.pulseq.file import RASTERS_US, PulseqFile

Events = tuple[int, ...]
"""The numbers of a block's RF, three gradients and ADC; 0 for none."""

_LIBRARIES = {
    "LABELSET": "label_set_library",
    "LABELINC": "label_inc_library",
    "TRIGGERS": "trigger_library",
    "DELAYS": "soft_delay_library",
}
_OPTIONS = "block_duration_raster", "grad_raster_time", "rf_raster_time", "adc_raster_time"
_LABELS: tuple[str, ...] = pp.get_supported_labels()
# Where the rows of PyPulseq's libraries name shapes.
_RF_SHAPES, _GRADIENT_SHAPES, _ADC_SHAPES = (1, 2, 3), (3, 4), (7,)


class Extension(NamedTuple):
    """A label, a trigger or a soft delay, with the values of its row in PyPulseq's library."""

    name: str
    values: tuple[Any, ...]

    @classmethod
    def setting(cls, label: str, value: int) -> "Extension":
        return cls("LABELSET", (value, _LABELS.index(label) + 1))

    @property
    def label(self) -> str | None:
        """The label that it sets or adds to."""
        return _LABELS[self.values[1] - 1] if self.name.startswith("LABEL") else None

    def lengthened(self, by_us: float) -> "Extension":
        """For a block that is this much longer: a soft delay lasts `value / factor + offset`."""
        if self.name != "DELAYS":
            return self
        number, offset_s, *rest = self.values
        return Extension(self.name, (number, round(offset_s + by_us / 1e6, 9), *rest))


class Row(NamedTuple):
    """A block."""

    length_us: float
    events: Events = (0,) * 5
    extensions: tuple[Extension, ...] = ()


class Libraries:
    """Raises SequenceError for a file that PyPulseq could not write again as it is."""

    def __init__(self, path: Path, field_t: float, is_whole: bool = False) -> None:
        """Only with `is_whole` does PyPulseq read all blocks, which takes it long."""
        self.file = file = PulseqFile(path)
        _refuse_unwritable(file)
        self.rasters_us = {name: file.raster_us(name) for name in RASTERS_US}
        rasters = {
            key: us / 1e6 for key, us in zip(_OPTIONS, self.rasters_us.values(), strict=True)
        }
        self._sequence = pp.Sequence(pp.Opts(B0=field_t, **rasters), use_block_cache=False)
        table = file.table("BLOCKS")
        events = np.column_stack([table[name] for name in ("rf", "gx", "gy", "gz", "adc")])
        # PyPulseq finds where the shaped gradients of format 1.4 start and end from their blocks.
        numbers, places = np.unique(events[:, 1:4], return_index=True)
        needed = {0, *(places[np.isin(numbers, file.table("GRADIENTS")["id"])] // 3).tolist()}
        with _explained(), tempfile.TemporaryDirectory() as folder:
            text = _text(file, range(len(table)) if is_whole else sorted(needed))
            (plain := Path(folder, "plain.seq")).write_text(text, errors="replace")
            self._sequence.read(str(plain), remove_duplicates=False)
            extensions = cache(self._extensions)
            lengths_us = (table["duration"] * self.rasters_us["BlockDurationRaster"]).round(3)
            columns = lengths_us.tolist(), events.astype(int).tolist(), table["extension"].tolist()
            self.rows = [
                Row(us, tuple(own), extensions(head))
                for us, own, head in zip(*columns, strict=True)
            ]

    @property
    def uses_ppm(self) -> bool:
        """Whether an offset of its RF or ADC follows the field, which format 1.4 cannot say."""
        rf, adc = self._sequence.rf_library.data, self._sequence.adc_library.data
        return any(any(row[6:8]) for row in rf.values()) or any(any(r[3:5]) for r in adc.values())

    def _extensions(self, head: float) -> tuple[Extension, ...]:
        found, sequence = [], self._sequence
        while head:
            kind, number, head = sequence.extensions_library.data[head]
            name = sequence.get_extension_type_string(kind)
            found.append(Extension(name, tuple(getattr(sequence, _LIBRARIES[name]).data[number])))
        return tuple(found)

    def refuse_timing_errors(self) -> None:
        """Raises SequenceError if PyPulseq's timing check fails on the blocks that it has read."""
        with _explained():
            _, errors = self._sequence.check_timing()
        for error in errors:
            raise SequenceError(
                f"it fails PyPulseq's timing check: {error.error_type} in the {error.field} of "
                f"block {error.block}'s {error.event}; fix it until `seq.check_timing()` passes"
            )

    def adopt(self, other: "Libraries") -> list[Row]:
        """Take in the events of another file, and give its blocks as rows of these libraries."""
        ours, theirs = self._sequence, other._sequence
        is_newer = other.file.table("ADC")["phase_shape"].any()
        is_newer |= (other.file.table("GRADIENTS")["time_shape"] < 0).any()
        if is_newer and self.file.minor < 5:
            raise SequenceError(
                "it has oversampled gradients or an ADC with a phase shape, which the sequence's "
                "format 1.4 cannot hold; write both files in one format"
            )
        shapes = {n: ours.shape_library.insert(0, v) for n, v in theirs.shape_library.data.items()}

        def copied(name: str, shape_columns: tuple[int, ...]) -> dict[int, int]:
            library, numbers = getattr(theirs, name), {0: 0}
            for number, row in library.data.items():
                kind = library.type.get(number, "u" if name == "rf_library" else "")
                columns = () if kind == "t" else shape_columns
                row = tuple(shapes.get(v, v) if n in columns else v for n, v in enumerate(row))
                numbers[number] = getattr(ours, name).insert(0, row, kind)
            return numbers

        gradients = copied("grad_library", _GRADIENT_SHAPES)
        tables = (
            copied("rf_library", _RF_SHAPES),
            *[gradients] * 3,
            copied("adc_library", _ADC_SHAPES),
        )
        return [
            row._replace(events=tuple(t[n] for t, n in zip(tables, row.events, strict=True)))
            for row in other.rows
        ]

    def write(self, path: Path, rows: Iterable[Row], definitions: Mapping[str, Any]) -> None:
        """Write these blocks in the file's own format, with its definitions and these."""
        sequence = self._sequence
        for name in ("extensions_library", *_LIBRARIES.values()):
            setattr(sequence, name, EventLibrary())

        @cache
        def head_of(extensions: tuple[Extension, ...]) -> int:
            head = 0
            for name, values in reversed(extensions):
                number, _ = getattr(sequence, _LIBRARIES[name]).find_or_insert(values)
                entry = sequence.get_extension_type_ID(name), number, head
                head, _ = sequence.extensions_library.find_or_insert(entry)
            return head

        sequence.block_events, sequence.block_durations = {}, {}
        for number, row in enumerate(rows, 1):
            sequence.block_events[number] = [0, *row.events, head_of(row.extensions)]
            sequence.block_durations[number] = row.length_us / 1e6
        sequence.definitions = {name: us / 1e6 for name, us in self.rasters_us.items()}
        sequence.definitions |= {
            key: " ".join(words) for key, words in self.file.definitions.items()
        }
        sequence.definitions |= definitions
        is_old = self.file.minor < 5
        with _explained():
            sequence.write(
                str(path), remove_duplicates=False, check_timing=False, v141_compat=is_old
            )


def _refuse_unwritable(file: PulseqFile) -> None:
    if file.minor < 4:
        raise SequenceError(
            f"it is in format 1.{file.minor}, which states neither rasters nor the lengths of "
            "blocks; write it in format 1.4 or 1.5"
        )
    labels = (
        line.split()[-1] for name in ("LABELSET", "LABELINC") for line in file.extension_lines(name)
    )
    factors = (word for line in file.extension_lines("DELAYS") for word in line.split()[3:4])
    unknown = [
        *(f"the extension {name}" for name in file.extensions.values() if name not in _LIBRARIES),
        *(f"the label {label}" for label in labels if label not in _LABELS),
        *(
            f"a soft delay's factor of {word}"
            for word in factors
            if not word.lstrip("-").isdecimal()
        ),
        *(
            "RF shims"
            for line in file.lines("[RF]")
            if line.count(" ") > (7 if file.minor < 5 else 11)
        ),
    ]
    if unknown:
        raise SequenceError(
            f"it uses {unknown[0][:60]}, which PyPulseq cannot write; write the file without that, "
            "or export the sheet to a .md file and add the navigator in your own script"
        )


def _text(file: PulseqFile, blocks: Iterable[int]) -> str:
    """The file with only these blocks, laid out as strictly as PyPulseq reads it.

    Definitions are left out, since PyPulseq takes the rasters from its options.
    """
    sections = {"[VERSION]": file.lines("[VERSION]")} | file.sections
    sections["[BLOCKS]"] = [
        line if line.count(" ") > 6 else f"{line} 0"
        for line in map(file.lines("[BLOCKS]").__getitem__, blocks)
    ]
    shapes = sections.pop("[SHAPES]", [])
    sections["[SHAPES]"] = [f"\n{line}" if line[0] in "sS" else line for line in shapes]
    return "".join(
        "\n".join([heading, *lines, "\n"])
        for heading, lines in sections.items()
        if lines and heading not in ("[DEFINITIONS]", "[SIGNATURE]")
    )


@contextmanager
def _explained() -> Iterator[None]:
    """PyPulseq warns of every older format, and has no errors of its own."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except (ValueError, LookupError, TypeError, RuntimeError, AssertionError) as error:
        raise SequenceError(
            f"PyPulseq {pp.__version__} cannot handle it ({type(error).__name__}: "
            f"{str(error)[:200]}); write it again with PyPulseq"
        ) from error
