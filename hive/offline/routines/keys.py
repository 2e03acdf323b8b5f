"""Tells from the examples what sort of key they have, and what slots an answer has."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.source.numbers import numbers_in
from hive.core.errors import HiveError
from hive.core.records import Place, json_path
from hive.kinds.label import MOST_LABELS, as_labels
from hive.kinds.sameness import NOTHING
from hive.offline.routines.aligning import amount, label_gist, runs_of
from hive.offline.routines.examples import Example
from hive.routine.slots import Slot, name_of

MOST_FIELDS, MOST_DEPTH = 100, 8
SAMPLE = 300  # keys, that are looked for in their texts to tell their form
ALIGNED = 0.7  # of those, for them to be spans
RECURRING = 0.5  # of the keys, for them to be labels
FEW = 5  # distinct numbers, which are then labels, as stars are
OPTIONS = re.compile(r"(?:^|\s)\(?A[.):] .*\s\(?B[.):] ", re.DOTALL)

Pair = tuple[Any, str]  # a key, and its text


def kind_of_keys(examples: Sequence[Example]) -> str:
    """`label` and `extract` are read by a head, and any other kind is generated."""
    if any(isinstance(example.key, dict) for example in examples):
        return "extract"
    if listed := next((example for example in examples if isinstance(example.key, list)), None):
        raise HiveError(f"{listed.place}: a key that is a list needs a schema or tools. Give --schema.")
    pairs = [(example.key, example.text) for example in examples]
    sample, distinct = _sample(pairs), len({label_gist(key) for key, _ in pairs})
    if all(re.fullmatch("[A-Za-z]", name_of(key).strip()) and OPTIONS.search(text) for key, text in sample):
        return "choice"
    _, aligned = _best_span(Slot((), "text"), sample)
    if aligned >= ALIGNED and (not _recur(pairs) or (aligned >= 0.95 and distinct > 2 * FEW)):
        return "extract"
    is_sum = sum(amount(key) is not None and bool(numbers_in(text)) for key, text in sample) >= 0.8 * len(
        sample
    )
    if is_sum and distinct > FEW:
        return "number"
    if _recur(pairs):
        return "label"
    raise HiveError(
        f"{distinct:,} of the {len(pairs):,} keys differ, so they may not be labels, and their texts do not "
        "hold them. Say what they are with --kind: label, text, number, choice or boxed."
    )


def slots_of(examples: Sequence[Example], kind: str) -> tuple[Slot, ...]:
    if kind == "label":
        if odd := next((example for example in examples if isinstance(example.key, list | dict)), None):
            raise HiveError(f"{odd.place}: a label must be text or a number, and not a list or an object")
        labels = _labels([example.key for example in examples])
        as_labels(list(map(name_of, labels)))
        return (Slot((), "label", labels),)
    given = _by_place(examples)
    return tuple(_field(place, pairs, len(pairs) < len(examples)) for place, pairs in given.items())


def key_at(slot: Slot, key: Any) -> Any:
    for step in slot.place:
        key = key.get(step) if isinstance(key, dict) else None
    return None if _is_blank(key) else key


def _is_blank(key: Any) -> bool:
    return key in NOTHING or (isinstance(key, str) and not key.strip())


def _by_place(examples: Sequence[Example]) -> dict[Place, list[Pair]]:
    given = defaultdict[Place, list[Pair]](list)
    for example in examples:
        for place, key in leaves(example.key):
            if any(isinstance(step, int) for step in place):
                raise HiveError(
                    f"{example.place}: a head reads no lists. Give --schema, to have them generated."
                )
            given[place] += [] if _is_blank(key) else [(key, example.text)]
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


def _field(place: Any, pairs: list[Pair], is_optional: bool) -> Slot:
    """A field is chosen from its values if they recur and are not in the texts, as a priority is not."""
    slot, aligned = _best_span(Slot(place, "text", is_optional=is_optional), _sample(pairs))
    labels = _labels([key for key, _ in pairs])
    is_chosen = aligned < ALIGNED and _recur(pairs) and len(labels) <= MOST_LABELS and place
    return Slot(place, "label", labels + (None,) * is_optional, is_optional) if is_chosen else slot


def _best_span(slot: Slot, pairs: list[Pair]) -> tuple[Slot, float]:
    """The form in which the most keys are found, and their share. The first of equals is the plainest."""
    keys, slots = [key for key, _ in pairs], [slot]
    if not keys or any(isinstance(key, bool) for key in keys):
        return slot, 0
    if sum(amount(key) is not None for key in keys) >= ALIGNED * len(keys):
        slots = [*slots * all(isinstance(key, str) for key in keys), replace(slot, form="number")]
    elif sum(bool(re.fullmatch(r"\d{4}-\d\d-\d\d", str(key))) for key in keys) >= ALIGNED * len(keys):
        slots += [replace(slot, form="date", date_order=order) for order in (None, "DMY", "MDY", "YMD")]
    shares = {one: sum(bool(runs_of(one, *pair)) for pair in pairs) / len(pairs) for one in slots}
    return max(shares.items(), key=lambda pair: pair[1])


def _labels(keys: list[Any]) -> tuple[Any, ...]:
    """Those that differ only in case or spacing are one, in its commonest spelling."""
    spellings = defaultdict[str, Counter[Any]](Counter)
    for key, count in Counter((type(key), key) for key in keys).items():
        spellings[label_gist(key[1])][" ".join(key[1].split()) if key[0] is str else key[1]] += count
    return tuple(spellings[gist].most_common(1)[0][0] for gist in sorted(spellings))


def _recur(pairs: list[Pair]) -> bool:
    counts = Counter(label_gist(key) for key, _ in pairs)
    return sum(count for count in counts.values() if count > 1) >= RECURRING * len(pairs)


def _sample(pairs: list[Pair]) -> list[Pair]:
    return pairs[:: len(pairs) // SAMPLE + 1]
