"""Reads an upstream's answers as values, writes values as it would, and tells whether they can be learnt."""

import json
import math
import re
import string
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import islice, pairwise
from typing import Any, Literal, TypeVar

from hive.checks.leaves import is_empty, members
from hive.core.records import json_path
from hive.kinds.label import MOST_CHARACTERS, MOST_LABELS

Place = tuple[str, ...]
Blank = Literal["left out", "null", '""', "[]", "{}", "each member"]  # ways to write nothing
T = TypeVar("T")

MOST_FIELDS, MOST_DEPTH, MOST_ITEMS = 100, 8, 500  # the learner's limits
LONGEST = 20_000  # characters of an answer
FENCE = re.compile(r"```\w*\s*")
STRING = re.compile(r'"(?:[^"\\]++|\\.)*+"')

FIT = 0.8  # of the answers, for a job to be learnable
RECURRING, FOUND = 0.5, 0.7  # of a field's values, for them to be labels or spans, as the learner has it
RECURRING_SUMS = 0.95  # the results of sums recur too, so numbers among texts with numbers need more
LONE_SPAN = 48  # characters. A longer piece of the text, as a whole answer, is a summary
SAMPLE, MOST_VALUES = 64, 500  # answers that are judged, and their values
MOST_COUNTED = 4_000  # values of earlier answers, among which to see what recurs
MOST_READ = 2_000_000  # characters, counted once for each value that is looked for in them
NUMERAL, DATE = re.compile(r"-?[\d.,]+"), re.compile(r"\d\d(\d\d)-\d\d-0?(\d\d?)")
IGNORED = (string.punctuation + string.whitespace).encode()


def value_of(said: str | None) -> Any:
    """A JSON object, a JSON list of plain values, or a label. None for any other answer."""
    if not said or len(said) > LONGEST:
        return None
    body = _parts(said)[1]
    try:
        value = json.loads(body) if body.startswith(("{", "[")) else said.strip()
    except (ValueError, RecursionError):
        value = None if body.startswith(("{", '["')) else said.strip()  # [spam] is a label
    if isinstance(value, str):
        is_label = len(value) <= MOST_CHARACTERS and value.splitlines() == [value]
        return value if is_label and _is_plain(value) else None
    fields = list(islice(_fields(value), MOST_FIELDS + 1))
    return value if len(fields) <= MOST_FIELDS and all(_is_field(*field) for field in fields) else None


def agrees(a: Any, b: Any) -> bool:
    """Whether two JSON values are equal. True is not 1, and 1 is 1.0."""
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(agrees(member, b[name]) for name, member in a.items())
    if isinstance(a, list) and isinstance(b, list):
        return len(a) == len(b) and all(map(agrees, a, b))
    return bool(a == b) and isinstance(a, bool) == isinstance(b, bool)


def agreeing_paths(ours: Any, theirs: Any) -> dict[str, bool]:
    """For each field that either has, by its JSON path. A list is one field, and a label is `$`."""
    own, other = dict(_fields(ours)), dict(_fields(theirs))
    places = own if isinstance(ours, dict) != isinstance(theirs, dict) else own | other
    return {json_path(at): at in own and at in other and agrees(own[at], other[at]) for at in places}


def parts_of(value: Any) -> set[int]:
    """A checksum of each field, with its place."""
    return {zlib.crc32(repr(field).encode()) for field in _fields(value)}


def unsourced(text: str, value: Any) -> set[tuple[Place, Any]]:
    """What the text does not hold: each field's name, and each label or other item, with its place."""
    bare = _bare(text)
    items = ((place, item) for place, member in _fields(value) for item in [None, *_items(member)])
    return {(place, item) for place, item in items if item is None or not _is_span(item, bare)}


@dataclass(frozen=True)
class Style:
    """How an upstream writes values."""

    opening: str = ""  # white space, or a code fence
    closing: str = ""
    comma: str = ", "
    colon: str = ": "
    indent: str | None = None
    has_flat_lists: bool = False  # each on one line, in spite of the indent
    is_ascii: bool = False
    members: tuple[tuple[Place, Blank], ...] = ()  # in order, each with how it is written when it is empty

    def written(self, value: Any) -> str:
        if isinstance(value, dict):
            value = _arranged(value, (), dict(self.members))
        return self.opening + (value if isinstance(value, str) else self._json(value, "\n")) + self.closing

    def _json(self, value: Any, margin: str) -> str:
        if not value or not isinstance(value, dict | list):
            return json.dumps(value, ensure_ascii=self.is_ascii)
        inner, is_list = margin + (self.indent or ""), isinstance(value, list)
        parts = [self._json(item, inner) for item in value]
        if isinstance(value, dict):
            named = zip(parts, value.values(), strict=True)
            parts = [name + self.colon + self._json(member, inner) for name, member in named]
        is_flat = self.indent is None or (is_list and self.has_flat_lists)
        body = self.comma.join(parts) if is_flat else inner + f",{inner}".join(parts) + margin
        return f"[{body}]" if is_list else f"{{{body}}}"


def style_of(saids: Sequence[str]) -> Style:
    """Each habit is the commonest among the answers that show it."""
    values = {said: value for said in saids if (value := value_of(said)) is not None}
    parts = [_parts(said, isinstance(values[said], str)) for said in saids if said in values]
    bodies = [_parts(said)[1] for said, value in values.items() if not isinstance(value, str)]
    outlines = [STRING.sub("0", body) for body in bodies]

    def shown(pattern: str) -> Iterator[Any]:
        return (found[1] for outline in outlines if (found := re.search(pattern, outline)))

    opening, closing = _commonest(((opening, closing) for opening, _, closing in parts), ("", ""))
    colon = _commonest(shown(r"( *: *)"), ": ")
    escapes = (body.isascii() for body in bodies if re.search(r"[^\0-\x7f]|\\u(?!00[0-7])", body))
    return Style(
        opening,
        closing,
        comma=_commonest(shown(r"(, *)\S"), "," if colon == ":" else ", "),
        colon=colon,
        indent=_commonest(shown(r"^.(?:\r?\n([ \t]*)|[^\]}])"), None),
        has_flat_lists=_commonest(shown(r"\[([^\]])"), "\n") not in "\r\n",
        is_ascii=_commonest(escapes, False),
        members=_blanks([value for value in values.values() if isinstance(value, dict)]),
    )


def is_learnable(pairs: Sequence[tuple[str, Any]]) -> bool:
    """Whether most answers are of one sort, and have only fields whose values recur or are in their texts.

    The texts must be distinct. The latest are judged, and earlier ones show what recurs.
    """
    latest = pairs[: -SAMPLE - 1 : -1]
    sort = _commonest((type(value) for _, value in latest), type(None))
    sample = [(text, value) for text, value in latest if value is not None and type(value) is sort]
    if not sample or len(sample) < FIT * len(latest):
        return False
    given, n_rows, n_read = _given(sample)
    n_values = sum(len(items) or 1 for rows in given.values() for items in rows.values())
    earlier = pairs[-(MOST_COUNTED * n_rows // n_values + 1) :] if given else []
    bare = cache(lambda row: _bare(sample[row][0]))

    def is_fit(place: Place, rows: dict[int, list[Any]]) -> bool:
        read = [(item, bare(row)) for row, items in rows.items() if row < n_read for item in items]
        n_sums = sum(bool(NUMERAL.fullmatch(str(item)) and _has_digit(text)) for item, text in read)
        least = RECURRING_SUMS if 2 * n_sums > len(read) else RECURRING
        spans = (_is_span(item, text) for item, text in read if place or len(str(item)) <= LONE_SPAN)
        return (
            _recur([item for items in rows.values() for item in items], least)
            or (len(rows) > 1 and sum(spans) >= FOUND * len(read))  # a name that comes once is no field
            or _recur([item for _, value in earlier for item in _items(_at(place, value))], least)
        )

    unfit, most = set[int](), n_rows * (1 - FIT * len(latest) / len(sample))
    for place, rows in given.items():
        if len(unfit) <= most and not is_fit(place, rows):
            unfit.update(row for row, items in rows.items() if items)
    return len(unfit) <= most and len(given) <= MOST_FIELDS and any(any(r.values()) for r in given.values())


def _parts(said: str, is_label: bool = False) -> tuple[str, str, str]:
    """What comes before the value, the value, and what comes after it."""
    start, body = len(said) - len(said.lstrip()), said.strip()
    if not is_label and (fence := FENCE.match(body)) and body.endswith("```"):
        start, body = start + fence.end(), body[fence.end() : -3].rstrip()
    return said[:start], body, said[start + len(body) :]


def _fields(value: Any) -> Iterable[tuple[Place, Any]]:
    return () if value == {} else members(value, MOST_DEPTH)


def _is_field(place: Place, member: Any) -> bool:
    items = member if isinstance(member, list) else [] if member == {} else [member]
    return len(items) <= MOST_ITEMS and all(map(_is_plain, (*place, *items)))


def _is_plain(item: Any) -> bool:
    if isinstance(item, str):
        return item.isascii() or not re.search("[\ud800-\udfff]", item)
    return math.isfinite(item) if isinstance(item, float) else not isinstance(item, list | dict)


def _items(member: Any) -> list[Any]:
    items = member if isinstance(member, list) else [member]
    return [item for item in items if item is not None and item != "" and not isinstance(item, dict)]


def _at(place: Place, value: Any) -> Any:
    for name in place:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _commonest(seen: Iterable[T], default: T) -> T:
    counts = Counter(seen)
    return max(counts, key=counts.__getitem__, default=default)


def _blanks(objects: list[dict[str, Any]], place: Place = ()) -> tuple[tuple[Place, Blank], ...]:
    found: list[tuple[Place, Blank]] = []
    for name in _in_order(objects):
        given = [one[name] for one in objects if name in one]
        blanks: list[Any] = ["each member" if one else json.dumps(one) for one in given if is_empty(one)]
        blanks += ["left out"] * (len(objects) - len(given))
        usual: Blank = (
            "[]" if isinstance(given[0], list) else "each member" if isinstance(given[0], dict) else "null"
        )
        found.append(((*place, name), _commonest(blanks, usual)))
        found += _blanks([one for one in given if one and isinstance(one, dict)], (*place, name))
    return tuple(found)


def _in_order(objects: list[dict[str, Any]]) -> list[str]:
    """No one object need have every name. The next is the one that least often follows the rest."""
    follows = Counter(pair for one in objects for pair in pairwise(one))
    left = dict.fromkeys(islice(dict.fromkeys(name for one in objects for name in one), MOST_FIELDS), 0)
    for (first, second), count in follows.items():
        if first in left and second in left:
            left[second] += count
    order = []
    while left:
        order.append(first := min(left, key=left.__getitem__))
        left = {name: count - follows.get((first, name), 0) for name, count in left.items() if name != first}
    return order


def _arranged(value: dict[str, Any], place: Place, blanks: dict[Place, Blank]) -> dict[str, Any]:
    """An empty member that the upstream has not lately written is left out."""
    arranged = {}
    for name in dict.fromkeys([*(known[-1] for known in blanks if known[:-1] == place), *value]):
        member, blank = value.get(name), blanks.get(at := (*place, name), "left out")
        if not is_empty(member):
            arranged[name] = _arranged(member, at, blanks) if isinstance(member, dict) else member
        elif blank != "left out":
            arranged[name] = _arranged({}, at, blanks) if blank == "each member" else json.loads(blank)
    return arranged if blanks else value


def _given(sample: list[tuple[str, Any]]) -> tuple[dict[Place, dict[int, list[Any]]], int, int]:
    """Each field's items by row, how many rows were taken, and of how many to read the texts.

    Large answers and long texts make them fewer.
    """
    given, n_values, work, n_read = defaultdict[Place, dict[int, list[Any]]](dict), 0, 0, 0
    for row, (text, value) in enumerate(sample):
        count = 0
        for place, member in _fields(value):
            given[place][row] = _items(member)
            count += len(given[place][row]) or 1
        n_read += work < MOST_READ
        n_values, work = n_values + count, work + len(text) * (count + 10)
        if n_values > MOST_VALUES and row > 0:
            break
    return given, row + 1, n_read


def _recur(items: list[Any], least: float) -> bool:
    counts = Counter(items)
    recurring = sum(n for item, n in counts.items() if n > 1 and len(str(item)) <= MOST_CHARACTERS)
    return recurring >= least * len(items) and len(counts) <= MOST_LABELS


def _bare(text: str) -> bytes:
    """Without case, spacing or punctuation. As bytes, since they are many times quicker to strip."""
    return text.casefold().encode(errors="replace").translate(None, IGNORED)


def _has_digit(text: bytes) -> bool:
    return any(digit in text for digit in b"0123456789")


def _is_span(item: Any, text: bytes) -> bool:
    """Numbers and dates are looked for by their digits: to read a text's would stall the proxy's calls."""
    if isinstance(item, bool):
        return False
    if date := DATE.fullmatch(str(item)):
        return all(part.encode() in text for part in date.groups())
    wanted = _bare(item if isinstance(item, str) else str(item).removesuffix(".0"))
    return 0 < len(wanted) < FIT * len(text) and wanted in text  # nearly all of a text is a rewriting
