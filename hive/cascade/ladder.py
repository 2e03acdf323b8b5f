"""A ladder of tiers with its checks, gates and settings. It makes each task's solvers, and runs the loop."""

import secrets
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Self

from hive.cascade.loop import climb, take_turn
from hive.cascade.solver import History, Solver
from hive.cascade.tier import TierSolver
from hive.core.errors import TaskError
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Checker, Gate, Steps, Tier
from hive.core.kind import kind_of
from hive.core.records import Attempt, Message, Request, derive_seed
from hive.core.result import Result
from hive.core.settings import EFFORTS, Effort, Settings
from hive.core.task import Task

SEEING_MODEL = "hf:HuggingFaceTB/SmolVLM-256M-Instruct"
FEWEST, REMEMBERED = 12, 48  # tasks of one kind, by which a tier is judged
PROBE_EVERY = 12  # a tier that is skipped still gets one task in so many, in case they have become easier


class TierStats:
    """Keeps a run from using a tier that does not repay its drafts.

    A model a fifth the size of the next costs about a fifth as much, so it has to settle a fifth of its
    tasks. Sizes stand in for seconds, so that a run's answers do not depend on the clock.
    """

    def __init__(self, models: Sequence[Fingerprint]) -> None:
        self._sizes = [model.size for model in models]
        self._settled = defaultdict[tuple[int, str | None], deque[bool]](lambda: deque(maxlen=REMEMBERED))
        self._doubted = Counter[tuple[int, str | None]]()

    def add(self, tier: int, task: Task, is_settled: bool) -> None:
        self._settled[tier, task.kind].append(is_settled)

    def skips(self, tier: int, above: int, task: Task) -> bool:
        """Never to or from an endpoint, whose cost is not time."""
        settled, size, size_above = self._settled[tier, task.kind], self._sizes[tier], self._sizes[above]
        if not 0 < size < size_above or len(settled) < FEWEST or fmean(settled) >= size / size_above:
            return False
        self._doubted[tier, task.kind] += 1
        return self._doubted[tier, task.kind] % PROBE_EVERY > 0


def each_tier(cascade: "Cascade", task: Task, history: History) -> list[Solver]:
    task = cascade.with_threshold(task)
    return [cascade.solver(cascade, task, tier, history) for tier in cascade.able(task)]


@dataclass(frozen=True)
class Cascade:
    """A stream or a code job gives its own `solver`, and a routine its own `solvers` and `framed`."""

    tiers: Sequence[Tier]
    checker: Checker
    settings: Settings
    gates: Sequence[Gate] = ()
    lowest: int = 0  # the tier that a task starts on
    stats: TierStats | None = None
    solver: Callable[["Cascade", Task, int, History], Solver] = TierSolver  # of one tier
    solvers: Callable[["Cascade", Task, History], Sequence[Solver]] = each_tier
    framed: Callable[[Task], Task] = lambda task: task  # raises `TaskError` for a task that they cannot take

    def run(self, task: Task, attempts: list[Attempt] | None = None) -> Steps[Result]:
        """`attempts` is an empty list of the caller's, to watch them come in."""
        history = History([] if attempts is None else attempts, self.min_confidence(task))
        solvers: Sequence[Solver] = ()
        stop = None
        try:
            yield from climb(solvers := self.solvers(self, task, history), history)
        except TaskError as error:
            stop = error
        # If there is nothing to serve, go back to the tiers that were skipped.
        for solver in reversed(solvers):
            if solver.tier in history.skipped and not history.result(task.id).ok:
                try:
                    yield from take_turn(solver, history.attempts)
                    if any(attempt.tier == solver.tier for attempt in history.attempts):  # it did not pass
                        stop = None
                except TaskError as error:
                    stop = error
        return history.result(task.id, stop)

    def work_at(self, tier: int, task: Task, attempts: list[Attempt]) -> Steps[object]:
        """One tier's whole turn, repairs and all, after these attempts."""
        return take_turn(self.solver(self, self.with_threshold(task), tier, History(attempts)), attempts)

    def for_run(self, models: Sequence[Fingerprint]) -> Self:
        """For many tasks, which tell whether a tier is worth its time. Gates that are named decide alone."""
        if self.settings.strategy != "auto" or self.names_gates:
            return self
        return replace(self, stats=TierStats(models))

    def able(self, task: Task) -> list[int]:
        tiers = range(self.lowest, len(self.tiers))
        if able := [tier for tier in tiers if not task.images or self.tiers[tier].sees()]:
            return able
        raise TaskError(
            f"{' and '.join(self.tiers[tier].name for tier in tiers)} cannot see images. Name a vision model "
            f"such as {SEEING_MODEL}, a GGUF that has its mmproj file beside it, or an endpoint."
        )

    def skips(self, tier: int, task: Task, history: History) -> Steps[bool]:
        """Whether the run so far, or a judge that reads the question, shows a tier not worth a draft."""
        above = [other for other in self.able(task) if other > tier] if self.stats else []
        if self.stats and above and self.stats.skips(tier, above[0], task):
            return True
        if kind_of(task).composes or not (gate := self.gate(tier, task, forecasts=True)):
            return False
        history.forecasts.append((yield from gate.score(task, task.asked_for_heads, None)))
        return history.forecasts[-1].escalate

    def gate(self, tier: int, task: Task, *, forecasts: bool) -> Gate | None:
        """A draft that is composed has no states of its own. Its kind may ask for a forecast."""
        if not self.gates or task.images or task.opening or (kind_of(task).composes and not forecasts):
            return None
        here = (gate for gate in self.gates if (gate.tier, gate.forecasts) == (tier, forecasts))
        return next((gate for gate in here if gate.covers(task)), None)

    @property
    def names_gates(self) -> bool:
        """Whether the user asked for judges, and did not merely get the shipped ones."""
        return bool(self.settings.gates or self.settings.shadow or self.settings.verdict_url)

    @property
    def effort(self) -> Effort:
        return EFFORTS[self.settings.effort]

    def min_confidence(self, task: Task) -> float:
        return self.settings.min_confidence if task.min_confidence is None else task.min_confidence

    def with_threshold(self, task: Task) -> Task:
        """For the checks, which withhold single fields."""
        least = self.min_confidence(task)
        return task.having(min_confidence=least) if least and task.min_confidence is None else task

    def request(self, task: Task, tier: int, messages: list[Message]) -> Request:
        settings = self.settings
        temperature = settings.temperature if task.temperature is None else task.temperature
        if task.seed is not None:
            seed = derive_seed(task.seed, tier)
        elif settings.seed is not None:
            seed = derive_seed(settings.seed, tier, task.id, task.messages)
        else:  # whoever asks at temperature 0 expects the same answer again, even if samples are forked
            seed = secrets.randbits(31) if temperature else derive_seed(tier, task.messages)
        return Request(
            messages,
            task.max_tokens or settings.max_tokens,
            temperature,
            seed,
            sampling={**({} if task.top_p is None else {"top_p": task.top_p}), **(task.sampling or {})},
            patient=tier >= len(self.tiers) - 1,
            opening=task.opening,
            schema=kind_of(task).schema(task),
            stop=tuple(task.stop),
        )
