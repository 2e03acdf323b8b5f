"""The models of one `Hive`, with the loop and the scheduler that are built on them.

`Hive` runs tasks on it. Commands that take other steps on the same models, such as a comparison's arms
or collecting a judge's examples, pass those steps to `work`.
"""

import asyncio
import weakref
from collections.abc import Generator, Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hive.cascade.budget import Budget
from hive.cascade.human import HumanGate, Person
from hive.cascade.ladder import Cascade
from hive.cascade.scheduler import Scheduler
from hive.cascade.window import Window
from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Gate, Progress, Steps, T, Tier
from hive.core.settings import Settings, is_url
from hive.kinds.checker import Checks
from hive.runs import escalations
from hive.runs.service import Service

if TYPE_CHECKING:
    from hive.judge.gate import HeadGate
    from hive.retrieval import Documents
    from hive.routine.opening import Opened

READ_AHEAD = 8  # tasks for each slot, so that one slow task does not leave the other slots empty
BATCHES_AHEAD = 2  # for an engine that takes many more at once


class Runtime:
    def __init__(
        self, specs: list[Any], settings: Settings, human: Person | None, progress: Progress | None
    ) -> None:
        from hive.judge import registry  # loads numpy

        if settings.api and not human:
            raise HiveError("api is where a person may send a task. To send every such task, escalate to it.")
        if settings.log:
            escalations.append(Path(settings.log), "")  # so that a bad path fails now
        self.routine = routine = _open_routine(settings)
        self.settings = settings = routine.settings if routine else settings
        documents = _read_documents(settings, progress)
        heads, judge = registry.named_heads(settings), registry.judge_of(settings)
        if routine:
            specs = routine.ladder_specs(specs)
        elif specs[0] is None:
            specs = [registry.own_model(heads.values(), specs[1:], bool(judge)), *specs[1:]]
        beside = [spec for spec in (settings.api, judge) if spec]
        opened = list(_open_tiers([*specs, *beside], settings, progress)) if specs or beside else []
        ladder, others = opened[: len(opened) - len(beside)], opened[len(opened) - len(beside) :]
        if routine:
            ladder, others = routine.with_encoder(ladder, others, progress)
        self.tiers, cache = [*ladder, *others], None  # the ladder, then any api, judge and encoder
        self.models = [tier.fingerprint() for tier in self.tiers]
        self.budget = Budget(self.tiers, settings)
        self._scheduler = Scheduler(self.tiers, settings.slots, self.budget)
        self._close = weakref.finalize(self, self._scheduler.close)
        self._ladder = registry.Ladder(self.models, len(ladder), settings)
        try:
            self.gates = [] if settings.verdict_url else self._ladder.gates(heads)
            gates = _remote_gates(settings, self.models[: len(ladder)]) or self.gates
            self.cascade = Cascade(ladder, Checks(), settings, gates)
            if routine:
                self.cascade = routine.cascade(self.cascade, self.models)
            if settings.cache:
                from hive.runs.cache import Cache  # loads SQLite

                cache = Cache(settings.cache, self.models, self.cascade)
        except HiveError:
            self._close()
            raise
        if routine or self.cascade.names_gates or settings.seed is not None:
            self.fix_date()
        api = self.tiers[len(ladder)] if settings.api else None
        human_gate = HumanGate(human, settings.human_timeout, api) if human else None
        self.service = Service(self.cascade, human_gate, cache, documents)

    @cached_property
    def readers(self) -> dict[str, "HeadGate"]:
        """By name, the judges that can score an answer from elsewhere."""
        return self._ladder.readers(self.gates)

    def fix_date(self) -> None:
        """From now on, a chat template that states the date states a fixed one, so that drafts repeat."""
        for tier in self.tiers:
            if hasattr(tier, "has_fixed_date"):
                tier.has_fixed_date = True

    def window(self, ordered: bool = True) -> Window[Any]:
        size = max(READ_AHEAD * self.settings.slots, BATCHES_AHEAD * self._scheduler.capacity)
        return Window(self._scheduler, size, ordered)

    def work(self, jobs: Iterable[Steps[T]]) -> Generator[T, None, None]:
        """Runs many steps in shared batches, with no time limit. Each result comes as it finishes."""
        return self.window(ordered=False).results((steps, None) for steps in jobs)

    async def awork(self, steps: Steps[T], timeout: float | None = None) -> T:
        work = self._scheduler.submit(steps, timeout or self.settings.timeout)
        try:
            await asyncio.wrap_future(self._scheduler.wait([work]))
        finally:
            work.is_cancelled = True  # its caller may have left
        return work.result()

    def describe(self) -> dict[str, Any]:
        """The models, gates and settings, as a run's manifest records them."""
        decode = self.settings.stored("key", "decode", "if changed")
        documents = self.service.documents
        return {
            "models": [tier.describe() for tier in self.tiers],
            "gates": [self.routine.describe()]
            if self.routine
            else [g.describe() for g in self.cascade.gates],
            **({"gate": "off"} if self.settings.gates == [] else {}),
            "decode": decode | {"documents_sha256": documents and documents.digest[:12]},
            "machine": self.settings.stored("machine"),
        }

    def close(self) -> None:
        self._close()
        if self.service.cache:
            self.service.cache.close()


def _open_tiers(specs: list[Any], settings: Settings, progress: Progress | None) -> Sequence[Tier]:
    # Imported here, so that a ladder of endpoints does not load llama.cpp.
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


def _open_routine(settings: Settings) -> "Opened | None":
    if settings.routine is None:
        return None
    from hive.routine.opening import Opened

    return Opened(settings)


def _read_documents(settings: Settings, progress: Progress | None) -> "Documents | None":
    if settings.docs is None:
        return None
    from hive.retrieval import Documents

    return Documents(Path(settings.docs), settings.threads, progress or (lambda *_: None))


def _remote_gates(settings: Settings, tiers: Sequence[Fingerprint]) -> Sequence[Gate]:
    if not settings.verdict_url:
        return []
    from hive.engine.verdicts import remote_gates

    return remote_gates(settings, tiers)
