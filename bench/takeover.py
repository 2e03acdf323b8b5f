"""Replays recorded answers through a real `hive proxy` and the openai client, and counts the calls saved."""

import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from typer import Argument, Option

from bench.common import Count, Limit, hardware, percentiles, rate, timed
from bench.labels import Jobs
from bench.structured_sets import Row, read_rows

QUESTIONS = {
    "banking77": "What does the customer want? Answer with the name of the intent.",
    "taught-finance": "Is this news good for an investor?",
    "taught-stance": "Does the text agree that global warming is a serious concern?",
    "sms": "Is this message spam or ham?",
    "issues": "Is this a bug, a feature or a question?",
    "slots": "Read the details of this {} request as JSON.",
}
CLIENTS = 8


class Recorded(NamedTuple):
    system: str
    text: str
    teacher: str
    truth: str


def traffic(jobs: Path, name: str, seed: int, mixed: int = 0) -> list[Recorded]:
    """In a random order."""
    chance = random.Random(seed)
    if name == "banking77":
        rows = [row for part in ("train", "test") for row in read_rows("labels", jobs / f"{name}-{part}.csv")]
    else:
        rows = read_rows("slots", jobs / f"{name}.jsonl")
    calls = []
    for row in [*rows, *_mixed(rows, mixed, chance)]:
        key, text = row.get("expect", row.get("label")), row.get("text") or f"{row['title']}\n\n{row['body']}"
        truth = key if isinstance(key, str) else json.dumps(key)
        calls.append(
            Recorded(QUESTIONS[name].format(row.get("intent")), text, row.get("teacher", truth), truth)
        )
    return chance.sample(calls, len(calls))


def _mixed(rows: list[Row], n: int, chance: random.Random) -> Iterator[Row]:
    """Sentences of `slots`, with the values of other sentences in their places."""
    values = defaultdict(list)
    for row in rows if n else ():
        for name, value in row["expect"].items():
            values[row["intent"], name] += [value] if value else []
    for row in chance.choices(rows, k=n):
        names = {value: name for name, value in row["expect"].items() if value}
        key = row["expect"] | {name: chance.choice(values[row["intent"], name]) for name in names.values()}
        pattern = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
        parts = re.split(f"(?<!\\w)({pattern})(?!\\w)", row["text"])
        if sorted(parts[1::2]) == sorted(names):
            yield row | {"text": "".join(key[names[p]] if p in names else p for p in parts), "expect": key}


def altered(calls: list[Recorded], noise: float, change_at: int | None, seed: int) -> list[Recorded]:
    """With a share of the answers changed at random; and from one call on, every other label as the next."""
    chance, labels = random.Random(seed), sorted({call.teacher for call in calls})
    moved = dict(
        zip(labels[::2], [*labels[2::2], labels[0]] if len(labels) > 2 else labels[1:], strict=False)
    )
    for number, call in enumerate(calls):
        said = moved.get(call.teacher, call.teacher) if change_at and number >= change_at else call.teacher
        if chance.random() < noise:
            said = chance.choice([label for label in labels if label != said])
        calls[number] = call._replace(teacher=said)
    return calls


@contextmanager
def stand_in(calls: Sequence[Recorded]) -> Iterator[str]:
    """A call names its row as its `user`, which is no part of a job."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, wbufsize = "HTTP/1.1", -1

        def do_POST(self) -> None:
            asked = json.loads(self.rfile.read(int(self.headers["content-length"])))
            message = {"role": "assistant", "content": calls[int(asked["user"])].teacher}
            choices = [{"index": 0, "message": message, "finish_reason": "stop"}]
            body = json.dumps({"object": "chat.completion", "model": "teacher", "choices": choices}).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: Any) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@contextmanager
def proxy(upstream: str, store: Path, flags: Sequence[str]) -> Iterator[str]:
    command = [sys.executable, "-m", "hive", "proxy", upstream, "--store", str(store), "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert process.stderr
            for line in process.stderr:
                if own := [url for url in re.findall(r"http://[\d.:]+/v1", line) if url != upstream]:
                    break
            else:
                sys.exit(line)
            threading.Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield own[0]
        finally:
            process.terminate()


def replayed(url: str, calls: Sequence[Recorded], pace: float) -> list[str | None]:
    """hive's answer to each call, or None if the upstream gave it."""
    from openai import OpenAI

    def ask(number: int) -> str | None:
        time.sleep(max(began + number / pace - time.monotonic(), 0))
        call = calls[number]
        messages: Any = [{"role": "system", "content": call.system}, {"role": "user", "content": call.text}]
        create = client.chat.completions.with_raw_response.create
        seconds, reply = timed(create, model="teacher", messages=messages, user=str(number))
        times[served_by := reply.headers["x-hive-served-by"]].append(seconds)
        return reply.parse().choices[0].message.content if served_by == "local" else None

    client, times = OpenAI(base_url=url, api_key="recorded", max_retries=0), defaultdict(list)
    with client, ThreadPoolExecutor(CLIENTS) as pool:
        began = time.monotonic()
        ours = list(pool.map(ask, range(len(calls))))
    for served_by, own in times.items():
        print(f"{served_by}, at the client: {percentiles(own)}")
    return ours


def report(calls: Sequence[Recorded], ours: Sequence[str | None], change_at: int | None) -> None:
    n, firsts = len(calls), {call[:2]: number for number, call in reversed(list(enumerate(calls)))}
    is_local = [said is not None for said in ours]
    is_new = [firsts[call[:2]] == number for number, call in enumerate(calls)]
    served = [(call, said) for call, said in zip(calls, ours, strict=True) if said is not None]
    print(f"first answered by hive: call {is_local.index(True) + 1:,}" if served else "hive answered no call")
    print(f"saved: {rate(is_local)}\n  of the second half: {rate(is_local[n // 2 :])}")
    print(f"  of the last 3,000: {rate(is_local[-3000:])}")
    print(
        "  by tenths:",
        *(f"{sum(is_local[k * n // 10 : (k + 1) * n // 10]) / (n / 10):.0%}" for k in range(10)),
    )
    print(f"agree with the teacher: {rate([said == call.teacher for call, said in served])}")
    fresh = [
        said == call.teacher for call, said, new in zip(calls, ours, is_new, strict=True) if new and said
    ]
    print(f"  of texts that are new: {rate(fresh)}, which is {len(fresh) / sum(is_new):.1%} of those")
    if served and served[0][1].startswith("{"):
        fields = defaultdict(list)
        for call, said in served:
            for name, value in json.loads(call.teacher).items():
                fields[call.system, name].append(json.loads(said).get(name) == value)
        worst = min(fields.values(), key=lambda own: sum(own) / len(own))
        print(f"  the worst of {len(fields)} fields: {rate(worst)}")
    if any(call.teacher != call.truth for call in calls):
        print(f"right, of hive's answers: {rate([said == call.truth for call, said in served])}")
        print(f"  the teacher, on the same calls: {rate([call.teacher == call.truth for call, _ in served])}")
        print(f"  the teacher, on all: {rate([call.teacher == call.truth for call in calls])}")
    if change_at:
        after = "".join("01"[own] for own in is_local[change_at:])
        back = after.find("0" * 100)
        print(f"back upstream {back:,} calls after the change, until {after.find('1', back):,} after it")


def takeover(
    jobs: Jobs,
    name: Annotated[str, Argument(help=f"One of {', '.join(QUESTIONS)}.")],
    precision: float = 0.95,
    model: Annotated[str | None, Option("-m", "--model", metavar="SPEC")] = None,
    pace: Annotated[float, Option(help="Calls a second.")] = 30,
    noise: Annotated[float, Option(help="The share of the teacher's answers to change at random.")] = 0,
    change_at: Annotated[int | None, Option(help="The call from which half of the labels change.")] = None,
    mixed: Annotated[int, Option(help="For slots, add so many sentences with their values swapped.")] = 0,
    store: Annotated[Path | None, Option(help="Keep the proxy's store here.")] = None,
    limit: Limit = None,
    seed: int = 0,
) -> None:
    """The calls that `hive proxy` saves, and how often its answers agree with the teacher's."""
    from hive.proxy.store import Store

    calls = altered(traffic(jobs, name, seed, mixed)[:limit], noise, change_at, seed)
    flags = ["--precision", str(precision), "--threads", "1", *(["-m", model] if model else [])]
    with tempfile.TemporaryDirectory() as scratch, stand_in(calls) as upstream:
        with proxy(upstream, folder := store or Path(scratch, "calls"), flags) as url:
            began, ours = time.monotonic(), replayed(url, calls, pace)
            print(f"{hardware()}; {len(calls):,} calls in {time.monotonic() - began:.0f} s")
        for book in Store(folder).books():
            for _, number, event in book.status().events:
                print(f"  {book.name}, call {number:,}: {event}")
    report(calls, ours, change_at)


def refits(n: Count = 1000, calls: Count = 6000, precision: float = 0.95) -> None:
    """How often the proxy's test passes a routine that falls short, over streams with many refits."""
    from bench.streams import SORTS, simulated

    found = [simulated(SORTS[seed % len(SORTS)], precision, calls, seed) for seed in range(n)]
    for place, sort in enumerate(SORTS):
        broken, served = zip(*found[place :: len(SORTS)], strict=True)
        print(f"{sort.__name__}: broken in {rate(broken)}; {sum(served) / len(served):.0%} of calls served")
    print(f"all: broken in {rate([is_broken for is_broken, _ in found])}")
