"""`hive heads collect`: a file of tasks or labelled answers in, a collection out."""

import json
import re
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from hive.cli import inputs, options
from hive.cli.output import say, show_table, showing_progress
from hive.core import validate
from hive.core.errors import HiveError
from hive.core.kind import bare_shortcut, kind_of
from hive.core.records import Layer
from hive.judge.head import TOOLS
from hive.judge.prompts import PROMPTS
from hive.offline import scoring
from hive.offline.columns import names_in
from hive.offline.formats import Entry
from hive.offline.taskset import TaskSet
from hive.runs.bundle import Bundle
from hive.runs.manifest import make_manifest


@options.taking(options.WRITING | options.BUDGETS)
def collect(
    settings: options.Flags,
    file: Annotated[Path, Argument(help="Tasks with keys, or answers with prompt, answer and correct.")],
    out: Annotated[Path, Option(metavar="DIR", help="The folder for the collection.")],
    limit: Annotated[int | None, Option(min=1, help="Only the first N rows.")] = None,
    samples: Annotated[int, Option(min=1, max=10_000, help="Answer each task N times.")] = 1,
    kind: options.Kind = None,
    layers: Annotated[
        str | None, Option(help="Such as 15,23,final. Default: four, from half way up.")
    ] = None,
    prompt: Annotated[
        str, Option(help=f"How the model is asked to judge: {' or '.join(PROMPTS)}.")
    ] = "suffix",
    judge: options.Judge = None,
    bare: Annotated[
        bool, Option("--bare", help="Keep the first bare code that passes its tests, as hive would serve it.")
    ] = False,
) -> None:
    """Store labelled answers with their hidden states. The same command resumes."""
    from hive.offline.heads.collecting import Collector

    validate.require(prompt.lower() in PROMPTS, "--prompt", " or ".join(PROMPTS), prompt)
    named_layers, first_rows = _layers(layers), islice(TaskSet(file).rows(), 100)
    labelled = any("correct" in names_in(row) for row in first_rows)
    task_set = TaskSet(file, limit, samples, inputs.read_kind(kind), labelled)
    about, faulty, ignored = task_set.survey()
    misnamed = [name for name in ignored if re.search("label|correct|right|verdict", name)]
    if misnamed and not labelled:
        raise HiveError(
            f"{file} has {misnamed[0]}, but no column named correct. If its answers are labelled, rename "
            "that to correct. If they are keys, delete it."
        )
    if labelled and (samples > 1 or (settings.get("model") and judge)):
        raise HiveError("labelled answers are read once, by one model: give -m or --judge, and no --samples")
    options.warn_of_rows(file, faulty, ignored, "left out")
    if bare and (labelled or judge):
        raise HiveError("bare code is written and read by one model: give tasks with keys, and no --judge")
    entries = _with_hidden_tests(_labelable(task_set)) if bare else _labelable(task_set)
    kinds = {str(entry.task.kind) for entry in entries}
    of_tools = kinds == {TOOLS}
    if of_tools and (judge or samples > 1):
        raise HiveError("whether a tool fits is read once, by the model itself: give no --judge or --samples")
    doing = (
        "Reading {} labelled answers"
        if labelled
        else "Reading {} requests, to learn whether a tool fits"
        if of_tools
        else "Drafting {} answers, to be labelled by the file's keys"
    )
    say(f"{doing.format(len(entries))}. The judge will be for tasks of kind {' and '.join(sorted(kinds))}.")
    writes = not (labelled and judge)
    models = {"escalate_to": judge} if writes else {"model": judge}
    hive = options.open_hive(options.resuming(settings, out) | models | {"gate": "off"})
    with hive:
        collector = Collector(hive.runtime, writes, PROMPTS[prompt.lower()], named_layers, bare)
        collected = json.loads(json.dumps(collector.about(kinds)))  # as a stored manifest will read
        manifest = make_manifest(hive.runtime.describe(), about, trace=False)
        manifest |= {"file": file.name, "collected": collected}
        with Bundle(out, manifest) as bundle, showing_progress(of_bytes=False) as progress:
            done = bundle.journal
            try:
                for record in collector.records(entry for entry in entries if entry.task.id not in done):
                    done.append(record)
                    progress("answers", len(done), len(entries))
                collector.add_probes(out, of_tools)
            except KeyboardInterrupt:
                say(f"Stopped with {len(done)} answers stored. The same command resumes.")
                raise Exit(130) from None
            _show_counts(items := [done[entry.task.id]["item"] for entry in entries], of_tools)
    if all("error" in item for item in items):
        say("No answer could be stored.")
        raise Exit(1)
    say(f"Next: hive heads fit {out} --out JUDGE")


def _layers(typed: str | None) -> tuple[Layer, ...]:
    names = re.findall(r"[^\s,;]+", (typed or "").lower())
    known = all(name == "final" or name.isdecimal() for name in names)
    validate.require(known, "--layers", "layer numbers or final, such as 15,23,final", typed)
    return tuple(dict.fromkeys("final" if name == "final" else int(name) for name in names))


def _labelable(task_set: TaskSet) -> list[Entry]:
    sound = [entry for entry in task_set.entries() if not entry.fault]
    choosing = [entry for entry in sound if entry.task.tools and entry.task.tool_choice == "auto"]
    if composed := [str(entry.task.kind) for entry in sound if kind_of(entry.task).composes]:
        why = f"no judge reads answers of kind {' or '.join(sorted(set(composed)))}"
        if TOOLS in composed:
            why += " (to learn whether a tool fits, give only tasks with tools, keys and tool_choice auto)"
        whole = [entry for entry in sound if not kind_of(entry.task).composes]
        if not (kept := whole or (choosing if not task_set.labelled else [])):
            raise HiveError(f"{task_set.path}: {why}. They have their own confidence: see --min-confidence.")
        if len(kept) < len(sound):
            say(f"{len(sound) - len(kept)} tasks are left out: {why}.")
        sound = kept
    if any(entry.task.images for entry in sound):
        raise HiveError(f"{task_set.path} has tasks with images, and no judge reads those. Take them out.")
    if not task_set.labelled:
        scoring.require_scorer()
        options.warn_of_keys(task_set)
        n_sound = len(sound)
        if not (sound := [entry for entry in sound if scoring.has_key(entry)]):
            raise HiveError(f"{task_set.path} has no keys or tests to label by, and no column named correct")
        if len(sound) < n_sound:
            say(f"{n_sound - len(sound)} tasks have no key, and are left out.")
    return [replace(entry, task=task) for entry in sound for task in task_set.samples_of(entry.task)]


def _with_hidden_tests(entries: list[Entry]) -> list[Entry]:
    why = "--bare needs code with `tests` to pass, and `hidden_tests` to be labelled by"
    if not (kept := [entry for entry in entries if entry.hidden_tests and bare_shortcut(entry.task)]):
        raise HiveError(why)
    if len(kept) < len(entries):
        say(f"{len(entries) - len(kept)} tasks are left out: {why}.")
    return kept


def _show_counts(items: list[dict[str, Any]], of_tools: bool) -> None:
    errors = [item for item in items if "error" in item]
    for item in errors[: options.MOST_WARNINGS]:
        say(f"{item['id']} is left out: {item['error']}")
    finished = [item["right"] for item in items if item.get("finished")]
    counts = [sum(finished), finished.count(False), len(items) - len(finished) - len(errors), len(errors)]
    sorts = ["a tool fits", "none fits"] if of_tools else ["right", "wrong"]
    show_table([*sorts, "cut off", "left out"], [counts])
