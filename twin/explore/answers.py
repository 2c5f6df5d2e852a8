"""Keeps the answers up with the whiteboard: first the people, then the curve and any images.

Each answer carries the identity of its question, and counts as current only while the board has
that identity. A worker answers one question at a time, so none overtakes a newer one.
"""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from twin.errors import InputError, RunError
from twin.explore import scanning
from twin.explore.board import Board
from twin.explore.curve import Curve
from twin.explore.scanning import Compared, ImagePair, Superseded, WorkerPlan
from twin.explore.whiteboard import Whiteboard
from twin.studies.execution.executors import Processes, WorkerDied

T = TypeVar("T")

_PATIENCE_S = 1.0
_FEWEST_POINTS = 3


class PageWorker:
    """A process that answers in turn, and gives up an answer that is long and no longer wanted."""

    def __init__(self, plan: WorkerPlan) -> None:
        plan.folder.mkdir()
        self._plan, self._turn = plan, asyncio.Lock()
        self._process = Processes(1, plan.folder.parent)

    async def call(
        self, function: Callable[..., T], *given: Any, is_wanted: Callable[[], bool] = lambda: True
    ) -> T:
        """The answer of one of `scanning`'s functions. Raises Superseded if it was given up."""
        async with self._turn:
            self._plan.stop.unlink(missing_ok=True)
            job = asyncio.wrap_future(self._process.submit(function, self._plan, *given))
            try:
                while not (await asyncio.wait([job], timeout=_PATIENCE_S))[0]:
                    if not is_wanted():
                        self._plan.stop.touch()
                return job.result()
            except WorkerDied:
                raise RunError("the worker died, perhaps for lack of memory") from None
            finally:
                job.cancel()

    def close(self) -> None:
        """End the process, whatever it is doing. Its own workers end with it."""
        self._process.shutdown()


class Answers(AbstractContextManager["Answers"]):
    """The newest answers, which may be those of an earlier board."""

    def __init__(
        self, whiteboard: Whiteboard, folder: Path, plugins: Sequence[Path], jobs: int
    ) -> None:
        """Workers keep their files in `folder`, and delete it if this process is killed."""
        self.whiteboard = whiteboard
        self.compared: Compared | None = None
        self.compared_board: Board | None = None
        self.curve: Curve | None = None
        """The proposal's curve, as far as it is scanned."""
        self.drawn_curve: Curve | None = None
        """The last curve that had enough points to be drawn."""
        self.images: ImagePair | None = None
        self.images_made = 0
        self.news = 0
        """Counts the changes of the whiteboard and of the answers."""
        self._failure = "", ""
        self._images_of = self._images_asked = "", ""
        self._changed = asyncio.Event()
        plan = WorkerPlan(folder / "people", tuple(plugins), jobs, gives_way=False)
        self._people = PageWorker(plan)
        self._rest = PageWorker(replace(plan, folder=folder / "rest", jobs=0, gives_way=True))
        self.refresh()

    def __exit__(self, *_: object) -> None:
        self._rest.close()
        self._people.close()

    @property
    def is_current(self) -> bool:
        """Whether `compared` is that of the board."""
        board, now = self.compared_board, self.whiteboard
        return bool(board and not now.problem and board.identity == now.board.identity)

    @property
    def failure(self) -> str:
        """Why the board's people could not be scanned, if they could not."""
        identity, text = self._failure
        return text if identity == self.whiteboard.board.identity else ""

    @property
    def is_scanning(self) -> bool:
        return not (self.is_current or self.failure or self.whiteboard.problem)

    @property
    def images_are_current(self) -> bool:
        return self.is_current and self._images_of == self._image_question

    @property
    def makes_images(self) -> bool:
        return self._images_asked == self._image_question

    def refresh(self) -> None:
        """Call this after the whiteboard has changed."""
        now = self.whiteboard
        if now.shot and not now.problem:
            curve = Curve.of(now.board, now.shot)
            known = (c for c in (self.curve, self.drawn_curve) if c and curve)
            self.curve = next((c for c in known if curve and c.identity == curve.identity), curve)
        self._tell()

    def ask_for_images(self) -> None:
        """Make the board's image pair next, unless it changes first."""
        if not (self.whiteboard.problem or self.failure or self.images_are_current):
            self._images_asked = self._image_question
        self._tell()

    async def until(self, holds: Callable[[], object]) -> None:
        """Wait for a condition on the whiteboard or the answers."""
        while not holds():
            await self._changed.wait()

    async def current(self) -> Compared:
        """The board's answer, once it has come. Raises InputError if there will be none."""
        await self.until(lambda: not self.is_scanning)
        if not self.is_current or not self.compared:
            raise InputError("this design has no numbers yet; first fix what the page says of it")
        return self.compared

    async def one_page(self) -> str:
        """The one page of the board, with its image pair if that has been made."""
        found = await self.current()
        arrays = self.images.arrays if self.images and self.images_are_current else {}
        return await self._people.call(scanning.one_page, found, arrays)

    async def keep_up(self) -> None:
        """Answer each new board, for ever."""
        await asyncio.gather(self._scan_people(), self._scan_rest())

    @property
    def _image_question(self) -> tuple[str, str]:
        return self.whiteboard.board.identity, self.whiteboard.board.scan

    def _tell(self) -> None:
        if self.curve and len(self.curve.scanned) >= _FEWEST_POINTS:
            self.drawn_curve = self.curve
        self.news += 1
        self._changed.set()
        self._changed.clear()

    async def _scan_people(self) -> None:
        while True:
            await self.until(lambda: self.is_scanning)
            await self._compare(self.whiteboard.board)
            self._tell()

    async def _compare(self, board: Board) -> None:
        def is_wanted() -> bool:
            return self.whiteboard.board.identity == board.identity

        given = board.today, board.proposal, board.people
        try:
            self.compared = await self._people.call(scanning.compared, *given, is_wanted=is_wanted)
            self.compared_board, self._failure = board, ("", "")
        except Superseded:
            pass
        except Exception as error:
            self._failure = board.identity, self.whiteboard.explained(error)

    async def _scan_rest(self) -> None:
        def has_work() -> object:
            return self.is_current and (self.makes_images or (self.curve and self.curve.missing_ms))

        while True:
            await self.until(has_work)
            await (self._make_images() if self.makes_images else self._add_point())
            self._tell()

    async def _add_point(self) -> None:
        assert self.curve
        assert self.compared
        curve, value_ms = self.curve, self.curve.missing_ms[0]
        given = self.compared.scenario, self.whiteboard.board.scan, curve.key, value_ms
        try:
            curve.points[value_ms] = await self._rest.call(
                scanning.curve_point, *given, is_wanted=lambda: self.curve is curve
            )
        except Superseded:
            pass
        except Exception as error:
            curve.points[value_ms] = None
            self.whiteboard.refuse(error)

    async def _make_images(self) -> None:
        board, question = self.whiteboard.board, self._image_question
        image = board.scans[board.scan].image
        keys = image.model_dump(mode="json", exclude_defaults=True) if image else {}
        try:
            self.images = await self._rest.call(
                scanning.image_pair, self.compared, board.scan, keys
            )
            self._images_of, self.images_made = question, self.images_made + 1
        except Exception as error:
            self.whiteboard.refuse(error)
        if self._images_asked == question:
            self._images_asked = "", ""
