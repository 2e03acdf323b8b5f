"""A person judges a random sample of one job's calls, which shows how often hive and the teacher are right.

The page never says whose an answer is. Where the two differ, it offers both, in alphabetical order.
"""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.schema import as_json_schema, check_schema
from hive.core.errors import HiveError, TaskError
from hive.core.files import write_whole
from hive.core.records import Decision, Field, json_path
from hive.core.task import Task
from hive.kinds.json import DECODER
from hive.proxy.records import Drawn
from hive.proxy.store import Book
from hive.proxy.values import value_of
from hive.routine.fields import name_of
from hive.runs.audit import Audit
from hive.runs.journal import Journal, Record
from hive.runs.precision import HIVE, TEACHER, Json, Promise, Served, Truth, is_verbatim
from hive.runs.queue import Item

JOURNAL, FIGURES = "audit.jsonl", "audit.json"  # in the job's folder
MOST_COMPARED = 200  # answers, that show whether a field is text
SORTS: dict[type, str] = {
    str: "a label, on one short line",
    list: "a JSON list of plain values",
    dict: "a JSON object, whose lists hold plain values",
}
TEXT_HERE = "⟨the text⟩"


def figures(book: Book) -> Json | None:
    """Those of the latest audit, as they stood at its last decision. None if nothing has been judged."""
    with suppress(OSError, ValueError):
        if (found := json.loads((book.folder / FIGURES).read_bytes()))[HIVE]:
            return dict(found)
    return None


class JobAudit(Audit):
    """Its sample is that of the moment when it opens. The proxy may go on drawing meanwhile."""

    def __init__(self, book: Book, n: int) -> None:
        self._book, self._judged, about = book, book.judged(), book.about
        if not (drawn := book.drawn()):
            raise HiveError(
                f"hive has not yet been ready to answer a call of the job {book.name}, so there is nothing "
                f"to audit. `hive store {book.folder.parent}` says what it waits for."
            )
        self._schema = _usable(about.schema)
        known = [one.value for one in book.answers()] + [one.ours for one in drawn]
        self._labels = {one for one in known if isinstance(one, str)}
        self._known = known[-MOST_COMPARED:]
        sample = list(_served(drawn))
        self._texts = {served.name: one.text for served, one in zip(sample, drawn, strict=True)}
        self._offers = _offers(sample)
        (book.folder / JOURNAL).touch(0o600)
        try:
            journal = Journal(book.folder / JOURNAL)
        except HiveError:
            raise HiveError(f"another `hive review` has the job {book.name} open. Use that one.") from None
        with ExitStack() as on_failure:
            on_failure.callback(journal.close)
            journal.recover()
            super().__init__(journal)
            self._unwritten = {}  # so an earlier audit's figures stay, until there is a decision
            self._begin(iter(sample), n, Promise(book.status().precision, is_agreement=True))
            on_failure.pop_all()

    def _truth(self, name: str) -> Truth:
        return (self._judged[text],) if (text := self._texts[name]) in self._judged else None

    def _stored(self, name: str) -> Record:
        if name in self._decided:
            return self.journal[name]
        text, guess = self._texts[name], self._offers[name][0]
        task = {"prompt": "", "source": text, "schema": self._schema}
        return {"task": {"prompt": text} if isinstance(guess, str) else task, "item": _item(name, guess)}

    def view(self, name: str) -> Json:
        text, (guess, *others), about = self._texts[name], self._offers[name], self._book.about
        template = TEXT_HERE.join(about.template) if any(about.template) else ""
        view = {"instruction": "\n\n".join(filter(None, [about.instruction, template])), "findings": []}
        if isinstance(guess, str):
            labels = self._labels | {one for one in self._judged.values() if isinstance(one, str)}
            best = Field(guess).to_dict() | {"rivals": [{"value": other} for other in others]}
            return view | {
                "labels": dict.fromkeys(sorted(labels), ""),
                "takes_new_label": True,
                "schema": self._schema,
                "fields": {"$": best},
            }
        fields = {
            json_path(place): Field(
                leaf, _span(leaf, text), withheld=any(dict(leaves(one)).get(place) != leaf for one in others)
            ).to_dict()
            for place, leaf in leaves(guess)
        }
        return view | {"fields": fields, "others": others}

    def settled(self, task: Task, item: Item, decision: Decision) -> Item:
        guess = item["guess"]
        if decision.action == "keep":
            return _item(item["id"], guess)
        if type(value := value_of(decision.text)) is not type(guess):
            raise HiveError(f"the answer must be {SORTS[type(guess)]}")
        if isinstance(value, str):
            return _item(item["id"], self._label(value))
        value = _typed_like(value, self._known)
        if self._schema and (findings := check_schema(self._schema, json.dumps(value), value)[1]):
            raise HiveError(findings[0].message)
        return _item(item["id"], value)

    def _label(self, typed: str) -> str:
        """As the teacher spells it, or the next fit would have one label twice."""
        if typed in self._labels:
            return typed
        label = " ".join(typed.split())
        return next((own for own in sorted(self._labels) if own.casefold() == label.casefold()), label)

    def _append(self, record: Record, is_logged: bool = False) -> None:
        """The book first, since the next fit and the next audit read that. The journal is for undoing."""
        text = self._texts[record["item"]["id"]]
        self._book.judge(text, record["item"]["guess"] if "before" in record else None)
        self._judged = self._book.judged()
        super()._append(record, is_logged=True)
        self._write({})

    def put_off(self, name: str) -> None:
        super().put_off(name)
        if self.figures and self.figures[HIVE]:
            self._write({})

    def _write(self, records: dict[str, Record]) -> str:
        with suppress(HiveError, OSError):  # the decision is saved, and this is only for the proxy's console
            write_whole(self._book.folder / FIGURES, json.dumps(self.figures))
        return ""


def _served(drawn: list[Drawn]) -> Iterator[Served]:
    """A text that repeats is one case. After a call that was not audited, the teacher's sample is unfair."""
    is_fair = True
    for one in drawn:
        is_fair = is_fair and one.is_audited
        values = {HIVE: one.ours, TEACHER: one.theirs} if is_fair else {HIVE: one.ours}
        yield Served(hashlib.sha256(one.text.encode()).hexdigest()[:16], values)


def _offers(sample: list[Served]) -> dict[str, list[Any]]:
    """For each case, its distinct answers of the job's own sort, in an order that hides whose they are."""
    offers = defaultdict[str, list[Any]](list)
    for name, values, _ in sample:
        for value in values.values():
            if type(value) is type(values[HIVE]) and not any(is_verbatim(value, one) for one in offers[name]):
                offers[name].append(value)
    return {name: sorted(own, key=name_of) for name, own in offers.items()}


def _usable(schema: Json | None) -> Json | None:
    """An upstream may take a schema that hive cannot check against."""
    with suppress(TaskError):
        return schema and as_json_schema(schema)
    return None


def _item(name: str, value: Any) -> Item:
    """As much of a result as the queue reads."""
    said = name_of(value)
    return {"id": name, "verdict": "accepted", "ok": True, "answer": said, "guess": value} | {
        "attempts": [{"text": said}]
    }


def _span(leaf: Any, text: str) -> tuple[int, int] | None:
    start = text.find(leaf) if leaf and isinstance(leaf, str) else -1
    return None if start < 0 else (start, start + len(leaf))


def _typed_like(value: Any, known: list[Any]) -> Any:
    """A field's box gives text. That is read as JSON, if the field was never text in the `known` answers."""
    if isinstance(value, dict):
        objects = [one for one in known if isinstance(one, dict)]
        return {name: _typed_like(own, [one.get(name) for one in objects]) for name, own in value.items()}
    if isinstance(value, list):
        items = [item for one in known if isinstance(one, list) for item in one]
        return [_typed_like(item, items) for item in value]
    if isinstance(value, str) and (types := set(map(type, known)) - {type(None)}) and str not in types:
        with suppress(ValueError, RecursionError):
            return DECODER.decode(value)
    return value
