"""A routine of labels as a scikit-learn classifier."""

import os
import tempfile
import threading
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted

from hive.api import Hive, Spec
from hive.core import frames
from hive.core.errors import HiveError, brief
from hive.core.records import Field
from hive.core.result import Result
from hive.kinds.label import MOST_CHARACTERS
from hive.offline.ranking import Array
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.examples import Example
from hive.offline.routines.learning import lasting, learn
from hive.offline.routines.packing import new_folder
from hive.offline.routines.spellings import with_usual_labels
from hive.routine.fields import name_of
from hive.routine.rows import by_name, field_name, require_columns, text_in
from hive.runs.results import unused_name

MODELS = ("model", "encoder", "escalate_to")
LEAST = 1e-6  # of a probability, so that a log loss stays finite


class InputError(HiveError, ValueError):
    """scikit-learn's users expect a `ValueError`."""


class RoutineClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Learns a routine from texts, or from a table whose columns are all inputs. See docs/frames.md.

    The parameters are those of `learn`. `predict` always gives a label, and `served` says which of
    those are under the promise. Once it is fitted, it has `classes_`, and `learn`'s report as `report_`.
    """

    def __init__(
        self,
        precision: float | None = None,
        *,
        recall: Mapping[Any, float] | None = None,
        model: Spec | None = None,
        instruction: str | None = None,
        encoder: Spec | None = None,
        escalate_to: Spec | Sequence[Spec] | None = None,
        threads: int | None = None,
    ) -> None:
        self.precision, self.recall, self.instruction, self.threads = precision, recall, instruction, threads
        self.model, self.encoder, self.escalate_to = model, encoder, escalate_to

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Rows that share a value of `groups` are never split apart."""
        (names, rows), (classes, places) = _table(X), _classes(y)
        groups = [None] * len(rows) if groups is None else list(groups)
        if not len(rows) == len(places) == len(groups):
            counts = f"X has {len(rows):,} rows, and y has {len(places):,}"
            raise InputError(counts if len(rows) != len(places) else f"groups must have {len(rows):,} rows")
        if not any(isinstance(cell, str) for row in rows for cell in row):
            raise InputError("X holds no text. Give the texts themselves, with no vectorizer before.")
        inputs = names or (["text"] if len(rows[0]) == 1 else [f"x{n}" for n in range(len(rows[0]))])
        labels, key, group = (
            _labels(classes.tolist()),
            unused_name("label", inputs),
            unused_name("group", inputs),
        )
        examples = (
            {**by_name(zip(inputs, row, strict=True)), key: labels[place], group: own}
            for row, place, own in zip(rows, places, groups, strict=True)
        )
        options = {name: value for name, value in self.get_params(deep=False).items() if value is not None}
        options |= {"input": inputs, "key": key, "kind": "label"}
        options |= {"group": group} if any(own is not None for own in groups) else {}
        if isinstance(self.recall, Mapping):
            label_of = dict(zip(classes.tolist(), labels, strict=True))
            options["recall"] = {label_of.get(name, name): share for name, share in self.recall.items()}
        with tempfile.TemporaryDirectory() as folder:
            self.report_ = learn(examples, folder, **options)
            files = {path.name: path.read_bytes() for path in Path(folder).iterdir()}
        if self.report_["tiers"][0] == self.report_["encoder"]:  # a head did not help, and was left out
            options.pop("model", None)
        # A routine's file starts no download and reaches no endpoint, so its models are named again.
        models = {name: _from_anywhere(options[name]) for name in MODELS if name in options}
        self._routine, self._inputs, self._is_named = _Stored(files, models), inputs, bool(names)
        self._places = {label_gist(label): place for place, label in enumerate(labels)}
        self.classes_, self.class_prior_ = classes, np.bincount(places) / len(places)
        return self

    def predict(self, X: Any) -> Array:
        """The routine's guess, whether or not it would serve it."""
        best = self.predict_proba(X).argmax(1)
        return np.asarray(self.classes_[best])

    def predict_proba(self, X: Any) -> Array:
        """For each class, in the order of `classes_`. An empty text gets the classes' shares in `y`."""
        rows = [self._chances(r.fields["$"]) if r else self.class_prior_ for r in self._results(X)]
        return np.reshape(rows, (len(rows), len(self.classes_)))

    def served(self, X: Any) -> Array:
        """Whether each prediction is under the promise."""
        check_is_fitted(self)
        if not self.report_["precision"]:
            raise InputError("nothing is promised without a precision. Fit one with precision=0.95, say.")
        return np.array([bool(result and result.ok) for result in self._results(X)], bool)

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the routine into a new folder, for `--routine` or `Hive(routine=...)`."""
        check_is_fitted(self)
        with new_folder(Path(folder).expanduser()) as unfinished:
            self._routine.write(unfinished)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = tags.input_tags.allow_nan = True
        return tags

    def _results(self, X: Any) -> Iterator[Result | None]:
        """None stands for an empty text."""
        check_is_fitted(self)
        texts = self._texts(X)
        results = self._routine.opened(self.threads).map(filter(None, texts))
        for number, text in enumerate(texts):
            result = next(results) if text else None
            if result and "$" not in result.fields:
                raise HiveError(f"row {number} of X has no answer: {result.error}")
            yield result

    def _texts(self, X: Any) -> list[str]:
        """Columns are found by name if they have names, here and in `fit`, and otherwise by place."""
        (names, rows), inputs = _table(X), list(map(field_name, self._inputs))
        if names and self._is_named:
            require_columns(list(map(field_name, names)), inputs)
        elif rows and len(rows[0]) != len(names := inputs):
            raise InputError(f"X has {len(rows[0])} columns, and it had {len(inputs)} in `fit`")
        return [text_in(by_name(zip(names, row, strict=True)), inputs) for row in rows]

    def _chances(self, field: Field) -> Array:
        """What the guess and its rivals leave is spread evenly over the other classes.

        The order is kept. A stranger has no confidence, so its classes are all but even, in that order.
        """
        named = [(field.value, field.confidence or 0), *field.rivals]
        places, given = [self._places[label_gist(label)] for label, _ in named], [sure for _, sure in named]
        chances, n_others = np.empty(len(self.classes_)), len(self.classes_) - len(places)
        chances[:] = below = min(max((1 - sum(given)) / max(n_others, 1), 0), given[-1]) + LEAST
        for place, sure in zip(places[::-1], given[::-1], strict=True):
            chances[place] = below = max(sure, below * (1 + LEAST))
        return np.asarray(chances / chances.sum())


class _Stored:
    """A routine's files, in memory. A copy or a pickle opens its own `Hive`, when it is first used."""

    def __init__(self, files: dict[str, bytes], models: dict[str, Any]) -> None:
        self._files, self._models, self._lock = files, models, threading.Lock()
        self._hive: tuple[tuple[int, int | None], Hive] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Stored, (self._files, self._models)

    def write(self, folder: Path) -> None:
        for name, content in self._files.items():
            (folder / name).write_bytes(content)

    def opened(self, threads: int | None) -> Hive:
        wanted = os.getpid(), threads  # a forked process lacks the threads of its parent's `Hive`
        with self._lock:
            if not self._hive or self._hive[0] != wanted:
                with tempfile.TemporaryDirectory() as folder:
                    self.write(Path(folder))
                    self._hive = wanted, Hive(routine=folder, threads=threads, **self._models)
            return self._hive[1]


def _table(X: Any) -> tuple[list[str], list[Sequence[Any]]]:
    """The names of its columns, if it has any, and its rows."""
    if frames.is_frame(X):
        return frames.header_of(X), list(frames.cells_of(X))
    if isinstance(X, str | bytes | Mapping) or not hasattr(X, "__iter__") or hasattr(X, "toarray"):
        raise InputError(f"X must be a list of texts, or a table of them, not {brief(repr(X), 80)}")
    items = list(X)
    if items and all(isinstance(item, Mapping) for item in items):
        names = list(dict.fromkeys(name for item in items for name in item))
        return list(map(str, names)), [[item.get(name) for name in names] for item in items]
    rows: list[Any] = [item if isinstance(item, list | tuple | np.ndarray) else [item] for item in items]
    if len(set(map(len, rows))) > 1:
        raise InputError("the rows of X differ in length. Give each text whole, and not as a list of words.")
    return [], rows


def _classes(y: Any) -> tuple[Array, Array]:
    """The classes in order, and each row's place among them."""
    cells = [] if y is None or frames.is_frame(y) or isinstance(y, str) else list(map(frames.plain, y))
    if not cells or any(isinstance(cell, list | tuple | set | dict) for cell in cells):
        raise InputError("y must be one-dimensional, with one label for each text")
    if None in cells:
        raise InputError(f"row {cells.index(None)} of y has no label. Drop the rows that have none.")
    if len({isinstance(cell, str) for cell in cells}) > 1:
        raise InputError("y has both texts and numbers. Make them all one or the other.")
    labels = y if isinstance(y, np.ndarray) and y.dtype != object else np.array(cells)
    check_classification_targets(labels)
    classes, places = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError("y has only one class, and a classifier needs two")
    return classes, places


def _labels(classes: list[Any]) -> list[Any]:
    """The routine's label for each class. One that hive would merge or refuse gets a number before it."""
    labels = [_numbered(n, name) if _is_unfit(name) else name for n, name in enumerate(classes, 1)]
    while True:
        merged = [label_gist(one.key) for one in with_usual_labels([Example("", "", key) for key in labels])]
        if len(set(merged)) == len(labels):
            return labels
        labels = [
            _numbered(n, label) if merged.count(gist) > 1 else label
            for n, (label, gist) in enumerate(zip(labels, merged, strict=True), 1)
        ]


def _is_unfit(label: Any) -> bool:
    """It is blank, too long, or may be read as JSON."""
    name = name_of(label).strip()
    return not name or len(name_of(label)) > MOST_CHARACTERS or name.startswith(("[", "{", '"', "'"))


def _numbered(number: int, label: Any) -> str:
    return f"{number}: {' '.join(name_of(label).split())}"[:MOST_CHARACTERS]


def _from_anywhere(spec: Any) -> Any:
    return list(map(lasting, spec)) if isinstance(spec, list | tuple) else lasting(spec)
