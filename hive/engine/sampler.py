"""Picks tokens with llama.cpp's samplers."""

import ctypes
import weakref

import numpy as np
from numpy.typing import NDArray

from hive.models.llama import api

CANDIDATE = np.dtype([("id", np.int32), ("logit", np.float32), ("p", np.float32)])


class Sampler:
    """Greedy at temperature 0; above it, llama.cpp's default chain."""

    def __init__(self, temperature: float, seed: int, top_p: float | None = None) -> None:
        self.is_greedy = not temperature
        self.chain = api.llama_sampler_chain_init(api.llama_sampler_chain_default_params())
        weakref.finalize(self, api.llama_sampler_free, self.chain).atexit = False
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

    def among(self, logits: NDArray[np.float32], allowed: NDArray[np.intp]) -> int:
        candidates = np.zeros(len(allowed), CANDIDATE)
        candidates["id"], candidates["logit"] = allowed, logits[allowed]
        data = candidates.ctypes.data_as(api.llama_token_data_p)
        array = api.llama_token_data_array(data, len(candidates), -1, False)
        api.llama_sampler_apply(self.chain, ctypes.byref(array))  # which reorders the candidates
        return int(candidates["id"][array.selected])
