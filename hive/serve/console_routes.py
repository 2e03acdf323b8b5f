"""The console's own routes."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import BaseModel, ValidationError
from starlette.responses import RedirectResponse, Response

from hive.api import Hive
from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint
from hive.core.records import Decision
from hive.runs.review import Review
from hive.serve.admission import CONSOLE, Refusal
from hive.serve.answering import Answering
from hive.serve.board import Board
from hive.serve.chat import Chat
from hive.serve.queue import Gone
from hive.serve.tools import BadArguments

PAGE_POLICY = {"content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
MOST_ASKED = 16  # tasks from the form, at once
WRITE_DELAY = 1.0  # seconds after a decision, when a run's reports are written again


class CaseRequest(BaseModel):
    id: str = ""  # of a case
    action: str = ""
    text: str = ""
    typing: bool = False


class ConsoleRoutes:
    def __init__(
        self, hives: Mapping[str, Hive], board: Board, answering: Callable[[Chat], Answering]
    ) -> None:
        self._board, self._queue, self._answering = board, board.queue, answering
        self._asked: set[asyncio.Future[None]] = set()
        self._writing: asyncio.Future[None] | None = None
        self._unwritten = ""  # why a run's reports lag behind its decisions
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
            "/cascade/case": partial(self._queued, self._look),
            "/cascade/decide": partial(self._queued, self._decide),
            "/cascade/undo": partial(self._queued, lambda _: self._queue.undo()),
        }

    async def _ask(self, body: bytes) -> dict[str, Any]:
        """The task belongs to no connection, so it outlives a reload. Its card shows any error."""

        async def answer() -> None:
            with suppress(Refusal, HiveError):
                await answering.said()

        answering = self._answering(Chat.parse(body))
        if len(self._asked) >= MOST_ASKED:
            raise Refusal(429, "queue_full", f"{MOST_ASKED} tasks from this form are running. Wait for one.")
        self._asked.add(work := asyncio.ensure_future(answer()))
        work.add_done_callback(self._asked.discard)
        return {"id": answering.name}

    async def _queued(self, act: Callable[[CaseRequest], Awaitable[str]], body: bytes) -> dict[str, Any]:
        """`act` returns the name of the case to show next, if it has one in mind."""
        try:
            shown = await act(CaseRequest.model_validate_json(body))
        except Gone as error:
            raise Refusal(404, "no_such_case", str(error)) from None
        except OSError as error:
            raise HiveError(f"the decision could not be saved: {error}") from None
        except (ValidationError, HiveError) as error:
            raise BadArguments(error) from None
        review = self._queue.review
        if review and review.is_stale and (not self._writing or self._writing.done()):
            self._writing = asyncio.ensure_future(self._write_reports(review))
        return self._queue.state(shown) | {"problem": self._unwritten}

    async def _write_reports(self, review: Review) -> None:
        await asyncio.sleep(WRITE_DELAY)
        try:
            await asyncio.to_thread(review.write_reports)
            self._unwritten = ""
        except (HiveError, OSError, ValueError) as error:
            self._unwritten = f"Your decisions are saved, but: {error}"

    async def _look(self, about: CaseRequest) -> str:
        if about.typing:
            self._queue.hold(about.id)
        return about.id

    async def _decide(self, about: CaseRequest) -> str:
        await self._queue.decide(about.id, Decision(about.action, about.text))
        return ""


def _short(model: Fingerprint) -> str:
    if model.architecture != "remote":
        return model.name.rstrip("/").rpartition("/")[2]
    return urlsplit(model.name).netloc if model.quantisation == "default" else model.quantisation


def _routines(hives: Mapping[str, Hive], board: Board) -> dict[str, Any]:
    """The report of each, by its name."""
    folders = {name: Path(str(h.runtime.settings.routine)) for name, h in hives.items() if h.runtime.routine}
    if (review := board.queue.review) and review.routine:
        folders.setdefault(review.routine.name, review.routine)
    reports = {}
    for name, folder in folders.items():
        with suppress(OSError, ValueError):  # a run's routine may have moved
            reports[name] = json.loads((folder.expanduser() / "report.json").read_bytes())
    return reports


def _file(path: Path) -> Response:
    return Response(path.read_bytes(), headers=PAGE_POLICY, media_type=TYPES[path.suffix])
