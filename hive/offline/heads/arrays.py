"""Fits a head on states that the caller has read."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.records import Layer, Message
from hive.core.task import as_messages
from hive.judge.head import Binding
from hive.judge.prompts import JudgePrompt
from hive.offline.heads.examples import Examples, question_key
from hive.offline.heads.fitting import fit_examples
from hive.offline.heads.promise import Promise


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
