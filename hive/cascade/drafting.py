"""Has one tier write drafts: one at a time, several samples at once, or one composed of several requests."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from hive.cascade.scorers import by_checks
from hive.cascade.solver import History, Scorer, Solver
from hive.core.confidence import AGREEMENT_WEIGHT
from hive.core.errors import TaskError
from hive.core.interfaces import Steps, if_it_fits, single
from hive.core.kind import kind_of
from hive.core.messages import reworded
from hive.core.records import (
    Attempt,
    Draft,
    Field,
    Finding,
    Message,
    Place,
    Request,
    Score,
    Splice,
    Stage,
    Usage,
    derive_seed,
)
from hive.core.task import Task
from hive.core.thinking import reply_of

if TYPE_CHECKING:
    from hive.cascade.ladder import Cascade

MOST_EARLIER = 3  # attempts, of any tier, from which a draft's tokens are guessed
MOST_QUOTED = 3  # findings in one prompt


class Drafter(Solver):
    """A solver whose candidates are one tier's drafts. A subclass says which drafts to ask for."""

    def __init__(self, cascade: "Cascade", task: Task, tier: int, history: History) -> None:
        self.cascade, self.task, self.tier, self.history = cascade, task, tier, history
        self.model, self.attempts = cascade.tiers[tier], history.attempts
        self.is_last = tier == len(cascade.tiers) - 1
        self.scorers: Sequence[Scorer] = [partial(by_checks, cascade.checker, task)]

    @property
    def own(self) -> list[Attempt]:
        return [attempt for attempt in self.attempts if attempt.tier == self.tier]

    def gives_way(self, error: TaskError) -> bool:
        """A limit on time or money would stop the next tier too."""
        return error.cause in ("task", "endpoint") and not any(attempt.clean for attempt in self.own)

    def write(
        self, request: Request, mends: bool = False, splices: tuple[Splice, ...] = ()
    ) -> Steps[Attempt]:
        draft, continued = yield from written(self.tier, self.with_earlier(request), self.task.extend)
        return self.candidate(replace(draft, splices=splices), continued, mends)

    def fork(self, request: Request, count: int, temperature: float) -> Steps[list[Attempt]]:
        """Fresh samples in one batch, from the prompt that is still in the KV cache."""
        first = len(self.own)
        budget = request.max_tokens * (2 if self.task.extend else 1)
        sample = replace(self.with_earlier(request), temperature=temperature, max_tokens=budget)
        seeds = (derive_seed(request.seed, n) for n in range(first, first + count))
        drafts = yield self.tier, [replace(sample, seed=seed) for seed in seeds]
        return [Attempt("sample", self.tier, self.model.name, _until_stop(d, request)) for d in drafts]

    def candidate(self, draft: Draft, continued: bool, mends: bool) -> Attempt:
        stage: Stage = "repair" if self.own else "escalate" if self.tier else "solve"
        return Attempt(stage, self.tier, self.model.name, draft, continued=continued, mends=mends)

    def with_earlier(self, request: Request) -> Request:
        earlier = tuple(attempt.text for attempt in self.attempts[-MOST_EARLIER:])
        return replace(request, earlier=earlier) if earlier else request


def written(tier: int, request: Request, extend: bool) -> Steps[tuple[Draft, bool]]:
    """With `extend`, a draft that runs out of tokens goes on, once, to double the budget. Says if it did."""
    draft = _until_stop((yield from single(tier, request)), request)
    if not (draft.truncated and extend):
        return draft, False
    longer = replace(request, resume=draft, max_tokens=2 * request.max_tokens, seed=derive_seed(request.seed))
    if not (more := (yield from if_it_fits(single(tier, longer)))):
        return draft, False
    usage = draft.usage + more.usage
    return replace(_until_stop(more, request), usage=usage, started_at=draft.started_at), True


def _until_stop(draft: Draft, request: Request) -> Draft:
    places = [at for stop in request.stop if (at := draft.text.find(stop, len(request.opening))) >= 0]
    return replace(draft, text=draft.text[: min(places)], truncated=False) if places else draft


@dataclass
class Composer:
    """A kind's `Writer`, for one draft: of the pieces of a text, say, or of a decision and then a call."""

    drafter: Drafter
    request: Request  # with the task's budget, temperature and seed
    scores: bool
    threshold: float
    _parts: list[tuple[Draft, bool]] = field(default_factory=list)

    @property
    def earlier(self) -> Attempt | None:
        return self.drafter.attempts[-1] if self.drafter.attempts else None

    def compose(self, mends: bool) -> Steps[Attempt]:
        draft = yield from kind_of(self.drafter.task).compose(self, self.drafter.task)
        drafts, continued = zip(*self._parts, strict=True)
        draft = replace(
            draft,
            usage=sum((part.usage for part in drafts), Usage()),
            started_at=drafts[0].started_at,
            fields={place: self._with_agreement(place, leaf) for place, leaf in draft.fields.items()},
        )
        return self.drafter.candidate(draft, any(continued), mends)

    def write(self, task: Task, **changes: Any) -> Steps[Draft]:
        asked = with_warning(task.asked, self.earlier.report.findings if self.earlier else [])
        request = replace(self.request, **{"prompt": asked, "schema": kind_of(task).schema(task), **changes})
        extend = self.drafter.task.extend and "max_tokens" not in changes
        self._parts.append(
            (yield from written(self.drafter.tier, self.drafter.with_earlier(request), extend))
        )
        return self._parts[-1][0]

    def forecast(self) -> Steps[Score | None]:
        """A tier reads the question once, and a repair goes by that."""
        drafter, task, made = self.drafter, self.drafter.task, self.drafter.history.forecasts
        if not (gate := drafter.cascade.gate(drafter.tier, task, forecasts=True)):
            return None
        if not (made and made[-1].tier == drafter.tier):
            made.append((yield from gate.score(task, task.asked_for_heads, None)))
        return None if drafter.cascade.settings.shadow else made[-1]

    def is_full(self, draft: Draft) -> bool:
        budget = self.request.max_tokens * (2 if self.drafter.task.extend else 1)
        return 0 < len(draft.tokens) < budget

    def _with_agreement(self, place: Place, leaf: Field) -> Field:
        """A lower tier that gave the same value removes some doubt, unless the field was copied from it."""
        earlier = self.earlier
        other = earlier.draft.fields.get(place) if earlier and earlier.tier != self.drafter.tier else None
        if other is None or other is leaf or other.value != leaf.value or other.confidence is None:
            return leaf
        sure = AGREEMENT_WEIGHT if leaf.confidence is None else leaf.confidence
        return replace(leaf, confidence=sure + (1 - sure) * other.confidence)


def with_warning(messages: list[Message], findings: list[Finding]) -> list[Message]:
    """For a fresh draft, after another tier's was rejected."""
    # That a draft was no calculation means nothing to an answer at length.
    if not (findings := [finding for finding in findings if finding.check != "calculation"]):
        return messages
    warning = f"An earlier answer was rejected. Avoid its faults:\n{_quote(findings)}"
    return reworded(messages, lambda prompt: f"{prompt}\n\n{warning}")


def correction(attempt: Attempt) -> list[Message]:
    """The turns that ask for a draft again."""
    request = (
        f"A check found a problem:\n{_quote(attempt.findings)}\nFix it, and give the whole answer again."
    )
    reply = reply_of(attempt.text)
    return [{"role": "assistant", "content": reply}, {"role": "user", "content": request}]


def _quote(findings: list[Finding]) -> str:
    return "\n".join(f"- {finding.message}" for finding in findings[:MOST_QUOTED])
