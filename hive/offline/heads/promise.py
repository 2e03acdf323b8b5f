"""The false-flag budget and the split that are stated beforehand, and whether a judge keeps to them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hive.core import validate
from hive.core.errors import HiveError
from hive.judge.head import Head
from hive.offline.heads import figures
from hive.offline.heads.examples import Examples
from hive.offline.heads.training import FOLDS
from hive.offline.learner import certifying
from hive.offline.learner.certificate import Certifier
from hive.offline.learner.certifying import Evidence, Traffic
from hive.offline.learner.splitting import by_shares, one_of_each
from hive.offline.learner.trials import Trials
from hive.offline.ranking import Array, auc_interval
from hive.routine.fields import FieldSpec
from hive.routine.policy import VALUE, Thresholds

SPLITS = ("train", "calibration", "test")


@dataclass(frozen=True)
class Promise:
    """What is stated before any figure is seen."""

    budget: float = 0.05
    confidence: float = 0.95
    split: tuple[float, ...] = (40, 30, 30)
    precision: float | None = None  # of what it lets through, in place of the budget

    def __post_init__(self) -> None:
        if self.precision is not None:
            validate.precision(self.precision)
        for name in ("budget", "confidence"):
            holds = isinstance(value := getattr(self, name), int | float) and 1e-6 <= value <= 1 - 1e-6
            validate.require(holds, name, "between 0 and 1 (write 0.05 for 5%)", value)
        shares = len(self.split) == 3 and all(isinstance(n, int | float) and 0 < n < 1e6 for n in self.split)
        validate.require(shares, "split", "three shares, for train, calibration and test", self.split)

    @property
    def flags(self) -> Certifier:
        """Of the right answers that are not flagged."""
        return Certifier(1 - self.budget, 1 - self.confidence)

    def parts(self, examples: Examples) -> list[Examples]:
        splits = by_shares(examples.keys, self.split)
        return [examples.where(splits == number) for number in range(len(SPLITS))]


def _more_needed(n: int, promise: Promise, examples: Sequence[Examples]) -> int:
    """How many more examples to collect, if right answers keep coming at the same rate."""
    wanted = promise.flags.fewest
    have = [len(set(part.groups[part["right"]])) for part in examples]
    rate = max(sum(have), 1) / max(n, 1) * promise.split[1] / sum(promise.split)
    return max(math.ceil((wanted - have[1]) / rate), 1)


def require_enough(n: int, promise: Promise, *parts: Examples) -> None:
    for name, part, least in zip(SPLITS, parts, (FOLDS, 1, 1), strict=True):
        n_right, n_wrong = (len(set(part.groups[part["right"] == label])) for label in (True, False))
        if min(n_right, n_wrong) < least:
            more = f"Needs {_more_needed(n, promise, parts)} more examples" if n_right < least else "Add some"
            raise HiveError(
                f"no judge can be fitted on {n} answers: the {name} split has right answers to {n_right} "
                f"questions and wrong ones to {n_wrong}, and needs {least} of each. {more}."
            )


def certified(
    head: Head, promise: Promise, calibration: Examples, test: Examples, n: int
) -> tuple[Head, dict[str, Any]]:
    """Sets the threshold from the calibration split. The test split can only switch the judge off."""
    if promise.precision:
        return _for_precision(replace(head, precision=promise.precision), promise, calibration, test, n)
    rights = calibration.where(calibration["right"])
    scores = head.predict(rights.matrix(head.features))[one_of_each(rights.groups)]
    # A judge that skips a tier flags nothing, so it has no budget to keep.
    threshold = 0 if head.skips else promise.flags.most_flagging(scores)
    if threshold and head.decides:  # a call that is likelier than not is made, whatever the budget allows
        threshold = min(threshold, 0.5)
    if threshold is None:
        head = replace(head, threshold=float(np.quantile(scores, promise.budget)), outcome="NEEDS MORE")
        wanted = promise.flags.fewest
        needs = math.ceil((wanted - len(scores)) * n / len(scores))
        reason = f"the calibration split has right answers to {len(scores)} questions, and needs {wanted}"
    else:
        found = _performance(replace(head, threshold=threshold), test)
        needs, reason = 0, ""
        if (flags := found["false_flags"])["count"] > promise.budget * flags["n"]:
            reason = (
                f"it flagged {flags['count']} of {flags['n']} right test answers, which is over its budget"
            )
        elif found["auc"]["low"] <= 0.5:
            reason = "its test AUC cannot be told from chance"
        head = replace(head, threshold=threshold, outcome="OFF" if reason else "ON")
    about = {"outcome": head.outcome, "reason": reason, "needs": needs, "threshold": head.threshold}
    return head, about | {"certified_on": len(scores)}


def independent(examples: Examples) -> Array:
    """The rows that a promise of precision rests on: for each question, one answer that no check failed."""
    clean = np.flatnonzero(examples["clean"])
    return np.asarray(clean[one_of_each(examples.groups[clean])])


def _for_precision(
    head: Head, promise: Promise, calibration: Examples, test: Examples, n: int
) -> tuple[Head, dict[str, Any]]:
    """The calibration split has been fitted on, so it only rehearses, and the test split certifies."""

    def trials(part: Examples) -> Trials:
        return Trials.of_one(head.predict(part.matrix(head.features)), part["right"])

    rehearsal, held_out = (trials(part).where(independent(part)) for part in (calibration, test))
    clean = test.where(test["clean"])
    groups = np.unique(clean.groups, return_inverse=True)[1]
    traffic = [Traffic(trials(clean), np.ones(len(clean)), groups)] if len(clean) > len(held_out) else []
    evidence, own = Evidence(rehearsal, rehearsal, held_out, traffic), of_precision(head, promise.confidence)
    thresholds = certifying.certified(own, evidence).thresholds
    needs = certifying.needs(own, evidence, thresholds, n, lambda total: len(held_out) * total / n)
    threshold = (head.precision or 0) / 2 if needs else float(thresholds.claims[0, 0, VALUE])
    head = replace(head, threshold=threshold, outcome="NEEDS MORE" if needs else "ON")
    served, wrong = map(int, held_out.answers(only(0), 0, VALUE).at(threshold))
    return head, {
        "outcome": head.outcome,
        "reason": f"{wrong} of the {served} test answers that it is surest of are wrong" if needs else "",
        "needs": max(needs.values(), default=0),
        "threshold": threshold,
        "certified_on": len(held_out),
        "served": served,
    }


def of_precision(head: Head, confidence: float) -> certifying.Promise:
    """A judge is a ladder of one rung, whose answer is one field."""
    return certifying.Promise([FieldSpec((), "generated")], head.precision, risk=1 - confidence)


def only(threshold: float) -> Thresholds:
    return Thresholds(np.full((1, 1, 2), threshold), np.zeros((1, 1, 2)))


def measured(head: Head, examples: Examples) -> dict[str, Any]:
    """Its figures on all the answers, beside the baselines', and on those that no check failed."""
    p, right, groups = head.predict(examples.matrix(head.features)), examples["right"], examples.groups
    baselines = {
        name: {
            "auc": auc_interval(right, scores, groups),
            "lead": auc_interval(right, p, groups, less=scores),
        }
        for name, scores in examples.baselines.items()
    }
    found, clean = {"test": _performance(head, examples), "baselines": baselines}, examples["clean"]
    return found if clean.all() else found | {"silent": _performance(head, examples.where(clean))}


def _performance(head: Head, examples: Examples) -> dict[str, Any]:
    p = head.predict(examples.matrix(head.features))
    return figures.performance(examples["right"], p, head.threshold, examples.groups)
