"""Lets a kind make one draft out of several requests: pieces of a text, a decision and then a call."""

from dataclasses import dataclass, field, replace
from typing import Any

from hive.cascade.reasking import with_warning
from hive.cascade.turn import Turn
from hive.core.confidence import WITNESS
from hive.core.interfaces import Steps
from hive.core.kind import kind_of
from hive.core.records import Attempt, Draft, Field, Place, Request, Usage
from hive.core.task import Task


@dataclass
class Composer:
    """A kind's `Writer`, for one attempt."""

    turn: Turn
    request: Request  # with the task's budget, temperature and seed
    scores: bool
    bar: float
    _written: list[tuple[Draft, bool]] = field(default_factory=list)

    @property
    def earlier(self) -> Attempt | None:
        return self.turn.record[-1] if self.turn.record else None

    def compose(self) -> Steps[Attempt]:
        draft = yield from kind_of(self.turn.task).compose(self, self.turn.task)
        drafts, continued = zip(*self._written, strict=True)
        draft = replace(
            draft,
            usage=sum((part.usage for part in drafts), Usage()),
            started_at=drafts[0].started_at,
            fields={place: self._seconded(place, leaf) for place, leaf in draft.fields.items()},
        )
        return (yield from self.turn.add(self.turn.stage, draft, continued=any(continued)))

    def write(self, task: Task, **changes: Any) -> Steps[Draft]:
        asked = with_warning(task.asked, self.earlier.report.findings if self.earlier else [])
        request = replace(replace(self.request, prompt=asked, schema=kind_of(task).schema(task)), **changes)
        self._written.append((yield from self.turn.written(request, may_extend="max_tokens" not in changes)))
        return self._written[-1][0]

    def is_full(self, draft: Draft) -> bool:
        budget = self.request.max_tokens * (2 if self.turn.task.extend else 1)
        return 0 < len(draft.tokens) < budget

    def _seconded(self, place: Place, leaf: Field) -> Field:
        """A lower tier that gave the same value removes some doubt. A field that was kept has no witness."""
        earlier = self.earlier
        other = earlier.draft.fields.get(place) if earlier and earlier.tier != self.turn.tier else None
        if other is None or other is leaf or other.value != leaf.value or other.confidence is None:
            return leaf
        sure = WITNESS if leaf.confidence is None else leaf.confidence
        return replace(leaf, confidence=sure + (1 - sure) * other.confidence)
