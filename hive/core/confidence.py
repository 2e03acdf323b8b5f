"""One number for how far to trust an answer, with nothing fitted. It ranks answers, and is no probability."""

import math
from collections import defaultdict
from collections.abc import Sequence

from hive.core.records import Attempt

WITNESS = 0.5  # what passed tests count for, and another way of solving that is of one mind


def standings(attempts: Sequence[Attempt]) -> dict[int, float]:
    """The weight behind each answer of the last tier that gave a clean one, by where it was first given."""
    clean = {place: attempt for place, attempt in enumerate(attempts) if attempt.clean}
    weights: dict[int, float] = {}
    for place, attempt in clean.items():
        if attempt.tier == clean[max(clean)].tier:
            first = next((other for other in weights if clean[other].agrees_with(attempt)), place)
            weights[first] = weights.get(first, 0) + attempt.weight
    return weights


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
        votes = standings(drafts)
        if any(votes.values()) and drafts[max(votes, key=votes.__getitem__)].agrees_with(answer):
            share = max(votes.values()) / sum(votes.values())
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
