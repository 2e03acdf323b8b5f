"""A value that can be read from a span of a text."""

from typing import Any, NamedTuple


class Reading(NamedTuple):
    value: Any
    span: tuple[int, int]  # offsets in characters
    rivals: tuple[Any, ...] = ()  # other values that the same span may equally mean
