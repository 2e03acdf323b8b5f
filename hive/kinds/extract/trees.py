"""A JSON value with a `Field` for each leaf, so that its parts can be moved without losing their spans."""

from collections.abc import Container, Mapping
from dataclasses import replace
from typing import Any

from hive.checks.leaves import leaves
from hive.checks.shapes import Node, Shapes, allows_null, could_be, fields_of, may_be_absent
from hive.core.records import Field, Place

Tree = Any  # a Field, or a list or dict of trees

LEAST_SHARE = 0.2  # below this confidence, a field with a surer rival is taken to be absent


def as_tree(value: Any, fields: Mapping[Place, Field], place: Place = ()) -> Tree:
    if value and isinstance(value, dict):
        return {name: as_tree(inner, fields, (*place, name)) for name, inner in value.items()}
    if value and isinstance(value, list):
        return [as_tree(inner, fields, (*place, step)) for step, inner in enumerate(value)]
    return fields[place]


def value_of(tree: Tree) -> Any:
    if isinstance(tree, Field):
        return tree.value
    if isinstance(tree, dict):
        return {name: value_of(inner) for name, inner in tree.items()}
    return list(map(value_of, tree))


def spans_of(tree: Tree) -> set[tuple[int, int]]:
    return {leaf.span for _, leaf in leaves(tree) if leaf.span}


def is_empty(tree: Tree) -> bool:
    return all(leaf.value in (None, "", [], {}) for _, leaf in leaves(tree))


def tidied(tree: Tree, shapes: Shapes) -> tuple[Tree, dict[Place, Field]]:
    """Without a list's repeats, and with each absent field null or, if it cannot be, left out.

    Those left out are returned too.
    """
    left_out: dict[Place, Field] = {}

    def tidy(tree: Tree, here: list[Node], place: Place) -> Tree:
        if isinstance(tree, list):
            fewest = min((shape.get("minItems", 0) for shape in here if shape["type"] == "array"), default=0)
            items = enumerate(distinct if len(distinct := _without_repeats(tree)) >= fewest else tree)
            return [tidy(item, shapes.within(here, step), (*place, step)) for step, item in items]
        if not isinstance(tree, dict):
            return tree
        kept, objects = {}, [shape for shape in here if shape["type"] == "object"]
        for name, inner in tree.items():
            inner = tidy(inner, within := shapes.within(here, name), (*place, name))
            is_null = isinstance(inner, Field) and inner.value is None
            is_required = all(name in shape.get("required", ()) for shape in objects)
            if is_null and not is_required and not any(map(allows_null, within)):
                left_out[(*place, name)] = inner
            else:
                kept[name] = inner
        return kept or Field({})

    return tidy(tree, shapes.of(shapes.root), ()), left_out


def with_nulls(value: Any, shapes: Shapes, here: list[Node]) -> Any:
    """With null for each field that a model skipped, or gave as empty text."""
    if isinstance(value, list):
        return [with_nulls(item, shapes, shapes.within(here, step)) for step, item in enumerate(value)]
    if not isinstance(value, dict):
        return value
    objects = ((shape, dict.fromkeys(fields_of(shape))) for shape in here if shape["type"] == "object")
    fitting = (
        blank
        for shape, blank in objects
        if blank.keys() >= value.keys() and could_be(blank | value, shape, shapes)
    )
    names = next(fitting, {}) | value
    filled = {name: with_nulls(value.get(name), shapes, shapes.within(here, name)) for name in names}
    return {name: None if inner == "" else inner for name, inner in filled.items()}


def _without_repeats(items: list[Tree]) -> list[Tree]:
    """An item is a repeat if an equal one was read from the same words. Equal numbers are everywhere."""
    kept: list[Tree] = []
    used: dict[str, set[tuple[int, int]]] = {}
    for item in items:
        words = {leaf.span for _, leaf in leaves(item) if leaf.span and isinstance(leaf.value, str)}
        earlier, spans = used.setdefault(repr(value_of(item)), set()), words or spans_of(item)
        if not spans or spans - earlier:
            kept.append(item)
            earlier |= spans
    return kept


def share_confidence(tree: Tree, shapes: Shapes, here: list[Node], kept: Container[str] = ()) -> Tree:
    """Fields that copy the same words share their confidence, since a small model copies one value into many.

    The `kept` fields were adjusted in an earlier attempt. They still count as rivals, but do not change.
    """
    if isinstance(tree, list):
        return [share_confidence(item, shapes, shapes.within(here, step)) for step, item in enumerate(tree)]
    if not isinstance(tree, dict):
        return tree
    copied = [leaf for leaf in tree.values() if isinstance(leaf, Field) and leaf.span and leaf.confidence]

    def shared(name: str, leaf: Tree) -> Tree:
        if leaf not in copied:
            return share_confidence(leaf, shapes, shapes.within(here, name))
        rivals = [other.confidence or 0 for other in copied if _are_same_words(leaf, other)]
        sure = leaf.confidence**2 / sum(rivals)
        if sure < LEAST_SHARE and leaf.confidence < max(rivals) and may_be_absent(name, here, shapes):
            return Field(None, None, 1 - leaf.confidence / sum(rivals))
        return replace(leaf, confidence=sure)

    return {name: leaf if name in kept else shared(name, leaf) for name, leaf in tree.items()}


def _are_same_words(first: Field, second: Field) -> bool:
    """For the most part. A town within an address is no rival of it."""
    (start, end), (other_start, other_end) = first.span or (0, 0), second.span or (0, 0)
    return 2 * (min(end, other_end) - max(start, other_start)) > max(end - start, other_end - other_start)
