"""Takes a draft through its kind's reading and checks, and then through the user's own."""

from dataclasses import dataclass, replace

from hive.checks.own import check_with, name_of
from hive.core.errors import HiveError, TaskError, brief
from hive.core.kind import Reply, kind_of
from hive.core.records import Draft, Finding, Report
from hive.core.task import Task
from hive.core.thinking import find_reply, is_unfinished

MOST_CHARACTERS = 100_000  # in an answer, its thinking aside


@dataclass(frozen=True)
class Checks:
    """With `serving`, as in the loop, a reply also fails if it is too long or holds no answer."""

    serving: bool = True
    timeout: float = 5
    memory_mb: int = 1024
    mutation: bool = False

    def inspect(self, task: Task, draft: Draft) -> Report:
        return self.with_own(task, self._of_kind(task, draft))

    def with_own(self, task: Task, report: Report) -> Report:
        for check in task.checks:
            if report.findings or report.error:  # a user's check may rely on a value that the others passed
                break
            try:
                findings = check_with(check, report.value)
            except TaskError as error:
                return replace(report, error=brief(str(error)))
            report = replace(report.adding(name_of(check), findings), is_users=True)
        return report

    def _of_kind(self, task: Task, draft: Draft) -> Report:
        kind = kind_of(task)
        start, written = find_reply(draft.text)
        report = Report(written.strip())
        try:
            kind.validate(task)
            if fault := _cut_off(draft, written):
                return replace(report, findings=[fault])
            if fault := _too_long(report.answer):
                must_be_read = self.serving or task.tests or task.checks
                return replace(report, findings=[fault]) if must_be_read else report
            if self.serving and (fault := kind.abandoned(written)):
                return replace(report, findings=[fault])
            if found := kind.read(written, task):
                report = Report(found.framed, found.value)
            elif self.serving or task.checks or kind.is_block:
                message = f"no {kind.wanted} was found. {kind.instruction}"
                report = replace(report, findings=[Finding("answer", message)])
            supplied = [splice.span[0] - start for splice in draft.splices]
            reply = Reply(written, start, supplied, self.timeout, self.memory_mb, self.mutation)
            return kind.check(report, reply._replace(draft=draft) if self.serving else reply, task)
        except HiveError:
            raise
        except Exception as error:
            reason = str(error) if isinstance(error, TaskError) else f"a check raised {error!r}"
            return replace(report, error=brief(reason))


def _cut_off(draft: Draft, reply: str) -> Finding | None:
    if is_unfinished(reply) or (draft.truncated and draft.mostly_thinking):
        return Finding("truncated", "the tokens were spent on thinking. Think less, or raise max_tokens.")
    if draft.truncated:
        return Finding("truncated", "the answer was cut off before its end. Be more brief.")
    return None


def _too_long(reply: str) -> Finding | None:
    if len(reply) <= MOST_CHARACTERS:
        return None
    return Finding(
        "size", f"the answer has {len(reply):,} characters, and hive reads at most {MOST_CHARACTERS:,}"
    )
