"""Reads the calls in a reply, as hive writes them or as a model does that was given no way to."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from hive.kinds.json.reading import find_json

TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)
OPENS = re.compile(r'\{\s*"name":\s*"[^"]*",\s*"(?:arguments|parameters)":')
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
KEY = re.compile(r"""(?:^|[{(\[,"'<>=])[ \t]*+([\w.-]++)["'\\]*+[ \t]*+(?=[:=<>])""", re.MULTILINE)
NO_KEYS = r"""\(["')]|(?:\W{1,9}\w{1,12}){0,2}\W{0,9}\{\}"""  # as in f("a"), f() and "f", "args": {}
BRACKET = r"""["']?(?:[(>]|\[(?!\d)|\s*\{|\s*<[^/\s\d=])"""

Offered = Mapping[str, Mapping[str, Any]]  # each tool's parameters, by its name


def calls_in(reply: str, offered: Offered | None = None) -> list[dict[str, Any]] | None:
    """Empty if the reply is words, and None if it tries to make a call and fails."""
    whole = fenced[1] if (fenced := FENCED.fullmatch(reply)) else reply
    tagged = [] if whole.startswith(("[", "{")) else TAGGED.findall(reply)
    calls: list[dict[str, Any] | None] = []
    for text in map(str.strip, tagged or [whole]):
        found = find_json(text)
        value = found[0] if found and found[1] == text else None
        calls += map(_call, value if isinstance(value, list) else [value])
    if calls and None not in calls:
        return [call for call in calls if call]
    return None if tagged or any(calls) or OPENS.search(whole) or _attempts_call(whole, offered or {}) else []


def _attempts_call(reply: str, offered: Offered) -> bool:
    """Models write calls in many forms. Each names a tool, and gives one of its parameters as a key.

    A call that has no keys is known by its brackets, outside quoted code.
    """
    keys, words = set(KEY.findall(reply)), CODE.sub("", reply).strip() or reply
    for name, schema in offered.items():
        if name not in reply:
            continue
        spelt, parameters = rf"(?<!\w){re.escape(name)}(?!\w)", schema.get("properties")
        # A plain word names no tool within a sentence, and no name does as the key of a plain value.
        named = rf"(?<!\w ){spelt}|{spelt}[({{]" if name.isalpha() else spelt
        if not keys.isdisjoint(parameters or ()) and re.search(rf'(?:{named})(?!":\s*+[^{{])', reply):
            return True
        if re.search(f"{spelt}(?:{NO_KEYS}{'' if parameters else f'|{BRACKET}'})", words):
            return True
    return False


def _call(written: Any) -> dict[str, Any] | None:
    with suppress(AttributeError, LookupError, TypeError, ValueError, RecursionError):
        function = written.get("function", written)
        name, arguments = function["name"], function["arguments" if "arguments" in function else "parameters"]
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
        return {"name": name, "arguments": arguments} if isinstance(name, str) else None
    return None
