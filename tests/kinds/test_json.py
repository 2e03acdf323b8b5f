"""Finding a JSON answer, validating it, and refusing a schema that cannot be used."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

import hive

TOWN = {"type": "object", "properties": {"town": {"type": "string"}, "size": {"type": "integer"}}}


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ('Here [1]:\n```json\n{"a": 1}\n```', {"a": 1}),
        ('As [1] says, {"a": [2]} it is.', {"a": [2]}),
        ('```json\n{"a": 100}\n```\nFixed:\n```json\n{"a": 1}\n```', {"a": 1}),
        ('{"a": "x}", "b": {"c": 1}, }', None),
        ("42", 42),
        ("I cannot do that [1].", None),
        ("Use items[] instead", None),
        ("The list: [1]", [1]),
        ('Range [0, 1): {"a": 1}', {"a": 1}),
        ('```json\n{"a": 1}\n```\n```python\nx = [1, 2]\n```', {"a": 1}),
        ('{"a": {"b": 1},}', None),
        ('{"a": NaN}', None),
        ("[" * 500 + "]" * 500, None),
    ],
)
def test_json(reply, value):
    report = hive.check(reply, kind="json")
    assert (report.value, report.status) == (value, "fail" if value is None else "pass")


@given(st.dictionaries(st.text(), st.integers() | st.text() | st.lists(st.none())))
def test_written_json_is_read_back(value):
    assert hive.check(f"Here it is: {json.dumps(value)} Enjoy!", kind="json").value == value


def test_a_schema_names_the_path_and_a_bad_schema_is_an_error():
    schema = {"properties": {"a": {"items": {"type": "integer"}}}}
    assert [finding.path for finding in hive.check('{"a": [1, "x"]}', schema=schema).findings] == ["$.a[1]"]
    assert hive.check("{}", schema={"type": "thing"}).status == "error"


def test_a_multiple_is_judged_in_decimal():
    schema = {"multipleOf": 0.01}
    assert [hive.check(price, schema=schema).status for price in ("19.99", "19.995")] == ["pass", "fail"]


def test_a_schemas_reference_is_never_fetched():
    visits = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            visits.append(self.path)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        report = hive.check("{}", schema={"$ref": f"http://127.0.0.1:{server.server_port}/s.json"})
        server.shutdown()
    assert report.status == "error" and visits == []


@pytest.mark.parametrize(
    "reply",
    [
        '{"town": "Kingston upon Hull"}\nOops. I meant:\n{"town": "Ely"}',
        'It is {"town": "Kingston"}. No, it is {"town": "Ely"}.',
        '{"town": "Kingston"}\nBerichtigt: {"town": "Ely"}',
        '```json\n{"town": "Kingston"}\n```\nCorrected: {"town": "Ely"}',
        '{"town": "Kingston",}\nFixed:\n{"town": "Ely"}',
        '```json\n{"town": "Kingston"\n```\n```json\n{"town": "Ely"}\n```',
        '{"town": "Ely"}\nI left out {"county": "Cambridgeshire", "country": "England"}.',
        '{"town": "Ely"} (and not {"town": "Kingston upon Hull"})',
        '{"town": "Ely"}\nAnother text would give, for example: {"town": "Kingston upon Hull"}',
        '{"town": "Ely"}\nSources:\n[1, 2, 3, 4, 5, 6, 7, 8, 9]',
        f'{json.dumps(TOWN)}\n{{"town": "Ely"}}',
        f'{{"town": "Ely"}}\n{json.dumps(TOWN)}',
        'Fill {town} in [like so]: {"town": "Ely"}',
        'Here is JSON that follows the schema:\n{"town": "Ely"}\nUse {} if unsure.',
        '{"town": "Ely", "size": 3}\nSo {"town": "Ely", "size": 3} it is.\n{"town": "Ely"}',
        'For the text "I live in Ely": {"town": "Ely"}',
        '```js\n{"town": "Ely"}\n```',
        '{"town": "Ely"}\n"town": from the first line',
        "[1] " * 100 + '\n{"town": "Ely"}',
    ],
)
def test_the_answer_is_the_last_attempt_at_it(reply):
    report = hive.check(reply, schema=TOWN)
    assert (report.status, report.value) == ("pass", {"town": "Ely"})


@pytest.mark.parametrize(
    "reply",
    [
        '{"town": "Ely"}, "size": 3}',
        '{"town": "Ely"}\n  "size": 3\n}',
        '```json\n{"town": "Ely"}, size: 3}\n```',
        '{"town": "Ely"}}',
        '{"town": "Ely"}, {"town": "Hull"}',
        '"first": {"town": "Ely"}',
        'Such as {"town": "Ely"}. Mine: {"town": "Hull", size: 3}',
        "{\"town\": \"Ely\"}\nCorrected:\n{'town': 'Hull'}",
        '{"town": "Ely"}\nCorrected:\n{"town": "Hu',
        '{"town": "Ely"}\nCorrected:\n{"town": 7}',
        json.dumps(TOWN),
        json.dumps(TOWN | {"title": "Town"}, indent=2),
        json.dumps({"name": "town", "schema": TOWN}),
        '{"type": "object", "properties": {"town": "Ely"}}',
        '{"type": "object"}',
    ],
)
def test_a_part_an_example_or_an_echo_does_not_pass(reply):
    assert hive.check(reply, schema=TOWN).status == "fail"


@pytest.mark.parametrize(
    "reply",
    [
        '{"town": "Kingston"}\nNo, {"town": "Ely"} is right.',
        '```json\n{"town": "Ely"}\n```\nAnother might be {"town": "Hull"}.',
        "[1, 2]\n\nThat is the sorted form of [2, 1].",
    ],
)
def test_another_version_within_a_later_sentence_leaves_the_answer_unclear(reply):
    report = hive.check(reply, kind="json")
    assert (report.status, report.value) == ("fail", None)


@pytest.mark.parametrize("remark", ["So [1, 2] it is.", 'It is no {"a": 1} here.', "Sources:\n[1] A book"])
def test_a_remark_does_not_replace_a_list(remark):
    assert hive.check(f"[1, 2]\n\n{remark}", kind="json").value == [1, 2]


def test_a_list_that_closes_early_does_not_pass():
    assert hive.check("[[1], 2], 3]", kind="json").status == "fail"


def test_a_fence_within_a_string_is_text():
    value = {"town": '```json\n{"town": "Ely"}\n```'}
    assert hive.check(f"```json\n{json.dumps(value)}\n```", schema=TOWN).value == value


def test_an_echo_fails_a_model_whose_fields_are_optional():
    class Town(BaseModel):
        town: str = ""

    assert hive.check(json.dumps(Town.model_json_schema()), schema=Town).status == "fail"


def test_fields_may_be_named_as_keywords_are():
    schema = {"type": "object", "properties": {"type": {"type": "string"}, "properties": {"type": "object"}}}
    for answer in ({"type": "object"}, {"type": "Feature", "properties": {"type": "park"}}):
        assert hive.check(json.dumps(answer), schema=schema).status == "pass"


@pytest.mark.parametrize(
    ("schema", "right", "wrong"),
    [
        ({"format": "date"}, "2032-02-29", "2031-02-29"),
        ({"format": "email"}, "ada@example.org", "ada"),
        ({"format": "uuid"}, "123e4567-e89b-12d3-a456-426614174000", "123"),
        ({"pattern": r"^\p{Lu}"}, "Île", "île"),
        ({"pattern": r"^\d$"}, "7", "७"),
        ({"pattern": r"^[\w-.]+\Z"}, "a-b.c", "a,b"),
        ({"pattern": "^a$"}, "a", "a\n"),
        (
            {"if": {"type": "string"}, "then": {"type": "string", "minLength": 2}, "example": "string"},
            "ab",
            "a",
        ),
        ({"oneOf": [{"multipleOf": 0.1}, {"type": "null"}]}, 0.3, 0.35),
        ({"type": "string", "maxLength": 1}, "\ud83d", "\ud83d!"),
        ({"uniqueItems": True}, [{"n": n} for n in range(5000)], [{"n": n % 4999} for n in range(5000)]),
    ],
    ids=lambda part: ascii(part)[:30],
)
def test_keywords_mean_what_the_standard_says(schema, right, wrong):
    assert [hive.check(json.dumps(value), schema=schema).status for value in (right, wrong)] == [
        "pass",
        "fail",
    ]


def test_a_schema_may_be_true_or_false():
    assert [hive.check("1", schema=schema).status for schema in (True, False, {})] == ["pass", "fail", "pass"]


@pytest.mark.parametrize(
    "wrapped",
    [
        {"name": "town", "schema": TOWN},
        {"type": "json_schema", "json_schema": {"name": "town", "strict": True, "schema": TOWN}},
        {"type": "json_schema", "name": "town", "description": "A town.", "schema": TOWN},
        {"type": "function", "function": {"name": "visit", "parameters": TOWN}},
        {"name": "visit", "input_schema": TOWN},
    ],
)
def test_a_wrapped_schema_is_unwrapped_for_the_model_and_the_check(ask, wrapped):
    result, tier = ask(['{"town": 7}', '{"town": "Ely"}'], schema=wrapped)
    assert (result.verdict, tier.requests[0].schema["properties"]) == (
        "accepted_repaired",
        TOWN["properties"],
    )


def nested(depth):
    schema = {"type": "integer"}
    for _ in range(depth):
        schema = {"items": schema}
    return schema


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"town": "string"}, "$.town: this is no keyword"),
        ({"title": "string", "description": "string"}, "$.title: this is no keyword"),
        ({"type": "string", "cost": "number"}, "$.cost: this is no keyword"),
        ({"town": {"type": "string"}}, "$.town: this is no keyword"),
        ({"name": "town", "schema": {"town": "the town's name"}}, "$.town: this is no keyword"),
        (
            {"properties": {"a": {"$ref": "#/$defs/Gone"}}},
            "$.properties.a.$ref: there is nothing at #/$defs/Gone",
        ),
        ({"items": {"$ref": "other.json"}}, "$.items.$ref: other.json is outside the schema"),
        ({"$defs": {"A": {"$ref": "#/$defs/A"}}, "$ref": "#/$defs/A"}, "$.$defs.A: its $ref leads back"),
        ({"type": "array", "items": {"town": "str"}}, "$.items.town: this is no keyword"),
        ({"$schema": 7}, "$.$schema"),
        ({"$schema": "mine"}, "$.$schema"),
        ({"properties": {"a": {"pattern": "("}}}, "$.properties.a.pattern"),
        ({"enum": {1}}, "not JSON"),
        (nested(150), "more than 100 deep"),
        (nested(5000), "more than 100 deep"),
        ({"description": "x" * 10**6}, "at most 1,000,000"),
    ],
    ids=lambda part: part if isinstance(part, str) else "",
)
def test_a_bad_schema_is_refused_with_its_place_before_any_draft(ask, schema, said):
    result, tier = ask([], schema=schema)
    assert said in result.error and tier.requests == []
    assert said in hive.check("no JSON here", schema=schema).error


def test_a_deep_value_of_a_recursive_union_fails_without_every_branch_being_listed():
    branches = [{"type": "object", "properties": {"of": {"$ref": "#"}, "op": {"const": op}}} for op in "+-*/"]
    value = "x"
    for _ in range(40):
        value = {"of": value, "op": "/"}
    assert hive.check(json.dumps(value), schema={"anyOf": branches}).status == "fail"


def test_a_long_list_still_has_its_fault_placed():
    schema = {"items": {"anyOf": [{"type": "integer"}, {"type": "null"}]}}
    assert hive.check(json.dumps([1] * 9000 + ["x"]), schema=schema).findings[0].path == "$[9000]"
