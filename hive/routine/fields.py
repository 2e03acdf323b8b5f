"""The parts of a routine's answer. A field is one field, or else the whole answer."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from hive.checks.source.lookup import DATE_ORDER, DECIMAL_MARK, UNCLEAR_SIGN
from hive.core.records import Field

# A label is chosen, text, numbers and dates are read from a span, and anything else is generated.
Form = Literal["label", "text", "number", "date", "generated"]
LEAST = -2.5  # roughly a logit. No item that is less likely is put in a list


class Offer(NamedTuple):
    """One tier's value for one field. None says that the text gives no such value."""

    value: Any
    evidence: tuple[float, ...]  # for the calibration, and roughly a logit first. With none, it is a guess
    span: tuple[int, int] | None = None
    rivals: tuple[Any, ...] = ()  # the next best values
    shares: tuple[float, ...] = ()  # of the doubt in the value, that falls to each
    more: tuple["Offer", ...] = ()  # a list's offer is its surest item, and these are the others

    @property
    def items(self) -> list["Offer"]:
        """Of a list, the surest first."""
        return [] if self.value is None else [self._replace(more=()), *self.more]

    def field(self, confidence: float | None, withheld: bool = False) -> Field:
        """The rivals share what is left, and none is likelier than the value."""
        sure, rivals = confidence or 0, []
        left, unshared = 1 - sure, 1.0
        for rival, share in zip(self.rivals, self.shares, strict=True):
            rivals.append((rival, own := min(left * share / max(unshared, share, 1e-12), sure)))
            left, unshared = left - own, unshared - share
        return Field(self.value, self.span, confidence, withheld, tuple(rivals))


@dataclass(frozen=True)
class FieldSpec:
    place: tuple[str, ...]
    form: Form
    labels: tuple[Any, ...] = ()
    is_optional: bool = False  # some example had no value for it
    longest: int = 0  # words in a span
    overlaps: bool = False  # in some example it shared words with another field
    cuts_numerals: bool = False  # and in some it began or ended inside one, as 200 does in 1,200
    # How the examples settle what has two readings.
    date_order: str | None = None
    decimal_mark: str | None = None
    unclear_sign: str | None = None
    disputed: frozenset[int] = frozenset()  # the marks of texts whose copies disagree on it
    is_list: bool = False  # of such values. It is optional if some example's was empty
    least: float = LEAST  # the first piece of evidence that an item needs, to be in the list
    scales: tuple[tuple[float, float, float], ...] = ()  # for each label of a list: see `lists.rescaled`
    repeats: bool = False  # a value is listed each time that the text gives it

    def choice(self, value: Any) -> int:
        """A label's place among the others. For any other field, whether it is null."""
        if not self.is_choice:
            return int(value is None and self.form != "generated")
        return self.place_of(value)

    def place_of(self, label: Any) -> int:
        return self._places.get(name_of(label), 0)

    @cached_property
    def _places(self) -> dict[str, int]:
        return {name_of(label): place for place, label in enumerate(self.labels)}

    @property
    def is_choice(self) -> bool:
        """Whether its value is one of its labels."""
        return self.form == "label" and not self.is_list

    @property
    def is_span(self) -> bool:
        return self.form in ("text", "number", "date")

    @property
    def schema(self) -> dict[str, Any]:
        """Null is always allowed, since it stands for a field that is withheld."""
        if self.is_list:
            return {"type": "array", "items": self.shape if self.is_span else {"enum": list(self.labels)}}
        if self.form == "label":
            return {"enum": [*(label for label in self.labels if label is not None), None]}
        return self.shape | {"type": [self.shape["type"], "null"]}

    @property
    def shape(self) -> dict[str, Any]:
        """The schema of a span's value."""
        hints = {
            DATE_ORDER: self.date_order,
            DECIMAL_MARK: self.decimal_mark,
            UNCLEAR_SIGN: self.unclear_sign,
        }
        shape = {"type": "number" if self.form == "number" else "string"}
        shape |= {"format": "date"} if self.form == "date" else {}
        return shape | {name: hint for name, hint in hints.items() if hint}


def n_choices(fields: Sequence[FieldSpec]) -> int:
    return max(2, *(len(field.labels) for field in fields))


def name_of(label: Any) -> str:
    """A label keeps the type that it had in the examples. This is how a model or a table writes it."""
    return label if isinstance(label, str) else json.dumps(label, ensure_ascii=False)


def assembled(fields: Sequence[FieldSpec], values: Iterable[Any]) -> Any:
    root: dict[str, Any] = {}
    for field, value in zip(fields, values, strict=True):
        holder, steps = root, ("$", *field.place)
        for step in steps[:-1]:
            holder = holder.setdefault(step, {})
        holder[steps[-1]] = value
    return root["$"]


def schema_of(fields: Sequence[FieldSpec]) -> dict[str, Any]:
    def of(part: Any) -> dict[str, Any]:
        if isinstance(part, FieldSpec):
            return part.schema
        return {"type": "object", "properties": {n: of(p) for n, p in part.items()}, "required": list(part)}

    return of(assembled(fields, fields))
