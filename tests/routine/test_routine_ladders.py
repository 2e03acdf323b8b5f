"""Routines whose tiers generate: above a head, or from the first rung."""

import json
import math
import re

import pytest
from routines import TOPICS, folder_text, label_of, tickets
from servers import refusal

import hive
from hive.core.errors import EndpointFault
from hive.core.records import Draft
from hive.offline import learn
from hive.offline.heads import verify

pytestmark = pytest.mark.usefixtures("words")
VAGUE = "please help with my invoice van login ticket 0000007"


def number_in(messages):
    return int(re.findall(r"ticket (\d+)", messages[-1]["content"])[-1])


def oracle(request):
    return label_of(number_in(request.prompt))


def outcomes(rows, **settings):
    with hive.Hive(**settings) as h:
        return [(r, row["label"]) for r, row in zip(h.map(row["text"] for row in rows), rows, strict=True)]


def test_a_certified_tier_takes_what_the_reader_cannot_with_its_neighbours_and_guesses(script, tmp_path):
    [upper] = script(oracle)
    report = learn(tickets(450, vague=0.5), tmp_path, 0.9, escalate_to="upper")
    assert report["test"]["served"]["rate"] > 0.95 and verify(tmp_path)["ok"]
    assert report["stored_texts"] == 300 and "holds the text of 300" in (tmp_path / "CARD.md").read_text()
    for request in upper.requests:  # no example is shown its own key
        assert request.prompt[-1]["content"].count(f'ticket {number_in(request.prompt):07}"') == 0
    upper.requests.clear()
    found = outcomes(tickets(200, 1, 0.3), routine=tmp_path, escalate_to="upper")
    assert 0 < len(upper.requests) < 90 and "(guess 1) such as" in upper.requests[0].prompt[-1]["content"]
    assert sum(r.ok for r, _ in found) > 190 and {r.value == key for r, key in found if r.ok and r.tier} == {
        True
    }
    assert {(r.tier, r.verdict) for r, _ in found if r.ok} == {(0, "accepted"), (1, "escalated")}
    strict = outcomes(tickets(200, 1, 0.3), routine=tmp_path, escalate_to="upper", min_confidence=0.99)
    assert [len(r.attempts) for r, _ in strict] == [len(r.attempts) for r, _ in found]
    assert sum(r.ok for r, _ in strict) < sum(r.ok for r, _ in found)


def test_a_head_that_is_no_good_alone_serves_nothing_and_leaves_it_to_the_tier_above(script, tmp_path):
    [upper] = script(oracle)
    assert learn(tickets(300, vague=1), tmp_path, 0.9, escalate_to="upper")["test"]["served"]["rate"] > 0.95
    found = outcomes(tickets(100, 1, 1), routine=tmp_path, escalate_to="upper")
    assert {r.tier for r, _ in found if r.ok} == {1} and verify(tmp_path)["ok"]
    upper.reply = lambda request: EndpointFault("down", unbilled=True)
    assert not any(r.ok for r, _ in outcomes(tickets(100, 1, 1), routine=tmp_path, escalate_to="upper"))


@pytest.mark.parametrize(("reply", "least", "most"), [(oracle, 10, 100), (lambda _: "billing", 0, 0)])
def test_a_tier_above_takes_no_work_from_the_reader_and_none_at_all_if_it_guesses(
    script, tmp_path, reply, least, most
):
    script(reply)
    examples, rows = tickets(450, vague=0.5), tickets(100, 1, 0.5)
    alone = learn(examples, tmp_path / "alone", 0.9)
    report = learn(examples, tmp_path / "both", 0.9, escalate_to="upper")
    before = [r.value for r, _ in outcomes(rows, routine=tmp_path / "alone")]
    after = [r for r, _ in outcomes(rows, routine=tmp_path / "both", escalate_to="upper")]
    assert [None if r.tier else r.value for r in after] == before and sum(map(bool, before)) > 40
    assert least <= sum(r.ok and r.tier == 1 for r in after) <= most
    assert report["rungs"][0] == alone["rungs"][0] and len(report["costs"]) == 2
    each = [*report["stages"]["each"], report["rungs"][1]]
    shares = ", ".join(f"{rung['served']['rate']:.0%} by {rung['name']}" for rung in each)
    card = (tmp_path / "both/CARD.md").read_text()
    assert shares in card and ("serves nothing: too few" in card) == (not most)


def test_a_tier_that_was_not_certified_only_guesses_unless_nothing_is_promised(script, tmp_path):
    script(oracle)
    learn(tickets(450, vague=0.3), tmp_path / "promised", 0.9)
    learn(tickets(450, vague=0.3), tmp_path / "plain")
    rows = tickets(100, 1, 1)
    with (
        pytest.warns(match="not certified"),
        hive.Hive(routine=tmp_path / "promised", escalate_to="upper") as h,
    ):
        results = list(h.map(row["text"] for row in rows))
    climbed = [(r, row["label"]) for r, row in zip(results, rows, strict=True) if r.tier]
    assert {(r.verdict, r.guess == key, r.p_correct) for r, key in climbed} == {("abstained", True, None)}
    found = outcomes(rows, routine=tmp_path / "plain", escalate_to="upper")
    assert {r.value == key for r, key in found if r.tier} == {True}


def test_an_endpoint_is_used_only_when_named_again_and_an_outage_serves_nothing_more(endpoint, tmp_path):
    is_down, rows = [False], tickets(300, vague=0.3)

    def reply(body):
        return (
            refusal("down", 401)
            if is_down[0] or len(mock.bodies) == 30
            else label_of(number_in(body["messages"]))
        )

    mock = endpoint(reply)
    with pytest.raises(hive.HiveError, match="same command resumes"):
        learn(rows, tmp_path, 0.9, escalate_to=mock.url)
    learn(rows, tmp_path, 0.9, escalate_to=mock.url)
    asked = [json.dumps(body["messages"]) for body in mock.bodies]
    assert len(asked) - len(set(asked)) < 20  # those that were on their way
    with pytest.warns(match="without its endpoint"), hive.Hive(routine=tmp_path) as h:
        assert h.ask(VAGUE).abstained and len(mock.bodies) == len(asked)
    with hive.Hive(routine=tmp_path, escalate_to=mock.url) as h:
        assert h.ask(VAGUE).value == label_of(7)
        is_down[0] = True
        result = h.ask(VAGUE)
    assert (result.verdict, result.stopped_by, result.guess in TOPICS) == ("abstained", "endpoint", True)


def test_a_tier_above_fills_only_the_fields_that_the_head_leaves(script, tmp_path):
    def reply(request):
        return json.dumps({"label": oracle(request), "side": "left"})

    rows = [
        r | {"side": ("left", "right")[n % 2], "text": ("port port ", "bow bow ")[n % 2] + r["text"]}
        for n, r in enumerate(tickets(450, vague=0.3))
    ]
    [upper] = script(reply)
    learn(rows, tmp_path, 0.9, key=["label", "side"], escalate_to="upper")
    with hive.Hive(routine=tmp_path, escalate_to="upper") as h:
        result = h.ask(f"bow bow {VAGUE}")
    assert (result.value, result.tier) == ({"label": label_of(7), "side": "right"}, 1)
    assert [turn["role"] for turn in upper.requests[-1].prompt] == [*["user", "assistant"] * 3, "user"]
    assert "A quick reading" in upper.requests[-1].prompt[-1]["content"] and verify(tmp_path)["ok"]


def sums(numbers):
    return [{"text": f"What is {n} + 1000?", "expect": n + 1000} for n in numbers]


def adder(request):
    """It is wrong, and a little less sure, at every fourth sum."""
    n = int(re.search(r"What is (\d+)", request.prompt[-1]["content"])[1])
    pieces = ("Final answer: ", str(n + 1000 + (n % 4 == 0)))
    return Draft("".join(pieces), pieces=pieces, logprobs=(0, math.log(0.8 if n % 4 == 0 else 0.9)))


def test_generated_answers_are_calibrated_and_decoded_as_they_were_certified(script, tmp_path):
    [model] = script(adder)
    report = learn(sums(range(300)), tmp_path, 0.9, model="m", max_tokens=40)
    assert (report["kinds"], report["stored_texts"]) == (["number"], 0) and "What is" not in folder_text(
        tmp_path
    )
    with hive.Hive("m", routine=tmp_path) as h:
        right, wrong = (h.ask(f"What is {n} + 1000?", temperature=1, max_tokens=5) for n in (501, 500))
        assert "`system`" in h.ask("What is 1 + 1000?", system="Answer in French.").error
        assert "single messages" in h.ask([{"role": "user", "content": "What is 1 + 1000?"}] * 2).error
    assert (right.value, wrong.verdict, wrong.guess) == (1501, "abstained", 1501)
    assert wrong.p_correct < 0.5 < right.p_correct and verify(tmp_path)["ok"]
    assert (model.requests[-1].temperature, model.requests[-1].max_tokens) == (0, 40)
    with pytest.raises(hive.HiveError, match="learnt with max_tokens 40"):
        hive.Hive("m", routine=tmp_path, max_tokens=99)


def test_a_tier_above_one_that_generates_takes_what_that_one_gets_wrong(script, tmp_path):
    def exact(request):
        return f"Final answer: {int(re.search(r'[0-9]+', request.prompt[-1]['content'])[0]) + 1000}"

    script(adder, exact)
    learn(sums(range(300)), tmp_path, 0.9, model="m", escalate_to="upper")
    with hive.Hive("m", "upper", routine=tmp_path) as h:
        results = [h.ask(f"What is {n} + 1000?") for n in (501, 500)]
    assert [(result.value, result.tier) for result in results] == [(1501, 0), (1500, 1)]


def test_examples_are_shown_where_they_help(script, tmp_path):
    [model] = script(lambda request: adder(request) if len(request.prompt) > 1 else "Final answer: 0")
    report = learn(sums(range(80)), tmp_path, model="m")
    with hive.Hive("m", routine=tmp_path) as h:
        assert h.ask("What is 501 + 1000?").value == 1501 and report["stored_texts"] == 80
    assert re.search(r"Final answer: 10\d\d", model.requests[-1].prompt[1]["content"])


def test_code_that_passes_the_tests_it_saw_is_withheld_if_such_code_fails_hidden_ones(script, tmp_path):
    script(lambda request: "```python\ndef f(x):\n    return 2\n```")
    task = {"tests": "assert f(1) == 2", "hidden_tests": "assert f(2) == 4"}
    report = learn(
        [{"prompt": f"Write f, to double. {n}", **task} for n in range(12)], tmp_path, 0.5, model="m"
    )
    with hive.Hive("m", routine=tmp_path) as h:
        result = h.ask("Write f, to double.", tests=task["tests"])
    assert (report["outcome"], result.verdict, result.verified) == ("NEEDS MORE", "abstained", True)


def test_tools_that_every_example_shares_come_with_the_routine(script, tmp_path):
    def call(text):
        return {"name": "track", "arguments": {"parcel": int(text.split()[-1])}}

    script(lambda request: json.dumps(call(request.prompt[-1]["content"])))
    parameters = {"type": "object", "properties": {"parcel": {"type": "integer"}}}
    tools = [{"type": "function", "function": {"name": "track", "parameters": parameters}}]
    rows = [
        {"text": (text := f"Where is parcel {n}"), "tools": tools, "expect": [call(text)]} for n in range(40)
    ]
    assert learn(rows, tmp_path, 0.8, model="m")["outcome"] == "ON"
    with hive.Hive("m", routine=tmp_path) as h:
        assert h.ask("Where is parcel 77").value == [call("77")]
