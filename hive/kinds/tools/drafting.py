"""Decides whether a tool fits, and then has the calls or the words written."""

import json
import math
from collections import Counter
from dataclasses import replace
from itertools import takewhile
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.shapes import Shapes
from hive.checks.source.lookup import Source
from hive.core.confidence import AGREEMENT_WEIGHT
from hive.core.interfaces import Steps
from hive.core.kind import Writer, overlapping, probability, reply_tokens
from hive.core.records import Draft, Field, Place
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.kinds.json.fields import chances_in
from hive.kinds.tools.offered import parameters_of
from hive.kinds.tools.reading import calls_in

UNGROUNDED = 0.5  # what is left of the confidence of an argument that the conversation does not give


def drafted(writer: Writer, task: Task) -> Steps[Draft]:
    choice, decided = task.tool_choice, None if task.tool_choice == "auto" else 1.0
    if choice == "auto" and writer.scores and (fits := (yield from _fits(writer, task))) is not None:
        choice, decided = ("required", fits) if fits >= 0.5 else ("none", 1 - fits)
    draft = yield from writer.write(task, tools=task.tools, tool_choice=choice)
    if task.tool_choice == "auto" and draft.calls and _is_looping(draft, task):
        draft, decided = (yield from writer.write(task, tools=task.tools, tool_choice="none")), None
    if draft.truncated:
        return draft
    functions = [call["function"] for call in draft.calls]
    if functions:
        listed = (f'{{"name": {json.dumps(f["name"])}, "arguments": {f["arguments"]}}}' for f in functions)
        draft = replace(draft, text=f"[{', '.join(listed)}]")
    if not (calls := calls_in(reply_of(draft.text).strip())):
        return replace(draft, fields={(): Field([], None, decided)})
    return replace(draft, fields=_weighed(calls, _chances(draft), decided, task))


def _is_looping(draft: Draft, task: Task) -> bool:
    """A small model may copy its last call for ever. A second may be a retry, but a third is not made."""

    def same(call: dict[str, Any]) -> tuple[str, str]:
        return call["function"]["name"], "".join(call["function"]["arguments"].split())

    since = takewhile(lambda message: message["role"] != "user", reversed(task.messages))
    made = Counter(same(call) for message in since for call in message.get("tool_calls", ()))
    return all(made[same(call)] > 1 for call in draft.calls)


def _fits(writer: Writer, task: Task) -> Steps[float | None]:
    """The probability that the model begins a call."""
    begun = yield from writer.write(task, tools=task.tools, tool_choice="required", max_tokens=1)
    return None if begun.readiness is None else math.exp(begun.readiness)


def _chances(draft: Draft) -> dict[Place, float]:
    """A name's tokens include the choice to make another call. The first token was the decision."""
    tokens = reply_tokens(draft)[1:]
    text, at, chances = "".join(token.text for token in tokens), 0, dict[Place, float]()
    for number, call in enumerate(draft.calls):
        arguments = call["function"]["arguments"]
        if (start := text.find(arguments, max(text.find(call["function"]["name"], at), 0))) < 0:
            break
        chances[number, "name"] = probability(overlapping(tokens, [(at + bool(at), start - 1)])) or 1.0
        chances |= {(number, "arguments", *p): c for p, c in chances_in(arguments, tokens, start).items()}
        at = start + len(arguments)
    if (last := (len(draft.calls) - 1, "name")) in chances:
        chances[last] *= math.exp(draft.ending)  # and the last one's, the choice to make no more
    return chances


def _weighed(
    calls: list[Any], chances: dict[Place, float], decided: float | None, task: Task
) -> dict[Place, Field]:
    """With no probabilities, as from an endpoint, an argument that the conversation gives is a witness."""
    said = Source("\n".join(message["content"] for message in task.messages), {})
    parameters, fields = parameters_of(task.tools), {}
    for place, value in leaves(calls):
        sure = chances.get(place, AGREEMENT_WEIGHT)
        if place[1] == "name":
            sure *= 1 if decided is None else decided
        elif not _is_given(value, place[2:], parameters.get(calls[int(place[0])]["name"], {}), said):
            sure *= UNGROUNDED
        fields[place] = Field(value, None, sure)
    return fields


def _is_given(value: Any, place: Place, schema: dict[str, Any], said: Source) -> bool:
    shapes = Shapes(schema)
    here = shapes.of(schema)
    for step in place:
        here = shapes.within(here, step)
    if any(value in (shape.get("default", ...), *_only(shape)) for shape in here):
        return True
    forms = [value, round(value * 100, 9)] if isinstance(value, float) else [value]  # 5% as 0.05
    forms += [value.replace("_", " ")] if isinstance(value, str) else []
    dated = [{"type": "string", "format": "date"}] if isinstance(value, str) and value[:4].isdigit() else []
    return any(said.readings(form, dated) != [] for form in forms)


def _only(shape: dict[str, Any]) -> list[Any]:
    return list(shape["enum"]) if len(shape.get("enum", ())) == 1 else []
