"""One recurring job, and who answers each of its calls. All of this runs on the event loop.

A text that the upstream has answered is a repeat, and is answered from the store. Repeats have a proof of
their own, so that they cannot vouch for new texts.
"""

import asyncio
import random
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hive.proxy.ledger import Ledger
from hive.proxy.lessons import School
from hive.proxy.proof import Certificate, Proof
from hive.proxy.pupil import Guess, Pupil, Senses
from hive.proxy.records import Answer, Drawn, Reply
from hive.proxy.store import Book
from hive.proxy.study import Study
from hive.proxy.values import agrees, value_of

PATIENCE = 5  # seconds that a call waits for a guess


@dataclass
class Ticket:
    """One call, from its arrival to its answer."""

    local: Reply | None = None  # hive's own answer. With none, the call goes upstream
    settle: Callable[[Reply], None] = lambda _: None  # with the upstream's answer, if it gives one


class Terms(NamedTuple):
    """How things stood for a call, before its text was read."""

    proof: Proof
    certificate: Certificate | None = None
    rate: float = 1  # of the audit
    draw: float = 0

    @property
    def is_audited(self) -> bool:
        return self.draw < self.rate

    def covers(self, guess: Guess) -> bool:
        return self.certificate is not None and guess.chance >= self.certificate.threshold


class Job:
    def __init__(self, book: Book, senses: Senses, school: School) -> None:
        """It reads the store, so make it on another thread."""
        self.book, self.about, self.ledger, self._is_held = book, book.about, Ledger(book), book.is_held
        self.study = Study(book, self.ledger, senses, school)

    async def take(self, text: str, may_answer: bool) -> Ticket:
        own, known = self.study.progress, self.ledger.called(text)
        if known and known.number < own.since:  # the routine may know it by heart, so it tests nothing
            return Ticket(settle=partial(self.learn, text, weight=0, is_fair=False))
        proof, guess = (own.repeats, self._from_store(known)) if known else (own.new, Guess())
        proof.calls += 1
        pupil = proof.certificate and self.study.pupils.get(proof.certificate.routine)
        if not (proof.certificate and (known or (pupil and not pupil.is_busy))):
            return Ticket(settle=partial(self._settle, text, Terms(proof), guess))
        is_free = may_answer and not (self._is_held or own.is_named or self.ledger.problem)
        terms = Terms(proof, proof.certificate, proof.rate if is_free else 1, random.random())
        if pupil and terms.is_audited:  # so the call need not wait for the guess
            guessing = asyncio.ensure_future(self._guess(pupil, text))
            return Ticket(settle=partial(self._settle_when_guessed, text, terms, guessing))
        guess = await self._guess(pupil, text) if pupil else guess
        if terms.is_audited or not (terms.covers(guess) and proof.certificate):
            return Ticket(settle=partial(self._settle, text, terms, guess))
        self.ledger.served(Drawn(terms.draw, text, guess.value, None, False))
        return Ticket(Reply(guess.said, own.form))

    def learn(self, text: str, reply: Reply, weight: float = 1, is_fair: bool = True) -> None:
        """Keeps the upstream's answer to a text that is not a repeat."""
        self.ledger.paid(reply)
        self.ledger.keep(Answer(text, self.study.read(reply), weight, is_fair))

    def stop_serving(self) -> None:
        if not self.study.progress.is_named:
            self.study.progress.is_named = True
            self.ledger.note("A request named one of its replies, and the upstream would not know hive's.")

    async def run(self) -> None:
        """Until the job is forgotten."""
        async with asyncio.TaskGroup() as group:
            studying = group.create_task(self.study.run())
            while self.book.exists:
                if self._is_held != self.book.is_held:
                    self._is_held = not self._is_held
                    self.ledger.note("It is held in shadow." if self._is_held else "It is released.")
                if self.ledger.has_changed:
                    await self.study.save()
                await self.ledger.pause()
            studying.cancel()

    def _from_store(self, known: Answer) -> Guess:
        said = "" if known.value is None else self.study.progress.style.written(known.value)
        return Guess(said, value := value_of(said), float(value is not None))

    async def _guess(self, pupil: Pupil, text: str) -> Guess:
        try:
            async with asyncio.timeout(PATIENCE):
                guess = await pupil.guess(text)
        except Exception as error:  # the upstream can still answer
            self.study.problem = f"A text could not be read ({type(error).__name__})."
            return Guess()
        if guess.drift and pupil in self.study.pupils.values():
            self.study.withdraw("The inputs have drifted from those that the routine was proved on.")
        return guess

    def _settle_when_guessed(
        self, text: str, terms: Terms, guessing: asyncio.Future[Guess], reply: Reply
    ) -> None:
        def settle(_: object) -> None:
            if not guessing.cancelled():
                self._settle(text, terms, guessing.result(), reply)

        guessing.add_done_callback(settle)

    def _settle(self, text: str, terms: Terms, guess: Guess, reply: Reply) -> None:
        proof, is_covered, value = terms.proof, terms.covers(guess), value_of(reply.said)
        weight = 1 if is_covered else terms.rate
        if proof is self.study.progress.new:
            self.learn(text, reply, weight, terms.is_audited)
        else:
            self.ledger.correct(text, self.study.read(reply))
            self.study.test(proof, guess, value, weight)
        if is_covered:
            self.ledger.audited(Drawn(terms.draw, text, guess.value, value, True))
        is_watched = terms.certificate and proof.certificate and guess.chance
        if is_watched and proof.audit(guess.chance, agrees(guess.value, value), is_covered):
            self.study.withdraw("The audit has refuted the promise.")
