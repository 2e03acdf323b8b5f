"""An audit's figures: how many of a random sample's answers a person found right, in numbers and in words.

They are of the cases in their random order, as far as the person has come. So stopping early leaves a smaller
sample, and no less fair a one. A case that they passed over widens the interval at both ends.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain, takewhile
from typing import Any, NamedTuple

from scipy.special import betaincinv

from hive.checks.leaves import Names, is_empty
from hive.core.records import json_path

TAIL = 0.025  # beyond each end of a 95% interval
WHOLE = ""  # in place of a field's name
TEACHER, HIVE = "teacher", "hive"

Json = dict[str, Any]
Marks = dict[str, list[bool]]  # by field, whether each value that was served is right
Truth = tuple[Any] | None  # a person's value, in a tuple since it may be null. None if there is none yet


class Served(NamedTuple):
    """One answer in the sample."""

    name: str  # of its case
    values: dict[str, Any]  # hive's, and the teacher's if chance alone had that asked
    withheld: tuple[str, ...] = ()  # the paths in hive's that were only guessed


class Promise(NamedTuple):
    precision: float
    is_agreement: bool  # with a teacher, who may be wrong
    is_by_field: bool = False


def figures_of(
    sample: Sequence[Served],
    truths: Mapping[str, Truth],
    skipped: set[str],
    asked: int,
    promise: Promise | None,
) -> Json:
    judged = {name for name, truth in truths.items() if truth is not None}
    firsts = {one.name: n for n, one in reversed(list(enumerate(sample, 1)))}  # a text may repeat
    reached = max((firsts[name] for name in judged | skipped), default=0)
    reached += len(list(takewhile(lambda one: one.name in judged, sample[reached:])))
    unjudged = [one.name not in judged for one in sample]
    found = {"asked": asked, "n": len(sample), "unjudged": sum(unjudged), "skipped": sum(unjudged[:reached])}
    found |= tallied(sample[:reached], truths)
    return found | {"said": list(_said(found, promise)), "table": _table(found)}


def tallied(sample: Sequence[Served], truths: Mapping[str, Truth]) -> Json:
    """For hive and for the teacher, how many answers are right, and how many values of each field."""
    cases = defaultdict[str, defaultdict[str, list[tuple[list[bool], bool]]]](lambda: defaultdict(list))
    differing = Counter[str]()
    for one in sample:
        [truth], is_judged = truths[one.name] or [None], truths[one.name] is not None
        marks = {who: _marks(value, truth, one.withheld) for who, value in one.values.items()}
        for who, own in marks.items():
            for field, right in own.items():
                cases[field][who].append((right, is_judged))
        if is_judged and TEACHER in marks and not is_verbatim(*one.values.values()):
            differing[next((who for who, own in marks.items() if all(own[WHOLE])), "neither")] += 1
    shares = {field: {who: _share(own[who]) for who in (HIVE, TEACHER)} for field, own in cases.items()}
    whole = shares.pop(WHOLE, dict.fromkeys((HIVE, TEACHER)))
    return whole | {
        "fields": dict(sorted(shares.items())),
        "differing": {who: differing[who] for who in (HIVE, TEACHER, "neither")},
    }


def _marks(value: Any, truth: Any, withheld: Sequence[str]) -> Marks:
    """A field's nulls are counted apart, as they are certified, or they would hide its wrong values."""

    def is_served(*place: str | int) -> bool:
        path = json_path(place)
        return not any(own == path or own.startswith((f"{path}.", f"{path}[")) for own in withheld)

    marks: Marks = {}
    for place, own, wanted in _paired(value, truth) if isinstance(value, dict | list) else ():
        field = ".".join(place) or "the list"
        if own and isinstance(own, list):
            served = [item for n, item in enumerate(own) if is_served(*place, n)]
            marks[field] = _borne_out(served, wanted if isinstance(wanted, list) else [])
        elif is_served(*place):
            marks[f"{field} (empty)" if is_empty(own) else field] = [is_verbatim(own, wanted)]
    is_right = all(chain(*marks.values())) if withheld else is_verbatim(value, truth)
    return {WHOLE: [is_right]} | {field: right for field, right in marks.items() if right}


def _paired(value: Any, other: Any, place: Names = ()) -> Iterator[tuple[Names, Any, Any]]:
    """Each leaf of either, with its value in both. A list is one leaf."""
    if not isinstance(value, dict):
        yield place, value, other
        return
    other = other if isinstance(other, dict) else {}
    for name in value | other:
        yield from _paired(value.get(name), other.get(name), (*place, name))


def _borne_out(items: list[Any], wanted: list[Any]) -> list[bool]:
    """Each that is wanted bears out one item."""
    left, right = list(wanted), []
    for item in items:
        place = next((n for n, own in enumerate(left) if is_verbatim(item, own)), None)
        right.append(place is not None)
        if place is not None:
            del left[place]
    return right


def is_verbatim(first: Any, second: Any) -> bool:
    """Letter for letter, since a person would not have changed what was right. A list's order is free."""
    if is_empty(first) or is_empty(second):
        return is_empty(first) and is_empty(second)
    if isinstance(first, dict) and isinstance(second, dict):
        return all(is_verbatim(first.get(name), second.get(name)) for name in first | second)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(_borne_out(first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)


def _share(cases: Iterable[tuple[list[bool], bool]]) -> Json | None:
    """With the Clopper-Pearson interval. What is not judged is wrong for its low end, and right for its high.

    The items of one list may all go wrong together, so they count as fewer (Kish's effective number).
    """
    n = judged = right = squares = 0
    for marks, is_judged in cases:
        n, squares = n + len(marks), squares + len(marks) ** 2
        judged, right = judged + is_judged * len(marks), right + is_judged * sum(marks)
    if not judged:
        return None
    worth, wrong = n / squares, judged - right
    low, high = _least(worth * right, worth * n), 1 - _least(worth * wrong, worth * n)
    return {"count": right, "n": judged, "rate": right / judged, "low": low, "high": high}


def _least(count: float, n: float) -> float:
    return float(betaincinv(count, n - count + 1, TAIL)) if count else 0.0


def _said(found: Json, promise: Promise | None) -> Iterator[str]:
    """The figures in sentences, for the page and the terminal alike."""
    n, unjudged, skipped = found["n"], found["unjudged"], found["skipped"]
    few = " (there are no more)" * (n < found["asked"])
    yield f"{n - unjudged:,} judged and {unjudged:,} unjudged, of a random sample of {n:,}{few}."
    for who, name in ((HIVE, "hive"), (TEACHER, "The teacher")):
        if share := found[who]:
            yield f"{name} is right on {_in_words(share, '95% interval: ')}."
    if skipped and found[HIVE]:
        yield f"Intervals count {skipped:,} skipped as wrong at the low end, and as right at the high end."
    if n_differing := sum((differing := found["differing"]).values()):
        yield (
            f"They differ on {n_differing:,}: hive is right on {differing[HIVE]:,}, "
            f"the teacher on {differing[TEACHER]:,}, and neither on {differing['neither']:,}."
        )
    if promise and found[HIVE]:
        yield from _against(promise, found)


def _against(promise: Promise, found: Json) -> Iterator[str]:
    least, each = f"{100 * promise.precision:g}%", " in each field" * promise.is_by_field
    if promise.is_agreement:
        yield f"The promise was only that {least} agree with the teacher{each}, not that they are right."
    else:
        yield f"The promise is that at least {least} are right{each}."
    fields = defaultdict(list)
    for field, shares in found["fields"].items() if promise.is_by_field else [(WHOLE, found)]:
        if share := shares[HIVE]:
            is_over, is_under = share["low"] >= promise.precision, share["high"] < promise.precision
            fields["under" if is_under else "over" if is_over else "unclear"].append(field)
    broken = "" if promise.is_agreement else ", so the promise does not hold for these inputs"
    served = f"{least} of what hive served is right"
    findings = {
        "under": f"shows that under {served}{broken}",
        "over": f"shows that at least {served}",
        "unclear": f"is too small to tell whether {served}",
    }
    opening = "So far, the sample" if found["unjudged"] else "The sample"
    for finding, words in findings.items():
        if names := fields[finding]:
            yield f"{opening} {words}" + f" (in {', '.join(names)})" * promise.is_by_field + "."


def _table(found: Json) -> list[list[str]]:
    """Each field's figures as text, under a row of headings. Empty if there are no fields."""
    columns = [who for who in (HIVE, TEACHER) if found[who]]
    rows = [
        [field, *(_in_words(shares[who]) if shares[who] else "-" for who in columns)]
        for field, shares in found["fields"].items()
        if any(shares.values())
    ]
    return rows and [["field", *(f"{who} is right on" for who in columns)], *rows]


def _in_words(share: Json, lead: str = "") -> str:
    return "{count:,} of {n:,}, or {rate:.1%} ({lead}{low:.1%} to {high:.1%})".format(**share, lead=lead)
