"""Gives a rewritten statement the comments inside the one that it replaces, and the layout they need."""

from collections.abc import Sequence
from dataclasses import fields
from difflib import SequenceMatcher
from typing import Any

import libcst as cst
from libcst import matchers

from hive.jobs.source import sense, text_for

SPACING = ("whitespace", "comma", "lbrace", "rbrace", "lbracket", "rbracket", "lpar", "rpar")
NOT_INSIDE = ("leading_lines", "trailing_whitespace", "lines_after_decorators", "decorators")
BREAK = cst.ParenthesizedWhitespace
BLOCKS = (cst.BaseSuite, cst.Else, cst.If, cst.Finally, cst.ExceptHandler)


def like(old: Any, new: Any) -> Any:
    """`new` with the comments and layout of `old`, or unchanged if those would alter its meaning."""
    try:
        laid = _merged(new, old)
        return laid if laid is new or sense(laid) == sense(new) else new
    except (cst.CSTValidationError, SyntaxError):
        return new


def with_entries(old: cst.Dict, entries: Sequence[Any]) -> cst.Dict:
    """`old` with these entries. If it had one entry to a line, it still does."""
    opened = _opened(old)
    own = dict(zip(map(_key, old.elements), opened.elements, strict=True))
    items = [entry.with_changes(comma=own.get(_key(entry), entry).comma) for entry in entries]
    if items and opened is old:
        items[-1] = items[-1].with_changes(comma=cst.MaybeSentinel.DEFAULT)
    return cst.ensure_type(opened.with_changes(elements=_indented(items, opened.elements)), cst.Dict)


def has_comment(value: Any) -> bool:
    nodes = value if isinstance(value, list | tuple) else [value]
    return any(isinstance(node, cst.CSTNode) and matchers.findall(node, matchers.Comment()) for node in nodes)


def _merged(new: Any, old: Any) -> Any:
    if type(new) is not type(old) or not has_comment(old):
        return new
    if isinstance(old, cst.Dict | cst.List | cst.Set | cst.Tuple) and len(old.elements) != len(new.elements):
        old = _opened(old)
    kept = {}
    for name in (field.name for field in fields(old) if field.name not in NOT_INSIDE):
        ours, theirs = getattr(old, name), getattr(new, name)
        if name.startswith(SPACING):
            kept[name] = theirs if has_comment(theirs) or not ours else ours
        elif isinstance(ours, list | tuple):
            kept |= {name: _items(theirs, ours)} if ours and not isinstance(ours[0], BLOCKS) else {}
        elif not isinstance(ours, BLOCKS):
            kept[name] = _spaced_like(ours, _merged(theirs, ours))
    is_needed = any(has_comment(getattr(old, name)) for name in kept)
    return new.with_changes(**kept) if is_needed else new


def _opened(old: Any) -> Any:
    """LibCST gives the last item's comment to the closing bracket, but it has to move with the item."""
    name = next(name for name in ("rbrace", "rbracket", "rpar") if hasattr(old, name))
    closers = list(old.rpar) if name == "rpar" else [getattr(old, name)]
    if not (closers and old.elements and isinstance(closers[0].whitespace_before, BREAK)):
        return old
    last = old.elements[-1].with_changes(comma=cst.Comma(whitespace_after=closers[0].whitespace_before))
    closers[0] = closers[0].with_changes(whitespace_before=cst.SimpleWhitespace(""))
    closed: Any = closers if name == "rpar" else closers[0]
    return old.with_changes(elements=[*old.elements[:-1], last], **{name: closed})


def _items(theirs: Sequence[Any], ours: Sequence[Any]) -> list[Any]:
    """Entries, arguments or parameters. One that the reply has moved takes its comment along."""
    items, ours_keys, keys = list(theirs), [*map(_key, ours)], [*map(_key, theirs)]
    paired = {n: ours[ours_keys.index(key)] for n, key in enumerate(keys) if ours_keys.count(key) == 1}
    for _, start, end, new_start, new_end in SequenceMatcher(None, ours_keys, keys, False).get_opcodes():
        for old, n in zip(ours[start:end], range(new_start, new_end), strict=False):
            if n not in paired and old not in paired.values():
                paired[n] = old
    for n, old in paired.items():
        items[n] = _spaced_like(old, _merged(theirs[n], old))
    return items if [*map(paired.get, range(len(items)))] == list(ours) else _indented(items, ours)


def _spaced_like(old: Any, new: Any) -> Any:
    has_commas = hasattr(old, "comma") and hasattr(new, "comma")
    return new.with_changes(comma=old.comma) if has_commas and not has_comment(new.comma) else new


def _indented(items: list[Any], ours: Sequence[Any]) -> list[Any]:
    """The space after a comma ends with the indent of what follows: the next item, or the bracket."""
    breaks = [getattr(getattr(old, "comma", None), "whitespace_after", None) for old in ours]
    if not breaks or not isinstance(closing := breaks[-1], BREAK):
        return items
    inner = getattr(breaks[0], "last_line", None) if breaks[1:] else None
    inner = inner or cst.SimpleWhitespace(f"{closing.last_line.value}    ")
    blank = closing.with_changes(first_line=cst.TrailingWhitespace(), empty_lines=())
    for n, item in enumerate(items):
        space: Any = getattr(item.comma, "whitespace_after", None)
        space = space if isinstance(space, BREAK) else blank
        space = space.with_changes(last_line=inner if items[n + 1 :] else closing.last_line)
        items[n] = item.with_changes(comma=cst.Comma(whitespace_after=space))
    return items


def _key(item: Any) -> str:
    parts = (getattr(item, name, None) for name in ("key", "name", "keyword", "value"))
    return next((text_for(part) for part in parts if isinstance(part, cst.CSTNode)), "")
