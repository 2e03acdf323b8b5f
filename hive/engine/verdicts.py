"""Gates whose heads run in another hive, behind its verdict route."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from hive.core.errors import EndpointFault, HiveError
from hive.core.fingerprint import Fingerprint
from hive.core.interfaces import Steps, elsewhere
from hive.core.records import Draft, Finding, Message, Request, Score
from hive.core.settings import KEY_VARIABLE, Settings
from hive.core.task import Task
from hive.engine.endpoint import Connection


def remote_gates(settings: Settings, tiers: Sequence[Fingerprint]) -> list["RemoteGate"]:
    """A gate for each of that hive's judges, on each tier whose answers the judge was fitted to read."""
    connection = Connection(str(settings.verdict_url), KEY_VARIABLE)
    try:
        heads = connection.get("/verdict")["heads"]
        gates = [
            RemoteGate(connection, head, tier, acts=not settings.shadow)
            for head in heads
            for tier, model in enumerate(tiers)
            if not head["writer"] or Fingerprint(**head["writer"]).matches(model)
        ]
    except (EndpointFault, KeyError, TypeError) as fault:
        raise HiveError(f"verdict_url must be that of a running `hive serve`, but: {fault}") from None
    if not gates:
        writers = " and ".join(str(Fingerprint(**head["writer"])) for head in heads)
        has = f"judges only for the answers of {writers}" if heads else "no judge. Start it with --gate"
        raise HiveError(f"{connection.url} has {has}.")
    return gates


@dataclass(frozen=True)
class RemoteGate:
    connection: Connection
    head: dict[str, Any]
    tier: int
    acts: bool
    forecasts = withholds = picks = is_bare = False

    def covers(self, task: Task) -> bool:
        return not self.head["kinds"] or task.kind in self.head["kinds"]

    def describe(self) -> dict[str, Any]:
        return {"name": f"{self.connection.url}#{self.head['name']}", "tier": self.tier} | {
            name: self.head[name] for name in ("flag_below", "sha256")
        }

    def prepare(self, request: Request) -> Request:
        return replace(request, until=None)  # it was fitted on drafts that the model itself ended

    def score(self, task: Task, asked: list[Message], draft: Draft | None) -> Steps[Score]:
        assert draft
        body = {"head": self.head["name"], "prompt": task.messages, "answer": draft.text, "kind": task.kind}
        try:
            verdict = yield from elsewhere(partial(self.connection.post, "/verdict", body))
            p_correct, doubt = float(verdict["p_correct"]), verdict["finding"]
        except (EndpointFault, KeyError, TypeError, ValueError) as fault:
            p_correct, doubt = None, f"the judge {self.head['name']} could not read this answer: {fault}"
        finding = Finding("gate", doubt) if doubt and self.acts else None
        return Score(self.tier, p_correct, finding, escalate=bool(finding))
