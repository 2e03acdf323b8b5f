"""The tools: over MCP with the SDK's own client, and under a scripted planner."""

import asyncio
import json
import sys
import time

import jsonschema
import pytest
from conftest import until
from mcp import Client, StdioServerParameters
from servers import calling, completion, refusal

import hive
from heads import believed, scripted_head
from hive.serve import tools

GOOD, BAD, TESTS = "def f(): return 2", "def f(): return 1", "assert f() == 2"


def test_the_sdks_client_uses_the_tools_over_stdio(endpoint):
    server = StdioServerParameters(
        command=sys.executable, args=["-m", "hive", "mcp", "-m", endpoint(BAD, GOOD).url]
    )

    async def session():
        async with Client(server) as client:
            calls = [
                ("ask_local", {"prompt": "Write f.", "tests": TESTS}),
                ("run_checker", {"answer": BAD, "tests": [TESTS]}),
                ("get_verdict", {"prompt": "a", "answer": "b"}),
                ("run_checker", {"answer": BAD, "expect": 2}),
            ]
            answers = [await client.call_tool(*call, progress_callback=note) for call in calls]
            return (await client.list_tools()).tools, answers

    async def note(*progress):
        heard.append(progress)

    heard = []
    listed, (asked, checked, headless, misspelt) = asyncio.run(session())
    assert [tool.name for tool in listed] == ["ask_local", "run_checker", "get_verdict"]
    assert (asked.structured_content["verdict"], asked.is_error) == ("accepted_repaired", False)
    assert heard and all(tool.annotations.read_only_hint and tool.title for tool in listed)
    assert asked.structured_content["confidence"] >= 0.5 and asked.structured_content["verified"]
    assert GOOD in json.loads(asked.content[0].text)["answer"]
    assert (checked.structured_content["status"], checked.is_error) == ("fail", False)
    assert headless.is_error and "no judge" in headless.content[0].text
    assert misspelt.is_error and "expect" in misspelt.content[0].text


def test_the_models_are_opened_before_the_first_call(endpoint):
    mock = endpoint(GOOD)

    async def session():
        async with Client(
            StdioServerParameters(command=sys.executable, args=["-m", "hive", "mcp", "-m", mock.url])
        ):
            await asyncio.to_thread(until, lambda: mock.headers)

    asyncio.run(session())
    assert not mock.bodies


def test_the_tools_export_as_functions_and_run_from_a_models_call(cli, script, tmp_path):
    functions = {
        tool["function"]["name"]: tool["function"] for tool in json.loads(cli("mcp", "--schemas")[1])
    }
    jsonschema.validate(
        arguments := {"prompt": "How many?", "answer": "7"}, functions["get_verdict"]["parameters"]
    )
    script([believed(0.1)])
    with hive.Hive(gate=scripted_head(tmp_path)) as h:
        verdict = asyncio.run(tools.call(h, "get_verdict", json.dumps(arguments)))
    assert verdict["p_correct"] == pytest.approx(0.1) and "doubts" in verdict["finding"]


@pytest.fixture
def drive(endpoint, cli, tmp_path):
    def run(*plan, flags=(), local=GOOD):
        planner, log = endpoint(*plan), tmp_path / "steps.jsonl"
        (tests := tmp_path / "tests.py").write_text(TESTS)
        models = "-m", f"{endpoint(local).url}#price=0/0", "--planner", f"{planner.url}#price=1/1"
        code, out, _ = cli("drive", "Write f.", "--tests", tests, "--log", log, "--json", *models, *flags)
        return code, json.loads(out), [json.loads(line) for line in log.read_text().splitlines()], planner

    return run


def test_a_planner_calls_the_tools_and_every_step_is_logged(drive):
    def repeat(body):
        return json.loads(body["messages"][-1]["content"])["answer"]

    code, result, log, planner = drive(
        calling("ask_human", question="Which f?"), calling("ask_local", prompt="f?", tests=TESTS), repeat
    )
    assert (code, result["status"], result["value"], result["usage"]["completion_tokens"]) == (
        0,
        "pass",
        GOOD,
        20,
    )
    assert [line["event"] for line in log] == [
        "task",
        "plan",
        "tool",
        "plan",
        "tool",
        "plan",
        "check",
        "result",
    ]
    assert log[2]["outcome"] == {"answer": None} and len(planner.bodies[0]["tools"]) == 4


def test_what_a_tool_said_does_not_save_an_answer_that_fails_the_users_tests(drive):
    lenient = calling("run_checker", answer=BAD, tests="assert f() == 1")
    code, result, log, planner = drive(lenient, BAD, flags=["--max-steps", 3])
    assert log[2]["outcome"]["status"] == "pass"
    assert (code, result["ok"], result["answer"], len(planner.bodies)) == (1, False, None, 3)
    assert "`assert f() == 2` failed" in planner.bodies[2]["messages"][-1]["content"]


def test_a_local_answer_that_fails_goes_to_the_planner_and_not_to_the_person(drive, monkeypatch):
    monkeypatch.setattr("hive.cascade.human.HumanGate.settle", lambda *_: pytest.fail("the person was asked"))
    code, _, log, _ = drive(calling("ask_local", prompt="f?", tests=TESTS), GOOD, local=BAD)
    assert (code, log[2]["outcome"]["status"], log[2]["outcome"]["path"]) == (0, "fail", "P4")


def thinking(reply, **fields):
    reply = completion(reply) if isinstance(reply, str) else reply
    reply.body["choices"][0]["message"] |= fields
    return reply


@pytest.mark.parametrize(
    "fields",
    [{"reasoning_content": "Hm."}, {"reasoning_content": ""}, {"reasoning_details": [{"data": "sealed"}]}],
)
def test_a_planner_gets_its_reasoning_back_after_a_call_and_after_a_wrong_answer(drive, fields):
    plan = calling("run_checker", answer="1"), BAD, GOOD
    code, _, _, planner = drive(*(thinking(reply, **fields) for reply in plan), flags=["--thinking"])
    own = [message for message in planner.bodies[-1]["messages"] if message["role"] == "assistant"]
    assert code == 0 and [fields.items() <= message.items() for message in own] == [True, True]


def test_a_planner_that_refuses_its_reasoning_back_goes_without(drive):
    def planner(body):
        if any("reasoning_content" in message for message in body["messages"]):
            return refusal("messages.2.assistant.reasoning_content: property is unsupported")
        done = len(body["messages"]) > 4
        return thinking(GOOD if done else calling("run_checker", answer="1"), reasoning_content="Hm.")

    code, _, _, mock = drive(planner, flags=["--thinking"])
    assert (code, len(mock.bodies)) == (0, 4)


@pytest.mark.parametrize(("flags", "requests"), [([], 2), (["--thinking"], 4)])
@pytest.mark.parametrize(
    ("switch", "says"),
    [
        ("reasoning_effort", "Function tools need reasoning_effort set to 'none' on this route."),
        ("thinking", "Thinking mode does not support tools."),
    ],
)
def test_a_planner_that_takes_no_tools_while_it_reasons_is_told_not_to(drive, switch, says, flags, requests):
    def planner(body):
        if body.get(switch) not in ("none", {"type": "disabled"}):
            return refusal(says)
        return GOOD if len(body["messages"]) > 2 else calling("run_checker", answer="1")

    code, _, _, mock = drive(planner, flags=flags)
    assert (code, len(mock.bodies)) == (0, requests)


def test_a_bad_call_is_told_to_the_planner(drive):
    broken = completion(None, tool_calls=[{"function": {"name": "run_checker", "arguments": "{"}}] * 9)
    code, _, log, _ = drive(calling("shell", command="ls"), broken, GOOD)
    errors = [line["outcome"]["error"] for line in log if line["event"] == "tool"]
    assert (
        code == 0 and "no tool named 'shell'" in errors[0] and "JSON" in errors[1] and "8 calls" in errors[9]
    )


@pytest.mark.parametrize(
    ("flags", "says", "steps"), [([], "no answer in 8 steps", 8), (["--budget-usd", 0.001], "budget", 0)]
)
def test_steps_and_spending_are_bounded(drive, flags, says, steps):
    code, result, log, planner = drive(calling("run_checker", answer="1"), flags=flags)
    assert (code, len(planner.bodies), log[-1]["event"]) == (1, steps, "result") and says in result["error"]


def test_the_time_limit_is_for_all_the_steps_together(drive):
    def slowly(_):
        time.sleep(0.2)
        return calling("run_checker", answer="1")

    assert drive(slowly, flags=["--timeout", 1, "--max-steps", 50])[1]["timed_out"]
