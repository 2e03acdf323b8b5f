"""Checks a judge against its frozen test states, against its model today, and on other answers."""

from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from hive.core.errors import HiveError
from hive.core.interfaces import Steps, single
from hive.core.kind import bare_shortcut
from hive.core.messages import as_messages
from hive.core.records import Draft
from hive.core.task import Task
from hive.judge import registry
from hive.judge.gate import dictating
from hive.judge.head import FILE, Head, read_head
from hive.offline.heads.examples import Examples, require_alike
from hive.offline.heads.figures import calibration_error
from hive.offline.heads.promise import measured, of_precision, only
from hive.offline.learner import folder as files
from hive.offline.learner.trials import Trials
from hive.offline.ranking import Array, auc
from hive.offline.routines import verifying as routines
from hive.runtime import Runtime

MOST_MEAN_DRIFT = 0.05  # in p; rounding in another batch or on another processor stays well under it
LEAST_COSINE = 0.9  # of a probe's states; a judge that is sure of it would hide their drift from p


def folder_of(name: str | PathLike[str]) -> Path:
    path = registry.find(str(name))
    return path.parent if path.name == FILE else path


def verify(head: str | PathLike[str], min_auc: float | None = None) -> dict[str, Any]:
    """Recomputes a judge's or a routine's figures with no model. `ok` is false if there are `problems`."""
    folder = folder_of(head)
    return files.verified(folder, routines.recomputed if files.is_routine(folder) else _recomputed, min_auc)


def _recomputed(folder: Path, report: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    frozen, head, problems = files.frozen(folder), read_head(folder), []
    right, p = frozen["labels"].astype(bool), head.predict(frozen["states"])
    if (found := auc(right, p)) is not None:
        problems += _misreported(report, head, right, p, found)
    else:
        problems.append(
            "there are no frozen test states of both labels. An import freezes them with --states."
        )
    if len(p) and not (gap := np.abs(p - frozen["p"]).max()) <= files.TOLERANCE:
        problems.append(f"the judge's probabilities differ from the stored ones by up to {gap:.2g}")
    if head.precision and head.outcome == "ON":
        held_out = Trials.of_one(p, right).where(frozen["certifying"])
        problems += of_precision(head, report["registration"]["confidence"]).broken(
            held_out, only(head.threshold)
        )
    return {"auc": found, "n": len(p)}, problems


def _misreported(report: dict[str, Any], head: Head, right: Array, p: Array, found: float) -> list[str]:
    test, flagged = report["test"], p < head.threshold
    claims = {
        "outcome": (report["outcome"], head.outcome),
        "threshold": (report["threshold"], head.threshold),
        "test AUC": (test["auc"]["value"], round(found, 4)),
        "number caught": (test["caught"]["count"], flagged[~right].sum()),
        "number of false flags": (test["false_flags"]["count"], flagged[right].sum()),
    }
    said, error = test["calibration_error"], calibration_error(right, p) or 0
    if abs(said - error) > 0.005:  # answers with equal chances may fall in either tenth
        claims["calibration error"] = said, error
    return files.misreported(claims)


def live_options(folder: Path, model: str | None, judge: str | None) -> dict[str, Any]:
    """The options of a `Hive` that runs this head."""
    _probes(folder)
    binding = read_head(folder).binding
    if not (first := binding.reader):
        raise HiveError(f"{folder} is bound to no model")
    options: dict[str, Any] = {"gate": folder, "shadow": True}
    if binding.writer and binding.judge and not binding.writer.matches(binding.judge):
        options["judge"], judge = judge or registry.spec_of(binding.judge, "--judge"), None
    return options | {"model": model or judge or registry.spec_of(first, "-m")}


def _probes(folder: Path) -> list[dict[str, Any]]:
    if not (probes := files.read_json(folder / files.PROBES)["probes"]):
        raise HiveError(
            f"{folder} has no text to read afresh. If it is from a collection, give the same "
            "`hive heads collect` command again, which adds hive's own texts, and then fit it again."
        )
    return list(probes)


def with_drift(found: dict[str, Any], folder: Path, runtime: Runtime) -> dict[str, Any]:
    live = _drift(folder, runtime)
    problems = list(found["problems"])
    if (drift := live["mean_drift"]) > MOST_MEAN_DRIFT:
        problems.append(f"fresh states move p by {drift:.3f} on average, which is over {MOST_MEAN_DRIFT}")
    if live["least_cosine"] < LEAST_COSINE:
        problems.append(f"fresh states have a cosine of only {live['least_cosine']:.3f} with the frozen ones")
    return found | {"ok": not problems, "problems": problems, "live": live}


def _drift(folder: Path, runtime: Runtime) -> dict[str, Any]:
    """Has the models read the judge's probe answers again, and compares with the states frozen then."""
    gate = runtime.gates[0]

    def read(number: int, probe: dict[str, Any]) -> Steps[tuple[int, Array]]:
        task, draft = Task(**probe["task"]), None if gate.forecasts else Draft(probe["text"])
        request = runtime.cascade.request(task, 0, asked := task.asked_for_heads)
        if gate.is_bare and (shortcut := bare_shortcut(task)):
            request = shortcut.request(request)
            asked = as_messages(request.prompt)
        if (request := gate.prepare(request)).traced:
            draft = yield from single(0, dictating(request, tuple(probe["tokens"])))
        return number, (yield from gate.read(task, asked, draft))[0]

    rows = dict(runtime.work(read(*probe) for probe in enumerate(_probes(folder))))
    now, then = np.stack([rows[number] for number in sorted(rows)]), files.frozen(folder)["probes"]
    cosines = (now * then).sum(1) / np.linalg.norm(now, axis=1) / np.linalg.norm(then, axis=1)
    p_now, p_then, threshold = gate.head.predict(now), gate.head.predict(then), gate.head.threshold
    return {
        "n": len(now),
        "least_cosine": round(float(cosines.min()), 6),
        "mean_drift": round(float(np.abs(p_now - p_then).mean()), 6),
        "most_drift": round(float(np.abs(p_now - p_then).max()), 6),
        "flags_changed": int(((p_now < threshold) != (p_then < threshold)).sum()),
    }


def audit(folder: Path, examples: Examples) -> dict[str, Any]:
    """The judge's figures on a collection, at its own threshold, less the questions that it was fitted on."""
    head = read_head(folder)
    require_alike(head.binding, examples.binding, "the judge and the collection")
    read = examples if head.forecasts else examples.where(examples["finished"])
    known = np.isin(read.keys, files.frozen(folder).get("fitted_on", np.zeros(0, np.uint64)))
    return measured(head, read.where(~known)) | {"left_out": int(known.sum()), "kinds": [*head.binding.kinds]}
