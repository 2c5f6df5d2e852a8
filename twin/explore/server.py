"""The page's server: a Shiny app with routes for files, behind the guard, on loopback."""

import asyncio
import gc
import secrets
import socket
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import uvicorn
from shiny import App, Inputs, reactive, render
from starlette.applications import Starlette
from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route

from twin.errors import InputError, option
from twin.explore import pair, view
from twin.explore.answers import Answers
from twin.explore.drops import MOST_FILES, MOST_MB, ROLES, header_draft
from twin.explore.guard import LOOPBACK, Guard
from twin.explore.whiteboard import Whiteboard
from twin.scenario.source import Source
from twin.storage.drafts import draft_in
from twin.storage.results import ONE_PAGE

_STATIC = Path(__file__).absolute().parent / "static"
_LONGEST_MESSAGE_BYTES = 1_000_000
_OBJECTS_BETWEEN_COLLECTIONS = 2000


def serve(
    source: Source,
    header: Path | None,
    plugins: Sequence[Path],
    port: int,
    jobs: int,
    announce: Callable[[str], None],
) -> None:
    """Serve the page until Ctrl-C. `announce` gets its address, once that can be opened."""
    with draft_in(Path(tempfile.gettempdir())) as folder, _listening(port) as listener:
        folder.chmod(0o700)
        (folder / "drops").mkdir()
        whiteboard = Whiteboard(source, folder / "drops")
        if header:
            whiteboard.offer(header_draft(header))
        # A command leaves its garbage until it ends, but a page may be open all day.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        token = secrets.token_hex(16)
        with suppress(KeyboardInterrupt), Answers(whiteboard, folder, plugins, jobs) as answers:
            announce(f"http://{LOOPBACK}:{listener.getsockname()[1]}/{token}/")
            asyncio.run(_run(LivePage(answers), token, listener))


class LivePage:
    """Shows the whiteboard in every tab, and takes their actions and files."""

    def __init__(self, answers: Answers) -> None:
        self.answers, self._view = answers, view.PageView(answers)
        self._news = reactive.value(answers.news)

    def app(self, token: str) -> Guard:
        """Shiny's addresses are relative, so all of them lie behind the token."""
        routes = [
            Route("/drop/{role}", self._drop, methods=["POST"]),
            Route("/download/scenario", self._scenario),
            Route("/download/one-page", self._one_page),
            Route("/colours.css", _colours),
            Route("/images.svg", self._images),
            Mount("/", App(_STATIC / "frame.html", self._tab, static_assets={"/static": _STATIC})),
        ]
        behind_token = [Mount(f"/{token}", routes=routes)]
        return Guard(Starlette(routes=behind_token), token)

    async def publish(self) -> None:
        """Draw every tab again whenever an answer comes, for ever."""
        shown = self.answers.news
        while True:
            await self.answers.until(lambda shown=shown: self.answers.news != shown)  # type: ignore[misc]
            async with reactive.lock():
                self._news.set(shown := self.answers.news)
                await reactive.flush()

    def _tab(self, inputs: Inputs) -> None:
        done = reactive.value(0)

        @reactive.effect
        @reactive.event(inputs.action)
        def _act() -> None:
            self.answers.whiteboard.act(action := inputs.action())
            if action.get("do") == "images":
                self.answers.ask_for_images()
            self.answers.refresh()
            self._news.set(self.answers.news)
            done.set(action.get("number"))

        @render.text
        def page() -> str:
            self._news()
            return self._view.html(done())

    async def _drop(self, request: Request) -> Response:
        """The page says that a drop is too large before it sends one; this holds the limit."""
        size = request.headers.get("content-length", "")
        if (role := request.path_params["role"]) not in ROLES:
            raise HTTPException(404)
        if not size.isdecimal() or int(size) > (MOST_MB + 1) * 1e6:  # With the files' names.
            raise HTTPException(413, f"A drop may have up to {MOST_MB} MB.")
        async with request.form(max_files=MOST_FILES) as form:
            files = [file for file in form.getlist("files") if isinstance(file, UploadFile)]
            self.answers.whiteboard.drop(role, [(f.filename or "", f.file) for f in files])
        self.answers.refresh()
        return Response(status_code=204)

    async def _scenario(self, request: Request) -> Response:
        try:
            found = await self.answers.current()
            return _attachment(*pair.saved(found.scenario, self.answers.whiteboard.folder))
        except Exception as error:
            return self._refusal(error)

    async def _one_page(self, request: Request) -> Response:
        try:
            return _attachment(ONE_PAGE, (await self.answers.one_page()).encode())
        except Exception as error:
            return self._refusal(error)

    async def _images(self, request: Request) -> Response:
        if not self.answers.images:
            raise HTTPException(404)
        return Response(self.answers.images.svg, media_type="image/svg+xml")

    def _refusal(self, error: Exception) -> Response:
        return PlainTextResponse(self.answers.whiteboard.explained(error), 409)


def _colours(request: Request) -> Response:
    return Response(view.colour_variables(), media_type="text/css")


def _attachment(name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


def _listening(port: int) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, port))
    except OSError as error:
        raise InputError(
            f"{option('port', port)}: that port is in use or not allowed; name another, or leave "
            "it out for a free one"
        ) from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _run(page: LivePage, token: str, listener: socket.socket) -> None:
    config = uvicorn.Config(
        page.app(token),
        lifespan="off",
        log_level="error",
        proxy_headers=False,
        ws_max_size=_LONGEST_MESSAGE_BYTES,
        ws_ping_interval=None,  # A laptop that sleeps answers no ping.
        timeout_graceful_shutdown=1,
    )
    serving = uvicorn.Server(config).serve([listener])
    tasks = map(asyncio.create_task, (serving, page.answers.keep_up(), page.publish()))
    for task in (await asyncio.wait([*tasks], return_when=asyncio.FIRST_COMPLETED))[0]:
        task.result()
