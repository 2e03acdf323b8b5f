"""Which requests are calls, and which calls are of one family."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hive.proxy.calls import PLAIN, call_of, earlier_reply, instruction_of, schema_of

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
SCHEMA = {"type": "object", "properties": {"b": {"type": "string"}, "a": {"type": "string"}}}
FUNCTION = {"name": "f", "parameters": SCHEMA}
TOOL, FLAT = {"type": "function", "function": FUNCTION}, {"type": "function", **FUNCTION}
OTHER = {"type": "function", "function": {"name": "g"}}
IMAGE = {"type": "image_url", "image_url": {"url": "data:,"}}


def said(role, content):
    return {"role": role, "content": content}


def parts(*texts, kind="text"):
    return [{"type": kind, "text": text} for text in texts]


def chat(content="text", earlier=(), **more):
    body = {"model": "m", "messages": [*earlier, said("user", content)]} | more
    return call_of(CHAT, json.dumps(body).encode())


def response(given="text", **more):
    return call_of(RESPONSES, json.dumps({"model": "m", "input": given} | more).encode())


@pytest.mark.parametrize(
    "make",
    [
        chat,
        lambda text: chat(parts(text), [said("user", "shot"), said("assistant", "yes")]),
        response,
        lambda text: response([said("user", parts(text, kind="input_text"))]),
    ],
)
def test_only_the_last_text_varies_in_a_family(make):
    one, other = make("première"), make("second")
    assert (one.text, one.family, one.frame) == ("première", other.family, other.frame)


def test_what_has_no_bearing_on_the_answer_is_not_in_the_frame():
    call = chat(
        stream=True, stream_options={"include_usage": True}, user="u", metadata={"a": "b"}, store=False
    )
    assert (call.family, call.is_streamed, call.streams_usage) == (chat().family, True, True)
    assert chat(seed=1, top_p=1).family == chat(top_p=1, seed=1).family


def test_all_else_makes_another_family():
    reordered = SCHEMA | {"properties": dict(reversed(SCHEMA["properties"].items()))}
    calls = [chat(), response(), chat(model="n"), chat(temperature=0), chat(unheard_of=1), chat(n=1)]
    calls += [chat(earlier=[said("system", text)]) for text in "ab"]
    calls += [chat(response_format={"json_schema": {"schema": schema}}) for schema in (SCHEMA, reordered)]
    assert len({call.family for call in calls}) == len(calls)


def test_what_a_local_reply_could_not_stand_in_for_is_no_call():
    calls = [
        *(chat([IMAGE]), chat(parts("a", "b")), chat(None), chat(earlier=[said("user", [IMAGE])])),
        *(chat(messages=[]), chat(messages=[said("user", "a"), said("assistant", "b")]), chat(messages="a")),
        *(chat(n=2), chat(logprobs=True), chat(store=True), chat(modalities=["audio"]), chat(stream="yes")),
        *(chat(tools=[TOOL]), chat(tools=[TOOL, OTHER], tool_choice="required"), chat(functions=[FUNCTION])),
        *(chat(tools=[TOOL], tool_choice=OTHER), chat("\ud800"), chat(top_p=float("nan"))),
        *(response(background=True), response(conversation="c"), response(previous_response_id="r")),
        *(response(prompt={"id": "p"}), response(include=["x"]), response(reasoning={"summary": "auto"})),
        response(tools=[{"type": "web_search"}], tool_choice="required"),
        response([{"type": "item_reference", "id": "i"}, said("user", "a")]),
        *(call_of("/v1/completions", b'{"input": "a"}'), call_of(CHAT, b"[" * 100_000), call_of(CHAT, b"[]")),
    ]
    assert calls == [None] * len(calls)


def test_a_key_in_the_body_is_never_kept():
    assert chat(api_key="sk-a") is chat(sources=[{"headers": {"Authorization": "sk-a"}}]) is None
    keyed = {"json_schema": {"schema": {"properties": {"key": {"type": "string"}}}}}
    assert chat(earlier=[said("system", '{"key":"a"}')], prompt_cache_key="k", response_format=keyed)


def test_the_instruction_is_the_system_and_developer_text():
    earlier = [said("system", "a"), said("user", "shot"), said("developer", parts("b", "c"))]
    assert instruction_of(chat(earlier=earlier)) == "a\n\nb\n\nc"
    assert instruction_of(response([said("system", "b"), said("user", "x")], instructions="a")) == "a\n\nb"
    assert instruction_of(response()) == ""


def test_the_schema_is_the_formats_or_the_forced_functions():
    calls = [
        chat(response_format={"type": "json_schema", "json_schema": {"name": "n", "schema": SCHEMA}}),
        chat(tools=[OTHER, TOOL], tool_choice={"type": "function", "function": {"name": "f"}}),
        chat(tools=[TOOL], tool_choice="required"),
        response(text={"format": {"type": "json_schema", "schema": SCHEMA}}),
        response(tools=[FLAT], tool_choice={"type": "function", "name": "f"}),
    ]
    assert list(map(schema_of, calls)) == [SCHEMA] * len(calls)
    assert schema_of(chat(response_format={"type": "json_object"})) is None


NAMES = st.sampled_from(
    [*PLAIN, "tools", "tool_choice", "type", "function", "name", "role", "content", "text", "stream_options"]
)
LEAVES = st.sampled_from([None, True, 0, 1, "", "user", "system", "text", "function", "required", TOOL])
VALUES = st.recursive(LEAVES, lambda own: st.lists(own, max_size=2) | st.dictionaries(NAMES, own, max_size=3))


@settings(max_examples=60)
@given(st.dictionaries(NAMES, VALUES, max_size=2), st.lists(VALUES, max_size=1))
def test_no_body_makes_it_raise(more, earlier):
    for call in filter(
        None, [chat(earlier=earlier, **more), response([*earlier, said("user", "text")], **more)]
    ):
        assert call.text == "text" and isinstance(instruction_of(call), str)
        assert isinstance(schema_of(call), dict | None)
    assert isinstance(earlier_reply(RESPONSES, json.dumps(more).encode()), str | None)
