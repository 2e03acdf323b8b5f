"""Telling thinking from the reply, by published markers and by a template's own."""

import pytest
from jinja2 import Template

import hive
from hive.core.thinking import reply_of
from hive.engine.markers import frame_of

FINAL = "<|end|><|start|>assistant<|channel|>final"


def test_thinking_is_not_checked_and_an_unclosed_block_is_a_truncation():
    report = hive.check("3+3=7, no</think>Final answer: 6", kind="number")
    assert (report.value, report.findings, report.answer) == (6, [], "Final answer: 6")
    assert [f.check for f in hive.check("<think>Final answer: 6", kind="number").findings] == ["truncated"]


@pytest.mark.parametrize(
    "form",
    [
        "<think>{}</think>{}",
        "{}\n</think>\n\n{}",
        "[THINK]{}[/THINK]{}",
        "{}[/THINK]{}",
        "<|channel>thought\n{}<channel|>{}",
        "<|channel>thought\n{}<channel|>{}<channel|>",
        "<|channel|>analysis<|message|>{}" + FINAL + "<|message|>{}<|return|>",
        "<|start|>assistant<|channel|>analysis<|message|>{}" + FINAL + " <|constrain|>json<|message|>{}",
        "<think>First.</think>Hm.<think>{}</think>{}",
    ],
)
@pytest.mark.parametrize(
    ("thought", "reply"),
    [
        ('Perhaps {"n": 1}', '{"n": 2}'),
        ('It is "Rome"', '"Rome"'),
        ("Is it 3? No.", "so it is 7"),
        ("It's `x`", "`x` isn't set"),
        ("Try:\n```\npass\n```", "```\nx = 1\n```"),
        ("I must drop `</think>` and '[/THINK]' here", "s.split('</think>')"),
        ("Easy.", "```python\nre.sub(r'<think>.*?</think>', '', s)  # or [/THINK]\n```"),
    ],
)
def test_the_reply_is_what_follows_the_thought(form, thought, reply):
    assert reply_of(form.format(thought, reply)).strip() == reply


@pytest.mark.parametrize(
    "reply",
    [
        'def f(s):\n    """Drops all up to\n    </think>\n    """',
        "def f(s):\n    return s[8:]  # past </think>",
        'x = "<think>a</think>b"',
        '{"tag": "a</think>b"}',
        "```\n<think>a</think>\n```\nis a thought.",
        "Models write </think> when they are done.",
    ],
)
def test_a_marker_that_is_only_mentioned_cuts_nothing(reply):
    assert reply_of(reply) == reply


@pytest.mark.parametrize("opening", ["[THINK]", "<|channel>thought\n", "<|channel|>analysis<|message|>"])
def test_a_thought_that_never_closes_is_no_answer(opening):
    report = hive.check(opening + '{"n": 1}', kind="json")
    assert (report.value, report.findings[0].check) == (None, "truncated")


def markers(turn, begun=""):
    source = (
        "{% for m in messages %}<{{ m.role }}>{% if m.reasoning_content %}" + turn + "{% endif %}"
        "{{ m.content }}<stop>{% endfor %}{% if begin %}<assistant>" + begun + "{% endif %}"
    )
    return frame_of(lambda messages, begin: Template(source).render(messages=messages, begin=begin))


def test_a_templates_own_markers_are_learnt_and_rewritten():
    own = markers("<muse>{{ m.reasoning_content }}</muse><say>")
    draft = own.standard("<muse>7</muse><say>6<stop>")
    assert reply_of(draft) == "6" and own.native(draft) == "<muse>7</muse><say>6"
    assert own.standard("6") == "6" and own.standard("<muse>7") == "<think>7"


def test_a_thought_that_the_template_opens_must_close_unless_the_template_closed_it():
    turn = "<muse>{{ m.reasoning_content }}</muse>"
    assert markers(turn, "<muse>\n").standard("7") == "<think>7"
    assert reply_of(markers(turn, "<muse>\n").standard("7</muse>6")) == "6"
    assert markers(turn, "<muse></muse>").standard("6") == "6"


def test_a_template_with_published_markers_or_none_changes_nothing():
    for frame in map(markers, ["<think>{{ m.reasoning_content }}</think>", "", "{{ 1 / 0 }}"]):
        assert not (frame.has_own_markers or frame.opened)
        assert frame.standard(draft := "<think>7</think>6") == frame.native(draft) == draft
