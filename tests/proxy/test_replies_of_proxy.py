"""Reading the upstream's replies, and writing hive's own so that real clients take them for the same."""

import gzip
import json
import zlib

import brotli
import pydantic
import pytest
import zstandard
from conftest import until
from hypothesis import given, settings
from hypothesis import strategies as st
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from relays import Relayed, ScriptedDesk
from upstream import MODEL, Upstream, reply_to

from hive.proxy.calls import call_of
from hive.proxy.reading import MOST_BYTES, OTHER, Reader
from hive.proxy.records import Reply
from hive.proxy.replies import written

MESSAGES = [{"role": "user", "content": "Is it?"}]
CHAT, RESPONSE = {"model": "m", "messages": MESSAGES}, {"model": "m", "input": "Is it?"}
CALLING = CHAT | {"tools": [{"type": "function", "function": {"name": "f"}}], "tool_choice": "required"}
FLAT = [{"type": "function", "name": "f", "parameters": {}, "strict": True}]
WHOLE = [CHAT, CALLING, RESPONSE, RESPONSE | {"tools": FLAT, "tool_choice": "required"}]
STREAMED = [body | {"stream": True, "stream_options": {"include_usage": True}} for body in WHOLE]
TEXTS = st.lists(st.sampled_from([*'aé"\\ \r\n\u2028', "data: [DONE]", '"type":"response.completed"'])).map(
    "".join
)
PACK = {"gzip": gzip.compress, "deflate": zlib.compress, "br": brotli.compress, "zstd": zstandard.compress}


def call_for(body):
    return call_of(
        "/v1/chat/completions" if "messages" in body else "/v1/responses", json.dumps(body).encode()
    )


def sent(body, said="yes"):
    return b"".join(reply_to(body, said).pieces)


def reader_for(body, encoding=""):
    content_type = "text/event-stream; charset=utf-8" if body.get("stream") else "application/json"
    return Reader(call_for(body), 200, {"Content-Type": content_type, "Content-Encoding": encoding})


def read(body, content, encoding=""):
    (reader := reader_for(body, encoding)).add(content)
    return reader.reply()


@settings(max_examples=60)
@given(st.sampled_from(range(4)), TEXTS, st.integers(1, 300), st.booleans())
def test_a_stream_reads_as_the_whole_reply_however_it_is_cut(which, said, size, has_returns):
    content, reader = sent(STREAMED[which], said), reader_for(STREAMED[which])
    content = b": hello\n\n" + (content.replace(b"\n", b"\r\n") if has_returns else content)
    ends = [reader.add(content[start : start + size]) for start in range(0, len(content), size)]
    assert ends == [False] * (len(ends) - 1) + [True]
    assert reader.reply() == read(WHOLE[which], sent(WHOLE[which], said))
    assert reader.reply()[:4:2] == (said, 20) and reader.reply().form["model"] == MODEL


@pytest.mark.parametrize("body", WHOLE + STREAMED)
def test_a_local_reply_fits_openais_types_and_reads_as_the_upstreams(body):
    theirs = read(body, sent(body, 'é "\n\u2028'))._replace(id="")
    replies = [written(call_for(body), theirs, json.dumps(body).encode())[1] for _ in range(2)]
    ours, again = (read(body, content) for content in replies)
    assert ours[:4] == (theirs.said, theirs.form, 0, 0) and ours.id != again.id
    kinds = (ChatCompletion, ChatCompletionChunk) if "messages" in body else (Response, ResponseStreamEvent)
    adapter = pydantic.TypeAdapter(kinds["stream" in body])
    events = [line[6:] for line in replies[0].split(b"\n") if line.startswith(b"data: {")]
    assert all(adapter.validate_json(part) for part in events or replies[:1])


@pytest.mark.parametrize("encoding", PACK)
def test_a_compressed_reply_is_read_within_the_limit(encoding):
    assert read(CHAT, PACK[encoding](sent(CHAT)), encoding).said == "yes"
    assert read(CHAT, PACK[encoding](sent(CHAT) + b" " * MOST_BYTES), encoding) == OTHER
    assert read(CHAT, sent(CHAT), encoding) == OTHER


@pytest.mark.parametrize("body", WHOLE + STREAMED)
def test_a_refusal_or_a_very_long_reply_is_not_what_hive_would_have_said(body):
    assert read(body, sent(body, None)) == read(body, sent(body, "a" * MOST_BYTES)) == OTHER


def test_nor_is_anything_but_one_text_or_one_call():
    def changed(reason="stop", **members):
        completion = json.loads(sent(CALLING))
        completion["choices"][0]["message"] |= members
        completion["choices"][0]["finish_reason"] = reason
        return read(CALLING, json.dumps(completion).encode())

    call = {"function": {"name": "f", "arguments": "{}"}}
    assert changed(tool_calls=[call])[:2] == ("{}", {"model": MODEL, "finish": "stop", "tool": "f"})
    assert changed(tool_calls=[call] * 2) == changed(content="And") == changed("content_filter") == OTHER
    assert changed(tool_calls=None) == read(CHAT, b"<html>") == read(CHAT, b"[1]") == OTHER


@pytest.mark.parametrize("body", STREAMED)
def test_a_stream_that_stops_early_or_reports_an_error_says_nothing(body):
    begun = b"".join(reply_to(body, "yes").pieces[:3])
    assert read(body, begun) is read(body, b"") is None
    assert read(body, begun + b'data: {"error": {"message": "overloaded"}}\n\ndata: [DONE]\n\n') is None


def test_a_response_may_have_reasoned_or_run_out_of_tokens():
    response = json.loads(sent(RESPONSE))
    response["output"].insert(0, {"type": "reasoning", "summary": []})
    response |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
    reply = read(RESPONSE, json.dumps(response).encode())
    ours = json.loads(written(call_for(RESPONSE), reply, b'{"metadata": {"a": "b"}}')[1])
    assert ours["incomplete_details"] == response["incomplete_details"] and ours["metadata"] == {"a": "b"}


class Verdict(pydantic.BaseModel):
    label: str


@pytest.fixture(scope="module")
def proxy():
    with Upstream(lambda _: '{"label": "yes"}') as upstream, Relayed(upstream.url, ScriptedDesk()) as proxy:
        proxy.client().responses.create(**RESPONSE)
        until(lambda: proxy.desk.settled)
        yield proxy


def streamed(opened, final):
    with opened as stream:
        return getattr(stream, final)()


def by_instructor(client):
    import instructor

    return instructor.from_openai(client).create(**CHAT, response_model=Verdict)


def by_langchain(client, method="json_schema", **options):
    from langchain_openai import ChatOpenAI

    model = ChatOpenAI(model="m", base_url=str(client.base_url), api_key=client.api_key, **options)
    return model.with_structured_output(Verdict, method=method).invoke("Is it?")


USES = {
    "parse": lambda c: c.chat.completions.parse(**CHAT, response_format=Verdict).choices[0].message.parsed,
    "stream": lambda c: (
        streamed(c.chat.completions.stream(**CHAT, response_format=Verdict), "get_final_completion")
        .choices[0]
        .message.parsed
    ),
    "responses.parse": lambda c: c.responses.parse(**RESPONSE, text_format=Verdict).output_parsed,
    "responses.stream": lambda c: (
        streamed(c.responses.stream(**RESPONSE, text_format=Verdict), "get_final_response").output_parsed
    ),
    "instructor": by_instructor,
    "langchain": by_langchain,
    "langchain's streamed tool": lambda c: by_langchain(c, "function_calling", streaming=True),
    "langchain's response": lambda c: by_langchain(
        c, "function_calling", use_responses_api=True, streaming=True
    ),
}


@pytest.mark.parametrize("use", USES)
def test_real_clients_take_a_local_reply_as_they_take_the_upstreams(proxy, use):
    desk, client, before = proxy.desk, proxy.client(), len(proxy.desk.settled)
    desk.local = None
    assert USES[use](client).label == "yes"
    until(lambda: len(desk.settled) > before)
    desk.local = Reply('{"label": "ours"}', desk.settled[-1].form)
    assert USES[use](client).label == "ours"
