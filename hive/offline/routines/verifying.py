"""Recomputes a routine's certificate with no model, and audits it on new examples."""

from pathlib import Path
from typing import Any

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
from hive.offline.routines.preparing import recalls_of
from hive.offline.routines.spellings import with_plain_values, with_usual_labels
from hive.routine.drift import drift
from hive.routine.file import read_routine
from hive.routine.framing import mark
from hive.routine.policy import VALUE
from hive.routine.routine import Routine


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
    for n, rung in enumerate(routine.rungs, 1):
        tried = Trials.of(offered[:n], calibrations[:n], frozen.get("keys", unknown))
        problems += promise.broken(tried, rung.thresholds)
    found = figures.recomputable(routine, tried)
    claims = {
        "precision": (report["precision"], routine.precision),
        "outcome": (report["outcome"], routine.outcome),
    }
    claims |= {
        name: (report["test"].get(name), value) for name, value in found["test"].items() if name != "auc"
    }
    claims |= {name: (report.get(name), found[name]) for name in ("rungs", "labels") if "keys" in frozen}
    return found["test"], problems + files.misreported(claims)


def audit(folder: Path, on: Path, hive: Hive, progress: Progress) -> tuple[dict[str, Any], list[str]]:
    """Runs the routine on examples. Hard cases are no fair sample, so they are left out.

    The figures are of the texts that it has not seen, each once. All the rows can also refute the promise.
    """
    routine = read_routine(folder)
    columns, kind = Columns.named(routine.input, routine.keys), routine.tasks.kinds[0]
    shared = routine.tasks.shared if routine.generates else None
    given, left_out = examples_of(rows_of(on, columns), columns, None, kind, shared)
    left_out.warn()
    fields = routine.fields
    given = (
        with_usual_labels(given, fields[0].labels) if routine.has_labels else with_plain_values(given, fields)
    )
    fair, seen = [example for example in given if not example.is_hard], files.frozen(folder)["fitted_on"]
    texts = {example.text: example for example in fair}
    results: dict[str, Result] = {}
    tasks = (example.entry.task if example.entry else Task(example.text) for example in texts.values())
    for example, result in zip(texts.values(), hive.map(tasks), strict=True):
        if result.stopped_by not in (None, "task"):
            raise HiveError(f"the audit was cut short at {example.place}, by its {result.stopped_by}")
        results[example.text] = result
        progress("auditing", len(results), len(texts))
    every = np.array([_judged(routine, example, results[example.text]) for example in fair], bool)
    marks, firsts = np.unique(
        np.array([mark(example.text) for example in fair], np.uint64), return_index=True
    )
    new = firsts[~np.isin(marks, seen)]
    recalls = files.read_json(folder / files.REGISTRATION).get("recall", {})
    keys = np.array([label_gist(example.key) if recalls else "" for example in fair])
    problems = _broken(routine, every[new], recalls, keys[new]) if len(new) else []
    if len(new) < len(fair) and not problems:
        problems = [
            f"with the repeated and the learnt texts, {problem}"
            for problem in _broken(routine, every, recalls, keys)
        ]
    if not (len(new) or problems):
        raise HiveError(
            f"{on} has no new examples. Those that were learnt from, and hard cases, prove nothing."
        )
    found = {"n": len(new), "left_out": len(given) - len(new)}
    drifted = drift((results[fair[row].text].to_dict() for row in new), routine.memory.baseline())
    return found | figures.by_field(routine, *every[new].transpose(2, 0, 1)) | {"drift": drifted}, problems


def _judged(routine: Routine, example: Example, result: Result) -> list[tuple[bool, bool, bool]]:
    """For each field: whether it has a value, is served, and is right."""
    if routine.generates:
        draft = "" if result.leader is None else result.attempts[result.leader].text
        return [(True, result.ok, bool(draft) and is_right(example, routine.fields[0], None, draft))]
    leaves = [result.fields.get(json_path(field.place)) for field in routine.fields]
    return [
        (leaf.value is not None, not leaf.withheld, is_right(example, field, leaf.value, ""))
        if leaf
        else (True, False, False)
        for field, leaf in zip(routine.fields, leaves, strict=True)
    ]


def _broken(routine: Routine, judged: Array, recalls: dict[str, float], keys: Array) -> list[str]:
    """Only where there are more errors than chance would give if the promise held."""
    is_value, served, right = judged.transpose(2, 0, 1)
    claims, problems = list(Promise(routine.fields, routine.precision).certifiers()), []
    risk = RISK / max(len(claims) + len(recalls), 1)
    for field, claim, certifier in claims:
        rows = served[:, field] & (is_value[:, field] == (claim == VALUE))
        n, n_right = int(rows.sum()), int(right[rows, field].sum())
        if n and binom.cdf(n_right, n, certifier.precision) < risk:
            where = f" at {json_path(place)}" if (place := routine.fields[field].place) else ""
            problems.append(
                f"{n_right} of {n} served{where} are right, which is under {percent(certifier.precision)}"
            )
    for name, recall in recalls.items():
        is_missed = (served & ~right)[keys == label_gist(name), 0]
        if binom.cdf((~is_missed).sum(), len(is_missed), recall) < risk:
            problems.append(
                f"{is_missed.sum()} of {len(is_missed)} that are {name!r} are served as another label, "
                f"which is over {percent(1 - recall)}"
            )
    return problems
