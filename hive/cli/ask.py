"""`hive ask`: one task."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from hive.cli import options
from hive.cli.output import say
from hive.core.errors import brief
from hive.core.result import Result

CLAIMS = {
    "arithmetic": "its equations are true",
    "choice": "it is one of the options",
    "json": "it has the form that was asked for",
    "examples": "it fits the prompt's examples",
    "tests": "it passed your tests",
}
STOPS = {
    "time": "the time limit passed",
    "budget": "the budget is spent",
    "endpoint": "an endpoint failed",
    "task": "the next step could not be taken",
}


@options.taking(options.UNATTENDED | options.SOURCES | options.HUMAN)
def ask(
    settings: options.Flags,
    prompt: options.Prompt,
    kind: options.Kind = None,
    tests: options.Tests = None,
    schema: options.Schema = None,
    system: options.System = None,
    image: Annotated[
        list[Path] | None, Option(metavar="FILE", help="An image to show. Repeat it for more.")
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Answer one task. Exits 1 if no answer is served."""
    task = options.read_task(prompt, kind, tests, schema, system, image=image)
    with options.open_hive(options.logged(settings)) as hive:
        options.warn_of_unread(hive, [task.kind])
        result = hive.ask(task)
    finish(result, as_json)


def finish(result: Result, as_json: bool, **more: Any) -> None:
    if as_json or result.ok:
        sys.stdout.write(f"{json.dumps(result.to_dict() | more) if as_json else result.answer}\n")
        sys.stdout.flush()
    if not as_json:
        _explain(result)
    raise Exit(0 if result.ok else 1)


def _explain(result: Result) -> None:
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
            say(f"tier {attempt.tier} {attempt.stage}: {finding.message}")
        for splice in attempt.splices if place == result.served else ():
            if splice.replaced and (put := attempt.text[slice(*splice.span)]) != splice.replaced:
                say(f"tier {attempt.tier} {attempt.stage}: hive put {put} in place of {splice.replaced}")
        if attempt.score and not attempt.score.finding:
            say(f"tier {attempt.tier} {attempt.stage}: its head gives p = {attempt.p_correct:.3f}")
    if result.cached:
        say("this answer is from the cache, and was checked again")
    if samples := [attempt for attempt in result.attempts if attempt.stage == "sample"]:
        say(f"{sum(not sample.clean for sample in samples)} of {len(samples)} further samples failed a check")
    if result.stopped_by and result.ok:
        say(f"{STOPS[result.stopped_by]}, so this is the best answer so far")
    cut_off = any(finding.check == "truncated" for finding in result.findings)
    remedy = "a larger --max-tokens" if cut_off else "--escalate-to a larger model"
    outcome = {
        "pass": _passed(result),
        "unknown": "nothing in it could be checked",
        "fail": f"no answer is served. Try {remedy}, or see the drafts with --json",
        "error": str(result.error),
    }
    if result.ok and result.status == "fail":
        outcome["fail"] = "a check fails it, and it is served because you kept it"
    elif result.ok and result.findings:
        outcome[result.status] += ". It is served, but a head doubts it"
    if result.abstained:
        say(f"abstained: {result.findings[-1].message}. Its guess was: {brief(str(result.guess))}")
    else:
        say(f"{result.verdict}: {outcome[result.status]}")
    if result.ok and result.confidence is not None:
        say(f"confidence {result.confidence:.2g}, on a scale from 0 to 1")


def _passed(result: Result) -> str:
    claims = " and ".join(CLAIMS.get(check, f"it passed {check}") for check in result.checks_run)
    limit = "Nothing else was checked" if result.verified else "Whether it is right was not checked"
    return f"{claims}. {limit}"
