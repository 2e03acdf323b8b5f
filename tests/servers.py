"""Servers on loopback: a mock endpoint, and hive's own."""

import json
import socket
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import openai

import hive
from hive.core.sockets import address_of
from hive.runs.queue import GateQueue
from hive.serve.board import Board
from hive.serve.server import Server, listening


class Raw(NamedTuple):
    status: int
    body: bytes | dict | list
    headers: tuple = (("retry-after-ms", "1"),)  # so that no test waits out the client's backoff
    missing: int = 0  # bytes that are promised and never sent


HANG_UP = Raw(0, b"")  # closes the connection without a word


def refusal(message, status=400, **more):
    return Raw(status, {"error": {"message": message, "param": None, **more}})


def completion(content, reason="stop", tokens=(10, 5), **message):
    choice = {
        "index": 0,
        "message": {"role": "assistant", "content": content, **message},
        "finish_reason": reason,
    }
    usage = tokens and {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}
    return Raw(200, {"object": "chat.completion", "choices": [choice], "usage": usage})


def chunked(*texts, reason="stop", then=()):
    """`then` are further events, in place of the usual ending."""
    events = [{"choices": [{"delta": {"content": text}}]} for text in texts]
    usage = {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": len(texts)}}
    events += then or [{"choices": [{"delta": {}, "finish_reason": reason}]}, usage]
    body = "".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n"
    return Raw(200, body.encode(), (("content-type", "text/event-stream"),))


def calling(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return completion(None, "tool_calls", tool_calls=[{"id": "c1", "type": "function", "function": function}])


class Endpoint(ThreadingHTTPServer):
    """Each reply is text, a `Raw`, or a function of the request's body. The last one repeats."""

    request_queue_size = 128

    def __init__(self, *replies, models=("mock",)):
        super().__init__(("127.0.0.1", 0), Handler)
        self.replies, self.models, self.bodies, self.keys = list(replies), models, [], []
        self.headers = []  # of every request, the one for its models included
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.headers.append(self.headers)
        models = self.server.models
        self.reply(
            models if isinstance(models, Raw) else Raw(200, {"data": [{"id": name} for name in models]})
        )

    def do_POST(self):
        server = self.server
        server.bodies.append(body := json.loads(self.rfile.read(int(self.headers["content-length"]))))
        server.headers.append(self.headers)
        server.keys.append(self.headers["authorization"])
        reply = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        reply = reply(body) if callable(reply) else reply
        if reply is not HANG_UP:
            self.reply(completion(reply) if isinstance(reply, str) else reply)

    def reply(self, raw):
        body = raw.body if isinstance(raw.body, bytes) else json.dumps(raw.body).encode()
        with suppress(ConnectionError):
            self.send_response(raw.status)
            usual = {"content-type": "application/json", "content-length": len(body) + raw.missing}
            for header in (usual | dict(raw.headers)).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class Served:
    def __init__(self, key="", queue=64, human=False, others=(), review=None, **settings):
        self.gate = GateQueue(settings.get("log") if human else None, settings.get("cache"))
        self.board = Board(self.gate if review is None else review)
        self.hive = hive.Hive(human=self.board.queue.ask_person if human else None, **settings)
        listener = listening("127.0.0.1", 0, key)
        self.url, self.port = address_of(listener), listener.getsockname()[1]
        self.server = Server({"hive": self.hive} | dict(others), self.board, key, queue)
        self.thread = threading.Thread(target=self.server.run, args=[[listener]], daemon=True)
        self.http = openai.DefaultHttpxClient(base_url=self.url, trust_env=False)
        self.client = openai.OpenAI(
            base_url=f"{self.url}/v1", api_key=key or "none", max_retries=0, http_client=self.http
        )

    def __enter__(self):
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.http.close()
        self.hive.close()
        self.server.should_exit = True
        self.thread.join()
        self.gate.close()

    def chat(self, content="How many?", **options):
        options = {"model": "any", "messages": [{"role": "user", "content": content}]} | options
        return self.client.chat.completions.create(extra_body={"hive": options.pop("hive", None)}, **options)

    def begin(self, content="How many?", **fields):
        """Sends a request, and returns its socket with the reply unread."""
        body = json.dumps({"messages": [{"role": "user", "content": content}], **fields}).encode()
        connection = socket.create_connection(("127.0.0.1", self.port))
        head = f"POST /v1/chat/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall(head.encode() + body)
        return connection

    def metric(self, name):
        lines = self.http.get("/metrics").text.splitlines()
        return float(next(line for line in lines if line.startswith(f"{name} ")).split()[-1])
