"""The console's own routes."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from starlette.responses import RedirectResponse, Response

from hive.api import Hive
from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint
from hive.serve.admission import CONSOLE, Refusal
from hive.serve.answering import Answering
from hive.serve.board import Board
from hive.serve.chat import Chat
from hive.serve.queue_routes import QueueRoutes

PAGE_POLICY = {"content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
MOST_ASKED = 16  # tasks from the form, at once


class ConsoleRoutes:
    def __init__(
        self, hives: Mapping[str, Hive], board: Board, answering: Callable[[Chat], Answering]
    ) -> None:
        self._answering = answering
        self._asked: set[asyncio.Future[None]] = set()
        about = {
            "models": {
                name: [tier.name for tier in hive.runtime.cascade.tiers] for name, hive in hives.items()
            },
            "names": {model.name: _short(model) for hive in hives.values() for model in hive.runtime.models},
            "routines": _routines(hives, board),
        }
        self.gets: dict[str, Callable[..., Any]] = {
            **{f"/cascade/{file.name}": partial(_file, file) for file in CONSOLE.iterdir()},
            "/": lambda: RedirectResponse("cascade"),
            "/cascade": partial(_file, CONSOLE / "index.html"),
            "/cascade/about": lambda: about,
            "/cascade/state": lambda: {"tasks": board.tasks()},
        }
        self.posts: dict[str, Callable[[bytes], Awaitable[Any]]] = {
            "/cascade/ask": self._ask,
            **QueueRoutes(board.queue).posts,
        }

    async def _ask(self, body: bytes) -> dict[str, Any]:
        """The task belongs to no connection, so it outlives a reload. Its card shows any error."""

        async def answer() -> None:
            with suppress(Refusal, HiveError):
                await answering.choices()

        answering = self._answering(Chat.parse(body))
        if len(self._asked) >= MOST_ASKED:
            raise Refusal(429, "queue_full", f"{MOST_ASKED} tasks from this form are running. Wait for one.")
        self._asked.add(work := asyncio.ensure_future(answer()))
        work.add_done_callback(self._asked.discard)
        return {"id": answering.name}


def _short(model: Fingerprint) -> str:
    if model.architecture != "remote":
        return model.name.rstrip("/").rpartition("/")[2]
    return urlsplit(model.name).netloc if model.quantisation == "default" else model.quantisation


def _routines(hives: Mapping[str, Hive], board: Board) -> dict[str, Any]:
    """The report of each, by its name."""
    files = {
        name: Path(str(hive.runtime.settings.routine)).expanduser() / "report.json"
        for name, hive in hives.items()
        if hive.runtime.routine
    }
    reports = {}
    for name, file in filter(None, [*files.items(), board.queue.routine]):
        with suppress(OSError, ValueError):
            reports[name] = json.loads(file.read_bytes())
    return reports


def _file(path: Path) -> Response:
    return Response(path.read_bytes(), headers=PAGE_POLICY, media_type=TYPES[path.suffix])
