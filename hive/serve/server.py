"""The HTTP server: its routes and its socket. It runs until a signal has drained it."""

import asyncio
import secrets
import signal
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from functools import partial
from typing import Any

import uvicorn
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from hive.api import Hive
from hive.core.errors import HiveError
from hive.core.settings import KEY_VARIABLE, is_loopback
from hive.core.sockets import listen
from hive.serve import responses
from hive.serve.admission import Admission, Json, Refusal, as_refusal
from hive.serve.answering import Answering
from hive.serve.board import Board
from hive.serve.chat import Chat
from hive.serve.completions import Completion
from hive.serve.console_routes import ConsoleRoutes
from hive.serve.embeddings import Embeddings
from hive.serve.events import stream
from hive.serve.metrics import Metrics
from hive.serve.responses import ResponseRequest
from hive.serve.tools import GetVerdict, RunChecker, Tool


class Routes:
    def __init__(self, hives: Mapping[str, Hive], board: Board, key: str, queue: int) -> None:
        """`hives` are by the names that clients give as `model`."""
        self._hives, self._board = hives, board
        self._metrics: Metrics = Metrics(
            [hive.runtime.budget for hive in hives.values()], lambda: self.app.held
        )
        self._started = int(time.time())
        console = ConsoleRoutes(hives, board, self._answering)
        gets: dict[str, Callable[..., Any]] = console.gets | {
            "/health": self._health,
            "/metrics": lambda: Response(
                generate_latest(self._metrics.registry), media_type=CONTENT_TYPE_LATEST
            ),
            "/v1/models": lambda: {"object": "list", "data": list(map(self._model, hives))},
            "/v1/models/{name:path}": self._model,
            "/v1/verdict": self._heads,
        }
        posts: dict[str, Callable[[bytes], Awaitable[Any]]] = {
            "/v1/chat/completions": self._chat,
            "/v1/responses": self._respond,
            "/v1/embeddings": lambda body: asyncio.to_thread(Embeddings.parse(body).reply, self._first),
            "/v1/check": partial(self._tool, RunChecker),
            "/v1/verdict": partial(self._tool, GetVerdict),
            **console.posts,
        }
        # They are tried in turn, so the busiest come first.
        routes = [Route(path, partial(_post, handler), methods=["POST"]) for path, handler in posts.items()]
        routes += [Route(path, partial(_get, handler)) for path, handler in gets.items()]
        handlers = dict.fromkeys([Refusal, HiveError, HTTPException], _refuse)
        self.app: Admission = Admission(
            Starlette(routes=routes, exception_handlers=handlers), key, queue, self._metrics.responded
        )

    @property
    def _first(self) -> Hive:
        if not self._hives:
            raise Refusal(
                404, "model_not_found", "this server only reviews a run. See `hive serve`.", "model"
            )
        return next(iter(self._hives.values()))

    def _named(self, model: str) -> Hive:
        """With one model, any name means it, so that only a client's URL has to change."""
        if len(self._hives) > 1 and model not in self._hives:
            raise Refusal(404, "model_not_found", f"the models are {', '.join(self._hives)}", "model")
        return self._hives.get(model, self._first)

    def _model(self, name: str) -> dict[str, Any]:
        self._named(name)
        return {"id": name, "object": "model", "created": self._started, "owned_by": "hive"}

    def _health(self) -> dict[str, Any]:
        if any(hive.runtime.budget.exhausted() for hive in self._hives.values()):
            raise Refusal(503, "insufficient_quota", "the budget is spent")
        return {"status": "ok"}

    def _answering(self, chat: Chat, prefix: str = "chatcmpl-") -> Answering:
        runtime = self._named(chat.model).runtime
        return Answering(chat, runtime, self._board, self._metrics, prefix + secrets.token_hex(12))

    async def _chat(self, body: bytes) -> Any:
        reply = Completion(answering := self._answering(chat := Chat.parse(body)))
        return partial(stream, answering, reply) if chat.stream else reply.whole(await answering.choices())

    async def _respond(self, body: bytes) -> Any:
        asked = ResponseRequest.parse(body)
        reply = responses.Response(answering := self._answering(asked.chat(), "resp_"), asked)
        return partial(stream, answering, reply) if asked.stream else reply.whole(await answering.choices())

    async def _tool(self, tool: type[Tool], body: bytes) -> dict[str, Any]:
        return await tool.parse(body).run(self._first.runtime)

    def _heads(self) -> dict[str, Any]:
        """What another hive needs, to know whose answers it may send."""
        bound = (
            (gate.describe(), asdict(gate.head.binding)) for gate in self._first.runtime.readers.values()
        )
        return {
            "heads": [about | {"writer": to["writer"], "kinds": list(to["kinds"])} for about, to in bound]
        }


async def _get(handler: Callable[..., Any], request: Request) -> Any:
    return _as_response(handler(**request.path_params))


async def _post(handler: Callable[[bytes], Awaitable[Any]], request: Request) -> Any:
    return _as_response(await handler(await request.body()))


def _as_response(reply: dict[str, Any] | ASGIApp) -> ASGIApp:
    return Json(reply, headers={"cache-control": "no-store"}) if isinstance(reply, dict) else reply


async def _refuse(_: Request, error: Exception) -> Response:
    return as_refusal(error).response()


def listening(host: str, port: int, key: str) -> socket.socket:
    """Before any model loads, so that a port in use fails at once."""
    if not key and not is_loopback(host):
        raise HiveError(
            f"other machines could reach {host!r}, so set {KEY_VARIABLE} to a key for clients to send"
        )
    return listen(host, port)


class Server(uvicorn.Server):
    def __init__(self, hives: Mapping[str, Hive], board: Board, key: str, queue: int) -> None:
        self._admission = app = Routes(hives, board, key, queue).app
        unused: dict[str, Any] = dict.fromkeys(["access_log", "proxy_headers", "server_header"], False)
        # uvicorn would take httptools if that is installed, which sets no limit on the headers' size.
        super().__init__(
            uvicorn.Config(app, http="h11", lifespan="off", ws="none", log_level="warning", **unused)
        )
        self._board = board

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._admission.draining = True
        self._board.queue.stop()
        await super().shutdown(sockets)


def serve(listener: socket.socket, hives: Mapping[str, Hive], board: Board, key: str, queue: int) -> None:
    server = Server(hives, board, key, queue)
    # uvicorn raises the signal again once it has drained, and a clean drain should exit with 0.
    signal.signal(signal.SIGTERM, server.handle_exit)
    server.run([listener])
