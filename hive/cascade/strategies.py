"""Makes the policy's moves on one tier, and tells it where they have led."""

from dataclasses import dataclass, replace
from functools import partial

from hive.cascade.background import in_thread
from hive.cascade.composing import Composer
from hive.cascade.policy import Move, Standing
from hive.cascade.reasking import beginning_with, correction
from hive.cascade.streaming import Stream, begun
from hive.cascade.turn import Turn, if_it_fits
from hive.core.confidence import answers, confidence
from hive.core.interfaces import Gate, Steps
from hive.core.kind import Shortcut, kind_of
from hive.core.records import Attempt, Finding, Request, derive_seed
from hive.core.thinking import reply_of

FORK_WIDTH = 2
FORK_TEMPERATURE, VOTE_TEMPERATURE = 1.0, 0.7


@dataclass
class Drafter:
    turn: Turn
    request: Request  # for a draft at length
    shortcut: Shortcut | None  # until the tier answers at length
    gate: Gate | None
    steers: bool  # hive may stop and rewind the tier's drafts
    scores: bool = False  # it scores a request's choices
    bar: float = 0  # a field with less confidence is in doubt
    is_remote: bool = False  # so it takes no opening
    move: Move = Move.WRITE
    is_stuck: bool = False
    can_go_on: bool = True  # from what a stream has sent
    start: int = 0  # of the present way of answering, in the record

    @property
    def stream(self) -> Stream | None:
        return begun(self.turn.task)

    def draft(self, move: Move) -> Steps[None]:
        """Has the move's drafts written and checked."""
        if move in (Move.SHORTCUT, Move.WRITE):
            self.start = len(self.turn.record)
        if move is Move.WRITE:
            self.shortcut = None
        if (kind := kind_of(self.turn.task)).runs_code:
            in_thread(partial(kind.get_ready, self.turn.task))
        self.move, before = move, len(self.turn.record)
        # The tier fails only if it cannot hold a plain draft.
        yield from self._make(move) if move is Move.WRITE else if_it_fits(self._make(move))
        self.is_stuck = len(self.turn.record) == before

    def _make(self, move: Move) -> Steps[object]:
        turn, request, shortcut, kind = self.turn, self.request, self.shortcut, kind_of(self.turn.task)
        if kind.composes:
            return Composer(turn, request, self.scores, self.bar).compose()
        if shortcut and move is Move.SAMPLE:
            return turn.fork(shortcut.request(request), FORK_WIDTH, FORK_TEMPERATURE, shortcut)
        if shortcut:
            return turn.write(shortcut.request(request), shortcut)
        if move is Move.WRITE:
            return turn.write(self.gate.prepare(request) if self.gate else request)
        if move is Move.SAMPLE:
            width = FORK_WIDTH if kind.is_comparable else 1
            return turn.fork(request, width, request.temperature or VOTE_TEMPERATURE)
        last = turn.record[-1]
        start = kind.spliced(last.draft) if move is Move.SPLICE else None
        if stream := self.stream:
            start = start if start and stream.keeps_sent(start) else None
            anew = replace(
                request, temperature=VOTE_TEMPERATURE, seed=derive_seed(request.seed, len(turn.record))
            )
            if self.is_remote:
                return self._ask_to_begin(stream, reply_of(start.text) if start else stream.sent, anew)
            if not start:
                return turn.write(replace(anew, opening=stream.rewound(last.draft)), mends=last)
        if start:
            return turn.write(replace(request, opening=start.text), splices=start.splices, mends=last)
        again = replace(request, prompt=[*request.prompt, *correction(last)], temperature=0.0)
        return turn.write(again, mends=last)

    def _ask_to_begin(self, stream: Stream, opening: str, request: Request) -> Steps[None]:
        """The fault stands if the reply begins otherwise, or only echoes the opening of a longer draft."""
        turn, last, asked = self.turn, self.turn.record[-1], request.prompt
        assert isinstance(asked, list)
        again = yield from turn.write(replace(request, prompt=beginning_with(asked, opening)), mends=last)
        lengths = [len(reply_of(attempt.text).split()) for attempt in turn.attempts]
        if not stream.keeps_sent(again.draft) or lengths[-1] <= len(opening.split()) < max(lengths):
            faults = [replace(finding, span=None) for finding in last.findings]
            turn.record[-1] = replace(again, report=replace(again.report, findings=faults))
            self.can_go_on = False

    def weigh(self) -> Steps[None]:
        yield from self._read()
        if not (self.gate and self.gate.withholds) or self.is_stuck:
            return
        if (last := self.turn.record[-1]).clean and (last.score is None or last.score.finding):
            unread = [] if last.score else [Finding("gate", "the head has not read this answer")]
            report = replace(last.report, is_withheld=True, guess=last.report.value, doubts=unread)
            self.turn.record[-1] = replace(last, report=report)

    def _read(self) -> Steps[None]:
        """Has the gate read the latest draft, if it is one that the gate can."""
        turn, gate = self.turn, self.gate
        if (
            not gate
            or self.shortcut
            or self.is_stuck
            or self.move is Move.SAMPLE
            or not turn.record[-1].clean
        ):
            return
        # A repair copies from the draft before it, so the model is sure of it whether or not it is right.
        if self.move is not Move.WRITE and gate.prepare(self.request).traced:
            return
        last, asked = turn.record[-1], self.request.prompt
        assert isinstance(asked, list)
        if score := (yield from if_it_fits(gate.score(turn.task, asked, turn.draft))):
            score = (
                replace(score, finding=None, escalate=False)
                if last.report.is_tested and not gate.withholds
                else score
            )
            turn.record[-1] = replace(last, score=score)

    def standing(self) -> Standing:
        record, drafts = self.turn.record, self.turn.record[self.start :]
        has_error = bool(drafts and drafts[-1].report.error)
        now = Standing(len(drafts), bool(self.shortcut), is_stuck=self.is_stuck, has_error=has_error)
        if not (votes := answers(drafts)):
            return replace(now, repair=None if self.shortcut else self._repair(drafts))
        best = max((drafts[place] for place in votes), key=lambda draft: confidence(draft, record) or 0)
        first, second, *_ = [*sorted(votes.values(), reverse=True), 0]
        return replace(
            now,
            is_clean=True,
            is_tested=best.report.is_tested and not best.report.is_withheld,
            confidence=confidence(best, record),
            is_doubted=bool(best.score and best.score.escalate) or _withholds_unsure(best),
            lead=first - second,
        )

    def _repair(self, drafts: list[Attempt]) -> Move | None:
        """A draft that is being spliced is not then asked for again, nor the other way round."""
        last, kind = drafts[-1], kind_of(self.turn.task)
        if self.stream:
            return Move.SPLICE if self.can_go_on and not (last.draft.truncated or self.stream.error) else None
        if self.steers and not kind.streams and self.move is not Move.REASK and kind.spliced(last.draft):
            return Move.SPLICE
        is_unchanged = len(drafts) > 1 and drafts[-2].text == last.text
        return None if self.move is Move.SPLICE or last.draft.truncated or is_unchanged else Move.REASK


def _withholds_unsure(attempt: Attempt) -> bool:
    """A larger model may be surer of a field. It cannot settle an ambiguous one."""
    return any(doubt.check in ("confidence", "gate") for doubt in attempt.report.doubts)
