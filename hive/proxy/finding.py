"""Says which job a call belongs to, and finds new jobs among the rest. All that it holds is in memory.

A family's texts lie in pools, one for each template, and each in the pool of the longest that fits it.
Texts that share an end get a pool of their own if nearly every text in the pool has a shared end, or if
their answers are unlike those of the texts that have none. A pool whose answers are learnable is a job.
"""

import sys
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

from hive.proxy.records import Call, Reply, Template
from hive.proxy.templates import End, ends_of, narrowed, varying
from hive.proxy.values import is_learnable, value_of

YOUNG_BYTES, GROWN_BYTES, POOL_BYTES = 6_000_000, 26_000_000, 12_000_000
GROWN = 4  # texts in a family. Each call of a chat is a new family, which can push out only the young
MOST_TEXTS, MOST_POOLS = 600, 64  # in a pool, and in a family beside its jobs
LONGEST = 100_000  # characters of a text, that the learner takes
NOTE_BYTES, POOL_OVERHEAD = 800, 1_500  # beside their texts and answers

LEAST_ANSWERS = 48  # for a job
LEAST_SHARING = 24  # texts, for a template
FEW = 3  # texts that share an end, for it to be looked at
LATEST, SUSPECT, COVERED = 64, 6, 0.95  # of a job's latest texts, so many with a new end make it a suspect
MOST_ENDS = 24  # that count as shared: two for each of a dozen templates

Key = tuple[str, str]  # an owner and a family


class Found(NamedTuple):
    template: Template
    pairs: list[tuple[str, Reply]]  # each varying part, with its answer


@dataclass(slots=True)
class Note:
    """Of one text. The text itself is held only if it may show a template, or train a job."""

    ends: tuple[End, ...]
    text: str | None = None
    reply: Reply | None = None
    value: Any = None
    gist: tuple[Hashable, Hashable] | None = None  # of its answer: its shape, and a hash of the whole
    size: int = NOTE_BYTES


@dataclass
class Pool:
    template: Template
    notes: dict[int, Note] = field(default_factory=dict)  # by the text's hash, the oldest first
    counts: Counter[End] = field(default_factory=Counter)
    withheld: dict[End, int] = field(default_factory=dict)  # a job's calls with each suspect end
    size: int = 0
    fresh: int = 0  # notes since it was last looked over
    wanted: int = LEAST_ANSWERS

    def put(self, key: int, note: Note) -> None:
        self.notes[key] = note
        self.size += note.size
        self.fresh += 1
        for end in note.ends:
            self.counts[end] += 1
        self.trim()

    def trim(self) -> None:
        while len(self.notes) > MOST_TEXTS or self.size > POOL_BYTES:
            self.pop(next(iter(self.notes)))

    def pop(self, key: int) -> Note:
        note = self.notes.pop(key)
        self.size -= note.size
        for end in note.ends:
            self.counts[end] -= 1
            if not self.counts[end]:
                del self.counts[end]
        return note

    def note(self, text: str, part: str) -> Note:
        """A repeat has the note that it had."""
        if (key := hash(part)) not in self.notes:
            note = Note(ends_of(part))
            if any(self.counts[end] >= FEW - 1 for end in note.ends):
                note.text, note.size = text, NOTE_BYTES + sys.getsizeof(text)
            self.put(key, note)
        return self.notes.get(key) or Note(())

    def answer(self, note: Note, text: str, reply: Reply, is_job: bool) -> None:
        if note.gist:
            return
        value, before = value_of(reply.said), note.size
        shape = frozenset(value) if isinstance(value, dict) else type(value)
        note.gist = hash(shape), None if value is None else hash(repr(value))
        if (
            value is not None
            and len(text) <= LONGEST + sum(map(len, self.template))
            and (note.text or not is_job)
        ):
            note.text, note.reply, note.value = text, reply, value
            parsed = 1 if isinstance(value, str) else 12  # Python's objects are larger than their JSON
            said = (1 + parsed) * sys.getsizeof(reply.said)
            note.size = NOTE_BYTES + sys.getsizeof(text) + said + 4 * len(repr(reply.form))
        self.size += note.size - before
        self.trim()

    def latest(self, count: int) -> list[Note]:
        return list(islice(reversed(self.notes.values()), count))

    def withholds(self, note: Note) -> bool:
        """A job's calls with a newly common end go upstream, until their answers can show what it is."""
        for end in note.ends:
            is_new = end not in self.withheld and self.counts[end] >= SUSPECT
            if is_new and sum(end in other.ends for other in self.latest(LATEST)) >= SUSPECT:
                self.withheld = dict(list(self.withheld.items())[-LATEST:]) | {end: 0}
        suspects = [end for end in note.ends if self.withheld.get(end, LEAST_SHARING) < LEAST_SHARING]
        for end in suspects:
            self.withheld[end] += not note.gist
        return bool(suspects)

    def groups(self) -> tuple[dict[End, list[Note]], list[Note]]:
        """The texts with each shared end, the commonest first, and the texts with none."""
        common = [end for end, count in self.counts.most_common(MOST_ENDS) if count >= FEW]
        groups, loose = {end: list[Note]() for end in common}, []
        for note in self.notes.values():
            shared = [end for end in note.ends if end in groups]
            for end in shared:
                groups[end].append(note)
            if not shared:
                loose.append(note)
        return groups, loose

    def fixed_ends(self, groups: dict[End, list[Note]], loose: list[Note]) -> Iterable[End]:
        """Those that are a template's, and no habit of the people who write the texts."""
        latest = self.latest(LATEST)
        is_covered = sum(any(end in groups for end in note.ends) for note in latest) >= COVERED * len(latest)
        for end, group in groups.items():
            if len(group) < LEAST_SHARING:
                return
            is_new = self.withheld.get(end, 0) < LEAST_SHARING
            all_have = all(end in note.ends for note in latest[: LEAST_SHARING if is_new else LATEST])
            if all_have or (not _is_constant(group) and (is_covered or _differ(group, loose))):
                yield end

    def split(self, end: End, group: list[Note]) -> "Pool | None":
        texts = [note.text for note in group if note.text]
        if len(texts) < LEAST_SHARING // 2 or (template := narrowed(self.template, texts)) == self.template:
            return None
        pool = Pool(template)
        for key in [key for key, note in self.notes.items() if end in note.ends]:
            note = self.pop(key)
            if (
                note.text
                and note.gist
                and (part := varying(template, note.text))
                and hash(part) not in pool.notes
            ):
                note.ends = ends_of(part)
                pool.put(hash(part), note)
        self.withheld.pop(end, None)
        return pool

    def found(self, groups: dict[End, list[Note]], loose: list[Note]) -> Found | None:
        """Texts with an end that may yet prove to be a template's do not count."""
        unsure = {end for end, group in groups.items() if len(group) < LEAST_SHARING}
        sure = sum(unsure.isdisjoint(note.ends) for note in self.notes.values())
        if sure < self.wanted or _is_constant(self.notes.values()):
            return None
        others = {end for end in unsure if _differ(groups[end], loose)}
        notes = [note for note in self.notes.values() if note.gist and others.isdisjoint(note.ends)]
        parts = [varying(self.template, note.text or "") or "" for note in notes]
        if not is_learnable([(part, note.value) for part, note in zip(parts, notes, strict=True)]):
            return None
        self.withheld = dict.fromkeys(groups.keys() - others, LEAST_SHARING)
        self.wanted = min(2 * self.wanted, MOST_TEXTS // 2)  # in case it is not made a job
        pairs = [(part, note.reply) for part, note in zip(parts, notes, strict=True) if note.reply]
        for key in list(self.notes):
            self.pop(key)
        return Found(self.template, pairs)


class Finder:
    def __init__(self) -> None:
        self._jobs = defaultdict[Key, set[Template]](set)
        self._young, self._grown = Families(YOUNG_BYTES), Families(GROWN_BYTES)

    def add(self, owner: str, family: str, template: Template) -> None:
        self._jobs[owner, family].add(template)
        pools = self._take((owner, family))
        pools.setdefault(template, Pool(template))
        self._keep((owner, family), pools)

    def remove(self, owner: str, family: str, template: Template) -> None:
        """Its texts go too. Its later calls belong to no job until it is found again."""
        key = owner, family
        pools = self._take(key)
        pools[template] = Pool(template)
        self._jobs[key].discard(template)
        if not self._jobs[key]:
            del self._jobs[key]
        self._keep(key, pools)

    def match(self, owner: str, call: Call) -> Template | None:
        if not (jobs := self._jobs.get(key := (owner, call.family))):
            return None
        pools = self._take(key)
        pool, part = _pool_for(pools, call.text)
        is_match = part and pool.template in jobs and not pool.withholds(pool.note(call.text, part))
        self._keep(key, pools)
        return pool.template if is_match else None

    def see(self, owner: str, call: Call, reply: Reply) -> list[Found]:
        pools, jobs = self._take(key := (owner, call.family)), self._jobs.get(key, set())
        pool, part = _pool_for(pools, call.text)
        found = None
        if part:
            pool.answer(pool.note(call.text, part), call.text, reply, pool.template in jobs)
            found = _look_over(pool, pools, jobs)
        self._keep(key, pools)
        return [found] if found else []

    def _take(self, key: Key) -> dict[Template, Pool]:
        pools = self._grown.pop(key) or self._young.pop(key)
        return pools or {template: Pool(template) for template in (Template(), *self._jobs.get(key, ()))}

    def _keep(self, key: Key, pools: dict[Template, Pool]) -> None:
        is_grown = key in self._jobs or len(pools) > 1 or len(pools[Template()].notes) >= GROWN
        (self._grown if is_grown else self._young).put(key, pools)


class Families:
    """Their pools, within a size. The family that was last called longest ago goes first."""

    def __init__(self, most: int) -> None:
        self.most, self.size = most, 0
        self._held = OrderedDict[Key, tuple[dict[Template, Pool], int]]()

    def pop(self, key: Key) -> dict[Template, Pool] | None:
        pools, size = self._held.pop(key, (None, 0))
        self.size -= size
        return pools

    def put(self, key: Key, pools: dict[Template, Pool]) -> None:
        size = sum(POOL_OVERHEAD + 4 * (len(t.before) + len(t.after)) + p.size for t, p in pools.items())
        self._held[key] = pools, size
        self.size += size
        while self.size > self.most:
            self.pop(next(iter(self._held)))


def _pool_for(pools: dict[Template, Pool], text: str) -> tuple[Pool, str | None]:
    fitting = [one for one in pools if text.startswith(one.before) and text.endswith(one.after)]
    template = max(fitting, key=lambda one: (len(one.before) + len(one.after), one))
    return pools[template], varying(template, text)


def _look_over(pool: Pool, pools: dict[Template, Pool], jobs: set[Template]) -> Found | None:
    """Now and then, so that a call's share of the work stays small."""
    is_urgent = any(LEAST_SHARING - SUSPECT <= n < LEAST_SHARING for n in pool.withheld.values())
    if len(pool.notes) < LEAST_SHARING or pool.fresh < (2 if is_urgent else max(8, len(pool.notes) // 12)):
        return None
    pool.fresh = 0
    groups, loose = pool.groups()
    for end in pool.fixed_ends(groups, loose):
        if narrower := pool.split(end, groups[end]):
            pools.setdefault(narrower.template, narrower)
            if len(spare := [one for one in pools if one not in jobs and any(one)]) > MOST_POOLS:
                del pools[spare[0]]
            return None
    return None if pool.template in jobs else pool.found(groups, loose)


def _is_constant(notes: Iterable[Note]) -> bool:
    """Whether they all have one answer. Then the words that they share decide it, and are no prompt."""
    answers = {note.gist[1] for note in notes if note.gist}
    return len(answers) < 2 and None not in answers


def _differ(some: list[Note], others: list[Note]) -> bool:
    """Whether answers, or their shapes, are alike within each lot and hardly ever between the two."""
    for aspect in range(2):
        one, other = (Counter(note.gist[aspect] for note in lot if note.gist) for lot in (some, others))
        if min(one.total(), other.total()) < FEW:
            return False
        pairs = one.total() * other.total()
        between = sum(count * other.get(gist, 0) for gist, count in one.items()) / pairs
        within = _alike(one), _alike(other)
        if between <= min(within) / 10 and max(within) * pairs >= 20:
            return True
    return False


def _alike(counts: Counter[Hashable]) -> float:
    """The chance that two of them are equal."""
    total = counts.total()
    return sum(count * (count - 1) for count in counts.values()) / (total * (total - 1))
