"""Which tokens the KV cache holds for each slot, so that no prefix is computed twice.

A released slot keeps its tokens until its room is needed. That is how a repair finds its draft.
"""

from typing import Any

from hive.models.llama import api


def common_length(a: list[int], b: list[int]) -> int:
    return next((n for n, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


class Slots:
    def __init__(self, memory: Any, count: int) -> None:
        self._memory = memory
        self.held: list[list[int]] = [[] for _ in range(count)]
        self.idle = list(range(count))  # the longest idle comes first

    def best_prefix(self, tokens: list[int]) -> tuple[int, int]:
        """The longest start of `tokens` that can be reused, and the slot that holds it."""
        return max((self._reusable(slot, tokens), slot) for slot in range(len(self.held)))

    def _reusable(self, slot: int, tokens: list[int]) -> int:
        held = self.held[slot]
        length = common_length(held, tokens[:-1])  # the last token is always decoded, for its output
        # A recurrent state, or a sliding window that has moved on, cannot go back to an earlier position.
        return length if length == len(held) or api.llama_memory_seq_pos_min(self._memory, slot) == 0 else 0

    def take(self, tokens: list[int]) -> int:
        """An idle slot, now holding as much of `tokens` as any slot did."""
        length, source = self.best_prefix(tokens)
        extends = source in self.idle and 0 < length == len(self.held[source])
        slot = source if extends else self.idle[0]
        self.idle.remove(slot)
        if slot == source and length:
            if not extends:
                api.llama_memory_seq_rm(self._memory, slot, length, -1)
        else:
            self.clear(slot)
            if length:
                api.llama_memory_seq_cp(self._memory, source, slot, 0, length)
        self.held[slot] = tokens[:length]
        return slot

    def release(self, slot: int) -> None:
        self.idle.append(slot)

    def clear(self, slot: int) -> None:
        api.llama_memory_seq_rm(self._memory, slot, -1, -1)
        self.held[slot] = []

    def evict(self) -> bool:
        """Frees the cells of the longest idle slot that has any."""
        slot = next((slot for slot in self.idle if self.held[slot]), None)
        if slot is not None:
            self.clear(slot)
        return slot is not None
