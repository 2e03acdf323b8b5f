"""Routines whose keys are lists: their F1, and what they find under a promise."""

import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

import hive
from bench.common import hardware
from bench.routines import Precision, Threads, answered, cpu
from bench.structured_figures import resampled, with_interval
from hive.core.settings import DEFAULT_ENCODER

FOLDS, CUTS = 5, np.arange(0.05, 0.6, 0.01)


def learn_lists(
    file: Path,
    examples: Annotated[int, Option(min=1, help="The first rows, which it learns from.")],
    tests: Annotated[int, Option(min=1, help="The last rows, which it is scored on.")],
    precision: Precision = None,
    model: Annotated[str | None, Option(help="Whose states the tagger reads.")] = None,
    threads: Threads = None,
) -> None:
    """A routine for lists. FILE is JSONL whose `expect` lists labels, or has lists of spans."""
    from hive.offline import learn
    from hive.offline.routines.card import remarks

    rows = [json.loads(line) for line in file.read_text().splitlines()]
    if examples + tests > len(rows):
        raise hive.HiveError(f"{file} has only {len(rows):,} rows")
    train, test = rows[:examples], rows[-tests:]
    keys = [row["expect"] for row in test]
    with tempfile.TemporaryDirectory() as folder:
        seconds, report = cpu(learn, train, folder, precision, model=model, threads=threads)
        each, results = answered((row["text"] for row in test), routine=folder, threads=threads)
    print(f"{examples:,} examples and {tests:,} tests, {hardware()}", *remarks(report), sep="\n")
    print(f"learning: {seconds:.0f} CPU s; a text: {1000 * each:.1f} CPU ms")
    show("guessed", [result.guess for result in results], keys)
    show("served", [result.value for result in results], keys)
    if isinstance(keys[0], list) and not precision:
        for name, (x, unseen) in peer_features(train, test, threads).items():
            show(f"{name} with a logistic head for each label", peer_lists(x, train, unseen), keys)


def items_of(answer: Any) -> Counter[tuple[str, str]]:
    lists = answer if isinstance(answer, dict) else {"": answer or []}
    return Counter((name, item) for name, items in lists.items() for item in items)


def show(name: str, answers: list[Any], keys: list[Any]) -> None:
    """An item is right only if it is spelt exactly as the key's. Intervals resample the texts."""
    pairs = zip(map(items_of, answers), map(items_of, keys), strict=True)
    right, given, wanted = np.array([[(a & b).total(), a.total(), b.total()] for a, b in pairs]).T
    wholes = {"micro F1": (given + wanted) / 2, "right": given, "found": wanted}
    with np.errstate(invalid="ignore"):
        figures = [f"{what} {with_interval(resampled(np.c_[right, n]))}" for what, n in wholes.items()]
    print(f"{name}: {', '.join(figures)}; {given.sum():,} items for {wanted.sum():,} in the keys")


def peer_features(train: list[Any], test: list[Any], threads: int | None) -> dict[str, tuple[Any, Any]]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_union

    known, unseen = ([row["text"] for row in part] for part in (train, test))
    tfidf = make_union(
        TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True),
        TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True),
    )
    with hive.Hive(encoder=DEFAULT_ENCODER, threads=threads) as h:
        return {
            "TF-IDF": (tfidf.fit_transform(known), tfidf.transform(unseen)),
            "MiniLM": (h.embed(known), h.embed(unseen)),
        }


def peer_lists(x: Any, train: list[Any], unseen: Any) -> list[list[str]]:
    """As in hive, the likeliest label is always given, and one threshold has the best cross-validated F1."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_predict
    from sklearn.multiclass import OneVsRestClassifier
    from sklearn.preprocessing import MultiLabelBinarizer

    def chosen(chances: Any, cut: float) -> Any:
        return (chances >= cut) | (chances == chances.max(1, keepdims=True))

    def f1(cut: float) -> float:
        return 2 * (y * (given := chosen(left_out, cut))).sum() / (y.sum() + given.sum())

    y = (labels := MultiLabelBinarizer()).fit_transform([row["expect"] for row in train])
    heads = OneVsRestClassifier(LogisticRegression(C=10, solver="liblinear"))
    left_out = cross_val_predict(heads, x, y, cv=FOLDS, method="predict_proba")
    return list(
        map(list, labels.inverse_transform(chosen(heads.fit(x, y).predict_proba(unseen), max(CUTS, key=f1))))
    )
