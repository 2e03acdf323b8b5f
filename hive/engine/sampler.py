"""Picks tokens with llama.cpp's samplers."""

import ctypes
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hive.models.llama import api

CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])
DEFAULTS = {"top_k": 40, "top_p": 0.95, "min_p": 0.05, "typical_p": 1, "repeat_last_n": 64}  # llama.cpp's

Logits = NDArray[np.float32]


class Sampler:
    """Greedy at temperature 0; above it, llama.cpp's default chain."""

    def __init__(self, temperature: float, seed: int, more: Mapping[str, Any] | None = None) -> None:
        self._is_greedy, self._more = not temperature, (more := {**DEFAULTS, **(more or {})})
        self.n_alternatives: int = more.get("top_logprobs", 0)
        self._chain = api.llama_sampler_chain_init(api.llama_sampler_chain_default_params())
        weakref.finalize(self, api.llama_sampler_free, self._chain).atexit = False
        if temperature:
            stages = [
                api.llama_sampler_init_top_k(more["top_k"]),
                api.llama_sampler_init_typical(more["typical_p"], 1),
                api.llama_sampler_init_top_p(more["top_p"], 1),
                api.llama_sampler_init_min_p(more["min_p"], 1),
                api.llama_sampler_init_temp(temperature),
                api.llama_sampler_init_dist(seed),
            ]
            for stage in stages:
                api.llama_sampler_chain_add(self._chain, stage)

    def steered(self, logits: Logits, tokens: list[int], n_prompt: int) -> Logits:
        """Adds any biases and penalties in place. Give it a copy, since confidence reads the model's own."""
        more = self._more
        if biases := more.get("logit_bias"):
            logits[list(biases)] += list(biases.values())
        if (penalty := more.get("repeat_penalty")) and (last := more["repeat_last_n"]):
            seen = list({token for token in (tokens[-last:] if last > 0 else tokens) if token >= 0})
            logits[seen] *= np.where(logits[seen] > 0, 1 / penalty, penalty)
        presence, frequency = more.get("presence_penalty", 0), more.get("frequency_penalty", 0)
        if (presence or frequency) and tokens[n_prompt:]:
            written, counts = np.unique(tokens[n_prompt:], return_counts=True)
            logits[written] -= presence + frequency * counts
        return logits

    def among(self, logits: Logits, allowed: NDArray[np.intp] | None = None) -> int:
        """Picks one of the allowed tokens, or of all tokens."""
        if self._is_greedy:
            return int(logits.argmax() if allowed is None else allowed[logits[allowed].argmax()])
        candidates = np.zeros(len(logits if allowed is None else allowed), CANDIDATE)
        candidates["id"] = np.arange(len(logits)) if allowed is None else allowed
        candidates["logit"] = logits if allowed is None else logits[allowed]
        data = candidates.ctypes.data_as(api.llama_token_data_p)
        array = api.llama_token_data_array(data, len(candidates), -1, False)
        api.llama_sampler_apply(self._chain, ctypes.byref(array))  # which reorders the candidates
        return int(candidates["id"][array.selected])
