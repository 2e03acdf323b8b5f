"""Drafts answers, or reads a user's own, and stores each with its label and every feature."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from itertools import compress
from pathlib import Path
from typing import Any

from hive.cascade.drafting import written
from hive.cascade.scorers import inspected
from hive.core.errors import HiveError, TaskError
from hive.core.interfaces import Steps, single
from hive.core.kind import KINDS
from hive.core.records import Attempt, Draft, Layer, Request
from hive.core.task import Task
from hive.core.thinking import reply_of
from hive.judge.features import DIGIT, Features, holding, of_prompt, of_traced
from hive.judge.gate import dictating
from hive.judge.head import Binding
from hive.judge.prompts import JudgePrompt
from hive.offline.formats import Entry
from hive.offline.heads.examples import PROBES, packed, question_key
from hive.offline.heads.probes import OWN_ANSWERS
from hive.offline.scoring import is_right
from hive.runs.journal import Journal
from hive.runs.manifest import FORMAT
from hive.runtime import Runtime

Read = tuple[Entry, dict[str, Any], Features]


@dataclass(frozen=True)
class Collector:
    """The first model writes, unless it is there only to judge. The last one judges."""

    runtime: Runtime
    writes: bool
    prompt: JudgePrompt
    named_layers: tuple[Layer, ...] = ()

    def about(self, kinds: set[str]) -> dict[str, Any]:
        models, words = self.runtime.models, {kind: KINDS[kind].instruction for kind in sorted(kinds)}
        binding = Binding(models[0] if self.writes else None, models[-1], self.prompt, words)
        return asdict(binding) | {"layers": self._layers(self._judge)}

    def records(self, entries: Iterator[Entry]) -> Iterator[dict[str, Any]]:
        """Labels are worked out here, after the models have done with an answer."""
        for entry, item, features in self.runtime.work(map(self._or_error, entries)):
            if "error" not in item:
                known = entry.correct is not None
                item["right"] = item["finished"] and (
                    entry.correct if known else is_right(entry, item["text"])
                )
            yield {"version": FORMAT, "item": {"id": entry.task.id, **item}, "features": packed(features)}

    def add_probes(self, folder: Path) -> None:
        """Reads hive's own answers now, since `fit` has no model."""
        with closing(Journal(folder / PROBES)) as done:
            done.recover()
            for record in self.records(entry for entry in OWN_ANSWERS if entry.task.id not in done):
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
            return (yield from self._read(entry))
        except TaskError as error:
            if error.cause != "task":
                raise HiveError(str(error)) from None
            return entry, {"error": str(error)}, {}

    def _read(self, entry: Entry) -> Steps[Read]:
        task, cascade, layers = entry.task, self.runtime.cascade, self._layers(0)
        asked = task.asked_for_heads
        request = replace(cascade.request(task, 0, asked), layers=layers, traced=True)
        attempt = yield from self._attempt(task, request, entry.answer)
        draft, features = attempt.draft, {}
        computed = draft.usage.prompt_tokens - draft.usage.cached_tokens
        item = {
            "question": question_key(task.question),
            "group": entry.group and question_key(entry.group),
            "difficulty": entry.difficulty,
            "task": {"prompt": task.messages, "kind": task.kind, "tests": task.tests, "schema": task.schema},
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

    def _attempt(self, task: Task, request: Request, answer: str | None) -> Steps[Attempt]:
        cascade = self.runtime.cascade
        if answer is None:
            draft, _ = yield from written(0, request, task.extend)
            return Attempt("solve", 0, "", draft, (yield from inspected(cascade.checker, task, draft)))
        dictated = dictating(request, answer if self.writes else reply_of(answer))
        draft = (yield from single(0, dictated)) if self._traces else Draft(answer)
        return Attempt("solve", 0, "", draft, cascade.checker.inspect(task, draft))
