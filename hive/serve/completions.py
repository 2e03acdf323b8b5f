"""The replies of /v1/chat/completions, whole or as chunks."""

import json
import time
from collections.abc import Iterator
from typing import Any

from hive.core.records import FREE
from hive.serve.admission import Refusal
from hive.serve.answering import Answering, Choice, logprobs_of
from hive.serve.tools import summary


class Completion:
    def __init__(self, answering: Answering) -> None:
        self._chat, self._is_opened = answering.chat, False
        self._head = {"id": answering.name, "created": int(time.time()), "model": answering.first_model}

    def whole(self, choices: list[Choice]) -> dict[str, Any]:
        listed = [
            self._entry(number, choice) | {"message": _message(choice)}
            for number, choice in enumerate(choices)
        ]
        return self._about(choices) | {
            "object": "chat.completion",
            "choices": listed,
            "usage": _usage(choices),
        }

    def _about(self, choices: list[Choice]) -> dict[str, Any]:
        own = summary(choices[0].result) | {"ignored": self._chat.ignored}
        return self._head | {"model": choices[0].attempt.model, "hive": own}

    def _entry(self, number: int, choice: Choice) -> dict[str, Any]:
        tokens = logprobs_of(choice, self._chat)
        logprobs = None if tokens is None else {"content": tokens, "refusal": None}
        own = {"hive": summary(choice.result)} if self._chat.n > 1 else {}
        return {"index": number, "finish_reason": choice.reason, "logprobs": logprobs, **own}

    def begin(self) -> Iterator[str]:
        return iter(())

    def more(self, text: str) -> Iterator[str]:
        delta = {"content": text} if self._is_opened else {"role": "assistant", "content": text}
        self._is_opened = True
        yield _chunk(self._head, [{"index": 0, "delta": delta, "finish_reason": None}])

    def end(self, choices: list[Choice], sent: str) -> Iterator[str]:
        about = self._about(choices)
        for number, choice in enumerate(choices):
            delta, entry = _message(choice), self._entry(number, choice)
            delta["content"] = choice.after(sent)
            for place, call in enumerate(delta.get("tool_calls", ())):
                call["index"] = place
            if self._is_opened:
                del delta["role"]  # some clients join all that they are sent
            yield _chunk(about, [entry | {"delta": delta, "finish_reason": None}])
            yield _chunk(about, [entry | {"delta": {}, "logprobs": None}])
        if self._chat.stream_options.include_usage:
            yield _chunk(about | {"usage": _usage(choices)}, [])
        yield "data: [DONE]"

    def fail(self, refusal: Refusal) -> Iterator[str]:
        yield f"data: {json.dumps(refusal.body)}"
        yield "data: [DONE]"


def _chunk(head: dict[str, Any], choices: list[dict[str, Any]]) -> str:
    return f"data: {json.dumps(head | {'object': 'chat.completion.chunk', 'choices': choices})}"


def _message(choice: Choice) -> dict[str, Any]:
    calls = [
        {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
        for call in choice.calls
    ]
    message = {"role": "assistant", "content": choice.content, "refusal": choice.refusal}
    return message | ({"tool_calls": calls} if calls else {})


def _usage(choices: list[Choice]) -> dict[str, Any]:
    usage = sum((choice.usage for choice in choices), FREE)
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
