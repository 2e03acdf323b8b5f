"""The ways in which a tier can spend drafts on a task. docs/effort.md says why each is used where it is."""

from dataclasses import replace

from hive.cascade.turn import Turn, if_it_fits
from hive.core.interfaces import Shortcut, Steps
from hive.core.records import Attempt, Finding, Message, Request, standings
from hive.core.thinking import reply_of

MOST_QUOTED = 3
MOST_SPLICES = 4
FORK_WIDTH = 2
FORK_TEMPERATURE, VOTE_TEMPERATURE = 1.0, 0.7
COMPARABLE = ("number", "boxed", "choice")  # the kinds on which two answers can agree


def by_shortcut(turn: Turn, plain: Request, shortcut: Shortcut, samples: int, enough: float) -> Steps[float]:
    """One short draft, then samples until an answer has enough weight. Returns the weight that it has."""
    request = shortcut.request(plain)
    yield from turn.write(request, shortcut)
    while True:
        weight = max(standings(turn.attempts).values(), default=0)
        if weight >= enough or len(turn.attempts) > samples or turn.attempts[-1].report.error:
            return weight
        yield from turn.fork(request, FORK_WIDTH, FORK_TEMPERATURE, shortcut)


def by_vote(turn: Turn, request: Request, votes: int) -> Steps[None]:
    """Whole drafts, until the majority is certain; or where answers cannot agree, until one is clean."""
    yield from turn.write(request)
    counts = turn.task.kind in COMPARABLE
    while (left := votes - len(turn.attempts)) and not turn.attempts[-1].report.error:
        first, second, *_ = [*sorted(standings(turn.attempts).values(), reverse=True), 0, 0]
        if first - second > left if counts else first:
            return
        yield from turn.fork(request, FORK_WIDTH if counts else 1, request.temperature or VOTE_TEMPERATURE)


def splice(turn: Turn, request: Request) -> Steps[None]:
    """Goes back to a false equation, puts in the true value, and has the model go on from there."""
    for _ in range(MOST_SPLICES):
        last = turn.attempts[-1]
        if last.clean or not (start := turn.checker.spliced(turn.task, last.draft)):
            return
        if not (yield from if_it_fits(turn.write(replace(request, opening=start.text), None, start.splices))):
            return


def reask(turn: Turn, request: Request, times: int) -> Steps[None]:
    """Quotes the findings to the model, while that is needed and can help."""
    for _ in range(times):
        last = turn.attempts[-1]
        if last.report.status != "fail" or last.draft.truncated:
            return
        again = replace(request, prompt=[*request.prompt, *correction(last)], temperature=0.0)
        attempt = yield from if_it_fits(turn.write(again))
        if attempt is None or attempt.text == last.text:
            return


def with_warning(messages: list[Message], findings: list[Finding]) -> list[Message]:
    # What rules out a lone calculation is no fault in an answer at length.
    if not (findings := [finding for finding in findings if finding.check != "calculation"]):
        return messages
    warning = f"An earlier answer was rejected. Avoid its faults:\n{_quote(findings)}"
    return [*messages[:-1], {**messages[-1], "content": f"{messages[-1]['content']}\n\n{warning}"}]


def correction(attempt: Attempt) -> list[Message]:
    request = (
        f"A check found a problem:\n{_quote(attempt.findings)}\nFix it, and give the whole answer again."
    )
    reply = reply_of(attempt.text)
    return [{"role": "assistant", "content": reply}, {"role": "user", "content": request}]


def _quote(findings: list[Finding]) -> str:
    return "\n".join(f"- {finding.message}" for finding in findings[:MOST_QUOTED])
