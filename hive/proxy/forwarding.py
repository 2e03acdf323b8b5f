"""Passes a request to the upstream, once, and its reply back. Only what belongs to one connection changes."""

import asyncio
import select
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any
from urllib.request import getproxies, proxy_bypass
from weakref import WeakSet

import aiohttp
from aiohttp import ClientHandlerType, ClientRequest, ClientResponse, ClientWebSocketResponse, WSMsgType, web
from multidict import CIMultiDict
from yarl import URL

from hive.core.errors import HiveError
from hive.core.settings import is_loopback

SERVED_BY = "x-hive-served-by"
HOP_BY_HOP = {
    *("connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "host", "expect"),
    *("proxy-authenticate", "proxy-authorization", "proxy-connection"),
}
HANDSHAKE = {f"sec-websocket-{name}" for name in ("key", "version", "extensions", "protocol", "accept")}
HEADER_LIMITS: dict[str, Any] = {"max_line_size": 1 << 16, "max_field_size": 1 << 16, "max_headers": 256}
CONNECT_SECONDS = 30
# A call that is sent as the upstream closes an idle connection is lost, since it is never sent again.
# Many servers close theirs after 5 seconds.
IDLE_SECONDS = 4
PASSING_MESSAGES: dict[str, Any] = {"max_msg_size": 64 << 20, "autoclose": False, "autoping": False}
FRAMES = (WSMsgType.TEXT, WSMsgType.BINARY, WSMsgType.PING, WSMsgType.PONG)

Socket = web.WebSocketResponse | ClientWebSocketResponse


def base_url(given: str) -> str:
    """In one spelling. An error does not quote it, since it may hold a key."""
    try:
        url = URL(given.strip())
        if url.scheme not in ("http", "https") or not url.host or url.port == 0:
            raise ValueError
    except ValueError:
        raise HiveError("the upstream must be an http or https URL, as https://api.openai.com/v1") from None
    if url.user or url.password or url.query_string or url.fragment:
        raise HiveError(
            "the upstream's URL takes no password, query or #fragment. Clients send their own keys."
        )
    path = url.raw_path.rstrip("/").removesuffix("/chat/completions").removesuffix("/responses")
    return f"{url.origin()}{path or '/v1'}"


class Passed(web.StreamResponse):
    """The upstream's reply, on its way to the client."""

    def __init__(self, answer: ClientResponse) -> None:
        headers = _end_to_end(answer.raw_headers)
        headers[SERVED_BY] = "upstream"
        super().__init__(status=answer.status, reason=answer.reason, headers=headers)
        self._answer = answer
        self._send_headers_immediately = not answer.content.is_eof()  # or else with the body, in one packet

    def drop_defaults(self) -> None:
        """Those that aiohttp adds, just before it sends the headers."""
        for name in ("Content-Type", "Date", "Server"):
            if name not in self._answer.headers:
                self.headers.popall(name, None)

    async def send(self, request: web.Request, watch: Callable[[bytes], None] = lambda _: None) -> bool:
        """Whether all of it passed. `watch` sees each piece once the client has been sent it."""
        content = self._answer.content
        try:
            await self.prepare(request)
            while piece := await content.readany():
                await (self.write_eof(piece) if content.at_eof() else self.write(piece))
                watch(piece)
            await self.write_eof()
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError):
            if request.transport:  # with no last chunk, so that the client sees that it broke off
                request.transport.close()
            return False
        finally:
            self._answer.release()  # which closes the connection, unless its reply has ended
        return True


class _Declined(Exception):
    def __init__(self, answer: ClientResponse) -> None:
        self.answer = answer


class _Connector(aiohttp.TCPConnector):
    """It passes over an idle connection that the upstream has closed, before the event loop has noticed."""

    def __init__(self) -> None:
        super().__init__(limit=0, keepalive_timeout=IDLE_SECONDS)
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *given: Any, **named: Any) -> aiohttp.connector.Connection:
        while (connection := await super().connect(*given, **named)).protocol in self._used:
            if connection.transport and (own := connection.transport.get_extra_info("socket")):
                (events := select.poll()).register(own, select.POLLIN)
                if not events.poll(0):
                    break
            connection.close()
        self._used.add(connection.protocol)
        return connection


class Upstream:
    def __init__(self, url: str) -> None:
        self._url = base = URL(url, encoded=True)
        is_direct = is_loopback(base.host) or proxy_bypass(base.host or "")
        self._session = aiohttp.ClientSession(
            connector=_Connector(),
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
            proxy=None if is_direct else getproxies().get(base.scheme),  # `trust_env` would add .netrc's keys
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=["Accept", "Accept-Encoding", "Content-Type", "User-Agent"],
            auto_decompress=False,
            middlewares=[_handshake],  # for `join`, since `ask` gives its own
            **HEADER_LIMITS,
        )

    async def close(self) -> None:
        await self._session.close()

    async def ask(self, request: web.Request, read: bytes = b"") -> ClientResponse:
        """`read` is as much of the body as has been read. It returns once the reply's headers have come."""
        headers = _end_to_end(request.raw_headers)
        is_whole = len(read) == request.content_length or not request.body_exists
        return await self._session.request(
            request.method,
            self._target(request),
            headers={"Content-Length": headers["Content-Length"]} if "Content-Length" in headers else None,
            data=(read or None) if is_whole else _body(request, read),
            allow_redirects=False,
            middlewares=[partial(_once, headers)],
        )

    async def join(self, request: web.Request) -> web.WebSocketResponse | ClientResponse:
        """Passes a WebSocket's messages until it closes, or gives the reply with which it was declined."""
        offered = ",".join(request.headers.getall("Sec-WebSocket-Protocol", [])).replace(",", " ").split()
        headers, both = _end_to_end(request.raw_headers, HANDSHAKE), PASSING_MESSAGES
        try:
            far = await self._session.ws_connect(
                self._target(request), headers=headers, protocols=offered, **both
            )
        except _Declined as declined:
            return declined.answer
        near = web.WebSocketResponse(protocols=[far.protocol] if far.protocol else [], compress=False, **both)
        near.headers[SERVED_BY] = "upstream"
        async with far:
            await near.prepare(request)
            await asyncio.gather(_pump(near, far), _pump(far, near))
        return near

    def _target(self, request: web.Request) -> URL:
        """A request gives only the path and the query, byte for byte, so it cannot name another host."""
        target = request.raw_path if request.raw_path.startswith("/") else request.rel_url.raw_path_qs
        if target[:4] in ("/v1", "/v1/", "/v1?"):
            target = self._url.raw_path + target[3:]
        return URL.build(
            scheme=self._url.scheme, authority=self._url.raw_authority, path=target, encoded=True
        )


def _end_to_end(raw: Iterable[tuple[bytes, bytes]], without: Iterable[str] = ()) -> CIMultiDict[str]:
    headers = CIMultiDict([(name.decode("latin-1"), value.decode(errors="replace")) for name, value in raw])
    listed = ",".join(headers.getall("Connection", [])).lower().replace(" ", "").split(",")
    for name in HOP_BY_HOP.union(listed, without) - {"content-length"}:
        headers.popall(name, None)
    return headers


async def _body(request: web.Request, read: bytes) -> AsyncIterator[bytes]:
    yield read
    async for piece in request.content.iter_any():
        yield piece


async def _once(headers: CIMultiDict[str], request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """With exactly these headers. aiohttp would merge repeats, and send a GET again after a hang-up."""
    own = [pair for pair in request.headers.items() if pair[0].lower() in ("host", "transfer-encoding")]
    request.headers = CIMultiDict([*own, *headers.items()])
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError("it hung up") from error


async def _handshake(request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
    """aiohttp would follow a redirect, and drop an error's body."""
    headers = request.headers.copy()
    del headers["Host"]
    if (answer := await _once(headers, request, send)).status != 101:
        raise _Declined(answer)
    return answer


async def _pump(source: Socket, sink: Socket) -> None:
    code, reason = int(aiohttp.WSCloseCode.GOING_AWAY), ""
    with suppress(ConnectionError):
        while (message := await source.receive()).type in FRAMES:
            data = message.data.encode() if message.type is WSMsgType.TEXT else bytes(message.data)
            await sink.send_frame(data, message.type)
        if message.type is WSMsgType.CLOSING:  # by the other pump
            return
        if message.type is WSMsgType.CLOSE:
            code, reason = message.data or aiohttp.WSCloseCode.OK, message.extra or ""
    await sink.close(code=code, message=reason.encode())
    await source.close(code=code)
