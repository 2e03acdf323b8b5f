"""A head at work on one tier: it says what to read, and turns that into a probability."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from hive.core.interfaces import Steps, single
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
    judge: int  # the tier that reads the judge prompt, if the head has one
    flag_below: float
    escalate_below: float
    admits: Callable[[Task], bool] = lambda task: True

    @property
    def forecasts(self) -> bool:
        return self.head.forecasts

    @property
    def withholds(self) -> bool:
        return bool(self.head.precision and self.flag_below)

    def covers(self, task: Task) -> bool:
        return self.knows(task.kind) and self.admits(task)

    def knows(self, kind: str | None) -> bool:
        return not self.head.binding.kinds or kind in self.head.binding.kinds

    def describe(self) -> dict[str, Any]:
        about = {name: getattr(self, name) for name in ("name", "tier", "flag_below", "escalate_below")}
        return about | {"sha256": self.head.sha256()}

    def prepare(self, request: Request) -> Request:
        request = replace(request, until=None)  # it was fitted on drafts that the model itself ended
        if not self.head.places & {*TRACED, LOGPROB}:
            return request
        return replace(request, layers=layers_of(self.head.features, TRACED), traced=True)

    def score(self, task: Task, asked: list[Message], draft: Draft | None) -> Steps[Score]:
        row, usage = yield from self.read(task, asked, draft)
        p = float(self.head.predict([row])[0])
        doubt = f"the judge {self.name} doubts this answer: p = {p:.3f}, below {self.flag_below:.3f}"
        finding = Finding("gate", doubt) if draft and p < self.flag_below else None
        return Score(self.tier, p, finding, p < self.escalate_below, usage)

    def score_text(self, task: Task, asked: list[Message], answer: str) -> Steps[Score]:
        """Of an answer that was written somewhere else."""
        draft, request = Draft(answer), self.prepare(Request(asked))
        if request.traced:
            draft = yield from single(self.tier, dictating(request, answer))
        return (yield from self.score(task, asked, draft))

    def read(self, task: Task, asked: list[Message], draft: Draft | None) -> Steps[tuple[Vector, Usage]]:
        """The head's features in one row, and what they cost beyond the draft."""
        names, usage = self.head.features, Usage()
        if draft is None:
            # "final" keeps the graph whole, so that the draft can go on from this prefill.
            layers = (*layers_of(names, ["question"]), "final")
            question = yield from single(self.tier, Request(asked, layers=layers))
            features, usage = of_prompt(question, layers, "question"), question.usage
        else:
            features = of_traced(draft, layers_of(names, TRACED))
            if (layers := layers_of(names, ["judge"])) and (prompt := self.head.binding.prompt):
                request = prompt.request(asked, task.question, reply_of(draft.text), layers)
                verdict = yield from single(self.judge, request)
                features, usage = features | of_prompt(verdict, layers, "judge"), verdict.usage
        return np.concatenate([features[name] for name in names]), usage


def dictating(request: Request, answer: str | tuple[int, ...]) -> Request:
    """Has a model read an answer as if it were writing it. Only its context limits the length."""
    return replace(request, dictated=answer, max_tokens=2**31, schema=None)
