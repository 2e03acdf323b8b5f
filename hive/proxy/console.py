"""The proxy's own routes: its console, and /metrics. None of their requests goes upstream.

The store's token sees every job. A client's key sees its own, and cannot tell whether there are others.
"""

import asyncio
import json
import secrets
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from shlex import quote
from typing import TypeVar

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.settings import is_loopback
from hive.proxy.keys import CREDENTIAL, Keys
from hive.proxy.metrics import Metrics
from hive.proxy.passes import Passes
from hive.proxy.records import Json
from hive.proxy.store import Book, Store
from hive.proxy.summary import summary

T = TypeVar("T")
Owners = Collection[str] | None  # whose jobs a request may see. None for everybody's

PAGE = Path(__file__).with_name("page")
SHARED = PAGE.parents[1] / "serve" / "console"
FILES = {file.name: file for file in (*PAGE.iterdir(), SHARED / "console.css", SHARED / "page.js")}
TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css"}
HEADERS = {
    "content-security-policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "cache-control": "no-store",
    "x-content-type-options": "nosniff",
}
FORWARDED = (b"forwarded", b"x-forwarded-for")  # headers that a proxy in front adds


def routes(store: Store, keys: Keys, prices: str | None, passes: Passes) -> list[web.RouteDef]:
    """They take every method, so that the relay's own route gets none of their requests."""
    answer = Console(store, keys, prices, passes).answer
    return [web.route("*", path, answer) for path in ("/cascade", "/cascade/{rest:(?s:.*)}", "/metrics")]


class Refusal(Exception):
    def __init__(self, status: int, message: str) -> None:
        self.response = _json({"error": {"message": message}}, status)


class Console:
    def __init__(self, store: Store, keys: Keys, prices: str | None, passes: Passes) -> None:
        self._store, self._keys, self._passes = store, keys, passes
        self._price = None if prices is None else validate.price(prices)
        self._books: dict[str, Book] = {}  # each remembers its `about`, which its name is a digest of
        self._thread = ThreadPoolExecutor(1, "console")  # its own, so that no call waits behind a reader

    async def answer(self, request: web.Request) -> web.Response:
        try:
            response = await self._route(request)
        except Refusal as refusal:
            response = refusal.response
        except OSError as error:
            response = Refusal(500, f"The store cannot be used: {error.strerror}.").response
        response.headers.update(HEADERS)
        return response

    async def _route(self, request: web.Request) -> web.Response:
        own = [f"{scheme}://{request.host}".lower() for scheme in ("http", "https")]
        if request.headers.get("origin", own[0]).lower() not in own:
            raise Refusal(403, "A page from another origin may not use the console.")
        match request.method, *request.path.strip("/").split("/"):
            case "GET" | "HEAD", "cascade":
                return await self._in_thread(_file, FILES["index.html"])
            case "GET" | "HEAD", "cascade", name if name in FILES:
                return await self._in_thread(_file, FILES[name])
            case "GET" | "HEAD", "metrics":
                owners = None if _is_local_scrape(request) else await self._owners(request)
                return await self._in_thread(self._metrics, owners)
            case "GET", "cascade", "jobs":
                return await self._in_thread(self._jobs, await self._owners(request))
            case "GET", "cascade", "jobs", name:
                return await self._in_thread(self._job, await self._owners(request), name)
            case "POST", "cascade", "jobs", name, "hold" | "release" as switch:
                return await self._in_thread(self._hold, await self._owners(request), name, switch == "hold")
        raise Refusal(404, "The console has no such route. It is at /cascade.")

    async def _owners(self, request: web.Request) -> Owners:
        scheme, _, key = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not (key := key.strip()):
            raise Refusal(401, "Send the store's token, or your API key, as `Authorization: Bearer KEY`.")
        if key.isascii() and secrets.compare_digest(key, self._store.token):
            return None
        return await self._keys.owners_of(key)

    async def _in_thread(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work, *arguments)

    def _metrics(self, owners: Owners) -> web.Response:
        metrics = Metrics(self._summaries(owners), self._passes if owners is None else None)
        return web.Response(body=generate_latest(metrics), headers={"content-type": CONTENT_TYPE_LATEST})

    def _jobs(self, owners: Owners) -> web.Response:
        return _json({"jobs": self._summaries(owners), **self._overview(owners)})

    def _job(self, owners: Owners, name: str) -> web.Response:
        book = self._visible(owners).get(name)
        return _json({"job": book and summary(book, self._price, whole=True), **self._overview(owners)})

    def _hold(self, owners: Owners, name: str, is_held: bool) -> web.Response:
        with suppress(KeyError, FileNotFoundError):
            self._visible(owners)[name].hold(is_held)
            return _json({"held": is_held})
        raise Refusal(404, "There is no such job.")

    def _overview(self, owners: Owners) -> Json:
        """What only the token may see. The page names the store in the commands that it suggests."""
        passed = sum(self._passes.counts.values())
        return {"passed": passed, "store": quote(str(self._store.folder))} if owners is None else {}

    def _summaries(self, owners: Owners) -> list[Json]:
        return [found for book in self._visible(owners).values() if (found := summary(book, self._price))]

    def _visible(self, owners: Owners) -> dict[str, Book]:
        if owners is not None and not owners:  # a stranger's requests cost no reading
            return {}
        self._books = {book.name: self._books.get(book.name, book) for book in self._store.books()}
        return {name: book for name, book in self._books.items() if owners is None or _owner(book) in owners}


def _owner(book: Book) -> str | None:
    try:
        return book.about.owner
    except (HiveError, ValidationError):
        return None


def _is_local_scrape(request: web.Request) -> bool:
    """It bears no key, and comes straight from this machine.

    The host is checked too, since a page can point its own name at this machine.
    """
    names = (name.lower() for name, _ in request.raw_headers)
    if any(CREDENTIAL.search(name) or name in FORWARDED for name in names):
        return False
    with suppress(ValueError):
        return is_loopback(request.remote) and is_loopback(request.url.host)
    return False


def _json(content: Json, status: int = 200) -> web.Response:
    return web.Response(text=json.dumps(content), status=status, content_type="application/json")


def _file(path: Path) -> web.Response:
    return web.Response(body=path.read_bytes(), content_type=TYPES[path.suffix], charset="utf-8")
