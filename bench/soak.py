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

CHAT = "/v1/chat/completions"
SHARES = {
    "plain": 45,
    "stream": 25,
    "flagged": 10,
    "leaves": 7,
    "half a body": 3,
    "bad body": 9,
    "too large": 1,
}


class Echo:
    """Repeats the question. It never ends a draft for "leaves", so a slot that is not freed stays lost."""

    name, rewinds = "echo", False

    def __init__(self) -> None:
        self.held: list[Request] = []
        self.submit, self.cancel = self.held.append, self.held.remove
        self.close = self.interrupt = lambda: None

    def fingerprint(self) -> Fingerprint:
        return Fingerprint("echo", "script", "none", 0, 0, "echo", "")

    def step(self) -> list[tuple[Request, Draft]]:
        time.sleep(0.001)
        ended = [request for request in self.held if "leaves" not in request.prompt[0]["content"]]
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
    text = f"{way} <{number}>" + "\n2 + 2 = 5" * (way == "flagged")
    streams = way == "stream" or (way == "leaves" and number % 2 == 0)
    body = json.dumps({"messages": [{"role": "user", "content": text}], "stream": streams})
    if way in ("leaves", "half a body"):
        head = f"POST {CHAT} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        with socket.create_connection(("127.0.0.1", port)) as connection:
            connection.sendall((head + (body if way == "leaves" else body[:9])).encode())
            time.sleep(number % 5 / 100)
        return True
    sent = {"bad body": body[: number % len(body)], "too large": body + " " * (1 << 20)}.get(way, body)
    status, reply = exchange(port, "POST", CHAT, sent)
    if way == "flagged":
        return status == 200 and "content_filter" in reply and '"content":null' in reply.replace(" ", "")
    return status == {"bad body": 400, "too large": 413}.get(way, 200) and (status != 200 or text in reply)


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
