"""What a job makes of its answers: each first tests the routine on trial, and then trains the next."""

import asyncio
from collections import Counter, deque
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from pydantic import TypeAdapter

from hive.core.errors import brief
from hive.proxy.backlog import Backlog
from hive.proxy.fitter import FitRequest, Fitter
from hive.proxy.guessing import Guesser, Setup, SharedModels
from hive.proxy.ledger import Ledger
from hive.proxy.proof import Curve, Proof
from hive.proxy.records import Json, Reply
from hive.proxy.store import Book
from hive.proxy.values import Style, agrees, parts_of, style_of, value_of

RISK_OF_NEW, RISK_OF_REPEATS = 0.04, 0.01
FEWEST, GROWTH = 50, 0.2  # the new answers that a fit waits for, and their share of the examples
LATEST, FEWEST_STYLED = 100, 20  # answers, that show how the upstream writes
AT_ONCE = 50  # answers that are tested, before the audit's rate is set anew
AFTER_FAULT = 5  # seconds
FADING = 0.01  # the weight of the newest answer, in a share that is unusable
MOST_DISPUTED = 200
STORE = 0  # in place of a routine's number


@dataclass
class State:
    """What a restart goes on from."""

    setup: Setup
    new: Proof  # of a routine's answers to new texts
    repeats: Proof  # and of the store's, to texts that the upstream has answered
    style: Style
    form: Json  # the commonest among the upstream's latest replies
    styles: dict[int, Style] = field(default_factory=dict)  # of each routine, by its number
    n_fits: int = 0
    fitted_at: int = 0  # the number of the last answer when the latest fit began
    since: int = 0  # and of the first after the latest withdrawal
    disputed: list[int] = field(default_factory=list)  # parts that hive gave, and the upstream then did not


STATE = TypeAdapter(State)


class Prover:
    def __init__(self, book: Book, ledger: Ledger, shared: SharedModels, fitter: Fitter) -> None:
        self._book, self._ledger, self._shared, self._fitter = book, ledger, shared, fitter
        setup, stored = shared.setup, book.part("state")
        new, repeats = Proof(setup.precision, RISK_OF_NEW), Proof(setup.precision, RISK_OF_REPEATS)
        blank = State(setup, new, repeats, style_of([]), {})
        self.state = state = STATE.validate_json(stored) if stored else blank
        self.guessers, self.problem = dict[int, Guesser](), ""
        self._latest = deque[Reply](maxlen=LATEST)
        self.new, self.repeats = Backlog(), Backlog()
        self._unusable = self._unusable_if_sure = 0.0  # of all answers, and of those that a trial would serve
        for proof in (state.new, state.repeats):
            proof.precision = setup.precision
            proof.alert()  # a kill may have lost the last moments of the audit
        if replace(state.setup, threads=setup.threads) != setup:
            state.setup = setup
            self._start_again("The precision or the models were changed.")
        self._try_repeats()

    def read(self, reply: Reply) -> object:
        """Its value, if hive could have given it. It also shows how hive's own replies should look."""
        state, value = self.state, value_of(reply.said)
        if value is not None:
            self._latest.append(reply)
        if len(self._latest) >= FEWEST_STYLED:
            if not state.form:  # repeats may be proved before any fit
                self._take_style()
            [(usual, _)] = Counter(tuple(one.form.items()) for one in self._latest).most_common(1)
            state.form = dict(usual)
        if state.form and reply.form.get("tool") != state.form.get("tool"):
            value = None
        self._unusable += FADING * ((value is None) - self._unusable)
        return value

    def is_disputed(self, value: object) -> bool:
        return bool(self.state.disputed) and not parts_of(value).isdisjoint(self.state.disputed)

    def dispute(self, ours: object, theirs: object) -> None:
        """So a label that the upstream has dropped is not served while the audit slowly finds out."""
        parts = parts_of(ours)
        kept = [part for part in self.state.disputed if part not in parts]
        self.state.disputed = [*kept, *(parts - parts_of(theirs))][-MOST_DISPUTED:]

    def withdraw(self, why: str) -> None:
        """The answers so far no longer speak for the calls to come."""
        self._start_again(why)
        self.state.since, self.state.fitted_at = self._ledger.last + 1, self._ledger.last
        self._latest.clear()
        self._ledger.screen.forget_held()

    async def run(self) -> None:
        async with asyncio.TaskGroup() as fits:
            while True:
                if self._is_due:
                    fits.create_task(self._fit(self._next_request(), deepcopy(self.state.new)))
                try:
                    await self._open_routines()
                    if await self._test(self.state.new, self.new) | await self._test(
                        self.state.repeats, self.repeats
                    ):
                        continue
                except Exception as error:
                    self._start_again(f"A routine could not be used: {_said(error)}.")
                    await asyncio.sleep(AFTER_FAULT)
                await self._ledger.saved()

    async def save(self) -> None:
        self._describe()
        files = set(self._book.folder.glob("routine-*.safetensors"))
        unused = files - set(map(self._file, {*self._wanted, self.state.n_fits}))
        await self._ledger.save(STATE.dump_json(self.state).decode(), unused)

    def _start_again(self, why: str) -> None:
        state = self.state
        state.new.withdraw()
        state.repeats.withdraw()
        state.fitted_at, self.guessers = state.since, {}
        self._try_repeats()
        self._ledger.note(f"{why} Every call goes upstream until a new routine is proved.")

    def _take_style(self) -> None:
        self.state.style = style_of([str(one.said) for one in self._latest])

    def _try_repeats(self) -> None:
        proof = self.state.repeats
        curve = Curve([1], [1], [(1 - proof.precision) / 10], FEWEST)
        if not proof.certificate and (trial := proof.trial_for(STORE, curve)):
            proof.begin(trial)
            self.repeats.next = self.repeats.end

    @property
    def _is_fitting(self) -> bool:
        return self.new.kept is not None

    @property
    def _is_due(self) -> bool:
        state, ledger = self.state, self._ledger
        n_fitted = min(state.fitted_at - state.since, len(ledger))
        return not self._is_fitting and ledger.last_saved - state.fitted_at >= max(FEWEST, GROWTH * n_fitted)

    def _next_request(self) -> FitRequest:
        """It learns from the answers so far, and is tried on the calls that arrive from now on."""
        state, self.new.kept = self.state, self.new.end
        state.n_fits, state.fitted_at = state.n_fits + 1, self._ledger.last_saved
        if len(self._latest) >= FEWEST_STYLED:
            self._take_style()
        folder, file = self._book.folder, self._file(state.n_fits)
        read = self._shared.read_for(folder)
        return FitRequest(state.setup, folder, file, state.style, state.since, state.fitted_at, read)

    async def _fit(self, request: FitRequest, before: Proof) -> None:
        # A rehearsal has only usable answers. The others matter only if the routine would be sure of them.
        state, unusable = self.state, min(self._unusable, self._unusable_if_sure)
        try:
            fitted, self.problem = await self._fitter.fit(request), ""
        except Exception as error:
            self.problem = f"The last fit failed: {_said(error)}."
        else:
            if fitted.forgets:
                self._ledger.forget_before(request.since)
            trial = before.trial_for(state.n_fits, fitted.curve.spoilt(unusable))
            if trial and request.since == state.since:
                state.new.begin(trial)
                state.styles[trial.routine], self.new.next = request.style, self.new.kept or 0
        self.new.kept = None
        self._try_repeats()
        self._ledger.hurry()

    async def _test(self, proof: Proof, backlog: Backlog) -> bool:
        """With the answers that are due. Returns whether more may be."""
        trial, before = proof.trial, proof.certificate
        guesser = self.guessers.get(trial.routine) if trial else None
        for _ in range(AT_ONCE):
            if not (case := backlog.due()):
                break
            if not trial:
                continue
            guess = await guesser.guess(case.text, is_live=False) if guesser else case.guess
            if proof.trial is not trial:
                return True
            assert guess
            if guesser and guess.chance >= trial.curve.thresholds[-1]:
                self._unusable_if_sure += FADING * ((case.value is None) - self._unusable_if_sure)
            proof.test(guess.chance, agrees(guess.value, case.value), case.weight)
            self._ledger.has_changed, trial = True, proof.trial
            if (now := proof.certificate) and not (before and before.routine == now.routine):
                self._ledger.note(
                    f"Routine {now.routine} is proved." if now.routine else "Repeats are proved."
                )
                before = now
        proof.plan()
        return case is not None

    async def _open_routines(self) -> None:
        state, schema = self.state, self._book.about.schema
        while missing := self._wanted - self.guessers.keys():
            number = min(missing)
            opening = partial(Guesser, self._file(number), state.styles[number], schema, self._shared)
            self.guessers[number] = await asyncio.to_thread(opening)
        self.guessers = {number: one for number, one in self.guessers.items() if number in self._wanted}
        state.styles = {number: style for number, style in state.styles.items() if number in self._wanted}

    @property
    def _wanted(self) -> set[int]:
        """The routines that are certified or on trial."""
        return {one.routine for one in (self.state.new.certificate, self.state.new.trial) if one}

    def _file(self, number: int) -> Path:
        return self._book.folder / f"routine-{number}.safetensors"

    def _describe(self) -> None:
        state, status, new, said = self.state, self._ledger.status, self.state.new, []
        promise = f"At least {100 * new.precision:g}% of hive's answers agree with the upstream's."
        if new.certificate:
            said.append(f"{promise} It is sure enough of about {new.certificate.served:.0%} of new texts.")
        elif state.repeats.certificate:
            said.append(f"{promise} It answers only texts that the upstream has answered before.")
        if new.trial:
            said.append(f"Routine {new.trial.routine} is on trial, and {new.trial.progress:.0%} of the way.")
        elif self._is_fitting:
            said.append(f"Routine {state.n_fits} is being fitted.")
        elif not new.certificate:
            said.append(
                "No routine agrees often enough yet." if state.n_fits else "It is collecting answers."
            )
        is_serving = new.certificate or state.repeats.certificate
        status.stage = "serving" if is_serving else "proving" if new.trial else "learning"
        status.why, status.precision = " ".join(filter(None, [*said, self.problem])), new.precision


def _said(error: Exception) -> str:
    return brief(str(error) or repr(error)).rstrip(".")
