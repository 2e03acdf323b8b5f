"""What the real `hive proxy` adds to a call, and whether it loses any, in front of the tests' stand-in."""

import asyncio
import http.client
import json
import random
import re
import statistics
import subprocess
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import psutil

from bench.common import Count, hardware
from bench.race import PROCESSES

CHAT, RESPONSES = "/v1/chat/completions", "/v1/responses"
HEADERS = {"Authorization": "Bearer sk-bench", "Content-Type": "application/json"}
CLIENTS = 16
TOPICS = {
    "billing": ["invoice", "refund", "receipt", "card payment"],
    "shipping": ["parcel", "delivery", "courier", "tracking number"],
    "account": ["password", "login", "profile", "username"],
}
SHARES = {"label": 50, "prose": 25, "error": 8, "hangs up": 2, "breaks off": 4, "leaves": 10, "large": 1}


def stand_in() -> Any:
    if (tests := str(Path(__file__).parents[1] / "tests")) not in sys.path:
        sys.path.append(tests)
    import upstream

    return upstream


def ticket(number: int) -> tuple[str, str]:
    """A text, and its label."""
    draw = random.Random(number)
    label = draw.choice(list(TOPICS))
    opening = draw.choice(["Please help with my", "Something is wrong with the", "I have a question on a"])
    return f"{opening} {draw.choice(TOPICS[label])}, case {number}", label


def request_of(number: int, way: str, is_streamed: bool, padding: int = 0) -> tuple[str, dict[str, Any]]:
    system = "Name the topic." if way == "label" else f"Reply at length ({way})." + " More." * (padding // 6)
    messages = [{"role": "system", "content": system}, {"role": "user", "content": ticket(number)[0]}]
    path, talk = (CHAT, "messages") if number % 3 else (RESPONSES, "input")
    return path, {"model": "m", talk: messages, "stream": is_streamed}


def reply_of(number: int, way: str, body: dict[str, Any]) -> Any:
    """The stand-in's, which a client can work out too."""
    upstream = stand_in()
    said = {"label": ticket(number)[1], "coin": "ab"[zlib.crc32(b"%d" % number) % 2]}.get(way)
    raw = upstream.reply_to(body, said or f"Here is a reply to case {number}. " * 8, str(number))
    half = raw.pieces[0][: len(raw.pieces[0]) // 2]
    return {
        "error": upstream.error((400, 404, 429, 500, 503)[number % 5], str(number)),
        "hangs up": upstream.HANG_UP,
        "breaks off": raw._replace(pieces=(half,), breaks_off=True),
        "leaves": raw._replace(pieces=(half, 600.0)),
        # With one delay for all, the clients would move in step, and each would queue behind the rest.
        "slow": raw._replace(pieces=(0.025 + zlib.crc32(b"%d" % number) % 50 / 1000, *raw.pieces)),
    }.get(way, raw)


def run_upstream(pipe: Any) -> None:
    """When it is next asked, it gives the checksums of the bodies that came, by their calls' numbers."""
    arrived: dict[int, list[int]] = {}

    class Counting(stand_in().Upstream):
        def reply(self, seen: Any) -> Any:
            number, way = dict(seen.headers)["x-call"].split(" ", 1)
            arrived.setdefault(int(number), []).append(zlib.crc32(seen.body))
            return reply_of(int(number), way, json.loads(seen.body))

    with Counting(remembers=0) as upstream:
        pipe.send(upstream.url)
        pipe.recv()
        pipe.send((arrived, upstream.abandoned))


class Proxy:
    def __init__(self, url: str, store: str) -> None:
        self.url, self._store, self.port = url, store, 0

    def start(self) -> None:
        words = ["proxy", self.url, "--store", self._store, "--port", str(self.port), "--threads", "1"]
        self.process = psutil.Popen([sys.executable, "-m", "hive", *words], stderr=subprocess.PIPE, text=True)
        for line in self.process.stderr:
            if found := re.search(r":(\d+)/cascade", line):
                self.port = int(found[1])
                ThreadPoolExecutor(1).submit(sys.stderr.writelines, self.process.stderr)
                return
        sys.exit(f"hive proxy did not start: {line}")

    def cpu(self) -> float:
        return sum(self.process.cpu_times()[:2])


@contextmanager
def started() -> Iterator[tuple[Proxy, Any]]:
    pipe, theirs = PROCESSES.Pipe()
    (upstream := PROCESSES.Process(target=run_upstream, args=[theirs], daemon=True)).start()
    theirs.close()  # or a stand-in that failed to start would be awaited for ever
    with TemporaryDirectory() as folder:
        (proxy := Proxy(pipe.recv(), f"{folder}/store")).start()
        try:
            yield proxy, pipe
        finally:
            proxy.process.terminate()
            proxy.process.wait()
            upstream.kill()


def timed_pairs(proxy: Proxy, numbers: range, way: str, is_streamed: bool, padding: int) -> list[list[float]]:
    """Milliseconds for each call, made directly and through the proxy, each first by turns."""
    ports, pairs = (urlsplit(proxy.url).port, proxy.port), []
    connections = [http.client.HTTPConnection("127.0.0.1", port) for port in ports]
    with closing(connections[0]), closing(connections[1]):
        for number in numbers:
            path, body = request_of(number, way, is_streamed, padding)
            sent, pair = json.dumps(body).encode(), [0.0, 0.0]
            for arm in (number % 2, 1 - number % 2):
                start = time.perf_counter()
                connections[arm].request("POST", path, sent, HEADERS | {"x-call": f"{number} {way}"})
                (reply := connections[arm].getresponse()).read()
                pair[arm] = 1000 * (time.perf_counter() - start)
                if reply.status != 200 or reply.getheader("x-hive-served-by") == "local":
                    sys.exit(f"call {number} did not pass")
            pairs.append(pair)
    return pairs


def relay(calls: Count = 1000) -> None:
    """The time that `hive proxy` adds to a call that it passes on."""
    rows = {
        "short": ("prose", False, 0, 1),
        "short, streamed": ("prose", True, 0, 1),
        "32 KiB": ("prose", False, 32 << 10, 1),
        "250 KiB": ("prose", False, 250 << 10, 1),
        "2 MiB, unread": ("prose", False, 2 << 20, 1),
        f"{CLIENTS} clients, 25 to 75 ms upstream": ("slow", False, 0, CLIENTS),
        "of a job that is being learnt": ("coin", False, 0, 1),
    }
    print(f"{hardware()}\n| call | n | direct, ms | added: median | p95 | the proxy's CPU a call |")
    with started() as (proxy, _), ThreadPoolExecutor(CLIENTS) as clients:
        timed_pairs(proxy, range(200), "prose", False, 0)
        for place, (name, (way, is_streamed, padding, many)) in enumerate(rows.items(), 1):
            count, first, before = calls // 5 if padding else calls, place * calls + 200, proxy.cpu()
            shares = (range(first + own, first + count, many) for own in range(many))
            work = [clients.submit(timed_pairs, proxy, own, way, is_streamed, padding) for own in shares]
            pairs = [pair for one in work for pair in one.result()]
            direct, added = [one for one, _ in pairs], [ours - theirs for theirs, ours in pairs]
            figures = (
                statistics.median(direct),
                statistics.median(added),
                statistics.quantiles(added, n=20)[-1],
            )
            figures += (1000 * (proxy.cpu() - before) / count,)
            print(f"| {name} | {count} |", *(f"{figure:.2f} |" for figure in figures), flush=True)


def said_in(content: bytes) -> str | None:
    found = re.search(rb'"(?:content|text)":"(\w+)"', content)
    return found and found[1].decode()


async def outcome_of(session: Any, port: int, number: int, way: str) -> tuple[str, int]:
    """What the client saw, and the checksum of what it sent."""
    import aiohttp

    path, body = request_of(number, way, number % 5 < 2, 600_000 if way == "large" else 0)
    sent, raw, got = json.dumps(body).encode(), reply_of(number, way, body), b""
    wanted, is_broken = b"".join(piece for piece in raw.pieces if isinstance(piece, bytes)), False
    headers, checksum = HEADERS | {"x-call": f"{number} {way}"}, zlib.crc32(sent)
    try:
        async with session.post(f"http://127.0.0.1:{port}{path}", data=sent, headers=headers) as reply:
            try:
                while not (way == "leaves" and got == wanted) and (piece := await reply.content.readany()):
                    got += piece
            except aiohttp.ClientPayloadError:
                is_broken = True
    except (aiohttp.ClientError, TimeoutError):
        return "lost", checksum
    if reply.headers["x-hive-served-by"] == "local":
        agrees = way == "label" and said_in(got) == ticket(number)[1]
        return "local" if agrees else "local, disagrees", checksum
    if is_broken and way != "breaks off":
        return "lost", checksum
    if way == "hangs up":
        return "passed" if reply.status == 502 else "altered", checksum
    is_same = wanted.startswith(got) and is_broken if raw.breaks_off else got == wanted
    return "passed" if is_same and reply.status == raw.status else "altered", checksum


async def soaked(proxy: Proxy, ways: list[str]) -> dict[int, tuple[str, int]]:
    import aiohttp

    outcomes, numbers, begun, cut = {}, iter(range(len(ways))), set(), set()
    (is_up := asyncio.Event()).set()

    async def client(session: Any) -> None:
        for number in numbers:
            await is_up.wait()
            if number == len(ways) // 2:
                is_up.clear()
                cut.update(begun)
                proxy.process.kill()
                await asyncio.to_thread(lambda: (proxy.process.wait(), proxy.start()))
                is_up.set()
            begun.add(number)
            outcome, checksum = await outcome_of(session, proxy.port, number, ways[number])
            outcomes[number] = "cut by the kill" if number in cut and outcome == "lost" else outcome, checksum
            begun.remove(number)
            if len(outcomes) % 2000 == 0 and is_up.is_set():
                local = sum(outcome.startswith("local") for outcome, _ in outcomes.values())
                resident, files = proxy.process.memory_info().rss / 2**20, proxy.process.num_fds()
                print(f"| {len(outcomes)} | {local} | {resident:.1f} | {files} |", flush=True)

    async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(60)) as session:
        await asyncio.gather(*(client(session) for _ in range(CLIENTS)))
    return outcomes


def relay_soak(calls: Count = 20_000) -> None:
    """`hive proxy` with streams, clients that leave, the upstream's faults, and a kill -9 halfway.

    Exits 1 if a call is lost, doubled or altered, but for those that were under way at the kill.
    """
    ways = random.Random(0).choices(list(SHARES), list(SHARES.values()), k=calls)
    print(f"{hardware()}\n{dict(Counter(ways))}\n| calls | answered locally | resident MiB | descriptors |")
    with started() as (proxy, pipe):
        outcomes = asyncio.run(soaked(proxy, ways))
        time.sleep(0.5)
        pipe.send("end")
        arrived, abandoned = pipe.recv()
    counts = Counter(outcome for outcome, _ in outcomes.values())
    for number, (outcome, checksum) in outcomes.items():
        came = arrived.get(number, [])
        counts["doubled"] += len(came) + outcome.startswith("local") > 1
        counts["altered"] += any(one != checksum for one in came) or (outcome == "passed" and not came)
    counts["left running upstream"] = sum(ways[number] == "leaves" for number in arrived) - abandoned
    print(dict(counts))
    raise SystemExit(
        any(counts[name] > 0 for name in ("lost", "doubled", "altered", "left running upstream"))
    )
