"""`hive run`: a task file in, a run bundle out. This is the one place where tasks and keys part."""

import sys
import textwrap
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from hive.api import Hive, setup_of
from hive.cli import options
from hive.cli.output import say, show_table, showing_progress
from hive.core.records import Result
from hive.core.task import Task
from hive.offline import scoring
from hive.offline.formats import Entry
from hive.offline.taskset import TaskSet
from hive.runs.bundle import Bundle
from hive.runs.manifest import make_manifest

MOST_LISTED = 12  # a run this small shows each task


def run(
    tasks: Annotated[Path, Argument(help="A task file: JSON, JSONL or CSV, gzipped or not.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the run's files.")],
    limit: Annotated[int | None, Option(min=1, help="Only the first N tasks.")] = None,
    samples: Annotated[int, Option(min=1, max=10_000, help="Answer each task N times.")] = 1,
    kind: options.Kind = None,
    score: Annotated[bool, Option("--score", help="Afterwards, score against the file's keys.")] = False,
    trace: Annotated[bool, Option("--trace", help="Write the timestamped drafts to streams.json.")] = False,
    effort: options.Effort = None,
    timeout: options.Timeout = None,
    strategy: options.Strategy = None,
    model: options.Model = None,
    escalate_to: options.EscalateTo = None,
    gate: options.Gate = None,
    judge: options.Judge = None,
    shadow: options.Shadow = None,
    force_gate: options.ForceGate = None,
    lambda_: options.Lambda = None,
    config: options.Config = None,
    temperature: options.Temperature = None,
    seed: options.Seed = None,
    max_tokens: options.MaxTokens = None,
    thinking: options.Thinking = None,
    chat_template: options.ChatTemplate = None,
) -> None:
    """Answer a file of tasks. The same command resumes an interrupted run."""
    if score:
        scoring.require_scorer()
    task_set = TaskSet(tasks, limit, samples, kind and Task("", kind=kind.lower()).kind)
    about, faulty, ignored_fields = task_set.survey()
    options.warn_of_rows(tasks, faulty, ignored_fields, "recorded as an error")
    hive = options.open_hive(
        config,
        effort=effort,
        timeout=timeout,
        strategy=strategy,
        model=model,
        escalate_to=escalate_to,
        gate=gate,
        judge=judge,
        shadow=shadow,
        force_gate=force_gate,
        lambda_=lambda_,
        temperature=temperature,
        seed=seed,
        max_tokens=max_tokens,
        thinking=thinking,
        chat_template=chat_template,
    )
    with hive, Bundle(out, make_manifest(setup_of(hive), about, trace)) as bundle:
        options.warn_of_unread(hive, (entry.task.kind for entry in task_set.entries() if not entry.fault))
        if samples > 1 and not bundle.manifest["decode"]["temperature"]:
            say("At temperature 0 the samples of a task are alike. Add --temperature 0.7 to vary them.")
        try:
            _answer(hive, task_set, faulty, bundle, about["n"] * samples)
        except KeyboardInterrupt:
            say(f"Stopped with {len(bundle.journal)} tasks done. The same command resumes.")
            raise Exit(130) from None
        finally:
            hive.close()
            summary = bundle.write_reports(task_set.tasks)
        if summary["n"] <= MOST_LISTED:
            _show_items([bundle.journal[task.id]["item"] for task in task_set.tasks()])
        show_table(
            ["tasks", "served", *summary["verdicts"]],
            [[summary["n"], summary["served"], *summary["verdicts"].values()]],
        )
        if score:
            bundle.write_json("scores.json", scores := scoring.score(task_set, bundle.journal))
            _show_scores(scores)
    say(f"The run's files are in {out}")


def _answer(hive: Hive, task_set: TaskSet, faulty: list[Entry], bundle: Bundle, total: int) -> None:
    done = bundle.journal
    if len(done):
        say(f"Resuming: {len(done)} of {total} tasks are done.")
    for entry in faulty:
        for task in task_set.samples_of(entry.task):
            if task.id not in done:
                bundle.add(Result(task.id, [], entry.fault))
    with showing_progress(of_bytes=False) as progress:
        progress("tasks", len(done), total)
        # Unordered, so that a finished task is on disk at once and never waits for a slower one.
        for result in hive.map((task for task in task_set.tasks() if task.id not in done), ordered=False):
            bundle.add(result)
            progress("tasks", len(done), total)


def _show_items(items: list[dict[str, Any]]) -> None:
    def gist(item: dict[str, Any]) -> str:
        said = item["value"] if item["ok"] else item["error"] or item["findings"][0]["message"]
        return textwrap.shorten(str(said)[:200], 50, placeholder=" …")

    columns = ["id", "verdict", "status", "tier"]
    show_table(
        [*columns, "answer, or why not"], [[*(item[name] for name in columns), gist(item)] for item in items]
    )
    sys.stdout.write("\n")


def _show_scores(scores: dict[str, Any]) -> None:
    def percent(accuracy: dict[str, float]) -> str:
        return "{rate:.0%} ({low:.0%}-{high:.0%})".format(**accuracy)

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
                [name, one["n"], *(percent(one[r]) for r in rates), *(one[c] for c in counts)]
                for name, one in groups.items()
            ],
        )
    if scores["unscored"]:
        say(f"{scores['unscored']} tasks were not scored: no key, or not one number (write 1.5 for 1,5).")
    if scores["scored_on_visible_tests"]:
        say(f"{scores['scored_on_visible_tests']} code tasks were scored on the tests that the loop saw.")
