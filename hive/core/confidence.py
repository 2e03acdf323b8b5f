"""One number for how far to trust an answer. Unless a judge gave it, it only ranks, and is no probability."""

from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from statistics import fmean

from hive.core.records import Attempt

AGREEMENT_WEIGHT = 0.5  # the credit for passed tests, or for another method that agrees


def answers(attempts: Sequence[Attempt]) -> dict[int, int]:
    """The votes for each clean answer of the highest tier that has one, by where it was first given.

    Where a judge has read them, the draft that it trusts most stands for an answer instead.
    A short draft that was followed by one at length had too little confidence, so it has no vote.
    """
    clean: dict[int, Attempt] = {}
    for place, attempt in enumerate(attempts):
        if clean and not attempt.is_short:
            clean = {n: earlier for n, earlier in clean.items() if not earlier.is_short}
        if attempt.clean:
            clean[place] = attempt
    if len(clean) < 2:
        return dict.fromkeys(clean, 1)
    top, votes = max(attempt.tier for attempt in clean.values()), dict[int, int]()
    for place, attempt in clean.items():
        if attempt.tier == top:
            first = next((first for first in votes if clean[first].agrees_with(attempt)), place)
            best = place if (attempt.p_correct or 0) > (clean[first].p_correct or 0) else first
            votes = {best if own == first else own: n for own, n in votes.items()}
            votes[best] = votes.get(best, 0) + 1
    return votes


def leader(attempts: Sequence[Attempt], least: float = 0) -> int | None:
    """The place of the highest tier's most confident answer, or of another if only that has the `least`."""

    def confidence_at(place: int | None) -> float:
        return 0 if place is None else confidence(attempts[place], attempts) or 0

    if led := [place for place, attempt in enumerate(attempts) if attempt.leads]:
        return led[-1] if attempts[led[-1]].clean else None
    best = max(answers(attempts), key=confidence_at, default=None)
    if not least or confidence_at(best) >= least or (best is not None and attempts[best].report.is_tested):
        return best
    other = max((n for n, attempt in enumerate(attempts) if attempt.clean), key=confidence_at, default=None)
    return other if confidence_at(other) >= least else best


def confidence(answer: Attempt, attempts: Sequence[Attempt]) -> float | None:
    """A calibrated probability if there is one. Else each method that gave this answer removes some doubt."""
    if answer.p_correct is not None:
        return chance(answer, attempts)
    if answer.stage == "cache":
        return answer.sureness
    ways = defaultdict(list)
    for attempt in [answer] if answer.is_composed else attempts:
        ways[attempt.tier, attempt.is_short].append(attempt)
    own = _support(answer, ways.pop((answer.tier, answer.is_short), [answer]))
    evidence = [] if own is None else [own]
    for drafts in ways.values():
        if agreeing := sum(draft.weight for draft in drafts if draft.clean and draft.agrees_with(answer)):
            share = agreeing / sum(draft.weight for draft in drafts if draft.clean)
            is_same_way = answer.is_short and drafts[0].is_short  # the same examples mislead both tiers
            credit = 0 if is_same_way else AGREEMENT_WEIGHT * share
            evidence.append(max(_support(answer, drafts) or 0, credit))
    if answer.report.is_tested:
        evidence.append(AGREEMENT_WEIGHT)
    if not evidence:
        return AGREEMENT_WEIGHT if answer.report.verified else None
    total = reduce(lambda sure, more: sure + (1 - sure) * more, evidence)
    # A user's check may pass nearly anything, so it only doubles the odds.
    return 2 * total / (1 + total) if answer.report.verified and not answer.report.is_tested else total


def chance(answer: Attempt, attempts: Sequence[Attempt]) -> float | None:
    """The mean of its judge's chances over a first draft and its samples. Another answer counts as 0.

    The highest alone would flatter the answer that was picked for having it. But where two answers that
    differ may both be right, as programs may, each keeps its own.
    """
    read = [one for one in attempts if one.tier == answer.tier and one.p_correct is not None]
    if answer.canonical is None or answer.p_correct is None or all(one.stage != "sample" for one in read):
        return answer.p_correct
    return fmean((one.p_correct or 0) * one.agrees_with(answer) for one in read)


def shortfall(sure: float | None, least: float) -> str:
    """In words, with as many digits as it takes to show that it is less."""
    if sure is None:
        return f"nothing shows its confidence, and {least:g} is asked for"
    shown = next((text for digits in range(2, 17) if float(text := f"{sure:.{digits}g}") < least), sure)
    return f"its confidence is {shown}, and {least:g} is asked for"


def _support(answer: Attempt, drafts: list[Attempt]) -> float | None:
    """Short drafts are few enough to add up their probabilities. Whole ones vote, and tokens break ties."""
    agreeing = [draft for draft in drafts if draft.clean and draft.agrees_with(answer)]
    sure = [draft.sureness for draft in agreeing if draft.sureness is not None]
    if sure and drafts[0].is_short:
        return min(sum(draft.weight for draft in agreeing), 1)
    tries = 1 + sum(draft.stage == "sample" for draft in drafts)  # a repair takes the place of what it mends
    if not sure and tries == 1:
        return None
    return (min(len(agreeing), tries) - 1 + max(sure, default=AGREEMENT_WEIGHT)) / tries
