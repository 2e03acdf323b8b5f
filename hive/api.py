"""`Hive`: the library's methods, over a `Runtime`."""

import asyncio
import threading
import warnings
from collections.abc import (
    AsyncGenerator,
    AsyncIterable,
    AsyncIterator,
    Callable,
    Generator,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import aclosing
from dataclasses import fields, replace
from functools import partial
from itertools import count
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, Self, cast

from hive.checks.own import on_this_loop
from hive.core import validate
from hive.core.errors import HiveError, TaskError
from hive.core.frames import is_frame
from hive.core.interfaces import Progress, Steps, T, single
from hive.core.messages import Prompt, as_messages
from hive.core.records import Draft, Layer, Request
from hive.core.result import Result
from hive.core.task import Task, plain_task
from hive.jobs.outcome import JobResult, JobTurn

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    from hive.cascade.human import Person
    from hive.cascade.window import Job
    from hive.models.embedder import Embedder
    from hive.routine.opening import Opened
    from hive.runtime import Runtime

Spec = str | PathLike[str]
Asked = Task | Prompt | Mapping[Any, Any]  # the last is a row, for a routine

MAX_STEPS, TEST_TIMEOUT = 30, 5.0  # of a code job


class Hive:
    """A ladder of models whose answers are checked before they are served. Safe from many threads.

    `settings` are described in docs/reference.md. Every model is fetched now, so that a bad one fails
    at once; the first is loaded now, and the others when a task first reaches them. A Hive that names
    only an `encoder` fetches no language model until it is given a task.
    """

    def __init__(
        self,
        model: Spec | None = None,
        escalate_to: Spec | Sequence[Spec] | None = (),
        *,
        human: "Person | None" = None,
        progress: Progress | None = None,
        **settings: Any,
    ) -> None:
        # These load pydantic, which `import hive` and `check` do without.
        from hive.core.settings import Settings
        from hive.runtime import Runtime

        chosen = build(Settings, "option", **settings)
        above = escalate_to if isinstance(escalate_to, list | tuple) else [escalate_to] if escalate_to else []
        validate.require(human is None or callable(human), "human", "a function", human)
        self._open = partial(Runtime, [model, *above], chosen, human, progress)
        self._settings, self._progress, self._opening = chosen, progress, threading.Lock()
        self._embedder: Embedder | None = None
        self._is_closed = False
        only_embeds = chosen.encoder and not (model or above or chosen.routine)
        self._runtime = None if only_embeds else self._open()

    @property
    def runtime(self) -> "Runtime":
        """For hive's own commands."""
        if self._runtime is None:
            with self._opening:
                self._require_open()
                self._runtime = self._runtime or self._open()
        return self._runtime

    def ask(self, prompt: Asked, **options: Any) -> Result:
        """Answers one task, or one row for a routine. `options` are those of `Task`."""
        [result] = self.map([self._task(prompt, options)])
        return result

    async def aask(self, prompt: Asked, **options: Any) -> Result:
        [result] = [result async for result in self.amap([self._task(prompt, options)])]
        return result

    def map(self, tasks: Iterable[Asked], *, ordered: bool = True) -> Generator[Result, None, None]:
        """Answers many tasks in shared batches, lazily. With `ordered=False`, each comes as it finishes."""
        tasks, job = self._items(tasks), self._job_maker()
        jobs = (job(self._or_error(task)) for task in tasks)
        yield from self.runtime.window(ordered).results(jobs)

    async def amap(
        self, tasks: Iterable[Asked] | AsyncIterable[Asked], *, ordered: bool = True
    ) -> AsyncGenerator[Result, None]:
        tasks, job = self._items(tasks), self._job_maker()
        jobs = (job(_awaiting_here(self._or_error(task))) async for task in _aiter(tasks))
        async with aclosing(self.runtime.window(ordered).aresults(jobs)) as results:
            async for result in results:
                yield result

    def table(self, rows: Any) -> Any:
        """A routine's answers to a frame, a series or a list: its rows, with the columns of results.csv."""
        from hive.runs import tables

        opened = self._routine("`table`")
        return tables.answered(rows, opened.rows, opened.routine.fields, self.map)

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
            [outcome] = self.runtime.window().results(iter([(steps, self.runtime.settings.timeout)]))
            return cast(T, outcome)

        self._require_no_routine("code")
        validate.require(on_turn is None or callable(on_turn), "on_turn", "a function", on_turn)
        job = CodeJob(objective, workspace, max_steps, test_timeout)
        return job.run(self.runtime.cascade, self.runtime.service.human, work, on_turn or (lambda _: None))

    def states(self, texts: Iterable[Prompt], layers: Sequence[Layer] = ("final",)) -> "NDArray[np.float32]":
        """The first model's hidden state at each text's last token, as float32 [texts, layers, width].

        A string is read as it is. A list of messages gets the chat template, up to where the reply begins.
        """
        import numpy as np

        self._require_no_routine("states")
        validate.many("texts", texts)
        validate.many("layers", layers)
        layers = tuple(layers)
        named = all(isinstance(n, Integral) or n == "final" for n in layers)
        validate.require(named and len(layers) > 0, "layers", 'a list of layer numbers or "final"', layers)

        def job(text: Prompt) -> "Job[Draft]":
            messages = as_messages(text)
            return single(0, Request(text if isinstance(text, str) else messages, layers=tuple(layers))), None

        try:
            states = [draft.states[0] for draft in self.runtime.window().results(job(text) for text in texts)]
            return np.stack(states) if states else self.states(["."], layers)[:0]
        except TaskError as error:
            raise HiveError(str(error)) from None

    def embed(self, texts: Iterable[str]) -> "NDArray[np.float32]":
        """The encoder's vector for each text, as float32 [texts, width], of length 1."""
        validate.many("texts", texts)
        for text in (texts := list(texts)):
            validate.text("each of the texts", text)
        most = self.embedder.capacity()
        if cut := (self.embedder.lengths(texts, most) > most).sum():
            too_long = f"{cut:,} of {len(texts):,} texts were cut: the encoder reads only {most} tokens."
            warnings.warn(f"{too_long} To embed all of a text, split it.", stacklevel=2)
        return self.embedder.embed(texts)

    @property
    def embedder(self) -> "Embedder":
        """For hive's own commands."""
        from hive.core.settings import DEFAULT_ENCODER
        from hive.models.embedder import Embedder

        with self._opening:
            self._require_open()
            spec, threads = self._settings.encoder or DEFAULT_ENCODER, self._settings.threads
            self._embedder = self._embedder or Embedder(spec, threads, self._progress)
            return self._embedder

    def close(self) -> None:
        """Frees the models. Calls that are still waiting raise `HiveError`."""
        with self._opening:
            self._is_closed, self._embedder = True, None
        if self._runtime:
            self._runtime.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await asyncio.to_thread(self.close)

    def _require_open(self) -> None:
        if self._is_closed:
            raise HiveError("this Hive is closed")

    def _require_no_routine(self, method: str) -> None:
        if self._settings.routine:
            raise HiveError(f"a routine answers only its own tasks. For `{method}`, make a Hive without one.")

    def _routine(self, what: str) -> "Opened":
        if not (self._settings.routine and (opened := self.runtime.routine)):
            raise HiveError(f"{what} is for a routine. Without one, give `map` a list or a column of texts.")
        return opened

    def _items(self, tasks: Any) -> Any:
        """Iterating over a frame would give its columns."""
        if not is_frame(tasks):
            validate.many("tasks", tasks)
            return tasks
        from hive.runs import tables

        return tables.rows_in(tasks, self._routine("a data frame").rows)

    def _task(self, prompt: Asked, options: dict[str, Any]) -> Task:
        if isinstance(prompt, Task):
            validate.require(not options, "the options beside a Task", "left out", options)
            return prompt
        if is_frame(prompt):
            raise HiveError("`ask` takes one text or row. Give a data frame to `table` or `map`.")
        if self._settings.routine and hasattr(prompt, "items"):  # a dict, or a row of pandas
            options = self._routine("a row").rows.arguments(prompt.items()) | options
            prompt = options.pop("prompt")
        return build(Task, "task option", prompt, **options) if options else plain_task(cast(Prompt, prompt))

    def _or_error(self, prompt: Asked) -> Task | HiveError:
        """One bad item, such as a data frame's NaN, must not stop the others."""
        try:
            return self._task(prompt, {})
        except HiveError as error:
            return error

    def _job_maker(self) -> Callable[[Task | HiveError], "Job[Result]"]:
        """For the tasks of one call, which are numbered together and share the tiers' statistics."""
        runtime, numbers = self.runtime, count()
        service = replace(runtime.service, cascade=runtime.service.cascade.for_run(runtime.models))

        def job(task: Task | HiveError) -> "Job[Result]":
            number = next(numbers)
            if isinstance(task, HiveError):
                return _failing(number, task), None
            task = task.having(id=number) if task.id is None else task
            return service.answering(task, []), task.timeout or runtime.settings.timeout

        return job


def build(record: type[T], noun: str, *arguments: Any, **options: Any) -> T:
    known = [field.name for field in fields(record) if field.kw_only]  # type: ignore[arg-type]
    if unknown := sorted(set(options) - set(known)):
        raise HiveError(f"there is no {noun} named {unknown[0]}. These exist: {', '.join(known)}")
    return record(*arguments, **options)


def _failing(number: int, error: HiveError) -> Steps[Result]:
    yield from ()
    return Result(number, [], str(error), stopped_by=TaskError.cause)


def _awaiting_here(task: Task | HiveError) -> Task | HiveError:
    if isinstance(task, HiveError) or not task.checks:
        return task
    return replace(task, checks=[on_this_loop(check) for check in task.checks])


async def _aiter(items: Iterable[T] | AsyncIterable[T]) -> AsyncIterator[T]:
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item
