"""Confidence, `verified`, `guess` and abstaining."""

import json
import math

import pytest
from drafts import said
from servers import Raw, completion, refusal

import hive

CODE, TESTS = "```python\ndef f(): return 1\n```", "assert f() == 1"


@pytest.mark.parametrize(
    ("kind", "draft", "confidence"),
    [
        ("number", said("Perhaps 3 and 4. Final answer: 7", Perhaps=0.01, n3=0.5, n7=0.8), 0.4),
        ("number", said("<think>9</think>Final answer: 7", n9=0.01, n7=0.8), 0.8),
        ("choice", said("Surely B. Answer: B", Surely=0.01, B=0.6), 0.6),
        ("json", said('{"town": "Ely", "size": 3}', town=0.01, Ely=0.5, n3=0.6), 0.3),
        ("number", said("Final answer: -5", **{"-": 0.1}), 0.1),
        ("boxed", said(r"As 7 is prime, \boxed{yes}", yes=0.1, prime=0.01), 0.1),
        ("choice", said("It is a whale. Answer: a", a=0.3), 0.3),
        ("json", said('Sure:\n{"n": -5, "xs": []}', Sure=0.01, **{"-": 0.5, "]": 0.2}), 0.1),
        ("text", said("Hello!", Hello=0.25), 0.5),
    ],
)
def test_it_comes_from_the_tokens_that_the_answer_rests_on(ask, kind, draft, confidence):
    result, _ = ask([draft], kind=kind)
    assert result.confidence == pytest.approx(confidence) == result.to_dict()["confidence"]
    assert result.p_correct is None and not result.verified


def test_one_draft_with_no_probabilities_has_none_and_meets_no_threshold(ask):
    assert ask(["Hello."])[0].confidence is None
    assert ask(["Hello."], min_confidence=0.01)[0].verdict == "abstained"


def test_agreement_raises_it(ask):
    def voted(*answers):
        drafts = [f"Final answer: {answer}" for answer in answers]
        return ask(drafts, kind="number", settings={"strategy": "vote", "effort": "low"})[0].confidence

    assert voted(7, 7, 7) > voted(7, 8, 7) > voted(7, 8, 9)


def test_failed_drafts_and_a_divided_tier_count_for_little(ask):
    seven = said("Final answer: 7", n7=0.01)
    result, _ = ask([seven, *["I cannot tell."] * 3, seven], kind="number", min_confidence=0.5)
    assert (result.verdict, result.confidence) == ("abstained", pytest.approx(1.01 / 5))
    scattered = [said(f"Final answer: {n}", **{f"n{n}": 0.01}) for n in (7, 1, 2, 3, 4)]
    assert ask(scattered, [seven], kind="number", min_confidence=0.1)[0].confidence == pytest.approx(0.109)


def test_two_tiers_that_give_the_same_json_are_surer_than_one(ask):
    draft = said('{"n": 7}', n7=0.4)
    assert ask([draft], [draft], kind="json", min_confidence=0.5)[0].confidence == pytest.approx(0.7)


def test_a_check_that_raises_on_a_sample_is_an_error_and_no_abstention(ask):
    drafts = [said(f"Final answer: {n}", **{f"n{n}": 0.1}) for n in (5, 0, 0)]
    result, _ = ask(drafts, kind="number", checks=[lambda n: 1 / n > 0], min_confidence=0.9)
    assert result.verdict == "error" and "ZeroDivisionError" in result.error


def test_a_repair_is_no_surer_than_what_it_copied(ask):
    drafts = [said("3 + 4 = 8. Final answer: 8", n3=0.3), said("3 + 4 = 7. Final answer: 7")]
    assert ask(drafts, kind="number")[0].confidence == pytest.approx(0.3)


def test_below_the_threshold_hive_abstains_and_keeps_its_guess(ask):
    result, _ = ask([said('{"n": 7}', n7=0.4)], kind="json", settings={"min_confidence": 0.5})
    assert (result.verdict, result.ok, result.value, result.answer) == ("abstained", False, None, None)
    assert (result.guess, result.findings[0].check, result.served) == ({"n": 7}, "confidence", None)


def test_a_doubtful_answer_is_sampled_again_and_then_goes_up(ask):
    unsure = [said(f"Final answer: {n}", **{f"n{n}": 0.3}) for n in (7, 8, 9, 7, 7)]
    assert ask([unsure[0]] * 3, kind="number", min_confidence=0.7)[0].confidence == pytest.approx(2.3 / 3)
    result, *_ = ask(unsure, [said("Final answer: 7", n7=0.5)], kind="number", min_confidence=0.7)
    assert (result.tier, result.confidence) == (
        1,
        pytest.approx(1 - 0.5 * (1 - 2.3 / 5)),
    )  # with the lower tier


def test_only_the_users_own_tests_and_checks_verify_and_tests_overrule_confidence(ask):
    result, _ = ask([said(CODE, f=0.001)], tests=TESTS, min_confidence=1)
    assert result.ok and result.verified
    assert hive.check("7", kind="number", checks=[lambda n: n == 7]).verified
    assert not hive.check("7", kind="number", checks=[lambda n: n == 8]).verified
    assert not hive.check("{}", schema={"type": "object"}).verified
    assert not hive.check("3 + 4 = 7").verified


def test_an_answer_that_a_check_fails_is_still_the_guess(ask):
    result, _ = ask(["3 + 4 = 8. Final answer: 8"] * 2, kind="number")
    assert (result.value, result.guess, result.confidence) == (None, 8, 0)


def test_a_person_is_asked_about_an_abstention(script):
    script([said("Hello!", Hello=0.25)])
    with hive.Hive(
        min_confidence=0.9, human=lambda case: hive.Decision("answer", case.findings[0].check)
    ) as h:
        assert h.ask("Greet me.").answer == "confidence"


def test_the_cache_keeps_it_and_serves_nothing_below_the_threshold(ask, tmp_path):
    settings = {"cache": tmp_path / "c.db"}
    ask([said("Hello!", Hello=0.25)], settings=settings)
    hit, _ = ask([], settings=settings)
    assert (hit.cached, hit.confidence) == (True, pytest.approx(0.5))
    assert ask([said("Hi")], settings=settings, min_confidence=0.6)[0].answer == "Hi"


def test_an_endpoint_is_asked_for_probabilities_and_may_refuse(endpoint):
    def giving(body):
        reply = completion("7")
        reply.body["choices"][0]["logprobs"] = body["logprobs"] and {
            "content": [{"token": "7", "logprob": -1}]
        }
        return reply

    with hive.Hive(endpoint(giving).url) as h:
        assert h.ask("?", kind="number").confidence == pytest.approx(math.exp(-1))
    for no in (refusal("logprobs is not supported"), Raw(403, {"error": "You may not request logprobs"})):
        with hive.Hive(endpoint(lambda body, no=no: no if "logprobs" in body else "7").url) as h:
            assert (h.ask("?", kind="number").value, h.ask("?").confidence) == (7, None)


def test_the_server_withholds_an_abstention(serve):
    reply = serve([said("Hello!", Hello=0.25)], min_confidence=0.9).chat()
    assert reply.choices[0].message.content is None and "confidence" in reply.choices[0].message.refusal
    assert (reply.hive["verdict"], reply.hive["guess"]) == ("abstained", "Hello!")


def test_the_terminal_never_calls_a_fitting_schema_right(script, cli):
    script([said('{"n": 7}', n7=0.4)])
    code, _, told = cli("ask", "?", "--kind", "json")
    assert code == 0 and "Whether it is right was not checked" in told and "confidence 0.4" in told


def test_scores_rank_abstentions_too_and_a_run_of_them_exits_0(script, cli, tmp_path):
    script([said(f'"{word}"', **{word: p}) for word, p in {"a": 0.9, "b": 0.6, "c": 0.7, "d": 0.2}.items()])
    rows = [{"prompt": f"{key}?", "kind": "json", "expect": json.dumps(key)} for key in "abxy"]
    (tmp_path / "t.jsonl").write_text("\n".join(map(json.dumps, rows)))
    assert (
        cli("run", tmp_path / "t.jsonl", "--out", tmp_path / "r", "--score", "--min-confidence", 0.95)[0] == 0
    )
    ranking = json.loads((tmp_path / "r/scores.json").read_text())["confidence"]
    assert ranking["auc"]["value"] == 0.75 and (tmp_path / "r/precision.svg").read_text().startswith("<svg")
    assert [ranking["curve"][-1][name] for name in ("share_served", "precision")] == [1, 0.5]


def test_a_real_model_gives_every_answer_one(smol):
    tasks = ["Say hello.", hive.Task("2 + 2?", kind="number"), hive.Task("Yes?", schema={"type": "boolean"})]
    with hive.Hive(smol[0], max_tokens=64) as h:
        served = [result for result in h.map(tasks) if result.ok]
    assert served and all(0 < result.confidence < 1 for result in served)
