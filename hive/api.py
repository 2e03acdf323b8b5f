"""`Hive`: builds the parts and joins them."""

import asyncio
import weakref
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Generator,
    Iterable,
    Sequence,
)
from contextlib import aclosing
from dataclasses import asdict, fields, replace
from itertools import count
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, Self

from hive.cascade.loop import Cascade
from hive.cascade.scheduler import Scheduler
from hive.cascade.window import Job, Window
from hive.checks.checker import Checks
from hive.core import validate
from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Progress, Steps, T, Tier, single
from hive.core.records import Draft, Layer, Request, Result
from hive.core.settings import Settings
from hive.core.task import Prompt, Task, as_messages

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

Spec = str | PathLike[str]

READ_AHEAD = 8  # tasks for each slot, so that one slow task does not leave the other slots empty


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
        progress: Progress | None = None,
        **settings: Any,
    ) -> None:
        from hive.judge import placing  # loads numpy

        self._settings = chosen = _build(Settings, "option", **settings)
        above = escalate_to if isinstance(escalate_to, list | tuple) else [escalate_to] if escalate_to else []
        heads, judge = placing.named_heads(chosen), placing.judge_of(chosen)
        self._tiers = _open_tiers([model, *above, *([judge] if judge else [])], chosen, progress)
        self._scheduler = Scheduler(self._tiers, chosen.slots)
        self._close = weakref.finalize(self, self._scheduler.close)
        ladder = self._tiers[: -1 if judge else None]
        self._models = [tier.fingerprint() for tier in self._tiers]
        try:
            self._gates = placing.Ladder(self._models, len(ladder), chosen).gates(heads)
        except HiveError:
            self.close()
            raise
        self._cascade = Cascade(ladder, Checks(), chosen, self._gates)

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
        jobs = (self._job(_task(task, {}), next(numbers)) async for task in _aiter(tasks))
        async with aclosing(self._window(ordered).aresults(jobs)) as results:
            async for result in results:
                yield result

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
        return self._cascade.run(task), task.timeout or self._settings.timeout


def setup_of(hive: Hive) -> dict[str, Any]:
    """The models, gates and settings, as a run's manifest records them."""
    decode = asdict(hive._settings)
    machine = {name: decode.pop(name) for name in ("threads", "gpu_layers", "repack")}
    del decode["gate"], decode["judge"]  # these are only names; what they named is recorded
    models, gates = [tier.describe() for tier in hive._tiers], [gate.describe() for gate in hive._gates]
    return {"models": models, "gates": gates, "decode": decode, "machine": machine}


class Parts:
    """The inside of a `Hive`, for offline work that runs other steps than the loop's on its models."""

    def __init__(self, hive: Hive) -> None:
        self._hive, self.cascade, self.gates, self.models = hive, hive._cascade, hive._gates, hive._models

    def work(self, jobs: Iterable[Steps[T]]) -> Generator[T, None, None]:
        """Each result comes as it finishes."""
        return self._hive._window(ordered=False).results((steps, None) for steps in jobs)


def _open_tiers(specs: list[Any], settings: Settings, progress: Progress | None) -> Sequence[Tier]:
    # Imported here, so that `import hive` and `check` do not load llama.cpp.
    from hive.engine.local import ladder
    from hive.models.store import DEFAULT_MODEL, fetch

    specs[0] = DEFAULT_MODEL if specs[0] is None else specs[0]
    tiers = ladder([fetch(spec, progress) for spec in specs], settings)
    tiers[0].load()
    return tiers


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


async def _aiter(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
