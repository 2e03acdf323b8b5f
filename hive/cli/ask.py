"""`hive ask`: one task, and an explanation of its result."""

import json
import sys
import unicodedata
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from hive.cli import inputs, options
from hive.cli.output import say
from hive.core.errors import HiveError, brief
from hive.core.records import Field
from hive.core.result import Result
from hive.core.task import Task
from hive.runs.manifest import teacher_of

CLAIMS = {
    "arithmetic": "its equations are true",
    "choice": "it is one of the options",
    "json": "it has the form that was asked for",
    "examples": "it fits the prompt's examples",
    "tests": "it passed your tests",
    "source": "every value is in the source",
    "label": "it is one of the labels",
    "tools": "each call names an offered tool and fits its parameters",
    "quotes": "what it quotes is in the passages or the question",
}
LIMITS = {
    "source": "Whether each is the right one was not checked",
    "label": "Whether it is the right one was not checked",
    "tools": "Whether they are the right calls was not checked, and no tool was run",
}
MOST_DOUBTS = 10
STOPS = {
    "time": "the time limit passed",
    "budget": "the budget is spent",
    "endpoint": "an endpoint failed",
    "task": "the next step could not be taken",
}

OPEN, CLOSE = "[[", "]]"
MOST_FIELDS = 40
MOST_LINES = 4  # of one span
AROUND, MOST_CHARACTERS = 30, 80  # shown on each side of a span, and of a value or a span's line


@options.taking(options.UNATTENDED | options.SOURCES | options.ROUTINE | options.HUMAN)
def ask(
    settings: options.Flags,
    prompt: Annotated[
        str | None,
        Argument(
            help="The question, or - to read it from standard input. --source with --schema needs none."
        ),
    ] = None,
    kind: options.Kind = None,
    tests: options.Tests = None,
    schema: options.Schema = None,
    source: Annotated[
        Path | None, Option(metavar="FILE", help="A text to copy the answer's values from. - is stdin.")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME", help="A label to choose from. Repeat it for more.")
    ] = None,
    labels: options.Labels = None,
    tools: options.Tools = None,
    tool_choice: Annotated[
        str | None, Option(metavar="auto|required|none|NAME", help="Whether to call a tool. Default: auto.")
    ] = None,
    system: options.System = None,
    image: Annotated[
        list[Path] | None, Option(metavar="FILE", help="An image to show. Repeat it for more.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Answer one task. Exits 1 if no answer is served."""
    if prompt is None and not source:
        raise HiveError("give a prompt, or else --source and --schema")
    if prompt == str(source) == "-":
        raise HiveError("only one of the prompt and --source can be read from standard input")
    if label and labels:
        raise HiveError("give --label or --labels, and not both")
    if tool_choice and not tools:
        raise HiveError("--tool-choice needs --tools")
    given: dict[str, Any] = {
        "source": source and inputs.read_source(source),
        "labels": inputs.read_labels(labels) if labels else label or None,
        "tools": tools and inputs.read_tools(tools),
        "tool_choice": tool_choice,
    }
    if settings.get("routine") and source and prompt is None:
        prompt, given["source"] = given["source"], None
    task = inputs.read_task(prompt or "", kind, tests, schema, system, image=image, **given)
    written: list[str] = []

    def write(text: str) -> None:
        written.append(text)
        sys.stdout.write(text)
        sys.stdout.flush()

    with options.open_hive(options.logged(settings)) as hive:
        options.warn_of_unread(hive, [task.kind])
        result = hive.ask(task if as_json else replace(task, on_text=write))
        task = task if result.error else hive.runtime.cascade.framed(task)
    teacher = teacher_of(settings["routine"]) if settings.get("routine") else None
    finish(result, as_json, task, "".join(written), teacher)


def finish(
    result: Result, as_json: bool, task: Task, written: str = "", teacher: str | None = None, **more: Any
) -> None:
    """`written` is the start of the answer, if that has been shown already. `teacher` is a routine's."""
    if as_json or result.ok or written:
        rest = json.dumps(result.to_dict() | more) if as_json else (result.answer or "").removeprefix(written)
        sys.stdout.write(f"{rest}\n")
        sys.stdout.flush()
    if not as_json:
        for line in marked(result.fields, task.source) if task.source else ():
            say(line)
        _explain(result, task, teacher)
    raise Exit(0 if result.ok else 1)


def _explain(result: Result, task: Task, teacher: str | None) -> None:
    doubts = [] if result.leader is None else result.attempts[result.leader].report.doubts
    for passage in result.passages:
        say(f"shown to the model: {passage.file}, lines {passage.lines[0]} to {passage.lines[1]}")
    if result.path == "P2" and not result.passages:
        say("no passage suits the question, so the model was shown none")
    for forecast in result.forecasts:
        skipped = ", so skipped" if forecast.escalate else ""
        say(f"tier {forecast.tier} forecast: p = {forecast.p_correct:.3f}{skipped}")
    for fault in () if result.error else result.faults:  # an error has them all
        say(f"tier {fault.tier} failed: {fault.message}")
    for place, attempt in enumerate(result.attempts):
        for finding in attempt.findings if attempt.stage != "sample" else ():
            if finding not in doubts:
                say(f"tier {attempt.tier} {attempt.stage}: {finding.message}")
        for splice in attempt.splices if place == result.served else ():
            if splice.replaced and (put := attempt.text[slice(*splice.span)]) != splice.replaced:
                say(f"tier {attempt.tier} {attempt.stage}: hive put {put} in place of {splice.replaced}")
        if attempt.score and not attempt.score.finding and result.typicality is None:
            say(f"tier {attempt.tier} {attempt.stage}: its judge gives p = {attempt.p_correct:.3f}")
    if result.cached:
        say("this answer is from the cache, and was checked again")
    if samples := [attempt for attempt in result.attempts if attempt.stage == "sample"]:
        say(f"{sum(not sample.clean for sample in samples)} of {len(samples)} further samples failed a check")
    if result.stopped_by and result.ok:
        say(f"{STOPS[result.stopped_by]}, so this is the best answer so far")
    for doubt in (of_fields := [doubt for doubt in doubts if doubt.path])[:MOST_DOUBTS]:
        say(f"withheld {doubt.message}")
    cut_off = any(finding.check == "truncated" for finding in result.findings)
    remedy = "a larger --max-tokens" if cut_off else "--escalate-to a larger model"
    outcome = {
        "pass": _passed(result),
        "unknown": "it calls no tool, and " * bool(task.tools) + "no check applies to the final answer",
        "fail": f"no answer is served. Try {remedy}, or see the drafts with --json",
        "error": str(result.error),
    }
    if result.ok and result.status == "fail":
        outcome["fail"] = "a check fails it, and it is served because you kept it"
    elif result.ok and doubts:
        outcome[result.status] += (
            f". It is served with {len(doubts)} of its {len(result.fields)} fields withheld"
        )
    elif result.ok and result.findings:
        outcome[result.status] += ". It is served, but a judge doubts it"
    if result.abstained:
        why = "there is no answer without what is withheld" if of_fields else result.findings[-1].message
        say(f"abstained: {why}. Its guess was: {brief(str(result.guess))}")
    else:
        say(f"{result.verdict}: {outcome[result.status]}")
    if result.ok and result.confidence is not None:
        is_chance = result.p_correct is not None
        of = f"agreeing with {teacher}" if teacher else "being right"
        like = "tasks like the judge's" if result.typicality is None else "inputs like the routine's examples"
        about = f"its chance of {of}, on {like}" if is_chance else "on a scale from 0 to 1"
        figure = f"{result.confidence:.{2 + is_chance}g}"  # which must not round up to certainty
        say(f"confidence {'nearly 1' if figure == '1' else figure}, {about}")


def _passed(result: Result) -> str:
    claims = {check: CLAIMS.get(check, f"it passed {check}") for check in result.checks_run}
    if "source" in claims and any(map(is_uncopied, result.fields.values())):
        claims["source"] += ", but for those that are chosen or are free text"
    limit = next(
        (LIMITS[check] for check in claims if check in LIMITS), "Whether it is right was not checked"
    )
    return f"{' and '.join(claims.values())}. {'Nothing else was checked' if result.verified else limit}"


def marked(fields: Mapping[str, Field], source: str) -> Iterator[str]:
    """Shows each field of an extraction, and where it stands in the source. Withheld ones have priority.

    Spans are marked within the line, which holds with no colour, in any script and at any width.
    """
    chosen = set(sorted(fields, key=lambda path: not fields[path].withheld)[:MOST_FIELDS])
    for path, field in fields.items():
        if path in chosen:
            yield _heading(path, field)
            yield from _excerpt(source, *field.span) if field.span else ()
    if len(fields) > len(chosen):
        yield f"and {len(fields) - len(chosen):,} more fields, which --json shows"


def is_uncopied(field: Field) -> bool:
    return field.span is None and field.value not in (None, [], {})


def _heading(path: str, field: Field) -> str:
    value = brief(json.dumps(field.value, ensure_ascii=False), MOST_CHARACTERS)
    notes = ["no confidence known" if field.confidence is None else f"confidence {field.confidence:.2f}"]
    notes += ["withheld"] * field.withheld
    notes += ["not copied from the source"] * is_uncopied(field)
    return _visible(f"{brief(path, MOST_CHARACTERS)} = {value}  ({', '.join(notes)})")


def _excerpt(source: str, start: int, end: int) -> Iterator[str]:
    before = source[max(start - AROUND - 1, 0) : start].rpartition("\n")[2]
    after = source[end : end + AROUND + 1].partition("\n")[0].removesuffix("\r")
    lines = [brief(line.removesuffix("\r"), MOST_CHARACTERS) for line in source[start:end].split("\n")]
    lines[0] = f"{'…' * (len(before) > AROUND)}{before[-AROUND:]}{OPEN}{lines[0]}"
    lines[-1] = f"{lines[-1]}{CLOSE}{after[:AROUND]}{'…' * (len(after) > AROUND)}"
    numbered = [(str(number), line) for number, line in enumerate(lines, source.count("\n", 0, start) + 1)]
    if len(numbered) > MOST_LINES:
        numbered[MOST_LINES - 2 : -1] = [("", "…")]
    return (f"{number:>6} | {_visible(line)}" for number, line in numbered)


def _visible(text: str) -> str:
    """Besides control codes, this escapes the characters that reorder a line or break it."""

    def shown(character: str) -> str:
        if character == "\t" or unicodedata.category(character) == "Zs":
            return " "
        return character if character.isprintable() else ascii(character)[1:-1]

    return "".join(map(shown, text))
