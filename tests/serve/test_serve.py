"""`hive serve`, through the official client and Instructor."""

import json
import re
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import instructor
import openai
import pytest
from conftest import until
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, Field
from servers import HANG_UP, Raw

import hive
from heads import believed, scripted_head
from hive.core.errors import TaskError
from hive.core.records import Draft
from hive.serve.chat import Chat
from hive.serve.tools import BadArguments

RIGHT, WRONG = "2 + 2 = 4\nFinal answer: 4", "2 + 2 = 5\nFinal answer: 5"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
CHAT = "/v1/chat/completions"


class Order(BaseModel):
    item: str
    quantity: int = Field(gt=0)


def never_if_slow(request):
    return None if "slow" in str(request.prompt) else RIGHT


def test_a_conversation_reaches_the_model_and_the_reply_says_what_was_checked(serve):
    server = serve([WRONG, RIGHT])
    messages = [
        {"role": "developer", "content": "Be brief."},
        {"role": "user", "content": "Hi", "name": "Ana"},
        {"role": "assistant", "content": "Hello"},
        {
            "role": "user",
            "content": [{"type": "text", "text": "What is"}, {"type": "text", "text": "2 + 2?"}],
        },
    ]
    reply = server.chat(messages=messages, temperature=0.5, top_p=0.5, n=1, user="u", frequency_penalty=0)
    request = server.tiers[0].requests[0]
    assert [(m["role"], m["content"]) for m in request.prompt] == [
        ("system", "Be brief."), ("user", "Ana: Hi"), ("assistant", "Hello"), ("user", "What is\n2 + 2?")
    ]  # fmt: skip
    assert (request.temperature, request.sampling["top_p"]) == (0.5, 0.5)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (RIGHT, "stop")
    assert (reply.model, reply.usage.prompt_tokens, reply.usage.total_tokens) == ("tier0", 10, 16)
    expected = {
        "verdict": "accepted_repaired",
        "status": "pass",
        "findings": [],
        "tier": 0,
        "p_correct": None,
        "cached": False,
    }
    assert reply.hive.items() >= expected.items()
    assert [model.id for model in server.client.models.list()] == ["hive"]


def test_a_request_may_carry_tests(serve):
    server = serve(["def f(): return 1", "def f(): return 2"])
    reply = server.chat("Write f.", hive={"kind": "Code", "tests": "assert f() == 2"})
    assert "return 2" in reply.choices[0].message.content and reply.hive["checks_run"] == ["tests"]


@pytest.mark.parametrize("stream", [False, True])
def test_a_flagged_answer_is_withheld(serve, stream):
    reply = serve(lambda _: WRONG).chat(stream=stream)
    chunks = list(reply) if stream else [reply]
    said = chunks[0].choices[0].delta if stream else reply.choices[0].message
    assert said.content is None and "2 + 2 = 5 is false" in said.refusal
    assert chunks[-1].choices[0].finish_reason == "content_filter" and chunks[-1].hive["status"] == "fail"


def test_an_answer_that_a_head_doubts_does_not_end_as_a_clean_one_does(serve, tmp_path):
    reply = serve([believed(0.1)], gate=scripted_head(tmp_path)).chat(hive={"kind": "number"})
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == (
        "Final answer: 7",
        "content_filter",
    )
    assert reply.hive["p_correct"] == pytest.approx(0.1)


def test_a_clients_cap_is_not_doubled(serve):
    server = serve([Draft("Once upon", truncated=True)])
    choice = server.chat(max_completion_tokens=7).choices[0]
    assert (choice.finish_reason, choice.message.content) == ("length", "Once upon")
    assert [request.max_tokens for request in server.tiers[0].requests] == [7]


def test_a_stream_has_keep_alives_and_then_only_the_checked_text(serve, endpoint, monkeypatch):
    monkeypatch.setattr("hive.serve.events.KEEP_ALIVE", 0.01)
    release = threading.Event()
    server = serve(model=endpoint(WRONG, lambda _: release.wait(60) and RIGHT).url)
    with server.http.stream("POST", CHAT, json=HELLO | {"stream": True}) as response:
        lines = response.iter_lines()
        assert [next(lines) for _ in range(4)] == [": checking", ""] * 2
        release.set()
        rest = "".join(lines)
    assert "2 + 2 = 4" in rest and "= 5" not in rest and rest.endswith("data: [DONE]")
    with server.client.chat.completions.stream(
        model="m", stream_options={"include_usage": True}, **HELLO
    ) as stream:
        whole = stream.get_final_completion()
    assert (whole.choices[0].message.content, whole.usage.total_tokens) == (RIGHT, 15)


@pytest.mark.parametrize("mode", ["TOOLS", "JSON", "JSON_SCHEMA", "MD_JSON"])
def test_instructor_gets_its_model_in_every_mode(serve, mode):
    server = serve(['{"item": "lamp", "quantity": 0}', '{"item": "lamp", "quantity": 12}'])
    client = instructor.from_openai(server.client, mode=instructor.Mode[mode])
    assert client.create(model="m", response_model=Order, max_retries=2, **HELLO).quantity == 12


@pytest.mark.filterwarnings("ignore:Pydantic serializer")  # the client's own, about its `parsed` field
def test_the_clients_own_parsing_works_and_its_reply_can_be_sent_back(serve):
    server = serve(['Here: {"item": "lamp", "quantity": 12}', "You are welcome."])
    message = (
        server.client.chat.completions.parse(model="m", response_format=Order, **HELLO).choices[0].message
    )
    assert message.parsed == Order(item="lamp", quantity=12)
    assert server.chat(messages=[*HELLO["messages"], message, *HELLO["messages"]]).hive["ok"]


def tool(name):
    return {"type": "function", "function": {"name": name, "parameters": {"type": "object"}}}


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"n": 17}, "n: "),
        ({"top_logprobs": 2}, "needs logprobs"),
        ({"presence_penalty": 3}, "presence_penalty"),
        ({"logit_bias": {"word": 1}}, "logit_bias"),
        ({"mirostat": 2}, "mirostat: hive supports only 0"),
        ({"audio": {"voice": "a"}}, "audio: hive does not support this"),
        ({"chat_template_kwargs": {"enable_thinking": True}}, "--thinking"),
        ({"tools": [tool("a")], "tool_choice": tool("b")}, "not among the tools"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tools": [tool("a"), tool("a")]}, "two tools"),
        ({"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]}, "input_audio"),
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "image_url"),
        ({"messages": [{"role": "assistant", "content": "So"}]}, "the last one"),
        ({"messages": [{"role": "user"}]}, "needs content"),
        ({"response_format": {"type": "json_schema"}}, "response_format"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "x"}}}}, "not valid"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"temperature": -1}, "temperature"),
        ({"stop": [""]}, "stop"),
        ({"grammar": "root ::= 'a'"}, "grammar: hive does not support this"),
        ({"temprature": 0}, "temprature: did you mean temperature?"),
        ({"min_confidance": 0.9}, "min_confidance"),
        ({"test": "assert 0"}, "test"),
        ({"Tests": "assert 0"}, "Tests"),
        ({"label": ["a", "b"]}, "label"),
        ({"extra_body": {"hive": {"tests": "assert 0"}}}, "extra_body"),
        ({"stop_sequences": ["a"]}, "stop_sequences"),
        ({"maxTokens": 9}, "maxTokens: did you mean max_tokens?"),
        ({"messages": [{"role": "user", "Content": "Hi"}]}, "messages.0.Content: did you mean content?"),
        ({"tests": "assert 1"}, "tests: it belongs inside `hive`"),
        ({"hive": {"min_confidnce": 0.9}}, "hive.min_confidnce: did you mean min_confidence?"),
        ({"messages": [{"role": "user", "content": "This?", "images": ["AAAA"]}]}, "images"),
        ({"hive": {"expect": 4}}, "hive.expect"),
        ({"hive": {"kind": "number", "tests": "assert 1"}}, "with tests"),
    ],
)
def test_what_hive_cannot_do_is_a_400_that_names_it(serve, fields, named):
    server = serve([])
    response = server.http.post(CHAT, json=HELLO | fields)
    assert response.status_code == 400 and named in response.json()["error"]["message"]
    assert not server.tiers[0].requests


def test_fields_that_are_meant_for_other_servers_are_ignored_and_named(serve):
    own = {"provider_specific_fields": {"a": 1}, "thinking_blocks": [{}], "function_call": None, "images": []}
    messages = [
        {"role": "user", "content": "Hi", "cache_control": {}},
        {"role": "assistant", "content": "Yes?", **own},
    ]
    fields = {"keep_alive": "5m", "user": "u", "prediction": {"a": 1}, "request_id": "r", "think": False}
    fields |= {"stream_options": {"continuous_usage_stats": True}, "store": True, "prompt_cache_key": "k"}
    server = serve(lambda _: "Hello.")
    fields |= {"top_a": 0.1, "model": "m", "models": ["a"]}
    reply = server.http.post(CHAT, json=fields | {"messages": [*messages, *HELLO["messages"]]}).json()
    within = {
        "provider_specific_fields",
        "thinking_blocks",
        "images",
        "cache_control",
        "continuous_usage_stats",
    }
    assert set(reply["hive"]["ignored"]) == fields.keys() - {"model", "stream_options"} | within
    assert server.tiers[0].requests[0].prompt[1] == {"role": "assistant", "content": "Yes?"}
    reply = server.http.post("/v1/responses", json=fields | {"input": "Hi"}).json()
    assert set(reply["hive"]["ignored"]) == fields.keys() - {"model"}
    assert server.chat().hive["ignored"] == []


WORDS = st.sampled_from(
    [*Chat.model_fields, "role", "content", "type", "text", "user", "function", "n", "kind"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(WORDS, VALUES, max_size=2))
def test_any_body_is_a_task_or_a_refusal(fields):
    try:
        assert Chat.parse(json.dumps(HELLO | fields).encode()).tasks("id")[0].messages
    except BadArguments as refusal:
        assert str(refusal)


def too_long(_):
    raise TaskError("the prompt is too long")


@pytest.mark.parametrize("stream", [False, True])
def test_a_task_that_cannot_be_done_is_an_error_with_its_own_status(serve, endpoint, stream):
    failing = {
        502: serve(model=endpoint(Raw(500, {})).url),
        429: serve([], budget_tokens=1),
        400: serve(too_long),
        504: serve([None], timeout=0.05),
    }
    for status, server in failing.items():
        with pytest.raises(openai.APIStatusError) as raised:
            server.chat(stream=stream)
        assert (raised.value.status_code, raised.value.response.json()["hive"]["verdict"]) == (
            status,
            "error",
        )


def test_an_error_in_a_stream_that_has_begun_is_raised_by_the_client(serve, monkeypatch):
    monkeypatch.setattr("hive.serve.events.KEEP_ALIVE", 0.01)
    stream = serve([None], timeout=0.5).chat(stream=True)
    with pytest.raises(openai.APIError, match="time limit"):
        list(stream)


def test_bad_bodies_and_routes_get_errors_in_the_same_shape(serve):
    http = serve([]).http
    big = b" " * (2 << 20)
    for status, response in [
        *((400, http.post(CHAT, content=body)) for body in (b"", b"[]", b"\xff", b"[" * 9999, b'"\\ud83d"')),
        (413, http.post(CHAT, content=big)),
        (413, http.post(CHAT, content=iter([big]))),
        (404, http.post("/v1/moderations", json={})),
        (405, http.get(CHAT)),
    ]:
        assert (response.status_code, bool(response.json()["error"]["message"])) == (status, True)


@pytest.mark.parametrize("stream", [False, True])
def test_a_full_queue_gives_429_and_a_client_that_leaves_frees_its_slot(serve, stream):
    server = serve(never_if_slow, queue=2, slots=1)
    with server.begin("slow", stream=stream), server.begin("slow", stream=stream):
        until(lambda: server.metric("hive_requests_held") == 2)
        with pytest.raises(openai.RateLimitError) as raised:
            server.chat()
        assert raised.value.response.headers["retry-after"] and server.http.get("/health").is_success
    until(lambda: server.metric("hive_requests_held") == 0)
    assert server.chat().hive["ok"] and not server.tiers[0].waiting


def test_concurrent_requests_share_batches(serve, toy, batches):
    server = serve(model=toy)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: server.chat(f"task {n}", max_tokens=200), range(8)))
    assert max(map(len, batches)) > 1


def test_stop_and_seed_work_on_a_real_model(serve, smol):
    server = serve(model=smol[0])

    def said(**options):
        return server.chat("Name some colours.", max_tokens=30, stop=[",", "\n", "."], **options)

    reply = said()
    assert re.fullmatch(r"[^,.\n]+", reply.choices[0].message.content) and reply.usage.completion_tokens < 30
    first, again, other = (said(temperature=2, seed=seed).choices[0] for seed in (1, 1, -2))
    assert first == again != other


def test_a_page_from_another_origin_cannot_drive_it(serve):
    server = serve(lambda _: RIGHT)
    for headers in ({"origin": "http://other.example"}, {"origin": "null"}, {"host": "other.example"}):
        for response in (
            server.http.post(CHAT, json=HELLO, headers=headers),
            server.http.get("/cascade/state", headers=headers),
        ):
            assert response.status_code == 403 and "access-control-allow-origin" not in response.headers
    assert not server.tiers[0].requests
    assert server.http.post(CHAT, json=HELLO, headers={"origin": server.url}).is_success


def test_a_key_guards_all_that_holds_data(serve):
    server = serve(lambda _: RIGHT, key="made-up")
    for path in ("/v1/models", "/metrics", "/cascade/state", "/v1/verdict"):
        assert server.http.get(path, headers={"authorization": "Bearer wrong"}).status_code == 401
    assert server.http.post(CHAT, json=HELLO).status_code == 401
    assert server.chat().hive["ok"] and server.http.get("/health").is_success


def test_any_address_but_loopback_needs_a_key(cli, monkeypatch):
    monkeypatch.delenv("HIVE_API_KEY", raising=False)
    monkeypatch.setattr("socket.create_server", lambda *_, **__: pytest.fail("it was about to listen"))
    code, _, err = cli("serve", "--host", "0.0.0.0")
    assert code == 2 and "HIVE_API_KEY" in err


def test_a_check_alone_and_the_escalation_rate(serve):
    server = serve([RIGHT, WRONG, WRONG])
    checked = server.http.post("/v1/check", json={"answer": "def f(): return 1", "tests": "assert f() == 2"})
    assert checked.json()["status"] == "fail"
    assert server.http.post("/v1/check", json={"answer": "1", "kind": "poem"}).status_code == 400
    server.chat(), server.chat()
    assert (server.metric("hive_escalation_rate"), server.metric('hive_tasks_total{verdict="accepted"}')) == (
        0.5,
        1,
    )


def test_another_hive_gets_its_verdicts_here(serve, script, tmp_path):
    judge = serve(
        lambda request: believed(0.1 if "7" in request.dictated else 0.9), gate=scripted_head(tmp_path)
    )
    script(["Final answer: 7", "Final answer: 8", "Words."], ["Final answer: 9"])
    with hive.Hive(verdict_url=judge.url) as h:
        doubted, trusted, unread = (h.ask("How many?", kind=kind) for kind in ("number", "number", "text"))
    assert (doubted.value, doubted.attempts[0].p_correct, doubted.p_correct) == (9, pytest.approx(0.1), None)
    assert (trusted.verdict, trusted.p_correct, unread.p_correct) == ("accepted", pytest.approx(0.9), None)

    script([])[0].name = "another model"
    with pytest.raises(hive.HiveError, match="judges only for the answers of tier0"):
        hive.Hive(verdict_url=judge.url)


@pytest.mark.parametrize("fault", [Raw(500, {}), Raw(400, {}), Raw(200, {"p_correct": "high"}), HANG_UP])
def test_an_answer_whose_verdict_could_not_be_had_is_doubted(serve, endpoint, fault):
    head = {"name": "h", "writer": None, "kinds": []}
    failing = endpoint(fault, models=Raw(200, {"heads": [head]}))
    reply = serve([RIGHT], verdict_url=failing.url).chat()
    [finding] = reply.hive["findings"]
    assert finding["check"] == "gate" and "could not read" in finding["message"]
    assert (reply.hive["p_correct"], reply.choices[0].finish_reason) == (None, "content_filter")
    assert serve([RIGHT], verdict_url=failing.url, shadow=True).chat().choices[0].finish_reason == "stop"


def test_a_pattern_that_backtracks_without_end_is_an_error(serve):
    def check(pattern):
        return server.http.post(
            "/v1/check", json={"answer": f'"{"a" * 60}!"', "schema": {"pattern": pattern}}
        )

    server = serve([])
    assert check("^(a|aa)+$").json()["status"] == "fail"  # which needs no backtracking
    assert "backtracks too far" in check(r"^(a|aa)+\1$").json()["error"]


def test_an_answer_with_half_a_character_is_served_and_shown(serve):
    server = serve(['{"face": "\\ud83d"}'])
    assert server.chat(response_format={"type": "json_object"}).hive["ok"]
    assert server.http.get("/cascade/state").json()["tasks"][0]["value"] == {"face": "\ud83d"}


@pytest.mark.parametrize("schema", [{"items": {"$ref": "#/gone"}}, {"$schema": []}, {"price": "number"}])
def test_a_bad_schema_is_the_clients_error(serve, schema):
    response = serve([]).http.post("/v1/check", json={"answer": "[]", "schema": schema})
    assert response.status_code == 400 and "at $." in response.json()["error"]["message"]


def test_a_server_with_no_head_gives_no_verdict(serve):
    response = serve([]).http.post("/v1/verdict", json={"prompt": "a", "answer": "b"})
    assert response.status_code == 400 and "--gate" in response.json()["error"]["message"]


def test_a_connection_that_outlives_the_start_of_a_drain_is_closed(serve):
    server = serve([])
    server.server.config.app.draining = True
    response = server.http.post(CHAT, json=HELLO)
    assert (response.status_code, response.headers["connection"]) == (503, "close")


def test_sigterm_lets_requests_finish_and_takes_no_more(endpoint):
    release = threading.Event()
    mock = endpoint(lambda _: release.wait(60) and RIGHT)
    command = [sys.executable, "-m", "hive", "serve", "--port", "0", "-m", mock.url]

    def refuses():
        try:
            return http.get("/health", timeout=1).status_code == 503
        except Exception:
            return True

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as child, ThreadPoolExecutor() as pool:
        try:
            url = re.search(r"(http://\S+)/v1", child.stderr.readline())[1]
            http = openai.DefaultHttpxClient(base_url=url, trust_env=False)
            reply = pool.submit(http.post, CHAT, json=HELLO)
            until(lambda: mock.bodies)
            child.send_signal(signal.SIGTERM)
            until(refuses)
            release.set()
            assert reply.result().json()["hive"]["ok"] and child.wait(60) == 0
        finally:
            child.kill()
