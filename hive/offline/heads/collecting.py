"""Drafts answers, or reads a user's own, and stores each with its label and every feature."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from hive.cascade.drafting import written
from hive.cascade.loop import take_turn
from hive.cascade.scorers import inspected
from hive.cascade.solver import History
from hive.cascade.tier import TierSolver
from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Steps, single
from hive.core.kind import KINDS, bare_shortcut, kind_of
from hive.core.messages import as_messages, reworded
from hive.core.records import Attempt, Draft, Layer, Request
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.judge.features import DIGIT, Features, holding, of_prompt, of_traced
from hive.judge.gate import dictating
from hive.judge.head import Binding
from hive.judge.prompts import CAN_A_TOOL, JudgePrompt
from hive.offline.formats import Entry
from hive.offline.heads.examples import PROBES, packed, question_key
from hive.offline.heads.probes import OWN_ANSWERS, OWN_REQUESTS
from hive.offline.scoring import is_right
from hive.runs.journal import Journal
from hive.runs.manifest import FORMAT
from hive.runtime import Runtime

Read = tuple[Entry, dict[str, Any], Features]


class _Tracing(TierSolver):
    """Drafts as the loop does, and keeps the states."""

    layers: tuple[Layer, ...]

    def begin(self) -> None:
        super().begin()
        if not self.shortcut:
            raise TaskError("hive would answer it at length, and not with bare code")
        self.request = replace(self.request, layers=self.layers, traced=True)


@dataclass(frozen=True)
class Collector:
    """The first model writes, unless it is there only to judge. The last one judges."""

    runtime: Runtime
    writes: bool
    prompt: JudgePrompt
    named_layers: tuple[Layer, ...] = ()
    is_bare: bool = False  # code is drafted as the default strategy serves it

    def about(self, kinds: set[str]) -> dict[str, Any]:
        models, field = self.runtime.models, "bare_instruction" if self.is_bare else "instruction"
        words = {kind: getattr(KINDS[kind], field) for kind in sorted(kinds)}
        binding = Binding(models[0] if self.writes else None, models[-1], self.prompt, words)
        return asdict(binding) | {"layers": self._layers(self._judge)}

    def records(self, entries: Iterator[Entry]) -> Iterator[dict[str, Any]]:
        """Labels are worked out here, after the models have done with an answer."""
        for entry, item, features in self.runtime.work(map(self._or_error, entries)):
            if "error" not in item:
                item["right"] = item["finished"] and _label(entry, item["text"])
            yield {"version": FORMAT, "item": {"id": entry.task.id, **item}, "features": packed(features)}

    def add_probes(self, folder: Path, of_tools: bool) -> None:
        """Reads hive's own answers now, since `fit` has no model."""
        with closing(Journal(folder / PROBES)) as done:
            done.recover()
            own = OWN_REQUESTS if of_tools else OWN_ANSWERS
            for record in self.records(entry for entry in own if entry.task.id not in done):
                done.append(record)

    @property
    def _traces(self) -> bool:
        """A judge whose prompt follows the answer has to read that anyway."""
        return self.writes or self.prompt.follows

    @property
    def _judge(self) -> int:
        return len(self.runtime.models) - 1

    def _layers(self, model: int) -> tuple[Layer, ...]:
        """Layers that the user named are the judge's."""
        if self.named_layers and model == self._judge:
            return self.named_layers
        return self.prompt.layers(self.runtime.models[model].n_layers)

    def _or_error(self, entry: Entry) -> Steps[Read]:
        try:
            return (yield from self._read_request(entry) if entry.task.tools else self._read(entry))
        except TaskError as error:
            if error.cause != "task":
                raise HiveError(str(error)) from None
            return entry, {"error": str(error)}, {}

    def _read(self, entry: Entry) -> Steps[Read]:
        task, cascade, layers = entry.task, self.runtime.cascade, self._layers(0)
        asked = task.asked_for_heads
        request = replace(cascade.request(task, 0, asked), layers=layers, traced=True)
        if self.is_bare and (shortcut := bare_shortcut(task)):
            attempt, asked = (yield from self._passing(task)), as_messages(shortcut.request(request).prompt)
        else:
            attempt = yield from self._attempt(task, request, entry.answer)
        draft, features = attempt.draft, {}
        computed = draft.usage.prompt_tokens - draft.usage.cached_tokens
        item = {
            **_about(entry),
            "text": draft.text,
            "tokens": draft.tokens,
            "finished": not draft.truncated,
            "clean": attempt.clean,
            "seconds": draft.usage.seconds if entry.answer is None else None,
            "prefill": computed / max(computed + len(draft.tokens), 1),
            "length": -len(draft.text),
        }
        if self._traces:
            features = of_traced(draft, layers) | (
                of_prompt(draft, layers, "question") if self.writes else {}
            )
            item["logprob"] = sum(draft.logprobs)
            item["digit_logprob"] = sum(compress(draft.logprobs, holding(draft, DIGIT)))
        if not draft.truncated:
            judge, layers = self._judge, self._layers(self._judge)
            ask = self.prompt.request(asked, task.question, reply_of(draft.text), layers)
            ask = replace(ask, max_tokens=1, traced=True)
            yes = yield from single(judge, replace(ask, dictated=self.prompt.yes))
            no = yield from single(judge, replace(ask, dictated=self.prompt.no, layers=()))
            features |= of_prompt(yes, layers, "judge")
            item["yes_or_no"] = sum(yes.logprobs) - sum(no.logprobs)
        return entry, item, features

    def _read_request(self, entry: Entry) -> Steps[Read]:
        """Nothing is written. The baselines are how ready the model is to call, and what it says if asked."""
        task, layers = entry.task, self._layers(0)
        request = Request(task.asked_for_heads, 1, layers=layers, tools=task.tools, tool_choice="required")
        begun = yield from single(0, request)
        asked = reworded(task.asked_for_heads, lambda prompt: f"{prompt}\n\n{CAN_A_TOOL}")
        said = yield from single(0, Request(asked, 1, choices=("Yes", "No"), tools=task.tools))
        item = _about(entry) | {"text": "", "tokens": (), "finished": True, "clean": True, "seconds": None}
        item |= {} if begun.readiness is None else {"readiness": begun.readiness}
        item |= {"yes_or_no": said.scores[0] - said.scores[1]} if said.scores else {}
        return entry, item, of_prompt(begun, layers, "question")

    def _passing(self, task: Task) -> Steps[Attempt]:
        solver = _Tracing(self.runtime.cascade, task, 0, History())
        solver.layers = self._layers(0)
        yield from take_turn(solver, solver.attempts)
        if not (passing := next((attempt for attempt in solver.attempts if attempt.clean), None)):
            raise TaskError("no draft passed its tests")
        return passing

    def _attempt(self, task: Task, request: Request, answer: str | None) -> Steps[Attempt]:
        cascade = self.runtime.cascade
        if answer is None:
            draft, _ = yield from written(0, request, task.extend)
            return Attempt("solve", 0, "", draft, (yield from inspected(cascade.checker, task, draft)))
        dictated = dictating(request, answer if self.writes else reply_of(answer))
        draft = (yield from single(0, dictated)) if self._traces else Draft(answer)
        return Attempt("solve", 0, "", draft, cascade.checker.inspect(task, draft))


def _about(entry: Entry) -> dict[str, Any]:
    task = entry.task
    asked = {"prompt": task.messages, "kind": task.kind, "tests": task.tests, "schema": task.schema}
    return {
        "question": question_key(task.question),
        "group": entry.group and question_key(entry.group),
        "difficulty": entry.difficulty,
        "task": asked | ({"tools": task.tools} if task.tools else {}),
    }


def _label(entry: Entry, text: str) -> bool:
    """Whether the answer is right, or for a request with tools, whether its key has a call."""
    if entry.task.tools:
        return bool(kind_of(entry.task).as_value(entry.expect))
    return is_right(entry, text) if entry.correct is None else entry.correct
