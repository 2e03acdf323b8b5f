"""JSON that is held to its schema while it is written."""

import json
from typing import Literal

import pytest
from drafts import said, wandered
from pydantic import BaseModel
from toys import write_parrot

import hive
from hive.core.records import Request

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


def test_a_schema_that_no_grammar_expresses_never_aborts(toy, python):
    schemas = [
        {"type": "string", "pattern": "(?<=a)b"},
        {"type": "object", "properties": {'a"\\\n\0 é': {"type": "integer"}}, "required": ['a"\\\n\0 é']},
        {"$defs": {"A": {"anyOf": [{"$ref": "#/$defs/A"}, {"type": "null"}]}}, "$ref": "#/$defs/A"},
        {"$ref": "#/$defs/Missing"},
        {"type": "array", "items": {"$ref": "#"}, "minItems": 10**9},
        {"type": "array", "items": {"type": "null"}, "minItems": 3, "maxItems": 1},
        {"allOf": [{"type": "object"}, {"not": {}}]},
        {"enum": []},
        {"type": "thing"},
    ]
    script = """
import json, sys, hive
with hive.Hive(sys.argv[1], max_tokens=8) as h:
    print(*(h.ask("?", schema=schema).status for schema in json.loads(sys.argv[2])))
"""
    child = python(script, toy, json.dumps(schemas))
    printed, said = child.communicate()
    assert (child.returncode, said) == (0, "")
    assert [status in ("fail", "error") for status in printed.split()] == [True] * len(schemas)


def test_the_real_model_fills_a_nested_pydantic_model_at_the_first_try(smol):
    with hive.Hive(smol[0], max_tokens=64) as h:
        result = h.ask("I take the train to Paris, a large city.", schema=Trip)
    assert result.verdict == "accepted" and isinstance(result.value.to, Place)


def an_object(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


@pytest.mark.parametrize(
    "schema",
    [
        an_object(
            code={"type": "string", "pattern": "^[A-Z]{2}-\\d{3}$"}, day={"type": "string", "format": "date"}
        ),
        an_object(n={"type": "integer", "minimum": 17, "exclusiveMaximum": 40, "multipleOf": 5}),
        {
            "allOf": [
                an_object(a={"type": "integer", "minimum": 3}),
                an_object(a={"maximum": 4}, b={"const": 'é"\\'}),
            ]
        },
        {"oneOf": [an_object(cat={"type": "boolean"}), an_object(dog={"type": "null"})]},
        {"type": "array", "prefixItems": [{"type": "null"}, {"enum": [1, 2]}], "items": False, "minItems": 2},
        {"type": "object", "properties": {"next": {"$ref": "#"}, "on": {"type": "boolean"}}},
        {"$defs": {"a": {"$anchor": "x", "type": "string", "maxLength": 2}}, **an_object(a={"$ref": "#x"})},
        {
            "type": "object",
            "required": ["a"],
            "additionalProperties": {"type": "boolean"},
            "properties": {"b": False},
        },
        an_object(on={"type": "boolean"})
        | {"properties": {"on": {"enum": [True, False]}, "no": {"enum": []}}},
        Trip.model_json_schema(),
    ],
)
def test_whatever_the_grammar_allows_fits_the_schema(toy_chat, schema):
    texts = [wandered(toy_chat, Request("", 1, schema=schema), seed) for seed in range(20)]
    assert len(set(texts) - {None}) > 1
    assert [text for text in texts if text and hive.check(text, schema=schema).status != "pass"] == []


def test_a_keyword_that_no_grammar_holds_frees_only_itself(toy_chat):
    word = {"type": "string", "pattern": "(?<=a)b", "maxLength": 3}
    schema = an_object(z=word, a={"type": "integer", "minimum": 5, "maximum": 6, "not": {"const": 5}})
    values = [json.loads(wandered(toy_chat, Request("", 1, schema=schema), seed)) for seed in range(20)]
    assert {(*value, len(value["z"]) <= 3, value["a"]) for value in values} == {
        ("z", "a", True, 5),
        ("z", "a", True, 6),
    }
    assert hive.check('{"z": "ab", "a": 5}', schema=schema).status == "fail"


def test_forced_tokens_are_decoded_together(toy, batches):
    schema = an_object(first_long_name={"enum": ["a", "b"]}, second_long_name={"enum": ["c", "d"]})
    with hive.Hive(toy) as h:
        batches.clear()
        result = h.ask("?", schema=schema)
    assert result.ok and result.usage.completion_tokens == len(result.answer) and len(batches) == 2


def test_the_grammar_begins_where_the_thinking_ends(tmp_path):
    template = "{% for m in messages %}{{ m.content }}{% endfor %}<think>\n{{ '' }}"
    with hive.Hive(
        write_parrot(tmp_path / "p.gguf", b"7</think>6"), chat_template=template, thinking=True
    ) as h:
        result = h.ask("?", schema=FLAG, max_tokens=60)
    assert result.attempts[0].text.startswith("<think>7</think>{") and result.verdict == "accepted"


def test_a_model_that_may_think_and_does_not_is_held_from_the_start(toy):
    with hive.Hive(toy, thinking=True, chat_template="{{ messages[0].content }}{# <think> #}") as h:
        assert h.ask("?", schema=FLAG).verdict == "accepted"


def test_the_schema_comes_before_the_prompt_with_descriptions_and_no_titles(ask):
    schema = an_object(title={"type": "string", "title": "Heading", "description": "As printed"})
    result, tier = ask([said('{"title": "Emma"}', Emma=0.25)], prompt="A book by Austen", schema=schema)
    [request] = tier.requests
    shown = request.prompt[-1]["content"]
    assert shown.endswith("A book by Austen") and "As printed" in shown and '"title"' in shown
    assert "Heading" not in shown + json.dumps(request.schema)
    assert result.fields["$.title"].confidence == pytest.approx(0.25)
