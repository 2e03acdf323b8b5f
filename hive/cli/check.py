"""`hive check`: answers in, verdicts out, with no model."""

import json
import sys
import time
from collections import Counter, deque
from concurrent.futures import Future, ThreadPoolExecutor
from math import isfinite
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from hive.cli import inputs, options
from hive.cli.output import say
from hive.core.errors import HiveError, brief
from hive.core.kind import KINDS
from hive.core.records import Report
from hive.kinds.checker import check_item, check_many
from hive.models.machine import cores
from hive.offline.columns import Fields, Row, keyword, row_id
from hive.offline.formats import take_answer, take_task, unused
from hive.offline.rows import read_rows, reading

READ_AHEAD = 256


def check(
    file: Annotated[
        Path, Argument(help="JSONL, JSON or CSV with answer, and its task's fields. - is stdin.")
    ],
    kind: options.Kind = None,
    timeout: Annotated[float, Option(help="Seconds for each answer's tests.")] = 5,
    memory_mb: Annotated[int, Option(help="Memory for each answer's tests.")] = 1024,
    mutation: Annotated[bool, Option("--mutation", help="Warn if the tests pass a gutted solution.")] = False,
    workers: Annotated[int | None, Option(min=1, max=128, help="Checks at once. Default: the cores.")] = None,
) -> None:
    """Check a file of answers, with no model. Prints a line of JSON for each, in order."""
    shared: dict[str, Any] = {"timeout": timeout, "memory_mb": memory_mb, "mutation": mutation}
    kind = inputs.read_kind(kind)
    check_many([], **shared)  # refuses bad flags before any row
    statuses: Counter[str] = Counter()
    left_over: dict[str, None] = {}
    unreadable = False

    def show(graded: Future[dict[str, Any]]) -> None:
        statuses[graded.result()["status"]] += 1
        sys.stdout.write(f"{json.dumps(graded.result())}\n")
        sys.stdout.flush()

    shown: deque[Future[None]] = deque()
    rows = read_rows(Path("/dev/stdin") if str(file) == "-" else file, ["answer"])
    # A thread of its own prints, so that a verdict never waits for the next line of a pipe.
    workers = workers or min(cores(physical=False), 128)
    with ThreadPoolExecutor(workers) as pool, ThreadPoolExecutor(1) as printer:
        try:
            for number, row in enumerate(rows, 1):
                if row.fault:
                    say(f"hive: {file}, {row.place}: {row.fault}")
                    unreadable = True
                graded = pool.submit(_grade, _id_of(row, number), _arguments(row, kind, left_over), shared)
                shown.append(printer.submit(show, graded))
                while shown and (len(shown) > READ_AHEAD or shown[0].done()):
                    shown.popleft().result()
            while shown:
                shown.popleft().result()
        except (KeyboardInterrupt, BrokenPipeError):
            pool.shutdown(wait=False, cancel_futures=True)
            raise
    if left_over:
        say(f"{file}: these fields are not used: {brief(', '.join(left_over))}")
    totals = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    say(totals or f"{file} has no answers")
    raise Exit(2 if unreadable else 0)


def _grade(name: Any, arguments: Fields | Report, shared: Fields) -> dict[str, Any]:
    start = time.perf_counter()
    report = arguments if isinstance(arguments, Report) else check_item(arguments, shared)
    return {"id": name, **report.to_dict(), "ms": round((time.perf_counter() - start) * 1000, 3)}


def _id_of(row: Row, number: int) -> Any:
    own = row_id(row)
    return number if own is None else str(own) if isinstance(own, float) and not isfinite(own) else own


def _arguments(row: Row, kind: str | None, left_over: dict[str, None]) -> Fields | Report:
    """The row as `check` takes it, or else its error. Its unused fields are added to `left_over`."""
    left = dict(row)
    subject = {} if keyword(left.get("type")) in KINDS else {"type": left.pop("type", None)}  # as MATH has
    try:
        with reading(row):
            arguments = {"answer": take_answer(left)} | take_task(left, kind, {})
    except HiveError as error:
        return Report(error=f"{row.place}: {error}")
    left_over |= dict.fromkeys(unused(left | subject))
    return arguments
