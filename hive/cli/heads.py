"""`hive heads`: collect, fit, verify and import. scikit-learn is loaded only when one of them runs."""

import json
import re
import sys
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from hive.api import Parts, setup_of
from hive.cli import options
from hive.cli.output import say, show_table, showing_progress
from hive.cli.run import MOST_WARNINGS
from hive.core import validate
from hive.core.errors import HiveError
from hive.core.records import Layer
from hive.core.task import Task
from hive.judge.prompts import PROMPTS
from hive.offline import scoring
from hive.offline.rows import read_rows
from hive.offline.taskset import TaskSet
from hive.runs.bundle import Bundle
from hive.runs.manifest import make_manifest

app = Typer(
    help="Fit and verify heads that catch silent errors.", no_args_is_help=True, rich_markup_mode=None
)

Out = Annotated[Path, Option(metavar="DIR", help="The folder to write.")]
AsJson = Annotated[bool, Option("--json", help="Print the figures as JSON.")]


@app.command()
def collect(
    file: Annotated[Path, Argument(help="Tasks with keys, or answers with prompt, answer and correct.")],
    out: Out,
    limit: Annotated[int | None, Option(min=1, help="Only the first N rows.")] = None,
    samples: Annotated[int, Option(min=1, max=10_000, help="Answer each task N times.")] = 1,
    kind: options.Kind = None,
    layers: Annotated[
        str | None, Option(help="Such as 15,23,final. Default: four, from half way up.")
    ] = None,
    prompt: Annotated[str, Option(help=f"How the judge is asked: {' or '.join(PROMPTS)}.")] = "suffix",
    model: options.Model = None,
    judge: options.Judge = None,
    config: options.Config = None,
    temperature: options.Temperature = None,
    seed: options.Seed = None,
    max_tokens: options.MaxTokens = None,
    thinking: options.Thinking = None,
    chat_template: options.ChatTemplate = None,
) -> None:
    """Store labelled answers with their hidden states. The same command resumes."""
    from hive.offline.heads.collecting import Collector

    validate.require(prompt.lower() in PROMPTS, "--prompt", " or ".join(PROMPTS), prompt)
    named_layers, first_rows = _layers(layers), islice(read_rows(file), 100)
    labelled = any(isinstance(row, dict) and "correct" in row for _, row in first_rows)
    task_set = TaskSet(
        file, limit, 1 if labelled else samples, kind and Task("", kind=kind.lower()).kind, labelled
    )
    about, faulty, _ = task_set.survey()
    for entry in faulty[:MOST_WARNINGS]:
        say(f"{file}, {entry.fault} (left out)")
    entries = _labelable(task_set, about["n"] - len(faulty))
    writes = not (labelled and judge)
    hive = options.open_hive(
        config,
        model=model if writes else judge,
        escalate_to=(judge,) if judge and writes else (),
        gate="off",
        temperature=temperature,
        seed=seed,
        max_tokens=max_tokens,
        thinking=thinking,
        chat_template=chat_template,
    )
    with hive:
        collector = Collector(Parts(hive), writes, PROMPTS[prompt.lower()], named_layers)
        collected = json.loads(json.dumps(collector.about({str(entry.task.kind) for entry in entries})))
        manifest = make_manifest(setup_of(hive), about, False) | {"file": file.name, "collected": collected}
        with Bundle(out, manifest) as bundle, showing_progress(of_bytes=False) as progress:
            done = bundle.journal
            try:
                for record in collector.records(entry for entry in entries if entry.task.id not in done):
                    done.append(record)
                    progress("answers", len(done), len(entries))
            except KeyboardInterrupt:
                say(f"Stopped with {len(done)} answers stored. The same command resumes.")
                raise Exit(130) from None
            _show_counts([done[entry.task.id]["item"] for entry in entries])
    say(f"Next: hive heads fit {out} --out HEAD")


def _layers(typed: str | None) -> tuple[Layer, ...]:
    names = re.findall(r"[^\s,;]+", (typed or "").lower())
    known = all(name == "final" or name.isdecimal() for name in names)
    validate.require(known, "--layers", "layer numbers or final, such as 15,23,final", typed)
    return tuple(dict.fromkeys("final" if name == "final" else int(name) for name in names))


def _labelable(task_set: TaskSet, n_sound: int) -> list[Any]:
    sound = [entry for entry in task_set.entries() if not entry.fault]
    if not task_set.labelled:
        scoring.require_scorer()
        if not (sound := [entry for entry in sound if scoring.has_key(entry)]):
            raise HiveError(f"{task_set.path} has no keys or tests to label by, and no column named correct")
        if len(sound) < n_sound:
            say(f"{n_sound - len(sound)} tasks have no key, and are left out.")
    return [replace(entry, task=task) for entry in sound for task in task_set.samples_of(entry.task)]


def _show_counts(items: list[dict[str, Any]]) -> None:
    errors = [item for item in items if "error" in item]
    for item in errors[:MOST_WARNINGS]:
        say(f"{item['id']} is left out: {item['error']}")
    finished = [item["right"] for item in items if item.get("finished")]
    counts = [sum(finished), finished.count(False), len(items) - len(finished) - len(errors), len(errors)]
    show_table(["right", "wrong", "cut off", "left out"], [counts])


@app.command()
def fit(
    collections: Annotated[list[Path], Argument(help="One or more folders that `collect` wrote.")],
    out: Out,
    budget: Annotated[float, Option(help="The share of right answers that may be flagged.")] = 0.05,
    confidence: Annotated[float, Option(help="How sure that bound must be.")] = 0.95,
    split: Annotated[str, Option(help="Shares of the questions: train, calibration, test.")] = "40,30,30",
    reads: Annotated[
        str | None, Option(help="draft (free), judge (a short prompt) or question (before any draft).")
    ] = None,
    upper: Annotated[
        Path | None, Option(metavar="DIR", help="The upper tier's collection of the same tasks, for routing.")
    ] = None,
    probes: Annotated[
        Path | None, Option(metavar="DIR", help="Keep texts from this collection, and none of the test's.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Fit a head, certify its threshold, and test it."""
    from hive.offline.heads import card
    from hive.offline.heads.examples import read_collections
    from hive.offline.heads.fitting import Promise, fit_examples

    promise = Promise(budget, confidence, tuple(map(float, re.findall(r"-?\d*\.?\d+", split))))
    above, texts = (read_collections([one]) if one else None for one in (upper, probes))
    report = fit_examples(read_collections(collections), out, promise, reads and reads.lower(), above, texts)
    if as_json:
        sys.stdout.write(f"{json.dumps(report)}\n")
    else:
        for title, table in card.tables(report).items():
            sys.stdout.write(f"{title}\n")
            show_table(*table)
            sys.stdout.write("\n")
        sys.stdout.write(f"{card.outcome(report)}\n")
    say(f"The head, which reads {', '.join(report['features'])}, is in {out} with its card and curves.")


@app.command()
def verify(
    head: Annotated[str, Argument(help="A head's folder, or the name of one that ships.")],
    min_auc: Annotated[float | None, Option(help="Also fail below this test AUC.")] = None,
    live: Annotated[bool, Option("--live", help="Read states afresh, and report the drift.")] = False,
    on: Annotated[Path | None, Option(metavar="DIR", help="Also measure it on this collection.")] = None,
    model: options.Model = None,
    judge: options.Judge = None,
    config: options.Config = None,
    as_json: AsJson = False,
) -> None:
    """Recompute a head's AUC from its frozen states. Exits 1 on a mismatch."""
    from hive.offline.heads import card, verifying
    from hive.offline.heads.examples import read_collections

    found, folder = verifying.verify(head, min_auc), verifying.folder_of(head)
    if on and found["auc"] is not None:
        found["on"] = verifying.audit(folder, read_collections([on]))
    if live and found["ok"]:
        with options.open_hive(config, **verifying.live_options(folder, model, judge)) as hive:
            found = verifying.with_drift(found, folder, Parts(hive))
    if as_json:
        sys.stdout.write(f"{json.dumps(found)}\n")
    else:
        aucs = [
            f"{one:.4f}" if isinstance(one, float) else one for one in (found["auc"], found["stored_auc"])
        ]
        show_table(
            ["AUC", "stored AUC", "n", "verified"], [[*aucs, found["n"], "yes" if found["ok"] else "NO"]]
        )
        if "on" in found:
            show_table(*card.performance_table({str(on): found["on"]}))
        if "live" in found:
            show_table([name.replace("_", " ") for name in found["live"]], [found["live"].values()])
    for problem in found["problems"]:
        say(f"{folder}: {problem}")
    raise Exit(0 if found["ok"] else 1)


@app.command("import")
def import_(
    file: Annotated[Path, Argument(help="A published head: .json or .npz.")],
    out: Out,
    model: Annotated[
        str | None, Option("--model", "-m", metavar="SPEC", help="The judge it was made for.")
    ] = None,
    variant: Annotated[str, Option(help="Of an NPZ: L0.5, L0.75, L1 or concat.")] = "L0.75",
    states: Annotated[Path | None, Option(metavar="FILE", help="Its published states, to verify by.")] = None,
) -> None:
    """Convert a published head."""
    from hive.models.store import fetch
    from hive.offline.heads import card
    from hive.offline.heads.published import import_head

    with showing_progress(of_bytes=True) as progress:
        judge = fetch(model, progress).fingerprint() if model else None
    report = import_head(file, out, judge, variant, states)
    if states:
        show_table(*card.performance_table({"published test split": report["test"]}))
    say(f"The head is in {out}. Its threshold, {report['threshold']:g}, is its publisher's: no guarantee.")
    if not model:
        say("It is bound to no model, so it only reads arrays. Import it with -m to use it as a gate.")
