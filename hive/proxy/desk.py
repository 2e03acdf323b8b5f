"""Hands each call to its job, and finds new jobs among the others."""

from typing import Protocol

from hive.proxy.records import Call, Reply


class Ticket(Protocol):
    """One call, from its arrival to its answer."""

    local: Reply | None  # hive's own answer. With none, the call goes upstream

    def settle(self, reply: Reply) -> None:
        """With the upstream's answer, if it gave one. It returns at once, and never raises."""


class Desk(Protocol):
    async def __aenter__(self) -> "Desk": ...

    async def __aexit__(self, *_: object) -> None: ...

    async def take(self, owner: str, call: Call, may_answer: bool) -> Ticket:
        """It never raises. `may_answer` only if the upstream has lately accepted the owner's key."""

    def refer(self, owner: str, reply_id: str) -> None:
        """A request has named an earlier reply. The upstream would not know one of hive's."""
