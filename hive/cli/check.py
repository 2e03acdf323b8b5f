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
from hive.core.records import Report
from hive.kinds.standalone import check_item, check_many
from hive.models.machine import cores
from hive.offline.columns import row_kind, take_columns, typed
from hive.offline.formats import keyword
from hive.offline.rows import read_rows

FIELDS = ("answer", "kind", "prompt", "tests", "prelude", "schema")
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
    unused: dict[str, None] = {}
    unreadable = False

    def show(graded: Future[dict[str, Any]]) -> None:
        statuses[graded.result()["status"]] += 1
        sys.stdout.write(f"{json.dumps(graded.result())}\n")
        sys.stdout.flush()

    shown: deque[Future[None]] = deque()
    rows = read_rows(Path("/dev/stdin") if str(file) == "-" else file, ("answer",), bad_lines=True)
    # A thread of its own prints, so that a verdict never waits for the next line of a pipe.
    workers = workers or min(cores(physical=False), 128)
    with ThreadPoolExecutor(workers) as pool, ThreadPoolExecutor(1) as printer:
        try:
            for number, (place, row) in enumerate(rows, 1):
                if isinstance(row, HiveError):
                    say(f"hive: {row}")
                    unreadable = True
                elif isinstance(row, dict):
                    row, rest = _arguments(row, kind)
                    unused |= dict.fromkeys(filter(None, rest))
                shown.append(printer.submit(show, pool.submit(_grade, number, place, row, shared)))
                while shown and (len(shown) > READ_AHEAD or shown[0].done()):
                    shown.popleft().result()
            while shown:
                shown.popleft().result()
        except (KeyboardInterrupt, BrokenPipeError):
            pool.shutdown(wait=False, cancel_futures=True)
            raise
    if unused:
        say(f"{file}: these fields are not used: {brief(', '.join(unused))}")
    totals = ", ".join(f"{count} {status}" for status, count in statuses.most_common())
    say(totals or f"{file} has no answers")
    raise Exit(2 if unreadable else 0)


def _grade(number: int, place: str, row: Any, shared: dict[str, Any]) -> dict[str, Any]:
    start = time.perf_counter()
    if not isinstance(row, dict):
        reason = str(row) if isinstance(row, HiveError) else f"{place} is not an object with an answer"
        report, row = Report(error=reason), {}
    else:
        report = check_item(row, shared)
    ms = round((time.perf_counter() - start) * 1000, 3)
    named = row.get("id", number)
    return {
        "id": str(named) if isinstance(named, float) and not isfinite(named) else named,
        **report.to_dict(),
        "ms": ms,
    }


def _arguments(row: dict[str, Any], kind: str | None) -> tuple[dict[str, Any], list[str]]:
    """The row as `check` takes it, with its id, and the names of the fields that are left over."""
    fields = {name: row[name] for name in FIELDS if row.get(name) is not None}
    rest = {name: value for name, value in row.items() if name not in FIELDS}
    if "id" in rest:
        fields["id"] = rest.pop("id")
    if "schema" in fields:
        fields["schema"] = typed(fields["schema"])
    if isinstance(fields.get("answer"), int | float | dict | list):  # as a JSON answer or a number is saved
        fields["answer"] = json.dumps(fields["answer"])
    fields["kind"] = row_kind(row, keyword(fields.get("kind")), kind)
    fields |= take_columns(rest, fields["kind"])
    if "tools" in fields and "prompt" not in fields:
        fields["prompt"] = typed(rest.pop("messages", None))
    return fields, list(rest)
