"""Sorting a text under one of the user's labels."""

import math

import numpy as np
import pytest
from drafts import said
from toys import forward

import hive
from hive.core.records import Draft, Request
from hive.engine.choices import forks

LABELS = ["bug", "bug report", "billing", "other"]


def walked(replies, logits):
    walk, paths = forks(replies, [0]), []
    try:
        paths.append(next(walk))
        while True:
            paths.append(walk.send(np.array(logits, np.float32)))
    except StopIteration as stop:
        return np.exp(stop.value), paths


def test_a_long_reply_is_as_likely_as_a_short_one_and_only_forks_are_read():
    shares, paths = walked([[1], [2, 3, 3, 3, 3]], [0, 0, 0, -9])
    assert shares == pytest.approx([0.5, 0.5]) and paths == [[]]
    shares, paths = walked([[1], [2, 3], [2, 3, 1]], np.log([3, 1, 1, 1]))
    assert shares == pytest.approx([0.5, 0.375, 0.125]) and paths == [[], [2, 3]]


@pytest.mark.parametrize("architecture", ["llama", "qwen35"])
def test_scores_are_those_of_a_plain_forward_pass(toys, architecture):
    with hive.Hive(toys[architecture]) as h:
        tier = h.runtime.tiers[0]
        requests = [Request("so ", 1, choices=("ax", "ay", "b")) for _ in range(2)]
        for request in requests:
            tier.submit(request)
        while not (ended := dict(tier.step())):
            pass
        prompt = tier.load().chat.plain("so ")
    first, second = forward(architecture, [*prompt, *b"a"])[1][-2:]
    a, x = (
        1 / (1 + math.exp(row[ord(q)] - row[ord(p)])) for row, p, q in ((first, "a", "b"), (second, "x", "y"))
    )
    drafts = [ended[request] for request in requests]
    assert np.exp(drafts[0].scores) == pytest.approx([a * x, a * (1 - x), 1 - a], abs=0.01)
    assert drafts[1].scores == drafts[0].scores and drafts[0].usage.tokens > drafts[1].usage.tokens == 0


def test_a_liking_for_the_first_label_is_divided_out(script):
    def scores(request):
        lean = [0.9, 0.09, 0.01] if "crash" in request.prompt[-1]["content"] else [0.98, 0.01, 0.01]
        return Draft("", scores=tuple(map(math.log, lean)))

    [tier] = script(scores)
    tier.scores = True
    with hive.Hive() as h:
        result = h.ask("It will crash.", labels=["other", "bug", "billing"])
    assert (result.value, result.checks_run, result.verified) == ("bug", ["label"], False)
    assert result.confidence == result.fields["$"].confidence == pytest.approx(9 / (9 + 1 + 0.9 / 0.98))


def test_the_order_of_the_labels_has_no_effect(toy):
    with hive.Hive(toy) as h:
        results = [h.ask("?", labels=labels) for labels in (LABELS, LABELS[::-1], dict.fromkeys(LABELS))]
    assert len({(result.value, result.confidence) for result in results}) == 1 and results[0].value in LABELS


def test_500_labels_are_scored_even_if_the_context_cannot_hold_them(toy):
    labels = [f"k{n}" for n in range(500)]
    with hive.Hive(toy, context=1200, threads=1) as h:
        result, hopeless = h.ask("?", labels=labels), h.ask("?" * 1200, labels=labels)
    assert result.value in labels and 0 < result.confidence < 1 and "context" in hopeless.error


def test_a_model_that_may_think_writes_a_label(toy):
    with hive.Hive(toy, thinking=True) as h:
        assert h.ask("?", labels=LABELS).value in LABELS


def test_a_label_in_doubt_goes_up_with_its_description(ask):
    labels = [{"name": "bug", "description": "Something is broken"}, ("billing", "About money")]
    result, _, above = ask([said("bug", bug=0.2)], [said("Billing.", Billing=0.9)], labels=labels)
    assert (result.value, result.tier, result.confidence) == ("billing", 1, pytest.approx(0.9))
    assert "- billing: About money\n- bug: Something is broken" in above.requests[0].prompt[-1]["content"]


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("BUG", "bug"),
        ("**Label:** bug_report\n\nIt names a crash.", "bug report"),
        ("I have no other idea.", None),
        ("Topic: bug", "bug"),
        ('The label is "bug".', "bug"),
        ("billing: bug", None),
        ("bug or billing", None),
        ("It is not a bug.", None),
        ("debugging", None),
    ],
)
def test_a_reply_in_words_must_name_one_label(reply, label):
    report = hive.check(reply, labels=LABELS)
    assert (report.value, report.status) == (label, "pass" if label else "fail")


@pytest.mark.parametrize(
    ("labels", "words"),
    [
        ([], "from 2 to 500"),
        (list(map(str, range(501))), "not 501"),
        ("bug,billing", "a list of names"),
        (["bug", " "], "one line"),
        (["bug", "a\nb"], "one line"),
        (["bug", "Bug "], "repeats"),
        (["bug", 7], "a label must be text"),
    ],
)
def test_a_bad_label_is_refused_at_once(labels, words):
    with pytest.raises(hive.HiveError, match=words):
        hive.Task("?", labels=labels)


def test_the_real_model_tells_texts_apart(smol):
    texts = {"It will rain all day tomorrow.": "weather", "The striker scored two goals.": "sport"}
    with hive.Hive(smol[0]) as h:
        results = h.map(hive.Task(text, labels=["cooking", "sport", "weather"]) for text in texts)
        assert [result.value for result in results] == list(texts.values())
