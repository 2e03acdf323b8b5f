"""Which fields of a request one endpoint takes, as learnt from its refusals, which cost nothing.

No two providers word a refusal alike, and most leave `param` empty, so the words are what is read.
hive checks the schema and cuts at a stop by itself, so every field that is left out here can be spared.
"""

import re
from typing import Any

from hive.core.errors import TaskError, TooLong
from hive.engine.chunks import Until
from hive.engine.endpoint import Connection, Refused

Body = dict[str, Any]

NO_THINKING: Body = {
    "reasoning_effort": "none",  # OpenAI, Gemini, Ollama, llama.cpp
    "chat_template_kwargs": {"enable_thinking": False},  # vLLM, llama.cpp
    "thinking": {"type": "disabled"},  # DeepSeek, Anthropic
}
REASONING = ("reasoning_content", "reasoning_details", "extra_content", "reasoning")  # fields of a message
# If a refusal names several, the first is left out. The last few are also ordinary words, so they come last.
OPTIONAL = (
    *("logprobs", "stream_options", "top_p", "temperature", "seed", "response_format"),
    *(*NO_THINKING, *REASONING, "stop", "stream"),
)
THINKING_WITH_TOOLS = "thinking with tools"  # refused as a field is, and mended by NO_THINKING

ACCOUNT_ERROR = re.compile(r"credit|balance|billing|payment|quota|usage limit|api.?key", re.IGNORECASE)
TOO_LONG = re.compile(
    r"context.(length|window|size|limit)|too (long|large|many)|token (count|limit)|maximum.{0,20}length",
    re.IGNORECASE,
)
TASK_ERROR = re.compile(f"{TOO_LONG.pattern}|content.(filter|policy|management)|flagged", re.IGNORECASE)
POSSIBLE_TASK_ERROR = re.compile(r"\b(images?|image_url|messages|prompt|roles?)\b", re.IGNORECASE)
FIELD_ERROR = re.compile(r"parameter|keyword argument|(unknown|unexpected|extra) field", re.IGNORECASE)
ALLOWED = re.compile(r"\b(allowed|supported|valid|expected) (fields|parameters|keys|one of)\b.*", re.I | re.S)
VALUE_ERROR = re.compile(r"\b(both|range|between|less than|greater than|invalid schema)\b", re.IGNORECASE)


class Dialect:
    def __init__(self, connection: Connection, thinking: bool) -> None:
        self._connection, self._thinking = connection, thinking
        self._refused: set[str] = set()
        self._accepted: set[str] = set()

    async def complete(self, wanted: Body, patient: bool, until: Until | None = None) -> Body:
        """Drops optional fields until the endpoint answers. Only then are they remembered as refused."""
        left_out, named, guessed = set(self._refused), set[str](), set[str]()
        has_repeated = False
        while True:
            body = self._without(left_out, wanted)
            try:
                reply = await self._connection.post("/chat/completions", body, patient, until)
            except Refused as refused:
                if refused.status not in (400, 413, 422) and not _blames_fields(refused):
                    raise
                if name := self._named_by(refused, body, left_out):
                    left_out.add(name)
                    if not VALUE_ERROR.search(refused.words):
                        named.add(name)
                elif (suspects := self._suspects(refused, body)) and has_repeated:
                    left_out |= (guessed := suspects)
                else:  # try once more unchanged, so that a brief fault does not drop a field for good
                    has_repeated = True
            else:
                self._refused |= (named | guessed) - self._accepted
                self._accepted |= body.keys()
                return reply

    def _without(self, names: set[str], wanted: Body) -> Body:
        may_think = self._thinking and not ("tools" in wanted and THINKING_WITH_TOOLS in names)
        body = wanted | ({} if may_think else NO_THINKING)
        if "max_tokens" in names:
            body["max_completion_tokens"] = body["max_tokens"]
        if "logprobs" in names:
            body.pop("top_logprobs", None)
        if "stream" in names:
            body.pop("stream_options", None)
        body["messages"] = [_omit(names, message) for message in body["messages"]]
        return _omit(names, body)

    def _named_by(self, refused: Refused, body: Body, left_out: set[str]) -> str | None:
        words, sent = ALLOWED.sub("", refused.words.lower()), set(body).union(*body["messages"])
        names = [name for name in OPTIONAL if name in sent and re.search(rf"\b{name}\b", words)]
        if names:
            return refused.param if refused.param in names else names[0]
        may_think_with_tools = self._thinking and "tools" in body and THINKING_WITH_TOOLS not in left_out
        if may_think_with_tools and re.search("reason|think", words, re.IGNORECASE):
            return THINKING_WITH_TOOLS
        # A cap that is only too large keeps its name, since the other might be ignored and leave no cap.
        if "max_tokens" in body and "max_tokens" in words and not TASK_ERROR.search(words):
            return "max_tokens" if "max_completion_tokens" in words or not re.search(r"\d\d", words) else None
        return None

    def _suspects(self, refused: Refused, body: Body) -> set[str]:
        """What to leave out after a refusal that names no field. Raises it, if that cannot help."""
        if ACCOUNT_ERROR.search(refused.words):
            raise refused
        if refused.status == 413 or TOO_LONG.search(refused.words):
            raise TooLong(str(refused)) from None
        if TASK_ERROR.search(refused.words) or "max_tokens" in ALLOWED.sub("", refused.words):
            raise TaskError(str(refused)) from None
        of_sampling = {"temperature", "top_p"} if "sampling" in refused.words.lower() else set()
        unproven = {*NO_THINKING, "seed", "logprobs", "stream", "stream_options"} - self._accepted
        if suspects := body.keys() & of_sampling or body.keys() & unproven:
            return suspects
        if POSSIBLE_TASK_ERROR.search(refused.words):
            raise TaskError(str(refused)) from None
        if "response_format" in body:
            return {"response_format"}
        raise refused


def _blames_fields(refused: Refused) -> bool:
    """A router may answer 404 for a field that none of its providers takes, and a small server 500."""
    if refused.status == 403:  # as OpenAI answers for a reasoning model
        return "logprobs" in refused.words
    return refused.status in (404, 500) and bool(FIELD_ERROR.search(refused.words))


def _omit(names: set[str], fields: Body) -> Body:
    return {name: value for name, value in fields.items() if name not in names}
