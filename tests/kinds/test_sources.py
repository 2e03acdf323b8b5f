"""Answers whose values can only come from a source text."""

import datetime
import json
import math
from decimal import Decimal

import pytest
from drafts import said, wandered
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel
from servers import calling, refusal

import hive
from hive.checks.leaves import leaves, written_at
from hive.checks.source.lookup import Lookup, with_words_read
from hive.checks.source.normal import Normal
from hive.core.records import Draft, Passage, Request
from hive.engine.guide import Guide, grammar_for

TEXT, MAYBE = {"type": "string"}, {"type": ["string", "null"]}
NUMBER, DECIMAL = {"type": ["number", "null"]}, {"anyOf": [{"type": "number"}, {"type": "string"}]}
DATE = {"type": ["string", "null"], "format": "date"}
RECEIPT = "Joe's Lamps\n12 High St\nLeeds\n19/10/2018\nDesk lamp 2 10.00\nBulb 2 1.50\nTOTAL RM 1,204.50"
AWKWARD = st.text(
    st.sampled_from([*'ab1 "\\\n\r\t,\0\x7f{}é字я🐝\u2028\u0301']) | st.characters(codec="utf-8"), max_size=30
)
# A copy neither starts nor ends with what cannot be seen.
VISIBLE = AWKWARD.map(str.strip).filter(
    lambda text: text and all(Normal(end).text for end in text[0] + text[-1])
)


def an_object(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


class Item(BaseModel):
    name: str
    quantity: int
    price: float


class Receipt(BaseModel):
    shop: str
    date: datetime.date | None
    items: list[Item]
    total: float


def spans(result, source):
    return {path: field.span and source[slice(*field.span)] for path, field in result.fields.items()}


def test_every_value_has_its_span_and_its_confidence(ask):
    items = [{"name": "Desk lamp", "quantity": 2, "price": 10}, {"name": "Bulb", "quantity": 2, "price": 1.5}]
    reply = json.dumps({"shop": "Joe's Lamps", "date": "2018-10-19", "items": items, "total": 1204.5})
    result, _ = ask([said(reply, Bulb=0.5)], source=RECEIPT, schema=Receipt)
    assert (result.value.date, result.value.total) == (datetime.date(2018, 10, 19), 1204.5)
    assert list(spans(result, RECEIPT).values()) == [
        *("Joe's Lamps", "19/10/2018", "Desk lamp", "2", "10.00", "Bulb", "2", "1.50", "1,204.50")
    ]
    assert result.fields["$.items[1].quantity"].span[0] == RECEIPT.index("2 1.50")
    assert result.confidence == result.fields["$.items[1].name"].confidence == pytest.approx(0.5)
    assert (result.checks_run, result.verified) == (["json", "source"], False)
    assert json.loads(json.dumps(result.to_dict()))["fields"]["$.shop"] == {
        "value": "Joe's Lamps", "span": [0, 11], "confidence": 1, "withheld": False
    }  # fmt: skip


@pytest.mark.parametrize(
    ("field", "value", "holds"),
    [
        (TEXT, "Bulb", True),
        (TEXT, "Bulbs", False),
        (TEXT, "", False),
        (TEXT, "amp", False),
        (TEXT, "201", False),
        (TEXT | {"x-free": True}, "a bulb and a lamp", True),
        ({"enum": ["shop", "cafe"]}, "cafe", True),
        ({"type": "boolean"}, True, True),
        ({"type": "number"}, 1204.5, True),
        ({"type": "number"}, 204.5, False),
        ({"type": "integer"}, 1, False),
        (DATE, "2018-10-19", True),
        (DATE, "2018-10-20", False),
        (DATE, None, True),
        ({"type": "array", "items": TEXT}, ["Leeds", "York"], False),
        ({"type": "object", "additionalProperties": {"type": "number"}}, {"Bulb": 1.5}, True),
        ({"type": "object", "additionalProperties": {"type": "number"}}, {"Fuse": 1.5}, False),
        (
            {
                "anyOf": [
                    an_object(is_={"const": 1}, a=TEXT | {"x-free": True}),
                    an_object(is_={"const": 2}, a=TEXT),
                ]
            },
            {"is_": 2, "a": "York"},
            False,
        ),
    ],
)
def test_check_finds_a_value_that_is_not_in_the_source(field, value, holds):
    report = hive.check(json.dumps({"x": value}), source=RECEIPT, schema=an_object(x=field))
    assert report.status == ("pass" if holds else "fail")
    assert all(finding.check == "source" and finding.path.startswith("$.x") for finding in report.findings)


def test_a_loose_copy_is_served_as_the_source_spells_it():
    report = hive.check('{"at": "12 high st, leeds"}', source=RECEIPT, schema=an_object(at=TEXT))
    assert report.value == json.loads(report.answer) == {"at": "12 High St\nLeeds"}


@given(AWKWARD, VISIBLE, AWKWARD)
def test_any_span_comes_back_exactly_with_offsets_in_characters(before, span, after):
    source = f"{before}; {span} ;{after}"
    report = hive.check(json.dumps({"x": span}), source=source, schema=an_object(x=TEXT))
    assert report.value["x"] == source[slice(*report.fields["$.x"].span)] == span


@settings(max_examples=60)
@given(VISIBLE, st.integers(0, 1000))
def test_the_grammar_allows_only_copies(toy_chat, source, seed):
    number = {"anyOf": [{"type": "number"}, {"const": "none"}]}
    schema = an_object(a=TEXT, n=number, more={"type": "array", "items": TEXT, "maxItems": 2})
    report = hive.check(
        wandered(toy_chat, Request("", 1, schema=schema, source=source), seed, 2000),
        source=source,
        schema=schema,
    )
    assert report.status == "pass" and source[slice(*report.fields["$.a"].span)] == report.value["a"]


@settings(max_examples=60)
@given(VISIBLE)
def test_the_grammar_allows_the_whole_source(toy_chat, source):
    guide = Guide(grammar_for(Request("", 1, schema=TEXT, source=source), toy_chat), toy_chat, "")
    assert all(map(guide.takes, json.dumps(source, ensure_ascii=False).encode())) and guide.is_done


def test_the_grammar_keeps_to_patterns_bounds_and_formats(toy_chat):
    schema = an_object(
        code={"type": "string", "pattern": "^[A-Z]+-\\d+$"},
        mail={"type": "string", "format": "email"},
        n={"type": "integer", "minimum": 10, "maximum": 99},
        day={"type": "string", "format": "date"},
        word={"type": "string", "minLength": 5, "maxLength": 6},
        note={"type": "string", "x-free": True, "pattern": "^z$"},
    )
    source = "Order AB-7 of 3 May 2020: a dozen, for jo@example.org"
    for seed in range(10):
        value = json.loads(wandered(toy_chat, Request("", 1, schema=schema, source=source), seed))
        assert (value["code"], value["n"], value["day"], value["note"]) == ("AB-7", 12, "2020-05-03", "z")
        assert hive.check(json.dumps(value), source=source, schema=schema).status == "pass"


@given(
    st.recursive(
        st.none() | st.integers() | AWKWARD,
        lambda part: st.lists(part) | st.dictionaries(AWKWARD, part),
        max_leaves=8,
    ),
    st.sampled_from([None, 2]),
)
def test_each_leaf_is_found_where_it_is_written(value, indent):
    text = json.dumps(value, indent=indent)
    found = {place: json.loads(text[start:end]) for place, start, end in written_at(text)}
    assert found[()] == value and all(found[place] == leaf for place, leaf in leaves(value))


def test_a_model_that_loops_in_a_list_is_stopped_and_its_repeats_dropped(toy):
    schema = {"type": "array", "items": TEXT, "minItems": 1}
    with hive.Hive(toy, temperature=2) as h:
        results = list(h.map(hive.Task("?", source="ab", schema=schema, seed=seed) for seed in range(12)))
    assert [result.value for result in results] == [["ab"]] * 12
    assert 6 < max(result.usage.completion_tokens for result in results) <= len('["ab", "ab"]')


def test_an_ambiguous_date_is_withheld_and_the_rest_is_served(ask):
    reply, source = said('{"who": "Ann", "on": "2019-01-09"}'), "Ann, 09/01/2019"
    result, _, above = ask([reply], [], source=source, schema=an_object(who=TEXT, on=DATE))
    assert (result.ok, result.value, result.guess["on"]) == (True, {"who": "Ann", "on": None}, "2019-01-09")
    assert result.fields["$.on"].withheld and "2019-01-09 or 2019-09-01" in result.findings[0].message
    assert not above.requests
    needed = an_object(who=TEXT, on=DATE | TEXT)
    assert ask([reply], source=source, schema=needed)[0].verdict == "abstained"
    assert hive.check(reply.text, source=source, schema=needed).status == "fail"
    assert ask([reply], source=source, schema=needed | {"x-date-order": "DMY"})[0].verdict == "accepted"
    assert ask([reply], source=f"{source}, due 31/01/2019", schema=needed)[0].verdict == "accepted"
    assert "'DMY', 'MDY'" in ask([], source=source, schema=needed | {"x-date-order": "UK"})[0].error


def test_a_number_of_two_readings_is_withheld_as_a_date_is(ask):
    reply, schema = said('{"item": "lamps", "n": 1250}'), an_object(item=TEXT, n=NUMBER)
    result, _ = ask([reply], source="1.250 lamps", schema=schema)
    assert (result.value, result.guess["n"]) == ({"item": "lamps", "n": None}, 1250)
    assert "1.25 or 1250" in result.findings[0].message and "x-decimal-mark" in result.findings[0].message
    assert ask([reply], source="1.250 lamps at 3,50", schema=schema)[0].value["n"] == 1250
    assert ask([reply], source="1.250 lamps", schema=schema | {"x-decimal-mark": ","})[0].value["n"] == 1250


@pytest.mark.parametrize("on", [DATE, DATE | TEXT], ids=["null", "left out"])
def test_a_date_is_not_served_as_absent_where_one_cannot_be_read(ask, on):
    reply, schema = said('{"who": "Ann", "on": null}'), {"properties": {"who": TEXT, "on": on}}
    result, _ = ask([reply], source="Ann, 21 Aralık 2024", schema=schema)
    assert (result.verdict, result.value["who"], result.fields["$.on"].withheld) == ("escalated", "Ann", True)
    assert "21 Aralık 2024" in result.findings[0].message
    assert ask([reply], source="Ann, 12 lamps", schema=schema)[0].verdict == "accepted"


@pytest.mark.parametrize(
    ("source", "given", "holds"),
    [
        ("Total 1,204.50", "1204.50", True),
        ("Total 1.204,50 €", "1204.5", True),
        ("Total 1,204.50", "204.50", False),
        ("Total 45.10-", "-45.10", True),
        ("Total 45.10-", "45.10", False),
        ("Total 1.250 and 3,50", "1.250", False),
        ("Total 0.12345678901234567890123", "0.12345678901234567890123", True),
    ],
)
def test_a_decimal_in_quotation_marks_is_looked_up_as_a_number(ask, source, given, holds):
    class Bill(BaseModel):
        total: Decimal

    result, _ = ask([json.dumps({"total": given})], source=source, schema=Bill, settings={"repairs": 0})
    assert (result.ok and str(result.value.total)) == (holds and given)


@pytest.mark.parametrize(
    ("field", "source", "allowed", "refused"),
    [
        (NUMBER, "Sum: (12,50 €)", [-12.5, 12.5], [12]),
        (NUMBER | {"minimum": 0}, "Sum: -130", [], [130, -130]),
        (NUMBER, "Lamp ($12.50)", [-12.5, 12.5], []),  # so that no model is forced into a wrong sign
        (NUMBER, "1.250 and 3,50", [1250], [1.25]),
        (TEXT, "O’Neil’s ﬁr\u00adm", ["O’Neil’s ﬁr\u00adm", "O'Neil's firm"], ["m", "ﬁr"]),
        (TEXT | {"format": "email"}, "To oﬃce@example.org", ["office@example.org"], ["ce@example.org"]),
        (DATE, "21  DECEMBRE  2024", ["2024-12-21"], []),
    ],
)
def test_the_grammar_allows_what_the_source_can_be_read_to_hold(toy_chat, field, source, allowed, refused):
    grammar = grammar_for(Request("", 1, schema=an_object(x=field), source=source), toy_chat)

    def is_allowed(value):
        return all(
            map(Guide(grammar, toy_chat, "").takes, json.dumps({"x": value}, ensure_ascii=False).encode())
        )

    assert list(filter(is_allowed, allowed + refused)) == allowed


@pytest.mark.parametrize(
    ("field", "source", "written", "served"),
    [
        (NUMBER, "Qty 4\nTotal 45.10-", 45.1, -45.1),
        (NUMBER, "Total: (12,50 €)", 12.5, -12.5),
        (NUMBER, "Lamp 45.10\nTotal 45.10-", 45.1, -45.1),
        (NUMBER, "Total 45.10\nCash 45.10-", 45.1, 45.1),
        (TEXT, "Total: -kr 349,00", "349,00", "-kr 349,00"),
        (DECIMAL, "Total 1,204.50", "1,204.50", 1204.5),
        (DECIMAL, "Total 1.250 and 3,50", "1.250", 1250),
        (DECIMAL, "Total -45.10", "45.10", -45.1),
    ],
)
def test_a_model_that_is_held_to_the_source_points_at_digits_and_gets_their_value(
    field, source, written, served
):
    lookup = Lookup({"total": written}, an_object(total=field), source, is_held=True)
    assert (lookup.value, lookup.misses) == ({"total": served}, {})


def test_a_local_model_never_serves_a_number_without_its_sign(toy):
    tasks = (
        hive.Task("?", source="4.50-\n(7.50)", schema=an_object(x={"type": "number"}), seed=n)
        for n in range(8)
    )
    with hive.Hive(toy, temperature=2) as h:
        assert {result.value["x"] for result in h.map(tasks) if result.ok} == {-4.5, -7.5}


def test_an_endpoint_is_told_of_the_sign_that_it_dropped(endpoint):
    server = endpoint('{"x": 130}', '{"x": -130}')
    with hive.Hive(server.url) as h:
        result = h.ask("?", source="Balance: -130", schema=an_object(x=NUMBER))
    assert (result.verdict, result.value) == ("accepted_repaired", {"x": -130})
    assert "which has -130" in server.bodies[1]["messages"][-1]["content"]


@pytest.mark.parametrize(
    ("field", "typed", "source", "meant"),
    [
        (NUMBER, "45.10-", "", -45.1),
        (NUMBER, "−kr\u00a0349,00", "", -349),
        (NUMBER, "(12,50 €)", "", -12.5),
        (NUMBER, "1.250", "1.250 and 3,50", 1250),
        (NUMBER, "1.250", "1.250", "1.250"),
        (DECIMAL, "RM 1,204.50", "", 1204.5),
        (DECIMAL, "1204.50", "", "1204.50"),
        (DATE, "21  DECEMBRE 2024", "", "2024-12-21"),
        (TEXT, "45.10-", "", "45.10-"),
    ],
)
def test_what_a_person_types_is_read_as_the_source_is(field, typed, source, meant):
    assert with_words_read({"x": typed}, an_object(x=field), source) == {"x": meant}


@pytest.mark.parametrize(
    ("asked", "argument", "is_given"),
    [
        ("Set it to −5", -5, True),
        ("Set it to −5", 5, False),
        ("Set 1.250", 1250, False),
        ("O’Neil", "O'Neil", True),
    ],
)
def test_an_argument_is_looked_up_in_the_conversation_by_the_same_rules(endpoint, asked, argument, is_given):
    tools = [{"type": "function", "function": {"name": "set", "parameters": an_object(to=True)}}]
    with hive.Hive(endpoint(calling("set", to=argument)).url) as h:
        assert h.ask(asked, tools=tools).fields["$[0].arguments.to"].confidence == (0.5 if is_given else 0.25)


def test_min_confidence_withholds_single_fields_where_the_schema_allows(ask):
    reply, more = said('{"a": "Leeds", "b": "Bulb"}', Leeds=0.9, Bulb=0.2), {"source": RECEIPT}
    result, _ = ask([reply], schema=an_object(a=TEXT, b=MAYBE), settings={"min_confidence": 0.5}, **more)
    assert (result.value, result.guess["b"]) == ({"a": "Leeds", "b": None}, "Bulb")
    assert [f.withheld for f in result.fields.values()] == [
        False,
        True,
    ] and result.confidence == pytest.approx(0.9)
    for schema, least in ((an_object(a=TEXT, b=TEXT), 0.5), (an_object(a=MAYBE, b=MAYBE), 0.95)):
        result, _ = ask([reply], schema=schema, min_confidence=least, **more)
        assert (result.verdict, result.value, result.guess["a"]) == ("abstained", None, "Leeds")


def test_fields_that_claim_the_same_words_share_their_confidence(ask):
    pieces = ('{"a": ', '"Leeds"', ', "b": ', '"Leeds"', ', "c": ', '"Leeds"', ', "d": "12 High St, Leeds"}')
    reply = Draft("".join(pieces), pieces=pieces, logprobs=tuple(map(math.log, [1, 0.6, 1, 0.2, 1, 0.2, 1])))
    result, _ = ask([reply], source=RECEIPT, schema=an_object(a=MAYBE, b=MAYBE, c=TEXT, d=MAYBE))
    assert result.value == {"a": "Leeds", "b": None, "c": "Leeds", "d": "12 High St\nLeeds"}
    assert [field.confidence for field in result.fields.values()] == pytest.approx([0.36, 0.8, 0.04, 1])


def test_equal_line_items_are_kept_where_the_source_has_each(ask):
    source, item = (
        "In USD\n1 Tea 2.50\n1 Tea 2.50",
        {"n": 1, "name": "Tea", "price": 2.5, "sum": 2.5, "in": "USD"},
    )
    result, _ = ask(
        [json.dumps([item] * 3)],
        source=source,
        schema={"type": "array"} | {"items": an_object(**dict.fromkeys(item, True))},
    )
    assert result.value == [item] * 2 and result.fields["$[0].sum"].span == result.fields["$[0].price"].span


def test_a_default_of_pydantic_shows_as_a_field_without_a_span(ask):
    class Order(BaseModel):
        item: str
        quantity: int = 1

    result, _ = ask(['{"item": "Bulb", "quantity": null}'], source=RECEIPT, schema=Order)
    assert (
        result.value.quantity == result.fields["$.quantity"].value == 1
        and not result.fields["$.quantity"].span
    )


def test_a_time_needs_no_zone_that_the_source_lacks():
    schema = an_object(at={"type": "string", "format": "date-time"})
    statuses = [
        hive.check(json.dumps({"at": at}), source="3 May 2020 10:30", schema=schema).status
        for at in ("2020-05-03T10:30:00", "2020-05-03T10:30:00Z", "May")
    ]
    assert statuses == ["pass", "fail", "fail"]


@pytest.mark.parametrize(
    "decision", [hive.Decision("keep"), hive.Decision("answer", '{"who": "Ann", "on": "2019-01-09"}')]
)
def test_a_person_settles_a_withheld_field(ask, decision):
    reply, cases = said('{"who": "Ann", "on": "2019-01-09"}', Ann=0.6), []
    settings = {"human": lambda case: cases.append(case) or decision}
    result, _ = ask(
        [reply],
        source="Ann, 09/01/2019",
        schema=an_object(who=TEXT, on=DATE),
        min_confidence=0.5,
        settings=settings,
    )
    assert (len(cases), result.value["on"], result.fields["$.on"].withheld) == (1, "2019-01-09", False)


def test_pieces_are_joined_without_mixing_two_things(ask):
    def read(request):
        is_first = "Ann" in request.source
        by = {"name": "Ann", "phone": None} if is_first else {"name": "Bob", "phone": "555"}
        return said(json.dumps({"by": by, "urgent": is_first, "tags": ["legal"]}), true=0.9)

    tags = {"type": "array", "items": {"enum": ["legal"]}}
    schema = an_object(by=an_object(name=MAYBE, phone=MAYBE), urgent={"type": "boolean"}, tags=tags)
    result, _ = ask(read, source=f"Ann {'filler ' * 3000} Bob 555", schema=schema)
    assert result.value == {"by": {"name": "Bob", "phone": "555"}, "urgent": True, "tags": ["legal"]}


def test_a_grammar_that_gives_out_has_its_source_cut(toy, monkeypatch):
    from llguidance import LLParserLimits

    monkeypatch.setattr("hive.engine.guide.LIMITS", LLParserLimits(step_lexer_fuel=1))
    with hive.Hive(toy) as h:
        result = h.ask("?", source=RECEIPT * 3, schema=an_object(a=TEXT), max_tokens=16)
    assert "too long for a grammar" in result.error


def test_a_blank_source_gives_no_value(toy):
    with hive.Hive(toy) as h:
        result = h.ask("?", source=" ", schema=an_object(a=TEXT))
    assert (result.ok, result.guess) == (False, {"a": None})


def test_a_field_that_may_be_left_out_is_left_out_if_it_is_absent(ask):
    schema = {"type": "object", "properties": {"a": TEXT, "b": TEXT, "c": MAYBE}}
    result, _ = ask([said('{"a": "Leeds", "b": null, "c": ""}', null=0.7)], source=RECEIPT, schema=schema)
    assert result.value == {"a": "Leeds", "c": None} and result.fields["$.b"].confidence == pytest.approx(0.7)


def test_only_doubtful_fields_go_up_the_ladder(ask):
    schema = an_object(shop=TEXT, town=TEXT, item=TEXT)
    first = said('{"shop": "Lamps", "town": "High St", "item": "Bulb"}', Lamps=0.8, High=0.1, Bulb=0.3)
    second = said('{"town": "Leeds", "item": "Bulb"}', Leeds=0.9, Bulb=0.5)
    result, _, above = ask([first], [second], source=RECEIPT, schema=schema)
    [request] = above.requests
    assert (
        list(request.schema["properties"]) == ["town", "item"] and "shop" not in request.prompt[-1]["content"]
    )
    assert result.value == {"shop": "Lamps", "town": "Leeds", "item": "Bulb"}
    assert [field.confidence for field in result.fields.values()] == pytest.approx([0.8, 0.9, 0.65])
    assert not ask([said(first.text)], [], source=RECEIPT, schema=schema)[2].requests


def test_an_endpoint_is_asked_again_only_for_what_it_invented(endpoint):
    server = endpoint(
        '{"town": "York", "item": "Bulb"}', '{"town": "Leeds"}', '{"town": "York", "item": "Bulb"}'
    )
    task = hive.Task("?", source=RECEIPT, schema=an_object(town=TEXT, item=TEXT))
    with hive.Hive(server.url) as h:
        mended, stubborn = h.ask(task), h.ask(task)
    assert (mended.verdict, mended.value) == ("accepted_repaired", {"town": "Leeds", "item": "Bulb"})
    assert server.bodies[1]["response_format"]["json_schema"]["schema"]["required"] == ["town"]
    assert "York" in server.bodies[1]["messages"][-1]["content"] and mended.confidence is None
    assert (stubborn.ok, stubborn.findings[0].path, stubborn.fields["$.town"].span) == (False, "$.town", None)


def test_a_source_that_is_too_long_is_read_in_pieces(endpoint):
    lines = [f"item{chr(97 + n % 26)}{chr(97 + n // 26)} costs 5" for n in range(200)]
    source = "\n".join([*lines, "Signed, Ann"])

    def read(body):
        if len(text := body["messages"][-1]["content"]) > 1200:
            return refusal("This model's maximum context length is 300 tokens")
        items = [{"name": line.split()[0], "cost": 5} for line in lines if line in text]
        return json.dumps({"items": items, "by": "Ann" if "Ann" in text else None})

    schema = an_object(
        items={"type": "array", "items": an_object(name=TEXT, cost={"type": "integer"})}, by=TEXT
    )
    with hive.Hive(endpoint(read).url) as h:
        result = h.ask("?", source=source, schema=schema)
    assert [item["name"] for item in result.value["items"]] == [line.split()[0] for line in lines]
    assert spans(result, source)["$.by"] == result.value["by"] == "Ann"
    assert result.fields["$.items[199].cost"].span[0] == source.rindex("5")


def test_a_piece_follows_the_decimal_mark_of_the_whole_source(ask):
    def read(request):
        return json.dumps({"n": 1.25 if "1,250" in request.source else None})

    result, tier = ask(read, source=f"1,250 kg {'filler ' * 3000} at 3,50", schema=an_object(n=NUMBER))
    assert result.value == {"n": 1.25} and tier.requests[0].schema["x-decimal-mark"] == ","


def test_a_local_model_reads_a_source_of_several_contexts(toy):
    source, schema = "word " * 400 + "42", an_object(n={"type": "integer"})
    with hive.Hive(toy, context=700) as h:
        result = h.ask("?", source=source, schema=schema)
        hopeless = h.ask("?" * 700, source=source, schema=schema)
    assert result.usage.prompt_tokens > len(source) and "context" in hopeless.error
    assert result.error is None and list(result.fields) == ["$.n"]


def test_fields_come_back_from_the_cache_and_another_source_misses(script, tmp_path):
    [tier] = script(lambda _: said('{"a": "Leeds"}', Leeds=0.6))
    with hive.Hive(cache=tmp_path / "cache.db") as h:
        first, again, other = (
            h.ask("?", source=s, schema=an_object(a=TEXT)) for s in (RECEIPT, RECEIPT, "Leeds")
        )
    assert again.cached and again.fields == first.fields and not other.cached and len(tier.requests) == 2


def test_without_a_schema_the_answer_is_one_span(ask):
    result, _ = ask(["leeds"], source=RECEIPT)
    assert result.answer == result.value == spans(result, RECEIPT)["$"] == "Leeds"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"source": "a" * 1_000_001}, "at most 1,000,000"),
        ({"source": b"bytes"}, "source must be text"),
        ({"source": "a", "kind": "number"}, "must be extract"),
        ({"kind": "extract"}, "source must be text"),
    ],
)
def test_a_bad_source_is_refused_at_once(options, words):
    with pytest.raises(hive.HiveError, match=words):
        hive.Task("?", **options)


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("It says “refunds take … ten days.”", "pass"),
        ('It says "the firm\'s fee is -5".', "pass"),
        ('It says "5 at most".', "fail"),
        ('It says "refunds take two weeks".', "fail"),
        ('It is "quick", as `print("a b c")` shows.', "unknown"),
    ],
)
def test_what_an_answer_quotes_must_be_in_its_passages(ask, reply, status):
    passages = [
        Passage("a.md", (1, 2), "Refunds take up to\n**ten** days. The ﬁrm’s\u00a0fee is −5 at most.")
    ]
    assert ask([reply], passages=passages, settings={"repairs": 0})[0].status == status


def test_the_real_model_copies_line_items(smol):
    with hive.Hive(smol[0]) as h:
        result = h.ask("Read this receipt.", source=RECEIPT, schema=Receipt)
    assert result.ok and result.value.shop in RECEIPT
    assert all(0 <= field.confidence <= 1 for field in result.fields.values())
    assert all(item.name in RECEIPT for item in result.value.items)
