"""Sets the thresholds of a ladder's top rung, by replaying the policy. Those below it stay as they are."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from hive.core.records import json_path
from hive.offline.learner import certificate, labels
from hive.offline.learner.certificate import RISK, Answers, Certifier, Claim
from hive.offline.learner.trials import Trials
from hive.offline.ranking import Array
from hive.routine.fields import FieldSpec, n_choices
from hive.routine.policy import NEVER, NULL, VALUE, Thresholds

RISK_ABOVE = 0.01  # for each rung but the first, which has spent the rest


class Traffic(NamedTuple):
    """Rows that stand for all the examples. The certificate counts a large group once, but use does not."""

    trials: Trials
    weights: Array
    groups: Array

    def passed(self, thresholds: list[float], answers: Answers, certifier: Certifier) -> list[float]:
        def holds(threshold: float) -> bool:
            counted, is_wrong = answers.rows(threshold)
            return certifier.holds_in_groups(self.weights * counted, is_wrong, self.groups)

        return list(takewhile(holds, thresholds))


class Evidence(NamedTuple):
    trained: Trials  # each text that trains, scored without its group
    rehearsal: Trials  # one row of each of their groups
    held_out: Trials
    traffic: Sequence[Traffic] = ()  # where the examples have groups or repeats


class Promise(NamedTuple):
    fields: Sequence[FieldSpec]
    precision: float | None
    recalls: Mapping[int, float] = {}  # by a label's place
    risk: float = RISK
    unlearnt: Sequence[int] = ()  # the lists that are known to be no better than one answer for every text
    by_luck: float = 1  # as in `labels.own_thresholds`

    def certifiers(self, is_above: bool = False) -> Iterator[tuple[int, int, Certifier]]:
        """A field that is mostly null would seem right whatever its values, so each is held apart."""
        risk = RISK_ABOVE if is_above else self.risk
        for claim in (VALUE, NULL) if self.precision else ():
            for number, field in enumerate(self.fields):
                if claim == VALUE or field.is_optional:
                    yield number, claim, Certifier(self.precision or 0, risk / (1 + field.is_optional))

    def tests(
        self, trials: Trials, thresholds: Thresholds, field: int, claim: int, certifier: Certifier
    ) -> list[tuple[Certifier, Answers]]:
        """All that one threshold must pass: the precision, and then each recall."""
        answers = trials.answers(thresholds, field, claim)
        return [(certifier, answers)] + [
            (Certifier(recall, certifier.risk), answers._replace(among=trials.keys[:, field] == label))
            for label, recall in self.recalls.items()
        ]

    def claims(self, evidence: Evidence, *which: Any) -> list[Claim]:
        """`which` is as for `tests`."""
        rehearsed, held_out = (self.tests(part, *which) for part in (evidence.rehearsal, evidence.held_out))
        return [Claim(*first, second[1]) for first, second in zip(rehearsed, held_out, strict=True)]

    def broken(self, held_out: Trials, thresholds: Thresholds, groups: Array | None = None) -> Iterator[str]:
        """Each claim that serves without a certificate. `groups` are for rows that are not independent."""
        for field, claim, certifier in self.certifiers():
            if ((each := thresholds.claims[:, field, claim]) == NEVER).all():
                continue
            for own, answers in self.tests(held_out, thresholds, field, claim, certifier):
                n, wrong = answers.at(each[-1])
                counted, is_wrong = answers.rows(each[-1])
                if not (
                    own.holds(n, wrong)
                    if groups is None
                    else own.holds_in_groups(1.0 * counted, is_wrong, groups)
                ):
                    path = json_path(self.fields[field].place)
                    yield f"{wrong} wrong of {n} at {path} do not certify {own.precision}"


def needs(
    promise: Promise, evidence: Evidence, thresholds: Thresholds, n: int, held_out_of: Callable[[int], float]
) -> dict[tuple[int, int], int]:
    """For each field and claim that no rung serves, the examples to add to `n`."""

    def scale_at(total: int) -> float:
        return held_out_of(total) / max(len(evidence.rehearsal), 1)

    return {
        (field, claim): max(
            one.needs(max(n, 1), scale_at, certificate.thresholds_for(certifier.precision))
            for one in promise.claims(evidence, thresholds, field, claim, certifier)
        )
        for field, claim, certifier in promise.certifiers()
        if (thresholds.claims[:, field, claim] == NEVER).all()
    }


class Certified(NamedTuple):
    thresholds: Thresholds
    unlearnt: list[int]  # the fields in which the ladder is no better than the commonest label
    own: list[labels.Own]  # for each field


def certified(promise: Promise, evidence: Evidence, below: Thresholds | None = None) -> Certified:
    thresholds, unlearnt, _ = found = _with_labels(promise, evidence.trained, below)
    if not promise.precision:
        thresholds.choices[-1] = 0
        thresholds.claims[-1] = 0
        thresholds.claims[-1, unlearnt] = NEVER
        return found
    top, certifiers = thresholds.claims[-1], list(promise.certifiers(is_above=bool(below)))
    top[unlearnt] = NEVER
    top[[not field.is_optional for field in promise.fields], NULL] = NEVER
    lenient, scale = top.copy(), len(evidence.held_out) / max(len(evidence.rehearsal), 1)
    # A null is served only with the rest of its row, so tighten until every test holds with all the others.
    while True:
        before = top.copy()
        for field, claim, certifier in (one for one in certifiers if top[one[:2]] < NEVER):
            claims = promise.claims(evidence, thresholds, field, claim, certifier)
            passed = certificate.passed(claims, certificate.planned(claims, scale, lenient[field, claim]))
            for rows in evidence.traffic:
                for own, answers in promise.tests(rows.trials, thresholds, field, claim, certifier):
                    passed = rows.passed(passed, answers, own)
            top[field, claim] = min((one for one in passed if one >= top[field, claim]), default=NEVER)
        certifiers = [one for one in certifiers if one[1] == NULL]
        if (top == before).all():
            break
    # Its values may have let through nulls from below that no certificate covers.
    if below and any(promise.broken(evidence.held_out, thresholds)):
        top[:] = NEVER
    return found


def _with_labels(promise: Promise, trained: Trials, below: Thresholds | None) -> Certified:
    """Each label's own threshold is set at the most lenient common one that is worth testing."""
    fields, precision, width = promise.fields, promise.precision, n_choices(promise.fields)
    top = np.zeros((1, len(fields), 2)), np.zeros((1, len(fields), width))
    thresholds = Thresholds(*(map(np.concatenate, zip(below, top, strict=True)) if below else top))
    for number, claim, certifier in promise.certifiers():
        each = certificate.thresholds_for(certifier.precision)
        served, wrong = trained.answers(thresholds, number, claim).at(each)
        sound = each[(served > 0) & (wrong <= (1 - certifier.precision) * served)]
        thresholds.claims[-1, number, claim] = sound[-1] if len(sound) else each[-1]
    replay, unlearnt, owns = trained.replay(thresholds), list(promise.unlearnt), []
    is_below = replay.rung < len(thresholds.claims) - 1
    chances = np.where(replay.is_served, np.where(is_below, np.inf, replay.chances), 0).T
    # Half of what a recall allows, so that the held-out rows are likely to bear it out.
    limit = labels.most_wrong(precision)
    limits = {label: min((1 - recall) / 2, limit) for label, recall in promise.recalls.items()}
    for n, (field, choices, keys) in enumerate(zip(fields, replay.choices.T, trained.keys.T, strict=True)):
        own = labels.own_thresholds(chances[n], choices, keys, width, limit, limits, promise.by_luck)
        thresholds.choices[-1, n], right, is_sure = own.thresholds, replay.right[:, n], chances[n] > 0
        owns.append(own)
        either = right[is_sure], right[is_sure & (chances[n] >= own.thresholds[choices])]
        # With nothing promised, a few examples need only do clearly better, and not prove it.
        does_better = not precision and (~right).sum() < 0.8 * (keys != labels.commonest(keys)[0]).sum()
        if field.is_choice and not (
            does_better or any(labels.beats_the_commonest(one, keys) for one in either)
        ):
            unlearnt.append(n)
    return Certified(thresholds, unlearnt, owns)
