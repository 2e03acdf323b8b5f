"""One tier's turn at one task. It has drafts written, checks them, and puts them on the task's record."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from hive.cascade.background import in_background
from hive.core.errors import TaskError
from hive.core.interfaces import Checker, Steps, T, single
from hive.core.kind import Shortcut, Token, kind_of, probability, reply_tokens
from hive.core.records import Attempt, Draft, Finding, Report, Request, Splice, Stage, derive_seed
from hive.core.task import Task

MOST_EARLIER = 3  # attempts, of any tier, from which a draft's tokens are guessed


@dataclass
class Turn:
    checker: Checker
    task: Task
    tier: int
    model: str
    record: list[Attempt] = field(default_factory=list)  # of every tier so far
    draft: Draft = field(init=False)  # the latest, with the states that are too large for the record

    @property
    def attempts(self) -> list[Attempt]:
        return [attempt for attempt in self.record if attempt.tier == self.tier]

    def write(
        self,
        request: Request,
        shortcut: Shortcut | None = None,
        splices: tuple[Splice, ...] = (),
        mends: Attempt | None = None,
    ) -> Steps[Attempt]:
        draft, continued = yield from self.written(request)
        return (yield from self.add(self.stage, replace(draft, splices=splices), shortcut, continued, mends))

    @property
    def stage(self) -> Stage:
        return "repair" if self.attempts else "escalate" if self.tier else "solve"

    def written(self, request: Request, may_extend: bool = True) -> Steps[tuple[Draft, bool]]:
        """A draft that runs out of tokens goes on, once, to double the budget. Also says if it did."""
        request = self._with_earlier(request)
        draft, more = _until_stop((yield from single(self.tier, request)), request), None
        if draft.truncated and self.task.extend and may_extend:
            longer = replace(
                request, resume=draft, max_tokens=2 * request.max_tokens, seed=derive_seed(request.seed)
            )
            if more := (yield from if_it_fits(single(self.tier, longer))):
                more = _until_stop(more, request)
                draft = replace(more, usage=draft.usage + more.usage, started_at=draft.started_at)
        return draft, bool(more)

    def fork(
        self, request: Request, count: int, temperature: float, shortcut: Shortcut | None = None
    ) -> Steps[None]:
        """Fresh samples in one batch, from the prompt that is still in the KV cache."""
        first = len(self.attempts)
        budget = request.max_tokens * (2 if self.task.extend else 1)
        sample = replace(self._with_earlier(request), temperature=temperature, max_tokens=budget)
        seeds = (derive_seed(request.seed, n) for n in range(first, first + count))
        for draft in (yield self.tier, [replace(sample, seed=seed) for seed in seeds]):
            yield from self.add("sample", _until_stop(draft, request), shortcut)

    def _with_earlier(self, request: Request) -> Request:
        return replace(request, earlier=tuple(attempt.text for attempt in self.record[-MOST_EARLIER:]))

    def add(
        self,
        stage: Stage,
        draft: Draft,
        shortcut: Shortcut | None = None,
        continued: bool = False,
        mends: Attempt | None = None,
    ) -> Steps[Attempt]:
        draft, faults = shortcut.finish(draft) if shortcut else (draft, [])
        report = (
            Report(draft.text, findings=faults)
            if faults
            else (yield from inspected(self.checker, self.task, draft))
        )
        if report.status == "unknown":
            report = replace(report, findings=_only_repeated(report, self.record))
        attempt = Attempt(stage, self.tier, self.model, replace(draft, states=None), report, continued)
        if report.value is not None and (kind := kind_of(self.task)).is_comparable:
            attempt = replace(attempt, canonical=kind.canonical(report.value))
        if shortcut and not shortcut.always_suffices:
            attempt = self._weighed_short(attempt)
        elif kind_of(self.task).composes:
            attempt = replace(attempt, sureness=_weakest(report), is_composed=True)
        else:
            attempt = replace(attempt, sureness=self._sureness(attempt, mends))
        self.draft = draft
        self.record.append(attempt)
        return attempt

    def _weighed_short(self, attempt: Attempt) -> Attempt:
        sureness = probability([Token("", logprob) for logprob in attempt.draft.logprobs])
        is_repeat = any(other.text == attempt.text for other in self.attempts)  # which tells nothing new
        weight = 0 if is_repeat else 1 if sureness is None else sureness
        return replace(attempt, is_short=True, sureness=sureness, weight=weight)

    def _sureness(self, attempt: Attempt, mends: Attempt | None) -> float | None:
        tokens = reply_tokens(attempt.draft, self.task.stop)
        own = kind_of(self.task).sureness(tokens, attempt.report.value) if tokens else None
        if mends is None or mends.sureness is None:
            return own
        if attempt.splices:  # it goes on from the other, perhaps by nothing, so it rests on those tokens too
            return mends.sureness * (1 if own is None else own)
        # A re-ask copies the answer before it, so it is no surer than that was.
        return own if own is None or mends.report.value is None else min(own, mends.sureness)


def inspected(checker: Checker, task: Task, draft: Draft) -> Steps[Report]:
    """Tests and a user's own checks may run for seconds, so they run beside the models."""
    inspect = partial(checker.inspect, replace(task, checks=()) if task.checks else task, draft)
    report = (yield from in_background(inspect, in_line=True)) if kind_of(task).runs_code else inspect()
    return (yield from in_background(partial(checker.with_own, task, report))) if task.checks else report


def _until_stop(draft: Draft, request: Request) -> Draft:
    places = [at for stop in request.stop if (at := draft.text.find(stop, len(request.opening))) >= 0]
    return replace(draft, text=draft.text[: min(places)], truncated=False) if places else draft


def _only_repeated(report: Report, earlier: Sequence[Attempt]) -> list[Finding]:
    """A weak model copies the finding out and keeps its answer, which leaves nothing to check."""
    same = (attempt.report for attempt in earlier if attempt.report.value == report.value)
    quoted = (finding for other in same for finding in other.findings if finding.message in report.answer)
    return [Finding(old.check, f"{old.message}, and the answer has not changed") for old in quoted][:1]


def _weakest(report: Report) -> float | None:
    served = (leaf for leaf in report.leaves.values() if report.is_withheld or not leaf.withheld)
    return min((leaf.confidence for leaf in served if leaf.confidence is not None), default=None)


def if_it_fits(steps: Steps[T]) -> Steps[T | None]:
    """A follow-up that the context cannot hold is skipped; the task still has the tiers above."""
    try:
        return (yield from steps)
    except TaskError as error:
        if error.cause != "task":
            raise
        return None
