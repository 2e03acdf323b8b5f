"""A study, and no part of serving: would a draft's own words have shown in time that it was going to fail?

A run's first drafts are replayed through two ways of launching a second model: the trace-risk policy, which
watches the words, and a fixed delay.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any

from hive.offline.finished import keyed_results
from hive.offline.scoring import is_right, wilson

# The policy and the criteria were fixed before any trace was replayed. A change to them is a new study.
VERSION = 1

WINDOW, FEWEST_WORDS = 320, 80
THRESHOLD, RUNNING = 4.0, 2  # the score must be above this, so many observations in a row
STRIDE = 20  # words between observations
PER_WORDS = 100  # the score is the phrases' weight in this many words

DOUBT = "maybe, perhaps, possibly, probably, might, seems, unclear, unsure, assume, assuming, guess, hmm"
RETREAT = (
    "wait, actually, however, instead, alternatively, oops, sorry, apologize, mistake, incorrect, wrong, "
    "recheck, recalculate, reconsider, double-check, try again, start over, another approach, not sure"
)
IMPASSE = (
    "stuck, confused, contradiction, impossible, not possible, cannot, can't, no solution, give up, "
    "don't know, do not know, doesn't make sense, does not make sense, doesn't work, not enough information"
)
WEIGHTS = {
    phrase: weight
    for weight, phrases in enumerate((DOUBT, RETREAT, IMPASSE), 1)
    for phrase in phrases.split(", ")
}

FEWEST_OF_EACH = 20  # right drafts, and failed ones; with fewer, the study is censored
# The policy must also catch as many failures as a fixed delay that launches as often, and warn earlier.
LEAST_RECALL, MOST_FALSE_HEDGES = 0.6, 0.25


WORD = re.compile(r"\S+")
LONGEST_FIRST = sorted(WEIGHTS, key=len, reverse=True)
PHRASE = re.compile(rf"\b(?:{'|'.join(map(re.escape, LONGEST_FIRST))})\b")


def risk(words: list[str]) -> float:
    phrases = PHRASE.findall(" ".join(words).lower().replace("’", "'"))
    return sum(WEIGHTS[phrase] for phrase in phrases) * PER_WORDS / len(words)


def observations(text: str) -> Iterator[tuple[int, float]]:
    """Each look at a growing text: the characters that had come, and the risk in its last words."""
    found = list(WORD.finditer(text))
    for seen in range(FEWEST_WORDS, len(found) + 1, STRIDE):
        window = found[max(seen - WINDOW, 0) : seen]
        yield window[-1].end(), risk([word[0] for word in window])


def launch(text: str) -> int | None:
    """How many characters had come when the policy fired, if it did."""
    running = 0
    for characters, score in observations(text):
        running = running + 1 if score > THRESHOLD else 0
        if running == RUNNING:
            return characters
    return None


@dataclass(frozen=True)
class Trace:
    text: str
    failed: bool  # it is wrong, or a check failed it
    chunks: Sequence[tuple[float, str]] = ()  # seconds and text; an endpoint's draft has none

    @property
    def seconds(self) -> float:
        return self.chunks[-1][0]

    def warning(self, characters: int) -> float:
        """The seconds from the arrival of that many characters to the draft's end."""
        arrived = list(accumulate(len(text) for _, text in self.chunks))
        return self.seconds - self.chunks[bisect_left(arrived, characters)][0]


def traces_of(run: Path, tasks: Path) -> Iterator[Trace]:
    """The first draft of each task that has a key."""
    for entry, streams in keyed_results(run, tasks, streams=True):
        for first in (stream["drafts"][0] for stream in streams if stream["drafts"]):
            if first["stage"] != "cache" and first["status"] != "error":
                failed = first["status"] == "fail" or not is_right(entry, first["text"])
                written = "".join(text for _, text in first["chunks"])  # without what hive put in
                yield Trace(written or first["text"], failed, first["chunks"])


def replay(traces: Sequence[Trace]) -> dict[str, Any]:
    timed = bool(traces) and all(trace.chunks for trace in traces)
    fired = [(trace, at) for trace in traces if (at := launch(trace.text)) is not None]
    by_risk = _figures(traces, [(trace, trace.warning(at) if timed else None) for trace, at in fired])
    delayed = _fixed_delay(traces, len(fired)) if timed else None
    failures = sum(trace.failed for trace in traces)
    enough = min(failures, len(traces) - failures) >= FEWEST_OF_EACH
    criteria = _criteria(by_risk, delayed) if enough else {}
    met = criteria.values()
    return {
        "version": VERSION,
        "outcome": "Not supported" if False in met else "Supported" if met and all(met) else "Censored",
        "n": len(traces),
        "failures": failures,
        "observed": sum(any(observations(trace.text)) for trace in traces),
        "trace_risk": by_risk,
        "fixed_delay": delayed,
        "criteria": criteria,
    }


def _fixed_delay(traces: Sequence[Trace], launches: int) -> dict[str, Any]:
    """The shortest delay that launches no more often."""
    delay = [*sorted((trace.seconds for trace in traces), reverse=True), 0][launches]
    late = [(trace, trace.seconds - delay) for trace in traces if trace.seconds > delay]
    return {"seconds": delay} | _figures(traces, late)


def _figures(traces: Sequence[Trace], launched: Sequence[tuple[Trace, float | None]]) -> dict[str, Any]:
    failures, caught = sum(trace.failed for trace in traces), sum(trace.failed for trace, _ in launched)
    warnings = [seconds for trace, seconds in launched if trace.failed and seconds is not None]
    return {
        "launches": len(launched),
        "failure_recall": wilson(caught, failures),
        "false_hedges": wilson(len(launched) - caught, len(traces) - failures),
        "median_warning": round(median(warnings), 3) if warnings else None,
    }


def _criteria(by_risk: dict[str, Any], delayed: dict[str, Any] | None) -> dict[str, bool | None]:
    """None marks one that these traces cannot decide."""
    recall, warning = by_risk["failure_recall"]["rate"], by_risk["median_warning"] or 0
    return {
        f"catches at least {LEAST_RECALL:.0%} of failures": recall >= LEAST_RECALL,
        f"hedges at most {MOST_FALSE_HEDGES:.0%} of right drafts": (
            by_risk["false_hedges"]["rate"] <= MOST_FALSE_HEDGES
        ),
        "catches as many as the delay": recall >= delayed["failure_recall"]["rate"] if delayed else None,
        "warns earlier than the delay": warning > (delayed["median_warning"] or 0) if delayed else None,
    }
