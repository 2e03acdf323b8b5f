"""The proxy's server. It shows the desk each call that could be learnt, and passes on all the rest.

Nothing that goes wrong in reading a call or at the desk keeps the call from passing.
"""

import asyncio
import logging
import signal
import socket
import traceback
import warnings
from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from time import time

import aiohttp
from aiohttp import web
from aiohttp.typedefs import Handler

from hive.core.settings import is_loopback
from hive.core.sockets import names_loopback
from hive.proxy.calls import ROUTES, call_of, earlier_reply
from hive.proxy.desk import Desk, Ticket
from hive.proxy.forwarding import HEADER_LIMITS, SERVED_BY, Passed, Upstream
from hive.proxy.keys import Key, Keys
from hive.proxy.passes import Passes, Why
from hive.proxy.reading import Reader
from hive.proxy.records import Call, Reply
from hive.proxy.replies import written

MOST_BYTES = 256 << 10  # of a body that is read. A longer one is passed on as it comes
REFUSALS = (401, 403)
SILENT = logging.Logger(__name__, logging.CRITICAL)  # aiohttp quotes a malformed header, which may be a key


class Relay:
    def __init__(self, url: str, keys: Keys, desk: Desk) -> None:
        self.passes = Passes()
        self._url, self._keys, self._desk = url, keys, desk
        self._working: set[asyncio.Task[object]] = set()  # what a drain waits for
        self._is_draining = False

    @asynccontextmanager
    async def serving(self, listener: socket.socket, own: Sequence[web.RouteDef] = ()) -> AsyncIterator[None]:
        """On the way out it takes no more connections, and waits for the calls that have begun."""
        self._upstream = Upstream(self._url)
        app = web.Application(middlewares=[_guard(is_loopback(listener.getsockname()[0]))])
        app.add_routes([*own, web.route("*", "/{path:(?s:.*)}", self._handle)])
        app.on_response_prepare.append(self._finish_headers)
        runner = web.AppRunner(
            app,
            handler_cancellation=True,
            auto_decompress=False,
            shutdown_timeout=0.1,
            access_log=None,
            logger=SILENT,
            **HEADER_LIMITS,
        )
        await runner.setup()
        try:
            await (site := web.SockSite(runner, listener, backlog=1024)).start()
            yield
            self._is_draining = True
            await site.stop()
            while self._working:
                await asyncio.wait(self._working)
        finally:
            await runner.cleanup()
            await self._upstream.close()

    async def _finish_headers(self, _: web.Request, response: web.StreamResponse) -> None:
        response.headers.setdefault(SERVED_BY, "local")
        if isinstance(response, Passed):
            response.drop_defaults()
        if self._is_draining:
            response.force_close()
            response.headers.setdefault("Connection", "close")

    async def _handle(self, request: web.Request) -> web.StreamResponse:
        try:
            if request.headers.get("Upgrade", "").lower() != "websocket":
                self._keep(asyncio.current_task())
                return await self._relay(request)
            self.passes.count("unread")
            if isinstance(joined := await self._upstream.join(request), web.WebSocketResponse):
                return joined
            await (declined := Passed(joined)).send(request)
            return declined
        except (aiohttp.ClientError, TimeoutError) as error:
            # Its message may quote the URL, whose query may hold a key.
            why = getattr(error, "strerror", None) or type(error).__name__
            message = f"hive got no reply from {self._url}: {why}"
            return _error(502, "upstream_unreachable", message, served_by="upstream")

    async def _relay(self, request: web.Request) -> web.StreamResponse:
        path, call, ticket = request.rel_url.raw_path, None, None
        key = self._keys.key_of(request.rel_url.raw_query_string, request.raw_headers)
        body = await _read(request) if request.method == "POST" and path in ROUTES else b""
        with _unless_it_fails():
            owner, is_accepted = self._keys.standing(key)
            whole = body if len(body) <= MOST_BYTES else b""
            call = call_of(path, whole)
            if owner and call:
                # A page needs the upstream's leave to read a reply, which only the upstream's headers give.
                ticket = await self._desk.take(owner, call, is_accepted and "Origin" not in request.headers)
                if ticket.local:
                    content_type, content = written(call, ticket.local, body)
                    return web.Response(body=content, headers={"Content-Type": content_type})
            elif earlier := earlier_reply(path, whole):
                # Its query may be its own, as ?limit=10, and no part of the key that made the response.
                owner = owner or self._keys.standing(self._keys.key_of("", request.raw_headers))[0]
                if owner:
                    self._desk.refer(owner, earlier)
        self.passes.count(_why_passed(call, ticket))
        try:
            return await self._pass(request, body, key, call, ticket)
        finally:
            if ticket:
                ticket.end()

    async def _pass(
        self, request: web.Request, body: bytes, key: Key, call: Call | None, ticket: Ticket | None
    ) -> web.StreamResponse:
        sent, answer = time(), await self._upstream.ask(request, body)
        passed = Passed(answer)
        if answer.status in REFUSALS:
            self._keys.refuse(key)
        if call:
            settle = partial(self._settle, key, sent, call, ticket)
            await _pass_and_read(request, passed, Reader(call, answer.status, answer.headers), settle)
        else:
            await passed.send(request)
        return passed

    def _settle(self, key: Key, sent: float, call: Call, ticket: Ticket | None, reply: Reply) -> None:
        # Only an answer shows that a key is good. Other routes may need none, and a 200 may hold an error.
        if reply.said is not None:
            self._keys.accept(key, sent)
        if ticket:
            ticket.settle(reply)
        else:
            self._keep(asyncio.create_task(self._settle_late(key, call, reply)))

    async def _settle_late(self, key: Key, call: Call, reply: Reply) -> None:
        """A key's first calls have no ticket, since they came before it had an owner."""
        with _unless_it_fails():
            if owner := await self._keys.owner_of(key):
                (await self._desk.take(owner, call, False)).settle(reply)

    def _keep(self, task: asyncio.Task[object] | None) -> None:
        if task:
            self._working.add(task)
            task.add_done_callback(self._working.discard)


def signalled() -> asyncio.Event:
    """Set by SIGTERM or Ctrl-C. A second one cancels the caller, so that a drain can be cut short."""
    loop, caller, heard = asyncio.get_running_loop(), asyncio.current_task(), asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, lambda: caller.cancel() if caller and heard.is_set() else heard.set())
    return heard


def _why_passed(call: Call | None, ticket: Ticket | None) -> Why:
    if ticket:
        return "job" if ticket.has_job else "no_job"
    return "new_key" if call else "unread"


async def _read(request: web.Request) -> bytes:
    """The whole body, or else its start, which is then either empty or longer than `MOST_BYTES`."""
    body = bytearray()
    if (request.content_length or 0) <= MOST_BYTES:
        while len(body) <= MOST_BYTES and (piece := await request.content.readany()):
            body += piece
    return bytes(body)


async def _pass_and_read(
    request: web.Request, passed: Passed, reader: Reader, settle: Callable[[Reply], None]
) -> None:
    """It settles just after the reply's last bytes are sent, before another request can be read."""
    is_over = False

    def watch(piece: bytes | None) -> None:
        nonlocal is_over
        with _unless_it_fails():
            if not is_over and (piece is None or reader.add(piece)):
                is_over = True
                if reply := reader.reply():
                    settle(reply)

    if await passed.send(request, watch):
        watch(None)


@contextmanager
def _unless_it_fails() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        _report(error, "Calls still pass, but hive could not learn from one")


def _report(error: Exception, what: str) -> None:
    """Once for each place. The error's own message might quote a call or a key."""
    place = traceback.extract_tb(error.__traceback__)[-1]
    warnings.warn(f"{what}: {type(error).__name__} in {place.filename}, line {place.lineno}", stacklevel=1)


def _guard(is_local: bool) -> aiohttp.typedefs.Middleware:
    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        if is_local and not names_loopback(request.headers.get("Host", "")):
            return _error(403, "foreign_host", "hive answers only as localhost or 127.0.0.1. See --host.")
        try:
            return await handler(request)
        except (web.HTTPException, ConnectionError):
            raise
        except Exception as error:
            _report(error, "A request failed")
            raise

    return guard


def _error(status: int, code: str, message: str, served_by: str = "local") -> web.Response:
    """In the shape that OpenAI's clients read."""
    kind = "invalid_request_error" if status < 500 else "server_error"
    error = {"message": message, "type": kind, "code": code, "param": None}
    return web.json_response({"error": error}, status=status, headers={SERVED_BY: served_by})
