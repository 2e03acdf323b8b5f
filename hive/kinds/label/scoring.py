"""Scores every label against how much the model likes it whatever the text, for its place or its wording."""

import math
from dataclasses import replace
from statistics import fmean

from hive.core.errors import TooLong
from hive.core.interfaces import Steps
from hive.core.kind import Writer
from hive.core.messages import as_messages, reworded
from hive.core.task import Task

OPENING = 'The label that best fits this text is "'
NO_TEXT = "N/A"
FEW = 8  # labels, whose own names are then a balanced set of texts to take the baseline on
TRUST = 0.5  # in a baseline from one text


def shares(writer: Writer, task: Task) -> Steps[dict[str, float]]:
    """Labels that the context cannot hold at once compete in two halves, and then the two winners do."""
    try:
        return (yield from _together(writer, task))
    except TooLong:
        if len(task.labels) < 4:
            raise
    names, winners = list(task.labels), dict[str, float]()
    for half in (names[::2], names[1::2]):
        scored = yield from shares(writer, _among(task, half))
        winners.update([max(scored.items(), key=lambda pair: pair[1])])
    final = yield from _together(writer, _among(task, list(winners)))
    return {name: share * winners[name] for name, share in final.items()}


def _together(writer: Writer, task: Task) -> Steps[dict[str, float]]:
    choices = tuple(f'{name}"' for name in task.labels)
    scores = (yield from writer.write(task, opening=OPENING, choices=choices)).scores
    texts, baselines = [NO_TEXT, *(task.labels if len(choices) <= FEW else ())], []
    for text in texts:  # a tier remembers these, so a run pays for them once
        blank = replace(task, prompt=_with_text(task, text), image=(), passages=None)
        baselines.append((yield from writer.write(blank, opening=OPENING, choices=choices)).scores)
    weight = 1 if len(texts) > 1 else TRUST
    odds = [score - weight * fmean(liking) for score, *liking in zip(scores, *baselines, strict=True)]
    best = max(odds)
    total = sum(math.exp(odd - best) for odd in odds)
    return {name: math.exp(odd - best) / total for name, odd in zip(task.labels, odds, strict=True)}


def _among(task: Task, names: list[str]) -> Task:
    return replace(task, labels={name: task.labels[name] for name in names})


def _with_text(task: Task, text: str) -> list[dict[str, str]]:
    return reworded(as_messages(task.prompt), lambda _: text)
