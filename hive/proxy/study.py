"""What a job makes of its answers: each first tests the routine on trial, and then trains the next."""

import asyncio
from collections import deque
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from hive.core.errors import brief
from hive.proxy.ledger import Ledger
from hive.proxy.lessons import Lesson, School
from hive.proxy.proof import Curve, Proof
from hive.proxy.pupil import Guess, Pupil, Senses, Setup
from hive.proxy.records import Json, Reply
from hive.proxy.store import Book
from hive.proxy.values import Style, agrees, style_of, value_of

RISK_OF_NEW, RISK_OF_REPEATS = 0.04, 0.01
FEWEST, GROWTH = 50, 0.2  # the new answers that a fit waits for, and their share of the examples
LATEST, FEWEST_STYLED = 100, 20  # answers, that show how the upstream writes
AT_ONCE = 50  # answers that are tested, before the audit's rate is set anew
AFTER_FAULT = 5  # seconds
STORE = 0  # in place of a routine's number


@dataclass
class Progress:
    """What a restart goes on from."""

    setup: Setup
    new: Proof  # of a routine's answers to new texts
    repeats: Proof  # and of the store's, to texts that the upstream has answered
    style: Style
    form: Json  # of the upstream's latest reply
    styles: dict[int, Style] = field(default_factory=dict)  # of each routine, by its number
    n_fits: int = 0
    fitted_at: int = 0  # the number of the last answer when the latest fit began
    since: int = 0  # and of the first after the latest withdrawal
    is_named: bool = False  # a later request has named one of its replies


PROGRESS = TypeAdapter(Progress)


class Study:
    def __init__(self, book: Book, ledger: Ledger, senses: Senses, school: School) -> None:
        self._book, self._ledger, self._senses, self._school = book, ledger, senses, school
        setup, stored = senses.setup, book.part("progress")
        new, repeats = Proof(setup.precision, RISK_OF_NEW), Proof(setup.precision, RISK_OF_REPEATS)
        blank = Progress(setup, new, repeats, style_of([]), {})
        self.progress = own = PROGRESS.validate_json(stored) if stored else blank
        self.pupils, self.problem = dict[int, Pupil](), ""
        self._latest, self._is_fitting = deque[str](maxlen=LATEST), False
        for proof in (own.new, own.repeats):
            proof.precision = setup.precision
            proof.alert()  # a kill may have lost the last moments of the audit
        if replace(own.setup, threads=setup.threads) != setup:
            own.setup = setup
            self._start_again("The precision or the models were changed.")
        self._try_repeats()

    def read(self, reply: Reply) -> object:
        """Its value. It also shows how hive's own replies should look."""
        if (value := value_of(reply.said)) is not None:
            self.progress.form = reply.form
            self._latest.append(str(reply.said))
        return value

    def test(self, proof: Proof, guess: Guess, value: object, weight: float) -> None:
        before = proof.certificate
        proof.test(guess.chance, agrees(guess.value, value), weight)
        if (now := proof.certificate) and (not before or before.routine != now.routine):
            self._ledger.note(f"Routine {now.routine} is proved." if now.routine else "Repeats are proved.")

    def withdraw(self, why: str) -> None:
        """The answers so far no longer speak for the calls to come."""
        self._start_again(why)
        self.progress.since, self.progress.fitted_at = self._ledger.last + 1, self._ledger.last
        self._latest.clear()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as fits:
            while True:
                try:
                    await self._open_routines()
                    if self._is_due:
                        fits.create_task(self._fit(self._next_lesson()))
                    if await self._try_routine():
                        continue
                except Exception as error:
                    self._start_again(f"A routine could not be used: {_said(error)}.")
                    await asyncio.sleep(AFTER_FAULT)
                await self._ledger.saved()

    async def save(self) -> None:
        own, trial, ledger = self.progress, self.progress.new.trial, self._ledger
        self._describe()
        files = set(self._book.folder.glob("routine-*.safetensors"))
        unused = files - set(map(self._file, {*self._wanted, own.n_fits}))
        last = own.fitted_at if self._is_fitting else ledger.last
        await ledger.save(
            PROGRESS.dump_json(own).decode(), unused, min(trial.tested, last) if trial else last
        )

    def _start_again(self, why: str) -> None:
        own = self.progress
        own.new.withdraw()
        own.repeats.withdraw()
        own.fitted_at, self.pupils = own.since, {}
        self._try_repeats()
        self._ledger.note(f"{why} Every call goes upstream until a new routine is proved.")

    def _try_repeats(self) -> None:
        if not (proof := self.progress.repeats).certificate:
            proof.offer(STORE, Curve([1], [1], [(1 - proof.precision) / 10], FEWEST), 0)

    @property
    def _is_due(self) -> bool:
        own, ledger = self.progress, self._ledger
        n_fitted = min(own.fitted_at - own.since, len(ledger))
        return not self._is_fitting and ledger.last_saved - own.fitted_at >= max(FEWEST, GROWTH * n_fitted)

    def _next_lesson(self) -> Lesson:
        own, self._is_fitting = self.progress, True
        own.n_fits, own.fitted_at = own.n_fits + 1, self._ledger.last_saved
        if len(self._latest) >= FEWEST_STYLED:
            own.style = style_of(self._latest)
        return Lesson(own.setup, self._book.folder, self._file(own.n_fits), own.style, own.since)

    async def _fit(self, lesson: Lesson) -> None:
        own = self.progress
        try:
            learnt, self.problem = await self._school.learnt(lesson), ""
        except Exception as error:
            self.problem = f"The last fit failed: {_said(error)}."
        else:
            if learnt.forgets:
                self._ledger.forget_before(lesson.since)
            fitted_on = max(learnt.last, own.fitted_at)
            if lesson.since == own.since and own.new.offer(own.n_fits, learnt.curve, fitted_on):
                own.styles[own.n_fits] = lesson.style
        self._is_fitting = False
        self._try_repeats()
        self._ledger.hurry()

    async def _try_routine(self) -> bool:
        """Returns whether there was any answer to try it on."""
        proof, last = self.progress.new, self._ledger.last_saved
        if not ((trial := proof.trial) and trial.tested < last and (pupil := self.pupils.get(trial.routine))):
            return False
        answers = await asyncio.to_thread(self._book.answers, trial.tested, AT_ONCE)
        for answer in answers:
            guess = await pupil.guess(answer.text, is_live=False) if answer.weight else Guess()
            if proof.trial is not trial:
                return True
            trial.tested = answer.number
            self.test(proof, guess, answer.value, answer.weight)
        trial.tested = trial.tested if answers else last
        proof.plan()
        self._ledger.has_changed = True
        return True

    async def _open_routines(self) -> None:
        own, schema = self.progress, self._book.about.schema
        for number in self._wanted - self.pupils.keys():
            opening = partial(Pupil, self._file(number), own.styles[number], schema, self._senses)
            self.pupils[number] = await asyncio.to_thread(opening)
        self.pupils = {number: one for number, one in self.pupils.items() if number in self._wanted}
        own.styles = {number: style for number, style in own.styles.items() if number in self._wanted}

    @property
    def _wanted(self) -> set[int]:
        """The routines that are certified or on trial."""
        return {one.routine for one in (self.progress.new.certificate, self.progress.new.trial) if one}

    def _file(self, number: int) -> Path:
        return self._book.folder / f"routine-{number}.safetensors"

    def _describe(self) -> None:
        own, status, new, said = self.progress, self._ledger.status, self.progress.new, []
        promise = f"At least {100 * new.precision:g}% of hive's answers agree with the upstream's."
        if new.certificate:
            said.append(f"{promise} It is sure enough of about {new.certificate.served:.0%} of new texts.")
        elif own.repeats.certificate:
            said.append(f"{promise} It answers only texts that the upstream has answered before.")
        if new.trial:
            said.append(f"Routine {new.trial.routine} is on trial, and {new.trial.progress:.0%} of the way.")
        elif self._is_fitting:
            said.append(f"Routine {own.n_fits} is being fitted.")
        elif not new.certificate:
            said.append("No routine agrees often enough yet." if own.n_fits else "It is collecting answers.")
        if own.is_named:
            said = ["Later requests name its replies, so the upstream answers every call."]
        is_serving = (new.certificate or own.repeats.certificate) and not own.is_named
        status.stage = "serving" if is_serving else "proving" if new.trial else "learning"
        status.why, status.precision = " ".join(filter(None, [*said, self.problem])), new.precision


def _said(error: Exception) -> str:
    return brief(str(error) or repr(error)).rstrip(".")
