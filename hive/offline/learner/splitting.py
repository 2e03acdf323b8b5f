"""Sets rows aside to certify on. It goes by the inputs' hashes, so the keys have no say."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hive.offline.learner.certificate import Certifier
from hive.offline.ranking import Array
from hive.routine.framing import mark

MOST_SHARING = 2  # groups that one text may join
MOST_SCORED = 5000  # rows of each part


class Split(NamedTuple):
    groups: Array  # of each example. Duplicates share one, and so do the rows that the user grouped
    train: Array  # rows, in an order that is as good as random
    held_out: Array  # one row of each group that does not train, so that they are independent
    fair: Array  # likewise one of each group that trains, but for those that are only hard cases
    mates: Array  # one row of each other text in the groups that train
    beside: Array  # and in the held-out groups
    repeats: Array  # the later copies of texts. They are scored as they will be served, with nothing left out
    marks: Array  # of each example

    @property
    def rehearsed(self) -> Array:
        """Training rows, which are scored as if their group had been left out."""
        return np.concatenate([self.fair[:MOST_SCORED], self.mates[:MOST_SCORED]])

    @property
    def unseen(self) -> Array:
        """The rows that the finished solvers score."""
        return np.concatenate([self.held_out, self.beside[:MOST_SCORED], self.repeats[:MOST_SCORED]])


def n_held_out(n: int, precision: float | None) -> int:
    """A third; but half while that is too few to allow an error, and no more than would serve much more."""
    if precision is None:
        return 0
    fewest = Certifier(precision).fewest
    return min(max(n // 3, min(2 * fewest, n // 2)), max(25 * fewest, 1500))


def by_shares(keys: Array, shares: Sequence[float]) -> Array:
    """The part that each 64-bit hash falls in. More rows never move one to another part."""
    return np.asarray(np.searchsorted(np.cumsum(shares[:-1]) / sum(shares), keys / 2.0**64, "right"))


def one_of_each(groups: Array) -> Array:
    """The places of rows that are independent."""
    return np.asarray(np.unique(groups, return_index=True)[1])


def split(
    texts: Sequence[str], named: Sequence[str | None], is_hard: Sequence[bool], precision: float | None
) -> Split:
    """For solvers that can score a training row as if it were left out, and so calibrate on those."""
    marks = np.array(list(map(mark, texts)), np.uint64)
    groups = _groups(marks, named)
    order = np.lexsort((np.random.default_rng(0).random(len(marks)), marks))
    plain = order[~np.array(is_hard, bool)[order]]
    firsts = plain[one_of_each(groups[plain])]
    # A large group has a smaller least hash, so the groups are put in order by another.
    firsts = firsts[np.argsort([mark(str(marks[row])) for row in firsts], kind="stable")]
    _, which, counts = np.unique(marks, return_inverse=True, return_counts=True)
    # A text that recurs more than most will come again, so it trains, and its copies speak for it.
    is_common = (counts[which] > np.median(counts)) & (counts[which] == np.bincount(groups)[groups])
    held_out = firsts[~is_common[firsts]][: n_held_out(len(firsts), precision)]
    is_held, shuffled = np.isin(groups, groups[held_out]), np.random.default_rng(0).permutation
    distinct = plain[one_of_each(marks[plain])]
    train, others = order[~is_held[order]], shuffled(np.setdiff1d(distinct, firsts))
    fair = firsts[~is_held[firsts]]
    mates = others[~is_held[others]] if len(fair) else train
    repeats = shuffled(np.setdiff1d(plain, distinct))
    return Split(groups, train, held_out, fair, mates, others[is_held[others]], repeats, marks)


def _groups(marks: Array, named: Sequence[str | None]) -> Array:
    texts = np.unique(marks, return_inverse=True)[1]
    # A text that many groups have, such as "Thanks", would make one group of them all.
    spread = Counter(text for name, text in set(zip(named, texts.tolist(), strict=True)) if name)
    firsts: dict[str, int] = {}
    linked = [
        firsts.setdefault(name, text) if name and spread[text] <= MOST_SHARING else text
        for name, text in zip(named, texts, strict=True)
    ]
    links = coo_array((np.ones(len(texts)), (texts, linked)), shape=(texts.max() + 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][texts])
