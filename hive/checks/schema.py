"""Validates a JSON answer against a JSON Schema or a pydantic model, and refuses a schema that is no use."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from typing import Any, cast

from hive.checks.shapes import References, subschemas
from hive.core.errors import TaskError, brief
from hive.core.records import Finding, Place, json_path

MOST_FINDINGS = 10
MOST_DEPTH, MOST_CHARACTERS = 100, 1_000_000  # of a schema
TYPES = ("string", "number", "integer", "boolean", "object", "array", "null")
TYPE_WORDS = (*TYPES, "str", "int", "float", "bool", "list", "dict", "date")  # as people list fields
# A schema needs one of these keywords, unless it has only those of REMARKS.
CONSTRAINTS = {
    "$schema", "$ref", "$dynamicRef", "type", "enum", "const", "format", "pattern", "multipleOf", "minimum",
    "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength", "items", "prefixItems",
    "contains", "minItems", "maxItems", "uniqueItems", "unevaluatedItems", "properties", "patternProperties",
    "additionalProperties", "unevaluatedProperties", "propertyNames", "required", "minProperties",
    "maxProperties", "dependentRequired", "dependentSchemas", "dependencies", "allOf", "anyOf", "oneOf",
    "not", "if", "then", "else", "additionalItems", "contentSchema",
}  # fmt: skip
REMARKS = {
    "title",
    "description",
    "default",
    "examples",
    "example",
    "$id",
    "$comment",
    "$defs",
    "definitions",
}
# OpenAI's forms of `response_format` and of a tool, and Anthropic's of a tool.
WRAPPED = ("response_format", "json_schema", "function", "schema", "parameters", "input_schema")
WRAPPING = {"type", "name", "description", "strict"}
LOOSE = {r"\Z": "$"} | {rf"\{kind}-": rf"\{kind}\-" for kind in "wds"}
HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Schema:
    """A user's schema, ready to judge values."""

    json: dict[str, Any]
    validator: Any

    def faults(self, value: Any) -> list[tuple[Iterable[int | str], str]]:
        try:
            if self.validator.is_valid(value):
                return []
        except UnicodeEncodeError:  # JSON can spell half a character, and Rust cannot hold one
            mended = HALF_CHARACTER.sub("\ufffd", json.dumps(value, ensure_ascii=False))
            return self.faults(json.loads(mended))
        if References(self.json).explodes_on(value):
            return [([], "the value does not fit the schema")]
        errors = list(islice(self.validator.iter_errors(value), MOST_FINDINGS))
        if any(type(error.kind).__name__ == "BacktrackLimitExceeded" for error in errors):
            raise TaskError(
                "a pattern of the schema backtracks too far on this answer. Simplify the pattern."
            )
        return [(error.instance_path, error.message) for error in errors]


def as_json_schema(schema: Any) -> dict[str, Any]:
    """Raises `TaskError`, naming the place, if it cannot be used."""
    if isinstance(schema, Mapping | bool):
        return _prepared(schema).json
    try:
        return _of_model(schema)
    except Exception as error:  # pydantic's own errors among them
        raise TaskError(f"the schema cannot be written as JSON Schema: {brief(str(error))}") from error


def untitled(schema: dict[str, Any]) -> dict[str, Any]:
    """For a prompt. A small model copies titles as values, and pydantic gives every field a title."""
    for _, part in subschemas(schema := deepcopy(schema)):
        if isinstance(part.get("title"), str):
            del part["title"]
    return schema


def outline(schema: Any) -> dict[str, Any]:
    """What is known of the answer's shape. pydantic can validate some models that it cannot describe."""
    if isinstance(schema, Mapping | bool):
        return as_json_schema(schema)
    with suppress(TaskError):
        return {} if schema is None else as_json_schema(schema)
    return {}


def fits(schema: dict[str, Any]) -> Callable[[Any], bool]:
    """A test for one part of a valid schema. A part in an older draft's spelling allows anything."""
    try:
        return cast(Callable[[Any], bool], _prepared(schema).validator.is_valid)
    except TaskError:
        return lambda _: True


def check_schema(schema: Any, text: str, value: Any) -> tuple[Any, list[Finding]]:
    """The value (an instance, for a pydantic model) and what is wrong with it."""
    if is_echo(value, outline(schema)):
        return value, _findings([([], "this repeats the schema. Give a value that fits it.")])
    if isinstance(schema, Mapping | bool):
        return value, _findings(_prepared(schema).faults(value))
    from pydantic import ValidationError  # whoever passed a model has pydantic

    try:
        return schema.model_validate_json(text), []
    except ValidationError as invalid:
        return value, _findings([(fault["loc"], fault["msg"]) for fault in invalid.errors()])


def is_echo(value: Any, schema: dict[str, Any]) -> bool:
    """Whether the value is the schema copied out, wholly or in part, with or without values put into it."""
    fields = schema.get("properties", {})
    if not isinstance(value, dict) or not value or fields.keys() & value.keys() - schema.keys():
        return False
    if "properties" not in fields and isinstance(inner := value.get("properties"), dict) and fields:
        return not inner.keys().isdisjoint(fields) and value.get("type", "object") == "object"
    if wrapped := _wrapped(value):
        return wrapped not in fields and is_echo(value[wrapped], schema)
    is_copy = all(name in schema and schema[name] == part for name, part in value.items())
    return is_copy and not value.keys() <= fields.keys()


@lru_cache(maxsize=64)
def _of_model(model: Any) -> dict[str, Any]:
    return dict(model.model_json_schema())


def _prepared(schema: Mapping[str, Any] | bool) -> Schema:
    try:
        text = json.dumps(schema, allow_nan=False, default=_as_dict)
    except RecursionError:
        raise _refusal((), f"it is nested more than {MOST_DEPTH} deep") from None
    except (TypeError, ValueError) as error:
        raise _refusal((), f"it is not JSON ({error})") from None
    if len(text) > MOST_CHARACTERS:
        raise _refusal((), f"it has {len(text):,} characters, and hive reads at most {MOST_CHARACTERS:,}")
    return _compiled(text)


def _as_dict(part: object) -> dict[str, Any]:
    if not isinstance(part, Mapping):
        raise TypeError(f"it holds {part!r}")
    return dict(part)


@lru_cache(maxsize=512)
def _compiled(text: str) -> Schema:
    import jsonschema_rs  # slow to import

    _refuse_deep(schema := json.loads(text), ())
    schema = _unwrapped({} if schema is True else {"not": {}} if schema is False else schema)
    if "$schema" not in schema:
        _refuse_fields(schema, ())
    try:
        validator = jsonschema_rs.validator_for(_respelled(schema), validate_formats=True, offline=True)
    except jsonschema_rs.ValidationError as error:
        if error.instance_path:
            raise _refusal(error.instance_path, error.message) from None
        raise _broken_reference(schema, error.message) from None
    except ValueError as error:
        raise _refusal((), str(error)) from None
    if (place := References(schema).circle()) is not None:
        raise _refusal(place, "its $ref leads back to itself")
    return Schema(schema, validator)


def _respelled(schema: dict[str, Any]) -> dict[str, Any]:
    r"""Browsers take `[\w-.]`, and Python `\Z`. The validator wants both in the strict spelling."""
    for _, part in subschemas(schema := deepcopy(schema)):
        if isinstance(pattern := part.get("pattern"), str):
            part["pattern"] = re.sub(r"\\[wds]-|\\.", lambda found: LOOSE.get(found[0], found[0]), pattern)
    return schema


def _wrapped(schema: dict[str, Any]) -> str | None:
    """The key that holds the schema, if this is a wrapper."""
    match [name for name in schema if name not in WRAPPING]:
        case [name] if name in WRAPPED and isinstance(schema[name], dict) and schema.get("type") not in TYPES:
            return str(name)
    return None


def _unwrapped(schema: dict[str, Any]) -> dict[str, Any]:
    while name := _wrapped(schema):
        schema = {key: schema[key] for key in ["description"] if schema.get(key)} | schema[name]
    return {"type": "object"} if schema == {"type": "json_object"} else schema


def _refuse_fields(schema: Any, place: Place) -> None:
    """`{"price": "number"}` is valid JSON Schema, and allows anything."""
    if not isinstance(schema, dict):
        return
    unknown = [name for name in schema if name not in CONSTRAINTS | REMARKS and not name.startswith("x-")]
    if not place and CONSTRAINTS.isdisjoint(schema):
        fields = unknown or [name for name, part in schema.items() if part in TYPE_WORDS]
    else:  # a field may be named as a keyword is
        fields = [] if schema.keys() & {"$ref", "properties"} else [n for n in unknown if _is_type(schema[n])]
    if fields:
        example = json.dumps({"type": "object", "properties": {fields[0]: {"type": "string"}}})
        why = f"this is no keyword of JSON Schema. Fields are listed as in {example}"
        raise _refusal((*place, fields[0]), why)
    _refuse_fields(schema.get("items"), (*place, "items"))
    if isinstance(listed := schema.get("properties"), dict):
        for name, part in listed.items():
            _refuse_fields(part, (*place, "properties", name))


def _is_type(part: object) -> bool:
    return part in TYPE_WORDS or (isinstance(part, dict) and part.get("type") in TYPES)


def _refuse_deep(part: object, place: Place) -> None:
    if isinstance(part, dict | list):
        if len(place) >= MOST_DEPTH:
            raise _refusal(place[:6], f"below this it is nested more than {MOST_DEPTH} deep")
        for step, inner in part.items() if isinstance(part, dict) else enumerate(part):
            _refuse_deep(inner, (*place, step))


def _broken_reference(schema: dict[str, Any], message: str) -> TaskError:
    """The validator names the target that it missed, but not the `$ref`."""
    for place, part in subschemas(schema):
        if isinstance(target := part.get("$ref"), str):
            address, _, fragment = target.partition("#")
            if address and address in message:
                return _refusal((*place, "$ref"), f"{target} is outside the schema, and is never fetched")
            if fragment and f"'{fragment}'" in message:
                return _refusal((*place, "$ref"), f"there is nothing at {target}")
    return _refusal(["$schema"] if "meta-schema" in message else (), message)


def _refusal(steps: Iterable[int | str], why: str) -> TaskError:
    return TaskError(brief(f"the schema is not valid JSON Schema, at {json_path(steps)}: {why}"))


def _findings(faults: list[tuple[Iterable[int | str], str]]) -> list[Finding]:
    places = ((json_path(steps), message) for steps, message in faults[:MOST_FINDINGS])
    return [Finding("json", brief(f"{path}: {message}"), path=path) for path, message in places]
