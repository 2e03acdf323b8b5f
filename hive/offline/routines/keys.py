"""Tells from the examples what sort of key they have, and what fields an answer has."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hive.checks.leaves import members
from hive.checks.source.numbers import numbers_in
from hive.core.errors import HiveError
from hive.core.records import Place, json_path
from hive.kinds.label import MOST_LABELS, as_labels
from hive.offline.columns import is_blank
from hive.offline.routines.aligning import amount, label_gist, runs_of
from hive.offline.routines.examples import Example
from hive.routine.fields import FieldSpec, name_of

MOST_FIELDS, MOST_DEPTH = 100, 8
SAMPLE = 300  # keys, that are looked for in their texts to tell their form
ALIGNED = 0.7  # of those, for them to be spans
FREE = 0.5  # and under this share, they are in a teacher's own words
RECURRING = 0.5  # of the keys, for them to be labels
FEW = 5  # distinct numbers, which are then labels, as stars are
OPTIONS = re.compile(r"(?:^|\s)\(?A[.):] .*\s\(?B[.):] ", re.DOTALL)

Pair = tuple[Any, str]  # a key, and its text


def kind_of_keys(examples: Sequence[Example]) -> str:
    """`label` and `extract` go to the reader, and any other kind is generated."""
    if isinstance(examples[0].key, dict):
        return "extract"
    is_list, pairs = isinstance(examples[0].key, list), _by_place(examples)[()]
    sample, distinct = sample_of(pairs), len({label_gist(key) for key, _ in pairs})
    is_option = (re.fullmatch("[A-Za-z]", name_of(k).strip()) and OPTIONS.search(text) for k, text in sample)
    if not is_list and all(is_option):
        return "choice"
    _, aligned = best_span(FieldSpec((), "text"), sample)
    if aligned >= ALIGNED and (not _recur(pairs) or (aligned >= 0.95 and distinct > 2 * FEW)):
        return "extract"
    # Numbers that recur this often are codes, unless the texts have enough numbers to work them out from.
    least = 2 if 10 * distinct <= len(pairs) else 1
    n_sums = sum(amount(key) is not None and len(numbers_in(text)) >= least for key, text in sample)
    if n_sums >= 0.8 * len(sample) and distinct > FEW and not is_list:
        return "number"
    if _recur(pairs):
        return "label"
    ways = "label, or else give --schema" if is_list else "label, text, number, choice or boxed"
    raise HiveError(
        f"{distinct:,} of the {len(pairs):,} keys differ, so they may not be labels, and their texts do not "
        f"hold them. Say what they are with --kind: {ways}."
    )


def fields_of(examples: Sequence[Example], train: list[int], kind: str) -> tuple[FieldSpec, ...]:
    """From the rows that train. A label that only a held-out row has is as new as one that comes in use."""
    trained = [examples[row] for row in train]
    every = _by_place(examples)  # so that a bad key is refused wherever it falls
    given, lists = _by_place(trained), _lists(examples)

    def blank(place: Place) -> FieldSpec:
        field = FieldSpec(tuple(map(str, place)), "text", is_list=place in lists)
        return replace(field, is_optional=any(not values_at(field, one.key) for one in trained))

    if kind != "label":
        return tuple(_field(blank(place), pairs) for place, pairs in given.items())
    as_labels(list(map(name_of, known := _labels(every[()]))))
    if len(labels := _labels(given[()])) < 2:  # a choice needs two
        labels += tuple(label for label in known if label_gist(label) != label_gist(labels[0]))[:1]
    return (replace(blank(()), form="label", labels=labels),)


def without_free_members(examples: list[Example]) -> tuple[list[Example], list[str]]:
    """And their paths. A teacher may write members in its own words, which no reader could give."""
    if not isinstance(examples[0].key, dict):
        return examples, []

    def is_free(place: Place, pairs: list[Pair]) -> bool:
        field = _field(FieldSpec(tuple(map(str, place)), "text"), pairs)
        return field.is_span and best_span(field, sample_of(pairs))[1] < FREE

    def without(key: Any, place: Place) -> Any:
        if not isinstance(key, dict):
            return key
        kept = {
            name: without(part, (*place, name)) for name, part in key.items() if (*place, name) not in free
        }
        return {name: part for name, part in kept.items() if part != {}}

    given = _by_place(examples)
    free = [place for place, pairs in given.items() if is_free(place, pairs)]
    if len(free) == len(given):
        raise HiveError(
            "no member of the answers is a label or a span. Give --schema, to have them generated"
        )
    return [replace(one, key=without(one.key, ())) for one in examples], list(map(json_path, free))


def key_at(field: FieldSpec, key: Any) -> Any:
    for step in field.place:
        key = key.get(step) if isinstance(key, dict) else None
    return None if is_blank(key) else key


def values_at(field: FieldSpec, key: Any) -> list[Any]:
    """A list's items, a plain value alone, or nothing."""
    return _values(key_at(field, key))


def _values(member: Any) -> list[Any]:
    return [value for value in (member if isinstance(member, list) else [member]) if not is_blank(value)]


def _lists(examples: Sequence[Example]) -> set[Place]:
    """The places that hold lists. A null or a missing member there is an empty list."""
    lists, plain = dict[Place, str](), dict[Place, str]()
    for example in examples:
        for place, member in members(example.key):
            if isinstance(member, list) or not is_blank(member):
                (lists if isinstance(member, list) else plain).setdefault(place, example.place)
    for both in lists.keys() & plain.keys():
        raise HiveError(
            f"{json_path(both)} is a list in {lists[both]}, and a plain value in {plain[both]}. "
            'Write every one as a list, such as ["Ann"].'
        )
    return set(lists)


def _by_place(examples: Sequence[Example]) -> dict[Place, list[Pair]]:
    """Each item of a list is a pair of its own."""
    given = defaultdict[Place, list[Pair]](list)
    for example in examples:
        for place, member in members(example.key):
            given[place] += [(value, example.text) for value in _values(member)]
            if len(given) > MOST_FIELDS or len(place) > MOST_DEPTH:
                raise HiveError(
                    f"{example.place}: keys may have {MOST_FIELDS} fields, {MOST_DEPTH} levels deep"
                )
    for holder in {place[:end] for place in given for end in range(len(place))}:
        if given.pop(holder, None):
            raise HiveError(f"{json_path(holder)} is an object in some keys, and a plain value in others")
    if not any(given.values()):
        raise HiveError("no key has a value in any field")
    return given


def _field(blank: FieldSpec, pairs: list[Pair]) -> FieldSpec:
    """A field is chosen from its values if they recur and are not in the texts, as a priority is not."""
    (field, aligned), labels = best_span(blank, sample_of(pairs)), _labels(pairs)
    if not (aligned < ALIGNED and _recur(pairs) and 0 < len(labels) <= MOST_LABELS and blank.place):
        return field
    has_null = blank.is_optional and not blank.is_list
    return replace(blank, form="label", labels=(*labels, None) if has_null else labels)


def best_span(field: FieldSpec, pairs: list[Pair]) -> tuple[FieldSpec, float]:
    """The form in which the most keys are found, and their share. The first of equals is the plainest."""
    keys, fields = [key for key, _ in pairs], [field]
    if not keys or any(isinstance(key, bool) for key in keys):
        return field, 0
    if sum(amount(key) is not None for key in keys) >= ALIGNED * len(keys):
        number = replace(field, form="number")
        fields = [field, number] if all(isinstance(key, str) for key in keys) else [number]
    elif sum(bool(re.fullmatch(r"\d{4}-\d\d-\d\d", str(key))) for key in keys) >= ALIGNED * len(keys):
        fields += [replace(field, form="date", date_order=order) for order in (None, "DMY", "MDY", "YMD")]
    shares = {one: sum(bool(runs_of(one, *pair)) for pair in pairs) / len(pairs) for one in fields}
    return max(shares.items(), key=lambda pair: pair[1])


def _labels(pairs: list[Pair]) -> tuple[Any, ...]:
    """Those that differ only in case or spacing are one, in its commonest spelling."""
    spellings = defaultdict[str, Counter[Any]](Counter)
    for key, count in Counter((type(key), key) for key, _ in pairs).items():
        spellings[label_gist(key[1])][" ".join(key[1].split()) if key[0] is str else key[1]] += count
    return tuple(spellings[gist].most_common(1)[0][0] for gist in sorted(spellings))


def _recur(pairs: list[Pair]) -> bool:
    counts = Counter(label_gist(key) for key, _ in pairs)
    return sum(count for count in counts.values() if count > 1) >= RECURRING * len(pairs)


def sample_of(pairs: list[Pair]) -> list[Pair]:
    return pairs[:: len(pairs) // SAMPLE + 1]
