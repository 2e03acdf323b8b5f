"""The replies of /v1/responses, whole or as events."""

import json
import secrets
import time
from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from hive.serve.admission import Refusal
from hive.serve.answering import Answering, Choice, logprobs_of
from hive.serve.response_requests import ResponseRequest
from hive.serve.tools import summary

INCOMPLETE = {"length": "max_output_tokens", "content_filter": "content_filter"}
ECHOED = {"instructions", "max_output_tokens", "temperature", "top_p", "tool_choice", "parallel_tool_calls"}

Json = dict[str, Any]


class Response:
    def __init__(self, answering: Answering, asked: ResponseRequest) -> None:
        self._numbers, self._is_opened, self._chat = count(), False, answering.chat
        self._ignored = sorted({*asked.ignored, *answering.chat.ignored})
        self._message: Json = {"id": f"msg_{secrets.token_hex(12)}", "type": "message", "role": "assistant"}
        self._head: Json = {
            **{"id": answering.name, "object": "response", "created_at": int(time.time())},
            **{"model": answering.first_model, "status": "in_progress", "output": [], "store": False},
            **{
                "error": None,
                "incomplete_details": None,
                "metadata": asked.metadata,
                "text": asked.text.model_dump(),
            },
            "tools": [{"parameters": None, "strict": True} | tool for tool in asked.tools],
            **asked.model_dump(include=ECHOED),
        }

    def whole(self, choices: list[Choice], sent: str = "") -> Json:
        [said], usage = choices, choices[0].usage
        status = "incomplete" if said.reason in INCOMPLETE else "completed"
        text = said.content if said.after(sent) is not None or not sent else sent
        parts = [_text(text, logprobs_of(said, self._chat) or [])] if text is not None else []
        parts += [{"type": "refusal", "refusal": said.refusal}] if said.refusal else []
        output = [self._message | {"status": status, "content": parts}] if parts else []
        for call in said.calls:
            ids = {"id": call.id.replace("call", "fc"), "call_id": call.id, "type": "function_call"}
            output.append(ids | {"name": call.name, "arguments": call.arguments, "status": status})
        return self._head | {
            "model": said.model,
            "status": status,
            "incomplete_details": {"reason": INCOMPLETE[said.reason]} if status == "incomplete" else None,
            "output": output,
            "usage": {
                "input_tokens": usage.prompt_tokens,
                "input_tokens_details": {"cached_tokens": usage.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": usage.completion_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.tokens,
            },
            "hive": summary(said.result) | {"ignored": self._ignored},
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
        begun, at = (
            call | {"arguments": "", "status": "in_progress"},
            {"item_id": call["id"], "output_index": place},
        )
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
