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
from hive.core.records import Attempt, Message, Request, Result, Score, derive_seed
from hive.core.settings import EFFORTS, Effort, Settings
from hive.core.task import Task

SEEING_MODEL = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"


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
        error = yield from _error_of(self._climb(task, attempts, forecasts))
        # A head alone never costs the answer: what it skipped gets its turn, and what it doubted is served.
        for forecast in reversed(forecasts):
            if forecast.escalate and not any(one.clean for one in attempts):
                error = yield from _error_of(self.work_at(forecast.tier, task, attempts))
        served = any(one.clean for one in attempts)
        why_not = None if served else str(error) if error else attempts[-1].report.error
        return Result(task.id, attempts, why_not, forecasts, error.cause if error else None)

    def _climb(self, task: Task, attempts: list[Attempt], forecasts: list[Score]) -> Steps[None]:
        for tier in self._able(task):
            if gate := self._gate(tier, task, forecasts=True):
                forecasts.append((yield from gate.score(task, self.checker.messages(task), None)))
                if forecasts[-1].escalate:
                    continue
            if forecasts and not attempts and tier and self._is_last(tier):  # sent straight to the dearest
                task = replace(task, extend=False)
            if (yield from self.work_at(tier, task, attempts)) or attempts[-1].report.error:
                return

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
            return any(one.clean for one in turn.attempts)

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
        return Request(messages, budget, temperature, seed, schema=schema, stop=stop, top_p=task.top_p)


def _error_of(steps: Steps[object]) -> Steps[TaskError | None]:
    try:
        yield from steps
    except TaskError as error:
        return error
    return None
