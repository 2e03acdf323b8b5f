"""A stand-in for a paid endpoint, on loopback. It shares no code with the proxy, so it can be its oracle.

with Upstream(lambda text: "spam" if "$" in text else "ham") as upstream:
    openai.OpenAI(base_url=upstream.url, api_key="any")
"""

import asyncio
import gzip
import json
import socket
import threading
from collections import deque
from typing import NamedTuple

from aiohttp import web

MODEL = "teacher-2027-01-01"  # as the replies name it, whatever was asked for
JSON, EVENTS = (("Content-Type", "application/json"),), (("Content-Type", "text/event-stream"),)


class Raw(NamedTuple):
    """A reply, piece by piece. A piece is bytes, seconds to wait, or a `threading.Event` to wait for."""

    status: int = 200
    pieces: tuple = ()
    headers: tuple = JSON
    breaks_off: bool = False  # after its pieces, or before its headers if it has no status


HANG_UP = Raw(0, breaks_off=True)


class Seen(NamedTuple):
    method: str
    target: str  # the path and the query
    headers: list
    body: bytes


def error(status, message="scripted"):
    body = {"error": {"message": message, "type": "error", "code": None, "param": None}}
    return whole(json.dumps(body).encode(), status)


def whole(body, status=200, headers=JSON):
    return Raw(status, (body,), (*headers, ("Content-Length", str(len(body)))))


def text_of(body):
    given = body.get("messages") or body["input"]
    content = given if isinstance(given, str) else given[-1].get("content", "")
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def reply_to(body, said, name="0"):
    """As OpenAI would write it. With tools it calls the first, and it refuses where `said` is None."""
    complete, events = (_chat if "messages" in body else _response)(body, said, name)
    if body.get("stream"):
        return Raw(200, tuple(event.encode() for event in events), EVENTS)
    return whole(json.dumps(complete).encode())


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _chat(body, said, name):
    head = {"id": f"chatcmpl-{name}", "created": 1, "model": MODEL, "system_fingerprint": f"fp_{name}"}
    usage = {"prompt_tokens": 20, "completion_tokens": 3, "total_tokens": 23}
    message, reason = {"role": "assistant", "content": None, "refusal": None}, "stop"
    if said is None:
        message["refusal"], deltas = "No.", [{"role": "assistant", "refusal": "No."}]
    elif body.get("tools"):
        function = {"name": body["tools"][0]["function"]["name"], "arguments": ""}
        call, reason = {"id": f"call_{name}", "type": "function", "function": function}, "tool_calls"
        deltas = [message | {"tool_calls": [{"index": 0, **call}]}]
        deltas += [{"tool_calls": [{"index": 0, "function": {"arguments": half}}]} for half in _halves(said)]
        message["tool_calls"] = [call | {"function": function | {"arguments": said}}]
    else:
        deltas = [message | {"content": ""}, *({"content": half} for half in _halves(said))]
        message["content"] = said
    choice = {"index": 0, "logprobs": None, "finish_reason": reason}
    chunks = [{"choices": [choice | {"delta": delta, "finish_reason": None}]} for delta in deltas]
    chunks.append({"choices": [choice | {"delta": {}}]})
    if (body.get("stream_options") or {}).get("include_usage"):
        chunks.append({"choices": [], "usage": usage})
    events = (f"data: {json.dumps(head | {'object': 'chat.completion.chunk'} | one)}\n\n" for one in chunks)
    complete = head | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return complete | {"usage": usage}, [*events, "data: [DONE]\n\n"]


def _response(body, said, name):
    at = {"item_id": f"item_{name}", "output_index": 0}
    item = {"id": at["item_id"], "status": "completed"}
    if said is not None and body.get("tools"):
        item |= {"type": "function_call", "call_id": f"call_{name}", "name": body["tools"][0]["name"]}
        item, begun = item | {"arguments": said}, item | {"arguments": ""}
        steps = [("function_call_arguments.delta", at | {"delta": half}) for half in _halves(said)]
        steps.append(("function_call_arguments.done", at | {"name": item["name"], "arguments": said}))
    else:
        at["content_index"], kind = 0, "refusal" if said is None else "output_text"
        member, text = ("refusal", "No.") if said is None else ("text", said)
        part = {"type": kind, member: text, "annotations": [], "logprobs": []}
        item |= {"type": "message", "role": "assistant"}
        item, begun = item | {"content": [part]}, item | {"content": []}
        steps = [("content_part.added", at | {"part": part | {member: ""}})]
        steps += [(f"{kind}.delta", at | {"delta": half, "logprobs": []}) for half in _halves(text)]
        steps += [(f"{kind}.done", at | {member: text, "logprobs": []})]
        steps += [("content_part.done", at | {"part": part})]
    head = {"id": f"resp_{name}", "object": "response", "created_at": 1, "model": MODEL, "error": None}
    head |= {"tools": body.get("tools", []), "tool_choice": body.get("tool_choice", "auto")}
    head |= {"parallel_tool_calls": True, "status": "in_progress", "output": [], "incomplete_details": None}
    usage = {"input_tokens": 20, "output_tokens": 3, "total_tokens": 23}
    complete = head | {"status": "completed", "output": [item], "usage": usage}
    steps = [
        ("created", {"response": head}),
        ("in_progress", {"response": head}),
        ("output_item.added", {"output_index": 0, "item": begun | {"status": "in_progress"}}),
        *steps,
        ("output_item.done", {"output_index": 0, "item": item}),
        ("completed", {"response": complete}),
    ]
    events = [{"type": f"response.{kind}", "sequence_number": n} | own for n, (kind, own) in enumerate(steps)]
    return complete, [f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events]


class Upstream:
    """`answer` takes the last message's text, and gives what to say, None to refuse, a status, or a `Raw`.

    What is put in `script` is used first, once each, on any route. `keys` are the bearer keys that it takes,
    or None for any. `answer` and `keys` may be changed at any time. A WebSocket echoes.
    """

    def __init__(self, answer=lambda text: "yes", keys=None, compresses=False, remembers=1000):
        self.answer, self.keys, self.compresses = answer, keys, compresses
        self.script, self.seen = deque(), deque(maxlen=remembers)
        self.requests = self.abandoned = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{self.origin}/v1"

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        return self

    def __exit__(self, *_):
        if not self._loop.is_closed():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def reply(self, seen):
        """For a subclass to replace."""
        route, given = seen.target.partition("?")[0], {name.lower(): value for name, value in seen.headers}
        if self.script:
            said = self.script.popleft()
        elif route == "/health":
            return whole(b'{"status": "ok"}')
        elif self.keys is not None and given.get("authorization", "")[7:] not in self.keys:
            return error(401, "Incorrect API key provided.")
        elif seen.method == "POST" and route.endswith(("/chat/completions", "/responses")):
            said = self.answer(text_of(json.loads(seen.body)))
        else:
            return whole(json.dumps({"object": "list", "data": [{"id": MODEL, "object": "model"}]}).encode())
        if isinstance(said, Raw | int):
            return said if isinstance(said, Raw) else error(said)
        raw = reply_to(json.loads(seen.body), said, str(self.requests))
        if self.compresses and "gzip" in given.get("accept-encoding", ""):
            headers = (raw.headers[0], ("Content-Encoding", "gzip"))
            return whole(gzip.compress(b"".join(raw.pieces)), headers=headers)
        return raw

    async def _start(self):
        server = web.Server(self._handle, handler_cancellation=True, auto_decompress=False, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.01)
        await self._runner.setup()
        await web.SockSite(self._runner, self._listener).start()

    async def _handle(self, request):
        headers = [(name.decode(), value.decode("latin-1")) for name, value in request.raw_headers]
        seen = Seen(request.method, request.raw_path, headers, await request.content.read())
        self.requests += 1
        self.seen.append(seen)
        if (raw := self.reply(seen)).status == 200 and request.headers.get("upgrade") == "websocket":
            return await self._echo(request)
        response = web.StreamResponse(status=raw.status or 200, headers=raw.headers)
        try:
            for piece in raw.pieces:
                if isinstance(piece, bytes):
                    await response.prepare(request)
                    await response.write(piece)
                elif isinstance(piece, threading.Event):
                    while not piece.is_set():
                        await asyncio.sleep(0.002)
                else:
                    await asyncio.sleep(piece)
        except (asyncio.CancelledError, ConnectionError):
            self.abandoned += 1
            raise
        if raw.breaks_off:
            request.transport.close()
        return response

    async def _echo(self, request):
        echo = web.WebSocketResponse(protocols=["realtime"], max_msg_size=0)
        await echo.prepare(request)
        async for message in echo:
            if message.data == "close":
                await echo.close(code=4001, message=b"as asked")
            else:
                await (echo.send_str if isinstance(message.data, str) else echo.send_bytes)(message.data)
        return echo
