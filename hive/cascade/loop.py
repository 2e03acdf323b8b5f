"""The one loop: a solver proposes candidates, its scorers weigh them, and the policy says what comes next.

It is a generator that yields requests for models and is sent their drafts. So it never waits, and a
scheduler can interleave many tasks on shared batches.
"""

from collections.abc import Sequence

from hive.cascade.policy import AGAIN, Move, decide
from hive.cascade.solver import History, Solver
from hive.core.errors import TaskError
from hive.core.interfaces import Steps
from hive.core.records import Attempt, Fault


def climb(solvers: Sequence[Solver], history: History) -> Steps[None]:
    """Gives each solver a turn, from the cheapest, until the policy serves or stops."""
    for solver in solvers:
        try:
            if (yield from take_turn(solver, history.attempts)) is not Move.ESCALATE:
                return
        except TaskError as error:
            if solver is solvers[-1] or not solver.gives_way(error):
                raise
            history.faults.append(Fault(solver.tier, error.cause, str(error)))


def take_turn(solver: Solver, attempts: list[Attempt]) -> Steps[Move]:
    """Adds one solver's candidates to `attempts`, and returns the move that ended its turn."""
    move = Move.START
    while move in AGAIN:
        if move in (Move.START, Move.SWITCH):
            first = len(attempts)
        candidates = yield from solver.propose(move)
        for candidate in candidates:
            earlier = attempts.copy()
            for scorer in solver.scorers:  # recorded after each, since a limit may pass during the next
                candidate = yield from scorer(candidate, earlier)
                attempts[len(earlier) :] = [candidate]
        move = decide(attempts, first, solver.rules()) if candidates else solver.rules().otherwise
    solver.ended(move)
    return move
