"""The one loop: draft, check, confidence, decide.

It is a generator that yields a tier and requests, and is sent their drafts. So it never waits, and a
scheduler can interleave many tasks on shared batches.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import zip_longest
from typing import Any, Self

from hive.cascade.ledger import Ledger
from hive.cascade.policy import Move, Rules, decide
from hive.cascade.reasking import with_warning
from hive.cascade.strategies import Drafter
from hive.cascade.streaming import Stream, begun
from hive.cascade.turn import Turn
from hive.core.errors import TaskError, TooLong
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Checker, Endpoint, Gate, Steps, Tier
from hive.core.kind import kind_of
from hive.core.records import Attempt, Fault, Message, Request, Score, derive_seed
from hive.core.result import Result
from hive.core.settings import EFFORTS, Effort, Settings
from hive.core.task import Task

SEEING_MODEL = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"
OF_ONE_TIER = ("task", "endpoint")  # the causes of errors that another tier may not have


@dataclass
class Climb:
    """What has happened to one task so far."""

    attempts: list[Attempt]
    forecasts: list[Score] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    skipped: list[int] = field(default_factory=list)


@dataclass(frozen=True)
class Cascade:
    tiers: Sequence[Tier]
    checker: Checker
    settings: Settings
    gates: Sequence[Gate] = ()
    lowest: int = 0  # the tier that a task starts on
    ledger: Ledger | None = None

    def for_run(self, models: Sequence[Fingerprint]) -> Self:
        """For many tasks, which tell whether a tier is worth its time. Heads that are named decide alone."""
        settings = self.settings
        if settings.strategy != "auto" or settings.gates or settings.shadow or settings.verdict_url:
            return self
        return replace(self, ledger=Ledger(models))

    def framed(self, task: Task) -> Task:
        """The task as this loop takes it. Raises `TaskError` if it takes no such task."""
        return task

    def run(self, task: Task, attempts: list[Attempt] | None = None) -> Steps[Result]:
        """`attempts` is an empty list of the caller's, to watch them come in."""
        climb, least = Climb(attempts := [] if attempts is None else attempts), self.min_confidence(task)
        so_far = partial(Result, task.id, min_confidence=least, **vars(climb))
        stop = yield from _error_of(self._climb(task, climb))
        # If there is nothing to serve, go back to the tiers that were skipped.
        for tier in reversed(climb.skipped):
            if not so_far().ok:
                stop = yield from _error_of(self.work_at(tier, task, attempts))
        if so_far().leader is not None:
            error, cause = None, stop.cause if stop else None
        else:
            error, cause = _explained(stop, climb.faults) if stop else (attempts[-1].report.error, None)
        result = so_far(
            error=error, stopped_by=cause, is_too_long=cause == "task" and isinstance(stop, TooLong)
        )
        # A check that could not run has cut short the search for a surer answer.
        return replace(result, error=attempts[-1].report.error) if result.abstained else result

    def _climb(self, task: Task, climb: Climb) -> Steps[None]:
        for tier, above in zip_longest(tiers := self._able(task), tiers[1:]):
            if above and self.ledger and self.ledger.skips(tier, above, task):
                climb.skipped.append(tier)
                continue
            try:
                if (yield from self._visit(tier, task, climb)):
                    return
            except TaskError as error:
                has_answered = any(attempt.clean and attempt.tier == tier for attempt in climb.attempts)
                if error.cause not in OF_ONE_TIER or has_answered or begun(task) or not above:
                    raise
                climb.faults.append(Fault(tier, error.cause, str(error)))

    def _visit(self, tier: int, task: Task, climb: Climb) -> Steps[bool]:
        """Whether the task ends at this tier."""
        if gate := self._gate(tier, task, forecasts=True):
            climb.forecasts.append((yield from gate.score(task, task.asked_for_heads, None)))
            if climb.forecasts[-1].escalate:
                climb.skipped.append(tier)
                return False
        if climb.forecasts and not climb.attempts and tier and self._is_last(tier):
            task = replace(task, extend=False)  # it was sent straight to the dearest tier
        is_settled = yield from self.work_at(tier, task, climb.attempts)
        if self.ledger:
            self.ledger.add(tier, task, is_settled)
        return is_settled or bool(climb.attempts[-1].report.error)

    def _able(self, task: Task) -> list[int]:
        tiers = range(self.lowest, len(self.tiers))
        if able := [tier for tier in tiers if not task.images or self.tiers[tier].sees()]:
            return able
        raise TaskError(
            f"{' and '.join(self.tiers[tier].name for tier in tiers)} cannot see images. Name a vision model "
            f"such as {SEEING_MODEL}, a GGUF that has its mmproj file beside it, or an endpoint."
        )

    def work_at(self, tier: int, task: Task, attempts: list[Attempt]) -> Steps[bool]:
        """One tier's turn, and whether it has settled the task."""
        drafter = self._drafter(tier, task, attempts)
        rules, move = self._rules(tier, task, drafter), Move.SHORTCUT if drafter.shortcut else Move.WRITE
        if drafter.stream:
            return True
        while move not in (Move.SERVE, Move.ESCALATE):
            yield from drafter.draft(move)  # and check
            yield from drafter.weigh()
            move = decide(drafter.standing(), replace(rules, is_last=True) if drafter.stream else rules)
        return move is Move.SERVE or bool(drafter.stream)

    def _drafter(self, tier: int, task: Task, attempts: list[Attempt]) -> Drafter:
        settings, kind, votes = self.settings, kind_of(task), self.settings.strategy == "vote"
        warnings = attempts[-1].report.findings if attempts and not votes else []
        gate = None if votes else self._gate(tier, task, forecasts=False)
        request = self.request(
            task, tier, with_warning(task.asked_for_heads if gate else task.asked, warnings)
        )
        steers = settings.strategy == "auto" and self.tiers[tier].rewinds
        if steers and not settings.thinking:
            request = replace(request, until=kind.until())
        if isinstance(stream := task.on_text, Stream):
            request = replace(request, until=stream.watch, has_sent=lambda: stream.has_begun)
        is_remote = isinstance(self.tiers[tier], Endpoint)
        # To go past `max_tokens` an endpoint would begin again, perhaps with other words than were sent.
        if is_remote and request.has_sent and task.extend and not settings.is_capped:
            task, request = replace(task, extend=False), replace(request, max_tokens=2 * request.max_tokens)
        # A shortcut shows the question alone, leaves no room to think, and writes nothing that a head reads.
        is_bare = len(task.messages) == 1 and not (task.images or task.passages or task.stop)
        is_bare &= not (task.opening or task.sampling)
        is_read = gate and (settings.gates or settings.shadow or settings.verdict_url)
        shortcut = kind.shortcut(task) if steers and is_bare and not (settings.thinking or is_read) else None
        turn = Turn(self.checker, self.with_threshold(task), tier, self.tiers[tier].name, attempts)
        bar = max(self._effort.enough, self.min_confidence(task))
        scores = kind.composes and self.tiers[tier].scores
        return Drafter(turn, request, shortcut, gate, steers, scores, bar, is_remote)

    def _rules(self, tier: int, task: Task, drafter: Drafter) -> Rules:
        effort, settings, is_last = self._effort, self.settings, self._is_last(tier)
        suffices = bool(drafter.shortcut and drafter.shortcut.always_suffices)
        is_comparable, composes = kind_of(task).is_comparable, kind_of(task).composes
        # A head has a bar of its own. Prose and JSON have no scale on which one bar could suit them.
        has_bar = (is_comparable or composes) and settings.strategy == "auto" and not drafter.gate
        return Rules(
            samples=effort.samples if is_last and suffices else effort.few_samples,
            short_bar=0 if suffices else effort.enough,
            long_bar=effort.enough if has_bar and (effort.persists or not is_last) else 0,
            shortcut_suffices=suffices,
            # A head reads no samples, and they must not bypass it.
            votes=1 if drafter.gate or composes else effort.votes,
            always_votes=settings.strategy == "vote",
            repairs=settings.repairs,
            min_confidence=self.min_confidence(task),
            is_comparable=is_comparable,
            is_last=is_last,
        )

    def streams(self, task: Task) -> bool:
        """Whether nothing has to see the whole answer before any of it is served."""
        is_read = any(gate.covers(task) for gate in self.gates) or self.settings.strategy == "vote"
        return kind_of(task).streams and not (
            is_read or task.checks or task.passages or self.min_confidence(task)
        )

    def min_confidence(self, task: Task) -> float:
        return self.settings.min_confidence if task.min_confidence is None else task.min_confidence

    def with_threshold(self, task: Task) -> Task:
        """For the checks, which withhold single fields."""
        least = self.min_confidence(task)
        return replace(task, min_confidence=least) if least and task.min_confidence is None else task

    @property
    def _effort(self) -> Effort:
        return EFFORTS[self.settings.effort]

    def _is_last(self, tier: int) -> bool:
        return tier == len(self.tiers) - 1

    def _gate(self, tier: int, task: Task, *, forecasts: bool) -> Gate | None:
        here = (gate for gate in self.gates if (gate.tier, gate.forecasts) == (tier, forecasts))
        is_readable = not (task.images or task.opening or kind_of(task).composes)
        return next((gate for gate in here if is_readable and gate.covers(task)), None)

    def request(self, task: Task, tier: int, messages: list[Message]) -> Request:
        settings = self.settings
        temperature = settings.temperature if task.temperature is None else task.temperature
        if task.seed is not None:
            seed = derive_seed(task.seed, tier)
        elif settings.seed is not None:
            seed = derive_seed(settings.seed, tier, task.id, task.messages)
        else:  # whoever asks at temperature 0 expects the same answer again, even if samples are forked
            seed = secrets.randbits(31) if temperature else derive_seed(tier, task.messages)
        budget = task.max_tokens or settings.max_tokens
        schema, stop = kind_of(task).schema(task), tuple(task.stop)
        patient = tier >= len(self.tiers) - 1
        own: dict[str, Any] = {name: getattr(task, name) for name in ("top_p", "sampling", "opening")}
        return Request(messages, budget, temperature, seed, schema=schema, stop=stop, patient=patient, **own)


def _explained(stop: TaskError, faults: list[Fault]) -> tuple[str, str]:
    """Every tier's reason, and the cause. What the last tier cannot do, an endpoint that failed may yet."""
    reasons = dict.fromkeys([*(fault.message for fault in faults), str(stop)])
    may_mend = stop.cause == "task" and any(fault.cause == "endpoint" for fault in faults)
    return "; ".join(reasons), "endpoint" if may_mend else stop.cause


def _error_of(steps: Steps[object]) -> Steps[TaskError | None]:
    try:
        yield from steps
    except TaskError as error:
        return error
    return None
