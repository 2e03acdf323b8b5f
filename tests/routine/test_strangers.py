"""Inputs of subjects that the examples lack are not served."""

import random

import numpy as np
import pytest
from routines import TICKETS, read_table, use_words

import hive
from hive.offline import learn
from hive.offline.routines.classifying import _kernel
from hive.offline.routines.ridge import Problem, solved
from hive.routine.file import read_routine
from hive.routine.scope import UNLIKE

WORDS = [a + b + c for a in "bcdfgh" for b in "aeiou" for c in "klmnpr"]


def requests(subjects, n, seed):
    """Every subject has words of its own, after an opening that they all share."""
    draw = random.Random(seed)
    return [
        {
            "text": " ".join(["can you help me with", *draw.sample(WORDS[8 * s : 8 * s + 8], 3)]),
            "label": f"s{s}",
        }
        for s in draw.choices(subjects, k=n)
    ]


def results(folder, rows):
    with hive.Hive(routine=folder) as h:
        return list(h.map(row["text"] for row in rows))


def share_served(found):
    return sum(result.ok for result in found) / len(found)


@pytest.mark.parametrize("n_labels", [2, 3, 10])
def test_other_subjects_are_withheld_at_little_cost(n_labels, tmp_path, monkeypatch):
    use_words(monkeypatch)
    monkeypatch.setattr("hive.routine.scope.CHANCE", 1e-300)  # so that drift withholds none of them
    known = range(n_labels)
    report = learn(requests(known, 30 * n_labels + 150, seed=0), tmp_path, 0.9)
    strange = results(tmp_path, requests(range(10, 22), 100, seed=1))
    assert share_served(strange) < 0.15 and all(result.guess for result in strange)
    assert share_served(results(tmp_path, requests(known, 200, seed=2))) >= 0.95
    assert report["strangers"]["withheld"] > 0.85 * report["strangers"]["n"]
    assert "when their label was hidden" in (tmp_path / "CARD.md").read_text()


def test_labels_that_are_no_subjects_cost_nothing(tmp_path, monkeypatch):
    use_words(monkeypatch)
    rows = [row | {"label": "ab"[n % 2]} for n, row in enumerate(requests(range(20), 400, seed=0))]
    report = learn(rows, tmp_path)
    assert (read_routine(tmp_path).memory.least_familiar, report["strangers"]["withheld"]) == (None, 0)


def test_the_field_with_the_most_labels_is_the_subject(tmp_path, monkeypatch):
    use_words(monkeypatch)
    rows = requests(range(6), 300, seed=0)
    learn(
        [{"text": r["text"], "expect": {"low": r["label"] < "s3", "on": r["label"]}} for r in rows], tmp_path
    )
    assert read_routine(tmp_path).memory.subject == 1
    assert share_served(results(tmp_path, requests(range(10, 22), 40, seed=1))) < 0.15


def test_the_real_encoder_withholds_a_subject_that_the_examples_lack(tmp_path):
    rows = read_table(TICKETS)
    learn([row for row in rows if row["label"] != "account"], tmp_path)
    found = results(tmp_path, [row for row in rows if row["label"] == "account"])
    assert sum(any(finding.message == UNLIKE for finding in r.findings) for r in found) > len(found) / 2


def test_hidden_scores_are_those_of_a_fit_without_the_label_unless_it_has_most_of_the_rows():
    x = np.random.default_rng(0).standard_normal((40, 8)).astype(np.float32)
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    labels = np.tile([0, 0, 0, 1, 2], 8)
    y, is_kept = np.eye(3, dtype=np.float32)[labels], labels != 1
    hidden = solved(_kernel(x, x, 2), Problem(y, np.arange(40), 0, labels), 0.1)[1].hidden
    weights = solved(_kernel(x[is_kept], x[is_kept], 2), Problem(y[is_kept], np.arange(32)), 0.1)[0]
    assert hidden[~is_kept] == pytest.approx(_kernel(x[~is_kept], x[is_kept], 2) @ weights, abs=1e-3)
    assert np.isnan(hidden[labels == 0]).all()
