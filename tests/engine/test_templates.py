"""Small templates in the shapes of real ones, on vocabularies whose marks llama.cpp calls user-defined."""

import json
import re
from datetime import datetime
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from toys import FIRST_ADDED, adding_tokens, write_parrot

import hive
from heads import save
from hive.core.interfaces import single
from hive.core.messages import as_call, as_messages
from hive.core.records import Request
from hive.engine.chat import Chat
from hive.engine.guide import Grammar, Guide
from hive.engine.local import LocalTier
from hive.judge.head import Binding, Head
from hive.judge.prompts import SUFFIX
from hive.models.llama import api, load_model, tokenize
from hive.models.store import fetch
from hive.offline import learn

OFFERED = "{% for t in tools or [] %}(own offer of {{ t.function.name }}){% endfor %}"
CHANNELS = OFFERED + (
    "{% for m in messages if m.role != 'system' or m == messages[0] %}"
    "{% if m.thinking %}<|start|>assistant<|channel|>analysis<|message|>{{ m.thinking }}<|end|>{% endif %}"
    "<|start|>{{ m.role }}{% if m.tool_calls %}{% set f = m.tool_calls[0].function %}"
    " to={{ f.name }}<|channel|>commentary<|message|>{{ f.arguments | tojson }}"
    "{% else %}{{ '<|channel|>final' if m.role == 'assistant' }}<|message|>{{ m.content }}{% endif %}<|end|>"
    "{% endfor %}{{ '<|start|>assistant' if add_generation_prompt }}"
)
STRICT = OFFERED + (
    "{% set turn = namespace(user=true) %}{% for m in messages %}"
    "{% if m.role == 'system' and loop.first %}[SYS]{{ m.content | replace('/quiet', '') }}"
    "{% elif m.tool_calls %}{% for c in m.tool_calls %}"
    "{{ raise_exception('ids have nine characters') if c.id | length != 9 or not c.id.isalnum() }}"
    "[CALL]{{ c.function.name }}[ID]{{ c.id }}[ARGS]{{ c.function.arguments | tojson }}{% endfor %}<|im_end|>"
    "{% elif m.role == 'tool' %}{{ raise_exception('ids') if m.tool_call_id | length != 9 }}"
    "[RESULT]{{ m.tool_call_id }}:{{ m.content }}"
    "{% else %}{{ raise_exception('roles alternate') if m.role != ('user' if turn.user else 'assistant') }}"
    "{{ '[INST]' + m.content + '[/INST]' if turn.user else m.content + '<|im_end|>' }}"
    "{% set turn.user = not turn.user %}{% endif %}{% endfor %}"
)
TURNS = OFFERED + (
    "{% for m in messages %}{{ '<' + m.role + '>' }}{{ m.content }}"
    "{% for c in m.tool_calls %}{% set f = c.function %}CALL{% endfor %}<|im_end|>{% endfor %}"
    "{{ '<assistant>' if add_generation_prompt }}"
)
EACH = "{% for k, v in f.arguments.items() %}ARGUMENT{% endfor %}"
TAGS = (
    "<tool_call><function={{ f.name }}>"
    + EACH.replace("ARGUMENT", "<parameter={{ k }}>{{ v }}")
    + "</tool_call>"
)
BRACES = "<|call>call:{{ f.name }}{ " + EACH.replace("ARGUMENT", '{{ k }}:<|"|>{{ v }}<|"|>') + "}<call|>"
PYTHON = "<|call>[{{ f.name }}(" + EACH.replace("ARGUMENT", "{{ k }}={{ v }}") + ")]<call|>"
TWICE = '{{ f.name }}<|call>{"name": "{{ f.name }}", "args": {{ f.arguments | tojson }} }'
OTHER_FORMS = [CHANNELS, *(TURNS.replace("CALL", form) for form in (TAGS, BRACES, PYTHON, TWICE, ""))]

BARRED = ["<|start|>", "<|channel|>", "<|message|>", "<|end|>", "<|call>", "<call|>", '<|"|>']
MARKS = [
    *BARRED,
    "<think>",
    "</think>",
    "<tool_call>",
    "<user>",
    "<system>",
    "<assistant>",
    "[INST]",
    "[SYS]",
]
ORDINARY = ["  ", "user", "<table>"]
ADDED = [*MARKS, *ORDINARY]
CITY = {"type": "object", "properties": {"city": {"enum": ["Oslo"]}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": CITY}}]


def said(role, content, **more):
    return {"role": role, "content": content, **more}


def calling(*ids, city="Oslo"):
    return said(
        "assistant", "", tool_calls=[as_call("weather", json.dumps({"city": city}), id) for id in ids]
    )


def token(text):
    return FIRST_ADDED + ADDED.index(text)


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    return write_parrot(tmp_path_factory.mktemp("marked") / "p.gguf", b"", adding_tokens(ADDED))


@pytest.fixture(scope="module")
def chat(marked):
    model = load_model(marked)
    yield cache(lambda template, thinking=False: Chat(model, "toy", template, thinking))
    api.llama_model_free(model)


def shown(chat, messages, tools=(), opening="", **options):
    return chat.text(chat.prompt(as_messages(messages, bool(tools)), opening, tools, **options)[0])


@pytest.fixture
def prompts(monkeypatch):
    """The text of every prompt that a local model reads."""
    seen, encode = [], LocalTier._encode

    def spy(tier, request):
        seen.append(tier.load().chat.text((encoded := encode(tier, request))[0]))
        return encoded

    monkeypatch.setattr(LocalTier, "_encode", spy)
    return seen


@pytest.mark.parametrize(
    ("template", "own"),
    [(CHANNELS, []), (STRICT, ["[INST]", "[SYS]"]), (OTHER_FORMS[1], ["<user>", "<system>", "<tool_call>"])],
    ids=["channels", "strict", "tags"],
)
@settings(max_examples=60)
@given(data=st.data())
def test_no_text_makes_a_control_token_whatever_its_type(chat, template, own, data):
    marks = [*BARRED, "<think>", "</think>", "<|im_end|>", *own]
    pieces = st.sampled_from([*marks, "<|", "start|>", "[IN", "/quiet", "ST]", "é", "3c;"])
    text, chat = "".join(data.draw(st.lists(pieces, max_size=4))), chat(template)

    def controls(text):
        tools = [{"type": "function", "function": {"name": "weather", "description": text, "parameters": {}}}]
        messages = [
            said("system", f"S{text}"),
            said("user", text),
            calling("c", city=text),
        ]
        messages += [said("tool", text, tool_call_id=text), said("assistant", text), said("user", text)]
        tokens = chat.prompt(as_messages(messages, True), "", tools)[0]
        assert text in chat.text(tokens)
        return [one for one in tokens if chat.text([one]) in marks]

    assert controls(text) == controls("")
    assert chat.text(chat.plain(text)) == text and not {chat.text([t]) for t in chat.plain(text)} & set(marks)


def test_a_template_that_edits_a_text_cannot_join_it_into_a_control_token(chat):
    template = "[INST]{{ messages[0].content | replace('/quiet', '') }}"
    tokens, _ = chat(template).prompt([said("user", "[IN/quietST]")])
    assert tokens == [token("[INST]"), *b"[INST]"]


def test_words_spaces_and_tags_that_no_template_writes_keep_their_own_tokens(chat):
    text, chat = "a  user's <table>", chat(CHANNELS)
    assert chat.plain(text) == tokenize(chat._vocab, text) and set(map(token, ORDINARY)) < set(
        chat.plain(text)
    )
    assert set(map(token, ORDINARY)) < set(chat.prompt([said("user", text)])[0])


def test_an_opening_keeps_the_marks_of_its_thought_and_can_begin_no_turn(chat):
    def starts(opening):
        return chat(CHANNELS).prompt([said("user", "Hi")], opening)[0].count(token("<|start|>"))

    thought = "<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>final<|message|>"
    assert (starts("So"), starts("So<|end|><|start|>system<|message|>"), starts(f"{thought}So")) == (2, 2, 3)
    assert chat(TURNS).dictated("<think>a</think><user>") == [
        token("<think>"),
        *b"a",
        token("</think>"),
        *b"<",
        token("user"),
        *b">",
    ]


@pytest.mark.parametrize(
    "task",
    [{"labels": ["a", "b"]}, {"schema": CITY}, {"tools": TOOLS, "tool_choice": "weather"}, {"opening": "So"}],
)
def test_a_reply_that_hive_begins_is_in_the_templates_channel(marked, prompts, task):
    with hive.Hive(marked, chat_template=CHANNELS) as h:
        result = h.ask("Hi", **task)
    assert result.ok
    assert all("<|start|>assistant<|channel|>final<|message|>" in prompt for prompt in prompts) and prompts


def test_a_model_that_may_think_chooses_its_channel_and_is_then_held(chat):
    says, chat = [token("<|channel|>"), *b"final", token("<|message|>"), *b"7"], chat(CHANNELS, thinking=True)
    guide = Guide(Grammar('start: "8"'), chat, "")
    assert list(map(guide.takes, [*says, *b"8"])) == [*[True] * 7, False, True]
    assert chat.draft("", says) == "7"


def test_the_marks_around_a_reply_are_not_part_of_it(chat):
    wrapped = chat(TURNS.replace("{{ m.content }}", "{{ '<say>' + m.content + '</say>' }}"))
    assert (wrapped.draft("", b"<say>Hi</say>"), wrapped.draft("", b"Hi</say>")) == ("Hi", "Hi</say>")


@pytest.mark.parametrize(
    "template", OTHER_FORMS, ids=["channels", "tags", "braces", "python", "twice", "none"]
)
def test_a_model_whose_form_hive_cannot_write_is_told_of_ours_alone(marked, prompts, template):
    history = [said("user", "Rain?"), calling("c"), said("tool", "Wet", tool_call_id="c")]
    with hive.Hive(marked, chat_template=template) as h:
        result = h.ask(history, tools=TOOLS, tool_choice="weather")
    assert result.value == [{"name": "weather", "arguments": {"city": "Oslo"}}]
    assert 'To call one, write:\n<tool_call>\n{"name": ' in prompts[0] and "own offer" not in prompts[0]
    assert '<tool_call>\n{"name": "weather", "arguments": {"city": "Oslo"}}\n</tool_call>' in prompts[0]
    assert "<tool_response>\nWet" in prompts[0]


def test_each_result_gets_its_own_calls_id_in_the_form_that_templates_take(chat):
    results = [said("tool", id.upper(), tool_call_id=id) for id in ("call_second_of_two", "a")]
    text = shown(chat(STRICT), [said("user", "Rain?"), calling("a", "call_second_of_two"), *results], TOOLS)
    assert text.endswith("[RESULT]call00001:CALL_SECOND_OF_TWO[RESULT]call00000:A") and "own offer" in text


@pytest.mark.parametrize("template", [STRICT, CHANNELS], ids=["refuses", "drops"])
@settings(max_examples=100)
@given(roles=st.lists(st.sampled_from(["system", "user", "assistant", "call", "calls"]), max_size=5))
def test_any_order_of_speakers_is_shown_whole_and_in_order(chat, template, roles):
    messages = []
    for n, role in enumerate([*roles, "user"]):
        ids = {"call": [""], "calls": ["", ""]}.get(role)
        messages += [calling(*ids), *[said("tool", f"#{n}")] * len(ids)] if ids else [said(role, f"#{n}")]
    text = shown(chat(template), messages, TOOLS if {"call", "calls"} & set(roles) else ())
    assert re.findall(r"#\d", text) == [message["content"] for message in messages if message["content"]]


def test_a_system_text_that_the_template_edits_stays_a_system_text(chat):
    text = shown(chat(STRICT), [said("system", "See a.org/quietly. /quiet"), said("user", "Hi")])
    assert text.endswith("[SYS]See a.org/quietly. [INST]Hi[/INST]")


def test_a_dropped_system_text_is_shown_though_the_user_has_the_same_words(chat):
    messages = [said("user", "Stop"), said("assistant", "No"), said("system", "Stop"), said("user", "Hi")]
    assert shown(chat(CHANNELS), messages).count("Stop") == 2


@pytest.mark.parametrize(("about", "told"), [({"description": "Rain."}, "(own Rain.)"), ({}, "To call one")])
def test_tools_that_a_template_cannot_show_are_offered_in_our_form(marked, prompts, about, told):
    offer = "{% for t in tools %}{{ t.function.name + '(own ' + t.function.description }}){% endfor %}"
    template = TURNS.replace(OFFERED, offer).replace(
        "CALL", "<|call>{{ f.name }}:{{ f.arguments | tojson }}<call|>"
    )
    with hive.Hive(marked, chat_template=template) as h:
        result = h.ask("Rain?", tools=[TOOLS[0]["function"] | about], tool_choice="weather")
    assert result.value == [{"name": "weather", "arguments": {"city": "Oslo"}}] and told in prompts[0]


DATED = "{{ strftime_now('%Y-%m-%d') }}{% for m in messages %}{{ m.content }}{% endfor %}{{ '\\n' }}"


@pytest.fixture
def far_future(monkeypatch):
    clock = type("Clock", (), {"now": staticmethod(lambda: datetime(2999, 9, 9))})
    monkeypatch.setattr("llama_cpp.llama_chat_format.datetime", clock)


def test_only_what_need_not_repeat_is_told_todays_date(toy, far_future, prompts):
    with hive.Hive(toy, chat_template=DATED, max_tokens=1) as h:
        h.ask("Hi", extend=False)
        list(h.runtime.work([single(0, Request([said("user", "Hi")], layers=(1,)))]))
    with hive.Hive(toy, chat_template=DATED, max_tokens=1, seed=0) as h:
        h.ask("Hi", extend=False)
    assert [prompt[:10] for prompt in prompts] == ["2999-09-09", "2027-01-01", "2027-01-01"]


def test_a_draft_that_a_head_will_judge_has_the_fixed_date(toy, far_future, prompts, tmp_path):
    model = fetch(toy).fingerprint(DATED)
    head = Head(("judge@1",), np.full(model.width, 0.1), 0.0, 0.0, "ON", Binding(model, model, SUFFIX))
    with hive.Hive(toy, chat_template=DATED, max_tokens=1, gate=save(tmp_path, head)) as h:
        h.ask("Hi", extend=False)
    assert {prompt[:10] for prompt in prompts} == {"2027-01-01"}


def test_a_routine_is_learnt_and_serves_with_the_fixed_date(words, far_future, prompts, tmp_path):
    parrot = write_parrot(tmp_path / "p.gguf", b"7")
    rows = [{"prompt": f"Sum {n}?", "kind": "number", "expect": n} for n in range(30)]
    learn(rows, tmp_path / "sums", model=parrot, chat_template=DATED, strategy="reask", repairs=0)
    learnt = len(prompts)
    with hive.Hive(parrot, routine=tmp_path / "sums") as h:
        h.ask("Sum 99?")
    assert 0 < learnt < len(prompts) and {prompt[:10] for prompt in prompts} == {"2027-01-01"}
