"""Whether inputs have moved away from a routine's examples. Only an audit shows that their answers have."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hive.routine.fields import name_of

DRIFTED = "the inputs have drifted from the examples, and this is one of the strange ones"
AUDIT = "Its figures may not hold; `hive heads verify --on` audits them."
# Without drift, each typicality is as likely as any other. So many more than these shares lie under them.
MARGINS = {0.05: 0.07, 0.5: 0.2}
MOST_WITHHELD = 0.05  # of a run's inputs, for drift, before its summary says so
FEWEST_MIXED = 30  # inputs that have a mix to speak of
SURPRISING = 7  # a log likelihood ratio that chance gives once in 10,000 tests


def surprise(found: float, n: int, usual: float, examples: int) -> float:
    """The G-test's log likelihood ratio, that a share of `n` inputs exceeds a share of the examples."""
    if found <= usual:
        return 0
    both = (found * n + usual * examples) / (n + examples)
    return n * _divergence(found, both) + examples * _divergence(usual, both)


def _divergence(p: float, q: float) -> float:
    return sum(a * math.log(a / b) for a, b in ((p, q), (1 - p, 1 - q)) if a)


@dataclass(frozen=True)
class Mix:
    """How often a routine guessed each label on its examples. Inputs have only guesses to compare."""

    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by a field's path, and a label's name
    margin: float = 0.1  # the share of the inputs that must have moved

    def change(self, guessed: Mapping[str, Counter[str]]) -> str | None:
        """Says in words which labels have become commoner, if any have."""
        for path, usual in self.counts.items():
            found, examples = guessed.get(path, Counter()), sum(usual.values())
            n, needed = found.total(), SURPRISING + math.log(len(self.counts) * len(usual))
            shares = {name: (k / n, usual.get(name, 0) / examples) for name, k in found.items() if k}
            gains = {
                name: now - then
                for name, (now, then) in shares.items()
                if surprise(now, n, then, examples) > needed
            }
            if n >= FEWEST_MIXED and sum(gains.values()) >= self.margin:
                now, then = shares[name := max(gains, key=gains.__getitem__)]
                where = "" if path == "$" else f" at {path}"
                return (
                    f"The mix of labels{where} has drifted: {now:.0%} of {n:,} inputs look like {name!r}, "
                    f"and {then:.0%} of the routine's examples did."
                )
        return None


def drift(items: Iterable[Mapping[str, Any]], routine: Mapping[str, Any]) -> str | None:
    """Of a whole run or audit. `items` are its results as JSON, and `routine` is `Memory.baseline()`."""
    mix, guessed = Mix(**routine.get("mix", {})), defaultdict[str, Counter[str]](Counter)
    n, n_withheld, n_under = 0, 0, Counter[float]()
    for item in (item for item in items if "typicality" in item):
        n += 1
        n_under.update(usual for usual in MARGINS if item["typicality"] < usual)
        n_withheld += any(finding["message"] == DRIFTED for finding in item["findings"])
        for path in mix.counts.keys() & item["fields"].keys():
            guessed[path][name_of(item["fields"][path]["value"])] += 1
    said = []
    for usual, count in sorted(n_under.items()):
        if (
            count / n - usual > MARGINS[usual]
            and surprise(count / n, n, usual, routine["examples"]) > SURPRISING
        ):
            said = [f"{count / n:.0%} are as unusual as only {usual:.0%} of those were"]
            break
    if n_withheld > MOST_WITHHELD * n:
        said.append(f"{n_withheld:,} were withheld as strange")
    strange = said and f"The inputs have drifted from the routine's examples: {', and '.join(said)}."
    found = [part for part in (strange, mix.change(guessed)) if part]
    return " ".join([*found, AUDIT]) if found else None
