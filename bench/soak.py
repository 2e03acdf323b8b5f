"""The server under many requests, on a scripted tier."""

import http.client
import json
import random
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from unittest.mock import patch

import psutil

import hive
from bench.common import Count, hardware
from bench.race import PROCESSES
from hive.core.fingerprint import Fingerprint
from hive.core.records import Draft, Request

CHAT, RESPONSES, EMBEDDINGS = "/v1/chat/completions", "/v1/responses", "/v1/embeddings"
TOOLS = [{"type": "function", "function": {"name": "echo"}}]
SHARES = {
    "plain": 30,
    "stream": 25,
    "tools": 5,
    "embeds": 3,
    "leaves midway": 7,
    "flagged": 10,
    "leaves": 7,
    "half a body": 3,
    "bad body": 9,
    "too large": 1,
}


class Echo:
    """Repeats the question. It never ends a draft for "leaves", so a slot that is not freed stays lost."""

    name, rewinds, scores = "echo", False, False

    def __init__(self) -> None:
        self.held: list[Request] = []
        self.submit, self.cancel = self.held.append, self.held.remove
        self.close = self.interrupt = lambda: None

    def fingerprint(self) -> Fingerprint:
        return Fingerprint("echo", "script", "none", 0, 0, "echo", "")

    def step(self) -> list[tuple[Request, Draft]]:
        time.sleep(0.001)
        ended = [request for request in self.held if "leaves" not in request.prompt[0]["content"]]
        for request in self.held:
            if request.until:  # a stream gets its first sentence
                request.until(request.prompt[0]["content"])
        for request in ended:
            self.held.remove(request)
        return [(request, Draft(request.prompt[0]["content"])) for request in ended]


def run_server(listener: socket.socket) -> None:
    from hive.serve.board import Board
    from hive.serve.server import serve

    with patch("hive.runtime._open_tiers", lambda *_: [Echo()]), hive.Hive() as h:
        serve(listener, {"hive": h}, Board(), key="", queue=64)


def exchange(port: int, method: str, path: str, body: str | None = None) -> tuple[int, str]:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body)
        response = connection.getresponse()
        return response.status, response.read().decode()


def goes_right(port: int, number: int, way: str) -> bool:
    text = f"{way} <{number}>. And more" + "\n2 + 2 = 5" * (way == "flagged")
    streams = way in ("stream", "leaves midway") or (way == "leaves" and number % 2 == 0)
    path, asked = CHAT, {"messages": [{"role": "user", "content": text}], "stream": streams}
    if way == "tools":
        asked["tools"] = TOOLS
    elif way == "embeds":
        path, asked = EMBEDDINGS, {"input": text}
    elif number % 3 == 0:
        path, asked = RESPONSES, {"input": text, "stream": streams}
    body = json.dumps(asked)
    if way in ("leaves", "leaves midway", "half a body"):
        head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
            connection.sendall((head + (body[:9] if way == "half a body" else body)).encode())
            if way == "leaves midway":
                with connection.makefile() as lines:
                    return any(f"<{number}>." in line for line in lines)
            time.sleep(number % 5 / 100)
        return True
    sent = {"bad body": body[: number % len(body)], "too large": body + " " * (1 << 20)}.get(way, body)
    status, reply = exchange(port, "POST", path, sent)
    if way == "flagged":
        return status == 200 and "content_filter" in reply and "withheld" in reply
    expected = '"embedding":[' if way == "embeds" else f"{way} <{number}>."
    return status == {"bad body": 400, "too large": 413}.get(way, 200) and (
        status != 200 or expected in reply
    )


def soak(requests: Count = 5000) -> None:
    """The server with bad bodies and clients that leave.

    Exits 1 if a request is lost, gets another's answer, or leaves anything held in the server.
    """
    from hive.serve.server import listening

    ways = random.Random(0).choices(list(SHARES), list(SHARES.values()), k=requests)
    listener = listening("127.0.0.1", 0, "")
    port = listener.getsockname()[1]
    child = PROCESSES.Process(target=run_server, args=[listener], daemon=True)
    child.start()
    server, lost, held = psutil.Process(child.pid), 0, 0
    print(f"{hardware()}\n{dict(Counter(ways))}\n| requests | lost | held | resident MiB | descriptors |")
    exchange(port, "GET", "/health")
    with ThreadPoolExecutor(16) as clients:
        for start in range(0, requests, 1000):
            numbers = range(start, min(start + 1000, requests))
            lost += list(clients.map(partial(goes_right, port), numbers, ways[start:])).count(False)
            time.sleep(0.5)
            held += float(exchange(port, "GET", "/metrics")[1].split("\nhive_requests_held ")[1].split()[0])
            resident = server.memory_info().rss / 2**20
            print(f"| {numbers.stop} | {lost} | {held:.0f} | {resident:.1f} | {server.num_fds()} |")
    raise SystemExit(bool(lost or held))
