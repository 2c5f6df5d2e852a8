"""The subjects of a scenario: draws of a synthetic motion, or the files that a pattern matches."""

import re
from pathlib import Path

from twin.errors import InputError
from twin.scenario.model import Scenario

_PATTERN = re.compile(r"[*?[]")


def motion_files(scenario: Scenario) -> list[Path]:
    """The files that `motion.path` names, in order; none for a synthetic motion."""
    path: Path | None = getattr(scenario.motion, "path", None)
    if path is None:
        return []
    if path.exists() or not _PATTERN.search(str(path)):
        return [path]
    # Brackets in the name of a folder that exists are not a pattern.
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    matches = folder.glob(str(path.absolute().relative_to(folder)))
    files = sorted(file for file in matches if not file.name.startswith("."))
    is_vnav = getattr(scenario.motion, "format", None) == "vnav"
    files = [file for file in files if file.is_file() or (is_vnav and file.is_dir())]
    if not files:
        raise InputError(f"motion.path: no file matches {path}")
    return files


def for_subject(scenario: Scenario, subject: int, files: list[Path] | None = None) -> Scenario:
    """The scenario of one subject. `files` is `motion_files(scenario)`, if it is at hand."""
    files = motion_files(scenario) if files is None else files
    motion = scenario.motion
    if len(files) > 1 and subject >= len(files):
        raise InputError(f"subject: motion.path matches subjects 0 to {len(files) - 1} only")
    if files:
        motion = motion.model_copy(update={"path": files[subject % len(files)]})
    return scenario.model_copy(update={"subject": subject, "motion": motion})
