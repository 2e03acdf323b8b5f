"""`hive compare`: greedy decoding, a vote, a larger model and hive, side by side on the user's tasks."""

import sys
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from hive.cli import inputs, options
from hive.cli.output import say, show_table, showing_progress
from hive.core.errors import HiveError
from hive.core.kind import kind_of
from hive.offline import scoring
from hive.offline.formats import Entry
from hive.offline.taskset import TaskSet
from hive.runs.bundle import Bundle
from hive.runs.journal import Journal
from hive.runs.manifest import make_manifest

if TYPE_CHECKING:
    from hive.offline.compare.running import Experiment

MOST_TASKS = 100_000


@options.taking(options.UNATTENDED, without=["timeout", "strategy", "shadow"])
def compare(
    settings: options.Flags,
    tasks: Annotated[Path, Argument(help="A task file with keys: JSON, JSONL or CSV, gzipped or not.")],
    out: Annotated[Path | None, Option(metavar="DIR", help="The folder. Default: runs/compare-NAME.")] = None,
    arm: Annotated[
        list[str] | None,
        Option(
            metavar="NAME",
            help="Only greedy and these: sampled, checks, repair, gate, vote, hive, ladder, top, top-hive.",
        ),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="How many seeds, counting up from --seed.")] = 3,
    limit: options.Limit = None,
    kind: options.Kind = None,
    schema: options.Schema = None,
    labels: options.Labels = None,
    tools: options.Tools = None,
) -> None:
    """Compare ways to answer your tasks, by accuracy and time. The same command resumes.

    --temperature is that of the sampled arm, 0.7 by default.
    """
    from hive.offline.compare.arms import arms_for
    from hive.offline.compare.running import Experiment

    scoring.require_scorer()
    task_set = inputs.read_task_set(tasks, limit, kind, schema=schema, labels=labels, tools=tools)
    about, faulty, ignored_fields = task_set.survey()
    if about.pop("n") > MOST_TASKS:  # without n in the manifest, a larger --limit goes on from a smaller
        raise HiveError(f"{tasks} has over {MOST_TASKS:,} tasks, which is the most to compare. Use --limit.")
    options.warn_of_rows(tasks, faulty, ignored_fields, "left out")
    options.warn_of_keys(task_set)
    entries = _with_keys(task_set)
    out = out or Path("runs") / f"compare-{tasks.name.partition('.')[0]}"
    hive = options.open_hive(options.resuming(settings, out))
    with hive:
        runtime = hive.runtime
        named = [name.strip().lower() for names in arm or () for name in names.split(",")]
        sampled = [entry.task for entry in entries if not kind_of(entry.task).composes]
        is_read = any(gate.covers(task) for gate in runtime.gates if not gate.is_bare for task in sampled)
        arms = arms_for(runtime.cascade, named, is_read, can_vote=bool(sampled))
        first = runtime.settings.seed or 0
        experiment = Experiment(runtime, arms, entries, range(first, first + seeds))
        manifest = make_manifest(hive.runtime.describe(), about, trace=False) | {"compares": True}
        with Bundle(out, manifest) as bundle, closing(Journal(out / "drafts.jsonl")) as drafts:
            drafts.recover()
            if len(bundle.journal) and bundle.manifest.get("commit") != manifest["commit"]:
                say(f"Another version of hive began {out}, so its arms may mix two. A new --out avoids that.")
            try:
                _run(experiment, bundle.journal, drafts)
            except KeyboardInterrupt:
                say("Stopped. The same command resumes.")
                raise Exit(130) from None
            finally:
                hive.close()
                _report(experiment, bundle, tasks.name)


def _with_keys(task_set: TaskSet) -> list[Entry]:
    """Code counts only with tests that the loop never sees."""
    entries = [entry for entry in task_set.entries() if not entry.fault]
    keyed = [e for e in entries if (e.hidden_tests if kind_of(e.task).runs_code else scoring.has_key(e))]
    needed = "`expect`, or for code `hidden_tests`"
    if not keyed:
        raise HiveError(f"no task of {task_set.path} has a key to score it with. Give each {needed}.")
    if len(keyed) < len(entries):
        say(f"{len(entries) - len(keyed)} of {len(entries)} tasks are left out for want of a key: {needed}.")
    if any(kind_of(entry.task).composes for entry in keyed):
        say("A local model is held to the source, labels or tools in every arm, the unchecked ones too.")
    elif all(kind_of(entry.task).is_free for entry in keyed):
        say("These tasks are of kind text, so a whole reply must equal its key. See --kind.")
    return keyed


def _run(experiment: "Experiment", journal: Journal, drafts: Journal) -> None:
    if done := len(experiment.items(journal)):
        say(f"Resuming: {done} of {len(experiment)} answers are done.")
    with showing_progress(of_bytes=False) as progress:
        for count, record in enumerate(experiment.records(journal, drafts), done + 1):
            journal.append(record)
            progress("answers", count, len(experiment))


def _report(experiment: "Experiment", bundle: Bundle, title: str) -> None:
    from hive.offline.compare import figures, report

    whole = experiment.runtime.cascade
    summary = figures.summarise(experiment.items(bundle.journal), experiment.arms, len(experiment.seeds))
    if not summary:
        return
    best = next(arm for arm in experiment.arms if arm.name == summary["best"])
    bundle.write_json("compare.json", summary)
    bundle.write_text("compare.html", report.page(summary, title, [tier.name for tier in whole.tiers]))
    bundle.write_text("hive.toml", report.config(best, whole))
    for table in report.tables(summary):
        show_table(*table)
        sys.stdout.write("\n")
    sys.stdout.write(f"{report.conclusion(summary)}\n")
    say(f"Its settings are in {bundle.folder / 'hive.toml'}, and the chart is in compare.html beside it.")
