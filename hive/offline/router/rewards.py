"""The environment's rules: what the policy is asked to write, how that is read, and what it earns."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from hive.core.errors import HiveError, brief
from hive.core.thinking import reply_of
from hive.kinds.checker import MOST_CHARACTERS
from hive.offline.router.problems import Problem, Share

Amount = Annotated[float, Field(ge=0, le=1e6)]

CONFIDENCE = (
    "the probability that your answer is right, from 0.00 to 1.00, as <confidence>PROBABILITY</confidence>"
)
ROUTE = "<route>answer</route> to stand by your answer, or <route>escalate</route> to pay for an expert's"
ROUTES = {"answer": False, "escalate": True}
LEADING = re.compile(r"(?:\s*<(confidence|route)>[^<]{0,40}</\1>){0,2}", re.IGNORECASE)
PROBABILITY = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+) ?(%?)")


class Rules(BaseModel):
    """What a reply must state, and what it earns."""

    model_config = ConfigDict(extra="forbid")

    route_mode: Literal["confidence", "explicit"] = "confidence"
    confidence_first: bool = False
    tau: Share = 0.5
    lam: Amount = 0.5
    c_base: Amount = 0.0
    c_frontier: Amount = 1.0
    credit_own_accuracy: bool = False
    escalation_credit: Amount = 1.0
    turn_credit: bool = False

    @property
    def decides_first(self) -> bool:
        return self.confidence_first or self.turn_credit


@contextmanager
def checking_arguments() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        why = "there is no such argument" if fault["type"] == "extra_forbidden" else fault["msg"]
        name = f"{fault['loc'][-1]}={brief(repr(fault['input']), 80)}: " if fault["loc"] else ""
        raise HiveError(name + why.removeprefix("Value error, ")) from None


@dataclass(frozen=True)
class Reading:
    right: bool
    confidence: float | None = None
    escalates: bool | None = None


def opening(problem: Problem, rules: Rules) -> str:
    decision = f"{CONFIDENCE}, and then {ROUTE}" if rules.route_mode == "explicit" else CONFIDENCE
    if rules.turn_credit:
        request = f"Do not solve it yet. Write only {decision}."
    elif rules.confidence_first:
        request = f"Before anything else, write {decision}. {second_request(problem)}"
    else:
        request = f"Work it out briefly. Then write {_answer(problem)}, and {decision}."
    return f"{problem.question}\n\n{request}"


def second_request(problem: Problem) -> str:
    return f"Now work it out briefly, and write {_answer(problem)}."


def _answer(problem: Problem) -> str:
    return f"your result as <answer>{'EXPRESSION' if problem.numbers else 'NUMBER'}</answer>"


def read(problem: Problem, rules: Rules, reply: str, judgment: str | None = None) -> Reading:
    """`judgment` is an earlier turn, which then holds the decision."""
    reply = reply if len(reply) <= MOST_CHARACTERS else ""
    deciding = answering = reply_of(reply)
    if rules.decides_first:  # a decision that follows any working, or thinking, was not made first
        leading = LEADING.match(reply if judgment is None else judgment)
        deciding = leading[0] if leading else ""
    right = problem.is_solved_by(_last("answer", answering))
    return Reading(right, _probability(_last("confidence", deciding)), ROUTES.get(_last("route", deciding)))


def _last(tag: str, text: str) -> str:
    found = re.findall(rf"<{tag}>([^<]{{0,200}})</{tag}>", text, re.IGNORECASE)
    return str(found[-1]).strip().lower() if found else ""


def _probability(text: str) -> float | None:
    if not (found := PROBABILITY.fullmatch(text)):
        return None
    value = float(found[1]) / (100 if found[2] else 1)
    return value if value <= 1 else None


@dataclass(frozen=True)
class Outcome:
    """Quality less λ times cost. The teacher counts at its chance of being right."""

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
        """What the turn that decides earns."""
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
        """The reward for keeping the answer, and that for escalating."""
        lam = self.rules.lam
        return self.reading.right - lam * self._cost(False), escalated_quality - lam * self._cost(True)

    def _earned(self, escalated_quality: float) -> float:
        """A reply that does not decide earns the worse route, so that not deciding is never best."""
        worth = self._worth(escalated_quality)
        return min(worth) if self.decision is None else worth[self.decision]
