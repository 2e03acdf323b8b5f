"""An endpoint that the user named, and calls to it. They go nowhere else, and no message holds its key.

The openai library retries a failure that cost nothing. One that may have been billed is raised at once,
for the budget to charge and to retry.
"""

import json
import os
import time
from collections.abc import AsyncIterable, Callable, Iterator
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlsplit

from hive.core import validate
from hive.core.errors import EndpointFault, HiveError, brief
from hive.core.settings import is_loopback

with validate.needing("remote", "an endpoint"):
    import openai

FORM = "URL, URL#MODEL, or URL#MODEL,price=IN/OUT,key=VARIABLE"
JSON = "application/json"
PAUSE = 1.0  # seconds, after a failure that may have been billed
PATIENT_RETRIES = 6  # with the library's backoff, about 20 seconds
SHORT_WAIT = 5.0  # seconds; the longest that is granted where another tier can be asked
TIMED_OUT = (408, 504, 524)  # the model may have worked on the request all the same

REASONING_TEXTS = ("reasoning_content", "reasoning")

Until = Callable[[str], bool]


class Refused(EndpointFault):
    """The endpoint answered with an error status. `words` is all the text in its error."""

    def __init__(self, message: str, status: int, error: object) -> None:
        super().__init__(message, unbilled=status not in TIMED_OUT)
        self.status, self.words = status, " ".join(_texts(error))
        self.param = str(error.get("param")) if isinstance(error, dict) else ""


class _Http(openai.DefaultAsyncHttpxClient):
    """Sets each request's headers, and tells the library which failures not to retry."""

    def __init__(self, set_headers: Callable[[Any], None], patient: bool, **options: Any) -> None:
        super().__init__(**options)
        self._set_headers, self._patient = set_headers, patient

    async def send(self, request: Any, **options: Any) -> Any:
        self._set_headers(request)
        try:
            response = await super().send(request, **options)
        except Exception as error:
            if _is_connect_error(error):
                raise
            raise openai.APIConnectionError(request=request) from error  # the library does not retry this
        if response.status_code in TIMED_OUT or not (self._patient or _wait_is_short(response.headers)):
            response.headers["x-should-retry"] = "false"
        return response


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
        self._is_openais = _origin(self.url) == _origin(
            os.environ.get("OPENAI_BASE_URL") or "https://api.openai.com"
        )
        self.key_variable = named or key_variable or ("OPENAI_API_KEY" if self._is_openais else "")
        self._key = os.environ.get(self.key_variable, "").strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise HiveError(f"{self.key_variable} has a character that no key has")
        # A proxy or a redirect would take the prompt to a host that the user did not name.
        self._http: dict[str, Any] = {"trust_env": not is_loopback(url.hostname), "follow_redirects": False}
        self._client_options: dict[str, Any] = {"base_url": self.url, "api_key": self._key or "none"}
        self._clients: dict[bool, openai.AsyncOpenAI] = {}  # by whether they are patient
        self.quiet_until = 0.0  # a fault pauses every request, not only the one that met it

    def get(self, path: str) -> dict[str, Any]:
        http = openai.DefaultHttpxClient(**self._http, event_hooks={"request": [self._set_headers]})
        client = openai.OpenAI(**self._client_options, http_client=http, timeout=30, max_retries=0)
        with client, self._reporting():
            return self._parsed(client.get(path, cast_to=bytes))

    async def post(
        self, path: str, body: dict[str, Any], patient: bool = False, until: Until | None = None
    ) -> dict[str, Any]:
        """`until` watches the text, where the body asks for a stream and the endpoint sends one."""
        if not (client := self._clients.get(patient)):
            client = self._clients[patient] = openai.AsyncOpenAI(
                **self._client_options,
                http_client=_Http(self._set_headers, patient, **self._http),
                max_retries=PATIENT_RETRIES if patient else openai.DEFAULT_MAX_RETRIES,
            )
        with self._reporting():
            if not (until and body.get("stream")):
                return self._parsed(await client.post(path, body=body, cast_to=bytes))
            kind = openai.AsyncStream[object]
            async with await client.post(
                path, body=body, cast_to=object, stream=True, stream_cls=kind
            ) as stream:
                return await self._streamed(stream, until)

    async def _streamed(self, stream: "openai.AsyncStream[object]", until: Until) -> dict[str, Any]:
        try:
            if "event-stream" not in stream.response.headers.get("content-type", ""):
                return self._parsed(await stream.response.aread())
            return await _reply_from(stream, until)
        except EndpointFault:
            raise
        except Exception as error:  # of the network, the endpoint's own, or a chunk that cannot be read
            raise self.fault(f"broke off its stream: {str(error) or 'it gave no reason'}") from None

    async def aclose(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].close()

    def fault(self, what: str) -> EndpointFault:
        self.quiet_until = time.monotonic() + PAUSE
        return EndpointFault(self.message(what))

    def _set_headers(self, request: Any) -> None:
        """The library adds headers from the environment for any host. Only OpenAI's may be sent those."""
        if not self._is_openais:
            for name in set(request.headers) - {"host", "content-length"}:
                del request.headers[name]
            request.headers.update({"accept": JSON, "content-type": JSON, "user-agent": "hive"})
        if self._key or not self._is_openais:
            request.headers["authorization"] = f"Bearer {self._key or 'none'}"

    def _parsed(self, body: bytes) -> dict[str, Any]:
        try:
            reply = json.loads(body)
        except (ValueError, RecursionError):
            reply = None
        if not isinstance(reply, dict):
            raise self.fault("sent a reply that is not a whole JSON object")
        if reply.get("error"):
            raise self.fault(f"sent an error: {_error_message(reply['error'])}")
        return reply

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """The client's own exceptions hold the request and so the key, and are not chained."""
        try:
            yield
        except openai.APIStatusError as error:
            status = error.status_code
            message = self.message(f"answered {status}: {_error_message(error.body)}")
            if status in TIMED_OUT:
                self.quiet_until = time.monotonic() + PAUSE
            if status in (401, 403):
                message += (
                    f" Its key is read from {self.key_variable}."
                    if self.key_variable
                    else " OPENAI_API_KEY is not sent there. Name the variable of its key in URL#key=NAME."
                )
            raise Refused(message, status, error.body) from None
        except openai.APIConnectionError as error:
            why = str(error.__cause__ or "") or error
            if _is_connect_error(error.__cause__):
                raise EndpointFault(self.message(f"cannot be reached: {why}"), unbilled=True) from None
            raise self.fault(f"gave no whole reply: {why}") from None

    def message(self, what: str) -> str:
        what = what.encode(errors="replace").decode()  # JSON can spell half a character
        return f"{self.url} {brief(what.replace(self._key, '[key]') if self._key else what)}"


def _origin(url: str) -> tuple[str, str | None, int | None] | None:
    try:
        place = urlsplit(url.strip())
        return place.scheme, place.hostname, place.port or {"http": 80, "https": 443}.get(place.scheme)
    except ValueError:
        return None


def _options(fragment: str) -> tuple[str, tuple[float, float] | None, str]:
    given: dict[str, str] = {}
    for part in filter(None, map(str.strip, fragment.split(","))):
        name, _, value = part.partition("=") if "=" in part else ("model", "", part)
        if (name := name.strip().lower()) not in ("model", "price", "key") or name in given:
            raise HiveError(f"an endpoint is written {FORM}")
        given[name] = value.strip()
    price = validate.price(given["price"]) if "price" in given else None
    return given.get("model", ""), price, given.get("key", "")


def _error_message(error: object) -> str:
    """Gemini sends a list of errors, and others put the message one level down."""
    if isinstance(error, list) and error:
        error = error[0]
    if isinstance(error, dict):
        error = error.get("error") or error
    return str(error.get("message", error) if isinstance(error, dict) else error)


def _texts(error: object) -> Iterator[str]:
    left = [error]
    while left:
        if isinstance(part := left.pop(), str):
            yield part
        elif isinstance(part, dict):
            left += (value for name, value in part.items() if name != "input")  # which quotes the request
        elif isinstance(part, list):
            left += part


def _is_connect_error(error: BaseException | None) -> bool:
    return type(error).__name__ in ("ConnectError", "ConnectTimeout", "ProxyError")


def _wait_is_short(headers: Any) -> bool:
    try:
        wait = float(headers.get("retry-after-ms", 0)) / 1000 or float(headers.get("retry-after", 0))
    except ValueError:  # a date
        return False
    return wait <= SHORT_WAIT


async def _reply_from(chunks: AsyncIterable[Any], until: Until) -> dict[str, Any]:
    """The one reply that a stream's chunks amount to.

    Raises `EOFError` if they end in an error, or without saying why. `until` is shown the text so far,
    but the stream is read to its end whatever that says, since the usage comes last.
    """
    thoughts, tokens, reason, usage = dict[str, str](), list[Any](), None, None
    text, refusal, is_enough = "", "", False
    async for chunk in chunks:
        usage = chunk.get("usage") or usage
        if not chunk.get("choices"):
            continue
        choice = chunk["choices"][0]
        delta, reason = choice.get("delta") or {}, choice.get("finish_reason") or reason
        if choice.get("error") or reason == "error":
            raise EOFError(choice.get("error", ""))
        refusal += refusal_of(delta)
        tokens += (choice.get("logprobs") or {}).get("content") or ()
        thoughts |= {
            name: thoughts.get(name, "") + delta[name] for name in REASONING_TEXTS if delta.get(name)
        }
        if (more := text_of(delta)) and reason != "content_filter":
            more.encode()  # JSON can spell half a character, which could then be neither shown nor stored
            text += more
            is_enough = is_enough or until(text)
    if not reason:
        raise EOFError
    message = {"content": text, "refusal": refusal, **thoughts}
    choice = {"message": message, "finish_reason": reason, "logprobs": {"content": tokens}}
    return {"choices": [choice], "usage": usage}


def refusal_of(message: dict[str, Any]) -> str:
    parts = content if isinstance(content := message.get("content"), list) else []
    return "".join(str(part.get("refusal") or "") for part in [message, *parts])


def text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    if isinstance(content, list):
        return "".join(part["text"] for part in content if part["type"] == "text")
    return content
