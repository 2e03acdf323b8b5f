"""The server's routes."""

import asyncio
import json
import secrets
import time
from collections.abc import Awaitable, Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import BaseModel, ValidationError
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from hive.core.errors import HiveError
from hive.core.records import Decision
from hive.core.result import Result
from hive.core.task import Task
from hive.runtime import Runtime
from hive.serve.admission import Admission, Json, Refusal
from hive.serve.board import Board
from hive.serve.chat import Chat
from hive.serve.metrics import Metrics
from hive.serve.tools import BadArguments, GetVerdict, RunChecker, Tool, summary

KEEP_ALIVE = 1.0  # seconds
CONSOLE = Path(__file__).with_name("console")
PAGE_POLICY = {"content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'"}
STREAM = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
ERRORS = {"time": (504, "timeout"), "budget": (429, "insufficient_quota"), "endpoint": (502, "bad_gateway")}


class Decided(BaseModel):
    id: str
    action: str
    text: str = ""


class Routes:
    def __init__(self, runtime: Runtime, board: Board, key: str, queue: int) -> None:
        self._runtime, self._board = runtime, board
        names = [tier.name for tier in runtime.cascade.tiers]
        self._metrics: Metrics = Metrics(runtime.budget, lambda: self.app.held)
        self._model = {"id": "hive", "object": "model", "created": int(time.time()), "owned_by": "hive"}
        gets: dict[str, Callable[[], Any]] = {
            "/": lambda: RedirectResponse("cascade"),
            "/health": lambda: {"status": "ok"},
            "/metrics": lambda: Response(
                generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST
            ),
            "/v1/models": lambda: {"object": "list", "data": [self._model]},
            "/v1/models/{name:path}": lambda: self._model,
            "/v1/verdict": self._heads,
            "/cascade": partial(_file, "index.html", "text/html"),
            "/cascade/console.js": partial(_file, "console.js", "text/javascript"),
            "/cascade/console.css": partial(_file, "console.css", "text/css"),
            "/cascade/state": lambda: board.state() | {"tiers": names},
        }
        posts: dict[str, Callable[[bytes], Awaitable[Any]]] = {
            "/v1/chat/completions": self._chat,
            "/v1/check": partial(self._tool, RunChecker),
            "/v1/verdict": partial(self._tool, GetVerdict),
            "/cascade/decide": self._decide,
        }
        routes = [Route(path, partial(_get, handler)) for path, handler in gets.items()]
        routes += [Route(path, partial(_post, handler), methods=["POST"]) for path, handler in posts.items()]
        handlers = dict.fromkeys([Refusal, HiveError, HTTPException], _refuse)
        self.app: Admission = Admission(
            Starlette(routes=routes, exception_handlers=handlers), key, queue, self._metrics.responded
        )

    async def _chat(self, body: bytes) -> Any:
        chat = Chat.parse(body)
        answer = partial(self._answer, chat.task(f"chatcmpl-{secrets.token_hex(12)}"), chat.settings())
        return partial(_stream, chat, answer) if chat.stream else chat.completion(await answer())

    async def _answer(self, task: Task, settings: dict[str, Any]) -> Result:
        start, runtime = time.monotonic(), self._runtime
        with self._board.showing(task) as card:
            steps = runtime.service.with_settings(**settings).answering(task, card.attempts)
            card.result = result = await runtime.awork(steps, task.timeout)
        self._metrics.ended(result, time.monotonic() - start)
        if result.error:
            status, code = ERRORS.get(str(result.stopped_by), (400, "cannot_be_done"))
            raise Refusal(status, code, result.error, hive=summary(result))
        return result

    async def _tool(self, tool: type[Tool], body: bytes) -> dict[str, Any]:
        return await tool.parse(body).run(self._runtime)

    def _heads(self) -> dict[str, Any]:
        """What another hive needs, to know whose answers it may send."""
        bound = ((gate.describe(), asdict(gate.head.binding)) for gate in self._runtime.readers.values())
        return {
            "heads": [about | {"writer": to["writer"], "kinds": list(to["kinds"])} for about, to in bound]
        }

    async def _decide(self, body: bytes) -> dict[str, Any]:
        try:
            decided = Decided.model_validate_json(body)
            was_open = self._board.decide(decided.id, Decision(decided.action, decided.text))
        except (ValidationError, HiveError) as error:
            raise BadArguments(error) from None
        if not was_open:
            raise Refusal(404, "no_such_case", "that case has been decided, or has timed out")
        return {"status": "ok"}


async def _get(handler: Callable[[], Any], _: Request) -> Any:
    return _as_response(handler())


async def _post(handler: Callable[[bytes], Awaitable[Any]], request: Request) -> Any:
    return _as_response(await handler(await request.body()))


def _as_response(reply: dict[str, Any] | ASGIApp) -> ASGIApp:
    return Json(reply, headers={"cache-control": "no-store"}) if isinstance(reply, dict) else reply


def _file(name: str, media_type: str) -> Response:
    return Response((CONSOLE / name).read_bytes(), headers=PAGE_POLICY, media_type=media_type)


def _as_refusal(error: Exception) -> Refusal:
    if isinstance(error, BadArguments):
        return Refusal(400, "bad_request", str(error), error.param)
    if isinstance(error, HTTPException):
        routes = "hive takes POST at /v1/chat/completions, /v1/check and /v1/verdict"
        return Refusal(error.status_code, "no_such_route", f"{error.detail}: {routes}")
    return error if isinstance(error, Refusal) else Refusal(500, "hive_error", str(error))


async def _refuse(_: Request, error: Exception) -> Response:
    return _as_refusal(error).response()


async def _stream(
    chat: Chat, answer: Callable[[], Awaitable[Result]], _: Scope, __: Receive, send: Send
) -> None:
    """Text is sent only once it is checked. An error before the first keep-alive keeps its status."""

    async def write(text: str, more: bool = True) -> None:
        await send({"type": "http.response.body", "body": f"{text}\n\n".encode(), "more_body": more})

    work = asyncio.ensure_future(answer())
    try:
        if (await asyncio.wait([work], timeout=KEEP_ALIVE))[0]:
            work.result()
        await send({"type": "http.response.start", "status": 200, "headers": STREAM})
        while not work.done():
            await write(": checking")
            await asyncio.wait([work], timeout=KEEP_ALIVE)
    finally:
        work.cancel()
    try:
        chunks = chat.chunks(work.result())
    except (Refusal, HiveError) as error:
        chunks = [_as_refusal(error).body]
    for chunk in chunks:
        await write(f"data: {json.dumps(chunk)}")
    await write("data: [DONE]", more=False)
