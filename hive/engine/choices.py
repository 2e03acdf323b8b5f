"""Scores every one of a list of replies, reading the model only where they part.

A reply's probability is the product of its shares at those forks. The tokens that follow its last fork
cost it nothing, so a long reply is as likely as a short one.
"""

import math
import time
from collections import OrderedDict, defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from hive.core.records import Draft, Request, Usage
from hive.engine.batcher import Batcher, Sequence
from hive.engine.context import Show
from hive.engine.sampler import Sampler
from hive.engine.slots import common_length

NEGLIGIBLE = math.log(1e-4)  # replies that together have less than this share it evenly
REMEMBERED = 256

# It yields the tokens to read, and is sent the logits that follow them.
Forks = Generator[list[int], NDArray[np.float32], tuple[float, ...]]
Key = tuple[tuple[int, ...], tuple[str, ...]]


def forks(replies: list[list[int]], ends: list[int]) -> Forks:
    """`ends` are the tokens that end a turn, which tell a reply from a longer one that starts with it."""
    scores, groups = np.zeros(len(replies)), [list(range(len(replies)))]
    while groups:
        group = groups.pop()
        first = replies[group[0]]
        if scores[group[0]] < NEGLIGIBLE or all(replies[n] == first for n in group):
            scores[group] -= math.log(len(group))
            continue
        shared = first[: min(common_length(first, replies[n]) for n in group)]
        logits, branches = (yield shared), defaultdict(list)
        for n in group:
            branches[tuple(replies[n][len(shared) :][:1] or ends)].append(n)
        odds = np.array([np.logaddexp.reduce(logits[list(tokens)]) for tokens in branches], np.float64)
        for branch, share in zip(branches.values(), odds - np.logaddexp.reduce(odds), strict=True):
            scores[branch] += share
            groups.append(branch)
    return tuple(scores.tolist())


@dataclass
class _Walk:
    forks: Forks
    pieces: dict[int, Show]
    requests: list[Request]
    sequence: Sequence | None = None
    usage: Usage = field(default_factory=Usage)


class ChoiceScorer:
    """Scores the same request only once, since every task of a run asks for its labels' baseline."""

    def __init__(self, batcher: Batcher, depth: int) -> None:
        self._batcher, self._depth = batcher, depth
        self._walks: dict[Key, _Walk] = {}
        self._known = OrderedDict[Key, tuple[float, ...]]()
        self._done: dict[Request, Draft] = {}

    def submit(self, request: Request, prompt: list[int], pieces: dict[int, Show], walk: Forks) -> None:
        if (key := (tuple(prompt), request.choices)) in self._known:
            self._known.move_to_end(key)
            self._finish([request], self._known[key], Usage())
        elif key in self._walks:
            self._walks[key].requests.append(request)
        else:
            self._walks[key] = _Walk(walk, pieces, [request])
            self._advance(key, None)

    def step(self, ended: list[Sequence]) -> list[tuple[Request, Draft]]:
        for key, walk in list(self._walks.items()):
            if (sequence := walk.sequence) in ended and sequence:
                # The prompt counts once, and each fork's own tokens count as written.
                n_prompt, reused = len(key[0]), sequence.reused or 0
                read = Usage(0, 0, len(sequence.tokens) - max(reused, n_prompt), sequence.seconds)
                walk.usage += read if walk.usage.tokens else read + Usage(n_prompt, min(reused, n_prompt))
                self._advance(key, sequence.logits)
        done, self._done = self._done, {}
        return list(done.items())

    def cancel(self, request: Request) -> None:
        self._done.pop(request, None)
        for key, walk in list(self._walks.items()):
            walk.requests = [other for other in walk.requests if other is not request]
            if not walk.requests and walk.sequence:
                self._batcher.remove(walk.sequence)
                del self._walks[key]

    def _advance(self, key: Key, logits: NDArray[np.float32] | None) -> None:
        walk = self._walks[key]
        try:
            tokens = [*key[0], *(next(walk.forks) if logits is None else walk.forks.send(logits))]
        except StopIteration as stop:
            self._known[key] = stop.value
            if len(self._known) > REMEMBERED:
                self._known.popitem(last=False)
            self._finish(self._walks.pop(key).requests, stop.value, walk.usage)
            return
        walk.sequence = Sequence(tokens, len(tokens), Sampler(0, 0), self._depth, keeps_logits=True)
        walk.sequence.pieces = walk.pieces
        self._batcher.add(walk.sequence)

    def _finish(self, requests: list[Request], scores: tuple[float, ...], usage: Usage) -> None:
        text = requests[0].opening + requests[0].choices[int(np.argmax(scores))]
        draft = Draft(text, started_at=time.time() - usage.seconds, scores=scores)
        self._done |= dict.fromkeys(requests, draft) | {requests[0]: replace(draft, usage=usage)}
