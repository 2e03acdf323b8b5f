"""Two scorers of drafts: the checks with the model's own probabilities, and a judge."""

from dataclasses import replace
from functools import partial

from hive.cascade.background import in_background
from hive.cascade.solver import Scorer
from hive.core.interfaces import Checker, Gate, Steps, if_it_fits
from hive.core.kind import Token, kind_of, probability, reply_tokens
from hive.core.records import Attempt, Draft, Finding, Report, Request
from hive.core.task import Task

UNREAD = Finding("gate", "the judge has not read this answer")


def by_checks(checker: Checker, task: Task, candidate: Attempt, earlier: list[Attempt]) -> Steps[Attempt]:
    """A candidate that its solver has already found at fault is not checked."""
    kind, report = kind_of(task), candidate.report
    if not report.findings:
        report = yield from inspected(checker, task, candidate.draft)
    if report.status == "unknown":
        report = replace(report, findings=_only_repeated(report, earlier))
    canonical = kind.canonical(report.value) if kind.is_comparable and report.value is not None else None
    checked = partial(replace, candidate, report=report, canonical=canonical)
    if candidate.is_short:
        sureness = probability([Token("", logprob) for logprob in candidate.draft.logprobs])
        is_repeat = any(other.tier == candidate.tier and other.text == candidate.text for other in earlier)
        return checked(sureness=sureness, weight=0 if is_repeat else 1 if sureness is None else sureness)
    if kind.composes:
        return checked(sureness=_weakest_field(report), is_composed=True)
    tokens = reply_tokens(candidate.draft, task.stop)
    sureness = kind.sureness(tokens, report.value) if tokens else None
    return checked(sureness=_of_repair(candidate, sureness, earlier[-1]) if candidate.mends else sureness)


def inspected(checker: Checker, task: Task, draft: Draft) -> Steps[Report]:
    """Tests and a user's own checks may run for seconds, so they run beside the models."""
    inspect = partial(checker.inspect, replace(task, checks=()) if task.checks else task, draft)
    report = (yield from in_background(inspect, in_line=True)) if kind_of(task).runs_code else inspect()
    return (yield from in_background(partial(checker.with_own, task, report))) if task.checks else report


def _only_repeated(report: Report, earlier: list[Attempt]) -> list[Finding]:
    """A weak model copies the finding out and keeps its answer, which leaves nothing to check."""
    same = (attempt.report for attempt in earlier if attempt.report.value == report.value)
    quoted = (finding for other in same for finding in other.findings if finding.message in report.answer)
    return [Finding(old.check, f"{old.message}, and the answer has not changed") for old in quoted][:1]


def _weakest_field(report: Report) -> float | None:
    served = (leaf for leaf in report.leaves.values() if report.is_withheld or not leaf.withheld)
    return min((leaf.confidence for leaf in served if leaf.confidence is not None), default=None)


def _of_repair(repair: Attempt, own: float | None, mended: Attempt) -> float | None:
    """A repair's sureness, where `own` is that of the tokens that it wrote."""
    if mended.sureness is None:
        return own
    if repair.splices:  # it goes on from the other draft, so it rests on those tokens too
        return mended.sureness * (1 if own is None else own)
    # A re-ask copies the answer before it, so it is no surer than that was.
    return own if own is None or mended.report.value is None else min(own, mended.sureness)


def judging(gate: Gate, task: Task, request: Request) -> list[Scorer]:
    """`request` is the one for the tier's first draft."""
    judge = partial(_by_judge, gate, task, request)
    return [_withheld_unread, judge] if gate.withholds else [judge]


def _withheld_unread(candidate: Attempt, _: object) -> Steps[Attempt]:
    """It comes before the judge, so that the promise holds if a limit passes while that reads."""
    yield from ()
    report = replace(candidate.report, is_withheld=True, guess=candidate.report.value, doubts=[UNREAD])
    return replace(candidate, report=report) if candidate.clean else candidate


def _by_judge(gate: Gate, task: Task, request: Request, candidate: Attempt, _: object) -> Steps[Attempt]:
    assert isinstance(request.prompt, list)
    report, score = candidate.report, None
    # A repair copies from the draft before it, so its states look sure whether or not it is right.
    # A gate that picks reads its text afresh instead.
    is_tainted = candidate.mends and gate.prepare(request).traced
    if candidate.clean and (gate.picks or not is_tainted):
        draft = Draft(candidate.text) if is_tainted else candidate.draft
        score = yield from if_it_fits(gate.score(task, request.prompt, draft))
    if score and gate.withholds:
        report = replace(report, doubts=[])
        report = report if score.finding else replace(report, is_withheld=False, guess=None)
    elif score and report.is_tested:
        score = replace(score, finding=None, escalate=False)
    draft = replace(candidate.draft, states=None)  # too large to keep
    return replace(candidate, draft=draft, report=report, score=score)
