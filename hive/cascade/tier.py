"""A language model as a solver.

Where the task's kind has a shortcut, such as a bare calculation, it tries that first. Otherwise, or after
that, it answers at length. It repairs a fault by a splice if it can, and else by asking again.
"""

from dataclasses import replace
from functools import partial

from hive.cascade.background import in_thread
from hive.cascade.drafting import Composer, Drafter, correction, with_warning
from hive.cascade.policy import FORK_WIDTH, Move, Rules
from hive.cascade.scorers import judging
from hive.core.interfaces import Gate, Steps, if_it_fits
from hive.core.kind import Shortcut, kind_of
from hive.core.records import Attempt, Draft, Report, Request

FORK_TEMPERATURE, VOTE_TEMPERATURE = 1.0, 0.7
MOST_SPLICES = 4


class TierSolver(Drafter):
    # These are set as its turn begins.
    request: Request  # for a draft at length
    gate: Gate | None = None  # of drafts at length
    bare_gate: Gate | None = None  # of the shortcut's
    shortcut: Shortcut | None = None  # until it answers at length
    shortcut_fits = True  # in the model's context

    def propose(self, move: Move) -> Steps[list[Attempt]]:
        if move is Move.START:
            if (yield from self._is_skipped()):
                return []
            self.begin()
        if (kind := kind_of(self.task)).runs_code:
            in_thread(partial(kind.get_ready, self.task))
        if self.shortcut and move is not Move.SWITCH:
            candidates = yield from if_it_fits(self._short(move, self.shortcut))
            self.shortcut_fits = bool(candidates)
            return candidates or []
        if move in (Move.START, Move.SWITCH):  # the tier fails only if it cannot hold this draft
            return [(yield from self._first())]
        if move is Move.SAMPLE or self._votes:
            return (yield from if_it_fits(self._samples())) or []
        return [repair] if (repair := (yield from if_it_fits(self.repair(self.attempts[-1])))) else []

    def rules(self) -> Rules:
        kind, effort, least = kind_of(self.task), self.cascade.effort, self.cascade.min_confidence(self.task)
        if self.shortcut:
            suffices = self.shortcut.always_suffices
            more = effort.samples if self.is_last and suffices else effort.few_samples
            goes_on = (self.is_last and not suffices) or not self.shortcut_fits
            otherwise = Move.SWITCH if goes_on else Move.ESCALATE
            threshold = 0 if suffices else effort.enough
            return Rules(threshold, least, repairs=more, samples=more, persists=True, otherwise=otherwise)
        if self._picks and self.is_last and kind.is_comparable:
            samples = effort.votes - FORK_WIDTH
            return Rules(effort.enough, least, repairs=self._repairs(), samples=samples, picks=True)
        is_single = kind.composes or (self.gate and not self.gate.picks)  # samples must not bypass a judge
        most = 1 if is_single else effort.votes
        if self._votes:
            votes = most if kind.is_comparable else 0
            return Rules(0, least, repairs=most - 1, samples=most - 1, votes=votes)
        # A judge has its own threshold. Prose and JSON have no scale on which one could suit them.
        has_scale = (kind.is_comparable or kind.composes) and not self.gate
        is_wary = self.cascade.settings.strategy == "auto" and (effort.persists or not self.is_last)
        threshold = effort.enough if has_scale and is_wary else 0
        samples = most - FORK_WIDTH if kind.is_comparable else 0  # only agreement can raise its confidence
        return Rules(threshold, least, repairs=self._repairs(), samples=samples, persists=self.is_last)

    def ended(self, move: Move) -> None:
        if self.cascade.stats and self.tier not in self.history.skipped:
            self.cascade.stats.add(self.tier, self.task, move is Move.SERVE)

    def _is_skipped(self) -> Steps[bool]:
        """A tier is skipped only once: it is asked again if the others have nothing to serve."""
        history = self.history
        if self.tier in history.skipped:
            return False
        if (yield from self.cascade.skips(self.tier, self.task, history)):
            history.skipped.append(self.tier)
            return True
        if history.forecasts and history.skipped and not history.attempts and self.is_last:
            self.task = replace(self.task, extend=False)  # it was sent straight to the dearest tier
        return False

    def begin(self) -> None:
        task, kind, settings = self.task, kind_of(self.task), self.cascade.settings
        gate = None if self._votes else self.cascade.gate(self.tier, task, forecasts=False)
        self.gate, self.bare_gate = (None, gate) if gate and gate.is_bare else (gate, None)
        warnings = self.attempts[-1].report.findings if self.attempts and not self._votes else []
        asked = with_warning(task.asked_for_heads if self.gate else task.asked, warnings)
        self.request = self.cascade.request(task, self.tier, asked)
        if not self._steers or settings.thinking:
            return
        self.request = replace(self.request, until=kind.until())
        # A shortcut shows the question alone, leaves no room to think, and writes no working for a judge.
        has_more = task.images or task.passages or task.stop or task.opening or task.sampling
        if not (
            has_more or len(task.messages) > 1 or self._picks or (self.gate and self.cascade.names_gates)
        ):
            self.shortcut = kind.shortcut(task)

    @property
    def _votes(self) -> bool:
        return self.cascade.settings.strategy == "vote"

    @property
    def _picks(self) -> bool:
        settings = self.cascade.settings
        return bool(self.gate and self.gate.picks and settings.strategy == "auto" and not settings.shadow)

    @property
    def _steers(self) -> bool:
        """Whether hive may stop and rewind the model's drafts."""
        return self.cascade.settings.strategy == "auto" and self.model.rewinds

    def _short(self, move: Move, shortcut: Shortcut) -> Steps[list[Attempt]]:
        def finished(candidate: Attempt) -> Attempt:
            draft, faults = shortcut.finish(candidate.draft)
            report = Report(draft.text, findings=faults)
            return replace(candidate, draft=draft, report=report, is_short=not shortcut.always_suffices)

        request = shortcut.request(self.request)
        request = self.bare_gate.prepare(request) if self.bare_gate else request
        if move is not Move.START:
            return list(map(finished, (yield from self.fork(request, FORK_WIDTH, FORK_TEMPERATURE))))
        first = finished((yield from self.write(request)))
        if self.bare_gate:  # only now is it known that the shortcut fits, and so writes every draft
            self.scorers = [*self.scorers, *judging(self.bare_gate, self.task, request)]
        return [first]

    def _first(self) -> Steps[Attempt]:
        self.shortcut = None
        if kind_of(self.task).composes:
            return self._composed(mends=False)
        if not self.gate:
            return self.write(self.request)
        self.scorers = [*self.scorers, *judging(self.gate, self.task, self.request)]
        return self.write(self.gate.prepare(self.request))

    def _composed(self, mends: bool) -> Steps[Attempt]:
        threshold = max(self.cascade.effort.enough, self.cascade.min_confidence(self.task))
        return Composer(self, self.request, self.model.scores, threshold).compose(mends)

    def _samples(self) -> Steps[list[Attempt]]:
        width = FORK_WIDTH if kind_of(self.task).is_comparable else 1
        request = self.gate.prepare(self.request) if self.gate else self.request
        return self.fork(request, width, self.request.temperature or VOTE_TEMPERATURE)

    def repair(self, last: Attempt) -> Steps[Attempt]:
        if kind_of(self.task).composes:
            return self._composed(mends=True)
        if start := self._spliced(last):
            return self.write(replace(self.request, opening=start.text), mends=True, splices=start.splices)
        again = replace(self.request, prompt=[*self.request.prompt, *correction(last)], temperature=0.0)
        return self.write(again, mends=True)

    def _repairs(self) -> int:
        """A draft that is being spliced is not then asked for again, nor the other way round."""
        repairs = self.cascade.settings.repairs
        if not self.attempts or (last := self.attempts[-1]).clean:
            return 0
        if self._spliced(last):  # a tier above mends far more than a splice
            return MOST_SPLICES if repairs and self.is_last else 0
        is_unchanged = last.mends and last.text == self.attempts[-2].text
        return 0 if last.splices or last.draft.truncated or is_unchanged else repairs

    def _spliced(self, last: Attempt) -> Draft | None:
        """The start of the draft, with its fault put right. Plain text is better asked for again."""
        kind, was_asked_again = kind_of(self.task), last.mends and not last.splices
        return kind.spliced(last.draft) if self._steers and not (kind.streams or was_asked_again) else None
