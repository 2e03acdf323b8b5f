"""One recurring job: who answers each call, and what the upstream's answers prove and teach.

A text that the upstream has answered is a repeat, and is answered from the store. Repeats have a proof of
their own, so that they cannot vouch for new texts. All of this runs on the event loop.
"""

import asyncio
import random
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from hive.core.errors import brief
from hive.proxy.ledger import Ledger
from hive.proxy.lessons import Lesson, School
from hive.proxy.proof import Certificate, Curve, Proof
from hive.proxy.pupil import Guess, Pupil, Senses, Setup
from hive.proxy.records import Answer, Drawn, Json, Reply
from hive.proxy.store import Book
from hive.proxy.values import Style, agrees, style_of, value_of

RISK_OF_NEW, RISK_OF_REPEATS = 0.04, 0.01
FEWEST, GROWTH = 50, 0.2  # the new answers that a fit waits for, and their share of the examples
LATEST, FEWEST_STYLED = 100, 20  # answers, that show how the upstream writes
PATIENCE = 5  # seconds that a call waits for a guess
AT_ONCE = 50  # answers that are tested, before the audit's rate is set anew
STORE = 0  # stands for a routine's number


@dataclass
class Progress:
    """What a restart goes on from."""

    setup: Setup
    new: Proof
    repeats: Proof
    style: Style
    form: Json
    styles: dict[int, Style] = field(default_factory=dict)  # of each routine, by its number
    n_fits: int = 0
    fitted_at: int = 0  # the number of the last answer when the latest fit began
    since: int = 0  # and of the first after the latest withdrawal
    is_named: bool = False  # a later request has named one of its replies


PROGRESS = TypeAdapter(Progress)


@dataclass
class Ticket:
    """One call, from its arrival to its answer."""

    local: Reply | None = None  # hive's own answer. With none, the call goes upstream
    settle: Callable[[Reply], None] = lambda _: None  # with the upstream's answer, if it gives one


class Job:
    def __init__(self, book: Book, senses: Senses, school: School) -> None:
        """It reads the store, so make it on another thread."""
        self.book, self.ledger, self._senses, self._school = book, Ledger(book), senses, school
        setup, stored = senses.setup, book.part("progress")
        new, repeats = Proof(setup.precision, RISK_OF_NEW), Proof(setup.precision, RISK_OF_REPEATS)
        blank = Progress(setup, new, repeats, style_of([]), {})
        self._own = PROGRESS.validate_json(stored) if stored != "{}" else blank
        self._pupils, self._latest = dict[int, Pupil](), deque[str](maxlen=LATEST)
        self._fitting: asyncio.Task[None] | None = None
        self._problem, self.is_held, self.about = "", book.is_held, book.about
        for proof in self._proofs:  # a kill may have lost the last moments of the audit
            proof.precision = setup.precision
            proof.alert()
        if replace(self._own.setup, threads=setup.threads) != setup:
            self._own.setup = setup
            self._start_again("The precision or the models were changed.")
        self._try_repeats()

    async def take(self, text: str, may_answer: bool) -> Ticket:
        own, known = self._own, self.ledger.called(text)
        proof = own.repeats if known else own.new
        proof.calls += 1
        if known and known.number < own.since:  # the routine may know it by heart, so it tests nothing
            return Ticket(settle=partial(self.learn, text, weight=0, is_fair=False))
        certificate = proof.certificate
        pupil = certificate and self._pupils.get(certificate.routine)
        is_able = certificate and (known or (pupil and not pupil.is_busy))
        stored = self._from_store(known) if known else None
        if not (certificate and is_able):
            return Ticket(settle=partial(self._settle, text, proof, None, stored, 1, 0))
        is_free = may_answer and not (self.is_held or own.is_named or self.ledger.problem)
        rate, draw = proof.rate if is_free else 1, random.random()
        settle = partial(self._settle, text, proof, certificate)
        if draw < rate and pupil:  # the call need not wait for the guess
            guessing = asyncio.ensure_future(self._guess(pupil, text))

            def when_guessed(reply: Reply) -> None:
                guessing.add_done_callback(
                    lambda _: guessing.cancelled() or settle(guessing.result(), rate, draw, reply)
                )

            return Ticket(settle=when_guessed)
        guess = await self._guess(pupil, text) if pupil else stored or Guess()
        if draw < rate or guess.chance < certificate.threshold or not proof.certificate:
            return Ticket(settle=partial(settle, guess, rate, draw))
        self.ledger.served(Drawn(draw, text, guess.value, None, False))
        return Ticket(Reply(guess.said, own.form))

    def learn(self, text: str, reply: Reply, weight: float = 1, is_fair: bool = True) -> None:
        """Keeps the upstream's answer to a text that is not a repeat."""
        self.ledger.keep(Answer(text, self._read(reply), weight, is_fair))

    def stop_serving(self) -> None:
        if not self._own.is_named:
            self._own.is_named = True
            self.ledger.note("A request named one of its replies, and the upstream would not know hive's.")

    async def run(self) -> None:
        """Until the job is forgotten."""
        try:
            async with asyncio.TaskGroup() as group:
                studying = group.create_task(self._study())
                while self.book.exists:
                    await self.ledger.pause()
                    if self.is_held != self.book.is_held:
                        self.is_held = not self.is_held
                        self.ledger.note("It is held in shadow." if self.is_held else "It is released.")
                    await self.save()
                studying.cancel()
        finally:
            if self._fitting:
                self._fitting.cancel()

    async def save(self) -> None:
        if self.ledger.has_changed:
            self._describe()
            files = set(self.book.folder.glob("routine-*.safetensors"))
            unused = files - set(map(self._file, {*self._wanted, self._own.n_fits}))
            trial, last = self._own.new.trial, self._own.fitted_at if self._is_fitting else self.ledger.last
            tested = min(trial.tested, last) if trial else last
            await self.ledger.save(PROGRESS.dump_json(self._own).decode(), unused, tested)

    @property
    def _proofs(self) -> tuple[Proof, Proof]:
        return self._own.new, self._own.repeats

    def _from_store(self, known: Answer) -> Guess:
        said = "" if known.value is None else self._own.style.written(known.value)
        return Guess(said, value := value_of(said), float(value is not None))

    async def _guess(self, pupil: Pupil, text: str) -> Guess:
        try:
            async with asyncio.timeout(PATIENCE):
                guess = await pupil.guess(text)
        except Exception as error:  # the upstream can still answer
            self._problem = f"A text could not be read: {brief(repr(error))}"
            return Guess()
        if guess.drift and pupil in self._pupils.values():
            self._withdraw("The inputs have drifted from those that the routine was proved on.")
        return guess

    def _settle(
        self,
        text: str,
        proof: Proof,
        certificate: Certificate | None,
        guess: Guess | None,
        rate: float,
        draw: float,
        reply: Reply,
    ) -> None:
        is_served = bool(certificate and guess and guess.chance >= certificate.threshold)
        weight, value = 1 if is_served or not certificate else rate, value_of(reply.said)
        if proof is self._own.new:
            self.learn(text, reply, weight, draw < rate)
        elif guess:
            self.ledger.correct(text, self._read(reply))
            self._test(proof, guess, value, weight)
        if guess and is_served:
            self.ledger.audited(Drawn(draw, text, guess.value, value, True))
        if not (certificate and guess and guess.chance and proof.certificate):
            return
        if proof.audit(guess.chance, agrees(guess.value, value), is_served):
            self._withdraw("The audit has refuted the promise.")

    def _read(self, reply: Reply) -> object:
        if (value := value_of(reply.said)) is not None:
            self._own.form = reply.form
            self._latest.append(str(reply.said))
            self.ledger.paid(reply)
        return value

    def _test(self, proof: Proof, guess: Guess, value: object, weight: float) -> None:
        before = proof.certificate
        proof.test(guess.chance, agrees(guess.value, value), weight)
        if (now := proof.certificate) and (not before or before.routine != now.routine):
            self.ledger.note(
                "Repeats are proved." if now.routine == STORE else f"Routine {now.routine} is proved."
            )

    def _withdraw(self, why: str) -> None:
        self._start_again(why)
        self._own.since = self.ledger.last + 1
        self._own.fitted_at = self.ledger.last
        self._latest.clear()

    def _start_again(self, why: str) -> None:
        for proof in self._proofs:
            proof.withdraw()
        self._own.fitted_at, self._pupils = self._own.since, {}
        self._try_repeats()
        self.ledger.note(f"{why} Every call goes upstream until a new routine is proved.")

    def _try_repeats(self) -> None:
        if not (proof := self._own.repeats).certificate:
            proof.offer(STORE, Curve([1], [1], [(1 - proof.precision) / 10], FEWEST), 0)

    async def _study(self) -> None:
        """Each answer first tests the routine on trial, and then trains the next."""
        while True:
            try:
                await self._open_routines()
                if self._is_due:
                    self._fitting = asyncio.create_task(self._fit())
                if await self._try_routine():
                    continue
            except Exception as error:  # a routine that cannot be opened is fitted again
                self._start_again(f"A routine could not be used: {brief(str(error)).rstrip('.')}.")
                await asyncio.sleep(PATIENCE)
            await self.ledger.saved()

    @property
    def _is_fitting(self) -> bool:
        return bool(self._fitting and not self._fitting.done())

    @property
    def _is_due(self) -> bool:
        n_new, n_fresh = self.ledger.last_saved - self._own.fitted_at, self._own.fitted_at - self._own.since
        return not self._is_fitting and n_new >= max(FEWEST, GROWTH * min(n_fresh, len(self.ledger)))

    async def _fit(self) -> None:
        own = self._own
        own.n_fits, own.fitted_at, since = own.n_fits + 1, self.ledger.last_saved, own.since
        if len(self._latest) >= FEWEST_STYLED:
            own.style = style_of(self._latest)
        lesson = Lesson(self._senses.setup, self.book.folder, self._file(own.n_fits), own.style, since)
        try:
            learnt, self._problem = await self._school.learnt(lesson), ""
        except Exception as error:
            self._problem = f"The last fit failed: {brief(str(error) or repr(error))}."
        else:
            if learnt.forgets:
                self.ledger.forget_before(since)
            if since == own.since and own.new.offer(
                own.n_fits, learnt.curve, max(learnt.last, own.fitted_at)
            ):
                own.styles[own.n_fits] = lesson.style
        self._try_repeats()
        self.ledger.hurry()

    async def _try_routine(self) -> bool:
        """Returns whether there was any answer to try it on."""
        proof = self._own.new
        if (
            not (trial := proof.trial)
            or trial.tested >= self.ledger.last_saved
            or trial.routine not in self._pupils
        ):
            return False
        pupil, last = self._pupils[trial.routine], self.ledger.last_saved
        answers = await asyncio.to_thread(self.book.answers, trial.tested, AT_ONCE)
        for answer in answers:
            guess = await pupil.guess(answer.text, is_live=False) if answer.weight else Guess()
            if proof.trial is not trial:
                return True
            trial.tested = answer.number
            self._test(proof, guess, answer.value, answer.weight)
        trial.tested = trial.tested if answers else last
        proof.plan()
        self.ledger.has_changed = True
        return True

    async def _open_routines(self) -> None:
        """Those that are certified or on trial."""
        own = self._own
        for number in self._wanted - self._pupils.keys():
            opening = partial(Pupil, self._file(number), own.styles[number], self.about.schema, self._senses)
            self._pupils[number] = await asyncio.to_thread(opening)
        self._pupils = {number: one for number, one in self._pupils.items() if number in self._wanted}
        own.styles = {number: style for number, style in own.styles.items() if number in self._wanted}

    @property
    def _wanted(self) -> set[int]:
        return {one.routine for one in (self._own.new.certificate, self._own.new.trial) if one}

    def _file(self, number: int) -> Path:
        return self.book.folder / f"routine-{number}.safetensors"

    def _describe(self) -> None:
        own, status, (new, repeats) = self._own, self.ledger.status, self._proofs
        promise = f"At least {100 * new.precision:g}% of hive's answers agree with the upstream's."
        status.precision, said = new.precision, []
        if new.certificate:
            said.append(f"{promise} It is sure enough of about {new.certificate.served:.0%} of new texts.")
        elif repeats.certificate:
            said.append(f"{promise} It answers only texts that the upstream has answered before.")
        if new.trial:
            said.append(f"Routine {new.trial.routine} is on trial, and {new.trial.progress:.0%} of the way.")
        elif not new.certificate:
            said.append("No routine agrees often enough yet." if own.n_fits else "It is collecting answers.")
        if own.is_named:
            said = ["Later requests name its replies, so the upstream answers every call."]
        is_serving = (new.certificate or repeats.certificate) and not own.is_named
        status.stage = "serving" if is_serving else "proving" if new.trial else "learning"
        status.why = " ".join(filter(None, [*said, self._problem]))
