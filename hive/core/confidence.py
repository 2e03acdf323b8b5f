"""One number for how far to trust an answer, with nothing fitted. It ranks answers, and is no probability."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from hive.core.records import Attempt

WITNESS = 0.5  # what passed tests count for, and another way of solving that is of one mind


def answers(attempts: Sequence[Attempt]) -> dict[int, int]:
    """The votes for each answer that may be served, by the place where it was first given.

    These are the clean answers of the last tier that gave one. Short ones count only if it has no other.
    """
    clean = {place: attempt for place, attempt in enumerate(attempts) if attempt.clean}
    clean = {place: attempt for place, attempt in clean.items() if attempt.tier == clean[max(clean)].tier}
    clean = {place: attempt for place, attempt in clean.items() if not attempt.is_short} or clean
    votes = Counter[int]()
    for place, attempt in clean.items():
        votes[next((first for first in votes if clean[first].agrees_with(attempt)), place)] += 1
    return votes


def leader(attempts: Sequence[Attempt]) -> int | None:
    """The place of the answer with the most confidence."""
    return max(answers(attempts), key=lambda place: confidence(attempts[place], attempts) or 0, default=None)


def confidence(answer: Attempt, attempts: Sequence[Attempt]) -> float | None:
    """A head's probability if there is one. Else each way of solving that led here removes some doubt."""
    if answer.p_correct is not None:
        return answer.p_correct
    if answer.stage == "cache":
        return answer.sureness
    ways = defaultdict(list)
    for attempt in attempts:
        ways[attempt.tier, attempt.is_short].append(attempt)
    own = _support(answer, ways.pop((answer.tier, answer.is_short), [answer]))
    evidence = [] if own is None else [own]
    for drafts in ways.values():
        if agreeing := sum(draft.weight for draft in drafts if draft.clean and draft.agrees_with(answer)):
            share = agreeing / sum(draft.weight for draft in drafts if draft.clean)
            evidence.append(max(_support(answer, drafts) or 0, WITNESS * share))
    if answer.report.is_tested or answer.report.verified:
        evidence.append(WITNESS)
    if len(evidence) < 2:  # and so a tiny one is not rounded away
        return evidence[0] if evidence else None
    return 1 - math.prod(1 - support for support in evidence)


def _support(answer: Attempt, drafts: list[Attempt]) -> float | None:
    """Short drafts are few enough to add up their probabilities. Whole ones vote, and tokens break ties."""
    agreeing = [draft for draft in drafts if draft.clean and draft.agrees_with(answer)]
    sure = [draft.sureness for draft in agreeing if draft.sureness is not None]
    if sure and drafts[0].is_short:
        return min(sum(draft.weight for draft in agreeing), 1)
    tries = 1 + sum(draft.stage == "sample" for draft in drafts)  # a repair takes the place of what it mends
    if not sure and tries == 1:
        return None
    return (min(len(agreeing), tries) - 1 + max(sure, default=WITNESS)) / tries
