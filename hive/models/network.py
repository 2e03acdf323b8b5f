"""Runs an encoder's graph on ONNX Runtime: windows of tokens in, and their states out."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from hive.core.errors import HiveError, brief

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or the import alone would report to Microsoft
import onnxruntime

onnxruntime.disable_telemetry_events()  # in case the host imported it first

BATCH = 256  # tokens, with their padding; a larger batch spills out of the processor's cache
UNSEEN = np.float32(-1e9)

T = TypeVar("T")
States = NDArray[np.float32]


class Network:
    """Safe from many threads, of which at most `threads` compute at once.

    Each batch runs on one thread. So none waits for another or spins, and none outlives a call.
    """

    def __init__(self, graph: Path, words: Path, heads: int, threads: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        options.enable_mem_pattern = False  # it would keep a plan for every shape of batch
        options.add_session_config_entry(
            "session.x64quantprecision", "1"
        )  # without VNNI, sums would saturate
        with _running():
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        self._words = np.asarray(np.load(words, mmap_mode="r"))
        self._layers = [output.name for output in self._session.get_outputs()]
        self._heads, self._threads, self._turns = heads, threads, threading.Semaphore(threads)

    def read(
        self, windows: Sequence[list[int]], layers: Sequence[int], keep: Callable[[States], T]
    ) -> list[T]:
        """What `keep` makes of each window's states, which are [tokens, layers, width]."""

        def run(places: list[int]) -> dict[int, T]:
            states = self._states([windows[place] for place in places], layers)
            return dict(zip(places, map(keep, states), strict=True))

        batches = list(_batches([len(window) for window in windows]))
        if min(self._threads, len(batches)) > 1:
            with ThreadPoolExecutor(self._threads) as pool:
                parts = list(pool.map(run, batches))
        else:
            parts = list(map(run, batches))
        kept = {place: value for part in parts for place, value in part.items()}
        return [kept[place] for place in range(len(windows))]

    def _states(self, windows: list[list[int]], layers: Sequence[int]) -> list[States]:
        """graph.py describes the inputs."""
        lengths, heads = np.array([len(window) for window in windows]), np.arange(self._heads)
        is_token = np.arange(longest := lengths.max()) < lengths[:, None]
        texts, positions = is_token.nonzero()
        tokens = is_token.cumsum().reshape(is_token.shape) - 1  # padding repeats its text's last token
        names = [self._layers[layer] for layer in layers]
        with self._turns, _running():
            inputs = {
                "words": self._words[list(chain.from_iterable(windows))],
                "positions": positions,
                "spread": tokens[:, None] * 3 * len(heads) + heads[:, None],
                "packed": (texts[:, None] * len(heads) + heads) * longest + positions[:, None],
                "mask": (UNSEEN * ~is_token)[:, None, None],
            }
            states = np.stack(self._session.run(names, inputs), 1)
        return [states[end - length : end] for end, length in zip(lengths.cumsum(), lengths, strict=True)]


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    """The places of windows of like length."""
    order, start = sorted(range(len(lengths)), key=lambda place: -lengths[place]), 0
    while start < len(order):
        end = start + max(BATCH // lengths[order[start]], 1)
        yield order[start:end]
        start = end


@contextmanager
def _running() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no base class
        raise HiveError(
            f"the encoder cannot run ({brief(str(error))}). Check that its config, tokenizer and weights "
            "belong together."
        ) from error
