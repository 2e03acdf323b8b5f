"""The routing environment: its logic alone, and then inside the real `verifiers` package."""

import itertools
import json
import os
import re
import subprocess
import sys
from fractions import Fraction
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from servers import Raw

from hive.core.errors import HiveError
from hive.kinds.checker import MOST_CHARACTERS
from hive.offline.router.problems import LEVELS, Problem, Source, from_table, generated
from hive.offline.router.report import report
from hive.offline.router.rewards import Outcome, Reading, Rules, checking_arguments, opening, read

VERIFIERS = Path(sys.prefix, "verifiers")
SUM = Problem("sum", "What is 1200 + 34?", "easy", 1234, 1.0)
COUNTDOWN = Problem("countdown", "Make 6.", "easy", 6, 1.0, (2, 2, 8))


def problems(**source):
    return list(generated(Source(**source)))


def value_of(question):
    return eval(re.match(r"What is ([-+* 0-9]+)\?", question)[1])


def expressions(terms):
    """Every (value, text) that uses each term once."""
    if len(terms) == 1:
        yield terms[0]
    for i, j in itertools.permutations(range(len(terms)), 2):
        (a, left), (b, right) = terms[i], terms[j]
        rest = [term for n, term in enumerate(terms) if n not in (i, j)]
        for sign, value in {"+": a + b, "-": a - b, "*": a * b, **({"/": a / b} if b else {})}.items():
            yield from expressions([(value, f"({left}{sign}{right})"), *rest])


@pytest.mark.parametrize("kind", ["synthetic", "countdown"])
def test_a_seed_fixes_the_problems_and_a_larger_set_begins_with_the_smaller(kind):
    many = problems(dataset_source=kind, n_items=30)
    assert many[:7] == problems(dataset_source=kind, n_items=7)
    assert [problem.difficulty for problem in many] == list(LEVELS) * 10
    others = problems(dataset_source=kind, n_items=30, seed=1)
    assert not {problem.question for problem in many} & {problem.question for problem in others}
    assert {problem.difficulty for problem in problems(dataset_source=kind, difficulty="hard")} == {"hard"}


def test_each_arithmetic_key_is_the_value_of_its_question():
    for problem in problems(n_items=300, oracle_acc=0.8):
        assert problem.key == value_of(problem.question) > 0 and problem.teacher == 0.8


def test_a_search_solves_every_countdown_problem():
    for problem in problems(dataset_source="countdown", n_items=60):
        assert len(problem.numbers) == (4 if problem.difficulty == "hard" else 3)
        assert list(map(int, re.findall(r"\d+", problem.question))) == [problem.key, *problem.numbers]
        found = expressions([(Fraction(number), str(number)) for number in problem.numbers])
        assert problem.is_solved_by(next(text for value, text in found if value == problem.key))


@pytest.mark.parametrize("answer", ["8/2+2", "(8 ÷ 2) + 2 = 6", "2+8/2"])
def test_countdown_takes_any_expression_of_its_numbers(answer):
    assert COUNTDOWN.is_solved_by(answer)


@pytest.mark.parametrize(
    "answer",
    [
        *["6", "8 - 2", "8 - 2 * 2 + 2", "8 - 2 + 0", "8 - 2 = 8 / 2 + 2", "8 + 2 + 2 = 6", "8 / (2 - 2)"],
        *["8 - 2 (2", "8 - 2 2", "(8 / 2 + 2", "8 / 2 + 2)", "8 / 2.0 + 2", "8 / 02 + 2", ""],
    ],
)
def test_countdown_wants_each_number_exactly_once_and_the_target(answer):
    assert not COUNTDOWN.is_solved_by(answer)


@pytest.mark.parametrize(("answer", "key"), [("2 ** 3", 8), ("2^3", 8), ("23", 23), ("2 3", 6), ("2(3)", 6)])
def test_countdown_has_only_its_four_signs(answer, key):
    assert not Problem("", "", None, key, 1.0, (2, 3)).is_solved_by(answer)


@pytest.mark.parametrize(
    ("reply", "reading"),
    [
        ("<answer>1234</answer><confidence>0.7</confidence>", (True, 0.7, None)),
        ("<CONFIDENCE> 70% </CONFIDENCE><Answer>1,234</Answer><route>Escalate</route>", (True, 0.7, True)),
        ("<answer>1200 + 34 = 1234</answer><route>answer</route>", (True, None, False)),
        ("<answer>1234</answer> No: <answer>1235</answer>", (False, None, None)),
        ("<answer>1234 or 1235</answer><confidence>1.5</confidence><route>both</route>", (False, None, None)),
        ("<answer>-1234</answer><confidence>nan</confidence>", (False, None, None)),
        ("<think><answer>1234</answer><confidence>1</confidence></think>1234", (False, None, None)),
        pytest.param("<answer>1234</answer>" + " " * MOST_CHARACTERS, (False, None, None), id="too long"),
    ],
)
def test_a_reply_is_read_from_its_last_tags(reply, reading):
    assert read(SUM, Rules(), reply) == Reading(*reading)


def test_a_decision_that_must_come_first_counts_only_there():
    rules, doubt = Rules(confidence_first=True), "<confidence>0.2</confidence>"
    answer, later = "<answer>1234</answer>", "<confidence>1</confidence>"
    assert read(SUM, rules, f"\n{doubt} <route>escalate</route>{answer}{later}") == Reading(True, 0.2, True)
    assert read(SUM, rules, answer + doubt) == Reading(True)
    assert read(SUM, rules, f"<think>1234</think>{doubt}{answer}") == Reading(True)
    assert read(SUM, Rules(turn_credit=True), later + answer, doubt) == Reading(True, 0.2)
    assert read(SUM, Rules(turn_credit=True), later, doubt + answer) == Reading(False, 0.2)


PIECES = st.sampled_from([*"0123456789+-*/()=.,% e×÷−\n", "1234", "9" * 90, "escalate", "</think>"])
CONTENT = st.lists(PIECES, max_size=12).map("".join) | st.text(max_size=8)
TAGGED = st.builds("<{0}>{1}</{0}>".format, st.sampled_from(["answer", "confidence", "route"]), CONTENT)
REPLIES = st.lists(TAGGED | CONTENT, max_size=5).map("".join)


@given(REPLIES, st.sampled_from([SUM, COUNTDOWN]), st.booleans())
def test_any_reply_can_be_read(reply, problem, first):
    reading = read(problem, Rules(confidence_first=first), reply)
    assert reading.right in (True, False) and (reading.confidence is None or 0 <= reading.confidence <= 1)


@given(REPLIES, st.integers(1233, 1235), st.integers(0, 100))
def test_nothing_before_the_last_tags_changes_their_reading(working, answer, percent):
    reply = f"{working}<answer>{answer}</answer><confidence>{percent / 100}</confidence><route>answer</route>"
    assert read(SUM, Rules(), reply) == Reading(answer == 1234, percent / 100, False)


def test_a_prompt_asks_for_its_tags_in_order_and_never_states_the_price():
    def tags(**rules):
        return list(dict.fromkeys(re.findall(r"<(\w+)>", opening(SUM, Rules(**rules)))))

    assert tags() == ["answer", "confidence"]
    assert tags(confidence_first=True, route_mode="explicit") == ["confidence", "route", "answer"]
    assert tags(turn_credit=True) == ["confidence"]
    assert opening(SUM, Rules(lam=0.9, tau=0.1, c_frontier=3)) == opening(SUM, Rules())


@pytest.mark.parametrize("mode", ["confidence", "explicit"])
@pytest.mark.parametrize("credit", [{}, {"credit_own_accuracy": True}, {"turn_credit": True}], ids=str)
def test_rewards_follow_their_formulas(mode, credit):
    lam, c_base, c_frontier, bonus, teacher = 0.3, 0.1, 2, 0.7, 0.8
    rules = Rules(
        route_mode=mode, lam=lam, c_base=c_base, c_frontier=c_frontier, escalation_credit=bonus, **credit
    )

    def formula(right, escalates):
        if not escalates:
            return right - lam * c_base
        if "credit_own_accuracy" in credit:
            return right - lam * (c_base + c_frontier) + bonus * (1 - right)
        return (bonus * (1 - right) if credit else teacher) - lam * (c_base + c_frontier)

    for right, escalates in itertools.product([False, True], repeat=2):
        # The tag that this mode ignores says the opposite.
        doubts, asks = (escalates, not escalates) if mode == "confidence" else (not escalates, escalates)
        outcome = Outcome(Reading(right, 0.49 if doubts else 0.5, asks), teacher, rules)
        assert outcome.reward == pytest.approx(formula(right, escalates))
        assert outcome.canaries()["routing_bonus"] == bonus * bool(credit and escalates and not right)
        silent = Outcome(Reading(right), teacher, rules)
        assert silent.reward == pytest.approx(min(formula(right, False), formula(right, True)))


@pytest.mark.parametrize("lam", [0.1, 0.5, 0.9])
def test_escalating_pays_exactly_below_chows_threshold(lam):
    def expected(p, confidence):
        wrong, right = (
            Outcome(Reading(is_right, confidence), 0.95, Rules(lam=lam)) for is_right in (False, True)
        )
        return p * right.reward + (1 - p) * wrong.reward

    for p in (0.95 - lam - 0.01, 0.95 - lam + 0.01):
        assert (expected(p, confidence=0) > expected(p, confidence=1)) == (p < 0.95 - lam)


def test_canaries_describe_every_rollout():
    assert Outcome(Reading(True, 0.2), 0.75, Rules(c_base=0.5)).canaries() == {
        "base_correct": 1,
        "decided": 1,
        "escalated": 1,
        "final_correct": 0.75,
        "incurred_cost": 1.5,
        "routing_bonus": 0,
        "routing_regret": 0.75,
        "missed_escalation": 0,
        "false_escalation": 1,
        "stated_confidence": 0.2,
    }
    silent = Outcome(Reading(False), 1, Rules()).canaries()
    assert (silent["decided"], silent["missed_escalation"], silent["routing_regret"]) == (0, 1, 0.5)
    assert silent["false_escalation"] == 0 and "stated_confidence" not in silent


@pytest.fixture
def taught(cli, script, tmp_path):
    """The arguments for a table. Of two samples each, the teacher gets both right, one, and none."""
    keys = {"Both?": "$1,250", "One?": 4, "Wrong?": 9, "Withheld?": 5, "No key?": None}
    rows = [
        {
            "prompt": prompt,
            "difficulty": "a" if key == 4 else "b",
            "checker": {"type": "number", "expect": key},
        }
        for prompt, key in keys.items()
    ]
    rows.append({"prompt": "Boxed?", "checker": {"type": "boxed", "expect": "4"}})
    (tasks := tmp_path / "tasks.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    halves = iter([4, 3])

    def teacher(request):
        if "Withheld?" in (asked := str(request.prompt)):
            return "2 + 2 = 5\nFinal answer: 5"
        return f"Final answer: {next(halves) if 'One?' in asked else 1250}"

    script(teacher)
    options = ["--samples", 2, "--temperature", 1, "--strategy", "reask"]
    assert cli("run", tasks, "--out", tmp_path / "run", *options)[0] == 0
    return {"dataset_source": "table", "teacher_run": tmp_path / "run", "teacher_tasks": tasks}


def test_a_table_holds_how_often_a_run_served_each_number_task_right(taught):
    table = from_table(Source(**taught))
    assert {problem.question: (problem.key, problem.teacher) for problem in table} == {
        "Both?": (1250, 1),
        "One?": (4, 0.5),
        "Wrong?": (9, 0),
        "Withheld?": (5, 0),
    }
    assert from_table(Source(**taught, n_items=2)) == table[:2]
    assert from_table(Source(**taught, seed=1)) != table
    assert [problem.question for problem in from_table(Source(**taught, difficulty="a"))] == ["One?"]


def test_a_table_refuses_another_level_another_file_or_no_run(taught, tmp_path):
    with pytest.raises(HiveError, match="difficulty must be one of mix, a, b, not 'hard'"):
        from_table(Source(**taught, difficulty="hard"))
    with pytest.raises(HiveError, match=r"manifest\.json"):
        from_table(Source(**taught | {"teacher_run": tmp_path}))
    taught["teacher_tasks"].write_text('{"prompt": "Both?"}\n')
    with pytest.raises(HiveError, match="Give the task file that was run"):
        from_table(Source(**taught))


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (Rules, {"lam": -1}, "lam=-1: Input should be greater than or equal to 0"),
        (Rules, {"lam": float("nan")}, "lam=nan"),
        (Rules, {"tau": 2}, "tau=2"),
        (Rules, {"route_mode": "vote"}, "'confidence' or 'explicit'"),
        (Rules, {"weights": [1, 1]}, r"weights=\[1, 1\]: there is no such argument"),
        (Source, {"n_items": 0}, "n_items=0"),
        (Source, {"difficulty": "harsh"}, "one of mix, easy, medium, hard, not 'harsh'"),
        (Source, {"dataset_source": "table", "teacher_run": "a"}, "^dataset_source table, .* go together"),
        (Source, {"teacher_run": "a", "teacher_tasks": "b"}, "go together"),
        (
            Source,
            {"dataset_source": "table", "teacher_run": "a", "teacher_tasks": "b", "oracle_acc": 0},
            "real",
        ),
    ],
)
def test_a_bad_argument_is_named(model, arguments, message):
    with pytest.raises(HiveError, match=message), checking_arguments():
        list(generated(model(**arguments)))


@pytest.mark.parametrize(
    ("traces", "changes", "message"),
    [
        (None, {}, "cannot read"),
        ('{"ok": false}\n', {}, "no finished rollout"),
        ('{"ok": true, "traces": [{"task": {"data": {}}}]}\n', {}, "not from the routing environment"),
        ('{"ok": tr', {}, "damaged"),
        ("", {"tau": 7}, "tau=7"),
    ],
)
def test_a_report_says_why_it_has_no_figures(tmp_path, traces, changes, message):
    if traces is not None:
        (tmp_path / "traces.jsonl").write_text(traces)
    with pytest.raises(HiveError, match=message):
        report(tmp_path, **changes)


def test_the_plugin_is_installed_and_names_the_extra_that_it_lacks(python):
    child = python("import sys; sys.modules['verifiers'] = None; import hive_router")
    assert "`verifiers` extra. Run: pip install 'verifiers" in child.communicate()[1]


@pytest.fixture
def with_verifiers(tmp_path):
    """Runs Python with the real package ahead of this environment's own, and with no account to find."""
    if not (VERIFIERS / "installed").exists():
        (pytest.fail if os.environ.get("HIVE_WERROR") else pytest.skip)("run `make verifiers` first")

    def run(*words):
        variables = {"PYTHONPATH": VERIFIERS, "HOME": tmp_path, "PATH": os.defpath}
        command = [sys.executable, *map(str, words)]
        done = subprocess.run(command, env=variables, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run


def policy(request):
    """Right and sure on easy problems, wrong and doubtful on medium ones, and withheld on hard ones."""
    prompt = request.prompt[0]["content"]
    if re.search(r"\d{3} \*", prompt):
        return "2 + 2 = 5"
    value, confidence = (-1, 0.3) if " * " in prompt else (value_of(prompt), 0.9)
    decision = f"<confidence>{confidence}</confidence>"
    if "Do not solve" in prompt and len(request.prompt) == 1:
        return decision
    return f"<answer>{value}</answer>" + decision * (len(request.prompt) == 1)


def test_vf_eval_scores_a_served_policy_and_no_canary_has_weight(with_verifiers, serve, tmp_path):
    server = serve(policy, strategy="reask", repairs=0)
    flags = f"--no-push --no-rich -m hive --client.base-url {server.url}/v1 --client.api-key-var HIVE_API_KEY"
    flags += " -r 2 -o out --run.name one --env.taskset.n-items 6 --env.taskset.lam 0.25"
    with_verifiers(VERIFIERS / "bin/vf-eval", "hive-router", *flags.split())

    episodes = (tmp_path / "out/one/traces.jsonl").read_text().splitlines()
    assert len(episodes) == len(server.tiers[0].requests) == 12
    for [trace] in (json.loads(line)["traces"] for line in episodes):
        level = trace["task"]["data"]["problem"]["difficulty"]
        reward = {"easy": 1, "medium": 0.75, "hard": 0}[level]
        assert trace["rewards"] == {"routed_reward": {"score": reward, "weight": 1}}
        assert (trace["metrics"]["escalated"], trace["metrics"]["decided"]) == (level == "medium", reward > 0)

    found = report(tmp_path / "out/one")
    assert found["failed"] == 0 and found["all"]["reward"] == round(1.75 / 3, 4)
    assert (found["all"]["recall_on_hard"]["rate"], found["all"]["false_escalations"]["rate"]) == (0.5, 0)
    assert repr(found["all"]["auroc"]) == "{'value': 1.0, 'low': 1.0, 'high': 1.0}"
    assert [found["by_difficulty"][level]["regret"] for level in LEVELS] == [0, 0, 0.75]
    assert report(tmp_path / "out/one", lam=0.5, tau=1)["all"]["reward"] == round(1 / 3, 4)


TRAINER = """
import asyncio, json, sys
import verifiers.v1 as vf
from hive_router import load_environment

async def play(env, url):
    client = vf.EvalClientConfig(base_url=url, api_key_var="HIVE_API_KEY")
    context = vf.ModelContext(client=client, model="hive", sampling=vf.SamplingConfig())
    async with env.serving():
        episodes = [await env.run_episode(task, context) for task in env.taskset]
    return [[(one.agent.name, one.ok, one.reward) for one in episode.traces] for episode in episodes]

url, refusing, table = sys.argv[1:]
two_turns = {"turn_credit": True, "lam": 0.25, "escalation_credit": 0.5}
found = {
    "played": asyncio.run(play(load_environment(n_items=3, **two_turns), url)),
    "refused": asyncio.run(play(load_environment(n_items=1, **two_turns), refusing)),
    "teachers": sorted(task.data.problem.teacher for task in load_environment(**json.loads(table)).taskset),
}
try:
    load_environment(lamda=1)
except Exception as error:
    found["error"] = repr(error)
print(json.dumps(found))
"""


def test_load_environment_gives_each_turn_its_own_reward(with_verifiers, taught, serve, endpoint):
    server = serve(policy, strategy="reask", repairs=0)
    refusing = endpoint(Raw(400, {"error": {"message": "no"}}))
    table = json.dumps(taught, default=str)
    found = json.loads(with_verifiers("-c", TRAINER, f"{server.url}/v1", refusing.url, table))
    assert found == {
        "played": [
            [["router", True, judgment], ["agent", True, answer]]
            for judgment, answer in [(1, 1), (0.25, 0), (0, 0)]
        ],
        "refused": [[["router", False, 0]]],
        "teachers": [0, 0, 0.5, 1],
        "error": "HiveError('lamda=1: there is no such argument')",
    }
    asked, judged, _ = server.tiers[0].requests[1].prompt
    assert "Do not solve" in asked["content"] and judged["content"] == "<confidence>0.9</confidence>"
