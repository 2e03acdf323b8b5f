"""What a reply earns: quality less λ times cost. The teacher counts at its chance of being right."""

from dataclasses import dataclass

from hive.offline.router.options import Rules
from hive.offline.router.replies import Reading


@dataclass(frozen=True)
class Outcome:
    reading: Reading
    teacher: float
    rules: Rules

    @property
    def decision(self) -> bool | None:
        """Whether the reply escalates. None if it does not say."""
        if self.rules.route_mode == "explicit":
            return self.reading.escalates
        return None if self.reading.confidence is None else self.reading.confidence < self.rules.tau

    @property
    def reward(self) -> float:
        """Of the turn that decides."""
        if self.rules.turn_credit:
            return self._earned(self._credit)
        if self.rules.credit_own_accuracy:
            return self._earned(self.reading.right + self._credit)
        return self._earned(self.teacher)

    @property
    def regret(self) -> float:
        """Against an oracle that picks the better route. Credit is left out, so that all rules compare."""
        return max(self._worth(self.teacher)) - self._earned(self.teacher)

    def canaries(self) -> dict[str, float]:
        right, confidence, escalated = self.reading.right, self.reading.confidence, bool(self.decision)
        is_credited = escalated and (self.rules.credit_own_accuracy or self.rules.turn_credit)
        return {
            "base_correct": right,
            "decided": self.decision is not None,
            "escalated": escalated,
            "final_correct": self.teacher if escalated else right,
            "incurred_cost": self._cost(escalated),
            "routing_bonus": self._credit * is_credited,
            "routing_regret": self.regret,
            # `verifiers` averages over every rollout, so rates among right or wrong ones are the report's.
            "missed_escalation": not (right or escalated),
            "false_escalation": right and escalated,
            **({} if confidence is None else {"stated_confidence": confidence}),
        }

    @property
    def _credit(self) -> float:
        return 0 if self.reading.right else self.rules.escalation_credit

    def _cost(self, escalated: bool) -> float:
        return self.rules.c_base + escalated * self.rules.c_frontier

    def _worth(self, escalated_quality: float) -> tuple[float, float]:
        """Of keeping the answer, and of escalating."""
        lam = self.rules.lam
        return self.reading.right - lam * self._cost(False), escalated_quality - lam * self._cost(True)

    def _earned(self, escalated_quality: float) -> float:
        """A reply that does not decide earns the worse route, so that not deciding is never best."""
        worth = self._worth(escalated_quality)
        return min(worth) if self.decision is None else worth[self.decision]
