"""How a model writes a tool call, as learnt from its chat template.

Where a template shows none as JSON, the form is that of Qwen and SmolLM3, which most small models have seen.
"""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from hive.core.messages import as_call
from hive.core.records import Message
from hive.engine.grammar import any_of, of_schema
from hive.engine.markers import ANSWERED, ASKED, REPLY, past

Tool = dict[str, Any]

MOST_CALLS = 16
UNTAUGHT = 0.2  # a model whose template has no tools is shy of the form, so that 3% counts as even odds
NAMES = ("probe_first", "probe_other")
PROBES = [
    {"type": "function", "function": {"name": name, "description": "A probe.", "parameters": parameters}}
    for name in NAMES
    for parameters in [{"type": "object", "properties": {"n": {"type": "integer", "description": "N."}}}]
]
OFFER = (
    "You can call these functions:\n<tools>\n{}\n</tools>\n\n"
    'To call one, write:\n<tool_call>\n{{"name": ..., "arguments": {{...}}}}\n</tool_call>'
)


@dataclass(frozen=True)
class CallForm:
    """The text before a call's name, and between that and its arguments; and after those."""

    opening: str = '<tool_call>\n{"name": "'
    middle: str = '", "arguments": '
    closing: str = "}\n</tool_call>"
    joint: str | None = f"{closing}\n{opening}"  # in place of the closing, if another call may follow
    shows_tools: bool = False  # the template does so itself
    shows_calls: bool = False
    shows_results: bool = False  # in the form that the model knows; after another, it seldom calls again

    def grammar(self, tools: Sequence[Tool], choice: Any, spell: Callable[[str], str]) -> str:
        """`spell` gives a text's terminals, of which some may be control tokens."""
        mark = re.match(r"\s*(<[^>]*|\[[^\]]*|\S*)", self.opening)
        words = rf"WORDS: /(?s:.*\S.*)/ & ~(/(?s:.*)/ {json.dumps(mark[1] if mark else '')} /(?s:.*)/)"
        if choice == "none":
            return f"start: WORDS\n{words}"
        named = choice["function"]["name"] if isinstance(choice, dict) else None
        functions = [tool["function"] for tool in tools if named in (None, tool["function"]["name"])]
        call = any_of([f"{spell(f['name'] + self.middle)} arguments{n}" for n, f in enumerate(functions)])
        more = f"({spell(self.joint)} call){{0,{MOST_CALLS - 1}}}" if self.joint and not named else ""
        calls = f"{spell(self.opening)} call {more} {spell(self.closing)}"
        rules = [f"start: {calls}" if named or choice == "required" else f"start: {calls} | WORDS\n{words}"]
        rules += (f"arguments{n}: {of_schema(_closed(f['parameters']))}" for n, f in enumerate(functions))
        return "\n".join([*rules, f"call: {call}"])

    def readiness(self, logprob: float, messages: str | list[Message]) -> float:
        """The log-probability that a call is wanted, from its first token's. A call teaches the form."""
        has_called = not isinstance(messages, str) and any("tool_calls" in message for message in messages)
        return logprob if self.shows_tools or has_called else logprob * UNTAUGHT

    def read(self, reply: str) -> tuple[dict[str, Any], ...]:
        calls: list[dict[str, Any]] = []
        rest, before = reply.lstrip(), self.opening.lstrip()
        with suppress(ValueError, RecursionError):
            while before and rest.startswith(before):
                name, _, rest = rest.removeprefix(before).partition(self.middle)
                end = json.JSONDecoder().raw_decode(rest)[1]
                calls.append(as_call(name, rest[:end], f"call_{len(calls)}"))
                rest, before = rest[end:], self.joint or ""
        return tuple(calls)

    def shown(self, messages: list[Message], tools: Sequence[Tool]) -> list[Message]:
        """The messages, with whatever the template would drop written into their text."""
        messages = [_for_template(m) for m in messages] if self.shows_calls else self._spelled_out(messages)
        if self.shows_tools:
            return messages
        offer = OFFER.format("\n".join(json.dumps(tool["function"], ensure_ascii=False) for tool in tools))
        if messages[0]["role"] != "system":
            return [{"role": "system", "content": offer}, *messages]
        return [messages[0] | {"content": f"{messages[0]['content']}\n\n{offer}"}, *messages[1:]]

    def _spelled_out(self, messages: list[Message]) -> list[Message]:
        def with_calls(message: Message) -> Message:
            functions = (call["function"] for call in message.get("tool_calls", ()))
            calls = [
                f"{self.opening}{f['name']}{self.middle}{f['arguments']}{self.closing}" for f in functions
            ]
            text = "\n".join(filter(None, [message["content"], *calls]))
            return {"role": message["role"], "content": text} if calls else message

        spelled: list[Message] = []
        for is_result, turns in groupby(messages, lambda message: message["role"] == "tool"):
            if is_result and not self.shows_results:
                results = (f"<tool_response>\n{turn['content']}\n</tool_response>" for turn in turns)
                spelled.append({"role": "user", "content": "\n".join(results)})
            else:
                spelled += map(with_calls, turns)
        return spelled


def call_form(render: Callable[[list[Message], list[Tool]], str], ends: Sequence[str]) -> CallForm:
    """`ends` are the spellings of the tokens that end a turn."""

    def rendered(*messages: Message) -> str:
        with suppress(Exception):  # a template is a program, and can raise anything
            return render([ASKED, *map(_for_template, messages)], PROBES)
        return ""

    if NAMES[1] not in (plain := rendered(ANSWERED)):
        return CallForm()
    calls = [as_call(name, '{"n": 7}', f"call0000{n}") for n, name in enumerate(NAMES)]
    arguments = r'\{\s*"n":\s*7\s*\}'
    for count, second in ((2, f"(.*?){NAMES[1]}.*?{arguments}"), (1, "()")):
        called = rendered({"role": "assistant", "content": "", "tool_calls": calls[:count]})
        turn = past(plain.partition(REPLY)[0], called) or ""
        turn = re.split("|".join(map(re.escape, ends)) or "$", turn)[0].rstrip()
        if found := re.fullmatch(f"(.+?){NAMES[0]}(.+?){arguments}{second}(.*)", turn, re.DOTALL):
            return CallForm(found[1], found[2], found[4], found[3] or None, True, True)
    result = {"role": "tool", "content": "probe_result", "tool_call_id": calls[0]["id"]}
    return CallForm(shows_tools=True, shows_results=result["content"] in rendered(ANSWERED, result))


def _for_template(message: Message) -> Message:
    """Templates take arguments as an object, where OpenAI's API has its text."""
    calls = [
        call | {"function": call["function"] | {"arguments": json.loads(call["function"]["arguments"])}}
        for call in message.get("tool_calls", ())
    ]
    return message | {"tool_calls": calls} if calls else message


def _closed(parameters: dict[str, Any]) -> dict[str, Any]:
    """A function that lists no parameters takes none."""
    is_bare = not parameters.get("properties") and parameters.keys() <= {"type", "properties", "required"}
    return (
        parameters | {"additionalProperties": False}
        if is_bare and not parameters.get("required")
        else parameters
    )
