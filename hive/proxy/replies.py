"""Writes hive's own reply to a call, in the form that the upstream would have used."""

import secrets
import time
from collections.abc import Iterator

from pydantic_core import from_json, to_json

from hive.proxy.records import Call, Json, Reply

# What a response repeats of its request, with the values that it has where the request gave none.
ECHOED: Json = {
    **dict.fromkeys(["instructions", "max_output_tokens", "previous_response_id", "user"]),
    **{"metadata": {}, "tools": [], "tool_choice": "auto", "parallel_tool_calls": True},
    **{"temperature": 1.0, "top_p": 1.0, "truncation": "disabled", "text": {"format": {"type": "text"}}},
    "reasoning": {"effort": None, "summary": None},
}


def written(call: Call, reply: Reply, request: bytes) -> tuple[str, bytes]:
    """Its content type and its body. It counts no tokens, since none were paid for."""
    if reply.said is None:
        raise ValueError("a local reply must say something")
    if call.route == "chat":
        whole = _completion(reply)
        events = _chunks(whole, call.streams_usage)
    else:
        whole = _response(reply, from_json(request))
        events = _events(whole)
    if call.is_streamed:
        return "text/event-stream; charset=utf-8", b"".join(events)
    return "application/json", to_json(whole)


def _new(prefix: str) -> str:
    return prefix + secrets.token_hex(12)


def _completion(reply: Reply) -> Json:
    message: Json = {"role": "assistant", "content": reply.said, "refusal": None}
    if tool := reply.form.get("tool"):
        call = {"id": _new("call_"), "type": "function", "function": {"name": tool, "arguments": reply.said}}
        message |= {"content": None, "tool_calls": [call]}
    reason = reply.form.get("finish") or "stop"
    return {
        "id": reply.id or _new("chatcmpl-"),
        "object": "chat.completion",
        "created": int(time.time()),
        "model": reply.form.get("model", ""),
        "choices": [{"index": 0, "message": message, "logprobs": None, "finish_reason": reason}],
        "usage": {
            "prompt_tokens": 0,
            "completion_tokens": 0,
            "total_tokens": 0,
            "prompt_tokens_details": {"cached_tokens": 0},
            "completion_tokens_details": {"reasoning_tokens": 0},
        },
    }


def _chunks(completion: Json, with_usage: bool) -> Iterator[bytes]:
    [choice] = completion["choices"]
    match choice["message"]:
        case {"tool_calls": [{"function": function} as call]} as message:
            begun = {"index": 0, **call, "function": function | {"arguments": ""}}
            rest = {"index": 0, "function": {"arguments": function["arguments"]}}
            deltas = [message | {"tool_calls": [begun]}, {"tool_calls": [rest]}]
        case message:
            deltas = [message | {"content": ""}, {"content": message["content"]}]
    head = {name: completion[name] for name in ("id", "created", "model")}
    head |= {"object": "chat.completion.chunk"} | ({"usage": None} if with_usage else {})
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": reason}]}
        for delta, reason in zip([*deltas, {}], [None, None, choice["finish_reason"]], strict=True)
    ]
    if with_usage:
        chunks.append({"choices": [], "usage": completion["usage"]})
    yield from (b"data: %b\n\n" % to_json(head | chunk) for chunk in chunks)
    yield b"data: [DONE]\n\n"


def _response(reply: Reply, asked: Json) -> Json:
    status, item = reply.form.get("status", "completed"), Json()
    if tool := reply.form.get("tool"):
        item = {"id": _new("fc_"), "type": "function_call", "call_id": _new("call_")}
        item |= {"name": tool, "arguments": reply.said}
    else:
        part: Json = {"type": "output_text", "text": reply.said, "annotations": [], "logprobs": []}
        item = {"id": _new("msg_"), "type": "message", "role": "assistant", "content": [part]}
    return {
        "id": reply.id or _new("resp_"),
        "object": "response",
        "created_at": int(time.time()),
        "model": reply.form.get("model", ""),
        "status": status,
        "error": None,
        "incomplete_details": {"reason": "max_output_tokens"} if status == "incomplete" else None,
        "output": [item | {"status": status}],
        "store": False,
        **{name: usual if asked.get(name) is None else asked[name] for name, usual in ECHOED.items()},
        "usage": {
            "input_tokens": 0,
            "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
            "output_tokens": 0,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": 0,
        },
    }


def _events(response: Json) -> Iterator[bytes]:
    for number, (kind, members) in enumerate(_steps(response)):
        event = {"type": f"response.{kind}", "sequence_number": number, **members}
        yield b"event: response.%b\ndata: %b\n\n" % (kind.encode(), to_json(event))


def _steps(response: Json) -> Iterator[tuple[str, Json]]:
    [item] = response["output"]
    at = {"item_id": item["id"], "output_index": 0}
    begun: Json = response | {
        "status": "in_progress",
        "incomplete_details": None,
        "output": [],
        "usage": None,
    }
    empty: Json = {"content": []} if item["type"] == "message" else {"arguments": ""}
    yield "created", {"response": begun}
    yield "in_progress", {"response": begun}
    yield "output_item.added", {"output_index": 0, "item": item | empty | {"status": "in_progress"}}
    if item["type"] == "message":
        [part], at["content_index"] = item["content"], 0
        yield "content_part.added", at | {"part": part | {"text": ""}}
        yield "output_text.delta", at | {"delta": part["text"], "logprobs": []}
        yield "output_text.done", at | {"text": part["text"], "logprobs": []}
        yield "content_part.done", at | {"part": part}
    else:
        yield "function_call_arguments.delta", at | {"delta": item["arguments"]}
        yield "function_call_arguments.done", at | {"name": item["name"], "arguments": item["arguments"]}
    yield "output_item.done", {"output_index": 0, "item": item}
    yield response["status"], {"response": response}
