"""Fields that claim the same words share their confidence, since a small model copies one value into many."""

from collections.abc import Container
from dataclasses import replace

from hive.checks.shapes import Shapes, may_be_absent
from hive.checks.subschemas import Node
from hive.core.records import Field
from hive.kinds.extract.trees import Tree

OUTBID = 0.2  # a field that is left with less, beside a surer one, is taken to be absent


def contested(tree: Tree, shapes: Shapes, here: list[Node], kept: Container[str] = ()) -> Tree:
    """The `kept` fields have had their contest, and only bid."""
    if isinstance(tree, list):
        return [contested(item, shapes, shapes.within(here, step)) for step, item in enumerate(tree)]
    if not isinstance(tree, dict):
        return tree
    claims = [leaf for leaf in tree.values() if isinstance(leaf, Field) and leaf.span and leaf.confidence]

    def settled(name: str, leaf: Tree) -> Tree:
        if leaf not in claims:
            return contested(leaf, shapes, shapes.within(here, name))
        bids = [other.confidence or 0 for other in claims if _are_same_words(leaf, other)]
        sure = leaf.confidence**2 / sum(bids)
        if sure < OUTBID and leaf.confidence < max(bids) and may_be_absent(name, here, shapes):
            return Field(None, None, 1 - leaf.confidence / sum(bids))
        return replace(leaf, confidence=sure)

    return {name: leaf if name in kept else settled(name, leaf) for name, leaf in tree.items()}


def _are_same_words(first: Field, second: Field) -> bool:
    """For the most part. A town within an address is no rival of it."""
    (start, end), (other_start, other_end) = first.span or (0, 0), second.span or (0, 0)
    return 2 * (min(end, other_end) - max(start, other_start)) > max(end - start, other_end - other_start)
