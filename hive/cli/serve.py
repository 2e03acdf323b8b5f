"""`hive serve`, `hive mcp` and `hive drive`, by which other programs use hive, and `hive review`."""

import asyncio
import json
import os
import shlex
import signal
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hive.cli import inputs, options
from hive.cli.ask import finish
from hive.cli.output import say, show, show_table
from hive.core import sockets, validate
from hive.core.errors import HiveError
from hive.core.settings import KEY_VARIABLE, is_url

if TYPE_CHECKING:
    from hive.runs.queue import Queue

DRIVE_TOKENS = 100_000
MOST_AUDITED = 10_000
LADDER = "hive"  # its name as a model

Port = Annotated[int, Option(min=0, max=65535, help="The port to listen on. 0 takes any free one.")]
Host = Annotated[str, Option(help=f"Any but loopback needs a key in {KEY_VARIABLE}.")]


@options.taking(options.UNATTENDED | options.SOURCES | options.ROUTINE | options.HUMAN, without=["routine"])
def serve(
    settings: options.Flags,
    port: Port = 8799,
    host: Host = "127.0.0.1",
    queue: Annotated[int, Option(min=1, help="Requests held at once, running or waiting.")] = 64,
    routine: Annotated[
        list[Path] | None,
        Option(
            metavar="DIR", help="A routine, served as the model of its folder's name. Repeat it for more."
        ),
    ] = None,
) -> None:
    """Serve OpenAI's API with checked answers, and a console."""
    with validate.needing("serve", "hive serve"):
        from hive.runs.queue import GateQueue
        from hive.serve import server
        from hive.serve.board import Board

    key, settings = os.environ.get(KEY_VARIABLE, "").strip(), options.logged(settings)
    log, cache = (settings.get(name) if settings.get("human") else None for name in ("log", "cache"))
    with server.listening(host, port, key) as listener, ExitStack() as opened:
        cases = opened.enter_context(closing(GateQueue(Path(log) if log else None, cache)))
        hives = {
            name: opened.enter_context(options.open_hive(own, lambda: cases.ask_person))
            for name, own in _models(settings, routine or [])
        }
        address = sockets.address_of(listener)
        say(f"Serving {address}/v1, with a console at {address}/cascade")
        server.serve(listener, hives, Board(cases), key, queue)


def review(
    run: Annotated[
        Path,
        Argument(help="The folder of a finished `hive run`. To audit, also a proxy's STORE or STORE/JOB."),
    ],
    audit: Annotated[
        int | None,
        Option(min=1, max=MOST_AUDITED, metavar="N", help="Judge N served answers instead, drawn at random."),
    ] = None,
    port: Port = 8799,
    host: Host = "127.0.0.1",
) -> None:
    """Settle in the console what a run did not serve, or audit what it did. No model is loaded."""
    with validate.needing("serve", "hive review"):
        from hive.proxy.store import Store, is_store
        from hive.serve import server
        from hive.serve.board import Board

    store = next(map(Store, filter(is_store, [run, run.resolve().parent])), None)
    if store and not audit:
        raise HiveError(
            f"{run} is a proxy's, and has no cases to settle. To see how many of its answers are right, "
            f"run: hive review {shlex.quote(str(run))} --audit 100"
        )
    key = os.environ.get(KEY_VARIABLE, "").strip()
    token = (
        store.token if store and not key else ""
    )  # a store is private, and any local user can reach a port
    if signal.getsignal(signal.SIGHUP) is signal.SIG_DFL:  # closing the terminal ends a review in order too
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))
    with server.listening(host, port, key) as listener, closing(_queue(run, audit)) as cases:
        address = f"{sockets.address_of(listener)}/cascade"
        say(f"Ctrl-C stops. {len(cases)} cases wait at {address}{f'#key={token}' * bool(token)}")
        try:
            server.serve(listener, {}, Board(cases), key or token, queue=1)
        finally:
            if figures := cases.figures:
                show("\n".join(figures["said"]))
                if table := figures["table"]:
                    show_table(table[0], table[1:])


def _queue(folder: Path, audit: int | None) -> "Queue":
    """An audit loads SciPy, which a review can do without."""
    if not audit:
        from hive.runs.review import Review

        return Review(folder)
    from hive.proxy.audit import JobAudit
    from hive.proxy.folders import book_at
    from hive.runs.audit import RunAudit

    return JobAudit(book, audit) if (book := book_at(folder)) else RunAudit(folder, audit)


def _models(settings: options.Flags, routines: list[Path]) -> Iterator[tuple[str, options.Flags]]:
    """Each model's name and settings. Beside routines, the ladder is served only if its model is named."""
    if not routines and settings.get("routine"):
        routines = [Path(str(settings["routine"]))]
    names = [path.expanduser().resolve().name for path in routines]
    if not routines or settings.get("model"):
        names.append(LADDER)
    if len(set(names)) < len(names):
        raise HiveError(f"two models would have one name: {', '.join(names)}. Rename a routine's folder.")
    if len(names) > 1 and settings.keys() & options.BUDGETS.keys():
        raise HiveError("a budget holds for one ladder or routine. Start a server for each.")
    if len(names) > len(routines):
        yield LADDER, settings | {"routine": None}
    for name, path in zip(names, routines, strict=False):
        from hive.routine.file import read_routine  # loads numpy

        unused = {} if read_routine(path.expanduser()).reads_model else {"model": None}
        yield name, settings | unused | {"routine": path}


@options.taking(options.UNATTENDED | options.SOURCES | options.ROUTINE)
def mcp(
    settings: options.Flags,
    schemas: Annotated[bool, Option("--schemas", help="Only print the tools as OpenAI functions.")] = False,
) -> None:
    """Offer hive's tools to an agent, over MCP on stdio."""
    with validate.needing("mcp", "hive mcp"):
        from hive.serve import tools

        if schemas:
            show(json.dumps(tools.schemas(), indent=2))
            return
        from hive.serve.mcp import serve_stdio

    asyncio.run(serve_stdio(lambda: options.open_hive(settings)))


@options.taking(options.UNATTENDED | {"human_timeout": options.HUMAN["human_timeout"]})
def drive(
    settings: options.Flags,
    prompt: options.Prompt,
    planner: Annotated[str, Option(metavar="URL", help="The endpoint that plans, and calls the tools.")],
    kind: options.Kind = None,
    tests: options.Tests = None,
    schema: options.Schema = None,
    system: options.System = None,
    max_steps: Annotated[int, Option(min=1, max=1000, help="The most replies from the planner.")] = 8,
    log: Annotated[Path, Option(metavar="FILE", help="Every step is added to this.")] = Path("steps.jsonl"),
    as_json: options.Json = False,
) -> None:
    """Have a remote model solve one task with hive's tools."""
    with validate.needing("remote", "hive drive"):
        from hive.serve.driver import Driver

    if not is_url(planner):
        raise HiveError("--planner must be an http or https URL")
    task = inputs.read_task(prompt, kind, tests, schema, system)
    if not settings.keys() & {"budget_usd", "budget_tokens"}:
        settings["budget_tokens"] = DRIVE_TOKENS
    with options.open_hive(settings | {"api": planner, "human": True}) as hive:
        result = asyncio.run(Driver(hive.runtime, task, log).run(max_steps))
    spent = hive.runtime.budget.spent
    money = f" and ${spent.usd:.4g}" if spent.usd else ""
    say(f"Spent {spent.tokens:,} tokens{money}. The steps are in {log}")
    finish(result, as_json, task, usage=asdict(spent))
