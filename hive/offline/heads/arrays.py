"""Fits a judge on states that the caller has read."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from string import Formatter
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hive.core import validate
from hive.core.errors import HiveError
from hive.core.messages import as_messages
from hive.core.records import Layer, Message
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
    precision: float | None = None,
    confidence: float = 0.95,
    split: Sequence[float] = Promise.split,
    questions: Sequence[object] | None = None,
    layers: Sequence[Layer] | None = None,
    model: str | PathLike[str] | None = None,
    prompt: str | list[Message] | None = None,
) -> dict[str, Any]:
    """Fits a judge on states, [n, width] or [n, layers, width], writes its folder, and returns its report.

    To serve as a gate it needs the `model`, `layers` and `prompt` that `Hive.states` read them with.
    """
    examples = _examples(states, correct, questions, layers)
    if model or prompt:
        from hive.models.store import fetch  # loads llama.cpp

        if not (model and prompt) or layers is None:
            raise HiveError("to bind a judge, give all three of model, layers and prompt")
        judged = _judge_prompt(prompt)
        examples = replace(examples, binding=Binding(judge=fetch(model).fingerprint(), prompt=judged))
    budget, confidence, split = (np.asarray(given).tolist() for given in (budget, confidence, split))
    return fit_examples(examples, Path(out), Promise(budget, confidence, tuple(split), precision))


def _judge_prompt(prompt: str | list[Message]) -> JudgePrompt:
    """The caller filled it in with `str.format`, so the gate must give the same text."""
    wanted = "a format string with {answer}, perhaps {question}, and no other field"
    try:
        messages = as_messages(prompt)
        fields = {field[1:] for message in messages for field in Formatter().parse(message["content"])}
    except ValueError:
        validate.refuse("the prompt", wanted, prompt)
    others = fields - {("answer", "", None), ("question", "", None), (None, None, None)}
    validate.require(("answer", "", None) in fields and not others, "the prompt", wanted, prompt)
    plain = [
        {**message, "content": message["content"].format(question="{question}", answer="{answer}")}
        for message in messages
    ]
    return JudgePrompt(plain[0]["content"] if isinstance(prompt, str) else plain)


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
    if questions is None:  # a row that is repeated is still one question
        questions = [zlib.crc32(row.tobytes()) for row in x]
    validate.require(len(questions) == len(x), "the number of questions", str(len(x)), len(questions))
    names = [f"judge@{layer}" for layer in (range(x.shape[1]) if layers is None else layers)]
    named = all(name[6:].isdigit() or name[6:] == "final" for name in names)
    validate.require(named and len(set(names)) == x.shape[1], "layers", f"{x.shape[1]} layers", layers)
    items = [
        {"question": question_key(question), "right": bool(label), "finished": True, "clean": True}
        for question, label in zip(questions, right, strict=True)
    ]
    return Examples(items, dict(zip(names, x.swapaxes(0, 1), strict=True)), Binding(), [])
