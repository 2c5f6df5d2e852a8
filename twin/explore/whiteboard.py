"""What the designer does to the board. A refused action changes nothing, and says why.

There is one whiteboard for all tabs, so neither a reload nor a second tab loses a setting.
"""

import os
import shutil
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from twin.errors import INPUT_ERRORS, InputError, RunError
from twin.explore import drops
from twin.explore.board import SHARED, Board
from twin.explore.controls import Control, controls_of
from twin.explore.drops import LATENCY, MOTION, SEQUENCE, Draft
from twin.explore.shot import CheckedShot, Obstacle, checked_shot, problem_of
from twin.explore.untrusted import named_files, refuse_files, refuse_servers
from twin.scenario.overrides import override, parse_assignments
from twin.scenario.source import ScenarioError, Source, fault_in, shipped_scenarios

_UNDOS = 100


@dataclass(frozen=True)
class Notice:
    """What came of the last action."""

    text: str
    is_refusal: bool = False
    key: str = ""
    """The control whose value was refused."""
    typed: str = ""
    """What was typed for another key, which is offered again."""


class Whiteboard:
    """The board with its history, its shot, and any dropped files that wait for an answer."""

    def __init__(self, source: Source, folder: Path) -> None:
        """Dropped files are kept in `folder`. Raises InputError for a scenario that is wrong."""
        self.folder = folder
        self.starts = {source.name: source}
        """The scenarios of the user's own that it has started from."""
        self.board = Board.starting_from(source)
        self.shot: CheckedShot | None = None
        """The proposal's shot, or with a `problem` the last one that could be played."""
        self.problem: Obstacle | None = None
        self.notice: Notice | None = None
        self.draft: Draft | None = None
        self.draft_fault = ""
        self.added: dict[str, None] = {}
        """The other keys that have been given a control."""
        self._history: deque[Board] = deque(maxlen=_UNDOS)
        self._last_key, self._drops = "", 0
        self._show(self.board)

    @property
    def can_undo(self) -> bool:
        return bool(self._history)

    def controls(self) -> dict[str, Control]:
        """A control for each key of the shown scan, and of its exam."""
        found = list(controls_of(self.board.scans[self.board.scan]))
        if exam := self.board.scenario.exam:
            found += controls_of(exam, "exam.")
        return {control.key: control for control in found if control.key != "exam"}

    def act(self, action: Mapping[str, Any]) -> None:
        """Do what the page asks for. It sends each value as the text that was typed."""
        name, key, text = (str(action.get(part, "")) for part in ("do", "key", "value"))
        with self._refusing(key, text * (name == "other")):
            match name:
                case "set":
                    self._set(f"{key}={text}")
                case "other":
                    self._other(text.strip())
                case "fix" if self.problem:
                    fix = self.problem.fixes[int(text)]
                    self._go(self.board.changed(fix.key, fix.value))
                case "pin" | "pin-uncorrected" if self.problem:
                    raise InputError("this design cannot be scanned, and so cannot be pinned")
                case "pin":
                    self._go(self.board.pinned())
                case "pin-uncorrected":
                    self._go(self.board.pinned_uncorrected())
                case "back":
                    self._go(self.board.back_to_pinned())
                case "undo" if self._history:
                    self._last_key = ""
                    self._show(self._history.pop())
                case "start" if text in self.starts or text in shipped_scenarios():
                    self._start(self.starts.get(text) or _shipped(text))
                case "arm" if text in self.board.arms:
                    self._go(self.board.with_arm(text))
                case "scan" if text in self.board.scans:
                    self._show(replace(self.board, scan=text))
                case "every-scan":
                    self._show(replace(self.board, in_every_scan=text == "true"))
                case "answer" if self.draft:
                    answers = (f"{k}={v}" for k, v in action["fields"].items() if k != "kind")
                    values = dict(parse_assignments(answers, "the form"))
                    _refuse_outside({self.draft.section: values})
                    self.offer(self.draft.answered(values))
                case "refuse":  # The page found that a drop or a download cannot work.
                    raise InputError(text)
                case "discard":
                    self.draft = None

    def drop(self, role: str, files: Sequence[tuple[str, IO[bytes]]]) -> None:
        """Take files, each a name and its content, in one of `drops.ROLES`."""
        self._drops += 1
        folder = self.folder / f"{role}-{self._drops}"
        with self._refusing():
            found = drops.ROLES[role](drops.stored(folder, files))
            if isinstance(found, Draft):
                self.offer(found)
            else:
                self._start(found)
                self.starts[found.name] = found
        if self.notice and self.notice.is_refusal:
            shutil.rmtree(folder, ignore_errors=True)

    def offer(self, draft: Draft) -> None:
        """Put a draft on the board if it can be read, and else ask for what it lacks."""
        if draft.section == LATENCY and not self.board.scans[self.board.scan].plays_navigators:
            raise InputError("a latency log is that of navigators; choose that tracker first")
        try:
            draft.check()
        except INPUT_ERRORS as error:
            self.draft, self.draft_fault = draft, self.explained(error)
            return
        if draft.section == SEQUENCE:
            self._start(self._with_sequence(draft), draft.header)
        else:
            self._go(self.board.changed(draft.section, draft.keys))
            whom = "both designs" if draft.section == MOTION else "the proposal"
            self.notice = Notice(f"Read {draft.title}, for {whom}.")
        self.draft = None

    def explained(self, error: BaseException) -> str:
        """An error's message, in which a dropped file goes by its name."""
        text = fault_in(error) if isinstance(error, ScenarioError) else str(error)
        if not isinstance(error, (*INPUT_ERRORS, RunError, OSError)):
            text = f"{type(error).__name__}: {text}"
        for folder in self.folder.iterdir():
            text = text.replace(f"{folder}{os.sep}", "").replace(str(folder), "the drop")
        return text.removeprefix(": ")

    def refuse(self, error: BaseException, key: str = "", typed: str = "") -> None:
        """Say why something was not done."""
        self.notice = Notice(self.explained(error), True, key, typed)

    @contextmanager
    def _refusing(self, key: str = "", typed: str = "") -> Iterator[None]:
        """No error ends the page, which would lose its settings."""
        self.notice = None
        try:
            yield
        except Exception as error:
            self.refuse(error, key, typed)

    def _set(self, assignment: str) -> None:
        [(key, value)] = parse_assignments([assignment], "the value of")
        section, whole = self.board.whole(key.lower(), value)
        _refuse_outside({section: whole})
        self._go(self.board.changed(section, whole), key)

    def _other(self, text: str) -> None:
        """`KEY=VALUE` sets a key. With or without a value, that key gets a control."""
        key = text.partition("=")[0].strip().lower()
        if "=" in text:
            self._set(text)
        elif key not in self.controls():
            raise InputError(f"{key}: this design has no such key; pick one, or write KEY=VALUE")
        self.added[key] = None

    def _start(self, source: Source, header: str = "") -> None:
        board = replace(Board.starting_from(source), header=header)
        if not problem_of(board.proposal):  # A scenario whose files are wrong is not taken.
            checked_shot(board.proposal, board.scan)
        self.shot = None
        self._go(board)
        names = list(board.arms)[:2]
        arms = f" Today is its arm {', and the proposal its arm '.join(names)}." * (len(names) > 1)
        self.added.clear()
        self.notice = Notice(f"Started from {source.name}.{arms} Undo goes back.")

    def _with_sequence(self, draft: Draft) -> Source:
        """A new sequence starts from the defaults, but for the people and the registration."""
        now = self.board.proposal.scan(self.board.scan)
        kept = {k: v for k, v in now.keys.items() if k in (*SHARED, "registration")}
        keys = override(kept, {"description": "", SEQUENCE: draft.keys})
        return Source(draft.title, now.folder, keys, typed=now.typed)

    def _go(self, board: Board, key: str = "") -> None:
        """Moves of one control, one after the other, are undone together."""
        before = self.board
        self._show(board)
        if not key or key != self._last_key:
            self._history.append(before)
        self._last_key = key

    def _show(self, board: Board) -> None:
        files = (
            Path(t) for s in (board.proposal, board.today) for t in named_files(s.keys).values()
        )
        dropped = (path for path in files if path.is_relative_to(self.folder))
        board = board.with_names({p: p.relative_to(self.folder).as_posix() for p in dropped})
        problem, shot = problem_of(board.proposal), self.shot
        if not problem:
            try:
                shot = checked_shot(board.proposal, board.scan)
            except INPUT_ERRORS as error:
                problem = Obstacle(self.explained(error))
        if not problem and problem_of(board.today):  # It was a start that could not be played.
            board = board.pinned()
        self.board, self.problem, self.shot = board, problem, shot


def _shipped(name: str) -> Source:
    """A file of that name in the working directory is not the page's to open."""
    return replace(Source.read(shipped_scenarios()[name]), name=name)


def _refuse_outside(keys: Mapping[str, Any]) -> None:
    refuse_files(keys)
    refuse_servers(keys)
