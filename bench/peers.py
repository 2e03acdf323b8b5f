"""What a user would pick instead of a routine: TF-IDF with a linear SVM, or MiniLM with a logistic head."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from huggingface_hub import hf_hub_download
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_predict
from sklearn.pipeline import make_union
from sklearn.svm import LinearSVC

from hive.models.checkpoint import Recipe, plain_tokenizer
from hive.models.tokens import Tokens, tokenizer_of
from hive.offline.learner.certificate import Answers, Certifier, Claim, passed, planned
from hive.offline.learner.splitting import split

REPO, FLOAT, INT8 = "Xenova/all-MiniLM-L6-v2", "onnx/model.onnx", "onnx/model_quantized.onnx"
MOST_TOKENS = 256
SVM_COSTS, LOGISTIC_COSTS = (0.1, 0.3, 1, 3, 10), (1, 3, 10, 30, 100, 300, 1000)
FOLDS = StratifiedKFold(4, shuffle=True, random_state=0)


class MiniLM:
    """On ONNX Runtime and one thread, in batches of texts of like length."""

    def __init__(self, file: str) -> None:
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the import alone would report to Microsoft
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(hf_hub_download(REPO, file), options)
        tokenizer = tokenizer_of(plain_tokenizer(Path(hf_hub_download(REPO, "tokenizer.json")).parent))
        self._tokens = Tokens(
            tokenizer, Recipe("mean", MOST_TOKENS), MOST_TOKENS
        )  # it skips a long text's end

    def embed(self, texts: Sequence[str], batch: int = 4) -> Any:
        tokens = [self._tokens.windows(text, None, 1)[0] for text in texts]
        order, sums = np.argsort(list(map(len, tokens))), []
        for start in range(0, len(order), batch):
            rows = [tokens[row] for row in order[start : start + batch]]
            ids = np.array([row + [0] * (len(rows[-1]) - len(row)) for row in rows])
            mask = (ids > 0).astype(np.int64)
            given = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
            sums.append((mask[:, None].astype(np.float32) @ self._session.run(None, given)[0])[:, 0])
        vectors = np.concatenate(sums)[np.argsort(order)]
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def vectors_of(texts: Sequence[str], file: str) -> Any:
    return MiniLM(file).embed(texts)


def tuned(head: Any, costs: Sequence[float], features: Any, labels: Sequence[str]) -> Any:
    """With the C that does best in cross-validation."""
    return GridSearchCV(head, {"C": costs}, cv=FOLDS).fit(features, labels).best_estimator_


def logistic_head(vectors: Any, labels: Sequence[str]) -> Any:
    return tuned(LogisticRegression(max_iter=1000), LOGISTIC_COSTS, vectors, labels)


def tfidf_guesses(texts: Sequence[str], labels: Sequence[str], tests: Sequence[str]) -> Any:
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(3, 5), sublinear_tf=True)
    vectorizer = make_union(words, letters)
    svm = tuned(LinearSVC(random_state=0), SVM_COSTS, vectorizer.fit_transform(texts), labels)
    return svm.predict(vectorizer.transform(tests))


class Certified(NamedTuple):
    """A logistic head that serves a label if its calibrated chance meets the threshold."""

    head: Any
    calibration: Any
    threshold: float

    def answers(self, vectors: Any) -> tuple[Any, Any]:
        """Each text's guess and its chance."""
        shares = self.head.predict_proba(vectors)
        return self.head.classes_[shares.argmax(1)], self.calibration.predict_proba(_evidence(shares))[:, 1]


def certified(texts: Sequence[str], labels: Sequence[str], vectors: Any, precision: float) -> Certified:
    """By a routine's own split and test. It has no limit on strangers, and no threshold for each label."""
    parts, keys = split(texts, [None] * len(texts), [False] * len(texts), precision), np.array(labels)
    train, held_out = parts.train, parts.held_out
    head = logistic_head(vectors[train], keys[train])
    shares = cross_val_predict(head, vectors[train], keys[train], cv=FOLDS, method="predict_proba")
    right = head.classes_[shares.argmax(1)] == keys[train]
    peer = Certified(head, LogisticRegression().fit(_evidence(shares), right), np.inf)
    rehearsal = Answers(peer.calibration.predict_proba(_evidence(shares))[:, 1], right)
    guesses, chances = peer.answers(vectors[held_out])
    claims = [Claim(Certifier(precision), rehearsal, Answers(chances, guesses == keys[held_out]))]
    thresholds = passed(claims, planned(claims, len(held_out) / len(train)))
    return peer._replace(threshold=min(thresholds, default=np.inf))


def _evidence(shares: Any) -> Any:
    """The best label's lead over the next, and over all the rest, in logits."""
    second, best = np.sort(shares)[:, -2:].clip(1e-6, 1 - 1e-6).T
    return np.c_[np.log(best / second), np.log(best / (1 - best))]
