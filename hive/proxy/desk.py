"""Hands each call to its job, and finds new jobs among the others. Whatever fails here, the call passes."""

import asyncio
import secrets
import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any, Self

from hive.core.errors import brief
from hive.proxy.calls import instruction_of, schema_of
from hive.proxy.finding import Finder, Found
from hive.proxy.fitter import Fitter, Learner
from hive.proxy.guessing import Setup, SharedModels
from hive.proxy.job import Job, Ticket
from hive.proxy.records import About, Call, Reply, Template
from hive.proxy.store import Store
from hive.proxy.templates import varying

__all__ = ["Desk", "Setup", "Ticket"]

MOST_JOBS, IDLE = 64, 24 * 3600  # a full store makes room only by a job with no call for so many seconds
MOST_CHARACTERS = 100_000  # of a call's text
MOST_NAMED = 10_000  # of the upstream's replies, that a later request may name

Name = tuple[str, str, Template]  # the owner, the family and the template


class Desk:
    def __init__(self, store: Store, setup: Setup, learner: Learner) -> None:
        self._store, self._shared, self._fitter = store, SharedModels(setup), Fitter(learner)
        self._finder, self._jobs = Finder(), dict[Name, Job]()
        self._making = dict[Name, Found]()  # the jobs whose books are being made
        self._replies, self._tasks = OrderedDict[str, Name](), set[asyncio.Task[None]]()

    async def __aenter__(self) -> Self:
        """A model that the user has named is opened now, so that a bad name is refused at once."""
        setup, shared = self._shared.setup, self._shared
        await asyncio.to_thread(
            lambda: (setup.encoder and shared.embedder, setup.model and setup.reader and shared.runtime)
        )
        for book in self._store.books():
            with _passing(f"The job {book.name} cannot be opened"):
                self._admit(await asyncio.to_thread(Job, book, self._shared, self._fitter))
        return self

    async def __aexit__(self, *_: object) -> None:
        jobs = list(self._jobs.values())
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for job in jobs:
            await job.prover.save()
        self._fitter.close()
        self._shared.close()

    async def take(self, owner: str, call: Call, may_answer: bool) -> Ticket:
        """`may_answer` only if the upstream has lately accepted the owner's key."""
        ticket, name, job = Ticket(has_job=False), None, None
        if len(call.text) > MOST_CHARACTERS:
            return ticket
        with _passing("A call could not be learnt from"):
            if (template := self._finder.match(owner, call)) is not None:
                name, text = (owner, call.family, template), varying(template, call.text)
                job = self._jobs.get(name)
                ticket = await job.take(text, may_answer) if job and text else ticket
        if job and ticket.local and call.route == "responses":
            ticket.local = ticket.local._replace(id=_prefix(job) + secrets.token_hex(12))
        return replace(ticket, settle=partial(self._settle, owner, call, name, ticket.settle))

    def refer(self, owner: str, reply_id: str) -> None:
        """A request has named an earlier reply. The upstream would not know one of hive's."""
        for name, job in self._jobs.items():
            if name[0] == owner and (
                reply_id.startswith(_prefix(job)) or self._replies.get(reply_id) == name
            ):
                job.hold_for_being_named()

    def _settle(
        self, owner: str, call: Call, name: Name | None, settle: Callable[[Reply], object], reply: Reply
    ) -> None:
        with _passing("An answer could not be learnt from"):
            settle(reply)
            if name and call.route == "responses":
                self._remember(reply, name)
            for (*whose, template), found in () if name else self._making.items():
                if whose == [owner, call.family] and (text := varying(template, call.text)):
                    found.pairs.append((text, reply))
            for found in self._finder.see(owner, call, reply):
                if (name := (owner, call.family, found.template)) not in self._making and self._has_room():
                    self._making[name] = found
                    self._start(self._make(owner, call, found))

    def _remember(self, reply: Reply, name: Name) -> None:
        self._replies[reply.id] = name
        if len(self._replies) > MOST_NAMED:
            self._replies.popitem(last=False)

    def _has_room(self) -> bool:
        if len(self._jobs) + len(self._making) < MOST_JOBS:
            return True
        idlest = min(self._jobs.values(), key=lambda job: job.ledger.status.last_call, default=None)
        if not idlest or time.time() - idlest.ledger.status.last_call < IDLE:
            warnings.warn(
                f"The store holds {MOST_JOBS} jobs, so no more are learnt. See `hive store`.", stacklevel=1
            )
            return False
        idlest.ledger.status.last_call = time.time()  # so that it makes room only once
        self._start(asyncio.to_thread(idlest.book.forget))
        return True

    async def _make(self, owner: str, call: Call, found: Found) -> None:
        def made() -> Job:
            asked = instruction_of(call), schema_of(call)
            about = About(owner, call.route, call.frame, call.family, found.template, *asked)
            book = self._store.book_for(about)
            if not book.exists:  # or else it could not be opened earlier, and its risk and hold still stand
                book.create(about)
            return Job(book, self._shared, self._fitter)

        with _passing("A job could not be stored"):
            try:
                job = await asyncio.to_thread(made)
            finally:
                del self._making[owner, call.family, found.template]
            for text, reply in found.pairs:
                job.learn(text, reply, not job.ledger.called(text))
            job.ledger.note("It is found.")
            self._admit(job)

    def _admit(self, job: Job) -> None:
        async def run() -> None:
            with _passing(f"The job {job.book.name} has stopped"):
                try:
                    await job.run()
                finally:
                    del self._jobs[name]
                    self._finder.remove(*name)

        self._jobs[name := (job.about.owner, job.about.family, job.about.template)] = job
        self._finder.add(*name)
        self._start(run())

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(self._tasks.discard)


def _prefix(job: Job) -> str:
    """Of the ids of hive's own replies."""
    return f"resp_{job.book.name}"


@contextmanager
def _passing(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        warnings.warn(f"{what}, so its calls only pass: {brief(str(error) or repr(error))}", stacklevel=1)
