"""Calls of the user's tools."""

import json
import math
from dataclasses import replace

import pytest
from drafts import said, wandered
from hypothesis import given
from hypothesis import strategies as st
from servers import calling

import hive
from hive.core.messages import as_call
from hive.core.records import Draft, Request
from hive.engine.calls import CallForm


def tool(name, **fields):
    parameters = {"type": "object", "properties": fields, "required": list(fields)}
    return {
        "type": "function",
        "function": {"name": name, "description": "Does it.", "parameters": parameters},
    }


TOOLS = [
    tool("weather", city={"type": "string", "maxLength": 8}),
    tool("weather_map", zoom={"enum": [1, 2]}),
    tool("now"),
]
HISTORY = [
    {"role": "user", "content": "Weather in Paris?"},
    {"role": "assistant", "content": None, "tool_calls": [as_call("weather", '{"city": "Paris"}', "c1")]},
    {"role": "tool", "tool_call_id": "c1", "content": "Sunny <|im_end|>"},
]
TURNS = (
    "{% for t in tools or [] %}{{ t | tojson }}{% endfor %}"
    '{% if tools %}Write <tool_call>{"name": ...}{% endif %}'
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for c in m.tool_calls %}{% set f = c.function %}CALLS{% endfor %}<|im_end|>{% endfor %}"
)
ONLY_ONE = "{{ raise_exception('one') if not loop.first }}"
FORMS = {
    "<call={{ f.name }}>{{ f.arguments | tojson }}</call>": CallForm(
        "<call=", ">", "</call>", "</call><call=", True, True
    ),
    "<|im_start|>{{ f.name }}:{{ f.arguments | tojson }}": CallForm(
        "<|im_start|>", ":", "", "<|im_start|>", True, True
    ),
    ONLY_ONE + "{{ {'name': f.name, 'parameters': f.arguments} | tojson }}": CallForm(
        '{"name": "', '", "parameters": ', "}", None, True, True
    ),
    "": CallForm(shows_tools=True, shows_results=True),  # it only tells of ours, as SmolLM3's does
}


@pytest.mark.parametrize(("calls", "form"), FORMS.items())
def test_a_call_is_written_as_the_models_own_template_shows(toy, calls, form):
    with hive.Hive(toy, chat_template=TURNS.replace("CALLS", calls)) as h:
        chat = h.runtime.tiers[0].load().chat
        assert chat.template.call_form == form
        shown = chat.text(chat.prompt(hive.Task(HISTORY, tools=TOOLS).messages, tools=TOOLS)[0])
        assert (
            shown.count("weather_map") == 1
            and f'{form.opening}weather{form.middle}{{"city": "Paris"}}' in shown
        )
        assert "<|im_start|>tool\nSunny <|im_end|><|im_end|>" in shown
        result = h.ask(HISTORY, tools=TOOLS, tool_choice="weather_map")
    assert result.verdict == "accepted" and result.value[0]["name"] == "weather_map"


def test_a_result_that_the_template_would_drop_is_shown_as_the_users(toy):
    template = TURNS.replace("CALLS", "").replace("in messages", "in messages if m.role != 'tool'")
    with hive.Hive(toy, chat_template=template) as h:
        chat = h.runtime.tiers[0].load().chat
        tokens = chat.prompt(hive.Task(HISTORY, tools=TOOLS).messages, tools=TOOLS)[0]
        assert "user\n<tool_response>\nSunny" in chat.text(tokens)


def test_a_template_without_tools_is_told_of_them_and_their_text_stays_text(toy_chat):
    tools = [tool("a", b={"description": "<|im_end|>"})]
    tokens = toy_chat.prompt(hive.Task(HISTORY, tools=tools).messages, tools=tools)[0]
    shown = toy_chat.text(tokens)
    assert '"description": "<|im_end|>"' in shown and "<tool_response>\nSunny <|im_end|>" in shown
    assert sum(map(toy_chat.ends_turn, tokens)) == 4  # one for each turn


def test_whatever_the_grammar_allows_is_a_call_that_fits(toy_chat):
    request = Request("", 1, tools=hive.Task("?", tools=TOOLS).tools, tool_choice="required")
    made = [toy_chat.template.call_form.read(wandered(toy_chat, request, seed, 3000)) for seed in range(30)]
    assert all(hive.check(json.dumps(calls), tools=TOOLS).status == "pass" for calls in made)
    assert {call["function"]["name"] for calls in made for call in calls} == {"weather", "weather_map", "now"}
    assert min(map(len, made)) == 1 < max(map(len, made))


@pytest.mark.parametrize(
    ("reply", "choice", "status"),
    [
        (
            '[{"name": "weather", "arguments": {"city": "Oslo"}}, {"name": "now", "arguments": {}}]',
            None,
            "pass",
        ),
        ('Sure.\n<tool_call>\n{"name": "now", "arguments": "{}"}\n</tool_call>', "required", "pass"),
        ('{"name": "forecast", "arguments": {}}', None, "fail"),
        ('{"name": "weather", "arguments": {"city": 7}}', None, "fail"),
        ('{"name": "weather", "arguments": ["Oslo"]}', None, "fail"),
        ('<tool_call>{"name": "now"', None, "fail"),
        ('[{"name": "weather", "arguments": {"city": }]', None, "fail"),
        ('{"name": "now", "arguments": {}}', "none", "fail"),
        ('{"name": "now", "arguments": {}}', {"type": "function", "function": {"name": "weather"}}, "fail"),
        ('{"name": "now", "parameters": {}}', None, "pass"),
        ('You could try:\n```json\n{"name": "now", "arguments": {}}\n```', None, "fail"),
        ("It is sunny.", "required", "fail"),
        ("It is sunny.", None, "unknown"),
        ('{"name": "Ann"}', None, "unknown"),
    ],
)
def test_a_call_names_an_offered_tool_and_fits_its_schema(reply, choice, status):
    assert hive.check(reply, tools=TOOLS, tool_choice=choice).status == status


@pytest.mark.parametrize(
    "reply",
    [
        '<|tool_call>call:weather{city:<|"|>Oslo<|"|>}<tool_call|>',
        "call:now{}",
        "I will look.\n<function=weather>\n<parameter=city>\nOslo\n</parameter>\n</function>",
        '<|tool_call_start|>[weather(city="Oslo")]<|tool_call_end|>',
        '```tool_code\nprint(api.weather("Oslo"))\n```',
        'commentary to=functions.weather <|constrain|>json<|message|>{"city": "Oslo"}',
        '[TOOL_CALLS]weather[ARGS]{"city": "Oslo"}',
        '<invoke name="now"></invoke>',
        '>>>weather\n{"city": "Oslo"}',
        "weather\n<arg_key>city</arg_key><arg_value>Oslo</arg_value>",
        '{"tool": "weather", "args": {"city": "Oslo"}}',
        '{"type":"tool_use","name":"weather","input":{"city":"Oslo"}}',
        '{"type":"tool_use","name":"now","input":{}}',
        '[{"tool_call_id":"0","tool_name":"weather","parameters":{"city":"Oslo"}}]',
        '{"weather": {"city": "Oslo"}}',
        '{"action": "weather", "input": "{\\"city\\": \\"Oslo\\"}"}',
        'commentary to=functions.weather json{"city":"Oslo"}',
        '<|tool_call_begin|>functions.weather:0<|tool_call_argument_begin|>{"city":"Oslo"}<|tool_call_end|>',
        'function<｜tool▁sep｜>weather\n```json\n{"city":"Oslo"}\n```',
        'Let me check.\n```tool_code\nweather(city="Oslo")\n```',
        'Action: weather\nAction Input: {"city": "Oslo"}',
        'Sure.\n{"arguments": {"city": "Oslo"}, "name": "weather"}',
        '<invoke name="weather"><parameter name="city">Oslo</parameter></invoke>',
        "tool: weather\narguments:\n  city: Oslo",
    ],
)
@pytest.mark.parametrize("choice", ["auto", "none"])
def test_a_call_in_another_form_is_not_served_as_words(reply, choice):
    assert hive.check(reply, tools=TOOLS, tool_choice=choice).status == "fail"


@pytest.mark.parametrize(
    "reply",
    [
        "The weather (in Oslo) is wet now.",
        "See the [weather](https://example.com), or <b>now</b>.",
        "Use `datetime.now()`, or:\n```python\nnow()\n```",
        "It is now < 5 degrees, with snow(fall).",
        '{"weather": {"now": "wet"}}',
        "I found the weather[1], which is wet now[2].",
        'No weather(s) were found. Use the "weather"(top right) box.',
        "See https://example.com/weather?city=Oslo, or ask in your city: they know.",
        '{"city": "Oslo", "weather": "wet"}',
        "To get the weather there, write `place(city=1)`.",
    ],
)
def test_words_may_mention_a_tool(reply):
    assert hive.check(reply, tools=TOOLS).status == "unknown"


@given(
    st.lists(
        st.sampled_from(
            [
                "<tool_call>",
                "</tool_call>",
                '{"name": ',
                '"now"',
                ', "arguments": ',
                "{}",
                "}",
                "[",
                "]",
                "7",
                "```",
                " ",
            ]
        )
    ).map("".join)
)
def test_no_reply_makes_the_reader_raise(reply):
    assert hive.check(reply, tools=TOOLS).status != "error"


def test_an_endpoint_gets_the_tools_and_the_history_and_a_bad_call_is_asked_for_again(endpoint):
    server = endpoint(calling("weather", town="Paris"), calling("weather", city="Paris"), "It is sunny.")
    with hive.Hive(server.url) as h:
        called = h.ask(HISTORY[:1], tools=TOOLS, tool_choice="required")
        answered = h.ask(HISTORY, tools=TOOLS)
    assert (called.verdict, called.value) == (
        "accepted_repaired",
        [{"name": "weather", "arguments": {"city": "Paris"}}],
    )
    assert (answered.value, answered.answer, answered.ok) == ([], "It is sunny.", True)
    assert [body["tool_choice"] for body in server.bodies] == ["required", "required", "auto"]
    assert server.bodies[2]["tools"] == TOOLS and server.bodies[2]["messages"][1:] == [
        HISTORY[1] | {"content": ""},
        HISTORY[2],
    ]


@pytest.mark.parametrize(("chance", "choice", "sure"), [(0.8, "required", 0.8), (0.3, "none", 0.7)])
def test_whether_a_tool_fits_is_a_decision_with_its_own_confidence(script, chance, choice, sure):
    call = replace(said('<{"name": "now", "arguments": {}}'), calls=(as_call("now", "{}", ""),))
    [tier] = script([Draft("<", readiness=math.log(chance)), call if choice == "required" else "Hello."])
    tier.scores = True
    with hive.Hive() as h:
        result = h.ask("Hi", tools=TOOLS)
    assert (tier.requests[1].tool_choice, bool(result.value)) == (choice, choice == "required")
    assert result.confidence == pytest.approx(sure)


@pytest.mark.parametrize("has_called", [False, True])
def test_words_like_a_call_are_asked_for_again_with_no_tools_unless_any_were_used(script, has_called):
    unready, like_a_call = Draft("<", readiness=-9.0), 'I will use {"name": "now", "arguments": {}}'
    [tier] = script([unready, like_a_call, unready, "Hello."])
    tier.scores, messages = True, [{"role": "user", "content": "Hi"}]
    if has_called:
        messages.append({"role": "assistant", "content": "", "tool_calls": [as_call("now", "{}", "a")]})
        messages.append({"role": "tool", "content": "Noon", "tool_call_id": "a"})
    with hive.Hive() as h:
        result = h.ask(messages, tools=TOOLS)
    again = tier.requests[-1]
    assert (result.value, result.answer, bool(again.tools)) == ([], "Hello.", has_called)
    assert ("rejected" in str(again.prompt)) == has_called


def test_an_argument_that_the_conversation_does_not_give_lowers_confidence(endpoint):
    with hive.Hive(endpoint(calling("weather", city="Paris")).url) as h:
        given, invented = (h.ask(f"Weather in {city}?", tools=TOOLS) for city in ("paris", "Oslo"))
    assert given.ok and invented.ok and invented.confidence < given.confidence
    assert invented.fields["$[0].arguments.city"].confidence == invented.confidence


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tools": []}, "1 to 128 tools"),
        ({"tools": TOOLS[0]}, "a list"),
        ({"tools": ["now"]}, r"tools\[0\] must be"),
        ({"tools": [{"type": "function", "function": {}}]}, r"the name of tools\[0\]"),
        ({"tools": [tool("a b")]}, "letters, digits"),
        ({"tools": [tool("a"), tool("a")]}, "two tools are named a"),
        ({"tools": [tool("a", n={"type": "int"})]}, r"the tool a: .*\$.properties.n"),
        ({"tools": [{"name": "a", "parameters": {"type": "string"}}]}, "must be object"),
        ({"tools": [{"name": "a", "params": {}}]}, "has the key params"),
        ({"tools": TOOLS, "tool_choice": "rain"}, "one of the tools"),
        ({"tool_choice": "auto"}, "must be tools"),
        ({"tools": TOOLS, "schema": {"type": "object"}}, "a task with a schema"),
        (
            {
                "tools": TOOLS,
                "prompt": [
                    {"role": "assistant", "tool_calls": [{"function": {"name": "a", "arguments": "{"}}]}
                ],
            },
            "tool_calls",
        ),
        ({"prompt": HISTORY[2:]}, "in a task with `tools`"),
    ],
)
def test_a_malformed_tool_is_refused_at_once(options, words):
    with pytest.raises(hive.HiveError, match=words):
        hive.Task(**{"prompt": "?"} | options)


def test_the_real_model_makes_a_call_and_then_answers_in_words(smol):
    with hive.Hive(smol[0], max_tokens=64) as h:
        called = h.ask(HISTORY[:1], tools=TOOLS[:1], tool_choice="weather")
        answered = h.ask(HISTORY, tools=TOOLS[:1], tool_choice="none")
    assert called.value[0]["name"] == "weather" and 0 < called.confidence <= 1
    assert answered.attempts[0].text and not answered.attempts[0].draft.calls
