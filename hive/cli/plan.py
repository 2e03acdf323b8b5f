"""`hive plan`: what `hive run` would take, with the same flags."""

import json
import time
from collections import Counter
from typing import Annotated, Any

from typer import Option

from hive.cli import inputs, options
from hive.cli.output import say, show, show_table, showing_progress
from hive.core.interfaces import Endpoint


@options.taking(options.UNATTENDED | options.SOURCES, without=["timeout", "budget_seconds"])
def plan(
    settings: options.Flags,
    tasks: options.Tasks,
    pilot: Annotated[
        int | None,
        Option(min=0, help="Time about N tasks. Default: from 32 up to half of them.", metavar="N"),
    ] = None,
    limit: options.Limit = None,
    kind: options.Kind = None,
    schema: options.Schema = None,
    labels: options.Labels = None,
    tools: options.Tools = None,
    as_json: options.Json = False,
) -> None:
    """Show each task's path, and what a run would take."""
    from hive.offline import planning  # loads SciPy

    options.keep_from_documents(settings, tasks)
    task_set = inputs.read_task_set(tasks, limit, kind, schema=schema, labels=labels, tools=tools)
    _, faulty, ignored_fields = task_set.survey()
    options.warn_of_rows(tasks, faulty, ignored_fields, "left out")
    sound = [entry.task for entry in task_set.entries() if not entry.fault]
    start = time.perf_counter()
    with options.open_hive(settings) as hive, showing_progress(of_bytes=False) as progress:
        runtime, opening = hive.runtime, time.perf_counter() - start
        if pilot is None and any(isinstance(tier, Endpoint) for tier in runtime.cascade.tiers):
            say("A pilot would send tasks to the endpoint. Add --pilot 32 to get times and costs.")
            pilot = 0
        found = planning.plan(runtime, sound, pilot, opening, progress)
    if spent := runtime.budget.spent.usd:
        say(f"The pilot cost ${spent:.4g}.")
    if as_json:
        show(json.dumps(found, indent=2))
    else:
        _show(found)
    if pilot != 0 and found["margin"] > planning.NARROW * found["seconds"]:
        say("The piloted tasks differ much in time, so this is rough. A larger --pilot narrows it.")


def _show(found: dict[str, Any]) -> None:
    _table(found["tasks"])
    if "seconds" not in found:
        show_table(["path", "tasks"], sorted(Counter(task["path"] for task in found["tasks"]).items()))
        return
    _table(found["groups"])
    _table(found["roles"])
    cost = f", and ${found['usd']:.4g}" if found["usd"] else ""
    seconds, margin = found["seconds"], found["margin"]
    if margin >= seconds > 0:
        show(f"Expect about {seconds:,.0f} s, but perhaps up to {seconds + margin:,.0f} s{cost}.")
    else:
        show(f"Expect about {seconds:,.0f}{f' ± {margin:,.0f}' if round(margin) else ''} s{cost}.")


def _table(rows: list[dict[str, Any]]) -> None:
    """Without the columns that are empty."""

    def cell(name: str, value: object) -> object:
        return "" if value is None else format(value, {"seconds": ".2f", "usd": ".5f"}.get(name, ""))

    if rows:
        names = [name for name in rows[0] if name == "id" or any(row[name] for row in rows)]
        show_table(names, [[cell(name, row[name]) for name in names] for row in rows])
        show("")
