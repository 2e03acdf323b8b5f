"""/v1/responses: its requests, and its replies, whole or as events. hive stores no conversation."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any, ClassVar

from pydantic import Field, StrictInt

from hive.serve.admission import Refusal
from hive.serve.answering import Answering, Choice, logprobs_of
from hive.serve.chat import Body, Chat, Extension
from hive.serve.messages import Part
from hive.serve.tools import BadArguments, summary

SAME = ("model", "temperature", "top_p", "stream", "parallel_tool_calls", "hive")
TEXTS = {"input_text": "text", "output_text": "text", "text": "text", "refusal": "refusal"}

INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
ECHOED = {"instructions", "max_output_tokens", "temperature", "top_p", "tool_choice", "parallel_tool_calls"}

Json = dict[str, Any]


class Reasoning(Part):
    effort: str | None = None
    summary: str | None = None  # there is never one to give
    generate_summary: str | None = None


class Text(Part):
    format: Json = {"type": "text"}
    verbosity: str = "medium"


class ResponseRequest(Body):
    """It is answered as the chat request that means the same."""

    unsupported: ClassVar = (
        *("previous_response_id", "conversation", "prompt", "context_management"),
        *Chat.unsupported,
        *(Chat.model_fields.keys() - {"stream_options"}),
    )
    neutral: ClassVar = {"background": [False], "truncation": ["disabled"]}

    input: str | list[Json] = Field(min_length=1)
    model: str = ""
    instructions: str | None = None
    metadata: Json = {}
    max_output_tokens: StrictInt | None = Field(None, ge=1)
    temperature: float | None = None
    top_p: float | None = None
    top_logprobs: StrictInt | None = None
    stream: bool = False
    text: Text = Text()
    reasoning: Reasoning = Reasoning()
    include: list[str] = []
    tools: list[Json] = []
    tool_choice: str | Json = "auto"
    parallel_tool_calls: bool = True
    hive: Extension = Extension()

    def chat(self) -> Chat:
        try:  # the reply repeats much of the request
            json.dumps(self.model_dump(), allow_nan=False)
        except ValueError:
            raise BadArguments("the body has NaN or Infinity, which JSON does not allow") from None
        shape = dict(self.text.format)
        kind, choice = shape.pop("type", None), self.tool_choice
        if isinstance(choice, dict) and isinstance(choice.get("tools"), list):
            among = {"mode": choice.get("mode"), "tools": list(map(_function, choice["tools"]))}
            choice = {"type": choice.get("type"), "allowed_tools": among}
        elif isinstance(choice, dict):
            choice = _function(choice)
        chat: Chat = Chat.parse(
            {name: getattr(self, name) for name in SAME}
            | {
                "messages": self._messages(),
                "max_completion_tokens": self.max_output_tokens,
                "logprobs": bool(self.top_logprobs) or "message.output_text.logprobs" in self.include,
                "top_logprobs": self.top_logprobs,
                "reasoning_effort": self.reasoning.effort,
                "verbosity": self.text.verbosity,
                "response_format": {"type": kind, "json_schema": shape or None},
                "tools": list(map(_function, self.tools)),
                "tool_choice": choice,
            }
        )
        return chat

    def _messages(self) -> list[Json]:
        messages: list[Json] = [{"role": "system", "content": self.instructions}] if self.instructions else []
        for item in [{"role": "user", "content": self.input}] if isinstance(self.input, str) else self.input:
            match item.get("type", "message"):
                case "message":
                    messages.append({"role": item.get("role"), "content": _content(item.get("content"))})
                case "function_call":
                    if not messages or messages[-1]["role"] != "assistant":
                        messages.append({"role": "assistant"})
                    call = {"id": item.get("call_id", ""), "function": item}
                    messages[-1].setdefault("tool_calls", []).append(call)
                case "function_call_output":
                    output = _content(item.get("output"))
                    messages.append({"role": "tool", "content": output, "tool_call_id": item.get("call_id")})
                case "reasoning":  # another model's, which no model here is shown
                    pass
                case other:
                    raise BadArguments(f"input: hive cannot read an item of type {other}", "input")
        return messages


def _content(given: Any) -> Any:
    def part(item: Any) -> Any:
        kind = str(item.get("type")) if isinstance(item, dict) else ""
        if kind == "input_image":
            return {"type": "image_url", "image_url": item.get("image_url")}
        return {"type": TEXTS[kind], TEXTS[kind]: item.get(TEXTS[kind])} if kind in TEXTS else item

    return list(map(part, given)) if isinstance(given, list) else given


def _function(tool: Any) -> Json:
    if (kind := tool.get("type") if isinstance(tool, dict) else None) != "function":
        raise BadArguments(f"tools: hive takes only functions, and this is {kind}", "tools")
    # hive runs no tool, so it has no use for the schema of one's output.
    return {"type": kind, "function": {k: v for k, v in tool.items() if k not in ("type", "output_schema")}}


class Response:
    def __init__(self, answering: Answering, asked: ResponseRequest) -> None:
        self._numbers, self._is_opened, self._chat = count(), False, answering.chat
        self._ignored = sorted({*asked.ignored, *answering.chat.ignored})
        self._message: Json = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        self._head: Json = {
            "id": answering.name,
            "object": "response",
            "created_at": int(time.time()),
            "model": answering.first_model,
            "status": "in_progress",
            "output": [],
            "store": False,
            "error": None,
            "incomplete_details": None,
            "metadata": asked.metadata,
            "text": asked.text.model_dump(),
            "tools": [{"parameters": None, "strict": True} | tool for tool in asked.tools],
            **asked.model_dump(include=ECHOED),
        }

    def whole(self, choices: list[Choice], sent: str = "") -> Json:
        [choice], usage = choices, choices[0].usage
        status = "incomplete" if choice.reason in INCOMPLETE else "completed"
        text = choice.content if choice.after(sent) is not None or not sent else sent
        parts = [_text(text, logprobs_of(choice, self._chat) or [])] if text is not None else []
        parts += [{"type": "refusal", "refusal": choice.refusal}] if choice.refusal else []
        output = [self._message | {"status": status, "content": parts}] if parts else []
        for call in choice.calls:
            ids = {"id": call.id.replace("call", "fc"), "call_id": call.id, "type": "function_call"}
            output.append(ids | {"name": call.name, "arguments": call.arguments, "status": status})
        return self._head | {
            "model": choice.attempt.model,
            "status": status,
            "incomplete_details": {"reason": INCOMPLETE[choice.reason]} if status == "incomplete" else None,
            "output": output,
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": usage.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.tokens,
            },
            "hive": summary(choice.result) | {"ignored": self._ignored},
        }

    def begin(self) -> Iterator[str]:
        yield self._event("response.created", response=self._head)
        yield self._event("response.in_progress", response=self._head)

    def more(self, text: str, tokens: Sequence[Json] = ()) -> Iterator[str]:
        if not self._is_opened:
            yield self._opened()
            yield self._event("response.content_part.added", **self._at(0), part=_text("", []))
        yield self._event("response.output_text.delta", **self._at(0), delta=text, logprobs=tokens)

    def end(self, choices: list[Choice], sent: str) -> Iterator[str]:
        response = self.whole(choices, sent)
        for place, item in enumerate(response["output"]):
            yield from self._rest_of(item, sent) if item["type"] == "message" else self._call(place, item)
            yield self._event("response.output_item.done", output_index=place, item=item)
        yield self._event(f"response.{response['status']}", response=response)

    def fail(self, refusal: Refusal) -> Iterator[str]:
        """Clients raise on the first event's `error`, or else on the second event."""
        error = refusal.body["error"]
        yield self._event(
            "error", **{name: error[name] for name in ("code", "message", "param")}, error=error
        )
        failed = {"status": "failed", "error": {"code": "server_error", "message": error["message"]}}
        yield self._event("response.failed", response=self._head | failed)

    def _rest_of(self, message: Json, sent: str) -> Iterator[str]:
        for place, part in enumerate(message["content"]):
            if part["type"] == "output_text":
                text, tokens = part["text"], part["logprobs"]
                yield from self.more(text[len(sent) :], tokens) if text != sent or not sent else ()
                yield self._event("response.output_text.done", **self._at(0), text=text, logprobs=tokens)
            else:
                yield from () if self._is_opened else [self._opened()]
                yield self._event(
                    "response.content_part.added", **self._at(place), part=part | {"refusal": ""}
                )
                yield self._event("response.refusal.delta", **self._at(place), delta=part["refusal"])
                yield self._event("response.refusal.done", **self._at(place), refusal=part["refusal"])
            yield self._event("response.content_part.done", **self._at(place), part=part)

    def _call(self, place: int, call: Json) -> Iterator[str]:
        begun = call | {"arguments": "", "status": "in_progress"}
        at = {"item_id": call["id"], "output_index": place}
        yield self._event("response.output_item.added", output_index=place, item=begun)
        yield self._event("response.function_call_arguments.delta", **at, delta=call["arguments"])
        yield self._event(
            "response.function_call_arguments.done", **at, name=call["name"], arguments=call["arguments"]
        )

    def _opened(self) -> str:
        self._is_opened = True
        item = self._message | {"status": "in_progress", "content": []}
        return self._event("response.output_item.added", output_index=0, item=item)

    def _at(self, part: int) -> Json:
        return {"item_id": self._message["id"], "output_index": 0, "content_index": part}

    def _event(self, kind: str, **members: Any) -> str:
        event = {"type": kind, "sequence_number": next(self._numbers), **members}
        return f"event: {kind}\ndata: {json.dumps(event)}"


def _text(text: str, tokens: list[Json]) -> Json:
    return {"type": "output_text", "text": text, "annotations": [], "logprobs": tokens}
