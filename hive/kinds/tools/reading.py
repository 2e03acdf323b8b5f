"""Reads the calls in a reply, as hive writes them or as a model does that was given no way to."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from hive.kinds.json.reading import find_json

TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)
OPENS = re.compile(r'\{\s*"name":\s*"[^"]*",\s*"(?:arguments|parameters)":')
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
BRACKET = r"""["']?(?:[(\[>]|\s*\{|\s*<[^/\s\d=])"""


def calls_in(reply: str, names: Collection[str] = ()) -> list[dict[str, Any]] | None:
    """Empty if the reply is words, and None if it tries to make a call and fails. `names` are the tools'."""
    whole = fenced[1] if (fenced := FENCED.fullmatch(reply)) else reply
    tagged = [] if whole.startswith(("[", "{")) else TAGGED.findall(reply)
    calls: list[dict[str, Any] | None] = []
    for text in map(str.strip, tagged or [whole]):
        found = find_json(text)
        value = found[0] if found and found[1] == text else None
        calls += map(_call, value if isinstance(value, list) else [value])
    if calls and None not in calls:
        return [call for call in calls if call]
    return None if tagged or any(calls) or OPENS.search(whole) or _has_other_call(whole, names) else []


def _has_other_call(reply: str, names: Collection[str]) -> bool:
    """Models write calls in many forms. In each, a tool's name runs into a bracket, outside quoted code."""
    named = rf"(?<!\w)(?:{'|'.join(map(re.escape, names))}){BRACKET}"
    words = CODE.sub("", reply)
    return bool(names and re.search(named, words if words.strip() else reply))


def _call(written: Any) -> dict[str, Any] | None:
    with suppress(AttributeError, LookupError, TypeError, ValueError, RecursionError):
        function = written.get("function", written)
        name, arguments = function["name"], function["arguments" if "arguments" in function else "parameters"]
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        return {"name": name, "arguments": arguments} if isinstance(name, str) else None
    return None
