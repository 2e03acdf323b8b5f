"""Recomputes a routine's certificate with no model, and audits it on new examples."""

from collections.abc import Iterator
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
from hive.offline.certificate import RISK, percent
from hive.offline.columns import Columns
from hive.offline.heads import folder as files
from hive.offline.ranking import Array
from hive.offline.routines import figures, trials
from hive.offline.routines.examples import Example, examples_of, rows_of
from hive.offline.routines.lesson import is_right
from hive.offline.routines.spellings import with_plain_values, with_usual_labels
from hive.offline.routines.splitting import mark
from hive.offline.routines.trials import Offered, Trials
from hive.routine.drift import drift
from hive.routine.routine import NEVER, Routine, read_routine


def recomputed(folder: Path, report: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The figures, and where they do not bear out the promise or the report."""
    routine, frozen, problems = read_routine(folder), files.frozen(folder), list[str]()
    tiers = [Offered(*(frozen[f"{name}.{n}"] for name in Offered._fields)) for n in range(len(routine.rungs))]
    for n, rung in enumerate(routine.rungs, 1):
        tried = Trials.of(tiers[:n], [rung.calibration for rung in routine.rungs[:n]])
        problems += _uncertified(routine, tried, rung.bars)
    found = figures.measured(routine, tried)
    claims = {
        "precision": (report["precision"], routine.precision),
        "outcome": (report["outcome"], routine.outcome),
    }
    claims |= {name: (report["test"].get(name), value) for name, value in found.items() if name != "auc"}
    problems += [
        f"the report's {name} is not what the frozen trials give" for name, (a, b) in claims.items() if a != b
    ]
    return found, problems


def _uncertified(routine: Routine, tried: Trials, bars: Array) -> Iterator[str]:
    for slot, claim, certifier in (
        trials.certifiers(routine.slots, routine.precision) if routine.precision else ()
    ):
        own = bars[:, slot, claim]
        for ladder in tried.answers(slot, claim, bars).ladders(int((own == NEVER).sum())):
            served, wrong, _ = ladder.at(own[-1])
            if not certifier.holds(served, wrong):
                path = json_path(routine.slots[slot].place)
                yield f"{wrong} wrong of {served} served at {path} do not certify {routine.precision}"


def audit(folder: Path, on: Path, hive: Hive, progress: Progress) -> tuple[dict[str, Any], list[str]]:
    """Runs the routine on the examples that it has not seen, each once. Hard cases are no fair sample."""
    routine = read_routine(folder)
    columns, kind = Columns.named(routine.input, routine.keys), routine.tasks.kinds[0]
    shared = routine.tasks.shared if routine.generates else None
    given, left_out = examples_of(rows_of(on, columns), columns, None, kind, shared)
    left_out.warn()
    slots = routine.slots
    given = (
        with_usual_labels(given, slots[0].labels) if routine.has_labels else with_plain_values(given, slots)
    )
    seen = set(files.frozen(folder)["fitted_on"].tolist())
    new = list({m: e for e in given if not e.is_hard and (m := mark(e.text)) not in seen}.values())
    if not new:
        raise HiveError(
            f"{on} has no new examples. Those that were learnt from, and hard cases, prove nothing."
        )
    rows, typicalities = [], []
    results = hive.map(example.entry.task if example.entry else Task(example.text) for example in new)
    for n, (example, result) in enumerate(zip(new, results, strict=True), 1):
        if result.stopped_by not in (None, "task"):
            raise HiveError(f"the audit was cut short at {example.place}, by its {result.stopped_by}")
        rows.append(_judged(routine, example, result))
        typicalities += [] if result.typicality is None else [result.typicality]
        progress("auditing", n, len(new))
    is_value, served, right = np.array(rows, bool).transpose(2, 0, 1)
    found = {
        "n": len(new),
        "left_out": len(given) - len(new),
        **figures.by_slot(routine, is_value, served, right),
    }
    found["drift"] = drift(typicalities, len(routine.memory.usual))
    return found, _broken(routine, is_value, served, right)


def _judged(routine: Routine, example: Example, result: Result) -> list[tuple[bool, bool, bool]]:
    """For each slot: whether it has a value, is served, and is right."""
    if routine.generates:
        draft = "" if result.leader is None else result.attempts[result.leader].text
        return [(True, result.ok, bool(draft) and is_right(example, routine.slots[0], None, draft))]
    leaves = [result.fields.get(json_path(slot.place)) for slot in routine.slots]
    return [
        (leaf.value is not None, not leaf.withheld, is_right(example, slot, leaf.value, ""))
        if leaf
        else (True, False, False)
        for slot, leaf in zip(routine.slots, leaves, strict=True)
    ]


def _broken(routine: Routine, is_value: Array, served: Array, right: Array) -> list[str]:
    """Only where there are more errors than chance would give if the promise held."""
    if not routine.precision:
        return []
    claims, problems = list(trials.certifiers(routine.slots, routine.precision)), []
    for slot, claim, _ in claims:
        rows = served[:, slot] & (is_value[:, slot] == (claim == trials.VALUE))
        n, n_right = int(rows.sum()), int(right[rows, slot].sum())
        if n and binom.cdf(n_right, n, routine.precision) < RISK / len(claims):
            where = f" at {json_path(place)}" if (place := routine.slots[slot].place) else ""
            problems.append(
                f"{n_right} of {n} served{where} are right, which is under {percent(routine.precision)}"
            )
    return problems
