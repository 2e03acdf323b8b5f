"""Sets rows aside to certify on. It goes by the inputs' hashes, so the keys have no say."""

import hashlib
import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from hive.offline.certificate import Certifier
from hive.offline.ranking import Array
from hive.offline.routines.examples import Example

MOST_SCORED = 5000  # rows in a rehearsal, and beside the held-out ones
SIGN = re.compile(r"[\W_](?!\d)")  # before a digit, one may change what a number means


class Split(NamedTuple):
    groups: Array  # of each example. Duplicates share one, and so do the rows that the user grouped
    train: Array  # rows, in an order that is as good as random
    held_out: Array  # one row of each group that does not train, so that they are independent
    fair: Array  # likewise one of each group that trains, but for those that are only hard cases
    rehearsed: Array  # those, and then their groups' other rows
    beside: Array  # the other rows of the held-out groups


def mark(text: str) -> int:
    """The same for two texts that differ only in case, spacing or punctuation."""
    packed = "".join(unicodedata.normalize("NFKC", text).casefold().split())
    plain = SIGN.sub(lambda sign: "" if unicodedata.category(sign[0])[0] == "P" else sign[0], packed) or text
    return int.from_bytes(hashlib.sha256(plain.encode()).digest()[:8])


def n_held_out(n: int, precision: float | None) -> int:
    """A third; but half while that is too few to allow an error, and no more than would serve much more."""
    if precision is None:
        return 0
    fewest = Certifier(precision).fewest
    return min(max(n // 3, min(2 * fewest, n // 2)), max(25 * fewest, 1500))


def split(examples: Sequence[Example], precision: float | None) -> Split:
    marks = np.array([mark(example.text) for example in examples], np.uint64)
    groups = _groups(marks, [example.group for example in examples])
    order = np.lexsort((np.random.default_rng(0).random(len(marks)), marks))
    plain = order[[not examples[row].is_hard for row in order]]
    firsts = plain[np.unique(groups[plain], return_index=True)[1]]
    # A large group has a smaller least hash, so the groups are put in order by another.
    firsts = firsts[np.argsort([mark(str(marks[row])) for row in firsts], kind="stable")]
    held_out, fair = np.split(firsts, [n_held_out(len(firsts), precision)])
    is_held = np.isin(groups, groups[held_out])
    train, others = order[~is_held[order]], np.random.default_rng(0).permutation(np.setdiff1d(plain, firsts))
    rehearsed = np.concatenate([fair, others[~is_held[others]]]) if len(fair) else train
    return Split(
        groups, train, held_out, fair, rehearsed[:MOST_SCORED], others[is_held[others]][:MOST_SCORED]
    )


def _groups(marks: Array, named: list[str | None]) -> Array:
    texts = np.unique(marks, return_inverse=True)[1]
    firsts: dict[str, int] = {}
    linked = [
        firsts.setdefault(name, text) if name else text for name, text in zip(named, texts, strict=True)
    ]
    links = coo_array((np.ones(len(texts)), (texts, linked)), shape=(texts.max() + 1,) * 2)
    return np.asarray(connected_components(links, directed=False)[1][texts])
