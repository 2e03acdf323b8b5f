"""One recurring job, and who answers each of its calls. All of this runs on the event loop.

A routine guesses only at a text's first call, and is tested only on those. If the text comes again, the
upstream answers it once, and from then on the store does. Such repeats have a proof of their own, so that
they can neither vouch for new texts nor multiply a routine's mistake.
"""

import asyncio
import random
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from hive.proxy.backlog import Case
from hive.proxy.fitter import Fitter
from hive.proxy.guessing import Guess, Guesser, SharedModels
from hive.proxy.ledger import Known, Ledger
from hive.proxy.proof import Certificate, Proof
from hive.proxy.proving import Prover
from hive.proxy.records import Answer, Drawn, Reply
from hive.proxy.store import Book
from hive.proxy.values import agrees, value_of

PATIENCE = 5  # seconds that a call waits for a guess
MOST_SEEN = 100_000  # texts, by their hashes


@dataclass
class Ticket:
    """One call, from its arrival to its answer."""

    local: Reply | None = None  # hive's own answer. With none, the call goes upstream
    settle: Callable[[Reply], object] = lambda _: None  # with the upstream's answer, if it gives one
    end: Callable[[], None] = lambda: None  # once the call is over, in any way
    has_job: bool = True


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
    def __init__(self, book: Book, shared: SharedModels, fitter: Fitter) -> None:
        """It reads the store, so make it on another thread."""
        self.book, self.about, self.ledger, self._is_held = book, book.about, Ledger(book), book.is_held
        self.prover = Prover(book, self.ledger, shared, fitter)
        self._seen = OrderedDict[int, None]()

    async def take(self, text: str, may_answer: bool) -> Ticket:
        state, known, is_seen = self.prover.state, self.ledger.called(text), self._has_seen(text)
        if known and known.number >= state.since:
            proof, backlog, case = state.repeats, self.prover.repeats, Case("", self._from_store(known))
        elif known or is_seen:
            return Ticket(settle=partial(self.learn, text, is_fair=False))
        else:
            proof, backlog, case = state.new, self.prover.new, Case(text)
        proof.calls += 1
        backlog.add(case)
        guesser = self.prover.guessers.get(proof.certificate.routine) if proof.certificate else None
        terms, guess = Terms(proof), asyncio.Future[Guess]()
        if proof.certificate and (case.guess or (guesser and not guesser.is_busy)):
            is_free = may_answer and not (self._is_held or self.ledger.problem)
            terms = Terms(proof, proof.certificate, proof.rate if is_free else 1, random.random())
        if guesser and terms.certificate:
            guess = asyncio.ensure_future(self._guess(guesser, text, terms.certificate))
        else:
            guess.set_result(case.guess or Guess())

        def when_guessed(work: Callable[[], None]) -> None:
            if not guess.done():
                guess.add_done_callback(lambda _: when_guessed(work))
            elif not guess.cancelled():
                work()

        def settle(reply: Reply) -> None:
            when_guessed(lambda: self._settle(text, case, terms, guess.result(), reply))

        def end() -> None:
            when_guessed(lambda: setattr(case, "is_over", True))

        if terms.is_audited:  # so it need not wait for the guess
            return Ticket(None, settle, end)
        try:
            ours = await asyncio.shield(guess)
        except asyncio.CancelledError:
            end()
            raise
        if not (terms.covers(ours) and proof.certificate) or self.prover.is_disputed(ours.value):
            return Ticket(None, settle, end)
        self.ledger.served(Drawn(terms.draw, text, ours.value, None, False))
        end()
        return Ticket(Reply(ours.said, state.form))

    def learn(self, text: str, reply: Reply, is_fair: bool = True) -> object:
        """Returns the reply's value."""
        self.ledger.paid(reply)
        self.ledger.keep(Answer(text, value := self.prover.read(reply), is_fair), self.prover.state.since)
        return value

    def hold_for_being_named(self) -> None:
        if not self._is_held:
            self.book.hold(True)
            self._is_held = True
            self.ledger.note(
                "It is held in shadow: a request named a reply, and the upstream has none of hive's."
            )

    async def run(self) -> None:
        """Until the job is forgotten."""
        async with asyncio.TaskGroup() as group:
            proving = group.create_task(self.prover.run())
            while self.book.exists:
                if self._is_held != self.book.is_held:
                    self._is_held = not self._is_held
                    self.ledger.note("It is held in shadow." if self._is_held else "It is released.")
                if self.ledger.has_changed:
                    await self.prover.save()
                await self.ledger.pause()
            proving.cancel()

    def _has_seen(self, text: str) -> bool:
        is_seen = (key := hash(text)) in self._seen
        self._seen[key] = None
        self._seen.move_to_end(key)
        if len(self._seen) > MOST_SEEN:
            self._seen.popitem(last=False)
        return is_seen

    def _from_store(self, known: Known) -> Guess:
        return Guess(said := self.prover.state.style.written(known.value), value_of(said), 1)

    async def _guess(self, guesser: Guesser, text: str, certificate: Certificate) -> Guess:
        try:
            async with asyncio.timeout(PATIENCE):
                guess = await guesser.guess(text)
        except Exception as error:  # the upstream can still answer
            self.prover.problem = f"A text could not be read ({type(error).__name__})."
            return Guess()
        certificate.count(guess.chance >= certificate.threshold)
        if guess.drift and guesser in self.prover.guessers.values():
            self.prover.withdraw("The inputs have drifted from those that the routine was proved on.")
        return guess

    def _settle(self, text: str, case: Case, terms: Terms, guess: Guess, reply: Reply) -> None:
        proof, is_covered, value = terms.proof, terms.covers(guess), self.learn(text, reply, terms.is_audited)
        # A call under the threshold always goes upstream, so it counts for as much as the audit's rate.
        is_sampled = is_covered and terms.is_audited
        weight = 1 if is_sampled else 0 if is_covered else terms.rate
        case.value, case.weight, case.is_over = value, weight, True
        if is_covered:
            self.prover.dispute(guess.value, value)
        if is_sampled:
            self.ledger.audited(Drawn(terms.draw, text, guess.value, value, True))
        is_watched = terms.certificate and proof.certificate and guess.chance
        if is_watched and proof.audit(guess.chance, agrees(guess.value, value), is_sampled):
            self.prover.withdraw("The audit has refuted the promise.")
