"""What every request passes first: its key and origin, its size, the queue's limit, and disconnection."""

import asyncio
import json
import re
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hive.core.sockets import names_loopback
from hive.serve.tools import BadArguments

MOST_TEXT, MOST_BYTES = 1 << 20, 32 << 20  # in a body, without its images and with them
IMAGE = re.compile(rb"data:image[^,]{0,40}+,[\w+/=\\]*+")
BODY_SECONDS = 30
HEADERS = {"queue_full": {"retry-after": "1"}, "stopping": {"connection": "close"}}
CONSOLE = Path(__file__).with_name("console")
PUBLIC = (
    "/",
    "/health",
    "/cascade",
    *(f"/cascade/{file.name}" for file in CONSOLE.iterdir()),
)  # with no data


class Json(JSONResponse):
    def render(self, content: Any) -> bytes:
        """In ASCII, since a model's text may hold half a character, which UTF-8 cannot."""
        return json.dumps(content, allow_nan=False, separators=(",", ":")).encode()


class Refusal(Exception):
    """An error in the shape that OpenAI's clients read."""

    def __init__(self, status: int, code: str, message: str, param: str | None = None, **more: Any) -> None:
        kind = "invalid_request_error" if status < 500 else "server_error"
        self.status, self.headers = status, dict(HEADERS.get(code, {}))
        self.body = {"error": {"message": message, "type": kind, "code": code, "param": param}, **more}
        if "hive" in more:  # hive has tried all that is worth trying
            self.headers["x-should-retry"] = "false"

    def response(self) -> Json:
        return Json(self.body, self.status, self.headers)


def as_refusal(error: Exception) -> Refusal:
    if isinstance(error, BadArguments):
        return Refusal(400, "bad_request", str(error), error.param)
    if isinstance(error, HTTPException):
        routes = "under /v1, hive takes POST at chat/completions, responses, embeddings, check and verdict"
        return Refusal(error.status_code, "no_such_route", f"{error.detail}: {routes}")
    return error if isinstance(error, Refusal) else Refusal(500, "hive_error", str(error))


class Admission:
    def __init__(self, app: ASGIApp, key: str, queue: int, count: Callable[[int], None]) -> None:
        self.held, self.draining = 0, False
        self._app, self._key, self._queue, self._count = app, key, queue, count

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._count(message["status"])
            await send(message)

        request = Request(scope, receive)
        works = request.method == "POST" and scope["path"].startswith("/v1/")
        self.held += works
        try:
            self._admit(request)
            if works and self.held > self._queue:
                raise Refusal(
                    429, "queue_full", f"hive holds {self._queue} requests already. Try again soon."
                )
            await self._run_until_disconnect(scope, await _body_of(request), receive, counting)
        except Refusal as refusal:
            await refusal.response()(scope, receive, counting)
        except ClientDisconnect:
            pass
        finally:
            self.held -= works

    def _admit(self, request: Request) -> None:
        if self.draining:  # a connection that opened just then could otherwise keep the server up for ever
            raise Refusal(503, "stopping", "the server is stopping")
        headers = request.headers
        host = headers.get("host", "").lower()
        if "origin" in headers and headers["origin"].lower() not in (f"http://{host}", f"https://{host}"):
            raise Refusal(403, "foreign_origin", "a page from another origin may not use this server")
        if not self._key:
            if not names_loopback(host):
                raise Refusal(
                    403, "foreign_host", "without a key, hive answers only as localhost or 127.0.0.1"
                )
        elif request.scope["path"] not in PUBLIC:
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not secrets.compare_digest(given.encode(), self._key.encode()):
                raise Refusal(401, "invalid_api_key", "send the server's key as `Authorization: Bearer KEY`")

    async def _run_until_disconnect(self, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """A client that leaves cancels its work, which frees its slot."""

        async def replay() -> Message:
            return {"type": "http.request", "body": body}

        async def watch() -> None:
            await receive()
            client.reschedule(0)

        try:
            async with asyncio.timeout(None) as client:
                watching = asyncio.create_task(watch())
                await self._app(scope, replay, send)
        except TimeoutError:
            if not client.expired():
                raise
        finally:
            watching.cancel()


async def _body_of(request: Request) -> bytes:
    body = bytearray()
    declared = int(request.headers.get("content-length", 0))
    try:
        async with asyncio.timeout(BODY_SECONDS):
            pieces = request.stream()
            while max(declared, len(body)) <= MOST_BYTES:
                if not (piece := await anext(pieces)):
                    if len(body) <= MOST_TEXT or len(IMAGE.sub(b"", body)) <= MOST_TEXT:
                        return bytes(body)
                    break
                body += piece
    except TimeoutError:
        raise Refusal(408, "slow_body", f"the body did not arrive within {BODY_SECONDS} s") from None
    raise Refusal(
        413, "body_too_large", f"a body may have {MOST_TEXT >> 20} MiB, or {MOST_BYTES >> 20} with its images"
    )
