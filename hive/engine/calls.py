"""How a model writes a tool call, as learnt from its chat template.

hive follows a model's own form if it stands in a reply's place, with a name and then JSON arguments. Any
other model is told to use the form of Qwen and SmolLM3, which most small models have seen.
"""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from hive.core.messages import as_call, has_calls
from hive.core.records import Message
from hive.engine.grammar import any_of, of_schema
from hive.engine.markers import ANSWERED, ASKED, REPLY, Render, parted
from hive.kinds.tools import closed

Tool = dict[str, Any]

MOST_CALLS = 16
# Where hive and not the template shows the tools, models seldom begin a call. This makes 3% count as 50%.
UNTAUGHT = 0.2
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
CALLS = [
    {"id": f"call0000{n}", "type": "function", "function": {"name": name, "arguments": {"n": 7}}}
    for n, name in enumerate(NAMES)
]
RESULT: Message = {
    "role": "tool",
    "content": "probe_result",
    "tool_call_id": CALLS[0]["id"],
    "name": NAMES[0],
}
CALLED: list[Message] = [ASKED, {"role": "assistant", "content": "", "tool_calls": CALLS[:1]}, RESULT]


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
        rules += (f"arguments{n}: {of_schema(closed(f['parameters']))}" for n, f in enumerate(functions))
        return "\n".join([*rules, f"call: {call}"])

    def readiness(self, logprob: float, messages: str | list[Message]) -> float:
        """The log-probability that a call is wanted, from its first token's. Earlier calls show the form."""
        has_called = not isinstance(messages, str) and has_calls(messages)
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

    def shown(self, messages: list[Message], tools: Sequence[Tool]) -> Iterator[list[Message]]:
        """Ways to show the messages. Each spells out more of the calls, which a template may refuse."""
        if not self.shows_tools:
            offer = OFFER.format("\n".join(_json(tool["function"]) for tool in tools))
            has_system = messages[0]["role"] == "system"
            text = f"{messages[0]['content']}\n\n{offer}" if has_system else offer
            messages = [{"role": "system", "content": text}, *messages[has_system:]]
        if self.shows_calls and (self.joint or all(len(m.get("tool_calls", ())) < 2 for m in messages)):
            yield messages
        if self.shows_results:
            yield list(map(self._with_calls, messages))
        spelled: list[Message] = []
        for is_result, turns in groupby(messages, lambda message: message["role"] == "tool"):
            if is_result:
                results = (f"<tool_response>\n{turn['content']}\n</tool_response>" for turn in turns)
                spelled.append({"role": "user", "content": "\n".join(results)})
            else:
                spelled += map(self._with_calls, turns)
        yield spelled

    def _with_calls(self, message: Message) -> Message:
        functions = (call["function"] for call in message.get("tool_calls", ()))
        calls = [
            f"{self.opening}{f['name']}{self.middle}{_json(f['arguments'])}{self.closing}" for f in functions
        ]
        text = "\n".join(filter(None, [message["content"], *calls]))
        return {"role": message["role"], "content": text} if calls else message


def call_form(render: Render, ends: Sequence[str]) -> CallForm:
    """`render` offers `PROBES`, and gives no text where the template raises. `ends` end a turn."""
    if NAMES[1] not in (plain := render([ASKED, ANSWERED], False)):
        return CallForm()
    arguments, before = r'\{\s*"n":\s*7\s*\}', plain.partition(REPLY)[0]
    for count, second in ((2, f"(.*?){NAMES[1]}.*?{arguments}"), (1, "()")):
        called = render([ASKED, CALLED[1] | {"tool_calls": CALLS[:count]}], False)
        unshared, turn = map(str.lstrip, parted(before, called))
        turn = re.split("|".join(map(re.escape, filter(None, ends))) or "$", turn)[0].rstrip()
        found = re.fullmatch(f"(.+?){NAMES[0]}(.+?){arguments}{second}(.*)", turn, re.DOTALL)
        if found and not unshared and not any(name in part for name in NAMES for part in found.groups()):
            return CallForm(found[1], found[2], found[4], found[3] or None, True, True)
    if "".join(CallForm.opening.split())[:-1] not in "".join(before.split()):  # it does not teach ours either
        return CallForm()
    shows_results = RESULT["content"] in render([ASKED, ANSWERED, RESULT], False)
    return CallForm(shows_tools=True, shows_results=shows_results)


def for_template(messages: list[Message]) -> Iterator[Message]:
    """Templates take arguments as an object, may want ids of nine characters, and may name a result."""
    unanswered: list[tuple[str, dict[str, Any]]] = []  # each call with the id that it was given
    n_calls = 0
    for message in messages:
        if "tool_calls" in message:
            unanswered = []
            for call in message["tool_calls"]:
                function = call["function"] | {"arguments": json.loads(call["function"]["arguments"])}
                unanswered.append((call["id"], call | {"id": f"call{n_calls:05}", "function": function}))
                n_calls += 1
            message = message | {"tool_calls": [call for _, call in unanswered]}
        elif message["role"] == "tool" and unanswered:
            ids = [given for given, _ in unanswered]
            _, call = unanswered.pop(ids.index(given) if (given := message["tool_call_id"]) in ids else 0)
            message = message | {"tool_call_id": call["id"], "name": call["function"]["name"]}
        yield message


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
