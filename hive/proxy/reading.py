"""Reads the upstream's reply to a call as it passes: whole or streamed, compressed or not."""

import re
import zlib
from collections.abc import Callable, Mapping
from typing import Any

import brotli
import zstandard
from pydantic_core import from_json

from hive.proxy.records import Call, Json, Reply

MOST_BYTES = 1 << 20  # of a reply, before it is unpacked and after
OTHER = Reply(None, {})  # whatever hive would not have answered
REJECTED = (400, 422)  # the statuses that depend on the text
BLANK_LINE, DATA = re.compile(rb"\r?\n\r?\n"), re.compile(rb"^data: ?([^\r\n]*)", re.MULTILINE)
LAST_EVENT = re.compile(rb'^data: ?\[DONE]|"type": ?"response\.(completed|incomplete)"', re.MULTILINE)
UNPACK: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "identity": bytes,
    "gzip": lambda packed: zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(packed, MOST_BYTES + 1),
    "br": lambda packed: brotli.Decompressor().process(packed, output_buffer_limit=MOST_BYTES + 1),
    "zstd": lambda packed: zstandard.ZstdDecompressor().stream_reader(packed).read(MOST_BYTES + 1),
}
UNPACK["deflate"] = UNPACK["gzip"]  # zlib tells the two by their headers
UNPACKING_ERRORS = (zlib.error, brotli.error, zstandard.ZstdError)


class _Failed(Exception):
    """The upstream reported a fault of its own, or stopped before it had answered."""


class Reader:
    def __init__(self, call: Call, status: int, headers: Mapping[str, str]) -> None:
        self._route, self._status = call.route, status
        self._encoding = headers.get("Content-Encoding", "").lower()
        self._is_stream = headers.get("Content-Type", "").lower().startswith("text/event-stream")
        self._body, self._is_ending = bytearray(), False

    def add(self, piece: bytes) -> bool:
        """Whether a stream's last event has now passed, after which a client need not wait for the end."""
        if len(self._body) > MOST_BYTES:
            return False
        self._body += piece
        if not self._is_stream or self._encoding:
            return False
        start = max(0, len(self._body) - len(piece) - 40)  # the mark may lie across two pieces
        self._is_ending = self._is_ending or bool(LAST_EVENT.search(self._body, start))
        return self._is_ending and self._body.endswith((b"\n\n", b"\r\n\r\n"))

    def reply(self) -> Reply | None:
        """Once all of it has passed. None if it says nothing of how the upstream answers this text."""
        if self._status != 200:
            return OTHER if self._status in REJECTED else None
        try:
            body = UNPACK[self._encoding](bytes(self._body))
            if max(len(body), len(self._body)) > MOST_BYTES:
                return OTHER
            parts = _events(body) if self._is_stream else [from_json(body)]
            if any(part.get("error") for part in parts):
                return None
            if self._route == "chat":
                return _of_chat(_joined(parts) if self._is_stream else parts[0])
            return _of_response(_last_response(parts) if self._is_stream else parts[0])
        except _Failed:
            return None
        except (ValueError, LookupError, TypeError, AttributeError, *UNPACKING_ERRORS):
            return OTHER


def _events(body: bytes) -> list[Json]:
    *whole, _ = BLANK_LINE.split(body)
    data = (b"\n".join(DATA.findall(event)) for event in whole)
    return [from_json(one) for one in data if one.strip() not in (b"", b"[DONE]")]


def _joined(chunks: list[Json]) -> Json:
    """The completion that a stream adds up to, as far as `_of_chat` reads it."""
    choices = [choice for chunk in chunks for choice in chunk.get("choices") or []]
    if not (reason := _last(choices, "finish_reason")):
        raise _Failed
    deltas = [choice.get("delta") or {} for choice in choices]
    calls: dict[int, list[Json]] = {}
    for call in (call for delta in deltas for call in delta.get("tool_calls") or []):
        calls.setdefault(call.get("index", 0), []).append(call.get("function") or {})
    functions = [{"name": _last(own, "name"), "arguments": _text(own, "arguments")} for own in calls.values()]
    message = {name: _last(deltas, name) for name in ("refusal", "annotations")}
    message |= {"content": _text(deltas, "content"), "tool_calls": [{"function": one} for one in functions]}
    head = {name: _last(chunks, name) for name in ("id", "model", "usage")}
    return head | {"choices": [{"message": message, "finish_reason": reason}]}


def _last(parts: list[Json], name: str) -> Any:
    return next((part[name] for part in reversed(parts) if part.get(name)), None)


def _text(parts: list[Json], name: str) -> str:
    return "".join(part.get(name) or "" for part in parts)


def _last_response(events: list[Json]) -> Json:
    if not (response := _last(events, "response")):
        raise _Failed
    return dict(response)


def _of_chat(completion: Json) -> Reply:
    [choice] = completion["choices"]
    message, form = choice["message"], {"finish": choice.get("finish_reason")}
    if form["finish"] == "error":
        raise _Failed
    if message.get("refusal") or message.get("annotations") or form["finish"] == "content_filter":
        return OTHER
    match message.get("content"), message.get("tool_calls") or []:
        case str(said), []:
            pass
        case None | "", [{"function": {"name": str(tool), "arguments": str(said)}}]:
            form["tool"] = tool
        case _:
            return OTHER
    return _reply(said, form, completion, "prompt_tokens", "completion_tokens")


def _of_response(response: Json) -> Reply:
    match response["status"], response.get("incomplete_details"):
        case "completed", _:
            form = {"status": "completed"}
        case "incomplete", {"reason": "max_output_tokens"}:
            form = {"status": "incomplete"}
        case "incomplete", _:
            return OTHER
        case _:
            raise _Failed
    match [item for item in response["output"] if item["type"] != "reasoning"]:
        case [{"type": "message", "content": [{"type": "output_text", "text": str(said)} as part]}]:
            if part.get("annotations"):
                return OTHER
        case [{"type": "function_call", "name": str(tool), "arguments": str(said)}]:
            form["tool"] = tool
        case _:
            return OTHER
    return _reply(said, form, response, "input_tokens", "output_tokens")


def _reply(said: str, form: Json, whole: Json, *counts: str) -> Reply:
    usage = whole.get("usage") or {}
    read, written = (int(usage.get(name) or 0) for name in counts)
    form = {"model": str(whole.get("model") or ""), **form}
    return Reply(said, form, read, written, str(whole.get("id") or ""))
