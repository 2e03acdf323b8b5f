"""Where one task stands with a routine: the value that each slot has so far, and whether it may be served."""

import json
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from hive.core.records import Attempt, Field, Finding, Place, Report, Score, json_path
from hive.routine.arrays import Array
from hive.routine.consulting import Pick
from hive.routine.routine import NEVER, Routine
from hive.routine.slots import Offer, assembled, name_of

ENOUGH = 0.5  # where nothing is promised, a likelier answer goes to no tier above
UNLIKE = "the input is unlike every example"


class Held(NamedTuple):
    offer: Offer
    chance: float | None  # calibrated
    confidence: float | None
    doubt: str  # why it is not served, or ""
    is_final: bool = False  # it has met a certified bar, so no tier above was certified on such a row


@dataclass
class Standing:
    routine: Routine
    bars: Array  # of the tiers that are certified
    least: float  # the user's own `min_confidence`
    similar: Array
    _held: dict[int, Held] = field(default_factory=dict)
    # Whether the first tier found each slot absent. Values and absences each have their own certificate.
    _absent: list[bool] = field(default_factory=list)

    @property
    def _is_in_scope(self) -> bool:
        return self.routine.memory.likeness(self.similar) >= self.routine.memory.floor

    def wants(self, tier: int) -> bool:
        """Whether this tier or one above it could serve a slot, or it is there for its guess."""

        def is_open(number: int) -> bool:
            held = self._held.get(number)
            if self.routine.precision is None:
                return not held or bool(held.doubt) or (held.confidence or 0) < ENOUGH
            may_serve = tier >= len(self.bars) or self._bar(-1, number) < NEVER
            return may_serve and not (held and held.is_final)

        return self._is_in_scope and any(map(is_open, range(len(self.routine.slots))))

    def forget(self) -> None:
        self._held.clear()

    def judged(self, attempt: Attempt, picks: list[Pick]) -> Attempt:
        """A tier's attempt, with what the routine makes of it. It leads if it has the best answer so far."""
        routine, has_gained = self.routine, False
        self._absent = self._absent or [pick.offer.value is None and not routine.generates for pick in picks]
        fresh = [self._weighed(number, pick, attempt) for number, pick in enumerate(picks)]
        for number, new in enumerate(fresh):
            if (old := self._held.get(number)) is None or self._beats(new, old):
                self._held[number], has_gained = new, True
        attempt = replace(attempt, typicality=routine.memory.typicality(self.similar))
        if not (routine.generates or routine.has_labels):
            held = [self._held[number] for number in range(len(fresh))]
            return self._finished(self._with_fields(attempt, held), held, leads=True)
        if not attempt.clean:
            return attempt
        if routine.has_labels:
            leaf = fresh[0].offer.field(fresh[0].confidence)
            report = Report(name_of(leaf.value), leaf.value, checks_run=["label"], leaves={(): leaf})
            attempt = replace(attempt, draft=replace(attempt.draft, text=report.answer), report=report)
        return self._finished(attempt, fresh, has_gained)

    def _bar(self, tier: int, number: int) -> float:
        return float(self.bars[min(tier, len(self.bars) - 1), number, int(self._absent[number])])

    def _weighed(self, number: int, pick: Pick, attempt: Attempt) -> Held:
        (offer, chance), precision = pick, self.routine.precision
        if not self._is_in_scope:
            return Held(offer, None, 0.0, UNLIKE)
        if not offer.evidence:
            return Held(offer, None, 0.0, "it has two readings" if offer.span else "no value could be read")
        leaf = attempt.report.leaves.get(self.routine.slots[number].place)
        sure = chance if chance is not None else leaf.confidence if leaf else attempt.sureness
        bar = self._bar(attempt.tier, number)
        if precision and chance is None:
            return Held(offer, chance, sure, "this tier was not certified with the routine")
        if precision and bar == NEVER:
            return Held(offer, chance, sure, f"the examples do not yet certify {100 * precision:g}% for this")
        if precision and (offer.value is None) != self._absent[number]:
            return Held(offer, chance, sure, "the tiers differ on whether the text gives it")
        is_final, least = bool(precision) and (sure or 0) >= bar, max(bar, self.least)
        doubt = f"its confidence is {sure or 0:.3g}, under {least:.3g}" if (sure or 0) < least else ""
        return Held(offer, chance, sure, doubt, is_final)

    def _beats(self, new: Held, old: Held) -> bool:
        if new.is_final or old.is_final:
            return not old.is_final
        if not new.offer.evidence or (new.doubt and not old.doubt):
            return False
        if old.doubt and not new.doubt:
            return True
        if new.chance is None:  # the user has added this tier for what the others are unsure of
            return bool(old.doubt) or (old.confidence or 0) < ENOUGH
        return new.chance > (old.chance or 0)

    def _with_fields(self, attempt: Attempt, held: list[Held]) -> Attempt:
        slots = self.routine.slots
        guess = assembled(slots, (one.offer.value for one in held))
        value = assembled(slots, (None if one.doubt else one.offer.value for one in held))
        leaves: dict[Place, Field] = {
            slot.place: one.offer.field(one.confidence, bool(one.doubt))
            for slot, one in zip(slots, held, strict=True)
        }
        answer = json.dumps(value, ensure_ascii=False) if slots[0].place else name_of(value)
        checks_run = ["source"] if any(one.offer.span for one in held) else []
        report = Report(answer, value, checks_run=checks_run, leaves=leaves, guess=guess)
        draft = replace(attempt.draft, text=json.dumps(guess, ensure_ascii=False), truncated=False)
        return replace(attempt, draft=draft, report=report)

    def _finished(self, attempt: Attempt, held: list[Held], leads: bool) -> Attempt:
        report, doubts = attempt.report, []
        for slot, one in zip(self.routine.slots, held, strict=True):
            path = json_path(slot.place) if slot.place and self._is_in_scope else None
            if one.doubt:
                doubts.append(Finding("routine", f"{path}: {one.doubt}" if path else one.doubt, path=path))
        # Nulls alone would look like a text that gives nothing.
        is_withheld = bool(doubts) and all(one.doubt or one.offer.value is None for one in held)
        report = replace(report, doubts=[*report.doubts, *dict.fromkeys(doubts)], is_withheld=is_withheld)
        if is_withheld:
            guess = report.value if report.guess is None else report.guess
            report = replace(report, answer=attempt.text if report.guess else report.answer, guess=guess)
        counted = [one for one in held if is_withheld or not one.doubt]
        sure = [one.confidence for one in counted if one.confidence is not None]
        sureness = math.prod(sure) if sure else None
        is_calibrated = all(one.chance is not None for one in counted)
        score = Score(attempt.tier, sureness) if sureness is not None and is_calibrated else None
        return replace(attempt, report=report, score=score, sureness=sureness, is_composed=True, leads=leads)
