"""Whether a value can be read from a source text, and where. It cannot tell whether that is the right one."""

from typing import Any, NamedTuple

Span = tuple[int, int]  # offsets in characters


class Reading(NamedTuple):
    value: Any
    span: Span
    rivals: tuple[Any, ...] = ()  # other values that the span could mean. If there are any, it is not served
    unsigned: Span | None = None  # the span without its sign, if that can only be a sign
