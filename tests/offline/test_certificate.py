"""The promise, by simulation: populations whose true precision is known at every threshold."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from hive.offline.learner import labels
from hive.offline.learner.certificate import Certifier
from hive.offline.learner.certifying import Evidence, Promise, Traffic, certified
from hive.offline.learner.splitting import split
from hive.offline.learner.trials import Trials
from hive.offline.routines import classifying, ridge, tagging
from hive.offline.routines.examples import Example
from hive.routine.fields import FieldSpec
from hive.routine.framing import mark
from hive.routine.policy import NEVER, Candidates, Thresholds
from hive.routine.tagger import Words

WHOLE = (FieldSpec((), "generated"),)
OPTIONAL = tuple(FieldSpec((name,), "text", is_optional=True) for name in "ab")
# From the chance that a rung claims to the true one.
TRUTHS = {
    "calibrated": lambda p: p,
    "too sure": lambda p: p**2,
    "just short": lambda p: np.full_like(p, 0.949),
    "worst where it is surest": lambda p: np.where(p > 0.995, 0.9, 0.97),
}


def trials_of(chances, right, absent=None):
    absent = np.zeros(chances.shape, bool) if absent is None else absent
    return Trials(Candidates(chances, absent, absent.astype(int)), right, absent[:, 0].astype(int))


class Population(NamedTuple):
    """Its trials hold, in place of whether each candidate is right, the true chance that it is."""

    trials: Trials
    fields: tuple = WHOLE
    sizes: np.ndarray | None = None  # the rows in each one's group, or the copies of its text

    def drawn(self, rows, random, rungs=None):
        candidates = Candidates(*(part[rows, :rungs] for part in self.trials.candidates))
        true = self.trials.right[rows, :rungs]
        return Trials(candidates, random.random(true.shape) < true, self.trials.keys[rows])

    def learnt(self, n, random):
        rows, thresholds = random.integers(len(self.trials), size=3 * n), None
        whole, traffic = self.drawn(rows, random), []
        if self.sizes is not None:
            groups = np.repeat(np.arange(3 * n), self.sizes[rows])
            traffic = [Traffic(self.drawn(rows[groups], random), np.ones(len(groups)), groups)]
        for rungs in range(1, whole.right.shape[1] + 1):
            tried = Trials(
                Candidates(*(part[:, :rungs] for part in whole.candidates)),
                whole.right[:, :rungs],
                whole.keys,
            )
            trained, held_out = tried.where(slice(n, None)), tried.where(slice(n))
            evidence = Evidence(trained, trained, held_out, traffic)
            thresholds = certified(Promise(self.fields, 0.95), evidence, thresholds).thresholds
        return thresholds

    def served(self, thresholds):
        """The share of the first field that is served, and the true precision of its worse claim."""
        replay, claims = self.trials.replay(thresholds), self.trials.candidates.claims[:, 0]
        weights = replay.is_served[:, 0] * (1 if self.sizes is None else self.sizes)
        each = [own for claim in (0, 1) if (own := weights * (claims == claim)).any()]
        return replay.is_served[:, 0].mean(), min(
            (np.average(replay.right[:, 0], weights=w) for w in each), default=1
        )


def population(name, random, n=20_000):
    chances = random.beta(6, 0.6, (n, 2 if name.endswith("two rungs") else 1, 1))
    if truth := TRUTHS.get(name.removesuffix(", two rungs")):
        return Population(trials_of(chances, truth(chances)))
    if name == "optional fields":
        # Blank rows are easy, and are never served, since the second field's nulls cannot be certified.
        absent = np.where(random.random((n, 1, 1)) < 0.7, True, random.random((n, 1, 1)) < [0.5, 0])
        true = np.where(absent, np.where(absent.all(-1, keepdims=True), [1, 0.7], 0.94), 0.995)
        return Population(trials_of(np.tile(chances, 2), true, absent), OPTIONAL)
    # The large groups, or the texts with many copies, have a third of the rows and bring the whole to 94.7%.
    size = {"unequal groups": 25, "repeats": 5}[name]
    is_large = random.random(n) < 1 / (2 * size + 1)
    true = np.where(is_large, 0.85, 0.995)[:, None, None]
    return Population(trials_of(chances, true), WHOLE, np.where(is_large, size, 1))


@pytest.mark.parametrize(
    ("name", "n"),
    [
        *[
            ("calibrated", 640),
            ("too sure, two rungs", 640),
            ("just short", 200),
            ("just short, two rungs", 200),
        ],
        *[
            ("worst where it is surest", 200),
            ("optional fields", 640),
            ("unequal groups", 200),
            ("repeats", 200),
        ],
    ],
)
def test_the_promise_breaks_in_at_most_67_of_1000_draws(name, n):
    people = population(name, random := np.random.default_rng(0))

    @cache
    def served(claims, choices):
        shape = len(claims) // (2 * len(people.fields)), -1, 2
        return people.served(Thresholds(np.reshape(claims, shape), np.reshape(choices, shape)))

    draws = (people.learnt(n, random) for _ in range(1000))
    shares, precisions = np.array([served(*(tuple(part.flat) for part in one)) for one in draws]).T
    assert (precisions < 0.95).sum() <= 67
    # Or it could keep its promise by serving nothing.
    assert shares.mean() > {"calibrated": 0.5, "too sure, two rungs": 0.2, "optional fields": 0.02}.get(
        name, -1
    )


@pytest.mark.parametrize(("precision", "fewest"), [(0.95, 59), (0.99, 299)])
def test_so_many_answers_without_an_error_certify_and_one_fewer_do_not(precision, fewest):
    certifier = Certifier(precision)
    assert certifier.fewest == fewest and certifier.holds(fewest, 0)
    assert not (certifier.holds(fewest - 1, 0) or certifier.holds(fewest, 1) or certifier.holds(0, 0))


def test_a_field_that_is_mostly_absent_cannot_hide_wrong_values_among_right_nulls():
    absent = np.stack([np.zeros(3000, bool), np.arange(3000) % 30 > 0], 1)[:, None]
    right = np.stack([np.ones(3000, bool), np.arange(3000) % 60 > 0], 1)[:, None]  # 98% of the second field
    tried, fields = (
        trials_of(np.full(absent.shape, 0.99), right, absent),
        [FieldSpec(("a",), "text"), OPTIONAL[1]],
    )
    thresholds = certified(Promise(fields, 0.95), Evidence(tried, tried, tried)).thresholds
    assert (thresholds.claims[0] < NEVER).tolist() == [[True, False], [False, True]]
    assert tried.replay(thresholds).is_served.sum(0).tolist() == [3000, 2900]


@pytest.mark.parametrize("seed", range(20))
def test_on_the_training_rows_no_label_is_left_over_its_limit(seed):
    random = np.random.default_rng(seed)
    keys, chances = random.choice(5, 600, p=[0.7, 0.15, 0.08, 0.05, 0.02]), random.random(600).round(2)
    choices = np.where(random.random(600) < chances**0.5, keys, random.choice(5, 600))
    is_served = (chances > 0) & (
        chances >= labels.own_thresholds(chances, choices, keys, 5, 0.2, {3: 0.1}).thresholds[choices]
    )
    is_wrong = is_served & (choices != keys)
    assert (is_served & ~is_wrong).sum() > 20
    for label in np.flatnonzero(np.bincount(keys) >= labels.FEW):
        assert is_wrong[keys == label].sum() <= max(1, (0.1 if label == 3 else 0.2) * (keys == label).sum())
        assert is_wrong[choices == label].sum() <= max(1, 0.2 * is_served[choices == label].sum())


def test_duplicates_and_groups_stay_together_and_hard_cases_never_certify():
    examples = [Example("", f"text {n}", "a", f"shop{n % 150}" if n < 300 else None) for n in range(600)]
    examples += [Example("", f" TEXT  {n}!", "b", f"other{n // 2}") for n in range(250, 400)]
    examples += [Example("", f"text {n}", "a", is_hard=True) for n in range(500, 700)]
    columns = [[getattr(example, name) for example in examples] for name in ("text", "group", "is_hard")]
    parts = split(*columns, 0.9)

    def marks(rows):
        return {
            mark for row in rows for mark in (examples[row].text.strip(" !").split()[1], examples[row].group)
        }

    assert len(parts.held_out) > 100 and marks(parts.train) & marks(parts.held_out) == {None}
    assert len(set(parts.groups[parts.held_out])) == len(parts.held_out)
    assert not any(examples[row].is_hard for row in [*parts.held_out, *parts.fair])
    assert set(range(850, 950)) <= set(parts.train) and len(split(*columns, None).train) == len(examples)


def test_a_text_that_many_groups_have_trains_and_joins_none_of_them():
    texts, shops = [*map(str, range(200)), *["Thanks"] * 150], [f"shop {n % 200}" for n in range(350)]
    parts = split(texts, shops, [False] * 350, 0.9)
    assert len(set(parts.groups)) == 201 and set(range(200, 350)) <= set(parts.train)


def test_only_case_spacing_and_punctuation_make_a_duplicate():
    assert mark("Where's my card?") == mark("wheres  my CARD")
    assert len(set(map(mark, ["दिन", "दान", "12+3", "1*23", "1.50", "-150", "?", "!"]))) == 8


def labelled(n, random):
    labels = random.integers(4, size=n)
    x = (np.eye(16)[labels] + 0.4 * random.normal(size=(n, 16))).astype(np.float32)
    return x / np.linalg.norm(x, axis=1, keepdims=True), np.eye(4, dtype=bool)[labels]


def test_left_out_scores_are_those_of_a_fit_without_the_group():
    (x, y), groups = labelled(60, np.random.default_rng(0)), np.r_[np.arange(40) % 8, np.arange(8, 28)]
    left_out = ridge.solved(classifying._kernel(x, x, 2), ridge.Problem(y, groups), 0.1)[1].left_out
    for group in (3, 20):
        rest = groups != group
        weights = np.linalg.solve(np.exp(2 * (x[rest] @ x[rest].T - 1)) + 0.1 * np.eye(rest.sum()), y[rest])
        assert left_out[~rest] == pytest.approx(np.exp(2 * (x[~rest] @ x[rest].T - 1)) @ weights, abs=1e-3)


def test_examples_beyond_what_a_routine_remembers_still_train(monkeypatch):
    monkeypatch.setattr(ridge, "MOST_ROWS", 40)
    random = np.random.default_rng(0)
    (x, y), (fresh, keys) = labelled(800, random), labelled(2000, random)

    def accuracy(n):
        classifier, (left_out, _) = classifying.fit_classifier(
            x[:n], x[:0], ridge.Problem(y[:n], np.arange(n))
        )
        assert len(left_out) == n
        return np.mean(
            [key[classifier.scores(x[:40] @ row).argmax()] for row, key in zip(fresh, keys, strict=True)]
        )

    assert accuracy(800) > accuracy(40) + 0.02


def test_the_slope_of_the_span_loss_is_that_of_a_sum_over_every_span():
    fields = [FieldSpec(("a",), "text"), FieldSpec(("b",), "text", is_optional=True)]
    runs = [[[(0, 1), (3, 3)], []], [None, [(1, 2)]]]
    texts = [tagging.Tagged(Words("", np.zeros((4, 2)), None), own, 0) for own in runs]

    def plain(flat):
        total = 0
        for scores, own in zip(flat.reshape(2, 4, 2, 3), runs, strict=True):
            for field, (s, found) in enumerate(zip(scores.swapaxes(0, 1), own, strict=True)):
                each = {
                    (i, j): np.exp(s[i, 0] + s[i : j + 1, 1].sum() + s[j, 2])
                    for j in range(4)
                    for i in range(j + 1)
                }
                if found is not None:
                    total -= np.log((sum(each[run] for run in found) or 1) / (sum(each.values()) + field))
        return total

    flat = np.random.default_rng(0).normal(size=48)
    value, slope = tagging._span_loss(texts, fields)(flat.reshape(8, 6))
    assert value == pytest.approx(plain(flat))
    assert slope.ravel() == pytest.approx(approx_fprime(flat, plain), abs=1e-4)
