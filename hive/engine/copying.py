"""A grammar for JSON whose values can only be copied from a source.

A string is a run of the source's words. A number or a date is one that the source can be read to hold.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from itertools import islice
from json.encoder import encode_basestring
from typing import Any

from hive.checks.leaves import leaves, written_at
from hive.checks.schema import fits
from hive.checks.shapes import FREE, Node, Shapes, fields_of, first_items, may_be_absent, part_of
from hive.checks.source.lookup import Source, is_date
from hive.checks.source.spans import chunks_in
from hive.engine.grammar import BOUNDS, Parts, any_of, literal, of_part, other_fields

MOST_LISTED, MOST_CHUNKS = 500, 40  # of the spans that fit a pattern or a format, and in each
MOST_COUNTED = 100  # a larger bound on a list's length is left to validation
NULL, QUOTE, EMPTY, COMMA = '"null"', literal('"'), literal('""'), '"," " "'
SPACE = r"(\s|\\[nrtf]|\\u00(0b|1[c-f]))"  # Python's white space, as JSON spells it
# The space is the model's to write, so that its first token of the value has a probability even if forced.
COLON = '":" " "?'


class Copying:
    def __init__(self, schema: Node, source: str) -> None:
        self._shapes, self._source, self._parts = Shapes(schema), Source(source, schema), Parts()
        self._terminals: dict[str, str] = {}

    def grammar(self) -> str:
        rules = [f"start: {self._rule(self._shapes.root)}"]
        for name, part in self._parts:
            options = [option for shape in self._shapes.of(part) if (option := self._option(shape))]
            rules.append(f"{name}: {any_of(options or [NULL])}")  # the source has nothing that would do
        rules += (f"{name}: {body}" for body, name in self._terminals.items())
        return "\n".join(rules)

    def repeats(self, text: str) -> bool:
        """Whether a list goes on after an item that it has more often than the source, as a loop does."""
        seen = Counter[tuple[Any, str]]()
        for place, start, end in written_at(text):
            if place and isinstance(place[-1], int):
                seen[item := (place[:-1], text[start:end])] += 1
                is_again = seen[item] > 1 and text[end : end + 1] == ","
                if is_again and seen[item] > self._room(json.loads(item[1])):
                    return True
        return False

    def _room(self, item: Any) -> int:
        values = [value for _, value in leaves(item)]
        words = [value for value in values if isinstance(value, str) and self._source.places(value, [])]
        found = filter(None, (self._source.places(value, []) for value in words or values))
        return max(map(len, found), default=len(self._source.text.split()))

    def _rule(self, part: Any) -> str:
        return self._parts.name(part) or NULL

    def _terminal(self, body: str) -> str:
        return self._terminals.setdefault(body, f"COPY{len(self._terminals)}")

    def _option(self, shape: Node) -> str | None:
        kind = shape["type"]
        if "enum" in shape:
            return self._listed(shape, shape["enum"])
        if shape.get(FREE):
            return of_part(shape, self._shapes)
        if kind in ("null", "boolean"):
            return self._listed(shape, [None, True, False])
        if kind in ("number", "integer"):
            return self._number(shape)
        if kind == "string":
            return self._string(shape)
        return self._object(shape) if kind == "object" else self._array(shape)

    def _object(self, shape: Node) -> str:
        """Every field is asked for, so that each has a confidence. An absent one is null or empty."""
        members = []
        for name, part in fields_of(shape).items():
            if self._shapes.of(part):
                absent = [NULL, EMPTY] if may_be_absent(name, [shape], self._shapes) else []
                key = literal(json.dumps(name, ensure_ascii=False))
                members.append(f"{key} {COLON} {any_of([self._rule(part), *absent])}")
        other = f"{self._span()} {COLON} {self._rule(more)}" if (more := other_fields(shape)) else ""
        more = other and f"({COMMA} {other})*"
        inside = f"{f' {COMMA} '.join(members)} {more}" if members else other and f"({other} {more})?"
        return f'"{{" {inside} "}}"'

    def _array(self, shape: Node) -> str:
        first, rest = first_items(shape), part_of(shape, len(first_items(shape)))
        least, most = shape.get("minItems", 0), shape.get("maxItems", MOST_COUNTED + 1)
        given = list(map(self._rule, first)) or ([self._rule(rest)] if most and rest is not False else [])
        fewest, room = min(max(least - len(given), 0), MOST_COUNTED), most - len(given)
        count = f"{{{min(fewest, room)},{room if most <= MOST_COUNTED else ''}}}"
        more = f"({COMMA} {self._rule(rest)}){count}" if room > 0 and rest is not False else ""
        inside = f"({f' {COMMA} '.join(given)} {more}){'' if least else '?'}" if given else ""
        return f'"[" {inside} "]"'

    def _listed(self, shape: Node, values: list[Any]) -> str | None:
        spelled = [literal(json.dumps(value, ensure_ascii=False)) for value in _fitting(shape, values)]
        return self._terminal(any_of(spelled)) if spelled else None

    def _number(self, shape: Node) -> str | None:
        def spelled(number: float) -> str:
            text = re.escape(json.dumps(int(number) if number == int(number) else number))
            zeros = "0{0,4}" if "." in text else r"(\.0{1,4})?"
            return text if shape["type"] == "integer" or "e" in text else text + zeros

        # A model that copies `45.10-` from the left writes the digits first. The lookup then adds their sign.
        readings = self._source.values(shape)
        fitting = set(values := _fitting(shape, list(dict.fromkeys(reading.value for reading in readings))))
        values += dict.fromkeys(-r.value for r in readings if r.unsigned and r.value in fitting)
        return self._terminal(f"/{'|'.join(map(spelled, values))}/") if values else None

    def _string(self, shape: Node) -> str | None:
        if not any(plain.strip() for _, plain in self._chunks):
            return None
        if is_date(shape):  # a time without its zone is left to validation, since pydantic takes one
            dates = [reading.value for reading in self._source.values(shape)]
            return self._listed({name: shape[name] for name in shape if name != "format"}, dates)
        if shape.keys() & {"pattern", "format"}:
            spans = list(islice(dict.fromkeys(_fitting(shape, list(self._short_spans()))), MOST_LISTED + 1))
            if len(spans) <= MOST_LISTED:
                return self._listed(shape, spans)
        least, most = shape.get("minLength", 0), min(shape.get("maxLength", len(self._source.text)), 10_000)
        is_bounded = least <= most and shape.keys() & {"minLength", "maxLength"}
        return self._span(rf" & /([^\\]|\\.){{{least},{most}}}/" if is_bounded else "")

    def _short_spans(self) -> Iterator[str]:
        for chunks in dict.fromkeys(zip(*self._chunks, strict=True)):  # as written, and typed plainly
            for start in (at for at, chunk in enumerate(chunks) if not chunk.isspace()):
                span = ""
                for chunk in chunks[start : start + MOST_CHUNKS]:
                    span += chunk
                    yield from () if chunk.isspace() else [span]

    def _span(self, bound: str = "") -> str:
        """It neither starts nor ends with white space, so it is not empty."""
        trimmed = rf"/(?s:.+)/ & ~/(?s:{SPACE}.*|([^\\]|\\.)*{SPACE})/"
        return self._terminal(f"{QUOTE} ({self._runs} & {trimmed}{bound}) {QUOTE}")

    @cached_property
    def _chunks(self) -> list[tuple[str, str]]:
        return chunks_in(self._source.text)

    @cached_property
    def _runs(self) -> str:
        """A copy is as written, or typed plainly. A line break may be a space, or a comma and a space."""
        chunks = self._chunks
        exact, typed = [written for written, _ in chunks], [plain.replace("\n", " ") for _, plain in chunks]
        spaced = [" " if plain.isspace() else written for written, plain in chunks]
        joined = [
            ", " if plain == "\n" and before != "," else space
            for before, (_, plain), space in zip([",", *typed], chunks, spaced, strict=False)
        ]
        return any_of(
            [*map(self._any_run, (exact, spaced, typed)), f"{self._any_run(joined)} & /(?s:[^,].*)/"]
        )

    def _any_run(self, chunks: list[str]) -> str:
        escaped = [encode_basestring(chunk)[1:-1] for chunk in chunks]
        return self._terminal(f"%regex {json.dumps({'substring_chunks': escaped})}")


def _fitting(shape: Node, values: list[Any]) -> list[Any]:
    is_valid = fits({name: shape[name] for name in ("type", *BOUNDS) if name in shape})
    return list(filter(is_valid, values))
