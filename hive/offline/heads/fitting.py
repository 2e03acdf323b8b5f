"""From labelled examples to a judge's folder: split, fit, calibrate, certify, and then test."""

from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.special import expit

from hive.core import validate
from hive.core.errors import HiveError
from hive.judge.features import layers_of, place_of
from hive.judge.head import TOOLS, Binding, Head, require_sound
from hive.offline.heads import pictures, routing
from hive.offline.heads.card import card
from hive.offline.heads.examples import Examples, require_alike
from hive.offline.heads.promise import SPLITS, Promise, certified, independent, measured, require_enough
from hive.offline.heads.training import READS, Readout, choose
from hive.offline.learner import folder as files
from hive.offline.ranking import Array, auc

SHUFFLES, PROBES = 20, 16


def fit_examples(
    examples: Examples,
    out: Path,
    promise: Promise,
    reads: str | None = None,
    upper: Examples | None = None,
    probes: Examples | None = None,
) -> dict[str, Any]:
    possible = [name for name, places in READS.items() if layers_of(examples.features, places)]
    if (reads := reads or ("judge" if _has_own_judge(examples.binding) else possible[0])) not in possible:
        validate.refuse("what a judge reads from this collection", " or ".join(possible), reads)
    if promise.precision and (upper or reads == "question"):
        raise HiveError(
            "a precision is about served answers, so it goes with neither --upper nor --reads question"
        )
    if TOOLS in examples.binding.kinds and (upper or len(examples.binding.kinds) > 1):
        raise HiveError("a judge of whether a tool fits goes with neither --upper nor other kinds of task")
    if examples.binding.is_bare and (upper or promise.precision or reads == "question"):
        raise HiveError(
            "a judge of bare code can only score it: give no --upper, --precision or --reads question"
        )
    if upper:
        routing.require_timed_alike(examples, upper)
    if probes:
        require_alike(examples.binding, probes.binding, "the collection and the probes")
    usable = examples if reads == "question" else examples.where(examples["finished"])
    train, calibration, test = parts = promise.parts(usable)
    require_enough(len(usable), promise, *parts)
    registration = {name: value for name, value in asdict(promise).items() if value is not None}
    files.register(out, registration := registration | {"reads": reads})

    recipe, tried = choose(train, reads)
    readout = recipe.fitted(train)
    # A gate sees only the drafts that no check failed, so its probabilities are made true for those.
    seen = calibration if reads == "question" else calibration.where(calibration["clean"])
    platt = readout.platt(seen if len(set(seen["right"])) == 2 else calibration)
    head, outcome = certified(_head(readout, platt, examples), promise, calibration, test, len(usable))

    p = head.predict(test.matrix(head.features))
    report = {
        **outcome,
        "auc": auc(test["right"], p),
        "registration": registration,
        "features": head.features,
        "C": recipe.strength,
        **{role: (model := getattr(head.binding, role)) and str(model) for role in ("writer", "judge")},
        "kinds": list(head.binding.kinds),
        "splits": dict(zip(SPLITS, map(len, parts), strict=True)),
        **measured(head, test),
        "shuffled_auc": _shuffled_auc(readout, train, test),
        "readout_error": np.abs(p - expit(platt[0] * readout.logits(test) + platt[1])).max(),
        "cross_validation": tried,
        "sources": [_source(manifest) for manifest in examples.sources],
    }
    if upper:
        head, report["routing"] = _routed(head, promise, examples, upper)
    return _write(out, head, report, test, probes, np.union1d(train.keys, calibration.keys))


def _write(
    out: Path, head: Head, report: dict[str, Any], test: Examples, probes: Examples | None, fitted_on: Array
) -> dict[str, Any]:
    """The folder is for sharing, so the only texts in it are those of `probes`."""
    x, texts = test.matrix(head.features), []
    frozen = {"states": x, "labels": test["right"], "p": head.predict(x), "fitted_on": fitted_on}
    if head.precision:
        frozen["certifying"] = independent(test)
    if probes:
        probes = probes.where(probes["finished"])
        texts = [{name: item[name] for name in ("task", "text", "tokens")} for item in probes.items[:PROBES]]
        frozen["probes"] = probes.matrix(head.features)[:PROBES]
    shown: dict[str, str | bytes] = {
        "curves.png": pictures.curves(
            test["right"], frozen["p"], head.threshold, test.baselines, head.decides
        )
    }
    (out / "routing.png").unlink(missing_ok=True)
    if "routing" in report:
        shown["routing.png"] = pictures.sweep(report["routing"])
    return files.seal(out, head.to_bytes(), frozen, report, shown | {files.CARD: card(report)}, texts)


def _has_own_judge(binding: Binding) -> bool:
    return not (binding.writer and binding.judge and binding.writer.matches(binding.judge))


def _head(readout: Readout, platt: tuple[float, float], examples: Examples) -> Head:
    """With no threshold yet. It is bound to no judge that it does not read."""
    features, binding = readout.recipe.features, examples.binding
    if binding.writer and "judge" not in map(place_of, features):
        binding = replace(binding, judge=None, prompt=None)
    offered = () if examples.sources else tuple(examples.features)
    head = Head(features, *readout.folded(platt), 0, "OFF", binding, offered=offered)
    try:
        require_sound(head)
    except ValueError as error:
        raise HiveError(f"these states do not fit the model: {error}") from None
    return head


def _source(manifest: dict[str, Any]) -> dict[str, Any]:
    decode = {name: manifest["decode"][name] for name in ("temperature", "max_tokens", "slots")}
    return {**manifest["task_set"], **decode, "versions": manifest["versions"]}


def _shuffled_auc(readout: Readout, train: Examples, test: Examples) -> float:
    random = np.random.default_rng(0)
    controls = (readout.recipe.fitted(train, random.permutation(train["right"])) for _ in range(SHUFFLES))
    return round(float(np.mean([auc(test["right"], control.logits(test)) or 0 for control in controls])), 4)


def _routed(head: Head, promise: Promise, lower: Examples, upper: Examples) -> tuple[Head, dict[str, Any]]:
    """The upper tier is measured away from the test questions, on which the routing is then replayed."""
    test = promise.parts(lower)[-1]
    rest = lower.where(~np.isin(lower["question"], test["question"]))
    head = replace(head, uppers=(routing.measure_upper(rest, upper),))
    test, above = routing.paired(test, upper)
    return head, routing.Replay(head, test, above, head.predict(test.matrix(head.features))).report()
