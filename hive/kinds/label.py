"""An answer that is one of the user's labels. A local model scores them all, and writes nothing."""

import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

from hive.core import validate
from hive.core.errors import HiveError, TooLong
from hive.core.interfaces import Steps
from hive.core.kind import Found, Kind, Reply, Writer, probability, reply_tokens
from hive.core.messages import as_messages, reworded
from hive.core.records import Draft, Field, Finding, Message, Report
from hive.core.task import Task
from hive.core.thinking import reply_of

MOST_LABELS, MOST_CHARACTERS = 500, 200  # and of a label's name
MOST_RIVALS = 4
HEADING = re.compile(r"\W*(?:(\w+)\W*?:|the label(?: that best fits this text)? is\b)", re.IGNORECASE)

OPENING = 'The label that best fits this text is "'
NO_TEXT = "N/A"
FEW_LABELS = 8  # with this many or fewer, their own names are also used as texts for the baseline
BASELINE_WEIGHT = 0.5  # if the baseline comes from one text only


class Label(Kind):
    name = "label"
    instruction = "Reply with one of the labels, and nothing else."
    wanted = "label"
    takes = ("labels",)
    is_comparable = composes = True

    def accept(self, task: Task) -> dict[str, Any]:
        return {"labels": as_labels(task.labels)}

    def asked(self, task: Task) -> list[Message]:
        lines = (f"- {name}: {about}" if about else f"- {name}" for name, about in task.labels.items())
        wanted = "\n".join(["Classify the text with one of these labels:", *lines])
        return reworded(task.messages, lambda prompt: f"{wanted}\n\nText: {prompt}")

    def compose(self, writer: Writer, task: Task) -> Steps[Draft]:
        if writer.scores:
            (best, share), *rivals = Counter((yield from _shares(writer, task))).most_common(1 + MOST_RIVALS)
            return Draft(best, fields={(): Field(best, None, share, rivals=tuple(rivals))})
        told = reworded(as_messages(task.prompt), lambda text: f"{text}\n\n{self.instruction}")
        draft = yield from writer.write(replace(task, prompt=told), choices=tuple(task.labels))
        found = self.read(reply_of(draft.text), task)
        sure = probability(reply_tokens(draft))
        return replace(draft, fields={(): Field(found.value, None, sure)}) if found else draft

    def find(self, reply: str, task: Task) -> Found | None:
        """A label among other words may be denied, or be a word like any other, so it has to stand alone.

        It may have a heading of one word, as in "Category: bug", or begin as hive's own opening does.
        """
        line = reply.partition("\n")[0]
        heading = HEADING.match(line)
        is_headed = heading and _words(heading[1] or "-") not in map(_words, task.labels)
        rest = line[heading.end() :] if heading and is_headed else ""
        for said, spelling in ((reply, self.canonical), (line, _words), (rest, _words)):
            if len(same := [name for name in task.labels if spelling(name) == spelling(said) != ""]) == 1:
                return Found(same[0], same[0])
        return None

    def check(self, report: Report, reply: Reply, task: Task) -> Report:
        if report.findings:
            return report
        if report.value is None:
            return report.adding("label", [Finding("label", f"it is none of the labels. {self.instruction}")])
        leaves = reply.draft.fields if reply.draft else {}
        return replace(report, leaves=leaves).adding("label", [])

    def canonical(self, value: Any) -> str:
        return " ".join(str(value).casefold().split())

    def as_value(self, written: Any) -> str | None:
        return None if isinstance(written, list | dict) else str(written)


def as_labels(given: Any) -> dict[str, str]:
    """Each name with its description, sorted, so that the order in which they are given has no effect."""
    wanted = "a list of names, or a dict of names and their descriptions"
    validate.require(isinstance(given, list | tuple | set | frozenset | Mapping), "labels", wanted, given)
    if not 2 <= len(given) <= MOST_LABELS:
        raise HiveError(f"there must be from 2 to {MOST_LABELS} labels, not {len(given):,}")
    labels, seen = {}, dict[str, str]()
    for name, about in given.items() if isinstance(given, Mapping) else map(_pair, given):
        validate.text("a label", name)
        validate.text(f"the description of {name}", about or "")
        is_fit = name.strip() and len(name) <= MOST_CHARACTERS and name.splitlines() == [name]
        validate.require(bool(is_fit), "a label", f"one line of 1 to {MOST_CHARACTERS} characters", name)
        if (plain := " ".join(name.casefold().split())) in seen:
            raise HiveError(f"the label {name!r} repeats {seen[plain]!r}")
        labels[name], seen[plain] = " ".join((about or "").split()), name
    return {name: labels[name] for _, name in sorted(seen.items())}


def _pair(label: Any) -> tuple[Any, Any]:
    if isinstance(label, Mapping) and "name" in label:
        return label["name"], label.get("description")
    return (label[0], label[1]) if isinstance(label, list | tuple) and len(label) == 2 else (label, "")


def _words(text: str) -> str:
    return " ".join(re.findall(r"[^\W_]+", text.casefold()))


def _shares(writer: Writer, task: Task) -> Steps[dict[str, float]]:
    """Each label's probability. If the context cannot hold them all, the winners of two halves compete."""
    try:
        return (yield from _shares_at_once(writer, task))
    except TooLong:
        if len(task.labels) < 4:
            raise
    names, winners = list(task.labels), dict[str, float]()
    for half in (names[::2], names[1::2]):
        scored = yield from _shares(writer, _with_labels(task, half))
        winners.update([max(scored.items(), key=lambda pair: pair[1])])
    final = yield from _shares_at_once(writer, _with_labels(task, list(winners)))
    return {name: share * winners[name] for name, share in final.items()}


def _shares_at_once(writer: Writer, task: Task) -> Steps[dict[str, float]]:
    """A baseline is subtracted from each score: how much the model favours that label whatever the text."""
    choices = tuple(f'{name}"' for name in task.labels)
    scores = (yield from writer.write(task, opening=OPENING, choices=choices)).scores
    texts, baselines = [NO_TEXT, *(task.labels if len(choices) <= FEW_LABELS else ())], []
    for text in texts:  # a tier remembers these, so a run pays for them once
        blank = replace(task, prompt=_with_text(task, text), image=(), passages=None)
        baselines.append((yield from writer.write(blank, opening=OPENING, choices=choices)).scores)
    weight = 1 if len(texts) > 1 else BASELINE_WEIGHT
    odds = [score - weight * fmean(liking) for score, *liking in zip(scores, *baselines, strict=True)]
    best = max(odds)
    total = sum(math.exp(odd - best) for odd in odds)
    return {name: math.exp(odd - best) / total for name, odd in zip(task.labels, odds, strict=True)}


def _with_labels(task: Task, names: list[str]) -> Task:
    return replace(task, labels={name: task.labels[name] for name in names})


def _with_text(task: Task, text: str) -> list[dict[str, str]]:
    return reworded(as_messages(task.prompt), lambda _: text)
