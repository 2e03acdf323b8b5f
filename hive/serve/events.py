"""Sends an answer as server-sent events. Text goes out only once it is checked."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Protocol

from starlette.types import Receive, Scope, Send

from hive.core.errors import HiveError
from hive.serve.admission import Refusal, as_refusal
from hive.serve.answering import Answering, Choice

KEEP_ALIVE = 1.0  # seconds
HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Events(Protocol):
    def begin(self) -> Iterator[str]: ...

    def more(self, text: str) -> Iterator[str]: ...

    def end(self, choices: list[Choice], sent: str) -> Iterator[str]: ...

    def fail(self, refusal: Refusal) -> Iterator[str]: ...


async def stream(answering: Answering, events: Events, _: Scope, __: Receive, send: Send) -> None:
    """An error that comes before the first text or keep-alive keeps its status."""

    async def write(lines: Iterable[str], more: bool = True) -> None:
        body = "".join(f"{line}\n\n" for line in lines).encode()
        await send({"type": "http.response.body", "body": body, "more_body": more})

    async def next_text() -> str | None:
        """Empty if none has come yet, and None at the end."""
        with suppress(TimeoutError):
            async with asyncio.timeout(KEEP_ALIVE):
                return await texts.get()
        return ""

    loop, texts, sent = asyncio.get_running_loop(), asyncio.Queue[str | None](), ""
    work = asyncio.ensure_future(
        answering.choices(lambda text: loop.call_soon_threadsafe(texts.put_nowait, text))
    )
    work.add_done_callback(lambda _: texts.put_nowait(None))
    try:
        if (text := await next_text()) is None:
            work.result()
        await send({"type": "http.response.start", "status": 200, "headers": HEADERS})
        await write(events.begin())
        while text is not None:
            await write(events.more(text) if text else [": checking"])
            sent, text = sent + text, await next_text()
    finally:
        work.cancel()
    try:
        ending = events.end(work.result(), sent)
    except (Refusal, HiveError) as error:
        ending = events.fail(as_refusal(error))
    await write(ending, more=False)
