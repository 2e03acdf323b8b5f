"""A tier behind an OpenAI-compatible endpoint. Replies come whole, unless a reader waits for their parts."""

import asyncio
import hashlib
import json
import math
import re
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, cast

from hive.core.errors import EndpointFault, HiveError, TaskError, TooLong, brief
from hive.core.fingerprint import Fingerprint
from hive.core.records import Draft, Message, Request, Usage
from hive.core.settings import Settings
from hive.engine.dialect import REASONING, Body, Dialect
from hive.engine.endpoint import Connection, Refused, refusal_of, text_of

WHOLE = ("stop", "tool_calls", "function_call", "eos", "end_turn")  # finish reasons of a reply that is whole
# Pieces of text that take a token or more each, on average, even in a vocabulary made for their script.
PIECE = re.compile(
    r"""[A-Za-z\xc0-\u024f\u0300-\u036f\u1e00-\u1eff]{1,16}  # Latin, with its accents
    | [\u3400-\u9fff]{1,3} | [。，、]                        # Chinese
    | [\u0900-\u109f\u1780-\u17ff]{1,8}                      # Indic and Southeast Asian, with vowel marks
    | [^\W\d_\u3400-\u9fff]{1,5} | \d{1,3}""",
    re.VERBOSE,
)
KEY_PAUSE = 10.0  # seconds, before a key that has never worked is tried again
LEAST_CONTEXT = 256  # no context is smaller, so a lower count of tokens does not mean a cut prompt


class RemoteTier:
    rewinds = scores = False

    def __init__(self, spec: str, settings: Settings) -> None:
        self._connection = connection = Connection(spec)
        self.name, self._price = spec, connection.price or (0, 0)
        if settings.budget_usd is not None and connection.price is None:
            raise HiveError(
                f"a budget in money needs the price of {connection.url}, in dollars for a million tokens "
                "in and out. Write URL#MODEL,price=0.15/0.60, or price=0/0 if it is free."
            )
        self._is_key_doubted, self._trying_key, self._denied = False, asyncio.Lock(), (0.0, "")
        self._model = self._choose_model()
        self._dialect = Dialect(connection, settings.thinking)

    def _choose_model(self) -> str:
        """Fails at once if the endpoint is down. Some accept a key for completions but not for /models."""
        connection = self._connection
        try:
            names = [str(model["id"]) for model in connection.get("/models")["data"]]
        except EndpointFault as fault:
            self._is_key_doubted = isinstance(fault, Refused) and fault.status == 401
            is_down = fault.unbilled and not isinstance(fault, Refused)
            if is_down or (self._is_key_doubted and not connection.model):
                raise HiveError(str(fault)) from None
            names = []  # not every endpoint lists its models
        except (KeyError, TypeError):
            names = []
        if not connection.model and len(names) > 1:
            raise HiveError(
                f"{connection.url} has several models. Name one, as in {connection.url}#{names[0]}. "
                f"It has: {brief(', '.join(names))}"
            )
        return connection.model or next(iter(names), "default")

    def describe(self) -> dict[str, Any]:
        """The hash is of the address and the model's name, since the weights cannot be seen."""
        named = hashlib.sha256(f"{self._connection.url}#{self._model}".encode()).hexdigest()
        about = {"spec": self.name, "architecture": "remote", "type": self._model, "sha256": named}
        return about | {"device": "endpoint"}

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.name, "remote", self._model, 0, 0, self.describe()["sha256"], "")

    def sees(self) -> bool:
        """Only the endpoint knows, and its refusal is passed on."""
        return True

    def cost(self, usage: Usage) -> float:
        return (usage.prompt_tokens * self._price[0] + usage.completion_tokens * self._price[1]) / 1e6

    async def write(self, request: Request) -> Draft:
        """A draft that ran out cannot be resumed, so it is written again with the larger budget."""
        if request.layers or isinstance(request.prompt, str):
            raise HiveError(f"{self.name} is an endpoint, and its hidden states cannot be read")
        if request.opening:
            raise TaskError(f"{self.name} is an endpoint, which cannot be made to go on from an opening")
        while (pause := self._connection.quiet_until - time.monotonic()) > 0:
            await asyncio.sleep(pause)
        started_at = time.time()
        # Images take a while to encode, and other requests share this thread.
        body = await asyncio.to_thread(self._body, request) if request.images else self._body(request)
        reply = await self._once_key_works(
            partial(self._dialect.complete, body, request.patient, request.until)
        )
        try:
            draft = self._draft(reply, request)
        except (LookupError, TypeError, AttributeError, ValueError):
            raise self._connection.fault("sent a reply that is not a chat completion") from None
        self._require_read_whole(request, draft.usage)
        usage = replace(draft.usage, seconds=time.time() - started_at, usd=self.cost(draft.usage))
        return replace(draft, usage=usage, started_at=started_at)

    async def _once_key_works(self, complete: Callable[[], Awaitable[Body]]) -> Body:
        """While the key is in doubt, one request tries it for all."""
        async with self._trying_key:
            until, why = self._denied
            if time.monotonic() < until:
                raise EndpointFault(why, unbilled=True)
            if self._is_key_doubted:
                self._is_key_doubted = False
                try:
                    return await complete()
                except Refused as refused:
                    if refused.status == 401:
                        self._is_key_doubted = True
                        self._denied = time.monotonic() + KEY_PAUSE, str(refused)
                    raise
        return await complete()

    def _require_read_whole(self, request: Request, usage: Usage) -> None:
        """Some endpoints cut a prompt to fit, and say so only by counting too few tokens."""
        read = usage.prompt_tokens + usage.cached_tokens * (usage.cached_tokens > usage.prompt_tokens)
        least = sum(len(PIECE.findall(text)) for text in _shown(request))
        if LEAST_CONTEXT <= read < 0.9 * least:
            cut = f"read only {read:,} tokens of a prompt of about {least:,} or more"
            raise self._billed(TooLong, f"{cut}. Shorten the prompt, or raise that server's context.")

    def _billed(self, kind: type[TaskError], what: str) -> TaskError:
        error = kind(self._connection.message(what))
        error.unbilled = False
        return error

    async def aclose(self) -> None:
        await self._connection.aclose()

    def _body(self, request: Request) -> dict[str, Any]:
        held = {"type": "json_schema", "json_schema": {"name": "answer", "schema": request.schema}}
        body = {
            "model": self._model,
            "messages": [_with_images(message) for message in cast(list[Message], request.prompt)],
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed,
            "logprobs": None if request.tools else True,  # endpoints give none for calls
            "stop": request.stop or None,
            "tools": request.tools or None,
            "tool_choice": request.tool_choice,
            "response_format": None if request.schema is None else held,
            **({"stream": True, "stream_options": {"include_usage": True}} if request.has_sent else {}),
            **request.sampling,
        }
        if not body["logprobs"] or not body.get("top_logprobs"):
            body["top_logprobs"] = None
        return {name: value for name, value in body.items() if value is not None}

    def _draft(self, reply: dict[str, Any], request: Request) -> Draft:
        choice, counted = reply["choices"][0], reply.get("usage") or {}
        message, reason = choice["message"], choice.get("finish_reason")
        if choice.get("error") or reason == "error":
            raise self._connection.fault(f"failed in the middle of its reply: {choice.get('error', '')}")
        if refusal := refusal_of(message):
            raise self._billed(TaskError, f"refused to answer: {refusal}")
        legacy = [{"function": function}] if (function := message.get("function_call")) else []
        text, calls = text_of(message), tuple(map(_call, message.get("tool_calls") or legacy))
        reasoning = {name: message[name] for name in REASONING if message.get(name) is not None}
        has_thought = any(reasoning.values())
        if isinstance(parts := message.get("content"), list):
            has_thought |= any(part["type"] == "thinking" for part in parts)
        text.encode()  # JSON can spell half a character, which could then be neither shown nor stored
        if reason == "content_filter":  # whatever it let through is not the model's whole answer
            text, reason = "", "stop"

        usage, thinking_tokens = _usage(counted)
        only_thought = not (text.strip() or calls) and (has_thought or thinking_tokens > 0)
        at_cap = int(counted.get("completion_tokens") or 0) >= request.max_tokens
        longest_thought = max((len(part) for part in reasoning.values() if isinstance(part, str)), default=0)
        thought_most = thinking_tokens > usage.completion_tokens / 2 or longest_thought > len(text)
        pieces, token_bytes, logprobs = _tokens(choice)
        return Draft(
            text,
            pieces=pieces,
            token_bytes=token_bytes,
            logprobs=logprobs,
            alternatives=_alternatives(choice) if logprobs else (),
            truncated=reason not in WHOLE or at_cap or only_thought,
            usage=usage,
            calls=calls if request.tools else (),
            reasoning=reasoning,
            mostly_thinking=only_thought or thought_most,
        )


def _shown(request: Request) -> Iterator[str]:
    """The texts that every endpoint shows its model. Some leave out the rest of a tool's schema."""
    for message in cast(list[Message], request.prompt):
        yield message.get("content") or ""
        for call in message.get("tool_calls", ()):
            yield re.sub(r"\\(u\w{4}|.)", " ", call["function"]["arguments"])  # an escape may be read as less
    for tool in request.tools if request.tool_choice in ("auto", "required") else ():
        function = tool["function"]
        described = {function["name"]: function, **function["parameters"].get("properties", {})}
        for name, about in described.items():
            yield f"{name} {about.get('description', '')}" if isinstance(about, dict) else name


def _tokens(choice: dict[str, Any]) -> tuple[tuple[str, ...], tuple[bytes, ...], tuple[float, ...]]:
    """Each token's text, bytes and log-probability. They are optional, so malformed ones are dropped."""
    with suppress(LookupError, TypeError, ValueError):
        tokens = choice["logprobs"]["content"]
        logprobs = tuple(min(float(token["logprob"]), 0.0) for token in tokens)
        if not any(map(math.isnan, logprobs)):
            return tuple(str(token["token"]) for token in tokens), tuple(map(_bytes, tokens)), logprobs
    return (), (), ()


def _alternatives(choice: dict[str, Any]) -> tuple[dict[bytes, float], ...]:
    with suppress(LookupError, TypeError, ValueError):
        listed = (token["top_logprobs"] for token in choice["logprobs"]["content"])
        return tuple({_bytes(other): float(other["logprob"]) for other in others} for others in listed)
    return ()


def _bytes(token: dict[str, Any]) -> bytes:
    return bytes(list(token.get("bytes") or str(token["token"]).encode(errors="replace")))


def _usage(counted: dict[str, Any]) -> tuple[Usage, int]:
    """The usage, and how many of its tokens were thinking. Some endpoints count those only in the total."""

    def count(name: str, within: str | None = None) -> int:
        return max(int(((counted.get(within) or {}) if within else counted).get(name) or 0), 0)

    read, written = count("prompt_tokens"), count("completion_tokens")
    unlisted = max(count("total_tokens") - read - written, 0) if read else 0
    usage = Usage(read, count("cached_tokens", "prompt_tokens_details"), written + unlisted)
    return usage, count("reasoning_tokens", "completion_tokens_details") or unlisted


def _with_images(message: Message) -> Message:
    if "images" not in message:
        return message
    parts = [{"type": "image_url", "image_url": {"url": image.data_url}} for image in message["images"]]
    return {"role": message["role"], "content": [*parts, {"type": "text", "text": message["content"]}]}


def _call(call: dict[str, Any]) -> dict[str, Any]:
    """Some endpoints send the arguments as an object, and some leave out the id."""
    name, arguments = str(call["function"]["name"]), call["function"].get("arguments") or {}
    function = {"name": name, "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments)}
    return call | {"id": call.get("id") or name, "type": "function", "function": function}
