"""Asks a teacher for the keys that texts lack, and keeps each answer as it comes.

An endpoint is sent each text once at most. So a text is written down as lost before it is sent, and a crash
loses the few that were on their way, and pays for none again.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import wait
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count, takewhile
from queue import SimpleQueue
from typing import Any

from hive.cascade.background import in_thread
from hive.core.errors import HiveError, TaskError, brief
from hive.core.interfaces import Endpoint, Progress, Steps, relayed
from hive.core.records import FREE, Attempt, Draft, Request, Usage
from hive.core.result import Result
from hive.core.task import Task
from hive.kinds.label import as_labels
from hive.offline.columns import Columns, Row
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.answers import Answers
from hive.offline.routines.examples import Given, examples_of
from hive.offline.routines.merging import Line, cells_of, lines_of
from hive.offline.routines.preparing import FEWEST
from hive.offline.routines.teacher_rows import (
    AND,
    MARK,
    Outcome,
    Teacher,
    digest_of,
    model_name,
    notes_of,
    teacher_of,
)
from hive.offline.rows import as_row
from hive.routine.fields import FieldSpec
from hive.routine.framing import mark
from hive.runtime import Runtime

COPY = "Where the text gives a value, copy it word for word."
ONE_DRAFT: dict[str, Any] = {"repairs": 0, "strategy": "reask", "min_confidence": 0}
MOST_MISSED, MOST_LOST = 20, 3  # in a row, after which the teacher is asked no more


@dataclass(frozen=True)
class Question:
    labels: dict[str, str] | None
    schema: dict[str, Any] | None
    instruction: str | None

    @classmethod
    def of(cls, labels: Any, schema: dict[str, Any] | None, instruction: str | None) -> "Question":
        if (labels is None) == (not schema):
            raise HiveError("a teacher needs either --labels to choose from, or a --schema to fill in")
        return cls(None if labels is None else as_labels(labels), schema or None, instruction or None)

    @cached_property
    def digest(self) -> str:
        return digest_of(self.labels, self.schema, self.instruction)

    def task(self, text: str) -> Task:
        prompt = text if self.labels else f"{COPY}\n\nText: {text}"
        return Task(prompt, labels=self.labels, schema=self.schema, system=self.instruction, extend=False)

    @property
    def fields(self) -> tuple[FieldSpec, ...]:
        """As far as they are known before any answer."""
        return (FieldSpec((), "label", tuple(self.labels)) if self.labels else FieldSpec((), "text"),)

    def require_answered_by(self, line: Line) -> None:
        """A column may look like a key, and hold something else."""
        if self.labels and label_gist(line.persons_key) not in self._gists:
            why = "is none of the labels"
        elif (self.schema or {}).get("type") == "object" and not isinstance(line.persons_key, dict):
            why = "is no object, as the schema's answers are"
        else:
            return
        raise HiveError(
            f"{line.row.place}: its key, {brief(repr(line.persons_key), 60)}, {why}. "
            "Mend it, or rename its column if that holds no keys."
        )

    @cached_property
    def _gists(self) -> set[str]:
        return set(map(label_gist, self.labels or ()))


def texts_to_ask(
    rows: list[Given], columns: Columns, group: str | None, question: Question
) -> dict[str, Line]:
    """By their ids, in whose order they are as good as random. Refuses a file that `learn` would refuse."""
    every = lines_of(rows, columns)
    lines = [line for line in every if not notes_of(line.row)]
    keyed = [line for line in lines if line.persons_key is not None]
    for line in keyed:
        question.require_answered_by(line)

    def with_any_key(line: Line) -> Given:
        cells = cells_of(line, columns, group) | {"expect": "any"}
        return Given(as_row(cells, line.row.place) if line.text else line.row)

    fair = [with_any_key(line) for line in lines if not line.is_hard]
    sound = {example.text for example in examples_of(fair, columns, group, None, None)[0]} if fair else set()
    if (n := len({mark(line.text) for line in every if line.text})) < FEWEST:
        raise HiveError(f"a routine needs {FEWEST} distinct texts at least, and there are {n}")
    known = {mark(line.text) for line in keyed}
    due = (line for line in lines if line.wants_key and line.text in sound and mark(line.text) not in known)
    return dict(sorted({digest_of(line.text): line for line in due}.items()))


@dataclass
class Asking:
    """One sitting with a teacher, which is the runtime's first tier."""

    runtime: Runtime
    question: Question
    columns: Columns
    group: str | None
    stop: TaskError | None = None  # why no more texts are sent
    n_unasked: int = 0
    _n_missed: int = 0
    _n_lost: int = 0

    @cached_property
    def teacher(self) -> Teacher:
        return Teacher(model_name(self.runtime.tiers[0].describe()), self.question.digest)

    def rows(
        self, given: list[Given], texts: dict[str, Line], answers: Answers, progress: Progress
    ) -> list[Given]:
        """Those that were given, and the teacher's."""
        earlier = [row for row, _ in given if notes_of(row)]
        if set(map(teacher_of, answers.rows.values())) - {self.teacher}:
            raise HiveError(f"{answers.path} is of another teacher or question. Use another --out.")
        for row in (row for row in earlier if "id" in notes_of(row)):
            if _is_due(answers.rows.get(notes_of(row)["id"])):  # copied, so that the old folder can go
                notes = {name: note for name, note in notes_of(row).items() if name not in ("tokens", "usd")}
                answers.add(as_row(row | {MARK: notes}))
        paid = (row for row in earlier if not _is_due(row))
        known = {line.text for line in lines_of(list(map(Given, paid)), self.columns)}
        due = [
            name for name, one in texts.items() if one.text not in known and _is_due(answers.rows.get(name))
        ]
        counts = count(len(texts) - len(due) + 1)
        jobs = (self._ask(name, texts[name], answers) for name in takewhile(lambda _: not self.stop, due))
        self._work(jobs, lambda: progress("asking the teacher", next(counts), len(texts)))
        if self.stop and self.stop.cause != "budget":
            raise HiveError(f"{str(self.stop).rstrip('.')}. The same command resumes.")
        self.n_unasked = sum(name not in answers.rows for name in due)
        if due and self.n_unasked == len(texts) and self.stop:
            raise HiveError(f"the teacher was asked nothing: {self.stop}")
        return given + [Given(row) for name, row in answers.rows.items() if name in texts]

    def _work(self, jobs: Iterator[Steps[None]], on_answer: Callable[[], None]) -> None:
        """On a thread of its own, so that Ctrl-C can wait for what is being paid for."""
        has_more = SimpleQueue[bool]()

        def work() -> None:
            try:
                for _ in self.runtime.work(jobs):
                    has_more.put(True)
            finally:
                has_more.put(False)

        working = in_thread(work)
        try:
            while has_more.get():
                on_answer()
        except BaseException:
            self.stop = TaskError("it was stopped")
            wait([working] if self._endpoint else [])
            raise
        working.result()

    @cached_property
    def _endpoint(self) -> Endpoint | None:
        return tier if isinstance(tier := self.runtime.tiers[0], Endpoint) else None

    def _ask(self, name: str, line: Line, answers: Answers) -> Steps[None]:
        cells, attempts = cells_of(line, self.columns, self.group), list[Attempt]()
        cost, was_refused = None, name in answers.rows  # it has a cost once it is sent

        def keep(key: Any, outcome: Outcome | None, cost: Usage, said: str = "") -> None:
            notes = {
                "id": name,
                "kind": self.question.labels and "label",
                "outcome": outcome,
                "said": brief(said),
            }
            answers.add(
                self.teacher.row(cells, key, line.row.place, **notes, tokens=cost.tokens, usd=cost.usd)
            )

        def on_send(most: Usage) -> None:
            nonlocal cost
            if self.stop and not cost:  # a local model finishes the text that it has begun
                raise TaskError("it was not sent")
            cost = replace(most, usd=self._endpoint.cost(most)) if self._endpoint else FREE
            if self._endpoint:
                keep(None, Outcome.LOST, cost)

        def sent(tier: int, requests: list[Request]) -> Steps[list[Draft]]:
            return (yield tier, [replace(one, on_send=partial(on_send, one.most)) for one in requests])

        cascade = replace(self.runtime.cascade, tiers=self.runtime.tiers[:1])
        try:
            yield from relayed(cascade.work_at(0, self.question.task(line.text), attempts), sent)
        except TaskError as error:
            outcome = cost and self._outcome_of(error)
            if cost and outcome:
                keep(None, outcome, FREE if error.unbilled else cost, str(error))
            if error.cause == "budget" or outcome in (None, Outcome.UNSENT):
                self.stop = self.stop or error
            elif not was_refused:
                self._missed(error, outcome == Outcome.LOST)
            return
        result = Result(None, attempts)
        is_counted = result.usage.prompt_tokens and result.usage.completion_tokens
        cost = cost if cost and self._endpoint and not is_counted else result.usage
        if result.ok and result.value is not None:
            keep(result.value, None, cost)
            self._n_missed = self._n_lost = 0
        else:
            keep(None, Outcome.UNUSABLE, cost, said := attempts[-1].text)
            why = "".join(f": {finding.message}" for finding in result.findings[:1])
            self._missed(TaskError(f"it said {brief(said, 80)!r}{why}"), is_lost=False)

    def _outcome_of(self, error: TaskError) -> Outcome:
        if error.cause == "task":
            return Outcome.REFUSED if error.unbilled else Outcome.UNUSABLE
        return Outcome.LOST if self._endpoint and not error.unbilled else Outcome.UNSENT

    def _missed(self, error: TaskError, is_lost: bool) -> None:
        self._n_missed, self._n_lost = self._n_missed + 1, (self._n_lost + 1) * is_lost
        if self._n_lost >= MOST_LOST:
            self.stop = self.stop or error
        elif self._n_missed >= MOST_MISSED:
            last = f"the teacher gave no usable answer to {MOST_MISSED} texts in a row. To the last, {error}"
            self.stop = self.stop or TaskError(last)


def require_another(teacher: str, runtime: Runtime, tiers: Iterable[int]) -> None:
    """Of the tiers that are to generate."""
    for name in (model_name(runtime.tiers[tier].describe()) for tier in tiers):
        if name in teacher.split(AND):
            raise HiveError(
                f"{name} is the teacher, so it cannot be a tier too: it would be asked again, and agreeing "
                "with itself proves nothing. Leave it out, and send it what the routine does not serve."
            )


def _is_due(row: Row | None) -> bool:
    return row is None or notes_of(row).get("outcome") == Outcome.REFUSED
