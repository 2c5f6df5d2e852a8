"""A scenario as it was written: keys that can still be overridden, and where each came from."""

import difflib
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from sequences.notes import Note
from sequences.protocol import SequenceError
from twin.errors import InputError, option
from twin.kinds import OFF
from twin.scenario.exam import SAME_IN_EVERY_SCAN, ExamError, written_scans
from twin.scenario.keys import explain, folded
from twin.scenario.model import PLUGINS, Scenario, motion_files
from twin.scenario.named_paths import named, with_paths
from twin.scenario.overrides import (
    is_undone,
    override,
    override_everywhere,
    parse_assignments,
    value_at,
)
from twin.scenario.paths import TypedPaths, found_again, from_here, paths_in, typed_in
from twin.scenario.yaml_loader import MAX_BYTES, KeyPath, load_yaml
from twin.storage.migrations import migrated_scenario
from twin.tracking.navigator.files import default_keys, fixed_keys

Overrides = Mapping[str, Any] | Iterable[str]
"""Values by dotted key, or `KEY=VALUE` strings as `--set` takes them."""
SAME_IN_EVERY_ARM = ("seed", "subject", "subjects", "sampling", "tolerance_mm", "arms")
_TIMING_KEYS = {"tr_ms", "ti_ms", "ti_to", "echoes", "echo_spacing_ms", "shots", "readout"}
_OVERRIDE = "override"
_HEADER = re.compile(rb'\A(.{128}DICM|\W*\{.*"RepetitionTime\w*"\s*:)', re.DOTALL)
"""The start of a DICOM file, or of a BIDS sidecar."""


class ScenarioError(InputError):
    """A fault in a scenario's keys. Its arguments are where they were set, and what is wrong."""

    def __str__(self) -> str:
        return ": ".join(filter(None, self.args))


def fault_in(error: InputError) -> str:
    """What is wrong, to be saved: without the origin, which depends on how the twin was called."""
    return str(error.args[-1])


def shipped_scenarios() -> dict[str, Path]:
    """The file of each shipped scenario, by its name."""
    # Not importlib.resources: a user's own `scenarios` folder would win that look-up.
    folder = Path(__file__).parents[2] / "scenarios"
    return {path.stem: path for path in sorted(folder.glob("*.yaml"), key=lambda path: path.stem)}


def shipped_groups() -> dict[str, dict[str, str]]:
    """Each shipped scenario's description, by its name and under the label that starts it.

    Scans have no label, and come first.
    """
    groups: dict[str, dict[str, str]] = {"Scan": {}}
    for name, path in shipped_scenarios().items():
        label, _, text = Source.read(path).keys["description"].rpartition(": ")
        groups.setdefault(label or "Scan", {})[name] = text[0].upper() + text[1:]
    return groups


@dataclass(frozen=True)
class Source:
    """Overrides apply in the order in which they are added, and presets fill the gaps last."""

    name: str
    folder: Path = field(default_factory=Path.cwd)
    keys: dict[str, Any] = field(default_factory=dict)
    origins: dict[KeyPath, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
    """The file that it was read from, if any, and the plug-in files that were named with it."""
    typed: dict[Path, str] = field(default_factory=dict)
    """What was typed for each path among the keys that has been made absolute."""
    notes: tuple[str, ...] = ()
    """What an arm undid of the overrides for this run."""
    sequence_named: Any = None
    """What the last override that gave the sequence a `kind` said of it."""

    @classmethod
    def read(cls, path_or_name: str | Path) -> "Source":
        """A file, or else a shipped scenario."""
        name, path = str(path_or_name), Path(path_or_name)
        if path.suffix.lower() == ".seq":
            raise InputError(
                f"{name} is a sequence and no scenario; name it in a YAML file, as in "
                f"`sequence: {{kind: pulseq, path: {path.name}}}`"
            )
        if not path.is_file():
            shipped = shipped_scenarios()
            if name not in shipped:
                beside = map(str, path.parent.glob("*.y*ml*"))
                near = difflib.get_close_matches(name, [*shipped, *beside], n=1)
                hint = f"did you mean {near[0]}? " if near else ""
                raise InputError(
                    f"{name}: no such file, nor a shipped scenario; {hint}`twin list` shows those"
                )
            path = shipped[name]
        try:
            with path.open("rb") as file:
                content = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"{name}: {error.strerror}") from error
        if _HEADER.search(content):
            raise InputError(
                f"{name} is a scan's header and no scenario; `twin init --from FILE` writes one "
                "from it"
            )
        document = load_yaml(content, name)
        if not isinstance(document.value, dict | None):
            raise InputError(f"{name}: a scenario is a mapping, with lines such as `motion: child`")
        origins = {_split(key): f"{name}, line {line}" for key, line in document.lines.items()}
        source = cls.of(document.value or {}, name, path.absolute().parent, origins)
        return replace(source, files=(path,))

    @classmethod
    def of(
        cls,
        keys: Mapping[str, Any],
        name: str = "scenario",
        folder: Path | None = None,
        origins: dict[KeyPath, str] | None = None,
    ) -> "Source":
        """Keys as a file would hold them. Paths in them are relative to `folder`."""
        keys, typed = found_again(migrated_scenario(override({}, folded(keys, name)), name))
        source = cls(name, folder or Path.cwd(), keys, origins or {}, typed=typed)
        source._check_sequence_is_named(source.keys, ())
        return source

    def overridden(self, overrides: Overrides, origin: str | None = None) -> "Source":
        """With overrides applied. A path in one is taken from the working directory, if there.

        Errors name `origin`. With none, the overrides are the user's own for this run. They hold
        in every scan of an exam, and `exam=NAME` leaves that scan alone, as a plain scenario.
        """
        if isinstance(overrides, Mapping):
            origin, changes = origin or _OVERRIDE, list(overrides.items())
        else:
            origin = origin or option("overrides")
            changes = parse_assignments(overrides, origin)
        source = self
        for key, value in changes:
            change, typed = from_here(folded({key: value}, origin), self.folder)
            source = replace(source, typed=source.typed | typed)
            if isinstance(name := change.get("exam"), str) and name.lower() not in OFF:
                source = source._picked(name.lower(), origin)
            else:
                source = source._changed(change, {_split((key,)): origin})
        return source

    def arm(self, name: str) -> "Source":
        """With one arm's overrides applied."""
        changes = self.resolve().arms[name] or {}
        for key in changes:
            if key.split(".")[0] in SAME_IN_EVERY_ARM:
                raise self.error(
                    ("arms", name, key), "an arm may not change it; move it to the top"
                )
        origins = self._origins_within(("arms", name), f"arm {name}")
        arm = self._changed(changes, {(): f"{self.name}, arm {name}"} | origins)
        notes = tuple(
            f"Arm {name} overrides the {'.'.join(path)} that was set for this run."
            for path in self.set_for_this_run()
            if path[0] != "arms" and is_undone(path, self.keys, arm.keys)
        )
        arm._check_sequence_is_named(override({}, changes), ("arms", name))
        arm = replace(arm, keys=arm.keys | {"arms": {}})
        return replace(arm, name=f"{self.name}, arm {name}", notes=notes)

    def scan(self, name: str) -> "Source":
        """One scan of an exam, as a scenario by itself. The ONLY scan is this source."""
        if not name:
            return self
        changes, within = self._written_scans()[name], ("exam", "scans", name)
        plain = replace(self, keys={key: v for key, v in self.keys.items() if key != "exam"})
        scan = plain._changed(changes, self._origins_within(within, f"scan {name}"))
        scan._check_sequence_is_named(changes, within)
        return replace(scan, name=f"{self.name}, scan {name}")

    def of_arm(self, name: str | None) -> "Source":
        """The arm that a command's option names, or with none this scenario."""
        if name is None:
            return self
        if name not in (arms := self.resolve().arms):
            raise InputError(
                f"{option('arm', name)}: the arms of {self.name} are: {', '.join(arms) or 'none'}"
            )
        return self.arm(name)

    def set_for_this_run(self) -> list[KeyPath]:
        """The keys that the user overrode."""
        own = _OVERRIDE, option("overrides")
        return [path for path, origin in self.origins.items() if origin in own]

    def typed_places(self) -> dict[Path, str]:
        """What was typed for each path, by where it leads."""
        return typed_in(self.keys, self.folder) | self.typed

    def typed_paths(self) -> TypedPaths:
        """How outputs write the paths of this scenario and of its arms."""
        paths = TypedPaths()
        paths.add(self.typed_places())
        for scenario in self._with_arms:
            with suppress(InputError):  # Whatever reads the files says that there are none.
                paths.add_scenario(scenario, motion_files(scenario))
        return paths

    def files_read(self) -> list[Path]:
        """Its own `files`, and the input files of this scenario and of its arms."""
        return [*self.files, *(path for one in self._with_arms for path in one.input_files())]

    @cached_property
    def _with_arms(self) -> list[Scenario]:
        scenarios = [self.resolve()]
        for name in scenarios[0].arms:
            with suppress(InputError):  # A run does not use the arms.
                scenarios.append(self.arm(name).resolve())
        return scenarios

    def with_typed_paths(self, scenario: Scenario) -> Scenario:
        """This source's scenario, for messages that are saved and must name paths as typed."""
        return with_paths(scenario, lambda place: named(place, self.typed_places().get(place, "")))

    def resolve(self) -> Scenario:
        """The checked settings. Whether the navigator fits is checked by `Scan.timing`."""
        keys = self.keys
        if names := self._written_scans():
            for name in names.keys() & keys.keys():
                raise self.error((name,), f"the keys of that scan start with exam.scans.{name}.")
            scans = {name: self.scan(name)._without_person().resolve() for name in names}
            keys = keys | {"exam": keys["exam"] | {"scans": scans}}
        scenario = self._with_navigator_files(keys, self._validated(keys))
        scenario._source = self
        return scenario

    def _validated(self, keys: Mapping[str, Any]) -> Scenario:
        try:
            return Scenario.model_validate(keys, context={"folder": self.folder})
        except ValidationError as error:
            raise self.error(*explain(error, self.keys)) from None

    def _with_navigator_files(self, keys: Mapping[str, Any], written: Scenario) -> Scenario:
        """With the keys that Pulseq files give, so that a saved scenario states them too."""
        sections = written.sequence, written.navigator
        fixed = fixed_keys(*sections)
        given = {k: v for k, v in default_keys(*sections).items() if not self.states(k)} | fixed
        if not given:
            return written
        scenario = self._validated(override(keys, given))
        stated = {f"navigator.{key}": value for key, value in written.navigator}
        has_kind = isinstance(keys.get("navigator"), str)
        scenario._overruled = tuple(
            Note(
                "{key}: {own} is overruled by the navigator's Pulseq file, which gives {value}.",
                key=key,
                own=str(stated[key]).removesuffix(".0"),
                value=value or "none",
            )
            for key, value in fixed.items()
            if stated[key] != value and (self.states(key) or (has_kind and key == "navigator.kind"))
        )
        return scenario

    def states(self, dotted_key: str) -> bool:
        """Whether a key was written, and not left to its default."""
        return value_at(self.keys, dotted_key) is not None

    @contextmanager
    def named_in_errors(self) -> Iterator[None]:
        """Put the scenario's name before a sequence's errors, which know only the key."""
        try:
            yield
        except SequenceError as error:
            raise InputError(f"{self.name}: {error}") from error

    def error(self, path: KeyPath, problem: str) -> InputError:
        """An error about a key, naming the line or the option that last set it."""
        steps = _split(path)
        origins = (self.origins.get(steps[:n]) for n in range(len(steps), 0, -1))
        origin = next(filter(None, origins), self.name)
        return ScenarioError(origin, ": ".join(filter(None, (".".join(path), problem))))

    def _changed(self, changes: Mapping[str, Any], origins: dict[KeyPath, str]) -> "Source":
        given = changes.get("sequence", {})
        is_named = not isinstance(given, Mapping) or "kind" in given
        in_scans = (path for path in self.origins if path[:2] == ("exam", "scans") and path[3:])
        return replace(
            self,
            keys=override_everywhere(self.keys, changes),
            origins=self.origins
            | {path: origins[path[3:]] for path in in_scans if path[3:] in origins}
            | origins,
            sequence_named=given if is_named else self.sequence_named,
        )

    def _origins_within(self, section: KeyPath, words: str) -> dict[KeyPath, str]:
        """Where each key of an arm or a scan was set, by its path within that."""
        prefix = _split(section)
        return {
            path[len(prefix) :]: f"{origin}, {words}"
            for path, origin in self.origins.items()
            if path[: len(prefix)] == prefix
        }

    def _written_scans(self) -> dict[str, dict[str, Any]]:
        try:
            return written_scans(self.keys, Scenario.model_fields)
        except ExamError as error:
            raise self.error(*error.args) from None

    def _picked(self, name: str, origin: str) -> "Source":
        if name not in (names := self._written_scans()):
            has = f"the scans are {', '.join(names)}" if names else "this scenario has no exam"
            raise ScenarioError(origin, f"exam: no scan is called {name}; {has}")
        scan = self.scan(name)
        if not isinstance(arms := self.keys.get("arms"), Mapping):
            return scan
        return replace(scan, keys=scan.keys | {"arms": {n: _for_scan(arms[n], name) for n in arms}})

    def _without_person(self) -> "Source":
        """An exam holds the person once, for `scans_of`. Only `b0` shapes a scan's own keys."""
        own = {k: v for k, v in self.keys.items() if k not in SAME_IN_EVERY_SCAN or k == "b0"}
        return replace(self, keys=own)

    def _check_sequence_is_named(self, written: dict[str, Any], within: KeyPath) -> None:
        given, sequence = written.get("sequence"), self.keys.get("sequence")
        if isinstance(given, dict) and isinstance(sequence, dict) and "kind" not in sequence:
            for key in sorted(_TIMING_KEYS & given.keys()):
                raise self.error(
                    (*within, "sequence", key),
                    "timing needs a sequence kind: add `kind: custom` for a protocol of your own, "
                    "or the preset to change, such as `kind: flair-7t`",
                )


ScenarioLike = Scenario | Source | Mapping[str, Any] | str | Path


def source_of(
    scenario: ScenarioLike, overrides: Overrides | None = None, plugins: Iterable[str | Path] = ()
) -> Source:
    """A path, a shipped name, a mapping of keys or a loaded scenario, with overrides applied."""
    PLUGINS.load(plugins := list(plugins))
    if isinstance(scenario, Scenario):
        source: Source | None = scenario._source
        if source is None or source.resolve().model_dump() != scenario.model_dump():
            paths = source.typed_paths() if source else TypedPaths()
            typed = {place: paths.shown(str(place)) for _, place in paths_in(scenario)}
            source = replace(Source.of(scenario.model_dump(mode="json")), typed=typed)
    elif isinstance(scenario, Mapping):
        source = Source.of(scenario)
    else:
        source = scenario if isinstance(scenario, Source) else Source.read(scenario)
    return replace(source, files=(*source.files, *map(Path, plugins))).overridden(overrides or ())


def _for_scan(arm: Any, name: str) -> Any:
    """An arm's overrides as they act on one scan of the exam."""
    if not isinstance(arm, Mapping):
        return arm
    general = {key: value for key, value in arm.items() if key.split(".")[0] != "exam"}
    exam = override({}, {key: arm[key] for key in arm.keys() - general.keys()})
    for step in ("exam", "scans", name):
        exam = exam.get(step) if isinstance(exam, Mapping) else None  # type: ignore[assignment]
    return override(general, exam) if isinstance(exam, Mapping) else general


def _split(path: KeyPath) -> KeyPath:
    return tuple(".".join(path).lower().split("."))
