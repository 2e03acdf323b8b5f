"""`RoutineClassifier`, as scikit-learn and its users call it."""

import copy
import pickle
import subprocess
import sys
import tempfile

import numpy as np
import pandas as pd
import polars as pl
import pytest
from routines import TOPICS, tickets, use_words
from sklearn.base import clone, is_classifier
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from hive import Hive, HiveError
from hive.offline import RoutineClassifier
from hive.offline.heads import verify

CHILD = """
import pickle, sys
classifier, texts = pickle.load(sys.stdin.buffer)
pickle.dump(classifier.predict_proba(texts), sys.stdout.buffer)
"""


def data(n, seed=0, labels=tuple(TOPICS), vague=0.0):
    rows, label_of = tickets(n, seed, vague), dict(zip(TOPICS, labels, strict=True))
    return [row["text"] for row in rows], [label_of[row["label"]] for row in rows]


@pytest.fixture(scope="module")
def fitted():
    with pytest.MonkeyPatch.context() as patch:
        use_words(patch)
        return RoutineClassifier(precision=0.9).fit(*data(400, vague=0.2))


def test_probabilities_cover_every_class_and_agree_with_the_predictions(words):
    topics = [f"topic{letter} word{letter}" for letter in "abcdefghi"]
    classifier = RoutineClassifier().fit(
        [f"{t} {n}" for t in topics for n in range(8)], np.repeat(range(9), 8)
    )
    texts = [*topics, f"{topics[0]} {topics[1]}", "zebra quartz", "", None, np.nan]
    chances = classifier.predict_proba(texts)
    assert chances.shape == (14, 9) and (chances > 0).all() and np.allclose(chances.sum(1), 1)
    assert list(chances.argmax(1)) == list(classifier.predict(texts))
    assert list(chances.argmax(1)[:9]) == list(range(9)) and set(np.argsort(chances[9])[-2:]) == {0, 1}
    assert np.allclose(chances[-3:], 1 / 9)
    assert classifier.predict([]).shape == (0,) and classifier.predict_proba([]).shape == (0, 9)
    with pytest.raises(ValueError, match="nothing is promised"):
        classifier.served(texts)


def test_it_predicts_and_serves_as_its_saved_routine_does(words, fitted, tmp_path):
    texts = [*data(60, 1, vague=0.3)[0], "zebra quartz"]
    fitted.save(tmp_path / "saved")
    with Hive(routine=tmp_path / "saved") as h:
        results = list(h.map(texts))
    assert list(fitted.predict(texts)) == [result.guess for result in results]
    assert list(served := fitted.served(texts)) == [result.ok for result in results] and 0 < served.mean() < 1
    sure = [result.confidence for result in results if result.ok]
    assert fitted.predict_proba(texts).max(1)[served] == pytest.approx(sure, abs=0.01)
    assert verify(tmp_path / "saved")["ok"] and not fitted.served([""])[0]
    with pytest.raises(HiveError, match="exists already"):
        fitted.save(tmp_path / "saved")


@pytest.mark.parametrize(
    "labels",
    [
        np.array([7, -1, 3], np.int8),
        np.array([True, False, False]),
        np.array([1.0, 2.0, 0.0]),
        np.array(["Bug", "bug", "bug."]),
        np.array(["1", "1.0", "1: 1"]),
        np.array(["", '["a"]', "two\nlines"]),
        np.array(["x" * 300, "x" * 301, "null"]),
    ],
    ids=lambda labels: str(labels)[:30],
)
def test_labels_come_back_as_they_were_given(words, labels):
    (texts, keys), (new, wanted) = data(45, 0, labels), data(12, 1, labels)
    classifier = RoutineClassifier().fit(texts, np.array(keys, labels.dtype))
    assert list(classifier.classes_) == sorted(set(labels)) and classifier.predict(new).dtype == labels.dtype
    assert list(classifier.predict(new)) == wanted and classifier.report_["examples"]["n"] == 45


def test_texts_may_come_in_any_container(words, fitted):
    texts, labels = data(6, 2)
    series = pd.Series(texts, index=[9] * 6, dtype="category")
    for given in (
        np.array(texts),
        series,
        pl.Series(texts),
        series.to_frame("any"),
        np.c_[texts],
        iter(texts),
    ):
        assert list(fitted.predict(given)) == labels


def test_the_columns_of_a_frame_are_all_inputs_and_are_found_by_name(words, tmp_path):
    texts, labels = data(45)
    frame = pd.DataFrame({"label": ["hello", None, "hi"] * 15, "Body": texts})
    classifier = RoutineClassifier().fit(
        frame, pd.Series(labels, dtype="category"), groups=np.arange(45) // 3
    )
    assert classifier.report_["examples"]["groups"] == 15
    for given in (frame[["Body", "label"]].assign(more=1), frame.to_numpy(), frame.to_dict("records")):
        assert classifier.score(given, labels) == 1
    classifier.save(tmp_path / "saved")
    with Hive(routine=tmp_path / "saved") as h:
        assert h.ask(frame.iloc[1]).guess == labels[1]
    with pytest.raises(HiveError, match="no column is named label"):
        classifier.predict(frame[["Body"]])
    with pytest.raises(ValueError, match="had 2 in `fit`"):
        classifier.predict(texts)


def test_it_works_in_scikit_learns_own_tools(words):
    texts, labels = data(60, labels=[1, 0, 0])
    assert is_classifier(RoutineClassifier())
    assert clone(RoutineClassifier(0.9, recall={1: 0.9})).get_params()["recall"] == {1: 0.9}
    lowered = make_pipeline(FunctionTransformer(np.char.lower), RoutineClassifier())
    assert cross_val_score(lowered, np.array(texts), labels, cv=2, scoring="roc_auc").min() > 0.9
    picked = make_pipeline(make_column_transformer(("passthrough", ["body"])), RoutineClassifier())
    choices = {"routineclassifier__precision": [None, 0.8]}
    search = GridSearchCV(picked, choices, cv=2, scoring="neg_log_loss", error_score="raise")
    frame = pd.DataFrame({"body": texts, "n": 1})
    assert search.fit(frame, labels).best_score_ > np.log(0.5) and list(search.predict(frame)) == labels


def test_a_pickle_is_whole_and_no_folder_is_left(users_cache, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr("hive.offline.routines.card.chart", lambda _: "<svg/>")
    classifier, new = RoutineClassifier(threads=1).fit(*data(15)), data(3, 1)[0]
    chances = classifier.predict_proba(new)
    assert np.allclose(copy.deepcopy(classifier).predict_proba(new), chances) and not list(tmp_path.iterdir())
    child = subprocess.run(
        [sys.executable, "-c", CHILD], input=pickle.dumps((classifier, new)), stdout=subprocess.PIPE
    )
    assert np.allclose(pickle.loads(child.stdout), chances)


@pytest.mark.parametrize(
    ("texts", "labels", "why"),
    [
        (["a", "b"], [[0, 1], [1, 0]], "one-dimensional"),
        (["a", "b"], np.eye(2), "one-dimensional"),
        (["a", "b"], pd.DataFrame({"x": [0, 1], "y": [1, 0]}), "one-dimensional"),
        (["a", "b"], None, "one-dimensional"),
        (["a", "b"], [0.5, 1.2], "continuous"),
        (["a", "b"], ["x", np.nan], "row 1 of y has no label"),
        (["a", "b"], ["1", 1], "both texts and numbers"),
        (["a", "b"], [1, 1], "only one class"),
        (["a"], [0, 1], "X has 1 rows, and y has 2"),
        ("ab", [0, 1], "a list of texts"),
        (np.eye(2), [0, 1], "no vectorizer"),
        ([["a"], ["b", "c"]], [0, 1], "differ in length"),
    ],
)
def test_what_cannot_be_learnt_is_refused(texts, labels, why):
    with pytest.raises(ValueError, match=why):
        RoutineClassifier().fit(texts, labels)


def test_it_must_be_fitted_first():
    with pytest.raises(NotFittedError):
        RoutineClassifier().predict(["a"])
