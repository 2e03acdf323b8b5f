"""Puts a routine's task to a tier that generates, and turns its answer into offers.

Learning and running both come through here, so that a tier is certified on what it will be asked.
"""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from hive.cascade.ladder import Cascade
from hive.core.interfaces import Steps
from hive.core.kind import kind_of
from hive.core.records import Attempt, Message, json_path
from hive.core.result import Result
from hive.core.task import Task
from hive.kinds.sameness import is_same
from hive.routine.arrays import Array
from hive.routine.calibration import Pick
from hive.routine.fields import Offer, assembled, name_of
from hive.routine.memory import Shot
from hive.routine.routine import Routine

SHOTS, MOST_SHOWN, MOST_QUOTED = 3, 5000, 200  # the last two in characters
SUREST = 1e-4


class Said(NamedTuple):
    """What a tier answered, as plain JSON."""

    values: list[Any]  # for each field, its value, span and confidence; or None if it failed a check
    text: str = ""
    is_verified: bool = False
    tokens: int = 0
    cost: tuple[float, ...] = (0, 0, 0)  # seconds, tokens read and written, and dollars


def with_help(
    routine: Routine, task: Task, similar: Array, best: Sequence[Pick], shots: int, scores: bool
) -> Task:
    """The task with its nearest examples, and the best guesses so far."""
    nearest = routine.memory.nearest(similar) if shots else []
    task = replace(task, checks=(), min_confidence=None)
    if routine.has_labels:
        return replace(task, labels=_shortlist(task, best[0].offer, nearest, scores))
    shown: list[Message] = []
    for shot in nearest[:shots]:
        asked = shot.text if routine.generates else replace(task, source=shot.text).asked[-1]["content"]
        if sum(len(turn["content"]) for turn in shown) + len(asked + shot.answer) <= MOST_SHOWN:
            shown = [_turn("user", asked), _turn("assistant", shot.answer), *shown]  # the nearest last
    *earlier, last = replace(task, system=None).messages
    if not routine.generates:
        guess = json.dumps(assembled(routine.fields, (pick.offer.value for pick in best)), ensure_ascii=False)
        last = _turn("user", f"A quick reading, which may be wrong, gave: {guess}")
    opening = [turn for turn in earlier[:1] if turn["role"] == "system"]
    return replace(task, prompt=[*opening, *shown, *earlier[len(opening) :], last])


def _turn(role: str, content: str) -> Message:
    return {"role": role, "content": content}


def _shortlist(task: Task, guess: Offer, nearest: list[Shot], scores: bool) -> dict[str, str]:
    """A small model is lost among many labels, so it gets only the best few. An endpoint gets them all."""
    likely = dict.fromkeys(map(name_of, (guess.value, *guess.rivals)), "")
    for name in likely:
        texts = [shot.text[:MOST_QUOTED] for shot in nearest if shot.answer == name][:2]
        such_as = " and ".join(json.dumps(text, ensure_ascii=False) for text in texts)
        likely[name] = f"such as {such_as}" if texts else ""
    if scores:
        return likely
    ranked = {name: f"(guess {n}) {about}" for n, (name, about) in enumerate(likely.items(), 1)}
    return dict(task.labels) | ranked


def consult(routine: Routine, cascade: Cascade, tier: int, task: Task) -> Steps[Result]:
    """The tier's whole turn, repairs and all, as if it were the only one."""
    settings, attempts = replace(cascade.settings, **routine.settings, min_confidence=0), list[Attempt]()
    yield from Cascade(cascade.tiers[: tier + 1], cascade.checker, settings).work_at(tier, task, attempts)
    return Result(task.id, attempts)


def deciding(result: Result) -> Attempt:
    """One attempt to stand for the turn, with what all of it cost."""
    attempt = result.attempts[-1 if result.leader is None else result.leader]
    return replace(attempt, draft=replace(attempt.draft, usage=result.usage))


def said_in(routine: Routine, result: Result) -> Said:
    attempt = deciding(result)
    report, values = attempt.report, list[Any]()
    if routine.generates or routine.has_labels:
        typed = {name_of(label): label for label in routine.fields[0].labels}
        value = typed.get(report.value) if routine.has_labels else report.value
        values.append([value, None, result.confidence] if result.ok else None)
    else:  # a field that fails does not take the others with it
        failed = {finding.path or "$" for finding in report.findings}
        for field in routine.fields:
            leaf = report.leaves.get(field.place)
            is_sound = leaf and not (leaf.withheld or failed & {"$", json_path(field.place)})
            values.append([leaf.value, leaf.span, leaf.confidence] if leaf and is_sound else None)
    usage = attempt.draft.usage
    cost = usage.seconds, usage.tokens, usage.usd
    return Said(values, attempt.text, report.verified, usage.completion_tokens, cost)


def offers_of(routine: Routine, task: Task, said: Said, best: Sequence[Pick], oddity: float) -> list[Offer]:
    kind = kind_of(task)

    def same(first: Any, second: Any) -> bool:
        if kind.is_comparable:  # as votes are counted: `equals` may need the main thread
            return bool(kind.canonical(first) == kind.canonical(second))
        return kind.equals(first, second) if routine.generates else is_same(first, second)

    offers = []
    for number, given in enumerate(said.values):
        if given is None:
            offers.append(Offer(None, ()))
            continue
        value, span, confidence = given
        before = best[number] if best and best[number].offer.evidence else None
        agrees = bool(before and same(before.offer.value, value))
        earlier = _logit(before.chance) / 2 if before else 0
        evidence = (
            *(_logit(confidence) / 2, confidence is None, said.is_verified, math.log1p(said.tokens) / 3),
            *(2 * agrees, earlier * agrees, earlier * (not agrees), oddity),
        )
        offers.append(Offer(value, tuple(map(float, evidence)), span and (span[0], span[1])))
    return offers


def surest_per_field(best: Sequence[Pick], picks: Sequence[Pick]) -> list[Pick]:
    if not best:
        return list(picks)
    return [max(pair, key=lambda pick: pick.chance or 0) for pair in zip(best, picks, strict=True)]


def _logit(chance: float | None) -> float:
    chance = 0.5 if chance is None else min(max(chance, SUREST), 1 - SUREST)
    return math.log(chance / (1 - chance))
