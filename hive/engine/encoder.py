"""An encoder as a tier, so that the texts of many tasks are embedded together. It writes nothing."""

import time
from dataclasses import dataclass
from typing import Any

from hive.core.fingerprint import Fingerprint
from hive.core.records import Draft, Request, Usage
from hive.models.embedder import Embedder


@dataclass
class EncoderTier:
    embedder: Embedder
    rewinds: bool = False
    scores: bool = False

    def __post_init__(self) -> None:
        self.name = self.embedder.model.spec
        self._waiting: list[Request] = []

    def describe(self) -> dict[str, Any]:
        return self.embedder.model.describe() | {"device": "CPU"}

    def fingerprint(self) -> Fingerprint:
        return self.embedder.fingerprint

    def sees(self) -> bool:
        return False

    def submit(self, request: Request) -> None:
        self._waiting.append(request)

    def step(self) -> list[tuple[Request, Draft | Exception]]:
        """A draft's `states` are its text's vector."""
        requests, self._waiting, start = self._waiting, [], time.perf_counter()
        vectors = self.embedder.embed([str(request.prompt) for request in requests])
        usage = Usage(seconds=(time.perf_counter() - start) / len(requests))
        return [(r, Draft("", usage=usage, states=v)) for r, v in zip(requests, vectors, strict=True)]

    def cancel(self, request: Request) -> None:
        self._waiting.remove(request)

    def interrupt(self) -> None:
        pass

    def close(self) -> None:
        self._waiting = []
