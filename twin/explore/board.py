"""The two designs on the whiteboard: today's, which is pinned, and the proposal."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from twin.errors import InputError
from twin.scenario.exam import key_in
from twin.scenario.model import Scenario, motion_files, scans_of
from twin.scenario.overrides import value_at
from twin.scenario.source import Source, shipped_scenarios
from twin.studies.decision.choice import TERMS

PEOPLE, MOST_PEOPLE = 40, 1000
SHARED = ("description", "subject", "subjects", *TERMS)
"""The keys of the people and of their judges. Both designs have the same, or no gain is fair."""
_ORIGIN = "the page"


@dataclass(frozen=True, eq=False)
class Board:
    """Neither design has arms. Each change gives a new board, or raises InputError."""

    proposal: Source
    today: Source
    arms: Mapping[str, Source] = field(default_factory=dict)
    """The arms of the scenario that it started from."""
    arm: str = ""
    """The arm that the proposal was last taken from."""
    scan: str = ""
    """The scan of an exam that the controls and the shot show."""
    in_every_scan: bool = True
    """Whether a control changes an exam's other scans too. That of a sequence never does."""
    header: str = ""
    """The scenario that a scan's header gave, whose comments say which values are assumed."""

    @classmethod
    def starting_from(cls, source: Source) -> Self:
        """Of a scenario with arms, the first is pinned and the second is the proposal."""
        if source.name in shipped_scenarios() and ("subjects",) not in source.set_for_this_run():
            source = _without(source, "subjects")
        arms = {name: _plain(source.arm(name), source.name) for name in source.resolve().arms}
        designs = [*arms.items()][:2] or [("", _plain(source, source.name))]
        (_, today), (arm, proposal) = designs[0], designs[-1]
        return cls(proposal, _with_people(today, proposal), arms, arm)._checked()

    @cached_property
    def scenario(self) -> Scenario:
        """The proposal's settings."""
        return self.proposal.resolve()

    @cached_property
    def scans(self) -> dict[str, Scenario]:
        """Each of the proposal's scans, by its name."""
        return scans_of(self.scenario)

    @cached_property
    def people(self) -> int:
        """How many are scanned: as stated, or every trace of a cohort, or `PEOPLE`."""
        traces = len(motion_files(self.scenario))
        return self.scenario.subjects or (min(traces, MOST_PEOPLE) if traces > 1 else PEOPLE)

    @cached_property
    def identity(self) -> str:
        """The same for boards that have the same answer."""
        return repr([(one.name, one.folder, one.keys) for one in (self.today, self.proposal)])

    def changed(self, key: str, value: Any) -> Self:
        """With one key of the proposal changed, or of both designs if it is `SHARED`."""
        section = key.split(".")[0]
        if section == "arms" or key == "exam" or (section == "exam" and not self.scenario.exam):
            raise InputError(f"{key}: the page does not set it; start from a scenario that has it")
        if section in SHARED:
            designs = [one.overridden({key: value}, _ORIGIN) for one in (self.proposal, self.today)]
            if key == "motion" and any(motion_files(s.resolve()) for s in (self.today, designs[0])):
                designs = [_without(one, "subjects") for one in designs]  # A cohort has its own.
            return replace(self, proposal=designs[0], today=designs[1])._checked()
        scans = list(self.scans) if self.in_every_scan and section != "sequence" else [self.scan]
        changes = {key_in(scan, key): value for scan in ([""] if section == "exam" else scans)}
        return replace(self, proposal=self.proposal.overridden(changes, _ORIGIN))._checked()

    def with_names(self, typed: dict[Path, str]) -> Self:
        """With these names for its files, in messages and in the scenario that is saved."""
        named = [replace(one, typed=one.typed | typed) for one in (self.proposal, self.today)]
        return replace(self, proposal=named[0], today=named[1])

    def pinned(self) -> Self:
        """With the proposal as today's design."""
        return replace(self, today=self.proposal)

    def pinned_uncorrected(self) -> Self:
        """With the proposal's sequence, and no tracker, as today's design."""
        plain = {key_in(scan, "tracker"): "none" for scan in self.scans}
        return replace(self, today=self.proposal.overridden(plain, _ORIGIN))

    def back_to_pinned(self) -> Self:
        """With today's design as the proposal."""
        return replace(self, proposal=self.today)._checked()

    def with_arm(self, name: str) -> Self:
        """With one of the arms as the proposal, for the people who are on the board."""
        proposal = _with_people(self.arms[name], self.proposal)
        return replace(self, proposal=proposal, arm=name)._checked()

    def whole(self, key: str, value: Any) -> tuple[str, Any]:
        """The change that a control's value makes.

        A kind replaces its section. A list is replaced whole, as a preset does not write it.
        """
        parent, _, name = key.rpartition(".")
        if name == "kind" and parent:
            return parent, value
        entries = value_at(self.scans[self.scan].resolved(), parent)
        if isinstance(entries, list) and name.isdecimal() and int(name) < len(entries):
            return parent, [value if n == int(name) else old for n, old in enumerate(entries)]
        return key, value

    def _checked(self) -> Self:
        if self.people > MOST_PEOPLE:
            raise InputError(
                f"subjects: the page scans up to {MOST_PEOPLE:,} people; use twin compare for more"
            )
        self.today.resolve()
        return self if self.scan in self.scans else replace(self, scan=next(iter(self.scans)))


def _without(source: Source, *keys: str) -> Source:
    return replace(source, keys={k: value for k, value in source.keys.items() if k not in keys})


def _plain(source: Source, name: str) -> Source:
    """With no arms, and with the kind of each sequence stated, so that its timing may change."""
    source = replace(_without(source, "arms", "inputs_id"), name=name, notes=())
    for scan, keys in scans_of(source.resolve()).items():
        written = source.scan(scan).keys.get("sequence", {})
        if isinstance(written, Mapping) and "kind" not in written:
            kind = {key_in(scan, "sequence.kind"): keys.sequence.kind}
            source = source.overridden(kind, _ORIGIN)
    return source


def _with_people(design: Source, other: Source) -> Source:
    people = {key: value for key, value in other.keys.items() if key in SHARED}
    keys = _without(design, *SHARED).keys | people
    return replace(design, keys=keys, typed=design.typed | other.typed)
