"""Gives each text its key where a teacher has answered: a person's if there is one, or else the teacher's.

A person's key takes the place of the teacher's in the same row, so the held-out rows stay a fair sample.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from hive.core.errors import HiveError
from hive.offline.columns import Columns, Fields, Row, field_name
from hive.offline.routines.aligning import label_gist
from hive.offline.routines.examples import RULED_OUT, Example, Given, examples_of, is_settled, key_in
from hive.offline.routines.teacher_rows import MARK, Outcome, Teacher, notes_of, teacher_of
from hive.offline.rows import as_row, reading
from hive.routine.fields import FieldSpec, assembled
from hive.routine.framing import mark

NO_ANSWER = "(no usable answer)"  # in place of a key. It matches nothing that a routine can serve
SET_ASIDE, LOST = "only a model's answer, beside a labelled file,", "an answer that was lost on its way"


class Line(NamedTuple):
    row: Row
    is_hard: bool
    text: str  # "" if it has none, or cannot be read
    persons_key: Any

    @property
    def wants_key(self) -> bool:
        """Whether a teacher could be asked about it."""
        return bool(self.text) and self.persons_key is None and not (self.is_hard or notes_of(self.row))


class Merged(NamedTuple):
    rows: list[Given]
    teacher: str | None = None
    unusable: tuple[Given, ...] = ()  # the teacher gave them no key, so whatever is served disagrees with it
    by_people: int = 0  # of the rows
    left_out: tuple[str, ...] = ()  # why, for each

    @property
    def has_labels(self) -> bool:
        keyed = [notes for row, _ in self.rows if (notes := notes_of(row))]
        return bool(keyed) and all(notes.get("kind") == "label" for notes in keyed)

    def unusable_examples(
        self, columns: Columns, group: str | None, kind: str | None, shared: Fields | None
    ) -> list[Example]:
        rows = [Given(as_row(row | {"expect": NO_ANSWER}, row.place), hard) for row, hard in self.unusable]
        with suppress(HiveError):  # none has a text that a routine takes
            return examples_of(rows, columns, group, kind, shared)[0]
        return []


def disagreeing(unusable: list[Example], fields: Sequence[FieldSpec]) -> list[Example]:
    """With a key that no field's value matches, not even a null."""
    return [replace(one, key=assembled(fields, [NO_ANSWER] * len(fields))) for one in unusable]


def lines_of(rows: list[Given], columns: Columns) -> list[Line]:
    def line(row: Row, is_hard: bool) -> Line:
        with suppress(HiveError), reading(row):
            is_persons = not (notes := notes_of(row)) or notes.get("is_judged")
            return Line(row, is_hard, columns.text(row), key_in(row, columns) if is_persons else None)
        return Line(row, is_hard, "", None)

    return [line(*given) for given in rows]


def cells_of(line: Line, columns: Columns, group: str | None) -> dict[str, Any]:
    """What `learn` reads of a row, but for its key."""
    named = [name for name in map(field_name, columns.inputs) if name in line.row]
    cells = {field_name(name): line.row.get(field_name(name)) for name in columns.inputs} if named else {}
    grouped = {field_name(group): line.row.get(field_name(group))} if group else {}
    return grouped | (cells or {"text": line.text})


def only_teacher(teachers: set[Teacher]) -> Teacher:
    if len(models := sorted({teacher.model for teacher in teachers})) > 1:
        raise HiveError(f"a routine agrees with one teacher, and here are {' and '.join(models)}. Give one.")
    if len(teachers) > 1:
        raise HiveError(
            f"{models[0]} has answered several questions here: other labels, schemas, instructions or jobs. "
            "A routine learns one, so leave out the answers to the others."
        )
    return next(iter(teachers))


def merged(rows: list[Given], columns: Columns, group: str | None, has_asked: bool = False) -> Merged:
    """`has_asked` if the user named a teacher."""
    if not any(notes_of(row) for row, _ in rows):
        return Merged(rows)
    lines, left_out = lines_of(rows, columns), []
    if not has_asked and any(line.persons_key is not None and not line.is_hard for line in lines):
        left_out = [SET_ASIDE for line in lines if notes_of(line.row).get("is_of_run")]
        lines = [line for line in lines if not notes_of(line.row).get("is_of_run")]
    if not (teachers := set(filter(None, (teacher_of(line.row) for line in lines)))):
        return Merged([Given(*line[:2]) for line in lines], left_out=tuple(left_out))
    teacher, found, unusable, by_people = only_teacher(teachers), [], [], 0
    ruled_out = filter(None, (line.row.get(RULED_OUT) for line in lines if line.is_hard))
    wrong = {(mark(text), label_gist(answer)) for text, answer in ruled_out}
    for line in _with_keys(lines, columns, group):
        outcome = notes_of(line.row).get("outcome")
        if outcome == Outcome.LOST:
            left_out.append(LOST)
        elif outcome or (notes_of(line.row) and _is_among(wrong, line)):
            unusable.append(Given(line.row, line.is_hard))
        elif is_settled(line.row) or not line.is_hard:
            found.append(Given(line.row, line.is_hard))
            by_people += line.persons_key is not None
    is_taught = bool(unusable) or by_people < len(found)
    return Merged(found, teacher.model if is_taught else None, tuple(unusable), by_people, tuple(left_out))


def _is_among(wrong: set[tuple[int, str]], line: Line) -> bool:
    return bool(wrong) and (mark(line.text), label_gist(line.row.get("expect"))) in wrong


def _with_keys(lines: list[Line], columns: Columns, group: str | None) -> list[Line]:
    taught = [line for line in lines if notes_of(line.row)]
    answers = {
        line.text: line.row for line in sorted(taught, key=lambda line: line.row.get("expect") is not None)
    }
    own = {line.text for line in lines if not (line.is_hard or notes_of(line.row))}
    # Two folders may hold one answer. Only a text that came twice is a repeat.
    once = {str(notes_of(line.row).get("id") or n): line for n, line in enumerate(taught)}
    lines = [line for line in lines if not notes_of(line.row)]
    lines += [line for line in once.values() if line.text not in own]
    keyed = sorted((line for line in lines if line.persons_key is not None), key=lambda line: line.is_hard)
    people, taken = {mark(line.text): line.persons_key for line in keyed}, set()

    def with_key(line: Line) -> Line:
        if not (line.wants_key or (line.text and notes_of(line.row) and line.persons_key is None)):
            return line
        cells = cells_of(line, columns, group)
        if (key := people.get(text := mark(line.text))) is not None:
            taken.add(text)
            return line._replace(row=as_row(cells | {"expect": key}, line.row.place), persons_key=key)
        if line.wants_key and (answer := answers.get(line.text)):
            cells |= {"expect": answer.get("expect"), MARK: answer[MARK]}
            return line._replace(row=as_row(cells, line.row.place))
        return line

    settled = list(map(with_key, lines))
    return [
        new
        for old, new in zip(lines, settled, strict=True)
        if not (old.is_hard and old.persons_key is not None and mark(old.text) in taken)
    ]
