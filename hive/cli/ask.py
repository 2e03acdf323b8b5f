"""`hive ask`: one task."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from hive.cli import options
from hive.cli.output import say
from hive.core.errors import HiveError
from hive.core.records import Result
from hive.core.task import Task


def ask(
    prompt: Annotated[str, Argument(help="The question, or - to read it from standard input.")],
    kind: options.Kind = None,
    tests: Annotated[
        Path | None, Option(metavar="FILE", help="Python tests that the code must pass.")
    ] = None,
    schema: Annotated[
        Path | None, Option(metavar="FILE", help="A JSON Schema that the answer must fit.")
    ] = None,
    system: Annotated[str | None, Option(help="A system prompt.")] = None,
    as_json: Annotated[bool, Option("--json", help="Print the whole record.")] = False,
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
    """Answer one task. Exits 1 if no answer is served."""
    task = Task(
        sys.stdin.read() if prompt == "-" else prompt,
        kind=kind and kind.lower(),
        tests=options.read_text(tests) if tests else None,
        schema=_read_schema(schema) if schema else None,
        system=system,
    )
    if not task.question.strip():
        raise HiveError("the prompt is empty")
    with options.open_hive(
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
    ) as hive:
        options.warn_of_unread(hive, [task.kind])
        result = hive.ask(task)
    if as_json or result.ok:
        sys.stdout.write(f"{json.dumps(result.to_dict()) if as_json else result.answer}\n")
        sys.stdout.flush()
    if not as_json:
        _explain(result)
    raise Exit(0 if result.ok else 1)


def _read_schema(path: Path) -> Any:
    try:
        return json.loads(options.read_text(path))
    except (ValueError, RecursionError) as error:
        raise HiveError(f"{path} is not valid JSON: {error}") from None


def _explain(result: Result) -> None:
    for forecast in result.forecasts:
        say(
            f"tier {forecast.tier} forecast: p = {forecast.p_correct:.3f}{', so skipped' * forecast.escalate}"
        )
    for place, attempt in enumerate(result.attempts):
        for finding in attempt.findings if attempt.stage != "sample" else ():
            say(f"tier {attempt.tier} {attempt.stage}: {finding.message}")
        for splice in attempt.splices if place == result.served else ():
            if splice.replaced and (put := attempt.text[slice(*splice.span)]) != splice.replaced:
                say(f"tier {attempt.tier} {attempt.stage}: hive put {put} in place of {splice.replaced}")
        if attempt.score and not attempt.score.finding:
            say(f"tier {attempt.tier} {attempt.stage}: its head gives p = {attempt.p_correct:.3f}")
    if samples := [attempt for attempt in result.attempts if attempt.stage == "sample"]:
        say(f"{sum(not one.clean for one in samples)} of {len(samples)} further samples failed a check")
    if result.timed_out and result.ok:
        say("the time limit passed, so this is the best answer so far")
    cut_off = any(finding.check == "truncated" for finding in result.findings)
    remedy = "a larger --max-tokens" if cut_off else "--escalate-to a larger model"
    outcome = {
        "pass": f"passed {', '.join(result.checks_run)}",
        "unknown": "nothing in it could be checked",
        "fail": f"no answer is served. Try {remedy}, or see the drafts with --json",
        "error": str(result.error),
    }
    doubted = ". It is served, but a head doubts it" if result.ok and result.findings else ""
    say(f"{result.verdict}: {outcome[result.status]}{doubted}")
