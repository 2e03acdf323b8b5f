"""A task's outcome."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

from hive.core.confidence import chance, confidence, leader, shortfall
from hive.core.records import (
    FREE,
    Attempt,
    Decision,
    Fault,
    Field,
    Finding,
    Outcome,
    Passage,
    PathName,
    Report,
    Score,
    Status,
    Usage,
    Verdict,
    changed,
)


@dataclass(frozen=True, repr=False)
class Result:
    """A task's outcome. All of it follows from the attempts: the one that leads, or else the last."""

    id: str | int | None
    attempts: list[Attempt]
    error: str | None = None
    forecasts: list[Score] = field(default_factory=list)
    stopped_by: str | None = None  # the cause of the `TaskError` that cut it short
    decisions: list[Decision] = field(default_factory=list)
    chosen: int | None = None  # the attempt that those decisions led to
    path: PathName | None = None
    passages: list[Passage] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    min_confidence: float = 0
    skipped: list[int] = field(default_factory=list)  # the tiers that were judged not worth a draft
    is_too_long: bool = False  # its error is a prompt that no tier's context holds

    @property
    def timed_out(self) -> bool:
        return self.stopped_by == "time"

    @property
    def cached(self) -> bool:
        return any(attempt.stage == "cache" for attempt in self.attempts)

    @cached_property
    def leader(self) -> int | None:
        """The place in `attempts` of the best clean answer."""
        return leader(self.attempts, self.min_confidence) if self.chosen is None else self.chosen

    @property
    def served(self) -> int | None:
        """The place in `attempts` of the answer."""
        return None if self.abstained else self.leader

    @cached_property
    def confidence(self) -> float | None:
        if self.leader is None:  # whatever is left has failed a check
            return 0.0 if self.guess is not None and not self.error else None
        return confidence(self.attempts[self.leader], self.attempts)

    @property
    def abstained(self) -> bool:
        """Confidence overrules neither tests nor a person. A promise of precision overrules tests."""
        if self.leader is None or self.chosen is not None:
            return False
        report = self.attempts[self.leader].report
        is_unsure = self.min_confidence > 0 and (self.confidence or 0) < self.min_confidence
        return report.is_withheld or (is_unsure and not report.is_tested)

    @property
    def verified(self) -> bool:
        return self._report.verified

    @property
    def guess(self) -> Any:
        return report.value if (report := self._guessed).guess is None else report.guess

    @cached_property
    def fields(self) -> dict[str, Field]:
        """The leaves of `guess`, by JSON path."""
        fields = self._guessed.fields
        return fields if self.ok else {path: changed(leaf, withheld=True) for path, leaf in fields.items()}

    @property
    def _guessed(self) -> Report:
        if self.leader is not None:
            return self._report
        return next((a.report for a in reversed(self.attempts) if a.report.value is not None), Report())

    @property
    def _deciding(self) -> Attempt | None:
        return self.attempts[-1 if self.leader is None else self.leader] if self.attempts else None

    @property
    def _report(self) -> Report:
        return deciding.report if (deciding := self._deciding) else Report()

    @property
    def status(self) -> Status:
        return "error" if self.error else self._report.status

    @cached_property
    def ok(self) -> bool:
        return not self.error and self.served is not None

    @property
    def verdict(self) -> Verdict:
        if self.error:
            return "error"
        if self.abstained:
            return "abstained"
        if self.ok and self.cached:
            return "accepted"
        if not self.ok or self.findings or self.decisions or any(attempt.tier for attempt in self.attempts):
            return "escalated"
        return "accepted" if self.attempts[self.served or 0].stage == "solve" else "accepted_repaired"

    @property
    def answer(self) -> str | None:
        return self._report.answer if self.ok else None

    @property
    def value(self) -> Any:
        return self._report.value if self.ok else None

    @property
    def findings(self) -> list[Finding]:
        found = deciding.findings if (deciding := self._deciding) else []
        if not self.abstained or self._report.is_withheld:
            return found
        return [*found, Finding("confidence", shortfall(self.confidence, self.min_confidence))]

    @property
    def checks_run(self) -> list[str]:
        return self._report.checks_run

    @property
    def tests(self) -> list[Outcome]:
        return self._report.tests

    @property
    def tier(self) -> int:
        return deciding.tier if (deciding := self._deciding) else 0

    @property
    def p_correct(self) -> float | None:
        return chance(deciding, self.attempts) if (deciding := self._deciding) else None

    @property
    def typicality(self) -> float | None:
        return self.attempts[0].typicality if self.attempts else None

    @property
    def drift(self) -> str | None:
        return self.attempts[0].drift if self.attempts else None

    @property
    def usage(self) -> Usage:
        return sum([step.usage for step in self.attempts] + [step.usage for step in self.forecasts], FREE)

    def to_dict(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "verdict": self.verdict,
            "ok": self.ok,
            "answer": self.answer,
            "value": _plain(self.value),
            "guess": _plain(self.guess),
            "confidence": self.confidence,
            **self._report.outline(self.findings),
            "fields": {path: leaf.to_dict() for path, leaf in self.fields.items()},
            "status": self.status,
            "error": self.error,
            "tier": self.tier,
            "path": self.path,
            "passages": [passage.to_dict() for passage in self.passages],
            "served": self.served,
            "leader": self.leader,
            "cached": self.cached,
            "timed_out": self.timed_out,
            "stopped_by": self.stopped_by,
            "faults": [asdict(fault) for fault in self.faults],
            "skipped": self.skipped,
            "decisions": [asdict(decision) for decision in self.decisions],
            "p_correct": self.p_correct,
            **({} if self.typicality is None else {"typicality": self.typicality}),
            **({"drift": self.drift} if self.drift else {}),
            "forecasts": [
                {"tier": score.tier, "p_correct": score.p_correct, "skipped": score.escalate}
                for score in self.forecasts
            ],
            "usage": self.usage.to_dict(),
            "attempts": [attempt.to_dict() for attempt in self.attempts],
        }

    def __repr__(self) -> str:
        names = ("id", "verdict", "ok", "status", "value", "confidence", "findings", "error")
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in names)})"


def _plain(value: Any) -> Any:
    return value.model_dump(mode="json") if hasattr(value, "model_dump") else value
