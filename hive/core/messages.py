"""Reads a prompt as a list of messages, in OpenAI's form."""

import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from hive.core import validate
from hive.core.records import Message

ROLES = ("system", "user", "assistant")

Prompt = str | Sequence[Mapping[str, Any]]


def as_messages(prompt: Prompt, with_tools: bool = False) -> list[Message]:
    if isinstance(prompt, str):
        validate.text("the prompt", prompt)
        return [{"role": "user", "content": prompt}]
    listed = isinstance(prompt, list | tuple) and bool(prompt) and all(isinstance(m, Mapping) for m in prompt)
    validate.require(listed, "prompt", "text, or a list of messages with a role and content", prompt)
    return [_message(message, with_tools) for message in prompt]


def reworded(messages: list[Message], change: Callable[[str], str]) -> list[Message]:
    """With the last message's text changed."""
    return [*messages[:-1], messages[-1] | {"content": change(messages[-1]["content"])}]


def _message(given: Mapping[str, Any], with_tools: bool) -> Message:
    role, content, roles = given.get("role"), given.get("content"), (*ROLES, "tool") if with_tools else ROLES
    hint = " (or tool, in a task with `tools`)" if role == "tool" else ""
    validate.require(role in roles, "a message's role", f"one of {', '.join(roles)}{hint}", role)
    more: Message = {}
    if with_tools and role == "assistant" and (calls := given.get("tool_calls")):
        validate.require(isinstance(calls, list | tuple), "tool_calls", "a list", calls)
        content, more = content or "", {"tool_calls": [_call(call) for call in calls]}
    elif role == "tool":
        validate.text("a tool message's tool_call_id", given.get("tool_call_id", ""))
        more = {"tool_call_id": given.get("tool_call_id", "")}
    validate.text("the prompt's content", content)
    return {"role": role, "content": content, **more}


def _call(call: Any) -> dict[str, Any]:
    """Also takes a call as a result's `value` has it."""
    try:
        function = call.get("function", call)
        name, arguments = function["name"], function.get("arguments") or {}
        arguments = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
        is_whole = isinstance(name, str) and isinstance(json.loads(arguments), dict)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        is_whole = False
    validate.require(
        is_whole, "each of tool_calls", "a function's name, and a JSON object of arguments", call
    )
    validate.text("a tool call", f"{name}{arguments}")
    return as_call(name, str(arguments), str(call.get("id") or ""))


def as_call(name: str, arguments: str, id: str) -> dict[str, Any]:
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def has_calls(messages: list[Message]) -> bool:
    return any("tool_calls" in message for message in messages)
