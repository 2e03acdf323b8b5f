"""JSON that is held to its schema while it is written."""

import json
from typing import Literal

import pytest
from pydantic import BaseModel

import hive

FLAG = {
    "type": "object",
    "properties": {"on": {"type": "boolean"}, "tone": {"enum": ["low", "high"]}},
    "required": ["on", "tone"],
}


class Place(BaseModel):
    city: str
    size: Literal["small", "large"]


class Trip(BaseModel):
    to: Place
    by_train: bool


@pytest.mark.parametrize("temperature", [0, 1])
def test_a_model_that_knows_no_json_still_writes_the_schema(toy, temperature):
    with hive.Hive(toy, seed=0, temperature=temperature, max_tokens=40) as h:
        held, free = h.map([hive.Task("?", schema=FLAG), hive.Task("?", kind="json")])
    assert (held.verdict, held.status, held.value.keys()) == ("accepted", "pass", {"on", "tone"})
    assert not free.ok


def test_a_continued_draft_stays_within_the_schema(toy):
    with hive.Hive(toy, seed=0) as h:
        whole = h.ask("?", schema=FLAG)
        cut = h.ask("?", schema=FLAG, max_tokens=whole.usage.completion_tokens - 3)
    assert cut.attempts[0].continued and cut.answer == whole.answer


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": "(?<=a)b"},
        {"type": "object", "properties": {'a"\\\n\0 é': {"type": "integer"}}, "required": ['a"\\\n\0 é']},
        {"$defs": {"A": {"anyOf": [{"$ref": "#/$defs/A"}, {"type": "null"}]}}, "$ref": "#/$defs/A"},
        {"$ref": "#/$defs/Missing"},
        {"type": "array", "items": {"$ref": "#"}, "minItems": 10**9},
        {"type": "array", "items": {"type": "null"}, "minItems": 3, "maxItems": 1},
        {"allOf": [{"type": "object"}, {"not": {}}]},
        {"enum": []},
        {"type": "thing"},
    ],
)
def test_a_schema_that_no_grammar_expresses_never_aborts(toy, python, schema):
    script = """
import json, sys, hive
with hive.Hive(sys.argv[1], max_tokens=8) as h:
    print(h.ask("?", schema=json.loads(sys.argv[2])).status)
"""
    child = python(script, toy, json.dumps(schema))
    printed, said = child.communicate()
    assert (child.returncode, said) == (0, "") and printed.strip() in ("fail", "error")


def test_the_real_model_fills_a_nested_pydantic_model_at_the_first_try(smol):
    with hive.Hive(smol[0], max_tokens=64) as h:
        result = h.ask("I take the train to Paris, a large city.", schema=Trip)
    assert result.verdict == "accepted" and isinstance(result.value.to, Place)
