"""From labelled examples to a head's folder: split, fit, calibrate, certify, and then test."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.records import Layer, Message
from hive.core.task import as_messages
from hive.judge.features import layers_of, place_of
from hive.judge.head import Binding, Head, require_sound
from hive.judge.prompts import JudgePrompt
from hive.offline.heads import figures, pictures, routing
from hive.offline.heads import folder as files
from hive.offline.heads.card import card
from hive.offline.heads.examples import Examples, question_key, require_alike
from hive.offline.heads.training import FOLDS, READS, Readout, choose

SPLITS = ("train", "calibration", "test")
SHUFFLES, PROBES = 20, 16


@dataclass(frozen=True)
class Promise:
    """What is stated before any figure is seen."""

    budget: float = 0.05
    confidence: float = 0.95
    split: tuple[float, ...] = (40, 30, 30)

    def __post_init__(self) -> None:
        for name in ("budget", "confidence"):
            holds = isinstance(value := getattr(self, name), int | float) and 1e-6 <= value <= 1 - 1e-6
            validate.require(holds, name, "between 0 and 1 (write 0.05 for 5%)", value)
        shares = len(self.split) == 3 and all(isinstance(n, int | float) and 0 < n < 1e6 for n in self.split)
        validate.require(shares, "split", "three shares, for train, calibration and test", self.split)

    def parts(self, examples: Examples) -> list[Examples]:
        splits = np.searchsorted(np.cumsum(self.split[:2]) / sum(self.split), examples.positions, "right")
        return [examples.where(splits == number) for number in range(len(SPLITS))]


def fit(
    states: ArrayLike,
    correct: ArrayLike,
    out: str | PathLike[str],
    *,
    budget: float = 0.05,
    confidence: float = 0.95,
    split: Sequence[float] = Promise.split,
    questions: Sequence[object] | None = None,
    layers: Sequence[Layer] | None = None,
    model: str | PathLike[str] | None = None,
    prompt: str | list[Message] | None = None,
) -> dict[str, Any]:
    """Fits a head on states, [n, width] or [n, layers, width], writes its folder, and returns its report.

    To serve as a gate it needs the `model`, `layers` and `prompt` that `Hive.states` read them with.
    """
    examples = _examples(states, correct, questions, layers)
    if model or prompt:
        from hive.models.store import fetch  # loads llama.cpp

        if not (model and prompt and layers):
            raise HiveError("to bind a head, give all three of model, layers and prompt")
        says = "".join(message["content"] for message in as_messages(prompt))
        validate.require("{answer" in says, "the prompt", "one with {answer} in it", prompt)
        binding = Binding(judge=fetch(model).fingerprint(), prompt=JudgePrompt(prompt))
        examples = replace(examples, binding=binding)
    return fit_examples(examples, Path(out), Promise(budget, confidence, tuple(split)))


def _examples(states: Any, correct: Any, questions: Any, layers: Sequence[Layer] | None) -> Examples:
    try:
        x, right = np.asarray(states, np.float32), np.asarray(correct)
    except (ValueError, TypeError) as error:
        raise HiveError(f"states and correct must be arrays of numbers ({error})") from None
    x = x[:, None] if x.ndim == 2 else x
    validate.require(x.ndim == 3 and x.size > 0, "states", "[n, width] or [n, layers, width]", x.shape)
    validate.require(bool(np.isfinite(x).all()), "every state", "finite", "NaN or infinity")
    labelled = right.shape == x.shape[:1] and bool(np.isin(right, (0, 1)).all())
    validate.require(labelled, "correct", f"true or false for each of {len(x)} states", correct)
    questions = range(len(x)) if questions is None else questions
    validate.require(len(questions) == len(x), "the number of questions", str(len(x)), len(questions))
    names = [f"judge@{layer}" for layer in (range(x.shape[1]) if layers is None else layers)]
    named = all(name[6:].isdigit() or name[6:] == "final" for name in names)
    validate.require(named and len(set(names)) == x.shape[1], "layers", f"{x.shape[1]} layers", layers)
    items = [
        {"question": question_key(question), "right": bool(label), "finished": True, "clean": True}
        for question, label in zip(questions, right, strict=True)
    ]
    return Examples(items, dict(zip(names, x.swapaxes(0, 1), strict=True)), Binding(), [])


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
        validate.refuse("what a head reads from this collection", " or ".join(possible), reads)
    if upper:
        routing.require_timed_alike(examples, upper)
    if probes:
        require_alike(examples.binding, probes.binding, "the collection and the probes")
    usable = examples if reads == "question" else examples.where(examples["finished"])
    train, calibration, test = parts = promise.parts(usable)
    _require_enough(len(usable), promise, *parts)
    files.register(out, asdict(promise))

    recipe, tried = choose(train, reads)
    readout = recipe.fitted(train)
    # A gate sees only the drafts that no check failed, so its probabilities are made true for those.
    seen = calibration if reads == "question" else calibration.where(calibration["clean"])
    platt = readout.platt(seen if len(set(seen["right"])) == 2 else calibration)
    head = Head(
        recipe.features, *readout.folded(platt), 0, "OFF", _binding(examples.binding, recipe.features)
    )
    head = replace(head, offered=() if examples.sources else tuple(examples.features))
    try:
        require_sound(head)
    except ValueError as error:
        raise HiveError(f"these states do not fit the model: {error}") from None
    head, outcome = _certified(head, promise, calibration, test, len(usable))

    x = test.matrix(head.features)
    p = head.predict(x)
    report = {
        **outcome,
        "auc": figures.auc(test["right"], p),
        "registration": asdict(promise),
        "features": head.features,
        "C": recipe.strength,
        **{role: (model := getattr(head.binding, role)) and str(model) for role in ("writer", "judge")},
        "kinds": list(head.binding.kinds),
        "splits": dict(zip(SPLITS, map(len, parts), strict=True)),
        **_tested(head, readout, train, test),
        "readout_error": np.abs(p - platt.predict_proba(readout.logits(test)[:, None])[:, 1]).max(),
        "cross_validation": tried,
        "sources": [_source(manifest) for manifest in examples.sources],
    }
    if upper:
        head, report["routing"] = _routed(head, promise, examples, upper)
        files.write(out / "routing.png", pictures.sweep(report["routing"]))
    probes = (probes or test).where((probes or test)["finished"])
    texts = [
        {k: one[k] for k in ("task", "text", "tokens")} for one in probes.items[:PROBES] if "task" in one
    ]
    frozen = {
        "states": x,
        "labels": test["right"],
        "p": p,
        "probes": probes.matrix(head.features)[: len(texts)],
    }
    report = files.seal(out, head, frozen, texts, report)
    files.write(out / "curves.png", pictures.curves(test["right"], p, head.threshold, test.baselines))
    files.write(out / files.CARD, card(report))
    return report


def _has_own_judge(binding: Binding) -> bool:
    return not (binding.writer and binding.judge and binding.writer.matches(binding.judge))


def _binding(collected: Binding, features: Sequence[str]) -> Binding:
    """A head is bound to no judge that it does not read."""
    reads_judge = "judge" in map(place_of, features)
    return collected if reads_judge else replace(collected, judge=None, prompt=None)


def _source(manifest: dict[str, Any]) -> dict[str, Any]:
    decode = {name: manifest["decode"][name] for name in ("temperature", "max_tokens", "slots")}
    return {"file": manifest["file"], **manifest["task_set"], **decode, "versions": manifest["versions"]}


def _more_needed(n: int, promise: Promise, examples: Sequence[Examples]) -> int:
    """At the rate at which right answers to new questions have come so far."""
    wanted = figures.fewest_right(promise.budget, promise.confidence)
    have = [len(set(part["question"][part["right"]])) for part in examples]
    rate = max(sum(have), 1) / max(n, 1) * promise.split[1] / sum(promise.split)
    return max(math.ceil((wanted - have[1]) / rate), 1)


def _require_enough(n: int, promise: Promise, *parts: Examples) -> None:
    for name, part, least in zip(SPLITS, parts, (FOLDS, 1, 1), strict=True):
        n_right, n_wrong = (len(set(part["question"][part["right"] == label])) for label in (True, False))
        if min(n_right, n_wrong) < least:
            more = f"Needs {_more_needed(n, promise, parts)} more examples" if n_right < least else "Add some"
            raise HiveError(
                f"no head can be fitted on {n} answers: the {name} split has right answers to {n_right} "
                f"questions and wrong ones to {n_wrong}, and needs {least} of each. {more}."
            )


def _certified(
    head: Head, promise: Promise, calibration: Examples, test: Examples, n: int
) -> tuple[Head, dict[str, Any]]:
    """Sets the threshold from the calibration split. The test split can only switch the head off."""
    rights = calibration.where(calibration["right"])
    independent = np.unique(rights["question"], return_index=True)[1]
    scores = head.predict(rights.matrix(head.features))[independent]
    threshold = figures.certified_threshold(scores, promise.budget, promise.confidence)
    if threshold is None:
        head = replace(head, threshold=float(np.quantile(scores, promise.budget)), outcome="NEEDS MORE")
        wanted = figures.fewest_right(promise.budget, promise.confidence)
        needs = math.ceil((wanted - len(scores)) * n / len(scores))
        reason = f"the calibration split has right answers to {len(scores)} questions, and needs {wanted}"
    else:
        found = figures.performance(
            test["right"], head.predict(test.matrix(head.features)), threshold, test["question"]
        )
        needs, reason = 0, ""
        if (flags := found["false_flags"])["count"] > promise.budget * flags["n"]:
            reason = (
                f"it flagged {flags['count']} of {flags['n']} right test answers, which is over its budget"
            )
        elif found["auc"]["low"] <= 0.5:
            reason = "its test AUC cannot be told from chance"
        head = replace(head, threshold=threshold, outcome="OFF" if reason else "ON")
    about = {"outcome": head.outcome, "reason": reason, "needs": needs, "threshold": head.threshold}
    return head, about | {"certified_on": len(scores)}


def _tested(head: Head, readout: Readout, train: Examples, test: Examples) -> dict[str, Any]:
    right, questions, clean = test["right"], test["question"], test["clean"]
    p, random = head.predict(test.matrix(head.features)), np.random.default_rng(0)
    controls = (readout.recipe.fitted(train, random.permutation(train["right"])) for _ in range(SHUFFLES))
    found = {
        "test": figures.performance(right, p, head.threshold, questions),
        "baselines": {
            name: {
                "auc": figures.auc_interval(right, scores, questions),
                "lead": figures.auc_interval(right, p, questions, less=scores),
            }
            for name, scores in test.baselines.items()
        },
        "shuffled_auc": round(
            float(np.mean([figures.auc(right, one.logits(test)) or 0 for one in controls])), 4
        ),
    }
    if not clean.all():
        found["silent"] = figures.performance(right[clean], p[clean], head.threshold, questions[clean])
    return found


def _routed(head: Head, promise: Promise, lower: Examples, upper: Examples) -> tuple[Head, dict[str, Any]]:
    """The upper tier is measured away from the test questions, on which the routing is then replayed."""
    test = promise.parts(lower)[-1]
    rest = lower.where(~np.isin(lower["question"], test["question"]))
    head = replace(head, uppers=(routing.measure_upper(rest, upper),))
    test, above = routing.paired(test, upper)
    return head, routing.Replay(head, test, above, head.predict(test.matrix(head.features))).report()
