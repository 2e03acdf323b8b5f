"""Which fields of a request one endpoint takes, as learnt from its refusals, which cost nothing.

A refusal's words only suggest what to leave out. A field is remembered only if leaving it out was needed.
hive checks the schema and cuts at a stop by itself, so every field that is left out here can be spared.
"""

import json
import re
from collections.abc import Collection
from typing import Any

from hive.core.errors import TaskError, TooLong
from hive.core.sampling import RANGES
from hive.engine.endpoint import Connection, Refused, Until

Body = dict[str, Any]

EFFORTS = ("none", "minimal", "low")  # without `thinking`, an endpoint gets the first that it takes
NO_THINKING: Body = {
    "chat_template_kwargs": {"enable_thinking": False},  # vLLM, llama.cpp
    "thinking": {"type": "disabled"},  # DeepSeek, Anthropic
}
REASONING = ("reasoning_content", "reasoning_details", "extra_content", "reasoning")  # fields of a message
THINKING_WITH_TOOLS = "thinking with tools"  # refused as a field is, and mended by turning thinking off
EXTRAS = ("top_logprobs", "logprobs", "stream_options", "stream", "seed")
STEERING = (*(name for name in RANGES if name not in EXTRAS), "logit_bias", "stop", "top_p", "temperature")
# Where a refusal names no field, these go one by one.
OPTIONAL = (*NO_THINKING, "reasoning_effort", *EXTRAS, *REASONING, *STEERING, "response_format")
# One value of these may be refused, and another taken.
BY_VALUE = ("reasoning_effort", "response_format", *STEERING)

# Status 400 stands for all of these, so only the words tell them apart.
TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|too (long|large|many)|token (count|limit)|maximum.{0,20}length", re.I
)
ABOUT_ACCOUNT = re.compile(r"credit|balance|billing|payment|quota|usage limit|api.?key", re.IGNORECASE)
ABOUT_TASK = re.compile(r"\b(messages|prompt|roles?|content|images?)(\b|_)", re.IGNORECASE)


class Dialect:
    def __init__(self, connection: Connection, thinking: bool) -> None:
        self._connection, self._thinking = connection, thinking
        self._refused: set[str] = set()  # keys: see `_key`
        self._accepted: set[str] = set()

    async def complete(self, wanted: Body, patient: bool, until: Until | None = None) -> Body:
        """Leaves out more and more until the endpoint answers. Only then is anything remembered.

        Of the guesses, only the last is known to have been needed. Later requests find any others.
        """
        left_out, culprits, named, last = set(self._refused), set[str](), set[str](), set[str]()
        words, has_repeated = None, False
        while True:
            body = self._without(left_out, wanted)
            try:
                reply = await self._connection.post("/chat/completions", body, patient, until)
            except Refused as refused:
                culprits |= named if refused.words != words else set()
                words = refused.words
                last = named = self._named_by(refused, body)
                if not named:
                    suspects = self._suspects(refused, body, left_out)
                    # The first time it goes again unchanged, so that a brief fault costs no field.
                    last, has_repeated = suspects if has_repeated else set(), True
                left_out |= last
            else:
                self._refused |= (culprits | last) - self._accepted
                self._accepted |= {_key(name, value) for name, value in body.items()}
                return reply

    def _without(self, keys: set[str], wanted: Body) -> Body:
        body = wanted | {"messages": [_omit(keys, message) for message in wanted["messages"]]}
        if not self._thinking or ("tools" in wanted and THINKING_WITH_TOOLS in keys):
            efforts = [effort for effort in EFFORTS if _key("reasoning_effort", effort) not in keys]
            body |= NO_THINKING | ({"reasoning_effort": efforts[0]} if efforts else {})
        if "max_tokens" in keys:
            body["max_completion_tokens"] = body["max_tokens"]
        if "logprobs" in keys:
            body.pop("top_logprobs", None)
        if "stream" in keys:
            body.pop("stream_options", None)
        return _omit(keys, body)

    def _named_by(self, refused: Refused, body: Body) -> set[str]:
        """A router may answer 404 for a field, OpenAI 403 and a small server 500."""
        said = _words(refused) if refused.status in (400, 403, 404, 413, 422, 500) else []
        # A name such as `stop` is also an ordinary word, so one that cannot be comes first.
        for name in sorted(said, key=lambda name: (name != refused.param, "_" not in name)):
            if name in OPTIONAL and (keys := _keys([name], body)):
                return keys
        # A cap that is only too large keeps its name, since the other might be ignored and leave no cap.
        is_renamed = "max_completion_tokens" in said or not re.search(r"\d\d", refused.words)
        is_cap = "max_tokens" in body and "max_tokens" in said and not TOO_LONG.search(refused.words)
        return {"max_tokens"} if is_cap and is_renamed else set()

    def _suspects(self, refused: Refused, body: Body, left_out: set[str]) -> set[str]:
        """What to leave out after a refusal that names no optional field. Raises it, if that cannot help."""
        said = _words(refused)
        may_be_fields = refused.status in (400, 413, 422) or (refused.status == 404 and "model" not in said)
        if not may_be_fields or ABOUT_ACCOUNT.search(refused.words):
            raise refused
        if refused.status == 413 or TOO_LONG.search(refused.words):
            raise TooLong(str(refused)) from None
        if "max_tokens" in said:
            raise TaskError(str(refused)) from None
        if self._thinking and "tools" in body and THINKING_WITH_TOOLS not in left_out:
            return {THINKING_WITH_TOOLS}
        for name in OPTIONAL:
            if (unproven := _keys([name], body) - self._accepted) - left_out:
                return unproven
        raise TaskError(str(refused)) if ABOUT_TASK.search(refused.words) else refused from None


def _words(refused: Refused) -> list[str]:
    """The refusal's words, up to any list of allowed fields, which is known by `model` and `messages`."""
    said = re.findall(r"\w+", f"{refused.param} {refused.words}".lower())
    needed = [said.index(name) for name in ("model", "messages") if name in said]
    return said[: min(needed)] if len(needed) == 2 else said


def _key(name: str, value: Any) -> str:
    """What a field is remembered by."""
    return f"{name}={json.dumps(value)}" if name in BY_VALUE else name


def _keys(names: Collection[str], body: Body) -> set[str]:
    """The keys of those named fields that the body or one of its messages has."""
    sent = {_key(name, part[name]) for part in (body, *body["messages"]) for name in names if name in part}
    # An effort is sent only once those below it are refused.
    lower = EFFORTS[: EFFORTS.index(body["reasoning_effort"])] if "reasoning_effort" in body else ()
    return sent | {_key("reasoning_effort", effort) for effort in lower if "reasoning_effort" in names}


def _omit(keys: set[str], fields: Body) -> Body:
    return {name: value for name, value in fields.items() if _key(name, value) not in keys}
