"""A head at work on one tier: it says what to read, and turns that into a probability."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hive.core.interfaces import Steps, single
from hive.core.kind import KINDS, bare_shortcut
from hive.core.records import Draft, Finding, Message, Request, Score, Usage
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.judge.features import LOGPROB, TRACED, Vector, layers_of, of_prompt, of_traced
from hive.judge.head import Head


@dataclass(frozen=True)
class HeadGate:
    name: str
    head: Head
    tier: int
    judge: int  # the tier that reads the judge prompt, and the answer too if the head has no writer
    flag_below: float
    escalate_below: float
    admits: Callable[[Task], bool] = lambda task: True
    picks: bool = False

    @property
    def forecasts(self) -> bool:
        return self.head.forecasts

    @property
    def withholds(self) -> bool:
        return bool(self.head.precision and self.flag_below)

    @property
    def is_bare(self) -> bool:
        return self.head.binding.is_bare

    def covers(self, task: Task) -> bool:
        return self.knows(task.kind) and self.admits(task) and not (self.is_bare and not bare_shortcut(task))

    def knows(self, kind: str | None) -> bool:
        kinds = self.head.binding.kinds
        return kind in kinds if kinds else not (kind and KINDS[kind].composes)

    def describe(self) -> dict[str, Any]:
        names = "name", "tier", "flag_below", "escalate_below", "picks"
        return {name: getattr(self, name) for name in names} | {"sha256": self.head.sha256()}

    def prepare(self, request: Request) -> Request:
        if not self.is_bare:
            request = replace(request, until=None)  # it was fitted on drafts that the model itself ended
        return self._traced(request) if self._tracer == self.tier else request

    @property
    def _tracer(self) -> int | None:
        """The tier whose states at the answer's tokens are read, if any are."""
        if not self.head.places & {*TRACED, LOGPROB}:
            return None
        return self.tier if self.head.binding.writer else self.judge

    def _traced(self, request: Request) -> Request:
        return replace(request, layers=layers_of(self.head.features, TRACED), traced=True)

    def score(self, task: Task, asked: list[Message], draft: Draft | None) -> Steps[Score]:
        row, usage = yield from self.read(task, asked, draft)
        p = float(self.head.predict([row])[0])
        doubt = f"the judge {self.name} doubts this answer: p = {p:.3f}, below {self.flag_below:.3f}"
        finding = Finding("gate", doubt) if (draft or self.head.decides) and p < self.flag_below else None
        return Score(self.tier, p, finding, p < self.escalate_below and not self.head.decides, usage)

    def read(self, task: Task, asked: list[Message], draft: Draft | None) -> Steps[tuple[Vector, Usage]]:
        """The head's features in one row, and what they cost beyond the draft.

        A draft that has only its text, or is another model's, is dictated first.
        """
        names, usage = self.head.features, Usage()
        if draft is None:
            # "final" keeps the graph whole, so that the draft can go on from this prefill.
            layers = (*layers_of(names, ["question"]), "final")
            question = yield from single(self.tier, Request(asked, layers=layers, tools=task.tools or ()))
            features, usage = of_prompt(question, layers, "question"), question.usage
        else:
            is_live = self._tracer == self.tier and (draft.logprobs or draft.states is not None)
            if self._tracer is not None and not is_live:
                answer = draft.text if self.head.binding.writer else reply_of(draft.text)
                draft = yield from single(self._tracer, dictating(self._traced(Request(asked)), answer))
                usage = draft.usage
            features = of_traced(draft, layers_of(names, TRACED)) if self._tracer is not None else {}
            if (layers := layers_of(names, ["judge"])) and (prompt := self.head.binding.prompt):
                request = prompt.request(asked, task.question, reply_of(draft.text), layers)
                verdict = yield from single(self.judge, request)
                features, usage = features | of_prompt(verdict, layers, "judge"), usage + verdict.usage
        return np.concatenate([features[name] for name in names]), usage


def dictating(request: Request, answer: str | tuple[int, ...]) -> Request:
    """Has a model read an answer as if it were writing it. Only its context limits the length."""
    return replace(request, dictated=answer, max_tokens=2**31, schema=None)
