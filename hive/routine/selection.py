"""Keeps one task's candidates, puts them to the policy, and words its decision as an attempt."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from hive.core.records import Attempt, Finding, Place, Report, Score, changed, json_path
from hive.core.task import Task
from hive.routine import lists, policy
from hive.routine.calibration import Pick
from hive.routine.fields import FieldSpec, Offer, assembled, name_of
from hive.routine.framing import mark, text_of
from hive.routine.policy import NEVER, Candidates, Ruling, Thresholds
from hive.routine.routine import Reading, Routine

ENOUGH = 0.5  # where nothing is promised, a likelier answer goes to no tier above
DISPUTED = "the examples give this same text different answers"


class Candidate(NamedTuple):
    """One rung's candidate for one field."""

    offer: Offer
    chance: float | None = None  # calibrated
    confidence: float | None = 0.0
    doubt: str = ""  # why it is not served
    is_sound: bool = False  # it was read without a fault, from an input that is in scope
    place: Place = ()  # in the answer


class Selection:
    def __init__(
        self, routine: Routine, task: Task, reading: Reading, thresholds: Thresholds, least: float
    ) -> None:
        """`least` is the user's `min_confidence`."""
        self._routine, self._thresholds, self._least = routine, thresholds, least
        self._doubt, self._typicality = reading.doubt, reading.typicality
        own = mark(text_of(task)) if routine.has_disputes else None
        self._barred = [DISPUTED if own in field.disputed else reading.doubt for field in routine.fields]
        self._rungs: list[list[Candidate]] = []

    def wants(self, is_certified: bool) -> bool:
        """Whether to ask the next rung. One that was not certified is there for its guess."""
        if not self._rungs:
            return True
        if self._routine.precision:
            is_open = self._ruling.climbs if is_certified else [not is_met for is_met in self._ruling.is_met]
        else:
            is_open = [not _is_enough(one) for one in self._chosen()]
        return any(own and not barred for own, barred in zip(is_open, self._barred, strict=True))

    def forget(self) -> None:
        """The user's own checks have refused what would be served."""
        self._rungs = [
            [Candidate(one.offer, doubt="it failed a check") for one in rung] for rung in self._rungs
        ]
        self._decide()

    def judged(self, attempt: Attempt, picks: list[Pick], ruling: Ruling | None = None) -> Attempt:
        """A rung's attempt, with what the routine makes of it. It leads if it has the best answer so far.

        `ruling` is the policy's on these picks, if a batch has had it made already.
        """
        routine = self._routine
        fresh = [self._candidate(number, pick, attempt) for number, pick in enumerate(picks)]
        self._rungs.append(fresh)
        if ruling and not any(self._barred):
            self._ruling = ruling
        else:
            self._decide()
        for number, one in enumerate(fresh):
            if doubt := not one.doubt and self._shortfall(number, one, self._ruling.meets[number]):
                fresh[number] = one._replace(doubt=doubt)
        chosen = self._chosen()
        if not (routine.generates or routine.has_labels):
            held = [self._leaves(number, one, attempt) for number, one in enumerate(chosen)]
            return self._finished(self._with_fields(attempt, held), [*chain(*held)], leads=True)
        if not attempt.clean:
            return changed(attempt, typicality=self._typicality)
        if routine.has_labels:
            leaf = fresh[0].offer.field(fresh[0].confidence)
            report = Report(name_of(leaf.value), leaf.value, checks_run=["label"], leaves={(): leaf})
            attempt = changed(attempt, draft=changed(attempt.draft, text=report.answer), report=report)
        return self._finished(attempt, fresh, leads=chosen[0] is fresh[0])

    def _candidate(self, number: int, pick: Pick, attempt: Attempt) -> Candidate:
        (offer, chance), field = pick, self._routine.fields[number]
        if barred := self._barred[number]:
            return Candidate(offer, doubt=barred)
        if not offer.evidence or chance == 0:
            return Candidate(offer, doubt="it has two readings" if offer.span else "no value could be read")
        if chance is None:
            leaf = attempt.report.leaves.get(field.place)
            return Candidate(offer, None, leaf.confidence if leaf else attempt.sureness, is_sound=True)
        # The likeliest of k labels has a chance of 1 in k at least.
        return Candidate(
            offer, chance, max(chance, 1 / len(field.labels) if offer.rivals else 0), is_sound=True
        )

    def _decide(self) -> None:
        routine = self._routine
        cells = [
            [
                (
                    one.chance or 0,
                    one.offer.value is None and not routine.generates,
                    field.choice(one.offer.value),
                )
                for field, one in zip(routine.fields, rung, strict=True)
            ]
            for rung in self._rungs[: len(self._thresholds.claims)]
        ]
        chances, absent, choices = np.moveaxis(np.array([cells]), -1, 0)
        candidates = Candidates(chances, absent.astype(bool), choices.astype(int))
        [self._ruling] = policy.decide(candidates, self._thresholds).by_row()

    def _shortfall(self, number: int, one: Candidate, meets: bool) -> str:
        """In words, why the latest candidate for a field is not served."""
        precision, needed = self._routine.precision, self._least
        if one.chance is None and precision:
            return "this tier was not certified with the routine"
        if one.chance is not None and not meets:
            threshold = self._ruling.needed[number]
            if threshold >= NEVER and precision:
                return f"the examples do not yet certify {100 * precision:g}% for this"
            if threshold >= NEVER:
                return "on the examples, it was no better than the commonest answer"
            if precision and one.chance >= threshold:
                return "the tiers differ on whether the text gives it"
            needed = max(threshold, needed)
        if (sure := one.confidence or 0) < needed:
            return f"its confidence is {sure:.3g}, under {needed:.3g}"
        return "it is no likelier than another label" if (one.chance or sure) < needed else ""

    def _chosen(self) -> list[Candidate]:
        """For each field, the candidate that the policy took, or else the best guess."""
        if len(self._rungs) == 1:
            return self._rungs[0]
        ruling, is_promised = self._ruling, bool(self._routine.precision)
        return [
            own[ruling.rung[number]] if is_promised and ruling.is_met[number] else _best_guess(own)
            for number, own in enumerate(zip(*self._rungs, strict=True))
        ]

    def _leaves(self, number: int, one: Candidate, attempt: Attempt) -> list[Candidate]:
        """A field's candidate, in its place. A list has one for each item, held to the first's threshold."""
        field = self._routine.fields[number]
        if not field.is_list or one.offer.value is None:
            return [one._replace(place=field.place)]
        items, needed = [one], self._ruling.needed[number]
        for pick in self._routine.rungs[0].calibration.item_picks(number, one.offer.more):
            item = self._candidate(number, pick, attempt)
            doubt = item.doubt or self._shortfall(number, item, (pick.chance or 0) >= needed) or one.doubt
            items.append(item._replace(doubt=doubt))
        items.sort(key=lambda item: lists.rank(field, item.offer))
        return [item._replace(place=(*field.place, n)) for n, item in enumerate(items)]

    def _with_fields(self, attempt: Attempt, held: list[list[Candidate]]) -> Attempt:
        """`held` has each field's leaves."""
        fields = self._routine.fields
        guess = assembled(fields, map(_value_of, fields, held))
        value = assembled(fields, map(_value_of, fields, ([c for c in own if not c.doubt] for own in held)))
        leaves = {one.place: one.offer.field(one.confidence, bool(one.doubt)) for one in chain(*held)}
        for field in fields:
            if field.is_list and field.place in leaves:
                leaves[field.place] = replace(leaves[field.place], value=[])
        answer = json.dumps(value, ensure_ascii=False) if fields[0].place else name_of(value)
        checks_run = ["source"] if any(leaf.span for leaf in leaves.values()) else []
        report = Report(answer, value, checks_run=checks_run, leaves=leaves, guess=guess)
        draft = replace(attempt.draft, text=json.dumps(guess, ensure_ascii=False), truncated=False)
        return replace(attempt, draft=draft, report=report)

    def _finished(self, attempt: Attempt, held: list[Candidate], leads: bool) -> Attempt:
        report, counted = attempt.report, [one for one in held if not one.doubt]
        if len(counted) < len(held):
            report = self._with_doubts(attempt, held, is_any_sure=bool(counted))
            counted = held if report.is_withheld else counted
        elif report.is_withheld:
            report = changed(report, is_withheld=False)
        sure = [one.confidence for one in counted if one.confidence is not None]
        sureness = math.prod(sure) if sure else None
        is_calibrated = None not in [one.chance for one in counted]
        score = Score(attempt.tier, sureness) if sureness is not None and is_calibrated else None
        judgement = {"score": score, "sureness": sureness, "typicality": self._typicality, "leads": leads}
        return changed(attempt, report=report, is_composed=True, **judgement)

    def _with_doubts(self, attempt: Attempt, held: list[Candidate], is_any_sure: bool) -> Report:
        report, doubts = attempt.report, []
        for one in held:
            path = json_path(one.place) if one.place and not self._doubt else None
            if one.doubt:
                doubts.append(Finding("routine", f"{path}: {one.doubt}" if path else one.doubt, path=path))
        report = changed(report, doubts=[*report.doubts, *dict.fromkeys(doubts)], is_withheld=False)
        cells = [(not one.doubt, one.offer.value is None) for one in held]
        if is_any_sure and policy.together(*np.array(cells).T).any():
            return report
        guess = report.value if report.guess is None else report.guess
        return changed(
            report, answer=attempt.text if report.guess else report.answer, guess=guess, is_withheld=True
        )


def _value_of(field: FieldSpec, leaves: list[Candidate]) -> Any:
    values = [one.offer.value for one in leaves if one.offer.value is not None]
    return values if field.is_list else next(iter(values), None)


def _is_enough(one: Candidate) -> bool:
    return not one.doubt and (one.chance or one.confidence or 0) >= ENOUGH


def _best_guess(candidates: Sequence[Candidate]) -> Candidate:
    """A tier that was not calibrated was added by the user for what the others are unsure of."""
    best, *others = candidates
    for one in others:
        is_better = not _is_enough(best) if one.chance is None else one.chance > (best.chance or 0)
        if one.is_sound and (not one.doubt, is_better) > (not best.doubt, False):
            best = one
    return best
