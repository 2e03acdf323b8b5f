"""`hive run`: a task file in, a run bundle out. This is the one place where tasks and keys part."""

import sys
import textwrap
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from itertools import takewhile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from hive.api import Hive
from hive.cli import inputs, options
from hive.cli.output import percent, say, show_table, showing_progress
from hive.core.errors import HiveError
from hive.core.result import Result
from hive.core.task import Task
from hive.offline import scoring
from hive.offline.taskset import TaskSet
from hive.runs.bundle import CURVE, SCORES, Bundle
from hive.runs.journal import Record
from hive.runs.manifest import make_manifest, on_teacher

if TYPE_CHECKING:
    from hive.serve.cluster import Cluster

MOST_LISTED = 12  # a run this small shows each task
MOST_PATHS = 30  # of the fields whose scores are shown


@options.taking(options.UNATTENDED | options.SOURCES | options.ROUTINE | options.HUMAN, without=["log"])
def run(
    settings: options.Flags,
    tasks: options.Tasks,
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the run's files.")],
    limit: options.Limit = None,
    samples: Annotated[int, Option(min=1, max=10_000, help="Answer each task N times.")] = 1,
    kind: options.Kind = None,
    schema: options.Schema = None,
    labels: options.Labels = None,
    tools: options.Tools = None,
    score: Annotated[bool, Option("--score", help="Afterwards, score against the file's keys.")] = False,
    trace: Annotated[bool, Option("--trace", help="Write the timestamped drafts to streams.json.")] = False,
    full_report: Annotated[
        bool, Option("--full-report", help="Write every result in full, even in a routine's large run.")
    ] = False,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Spread the tasks over this Ray cluster.")
    ] = None,
    workers: Annotated[
        int | None,
        Option(min=1, max=4096, help="Engines to run with --ray. Default: one a node."),
    ] = None,
) -> None:
    """Answer a file of tasks. The same command resumes an interrupted run."""
    if score and settings.get("cache"):
        raise HiveError("--score cannot be used with a cache, whose hits would count as right first drafts")
    if score:
        scoring.require_scorer()
    options.keep_from_documents(settings, tasks, out)
    task_set = inputs.read_task_set(tasks, limit, kind, samples, schema=schema, labels=labels, tools=tools)
    inbox = inputs.as_inbox(task_set, settings["routine"]) if settings.get("routine") else None
    task_set = inbox or task_set
    about, faulty, ignored_fields = task_set.survey()
    options.warn_of_rows(tasks, faulty, ignored_fields, "recorded as an error")
    if score:
        options.warn_of_keys(task_set)

    def write_table(records: Iterator[Record]) -> None:
        if inbox and (edited := inbox.write_results(bundle, records)):
            say(edited)

    with (
        _opened(options.resuming(settings, out), ray, workers, task_set) as (hive, setup),
        Bundle(out, make_manifest(setup, about, trace)) as bundle,
    ):
        if samples > 1 and not bundle.manifest["decode"]["temperature"]:
            say("At temperature 0 the samples of a task are alike. Add --temperature 0.7 to vary them.")
        # New results remove the scores, so a run that had them is scored again.
        score |= bundle.is_scored and scoring.has_scorer() and not settings.get("cache")
        try:
            finished, due = _answer(
                hive, task_set, bundle, about["n"] * samples, settings.get("human", False)
            )
        except KeyboardInterrupt:
            say(f"Stopped with {len(bundle.journal)} tasks done. The same command resumes.")
            raise Exit(130) from None
        finally:
            hive.close()
            is_brief = bundle.is_large and not full_report
            summary = bundle.write_reports(task_set.tasks_and_cells(), is_brief, write_table)
        if summary["n"] <= MOST_LISTED and finished:
            _show_items([bundle.journal[task.id]["item"] for task in task_set.tasks()])
        show_table(
            ["tasks", "served", *summary["verdicts"]],
            [[summary["n"], summary["served"], *summary["verdicts"].values()]],
        )
        for line in filter(None, [on_teacher(bundle.manifest), summary.get("drift")]):
            say(line)
        if summary["cached"]:
            say(f"{summary['cached']} of the accepted answers are from the cache.")
        if isinstance(hive, Hive) and (spent := hive.runtime.budget.spent).usd:
            say(f"Spent ${spent.usd:.4g} and {spent.tokens:,} tokens.")
        if score and finished:
            _score(task_set, bundle)
        if finished and due:
            say(f"An endpoint or a time limit stopped {due} of the tasks. The same command tries them again.")
    if none_done := finished and summary["verdicts"]["error"] == summary["n"]:
        say("No task could be done.")
    say(f"The run's files are in {out}")
    raise Exit(0 if finished and not none_done else 1)


@contextmanager
def _opened(
    settings: options.Flags, ray: str | None, workers: int | None, task_set: TaskSet
) -> Iterator[tuple["Hive | Cluster", dict[str, Any]]]:
    if ray is not None:
        from hive.serve.cluster import Cluster

        with closing(Cluster(ray, workers, settings, say)) as cluster:
            yield cluster, cluster.setup
    elif workers:
        raise HiveError("--workers needs --ray. One process already answers many tasks at once.")
    else:
        with options.open_hive(settings) as hive:
            options.warn_of_unread(hive, (entry.task.kind for entry in task_set.entries() if not entry.fault))
            yield hive, hive.runtime.describe()


def _answer(
    hive: "Hive | Cluster", task_set: TaskSet, bundle: Bundle, total: int, asks: bool
) -> tuple[bool, int]:
    """Whether every task is done, which it is unless a budget ran out; and how many are worth another try."""
    done, refusal, is_spent = bundle.journal, "", False
    any_failed, any_handed_up, n_skipping, n_due = False, False, 0, 0
    if is_resumed := len(done) > 0:
        n_done = sum(not _is_due(task, bundle) for task in task_set.tasks())
        say(f"Resuming: {n_done} of {total} tasks are done.")

    def left() -> Iterator[Task]:
        for entry in task_set.entries():
            for task in task_set.samples_of(entry.task):
                if entry.fault and task.id not in done:
                    bundle.add(task, Result(task.id, [], entry.fault))
                elif not is_resumed or _is_due(task, bundle):
                    yield task

    begun: dict[object, Task] = {}
    due = takewhile(lambda _: not is_spent, left())
    # A progress bar would write over the questions to a person.
    with nullcontext(lambda *_: None) if asks else showing_progress(of_bytes=False) as progress:
        progress("tasks", len(done), total)
        # Unordered, so that a finished task is on disk at once and never waits for a slower one.
        for result in hive.map((begun.setdefault(task.id, task) for task in due), ordered=False):
            task = begun.pop(result.id)
            if result.stopped_by == "budget" and not result.decisions:
                refusal = result.error or "the budget is spent"
                is_spent |= bool(result.attempts)  # one that is refused outright may only be too large
                continue
            if result.error and not any_failed:
                say(f"Task {result.id} is the first to end in an error: {result.error}")
                any_failed = True
            if result.faults and not result.error and not any_handed_up:
                fault, any_handed_up = result.faults[0], True
                say(f"Tier {fault.tier} failed on task {result.id}, which went to the next: {fault.message}")
            n_skipping += bool(result.skipped)
            n_due += _is_retried(bundle.add(task, result), bundle)
            progress("tasks", len(done), total)
    if n_skipping:
        say(f"{n_skipping} tasks skipped a tier that was unlikely to settle them.")
    if refusal:
        say(f"Stopped with {len(done)} of {total} tasks done: {refusal}. The same command resumes.")
    return not refusal, n_due


def _is_due(task: Task, bundle: Bundle) -> bool:
    return not (record := bundle.journal.get(task.id)) or _is_retried(record["item"], bundle)


def _is_retried(item: dict[str, Any], bundle: Bundle) -> bool:
    """A task with no answer is tried again if what stopped it may have passed."""
    if item["ok"] or item.get("decisions"):
        return False
    # An endpoint may blame the task for a fault of its own, as with a 400 for an empty account.
    remote = any(model["architecture"] == "remote" for model in bundle.manifest["models"])
    passing = ("time", "endpoint", "task") if remote else ("time", "endpoint")
    return item.get("stopped_by") in passing


def _show_items(items: list[dict[str, Any]]) -> None:
    def gist(item: dict[str, Any]) -> str:
        said = item["value"] if item["ok"] else item["error"] or item["findings"][0]["message"]
        return textwrap.shorten(str(said)[:200], 40, placeholder=" …")

    def row(item: dict[str, Any]) -> list[Any]:
        is_clean = item["ok"] or item["status"] == "pass"  # an abstention must not look approved
        checked = "verified" if item.get("verified") else "unverified" if is_clean else item["status"]
        confidence = "" if item.get("confidence") is None else f"{min(item['confidence'], 0.99):.2f}"
        return [item["id"], item["verdict"], checked, confidence, item["tier"], gist(item)]

    show_table(["id", "verdict", "checks", "conf.", "tier", "answer, or why not"], list(map(row, items)))
    sys.stdout.write("\n")


def _show_fields(fields: dict[str, Any]) -> None:
    def row(name: str, group: dict[str, Any]) -> list[Any]:
        shares = ("-" if group[share] is None else f"{group[share]:.0%}" for share in ("precision", "recall"))
        return [name, group["expected"], group["served"], group["right"], *shares]

    groups = [*list(fields["paths"].items())[:MOST_PATHS], ("all", fields)]
    sys.stdout.write("\n")
    show_table(["field", "expected", "served", "right", "precision", "recall"], [row(*g) for g in groups])


def _score(task_set: TaskSet, bundle: Bundle) -> None:
    from hive.offline import ranking  # loads SciPy

    bundle.write_json(SCORES, scores := scoring.score(task_set, bundle.journal))
    if scores["n"]:
        groups = scores["benchmarks"] | ({"all": scores} if len(scores["benchmarks"]) > 1 else {})
        rates, counts = (
            ("first_draft_accuracy", "served_accuracy"),
            ("catches", "false_rejects", "false_accepts"),
        )
        sys.stdout.write("\n")
        show_table(
            ["", "n", "first right", "served right", "caught", "false rej.", "false acc."],
            [
                [name, group["n"], *(percent(group[r]) for r in rates), *(group[c] for c in counts)]
                for name, group in groups.items()
            ],
        )
        rankings = {name: group["confidence"] for name, group in groups.items()}
        for name, ranked in rankings.items():
            if ranked and ranked["auc"]:
                say(f"{name}: confidence has an AUC of {ranking.shown(ranked)}, on {ranked['n']} answers.")
        if fields := scores.get("fields"):
            _show_fields(fields)
            if auc := ranking.shown(fields["confidence"]):
                say(f"A field's confidence has an AUC of {auc}, on {fields['confidence']['n']} fields.")
        if scores["confidence"]:
            bundle.write_text(CURVE, ranking.chart(rankings))
    if scores["unscored"]:
        say(f"{scores['unscored']} tasks were not scored: no key, or not one number (write 1.5 for 1,5).")
    if scores["scored_on_visible_tests"]:
        say(f"{scores['scored_on_visible_tests']} code tasks were scored on the tests that the loop saw.")
