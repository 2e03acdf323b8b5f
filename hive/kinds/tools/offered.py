"""Reads the tools that a task offers, and refuses one that could not be called."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from hive.checks.schema import as_json_schema, untitled
from hive.core import validate
from hive.core.errors import HiveError, TaskError

MOST_TOOLS = 128
NAME = re.compile(r"[A-Za-z0-9_.:-]{1,64}")
MODES = ("auto", "required", "none")
OPEN: tuple[str, Any] = ("additionalProperties", {})
FORM = '{"type": "function", "function": {"name": ..., "description": ..., "parameters": ...}}'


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
    said = {name for name, part in (parameters or {}).items() if part or (name, part) == OPEN}
    return said <= {"type", "title", "description", "$schema"}


def as_choice(given: Any, tools: tuple[dict[str, Any], ...]) -> str | dict[str, Any]:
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
