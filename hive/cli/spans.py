"""Shows each field of an extraction, and where it stands in the source.

Spans are marked within the line, which holds with no colour, in any script and at any width.
"""

import json
import unicodedata
from collections.abc import Iterator, Mapping

from hive.core.errors import brief
from hive.core.records import Field

OPEN, CLOSE = "[[", "]]"
MOST_FIELDS, MOST_LINES = 40, 4  # and of one span
AROUND, MOST_CHARACTERS = 30, 80  # shown on each side of a span, and of a value or a span's line


def marked(fields: Mapping[str, Field], source: str) -> Iterator[str]:
    """Of many fields, those that are withheld are the last to be left out."""
    chosen = set(sorted(fields, key=lambda path: not fields[path].withheld)[:MOST_FIELDS])
    for path, field in fields.items():
        if path in chosen:
            yield _heading(path, field)
            yield from _excerpt(source, *field.span) if field.span else ()
    if len(fields) > len(chosen):
        yield f"and {len(fields) - len(chosen):,} more fields, which --json shows"


def is_uncopied(field: Field) -> bool:
    return field.span is None and field.value not in (None, [], {})


def _heading(path: str, field: Field) -> str:
    value = brief(json.dumps(field.value, ensure_ascii=False), MOST_CHARACTERS)
    notes = ["no confidence known" if field.confidence is None else f"confidence {field.confidence:.2f}"]
    notes += ["withheld"] * field.withheld
    notes += ["not copied from the source"] * is_uncopied(field)
    return _visible(f"{brief(path, MOST_CHARACTERS)} = {value}  ({', '.join(notes)})")


def _excerpt(source: str, start: int, end: int) -> Iterator[str]:
    before = source[max(start - AROUND - 1, 0) : start].rpartition("\n")[2]
    after = source[end : end + AROUND + 1].partition("\n")[0].removesuffix("\r")
    lines = [brief(line.removesuffix("\r"), MOST_CHARACTERS) for line in source[start:end].split("\n")]
    lines[0] = f"{'…' * (len(before) > AROUND)}{before[-AROUND:]}{OPEN}{lines[0]}"
    lines[-1] = f"{lines[-1]}{CLOSE}{after[:AROUND]}{'…' * (len(after) > AROUND)}"
    numbered = [(str(number), line) for number, line in enumerate(lines, source.count("\n", 0, start) + 1)]
    if len(numbered) > MOST_LINES:
        numbered[MOST_LINES - 2 : -1] = [("", "…")]
    return (f"{number:>6} | {_visible(line)}" for number, line in numbered)


def _visible(text: str) -> str:
    """Besides control codes, this escapes the characters that reorder a line or break it."""

    def shown(character: str) -> str:
        if character == "\t" or unicodedata.category(character) == "Zs":
            return " "
        return character if character.isprintable() else ascii(character)[1:-1]

    return "".join(map(shown, text))
