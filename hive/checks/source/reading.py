"""A value that can be read from a span of a text."""

from typing import Any, NamedTuple

Span = tuple[int, int]  # offsets in characters


class Reading(NamedTuple):
    value: Any
    span: Span
    rivals: tuple[Any, ...] = ()  # other values that it may as well mean. With any, it is never served
    unsigned: Span | None = None  # the span without its sign, if that can only be a sign
