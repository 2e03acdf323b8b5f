"""An answer that calls the user's tools, or is in words if none of them fits. hive runs no tool."""

import json
import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from itertools import takewhile
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.schema import as_json_schema, check_schema, untitled
from hive.checks.shapes import Shapes
from hive.checks.source.lookup import Source
from hive.core import validate
from hive.core.confidence import AGREEMENT_WEIGHT
from hive.core.errors import HiveError, TaskError, brief
from hive.core.interfaces import Steps
from hive.core.kind import Found, Kind, Reply, Writer, overlapping, probability, reply_tokens
from hive.core.messages import has_calls
from hive.core.records import Draft, Field, Finding, Place, Report
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.kinds.json import chances_in, find_json
from hive.kinds.sameness import is_same_in_any_order
from hive.kinds.text import with_arithmetic

UNGROUNDED = 0.5  # multiplies the confidence of an argument that is not in the conversation

MOST_TOOLS = 128
NAME = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
MODES = ("auto", "required", "none")
ANY_PARAMETERS: tuple[str, Any] = ("additionalProperties", {})
FORM = '{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}'

TAGGED = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)
OPENS = re.compile(r'\{\s*"name":\s*"[^"]*",\s*"(?:arguments|parameters)":')
CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
KEY = re.compile(r"""(?:^|[{(\[,"'<>=])[ \t]*+([\w.-]++)["'\\]*+[ \t]*+(?=[:=<>])""", re.MULTILINE)
NO_KEYS = r"""\(["')]|(?:\W{1,9}\w{1,12}){0,2}\W{0,9}\{\}"""  # as in f("a"), f() and "f", "args": {}
BRACKET = r"""["']?(?:[(>]|\[(?!\d)|\s*\{|\s*<[^/\s\d=])"""

Offered = Mapping[str, Mapping[str, Any]]  # each tool's parameters, by its name


class Tools(Kind):
    name = "tools"
    instruction = "Call a tool with valid JSON arguments, or answer in words."
    wanted = "valid call"
    takes = ("tools", "tool_choice")
    is_block = is_free = composes = True

    def accept(self, task: Task) -> dict[str, Any]:
        tools = as_tools(task.tools)
        return {"tools": tools, "tool_choice": _as_choice(task.tool_choice, tools)}

    def compose(self, writer: Writer, task: Task) -> Steps[Draft]:
        """Decides whether a tool fits, and then has the calls or the words written."""
        choice, decided = task.tool_choice, None if task.tool_choice == "auto" else 1.0
        if choice == "auto" and writer.scores:
            choice, decided = yield from _decision(writer, task)
        if choice == "none" and _is_distracted(writer, task):
            draft = yield from writer.write(task, prompt=task.asked)
        else:
            draft = yield from writer.write(task, tools=task.tools, tool_choice=choice)
        if task.tool_choice == "auto" and draft.calls and _is_looping(draft, task):
            draft, decided = (yield from writer.write(task, tools=task.tools, tool_choice="none")), None
        if draft.truncated:
            return draft
        if draft.calls:
            draft = replace(draft, text=f"[{', '.join(_as_json(call['function']) for call in draft.calls)}]")
        if not (calls := calls_in(reply_of(draft.text).strip())):
            return replace(draft, fields={(): Field([], None, decided)})
        return replace(draft, fields=_scored_fields(calls, _chances(draft), decided, task))

    def find(self, reply: str, task: Task) -> Found | None:
        if not reply or (calls := calls_in(reply, parameters_of(task.tools))) is None:
            return None
        return Found(calls, json.dumps(calls, ensure_ascii=False) if calls else reply)

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        if report.findings:
            return report
        report = replace(report, leaves=reply.draft.fields if reply.draft else {})
        findings = list(_faults(report.value, task))
        return (
            report.adding("tools", findings) if findings or report.value else with_arithmetic(report, reply)
        )

    def canonical(self, value: Any) -> Any:
        return sorted(json.dumps(call, sort_keys=True) for call in value)

    def as_value(self, written: Any) -> list[dict[str, Any]] | None:
        calls = [] if written == [] else calls_in(json.dumps(written)) or None
        return calls if all(isinstance(call["arguments"], dict) for call in calls or ()) else None

    def equals(self, first: Any, second: Any) -> bool:
        """Names must match exactly, so each becomes a dict's key. Values are compared loosely."""
        keys, calls = ([{call["name"]: [call["arguments"]]} for call in side] for side in (first, second))
        return is_same_in_any_order(keys, calls)


def _faults(calls: list[dict[str, Any]], task: Task) -> Iterator[Finding]:
    choice, offered = task.tool_choice, parameters_of(task.tools)
    names = [choice["function"]["name"]] if isinstance(choice, dict) else list(offered)
    if calls and choice == "none":
        yield Finding("tools", "no tool may be called. Answer in words.")
    elif not calls and choice not in ("auto", "none"):
        yield Finding("tools", brief(f"a tool must be called: {', '.join(names)}"))
    for number, call in enumerate(calls):
        if (name := call["name"]) not in names:
            message = f"{name} is not among the tools that may be called: {', '.join(names)}"
            yield Finding("tools", brief(message), path=f"$[{number}].name")
            continue
        for fault in check_schema(offered[name], "", call["arguments"])[1]:
            path = f"$[{number}].arguments{str(fault.path)[1:]}"
            yield Finding("tools", f"the arguments of {name}, at {fault.message}", path=path)


def _as_json(function: dict[str, Any]) -> str:
    return f'{{"name": {json.dumps(function["name"])}, "arguments": {function["arguments"]}}}'


def _is_looping(draft: Draft, task: Task) -> bool:
    """A small model may copy its last call for ever. A second may be a retry, but a third is not made."""

    def same(call: dict[str, Any]) -> tuple[str, str]:
        return call["function"]["name"], "".join(call["function"]["arguments"].split())

    since = takewhile(lambda message: message["role"] != "user", reversed(task.messages))
    made = Counter(same(call) for message in since for call in message.get("tool_calls", ()))
    return all(made[same(call)] > 1 for call in draft.calls)


def _is_distracted(writer: Writer, task: Task) -> bool:
    """Words that looked like a call are asked for again with no tools in sight, unless any were used."""
    was_unread = writer.earlier and writer.earlier.report.value is None
    return bool(writer.scores and was_unread and not has_calls(task.messages))


def _decision(writer: Writer, task: Task) -> Steps[tuple[str, float | None]]:
    """The choice to write under, and how sure it is. Unless a judge settles it, a call's first token does."""
    if (score := (yield from writer.forecast())) and score.p_correct is not None:
        if score.finding:
            return "none", 1 - score.p_correct
        if score.p_correct >= 0.5:
            return "required", score.p_correct
    begun = yield from writer.write(task, tools=task.tools, tool_choice="required", max_tokens=1)
    if begun.readiness is None:
        return "auto", None
    return ("required", fits) if (fits := math.exp(begun.readiness)) >= 0.5 else ("none", 1 - fits)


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


def _scored_fields(
    calls: list[Any], chances: dict[Place, float], decided: float | None, task: Task
) -> dict[Place, Field]:
    """Without probabilities, as from an endpoint, an argument in the conversation counts as agreement."""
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
    here = reduce(shapes.within, place, shapes.of(schema))
    if any(value in (shape.get("default", ...), *_forced_values(shape)) for shape in here):
        return True
    forms = [value, round(value * 100, 9)] if isinstance(value, float) else [value]  # 5% as 0.05
    forms += [value.replace("_", " ")] if isinstance(value, str) else []
    dated = [{"type": "string", "format": "date"}] if isinstance(value, str) and value[:4].isdigit() else []
    return any(said.readings(form, dated) != [] for form in forms)


def _forced_values(shape: dict[str, Any]) -> list[Any]:
    return list(shape["enum"]) if len(shape.get("enum", ())) == 1 else []


def as_tools(given: Any) -> tuple[dict[str, Any], ...]:
    is_list = isinstance(given, list | tuple) and 0 < len(given) <= MOST_TOOLS
    validate.require(is_list, "tools", f"a list of 1 to {MOST_TOOLS} tools", given)
    functions = [_function(tool, f"tools[{place}]") for place, tool in enumerate(given)]
    if (commonest := Counter(function["name"] for function in functions).most_common(1)[0])[1] > 1:
        raise HiveError(f"two tools are named {commonest[0]}")
    return tuple({"type": "function", "function": function} for function in functions)


def _function(tool: Any, place: str) -> dict[str, Any]:
    is_function = isinstance(tool, Mapping) and tool.get("type", "function") == "function"
    function: Any = tool.get("function", tool) if is_function else None
    validate.require(isinstance(function, Mapping), place, FORM, tool)
    name, about = function.get("name"), function.get("description") or ""
    is_named = isinstance(name, str) and bool(NAME.fullmatch(name))
    validate.require(is_named, f"the name of {place}", "1 to 64 letters, digits and _.:-", name)
    validate.text(f"the description of the tool {name}", about)
    if unknown := sorted(map(str, function.keys() - {"type", "name", "description", "parameters", "strict"})):
        raise HiveError(f"the tool {name} has the key {unknown[0]}. A tool is {FORM}")
    return {"name": name} | ({"description": about} if about else {}) | {"parameters": _parameters(function)}


def _parameters(function: Mapping[str, Any]) -> dict[str, Any]:
    name, given = f"the parameters of the tool {function['name']}", function.get("parameters")
    given = {"type": "object", "properties": {}} if given is None or given == {} else given
    is_schema = isinstance(given, Mapping) or hasattr(given, "model_json_schema")
    validate.require(is_schema, name, "a JSON Schema", given)
    try:
        schema = untitled(as_json_schema(given))
    except TaskError as error:
        raise HiveError(f"{name}: {error}") from None
    validate.require(
        schema.get("type", "object") == "object", f"the type of {name}", "object", schema.get("type")
    )
    return schema if "type" in schema else {"type": "object"} | schema


def closed(parameters: dict[str, Any]) -> dict[str, Any]:
    return parameters | {"additionalProperties": False} if takes_nothing(parameters) else parameters


def takes_nothing(parameters: dict[str, Any] | None) -> bool:
    """A function that lists no parameters takes none, unless its schema says what else it takes."""
    said = {name for name, part in (parameters or {}).items() if part or (name, part) == ANY_PARAMETERS}
    return said <= {"type", "title", "description", "$schema"}


def _as_choice(given: Any, tools: tuple[dict[str, Any], ...]) -> str | dict[str, Any]:
    """In OpenAI's form. A tool's bare name will do too."""
    if given is None or given in MODES:
        return given or "auto"
    named = given.get("function", given) if isinstance(given, Mapping) else None
    name, names = named.get("name") if isinstance(named, Mapping) else given, list(parameters_of(tools))
    wanted = f"{', '.join(MODES)}, or one of the tools ({', '.join(names)})"
    validate.require(name in names, "tool_choice", wanted, given)
    return {"type": "function", "function": {"name": name}}


def parameters_of(tools: tuple[dict[str, Any], ...]) -> dict[str, dict[str, Any]]:
    return {tool["function"]["name"]: tool["function"]["parameters"] for tool in tools}


def calls_in(reply: str, offered: Offered | None = None) -> list[dict[str, Any]] | None:
    """In hive's form or a model's own. Empty if the reply is words, and None if it tries a call and fails."""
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
