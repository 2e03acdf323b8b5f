"""A pool is the latest texts that fit one template. It tells a narrower template from its users' habits.

A shared end is a template's if every text has one, if it is common and either new or long, or if its texts
get other answers than the rest do. So "Re:" is no template, though many texts begin with it.
"""

import sys
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from hive.proxy.records import Reply, Template
from hive.proxy.templates import LONG, End, ends_of, narrowed, varying
from hive.proxy.values import is_learnable, value_of

MOST_TEXTS, MOST_ENDS = 600, 64  # that a pool has notes of, and that it looks into. A template has four
RARE = 0.03  # of the texts. An end that is rarer is no reason to hold one
HELD = 128  # texts, while no answers recur
NOTE_BYTES = 1_100  # beside its text and answer

LEAST_ANSWERS, LEAST_SURE = 48, 32  # for a job, and of those, with no end that may yet be a template's
SHARING, FEW = 24, 3  # texts with one end: for a template, and for it to be looked into
LATEST, COVERED = 96, 0.95
SUSPECT = {True: (6, 200), False: (12, 12)}  # so many of the latest so many, for a clause and for other ends


@dataclass(slots=True, eq=False)
class Note:
    """Of one text. The text itself is held only if it may show a template, or train a job."""

    ends: tuple[End, ...]
    text: str | None = None
    reply: Reply | None = None
    value: Any = None
    gist: tuple[int, int | None] | None = None  # hashes of its answer's shape, and of its value
    size: int = NOTE_BYTES


Groups = dict[End, list[Note]]


@dataclass
class Pool:
    template: Template
    notes: dict[int, Note] = field(default_factory=dict)  # by the varying part's hash, the oldest first
    counts: Counter[End] = field(default_factory=Counter)
    suspects: dict[End, int] = field(default_factory=dict)  # with the answers that each has had since
    habits: list[End] = field(default_factory=list)  # that were suspects
    size: int = 0  # in bytes
    fresh: int = 0  # notes since it was last looked over
    wanted: int = LEAST_ANSWERS

    def withholds(self, text: str, part: str) -> bool:
        """Notes a job's call. Those with a newly common end go upstream, until answers show what it is."""
        note = self._note(text, part)
        for end in note.ends:
            least, among = SUSPECT[end.is_clause]
            is_open = self.counts[end] >= least and end not in self.habits and end not in self.suspects
            if is_open and self._count(end, among) >= least:
                self.suspects[end] = 0
        return any(end in self.suspects for end in note.ends)

    def answered(self, text: str, part: str, reply: Reply, is_job: bool) -> None:
        if (note := self._note(text, part)).gist:
            return
        value, suspects = value_of(reply.said), [end for end in note.ends if end in self.suspects]
        shape = frozenset(value) if isinstance(value, dict) else type(value)
        note.gist = hash(shape), None if value is None else hash(repr(value))
        for end in suspects:
            self.suspects[end] += 1
        if value is not None and (note.text or suspects or not is_job):
            self._hold(note, text, reply, value)
        elif suspects:
            self._hold(note, text)

    def is_due(self) -> bool:
        """To be looked over. A large pool is seldom due, so that each call's share of the work is small."""
        is_ripe = any(count >= SHARING for count in self.suspects.values())
        return is_ripe or (len(self.notes) >= SHARING and self.fresh >= max(8, len(self.notes) // 8))

    def groups(self) -> Groups:
        """The texts with each shared end, the commonest first."""
        groups: Groups = {end: [] for end, count in self.counts.most_common(MOST_ENDS) if count >= FEW}
        for note in self.notes.values():
            for end in note.ends:
                if end in groups:
                    groups[end].append(note)
        return groups

    def split(self, groups: Groups) -> "Pool | None":
        """A pool for a narrower template, with the texts that have it. If there is one, this stays due."""
        for end in self._fixed_ends(groups):
            if (template := self._template(end, groups[end])) != self.template:
                return self._moved(template, end)
        self.fresh = 0
        ripe = [end for end, count in self.suspects.items() if count >= SHARING]
        self.suspects = {end: count for end, count in self.suspects.items() if end not in ripe}
        self.habits = [*self.habits, *ripe][-MOST_ENDS:]
        return None

    def learnable(self, groups: Groups) -> list[tuple[str, Reply]]:
        """Gives up its varying parts and answers, if they make a job."""
        unsure = {end: group for end, group in groups.items() if end.is_clause and len(group) < SHARING}
        n_sure = len(self._without(unsure.values()))
        if len(self.notes) < self.wanted or n_sure < LEAST_SURE or _is_constant(self.notes.values()):
            return []
        loose = _gists(self._without(group for end, group in groups.items() if end.is_clause))
        others = [group for group in unsure.values() if _differ(_gists(group), loose, FEW)]
        notes = [note for note in self._without(others) if note.gist]
        parts = [(note.text and varying(self.template, note.text)) or "" for note in notes]
        if not is_learnable([(part, note.value) for part, note in zip(parts, notes, strict=True)]):
            self._let_go(groups)
            return []
        self.habits = [end for end, group in groups.items() if group not in others]
        self.wanted = min(2 * self.wanted, MOST_TEXTS // 2)  # in case it is not made a job
        self.notes, self.counts, self.size = {}, Counter(), 0
        return [(part, note.reply) for part, note in zip(parts, notes, strict=True) if note.reply]

    def drop_oldest(self) -> None:
        self._pop(next(iter(self.notes)))

    def _fixed_ends(self, groups: Groups) -> Iterator[End]:
        # An uncommon suspect's first texts may have left the pool by the time that it has its answers.
        least = {end: SHARING // 2 for end, count in self.suspects.items() if count >= SHARING}
        if not (large := {end: own for end, own in groups.items() if len(own) >= least.get(end, SHARING)}):
            return
        clauses = {end: group for end, group in groups.items() if end.is_clause}
        covering, every = self._covering(clauses), _gists(self.notes.values())
        loose = _gists(self._without(clauses.values()))

        def answers_differ(end: End) -> bool:
            own = _gists(groups[end])
            rest = loose if end.is_clause else [a - b for a, b in zip(every, own, strict=True)]
            return _differ(own, rest, SHARING // 2)

        for end, group in large.items():
            if _is_constant(group):  # the end may be what decides the answer, as in an alert's text
                if end.is_clause and (self._all_have(end) or (self._is_new(group) and answers_differ(end))):
                    yield end
            elif self._all_have(end) or end in covering or self._is_common(end, group) or answers_differ(end):
                yield end

    def _all_have(self, end: End) -> bool:
        """Of the latest texts. A habit needs a longer run."""
        run = LATEST if end in self.habits else SHARING
        return self._count(end, run) == run

    def _covering(self, clauses: Groups) -> set[End]:
        """Ends that share out nearly all of the latest texts. Greetings and farewells overlap instead."""
        latest, covered, ends = set(self._latest(LATEST)), set[Note](), set()
        for end, group in clauses.items():
            if 10 * len(covered.intersection(group)) <= len(group):
                covered.update(group)
                ends.add(end)
        return ends if len(latest & covered) >= COVERED * len(latest) else set()

    def _is_new(self, group: list[Note]) -> bool:
        """Whether many of the texts before its first would have had this end, were it as common then."""
        before = list(self.notes.values()).index(group[0])
        return before * len(group) >= SHARING * (len(self.notes) - before)

    def _is_common(self, end: End, group: list[Note]) -> bool:
        """Whether it is a common clause, and either new or long."""
        if not end.is_clause or (count := self._count(end, LATEST)) < SHARING:
            return False
        if self._is_new(group):
            return True
        added = _length(self._template(end, group)) - _length(self.template)
        return 3 * count >= min(LATEST, len(self.notes)) and added >= LONG

    def _template(self, end: End, group: list[Note]) -> Template:
        texts = [note.text for note in group if note.text]
        return narrowed(self.template, texts, end) if len(texts) >= SHARING // 2 else self.template

    def _moved(self, template: Template, end: End) -> "Pool":
        pool = Pool(template)
        for key, note in list(self.notes.items()):
            if (part := note.text and varying(template, note.text)) or end in note.ends:
                self._pop(key)
            if part and note.gist and hash(part) not in pool.notes:
                note.ends = ends_of(part)
                pool._put(hash(part), note)
        return pool

    def _let_go(self, groups: Groups) -> None:
        """Of old texts, if the answers show no sign of being labels."""
        values = [note.gist[1] for note in self.notes.values() if note.gist and note.gist[1] is not None]
        if len(self.notes) > HELD and len(set(values)) >= 0.95 * len(values):
            kept = [self._latest(HELD), *(group for end, group in groups.items() if end.is_clause)]
            for note in self._without(kept):
                if note.text:
                    self._hold(note, None, None, note.value)

    def _note(self, text: str, part: str) -> Note:
        """A repeat has the note that it had, so it proves nothing."""
        if not (note := self.notes.get(key := hash(part))):
            self._put(key, note := Note(ends_of(part)))
            if any(self.counts[end] >= max(FEW, RARE * len(self.notes)) for end in note.ends):
                self._hold(note, text)
        return note

    def _hold(self, note: Note, text: str | None, reply: Reply | None = None, value: Any = None) -> None:
        size = NOTE_BYTES + sys.getsizeof(text) + _bytes(value) + _bytes(reply)
        self.size += size - note.size
        note.text, note.reply, note.value, note.size = text, reply, value, size

    def _put(self, key: int, note: Note) -> None:
        self.notes[key] = note
        self.size += note.size
        self.fresh += 1
        for end in note.ends:
            self.counts[end] = self.counts.get(end, 0) + 1
        if len(self.notes) > MOST_TEXTS:
            self.drop_oldest()

    def _pop(self, key: int) -> None:
        note = self.notes.pop(key)
        self.size -= note.size
        for end in note.ends:
            if count := self.counts.pop(end) - 1:
                self.counts[end] = count
            else:
                self.suspects.pop(end, None)

    def _latest(self, count: int) -> Iterator[Note]:
        return islice(reversed(self.notes.values()), count)

    def _count(self, end: End, among: int) -> int:
        return sum(end in note.ends for note in self._latest(among))

    def _without(self, groups: Iterable[Iterable[Note]]) -> list[Note]:
        grouped = set[Note]().union(*groups)
        return [note for note in self.notes.values() if note not in grouped]


def _length(template: Template) -> int:
    return len(template.before) + len(template.after)


def _bytes(value: Any) -> int:
    inner = (*value, *value.values()) if isinstance(value, dict) else value
    return sys.getsizeof(value) + (sum(map(_bytes, inner)) if isinstance(inner, list | tuple) else 0)


def _is_constant(notes: Iterable[Note]) -> bool:
    """Whether they all have one answer. Prose never counts as one."""
    values = {note.gist[1] for note in notes if note.gist}
    return len(values) < 2 and None not in values


def _gists(notes: Iterable[Note]) -> list[Counter[Hashable]]:
    """Their answers' shapes, and their values."""
    gists = [note.gist for note in notes if note.gist]
    return [Counter([gist[aspect] for gist in gists]) for aspect in range(2)]


def _differ(some: list[Counter[Hashable]], others: list[Counter[Hashable]], least: int) -> bool:
    """Whether two answers, or their shapes, are often equal within a lot and hardly ever between the lots."""
    for one, other in zip(some, others, strict=True):
        if min(one.total(), other.total()) < least:
            return False
        pairs, within = one.total() * other.total(), (_alike(one), _alike(other))
        between = sum(count * other.get(gist, 0) for gist, count in one.items()) / pairs
        if between <= min(within) / 10 and max(within) * pairs >= 20:  # so many would have been equal
            return True
    return False


def _alike(counts: Counter[Hashable]) -> float:
    """The chance that two of them are equal."""
    total = counts.total()
    return sum([count * (count - 1) for count in counts.values()]) / (total * (total - 1))
