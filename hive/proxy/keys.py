"""Whose a request is, and whether the upstream has lately accepted its key. Only digests of keys are kept."""

import asyncio
import hashlib
import math
import re
from collections import OrderedDict
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import time
from typing import NamedTuple

ACCEPTED_SECONDS = 300
MOST_KEYS = 4096  # the least lately used go first
MOST_WAITING = 64  # calls that wait for their owners to be worked out
SCRYPT = {"n": 2**14, "r": 8, "p": 1, "dklen": 16}  # a store names its owners by these
CREDENTIAL = re.compile(rb"auth|(?<!idempotency-)key|token|secret")
ACCOUNT = re.compile(rb"organization|project|cookie")  # part of a key, but never all of one


class Key(NamedTuple):
    """Digests of all of a request's credentials, and of its bearer key alone."""

    whole: bytes
    bearer: bytes | None


@dataclass
class _Known:
    accepted: float = -math.inf  # when the last call that the upstream accepted was sent
    refused: float = -math.inf
    owner: asyncio.Future[str] | None = None

    @property
    def is_accepted(self) -> bool:
        # The wall clock, since the monotonic one stands still while the machine sleeps.
        return self.refused < self.accepted and 0 <= time() - self.accepted < ACCEPTED_SECONDS

    @property
    def name(self) -> str | None:
        return self.owner.result() if self.owner and self.owner.done() else None


class Keys:
    def __init__(self, salt: bytes) -> None:
        self._salt, self._waiting = salt, 0
        self._known: OrderedDict[Key, _Known] = OrderedDict()
        self._thread = ThreadPoolExecutor(1, "hive-keys")

    def key_of(self, query: str, headers: Iterable[tuple[bytes, bytes]]) -> Key:
        """Where no header is named as a credential, any might be one, so all of them count."""
        given = sorted(((name.lower(), value) for name, value in headers), key=lambda pair: pair[0])
        if any(CREDENTIAL.search(name) for name, _ in given):
            own = [pair for pair in given if CREDENTIAL.search(pair[0]) or ACCOUNT.search(pair[0])]
        else:
            own = [pair for pair in given if pair[0] != b"content-length"]
        bearer = None
        match [value.split(None, 1) for name, value in own if name == b"authorization"]:
            case [[scheme, key]] if scheme.lower() == b"bearer":
                bearer = self._digest(key)
        return Key(self._digest(ascii((query, own)).encode()), bearer)

    def standing(self, key: Key) -> tuple[str | None, bool]:
        """Its owner, once the upstream has accepted it, and whether hive may answer it now."""
        if (known := self._known.get(key)) is None:
            return None, False
        self._known.move_to_end(key)
        return known.name, known.is_accepted

    def accept(self, key: Key, sent: float) -> None:
        """The upstream has answered a call that was sent at that time. A refusal since then stands."""
        known = self._entry(key)
        known.accepted = max(known.accepted, sent) if known.is_accepted else sent

    def refuse(self, key: Key) -> None:
        if known := self._known.get(key):  # so that wrong keys cannot crowd out the right ones
            known.refused = time()

    async def owner_of(self, key: Key) -> str | None:
        """Of a key that has been accepted. It is slow the first time, so that a store gives no key away."""
        if (known := self._known.get(key)) is None or self._waiting >= MOST_WAITING:
            return None
        if known.owner is None:
            known.owner = asyncio.wrap_future(self._thread.submit(self._stretched, key.whole))
        self._waiting += 1
        try:
            return await asyncio.shield(known.owner)
        finally:
            self._waiting -= 1

    async def owners_of(self, bearer: str) -> set[str]:
        """The owners, lately accepted, whose `Authorization` had this key."""
        digest = self._digest(bearer.encode(errors="surrogateescape"))
        own = (known for key, known in self._known.items() if key.bearer == digest and known.is_accepted)
        return {known.name for known in own if known.name}

    def _entry(self, key: Key) -> _Known:
        if key not in self._known and len(self._known) >= MOST_KEYS:
            self._known.popitem(last=False)
        return self._known.setdefault(key, _Known())

    def _digest(self, secret: bytes) -> bytes:
        return hashlib.blake2b(secret, key=self._salt, digest_size=32).digest()

    def _stretched(self, digest: bytes) -> str:
        return hashlib.scrypt(digest, salt=self._salt, **SCRYPT).hex()
