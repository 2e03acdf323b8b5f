"""Continuous batching: one step decodes the next tokens of every running sequence together.

It knows only token ids, and none of its choices depends on the clock.
"""

import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from hive.core.errors import HiveError
from hive.core.records import Layer
from hive.engine.context import Chunk, Context, Output, Show
from hive.engine.guide import Guide
from hive.engine.lookup import CERTAIN, FULL_BATCH, LARGEST, Guess, fill, look_up
from hive.engine.sampler import Sampler
from hive.engine.slots import Slots, common_length

WORTH_WAITING = 8  # a sequence waits if another is about to compute this many tokens of its prefix


@dataclass(eq=False)
class Sequence:
    tokens: list[int]
    limit: int  # it ends at this length
    sampler: Sampler
    depth: int  # the layers that it needs computed
    layers: tuple[Layer, ...] = ()
    traced: bool = False
    dictated: list[int] | None = None  # the tokens to write, if they are not to be sampled
    enough: Callable[[list[int]], bool] | None = None  # asked after each token whether to stop there
    guide: Guide | None = None
    earlier: list[int] = field(default_factory=list)  # other drafts, from which it may copy
    keeps_logits: bool = False  # those that follow its last token
    logits: Any = None
    n_forced: int = 0  # by its guide, after the last token that it sampled
    every: bool = False  # its layers are read at every token, so it can reuse none
    pieces: dict[int, Show] = field(default_factory=dict)  # of images: see images.py
    slot: int = -1
    last_step: int = 0
    reused: int | None = None  # tokens that were in the cache when it first started
    states: list[Any] = field(default_factory=list)
    logprobs: list[float] = field(default_factory=list)
    alternatives: dict[int, dict[int, float]] = field(default_factory=dict)  # by position, if they are wanted
    n_prompt: int = 0  # where it was given some of a draft too
    # A token such as `"}` makes two choices. The second's log-probability waits here for the next token.
    ending: float = 0
    times: list[float] = field(default_factory=list)  # of each token written; one step's are the same
    stopped: bool = False  # by the model or by `enough`, rather than by the limit
    seconds: float = 0.0  # of each step, its share by tokens
    n_given: int = field(init=False)

    def __post_init__(self) -> None:
        self.n_given = len(self.tokens)

    @property
    def is_over(self) -> bool:
        return self.stopped or len(self.tokens) >= self.limit

    def write(self, token: int, logprob: float, now: float) -> None:
        self.tokens.append(token)
        self.times.append(now)
        self.logprobs.append(logprob + self.ending)
        self.ending = 0
        self.stopped = bool(self.enough and self.enough(self.tokens))

    def guess(self, most: int) -> Guess:
        if self.dictated is None:
            return look_up([*self.earlier, *self.tokens], most)
        return Guess(CERTAIN, self.dictated[:most])

    def skip_ahead(self, now: float, most: int) -> None:
        """Writes what its guide forces, to be decoded in one batch. A trace needs a state for each token."""
        if not self.guide or self.stopped:
            return
        forced, before = [] if self.traced else self.guide.forced(most - len(self.tokens)), len(self.tokens)
        for token in takewhile(lambda _: not self.stopped, forced):
            self.write(token, 0.0, now)
        self.n_forced = len(self.tokens) - before
        self.stopped |= self.guide.is_done and not self.traced


class Batcher:
    def __init__(self, context: Context, most_running: int) -> None:
        self._context, self._most_running = context, most_running
        self._slots = Slots(context)
        self._waiting: deque[Sequence] = deque()
        self._running: list[Sequence] = []  # oldest first
        self._steps = 0
        self._guesses = context.keeps_order  # only while the model's memory can forget a wrong guess
        self._fitting = float(most_running)  # sequences. It falls when the cache runs out, and rises slowly

    @property
    def is_empty(self) -> bool:
        return not (self._waiting or self._running)

    def add(self, sequence: Sequence) -> None:
        if self.is_empty:
            self._fitting = self._most_running
        self._waiting.append(sequence)

    def remove(self, sequence: Sequence) -> None:
        if sequence in self._waiting:
            self._waiting.remove(sequence)
        else:
            self._running.remove(sequence)
            if sequence.every:  # nothing will reuse its cells, and each that is held slows attention
                self._slots.clear(sequence.slot)
            self._slots.release(sequence.slot)
            self._fitting = min(self._fitting + 1 / self._fitting, self._most_running)

    def step(self) -> list[Sequence]:
        """Decodes one batch, and returns the sequences that ended."""
        start = time.perf_counter()
        self._admit()
        if not self._running:
            return []
        while (outputs := self._decode(plan := self._plan())) is None:
            self._make_room()
        self._steps += 1
        for sequence, chunk in plan.items():
            sequence.last_step = self._steps
            self._slots.extend(chunk.slot, [*chunk.tokens, *chunk.guessed], sequence.depth)

        ended, now = [], time.perf_counter()
        for sequence, output in zip((s for s in plan if plan[s].output or s.every), outputs, strict=True):
            if plan[sequence].layers and not plan[sequence].guessed:
                sequence.states.extend(output.states)
            if not plan[sequence].output:
                continue
            if sequence.keeps_logits:
                sequence.logits = self._context.logits(output.row)
            if plan[sequence].guessed:
                self._write_while_guessed(sequence, output, now)
            elif not sequence.is_over:
                self._write(sequence, output.row, now)
            if sequence.is_over:
                self.remove(sequence)
                ended.append(sequence)
        per_token = (time.perf_counter() - start) / sum(len(chunk.tokens) for chunk in plan.values())
        for sequence, chunk in plan.items():
            sequence.seconds += per_token * len(chunk.tokens)
        return ended

    def _decode(self, plan: dict[Sequence, Chunk]) -> list[Output] | None:
        depths = [sequence.depth for sequence in plan]
        if not self._context.keeps_order:  # the graph also moves the recurrent states of the other slots
            depths += [held[-1] for held in self._slots.depths if held]
        chunks = list(plan.values())
        outputs = self._context.decode(chunks, max(depths))
        if outputs is None and chunks[0].show:
            self._slots.rewind(chunks[0].slot, chunks[0].position)
        return outputs

    def _write_while_guessed(self, sequence: Sequence, output: Output, now: float) -> None:
        """Samples each token in the usual way. If it was guessed, the next one's logits are there."""
        tokens, held, first = sequence.tokens, self._slots.held[sequence.slot], len(sequence.tokens)
        while not sequence.is_over and tokens[first:] == held[first : len(tokens)]:
            if sequence.traced and sequence.layers:
                sequence.states.append(output.states[len(tokens) - first])
            self._write(sequence, output.row + len(tokens) - first, now)
        if (right := common_length(held, tokens)) < len(held):
            self._slots.rewind(sequence.slot, right)
            self._guesses &= bool(self._slots.held[sequence.slot])

    def _write(self, sequence: Sequence, row: int, now: float) -> None:
        if sequence.dictated is None:
            token: int | None = self._sample(sequence, row)
        else:
            token = sequence.dictated.pop(0) if sequence.dictated else None
        if token is None or self._context.ends_turn(token):
            sequence.stopped = True
            sequence.ending += self._context.logprob(row, token) if token and sequence.guide else 0
            return
        logprob = own = self._context.logprob(row, token)
        if sequence.guide and len(alike := sequence.guide.alike(token)) > 1:
            logits = self._context.logits(row)
            own = min(logprob + float(np.logaddexp.reduce(logits[alike]) - logits[token]), 0)
        sequence.write(token, own, now)
        sequence.ending = logprob - own
        sequence.skip_ahead(now, sequence.limit)

    def _sample(self, sequence: Sequence, row: int) -> int:
        sampler, own = sequence.sampler, self._context.logits(row)
        if sampler.n_alternatives:
            best = np.argsort(own)[: -sampler.n_alternatives - 1 : -1].tolist()
            sequence.alternatives[len(sequence.tokens)] = {t: self._context.logprob(row, t) for t in best}
        logits = sampler.steered(own, sequence.tokens, sequence.n_prompt or sequence.n_given)
        token = sampler.among(logits)
        if not sequence.guide or sequence.guide.takes(token):
            return token
        return sequence.guide.instead(token, partial(sampler.among, logits))

    def _backlog(self, sequence: Sequence) -> int:
        return len(sequence.tokens) - len(self._slots.held[sequence.slot])

    def _is_reading(self, sequence: Sequence) -> bool:
        return self._backlog(sequence) > 1 + sequence.n_forced

    def _admit(self) -> None:
        while self._waiting and len(self._running) < int(self._fitting):
            if sum(map(self._backlog, self._running)) >= self._context.batch_size:
                return
            sequence = self._next_in_line()
            if sequence.every:
                sequence.states.clear()  # it may have been sent back part of the way through
            elif self._prefix_is_coming(sequence):
                return
            sequence.slot = self._slots.take([] if sequence.every else sequence.tokens, sequence.depth)
            if sequence.reused is None:
                sequence.reused = len(self._slots.held[sequence.slot])
            self._waiting.remove(sequence)
            self._running.append(sequence)

    def _next_in_line(self) -> Sequence:
        """With too few slots for all, the sequence that can reuse most of the next idle slot's tokens."""
        if len(self._waiting) <= int(self._fitting) - len(self._running):
            return self._waiting[0]
        held = self._slots.held[self._slots.cheapest(self._slots.idle)]
        return max(self._waiting, key=lambda sequence: common_length(held, sequence.tokens))

    def _prefix_is_coming(self, sequence: Sequence) -> bool:
        if not self._context.keeps_order:  # a recurrent state cannot be shared from part of the way
            return False
        deep_enough = (other for other in self._running if other.depth >= sequence.depth)
        prefilling = (other.tokens for other in deep_enough if self._is_reading(other))
        coming = max((common_length(tokens, sequence.tokens[:-1]) for tokens in prefilling), default=0)
        return coming >= self._slots.best_prefix(sequence.tokens, sequence.depth)[0] + WORTH_WAITING

    def _plan(self) -> dict[Sequence, Chunk]:
        """Those that have waited longest go first; among equals, a draft's one token before a prompt.

        Prompts and drafts take turns. In a mixed batch, llama.cpp has each token scan every sequence's cells.
        """
        due = sorted(self._running, key=lambda s: (s.last_step, self._is_reading(s)))
        due = [sequence for sequence in due if self._is_reading(sequence) == self._is_reading(due[0])]
        plan, room = dict[Sequence, Chunk](), min(self._context.batch_size, sum(map(self._backlog, due)))
        if not (guessed := self._guessed(due, room)):
            room = room - room % self._context.tile or room
        for sequence in due:
            if not room:
                break
            start = len(self._slots.held[sequence.slot])
            tokens = sequence.tokens[start : start + room]
            if sequence.pieces:  # a piece of an image is a batch of its own
                if show := sequence.pieces.get(tokens[0]):
                    whole = list(takewhile(tokens[0].__eq__, sequence.tokens[start:]))
                    return plan or {sequence: Chunk(sequence.slot, start, whole, False, show=show)}
                tokens = list(takewhile(lambda token: token >= 0, tokens))
            output = start + len(tokens) == len(sequence.tokens)
            is_read = sequence.every or (output and (sequence.traced or not sequence.states))
            layers = sequence.layers if is_read else ()
            plan[sequence] = Chunk(
                sequence.slot, start, tokens, output, layers, None, sequence.every, guessed.get(sequence, ())
            )
            if layers and not self._context.keeps_order:  # alone, its rows cannot be confused
                return {sequence: plan[sequence]}
            room -= len(tokens)
        return plan

    def _guessed(self, due: list[Sequence], n_known: int) -> dict[Sequence, tuple[int, ...]]:
        tile, most = self._context.tile, self._context.batch_size
        if (n_known >= FULL_BATCH and not n_known % tile) or not self._guesses or self._is_reading(due[0]):
            return {}
        writing = [s for s in due if s.n_given < len(s.tokens) < s.limit and not s.pieces]
        guesses = [s.guess(min(s.limit - len(s.tokens), LARGEST) - 1) for s in writing]
        return {s: part for s, part in zip(writing, fill(guesses, n_known, tile, most), strict=True) if part}

    def _make_room(self) -> None:
        """Grows the cache within its room; else drops an idle prefix; else sends the youngest back."""
        if self._context.grow(is_needed=False) or self._slots.evict():
            return
        if len(self._running) == 1:
            if self._context.grow(is_needed=True):
                return
            raise HiveError(
                f"the KV cache has no room for one sequence of {len(self._running[0].tokens)} tokens"
            )
        youngest = self._running[-1]
        self.remove(youngest)
        self._waiting.appendleft(youngest)
        self._fitting = len(self._running)
