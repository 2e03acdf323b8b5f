"""Gives one spelling to keys that people and spreadsheets have written in several."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date, timedelta
from decimal import Decimal
from difflib import get_close_matches
from functools import partial
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.source.dates import dates_in
from hive.offline.routines.aligning import amount, label_gist
from hive.offline.routines.examples import Example
from hive.offline.routines.keys import ALIGNED, FEW, best_span, sample_of, values_at
from hive.routine.fields import FieldSpec, name_of

RARER, NEARLY = 5, 0.8  # a mistyped label is so many times rarer than the right one, and so like it
MOST_ALIKE = 20
SEPARATOR = re.compile(r"[,;|\n]")
DAY_ZERO = date(1899, 12, 30)  # of a spreadsheet's serial numbers

Respelling = Callable[[str], str | None]


def with_usual_labels(examples: Sequence[Example], labels: Sequence[Any] = ()) -> list[Example]:
    """A label with stray marks around it becomes one of `labels`, or else its commonest spelling."""
    counts = Counter(key for one in examples for _, key in leaves(one.key) if isinstance(key, str))
    spellings = [*map(name_of, labels), *(key for key, _ in counts.most_common())]
    usual = {_unmarked(spelling): spelling for spelling in reversed(spellings)}
    known = set(map(label_gist, labels))
    stray = {key for key in counts if label_gist(key) not in (*known, label_gist(usual[_unmarked(key)]))}

    def respelt(key: Any) -> Any:
        if isinstance(key, list):
            return list(map(respelt, key))
        return usual[_unmarked(key)] if isinstance(key, str) and key in stray else key

    return [one if (key := respelt(one.key)) == one.key else replace(one, key=key) for one in examples]


def joined_label(examples: Sequence[Example]) -> list[str]:
    """A key such as `a;b`, and then its parts, if each of them is a key too."""
    keys = dict.fromkeys(one.key for one in examples if isinstance(one.key, str))
    known = set(map(label_gist, keys))
    for key in keys:
        parts = [part.strip() for part in SEPARATOR.split(key)]
        if len(parts) > 1 and known.issuperset(map(label_gist, parts)):
            return [key, *parts]
    return []


def _unmarked(label: str) -> str:
    """Other marks may mean something, as in C++, -1 and .NET."""
    return label_gist(label).rstrip(".,;:").strip("\"'") or label


def alike_labels(examples: Sequence[Example], fields: Sequence[FieldSpec]) -> list[tuple[str, str]]:
    """Pairs that may be one label: they have the same words, or one is rare and spelt nearly as the other."""
    pairs: list[tuple[str, str]] = []
    for field in (field for field in fields if field.form == "label"):
        keys = Counter(name_of(key) for one in examples for key in values_at(field, one.key))
        names, counts, by_words = dict[str, str](), Counter[str](), dict[frozenset[str], str]()
        for key, count in keys.most_common():
            counts[names.setdefault(label_gist(key), key)] += count
        for name, count in counts.most_common():
            words = frozenset(re.findall(r"[^\W_]+", name.casefold()) or [name])
            if (first := by_words.setdefault(words, name)) != name:
                pairs.append((first, name))
            elif count <= FEW:
                common = [other for other, more in counts.items() if more >= RARER * count]
                pairs += [(near, name) for near in get_close_matches(name, common, 1, NEARLY)]
    return pairs[:MOST_ALIKE]


def with_plain_values(examples: list[Example], fields: Sequence[FieldSpec] = ()) -> list[Example]:
    """A column of dates or numbers is respelt if more of it is then found in the texts.

    Where a routine's `fields` are given, only its dates and numbers are.
    """
    keys = [one.key if isinstance(one.key, dict) else {None: one.key} for one in examples]
    for name in dict.fromkeys(name for key in keys for name in key):
        place = () if name is None else (name,)
        if fields and not any(field.place == place and field.form in ("date", "number") for field in fields):
            continue
        rows = [n for n, key in enumerate(keys) if isinstance(key.get(name), str)]
        if respell := _best_respelling(sample_of([(keys[n][name], examples[n].text) for n in rows])):
            for n in rows:
                keys[n] = keys[n] | {name: respell(keys[n][name]) or keys[n][name]}
    plain = (key.get(None, key) for key in keys)
    return [
        one if key is one.key else replace(one, key=key) for one, key in zip(examples, plain, strict=True)
    ]


def _best_respelling(pairs: list[tuple[str, str]]) -> Respelling | None:
    """None, too, if two do equally well and disagree, as days and months up to 12 would."""
    dates: list[Respelling] = [partial(_iso_date, order=order) for order in ("DMY", "MDY", "YMD")]
    given = tuple(key for key, _ in pairs)
    ways: dict[tuple[str, ...], Respelling | None] = {given: None}
    for respell in [*dates, _serial_date, _plain_number]:
        ways.setdefault(tuple(respell(key) or key for key in given), respell)
    if len(ways) == 1:
        return None
    texts = [text for _, text in pairs]
    found = {keys: best_span(FieldSpec((), "text"), list(zip(keys, texts, strict=True)))[1] for keys in ways}
    first, second, *_ = sorted(ways, key=found.__getitem__, reverse=True)
    return ways[first] if found[first] >= ALIGNED and found[first] > found[second] else None


def _plain_number(key: str) -> str | None:
    """Such as 1.2E+03, or one with wide digits or spaces between its thousands."""
    packed = "".join(unicodedata.normalize("NFKC", key).split()).replace(",", ".")
    is_number = re.fullmatch(r"-?\d+(\.\d+)?(E[-+]\d\d)?", packed, re.IGNORECASE)
    return format(Decimal(packed), "f") if is_number and amount(key) is None else None


def _serial_date(key: str) -> str | None:
    return (DAY_ZERO + timedelta(int(key))).isoformat() if re.fullmatch(r"\d{5}", key) else None


def _iso_date(key: str, order: str) -> str | None:
    readings = dates_in(key, "date", order) if re.search(r"\d", key) else []
    return next((r.value for r in readings if r.span == (0, len(key)) and not r.rivals), None)
