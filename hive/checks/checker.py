"""Runs every check that applies to an answer, and reports which of them could have failed it."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from hive.checks.arithmetic import check_arithmetic, first_correction
from hive.checks.calculation import Calculation
from hive.checks.choice import check_choice
from hive.checks.code import check_code
from hive.checks.frames import FRAMES, Found
from hive.checks.own import check_with, name_of
from hive.checks.prompt import completed
from hive.checks.schema import as_json_schema, check_schema, outline
from hive.checks.stopping import is_looping, is_over
from hive.checks.terse import TerseCode
from hive.core.errors import HiveError, TaskError, brief
from hive.core.interfaces import Shortcut
from hive.core.records import Draft, Finding, Message, Report, Splice
from hive.core.task import Task
from hive.core.thinking import is_unfinished, reply_of, reply_start

MOST_CHARACTERS = 100_000  # in an answer, its thinking aside
MOST_SHOWN_TESTS = 1000  # characters; longer tests are run, but not put in the prompt
WORKED = ("number", "boxed")  # the kinds whose drafts work towards a final answer


@dataclass(frozen=True)
class Checks:
    """`serving` is for the loop, which cannot serve what it cannot find or was unable to read."""

    serving: bool = True
    timeout: float = 5
    memory_mb: int = 1024
    mutation: bool = False

    def messages(self, task: Task) -> list[Message]:
        *earlier, last = task.messages
        frame, parts = FRAMES[str(task.kind)], [last["content"]]
        if task.schema is not None:
            parts.append(f"Follow this JSON Schema:\n{json.dumps(as_json_schema(task.schema))}")
        if not _states_frame(task):
            parts += [*_tests_to_show(task), frame.instruction]
        return [*earlier, {**last, "content": "\n\n".join(parts)}]

    def schema(self, task: Task) -> dict[str, Any] | None:
        return None if task.schema is None else as_json_schema(task.schema)

    def shortcut(self, task: Task) -> Shortcut | None:
        if len(task.messages) > 1:  # a conversation or a system prompt has set the manner of the answer
            return None
        if task.images or task.passages:  # a shortcut shows the model the question alone
            return None
        if task.tests:
            question = "\n\n".join([task.question, *_tests_to_show(task)])
            return TerseCode(question, f"{task.prelude or ''}\n{task.tests}")
        return Calculation.of(task.question) if task.kind == "number" and not _states_frame(task) else None

    def until(self, task: Task) -> Callable[[str], bool] | None:
        return is_over if task.kind in WORKED else None

    def spliced(self, task: Task, draft: Draft) -> Draft | None:
        offset = reply_start(draft.text)
        if task.kind not in WORKED or not (correction := first_correction(draft.text[offset:])):
            return None
        start, end, truth = offset + correction[0], offset + correction[1], correction[2]
        earlier = (one for one in draft.splices if one.span[1] <= start)
        splice = Splice((start, start + len(truth)), draft.text[start:end])
        return Draft(draft.text[:start] + truth, splices=(*earlier, splice))

    def inspect(self, task: Task, draft: Draft) -> Report:
        return self.with_own(task, self._built_in(task, draft))

    def _built_in(self, task: Task, draft: Draft) -> Report:
        try:
            outline(task.schema)
        except TaskError as error:
            return Report(error=str(error))
        start, written = reply_start(draft.text), reply_of(draft.text)
        reply = written.strip()
        if is_unfinished(reply) or (draft.truncated and draft.mostly_thinking):
            return _failed(
                reply, "truncated", "the tokens were spent on thinking. Think less, or raise max_tokens."
            )
        if draft.truncated:
            return _failed(reply, "truncated", "the answer was cut off before its end. Be more brief.")
        if len(reply) > MOST_CHARACTERS:
            message = f"the answer has {len(reply):,} characters, and hive reads at most {MOST_CHARACTERS:,}"
            return (
                _failed(reply, "size", message)
                if self.serving or task.tests or task.checks
                else Report(reply)
            )
        if self.serving and task.kind in WORKED and is_looping(written):
            return _failed(reply, "loop", "the answer repeats itself, and does not come to an end.")

        frame = FRAMES[str(task.kind)]
        found = frame.find(reply, task)
        if task.kind == "code" and (whole := completed(task.question, written)):
            found = Found(whole, reply)
        report = Report(found.framed, found.value) if found else Report(reply)
        if not found and (self.serving or task.checks or task.kind in ("code", "json")):
            wanted = {"code": "Python code", "json": "valid JSON"}.get(str(task.kind), "answer")
            report = _failed(reply, "answer", f"no {wanted} was found. {frame.instruction}")
        try:
            if task.kind == "choice":
                findings = check_choice(task.question, written, report.value)
                report = _adding(report, "choice", _shifted(findings, start))
            if task.kind not in ("code", "json"):
                supplied = [one.span[0] - start for one in draft.splices]
                findings = check_arithmetic(written, report.value, supplied)
                if task.kind == "choice" and not found:  # true sums earn nothing where no choice was made
                    findings = findings or None
                report = _adding(report, "arithmetic", _shifted(findings, start))
            elif found and task.kind == "code":
                report = check_code(task, report, self.timeout, self.memory_mb, self.mutation)
            elif found:
                report = _check_json(task, report)
        except HiveError:
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, TaskError) else f"a check raised {error!r}"
            return replace(report, error=brief(reason))
        return report

    def with_own(self, task: Task, report: Report) -> Report:
        for check in task.checks:
            if report.findings or report.error:  # a user's check may rely on a value that the others passed
                break
            try:
                report = _adding(report, name_of(check), check_with(check, report.value))
            except TaskError as error:
                return replace(report, error=brief(str(error)))
        return report


def _states_frame(task: Task) -> bool:
    return bool(re.search(FRAMES[str(task.kind)].stated, task.question, re.IGNORECASE))


def _tests_to_show(task: Task) -> list[str]:
    tests = str(task.tests or "").strip()
    shown = len(tests) <= MOST_SHOWN_TESTS and tests not in task.question
    return [f"The code must pass these tests:\n{tests}"] if shown else []


def _check_json(task: Task, report: Report) -> Report:
    if task.schema is None:
        return _adding(report, "json", [])  # it parsed, which it might not have
    value, findings = check_schema(task.schema, report.answer, report.value)
    return _adding(replace(report, value=value), "json", findings)


def _failed(reply: str, check: str, message: str) -> Report:
    return Report(reply, findings=[Finding(check, message)])


def _adding(report: Report, check: str, findings: list[Finding] | None) -> Report:
    """None stands for a check that had nothing to look at, and so earns no claim."""
    if findings is None:
        return report
    return replace(report, findings=report.findings + findings, checks_run=[*report.checks_run, check])


def _shifted(findings: list[Finding] | None, by: int) -> list[Finding] | None:
    return findings and [replace(f, span=f.span and (f.span[0] + by, f.span[1] + by)) for f in findings]
