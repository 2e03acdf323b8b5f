"""What the policy is asked to write, and how its reply is read."""

import re
from dataclasses import dataclass

from hive.core.thinking import reply_of
from hive.kinds.checker import MOST_CHARACTERS
from hive.offline.router.options import Rules
from hive.offline.router.problems import Problem

CONFIDENCE = (
    "the probability that your answer is right, from 0.00 to 1.00, as <confidence>PROBABILITY</confidence>"
)
ROUTE = "<route>answer</route> to stand by your answer, or <route>escalate</route> to pay for an expert's"
ROUTES = {"answer": False, "escalate": True}
LEADING = re.compile(r"(?:\s*<(confidence|route)>[^<]{0,40}</\1>){0,2}", re.IGNORECASE)
PROBABILITY = re.compile(r"([0-9]+(?:\.[0-9]*)?|\.[0-9]+) ?(%?)")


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
