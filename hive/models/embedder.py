"""A BERT-type encoder: texts in, and vectors of length 1 out."""

import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hive.core.errors import HiveError
from hive.core.fingerprint import Fingerprint, wording_of
from hive.core.interfaces import Progress
from hive.core.settings import DEFAULT_ENCODER
from hive.models import cache, hub, machine
from hive.models.bert import Bert
from hive.models.checkpoint import (
    MODULES,
    SENTENCES,
    encoder_config,
    old_recipe,
    plain_tokenizer,
    positions_of,
    recipe_of,
    weight_files,
)
from hive.models.tokens import Tokens, tokenizer_of

MOST_TOKENS = 512  # of a window
BATCH = 256  # tokens; a larger batch spills out of the processor's cache
TEXTS_AT_ONCE = 1024  # whose tokens are held, and sorted into batches
POOLED = {"mean": slice(None), "cls": slice(1), "last": slice(-1, None)}  # the tokens whose states are summed


States = NDArray[np.float32]


class Checkpoint(NamedTuple):
    spec: str
    sha256: str

    def describe(self) -> dict[str, Any]:
        return {"spec": self.spec, "architecture": "bert", "type": "int8", "sha256": self.sha256}


class TokenStates(NamedTuple):
    offsets: NDArray[np.int64]  # [tokens, 2], where each starts and ends in the text
    states: States  # [tokens, layers, width]


class Embedder:
    """Safe from many threads, of which at most `threads` compute at once."""

    def __init__(
        self,
        spec: str | os.PathLike[str],
        threads: int | None = None,
        progress: Progress | None = None,
        is_old: bool = False,
    ) -> None:
        """`is_old` has it follow `old_recipe`, for a routine that was learnt so."""
        folder = _find(spec := os.fspath(spec), progress or (lambda *_: None), is_old)
        config, self.recipe = encoder_config(folder), (old_recipe if is_old else recipe_of)(folder)
        known = _identity(folder)
        self.model, self.width = Checkpoint(spec, known["sha256"]), int(config["hidden_size"])
        wording = wording_of(None if is_old else (self.recipe, known["sha256"]))
        self.fingerprint = Fingerprint(
            spec,
            "bert",
            known["quantisation"],
            config["num_hidden_layers"],
            self.width,
            known["samples"],
            wording,
        )
        most = min(self.recipe.most_tokens, positions_of(config), MOST_TOKENS)
        self._tokens = Tokens(tokenizer_of(plain_tokenizer(folder)), self.recipe, most)
        self._bert, self._threads = Bert(folder, config), threads or machine.cores()
        self._turns = threading.Semaphore(self._threads)

    def embed(self, texts: Sequence[str], window: int | None = None, windows: int = 1) -> NDArray[np.float32]:
        """Reads up to `windows` consecutive windows of each text, of `window` tokens or the recipe's most.

        A text's vector is the mean of its windows' vectors, weighted by their tokens.
        """
        vectors, pooled = np.empty((len(texts), self.width), np.float32), POOLED[self.recipe.pooling]
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            cut = [
                self._tokens.windows(text, window, windows) for text in texts[start : start + TEXTS_AT_ONCE]
            ]
            every = list(chain.from_iterable(cut))
            sums = np.array(self._read(every, [-1], lambda states: states[pooled, 0].sum(0)))
            weighted = _unit(sums) * np.array([[len(tokens)] for tokens in every], np.float32)
            firsts = np.cumsum([0, *map(len, cut[:-1])])
            vectors[start : start + len(cut)] = _unit(np.add.reduceat(weighted, firsts))
        return vectors

    def states(self, texts: Sequence[str], layers: Sequence[int]) -> list[TokenStates]:
        """Of each whole text's own tokens, after those layers. The first is 0, and the last is also -1."""
        located, own = [self._tokens.located(text) for text in texts], slice(len(self._tokens.opening), -1)
        every = [window for windows, _ in located for window in windows]
        states = iter(self._read(every, layers, lambda states: states[own]))
        return [
            TokenStates(
                np.array(spans, np.int64).reshape(-1, 2), np.concatenate([*islice(states, len(windows))])
            )
            for windows, spans in located
        ]

    def capacity(self, window: int | None = None, windows: int = 1) -> int:
        """The length in tokens of the longest text that `embed` reads whole."""
        return self._tokens.capacity(window, windows)

    def lengths(self, texts: Sequence[str], most: int) -> NDArray[np.int64]:
        """In tokens, up to `most` + 1. With the `capacity` as `most`, those above it are cut."""
        return np.array([self._tokens.length(text, most) for text in texts], np.int64)

    def _read(
        self, windows: list[list[int]], layers: Sequence[int], keep: Callable[[States], States]
    ) -> list[States]:
        """What `keep` makes of each window's states, which are [tokens, layers, width].

        Each batch runs on one thread. So no thread waits for another or spins, and none outlives the call.
        """
        kept = dict[int, States]()

        def run(places: list[int]) -> None:
            with self._turns:
                states = self._bert.states([windows[place] for place in places], layers)
            kept.update(zip(places, map(keep, states), strict=True))

        batches = list(_batches([len(window) for window in windows]))
        if min(self._threads, len(batches)) > 1:
            with ThreadPoolExecutor(self._threads) as pool:
                list(pool.map(run, batches))
        else:
            for batch in batches:
                run(batch)
        return [kept[place] for place in range(len(windows))]


def _batches(lengths: list[int]) -> Iterator[list[int]]:
    """The places of the windows in each, with those of one length together."""
    batch, tokens = list[int](), 0
    for place in sorted(range(len(lengths)), key=lambda place: -lengths[place]):
        if batch and tokens + lengths[place] > BATCH:
            yield batch
            batch, tokens = [], 0
        batch.append(place)
        tokens += lengths[place]
    if batch:
        yield batch


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True))


def _find(spec: str, progress: Progress, is_old: bool) -> Path:
    if spec.startswith("hf:"):
        found = hub.find(repo := spec.removeprefix("hf:"), "", progress, encoder_config)
        # An earlier hive did not download all of a recipe. The default's has nothing more to say.
        lacks_recipe = (found / SENTENCES).exists() and not (found / MODULES).exists()
        if lacks_recipe and not is_old and spec != DEFAULT_ENCODER and found.is_relative_to(cache.folder()):
            hub.download_side_files(repo)
    else:
        found = Path(spec).expanduser().absolute()
    if not (found / "config.json").is_file():
        raise HiveError(f"there is no encoder at {spec}. Name a folder of safetensors, or hf:org/repo.")
    return found


def _identity(folder: Path) -> dict[str, str]:
    """It is worked out once."""

    def computed() -> str:
        from hive.models.identity import identity  # slow to import

        return json.dumps(identity(folder))

    files = [*weight_files(folder), folder / "config.json", *folder.glob("tokenizer.json")]
    return dict(json.loads(cache.remember(f"{cache.stamp(files)}.identity", computed)))
