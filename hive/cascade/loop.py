"""The one loop: solve, detect, repair, escalate.

It is a generator that yields a tier and requests, and is sent their drafts. So it never waits, and a
scheduler can interleave many tasks on shared batches.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from hive.cascade import strategies
from hive.cascade.turn import Turn, if_it_fits
from hive.core.errors import TaskError
from hive.core.interfaces import Checker, Gate, Steps, Tier
from hive.core.records import Attempt, Fault, Message, Request, Result, Score, derive_seed
from hive.core.settings import EFFORTS, Effort, Settings
from hive.core.task import Task

SEEING_MODEL = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"
OF_ONE_TIER = ("task", "endpoint")  # the causes of errors that another tier may not have


@dataclass(frozen=True)
class Cascade:
    tiers: Sequence[Tier]
    checker: Checker
    settings: Settings
    gates: Sequence[Gate] = ()
    lowest: int = 0  # the tier that a task starts on

    def run(self, task: Task, attempts: list[Attempt] | None = None) -> Steps[Result]:
        """`attempts` is an empty list of the caller's, to watch them come in."""
        attempts = [] if attempts is None else attempts
        forecasts: list[Score] = []
        faults: list[Fault] = []
        stop = yield from _error_of(self._climb(task, attempts, forecasts, faults))
        # If no tier answered, go back to the tiers that a forecast skipped.
        for forecast in reversed(forecasts):
            if forecast.escalate and not any(attempt.clean for attempt in attempts):
                stop = yield from _error_of(self.work_at(forecast.tier, task, attempts))
        if any(attempt.clean for attempt in attempts):
            error, cause = None, stop.cause if stop else None
        else:
            error, cause = _explained(stop, faults) if stop else (attempts[-1].report.error, None)
        return Result(task.id, attempts, error, forecasts, cause, faults=faults)

    def _climb(
        self, task: Task, attempts: list[Attempt], forecasts: list[Score], faults: list[Fault]
    ) -> Steps[None]:
        tiers = self._able(task)
        for tier in tiers:
            try:
                if (yield from self._visit(tier, task, attempts, forecasts)):
                    return
            except TaskError as error:
                has_answered = any(attempt.clean and attempt.tier == tier for attempt in attempts)
                if error.cause not in OF_ONE_TIER or has_answered or tier == tiers[-1]:
                    raise
                faults.append(Fault(tier, error.cause, str(error)))

    def _visit(self, tier: int, task: Task, attempts: list[Attempt], forecasts: list[Score]) -> Steps[bool]:
        """Whether the task ends at this tier."""
        if gate := self._gate(tier, task, forecasts=True):
            forecasts.append((yield from gate.score(task, self.checker.messages(task), None)))
            if forecasts[-1].escalate:
                return False
        if forecasts and not attempts and tier and self._is_last(tier):  # sent straight to the dearest
            task = replace(task, extend=False)
        return (yield from self.work_at(tier, task, attempts)) or bool(attempts[-1].report.error)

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
        turn = Turn(self.checker, task, tier, self.tiers[tier].name, attempts)
        messages, gate = self.checker.messages(task), self._gate(tier, task, forecasts=False)
        if self.settings.strategy == "vote":
            yield from strategies.by_vote(turn, self.request(task, tier, messages), self._effort.votes)
            return any(attempt.clean for attempt in turn.attempts)

        if attempts:
            messages = strategies.with_warning(messages, attempts[-1].report.findings)
        request = self.request(task, tier, messages)
        settled = yield from if_it_fits(self._in_short(turn, request, gate))
        if settled is not None:
            return settled
        yield from self._at_length(turn, messages, request, gate)
        last = attempts[-1]
        return last.clean and not (last.score and last.score.escalate)

    def _in_short(self, turn: Turn, request: Request, gate: Gate | None) -> Steps[bool | None]:
        """Whether a shortcut has settled the task, or None if this tier should answer at length."""
        settings, effort = self.settings, self._effort
        # A shortcut leaves no room to think, and writes nothing that a head which the user named could read.
        named = settings.gates or settings.shadow or settings.verdict_url
        wanted_whole = settings.thinking or turn.task.stop or (gate and named)
        if wanted_whole or not self._steers(turn.tier) or not (shortcut := self.checker.shortcut(turn.task)):
            return None
        samples = effort.samples_on_ladder if len(self.tiers) > 1 else effort.samples
        weight = yield from strategies.by_shortcut(turn, request, shortcut, samples, effort.enough)
        if weight < effort.least and self._is_last(turn.tier) and not shortcut.always_suffices:
            return False if turn.attempts[-1].report.error else None
        return weight >= effort.enough

    def _at_length(
        self, turn: Turn, messages: list[Message], request: Request, gate: Gate | None
    ) -> Steps[None]:
        """A draft as the model would write it, its repairs, and then the gate's score."""
        task, steers = turn.task, self._steers(turn.tier)
        if steers and not self.settings.thinking:
            request = replace(request, until=self.checker.until(task))
        first = gate.prepare(request) if gate else request
        drafted = yield from turn.write(first)
        if not (steers and self.checker.spliced(task, drafted.draft)):
            yield from strategies.reask(turn, request, self.settings.repairs)
        elif self.settings.repairs and self._is_last(turn.tier):  # a tier above mends far more than a splice
            yield from strategies.splice(turn, request)

        last = turn.record[-1]
        # A repair copies from the draft before it, so the model is sure of it whether or not it is right.
        readable = last.clean and (last is drafted or not first.traced)
        if gate and readable and (score := (yield from if_it_fits(gate.score(task, messages, turn.draft)))):
            if any(test.status == "pass" for test in last.report.tests):  # a head never overrules tests
                score = replace(score, finding=None, escalate=False)
            turn.record[-1] = replace(last, score=score)

    @property
    def _effort(self) -> Effort:
        return EFFORTS[self.settings.effort]

    def _steers(self, tier: int) -> bool:
        """Whether hive may begin, stop and rewind this tier's drafts."""
        return self.settings.strategy == "auto" and self.tiers[tier].rewinds

    def _is_last(self, tier: int) -> bool:
        return tier == len(self.tiers) - 1

    def _gate(self, tier: int, task: Task, *, forecasts: bool) -> Gate | None:
        here = (gate for gate in self.gates if (gate.tier, gate.forecasts) == (tier, forecasts))
        return next((gate for gate in here if gate.covers(task) and not task.images), None)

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
        schema, stop = self.checker.schema(task), tuple(task.stop)
        patient = tier >= len(self.tiers) - 1
        return Request(
            messages, budget, temperature, seed, schema=schema, stop=stop, top_p=task.top_p, patient=patient
        )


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
