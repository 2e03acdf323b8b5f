"""An endpoint that the user named, and calls to it. They go nowhere else, and no message holds its key."""

import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any
from urllib.parse import urlsplit

from hive.core import validate
from hive.core.errors import EndpointFault, HiveError, brief
from hive.core.settings import is_loopback

with validate.needing("remote", "an endpoint"):
    import openai

FORM = "URL, URL#MODEL, or URL#MODEL,price=IN/OUT,key=VARIABLE"
PAUSE, LONGEST_PAUSE = 1.0, 60.0  # seconds, before a retry
TRANSIENT = (408, 409, 429)  # and every 5xx


class Refused(EndpointFault):
    """The endpoint answered with an error status. `body` is its JSON error, if it sent one."""

    def __init__(self, message: str, status: int, body: object, transient: bool) -> None:
        super().__init__(message, transient=transient, unbilled=status not in (408, 504))
        self.status, self.body = status, body if isinstance(body, dict) else {}


class Connection:
    def __init__(self, spec: str, key_variable: str | None = None) -> None:
        try:
            url = urlsplit(spec.strip())
            if not url.hostname or url.port == 0:
                raise ValueError("it names no host")
        except ValueError:
            raise HiveError(f"an endpoint's host or port is not valid. Write {FORM}.") from None
        if url.username or url.password or url.query:  # the spec is recorded, and so is not quoted here
            raise HiveError("an endpoint's URL takes no password or query. Name a variable with #key=.")
        path = url.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/verdict") or "/v1"
        self.url = url._replace(path=path, fragment="").geturl()
        self.model, self.price, named = _options(url.fragment)
        if named and not os.environ.get(named):
            raise HiveError(f"key= of {self.url} must name an environment variable that is set to the key")
        self.key_variable = named or key_variable or _usual_key(self.url)
        self._key = os.environ.get(self.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise HiveError(f"{self.key_variable} has a character that no key has")
        # A proxy or a redirect would take the prompt to a host that the user did not name.
        self._http: dict[str, Any] = {"trust_env": not is_loopback(url.hostname), "follow_redirects": False}
        self._client_options: dict[str, Any] = {
            "base_url": self.url,
            "api_key": self._key or "none",
            "max_retries": 0,
        }
        self.quiet_until = 0.0  # a fault pauses every request, not only the one that met it

    def get(self, path: str) -> dict[str, Any]:
        http = openai.DefaultHttpxClient(**self._http)
        with openai.OpenAI(**self._client_options, http_client=http, timeout=30) as client, self._reporting():
            return self._parsed(client.get(path, cast_to=bytes))

    async def post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        with self._reporting():
            return self._parsed(await self._client.post(path, body=body, cast_to=bytes))

    async def aclose(self) -> None:
        if client := vars(self).pop("_client", None):
            await client.close()

    def fault(self, what: str) -> EndpointFault:
        self._pause(PAUSE)
        return EndpointFault(self._message(what))

    @cached_property
    def _client(self) -> openai.AsyncOpenAI:
        return openai.AsyncOpenAI(
            **self._client_options, http_client=openai.DefaultAsyncHttpxClient(**self._http)
        )

    def _parsed(self, body: bytes) -> dict[str, Any]:
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise self.fault("sent a reply that is not a whole JSON object")
        if reply.get("error"):
            raise self.fault(f"sent an error: {_said(reply['error'])}")
        return reply

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """The client's own exceptions hold the request and so the key, and are not chained."""
        try:
            yield
        except openai.APIStatusError as error:
            status, pause = error.status_code, _retry_after(error.response.headers.get("retry-after", ""))
            if transient := (status in TRANSIENT or status >= 500) and pause <= LONGEST_PAUSE:
                self._pause(pause)
            message = self._message(f"answered {status}: {_said(error.body)}")
            if status in (401, 403):
                message += (
                    f" Its key is read from {self.key_variable or 'the variable named in URL#key=NAME'}."
                )
            raise Refused(message, status, error.body, transient) from None
        except openai.APIConnectionError as error:
            unreached = type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout")
            what = "cannot be reached" if unreached else "gave no whole reply"
            fault = self.fault(f"{what}: {str(error.__cause__ or '') or error}")
            fault.unbilled = unreached
            raise fault from None

    def _pause(self, seconds: float) -> None:
        self.quiet_until = max(self.quiet_until, time.monotonic() + seconds)

    def _message(self, what: str) -> str:
        return f"{self.url} {brief(what.replace(self._key, '[key]') if self._key else what)}"


def _usual_key(url: str) -> str:
    """OPENAI_API_KEY leaves this machine only for the host that it is meant for."""
    place, meant = urlsplit(url), urlsplit(os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com")
    return "OPENAI_API_KEY" if is_loopback(place.hostname) or place[:2] == meant[:2] else ""


def _options(fragment: str) -> tuple[str, tuple[float, float] | None, str]:
    given: dict[str, str] = {}
    for part in filter(None, map(str.strip, fragment.split(","))):
        name, _, value = part.partition("=") if "=" in part else ("model", "", part)
        if (name := name.strip().lower()) not in ("model", "price", "key") or name in given:
            raise HiveError(f"an endpoint is written {FORM}")
        given[name] = value.strip()
    price = None
    if "price" in given:
        try:
            read, written = map(float, given["price"].replace("$", "").split("/"))
        except ValueError:
            validate.refuse("price", "dollars for a million tokens in and out, as 0.15/0.60", given["price"])
        for amount in (price := (read, written)):
            validate.amount("price", amount, zero=True)
    return given.get("model", ""), price, given.get("key", "")


def _said(error: object) -> str:
    return str(error.get("message", error) if isinstance(error, dict) else error)


def _retry_after(header: str) -> float:
    with suppress(ValueError):
        return float(header)
    with suppress(ValueError):
        return parsedate_to_datetime(header).timestamp() - time.time()
    return PAUSE
