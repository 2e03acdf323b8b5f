"""Whether inputs have moved away from a routine's examples. Only an audit shows that their answers have."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from hive.routine.fields import name_of

DRIFTED = "the inputs have drifted from the examples, and this is one of the strange ones"
AUDIT = "Its figures may not hold; `hive review RUN --audit 100` checks them on a run."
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


class Tally:
    """The drift of a whole run or audit. `routine` is `Routine.baseline()`."""

    def __init__(self, routine: Mapping[str, Any]) -> None:
        self._mix, self._examples = Mix(**routine.get("mix", {})), routine["examples"]
        self._guessed, self._n_under = defaultdict[str, Counter[str]](Counter), Counter[float]()
        self._n = self._n_withheld = 0

    def add(self, item: Mapping[str, Any]) -> None:
        """Takes a result as JSON."""
        if "typicality" not in item:
            return
        self._n += 1
        for usual in MARGINS:
            self._n_under[usual] += item["typicality"] < usual
        self._n_withheld += DRIFTED in [finding["message"] for finding in item["findings"]]
        for path, leaf in item["fields"].items():
            if path in self._mix.counts:
                self._guessed[path][name_of(leaf["value"])] += 1

    def in_words(self) -> str | None:
        n, said = self._n, []
        for usual, count in sorted(self._n_under.items()):
            if (
                count / n - usual > MARGINS[usual]
                and surprise(count / n, n, usual, self._examples) > SURPRISING
            ):
                said = [f"{count / n:.0%} are as unusual as only {usual:.0%} of those were"]
                break
        if self._n_withheld > MOST_WITHHELD * n:
            said.append(f"{self._n_withheld:,} were withheld as strange")
        strange = said and f"The inputs have drifted from the routine's examples: {', and '.join(said)}."
        found = [part for part in (strange, self._mix.change(self._guessed)) if part]
        return " ".join([*found, AUDIT]) if found else None


def drift(items: Iterable[Mapping[str, Any]], routine: Mapping[str, Any]) -> str | None:
    tally = Tally(routine)
    for item in items:
        tally.add(item)
    return tally.in_words()
