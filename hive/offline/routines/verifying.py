"""Recomputes a routine's certificate with no model, and audits it on new examples."""

import math
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from hive.api import Hive
from hive.core.errors import HiveError
from hive.core.interfaces import Progress
from hive.core.records import json_path
from hive.core.result import Result
from hive.core.task import Task
from hive.offline.columns import Columns
from hive.offline.learner import folder as files
from hive.offline.learner.certificate import RISK, percent
from hive.offline.learner.certifying import Promise
from hive.offline.learner.trials import Offered, Trials
from hive.offline.ranking import Array
from hive.offline.routines import figures
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.dataset import is_right
from hive.offline.routines.examples import Example, examples_of, rows_of
from hive.offline.routines.list_figures import Listed
from hive.offline.routines.listing import are_right
from hive.offline.routines.merging import disagreeing, merged
from hive.offline.routines.preparing import recalls_of
from hive.offline.routines.spellings import with_plain_values, with_usual_labels
from hive.routine.drift import drift
from hive.routine.fields import FieldSpec
from hive.routine.file import read_routine
from hive.routine.framing import mark
from hive.routine.policy import VALUE
from hive.routine.routine import Routine
from hive.runs.manifest import teacher_of


def recomputed(folder: Path, report: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The figures, and where they do not bear out the promise or the report."""
    routine, frozen, problems = read_routine(folder), files.frozen(folder), list[str]()
    unknown = np.zeros(frozen["right.0"].shape, int)  # the second format has no choices or keys
    offered = [
        Offered(*(frozen.get(f"{name}.{n}", unknown) for name in Offered._fields))
        for n in range(len(routine.rungs))
    ]
    recalls = recalls_of(report["registration"].get("recall", {}), routine.fields, routine.precision)
    promise, calibrations = (
        Promise(routine.fields, routine.precision, recalls),
        [r.calibration for r in routine.rungs],
    )
    listed = Listed(*(frozen[name] for name in Listed._fields)) if routine.has_lists else None
    for n, rung in enumerate(routine.rungs, 1):
        tried = Trials.of(offered[:n], calibrations[:n], frozen.get("keys", unknown))
        problems += promise.broken(tried.where(~listed.is_further) if listed else tried, rung.thresholds)
        if listed and listed.is_further.any():
            problems += promise.broken(tried, rung.thresholds, groups=np.cumsum(~listed.is_further))
    found = figures.recomputable(routine, tried, listed)
    claims = {
        "precision": (report["precision"], routine.precision),
        "outcome": (report["outcome"], routine.outcome),
    }
    claims |= {
        name: (report["test"].get(name), value) for name, value in found["test"].items() if name != "auc"
    }
    claims |= {name: (report.get(name), found[name]) for name in ("rungs", "labels") if "keys" in frozen}
    taught = {"teacher": report["teacher"]} if report.get("teacher") else {}
    return found["test"] | taught, problems + files.misreported(claims)


def audit(folder: Path, on: Path, hive: Hive, progress: Progress) -> tuple[dict[str, Any], list[str]]:
    """Runs the routine on examples. Hard cases are no fair sample, so they are left out.

    The figures are of the texts that it has not seen, each once. All the rows can also refute the promise.
    """
    routine = read_routine(folder)
    columns, kind = Columns.named(routine.input, routine.keys), routine.tasks.kinds[0]
    shared = routine.tasks.shared if routine.generates else None
    keyed = merged(rows_of(on, columns), columns, None)
    given, left_out = examples_of(keyed.rows, columns, None, kind, shared)
    left_out.warn()
    fields = routine.fields
    are_labels = fields[0].labels and not fields[0].place
    given = with_usual_labels(given, fields[0].labels) if are_labels else with_plain_values(given, fields)
    given += disagreeing(keyed.unusable_examples(columns, None, kind, shared), fields)
    # Nothing tells whose keys a file has, so for a taught routine they are not called right.
    fared = "agree with these keys" if keyed.teacher or teacher_of(folder) else "are right"
    fair, seen = [example for example in given if not example.is_hard], files.frozen(folder)["fitted_on"]
    texts = {example.text: example for example in fair}
    results: dict[str, Result] = {}
    tasks = (example.entry.task if example.entry else Task(example.text) for example in texts.values())
    for example, result in zip(texts.values(), hive.map(tasks), strict=True):
        if result.stopped_by not in (None, "task"):
            raise HiveError(f"the audit was cut short at {example.place}, by its {result.stopped_by}")
        results[example.text] = result
        progress("auditing", len(results), len(texts))
    marks, firsts = np.unique(
        np.array([mark(example.text) for example in fair], np.uint64), return_index=True
    )
    new = firsts[~np.isin(marks, seen)]
    recalls = files.read_json(folder / files.REGISTRATION).get("recall", {})
    unseen = _judged(routine, [fair[row] for row in new], [results[fair[row].text] for row in new])
    problems = _broken(routine, unseen, recalls, fared) if len(new) else []
    if len(new) < len(fair) and not problems:
        problems = [
            f"with the repeated and the learnt texts, {problem}"
            for problem in _broken(
                routine, _judged(routine, fair, [results[one.text] for one in fair]), recalls, fared
            )
        ]
    if not (len(new) or problems):
        raise HiveError(
            f"{on} has no new examples. Those that were learnt from, and hard cases, prove nothing."
        )
    found: dict[str, Any] = {"n": len(new), "left_out": len(given) - len(new)}
    found |= {"teacher": keyed.teacher} if keyed.teacher else {}
    drifted = drift((results[fair[row].text].to_dict() for row in new), routine.baseline())
    listed = Listed.of(fields, unseen.is_further, unseen.keys, unseen.values) if routine.has_lists else None
    is_value, served, right = unseen.marks
    return found | figures.by_field(routine, is_value, served, right, listed) | {"drift": drifted}, problems


class Judged(NamedTuple):
    """Results as rows. As in learning, the further items of a text's lists have rows of their own."""

    is_further: Array
    keys: list[Any]
    values: list[list[Any]]
    marks: Array  # [3, rows, fields]: whether it has a value, is served, and is right


def _judged(routine: Routine, examples: list[Example], results: list[Result]) -> Judged:
    is_further, keys, values, marks = [], [], [], []
    for example, result in zip(examples, results, strict=True):
        cells = [_cells(routine, field, example, result) for field in routine.fields]
        for n, row in enumerate(zip_longest(*cells, fillvalue=(None, False, False, False))):
            is_further.append(n > 0)
            keys.append(example.key)
            values.append([cell[0] for cell in row])
            marks.append([cell[1:] for cell in row])
    shape = len(keys), len(routine.fields), 3
    return Judged(
        np.array(is_further, bool), keys, values, np.array(marks, bool).reshape(shape).transpose(2, 0, 1)
    )


def _cells(
    routine: Routine, field: FieldSpec, example: Example, result: Result
) -> list[tuple[Any, bool, bool, bool]]:
    """A field's value and its three marks, or those of each item of a list."""
    if routine.generates:
        draft = "" if result.leader is None else result.attempts[result.leader].text
        return [(None, True, result.ok, bool(draft) and is_right(example, field, None, draft))]
    path = json_path(field.place)
    leaves = [leaf for own, leaf in result.fields.items() if own == path or own.startswith(f"{path}[")]
    leaves.sort(key=lambda leaf: -(leaf.confidence or 0))
    values = [None if leaf.value == [] else leaf.value for leaf in leaves]
    right = are_right(field, example.key, values)
    cells = [
        (v, v is not None, not leaf.withheld, own) for v, leaf, own in zip(values, leaves, right, strict=True)
    ]
    return cells or [(None, not field.is_list, False, False)]


def _broken(routine: Routine, judged: Judged, recalls: dict[str, float], fared: str) -> list[str]:
    """Only where there are more errors than chance would give if the promise held."""
    (is_value, served, right), texts = judged.marks, np.cumsum(~judged.is_further)
    claims, problems = list(Promise(routine.fields, routine.precision).certifiers()), []
    risk = RISK / max(len(claims) + len(recalls), 1)
    for field, claim, certifier in claims:
        rows = served[:, field] & (is_value[:, field] == (claim == VALUE))
        n, n_right = int(rows.sum()), int(right[rows, field].sum())
        # A text's items may all go wrong together, so they count as fewer rows.
        worth = n / max((np.bincount(texts[rows]) ** 2).sum(), 1)
        if n and binom.cdf(math.ceil(worth * n_right), int(worth * n), certifier.precision) < risk:
            where = f" at {json_path(place)}" if (place := routine.fields[field].place) else ""
            problems.append(
                f"{n_right} of {n} served{where} {fared}, which is under {percent(certifier.precision)}"
            )
    for name, recall in recalls.items():
        is_missed = (served & ~right)[[label_gist(key) == label_gist(name) for key in judged.keys], 0]
        if binom.cdf((~is_missed).sum(), len(is_missed), recall) < risk:
            problems.append(
                f"{is_missed.sum()} of {len(is_missed)} that are {name!r} are served as another label, "
                f"which is over {percent(1 - recall)}"
            )
    return problems
