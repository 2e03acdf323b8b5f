"""Which tokens the KV cache holds for each slot, so that no prefix is computed twice.

A released slot keeps its tokens until its room is needed. That is how a repair finds its draft.
Each token has a depth, the layers that were computed for it, and is reused only where that is enough.
"""

from bisect import bisect_right
from collections import Counter
from itertools import compress, count
from operator import ne, neg

from hive.engine.context import SPARE_SLOTS, Context
from hive.models.llama import api

OPENING = 16  # tokens; prompts that have these in common probably share far more


def common_length(a: list[int], b: list[int]) -> int:
    return next(compress(count(), map(ne, a, b)), min(len(a), len(b)))


class Slots:
    def __init__(self, context: Context) -> None:
        self._context, n_slots = context, context.n_slots
        self.held: list[list[int]] = [[] for _ in range(n_slots)]
        self.depths: list[list[int]] = [[] for _ in range(n_slots)]  # of each token held; they never rise
        self.idle = list(range(n_slots))  # the longest idle comes first

    def best_prefix(self, tokens: list[int], depth: int) -> tuple[int, int]:
        """The longest start of `tokens` that can be reused, and the slot that holds it."""
        return max((self._reusable(slot, tokens, depth), slot) for slot in range(len(self.held)))

    def _reusable(self, slot: int, tokens: list[int], depth: int) -> int:
        held = self.held[slot]
        length = common_length(held, tokens[:-1])  # the last token is always decoded, for its output
        length = bisect_right(self.depths[slot], -depth, hi=length, key=neg)
        # A recurrent state, or a sliding window that has moved on, cannot go back to an earlier position.
        return (
            length
            if length == len(held) or api.llama_memory_seq_pos_min(self._context.memory, slot) == 0
            else 0
        )

    def take(self, tokens: list[int], depth: int) -> int:
        """An idle slot, now holding as much of `tokens` as any slot did."""
        length, source = self.best_prefix(tokens, depth)
        extends = source in self.idle and 0 < length == len(self.held[source])
        slot = source if extends else self.cheapest(self.idle)
        self.idle.remove(slot)
        if slot != source and length:  # all of it, since some kinds of memory abort on a copy of a part
            self.clear(slot)
            api.llama_memory_seq_cp(self._context.memory, source, slot, -1, -1)
            self.held[slot], self.depths[slot] = list(self.held[source]), list(self.depths[source])
        if length < len(self.held[slot]):
            self.rewind(slot, length)
        return slot

    def cheapest(self, slots: list[int]) -> int:
        """The longest idle, sparing the latest few that alone hold an opening, such as examples."""
        holders = Counter(tuple(held[:OPENING]) for held in self.held)
        sole = [slot for slot in slots if self.held[slot] and holders[tuple(self.held[slot][:OPENING])] == 1]
        return next((slot for slot in slots if slot not in sole[-SPARE_SLOTS:]), slots[0])

    def rewind(self, slot: int, length: int) -> None:
        """Keeps the first `length` tokens; or none, where the model's memory cannot go back that far."""
        if length and api.llama_memory_seq_rm(self._context.memory, slot, length, -1):
            del self.held[slot][length:], self.depths[slot][length:]
        else:
            self.clear(slot)

    def extend(self, slot: int, tokens: list[int], depth: int) -> None:
        self.held[slot] += tokens
        self.depths[slot] += [depth] * len(tokens)

    def release(self, slot: int) -> None:
        self.idle.append(slot)

    def clear(self, slot: int) -> None:
        api.llama_memory_seq_rm(self._context.memory, slot, -1, -1)
        self.held[slot], self.depths[slot] = [], []

    def evict(self) -> bool:
        """Frees the cells of an idle slot, if one has any."""
        if filled := [slot for slot in self.idle if self.held[slot]]:
            self.clear(self.cheapest(filled))
        return bool(filled)
