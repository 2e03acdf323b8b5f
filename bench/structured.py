"""Values from a source, tool calls and labels: hive against llama-server's schemas and tool calling."""

import json
import re
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Literal, get_args
from urllib.error import HTTPError

import psutil
from typer import Option

import hive
from bench.common import MEDIUM, Cap, Count, Limit, Model, budget, hardware, model_path
from bench.race import Setup
from bench.serving import LOOPBACK, WELL_SET, Server, llama_server, require_server
from bench.structured_sets import Job, Part, Row, load
from hive.models import machine

Arm = Literal["hive", "llama-server"]
Started = tuple[Callable[[list[hive.Task]], Iterator[Row]], psutil.Process]  # and the process that works
SAVED = ("id", "value", "guess", "confidence", "fields", "usage", "error")


@contextmanager
def with_hive(setup: Setup, threads: int) -> Iterator[Started]:
    def answers(tasks: list[hive.Task]) -> Iterator[Row]:
        for result in map(hive.Result.to_dict, h.map(tasks, ordered=False)):
            yield {name: result[name] for name in SAVED}

    with hive.Hive(setup.model, max_tokens=budget(setup.cap), slots=setup.slots, threads=threads) as h:
        yield answers, psutil.Process()


def request(task: hive.Task, cap: int) -> Row:
    """It asks for no log-probabilities, which cost the server a pass over the vocabulary for each token."""
    body = {"messages": task.asked, "max_tokens": cap, "temperature": 0, "cache_prompt": True}
    body["chat_template_kwargs"] = {"enable_thinking": False}
    if task.tools:
        return body | {"tools": task.tools, "parallel_tool_calls": True}
    schema = task.schema or {"type": "string", "enum": list(task.labels)}
    return body | {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}}


def value_of(task: hive.Task, message: Row) -> object:
    with suppress(json.JSONDecodeError, KeyError, TypeError):  # it was cut short, or is no call
        if not task.tools:
            return json.loads(message["content"])
        if calls := [call["function"] for call in message.get("tool_calls", [])]:
            return [{"name": call["name"], "arguments": json.loads(call["arguments"])} for call in calls]
        # The server leaves calls in the text where it cannot tell their form from the model's template.
        written = map(json.loads, re.findall(r"(?s)<tool_call>(.*?)(?:</tool_call>|\Z)", message["content"]))
        return [{"name": call["name"], "arguments": call["arguments"]} for call in written]
    return None


@contextmanager
def with_llama_server(setup: Setup, threads: int, server: str) -> Iterator[Started]:
    def answer(task: hive.Task) -> Row:
        blank = dict.fromkeys(SAVED) | {"id": task.id, "fields": {}}
        body = json.dumps(request(task, setup.cap)).encode()
        try:
            with LOOPBACK.open(f"{address}/chat/completions", body, timeout=3600) as response:
                reply = json.load(response)
        except HTTPError as error:
            return blank | {"error": error.read().decode()}
        message = reply["choices"][0]["message"]
        value = value_of(task, message)
        return blank | {"value": value, "guess": value, "usage": reply["usage"], "text": message["content"]}

    def answers(tasks: list[hive.Task]) -> Iterator[Row]:
        return (done.result() for done in as_completed([clients.submit(answer, task) for task in tasks]))

    require_server(server)
    flags = (*WELL_SET, "--jinja", "-t", str(threads))
    # The server is stopped first, so that an interrupted run does not wait for the rest of its tasks.
    with ThreadPoolExecutor(setup.slots) as clients, llama_server(server, setup, flags) as address:
        yield answers, max(psutil.Process().children(), key=psutil.Process.create_time)


def record(started: Started, tasks: list[hive.Task], file: Path) -> None:
    """Appends each answer, with the seconds that its invocation has taken so far."""
    answers, process = started
    invocation, wall, cpu = time.time(), time.perf_counter(), sum(process.cpu_times()[:2])
    with file.open("a", buffering=1) as lines:
        for answer in answers(tasks):
            seconds = {"cpu": sum(process.cpu_times()[:2]) - cpu, "wall": time.perf_counter() - wall}
            print(json.dumps(answer | {"invocation": invocation} | seconds), file=lines)


def read_answers(file: Path) -> dict[str, Row]:
    """By id. Tasks are decoded together, so each is charged an equal share of its invocation's seconds."""
    invocations = defaultdict(list)
    for answer in map(json.loads, file.read_text().splitlines() if file.exists() else []):
        invocations[answer["invocation"]].append(answer)
    return {
        answer["id"]: answer
        | {f"{clock}_share": answers[-1][clock] / len(answers) for clock in ("cpu", "wall")}
        for answers in invocations.values()
        for answer in answers
    }


def structured(
    job: Job,
    file: Path,
    out: Annotated[Path, Option(help="A folder for the answers. Rows that it holds are not asked again.")],
    model: Model = MEDIUM,
    arm: Arm = "hive",
    part: Part = "open",
    only: Annotated[
        list[str] | None, Option(help="Keep this part of the tool calls, or intent. Repeats.")
    ] = None,
    limit: Limit = None,
    threads: Annotated[int | None, Option(min=1)] = None,
    cap: Cap = 512,
    slots: Count = 16,
    server: Server = "llama-server",
) -> None:
    """source=, tools= and labels=: hive against llama-server.

    FILE holds SNIPS slots, SROIE receipts or BFCL tool calls as JSONL, or Banking77 as CSV. Tune on the open
    third, and report the final part. Run each arm with the same --out to see both, on the rows that both
    have answered. Loading is not timed. An interval covers the choice of texts, and not the clock's noise.
    """
    from bench.structured_figures import print_table

    if not (items := load(job, file, part, limit, only or ())):
        sys.exit(f"{file} has no such rows. Check --only.")
    setup, threads = Setup(model_path(model), cap, slots), threads or machine.cores()
    settings = f"{file.name}, {setup.model.name}, cap {cap}, {slots} slots, {threads} threads"
    out.mkdir(parents=True, exist_ok=True)
    if (noted := out / f"{job}.txt").exists() and noted.read_text() != settings:
        sys.exit(f"{out} holds answers for {noted.read_text()}. Use those settings, or another --out.")
    noted.write_text(settings)
    files = {name: out / f"{job}-{name}.jsonl" for name in get_args(Arm)}
    done = read_answers(files[arm])
    if tasks := [item.task for item in items if item.task.id not in done]:
        starting = with_hive(setup, threads) if arm == "hive" else with_llama_server(setup, threads, server)
        with starting as started:
            record(started, tasks, files[arm])
    ids = {item.task.id for item in items}
    arms = {name: saved for name in files if (saved := read_answers(files[name])).keys() & ids}
    common = [item for item in items if all(item.task.id in saved for saved in arms.values())]
    print(f"{job}, {len(common)} {part} rows of {settings}, {hardware()}")
    print_table(job, common, {name: [saved[item.task.id] for item in common] for name, saved in arms.items()})
