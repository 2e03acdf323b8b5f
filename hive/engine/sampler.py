"""Picks tokens with llama.cpp's samplers, within a grammar if there is one."""

import ctypes
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hive.models.llama import api

CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Sampler:
    """Greedy at temperature 0; above it, llama.cpp's default chain."""

    def __init__(self, temperature: float, seed: int, top_p: float | None = None) -> None:
        self.chain = self._own(api.llama_sampler_chain_init(api.llama_sampler_chain_default_params()))
        self._grammar: Any = None
        if temperature:
            stages = [
                api.llama_sampler_init_top_k(40),
                api.llama_sampler_init_top_p(0.95 if top_p is None else top_p, 1),
                api.llama_sampler_init_min_p(0.05, 1),
                api.llama_sampler_init_temp(temperature),
                api.llama_sampler_init_dist(seed),
            ]
        else:
            stages = [api.llama_sampler_init_greedy()]
        for stage in stages:
            api.llama_sampler_chain_add(self.chain, stage)

    def hold_to(self, grammar: str, vocab: Any, written: list[int]) -> None:
        """A grammar that llama.cpp cannot read, or that `written` has left, is not used."""
        made = api.llama_sampler_init_grammar(vocab, grammar.encode(), b"root")
        self._grammar = self._own(made) if made else None
        for token in written:
            if self._grammar and not self._accept(token):
                self._grammar = None

    def conform(self, token: int, logits: Callable[[], NDArray[np.float32]]) -> int:
        """`token` if the grammar allows it. Only if not is the whole vocabulary tried, which is slow."""
        if not self._grammar or self._accept(token):
            return token
        scores = logits()
        candidates = _candidates(np.arange(len(scores)), scores)
        _apply(self._grammar, candidates)
        allowed = candidates[np.isfinite(candidates["logit"])]
        if len(allowed) and self._accept(other := int(allowed["id"][_apply(self.chain, allowed)])):
            return other
        self._grammar = None  # the vocabulary cannot spell what it needs
        return token

    def _accept(self, token: int) -> bool:
        """Asks first, because giving a grammar a token that it forbids aborts the process."""
        _apply(self._grammar, candidate := _candidates(np.array([token]), np.zeros(1, np.float32)))
        if allowed := bool(np.isfinite(candidate["logit"][0])):
            api.llama_sampler_accept(self._grammar, token)
        return allowed

    def _own(self, sampler: Any) -> Any:
        weakref.finalize(self, api.llama_sampler_free, sampler).atexit = False
        return sampler


def _candidates(tokens: NDArray[Any], logits: NDArray[np.float32]) -> NDArray[Any]:
    candidates = np.zeros(len(tokens), CANDIDATE)
    candidates["id"], candidates["logit"] = tokens, logits
    return candidates


def _apply(sampler: Any, candidates: NDArray[Any]) -> int:
    """Changes and reorders `candidates` in place, and returns the place of the one selected."""
    data = candidates.ctypes.data_as(api.llama_token_data_p)
    array = api.llama_token_data_array(data, len(candidates), -1, False)
    api.llama_sampler_apply(sampler, ctypes.byref(array))
    return int(array.selected)
