"""`Hive`: builds the parts and joins them."""

import asyncio
import weakref
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Sequence,
)
from contextlib import aclosing
from dataclasses import asdict, fields, replace
from functools import cached_property
from itertools import count
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

from hive.cascade.budget import Budget
from hive.cascade.human import HumanGate, Person
from hive.cascade.loop import Cascade
from hive.cascade.scheduler import Scheduler
from hive.cascade.window import Job, Window
from hive.checks.own import on_this_loop
from hive.core import validate
from hive.core.errors import HiveError, TaskError
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Gate, Progress, Steps, T, Tier, single
from hive.core.records import Attempt, Draft, Layer, Request
from hive.core.result import Result
from hive.core.settings import MAX_STEPS, TEST_TIMEOUT, Settings, is_url
from hive.core.task import Prompt, Task, as_messages
from hive.jobs.outcome import JobResult, JobTurn
from hive.kinds.checker import Checks
from hive.runs import escalations
from hive.runs.service import Service

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from hive.judge.gate import HeadGate
    from hive.retrieval.documents import Documents
    from hive.runs.cache import Cache

Spec = str | PathLike[str]

READ_AHEAD = 8  # tasks for each slot, so that one slow task does not leave the other slots empty
# Names, for which a manifest has what they named; and limits, which a resumed run may change.
UNRECORDED = {"gate", "judge", "verdict_url", "api", "log", "cache", "docs", "human_timeout"}
UNRECORDED |= {"budget_usd", "budget_tokens", "budget_seconds"}


class Hive:
    """A ladder of models whose answers are checked before they are served. Safe from many threads.

    `settings` are described in docs/library.md. Every model is fetched now, so that a bad one fails
    at once; the first is loaded now, and the others when a task first reaches them.
    """

    def __init__(
        self,
        model: Spec | None = None,
        escalate_to: Spec | Sequence[Spec] | None = (),
        *,
        human: Person | None = None,
        progress: Progress | None = None,
        **settings: Any,
    ) -> None:
        from hive.judge import placing  # loads numpy

        self._settings = chosen = _build(Settings, "option", **settings)
        above = escalate_to if isinstance(escalate_to, list | tuple) else [escalate_to] if escalate_to else []
        validate.require(human is None or callable(human), "human", "a function", human)
        if chosen.api and not human:
            raise HiveError("api is where a person may send a task. To send every such task, escalate to it.")
        if chosen.log:
            escalations.append(Path(chosen.log), "")  # so that a bad path fails now
        documents = _read_documents(chosen, progress)
        heads, judge = placing.named_heads(chosen), placing.judge_of(chosen)
        beside = [spec for spec in (chosen.api, judge) if spec]
        self._tiers = _open_tiers([model, *above, *beside], chosen, progress)
        self._cache: Cache | None = None
        self._budget = Budget(self._tiers, chosen)
        self._scheduler = Scheduler(self._tiers, chosen.slots, self._budget)
        self._close = weakref.finalize(self, self._scheduler.close)
        ladder = self._tiers[: len(self._tiers) - len(beside)]
        self._models = [tier.fingerprint() for tier in self._tiers]
        self._placing = placing.Ladder(self._models, len(ladder), chosen)
        try:
            self._gates = [] if chosen.verdict_url else self._placing.gates(heads)
            gates = _remote_gates(chosen, self._models[: len(ladder)]) or self._gates
            self._cascade = Cascade(ladder, Checks(), chosen, gates)
            if chosen.cache:
                from hive.runs import cache  # loads SQLite

                self._cache = cache.Cache(chosen.cache, self._models, self._cascade)
        except HiveError:
            self.close()
            raise
        api = self._tiers[len(ladder)] if chosen.api else None
        human_gate = HumanGate(human, chosen.human_timeout, api) if human else None
        self._service = Service(self._cascade, human_gate, self._cache, documents)

    def ask(self, prompt: Prompt | Task, **options: Any) -> Result:
        """Answers one task. `options` are those of `Task`."""
        [result] = self.map([_task(prompt, options)])
        return result

    async def aask(self, prompt: Prompt | Task, **options: Any) -> Result:
        [result] = [one async for one in self.amap([_task(prompt, options)])]
        return result

    def map(self, tasks: Iterable[Task | Prompt], *, ordered: bool = True) -> Generator[Result, None, None]:
        """Answers many tasks in shared batches, lazily. With `ordered=False`, each comes as it finishes."""
        validate.many("tasks", tasks)
        yield from self._window(ordered).results(self._job(_task(t, {}), n) for n, t in enumerate(tasks))

    async def amap(
        self, tasks: Iterable[Task | Prompt] | AsyncIterable[Task | Prompt], *, ordered: bool = True
    ) -> AsyncGenerator[Result, None]:
        validate.many("tasks", tasks)
        numbers = count()
        jobs = (self._job(_awaiting_here(_task(task, {})), next(numbers)) async for task in _aiter(tasks))
        async with aclosing(self._window(ordered).aresults(jobs)) as results:
            async for result in results:
                yield result

    def code(
        self,
        objective: str | PathLike[str],
        workspace: str | PathLike[str],
        *,
        max_steps: int = MAX_STEPS,
        test_timeout: float = TEST_TIMEOUT,
        on_turn: Callable[[JobTurn], object] | None = None,
    ) -> JobResult:
        """Writes files into `workspace` until their asserts pass. `objective` is text, or a file's `Path`."""
        from hive.jobs.job import CodeJob  # so that `import hive` stays quick

        def work(steps: Steps[T]) -> T:
            [outcome] = self._window().results(iter([(steps, self._settings.timeout)]))
            return cast(T, outcome)

        validate.require(on_turn is None or callable(on_turn), "on_turn", "a function", on_turn)
        job = CodeJob(objective, workspace, max_steps, test_timeout)
        return job.run(self._cascade, self._service.human, work, on_turn or (lambda _: None))

    def states(self, texts: Iterable[Prompt], layers: Sequence[Layer] = ("final",)) -> "NDArray[np.float32]":
        """The first model's hidden state at each text's last token, as float32 [texts, layers, width].

        A string is read as it is. A list of messages gets the chat template, up to where the reply begins.
        """
        import numpy as np

        validate.many("texts", texts)
        validate.many("layers", layers)
        layers = tuple(layers)
        named = all(isinstance(n, Integral) or n == "final" for n in layers)
        validate.require(named and len(layers) > 0, "layers", 'a list of layer numbers or "final"', layers)

        def job(text: Prompt) -> Job[Draft]:
            messages = as_messages(text)
            return single(0, Request(text if isinstance(text, str) else messages, layers=tuple(layers))), None

        try:
            states = [draft.states[0] for draft in self._window().results(job(text) for text in texts)]
            return np.stack(states) if states else self.states(["."], layers)[:0]
        except TaskError as error:
            raise HiveError(str(error)) from None

    def close(self) -> None:
        """Frees the models. Calls that are still waiting raise `HiveError`."""
        self._close()
        if self._cache:
            self._cache.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _window(self, ordered: bool = True) -> Window[Any]:
        return Window(self._scheduler, READ_AHEAD * self._settings.slots, ordered)

    def _job(self, task: Task, number: int) -> Job[Result]:
        task = replace(task, id=number) if task.id is None else task
        return self._service.answering(task, []), task.timeout or self._settings.timeout


def setup_of(hive: Hive) -> dict[str, Any]:
    """The models, gates and settings, as a run's manifest records them."""
    decode = {name: value for name, value in asdict(hive._settings).items() if name not in UNRECORDED}
    machine = {name: decode.pop(name) for name in ("threads", "gpu_layers", "repack")}
    documents = hive._service.documents
    decode["documents_sha256"] = documents and documents.digest[:12]
    models = [tier.describe() for tier in hive._tiers]
    gates = [gate.describe() for gate in hive._cascade.gates]
    return {"models": models, "gates": gates, "decode": decode, "machine": machine}


class Parts:
    """The inside of a `Hive`, for commands that run other steps than the loop's on its models."""

    def __init__(self, hive: Hive) -> None:
        self._hive, self.cascade, self.gates, self.models = hive, hive._cascade, hive._gates, hive._models
        self.human, self.budget, self.service = hive._service.human, hive._budget, hive._service
        self.tiers = hive._tiers  # the ladder, and then any `api` and judge

    @cached_property
    def readers(self) -> dict[str, "HeadGate"]:
        return self._hive._placing.readers(self.gates)

    def answering(self, task: Task, attempts: list[Attempt], **settings: Any) -> Steps[Result]:
        """The steps of `ask`, with these settings changed."""
        cascade = replace(self.cascade, settings=replace(self.cascade.settings, **settings))
        return replace(self.service, cascade=cascade).answering(task, attempts)

    def work(self, jobs: Iterable[Steps[T]]) -> Generator[T, None, None]:
        """Each result comes as it finishes."""
        return self._hive._window(ordered=False).results((steps, None) for steps in jobs)

    async def awork(self, steps: Steps[T], timeout: float | None = None) -> T:
        job = steps, timeout or self.cascade.settings.timeout
        [result] = [one async for one in self._hive._window().aresults(_aiter([job]))]
        return cast(T, result)


def _open_tiers(specs: list[Any], settings: Settings, progress: Progress | None) -> Sequence[Tier]:
    # Imported here, so that `import hive`, `check` and a ladder of endpoints do not load llama.cpp.
    tiers: dict[int, Tier] = {}
    if urls := {place: spec for place, spec in enumerate(specs) if is_url(spec)}:
        from hive.engine.remote import RemoteTier

        tiers |= {place: RemoteTier(spec, settings) for place, spec in urls.items()}
    if places := [place for place in range(len(specs)) if place not in urls]:
        from hive.engine.local import ladder
        from hive.models.store import DEFAULT_MODEL, fetch

        specs[0] = DEFAULT_MODEL if specs[0] is None else specs[0]
        local = ladder([fetch(specs[place], progress) for place in places], settings)
        if 0 in places:
            local[0].load()
        tiers |= zip(places, local, strict=True)
    return [tiers[place] for place in range(len(specs))]


def _read_documents(settings: Settings, progress: Progress | None) -> "Documents | None":
    if settings.docs is None:
        return None
    from hive.retrieval.documents import Documents

    return Documents(Path(settings.docs), settings.threads, progress or (lambda *_: None))


def _remote_gates(settings: Settings, tiers: Sequence[Fingerprint]) -> Sequence[Gate]:
    if not settings.verdict_url:
        return []
    from hive.engine.verdicts import remote_gates

    return remote_gates(settings, tiers)


def _build(record: type[T], noun: str, *arguments: Any, **options: Any) -> T:
    known = [field.name for field in fields(record) if field.kw_only]  # type: ignore[arg-type]
    if unknown := sorted(set(options) - set(known)):
        raise HiveError(f"there is no {noun} named {unknown[0]}. These exist: {', '.join(known)}")
    return record(*arguments, **options)


def _task(prompt: Prompt | Task, options: dict[str, Any]) -> Task:
    if isinstance(prompt, Task):
        validate.require(not options, "the options beside a Task", "left out", options)
        return prompt
    return _build(Task, "task option", prompt, **options)


def _awaiting_here(task: Task) -> Task:
    return replace(task, checks=[on_this_loop(check) for check in task.checks]) if task.checks else task


async def _aiter(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
