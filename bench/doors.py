"""What hive itself costs around a routine: in `map`, in `hive run` and in `hive serve`."""

import csv
import json
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from http.client import HTTPConnection
from itertools import cycle, islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, Any, NamedTuple
from unittest.mock import patch

import psutil
from typer import Option

import hive
from bench.common import Count, cpu, hardware, spread
from hive.cascade.policy import Move
from hive.cascade.solver import Solver
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Steps
from hive.core.records import Attempt, Draft, Embedding, Field, Report, Request, Score
from hive.offline.rows import read_rows

HIVE = sys.executable, "-m", "hive"
FEWEST_ROWS, MOST_MAPPED, REQUESTS = 1000, 20_000, 1000
CLIENTS = 1, 16  # requests that wait together are read as one batch
LEAF = Field("a", None, 0.9, rivals=tuple((name, 0.02) for name in "bcde"))
REPORT = Report("a", "a", checks_run=["label"], leaves={(): LEAF})
READY = Attempt("solve", 0, "instant", Draft("a"), REPORT, score=Score(0, 0.9), leads=True)


class InstantEngine:
    name, capacity = "instant", 256

    def __init__(self) -> None:
        self._waiting: list[Request] = []
        self.submit = self._waiting.append
        self.interrupt = self.close = self._waiting.clear

    def fingerprint(self) -> Fingerprint:
        return Fingerprint(self.name, "none", "none", 0, 0, "", "")

    def step(self) -> list[tuple[Request, Draft]]:
        ended = [(request, READY.draft) for request in self._waiting]
        self._waiting.clear()
        return ended


class InstantSolver(Solver):
    tier = 0

    def __init__(self, task: hive.Task) -> None:
        self._task, self.scorers = task, [_as_it_is]

    def propose(self, move: Move) -> Steps[list[Attempt]]:
        yield 0, [Embedding(self._task.question)]
        return [READY]


def _as_it_is(attempt: Attempt, _: object) -> Steps[Attempt]:
    yield from ()
    return attempt


def instant_hive() -> hive.Hive:
    """It gives every text one label with no work, so its time is all hive's own."""
    with patch("hive.runtime._open_tiers", return_value=[InstantEngine()]):
        h = hive.Hive(gate="off")
    cascade = replace(h.runtime.cascade, solvers=lambda _, task, __: [InstantSolver(task)])
    h.runtime.service = replace(h.runtime.service, cascade=cascade)
    return h


class Run(NamedTuple):
    seconds: float  # of the processor
    megabytes: float  # at the peak
    folder: Path


def doors(
    routine: Path,
    texts: Path,
    rows: Annotated[int, Option(min=10 * FEWEST_ROWS)] = 20_000,
    rounds: Count = 3,
    ray: Annotated[str | None, Option(metavar="ADDRESS", help="Also run on this cluster.")] = None,
) -> None:
    """Processor time, disk and memory around a routine, on one thread.

    The file's `text` column is repeated to make the rows. A row's time leaves out that of starting.
    """
    given = [row["text"] for row in read_rows(texts, ["text"])]
    print(f"{hardware()}, {rows:,} rows from {len(given):,} texts, {rounds} rounds")
    with TemporaryDirectory() as name:
        folder, mapped = Path(name), list(islice(cycle(given), min(rows, MOST_MAPPED)))
        with (inbox := folder / "inbox.csv").open("w", newline="") as file:
            csv.writer(file).writerows([["text"]])
            csv.writer(file).writerows([text] for text in islice(cycle(given), rows))
        loops, maps, runs = list[float](), list[float](), list[float]()
        for number in range(rounds):
            few, many = (_run(inbox, routine, folder / f"{number}-{n}", n) for n in (rows // 10, rows))
            runs.append(1000 * (many.seconds - few.seconds) / (rows - rows // 10))
            loops.append(_map(instant_hive(), mapped))
            maps.append(_map(hive.Hive(routine=routine, threads=1), mapped))
        beside = [run - answering for run, answering in zip(runs, maps, strict=True)]
        print(f"map, with a solver that does nothing: {spread(loops, '.3f')} ms a text")
        print(f"map, with the routine: {spread(maps, '.3f')} ms a text")
        print(f"hive run: {spread(runs, '.3f')} ms a row, of which {spread(beside, '.3f')} beyond map")
        print(f"  disk: {sum(path.stat().st_size for path in many.folder.iterdir()) / rows:,.0f} bytes a row")
        print(f"  memory: {few.megabytes:,.0f} MB for a tenth of the rows, {many.megabytes:,.0f} MB for all")
        for n_clients in CLIENTS:
            requests = [_serve(routine, given, n_clients) for _ in range(rounds)]
            print(f"hive serve, {n_clients} at a time: {spread(requests)} ms a request")
        if ray:
            _show_on_ray(inbox, routine, rows, ray, many)


def _map(h: hive.Hive, texts: list[str]) -> float:
    with h:
        return 1000 * cpu(lambda: sum(result.ok for result in h.map(texts)))[0] / len(texts)


def _run(inbox: Path, routine: Path, out: Path, rows: int, *flags: str) -> Run:
    command: list[Any] = [*HIVE, "run", inbox, "--routine", routine, "--out", out, "--threads", "1", *flags]
    before, most = os.times(), 0
    with subprocess.Popen([*command, "--limit", str(rows)], stdout=subprocess.DEVNULL) as child:
        while child.poll() is None:  # the system's own peak would count this process's memory too
            most = max(most, psutil.Process(child.pid).memory_info().rss)
            time.sleep(0.05)
    if child.returncode:
        sys.exit("hive run failed")
    return Run(sum(os.times()[2:4]) - sum(before[2:4]), most / 1e6, out)


def _serve(routine: Path, texts: list[str], n_clients: int) -> float:
    def client(own: list[str]) -> None:
        with closing(HTTPConnection(address)) as connection:
            for text in own:
                body = json.dumps({"messages": [{"role": "user", "content": text}]}).encode()
                connection.request("POST", "/v1/chat/completions", body)
                if "choices" not in (reply := json.load(connection.getresponse())):
                    sys.exit(f"hive serve refused a request: {reply}")

    def seconds_after(n: int) -> float:
        asked = list(islice(cycle(texts), n))
        list(clients.map(client, (asked[start::n_clients] for start in range(n_clients))))
        return float(sum(psutil.Process(server.pid).cpu_times()[:2]))

    command = [*HIVE, "serve", "--routine", str(routine), "--port", "0", "--threads", "1"]
    with (
        subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server,
        ThreadPoolExecutor(n_clients) as clients,
    ):
        try:
            found = (re.search(r"http://(\S+)/v1", line) for line in server.stderr or ())
            address = next(filter(None, found))[1]
            warm = seconds_after(50)
            return 1000 * (seconds_after(REQUESTS) - warm) / REQUESTS
        finally:
            server.terminate()


def _show_on_ray(inbox: Path, routine: Path, rows: int, address: str, alone: Run) -> None:
    flags = "--ray", address, "--workers", "2"
    few, many = (_run(inbox, routine, inbox.with_name(f"ray-{n}"), n, *flags) for n in (rows // 10, rows))
    tables = (read_rows(run.folder / "results.csv", ["text"]) for run in (alone, many))
    said = "answer", "guess", "needs_person"
    n_other = sum(any(a.get(name) != b.get(name) for name in said) for a, b in zip(*tables, strict=True))
    print(f"with 2 workers: {n_other:,} of {rows:,} answers differ")
    print(f"  the caller's memory: {few.megabytes:,.0f} MB for a tenth, {many.megabytes:,.0f} MB for all")
