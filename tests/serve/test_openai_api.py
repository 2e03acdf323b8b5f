"""The fields of OpenAI's API. Replies are validated by its client's types, made from the specification."""

import base64
import io
import json

import numpy as np
import openai
import pytest
from drafts import typing
from hypothesis import given
from hypothesis import strategies as st
from openai.types import CreateEmbeddingResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from PIL import Image
from pydantic import TypeAdapter
from routines import tickets
from servers import Served, calling, completion
from toys import write_parrot

from hive.core.records import Draft
from hive.offline import learn
from hive.serve.responses import ResponseRequest
from hive.serve.tools import BadArguments

HELLO = [{"role": "user", "content": "Hello"}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
FUNCTIONS = [{"name": name, "parameters": CITY} for name in ("weather", "time")]
TOOLS = [{"type": "function", "function": function} for function in FUNCTIONS]
CALLS = json.dumps([{"name": name, "arguments": {"city": "Oslo"}} for name in ("weather", "time")])
EVENT = TypeAdapter(ResponseStreamEvent)


def data_of(response):
    assert response.status_code == 200, response.text
    lines = [line[6:] for line in response.text.splitlines() if line.startswith("data: {")]
    return list(map(json.loads, lines)) if lines else response.json()


def chat(server, **fields):
    body = {"messages": HELLO} | fields
    for chunk in data_of(server.http.post("/v1/chat/completions", json=body | {"stream": True})):
        ChatCompletionChunk.model_validate(chunk)
    return ChatCompletion.model_validate(data_of(server.http.post("/v1/chat/completions", json=body)))


def respond(server, **fields):
    """The whole reply, once the client has put the same together from its events."""
    body = {"model": "m", "input": "Hello"} | fields
    events = list(
        map(EVENT.validate_python, data_of(server.http.post("/v1/responses", json=body | {"stream": True})))
    )
    assert [event.sequence_number for event in events] == list(range(len(events)))
    with server.client.responses.stream(**body) as stream:
        deltas = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
    whole = Response.model_validate(data_of(server.http.post("/v1/responses", json=body)))
    assert deltas == whole.output_text == events[-1].response.output_text
    return whole


def test_calls_come_with_ids_and_their_results_reach_the_model(serve):
    server = serve(lambda request: "Rain." if request.prompt[-1]["role"] == "tool" else CALLS)
    [choice] = chat(server, tools=TOOLS).choices
    calls = choice.message.tool_calls
    assert (choice.finish_reason, [call.function.name for call in calls]) == (
        "tool_calls",
        ["weather", "time"],
    )
    assert json.loads(calls[0].function.arguments) == {"city": "Oslo"} and calls[0].id != calls[1].id
    results = [{"role": "tool", "tool_call_id": call.id, "content": "wet"} for call in calls]
    [choice] = chat(server, tools=TOOLS, messages=[*HELLO, choice.message.model_dump(), *results]).choices
    assert (choice.finish_reason, choice.message.content) == ("stop", "Rain.")
    assert server.tiers[0].requests[-1].prompt[1]["tool_calls"][1]["id"] == calls[1].id


@pytest.mark.parametrize(
    ("fields", "reply", "called"),
    [
        ({"tool_choice": "none"}, "Words.", []),
        ({"tool_choice": "required"}, CALLS, ["weather", "time"]),
        ({"tool_choice": TOOLS[1]}, '{"city": "Oslo"}', ["time"]),
        ({"parallel_tool_calls": False}, CALLS, ["weather"]),
    ],
)
def test_every_tool_choice(serve, fields, reply, called):
    message = chat(serve(lambda _: reply), tools=TOOLS, **fields).choices[0].message
    assert [call.function.name for call in message.tool_calls or ()] == called


@pytest.mark.parametrize(
    "choice", ["required", {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": TOOLS[:1]}}]
)
def test_a_reply_that_breaks_the_tool_choice_is_withheld(serve, choice):
    server = serve(lambda _: "Words." if choice == "required" else CALLS)
    [said] = chat(server, tools=TOOLS, tool_choice=choice).choices
    assert (said.finish_reason, said.message.tool_calls, said.message.content) == (
        "content_filter",
        None,
        None,
    )


@pytest.mark.parametrize("parameters", [None, {}, {"type": "object", "properties": {}, "title": "Now"}])
def test_a_forced_call_of_a_tool_with_no_parameters_has_no_arguments(serve, parameters):
    server = serve(lambda _: '{"zone": "invented"}')
    now = {"type": "function", "function": {"name": "now", "description": "It.", "parameters": parameters}}
    for fields in ({"tools": [*TOOLS, now], "tool_choice": now}, {"tools": [now], "tool_choice": "required"}):
        [said] = chat(server, **fields).choices
        assert (said.finish_reason, said.message.tool_calls[0].function.arguments) == ("tool_calls", "{}")


def test_tokens_that_are_parts_of_a_character_have_logprobs_and_bytes(serve, tmp_path, endpoint):
    reply = completion("café")
    parts = [{"token": "?", "logprob": -1, "bytes": [byte]} for byte in "café".encode()]
    reply.body["choices"][0]["logprobs"] = {"content": [part | {"top_logprobs": [part]} for part in parts]}
    for model in (write_parrot(tmp_path / "p.gguf", "café".encode()), endpoint(reply).url):
        tokens = chat(serve(model=model), logprobs=True, top_logprobs=1).choices[0].logprobs.content
        assert [token.bytes for token in tokens] == [[byte] for byte in "café".encode()]
        assert [token.top_logprobs[0].bytes for token in tokens] == [token.bytes for token in tokens]


def test_an_endpoint_makes_the_calls_and_gets_the_sampling(serve, endpoint):
    mock = endpoint(calling("time", city="Oslo"))
    reply = chat(serve(model=mock.url), tools=TOOLS, top_k=5, presence_penalty=0.5, frequency_penalty=0)
    assert reply.choices[0].message.tool_calls[0].function.name == "time"
    assert mock.bodies[0].items() >= {"top_k": 5, "presence_penalty": 0.5}.items()
    assert "frequency_penalty" not in mock.bodies[0]


def test_with_tools_and_a_format_an_answer_in_words_is_asked_for_again_in_that_format(serve):
    server = serve(lambda request: "In Oslo." if request.tools else '{"city": "Oslo"}')
    shape = {"type": "json_schema", "json_schema": {"name": "c", "schema": CITY}}
    reply = chat(server, tools=TOOLS, response_format=shape)
    assert (json.loads(reply.choices[0].message.content), reply.usage.total_tokens) == ({"city": "Oslo"}, 16)


def test_choices_are_sampled_apart_and_each_is_checked(serve):
    server = serve(lambda request: f"Seed {request.seed}.")
    reply = chat(server, n=3, seed=1, temperature=1)
    assert len({choice.message.content for choice in reply.choices}) == 3 and reply.usage.total_tokens == 24
    assert [(choice.index, choice.hive["ok"]) for choice in reply.choices] == [
        (0, True),
        (1, True),
        (2, True),
    ]


def test_logprobs_are_the_models_own_whatever_steers_it(serve, toy):
    server = serve(model=toy)
    plain = chat(server, max_tokens=1, logprobs=True, logit_bias={"97": 100}, top_logprobs=3).choices[0]
    [token] = plain.logprobs.content
    assert (token.token, token.bytes, plain.finish_reason) == ("a", [97], "length")
    others = [other.logprob for other in token.top_logprobs]
    assert len(others) > 1 and others == sorted(others, reverse=True) and token.logprob < others[0] < 0
    with pytest.raises(openai.BadRequestError, match="no token 9999"):
        server.chat(logit_bias={"9999": 1})


@pytest.mark.parametrize("stream", [False, True])
def test_a_response_has_logprobs_if_they_are_included(serve, tmp_path, stream):
    server = serve(model=write_parrot(tmp_path / "p.gguf", b"Hi. Yo"))
    asked = {"input": "?", "include": ["message.output_text.logprobs"], "top_logprobs": 2, "stream": stream}
    reply = data_of(server.http.post("/v1/responses", json=asked))
    response = list(map(EVENT.validate_python, reply))[-1].response if stream else Response(**reply)
    tokens = response.output[0].content[0].logprobs
    assert [(token.token, len(token.top_logprobs)) for token in tokens] == [(c, 2) for c in "Hi. Yo"]


@pytest.mark.parametrize(
    "penalty", [{"frequency_penalty": 2}, {"presence_penalty": 2}, {"repeat_penalty": 50}]
)
def test_a_penalty_ends_a_repetition(serve, toy, penalty):
    server, fields = (
        serve(model=toy),
        {"max_tokens": 6, "logit_bias": dict.fromkeys(map(str, b"bcdfgjkm"), 90)},
    )
    plain, varied = (chat(server, **fields, **more).choices[0].message.content for more in ({}, penalty))
    assert len(set(varied)) > len(set(plain))


def test_top_k_of_one_is_greedy(serve, toy):
    server, letters = (
        serve(model=toy),
        {"max_tokens": 8, "logit_bias": dict.fromkeys(map(str, b"abcdefgh"), 90)},
    )
    greedy, narrow, wide = (
        chat(server, **letters, **more).choices[0].message.content
        for more in ({}, {"temperature": 2, "top_k": 1}, {"temperature": 2, "seed": 0})
    )
    assert greedy == narrow != wide


def test_token_ids_are_refused_on_a_ladder(serve):
    with pytest.raises(openai.BadRequestError, match="logit_bias"):
        serve([], []).chat(logit_bias={"1": 1})


def test_reasoning_effort_is_hives_effort(serve):
    server, drafts = serve(lambda _: "def f(): return 1"), []
    server.tiers[0].rewinds = True
    for effort in ("minimal", "high"):
        server.chat(reasoning_effort=effort, hive={"tests": "assert f() == 2"})
        drafts.append(len(server.tiers[0].requests) - sum(drafts))
    assert drafts[0] < drafts[1]


def test_verbosity_is_asked_of_the_model(serve):
    (server := serve(["Hi."])).chat(verbosity="low")
    assert server.tiers[0].requests[0].prompt[0] == {"role": "system", "content": "Be brief."}


def test_a_reply_that_the_client_began_is_continued(serve, tmp_path, endpoint):
    begun = [*HELLO, {"role": "assistant", "content": "abc"}]
    server = serve(model=write_parrot(tmp_path / "p.gguf", b"abcdef"))
    assert chat(server, messages=begun).choices[0].message.content == "def"
    with pytest.raises(openai.BadRequestError, match="opening"):
        serve(model=endpoint("x").url).chat(messages=begun)


def test_an_image_reaches_the_model_and_no_url_is_fetched(serve):
    noise = np.random.default_rng(0).integers(256, size=(700, 700, 3), dtype=np.uint8)
    Image.fromarray(noise).save(file := io.BytesIO(), "PNG")  # which is over the limit on a body's text
    url, server = (
        f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}",
        serve(lambda _: "Noise."),
    )
    server.tiers[0].has_vision = True
    chat(server, messages=[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}])
    respond(server, input=[{"role": "user", "content": [{"type": "input_image", "image_url": url}]}])
    assert {request.images[0].data for request in server.tiers[0].requests} == {file.getvalue()}
    with pytest.raises(openai.BadRequestError, match="fetches nothing"):
        server.chat([{"type": "image_url", "image_url": {"url": f"{server.url}/health"}}])


@pytest.mark.parametrize(
    ("written", "given"),
    [
        ("Yes. So 12 * 12 = 14", "Yes."),
        ("Yes. So 2 + 2 = 4 and", "Yes. So 2 + 2 = 4 and"),
        ("Yes. So 2 + 2 = 5 here. And", "Yes."),
        ("<think>Hm", ""),
    ],
)
def test_the_cap_gives_the_text_so_far_without_any_false_sum(serve, written, given):
    server = serve(lambda _: Draft(written, truncated=True))
    reply, response = chat(server, max_tokens=9), respond(server, max_output_tokens=9)
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason, reply.hive["ok"]) == (
        given,
        "length",
        False,
    )
    assert (response.output_text, response.incomplete_details.reason) == (given, "max_output_tokens")


@pytest.mark.parametrize(
    ("written", "fields", "given"),
    [
        ("Paris is big and", {"tools": TOOLS}, "Paris is big and"),
        ('<tool_call>\n{"name": "ti', {"tools": TOOLS}, None),
        ("So 2 + 2 = 5. And", {"hive": {"kind": "number"}}, ""),
        ("Surely", {"hive": {"min_confidence": 0.5}}, None),
    ],
)
def test_half_of_another_kind_of_answer_is_given_only_where_that_breaks_no_promise(
    serve, written, fields, given
):
    [choice] = chat(serve(lambda _: Draft(written, truncated=True)), max_tokens=9, **fields).choices
    assert (choice.message.content, choice.finish_reason) == (given, "length")


def test_words_in_place_of_a_call_have_their_sums_checked(serve):
    assert "is false" in chat(serve(lambda _: "So 17 * 24 = 398."), tools=TOOLS).choices[0].message.refusal


def test_a_prompt_past_the_context_has_its_own_code(serve, toy):
    with pytest.raises(openai.BadRequestError) as raised:
        serve(model=toy, context=256).chat("word " * 100)
    assert raised.value.code == "context_length_exceeded"


def test_health_fails_once_the_budget_is_spent_and_not_for_one_outsize_request(serve):
    server = serve(lambda _: "Hi.", budget_tokens=700, max_tokens=10)
    assert (
        server.http.post("/v1/chat/completions", json={"messages": HELLO, "max_tokens": 999}).status_code
        == 429
    )
    assert server.http.get("/health").status_code == 200
    with pytest.raises(openai.RateLimitError):
        for _ in range(99):
            server.chat()
    assert server.http.get("/health").status_code == 503


def test_a_response_has_text_or_a_format(serve):
    server = serve(lambda request: '{"city": "Oslo"}' if request.schema else typing("Hi. There.")(request))
    reply = respond(server, instructions="Be brief.", store=True, reasoning={"effort": "low"})
    assert (reply.output_text, reply.status, reply.hive["ok"]) == ("Hi. There.", "completed", True)
    assert server.tiers[0].requests[0].prompt == [{"role": "system", "content": "Be brief."}, *HELLO]
    shape = {"format": {"type": "json_schema", "name": "c", "schema": CITY, "strict": True}}
    assert json.loads(respond(server, text=shape).output_text) == {"city": "Oslo"}


def test_a_responses_calls_can_be_sent_back_with_their_results(serve):
    server = serve(lambda request: "Rain." if request.prompt[-1]["role"] == "tool" else CALLS)
    tools = [{"type": "function", **function} for function in FUNCTIONS]
    calls = respond(server, tools=tools).output
    results = [{"type": "function_call_output", "call_id": call.call_id, "output": "wet"} for call in calls]
    history = [*HELLO, *(call.model_dump(exclude_none=True) for call in calls), *results]
    assert respond(server, tools=tools, input=history).output_text == "Rain."
    assert [turn["role"] for turn in server.tiers[0].requests[-1].prompt] == [
        "user",
        "assistant",
        "tool",
        "tool",
    ]


def test_a_withheld_response_is_a_refusal_and_incomplete(serve):
    reply = respond(serve(lambda _: "2 + 2 = 5"))
    assert (reply.output_text, reply.incomplete_details.reason) == ("", "content_filter")
    assert "is false" in reply.output[0].content[0].refusal


def test_a_response_that_fails_after_it_began_raises_in_the_client(serve, monkeypatch):
    monkeypatch.setattr("hive.serve.events.KEEP_ALIVE", 0.01)
    with pytest.raises(openai.APIError, match="time limit"):
        list(serve([None], timeout=0.5).client.responses.create(model="m", input="Hi", stream=True))


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id"),
        ({"tools": [{"type": "web_search"}]}, "web_search"),
        ({"input": [{"type": "item_reference", "id": "x"}]}, "item_reference"),
        ({"background": True}, "background"),
    ],
)
def test_what_a_response_cannot_have_is_refused_by_name(serve, fields, named):
    response = serve([]).http.post("/v1/responses", json={"input": "Hi"} | fields)
    assert response.status_code == 400 and named in response.json()["error"]["message"]


WORDS = st.sampled_from(
    [
        *ResponseRequest.model_fields,
        "role",
        "user",
        "content",
        "type",
        "format",
        "function",
        "function_call",
        "input_text",
    ]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=6,
)


@given(st.dictionaries(WORDS, VALUES, max_size=2))
def test_any_body_of_a_response_is_a_task_or_a_refusal(fields):
    try:
        assert ResponseRequest.parse(json.dumps({"input": "Hi"} | fields).encode()).chat().tasks("id")
    except BadArguments as refusal:
        assert str(refusal)


def test_embeddings_are_the_encoders(serve, users_cache):
    server, texts = serve([]), ["Where is my parcel?", "Hello"]
    packed = server.client.embeddings.create(model="any", input=texts)
    plain = CreateEmbeddingResponse.model_validate(
        data_of(server.http.post("/v1/embeddings", json={"input": texts}))
    )
    for reply in (packed, plain):
        assert np.allclose([row.embedding for row in reply.data], server.hive.embed(texts))
    assert plain.usage.prompt_tokens == 10
    long = server.client.embeddings.create(model="any", input=["Hello", "long " * 300])
    assert (plain.hive["cut"], long.hive["cut"], long.usage.prompt_tokens) == ([], [1], 3 + 256)
    for fields, named in [
        ({"input": [[1, 2]]}, "token ids"),
        ({"input": ""}, "empty"),
        ({"dimensions": 8}, "384"),
    ]:
        with pytest.raises(openai.BadRequestError, match=named):
            server.client.embeddings.create(**{"model": "any", "input": "a"} | fields)


def test_a_call_that_was_made_twice_is_not_made_again(serve):
    call = {"id": "c", "type": "function", "function": {"name": "time", "arguments": '{"city":"Oslo"}'}}
    server = serve(lambda request: "Noon." if request.tool_choice == "none" else Draft("", calls=(call,)))
    turn = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "12"},
    ]
    reasons = [chat(server, tools=TOOLS, messages=HELLO + turn * n).choices[0].finish_reason for n in (1, 2)]
    assert reasons == ["tool_calls", "stop"]


def test_each_routine_is_a_model_beside_the_ladder(words, script, cli, monkeypatch, tmp_path):
    def serving(listener, hives, *_):
        server = Served(others=hives)  # whose own first model is replaced
        with server:
            heard["models"] = [model.id for model in server.client.models.list()]
            heard.update(
                {
                    name: server.chat(
                        "please help with my parcel late van ticket 0000007", model=name
                    ).choices[0]
                    for name in hives
                }
            )
            heard["unknown"] = server.http.post(
                "/v1/chat/completions", json={"messages": HELLO, "model": "x"}
            )

    heard = {}
    learn(tickets(60), tmp_path / "triage")
    learn(tickets(60), tmp_path / "strict", 0.99)
    script(lambda _: "Sorry.")
    monkeypatch.setattr("hive.serve.server.serve", serving)
    routines = [word for name in ("triage", "strict") for word in ("--routine", tmp_path / name)]
    assert cli("serve", "--port", 0, "-m", "any", *routines)[0] == 0
    assert (heard["models"], heard["unknown"].status_code) == (["hive", "triage", "strict"], 404)
    assert [heard[name].message.content for name in heard["models"]] == ["Sorry.", "delivery", None]
    assert heard["strict"].finish_reason == "content_filter" and heard["strict"].message.refusal
