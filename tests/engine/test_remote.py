"""Endpoints as tiers: a mock for the faults, and a real llama-server for the protocol."""

import asyncio
import json
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from types import SimpleNamespace

import numpy as np
import pytest
from conftest import program, until
from hypothesis import given
from hypothesis import strategies as st
from servers import HANG_UP, Raw, chunked, completion, refusal

import hive
from heads import save
from hive.core.errors import EndpointFault
from hive.engine.endpoint import Connection
from hive.judge.head import Binding, Head
from hive.judge.prompts import SUFFIX
from hive.models.store import fetch

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "2 + 2 = 5\nFinal answer: 5"
KEY = "sk-made-up-for-this-test"


def ask(spec, prompt="What is 2 + 2?", settings=None, **task):
    with hive.Hive(spec, **settings or {}) as h:
        return h.ask(prompt, **task)


def test_an_endpoint_is_checked_repaired_and_escalated_like_any_tier(endpoint):
    lower, upper = endpoint(WRONG, f"Still, {WRONG}"), endpoint(RIGHT)
    result = ask(lower.url, settings={"escalate_to": f"{upper.url}#large,price=1/2"}, kind="number")
    assert (result.verdict, result.status, result.value, result.tier) == ("escalated", "pass", 4, 1)
    assert "2 + 2 = 5 is false" in lower.bodies[1]["messages"][-1]["content"]
    assert [body["model"] for body in lower.bodies + upper.bodies] == ["mock", "mock", "large"]
    assert (result.usage.tokens, result.usage.usd) == (45, pytest.approx(20e-6))


def test_a_clean_answer_never_reaches_the_tier_above(endpoint):
    upper = endpoint(RIGHT)
    assert ask(endpoint(RIGHT).url, settings={"escalate_to": upper.url}, kind="number").verdict == "accepted"
    assert not upper.bodies


def test_a_local_tier_goes_on_while_an_endpoint_is_silent(endpoint, toy):
    release = threading.Event()
    upper = endpoint(lambda _: release.wait(60) and "settled")
    task = hive.Task("a", checks=[lambda text: text == "settled"])
    with hive.Hive(toy, upper.url, max_tokens=4, slots=1) as h:
        waiting = threading.Thread(target=h.ask, args=[task])
        waiting.start()
        until(lambda: upper.bodies)
        assert h.states(["still working"]).shape[0] == 1 and waiting.is_alive()
        release.set()
        waiting.join()


@pytest.mark.parametrize("kind", ["text", "number"])
@pytest.mark.parametrize(
    "reply",
    [
        completion(None, reasoning=RIGHT),
        completion("", reasoning_content=RIGHT),
        completion(" "),
        completion(None),
        completion(RIGHT, "length"),
        completion(RIGHT, None),
        completion(RIGHT, "content_filter"),
        lambda body: completion(RIGHT, tokens=(10, body["max_tokens"])),
    ],
)
def test_an_empty_or_unfinished_reply_is_never_accepted(endpoint, reply, kind):
    result = ask(endpoint(reply).url, kind=kind)
    assert (result.ok, result.answer, result.status) == (False, None, "fail")


def test_a_reply_at_the_cap_is_asked_for_again_with_twice_the_budget(endpoint):
    mock = endpoint(completion("2 + 2", tokens=(10, 8)), RIGHT)
    assert ask(mock.url, max_tokens=8, kind="number").answer == RIGHT
    assert [body["max_tokens"] for body in mock.bodies] == [8, 16]


UNBILLED = [refusal("slow down", 429), Raw(500, b"<html>oops</html>"), refusal("overloaded", 529)]
MAYBE_BILLED = [
    HANG_UP,
    Raw(504, {}),
    Raw(200, {"error": {"message": "upstream failed"}}),
    Raw(200, {"choices": []}),
    Raw(200, b'{"choices": [{"message": {"content": "Final answer: 4'),
    Raw(200, b"[" * 100_000),
    completion(RIGHT)._replace(missing=9),
    completion(RIGHT, "error"),
    completion("half \ud83d"),
    completion({"not": "text"}),
]


@pytest.mark.parametrize(
    ("fault", "tries"), [*((fault, 7) for fault in UNBILLED), *((fault, 4) for fault in MAYBE_BILLED)]
)
def test_a_fault_is_retried_and_then_reported(endpoint, fault, tries):
    assert ask(endpoint(fault, fault, RIGHT).url).answer == RIGHT
    result = ask((mock := endpoint(fault)).url)
    assert (result.verdict, result.answer, result.stopped_by) == ("error", None, "endpoint")
    assert result.error.startswith(mock.url) and len(mock.bodies) == tries


@pytest.fixture
def waits(monkeypatch):
    """The pauses that the client asks for between its tries. None is really waited."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr("anyio.sleep", sleep)
    return asked


@pytest.mark.parametrize("budget", [{}, {"budget_tokens": 800}])
def test_a_rate_limit_that_names_no_wait_gets_a_growing_one(endpoint, waits, budget):
    assert ask(endpoint(*[Raw(429, {}, ())] * 6, RIGHT).url, settings=budget).ok
    assert waits[:5] == sorted(waits[:5]) and 17 < sum(waits) < 24


@pytest.mark.parametrize(
    ("header", "seconds"), [(("retry-after", "90"), 90), (("retry-after-ms", "7500"), 7.5)]
)
def test_a_wait_that_is_named_is_kept_unless_a_tier_is_above(endpoint, waits, header, seconds):
    assert ask(endpoint(Raw(429, {}, [header]), RIGHT).url).ok and waits == [pytest.approx(seconds, abs=1)]
    lower = endpoint(Raw(429, {}, [header]), RIGHT)
    assert ask(lower.url, settings={"escalate_to": endpoint(RIGHT).url}).tier == len(waits) == 1


def test_a_wait_of_an_hour_is_not_begun(endpoint):
    mock = endpoint(Raw(429, {}, [("retry-after", "3600")]))
    assert "429" in ask(mock.url).error and len(mock.bodies) == 1


TOO_LONG = [
    refusal("Context length exceeded", code="context_length_exceeded"),
    refusal("This model's maximum context length is 4096 tokens. Lower max_tokens or max_completion_tokens."),
    refusal("the request exceeds the available context size, try increasing it"),
    refusal("prompt is too long: 9000 tokens > 8000 maximum"),
    Raw(400, [{"error": {"message": "The input token count (9000) exceeds what is allowed (8000)."}}]),
    Raw(413, b"<html>nginx</html>"),
]
OF_THE_ACCOUNT = [
    refusal("Your credit balance is too low to use this API."),
    refusal("You have reached your specified API usage limits."),
    Raw(400, [{"error": {"message": "API key not valid. Please pass a valid API key."}}]),
    refusal("Insufficient Balance", 402),
    refusal("no such model", 404),
    refusal("half a character \ud83d", 403),
]


@pytest.mark.parametrize("budget", [{}, {"budget_tokens": 1600}], ids=["no cap", "room for two drafts"])
@pytest.mark.parametrize("fault", [*UNBILLED, *MAYBE_BILLED[:3], *TOO_LONG[:2], *OF_THE_ACCOUNT[::2]])
def test_the_tier_above_is_asked_when_one_fails(endpoint, fault, budget):
    lower, upper = endpoint(fault), endpoint(RIGHT)
    result = ask(lower.url, settings={"escalate_to": upper.url, **budget}, kind="number")
    assert (result.verdict, result.value, result.tier, result.stopped_by) == ("escalated", 4, 1, None)
    [noted] = result.to_dict()["faults"]
    assert noted["tier"] == 0 and noted["message"].startswith(lower.url) and len(lower.bodies) <= 4


def test_a_tier_that_fails_is_named_though_the_next_one_answers(endpoint, cli):
    code, out, err = cli(
        "ask", "Hi", "-m", endpoint(OF_THE_ACCOUNT[0]).url, "--escalate-to", endpoint("Yes.").url
    )
    assert (code, out) == (0, "Yes.\n") and "tier 0 failed" in err and "credit balance" in err


def test_the_tier_above_is_not_asked_past_the_budget(endpoint):
    upper = endpoint(RIGHT)
    with hive.Hive(endpoint(HANG_UP).url, upper.url, budget_tokens=1000) as h:
        assert (h.ask("Why?").stopped_by, upper.bodies) == ("budget", [])
        assert 600 < h.runtime.budget.spent.tokens <= 1000


def test_each_sample_is_a_request_of_its_own(endpoint):
    mock = endpoint(RIGHT)
    result = ask(mock.url, settings={"strategy": "vote"}, kind="number")
    assert len(result.attempts) == len({body["seed"] for body in mock.bodies}) == 3
    assert not any("n" in body for body in mock.bodies)


@pytest.mark.parametrize(
    ("reply", "cause"),
    [*((reply, "task") for reply in TOO_LONG), *((reply, "endpoint") for reply in OF_THE_ACCOUNT)],
)
def test_a_refusal_is_put_down_to_the_task_or_to_the_endpoint_and_is_not_retried(endpoint, reply, cause):
    result = ask((mock := endpoint(reply)).url)
    assert (result.stopped_by, len(mock.bodies)) == (cause, 1)
    assert f"answered {reply.status}" in result.error and b"{" not in result.error.encode()


def test_a_redirect_and_a_proxy_are_not_followed(endpoint, monkeypatch):
    other = endpoint(RIGHT)
    monkeypatch.setenv("HTTP_PROXY", other.url.removesuffix("/v1"))
    monkeypatch.setenv("NO_PROXY", "")
    monkeypatch.setenv("no_proxy", "")
    mock = endpoint(Raw(307, {}, [("location", f"{other.url}/chat/completions")]))
    mock.models = mock.replies[0]
    assert "307" in ask(mock.url).error and not other.headers


def test_the_key_is_sent_and_is_in_no_output_or_file(endpoint, cli, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-host")
    monkeypatch.setenv("THEIRS", KEY)
    mock = endpoint(RIGHT, Raw(401, {"error": {"message": f"the key {KEY} is wrong"}}))
    (tasks := tmp_path / "tasks.jsonl").write_text('{"prompt": "a"}\n{"prompt": "b"}\n')
    command = "run", tasks, "--out", tmp_path / "out", "--trace", "-m", f"{mock.url}#key=THEIRS"
    code, out, err = cli(*command)
    written = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert code == 0 and set(mock.keys) == {f"Bearer {KEY}"}
    assert "the key [key] is wrong" in written and "answered 401" in err and KEY not in written + out + err

    mock.replies[:] = [RIGHT]  # only the task that the endpoint failed is run again
    assert cli(*command)[0] == 0 and len(mock.bodies) == 3
    assert json.loads((tmp_path / "out/report.json").read_text())["summary"]["served"] == 2


@pytest.mark.parametrize(
    ("ending", "says"),
    [
        (f"?key={KEY}", "no password or query"),
        (f"#m,key={KEY}", "environment variable"),
        ("#m,price=3", "price must be"),
        ("#m,price=-1/nan", "price must be"),
        ("#m,cost=1/2", "is written URL"),
        ("", "several models. Name one"),
    ],
)
def test_a_bad_spec_is_refused_without_quoting_a_key(endpoint, ending, says):
    with pytest.raises(hive.HiveError, match=says) as raised:
        hive.Hive(endpoint(models=("a", "b")).url + ending)
    assert KEY not in str(raised.value)


@pytest.mark.parametrize("path", ["", "/", "/v1/", "/v1/chat/completions"])
def test_a_url_may_be_written_as_people_paste_it(path):
    connection = Connection(f"HTTP://localhost:1{path}#llama3.2:3b, Price = $0.1/$0.2", "UNSET")
    assert (connection.url, connection.model, connection.price) == (
        "http://localhost:1/v1",
        "llama3.2:3b",
        (0.1, 0.2),
    )


@pytest.mark.parametrize(
    ("base", "url", "is_sent"),
    [
        ("", "https://api.openai.com", True),
        ("", "https://API.openai.com:443/v1", True),
        ("", "http://api.openai.com", False),
        ("", "https://api.openai.com.other.example", False),
        ("", "http://localhost:1", False),
        ("", "http://[::1]:1", False),
        ("https://other.example/v1", "https://other.example", True),
        ("https://other.example/v1", "https://api.openai.com", False),
        ("http://localhost:1/v1", "http://localhost:1", True),
        ("http://localhost:1/v1", "http://localhost:2", False),
        ("http://[", "http://localhost:1", False),
    ],
)
def test_the_usual_key_is_meant_for_one_host(monkeypatch, base, url, is_sent):
    monkeypatch.setenv("OPENAI_BASE_URL", base)  # nothing is sent until the first call
    assert Connection(url).key_variable == ("OPENAI_API_KEY" if is_sent else "")


@pytest.fixture
def openai_user(monkeypatch):
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID", "WEBHOOK_SECRET"):
        monkeypatch.setenv(f"OPENAI_{name}", f"private-{name}")
    names = "X-Gateway", "authorization", "User-Agent", "Cookie"
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "\n".join(f"{name}: private-{name}" for name in names))
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("THEIRS", KEY)


@pytest.mark.parametrize(("ending", "key"), [("", "none"), ("#key=THEIRS", KEY)])
def test_nothing_that_is_set_for_openai_goes_to_another_host(endpoint, openai_user, ending, key):
    mock = endpoint(UNBILLED[0], RIGHT)
    assert ask(mock.url + ending).ok and len(mock.headers) == 3
    for headers in mock.headers:
        assert "private" not in str(headers) and headers.get_all("authorization") == [f"Bearer {key}"]


def test_what_is_set_for_openai_goes_where_the_user_says(endpoint, openai_user, monkeypatch):
    named, based = endpoint(RIGHT), endpoint(RIGHT)
    monkeypatch.setenv("OPENAI_BASE_URL", based.url)
    assert ask(f"{named.url}#key=OPENAI_API_KEY").ok and ask(based.url).ok
    assert named.keys == based.keys == ["Bearer private-API_KEY"]
    assert [mock.headers[-1]["openai-project"] for mock in (named, based)] == [None, "private-PROJECT_ID"]


@given(st.text("a:/#,=@[]?.1$ price key"))
def test_any_spec_is_read_or_refused(rest):
    with suppress(hive.HiveError):  # nothing is sent until the first call
        assert Connection(f"http://{rest}", "UNSET").url.startswith("http://")


def test_an_endpoint_that_is_down_or_refuses_the_key_fails_at_once(endpoint):
    with socket.socket() as ours:  # bound and not listening
        ours.bind(("127.0.0.1", 0))
        with pytest.raises(hive.HiveError, match="cannot be reached"):
            hive.Hive(f"http://127.0.0.1:{ours.getsockname()[1]}")
    with pytest.raises(hive.HiveError, match="OPENAI_API_KEY"):
        hive.Hive(endpoint(models=Raw(401, {})).url)
    assert ask(endpoint(RIGHT, models=Raw(404, {})).url).ok


@pytest.mark.parametrize("reason", ["stop", "function_call"])
def test_a_call_in_the_older_field_is_a_call(endpoint, reason):
    reply = completion("Let me look.", reason, function_call={"name": "now", "arguments": "{}"})
    with hive.Hive(endpoint(reply).url) as h:
        assert h.ask("When?", tools=[{"name": "now"}]).value == [{"name": "now", "arguments": {}}]


def test_with_a_model_named_the_first_completion_judges_the_key(endpoint):
    assert ask(endpoint(RIGHT, models=Raw(401, {})).url + "#named").ok
    wrong = ask(endpoint(Raw(401, {}), models=Raw(401, {})).url + "#named")
    assert wrong.stopped_by == "endpoint" and "key=NAME" in wrong.error


def test_a_wrong_key_is_tried_once_for_many_tasks_and_again_after_a_pause(endpoint, monkeypatch):
    mock = endpoint(Raw(401, {}), RIGHT, models=Raw(401, {}))
    with hive.Hive(mock.url + "#named") as h:
        assert {result.stopped_by for result in h.map(["Why?"] * 50)} == {"endpoint"} and len(
            mock.bodies
        ) == 1
        later = SimpleNamespace(time=time.time, monotonic=lambda: time.monotonic() + 11)
        monkeypatch.setattr("hive.engine.remote.time", later)
        assert all(result.ok for result in h.map(["Why?"] * 5))


@pytest.mark.parametrize(
    ("prompt", "counted", "is_cut"),
    [
        ("word " * 30_000, 4096, True),
        ("word " * 2500, 2048, True),
        ("没有空格的长文" * 4000, 4096, True),
        ("1,2," * 4000, 4096, True),
        ("word " * 4090, 4096, False),
        ("没有空格的长文" * 1000, 4096, False),
        (f"{'-' * 500}{' ' * 500}a\n" * 200, 4096, False),
        ("word " * 30_000, 0, False),  # it does not count
        ("这是一个很长的文档。" * 1400, 4096, True),
        # Whole prompts, with the counts of Gemma 4's vocabulary.
        ("这是一个很长的文档。" * 100, 500, False),
        ("यह किताब बहुत अच्छी है। " * 100, 601, False),
        ("Đây là một tài liệu rất dài. " * 100, 801, False),
    ],
    ids=range(12),
)
def test_a_prompt_that_was_cut_in_silence_is_a_fault_of_that_tier(endpoint, prompt, counted, is_cut):
    lower = endpoint(completion("Cut.", tokens=(counted, 5)))
    with hive.Hive(lower.url, endpoint("Whole.").url) as h:
        result = h.ask(prompt)
        assert h.runtime.budget.spent.tokens > counted and len(lower.bodies) == 1
    assert result.answer == ("Whole." if is_cut else "Cut.")
    assert [f"read only {counted:,} tokens" in fault.message for fault in result.faults] == [True] * is_cut


@pytest.mark.parametrize(("choice", "is_cut"), [("auto", True), ("none", False)])
def test_tools_count_towards_a_prompt_where_they_must_be_shown(endpoint, choice, is_cut):
    about = {"description": "word " * 150}
    tools = [
        {"name": f"t{n}", "parameters": {"properties": {"a": about, "b": True}}} | about for n in range(20)
    ]
    with hive.Hive(endpoint(completion("Hi.", tokens=(4096, 5))).url) as h:
        assert ("read only 4,096" in str(h.ask("Hi", tools=tools, tool_choice=choice).error)) == is_cut


def test_earlier_calls_count_towards_a_prompt(endpoint):
    called = {"role": "assistant", "tool_calls": [{"name": "save", "arguments": {"text": "word " * 9000}}]}
    messages = [{"role": "user", "content": "Save it"}, called, {"role": "tool", "content": "Done"}]
    with hive.Hive(endpoint(completion("Hi.", tokens=(4096, 5))).url) as h:
        assert "read only 4,096" in h.ask(messages, tools=[{"name": "save"}]).error


@pytest.mark.parametrize(
    ("reply", "task"),
    [
        (completion(None, refusal="I will not."), {"schema": {"type": "object"}}),
        (completion([{"type": "refusal", "refusal": "I will not."}]), {}),
        (
            chunked(
                then=[
                    {"choices": [{"delta": {"refusal": part}, "finish_reason": "stop"}]}
                    for part in ("I will", " not.")
                ]
            ),
            {"on_text": print},
        ),
    ],
)
def test_a_models_refusal_is_reported_in_its_own_words(endpoint, reply, task):
    result = ask((mock := endpoint(reply)).url, **task)
    assert result.error.endswith("refused to answer: I will not.") and len(mock.bodies) == 1


def test_a_time_limit_a_cancelled_call_and_close_do_not_wait_for_the_endpoint(endpoint):
    release = threading.Event()
    mock = endpoint(lambda body: RIGHT if "quick" in str(body) or release.wait(60) else "")

    async def cancel_one(h):
        with suppress(TimeoutError):
            await asyncio.wait_for(h.aask("slow"), 0.2)
        return await h.aask("quick")

    with hive.Hive(mock.url, slots=1) as h:
        assert h.ask("slow", timeout=0.2).timed_out
        assert asyncio.run(cancel_one(h)).ok
    release.set()
    until(lambda: not any(thread.name == "hive awaiting" for thread in threading.enumerate()))


def test_a_local_judge_reads_an_endpoints_answers(endpoint, toy, tmp_path):
    judge = fetch(toy).fingerprint()
    head = Head(("judge@1",), np.full(judge.width, 0.1), 0.0, 0.0, "ON", Binding(None, judge, SUFFIX))
    settings = {"gate": save(tmp_path, head), "judge": str(toy)}
    scores = {ask(endpoint(text).url, settings=settings).p_correct for text in ("one", "another")}
    assert len(scores) == 2 and all(0 < p < 1 for p in scores)


def test_endpoints_alone_do_not_load_llama_cpp(endpoint):
    code = (
        "import hive, sys; assert hive.Hive(sys.argv[1]).ask('Hi').ok; assert 'llama_cpp' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, endpoint(RIGHT).url], check=True)


def test_a_real_llama_server_is_a_tier(smol):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        program("llama-server"),
        "-m",
        smol[0],
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "512",
        "-np",
        "1",
    ]

    def is_up():
        assert server.poll() is None
        with suppress(EndpointFault):
            return Connection(url, "UNSET").get("/models")

    url, schema = (
        f"http://127.0.0.1:{port}",
        {
            "properties": {"ok": {"type": "boolean"}},
            "required": ["ok"],
            "additionalProperties": False,
            "type": "object",
        },
    )
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            until(is_up)
            with hive.Hive(url) as h:
                assert "Paris" in h.ask("What is the capital of France?", stop=".").answer
                assert h.ask("Is water wet?", schema=schema).value in ({"ok": True}, {"ok": False})
                cut = h.ask("Tell a long story.", max_tokens=3)
                assert (cut.ok, cut.findings[0].check, cut.usage.completion_tokens) == (False, "truncated", 9)
                assert "context" in h.ask("word " * 2000).error
                parts = []
                told = h.ask("Name three colours, each on its own line.", on_text=parts.append)
                assert len(parts) > 1 and "".join(parts) == told.answer and told.confidence
        finally:
            server.kill()
