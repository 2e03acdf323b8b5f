"""Has a source read, in pieces if it must be, and asks again only for the fields that are in doubt."""

import json
from contextlib import suppress
from dataclasses import replace

from hive.checks.leaves import leaves
from hive.checks.shapes import Shapes
from hive.checks.source.fields import Lookup
from hive.checks.source.lookup import Source
from hive.core.errors import TooLong
from hive.core.interfaces import Steps
from hive.core.kind import Writer
from hive.core.records import Draft, Field
from hive.core.task import Task
from hive.core.thinking import is_unfinished, reply_of
from hive.kinds.extract.asking import asked, find_in, schema_of
from hive.kinds.extract.narrowing import settled, without
from hive.kinds.extract.pieces import LONGEST, SHORT, SHORTEST, halves, merged, with_room_for_absence
from hive.kinds.extract.rivals import contested
from hive.kinds.extract.trees import Tree, completed, grown, tidied, value_of
from hive.kinds.json.fields import weighed


class _Unreadable(Exception):
    """A draft holds no JSON. It goes on to the checks, which say why."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft


def drafted(writer: Writer, task: Task) -> Steps[Draft]:
    schema, kept = schema_of(task), settled(writer.earlier, writer.threshold, task)
    try:
        rest = replace(task, schema=without(schema, kept)) if kept else task
        tree = yield from _read(writer, rest, 0, len(task.source or ""))
    except _Unreadable as stop:
        return stop.draft
    if kept and isinstance(tree, dict):
        tree = {name: part for name in schema["properties"] if (part := kept.get(name, tree.get(name)))}
    shapes = Shapes(schema)
    tree, absent = tidied(contested(tree, shapes, shapes.of(schema), kept), shapes)
    return Draft(json.dumps(value_of(tree), ensure_ascii=False), fields=dict(leaves(tree)) | absent)


def _read(writer: Writer, task: Task, start: int, end: int) -> Steps[Tree]:
    if (size := end - start) <= LONGEST:
        with suppress(TooLong):
            return (yield from _read_whole(writer, task, start, end, has_room=True))
    if size <= SHORT:  # in a small context, the examples make room before a short text is cut
        try:
            return (yield from _read_whole(writer, task, start, end, has_room=False))
        except TooLong:
            if size < SHORTEST:
                raise
    trees = []
    for piece in halves(task.source or "", start, end):
        trees.append((yield from _read(writer, task, *piece)))
    return merged(*trees)


def _read_whole(writer: Writer, task: Task, start: int, end: int, has_room: bool) -> Steps[Tree]:
    schema, source = schema_of(task), task.source or ""
    if end - start < len(source):
        # A piece is told what the whole shows. It reads a decimal point anyway.
        hints = {name: hint for name, hint in Source(source, schema).hints.items() if hint != "."}
        schema = with_room_for_absence(schema) | hints
        task = replace(task, source=source[start:end], schema=schema)
    bare = {} if has_room else {"prompt": asked(task, has_room)}
    draft = yield from writer.write(task, source=task.source, **bare)
    if draft.truncated and writer.is_full(draft):
        raise TooLong("the context has no room for the answer. Raise `context`.")
    reply = reply_of(draft.text).strip()
    if draft.truncated or is_unfinished(reply) or not (found := find_in(reply, task)):
        raise _Unreadable(draft)
    shapes = Shapes(schema)
    value = completed(found.value, shapes, shapes.of(schema))
    lookup = Lookup(value, schema, task.source or "", weighed(value, draft), is_held=writer.scores)

    def moved(leaf: Field) -> Field:
        return replace(leaf, span=leaf.span and (leaf.span[0] + start, leaf.span[1] + start))

    return grown(lookup.value, {place: moved(leaf) for place, leaf in lookup.fields.items()})
