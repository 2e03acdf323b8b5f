"""Says which job a call belongs to, and finds new jobs among the rest. All that it holds is in memory.

A family has a pool for each template, and a text goes to the pool of the longest template that fits it.
A pool whose answers can be learnt is a job. Each owner's families are its own.
"""

import sys
from collections import OrderedDict
from typing import NamedTuple

from hive.proxy.pools import Pool
from hive.proxy.records import Call, Reply, Template
from hive.proxy.templates import varying

YOUNG_BYTES, GROWN_BYTES, FAMILY_BYTES = 6_000_000, 26_000_000, 12_000_000
GROWN = 4  # texts in a family. Each call of a chat is a new family, which can push out only the young
MOST_POOLS, POOL_BYTES = 64, 1_600  # in a family, beside its jobs; and of an empty one

Key = tuple[str, str]  # an owner and a family
Pools = dict[Template, Pool]


class Found(NamedTuple):
    template: Template
    pairs: list[tuple[str, Reply]]  # each varying part, with its answer


class Finder:
    def __init__(self) -> None:
        self._jobs: dict[Key, set[Template]] = {}
        self._young, self._grown = Families(YOUNG_BYTES), Families(GROWN_BYTES)

    def add(self, owner: str, family: str, template: Template) -> None:
        self._jobs.setdefault(key := (owner, family), set()).add(template)
        self._keep(key, {template: Pool(template)} | self._take(key))

    def remove(self, owner: str, family: str, template: Template) -> None:
        """Its texts go too. Its later calls belong to no job, until it is found again."""
        pools = self._take(key := (owner, family))
        if jobs := self._jobs.pop(key, set()) - {template}:
            self._jobs[key] = jobs
        self._keep(key, pools | {template: Pool(template)})

    def match(self, owner: str, call: Call) -> Template | None:
        """For every call, before it is answered."""
        if not (jobs := self._jobs.get(key := (owner, call.family))):
            return None
        pools = self._take(key)
        pool, part = _pool_for(pools, call.text)
        is_match = part and pool.template in jobs and not pool.withholds(call.text, part)
        self._keep(key, pools)
        return pool.template if is_match else None

    def see(self, owner: str, call: Call, reply: Reply) -> list[Found]:
        """For every call that the upstream has answered. What is found is a job once it is added."""
        pools, jobs = self._take(key := (owner, call.family)), self._jobs.get(key, set())
        pool, part = _pool_for(pools, call.text)
        if part:
            pool.answered(call.text, part, reply, pool.template in jobs)
        found = _look_over(pool, pools, jobs) if pool.is_due() else []
        self._keep(key, pools)
        return found

    def _take(self, key: Key) -> Pools:
        pools = self._grown.pop(key) or self._young.pop(key)
        return pools or {template: Pool(template) for template in (Template(), *self._jobs.get(key, ()))}

    def _keep(self, key: Key, pools: Pools) -> None:
        is_grown = key in self._jobs or len(pools) > 1 or len(pools[Template()].notes) >= GROWN
        (self._grown if is_grown else self._young).put(key, pools)


class Families:
    """Their pools, within a size. The family that was called longest ago goes first."""

    def __init__(self, most: int) -> None:
        self.most, self.size = most, 0
        self._held = OrderedDict[Key, tuple[Pools, int]]()

    def pop(self, key: Key) -> Pools | None:
        pools, size = self._held.pop(key, (None, 0))
        self.size -= size
        return pools

    def put(self, key: Key, pools: Pools) -> None:
        while (size := sum(pool.size for pool in pools.values())) > FAMILY_BYTES:
            max(pools.values(), key=lambda pool: pool.size).drop_oldest()
        size += sum(POOL_BYTES + sys.getsizeof(before) + sys.getsizeof(after) for before, after in pools)
        self._held[key] = pools, size
        self.size += size
        while self.size > self.most:
            self.pop(next(iter(self._held)))


def _pool_for(pools: Pools, text: str) -> tuple[Pool, str | None]:
    fitting = [one for one in pools if text.startswith(one.before) and text.endswith(one.after)]
    template = max(fitting, key=lambda one: (len(one.before) + len(one.after), one))
    return pools[template], varying(template, text)


def _look_over(pool: Pool, pools: Pools, jobs: set[Template]) -> list[Found]:
    groups = pool.groups()
    if narrower := pool.split(groups):
        pools.setdefault(narrower.template, narrower)
        if len(spare := [one for one in pools if one not in jobs and one != Template()]) > MOST_POOLS:
            del pools[spare[0]]
    elif pool.template not in jobs and (pairs := pool.learnable(groups)):
        return [Found(pool.template, pairs)]
    return []
