"""Reads a chat or responses request as a `Call`, if a local reply could stand in for its answer."""

import hashlib
import re
from typing import Any, Literal

from pydantic_core import from_json, to_json

from hive.proxy.records import Call, Json

ROUTES: dict[str, Literal["chat", "responses"]] = {
    "/v1/chat/completions": "chat",
    "/v1/responses": "responses",
}
TEXTS = ("text", "input_text", "output_text")  # the types of a message's parts
# These have no bearing on the answer. Any other member might, and so stays in the frame.
ASIDE = {
    *("stream", "stream_options", "store", "user", "metadata", "safety_identifier", "service_tier"),
    *("prompt_cache_key", "prompt_cache_retention"),
}
# These ask for more than one text, or for state that only the upstream has. They may be off, or as here.
PLAIN: Json = {"n": 1, "modalities": ["text"]} | dict.fromkeys(
    [
        *("logprobs", "top_logprobs", "prompt_logprobs", "n_probs", "echo", "include", "audio", "functions"),
        *("store", "background", "conversation", "previous_response_id", "prompt", "moderation"),
    ]
)
SECRET_NAMES = (b"key", b"token", b"secret", b"password", b"authorization")
# A member of compact JSON that holds a key, as LiteLLM's api_key. It looks behind, since that is quicker.
SECRET = re.compile(rb'":"(?i:%b)' % b"|".join(b'(?<=%b":")' % name for name in SECRET_NAMES))
EARLIER = re.compile("/v1/responses/([^/]+)")


def call_of(path: str, body: bytes) -> Call | None:
    if not (route := ROUTES.get(path)) or (given := _object(body)) is None:
        return None
    frame = {name: given[name] for name in sorted(given.keys() - ASIDE)}
    talk = "messages" if route == "chat" else "input"
    if not _is_plain(given):
        return None
    match frame.get(talk):
        case str(text) if route == "responses":
            frame[talk] = ""
        case [*earlier, {"role": "user", "content": content} as last] if all(map(_is_text, earlier)):
            match content:
                case str(text):
                    frame[talk] = [*earlier, last | {"content": ""}]
                case [{"type": "text" | "input_text", "text": str(text)} as part]:
                    frame[talk] = [*earlier, last | {"content": [part | {"text": ""}]}]
                case _:
                    return None
        case _:
            return None
    if SECRET.search(framed := to_json([route, frame])):  # a job's frame is stored
        return None
    family = hashlib.sha256(framed).hexdigest()[:32]
    is_streamed, options = given.get("stream") is True, given.get("stream_options") or {}
    return Call(route, frame, family, text, is_streamed, is_streamed and options.get("include_usage") is True)


def earlier_reply(path: str, body: bytes) -> str | None:
    """The id of a response that the request names."""
    if found := EARLIER.match(path):
        return found[1]
    if b'"previous_response_id"' in body:
        match _object(body):
            case {"previous_response_id": str(name)}:
                return name
    return None


def instruction_of(call: Call) -> str:
    """The text of its system and developer messages."""
    texts = [call.frame.get("instructions")]
    if isinstance(messages := call.frame["messages" if call.route == "chat" else "input"], list):
        for content in (one.get("content") for one in messages if one.get("role") in ("system", "developer")):
            texts += [part["text"] for part in content] if isinstance(content, list) else [content]
    return "\n\n".join(text for text in texts if text and isinstance(text, str))


def schema_of(call: Call) -> Json | None:
    """That its answer must fit, if it names one."""
    match _forced(call.frame), call.frame:
        case (
            ({"parameters": dict(schema)}, _)
            | (None, {"response_format": {"json_schema": {"schema": dict(schema)}}})
            | (None, {"response_format": {"schema": dict(schema)}})  # as llama-server takes it
            | (None, {"text": {"format": {"schema": dict(schema)}}})
        ):
            return schema
    return None


def _object(body: bytes) -> Json | None:
    """The parser refuses half characters, and nesting past 200 levels."""
    try:
        given = from_json(body, allow_inf_nan=False, cache_strings=False)  # a cache could hold a key
    except ValueError:
        return None
    return given if isinstance(given, dict) else None


def _is_plain(given: Json) -> bool:
    match given.get("reasoning"):
        case {"summary": str()} | {"generate_summary": str()}:
            return False
    return (
        all(not given.get(name) or given[name] == plain for name, plain in PLAIN.items())
        and isinstance(given.get("stream"), bool | None)
        and isinstance(given.get("stream_options"), dict | None)
        and (not given.get("tools") or _forced(given) is not None)
    )


def _is_text(message: Any) -> bool:
    """Or an example's tool call or its result, which hold only text."""
    match message:
        case {"role": str(), "content": list(parts)}:
            return all(map(_is_text_part, parts))
        case {"role": str()}:
            return isinstance(message.get("content"), str | None) and not message.get("audio")
        case {"type": "function_call"} | {"type": "function_call_output", "output": str()}:
            return True
    return False


def _is_text_part(part: Any) -> bool:
    return isinstance(part, dict) and part.get("type") in TEXTS and isinstance(part.get("text"), str)


def _forced(given: Json) -> Json | None:
    """The one function that must be called."""
    tools, choice = given.get("tools"), given.get("tool_choice")
    offered = list(map(_function, tools)) if isinstance(tools, list) else []
    if choice != "required":
        named = _function(choice)
        offered = [one for one in offered if one and named and one["name"] == named["name"]]
    return offered[0] if len(offered) == 1 else None


def _function(tool: Any) -> Json | None:
    match tool:
        case {"type": "function", "function": {"name": str()} as function} | (
            {"type": "function", "name": str()} as function
        ):
            return dict(function)
    return None
