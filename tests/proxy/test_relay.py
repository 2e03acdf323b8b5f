"""What passes through the relay, what its desk is told, and whom the desk may answer."""

import asyncio
import gzip
import http.client
import json
import socket
import threading
import time
from contextlib import closing

import aiohttp
import pytest
from conftest import until
from relays import Relayed, ScriptedDesk
from upstream import EVENTS, HANG_UP, MODEL, Raw, Upstream, reply_to, whole

from hive import HiveError
from hive.proxy import keys, passes
from hive.proxy.forwarding import base_url
from hive.proxy.records import Reply
from hive.proxy.relay import MOST_BYTES

CHAT = "/v1/chat/completions"
ASKED = {"model": "m", "messages": [{"role": "user", "content": "Is it?"}]}
STREAMED = ASKED | {"stream": True}
KEY = (("Authorization", "Bearer sk-a"),)
LOCAL = Reply("ours", {"model": MODEL, "finish": "stop"})


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture
def proxy(upstream, monkeypatch):
    monkeypatch.setitem(keys.SCRYPT, "n", 16)
    with Relayed(upstream.url, ScriptedDesk()) as proxy:
        yield proxy


@pytest.fixture
def known(proxy):
    """The proxy, once the upstream has accepted `KEY`."""
    ask(proxy)
    until(lambda: proxy.desk.settled)
    proxy.desk.taken.clear()
    proxy.desk.settled.clear()
    return proxy


@pytest.fixture
def bare():
    """A proxy, and the socket at which the test itself is its upstream."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(10)
        with Relayed(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", ScriptedDesk()) as proxy:
            yield proxy, listener


def begin(proxy, body=ASKED, target=CHAT, method="POST", headers=KEY):
    """It sends exactly these headers, and the length of a body that is not a list of chunks."""
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=20)
    connection.putrequest(method, target, skip_host="Host" in dict(headers), skip_accept_encoding=True)
    body, is_chunked = json.dumps(body).encode() if isinstance(body, dict) else body, isinstance(body, list)
    framing = ("Transfer-Encoding", "chunked") if is_chunked else ("Content-Length", len(body or b""))
    for name, value in [*headers, framing] if body else headers:
        connection.putheader(name, value)
    connection.endheaders(body, encode_chunked=is_chunked)
    return connection


def ask(proxy, *given, **named):
    with closing(begin(proxy, *given, **named)) as connection:
        reply = connection.getresponse()
        reply.body, reply.served_by = reply.read(), reply.headers["x-hive-served-by"]
        return reply


@pytest.mark.parametrize("method", ["GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"])
@pytest.mark.parametrize("body", [None, b"\xff\x00 no JSON", gzip.compress(b"{}", mtime=0)])
def test_a_request_arrives_as_it_was_sent(proxy, upstream, method, body):
    target = "/v1/files/a%2Fb/../%0A%7e;x//?b=%2f+1&a&a=%zz?"
    own = [("x-ODD", "1"), ("cookie", "b=2;  a=1"), ("X-Odd", "2"), ("Content-Encoding", "gzip"), ("e", "")]
    hops = [("Connection", "keep-alive, X-Hop"), ("X-Hop", "1"), ("Proxy-Authorization", "x"), ("TE", "x")]
    upstream.script.append(whole(b""))
    ask(proxy, body, target, method, own + hops)
    length = [("Content-Length", str(len(body)))] if body else []
    host = ("Host", upstream.origin.removeprefix("http://"))
    assert list(upstream.seen) == [(method, target, [host, *own, *length], body or b"")]


@pytest.mark.parametrize("status", [200, 302, 404, 429, 599])
def test_a_reply_arrives_as_it_was_sent_and_leaves_no_cookie(known, upstream, status):
    own = [("set-cookie", "a=1"), ("Set-Cookie", "b=2"), ("location", "/v1/x"), ("Content-Encoding", "gzip")]
    own += [("Content-Type", "a/b"), ("Date", "then"), ("Server", "theirs"), ("x-long", "é" * 9000)]
    upstream.script.append(whole(packed := gzip.compress(b"text"), status, own))
    reply = ask(known)
    got = [(name, value.encode("latin-1").decode()) for name, value in reply.getheaders()]
    assert got == [*own, ("Content-Length", str(len(packed))), ("x-hive-served-by", "upstream")]
    assert (reply.status, reply.body, upstream.requests) == (status, packed, 2)
    ask(known)
    assert [name for name, _ in upstream.seen[-1].headers] == ["Host", "Authorization", "Content-Length"]


def test_a_bare_reply_gains_only_our_header(bare):
    proxy, listener = bare
    with closing(begin(proxy, None, "/", "GET")) as client:
        with listener.accept()[0] as served:
            served.recv(1000)
            served.sendall(b"HTTP/1.0 200 Fine\r\n\r\nuntil it closes")
        reply = client.getresponse()
        assert (reply.reason, reply.read()) == ("Fine", b"until it closes")
        assert dict(reply.getheaders()) == {"x-hive-served-by": "upstream", "Transfer-Encoding": "chunked"}


def test_head_keeps_the_length_and_has_no_body(proxy, upstream):
    upstream.script.append(Raw(200, (), (("Content-Length", "7"),)))
    reply = ask(proxy, None, "/v1/files/a", "HEAD")
    assert (reply.headers["Content-Length"], reply.body) == ("7", b"")


def test_v1_is_the_url_and_every_other_path_is_on_its_origin(upstream):
    with Upstream() as other, Relayed(f"{upstream.origin}/api/v2", ScriptedDesk()) as proxy:
        doubled = other.origin.removeprefix("http:")
        paths = {"/v1/models?": "/api/v2/models?", "/v1": "/api/v2", "/v1?a": "/api/v2?a", "/v12": "/v12"}
        paths |= {"/api/tags": "/api/tags", f"{other.url}/models?a": "/api/v2/models?a", doubled: doubled}
        for target in paths:
            ask(proxy, None, target, "GET", [("Host", "localhost")])
    assert ([seen.target for seen in upstream.seen], other.requests) == (list(paths.values()), 0)


def test_a_stream_is_not_held_back_and_a_client_that_leaves_cancels_it(known, upstream):
    first = reply_to(STREAMED, "yes").pieces[0]
    upstream.script.append(Raw(200, (first, threading.Event()), EVENTS))
    with closing(begin(known, STREAMED)) as connection:
        assert connection.getresponse().read1() == first
    until(lambda: upstream.abandoned == 1)
    upstream.script.append(Raw(200, (threading.Event(),)))
    with closing(begin(known)):
        until(lambda: upstream.requests == 3)
    until(lambda: upstream.abandoned == 2)
    assert not known.desk.settled


@pytest.mark.parametrize("headers", [EVENTS, (("Content-Length", "9999"),)])
def test_a_reply_that_breaks_off_breaks_off_for_the_client(known, upstream, headers):
    upstream.script.append(Raw(200, (b"data: {}\n\n",), headers, breaks_off=True))
    with pytest.raises(http.client.IncompleteRead) as broken:
        ask(known, STREAMED)
    assert (broken.value.partial, known.desk.settled) == (b"data: {}\n\n", [])


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_hang_up_is_a_502_and_nothing_is_sent_twice(known, upstream, method):
    upstream.script.append(HANG_UP)
    reply = ask(known, ASKED if method == "POST" else None, f"{CHAT}?key=secret", method)
    assert (reply.status, reply.served_by, upstream.requests) == (502, "upstream", 2)
    assert json.loads(reply.body)["error"]["code"] == "upstream_unreachable" and b"secret" not in reply.body
    assert ask(known).status == 200


def test_a_connection_that_the_upstream_has_just_closed_is_not_used(bare, monkeypatch):
    (proxy, listener), key_of = bare, bare[0].keys.key_of
    for _ in range(2):
        with closing(begin(proxy)) as client:
            served = listener.accept()[0]
            served.recv(1000)
            served.sendall(b"HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n")
            assert client.getresponse().status == 404
        # It closes while the relay is busy with the next call, and so cannot have noticed.
        monkeypatch.setattr(proxy.keys, "key_of", lambda *given, old=served: old.close() or key_of(*given))
    served.close()


def test_the_environments_proxy_is_used_for_all_but_loopback(monkeypatch):
    with Upstream() as gateway, Upstream() as near:
        monkeypatch.setattr("hive.proxy.forwarding.getproxies", lambda: {"http": gateway.origin})
        monkeypatch.setattr("hive.proxy.forwarding.proxy_bypass", lambda _: False)
        for url in ("http://far.invalid/v1", near.url):
            with Relayed(url, ScriptedDesk()) as proxy:
                ask(proxy, None, "/v1/models?a=%7e", "GET")
    assert ([seen.target for seen in gateway.seen], near.requests) == (
        ["http://far.invalid/v1/models?a=%7e"],
        1,
    )


def test_an_upstream_that_cannot_be_reached_is_a_502():
    with socket.socket() as ours:  # bound and not listening
        ours.bind(("127.0.0.1", 0))
        with Relayed(url := f"http://127.0.0.1:{ours.getsockname()[1]}/v1", ScriptedDesk()) as proxy:
            reply = ask(proxy)
    assert reply.status == 502 and url in json.loads(reply.body)["error"]["message"]


@pytest.mark.parametrize("is_chunked", [False, True])
@pytest.mark.parametrize("size", [MOST_BYTES, MOST_BYTES + 1, 8 * MOST_BYTES])
def test_a_long_body_passes_unread(known, upstream, is_chunked, size):
    body = json.dumps(ASKED).encode().ljust(size)
    pieces = [body[start : start + 50_000] for start in range(0, size, 50_000)]
    assert ask(known, pieces if is_chunked else body).status == 200
    assert upstream.seen[-1].body == body and len(known.desk.taken) == (size <= MOST_BYTES)


def test_an_offer_of_http2_is_passed_over(known, upstream):
    """Java's own client makes one with every request."""
    offer = [("Connection", "Upgrade, HTTP2-Settings"), ("Upgrade", "h2c"), ("HTTP2-Settings", "AAEAAEAA")]
    assert ask(known, headers=[*KEY, *offer]).status == 200
    assert upstream.seen[-1] == upstream.seen[0]


def test_a_body_that_breaks_off_is_never_completed_for_the_upstream(bare):
    proxy, listener = bare
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall(b"PUT /v1/a HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n")
        client.sendall(b"4\r\nhalf\r\n")
        with listener.accept()[0] as served, served.makefile("rb") as lines:
            assert b"half\r\n" in lines  # at once, with no wait for the rest
            client.close()
            assert lines.read() == b""


def test_an_answer_that_comes_before_the_body_has_ended_is_passed(bare):
    proxy, listener = bare
    with closing(begin(proxy, None, headers=[("Content-Length", 2 * MOST_BYTES)])) as client:
        client.send(b"a")
        with listener.accept()[0] as served:
            served.sendall(b"HTTP/1.1 413 No\r\nServer: a\r\nServer: b\r\nContent-Length: 3\r\n\r\nbig")
            reply = client.getresponse()
            assert (reply.status, reply.headers.get_all("Server"), reply.read()) == (413, ["a", "b"], b"big")


def test_a_client_that_expects_leave_to_go_on_gets_its_reply(known):
    assert ask(known, headers=[*KEY, ("Expect", "100-continue")]).status == 200


def test_a_foreign_host_is_refused(proxy, upstream):
    reply = ask(proxy, headers=[("Host", "rebound.example")])
    assert (reply.status, reply.served_by, upstream.requests) == (403, "local", 0)


def test_a_malformed_key_is_not_logged(proxy, caplog, capfd):
    with socket.create_connection(("127.0.0.1", proxy.port)) as client:
        client.sendall(b"GET / HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer sk-a\x01\r\n\r\n")
        assert b" 400 " in client.recv(100)
    assert "sk-a" not in caplog.text + capfd.readouterr().err


def test_a_websocket_passes_with_its_protocol_its_close_and_its_refusal(proxy, upstream):
    async def talk():
        async with aiohttp.ClientSession(headers=dict(KEY)) as session:
            ws = await session.ws_connect(f"{proxy.url}/realtime?a", protocols=["x", "realtime"])
            await ws.send_str("é")
            await ws.send_bytes(b"\xff")
            await ws.send_str("close")
            got = [(await ws.receive())[1:] for _ in range(3)]
            assert (got, ws.protocol) == ([("é", ""), (b"\xff", ""), (4001, "as asked")], "realtime")

    upstream.keys = {"sk-a"}
    asyncio.run(talk())
    upstream.script.append(whole(b"elsewhere", 307, (("Location", "/v1/moved"),)))
    reply = ask(proxy, None, "/v1/realtime", "GET", [("Upgrade", "websocket"), ("Connection", "Upgrade")])
    assert (reply.status, reply.body, upstream.requests) == (307, b"elsewhere", 2)


def test_a_drain_finishes_the_calls_that_have_begun(known, upstream):
    upstream.script.append(Raw(200, (go := threading.Event(), b"at last")))
    with closing(begin(known)) as connection:
        until(lambda: upstream.requests == 2)
        known.stop()
        time.sleep(0.3)  # past aiohttp's own limit
        with pytest.raises(ConnectionRefusedError):
            ask(known)
        go.set()
        assert connection.getresponse().read() == b"at last"


def test_a_keys_first_call_is_learnt_from_and_never_answered(proxy):
    proxy.desk.local = LOCAL
    assert ask(proxy).served_by == "upstream"
    until(lambda: proxy.desk.settled)
    assert proxy.desk.settled == [Reply("yes", LOCAL.form, 20, 3, "chatcmpl-1")]
    assert ask(proxy).served_by == "local"
    assert proxy.relay.passes.counts == {"unread": 0, "new_key": 1, "no_job": 0, "job": 0}


def test_a_key_that_changes_with_every_call_is_named_as_the_cause(proxy, monkeypatch):
    monkeypatch.setattr(passes, "LONG_RUN", 3)
    with pytest.warns(UserWarning, match="each had a new key"):
        for number in range(3):
            ask(proxy, headers=[*KEY, ("Cookie", f"node={number}")])


@pytest.mark.parametrize("body", [ASKED, STREAMED, {"input": "Is it?"}, {"input": "Is it?", "stream": True}])
def test_a_call_is_settled_before_the_next_is_taken(known, upstream, body):
    raw = reply_to(body, "yes")
    lingers = (threading.Event(),) if "stream" in body else ()  # a client does not wait for the stream's end
    upstream.script.append(raw._replace(pieces=raw.pieces + lingers))
    with closing(begin(known, body, CHAT if "messages" in body else "/v1/responses")) as connection:
        connection.getresponse().read(len(b"".join(raw.pieces)))
        known.desk.local = LOCAL
        assert ask(known).served_by == "local"
        assert [reply.said for reply in known.desk.settled] == ["yes"]


@pytest.mark.parametrize(("status", "settled"), [(400, 1), (422, 1), (404, 0), (429, 0), (500, 0)])
def test_only_an_error_that_depends_on_the_text_is_settled(known, upstream, status, settled):
    upstream.script.append(status)
    ask(known)
    ask(known, None, "/health", "GET")
    assert known.desk.settled == [Reply(None, {})] * settled


def test_a_key_that_the_upstream_has_not_taken_for_a_call_never_reaches_the_desk(known, upstream):
    known.desk.local, upstream.keys, wrong = LOCAL, {"sk-a"}, [("Authorization", "Bearer sk-b")]
    assert ask(known, None, "/health", "GET", wrong).status == 200
    upstream.script.extend([whole(b'{"error": {"code": 401}}'), whole(b"<html>Log in</html>")])
    assert [ask(known, headers=wrong).status for _ in range(4)] == [200, 200, 401, 401]
    assert known.keys.standing(known.keys.key_of("", [(b"authorization", b"Bearer sk-b")])) == (None, False)
    assert ask(known, headers=[]).status == 401 and not known.desk.taken


@pytest.mark.parametrize("status", [401, 403])
def test_a_refusal_on_any_route_ends_local_answers_until_a_call_is_accepted(known, upstream, status):
    known.desk.local = LOCAL
    upstream.script.append(status)
    ask(known, None, "/v1/models", "GET")
    assert [ask(known).served_by for _ in range(2)] == ["upstream", "local"]


def test_a_page_is_never_answered_locally(known):
    known.desk.local = LOCAL
    assert ask(known, headers=[*KEY, ("Origin", "https://app.example")]).served_by == "upstream"


def test_the_desk_hears_of_a_request_that_names_an_earlier_response(known):
    ask(known, {"input": "And?", "previous_response_id": "resp_1"}, "/v1/responses")
    ask(known, None, "/v1/responses/resp_2/input_items?limit=1", "GET")
    assert [name for _, name in known.desk.referred] == ["resp_1", "resp_2"] and not known.desk.taken


@pytest.mark.parametrize("broken", ["call_of", "written", "Reader.add", "Reader.reply", "take"])
def test_a_fault_in_learning_leaves_the_call_passing(known, monkeypatch, broken):
    def fail(*_):
        raise RuntimeError("sk-a")

    known.desk.local = LOCAL if broken == "written" else None
    monkeypatch.setattr(
        *((known.desk, broken) if broken == "take" else (f"hive.proxy.relay.{broken}",)), fail
    )
    with pytest.warns(UserWarning, match="Calls still pass") as warned:
        reply = ask(known)
        known.__exit__()  # so that its warnings have all been given
    assert json.loads(reply.body)["choices"][0]["message"]["content"] == "yes"
    assert "sk-a" not in str(warned[0].message)


@pytest.mark.parametrize(
    ("given", "url"),
    [
        ("http://LocalHost:11434", "http://localhost:11434/v1"),
        (" https://a.example:443/api/v1/ ", "https://a.example/api/v1"),
        ("http://[::1]:80/v1/chat/completions", "http://[::1]/v1"),
    ],
)
def test_an_upstream_has_one_spelling(given, url):
    assert base_url(given) == url


@pytest.mark.parametrize(
    "given",
    [
        *("a.example/v1", "ftp://a.example", "http://", "http://a.example:sk-a", "http://a.example:0", ""),
        *("https://me:sk-a@a.example", "https://a.example/v1?key=sk-a", "https://a.example/v1#sk-a"),
    ],
)
def test_a_bad_url_is_refused_and_not_quoted(given):
    with pytest.raises(HiveError, match="upstream") as refused:
        base_url(given)
    assert "sk-a" not in str(refused.value)
