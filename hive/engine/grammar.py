"""Holds a draft to a JSON Schema, as far as llama.cpp's grammars can express it.

A grammar that allows too much costs nothing, since the answer is validated anyway. One that allows
too little would forbid the right answer, so what might be misread is left out of it.
"""

import json
import re
from functools import lru_cache
from typing import Any

from llama_cpp.llama_grammar import json_schema_to_gbnf

MOST_CHARACTERS = 50_000  # of a schema, and of its grammar
MOST_DEPTH = 20
MOST_COUNT = 50  # a bound on a list's length is spelled out item by item
ANY = {"type": ["object", "array", "string", "number", "boolean", "null"]}
UNEXPRESSED = {"allOf", "patternProperties", "if", "dependentRequired", "dependentSchemas", "dependencies"}


def grammar_for(schema: dict[str, Any]) -> str | None:
    return _grammar(json.dumps(schema))


@lru_cache(maxsize=64)
def _grammar(text: str) -> str | None:
    if len(text) > MOST_CHARACTERS:
        return None
    try:
        schema = json.loads(text)
        shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
        plain = _plain(schema, 0) | {
            key: {f"def-{name}": _plain(part, 1) for name, part in defined.items()}
            for key, defined in shared.items()
        }
        grammar: str = json_schema_to_gbnf(json.dumps(plain))
    except Exception:  # the converter asserts, recurses or trips over what it does not know
        return None
    # It lets a string hold a raw line break, which JSON does not.
    grammar = grammar.replace(r'char ::= [^"\\]', r'char ::= [^"\\\x00-\x1F]')
    return grammar if len(grammar) <= MOST_CHARACTERS else None


def _plain(schema: Any, depth: int) -> dict[str, Any]:
    """A schema that allows at least what `schema` needs, in the keywords that convert faithfully."""
    if not isinstance(schema, dict) or depth > MOST_DEPTH or schema.keys() & UNEXPRESSED:
        return ANY
    if "$ref" in schema:
        local = re.fullmatch(r"(#/(?:\$defs|definitions)/)([A-Za-z0-9]+)", schema["$ref"])
        return {"$ref": f"{local[1]}def-{local[2]}"} if local and "properties" not in schema else ANY
    if "const" in schema or "enum" in schema:
        values = [schema["const"]] if "const" in schema else schema["enum"]
        if values and all(map(_is_spelled_plainly, values)):
            return {"enum": values}
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return ANY if "properties" in schema else {"anyOf": [_plain(choice, depth + 1) for choice in choices]}
    match schema.get("type", "object" if "properties" in schema else None):
        case [_, *_] as kinds:
            return {"anyOf": [_plain(schema | {"type": kind}, depth + 1) for kind in kinds]}
        case "object":
            return _object(schema, depth + 1)
        case "array":
            return _array(schema, depth + 1)
        case "string" if schema.get("format") == "date":
            return {"type": "string", "format": "date"}
        case str(kind):
            return {"type": kind}
    return ANY


def _object(schema: dict[str, Any], depth: int) -> dict[str, Any]:
    required, extra = schema.get("required", []), schema.get("additionalProperties")
    properties = schema.get("properties", {})
    properties = properties | {name: extra for name in required if name not in properties}
    if not all(map(_is_spelled_plainly, properties)) or not (properties or isinstance(extra, dict)):
        return {"type": "object"}
    return {
        "type": "object",
        "properties": {name: _plain(part, depth) for name, part in properties.items()},
        "required": required,
        "additionalProperties": _plain(extra, depth) if extra else False,
    }


def _array(schema: dict[str, Any], depth: int) -> dict[str, Any]:
    if "prefixItems" in schema or not isinstance(schema.get("items"), dict):
        return {"type": "array"}
    bounds = {
        name: schema[name] for name in ("minItems", "maxItems") if 0 < schema.get(name, 0) <= MOST_COUNT
    }
    return {"type": "array", "items": _plain(schema["items"], depth), **bounds}


def _is_spelled_plainly(value: object) -> bool:
    """The converter does not escape a backslash, and JSON spells quotes and accents with one."""
    return "\\" not in json.dumps(value)
