"""Volumetric navigators' image comments, a line each: `R: angle ax ay az T: tx ty tz F: …`."""

import re
from pathlib import Path

import numpy as np

from motion_models.motion import MotionError
from motion_models.poses import from_vector
from motion_models.readers.dicom import comments_in
from motion_models.readers.samples import Samples
from motion_models.readers.table import Table
from motion_models.readers.text import has_content, quoted, read_lines, refusal

_COMMENT = re.compile(r"\bR:([^:]*)T:([^:?\]\"]*?)(\?\s*)?(?:F:|[\]\"]|$)", re.IGNORECASE)
_REFERENCE = re.compile(r"\breference\b", re.IGNORECASE)
_NO_MOVE = "0 0 0 0 0 0 0"


def read(path: Path, check: bool) -> Samples:
    """The samples of a text file or a DICOM folder. Angles are radians; `?` marks a failure."""
    if path.suffix.lower() in (".dcm", ".ima"):
        raise MotionError(f"{path} is one navigator; name the folder of its series")
    rows: list[tuple[int, str, bool]] = []
    reference = []
    for number, line in enumerate(comments_in(path) if path.is_dir() else read_lines(path), 1):
        if not has_content(line):
            continue
        text = line.replace("_", " ").strip()
        if found := _COMMENT.search(text):
            if len(found[1].split()) != 4 or _COMMENT.search(text, found.end()):
                raise refusal(path, number, "expected one 'R:' with an angle and an axis; mend it")
            failed = bool(found[3])
            rows.append((number, _NO_MOVE if failed else f"{found[1]} {found[2]}", failed))
        elif rows or "R:" in text:
            cause = f"expected 'R: angle ax ay az T: tx ty tz', not {quoted(line)}; mend the line"
            raise refusal(path, number, cause)
        elif _REFERENCE.search(text):  # The first navigator's comment has no numbers.
            reference = [(number, _NO_MOVE, False)]
    if not rows:
        raise MotionError(f"{path} has no line 'R: … T: …'; set the format that it has")

    lines, texts, lost = map(list, zip(*reference, *rows, strict=True))
    seven = Table(path, lines, texts, " ", 7).numbers(range(7))
    lengths = np.linalg.norm(seven[:, 1:4], axis=1, keepdims=True)
    turns = seven[:, :1] * seven[:, 1:4] / np.where(lengths > 0, lengths, 1)
    return Samples(from_vector(np.hstack([seven[:, 4:], turns])), lines, lost=np.array(lost))
