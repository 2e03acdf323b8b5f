"""The promise, by simulation: populations whose true precision is known at every bar."""

from functools import cache

import numpy as np
import pytest
from scipy.optimize import approx_fprime

from hive.offline.certificate import Answers, Certifier
from hive.offline.routines import classifying, tagging, trials
from hive.offline.routines.examples import Example
from hive.offline.routines.splitting import mark, split
from hive.offline.routines.trials import Trials
from hive.routine.drift import drift
from hive.routine.routine import NEVER
from hive.routine.slots import Slot
from hive.routine.words import Words

# From the chance that a tier claims to the true one.
TRUTHS = {
    "calibrated": lambda p: p,
    "too sure": lambda p: p**2,
    "just short at every bar": lambda p: np.full_like(p, 0.949),
    "worst where it is surest": lambda p: np.where(p > 0.995, 0.9, 0.97),
}


def population(truth, tiers, random, n=40_000):
    chances = random.beta(6, 0.6, (n, tiers))
    return chances, TRUTHS[truth](chances)


def drawn(chances, true, n, random):
    rows = random.integers(len(chances), size=n)
    return Answers(chances[rows], random.random(true[rows].shape) < true[rows])


@pytest.mark.parametrize(
    ("truth", "tiers", "n"),
    [("calibrated", 1, 640), ("too sure", 2, 640), *((truth, 1, 200) for truth in list(TRUTHS)[2:])],
)
def test_the_promise_breaks_in_at_most_67_of_1000_draws(truth, tiers, n):
    random, certifier = np.random.default_rng(0), Certifier(0.95)
    chances, true = population(truth, tiers, random)

    @cache
    def precision(bar, first, last):
        meets = chances[:, first : last + 1] >= bar
        rows = np.flatnonzero(meets.any(1))
        return true[rows, first + meets[rows].argmax(1)].mean()

    bars, broken = [], 0
    for plan in [certifier.plan(drawn(chances, true, 2 * n, random), 0.5) for _ in range(50)] * 20:
        bars.append(bar := min(certifier.passed(drawn(chances, true, n, random), plan), default=None))
        broken += (
            bar is not None
            and min(precision(bar, plan.first, last) for last in range(plan.first, tiers)) < 0.95
        )
    assert broken <= 67
    if truth == "calibrated":  # or it could keep its promise by serving nothing
        assert np.mean([(chances >= (bar or 2)).mean() for bar in bars]) > 0.5


@pytest.mark.parametrize(("precision", "fewest"), [(0.95, 59), (0.99, 299)])
def test_so_many_answers_without_an_error_certify_and_one_fewer_do_not(precision, fewest):
    certifier = Certifier(precision)
    assert certifier.fewest == fewest and certifier.holds(fewest, 0)
    assert not (certifier.holds(fewest - 1, 0) or certifier.holds(fewest, 1) or certifier.holds(0, 0))


def test_a_field_that_is_mostly_absent_cannot_hide_wrong_values_among_right_nulls():
    absent = np.stack([np.zeros(3000, bool), np.arange(3000) % 30 > 0], 1)[:, None]
    right = np.stack([np.ones(3000, bool), np.arange(3000) % 60 > 0], 1)[:, None]  # 98% of the second field
    tried, slots = Trials(np.full(absent.shape, 0.99), absent, right), [Slot(("a",), "text")]
    slots.append(Slot(("b",), "text", is_optional=True))
    bars = trials.certified(slots, 0.95, tried, tried).bars
    assert (bars[0] < NEVER).tolist() == [[True, False], [False, True]]
    assert tried.served(bars)[0].sum(0).tolist() == [3000, 2900]


def test_duplicates_and_groups_stay_together_and_hard_cases_never_certify():
    examples = [Example("", f"text {n}", "a", f"shop{n % 150}" if n < 300 else None) for n in range(600)]
    examples += [Example("", f" TEXT  {n}!", "b", f"other{n // 2}") for n in range(250, 400)]
    examples += [Example("", f"text {n}", "a", is_hard=True) for n in range(500, 700)]
    parts = split(examples, 0.9)

    def marks(rows):
        return {
            mark for row in rows for mark in (examples[row].text.strip(" !").split()[1], examples[row].group)
        }

    assert len(parts.held_out) > 100 and marks(parts.train) & marks(parts.held_out) == {None}
    assert len(set(parts.groups[parts.held_out])) == len(parts.held_out)
    assert not any(examples[row].is_hard for row in [*parts.held_out, *parts.fair])
    assert set(range(850, 950)) <= set(parts.train) and len(split(examples, None).train) == len(examples)


def test_only_case_spacing_and_punctuation_make_a_duplicate():
    assert mark("Where's my card?") == mark("wheres  my CARD")
    assert len(set(map(mark, ["दिन", "दान", "12+3", "1*23", "1.50", "-150", "?", "!"]))) == 8


def labelled(n, random):
    labels = random.integers(4, size=n)
    x = (np.eye(16)[labels] + 0.4 * random.normal(size=(n, 16))).astype(np.float32)
    return x / np.linalg.norm(x, axis=1, keepdims=True), np.eye(4, dtype=bool)[labels]


def test_left_out_scores_are_those_of_a_fit_without_the_group():
    (x, y), groups = labelled(60, np.random.default_rng(0)), np.r_[np.arange(40) % 8, np.arange(8, 28)]
    left_out = classifying._solved(x, y.astype(np.float32), groups, 2, 0.1)[1]
    for group in (3, 20):
        rest = groups != group
        weights = np.linalg.solve(np.exp(2 * (x[rest] @ x[rest].T - 1)) + 0.1 * np.eye(rest.sum()), y[rest])
        assert left_out[~rest] == pytest.approx(np.exp(2 * (x[~rest] @ x[rest].T - 1)) @ weights, abs=1e-3)


def test_examples_beyond_what_a_routine_remembers_still_train(monkeypatch):
    monkeypatch.setattr(classifying, "MOST_VECTORS", 40)
    random = np.random.default_rng(0)
    (x, y), (fresh, keys) = labelled(800, random), labelled(2000, random)

    def accuracy(n):
        classifier, left_out = classifying.fit_classifier(x[:n], y[:n], np.arange(n), x[:0])
        assert len(left_out) == n
        return np.mean(
            [key[classifier.scores(x[:40] @ row).argmax()] for row, key in zip(fresh, keys, strict=True)]
        )

    assert accuracy(800) > accuracy(40) + 0.02


def test_the_slope_of_the_span_loss_is_that_of_a_sum_over_every_span():
    slots = [Slot(("a",), "text"), Slot(("b",), "text", is_optional=True)]
    runs = [[[(0, 1), (3, 3)], []], [None, [(1, 2)]]]
    texts = [tagging.Tagged(Words("", np.zeros((4, 2)), None), own, 0) for own in runs]

    def plain(flat):
        total = 0
        for scores, own in zip(flat.reshape(2, 4, 2, 3), runs, strict=True):
            for slot, (s, found) in enumerate(zip(scores.swapaxes(0, 1), own, strict=True)):
                each = {
                    (i, j): np.exp(s[i, 0] + s[i : j + 1, 1].sum() + s[j, 2])
                    for j in range(4)
                    for i in range(j + 1)
                }
                if found is not None:
                    total -= np.log((sum(each[run] for run in found) or 1) / (sum(each.values()) + slot))
        return total

    flat = np.random.default_rng(0).normal(size=48)
    value, slope = tagging._span_loss(texts, slots)(flat.reshape(8, 6))
    assert value == pytest.approx(plain(flat))
    assert slope.ravel() == pytest.approx(approx_fprime(flat, plain), abs=1e-4)


@pytest.mark.parametrize("n", [5, 30, 3000])
def test_drift_is_seldom_reported_by_chance_and_always_for_strange_inputs(n):
    random = np.random.default_rng(0)
    assert sum(bool(drift(random.random(n).tolist(), 500)) for _ in range(300)) <= 3
    assert "drifted" in drift([0.0] * n, 500)
    assert n < 3000 or drift([*random.random(n * 17 // 20), *[0.0] * (n * 3 // 20)], 500)
