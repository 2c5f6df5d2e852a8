"""Files that are dropped on the page, and the keys that they give."""

import glob
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PureWindowsPath
from typing import IO, Any

from motion_models.readers.formats import implied_format
from twin.errors import InputError
from twin.explore.untrusted import named_files, refuse_servers, with_files
from twin.scan.check import check_one
from twin.scenario.from_console.scenario_file import scenario_from
from twin.scenario.from_console.sidecar import IMAGE_SUFFIXES
from twin.scenario.paths import NOTE
from twin.scenario.source import Source
from twin.scenario.yaml_loader import MAX_BYTES, KeyPath, load_yaml

MOST_MB, MOST_FILES = 200, 2000
"""The limits of one drop."""
SEQUENCE, LATENCY, MOTION = "sequence", "registration.latency", "motion"
_SERIES = (".dcm", ".ima", ".json")
_BESIDE_TRACES = (".json", "_channels.tsv", *IMAGE_SUFFIXES)


@dataclass(frozen=True)
class Draft:
    """A section that files gave. It stays off the board until it can be read."""

    title: str
    section: str
    keys: dict[str, Any]
    questions: Mapping[str, str] = field(default_factory=dict)
    """The keys to ask for first, each with any advice beyond its own help."""
    header: str = ""
    """The commented scenario that a scan's header gave."""

    def answered(self, values: Mapping[str, Any]) -> "Draft":
        """With these keys of its section. An empty answer leaves its key to the default."""
        keys = {key: value for key, value in {**self.keys, **values}.items() if value is not None}
        return replace(self, keys=keys)

    def check(self) -> None:
        """Read its files, and raise what their readers do."""
        rest = {"registration": "ideal"} if self.section == LATENCY else {"tracker": "none"}
        check_one(Source.of({"motion": "still", **rest, self.section: self.keys}, ""))


def stored(folder: Path, files: Sequence[tuple[str, IO[bytes]]]) -> list[Path]:
    """Write each file into a new folder, under its own name without any folders."""
    names = [re.sub(r'[\x00-\x1f<>:"|?*]', "_", PureWindowsPath(name).name) for name, _ in files]
    if not files or not all(name.strip(". ") for name in names):
        raise InputError("drop files, and not a folder")
    if len({name.lower() for name in names}) < len(names):
        raise InputError("two of the files have the same name; rename one")
    folder.mkdir()
    for name, (_, content) in zip(names, files, strict=True):
        with (folder / name).open("wb") as file:
            shutil.copyfileobj(content, file)
    return [folder / name for name in names]


def start_from(files: Sequence[Path]) -> Source | Draft:
    """A scenario with the files that it names, a Pulseq file, or a scan's header."""
    scenarios, sequences = (_ending(files, *ends) for ends in ((".yaml", ".yml"), (".seq",)))
    if len(scenarios or sequences) > 1:
        raise InputError("drop one scenario or one Pulseq file at a time")
    if scenarios:
        return _scenario(scenarios[0], [path for path in files if path != scenarios[0]])
    if sequences:
        return Draft(sequences[0].name, SEQUENCE, {"kind": "pulseq", "path": str(sequences[0])})
    return header_draft(min(_ending(files, ".json") or files))


def header_draft(path: Path) -> Draft:
    """The sequence of a BIDS sidecar or a DICOM file, with what that does not state."""
    found = scenario_from(path)
    keys = load_yaml(found.text, "the header").value
    title = keys["description"].removesuffix(".")
    return Draft(title, SEQUENCE, keys[SEQUENCE], found.questions, found.text)


def latency_draft(files: Sequence[Path]) -> Draft:
    """A log of latencies."""
    if len(files) > 1:
        raise InputError(f"drop one latency log, and not {len(files)} files")
    keys = {"kind": "log", "path": str(files[0])}
    return Draft(files[0].name, LATENCY, keys, dict.fromkeys(("column", "unit"), ""))


def traces_draft(files: Sequence[Path]) -> Draft:
    """A trace for each person, with any sidecars; or the files of one series."""
    folder = files[0].parent
    traces = [path for path in files if path not in _ending(files, *_BESIDE_TRACES)] or files
    title = traces[0].name if len(traces) == 1 else f"{len(traces):,} files"
    keys = {"kind": "file", "path": str(traces[0])}
    if len(traces) > 1 and (implied_format(folder) or _ending(traces, *_SERIES) == list(traces)):
        keys["path"] = str(folder)
    elif len(traces) > 1:
        ends = (traces[0].name[n:] for n in range(len(traces[0].name) + 1))
        end = next(end for end in ends if all(path.name.endswith(end) for path in traces))
        keys["path"] = str(folder / f"*{glob.escape(end)}")
    if len(images := _ending(files, *IMAGE_SUFFIXES)) == 1 and images[0] not in traces:
        keys["image"] = str(images[0])
    return Draft(title, MOTION, keys, dict.fromkeys(("format", "interval_s"), ""))


ROLES: dict[str, Callable[[Sequence[Path]], Source | Draft]] = {
    "start": start_from,
    "latency": latency_draft,
    "traces": traces_draft,
}
"""What files can be dropped as, and what reads them."""


def _scenario(path: Path, others: Sequence[Path]) -> Source:
    """A path in it is never followed: its last part must name a file of the same drop."""
    with path.open("rb") as file:
        keys = load_yaml(file.read(MAX_BYTES + 1), path.name).value
    path.unlink()
    if not isinstance(keys, dict):
        raise InputError(
            f"{path.name}: a scenario is a mapping, with lines such as `motion: child`"
        )
    keys = {key: value for key, value in keys.items() if not key.lower().startswith(NOTE)}
    source = Source.of(keys, path.name, path.parent)
    refuse_servers(source.keys)
    names = {PureWindowsPath(text).name for text in named_files(source.keys).values()}
    rest = [file for file in others if file.name not in names]

    def dropped(key: KeyPath, text: str) -> str:
        name = PureWindowsPath(text).name
        own = next((file for file in others if file.name == name), None)
        return str(own or _cohort(".".join(key), name, rest))

    return replace(source, keys=with_files(source.keys, dropped))


def _cohort(key: str, pattern: str, files: Sequence[Path]) -> Path:
    """A glob gets a folder of its own, so that it cannot match the scenario's other files."""
    if "**" in pattern or not pattern.strip(". ") or not any(f.match(pattern) for f in files):
        raise InputError(
            f"{key}: the page opens no path; drop {pattern} together with the scenario, or give "
            "the scenario to twin explore"
        )
    (folder := files[0].parent / "cohort").mkdir(exist_ok=True)
    for file in filter(Path.exists, files):
        file.rename(folder / file.name)
    return folder / pattern


def _ending(files: Sequence[Path], *ends: str) -> list[Path]:
    return [path for path in files if path.name.lower().endswith(ends)]
